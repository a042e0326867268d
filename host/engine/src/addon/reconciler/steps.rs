//! Runs hooks and upgrade steps. Each leaves a marker on its object, so that a replay finds its work done.

use davit_api::{Reason, keys};
use serde_json::Value;

use super::apply::MAX_TRIES;
use super::target::{self, TargetClient};
use super::{AddonReconciler, ReconcileError};
use crate::addon::apply::desired::DesiredObject;
use crate::addon::apply::{adoption, step_patch};
use crate::addon::ownership::Claim;
use crate::addon::revision::Revision;
use crate::health::HealthStatus;
use crate::k8s::{Object, ObjectRef};
use crate::plugin::{Step, StepAction};
use crate::ports::ClusterError;
use crate::render::manifest::options::HookPoint;

impl AddonReconciler<'_> {
    /// A Job or a Pod is made anew and must succeed. Any other hook is just applied.
    pub(super) async fn run_hook(
        &mut self,
        client: &TargetClient,
        revision: &Revision,
        hook: &Object,
        point: HookPoint,
    ) -> Result<(), ReconcileError> {
        let attempt = self.status.progress.as_ref().map_or(0, |progress| progress.attempt);
        let marker = format!("{}/{point}/{attempt}", revision.mark());
        if !hook.is("batch", "Job") && !hook.is("", "Pod") {
            return self.converge(client, revision, hook, Some(&marker)).await;
        }
        self.recreate(client, revision, hook, &marker).await?;
        let target = hook.reference();
        let live = client.read_cached(&target).await?;
        let (verdict, _) = self.judge(client, live.as_ref()).await?;
        let is_over = live.as_ref().is_some_and(|live| {
            !live.is("", "Pod") || matches!(live.text("/status/phase"), "Succeeded" | "Failed")
        });
        match verdict.status {
            HealthStatus::Healthy if is_over => Ok(()),
            HealthStatus::Degraded if is_over => Err(ReconcileError::Transient(
                Reason::HookFailed.because(format!("the {point} hook {target} failed: {}", verdict.message)),
            )),
            _ => Err(ReconcileError::Waiting(
                Reason::Progressing
                    .because(format!("waiting for the {point} hook {target}: {}", verdict.message)),
            )),
        }
    }

    pub(super) async fn run_step(
        &mut self,
        client: &TargetClient,
        revision: &Revision,
        number: usize,
        step: &Step,
    ) -> Result<(), ReconcileError> {
        let marker = format!("{}/{number}", revision.mark());
        let outcome = match &step.action {
            StepAction::JsonPatch(target, patch) | StepAction::MergePatch(target, patch) => {
                self.patch(client, revision, target, patch, &marker).await
            }
            StepAction::Apply(object) => self.converge(client, revision, object, Some(&marker)).await,
            StepAction::WaitUntilHealthy(target) => self.await_health(client, target).await,
            StepAction::Delete(target) => self.delete_own(client, revision, target).await,
            StepAction::Recreate(target) => match revision.render.manifest.find(target) {
                Some(rendered) => self.recreate(client, revision, rendered, &marker).await,
                None => Ok(()),
            },
        };
        outcome.map_err(|error| match error {
            ReconcileError::Transient(problem) | ReconcileError::Terminal(problem) => {
                ReconcileError::Transient(
                    Reason::StepFailed.because(format!("upgrade step {number}: {problem}")),
                )
            }
            other => other,
        })
    }

    async fn patch(
        &self,
        client: &TargetClient,
        revision: &Revision,
        target: &ObjectRef,
        patch: &Value,
        marker: &str,
    ) -> Result<(), ReconcileError> {
        let failed = |cause: &str| {
            ReconcileError::Transient(Reason::StepFailed.because(format!("cannot patch {target}: {cause}")))
        };
        for _ in 0..MAX_TRIES {
            let live = client.read(target).await?.ok_or_else(|| failed("it does not exist"))?;
            if let claim @ (Claim::Another(_) | Claim::UnknownRevision(_)) =
                self.owner.claim_on(&live, Some(&revision.mark()))
                && !revision.may_adopt(&live)
            {
                return Err(ReconcileError::Transient(adoption::conflict(&live, &claim)));
            }
            let Some(write) = step_patch::once(patch, &live, marker).map_err(|cause| failed(&cause))? else {
                return Ok(());
            };
            match client.cluster.write(write).await {
                Ok(_) => return Ok(()),
                Err(ClusterError::Conflict(_)) => {}
                Err(error) => return Err(target::classify(Reason::StepFailed, "patch", target, error)),
            }
        }
        Err(failed("it keeps changing"))
    }

    async fn await_health(
        &mut self,
        client: &TargetClient,
        target: &ObjectRef,
    ) -> Result<(), ReconcileError> {
        let live = client.follow_one(target).await?;
        match self.judge(client, live.as_ref()).await?.0 {
            verdict if verdict.status == HealthStatus::Healthy => Ok(()),
            verdict => Err(ReconcileError::Waiting(
                Reason::Progressing.because(format!("waiting for {target}: {}", verdict.message)),
            )),
        }
    }

    /// Deletes the object if it is this Addon's, and waits until it is gone.
    pub(super) async fn delete_own(
        &self,
        client: &TargetClient,
        revision: &Revision,
        target: &ObjectRef,
    ) -> Result<(), ReconcileError> {
        let Some(live) = client.read(target).await? else { return Ok(()) };
        if self.owner.claim_on(&live, Some(&revision.mark())) != Claim::Ours {
            let message = format!(
                "{target} is not this Addon's, so it is not deleted; delete it yourself if it should go"
            );
            return Err(ReconcileError::Transient(Reason::Conflict.because(message)));
        }
        if client.delete(&live).await? { Ok(()) } else { Err(target::awaiting_deletion(&live)) }
    }

    /// Replaces the object, unless it is the one made for `marker`.
    async fn recreate(
        &mut self,
        client: &TargetClient,
        revision: &Revision,
        rendered: &Object,
        marker: &str,
    ) -> Result<(), ReconcileError> {
        let target = rendered.reference();
        match client.read(&target).await? {
            Some(live) if live.annotation(keys::STEP) == Some(marker) && self.owner.is_named_by(&live) => {
                return Ok(());
            }
            Some(old) => {
                let desired = DesiredObject::new(rendered, revision, &self.owner, &self.spec);
                desired.check_claim(&old).map_err(ReconcileError::Transient)?;
                if !old.is_terminating() {
                    let trial = client.cluster.write(desired.dry_run_create()).await;
                    trial
                        .map_err(|error| target::classify(Reason::ApplyFailed, "recreate", &target, error))?;
                }
                if !client.delete(&old).await? {
                    return Err(target::awaiting_deletion(&old));
                }
            }
            None => {}
        }
        self.converge(client, revision, rendered, Some(marker)).await
    }
}
