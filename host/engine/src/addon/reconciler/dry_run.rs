//! Answers questions about an Addon without changing anything: its history, and what a reconcile would do.

use davit_api::{Problem, Reason, keys};

use super::context::AddonReconciler;
use crate::addon::apply::desired::DesiredObject;
use crate::addon::apply::prune::DeletionScope;
use crate::addon::cache::ReconcileCache;
use crate::addon::error::{ReconcileError, Result};
use crate::addon::machine::{Action, HistorySource, Intent, Outcome};
use crate::addon::preview::{Change, Effect, Preview};
use crate::addon::revision::{InventoryEntry, Render, Revision};
use crate::k8s::Object;
use crate::k8s::managed_fields::dropped;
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
/// It runs the machine that a reconcile runs, up to the first action that would write. For a spec that was
/// rolled back, it shows what `davit retry` would do.
pub async fn preview(world: &dyn World, settings: &Settings, mut addon: Object) -> Result<Preview, Problem> {
    let preview = preview_once(world, settings, addon.clone()).await?;
    let Some(cause) = preview.rolled_back else { return Ok(preview) };
    let new_request = format!("after {}", addon.text("/status/handled/retry"));
    addon.set(&["metadata", "annotations", keys::RETRY], new_request);
    Ok(Preview { rolled_back: Some(cause), ..preview_once(world, settings, addon).await? })
}

async fn preview_once(world: &dyn World, settings: &Settings, addon: Object) -> Result<Preview, Problem> {
    let mut cache = ReconcileCache::default();
    let mut reconciler = AddonReconciler::new(world, settings, addon, &mut cache);
    Box::pin(reconciler.preview()).await.map_err(|error| reconciler.masked(error))
}

/// What `addon` renders, if it has no revision yet. None if it asks for no objects to be applied.
///
/// It runs the machine that a reconcile runs, and stops before it reads dependencies or rendered objects.
pub async fn first_render(
    world: &dyn World,
    settings: &Settings,
    addon: Object,
) -> Result<Option<Render>, Problem> {
    let mut cache = ReconcileCache::default();
    let mut reconciler = AddonReconciler::new(world, settings, addon, &mut cache);
    let is_rendered = |action: &Action| matches!(action, Action::ReadDependencies(_));
    let render = match Box::pin(reconciler.read_until(is_rendered)).await {
        Action::ReadDependencies(candidate) => candidate.map(|it| Some(it.revision.render)),
        last => reconciler.machine.intent(last).map(|_| None),
    };
    render.map_err(|error| reconciler.masked(error))
}

impl AddonReconciler<'_> {
    /// Runs the machine, and returns the first action that is the last one wanted or would write.
    pub(super) async fn read_until(&mut self, is_last: impl Fn(&Action) -> bool) -> Action {
        self.machine.is_preview = true;
        let mut action = self.decide(Outcome::Started).action;
        while action.only_reads() && !is_last(&action) {
            let outcome = self.execute(action).await;
            action = outcome.map_or(Action::Finish, |outcome| self.decide(outcome).action);
        }
        action
    }

    fn masked(&self, error: ReconcileError) -> Problem {
        let mut problem = error.into_problem();
        self.machine.redactor.clean(&mut problem.message);
        problem
    }

    async fn preview(&mut self) -> Result<Preview> {
        let action = self.read_until(|_| false).await;
        if let Some(rejection) = self.machine.rejection() {
            return Ok(Preview { rolled_back: Some(rejection.message), ..Preview::default() });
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
        let wanted = desired.as_applied_to(live.as_ref());
        let mut answer = self.target.write(Write::DryRun(wanted.clone())).await?;
        if let (Some(live), Ok(Some(applied))) = (&live, &answer)
            && let Some(fold) = desired.fold_patch(&wanted, live)
            && let Some(patch) = dropped::patch(live, &fold, applied)
        {
            answer = self.target.write(Write::DryRunPatch(target.clone(), patch)).await?;
        }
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
