//! A plugin author's workflow, with a `davit` binary that runs outside this checkout.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

use davit_testbed::manual::{self, Block};
use tempfile::TempDir;

const CHECKOUT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
const WASI: &str = "wasm32-wasip2";
const BARE: &str = "wasm32-unknown-unknown";

/// An empty folder outside the checkout, and a copy of `davit` on the PATH.
struct AuthorWorkdir {
    root: TempDir,
    path: OsString,
}

impl AuthorWorkdir {
    fn new() -> Self {
        let root = TempDir::new().unwrap();
        let bin = root.path().join("bin");
        fs::create_dir(&bin).unwrap();
        // A link spares copying the large debug build. Across file systems, a child process copies it: a file that
        // this process had open for writing could fail to run with ETXTBSY.
        let davit = env!("CARGO_BIN_EXE_davit");
        if fs::hard_link(davit, bin.join("davit")).is_err() {
            assert!(Command::new("cp").arg(davit).arg(&bin).status().unwrap().success());
        }
        let mut workdir = Self { root, path: env::var_os("PATH").unwrap() };
        workdir.put_first_on_path(bin);
        workdir
    }

    fn with_rust() -> Self {
        let mut workdir = Self::new();
        assert!(workdir.find_rust(&[WASI, BARE]), "Rust has no WebAssembly target; run make plugins");
        workdir
    }

    /// With the Go that `make helm` has fetched, if it had to, and else with the user's.
    fn with_go() -> Self {
        let mut workdir = Self::new();
        workdir.put_first_on_path(cache().join("go/bin"));
        assert!(workdir.shell("go version").status.success(), "Go is missing; run make helm");
        workdir
    }

    fn put_first_on_path(&mut self, folder: PathBuf) {
        self.path = env::join_paths([folder].into_iter().chain(env::split_paths(&self.path))).unwrap();
    }

    /// Finds a Rust with one of these targets: the user's, else the fallback that `make plugins` fetches.
    fn find_rust(&mut self, targets: &[&str]) -> bool {
        let has_target = |workdir: &Self| {
            let has = |target| format!(r#"test -d "$(rustc --print target-libdir --target {target})""#);
            targets.iter().any(|target| workdir.shell(&has(target)).status.success())
        };
        if !has_target(self) {
            self.put_first_on_path(cache().join("rust/bin"));
        }
        has_target(self)
    }

    fn shell(&self, script: &str) -> Output {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(self.root.path()).env("PATH", &self.path);
        // Dependencies stay built between runs, and plugins compiled.
        shell.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("authoring"));
        shell.env("DAVIT_CACHE_DIR", format!("{CHECKOUT}/target/compiled"));
        shell.output().unwrap()
    }

    /// The stdout of a script that must succeed.
    #[track_caller]
    fn succeeds(&self, script: &str) -> String {
        let Output { status, stdout, stderr } = self.shell(script);
        let (stdout, stderr) = (String::from_utf8_lossy(&stdout), String::from_utf8_lossy(&stderr));
        assert!(status.success(), "{status} from:\n{script}\n{stdout}{stderr}");
        stdout.into()
    }

    /// The stderr of a script that must be refused as bad input.
    #[track_caller]
    fn refuses(&self, script: &str) -> String {
        let output = self.shell(script);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2), "{script}\n{stderr}");
        stderr.into()
    }
}

/// Where `tests/setup` puts what it fetches.
fn cache() -> PathBuf {
    let home_cache = || env::home_dir().unwrap().join(".cache");
    env::var_os("XDG_CACHE_HOME").map_or_else(home_cache, PathBuf::from).join("davit")
}

/// The fenced blocks of a page, given its path from the top of the checkout.
fn blocks(page: &str) -> Vec<Block> {
    manual::blocks(&manual::read(page).unwrap())
}

/// Applies a diff as the tutorial writes them: `+++ FILE`, then hunks without line numbers.
fn apply_diff(project: &Path, diff: &str) {
    let mut parts = diff.split("@@\n");
    let file = project.join(parts.next().unwrap().trim_start_matches("+++").trim());
    let mut text = fs::read_to_string(&file).unwrap();
    for hunk in parts {
        let without = |sign: char| -> String {
            hunk.split_inclusive('\n').filter(|line| !line.starts_with(sign)).map(|line| &line[1..]).collect()
        };
        assert_eq!(text.matches(&without('+')).count(), 1, "this must match once:\n{hunk}");
        text = text.replace(&without('+'), &without('-'));
    }
    fs::write(file, text).unwrap();
}

