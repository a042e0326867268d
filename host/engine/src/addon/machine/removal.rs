//! Uninstalling and orphaning, and when a deleted Addon may go.

use std::sync::Arc;
use std::time::Duration;

use davit_api::{Activity, DeletionPolicy, ManagementState, Phase, Reason, keys};

use super::action::{Action, Decision, Deletion, HubDeletions};
use super::loading;
use super::state::{Machine, Mode};
use crate::addon::dependencies::DependencyGraph;
use crate::addon::error::{ReconcileError, Result};
use crate::addon::revision::{InventoryEntry, Revision};
use crate::addon::stages::Stage;
use crate::addon::{kept_values, progress};
use crate::ports::Event;
use crate::time::after;

/// An object that keeps its marks stalls the next Addon of this name, but must not hold up a deletion for ever.
const ORPHAN_TIMEOUT: Duration = Duration::from_secs(30);

impl Machine<'_> {
    /// Decides what becomes of the objects of an Addon that is being deleted.
    pub(super) fn hub_read(&mut self, hub: HubDeletions) -> Result<Decision> {
        self.findings.ending = Some(Phase::Terminating);
        self.flags.is_evicted = hub.namespace;
        if hub.davit {
            self.mode = Mode::Finalize;
            // The revisions stay, for a Davit that may come back.
            return Ok(Action::RemoveFinalizer.because("Davit itself is being removed"));
        }
        let is_recorded = self.config.addon.annotation(keys::ORPHAN).is_some();
        let is_orphan_requested = hub.was_orphan_requested || self.config.has_orphan_finalizer();
        let record = || Action::RecordOrphaning.because("the Addon was deleted with --cascade=orphan");
        // The garbage collector soon removes its finalizer, and then only this host knows of the request.
        if self.flags.only_repairs {
            return Ok(if is_orphan_requested && !is_recorded { record() } else { loading::wait() });
        }
        // A namespace takes the cluster's credentials with it, in no particular order.
        let is_cluster_gone = self.config.target_cluster().is_some() && (hub.namespace || hub.target_cluster);
        if is_cluster_gone || self.management == ManagementState::Unmanaged {
            return Ok(self.drop_history());
        }
        if is_recorded || self.config.spec.deletion_policy == DeletionPolicy::Orphan {
            return self.begin_orphaning();
        }
        if is_orphan_requested {
            return Ok(record());
        }
        self.mode = Mode::Uninstall;
        self.open_current()?;
        Ok(self.begin_uninstall())
    }

    pub(super) fn begin_orphaning(&mut self) -> Result<Decision> {
        self.mode = Mode::Orphan;
        self.open_current()?;
        let (config, kept) = (&self.config, self.revision.as_ref().map(|revision| &revision.render.kept));
        Ok(match kept.and_then(|kept| kept_values::pack(&config.settings, &config.addon, kept)) {
            Some(secret) => Action::SaveKeptValues(secret).because("its set may create the Addon again"),
            None => self.connect_if_installed(),
        })
    }

    pub(super) fn begin_uninstall(&mut self) -> Decision {
        self.mode = Mode::Uninstall;
        // A Removed Addon may still have another cluster's revisions, and so has to see which cluster answers.
        let is_removed = self.written.phase == Some(Phase::Removed) && !self.config.addon.is_terminating();
        self.findings.ending = Some(if is_removed { Phase::Removed } else { Phase::Terminating });
        self.connect_if_installed()
    }

    pub(super) fn connect_if_installed(&mut self) -> Decision {
        match self.revision.clone() {
            // The addon is removed already, and a deletion abandons what other clusters have of it.
            Some(revision) if self.config.addon.is_terminating() && self.is_set_aside(&revision) => {
                self.objects_removed()
            }
            Some(_) => Action::Connect.because("the addon is to be removed"),
            None => self.objects_removed(),
        }
    }

    fn check_not_suspended(&mut self) -> Result<()> {
        let Some(problem) = self.suspended() else { return Ok(()) };
        progress::reset_deadline(&mut self.status);
        Err(ReconcileError::Waiting(problem))
    }

    /// Takes the marks off the objects, so that another Addon of the plugin can adopt them.
    pub(super) fn orphan(&mut self, revision: Arc<Revision>) -> Result<Decision> {
        self.check_not_suspended()?;
        let kept = revision.inventory(&self.status).into_iter().map(|it| InventoryEntry { keep: true, ..it });
        Ok(Action::Delete(revision, Deletion::Orphan, kept.collect()).because("the objects are to stay"))
    }

    pub(super) fn orphaned(&mut self, result: Result<()>) -> Result<Decision> {
        let deleted_at = self.config.addon.text("/metadata/deletionTimestamp").parse().unwrap_or_default();
        match result {
            Err(error @ (ReconcileError::Hub(_) | ReconcileError::Interrupted(_))) => Err(error),
            Err(error) if self.now < after(deleted_at, ORPHAN_TIMEOUT) => {
                self.back_off();
                Err(ReconcileError::Waiting(error.into_problem()))
            }
            _ => Ok(self.objects_removed()),
        }
    }

    pub(super) fn uninstall(&mut self) -> Result<Decision> {
        self.findings.ending = Some(Phase::Terminating);
        self.check_not_suspended()?;
        match progress::activity(&self.status) {
            Some(Activity::Removing) => {
                if let Some(progress) = self.status.progress.as_mut()
                    && self.config.skips_delete_hooks()
                    && progress.failure.as_ref().is_some_and(|it| it.reason == Reason::HookFailed)
                {
                    (progress.retry_at, progress.failure) = (None, None);
                }
                self.next_stage()
            }
            _ => Ok(Action::ReadDependents.because("an Addon is not removed while others depend on it")),
        }
    }

    pub(super) fn dependents_read(&mut self, graph: DependencyGraph) -> Result<Decision> {
        graph.check_no_dependents(&self.config.owner.name).map_err(ReconcileError::Waiting)?;
        progress::start(&mut self.status, Activity::Removing);
        self.cache.forget_revision();
        // A deletion cannot be taken back, but managementState can, and a half-removed addon must not be repaired.
        self.checkpoint_due |= !self.config.addon.is_terminating();
        self.next_stage()
    }

    pub(super) fn stage_skipped(&mut self, cause: &str) -> Result<Decision> {
        let Some(revision) = self.revision.clone() else { return Ok(self.finish()) };
        if let Some(Stage::Hook(hook, point)) =
            self.stages(&revision).get(progress::stages_done(&self.status))
        {
            let note = format!("the {point} hook {} is skipped: {cause}", hook.reference());
            self.events.push(Event::warning(Reason::HookSkipped, note));
        }
        self.stage_ran(Ok(()))
    }

    pub(super) fn after_removal_stages(&mut self, revision: &Revision) -> Result<Decision> {
        let stages = self.stages(revision);
        let Some(stage) = stages.get(progress::stages_done(&self.status)) else {
            return Ok(self.objects_removed());
        };
        let awaited = self.awaited.take();
        if let Stage::Hook(hook, _) = stage {
            if let Some(awaited) = &awaited {
                let deadline = progress::wait(&mut self.status, &self.config.spec, 0, awaited, self.now);
                self.requeue(deadline);
            }
            // The hook is still tried, since it may be a backup. But the user learns how to do without it.
            let is_out_of_retries = self.status.retry_count > self.config.spec.retry.limit();
            let failure = self.status.progress.as_ref().and_then(|progress| progress.failure.as_ref());
            if let Some(failure) = failure.filter(|it| it.reason == Reason::TimedOut || is_out_of_retries) {
                let way_out = format!("annotate the Addon with {}=true", keys::SKIP_DELETE_HOOKS);
                // Taking an object over needs a new revision, which a removal does not make.
                let cause = match failure.reason {
                    Reason::UnknownRevision => {
                        format!(
                            "{} is left from a revision that this hub does not have; delete it",
                            hook.reference()
                        )
                    }
                    _ => failure.message.clone(),
                };
                let message = format!("{cause}; to uninstall without the hook, {way_out}");
                return Err(ReconcileError::Terminal(failure.reason.because(message)));
            }
        }
        Err(ReconcileError::waiting(awaited.unwrap_or_default()))
    }

    /// Goes on once the target has nothing left of the addon that Davit should remove.
    pub(super) fn objects_removed(&mut self) -> Decision {
        if self.config.addon.is_terminating() && !self.status.cluster_operator.is_empty() {
            return Action::DeleteClusterOperator.because("it goes with the Addon");
        }
        self.drop_history()
    }

    /// While the Addon exists, other clusters keep their revisions: the addon may still run there.
    pub(super) fn drop_history(&mut self) -> Decision {
        self.mode = Mode::Finalize;
        let secrets = match self.revision.clone() {
            Some(removed) if !self.config.addon.is_terminating() => {
                self.history().secrets_on(&removed.cluster)
            }
            _ => self.history().secrets(),
        };
        Action::DeleteRevisions(secrets).because("nothing is left to remove from the target")
    }

    pub(super) fn revisions_deleted(&mut self) -> Result<Decision> {
        if self.config.addon.is_terminating() {
            return Ok(Action::RemoveFinalizer.because("all that the Addon stored is removed"));
        }
        self.forget_installation();
        if self.history().newest().is_some() {
            // Without it, `is_set_aside` would take the remaining revisions for ones whose status a restore has lost.
            self.status.cluster_uid.clone_from(&self.target.uid);
        }
        if self.management == ManagementState::Removed {
            self.findings.ending = Some(Phase::Removed);
            return Ok(Action::Finish.because("the Addon is Removed"));
        }
        (self.mode, self.findings.ending, self.marks) = (Mode::Manage, None, Default::default());
        Ok(Action::Connect.because("the Addon is wanted again"))
    }

    pub(super) fn finalizer_removed(&mut self) -> Decision {
        self.is_gone = true;
        Action::Finish.because("the Addon is gone")
    }

    /// Decides whether an error keeps a deleted Addon from going.
    pub(super) fn deletion_failed(&mut self, error: ReconcileError) -> Decision {
        use ReconcileError::{Refused, Terminal, Transient, Unreachable, Waiting};
        let has_failed = self.status.progress.as_ref().is_some_and(|progress| progress.failure.is_some());
        match error {
            Unreachable(_) | Terminal(_) | Refused(_) if self.mode == Mode::Orphan => self.drop_history(),
            Transient(_) | ReconcileError::Slow(_)
                if self.mode == Mode::Orphan && self.cache.failing_since.is_some() =>
            {
                self.drop_history()
            }
            // The namespace has taken the ServiceAccount's rights with it.
            Waiting(_) | Terminal(_) if self.flags.is_evicted && has_failed => self.drop_history(),
            Unreachable(cause) => self.abort(Unreachable(format!(
                "{cause}; to leave the objects behind, set spec.deletionPolicy to Orphan"
            ))),
            error => self.abort(error),
        }
    }
}
