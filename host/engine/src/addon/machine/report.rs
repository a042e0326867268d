//! What an error means for the status, when the status is written, and when to reconcile again.

use std::time::Duration;

use davit_api::{Activity, AddonStatus, Condition, Reason, RetryPolicy};
use jiff::Timestamp;

use super::action::{Action, Decision, HistorySource};
use super::state::{Machine, Mode};
use crate::addon::cache::DeferredStatus;
use crate::addon::error::{ReconcileError, Result, unless_fatal};
use crate::addon::revision::Purpose;
use crate::addon::{progress, status};
use crate::ports::Event;
use crate::time::after;

/// A status write costs as much as four applies, so a rollout's progress alone is written at most this often.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(20);
/// A plugin that keeps running out of time for this long is too slow, not unlucky.
const MAX_PLUGIN_TIMEOUTS: Duration = Duration::from_secs(30);
/// At most one event in this time says that nothing but a condition's message has changed.
const MESSAGE_EVENT_INTERVAL: Duration = Duration::from_mins(5);

impl Machine<'_> {
    /// Keeps `error` for the status. The first problem of each kind is the one shown.
    pub(crate) fn note(&mut self, error: ReconcileError) {
        match error {
            ReconcileError::Hub(error) => self.findings.hub_error = Some(error),
            ReconcileError::Unreachable(message) => self.note_unreachable(message),
            ReconcileError::Interrupted(problem) => {
                self.requeue(self.now);
                self.findings.waiting.get_or_insert(problem);
            }
            ReconcileError::Waiting(problem) => drop(self.findings.waiting.get_or_insert(problem)),
            ReconcileError::Transient(problem) | ReconcileError::Slow(problem) => {
                self.back_off();
                self.flags.met_transient_error = true;
                let since = *self.cache.failing_since.get_or_insert(self.now);
                let (since, patience) = match problem.reason {
                    Reason::PluginTimedOut => {
                        self.flags.met_plugin_timeout = true;
                        let since = *self.cache.timing_out_since.get_or_insert(self.now);
                        (since, self.config.spec.timeout().min(MAX_PLUGIN_TIMEOUTS))
                    }
                    _ => (since, self.config.spec.timeout()),
                };
                // An error that outlasts the timeout needs a person, also after the host has restarted.
                let stalled = self.reported_before(Condition::STALLED).filter(|it| it.is_true());
                let has_lasted = self.now >= after(since, patience)
                    || stalled.is_some_and(|stalled| stalled.cause().reason == problem.reason);
                let finding =
                    if has_lasted { &mut self.findings.stalled } else { &mut self.findings.waiting };
                finding.get_or_insert(problem);
            }
            ReconcileError::Refused(problem) => {
                self.back_off();
                self.findings.stalled.get_or_insert(problem);
            }
            ReconcileError::Terminal(problem) => drop(self.findings.stalled.get_or_insert(problem)),
        }
    }

    fn note_unreachable(&mut self, message: String) {
        self.back_off();
        progress::reset_deadline(&mut self.status);
        self.cache.missing_apis = Default::default();
        // The wording of a network error varies. Each change would be a write, which would enqueue the Addon.
        let problem = match self.reported_before(Condition::READY).map(Condition::cause) {
            Some(same) if same.reason == Reason::ClusterUnreachable && self.cache.consecutive_errors > 1 => {
                same
            }
            _ => Reason::ClusterUnreachable.because(message),
        };
        self.findings.unobserved = Some(problem);
    }

    /// A condition of the stored status, if that is about the current spec.
    fn reported_before(&self, kind: &str) -> Option<&Condition> {
        let is_current = self.written.observed_generation == self.config.addon.generation();
        if is_current { self.written.condition(kind) } else { None }
    }

    /// Notes an error that the rest of the reconcile can go on beside, and passes on a fatal one.
    pub(super) fn tolerate<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        Ok(unless_fatal(result)?.map_err(|error| self.note(error)).ok())
    }

    /// Ends the reconcile because of `error`.
    pub(super) fn abort(&mut self, error: ReconcileError) -> Decision {
        let is_fatal = error.is_fatal();
        if self.mode == Mode::Manage && !is_fatal {
            // The reconcile has not come as far as observing health.
            progress::reset_deadline(&mut self.status);
        }
        self.note(error);
        if is_fatal { Action::Finish.because("the reconcile cannot go on") } else { self.finish() }
    }

    /// Ends the reconcile. An Addon that is stalled for want of a revision first watches its revisions.
    pub(super) fn finish(&mut self) -> Decision {
        use Reason::{RevisionUnreadable, RollbackRefused, UnknownRevision};
        let reason = self.findings.stalled.as_ref().map(|problem| problem.reason);
        if matches!(reason, Some(UnknownRevision | RevisionUnreadable | RollbackRefused))
            && !std::mem::replace(&mut self.flags.watched_history, true)
        {
            return Action::ReadHistory(HistorySource::Watch).because("a restore may yet bring the revision");
        }
        Action::Finish.because("nothing more can be done now")
    }

    /// Requeues the Addon, later with each reconcile in a row that does so. It uses none of its retries.
    pub(crate) fn back_off(&mut self) {
        if !std::mem::replace(&mut self.flags.is_backing_off, true) {
            self.cache.consecutive_errors = self.cache.consecutive_errors.saturating_add(1);
        }
        self.requeue(self.next_try());
    }

    pub(crate) fn next_try(&self) -> Timestamp {
        after(self.now, RetryPolicy::default().delay(self.cache.consecutive_errors))
    }

    /// Until when a plugin's timeout stands in for further calls. The first one must expire before it could
    /// count as lasting, however long the backoff for other errors has become.
    pub(crate) fn plugin_timeout_expiry(&self) -> Timestamp {
        match self.cache.timing_out_since {
            Some(_) => self.next_try(),
            None => after(self.now, RetryPolicy::default().delay(1).min(self.config.spec.timeout())),
        }
    }

    /// Ends the runs of errors that this reconcile has not added to.
    pub(crate) fn reset_error_counts(&mut self) {
        if !self.flags.is_backing_off {
            self.cache.consecutive_errors = 0;
        }
        if !self.flags.met_transient_error {
            self.cache.failing_since = None;
        }
        if !self.flags.met_plugin_timeout {
            self.cache.timing_out_since = None;
        }
    }

    /// The status to write now.
    pub(crate) fn report(&self) -> AddonStatus {
        if self.flags.only_repairs {
            return self.standing_status();
        }
        self.findings.report(&self.status, &self.written, &self.config.addon, &self.redactor, self.now)
    }

    /// Whether a crash now would lose progress.
    pub(crate) fn has_unsaved_progress(&self) -> bool {
        let (status, written) = (&self.status, &self.written);
        status.progress != written.progress
            || status.revisions != written.revisions
            || status.jobs != written.jobs
    }

    /// Whether the status can wait. `delay` is [`crate::ports::World::status_delay`].
    pub(crate) fn defers_status(&mut self, delay: Duration) -> bool {
        self.flags.is_routine && (self.defers_first_status(delay) || self.defers_progress())
    }

    /// Whether a revision that was made just now may yet be healthy by the time of its first status.
    fn defers_first_status(&mut self, delay: Duration) -> bool {
        let (Some(revision), Some(progress)) = (&self.revision, &self.status.progress) else { return false };
        // Controllers lag when the API server is busy, which is when a needless write costs most.
        let patience = if self.flags.awaits_only_controllers { 10 } else { 1 };
        let due = after(revision.created, delay * patience);
        let can_wait = (revision.created..due).contains(&self.now)
            && matches!(revision.purpose, Purpose::Install | Purpose::Upgrade)
            && self.written.revisions.applied != Some(revision.number)
            // Otherwise the stored status would pass for a current one.
            && self.written.observed_generation != self.config.addon.generation()
            && progress.activity == Activity::Checking
            && progress.failure.is_none()
            && self.findings.stalled.is_none()
            && self.findings.unobserved.is_none()
            && self.events.is_empty()
            // Pruning would be repeated, and a ClusterOperator's name is saved before it is created.
            && revision.inherited.is_empty()
            && self.status.cluster_operator == self.written.cluster_operator;
        if can_wait {
            let (written, status) = (self.written.clone(), self.status.clone());
            self.cache.deferred = Some(Box::new(DeferredStatus { written, status }));
            self.requeue(due);
        }
        can_wait
    }

    /// Whether only a rollout's progress is new, and that was reported just now.
    fn defers_progress(&mut self) -> bool {
        let due = self.cache.last_saved.map(|saved| after(saved, PROGRESS_INTERVAL));
        let Some(due) = due.filter(|due| self.now < *due) else { return false };
        let status = self.report();
        let can_wait = status != self.written && status::is_progress_only(&self.written, &status);
        if can_wait {
            self.requeue(due);
        }
        can_wait
    }

    /// The events to send now that `new` has replaced `old`, with secrets masked.
    pub(crate) fn take_events(&mut self, old: &AddonStatus, new: &AddonStatus) -> Vec<Event> {
        let mut events = std::mem::take(&mut self.events);
        events.extend(status::events(old, new));
        let is_status_event = |event: &Event| event.reason == Reason::OperatorStatusChanged;
        if events.iter().any(is_status_event) && status::is_message_change_only(old, new) {
            match self.cache.last_message_event {
                Some(last) if self.now < after(last, MESSAGE_EVENT_INTERVAL) => {
                    events.retain(|it| !is_status_event(it))
                }
                _ => self.cache.last_message_event = Some(self.now),
            }
        }
        events.iter_mut().for_each(|event| self.redactor.clean(&mut event.note));
        events
    }
}
