//! The errors of opening a catalog and of loading one plugin.

use std::path::{Path, PathBuf};

use davit_sandbox::LoadError;

/// Why a catalog did not open, or a plugin did not load.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file or folder cannot be used.
    #[error("{}: {message}", path.display())]
    Source {
        /// The file or folder.
        path: PathBuf,
        /// The cause and how to fix it.
        message: String,
    },
    /// No plugin can run on this machine.
    #[error(transparent)]
    Sandbox(#[from] LoadError),
    /// The runtime is shutting down.
    #[error("loading was abandoned")]
    Abandoned(#[from] tokio::task::JoinError),
}

impl Error {
    pub(crate) fn at(path: &Path, message: impl ToString) -> Self {
        Self::Source { path: path.into(), message: message.to_string() }
    }
}
