//! Brings live objects to their rendered state: for the first time, and again when they drift.

use davit_api::Reason;

use super::target::{self, TargetClient};
use super::{AddonReconciler, ReconcileError};
use crate::addon::apply::desired::{self, ApplyAction, DesiredObject};
use crate::addon::revision::Revision;
use crate::addon::{jobs, progress, stages};
use crate::health::HealthStatus;
use crate::k8s::{Object, ObjectRef};
use crate::ports::{ClusterError, Event, Write};
use crate::render::manifest::order::{ApplyOrder, Tier};
use crate::text::join_first;

/// Covers the patches that may precede an apply, a recreation, and a few lost races with controllers.
pub(super) const MAX_TRIES: usize = 10;

/// An object that does not meet its goal.
struct OutOfDate(Option<Object>);

impl AddonReconciler<'_> {
    /// Applies all that can be applied, so that one blocked object cannot keep out what would unblock it.
    pub(super) async fn apply(
        &mut self,
        client: &TargetClient,
        revision: &Revision,
        objects: &[Object],
    ) -> Result<(), ReconcileError> {
        let (mut first_error, mut lacks_backend) = (None, false);
        for rendered in objects {
            let tier = ApplyOrder::of(rendered).tier;
            // A new webhook whose backend is incomplete would only block more.
            if lacks_backend
                && tier == Tier::Interceptor
                && client.read(&rendered.reference()).await?.is_none()
            {
                continue;
            }
            let outcome = self.converge(client, revision, rendered, None).await;
            // A custom resource is no backend, and its kind may come only with an interceptor.
            lacks_backend |= outcome.is_err() && tier < Tier::CustomResource;
            match outcome {
                Ok(()) => {}
                Err(error @ ReconcileError::Waiting(_)) => drop(first_error.get_or_insert(error)),
                Err(error @ ReconcileError::Transient(_))
                    if !matches!(first_error, Some(ReconcileError::Transient(_))) =>
                {
                    first_error = Some(error)
                }
                Err(ReconcileError::Transient(_)) => {}
                // Two Addons that race for the same objects must not end up with half each.
                Err(error) => return Err(error),
            }
        }
        first_error.map_or(Ok(()), Err)
    }

    /// Puts back what has drifted, of the objects that are already applied.
    pub(super) async fn repair(
        &mut self,
        client: &TargetClient,
        revision: &Revision,
    ) -> Result<(), ReconcileError> {
        let mut repaired = Vec::new();
        for rendered in stages::repairable(revision, progress::stages_done(&self.status)) {
            let outcome = self.repair_one(client, revision, rendered).await;
            repaired.extend(self.tolerate(outcome)?.flatten());
        }
        if !repaired.is_empty() {
            self.events
                .push(Event::normal(Reason::Repaired, format!("repaired {}", join_first(repaired, ", "))));
        }
        Ok(())
    }

    /// Says what had happened to the object, if anything.
    async fn repair_one(
        &mut self,
        client: &TargetClient,
        revision: &Revision,
        rendered: &Object,
    ) -> Result<Option<String>, ReconcileError> {
        let (owner, spec) = (self.owner.clone(), self.spec.clone());
        let mut desired = DesiredObject::new(rendered, revision, &owner, &spec);
        let Some(OutOfDate(live)) = self.inspect(client, &mut desired).await? else { return Ok(None) };
        let target = desired.target();
        let drift = match live.as_ref().map(|live| desired.conflicting_managers(live)) {
            None => "deleted".to_owned(),
            Some(conflicting_managers) if conflicting_managers.is_empty() => "changed".to_owned(),
            Some(conflicting_managers) => format!("changed by {}", conflicting_managers.join(", ")),
        };
        // A repair that cannot be made is no blow in a fight.
        let can_write =
            matches!(desired.next_action(live.as_ref()), ApplyAction::Prepare(_) | ApplyAction::Finish(_));
        let mut limiter = self.cache.drift_limiters.get(&target).cloned().unwrap_or_default();
        if can_write && let Some(until) = limiter.delay_until(self.world.now()) {
            self.cache.drift_limiters.insert(target.clone(), limiter);
            self.requeue(until);
            return Err(ReconcileError::Terminal(Reason::FieldFight.because(format!(
                "{target} keeps being {drift}, so its repair is slowed; stop that, or list the fields in spec.ignoreFields"
            ))));
        }
        self.enforce(client, revision, &desired, live).await?;
        self.cache.drift_limiters.insert(target.clone(), limiter);
        Ok(Some(format!("{target} ({drift})")))
    }

    /// Applies one object unless it is already as rendered. `step` marks it as a step's or a hook's.
    pub(super) async fn converge(
        &mut self,
        client: &TargetClient,
        revision: &Revision,
        rendered: &Object,
        step: Option<&str>,
    ) -> Result<(), ReconcileError> {
        let (owner, spec) = (self.owner.clone(), self.spec.clone());
        let mut desired = DesiredObject::new(rendered, revision, &owner, &spec);
        if let Some(step) = step {
            desired = desired.for_step(step);
        }
        match self.inspect(client, &mut desired).await? {
            Some(OutOfDate(live)) => self.enforce(client, revision, &desired, live).await,
            None => Ok(()),
        }
    }

    /// Asks the cache, and the server only if the cache suggests that there is work to do.
    async fn inspect(
        &mut self,
        client: &TargetClient,
        desired: &mut DesiredObject<'_>,
    ) -> Result<Option<OutOfDate>, ReconcileError> {
        let target = desired.target();
        desired.tolerated = self.cache.tolerated.get(&target).cloned();
        if client.read_cached(&target).await?.is_some_and(|cached| desired.is_up_to_date(&cached)) {
            return Ok(None);
        }
        // If it has appeared since, creating it fails, and it is read then.
        let was_absent = self.absent.remove(&target) && !self.has_run(desired);
        let live = if was_absent { None } else { client.read(&target).await? };
        let is_met = match live.as_ref().filter(|live| !live.is_terminating()) {
            Some(live) => desired.is_up_to_date(live),
            None => self.has_run(desired),
        };
        Ok((!is_met).then_some(OutOfDate(live)))
    }

    /// Whether the goal is a Job that must not be created again.
    fn has_run(&self, desired: &DesiredObject<'_>) -> bool {
        !desired.is_for_step() && jobs::verdict_when_gone(&self.status, desired.rendered()).is_some()
    }

    async fn enforce(
        &mut self,
        client: &TargetClient,
        revision: &Revision,
        desired: &DesiredObject<'_>,
        mut live: Option<Object>,
    ) -> Result<(), ReconcileError> {
        let target = desired.target();
        let failed = |error| target::classify(Reason::ApplyFailed, "apply", &target, error);
        let mut last_error = ClusterError::Conflict("it keeps changing".into());
        let mut is_remedied = false;
        for _ in 0..MAX_TRIES {
            let (write, finishes) = match (desired.next_action(live.as_ref()), &live) {
                (ApplyAction::Prepare(write), _) => (write, false),
                (ApplyAction::Finish(write), Some(_)) => (write, true),
                (ApplyAction::Finish(_), None) if self.has_run(desired) => return Ok(()),
                (ApplyAction::Finish(write), None) => {
                    self.prepare_creation(client, revision, &target).await?;
                    (write, true)
                }
                (blocked, _) => match (client.follow_one(&target).await?, blocked) {
                    (Some(_), ApplyAction::Refuse(problem)) => return Err(ReconcileError::Terminal(problem)),
                    (Some(dying), _) => return Err(target::awaiting_deletion(&dying)),
                    (None, _) => {
                        live = None;
                        continue;
                    }
                },
            };
            match (client.cluster.write(write).await, &live) {
                (Ok(Some(result)), _) if finishes => {
                    return self.note_applied(desired, &result, live.is_none()).await;
                }
                (Ok(_), _) => {}
                (Err(error @ ClusterError::Conflict(_)), _)
                | (Err(error @ ClusterError::NotFound(_)), Some(_)) => last_error = error,
                (Err(ClusterError::Invalid(refusal)), Some(old)) if desired.is_recreated_after(&refusal) => {
                    // The old object goes only once the new one is known to be valid.
                    client.cluster.write(desired.dry_run_create()).await.map_err(failed)?;
                    client.delete(old).await?;
                }
                (Err(ClusterError::Invalid(refusal)), Some(_))
                    if desired::is_immutability_error(&refusal) =>
                {
                    let way_out =
                        format!("to have it replaced, render it with {}: recreate", davit_api::keys::UPDATE);
                    return Err(failed(ClusterError::Invalid(format!("{refusal}; {way_out}"))));
                }
                (Err(error), Some(old)) if !is_remedied => {
                    let Some(remedy) = desired.ownership_fix(old, &error) else { return Err(failed(error)) };
                    match client.cluster.write(remedy).await {
                        Ok(_) => is_remedied = true,
                        Err(ClusterError::Conflict(_)) => {}
                        Err(error) => return Err(failed(error)),
                    }
                }
                (Err(error), _) => return Err(failed(error)),
            }
            live = client.read(&target).await?;
        }
        Err(failed(last_error))
    }

    async fn note_applied(
        &mut self,
        desired: &DesiredObject<'_>,
        result: &Object,
        created: bool,
    ) -> Result<(), ReconcileError> {
        match desired.unowned_fields(result) {
            Some(unowned_fields) => self.cache.tolerated.insert(desired.target(), unowned_fields),
            None => self.cache.tolerated.remove(&desired.target()),
        };
        if created && result.is("batch", "Job") && !desired.is_for_step() {
            jobs::record(&mut self.status, desired.rendered(), HealthStatus::Progressing);
            self.checkpoint().await?;
        }
        Ok(())
    }

    /// Makes sure that `target` is of the scope that was checked, and that its namespace exists.
    async fn prepare_creation(
        &mut self,
        client: &TargetClient,
        revision: &Revision,
        target: &ObjectRef,
    ) -> Result<(), ReconcileError> {
        let discovery = client.discover().await?;
        if discovery
            .resource(&target.api_version, &target.kind)
            .is_some_and(|kind| kind.namespaced == target.namespace.is_empty())
        {
            // The changed APIs bring a new render, which is checked against the permissions again.
            self.requeue(self.next_try());
            return Err(ReconcileError::Waiting(
                Reason::Progressing.because(format!("{target} has turned out to be of another scope")),
            ));
        }
        if target.namespace.is_empty() || self.namespaces.contains(&target.namespace) {
            return Ok(());
        }
        let namespace = ObjectRef::new("v1", "Namespace", "", &target.namespace);
        if let Some(rendered) = revision.render.manifest.find(&namespace) {
            Box::pin(self.converge(client, revision, rendered, None)).await?;
        } else if target.namespace == revision.render.context.target_namespace
            // A tenant may be unable to read namespaces, and still to write in its own.
            && client.cluster.read(&(&namespace).into()).await.is_ok_and(|found| found.is_empty())
        {
            // It carries no marks: other things will live in it, so it is never Davit's to delete.
            match client.cluster.write(Write::Create(Object::named(&namespace))).await {
                Ok(_) | Err(ClusterError::Conflict(_)) => {}
                Err(error) => return Err(target::classify(Reason::ApplyFailed, "create", &namespace, error)),
            }
        }
        self.namespaces.push(target.namespace.clone());
        Ok(())
    }
}
