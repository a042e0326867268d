//! `davit cluster`.
//!
//! `add` makes the requests. `account`, `credentials` and `registration` decide what they are.

mod account;
mod add;
mod credentials;
mod registration;

use std::process::ExitCode;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make the cluster of a kubeconfig context a TargetCluster, with a cluster-admin ServiceAccount there
    Add(add::Args),
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.command {
        Command::Add(args) => add::run(args).await,
    }
}
