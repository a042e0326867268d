//! Commands that see none of the user's settings, credentials or proxies.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use davit_testbed::paths;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

pub(crate) fn davit() -> Result<Command> {
    let mut davit = bare(&paths::davit()?);
    davit.env("DAVIT_CACHE_DIR", paths::compile_cache());
    Ok(davit)
}

pub(crate) fn tool(program: &str) -> Result<Command> {
    Ok(bare(&paths::tool(program)?))
}

fn bare(program: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("HOME", "/nonexistent").kill_on_drop(true);
    command
}

/// Runs the command and returns its stdout. If it fails, the error has its stderr.
pub(crate) async fn succeeds(command: &mut Command) -> Result<String> {
    piped(command, "").await
}

/// [`succeeds`], with this input.
pub(crate) async fn piped(command: &mut Command, input: &str) -> Result<String> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let mut stdin = child.stdin.take().context("no stdin")?;
    let (_, output) =
        tokio::join!(async move { stdin.write_all(input.as_bytes()).await }, child.wait_with_output());
    let output = output?;
    let [printed, complaint] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{}: {complaint}{printed}", output.status);
    Ok(printed.into())
}
