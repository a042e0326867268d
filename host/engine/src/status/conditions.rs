//! The Ready, Reconciling and Stalled conditions that kstatus defines.

use davit_api::{Condition, ConditionStatus, Problem, Reason};
use jiff::Timestamp;

use crate::text;

/// The three conditions in one value, so that they cannot contradict each other.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Readiness {
    Ready,
    /// Not Ready, but expected to become Ready without intervention.
    Reconciling(Problem),
    /// Not Ready until someone changes something.
    Stalled(Problem),
    /// Not Ready on purpose, because the spec asks for that.
    Idle(Problem),
    /// Ready is Unknown because the cluster cannot be read. Davit keeps trying.
    Unobserved(Problem),
    /// Ready is Unknown because the spec tells Davit not to manage the objects.
    Unmanaged(Problem),
}

impl Readiness {
    /// Why the resource is not Ready.
    pub(crate) fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Ready => None,
            Self::Reconciling(problem)
            | Self::Stalled(problem)
            | Self::Idle(problem)
            | Self::Unobserved(problem)
            | Self::Unmanaged(problem) => Some(problem),
        }
    }
}

/// Builds the conditions of one status.
pub(crate) struct Conditions<'a> {
    /// The stored conditions. One whose status does not change keeps its `lastTransitionTime`.
    pub(crate) previous: &'a [Condition],
    pub(crate) generation: Option<i64>,
    pub(crate) now: Timestamp,
}

impl Conditions<'_> {
    /// One condition. Without a cause, its reason is `AsExpected`.
    pub(crate) fn one(
        &self,
        kind: &str,
        status: impl Into<ConditionStatus>,
        cause: Option<&Problem>,
    ) -> Condition {
        let (reason, message) = cause.map_or((Reason::AsExpected, ""), |it| (it.reason, &it.message));
        Condition::new(kind, status, reason, message, self.now)
            .with_generation(self.generation)
            .keep_transition_time(self.previous)
    }

    /// The warning of annotations that have no effect, if there are any `messages`.
    pub(crate) fn annotation_ignored(&self, messages: Vec<String>) -> Option<Condition> {
        (!messages.is_empty()).then(|| {
            let all = Reason::UnknownAnnotation.because(crate::text::join_first(messages, "; "));
            self.one(Condition::ANNOTATION_IGNORED, true, Some(&all))
        })
    }

    /// Ready, Reconciling and Stalled, in that order.
    pub(crate) fn readiness(&self, readiness: &Readiness) -> Vec<Condition> {
        use ConditionStatus::{False, True, Unknown};
        let (ready, reconciling, stalled) = match readiness {
            Readiness::Ready => (True, None, None),
            Readiness::Reconciling(problem) => (False, Some(problem), None),
            Readiness::Stalled(problem) => (False, None, Some(problem)),
            Readiness::Idle(_) => (False, None, None),
            Readiness::Unobserved(problem) => (Unknown, Some(problem), None),
            Readiness::Unmanaged(_) => (Unknown, None, None),
        };
        vec![
            self.one(Condition::READY, ready, readiness.problem()),
            self.one(Condition::RECONCILING, reconciling.is_some(), reconciling),
            self.one(Condition::STALLED, stalled.is_some(), stalled),
        ]
    }

    /// Truncates each message to one line of limited length. Mask secrets before this: a truncated secret
    /// would no longer be recognised.
    pub(crate) fn shorten(conditions: &mut [Condition]) {
        for condition in conditions {
            condition.message = text::line(&condition.message, text::MAX_MESSAGE);
        }
    }
}

/// The value of `status.reason`: the reason and message of the Ready condition, unless that is True.
pub(crate) fn summary(conditions: &[Condition]) -> String {
    let not_ready = conditions.iter().find(|it| it.kind == Condition::READY && !it.is_true());
    not_ready.map(|ready| format!("{}: {}", ready.reason, ready.message)).unwrap_or_default()
}

/// The cause of `Stalled=True` in `new`, unless `old` was already stalled for the same reason.
pub(crate) fn new_stall(old: &[Condition], new: &[Condition]) -> Option<Problem> {
    let stall = |conditions: &[Condition]| {
        conditions.iter().find(|it| it.kind == Condition::STALLED && it.is_true()).map(Condition::cause)
    };
    stall(new).filter(|new| stall(old).is_none_or(|old| old.reason != new.reason))
}
