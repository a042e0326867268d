//! `davit completions`.

use std::io::Write;
use std::process::ExitCode;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The shell to complete for
    shell: clap_complete::Shell,
}

pub(crate) async fn run(args: Args, mut command: clap::Command) -> anyhow::Result<ExitCode> {
    // The generator panics on a failed write, so it writes to a buffer first.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "davit", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}
