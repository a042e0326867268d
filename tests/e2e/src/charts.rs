//! Helm charts through the engine `helm`, with the real `helm` beside it.

mod import;
mod lifecycle;
mod parity;
mod repositories;
mod whole_life;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Context;
use davit_testbed::paths;
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::support::programs::{davit, succeeds, tool};
use crate::support::*;

fn own_chart(name: &str) -> PathBuf {
    paths::checkout().join("tests/charts").join(name)
}

/// The engine, once the shared cache has it: otherwise each test would compile it at the same time.
async fn engine() -> Result<PathBuf> {
    static COMPILED: OnceCell<String> = OnceCell::const_new();
    let file = paths::checkout().join("target/plugins/helm.wasm");
    anyhow::ensure!(file.is_file(), "{} is missing; run `make helm`", file.display());
    COMPILED
        .get_or_try_init(async || succeeds(davit()?.args(["plugin", "inspect"]).arg(&file)).await)
        .await?;
    Ok(file)
}

/// `davit plugin render`.
async fn render(chart: &Path) -> Result<Command> {
    let (mut command, engine) = (davit()?, engine().await?);
    command.args(["plugin", "render"]).arg(chart).arg("--plugins").arg(engine.parent().context("no folder")?);
    Ok(command)
}

/// Runs `helm package`, and returns the archive.
async fn package(chart: &Path, version: Option<&str>, folder: &Path) -> Result<PathBuf> {
    let mut helm = tool("helm")?;
    helm.arg("package").arg(chart).arg("--destination").arg(folder);
    let said = succeeds(helm.args(version.map(|version| format!("--version={version}")))).await?;
    Ok(said.trim().rsplit_once(": ").context("helm named no archive")?.1.into())
}

async fn copy(chart: &Path, to: &Path) -> Result<PathBuf> {
    succeeds(Command::new("cp").arg("-R").arg(chart).arg(to)).await?;
    Ok(to.join(chart.file_name().context("no file name")?))
}

/// What a folder holds, sorted; nothing if it does not exist.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let listed = fs::read_dir(folder).into_iter().flatten();
    let mut paths: Vec<_> = listed.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    paths.sort();
    Ok(paths)
}

/// The folders of the real charts; none, with a warning, where there is no corpus.
fn real_charts() -> Result<Option<Vec<PathBuf>>> {
    let Some(corpus) = crate::corpus::folder("charts")? else { return Ok(None) };
    let charts: Vec<_> = entries(&corpus)?.into_iter().filter(|path| path.is_dir()).collect();
    anyhow::ensure!(!charts.is_empty(), "{} holds no chart", corpus.display());
    Ok(Some(charts))
}
