//! Answers questions about an Addon without changing anything: its history, and what it would do.

use davit_api::{ManagementState, Problem, Reason};

use super::planning::Comparison;
use super::target::{self, TargetClient};
use super::{AddonReconciler, ReconcileCache, ReconcileError};
use crate::addon::apply::desired::DesiredObject;
use crate::addon::apply::prune::{DeleteDecision, DeletionRules, DeletionScope};
use crate::addon::preview::{Change, Effect, Preview};
use crate::addon::revision::{InventoryEntry, Revision};
use crate::addon::stages;
use crate::k8s::Object;
use crate::ports::{ClusterError, Settings, World, Write};

/// The stored revisions of `addon`, oldest first. A damaged one spoils only itself.
pub async fn history(
    world: &dyn World,
    settings: &Settings,
    addon: Object,
) -> Result<Vec<Result<Revision, Problem>>, Problem> {
    let mut cache = ReconcileCache::default();
    let mut reconciler = AddonReconciler::new(world, settings, addon, &mut cache);
    reconciler.load_history().await.map_err(|error| reconciler.explain(error))?;
    let history = reconciler.history();
    Ok(history.numbers().map(|number| history.open(number)).collect())
}

/// What reconciling `addon` would do now. It need not be stored; if it is, it must carry the stored status.
pub async fn preview(world: &dyn World, settings: &Settings, addon: Object) -> Result<Preview, Problem> {
    let mut cache = ReconcileCache::default();
    let mut reconciler = AddonReconciler::new(world, settings, addon, &mut cache);
    let outcome = Box::pin(reconciler.preview()).await;
    outcome.map_err(|error| reconciler.explain(error))
}

impl AddonReconciler<'_> {
    async fn preview(&mut self) -> Result<Preview, ReconcileError> {
        self.check_spec()?;
        self.load_history().await?;
        let (current, state) = (self.current_revision()?, self.management_state());
        if let Some(refusal) = self.findings.stalled.take() {
            return Err(ReconcileError::Terminal(refusal));
        }
        if state == ManagementState::Unmanaged {
            return Ok(Preview::default());
        }
        let client = self.connect().await?;
        self.recover(&client, current.as_ref()).await?;
        if state == ManagementState::Removed {
            let Some(revision) = current else { return Ok(Preview::default()) };
            return self.preview_removal(&client, &revision).await;
        }
        let number = current.as_ref().map_or(1, |current| current.number + 1);
        let mut preview = Preview::default();
        let revision = match (self.plan(&client, current.as_ref(), number, false).await?, current) {
            (Comparison::Change(draft), current) => {
                let mut revision = self.succeed(*draft, current.as_ref(), number);
                self.admit(&client, &mut revision, current.as_ref()).await?;
                preview.version = Some(revision.render.context.version.clone());
                preview.actions = Preview::actions_of(stages::to_apply(&revision));
                revision
            }
            (Comparison::Matches(_), Some(current)) => current,
            (Comparison::Matches(_), None) => return Ok(preview),
        };
        for rendered in &revision.render.manifest.objects {
            preview.changes.extend(self.preview_object(&client, &revision, rendered).await?);
        }
        preview.changes.extend(
            self.preview_sweep(&client, &revision, revision.unwanted(&self.status), DeletionScope::Prune)
                .await?,
        );
        Ok(preview)
    }

    async fn preview_removal(
        &self,
        client: &TargetClient,
        revision: &Revision,
    ) -> Result<Preview, ReconcileError> {
        self.check_no_dependents().await?;
        let actions = Preview::actions_of(stages::to_remove(revision, &self.status));
        let changes = self
            .preview_sweep(client, revision, revision.inventory(&self.status), DeletionScope::Remove)
            .await?;
        Ok(Preview { version: None, uninstalls: true, actions, changes })
    }

    async fn preview_sweep(
        &self,
        client: &TargetClient,
        revision: &Revision,
        mut entries: Vec<InventoryEntry>,
        scope: DeletionScope,
    ) -> Result<Vec<Change>, ReconcileError> {
        let sweep =
            DeletionRules { owner: &self.owner, revision, host_namespace: &self.settings.namespace, scope };
        let mut changes = Vec::new();
        entries.sort_by_key(InventoryEntry::deletion_order);
        for entry in entries {
            let Some(live) = client.read(&entry.target).await? else { continue };
            changes.extend(match sweep.dispose(&entry, &live) {
                DeleteDecision::Delete => self.change(Effect::Delete, Some(live), None),
                DeleteDecision::Orphan => self.change(Effect::Keep, Some(live), None),
                DeleteDecision::Leave | DeleteDecision::AlreadyOrphaned => None,
            });
        }
        Ok(changes)
    }

    async fn preview_object(
        &self,
        client: &TargetClient,
        revision: &Revision,
        rendered: &Object,
    ) -> Result<Option<Change>, ReconcileError> {
        let desired = DesiredObject::new(rendered, revision, &self.owner, &self.spec);
        let live = client.read(&desired.target()).await?;
        let is_settled = match &live {
            Some(live) => desired.is_up_to_date(live) || desired.is_create_only(),
            None => crate::addon::jobs::verdict_when_gone(&self.status, rendered).is_some(),
        };
        if is_settled {
            return Ok(None);
        }
        let wanted = desired.as_applied_to(live.as_ref());
        match (client.cluster.write(Write::DryRun(wanted.clone())).await, live) {
            (Ok(result), Some(live)) => Ok(self.change(Effect::Update, Some(live), result)),
            (Err(ClusterError::Invalid(refusal)), Some(live)) if desired.is_recreated_after(&refusal) => {
                Ok(self.change(Effect::Recreate, Some(live), Some(wanted)))
            }
            // Its namespace or its CRD may be among the objects to be created.
            (Ok(_) | Err(ClusterError::NotFound(_) | ClusterError::NotServed(_)), None) => {
                Ok(self.change(Effect::Create, None, Some(wanted)))
            }
            (Err(error), _) => Err(target::classify(Reason::ApplyFailed, "apply", desired.target(), error)),
        }
    }

    fn change(&self, effect: Effect, before: Option<Object>, after: Option<Object>) -> Option<Change> {
        Change::new(effect, before, after, &self.redactor)
    }

    fn explain(&self, error: ReconcileError) -> Problem {
        let mut problem = match error {
            ReconcileError::Hub(error) => Reason::ReadFailed.because(error.to_string()),
            ReconcileError::Unreachable(message) => Reason::ClusterUnreachable.because(message),
            ReconcileError::Waiting(problem)
            | ReconcileError::Terminal(problem)
            | ReconcileError::Transient(problem) => problem,
        };
        self.redactor.clean(&mut problem.message);
        problem
    }
}
