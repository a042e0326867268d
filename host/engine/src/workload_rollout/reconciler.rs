//! All the I/O of a WorkloadRollout.

use davit_api::{
    API_VERSION, DeletionPolicy, Problem, Reason, WebhookType, WorkloadKind, WorkloadRolloutStatus as Status,
};
use jiff::Timestamp;
use serde::Deserialize;

use super::machine::{Call, Machine, Step, is_starting};
use super::status::{self, Standing};
use super::template::revision_address;
use super::workload::is_marked_as_itself;
use super::{Rollout, Scene, Template};
use crate::batch::webhooks::{self, Caller, Occasion};
use crate::health::{self, HealthStatus};
use crate::k8s::{Object, ObjectRef, Query};
use crate::ports::{ClusterError, Event, World, Write};
use crate::time::after;

/// A dead webhook must hold up neither a revert nor a deletion, so finalize-rollout gets only so many tries.
const FINALIZE_TRIES: u32 = 3;

/// Kept between the passes over one WorkloadRollout. Losing it only makes a webhook be called sooner.
#[derive(Default)]
pub struct Memory {
    setback: Option<Setback>,
}

/// Webhooks that failed.
struct Setback {
    call: Call,
    problem: Problem,
    tries: u32,
    retry_at: Timestamp,
}

/// Takes one WorkloadRollout as far as it can go now, and says when to come back at the latest.
///
/// After an error, call again with a backoff. Never run two reconciles of one WorkloadRollout at once.
pub async fn reconcile(
    world: &dyn World,
    caller: &dyn Caller,
    namespace: &str,
    name: &str,
    memory: &mut Memory,
) -> Result<Option<Timestamp>, ClusterError> {
    let address = ObjectRef::new(API_VERSION, "WorkloadRollout", namespace, name);
    let Some(object) = world.hub().follow(&(&address).into()).await?.pop() else {
        *memory = Memory::default();
        return Ok(None);
    };
    // An unreadable status is a lost one, which the workloads' labels make up for.
    let written = Status::deserialize(object.at("/status")).unwrap_or_default();
    let mut pass = Pass { world, caller, memory, object, status: written.clone(), written, done: Vec::new() };
    match pass.run().await {
        Ok(Some((standing, wake_at))) => pass.save(&standing).await.map(|()| wake_at),
        Ok(None) => Ok(None),
        Err(error @ (ClusterError::Refused(_) | ClusterError::Invalid(_) | ClusterError::NotServed(_))) => {
            pass.save(&Standing::Stalled(Reason::ApplyFailed.because(error.to_string()))).await?;
            Err(error)
        }
        Err(error) => Err(error),
    }
}

struct Pass<'a> {
    world: &'a dyn World,
    caller: &'a dyn Caller,
    memory: &'a mut Memory,
    object: Object,
    /// The status in the API server.
    written: Status,
    /// The status after the steps so far. Its conditions are derived when it is saved.
    status: Status,
    /// The writes made for the current generation. One that is needed twice does not stick.
    done: Vec<Write>,
}

