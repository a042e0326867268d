PYTHON ?= python3
SETUP := $(PYTHON) tests/setup
BUILD := $(abspath $(or $(CARGO_TARGET_DIR),target))
# The two guest workspaces have most dependencies in common, so they share a build folder.
FOR_GUESTS := CARGO_TARGET_DIR="$(BUILD)/wasm"
GUEST_WORKSPACES := plugins tests/guests
PYTHON_EXAMPLE := plugins/examples/python
COMPONENTIZE = "$$($(SETUP) componentize-py)" --quiet --wit-path wit --world plugin
SCRIPTS := tests/setup tests/node host/deploy/image
PAGE_ASSETS := host/cli/assets
SCRIPT_SETTINGS := tests/pyproject.toml
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
# `make dist BINARY=PATH` and `make image BINARY=PATH` pack that program, and make no release build.
BINARY :=
DIST := dist
TARBALL := davit-$(VERSION)-linux-$(shell uname -m).tar.gz
IMAGE := localhost/davit:$(VERSION)
# The plugins that the image holds precompiled. Empty it to pack a program that this machine cannot run.
PRECOMPILED = $(DIST)/plugins
# What the tests pack: the debug build.
TRIAL := target/trial
FOR_TRIAL := --no-print-directory DIST=$(TRIAL) BINARY="$(or $(BINARY),$(BUILD)/debug/davit)"
# A test on a real cluster mostly waits for it, so even two cores run six at once. GOMAXPROCS=1 keeps each
# server from spending processor time on idle threads.
IN_PARALLEL := RUST_TEST_THREADS=$(or $(RUST_TEST_THREADS),$(shell cores=$$(nproc); echo $$((cores > 6 ? cores : 6))))
ON_CLUSTERS := $(IN_PARALLEL) GOMAXPROCS=1
# The errors of failed tests say where they are from; a backtrace would bury them.
export RUST_LIB_BACKTRACE ?= 0

.PHONY: help demo dev test e2e bench soak simulate fuzz test-guides test-oldest test-ui test-node test-install lint fmt dist image chart freeze
.PHONY: plugins helm coredns guests python kubernetes tools host run-e2e-tests run-other-tests

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' Makefile

demo: kubernetes plugins host ## Watch the host install, repair, upgrade and remove an addon on a real API server
	@"$(BUILD)/debug/davit-testbed" demo

dev: kubernetes tools plugins helm host ## Run a hub and a host until Ctrl-C; FLEET=3 adds three clusters, a set and the page
	@"$(BUILD)/debug/davit-testbed" dev $(FLEET)

test: kubernetes tools plugins helm coredns guests ## Run every test
	cargo test --locked --workspace --no-run
	@$(MAKE) --no-print-directory --jobs=2 --keep-going run-e2e-tests run-other-tests

# cargo runs one test program at a time, and most of them leave a core idle.
run-e2e-tests:
	$(ON_CLUSTERS) cargo test --locked --workspace --test e2e

run-other-tests:
	$(SETUP) go test
	cd plugins && $(FOR_GUESTS) cargo test --locked --workspace --all-features
	$(IN_PARALLEL) cargo test --locked --workspace --exclude davit-e2e --no-fail-fast

e2e: kubernetes tools plugins helm coredns guests host ## Run the end-to-end tests; ONLY=word picks some by name
	$(ON_CLUSTERS) cargo test --locked --workspace --test e2e -- $(ONLY)

soak: kubernetes guests host ## Keep the release host under edits and faults; LENGTH=15m, BINARY=PATH, SEED=N
	$(if $(BINARY),,cargo build --locked --release --package davit)
	DAVIT_BINARY="$(or $(BINARY),$(BUILD)/release/davit)" \
		"$(BUILD)/debug/davit-soak" $(if $(LENGTH),--length=$(LENGTH)) $(if $(SEED),--seed=$(SEED))

