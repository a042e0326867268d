#!/usr/bin/env bash
# Shows that each way of installing gives a davit that works away from its sources. See `make test-install`.
#
# Usage: tests/install.sh TARBALL BUILD-FOLDER. It makes debug builds, and reuses the dependencies built there.
set -euo pipefail
checkout=$PWD tarball=$(realpath "$1") build=$2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# The demo installs, repairs, upgrades and removes an addon on a real API server.
works() {
    echo "== Trying $1"
    DAVIT_BINARY=$1 "$build/debug/davit-testbed" demo >demo.log 2>&1 || { cat demo.log; exit 1; }
    "$1" manifests | cmp - <(release/davit manifests)
    "$1" plugin new fresh >/dev/null && test -s fresh/Cargo.toml && rm -r fresh || exit 1
    "$1" plugin new fresh --lang go >/dev/null && test -s fresh/davit-sdk/go.mod && rm -r fresh || exit 1
}

mkdir release && tar -xzf "$tarball" -C release --strip-components=1
works "$scratch/release/davit"
# A bundle renders only if its engine is found beside the program.
mkdir -p bundle/v1
printf 'name: demo\nengine: manifests\ndefaultVersion: v1\n' >bundle/plugin.yaml
printf 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: from-the-tarball}\n' >bundle/v1/objects.yaml
release/davit plugin render bundle | grep from-the-tarball >/dev/null

# These builds replace the one in the build folder, which the other tests run.
trap 'cd "$checkout"; rm -rf "$scratch"; cargo build --quiet --locked --workspace' EXIT

cargo install --quiet --locked --debug --target-dir "$build" --root from-git \
    --git "file://$checkout" --rev "$(git -C "$checkout" rev-parse HEAD)" davit
works "$scratch/from-git/bin/davit"

# Cargo's own verification would build all dependencies again for each crate. So the crates are unpacked
# into one workspace that has the checkout's profiles, and replace the crates of the same names on crates.io.
cargo package --quiet --locked --allow-dirty --no-verify --manifest-path "$checkout/Cargo.toml" \
    --target-dir packaged --workspace --exclude davit-bench --exclude davit-e2e --exclude davit-fuzz \
    --exclude davit-simulator --exclude davit-soak --exclude davit-testbed
mkdir -p unpacked/crates && cp "$checkout/Cargo.lock" unpacked/
{
    printf '[workspace]\nresolver = "3"\nmembers = ["crates/*"]\n'
    sed -n '/^\[profile/,$p' "$checkout/Cargo.toml"
    echo '[patch.crates-io]'
    for crate in packaged/package/*.crate; do
        tar -xmzf "$crate" -C unpacked/crates
        folder=$(basename "$crate" .crate)
        [ "${folder%-*}" = davit ] || echo "${folder%-*}.path = \"crates/$folder\""
    done
} >unpacked/Cargo.toml
cargo install --quiet --locked --debug --target-dir "$build" --root from-package --path unpacked/crates/davit-[0-9]*
rm -r unpacked packaged
works "$scratch/from-package/bin/davit"

echo "3 passed, 0 failed"
