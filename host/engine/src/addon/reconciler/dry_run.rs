//! Answers questions about an Addon without changing anything: its history, and what a reconcile would do.

use davit_api::{Problem, Reason};

use super::context::AddonReconciler;
use crate::addon::apply::desired::DesiredObject;
use crate::addon::apply::prune::DeletionScope;
use crate::addon::cache::ReconcileCache;
use crate::addon::error::{ReconcileError, Result};
use crate::addon::machine::{Action, HistorySource, Intent, Outcome};
use crate::addon::preview::{Change, Effect, Preview};
use crate::addon::revision::{InventoryEntry, Revision};
use crate::k8s::Object;
use crate::ports::{Settings, World, Write};

/// The stored revisions of `addon`, oldest first. A damaged one spoils only itself.
pub async fn history(
    world: &dyn World,
    settings: &Settings,
    addon: Object,
) -> Result<Vec<Result<Revision, Problem>>, Problem> {
    let mut cache = ReconcileCache::default();
    let mut reconciler = AddonReconciler::new(world, settings, addon, &mut cache);
    let secrets =
        reconciler.read_history(HistorySource::Server).await.map_err(ReconcileError::into_problem)?;
    let history = reconciler.machine.history();
    history.add(&reconciler.config.store, &secrets);
    Ok(history.numbers().map(|number| history.open(number)).collect())
}

/// What reconciling `addon` would do now. It need not be stored; if it is, it must carry the stored status.
///
/// It runs the machine that a reconcile runs, up to the first action that would write.
pub async fn preview(world: &dyn World, settings: &Settings, addon: Object) -> Result<Preview, Problem> {
    let mut cache = ReconcileCache::default();
    let mut reconciler = AddonReconciler::new(world, settings, addon, &mut cache);
    reconciler.machine.is_preview = true;
    let preview = Box::pin(reconciler.preview()).await;
    preview.map_err(|error| {
        let mut problem = error.into_problem();
        reconciler.machine.redactor.clean(&mut problem.message);
        problem
    })
}

impl AddonReconciler<'_> {
    async fn preview(&mut self) -> Result<Preview> {
        let mut action = self.decide(Outcome::Started).action;
        while action.only_reads() {
            let outcome = self.execute(action).await;
            action = outcome.map_or(Action::Finish, |outcome| self.decide(outcome).action);
        }
        let Some(Intent { mut preview, revision, going, scope }) = self.machine.intent(action)? else {
            return Ok(Preview::default());
        };
        if scope == DeletionScope::Prune {
            for rendered in &revision.render.manifest.objects {
                preview.changes.extend(self.preview_apply(&revision, rendered).await?);
            }
        }
        for entry in going {
            preview.changes.extend(self.preview_delete(&revision, &entry, scope).await?);
        }
        Ok(preview)
    }

    async fn preview_apply(&self, revision: &Revision, rendered: &Object) -> Result<Option<Change>> {
        let desired = DesiredObject::new(rendered, revision, &self.config.owner, &self.config.spec);
        let (target, live) = (desired.target(), self.target.read(&desired.target()).await?);
        if !self.machine.needs_apply(&desired, live.as_ref()) || (live.is_some() && desired.is_create_only())
        {
            return Ok(None);
        }
        let answer = self.target.write(Write::DryRun(desired.as_applied_to(live.as_ref()))).await?;
        let change = Change::of_apply(&desired, live, answer, &self.machine.redactor);
        change.map_err(|error| ReconcileError::from_target(Reason::ApplyFailed, "apply", target, error))
    }

    async fn preview_delete(
        &self,
        revision: &Revision,
        entry: &InventoryEntry,
        scope: DeletionScope,
    ) -> Result<Option<Change>> {
        let rules = self.machine.deletion_rules(Some(revision), scope);
        Ok(self.read_any_version(&entry.target).await?.and_then(|live| {
            Change::new(
                Effect::of_disposal(rules.dispose(entry, &live))?,
                Some(live),
                None,
                &self.machine.redactor,
            )
        }))
    }
}
