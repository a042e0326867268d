//! Every decision in an Addon's life.
//!
//! The reconciler calls [`Machine::next`] with what its last action found, executes the action that it gets
//! back, and repeats that until it is told to finish. Nothing here does I/O. A reconcile goes through:
//!
//! | Module | Decides |
//! |---|---|
//! | `start` | Whether to manage the Addon, leave it alone, or remove it |
//! | `loading` | What may be done before the host has loaded the plugin |
//! | `recovery` | Where things stand after a crash, a restore, or a change of cluster |
//! | `pin` | Which release a `pluginDigest` stands for once its engine is gone |
//! | `revise` | Whether the input calls for an install or an upgrade |
//! | `candidate` | What a new revision holds, and whether it may be stored |
//! | `window` | Whether it has to wait for a maintenance window |
//! | `rollback` | When to return to an earlier revision, and when not to |
//! | `rollout` | Which stage runs next; retries, timeouts, repair, pruning and success |
//! | `checkpoint` | What is recorded on a revision's Secret, and what goes on while that fails |
//! | `removal` | How to uninstall or orphan, and when a deleted Addon may go |
//! | `objects` | What one object needs, when the reconciler asks in the middle of an action |
//! | `report` | What the status says, when it is written, and when to reconcile again |
//!
//! The host may die after any write. So a revision is stored before anything of it is applied, and the
//! status is saved before and after every stage that must not run twice.

mod action;
mod candidate;
mod checkpoint;
mod intent;
mod loading;
mod objects;
mod pin;
mod recovery;
mod removal;
mod report;
mod revise;
mod rollback;
mod rollout;
mod start;
mod state;
#[cfg(test)]
mod tests;
mod window;

use jiff::Timestamp;

pub(super) use self::action::{
    Action, Candidate, Decision, Deletion, HistorySource, HubDeletions, Outcome, Sources, TargetFacts,
};
pub(super) use self::intent::Intent;
pub(super) use self::state::Machine;
use self::state::Mode;

impl Machine<'_> {
    /// Takes in the outcome of the last action, and decides on the next.
    pub(super) fn next(&mut self, outcome: Outcome, now: Timestamp) -> Decision {
        self.now = now;
        if let (Some(healthy), Outcome::CheckpointFailed(_)) = (self.forgotten_healthy.take(), &outcome) {
            // The irreversible step has not begun, since an action runs only after its checkpoint.
            self.status.revisions.healthy = Some(healthy);
        }
        let decision = match outcome {
            Outcome::Started => self.start(),
            Outcome::HistoryRead(source, secrets) => self.history_read(source, secrets),
            Outcome::HubRead(state) => self.hub_read(state),
            Outcome::Connected(target) => self.connected(target),
            Outcome::MarksRead(revision, marks) => self.marks_read(revision, marks),
            Outcome::FinalizerAdded => self.revise(),

            Outcome::Reproduced(release, result) => self.reproduced(&*release, result),
            Outcome::PinBound(result) => self.or_keep_revision(result.map(|()| self.read_input())),
            Outcome::InputRead(sources) => self.input_read(sources),
            Outcome::Rendered(comparison) => self.rendered(comparison),
            Outcome::DependenciesRead(candidate, graph) => self.dependencies_read(candidate, graph),
            Outcome::UpgradePlanned(candidate, steps) => self.upgrade_planned(candidate, steps),
            Outcome::Preflighted(candidate, existing) => self.preflighted(candidate, existing),
            Outcome::Stored(candidate, result) => self.stored(*candidate, result),

            Outcome::StageRan(result) => self.stage_ran(result),
            Outcome::StageSkipped(cause) => self.stage_skipped(&cause),
            Outcome::Repaired(repairs) => self.repaired(repairs),
            Outcome::Deleted(deletion, result) => self.deleted(deletion, result),
            Outcome::HealthObserved(health) => self.health_observed(health),
            Outcome::HelmReleasesRead(remaining) => self.helm_releases_read(remaining),

            Outcome::DependentsRead(graph) => self.dependents_read(graph),
            Outcome::OrphaningRecorded if self.flags.only_repairs => Ok(loading::wait()),
            Outcome::OrphaningRecorded => self.begin_orphaning(),
            Outcome::KeptValuesSaved(Ok(())) => Ok(self.connect_if_installed()),
            // Orphaning gives up on the target after an error, but the revisions hold the only copy of these.
            Outcome::KeptValuesSaved(Err(error)) => Ok(self.abort(error)),
            Outcome::ClusterOperatorDeleted => Ok(self.drop_history()),
            Outcome::RevisionsDeleted(result) if self.mode == Mode::Manage => self.history_trimmed(result),
            Outcome::RevisionsDeleted(result) => result.and_then(|()| self.revisions_deleted()),
            Outcome::FinalizerRemoved => Ok(self.finalizer_removed()),
            Outcome::CheckpointFailed(error) => Ok(self.checkpoint_failed(error)),
            Outcome::Failed(error) => Err(error),
        };
        let decision = decision.unwrap_or_else(|error| match self.mode {
            Mode::Uninstall | Mode::Orphan if self.config.addon.is_terminating() => {
                self.deletion_failed(error)
            }
            _ => self.abort(error),
        });
        Decision { checkpoint: std::mem::take(&mut self.checkpoint_due), ..decision }
    }
}
