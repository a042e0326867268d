//! All the I/O of a WorkloadRollout.

use davit_api::{
    API_VERSION, DeletionPolicy, Problem, Reason, WebhookType, WorkloadKind, WorkloadRolloutStatus as Status,
};
use jiff::Timestamp;

use super::machine::{RolloutMachine, RolloutStep, WebhookCall, is_starting};
use super::observed::ObservedObjects;
use super::resource::ParsedRollout;
use super::status::{self, RolloutReadiness};
use super::template::{WorkloadTemplate, revision_address};
use super::workload::has_own_labels;
use crate::batch::webhooks::{self, WebhookCaller, WebhookContext};
use crate::drift_limit::DriftLimiter;
use crate::health::{self, HealthStatus};
use crate::k8s::{Object, ObjectRef, Query};
use crate::ports::{ClusterError, Event, World, Write};
use crate::status::update as update_status;
use crate::time::after;

/// A webhook that is down must not block a revert or a deletion, so finalize-rollout is tried only this
/// often.
const MAX_FINALIZE_TRIES: u32 = 3;

/// What is kept in memory between reconciles of one WorkloadRollout. Losing it only makes a webhook call or a
/// repair come sooner.
#[derive(Default)]
pub struct ReconcileCache {
    failed_call: Option<FailedWebhookCall>,
    drift_limiter: DriftLimiter,
}

/// The last webhook call, if it failed.
struct FailedWebhookCall {
    call: WebhookCall,
    problem: Problem,
    tries: u32,
    retry_at: Timestamp,
}

/// Reconciles one WorkloadRollout, and returns the time at which to requeue it, if any.
///
/// After an error, call again with a backoff. Never run two reconciles of one WorkloadRollout at once.
pub async fn reconcile(
    world: &dyn World,
    caller: &dyn WebhookCaller,
    namespace: &str,
    name: &str,
    cache: &mut ReconcileCache,
) -> Result<Option<Timestamp>, ClusterError> {
    let address = ObjectRef::new(API_VERSION, "WorkloadRollout", namespace, name);
    let Some(object) = world.hub().watch(&(&address).into()).await?.pop() else {
        *cache = ReconcileCache::default();
        return Ok(None);
    };
    // An unreadable status is treated as lost, and is rebuilt from the workloads' labels.
    let stored: Status = object.status();
    let mut reconciler = RolloutReconciler {
        world,
        caller,
        cache,
        object,
        status: stored.clone(),
        stored,
        writes_made: Vec::new(),
    };
    match reconciler.run().await {
        Ok(Some((readiness, requeue_at))) => reconciler.write_status(&readiness).await.map(|()| requeue_at),
        Ok(None) => Ok(None),
        Err(error @ (ClusterError::Refused(_) | ClusterError::Invalid(_) | ClusterError::NotServed(_))) => {
            reconciler
                .write_status(&RolloutReadiness::Stalled(Reason::ApplyFailed.because(error.to_string())))
                .await?;
            Err(error)
        }
        Err(error @ (ClusterError::Transient(_) | ClusterError::Timeout(_))) => {
            let problem = Reason::Progressing.because(format!("a request failed, and is retried: {error}"));
            reconciler.write_status(&RolloutReadiness::Reconciling(problem)).await?;
            Err(error)
        }
        Err(error) => Err(error),
    }
}

struct RolloutReconciler<'a> {
    world: &'a dyn World,
    caller: &'a dyn WebhookCaller,
    cache: &'a mut ReconcileCache,
    object: Object,
    /// The status in the API server.
    stored: Status,
    /// The status after the steps so far. Its conditions are derived when it is saved.
    status: Status,
    /// The writes made for the current generation. If one is needed twice, something else is undoing it.
    writes_made: Vec<Write>,
}

