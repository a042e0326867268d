//! How the process ends when a command cannot finish.

use std::io::{self, Write};
use std::process::ExitCode;

const BAD_INPUT: u8 = 2;
/// What a shell reports for a process that SIGPIPE ended, as in `davit manifests | head`.
const CLOSED_PIPE: u8 = 141;

/// Makes a `println!` into a closed pipe end the process silently, as other command-line tools do.
///
/// Restoring SIGPIPE's default would do the same, but would let a closed socket kill the host.
pub(crate) fn quietly_on_closed_stdout() {
    let default_hook = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let message = panic.payload_as_str().unwrap_or_default();
        if message.starts_with("failed printing to stdout: Broken pipe") {
            std::process::exit(CLOSED_PIPE.into());
        }
        if let Some(cause) = message.strip_prefix("failed printing to stdout: ") {
            let _ = writeln!(io::stderr(), "error: cannot write the output: {cause}");
            std::process::exit(BAD_INPUT.into());
        }
        default_hook(panic);
    }));
}

/// Prints an error with its causes, and gives the exit code for it.
pub(crate) fn report(error: &anyhow::Error) -> ExitCode {
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return CLOSED_PIPE.into();
    }
    // If stderr is closed too, only the exit code can report the error.
    let _ = writeln!(io::stderr(), "error: {}", shown(error));
    BAD_INPUT.into()
}

/// Removes terminal controls, since errors quote untrusted text from files, plugins and clusters.
fn shown(error: &anyhow::Error) -> String {
    format!("{error:#}").lines().map(crate::table::sanitize).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_error_keeps_its_lines_and_cannot_inject_terminal_escapes() {
        let error = anyhow::anyhow!("label \u{1b}]0;x\u{7}\n\u{202e}more").context("a.yaml");
        assert_eq!(super::shown(&error), "a.yaml: label  ]0;x \n more");
    }
}
