//! The `davit` command.
//!
//! Each subcommand is a module with its `Args` and a `run`. Exit code 0 means success, 1 a failed test or a
//! difference, and 2 bad input, which is any `Err` that a command returns.

mod assumed_cluster;
mod capture;
mod cluster;
mod completions;
mod diff;
mod directories;
mod exit;
mod flags;
mod health;
mod history;
mod hub;
mod import;
mod input;
mod kubeconfig;
mod local_plugins;
mod manifests;
mod plugin;
mod render;
mod resource_files;
mod resources;
mod retry;
mod rollback;
mod run;
mod status;
mod table;
mod ui;
mod view;
mod yaml_output;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// Installs, watches, upgrades and removes Kubernetes addons, each a sandboxed WebAssembly plugin.
#[derive(Parser)]
#[command(name = "davit", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the host
    Run(Box<run::Args>),
    /// Print the YAML that installs Davit
    Manifests(manifests::Args),
    /// Enrol clusters
    Cluster(Box<cluster::Args>),
    /// Print the Addon that adopts a Helm release or a Flux HelmRelease
    Import(import::Args),
    /// Show the whole fleet, one Addon with its objects, or one AddonSet with its rollout
    Status(status::Args),
    /// Serve a read-only page that shows the fleet as it changes
    Ui(ui::Args),
    /// Show what changed files, or a new plugin file, would do to the clusters
    Diff(diff::Args),
    /// Print the objects of the Addons and AddonSets in files, with no cluster
    Render(render::Args),
    /// List an Addon's stored revisions
    History(history::Args),
    /// Return an Addon to an earlier revision
    Rollback(rollback::Args),
    /// Try a failed or rolled-back spec again
    Retry(retry::Args),
    /// Write a scenario that replays a live Addon offline, with stand-ins for its secrets
    Capture(capture::Args),
    /// Judge the health of objects in files, by the built-in rules or by your own checks
    Health(health::Args),
    /// Write, test, inspect and publish plugins
    Plugin(plugin::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
}

#[tokio::main]
async fn main() -> ExitCode {
    exit::quietly_on_closed_stdout();
    let outcome = match Cli::parse().command {
        Command::Run(args) => run::run(*args).await,
        Command::Manifests(args) => manifests::run(args).await,
        Command::Cluster(args) => cluster::run(*args).await,
        Command::Import(args) => import::run(args).await,
        Command::Status(args) => status::run(args).await,
        Command::Ui(args) => ui::run(args).await,
        Command::Diff(args) => diff::run(args).await,
        Command::Render(args) => render::run(args).await,
        Command::History(args) => history::run(args).await,
        Command::Rollback(args) => rollback::run(args).await,
        Command::Retry(args) => retry::run(args).await,
        Command::Capture(args) => capture::run(args).await,
        Command::Health(args) => health::run(args).await,
        Command::Plugin(args) => plugin::run(args).await,
        Command::Completions(args) => completions::run(args, Cli::command()).await,
    };
    outcome.unwrap_or_else(|error| exit::report(&error))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn the_command_line_is_consistent() {
        super::Cli::command().debug_assert();
    }
}