simulate: ## Run the simulator on all cores; SEEDS=10000, FROM=0, LENGTH=10m, SEED=N, ARGS=--keep-going
	cargo run --locked --profile simulate --package davit-simulator -- $(ARGS) \
		$(if $(SEEDS),--seeds=$(SEEDS)) $(if $(FROM),--from=$(FROM)) $(if $(LENGTH),--length=$(LENGTH)) $(if $(SEED),--seed=$(SEED))

fuzz: plugins ## Feed each reader mutated input for a while; FUZZ_SECONDS=60, SEED=N, ONLY=yaml
	DAVIT_FUZZ_SECONDS=$(or $(FUZZ_SECONDS),60) DAVIT_FUZZ_SEED=$(SEED) \
		cargo test --locked --workspace --no-fail-fast --quiet -- --nocapture fuzz_$(ONLY)

test-guides: kubernetes tools plugins helm host ## Run the commands of docs/guides and make dev; DAVIT_UPDATE_GUIDES=1 writes their output into the pages
	cargo test --locked --workspace --test e2e -- --ignored guides:: dev::

test-oldest: kubernetes plugins guests host ## Test the oldest Kubernetes that is supported as hub, and as target
	@$(SETUP) oldest-kubernetes
	cargo test --locked --workspace --test e2e -- --ignored oldest::

test-ui: kubernetes guests host ## Test the page in headless Chromium, and save screenshots in target/ui
	@path=$$($(SETUP) browser) && PATH="$$path" cargo test --locked --workspace --test e2e -- --ignored addon_sets::ui::

# No step installs a chart, so helm.wasm is left out of what is precompiled: it takes longer than all the rest.
test-node: guests host ## Run the image as a Pod under a real kubelet; needs root
	@$(MAKE) $(FOR_TRIAL) image PRECOMPILED='$(TRIAL)/plugins/[!h]*.wasm'
	PYTHONPATH=tests/setup:host/deploy/image $(PYTHON) tests/node $(TRIAL)

test-install: kubernetes host ## Try the tarball, cargo install --git and cargo package
	@$(MAKE) $(FOR_TRIAL) dist
	tests/install.sh $(TRIAL)/$(TARBALL) "$(BUILD)"

bench: kubernetes tools plugins helm ## Measure a release build beside its baselines; ARGS=--help lists the options
	cargo build --locked --release --package davit --package davit-bench
	"$(BUILD)/release/davit-bench" $(ARGS)

lint: ## Check Rust, Python, Go and JavaScript, licences, duplicate crates, and that the lock files are fresh
	@linters=$$($(SETUP) linters) && set -x && \
		"$$linters/ruff" format --no-cache --config $(SCRIPT_SETTINGS) --check $(SCRIPTS) && \
		"$$linters/ruff" check --no-cache --config $(SCRIPT_SETTINGS) $(SCRIPTS) && \
		for folder in $(SCRIPTS); do MYPYPATH=tests/setup:host/deploy/image \
			"$$linters/mypy" --config-file $(SCRIPT_SETTINGS) --cache-dir "$(BUILD)/mypy" $$folder || exit; done
	@rm -rf "$(BUILD)/python-bindings" && $(COMPONENTIZE) bindings "$(BUILD)/python-bindings"
	@linters=$$($(SETUP) linters) && cd $(PYTHON_EXAMPLE) && set -x && \
		"$$linters/ruff" format --no-cache --check . && "$$linters/ruff" check --no-cache . && \
		MYPYPATH="$(BUILD)/python-bindings" "$$linters/mypy" --cache-dir "$(BUILD)/mypy" app.py
	@path=$$($(SETUP) web-linters) && PATH="$$path" && cd $(PAGE_ASSETS) && set -x && biome ci --error-on-warnings && tsc
	$(SETUP) go lint
	for workspace in . $(GUEST_WORKSPACES); do (cd $$workspace && cargo fmt --all --check) || exit; done
	deny=$$($(SETUP) cargo-deny) && for workspace in . $(GUEST_WORKSPACES); do \
		"$$deny" --manifest-path $$workspace/Cargo.toml --locked --log-level error check --config deny.toml licenses bans sources || exit; done
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cd plugins && $(FOR_GUESTS) cargo clippy --locked --workspace --all-features --all-targets -- -D warnings
	for workspace in $(GUEST_WORKSPACES); do $(FOR_GUESTS) $(SETUP) clippy $$workspace || exit; done

