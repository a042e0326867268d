//! Decisions about single objects, which the reconciler asks for while it executes an action.

use std::sync::Arc;

use davit_api::{Phase, Reason, keys};

use super::action::{Candidate, Trigger};
use super::state::{Machine, Mode};
use crate::addon::apply::desired::{ApplyAction, DesiredObject};
use crate::addon::apply::prune::{self, DeleteDecision, DeletionRules, DeletionScope};
use crate::addon::config::AddonConfig;
use crate::addon::error::{ReconcileError, Result};
use crate::addon::known::{Basis, KnownObjects};
use crate::addon::observed::MAX_LISTED;
use crate::addon::ownership::Mark;
use crate::addon::revision::{InventoryEntry, Revision};
use crate::addon::stages::{self, Stage};
use crate::addon::task::{self, Task};
use crate::addon::{jobs, progress};
use crate::drift_limit::DriftLimiter;
use crate::health::{HealthStatus, Verdict};
use crate::k8s::{Discovery, Object, ObjectRef, Query};
use crate::ports::ClusterError;

impl Machine<'_> {
    /// The task of a stage, and the objects without which it is skipped.
    pub(crate) fn task<'r>(&self, revision: &'r Revision, index: usize) -> (Task<'r>, Vec<ObjectRef>) {
        let stages = self.stages(revision);
        let Some(stage) = stages.get(index) else { return (Task::Apply(&[]), Vec::new()) };
        let prerequisites = match stage {
            Stage::Hook(hook, _) if self.mode == Mode::Uninstall => task::prerequisites(hook),
            _ => Vec::new(),
        };
        (Task::of(stage, revision, &self.status), prerequisites)
    }

    /// The mark and the inventory of the revision that `candidate` replaces on this cluster.
    pub(crate) fn replaced_by(&self, candidate: &Candidate) -> (Option<Mark>, Vec<InventoryEntry>) {
        match &self.revision {
            Some(current) if candidate.trigger == Trigger::NewCluster => (Some(current.mark()), Vec::new()),
            Some(current) => (Some(current.mark()), current.inventory(&self.status)),
            None => (None, Vec::new()),
        }
    }

    /// The objects to read when the steps of `next` are planned.
    pub(crate) fn objects_before_steps(&self, next: &Revision) -> Vec<ObjectRef> {
        if next.is_adopting() {
            return next.render.manifest.objects.iter().map(Object::reference).collect();
        }
        let Some(current) = &self.revision else { return Vec::new() };
        let mut objects: Vec<_> = current.render.manifest.objects.iter().map(Object::reference).collect();
        // Until the applied revision has run its stages, the objects of the one before it are still there.
        if progress::stages_done(&self.status) < stages::to_apply(current).len() {
            let earlier = current.inherited.iter().filter(|entry| !entry.is_created_by_workload());
            objects.extend(earlier.map(|entry| entry.target.clone()));
        }
        objects
    }

    /// Whether the plugin is shown one of those objects.
    pub(crate) fn is_shown_to_upgrade(&self, next: &Revision, live: &Object) -> bool {
        let is_own = self.config.owner.is_named_by(live);
        let was_found = || next.found.iter().any(|found| found.target.refers_to(live));
        match (&next.adoption, next.is_adopting()) {
            (None, false) => is_own,
            // What the install has created itself needs no migration, and a step that waited for it might never end.
            (Some(_), true) => !is_own || was_found(),
            // The steps of the adoption are done, but not every object is taken over yet.
            (Some(_), false) => is_own || next.may_adopt(live),
            // After a rollback to revision 0, the ownership checks are still to come.
            (None, true) => is_own || live.annotation(keys::RELEASED) == Some(&self.config.spec.plugin),
        }
    }

    /// Whether `next` is planned without an object that cannot be read, since it may be what repairs that. The first
    /// revision on a cluster never is.
    pub(crate) fn may_plan_without(
        &self,
        next: &Revision,
        target: &ObjectRef,
        error: &ReconcileError,
    ) -> bool {
        let Some(current) = self.revision.as_ref().filter(|it| it.cluster == next.cluster) else {
            return false;
        };
        // A conversion webhook that hangs shows only as one slow read after another.
        let keeps_failing = error.is_transient() && self.cache.failing_since.is_some();
        let is_own_kind = || current.render.manifest.api_groups().contains(target.group());
        prune::is_backend_down(error) || (keeps_failing && is_own_kind())
    }

    /// `discovery` as a plugin's result is checked against it: a kind that is missing, perhaps only for a moment,
    /// keeps the scope that it has in the applied revision. Otherwise its objects would be given a namespace, and
    /// pruned under their real names.
    pub(crate) fn with_applied_scopes(&self, mut discovery: Arc<Discovery>) -> Arc<Discovery> {
        let inventory = self.revision.iter().flat_map(|revision| revision.inventory(&self.status));
        for InventoryEntry { target, .. } in inventory {
            if target.namespace.is_empty()
                && discovery.any_version(&target.api_version, &target.kind).is_none()
            {
                Arc::make_mut(&mut discovery).assume_cluster_scoped(&target);
            }
        }
        discovery
    }

    /// Fails if a lookup found nothing only because its API may be late.
    pub(crate) fn check_lookup(
        &mut self,
        query: &Query,
        found: &[Object],
        discovery: &Discovery,
    ) -> Result<()> {
        let Some(revision) = &self.revision else { return Ok(()) };
        let api = format!("{}/{}", query.api_version, query.kind);
        let is_missing = discovery.any_version(&query.api_version, &query.kind).is_none()
            && revision.render.context.cluster.api_versions.contains(&api);
        if found.is_empty() && is_missing && !self.cache.missing_apis.is_gone(&api, self.now) {
            self.requeue(self.next_try());
            return Err(ReconcileError::waiting(format!("waiting for the cluster to serve {api} again")));
        }
        Ok(())
    }

    /// What is known of the objects of `revision`, and still holds unless they have changed.
    pub(crate) fn known_objects(&mut self, revision: &Revision) -> &KnownObjects {
        let basis = Basis {
            revision: (revision.mark(), revision.created),
            generation: self.config.addon.generation(),
            cluster_uid: self.target.uid.clone(),
            is_pruned: self.status.revisions.pruned == Some(revision.number),
        };
        self.cache.known.rebase(basis, revision.render.manifest.objects.len());
        &self.cache.known
    }

    /// The positions, in the manifest, of the objects to repair.
    pub(crate) fn repairable(&self, revision: &Revision) -> Vec<usize> {
        let repairable = stages::repairable(revision, progress::stages_done(&self.status));
        repairable.into_iter().filter_map(|it| revision.render.manifest.objects.element_offset(it)).collect()
    }

    /// One object as `revision` wants it, given what this host has applied and pruned.
    pub(crate) fn desired<'r>(
        &self,
        rendered: &'r Object,
        revision: &'r Revision,
        config: &'r AddonConfig,
    ) -> DesiredObject<'r> {
        let mut desired = DesiredObject::new(rendered, revision, &config.owner, &config.spec);
        desired.tolerated = self.cache.tolerated.get(&desired.target()).cloned();
        desired.pruned = self.status.revisions.pruned;
        desired
    }

    /// Whether `desired` is a Job that has run, and so must not be created again.
    pub(crate) fn has_run(&self, desired: &DesiredObject) -> bool {
        !desired.is_for_step() && jobs::verdict_when_gone(&self.status, desired.rendered()).is_some()
    }

    pub(crate) fn needs_apply(&self, desired: &DesiredObject, live: Option<&Object>) -> bool {
        match live.filter(|live| !live.is_terminating() || desired.leaves_alone(live)) {
            Some(live) => !desired.is_up_to_date(live),
            None => !self.has_run(desired),
        }
    }

    /// Fails while nothing may be written, or repairs of the object are rate-limited.
    ///
    /// Returns what has happened to it, and its limiter as it is to be stored once the repair has succeeded.
    pub(crate) fn allow_repair(
        &mut self,
        desired: &DesiredObject,
        live: Option<&Object>,
    ) -> Result<(String, DriftLimiter)> {
        self.suspended().map_or(Ok(()), |problem| Err(ReconcileError::Waiting(problem)))?;
        let target = desired.target();
        let drift = match live.map(|live| desired.conflicting_managers(live)) {
            None => "deleted".to_owned(),
            Some(managers) if managers.is_empty() => "changed".to_owned(),
            Some(managers) => format!("changed by {}", managers.join(", ")),
        };
        // Only repairs that write count toward the limit.
        let can_write = matches!(desired.next_action(live), ApplyAction::Prepare(_) | ApplyAction::Finish(_));
        let mut limiter = self.cache.drift_limiters.get(&target).cloned().unwrap_or_default();
        if can_write && let Some(until) = limiter.delay_until(self.now) {
            self.cache.drift_limiters.insert(target.clone(), limiter);
            self.requeue(until);
            return Err(ReconcileError::Terminal(Reason::FieldFight.because(format!(
                "{target} keeps being {drift}, so its repair is slowed; stop that, or list the fields in spec.ignoreFields"
            ))));
        }
        Ok((drift, limiter))
    }

    /// The namespace that must exist for `target`, if it is Davit's to create. An uninstall creates none.
    pub(crate) fn namespace_to_create(&self, revision: &Revision, target: &ObjectRef) -> Option<ObjectRef> {
        let namespace = ObjectRef::new("v1", "Namespace", "", &target.namespace);
        let is_davits = target.namespace == revision.render.context.target_namespace
            || revision.render.manifest.find(&namespace).is_some();
        (is_davits && self.mode == Mode::Manage).then_some(namespace)
    }

    /// Takes in the result of an apply. Returns whether the status must be saved before anything else is.
    pub(crate) fn record_applied(
        &mut self,
        desired: &DesiredObject,
        result: &Object,
        before: Option<&Object>,
    ) -> bool {
        match desired.unowned_fields(result) {
            Some(unowned) => self.cache.tolerated.insert(desired.target(), unowned),
            None => self.cache.tolerated.remove(&desired.target()),
        };
        let has_started_job = before.is_none() && result.is("batch", "Job") && !desired.is_for_step();
        if has_started_job {
            jobs::record(&mut self.status, desired.rendered(), HealthStatus::Progressing);
        }
        has_started_job
    }

    /// Takes in a live object or its absence. Returns the verdict on a Job that has run and is gone.
    pub(crate) fn record_seen(
        &mut self,
        revision: &Revision,
        rendered: &Object,
        live: Option<&Object>,
    ) -> Option<Verdict> {
        let Some(live) = live else { return jobs::verdict_when_gone(&self.status, rendered) };
        self.redactor.add_secrets([live]);
        if revision.is_applied_to(live) {
            jobs::record_seen(&mut self.status, rendered, live);
        }
        None
    }

    /// Whether `live`, once it is Healthy, need not be seen again until it changes.
    pub(crate) fn may_settle(&self, target: &ObjectRef, live: &Object) -> bool {
        // `record_seen` takes something from Secrets and Jobs in every reconcile.
        !live.is("", "Secret") && !live.is("batch", "Job") && !self.config.health_checks.selects(target)
    }

    pub(crate) fn deletion_rules<'r>(
        &'r self,
        revision: Option<&'r Revision>,
        scope: DeletionScope,
    ) -> DeletionRules<'r> {
        let (owner, host_namespace) = (&self.config.owner, &self.config.settings.namespace);
        DeletionRules { owner, revision, host_namespace, cluster_uid: &self.status.cluster_uid, scope }
    }

    /// Lists an object in `status.keptObjects` if it was orphaned.
    pub(crate) fn record_disposal(&mut self, target: &ObjectRef, decision: DeleteDecision) {
        let (kept, name) = (&mut self.status.kept_objects, target.to_string());
        let is_kept = matches!(decision, DeleteDecision::Orphan | DeleteDecision::AlreadyOrphaned);
        if is_kept && kept.len() < MAX_LISTED && !kept.contains(&name) {
            kept.push(name);
        }
    }

    /// Whether a ClusterOperator is to be written or deleted at the end of the reconcile.
    pub(crate) fn syncs_cluster_operator(&self) -> bool {
        !self.status.cluster_operator.is_empty()
            && !self.config.addon.is_terminating()
            && !self.flags.only_repairs
    }

    /// Whether the ClusterOperator that the status names is still the spec's.
    pub(crate) fn is_cluster_operator_wanted(&self) -> bool {
        self.written.phase != Some(Phase::Removed)
            && self.status.cluster_operator == self.config.spec.cluster_operator
    }

    /// Takes in the result of writing or deleting it. Returns whether the status must be written again.
    pub(crate) fn cluster_operator_synced(&mut self, result: Result<()>) -> Result<bool, ClusterError> {
        let problem = match result {
            Ok(()) => {
                // A new name is saved first. That write enqueues the reconcile that creates the object.
                self.status.cluster_operator.clone_from(&self.config.spec.cluster_operator);
                None
            }
            Err(ReconcileError::Hub(error)) => return Err(error),
            Err(ReconcileError::Unreachable(_) | ReconcileError::Interrupted(_)) => {
                self.back_off();
                return Ok(false);
            }
            Err(
                ReconcileError::Transient(problem)
                | ReconcileError::Slow(problem)
                | ReconcileError::Refused(problem),
            ) => {
                self.back_off();
                Some(problem)
            }
            Err(ReconcileError::Waiting(problem) | ReconcileError::Terminal(problem)) => Some(problem),
        };
        let has_changed = problem != self.findings.cluster_operator_problem
            || self.status.cluster_operator != self.written.cluster_operator;
        self.findings.cluster_operator_problem = problem;
        Ok(has_changed)
    }
}
