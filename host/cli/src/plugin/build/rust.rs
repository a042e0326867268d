//! Builds the plugins of a cargo project.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, fs};

use anyhow::{Context, bail, ensure};
use serde_json::Value;
use tokio::process::Command;

use super::Built;

pub(super) const WASI: &str = "wasm32-wasip2";
pub(super) const BARE: &str = "wasm32-unknown-unknown";
/// Every Rust toolchain ships the WASI linker, which also turns a module without WASI into a component.
const BARE_LINKER: (&str, &str) = ("CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_LINKER", "wasm-component-ld");
const INSTALL_RUST: &str = "install Rust from https://rustup.rs";

/// With no `target`, takes the first that is installed.
pub(super) async fn build(folder: &Path, target: Option<&str>) -> anyhow::Result<Vec<Built>> {
    let candidates: Vec<_> =
        [WASI, BARE].into_iter().filter(|it| target.is_none_or(|chosen| chosen == *it)).collect();
    let target = installed_target(folder, &candidates).await?;
    let files = components(&cargo_build(folder, target).await?, folder);
    ensure!(
        !files.is_empty(),
        r#"cargo built no plugin; set crate-type = ["cdylib"] under [lib] in Cargo.toml"#
    );
    let read = |(name, file): (String, PathBuf)| {
        let component = fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
        Ok(Built { name, component, target })
    };
    files.into_iter().map(read).collect()
}

/// The first of `candidates` that is installed. Runs rustc in `folder`, where a toolchain file may select the
/// compiler.
async fn installed_target<'a>(folder: &Path, candidates: &[&'a str]) -> anyhow::Result<&'a str> {
    let rustc = env::var_os("RUSTC").unwrap_or_else(|| OsString::from("rustc"));
    for target in candidates {
        let mut command = Command::new(&rustc);
        command.args(["--print", "target-libdir", "--target", target]).current_dir(folder);
        let answer = command.output().await.with_context(|| format!("cannot run rustc; {INSTALL_RUST}"))?;
        ensure!(answer.status.success(), "rustc failed: {}", String::from_utf8_lossy(&answer.stderr).trim());
        if Path::new(String::from_utf8_lossy(&answer.stdout).trim()).is_dir() {
            return Ok(target);
        }
    }
    bail!(
        "Rust has no standard library for {}; run `rustup target add {}`",
        candidates.join(" or "),
        candidates.first().unwrap_or(&WASI)
    )
}

/// Returns cargo's JSON messages. Its progress and the compiler's errors go to the terminal.
async fn cargo_build(folder: &Path, target: &str) -> anyhow::Result<String> {
    let mut cargo = Command::new("cargo");
    cargo.args(["build", "--lib", "--profile", "plugin", "--target", target]);
    cargo.args(["--message-format", "json-render-diagnostics"]).current_dir(folder).stdout(Stdio::piped());
    cargo.envs((target == BARE).then_some(BARE_LINKER));
    let running = cargo.spawn().with_context(|| format!("cannot run cargo; {INSTALL_RUST}"))?;
    let finished = running.wait_with_output().await.context("cannot read cargo's output")?;
    ensure!(finished.status.success(), "the plugin does not build; see cargo's message above");
    Ok(String::from_utf8_lossy(&finished.stdout).into_owned())
}

/// The name and file of each plugin that cargo built from sources in `folder`.
fn components(messages: &str, folder: &Path) -> Vec<(String, PathBuf)> {
    let component = |line: &str| {
        let message: Value = serde_json::from_str(line).ok()?;
        let is_ours = Path::new(message["manifest_path"].as_str()?).starts_with(folder);
        let mut files = message["filenames"].as_array()?.iter().filter_map(Value::as_str);
        let file = files.find(|file| is_ours && file.ends_with(".wasm"))?;
        Some((message["target"]["name"].as_str()?.replace('_', "-"), file.into()))
    };
    messages.lines().filter_map(component).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_folders_own_webassembly_counts_as_a_plugin() {
        let artifact = |manifest: &str, name: &str, file: &str| {
            json!({"manifest_path": manifest, "target": {"name": name}, "filenames": [file]}).to_string()
        };
        let messages = [
            artifact("/registry/dependency/Cargo.toml", "dependency", "/out/dependency.wasm"),
            artifact("/web/davit-sdk/Cargo.toml", "davit_sdk", "/out/libdavit_sdk.rlib"),
            "what a macro printed".into(),
            artifact("/web/Cargo.toml", "my_web", "/out/my_web.wasm"),
            json!({"reason": "build-finished"}).to_string(),
        ];
        let expected = [("my-web".to_owned(), PathBuf::from("/out/my_web.wasm"))];
        assert_eq!(components(&messages.join("\n"), Path::new("/web")), expected);
    }
}
