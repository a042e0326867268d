//! Why an action of the reconciler did not succeed, typed by what must follow.

use std::fmt::Display;

use davit_api::{Problem, Reason};

use crate::k8s::{Object, ObjectRef};
use crate::ports::ClusterError;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum ReconcileError {
    /// The hub is lost, or this host's view of it is stale. The reconcile ends with no status write.
    Hub(ClusterError),
    /// The target cluster is lost. The reconcile ends, Ready is Unknown, and the timeout stops.
    Unreachable(String),
    /// The Addon was held or edited during the reconcile. It ends, and another starts at once.
    Interrupted(Problem),
    /// A watch will end the wait. The Addon is Reconciling.
    Waiting(Problem),
    /// Trying again will probably work. The Addon is Reconciling, and is requeued with a backoff.
    Transient(Problem),
    /// One request to the target got no answer in time. It is treated as transient, except that it may be a wait
    /// for the addon's own webhook, which no message names.
    Slow(Problem),
    /// The API server said no. The Addon is Stalled, and is requeued with a backoff, because no watch
    /// would tell that a role, a quota or a webhook has changed.
    Refused(Problem),
    /// Trying again is of no use until something that is watched changes. The Addon is Stalled.
    Terminal(Problem),
}

pub(crate) type Result<T, E = ReconcileError> = std::result::Result<T, E>;

impl ReconcileError {
    /// What a failed request to the target cluster means.
    pub(crate) fn from_target(
        reason: Reason,
        verb: &str,
        subject: impl Display,
        error: ClusterError,
    ) -> Self {
        let problem = || reason.because(format!("cannot {verb} {subject}: {error}"));
        match &error {
            ClusterError::Unreachable(message) => Self::Unreachable(message.clone()),
            // Its provider may be on its way, in this very addon.
            ClusterError::NotServed(_) => Self::waiting(format!("{subject}: {error}")),
            ClusterError::Transient(_) | ClusterError::Conflict(_) => Self::Transient(problem()),
            ClusterError::Timeout(_) => Self::Slow(problem()),
            ClusterError::NotFound(_) | ClusterError::Invalid(_) | ClusterError::Refused(_) => {
                Self::Refused(problem())
            }
        }
    }

    /// What a failed request to the hub means. While the hub answers, the status can report the failure.
    pub(crate) fn from_hub(reason: Reason, verb: &str, subject: impl Display, error: ClusterError) -> Self {
        match error {
            ClusterError::Unreachable(_) | ClusterError::Conflict(_) | ClusterError::NotFound(_) => {
                Self::Hub(error)
            }
            ClusterError::Timeout(message) => {
                Self::from_target(reason, verb, subject, ClusterError::Transient(message))
            }
            error => Self::from_target(reason, verb, subject, error),
        }
    }

    /// What a failure to create the Secret of a revision means.
    pub(crate) fn from_store(number: i64, secret: &ObjectRef, error: ClusterError) -> Self {
        let subject = format!("revision {number} in {secret}");
        match error {
            // The host's namespace is gone, which reading the history again would not change.
            ClusterError::NotFound(_) => Self::from_target(Reason::ApplyFailed, "store", subject, error),
            error => Self::from_hub(Reason::ApplyFailed, "store", subject, error),
        }
    }

    /// The usual wait, with the reason `Progressing`.
    pub(crate) fn waiting(message: impl Into<String>) -> Self {
        Self::Waiting(Reason::Progressing.because(message))
    }

    /// The wait for a deleted object, which names the finalizers that hold it.
    pub(crate) fn awaiting_deletion(live: &Object) -> Self {
        let finalizers: Vec<_> =
            live.items("/metadata/finalizers").iter().filter_map(|name| name.as_str()).collect();
        let held = match finalizers.as_slice() {
            [] => String::new(),
            names => format!(", held by the finalizer {}", names.join(", ")),
        };
        Self::waiting(format!("waiting for the deletion of {}{held}", live.reference()))
    }