/// Does what a page says, and checks that the plugin then renders what the page has added.
fn follow_tutorial(workdir: &AuthorWorkdir, page: &str) {
    let project = workdir.root.path().join("web");
    for block in blocks(page) {
        match block.language.as_str() {
            "sh" if project.exists() => drop(workdir.succeeds(&format!("cd web\n{}", block.body))),
            "sh" => drop(workdir.succeeds(&block.body)),
            "diff" => apply_diff(&project, &block.body),
            "yaml" => block.save(&project).unwrap(),
            other => unreachable!("nothing checks a block of {other}"),
        }
    }
    assert!(workdir.succeeds("davit plugin render web/dist/web.wasm").contains("user: admin"));
}

#[test]
fn the_tutorial_works_as_written() {
    follow_tutorial(&AuthorWorkdir::with_rust(), "docs/writing-a-plugin.md");
}

#[test]
fn the_plugin_in_the_readme_passes_its_scenario() {
    let workdir = AuthorWorkdir::with_rust();
    workdir.succeeds("davit plugin new motd");
    let mut printed = String::new();
    for block in blocks("README.md").iter().skip_while(|block| block.language != "rust") {
        match block.language.as_str() {
            "sh" => printed = workdir.succeeds(&block.body),
            _ => block.save(workdir.root.path()).unwrap(),
        }
    }
    assert!(printed.contains("ok    An edit by hand is undone"), "{printed}");
}

#[test]
fn the_tutorial_for_go_works_as_written() {
    follow_tutorial(&AuthorWorkdir::with_go(), "docs/writing-a-plugin-in-go.md");
}

#[test]
fn the_tutorial_for_wrappers_works_as_written() {
    let workdir = AuthorWorkdir::with_rust();
    workdir.succeeds(&format!(
        "mkdir bin/plugins; cp '{CHECKOUT}'/target/plugins/helm.wasm '{CHECKOUT}'/target/plugins/manifests.wasm bin/plugins"
    ));
    let mut printed = String::new();
    for block in blocks("docs/wrapping.md") {
        let body = &block.body;
        match block.language.as_str() {
            // The end-to-end tests have compiled the engines into this cache, or will use what this puts there.
            "sh" => {
                printed =
                    workdir.succeeds(&format!("export DAVIT_CACHE_DIR='{CHECKOUT}/target/compiled'\n{body}"))
            }
            _ => block.save(workdir.root.path()).unwrap(),
        }
    }
    assert!(printed.contains("ok    The chart gets our values and our edit"), "{printed}");
}

#[test]
fn the_whole_contract_works_through_the_go_sdk() {
    let workdir = AuthorWorkdir::with_go();
    let probe = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/authoring/go-probe");
    workdir.succeeds(&format!(
        "davit plugin new probe --lang go; rm -r probe/scenarios; cp -R '{probe}/.' probe
         davit plugin build probe
         mkdir plugins; cp probe/dist/probe.wasm '{CHECKOUT}/target/plugins/tapp-controller.wasm' plugins"
    ));
    workdir.succeeds("davit plugin test plugins/probe.wasm probe/scenarios --no-checks --plugins plugins");
    let render = "davit plugin render plugins/probe.wasm --plugins plugins";
    let trap = workdir.refuses(&format!("{render} --set mode=panic"));
    assert!(trap.contains("panic: cannot set /a") && trap.contains("example.com/probe/main.go:"), "{trap}");
    let refusal = workdir.refuses(&format!("{render} --set mode=refuse"));
    assert!(refusal.contains("values.mode: not \u{fffd} this"), "{refusal}");
    check_probe_as_engine(&workdir, "plugins");
}

#[test]
fn what_is_no_plugin_in_go_gets_advice_for_go() {
    let workdir = AuthorWorkdir::with_go();
    workdir.succeeds(
        r"printf 'module plain\ngo 1.26\n' > go.mod; printf 'package main\nfunc main() {}\n' > main.go
          GOOS=wasip1 GOARCH=wasm CGO_ENABLED=0 go build -trimpath -buildvcs=false -o plain.wasm",
    );
    let advice = workdir.refuses("davit plugin inspect plain.wasm");
    assert!(advice.contains("--lang go") && !advice.contains("wasip2"), "{advice}");
    assert!(workdir.refuses("davit plugin build").contains("import davit.dev/sdk/davit"));
    assert!(workdir.refuses(&format!("davit plugin build --target {WASI}")).contains("--target is for Rust"));
    assert!(workdir.refuses("PATH=$PWD/bin davit plugin build").contains("https://go.dev/dl"));
    assert!(workdir.refuses("echo nonsense >> main.go; davit plugin build").contains("main.go:3"));
}

