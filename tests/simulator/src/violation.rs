//! A promise that was broken.

use std::fmt;

/// The promises that a run is held to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Invariant {
    /// Nothing is deleted that is wanted, kept or someone else's, nor because something could not be seen.
    Deletes,
    /// No version is Ready before its steps and hooks have finished, and none of those runs twice.
    Steps,
    /// Ready means that the current spec is applied and healthy.
    Ready,
    /// Nothing is written to the target under hold, pause or Unmanaged, beyond a request already sent.
    Suspension,
    /// No secret value appears in a status, an event or the log.
    Secrets,
    /// No change reaches a cluster before its gates, no failed revision completes, and each cluster has only
    /// its own values.
    Fleet,
    /// No upgrade starts outside a maintenance window.
    Windows,
    /// Everything converges and then writes nothing, or stalls for a documented cause whose remedy works.
    Convergence,
}

/// One way in which a run broke a promise.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Violation {
    /// The promise.
    pub invariant: Invariant,
    /// Which of its rules was broken. Failures are tallied by this, and shrinking preserves it.
    pub rule: &'static str,
    /// What was seen.
    pub detail: String,
}

pub(crate) type Verdict = Result<(), Violation>;

impl Invariant {
    pub(crate) fn broken<T>(self, rule: &'static str, detail: impl fmt::Display) -> Result<T, Violation> {
        Err(Violation { invariant: self, rule, detail: detail.to_string() })
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}: {}", self.invariant, self.rule, self.detail)
    }
}