    /// A plugin is a pure function, so only running out of time can go differently on another try.
    pub(crate) fn from_plugin(problem: Problem) -> Self {
        match problem.reason {
            Reason::PluginTimedOut => Self::Transient(problem),
            _ => Self::Terminal(problem),
        }
    }

    /// Whether the rest of the reconcile is pointless too.
    pub(crate) fn is_fatal(&self) -> bool {
        matches!(self, Self::Hub(_) | Self::Unreachable(_) | Self::Interrupted(_))
    }

    /// Whether trying again will probably work.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::Transient(_) | Self::Slow(_))
    }

    /// Rewrites the problem of a failure. A wait and a fatal error stay as they are.
    pub(crate) fn map_failure(self, rewrite: impl FnOnce(Problem) -> Problem) -> Self {
        match self {
            Self::Transient(problem) => Self::Transient(rewrite(problem)),
            Self::Slow(problem) => Self::Slow(rewrite(problem)),
            Self::Refused(problem) => Self::Refused(rewrite(problem)),
            Self::Terminal(problem) => Self::Terminal(rewrite(problem)),
            other => other,
        }
    }

    pub(crate) fn into_problem(self) -> Problem {
        match self {
            Self::Hub(error) => Reason::ReadFailed.because(error.to_string()),
            Self::Unreachable(message) => Reason::ClusterUnreachable.because(message),
            Self::Interrupted(problem)
            | Self::Waiting(problem)
            | Self::Transient(problem)
            | Self::Slow(problem)
            | Self::Refused(problem)
            | Self::Terminal(problem) => problem,
        }
    }
}

/// Separates the error that ends a reconcile, in the outer result, from one that concerns a single object.
pub(crate) fn unless_fatal<T>(result: Result<T>) -> Result<Result<T>> {
    match result {
        Err(error) if error.is_fatal() => Err(error),
        result => Ok(result),
    }
}

/// Keeps the error to report for a group of objects: the first of the gravest kind.
#[derive(Default)]
pub(crate) struct WorstError(Option<ReconcileError>);

impl WorstError {
    /// Fails if the error is fatal.
    pub(crate) fn record<T>(&mut self, result: Result<T>) -> Result<()> {
        let gravity = |error: &ReconcileError| match error {
            ReconcileError::Waiting(_) => 0,
            ReconcileError::Transient(_) | ReconcileError::Slow(_) => 1,
            _ => 2,
        };
        if let Err(error) = unless_fatal(result)?
            && self.0.as_ref().is_none_or(|worst| gravity(&error) > gravity(worst))
        {
            self.0 = Some(error);
        }
        Ok(())
    }

    pub(crate) fn into_result(self) -> Result<()> {
        self.0.map_or(Ok(()), Err)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_slow_or_failed_request_is_transient_and_only_a_lost_cluster_is_fatal() {
        let classify = |error| ReconcileError::from_target(Reason::ApplyFailed, "apply", "x", error);
        for error in [ClusterError::Timeout("t".into()), ClusterError::Transient("500".into())] {
            assert!(classify(error).is_transient());
        }
        assert!(matches!(classify(ClusterError::Refused("403".into())), ReconcileError::Refused(_)));
        assert!(classify(ClusterError::Unreachable("down".into())).is_fatal());
    }

    #[test]
    fn a_read_that_the_hub_refuses_can_be_reported() {
        let classify = |error| ReconcileError::from_hub(Reason::ReadFailed, "read", "x", error);
        assert!(!classify(ClusterError::Refused("403".into())).is_fatal());
        assert!(classify(ClusterError::Unreachable("down".into())).is_fatal());
    }

    #[test]
    fn a_refusal_is_reported_before_a_wait_and_of_two_the_first() {
        let refused = |text| ReconcileError::Refused(Reason::ApplyFailed.because(text));
        let mut worst = WorstError::default();
        for error in [ReconcileError::waiting("w"), refused("first"), refused("second")] {
            worst.record::<()>(Err(error)).unwrap();
        }
        assert_eq!(worst.into_result(), Err(refused("first")));
    }
}
