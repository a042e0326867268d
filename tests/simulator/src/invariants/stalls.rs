//! An Addon stalls or rolls back only for a cause that the manual gives.

use std::time::Duration;

use davit_api::Reason;
use davit_engine::k8s::Object;
use davit_engine::ports::Event;

use super::{Checker, condition, is_true};
use crate::faults::SERVER_ERROR;
use crate::plan::Feature;
use crate::violation::Invariant::Convergence;
use crate::violation::Verdict;

impl Checker<'_> {
    /// Checks a status that has just been written.
    pub(super) fn check_stall(&self, addon: &Object) -> Verdict {
        let stalled = condition(addon, "Stalled");
        let message = stalled["message"].as_str().unwrap_or_default();
        let is_transient = stalled["reason"] == "PluginTimedOut"
            || (!self.ledger.has_failed_api
                && message.contains(SERVER_ERROR)
                && !message.contains("no progress"));
        if is_true(addon, "Stalled")
            && is_transient
            && self.scene.faults.injected + self.ledger.slow_calls == 1
        {
            return Convergence.broken("one transient error stalls the Addon", addon.text("/status/reason"));
        }
        if addon.text("/status/progress/failure/reason") == "TimedOut" {
            return self.check_timeout(addon.text("/status/reason"));
        }
        Ok(())
    }

    pub(crate) fn check_event(&self, event: &Event) -> Verdict {
        if event.reason == Reason::RolledBack
            && event.note.starts_with("rolling back")
            && event.note.contains("TimedOut")
        {
            return self.check_timeout(&event.note);
        }
        Ok(())
    }

    /// Time that no host could observe does not count toward the timeout.
    fn check_timeout(&self, message: &str) -> Verdict {
        let timeout = Duration::from_mins(if self.scene.has(Feature::ShortTimeout) { 1 } else { 5 });
        let is_new = self.reconcile.addon.text("/status/progress/failure/reason") != "TimedOut";
        let is_early =
            |back| (back..back + timeout).contains(&self.world.now()) && back <= self.reconcile.started_at;
        if is_new && self.ledger.observed_again_at.is_some_and(is_early) {
            return Convergence.broken("an outage counts toward the timeout", message);
        }
        Ok(())
    }

    pub(super) fn check_namespace_creation(&self) -> Verdict {
        if self.reconcile.addon.is_terminating() {
            return Convergence.broken("a removal creates a namespace", &self.reconcile.subject.addon);
        }
        Ok(())
    }
}
