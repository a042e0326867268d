//! Where things stand after a crash, a restore from a backup, or a change of the cluster that answers.

use std::sync::Arc;

use davit_api::{Activity, AddonStatus, ManagementState, Phase, Problem, Reason, keys};

use super::action::{Action, Decision, TargetFacts, Trigger};
use super::state::{Machine, Mode};
use crate::addon::error::{ReconcileError, Result};
use crate::addon::observed::Marks;
use crate::addon::ownership::Mark;
use crate::addon::revision::storage::Checkpoint;
use crate::addon::revision::{Purpose, Revision};
use crate::addon::stages::{self, Stage};
use crate::addon::{jobs, progress, steps};
use crate::health::HealthStatus;
use crate::render::manifest::options::deletes_itself;

impl Machine<'_> {
    pub(super) fn connected(&mut self, target: TargetFacts) -> Result<Decision> {
        self.target = target;
        if self.is_preview {
            self.target.suspended = None;
        }
        let uid = self.target.uid.clone();
        let Some(current) = self.revision.clone() else {
            if self.status.revisions.applied.is_some() {
                self.forget_installation();
            }
            self.status.cluster_uid = uid;
            return self.revise();
        };
        if self.is_set_aside(&current) {
            // The status may be about the cluster from which the addon was removed.
            self.forget_installation();
            self.set_revision(Some(current.clone()));
        }
        if self.is_another_cluster()
            && current.cluster != uid
            && let Some(number) = self.history().newest_on(&uid)
        {
            return Ok(Action::ReadMarks(self.open(number)?).because("an earlier cluster answers again"));
        }
        Ok(Action::ReadMarks(current).because("the objects say which revision applied them"))
    }

    pub(super) fn is_another_cluster(&self) -> bool {
        !self.target.uid.is_empty() && self.target.uid != self.status.cluster_uid
    }

    /// `revision` is the one that this cluster is thought to run.
    pub(super) fn marks_read(&mut self, revision: Arc<Revision>, mut marks: Marks) -> Result<Decision> {
        // The applied version, which is known by now, may wrap a plugin that the spec's does not.
        if self.mode == Mode::Manage && self.management == ManagementState::Managed {
            self.check_plugin_is_ready();
        }
        if self.flags.only_repairs {
            return Ok(self.only_repair(revision, marks.unknown.is_some()));
        }
        let mut is_recognised = true;
        // A cluster that was restored from a backup has a new UID, and is known only by its objects.
        if self.is_another_cluster() && revision.cluster != self.target.uid {
            let Some(mark) = &marks.highest else {
                return marks.unreadable.map_or_else(|| self.install_on_new_cluster(&revision), Err);
            };
            let history = self.history();
            let newest = history.cluster_of(mark.number).and_then(|cluster| history.newest_on(cluster));
            if let Some(number) = newest.filter(|number| *number != revision.number)
                && mark.lineage == revision.lineage
                && !std::mem::replace(&mut self.flags.followed_marks, true)
            {
                return Ok(
                    Action::ReadMarks(self.open(number)?).because("the objects are of an earlier cluster")
                );
            }
            let counts_as_applied = mark.lineage == revision.lineage
                && (mark.number == revision.number || revision.kept_marks.has_number(mark.number));
            if counts_as_applied && self.may_reuse_number(mark.number, &revision) {
                is_recognised = false;
                marks.unknown = Some((mark.clone(), doubtful(mark)));
            }
        }
        if self.status.revisions.applied != Some(revision.number) {
            self.recover(&revision, &marks)?;
        }
        if is_recognised && !self.target.uid.is_empty() {
            self.status.cluster_uid.clone_from(&self.target.uid);
        }
        self.marks = marks;
        self.set_revision(Some(revision.clone()));
        // A removal that was begun on another cluster does not concern this one, and the other way round.
        if self.management == ManagementState::Managed && !self.config.addon.is_terminating() {
            let is_removing = progress::activity(&self.status) == Some(Activity::Removing);
            self.mode = if is_removing { Mode::Uninstall } else { Mode::Manage };
            self.findings.ending = is_removing.then_some(Phase::Terminating);
        }
        match self.mode {
            Mode::Manage if !self.config.addon.has_finalizer(keys::FINALIZER) && !self.is_preview => {
                Ok(Action::AddFinalizer.because("the Addon has objects, and was restored without it"))
            }
            Mode::Manage => self.revise(),
            Mode::Orphan => self.orphan(revision),
            Mode::Uninstall | Mode::Finalize => self.uninstall(),
        }
    }

    /// Whether the hub was restored before it made the revision `number`, which is `newest` or an earlier one. The
    /// backup may have lacked a revision of that number, which only a cluster that did not answer at the time would show.
    fn may_reuse_number(&mut self, number: i64, newest: &Revision) -> bool {
        let history = self.history();
        let maker = history.open(number).map_or_else(|_| newest.addon_uid.clone(), |it| it.addon_uid);
        let earlier = history.numbers().filter(|earlier| *earlier < number);
        let mut earlier = earlier.filter_map(|number| history.open(number).ok());
        earlier.any(|it| !it.addon_uid.is_empty() && it.addon_uid != maker)
    }

    /// Starts a history for a cluster that has nothing of the addon, with the applied render.
    ///
    /// A mere repair would run no hook, keep to no wave and wait for no dependency. The other cluster's
    /// revisions stay as they are, since the kubeconfig may only be wrong for a moment.
    fn install_on_new_cluster(&mut self, applied: &Revision) -> Result<Decision> {
        let is_set_aside = self.is_set_aside(applied);
        if let Some(problem) =
            self.suspended().filter(|_| !is_set_aside || self.config.addon.is_terminating())
        {
            return Err(ReconcileError::Waiting(problem));
        }
        if self.config.addon.is_terminating() {
            return Ok(self.objects_removed());
        }
        // There is nothing to remove here. After a removal, the next install starts from the spec.
        if self.mode != Mode::Manage || is_set_aside {
            self.leave_cluster();
            self.mode = Mode::Finalize;
            return self.revisions_deleted();
        }
        let purpose = match &applied.purpose {
            // An install in its place would forget that the spec has failed.
            Purpose::Rollback { .. } if progress::rejected(&self.status).is_some() => applied.purpose.clone(),
            _ => Purpose::Install,
        };
        let candidate = self.candidate(purpose, applied.render.clone(), Trigger::NewCluster);
        Ok(Action::ReadDependencies(Ok(candidate))
            .because("the cluster is new, and has nothing of the addon"))
    }

    /// Makes the status describe `revision`, which it does not because of a crash, a restore or another cluster.
    fn recover(&mut self, revision: &Revision, marks: &Marks) -> Result<()> {
        let stages = stages::to_apply(revision);
        let has_returned = self.revision.as_ref().is_some_and(|current| current.cluster != revision.cluster)
            || self.is_set_aside(revision);
        // This revision followed a healthy one, so the status once named an applied revision. If it names none
        // now, it was reset while the Secrets were missing.
        let was_forgotten = self.written.revisions.applied.is_none() && revision.healthy_before.is_some();
        let is_status_lost = has_returned || was_forgotten || self.is_restored(revision);
        let checkpoint = self.history().checkpoint(revision.number);
        let done =
            stages::done_before(revision, &marks.applied).max(checkpoint.stages_done.try_into().unwrap_or(0));
        // Davit 0.1.0 kept no checkpoint, so its hooks and steps are taken to have run.
        let must_run_more = revision.stages.is_some() && stages.iter().skip(done).any(Stage::runs_once);
        // An object that cannot be read may have been running for a long time, or show that a step has run.
        let unreadable = if is_status_lost { marks.unreadable.clone() } else { None };
        // A revision may have written only one object, so a restored hub cannot conclude anything from its absence.
        let may_have_run = is_status_lost && !revision.kept_marks.is_empty() && !must_run_more;
        let has_started = done > 0 || !marks.applied.is_empty() || unreadable.is_some() || may_have_run;
        if let (true, Some(error)) = (must_run_more, unreadable) {
            return Err(error);
        }
        if has_returned {
            self.leave_cluster();
            if let Some(left) = checkpoint.status {
                self.resume_cluster(*left);
                return Ok(());
            }
        } else if self.status.revisions.applied.is_some() {
            self.status.handled = revision.requests.clone();
        }
        progress::begin(&mut self.status, revision);

        let is_confirming = has_started
            && !must_run_more
            && (is_status_lost || stages::needs_checkpoint_first(revision, &stages));
        if is_confirming {
            progress::start(&mut self.status, Activity::Confirming);
        }
        if let Some(progress) = &mut self.status.progress {
            progress.stages_done = done.try_into().unwrap_or(i32::MAX);
            (progress.attempt, progress.job_failures) = (checkpoint.attempt, checkpoint.job_failures);
        }
        let applied = stages::repairable(revision, if is_confirming { usize::MAX } else { done });
        for job in applied.into_iter().filter(|object| deletes_itself(object)) {
            jobs::record(&mut self.status, job, HealthStatus::Progressing);
        }
        let begun =
            if is_confirming { usize::MAX } else { done + usize::from(has_started || is_status_lost) };
        if stages.iter().take(begun).any(steps::is_irreversible) {
            self.status.revisions.healthy = None;
        }
        Ok(())
    }

    /// Puts the status aside on the applied revision's Secret, in case its cluster answers again.
    pub(super) fn leave_cluster(&mut self) {
        let AddonStatus { revisions, progress, retry_count, jobs, version, .. } = self.written.clone();
        if let Some(number) = revisions.applied.filter(|number| self.history().has(*number)) {
            let status =
                AddonStatus { revisions, progress, retry_count, jobs, version, ..AddonStatus::default() };
            let checkpoint =
                Checkpoint { status: Some(Box::new(status)), ..self.history().checkpoint(number) };
            (self.left_cluster, self.checkpoint_due) = (Some((number, checkpoint)), true);
        }
        let equivalent_plugins = std::mem::take(&mut self.status.equivalent_plugins);
        self.forget_installation();
        self.status.equivalent_plugins = equivalent_plugins;
    }

    /// Whether the addon was removed while another cluster answered, so that `revision` is only kept in case its
    /// own cluster answers again.
    pub(super) fn is_set_aside(&mut self, revision: &Revision) -> bool {
        if self.written.revisions.applied.is_some_and(|number| self.history().has(number)) {
            return false;
        }
        let was_left = self.history().checkpoint(revision.number).status.is_some();
        if !self.is_restored(revision) {
            return was_left;
        }
        // `is_restored` stays true for every revision made before a restore, so only the status can show that the
        // Addon was Removed since.
        let AddonStatus { phase, cluster_uid, .. } = &self.written;
        *phase == Some(Phase::Removed)
            || (!cluster_uid.is_empty() && *cluster_uid != revision.cluster)
            // A revision of Davit 0.1.0 does not tell a restore from a removal.
            || (was_left && revision.addon_uid.is_empty())
    }

    /// Goes on from the status that [`Self::leave_cluster`] put aside.
    fn resume_cluster(&mut self, left: AddonStatus) {
        let AddonStatus { revisions, progress, retry_count, jobs, version, .. } = left;
        self.status = AddonStatus {
            revisions,
            progress,
            retry_count,
            jobs,
            version,
            ..std::mem::take(&mut self.status)
        };
        progress::reset_deadline(&mut self.status);
    }

    /// Whether the Addon once had a status for `revision`, as opposed to a host dying before it wrote one.
    fn is_restored(&self, revision: &Revision) -> bool {
        let has_no_revision = self.written.revisions.applied.is_none();
        let is_wiped = self.written == Default::default() && self.config.addon.json().get("status").is_some();
        // The status forgets revisions whose Secrets are missing, and they may have been restored since.
        let was_missing = self.was_stalled_for(Reason::UnknownRevision);
        match revision.addon_uid.as_str() {
            "" => has_no_revision,
            uid => uid != self.config.addon.uid() || is_wiped || was_missing,
        }
    }
}

fn doubtful(mark: &Mark) -> Problem {
    Reason::UnknownRevision.because(format!(
        "another cluster answers, and its objects were applied by revision {mark}, which may be one that was lost \
         when this hub was restored; check the kubeconfig, or to take them over, annotate the Addon with {}={mark}",
        keys::TAKE_OVER
    ))
}