#[test]
fn lookups_hooks_health_steps_and_bundles_work_through_the_sdk() {
    let workdir = AuthorWorkdir::with_rust();
    let probe = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/authoring/probe");
    workdir.succeeds(&format!("davit plugin new probe; cp -R '{probe}' ."));
    let with_yaml = r#"+++ Cargo.toml
@@
-davit-sdk = { path = "davit-sdk" }
+davit-sdk = { path = "davit-sdk", features = ["yaml"] }
"#;
    apply_diff(&workdir.root.path().join("probe"), with_yaml);
    workdir.succeeds("davit plugin build probe");
    workdir.succeeds("davit plugin test probe/dist/probe.wasm probe/scenarios --no-checks");

    let as_engine = "+++ src/lib.rs\n@@\n-export!(Probe);\n+export!(Probe, engine = \"probe\");\n";
    apply_diff(&workdir.root.path().join("probe"), as_engine);
    workdir.succeeds("davit plugin build probe");
    check_probe_as_engine(&workdir, "probe/dist");
}

fn check_probe_as_engine(workdir: &AuthorWorkdir, directory: &str) {
    workdir.succeeds(
        "mkdir notes; echo '{name: notes, engine: probe}' > notes/plugin.yaml; echo notes > notes/name.txt",
    );
    let render = format!("davit plugin render notes --plugins {directory}");
    let rendered = workdir.succeeds(&format!("printf ahoy > notes/text.txt; {render}"));
    assert!(
        rendered.contains("paths: name.txt plugin.yaml text.txt") && rendered.contains("text: ahoy"),
        "{rendered}"
    );
    let refusal = workdir.refuses(&format!("echo > notes/text.txt; {render}"));
    assert!(refusal.contains("text.txt:1: write something"), "{refusal}");
}

#[test]
fn without_wasi_a_plugin_still_builds_draws_random_bytes_and_explains_its_panics() {
    let mut workdir = AuthorWorkdir::new();
    if !workdir.find_rust(&[BARE]) {
        // The test runner would swallow `eprintln!`.
        let notice = format!("SKIPPED: the build without WASI; run `rustup target add {BARE}`\n");
        return std::io::Write::write_all(&mut std::io::stderr(), notice.as_bytes()).unwrap();
    }
    workdir.succeeds("davit plugin new plugins/bare-web");
    let diff = r#"+++ src/lib.rs
@@
         let name = cx.instance_name();
+        assert!(self.replicas != 13, "unlucky {}", cx.password("a").len());
"#;
    apply_diff(&workdir.root.path().join("plugins/bare-web"), diff);
    workdir.succeeds(&format!("davit plugin build plugins/bare-web --target {BARE} --out-dir out"));
    assert!(workdir.succeeds("davit plugin render out/bare-web.wasm").contains("nginx:1.29.0"));
    let trap = workdir.refuses("davit plugin render out/bare-web.wasm --set replicas=13");
    assert!(trap.contains("src/lib.rs") && trap.contains("unlucky 32"), "{trap}");
}

#[test]
fn new_leaves_an_existing_folder_alone_and_creates_none_for_a_bad_name() {
    let workdir = AuthorWorkdir::new();
    workdir.succeeds("mkdir web; echo mine > web/Cargo.toml");
    assert!(workdir.refuses("davit plugin new web").contains("web exists already"));
    assert!(workdir.refuses("davit plugin new My_Web").contains("such as my-addon"));
    assert_eq!(workdir.succeeds("ls . web; cat web/Cargo.toml"), ".:\nbin\nweb\n\nweb:\nCargo.toml\nmine\n");
}

#[test]
fn build_names_the_remedy_for_a_missing_project_target_or_compiler() {
    let workdir = AuthorWorkdir::new();
    assert!(workdir.refuses("davit plugin build").contains("davit plugin new NAME"));
    workdir.succeeds(r#"davit plugin new web; printf '#!/bin/sh\necho /nowhere\n' > bin/rustc"#);
    fs::set_permissions(workdir.root.path().join("bin/rustc"), fs::Permissions::from_mode(0o755)).unwrap();
    assert!(
        workdir
            .refuses("RUSTC=$PWD/bin/rustc davit plugin build web")
            .contains("rustup target add wasm32-wasip2")
    );
    assert!(workdir.refuses("RUSTC=$PWD/absent davit plugin build web").contains("https://rustup.rs"));
}

#[test]
fn the_commands_in_the_reference_pages_work() {
    let workdir = AuthorWorkdir::new();
    for page in ["contract.md", "coredns.md", "machine-api.md", "tapp-controller.md"] {
        let mut scripts = blocks(&format!("docs/{page}"));
        scripts.retain(|block| block.language == "sh");
        assert!(!scripts.is_empty(), "{page} has no commands");
        for Block { body, .. } in scripts {
            // Like an unpacked release, this folder has `plugins` in it.
            assert_ne!(workdir.succeeds(&format!("cd '{CHECKOUT}/target'\n{body}")), "", "{body}");
        }
    }
}

#[test]
fn two_releases_of_each_first_party_plugin_fit_one_config_map() {
    for name in ["machine-api", "tapp-controller"] {
        let file = fs::metadata(format!("{CHECKOUT}/target/plugins/{name}.wasm")).expect("run make plugins");
        assert!(file.len() < 500_000, "{name} has {} bytes", file.len());
    }
}
