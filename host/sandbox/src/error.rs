//! The errors of loading a plugin.

use davit_engine::plugin::CallError;

use crate::bindings::{PACKAGE, VERSION};
use crate::text;

/// Why a file cannot be loaded as a plugin. Each message is written to follow the file's name and a colon.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// The file lacks the WebAssembly header.
    #[error("it is not a WebAssembly component; build the plugin with `davit plugin build`")]
    NotWasm,
    /// The file is a core WebAssembly module, which predates components.
    #[error(
        "it is a core WebAssembly module, not a component; build it with `davit plugin build`, or in Rust for wasm32-wasip2"
    )]
    CoreModule,
    /// The file is a core module from Go's compiler, which has no target for components.
    #[error(
        "it is a module from `go build`, which cannot make a component; run `davit plugin build` in the plugin's folder, or start one with `davit plugin new NAME --lang go`"
    )]
    GoModule,
    /// The component does not compile.
    #[error("it is not a valid WebAssembly component, and may be cut short ({0}); copy or build it again")]
    Invalid(String),
    /// The component was built for a version of the contract that this host does not implement.
    #[error(
        "it implements {PACKAGE}@{0}, but this host implements {PACKAGE}@{VERSION}; rebuild it against that, or upgrade Davit"
    )]
    OtherContract(String),
    /// A required export is absent.
    #[error("it does not export {PACKAGE}/{0}@{VERSION}, so it is not a Davit plugin")]
    MissingExport(&'static str),
    /// The component imports something that the host does not provide.
    #[error(
        "it needs more than this host offers ({0}); a plugin may import only {PACKAGE}@{VERSION} and WASI 0.2"
    )]
    UnknownImport(String),
    /// The call of `describe` failed.
    #[error("{}{}", if matches!(.0, CallError::Refused(_)) { "" } else { "it failed to describe itself: " }, .0)]
    Describe(CallError),
    /// The description that `describe` returned is invalid.
    #[error("its description is invalid: {0}")]
    Description(String),
    /// wasmtime cannot start on this machine, whatever the plugin.
    #[error("WebAssembly cannot run here: {0}")]
    Runtime(String),
}

/// Formats an error with all its causes. They may quote names from the component, so the text is made
/// printable.
pub(crate) fn cause(error: &wasmtime::Error) -> String {
    text::printable(&format!("{error:#}"), text::MAX_MESSAGE_LENGTH)
}
