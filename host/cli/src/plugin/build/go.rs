//! Builds a plugin in Go. Go's compiler gives a core module, which becomes a component here.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use davit_sandbox::ComponentizeError;
use serde::Deserialize;
use tokio::process::Command;

use super::Built;

/// A line of the main package that names the plugin as an engine.
const ENGINE_DIRECTIVE: &str = "//davit:engine";
/// `c-shared` gives a library, whose exports can be called without running `main`. The SDK's allocator calls
/// into Go's runtime, which the linker must be told to allow. The rest makes the file small and reproducible.
const BUILD_FLAGS: [&str; 4] =
    ["-buildmode=c-shared", "-ldflags=-s -w -checklinkname=0", "-trimpath", "-buildvcs=false"];

/// What `go list` says of a package.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Package {
    name: String,
    import_path: String,
    #[serde(default)]
    go_files: Vec<PathBuf>,
}

pub(super) async fn build(folder: &Path) -> Result<Built> {
    let listed = run(go(folder).args(["list", "-json=Name,ImportPath,GoFiles", "."])).await?;
    let package: Package = serde_json::from_slice(&listed).context("cannot read the answer of `go list`")?;
    ensure!(package.name == "main", "this is package {}; a plugin is a package main", package.name);
    let mut engine = None;
    for file in package.go_files.iter().map(|file| folder.join(file)) {
        let source = fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
        engine = engine.or_else(|| engine_named_in(&source).map(str::to_owned));
    }

    let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;
    let file = scratch.path().join("module.wasm");
    run(go(folder).arg("build").args(BUILD_FLAGS).arg("-o").arg(&file).arg(".")).await?;
    let module = fs::read(&file).context("cannot read what Go built")?;
    let component = match davit_sandbox::componentize(module, engine.as_deref()) {
        Err(error @ ComponentizeError::MissingExport) => bail!(
            "the program is no plugin: {error}; import davit.dev/sdk/davit, from the folder davit-sdk \
             that `davit plugin new NAME --lang go` makes"
        ),
        outcome => outcome.context("the program cannot be made a component")?,
    };
    Ok(Built { name: program_name(&package.import_path).into(), component, target: "wasip1" })
}

fn go(folder: &Path) -> Command {
    let mut go = Command::new("go");
    go.current_dir(folder).envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]);
    go
}

/// Returns the command's stdout. Go's progress and the compiler's errors go to the terminal.
async fn run(go: &mut Command) -> Result<Vec<u8>> {
    let running =
        go.stdout(Stdio::piped()).spawn().context("cannot run go; install Go from https://go.dev/dl")?;
    let finished = running.wait_with_output().await.context("cannot read Go's output")?;
    ensure!(finished.status.success(), "the plugin does not build; see Go's message above");
    Ok(finished.stdout)
}

fn engine_named_in(source: &str) -> Option<&str> {
    source.lines().find_map(|line| line.strip_prefix(ENGINE_DIRECTIVE)).map(str::trim)
}

/// The last element of an import path, before any major version such as `/v2`.
fn program_name(import_path: &str) -> &str {
    let is_version = |element: &str| element.strip_prefix('v').is_some_and(|it| it.parse::<u32>().is_ok());
    match import_path.split('/').collect::<Vec<_>>()[..] {
        [_, .., name, version] if is_version(version) => name,
        [.., name] => name,
        [] => import_path,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_is_named_after_the_module_and_not_its_major_version() {
        for path in ["web", "example.com/web", "example.com/team/web/v2"] {
            assert_eq!(program_name(path), "web");
        }
    }

    #[test]
    fn only_a_line_of_its_own_names_an_engine() {
        assert_eq!(engine_named_in("package main\r\n\r\n//davit:engine notes\r\n"), Some("notes"));
        assert_eq!(engine_named_in("// Add //davit:engine notes to make it one.\n"), None);
    }
}
