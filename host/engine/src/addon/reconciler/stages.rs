//! Runs one stage. Hooks and steps leave a marker on their object, so that a replay finds its work done.

use davit_api::Reason;
use serde_json::Value;

use super::context::AddonReconciler;
use crate::addon::apply::attempt::MAX_TRIES;
use crate::addon::apply::desired::DesiredObject;
use crate::addon::apply::prune::DeletionScope;
use crate::addon::error::{ReconcileError, Result};
use crate::addon::machine::Outcome;
use crate::addon::revision::Revision;
use crate::addon::task::{self, Run, Task};
use crate::k8s::ObjectRef;
use crate::ports::ClusterError;

impl AddonReconciler<'_> {
    pub(super) async fn run_stage(&mut self, revision: &Revision, index: usize) -> Outcome {
        let (task, prerequisites) = self.machine.task(revision, index);
        for needed in prerequisites {
            // A tenant may be unable to read it. The hook is then tried, under its deadline.
            if self
                .target
                .watch_one(&needed)
                .await
                .is_ok_and(|live| live.is_none_or(|it| it.is_terminating()))
            {
                return Outcome::StageSkipped(format!("{needed} is gone or being deleted"));
            }
        }
        Outcome::StageRan(self.run_task(revision, task).await)
    }

    async fn run_task(&mut self, revision: &Revision, task: Task<'_>) -> Result<()> {
        match task {
            Task::Apply(objects) => self.apply(revision, objects).await,
            Task::ApplyMarked(object, marker) => self.apply_one(revision, object, Some(&marker)).await,
            Task::ReplaceHook(hook, marker) => {
                self.delete_before_hook(revision, hook, &marker).await?;
                self.apply_one(revision, hook, Some(&marker)).await
            }
            Task::Create(run) => self.create(revision, &run).await,
            Task::Complete(run) => {
                self.create(revision, &run).await?;
                let live = self.target.cached(&run.object.reference()).await?;
                run.check_complete(live.as_ref(), &self.judge(live.as_ref()).await?.0)
            }
            Task::Patch(target, patch, marker) => self.patch(revision, target, patch, &marker).await,
            Task::AwaitObject(target) => self.await_object(target).await,
            Task::AwaitWave(wave) => self.observe_health(revision).await?.check_wave(wave),
            Task::DeleteNamed(target) => self.delete_named(revision, target).await,
            Task::Remove(entries) => self.delete_in_order(revision, entries, DeletionScope::Remove).await,
        }
    }

    /// Creates the run's object in place of any other, unless that is done.
    async fn create(&mut self, revision: &Revision, run: &Run) -> Result<()> {
        let config = self.config.clone();
        let live = self.target.read(&run.object.reference()).await?;
        let desired = DesiredObject::new(&run.object, revision, &config.owner, &config.spec);
        live.iter().try_for_each(|live| desired.check_claim(live)).map_err(ReconcileError::Refused)?;
        if run.is_done_by(live.as_ref()) {
            return Ok(());
        }
        if let Some(old) = &live {
            self.delete_for_replacement(revision, &desired, old).await?;
        }
        self.apply_one(revision, &run.object, Some(&run.marker)).await
    }

    async fn patch(
        &self,
        revision: &Revision,
        target: &ObjectRef,
        patch: &Value,
        marker: &str,
    ) -> Result<()> {
        let failed = |error| ReconcileError::from_target(Reason::StepFailed, "patch", target, error);
        for _ in 0..MAX_TRIES {
            let live = self.target.read(target).await?;
            let write = task::patch_once(target, live.as_ref(), patch, marker, revision, &self.config.owner)?;
            let Some(write) = write else { return Ok(()) };
            match self.target.write(write).await? {
                Err(ClusterError::Conflict(_)) => {}
                answer => return answer.map(drop).map_err(failed),
            }
        }
        Err(failed(ClusterError::Conflict("it keeps changing".into())))
    }
}