impl RolloutReconciler<'_> {
    /// Runs steps until one has to wait. None if the WorkloadRollout is gone, or is being deleted and has no
    /// finalizer of Davit's.
    async fn run(&mut self) -> Result<Option<(RolloutReadiness, Option<Timestamp>)>, ClusterError> {
        loop {
            // A webhook may take a minute, in which the user may have paused the rollout.
            let latest = self.watch(&self.object.reference()).await?;
            let Some(latest) = latest.filter(|latest| latest.uid() == self.object.uid()) else {
                return Ok(None);
            };
            if latest.generation() != self.object.generation() {
                self.writes_made.clear();
            }
            self.object = latest;
            let rollout = &match ParsedRollout::read(&self.object) {
                Ok(rollout) => rollout,
                Err(problem) => return Ok(Some((RolloutReadiness::Stalled(problem), None))),
            };
            if rollout.object.is_terminating() && !rollout.has_finalizer() {
                return Ok(None);
            }
            let observed = &self.observe(rollout).await?;
            let mut machine =
                RolloutMachine { rollout, observed, now: self.world.now(), status: self.status.clone() };
            let mut step = machine.step();
            if let RolloutStep::DryRun(target) = step {
                step = machine.after_dry_run(self.dry_run(rollout, target).await?);
            }
            match step {
                RolloutStep::Continue | RolloutStep::DryRun(_) => {}
                RolloutStep::Write(writes) => self.write(writes).await?,
                RolloutStep::Repair(write, change) => {
                    if let Some((problem, retry_at)) = self.repair(*write, &change).await? {
                        return Ok(Some((RolloutReadiness::Stalled(problem), Some(retry_at))));
                    }
                }
                RolloutStep::CallWebhooks(call) => {
                    if let Some((problem, retry_at)) = self.call(call).await? {
                        return Ok(Some((RolloutReadiness::Reconciling(problem), Some(retry_at))));
                    }
                }
                RolloutStep::Wait(readiness, requeue_at) => {
                    self.status = machine.status;
                    return Ok(Some((readiness, requeue_at)));
                }
            }
            self.status = machine.status;
        }
    }

    async fn observe(&self, rollout: &ParsedRollout) -> Result<ObservedObjects, ClusterError> {
        let (spec, status, is_deleted) = (&rollout.spec, &self.status, rollout.object.is_terminating());
        let is_starting = is_starting(status) && !is_deleted;
        let (mut observed, mut template) = (ObservedObjects::default(), None);
        if is_starting {
            let inline = WorkloadTemplate::of(rollout, None).ok().flatten();
            let name = inline.as_ref().map_or(&spec.target_revision_name, |inline| &inline.revision);
            if !name.is_empty() {
                observed.revision = self.watch(&revision_address(rollout, name)).await?;
            }
            template = WorkloadTemplate::of(rollout, observed.revision.as_ref()).ok().flatten();
        } else if !is_deleted && !spec.target_revision_name.is_empty() {
            observed.revision = self.watch(&revision_address(rollout, &spec.target_revision_name)).await?;
        }

        let kinds = [status.workload_kind, template.as_ref().map(|template| template.kind)];
        for kind in WorkloadKind::ALL.into_iter().filter(|kind| kinds.contains(&Some(*kind))) {
            observed.workloads.extend(
                self.component_objects(rollout.component_query(kind.api_version(), &kind.to_string()))
                    .await?,
            );
        }
        let mut target = rollout.last_target(status);
        if let Some(template) = &template {
            for address in &template.named_workloads(rollout) {
                if observed.workload(address).is_none() {
                    observed.workloads.extend(self.watch(address).await?);
                }
            }
            target = Some(template.address());
        }

        if !is_deleted && let Some(target) = target.and_then(|target| observed.workload(&target)) {
            observed.pods = self.pods(target.object).await?;
        }
        let is_deleting = is_deleted && spec.deletion_policy == Some(DeletionPolicy::Delete);
        if is_deleting || (is_starting && !spec.workload.is_empty()) {
            observed.history =
                self.component_objects(rollout.component_query("apps/v1", "ControllerRevision")).await?;
        }
        if is_deleting {
            let name = "workloadrollouts.davit.dev";
            let definition = ObjectRef::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", name);
            let found = self.world.hub().read(&(&definition).into()).await?;
            observed.is_crd_deleted = found.iter().any(Object::is_terminating);
        }
        Ok(observed)
    }

    async fn watch(&self, address: &ObjectRef) -> Result<Option<Object>, ClusterError> {
        Ok(self.world.hub().watch(&address.into()).await?.pop())
    }

    async fn component_objects(&self, query: Query) -> Result<Vec<Object>, ClusterError> {
        Ok(self.world.hub().watch(&query).await?.into_iter().filter(has_own_labels).collect())
    }

    /// A StatefulSet's ready replicas are counted from its pods. For other kinds, pods are read only to
    /// explain a wait, so a failed read is ignored.
    async fn pods(&self, workload: &Object) -> Result<Vec<Object>, ClusterError> {
        let is_needed = workload.kind() == "StatefulSet";
        if !is_needed && health::judge(workload, &[]).status == HealthStatus::Healthy {
            return Ok(Vec::new());
        }
        match health::evidence(workload).into_iter().find(|query| query.kind == "Pod") {
            Some(query) if is_needed => self.world.hub().watch(&query).await,
            Some(query) => Ok(self.world.hub().watch(&query).await.unwrap_or_default()),
            None if is_needed => self.world.hub().watch(&Query::all("v1", "Pod", workload.namespace())).await,
            None => Ok(Vec::new()),
        }
    }

    /// Checks whether the API server would refuse the target and, before an attempt starts, whether the host
    /// would refuse a webhook.
    async fn dry_run(
        &self,
        rollout: &ParsedRollout,
        target: Object,
    ) -> Result<Result<Object, Problem>, ClusterError> {
        let plan = &rollout.spec.rollout_plan;
        let of_batches = plan.rollout_batches.iter().flat_map(|batch| &batch.batch_rollout_webhooks);
        if self.status.attempt.is_none()
            && let Err(problem) = webhooks::check(self.caller, plan.rollout_webhooks.iter().chain(of_batches))
        {
            return Ok(Err(problem));
        }
        match self.world.hub().write(Write::DryRun(target.clone())).await {
            Ok(result) => Ok(Ok(result.unwrap_or(target))),
            Err(error @ (ClusterError::Invalid(_) | ClusterError::NotServed(_))) => {
                Ok(Err(Reason::InvalidObject.because(format!("{}: {error}", target.reference()))))
            }
            Err(error) => Err(error),
        }
    }

    async fn write(&mut self, writes: Vec<Write>) -> Result<(), ClusterError> {
        for write in writes {
            // Saving the status first would change the resourceVersion that a patch of the finalizers depends
            // on.
            if write.target() != self.object.reference() {
                self.checkpoint().await?;
            }
            if self.writes_made.contains(&write) {
                let suspects = "look for an admission webhook or an autoscaler that changes it";
                return Err(ClusterError::Refused(format!(
                    "a write to {} was undone; {suspects}",
                    write.target()
                )));
            }
            self.world.hub().write(write.clone()).await?;
            self.writes_made.push(write);
        }
        Ok(())
    }

    /// Undoes `change`. If that has to wait because it keeps coming back, returns why, and until when.
    async fn repair(
        &mut self,
        write: Write,
        change: &str,
    ) -> Result<Option<(Problem, Timestamp)>, ClusterError> {
        let mut limiter = self.cache.drift_limiter.clone();
        let delay = limiter.delay_until(self.world.now());
        if delay.is_none() {
            self.write(vec![write]).await?;
            self.world
                .emit(&self.object, Event::normal(Reason::Repaired, format!("{change}, which is undone")))
                .await;
        }
        // A repair that fails does not count toward the limit.
        self.cache.drift_limiter = limiter;
        let fight =
            format!("{change} again after each repair; stop what changes it, or change the spec to match");
        Ok(delay.map(|until| (Reason::FieldFight.because(fight), until)))
    }

    /// Calls webhooks. If they block the rollout, returns why, and when to try again.
    async fn call(&mut self, call: WebhookCall) -> Result<Option<(Problem, Timestamp)>, ClusterError> {
        let earlier = self.cache.failed_call.as_ref().filter(|failed_call| failed_call.call == call);
        if let Some(failed_call) = earlier.filter(|failed_call| self.world.now() < failed_call.retry_at) {
            return Ok(Some((failed_call.problem.clone(), failed_call.retry_at)));
        }
        let tries = earlier.map_or(1, |failed_call| failed_call.tries.saturating_add(1));
        self.checkpoint().await?;
        self.cache.failed_call = None;

        let WebhookCall { hook_type, batch, ref hooks, ref phase } = call;
        let context = WebhookContext {
            hook_type,
            subject: &self.object,
            phase,
            revision: &self.status.last_target_revision,
            batch,
            clusters: &[],
        };
        let Err(problem) = webhooks::call(self.caller, hooks, context).await else { return Ok(None) };
        if hook_type == WebhookType::FinalizeRollout && tries >= MAX_FINALIZE_TRIES {
            let note = format!("given up after {tries} tries: {problem}");
            self.world.emit(&self.object, Event::warning(problem.reason, note)).await;
            return Ok(None);
        }
        let retry_at = after(self.world.now(), webhooks::RETRY_INTERVAL);
        self.cache.failed_call = Some(FailedWebhookCall { call, problem: problem.clone(), tries, retry_at });
        Ok(Some((problem, retry_at)))
    }

    /// Saves the rollout's progress before acting on it, so that a restarted host never resumes from an
    /// earlier state.
    async fn checkpoint(&mut self) -> Result<(), ClusterError> {
        let progress = |status: &Status| Status {
            observed_generation: 0,
            upgraded_ready_replicas: 0,
            batch_progress: String::new(),
            conditions: Vec::new(),
            ..status.clone()
        };
        if progress(&self.status) == progress(&self.stored) {
            return Ok(());
        }
        self.write_status(&RolloutReadiness::progressing(&self.status)).await
    }

    async fn write_status(&mut self, readiness: &RolloutReadiness) -> Result<(), ClusterError> {
        let generation = self.object.generation().unwrap_or(0);
        let status =
            status::with_conditions(&self.status, &self.stored, readiness, generation, self.world.now());
        update_status(self.world, &self.object, &mut self.stored, status, status::events).await?;
        Ok(())
    }
}
