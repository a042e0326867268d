//! `davit plugin build`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};
use std::{env, fs};

use anyhow::{Context, bail, ensure};
use serde_json::Value;
use tokio::process::Command;

const WASI: &str = "wasm32-wasip2";
const BARE: &str = "wasm32-unknown-unknown";
/// Every Rust toolchain ships the WASI linker, which also turns a module without WASI into a component.
const BARE_LINKER: (&str, &str) = ("CARGO_TARGET_WASM32_UNKNOWN_UNKNOWN_LINKER", "wasm-component-ld");
const INSTALL_RUST: &str = "install Rust from https://rustup.rs";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder with the plugin's Cargo.toml
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Where to put NAME.wasm [default: dist in the plugin's folder]
    #[arg(long, value_name = "DIR")]
    out_dir: Option<PathBuf>,
    /// The Rust target [default: the first of these that is installed]
    #[arg(long, value_parser = [WASI, BARE])]
    target: Option<String>,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let folder = args.folder.canonicalize().ok().filter(|folder| folder.join("Cargo.toml").is_file());
    let Some(folder) = folder else {
        bail!(
            "there is no Cargo.toml in {}; name a plugin's folder, or start one with `davit plugin new NAME`",
            args.folder.display()
        );
    };
    let candidates = args.target.as_deref().map_or(vec![WASI, BARE], |chosen| vec![chosen]);
    let target = installed_target(&folder, &candidates).await?;
    let built = components(&cargo_build(&folder, target).await?, &folder);
    ensure!(
        !built.is_empty(),
        r#"cargo built no plugin; set crate-type = ["cdylib"] under [lib] in Cargo.toml"#
    );

    let output = args.out_dir.unwrap_or_else(|| args.folder.join("dist"));
    for (name, file) in built {
        let path = output.join(format!("{name}.wasm"));
        let size = publish(&file, &path).with_context(|| format!("cannot write {}", path.display()))?;
        let shown = path.strip_prefix(".").unwrap_or(&path);
        println!("Built {} ({} kB, {target})", shown.display(), size.div_ceil(1000));
    }
    Ok(ExitCode::SUCCESS)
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

/// Replaces `path` atomically, since a running host may be watching its folder. Returns the size.
fn publish(file: &Path, path: &Path) -> std::io::Result<u64> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let partial = path.with_file_name(format!(".{}.partial", std::process::id()));
    let published = fs::copy(file, &partial).and_then(|size| fs::rename(&partial, path).map(|()| size));
    published.inspect_err(|_| drop(fs::remove_file(&partial)))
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
