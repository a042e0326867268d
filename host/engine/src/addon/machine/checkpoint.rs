//! What is recorded on a revision's Secret, and what goes on while that fails.

use davit_api::Activity;

use super::action::{Action, Decision};
use super::state::{Machine, Mode};
use crate::addon::error::ReconcileError;
use crate::addon::progress;
use crate::addon::revision::Revision;
use crate::addon::revision::storage::Checkpoint;
use crate::addon::stages::{self, Stage};

impl Machine<'_> {
    /// The next thing to record on a revision's Secret, with the revision's number.
    pub(crate) fn unsaved_checkpoint(&mut self) -> Option<(i64, Checkpoint)> {
        if self.flags.only_repairs {
            return None;
        }
        if self.left_cluster.is_some() {
            return self.left_cluster.clone();
        }
        let (revision, progress) = (self.revision.clone()?, self.status.progress.as_ref()?);
        let stages_done = match progress.activity {
            Activity::Applying | Activity::Checking | Activity::Halted => progress.stages_done,
            Activity::Withdrawing | Activity::Withdrawn => 0,
            Activity::Confirming | Activity::Removing => return None,
        };
        let checkpoint = Checkpoint {
            stages_done,
            attempt: progress.attempt,
            job_failures: progress.job_failures,
            status: None,
        };
        let is_needed = revision.stages.is_some() && stages::to_apply(&revision).iter().any(Stage::runs_once);
        (is_needed && self.history().checkpoint(revision.number) != checkpoint)
            .then_some((revision.number, checkpoint))
    }

    pub(crate) fn checkpoint_saved(&mut self, number: i64, checkpoint: Checkpoint) {
        self.left_cluster = None;
        self.history().set_checkpoint(number, checkpoint);
    }

    /// Whether the Secret and the status disagree on a stage that runs once, as they do after a failed checkpoint.
    pub(super) fn is_checkpoint_behind(&mut self, revision: &Revision) -> bool {
        let Some((number, unsaved)) = self.unsaved_checkpoint() else { return false };
        let counts = [self.history().checkpoint(number), unsaved].map(|it| it.stages_done);
        let [saved, done] = counts.map(|count| usize::try_from(count).unwrap_or(0));
        stages::to_apply(revision).iter().take(saved.max(done)).skip(saved.min(done)).any(Stage::runs_once)
    }

    /// Reports the failure. No stage runs until the checkpoint is saved, but drift is still repaired.
    pub(super) fn checkpoint_failed(&mut self, error: ReconcileError) -> Decision {
        self.cache.is_history_in_doubt = true;
        if self.left_cluster.is_some() {
            // Until its Secret has it, only the stored status says how far the other cluster has come.
            self.status = self.written.clone();
            self.findings.ending = self.findings.ending.or(self.written.phase);
            return self.abort(error);
        }
        let is_withdrawn =
            matches!(progress::activity(&self.status), Some(Activity::Withdrawing | Activity::Withdrawn));
        match self.revision.clone() {
            Some(revision) if self.mode == Mode::Manage && !is_withdrawn && !error.is_fatal() => {
                progress::reset_deadline(&mut self.status);
                self.note(error);
                self.flags.has_failed_checkpoint = true;
                Action::Repair(revision).because("only repairs need no checkpoint")
            }
            _ => self.abort(error),
        }
    }
}
