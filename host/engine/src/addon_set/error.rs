//! Why a reconcile of a set ends early, typed by what must follow.

use davit_api::{Problem, Reason};

use crate::ports::ClusterError;

pub(super) enum ReconcileError {
    /// The hub failed, so no status is written.
    Hub(ClusterError),
    /// The host has not loaded the plugin yet. Nothing is written, and the set is enqueued once it has.
    PluginLoading,
    /// Trying again is of no use until a watched object changes.
    Terminal(Problem),
    /// The hub refused or failed a request. No watch reports when it would succeed, so it is retried with a
    /// backoff.
    Transient(Problem),
    /// Like `Transient`, but the next request would probably take as long, so none is made.
    TimedOut(Problem),
}

impl ReconcileError {
    /// A refusal stalls the set with `reason`. After a request that merely failed, it is Reconciling.
    pub(super) fn from_hub(error: ClusterError, reason: Reason, message: String) -> Self {
        match error {
            ClusterError::Refused(_) | ClusterError::Invalid(_) => Self::Transient(reason.because(message)),
            ClusterError::Transient(_) => Self::Transient(Reason::Progressing.because(message)),
            ClusterError::Timeout(_) => Self::TimedOut(Reason::Progressing.because(message)),
            other => Self::Hub(other),
        }
    }
}

impl From<ClusterError> for ReconcileError {
    fn from(error: ClusterError) -> Self {
        let message = error.to_string();
        Self::from_hub(error, Reason::ReadFailed, message)
    }
}
