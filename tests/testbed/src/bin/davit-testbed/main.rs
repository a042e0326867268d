//! `make demo` and `make dev`: the real host on a testbed.

mod demo;
mod dev;

use std::process::ExitCode;

use anyhow::Result;
use davit_testbed::{DevEnvironment, paths};

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let outcome = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["demo"] => demo::run().await,
        ["dev"] => dev::run("0").await,
        ["dev", fleet] => dev::run(fleet).await,
        _ => Err(anyhow::anyhow!("usage: davit-testbed demo | dev [CLUSTERS]")),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// A hub and this many other clusters. The host has every first-party plugin that has been built.
async fn start(clusters: usize) -> Result<DevEnvironment> {
    let built = paths::plugin("tapp-controller")?.with_file_name("").read_dir()?;
    let plugins: Vec<_> = built.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    DevEnvironment::start(clusters, &plugins).await
}
