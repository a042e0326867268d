//! `davit plugin build`.

mod go;
mod rust;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder with the plugin's Cargo.toml or go.mod
    #[arg(default_value = ".")]
    folder: PathBuf,
    /// Where to put NAME.wasm [default: dist in the plugin's folder]
    #[arg(long, value_name = "DIR")]
    out_dir: Option<PathBuf>,
    /// The Rust target [default: the first of these that is installed]
    #[arg(long, value_parser = [rust::WASI, rust::BARE])]
    target: Option<String>,
}

/// A plugin that is ready to be written to `NAME.wasm`.
struct Built {
    name: String,
    component: Vec<u8>,
    /// The compiler's name for what it compiled to.
    target: &'static str,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let built = match args.folder.canonicalize() {
        Ok(folder) if folder.join("Cargo.toml").is_file() => {
            rust::build(&folder, args.target.as_deref()).await?
        }
        Ok(folder) if folder.join("go.mod").is_file() => {
            ensure!(args.target.is_none(), "--target is for Rust, and this plugin is in Go; leave it out");
            vec![go::build(&folder).await?]
        }
        _ => bail!(
            "there is no Cargo.toml or go.mod in {}; name a plugin's folder, or start one with `davit plugin new NAME`",
            args.folder.display()
        ),
    };
    let output = args.out_dir.unwrap_or_else(|| args.folder.join("dist"));
    for Built { name, component, target } in built {
        let path = output.join(format!("{name}.wasm"));
        publish(&component, &path).with_context(|| format!("cannot write {}", path.display()))?;
        let shown = path.strip_prefix(".").unwrap_or(&path);
        println!("Built {} ({} kB, {target})", shown.display(), component.len().div_ceil(1000));
    }
    Ok(ExitCode::SUCCESS)
}

/// Replaces `path` atomically, since a running host may be watching its folder.
fn publish(content: &[u8], path: &Path) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let partial = path.with_file_name(format!(".{}.partial", std::process::id()));
    let published = fs::write(&partial, content).and_then(|()| fs::rename(&partial, path));
    published.inspect_err(|_| drop(fs::remove_file(&partial)))
}