fmt: ## Format all Rust, Python, Go and JavaScript
	$(SETUP) go fmt
	@path=$$($(SETUP) web-linters) && PATH="$$path" && cd $(PAGE_ASSETS) && biome format --write
	linters=$$($(SETUP) linters) && "$$linters/ruff" format --no-cache $(PYTHON_EXAMPLE) && \
		"$$linters/ruff" format --no-cache --config $(SCRIPT_SETTINGS) $(SCRIPTS)
	for workspace in . $(GUEST_WORKSPACES); do (cd $$workspace && cargo fmt --all) || exit; done

dist: plugins helm coredns ## Build a release: dist/davit, dist/plugins/NAME.wasm and a tarball of them
	$(if $(BINARY),,cargo build --locked --release --package davit)
	rm -rf $(DIST)/plugins $(DIST)/compiled $(DIST)/davit-image.tar && mkdir -p $(DIST)
	strip -o $(DIST)/davit "$(or $(BINARY),$(BUILD)/release/davit)"
	cp -R target/plugins LICENSE $(DIST)/
	tar -czf $(DIST)/$(TARBALL) -C $(DIST) --owner=0 --group=0 --transform 's,^,davit-$(VERSION)/,' davit plugins LICENSE

image: dist ## Build the host's OCI image into dist/davit-image.tar, with no container engine
	$(if $(PRECOMPILED),$(DIST)/davit plugin precompile $(PRECOMPILED))
	$(PYTHON) host/deploy/image/image.py $(DIST) $(IMAGE) $(DIST)/davit-image.tar

freeze: ## Keep this version's formats in tests/released, for later versions to be tested against
	tests/released/freeze.sh $(VERSION) "$(BUILD)"

chart: host ## Regenerate the Helm chart's CRDs
	"$(BUILD)/debug/davit" manifests --crds >host/deploy/chart/crds.yaml

plugins: ## Build the first-party plugins in Rust into target/plugins
	@$(FOR_GUESTS) $(SETUP) components plugins target/plugins

helm: target/plugins/helm.wasm ## Build the Helm engine, which is in Go, into target/plugins

coredns: target/plugins/coredns.wasm ## Build the coredns plugin, which is in Go, into target/plugins

# Unlike cargo, this build does most of its work again even if nothing has changed. Folders show removed files.
FOR_GO := $(shell find -L plugins/go-sdk host/sandbox/wit) $(wildcard plugins/helm/snapshot/* tests/setup/*.py)
target/plugins/helm.wasm: $(shell find -L plugins/helm) $(FOR_GO)
	@$(SETUP) go-plugin helm target/plugins
target/plugins/coredns.wasm: $(shell find plugins/coredns) $(FOR_GO)
	@$(SETUP) go-plugin coredns target/plugins

guests: ## Build the tests' misbehaving guests into target/guests
	@$(FOR_GUESTS) $(SETUP) components tests/guests target/guests

python: host ## Build the example plugin in Python, and run it through the harness
	@mkdir -p target/examples
	$(COMPONENTIZE) componentize --python-path $(PYTHON_EXAMPLE) app --output target/examples/valkey.wasm
	"$(BUILD)/debug/davit" plugin test target/examples/valkey.wasm $(PYTHON_EXAMPLE)/scenarios

kubernetes: ## Fetch etcd, the Kubernetes servers and kubectl, unless they are here
	@$(SETUP) kubernetes

tools: ## Fetch helm, oras, cosign, promtool and an OCI registry, unless they are here
	@$(SETUP) tools

host:
	cargo build --locked --workspace
