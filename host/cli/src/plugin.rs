//! `davit plugin`.

mod access;
mod build;
mod inspect;
mod new;
mod precompile;
mod push;
mod render;
mod source;
mod test;
mod values;
mod verify;
mod wrapped;

use std::process::ExitCode;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Start a plugin in Rust or Go, with a scenario
    New(new::Args),
    /// Build a plugin in Rust or Go into NAME.wasm
    Build(build::Args),
    /// Show a plugin's versions, values, permissions and limits
    Inspect(Box<inspect::Args>),
    /// Print the objects that a plugin would install
    Render(Box<render::Args>),
    /// Give a plugin to a host, through its ConfigMap or an OCI registry
    Push(Box<push::Args>),
    /// Test a plugin's whole life, on an in-memory cluster and a virtual clock
    Test(Box<test::Args>),
    /// Compile plugins into compiled/ beside this program, as when building an image
    Precompile(precompile::Args),
    /// Print the JSON Schema of scenario files, for editors
    Schema,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<ExitCode> {
    match args.command {
        Command::New(args) => new::run(args).await,
        Command::Build(args) => build::run(args).await,
        Command::Inspect(args) => inspect::run(*args).await,
        Command::Render(args) => render::run(*args).await,
        Command::Push(args) => push::run(*args).await,
        Command::Test(args) => test::run(*args).await,
        Command::Precompile(args) => precompile::run(args),
        Command::Schema => test::print_schema(),
    }
}