impl Pass<'_> {
    /// None once the WorkloadRollout is no longer Davit's concern.
    async fn run(&mut self) -> Result<Option<(Standing, Option<Timestamp>)>, ClusterError> {
        loop {
            // A webhook may take a minute, in which the user may have paused the rollout.
            let latest = self.follow(&self.object.reference()).await?;
            let Some(latest) = latest.filter(|latest| latest.uid() == self.object.uid()) else {
                return Ok(None);
            };
            if latest.at("/metadata/generation") != self.object.at("/metadata/generation") {
                self.done.clear();
            }
            self.object = latest;
            let rollout = &match Rollout::read(&self.object) {
                Ok(rollout) => rollout,
                Err(problem) => return Ok(Some((Standing::Stalled(problem), None))),
            };
            if rollout.object.is_terminating() && !rollout.has_finalizer() {
                return Ok(None);
            }
            let scene = &self.survey(rollout).await?;
            let mut machine = Machine { rollout, scene, now: self.world.now(), status: self.status.clone() };
            let mut step = machine.step();
            if let Step::Preview(target) = step {
                step = machine.verify(self.preview(rollout, target).await?);
            }
            match step {
                Step::Next | Step::Preview(_) => {}
                Step::Write(writes) => self.write(writes).await?,
                Step::Call(call) => {
                    if let Some((problem, retry_at)) = self.call(call).await? {
                        return Ok(Some((Standing::Reconciling(problem), Some(retry_at))));
                    }
                }
                Step::Rest(standing, wake_at) => {
                    self.status = machine.status;
                    return Ok(Some((standing, wake_at)));
                }
            }
            self.status = machine.status;
        }
    }

    async fn survey(&self, rollout: &Rollout) -> Result<Scene, ClusterError> {
        let (spec, status, is_deleted) = (&rollout.spec, &self.status, rollout.object.is_terminating());
        let is_starting = is_starting(status) && !is_deleted;
        let (mut scene, mut template) = (Scene::default(), None);
        if is_starting {
            let inline = Template::of(rollout, None).ok().flatten();
            let name = inline.as_ref().map_or(&spec.target_revision_name, |inline| &inline.revision);
            if !name.is_empty() {
                scene.revision = self.follow(&revision_address(rollout, name)).await?;
            }
            template = Template::of(rollout, scene.revision.as_ref()).ok().flatten();
        }

        let kinds = [status.workload_kind, template.as_ref().map(|template| template.kind)];
        for kind in WorkloadKind::ALL.into_iter().filter(|kind| kinds.contains(&Some(*kind))) {
            scene
                .workloads
                .extend(self.members(rollout.members(kind.api_version(), &kind.to_string())).await?);
        }
        let mut target =
            status.workload_kind.map(|kind| rollout.workload_of(kind, &status.last_target_revision));
        if let Some(template) = &template {
            let source = Some(&spec.source_revision_name).filter(|name| !name.is_empty());
            for address in source
                .map(|name| rollout.workload_of(template.kind, name))
                .iter()
                .chain([&template.address()])
            {
                if scene.workload(address).is_none() {
                    scene.workloads.extend(self.follow(address).await?);
                }
            }
            target = Some(template.address());
        }

        if let Some(target) = target.and_then(|target| scene.workload(&target)).filter(|_| !is_deleted) {
            scene.pods = self.pods(target.object).await?;
        }
        let is_deleting = is_deleted && spec.deletion_policy == Some(DeletionPolicy::Delete);
        if is_deleting || (is_starting && !spec.workload.is_empty()) {
            scene.history = self.members(rollout.members("apps/v1", "ControllerRevision")).await?;
        }
        if is_deleting {
            let name = "workloadrollouts.davit.dev";
            let definition = ObjectRef::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", name);
            let found = self.world.hub().read(&(&definition).into()).await?;
            scene.davit_is_leaving = found.iter().any(Object::is_terminating);
        }
        Ok(scene)
    }

    async fn follow(&self, address: &ObjectRef) -> Result<Option<Object>, ClusterError> {
        Ok(self.world.hub().follow(&address.into()).await?.pop())
    }

    async fn members(&self, query: Query) -> Result<Vec<Object>, ClusterError> {
        Ok(self.world.hub().follow(&query).await?.into_iter().filter(is_marked_as_itself).collect())
    }

    /// A StatefulSet is counted by its pods. Those of other kinds only explain a wait.
    async fn pods(&self, workload: &Object) -> Result<Vec<Object>, ClusterError> {
        let is_needed = workload.kind() == "StatefulSet";
        let is_wanted = is_needed || health::judge(workload, &[]).status != HealthStatus::Healthy;
        match health::evidence(workload).into_iter().find(|query| is_wanted && query.kind == "Pod") {
            Some(query) if is_needed => self.world.hub().follow(&query).await,
            Some(query) => Ok(self.world.hub().follow(&query).await.unwrap_or_default()),
            None if is_needed => {
                self.world.hub().follow(&Query::all("v1", "Pod", workload.namespace())).await
            }
            None => Ok(Vec::new()),
        }
    }

    /// Finds out beforehand whether the host would refuse a webhook, or the server the target.
    async fn preview(
        &self,
        rollout: &Rollout,
        target: Object,
    ) -> Result<Result<Object, Problem>, ClusterError> {
        let plan = &rollout.spec.rollout_plan;
        let of_batches = plan.rollout_batches.iter().flat_map(|batch| &batch.batch_rollout_webhooks);
        if let Err(problem) = webhooks::check(self.caller, plan.rollout_webhooks.iter().chain(of_batches)) {
            return Ok(Err(problem));
        }
        match self.world.hub().write(Write::DryRun(target.clone())).await {
            Ok(stored) => Ok(Ok(stored.unwrap_or(target))),
            Err(error @ (ClusterError::Invalid(_) | ClusterError::NotServed(_))) => {
                Ok(Err(Reason::InvalidObject.because(format!("{}: {error}", target.reference()))))
            }
            Err(error) => Err(error),
        }
    }

    async fn write(&mut self, writes: Vec<Write>) -> Result<(), ClusterError> {
        for write in writes {
            // Saving the status would outdate the resource version that guards a change of finalizers.
            if write.target() != self.object.reference() {
                self.checkpoint().await?;
            }
            if self.done.contains(&write) {
                let suspects = "look for an admission webhook or an autoscaler that changes it";
                return Err(ClusterError::Refused(format!(
                    "a write to {} was undone; {suspects}",
                    write.target()
                )));
            }
            self.world.hub().write(write.clone()).await?;
            self.done.push(write);
        }
        Ok(())
    }

    /// Gives what stops the rollout, if anything does, and when to try again.
    async fn call(&mut self, call: Call) -> Result<Option<(Problem, Timestamp)>, ClusterError> {
        let earlier = self.memory.setback.as_ref().filter(|setback| setback.call == call);
        if let Some(setback) = earlier.filter(|setback| self.world.now() < setback.retry_at) {
            return Ok(Some((setback.problem.clone(), setback.retry_at)));
        }
        let tries = earlier.map_or(1, |setback| setback.tries.saturating_add(1));
        self.checkpoint().await?;
        self.memory.setback = None;

        let Call { moment, batch, ref hooks, ref phase } = call;
        let occasion = Occasion {
            moment,
            subject: &self.object,
            phase,
            revision: &self.status.last_target_revision,
            batch,
        };
        let Err(problem) = webhooks::call(self.caller, hooks, occasion).await else { return Ok(None) };
        if moment == WebhookType::FinalizeRollout && tries >= FINALIZE_TRIES {
            let note = format!("given up after {tries} tries: {problem}");
            self.world.emit(&self.object, Event { warning: true, reason: problem.reason, note }).await;
            return Ok(None);
        }
        let retry_at = after(self.world.now(), webhooks::RETRY_INTERVAL);
        self.memory.setback = Some(Setback { call, problem: problem.clone(), tries, retry_at });
        Ok(Some((problem, retry_at)))
    }

    /// Saves how far the rollout is before anything is done about it, so that a new host never goes back.
    async fn checkpoint(&mut self) -> Result<(), ClusterError> {
        let place = |status: &Status| Status {
            observed_generation: 0,
            upgraded_ready_replicas: 0,
            conditions: Vec::new(),
            ..status.clone()
        };
        if place(&self.status) == place(&self.written) {
            return Ok(());
        }
        self.save(&Standing::at_work(&self.status)).await
    }

    async fn save(&mut self, standing: &Standing) -> Result<(), ClusterError> {
        let generation = self.object.at("/metadata/generation").as_i64().unwrap_or(0);
        let status = status::report(&self.status, &self.written, standing, generation, self.world.now());
        crate::status::update(self.world, &self.object, &mut self.written, status, status::events).await?;
        Ok(())
    }
}
