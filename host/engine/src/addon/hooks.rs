//! The stages of one moment's hooks, and what becomes of a chart's hooks when one fails.

use davit_api::{Activity, AddonStatus, Reason};

use super::progress;
use super::revision::stage_list::StoredStage;
use super::revision::{InventoryEntry, Revision};
use super::stages::{self, Stage};
use crate::k8s::Object;
use crate::render::manifest::Manifest;
use crate::render::manifest::helm_hook::HelmHook;
use crate::render::manifest::options::{HookPoint, ObjectOptions};

/// The order of a chart's hooks within one weight.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum HookOrder {
    /// As Helm runs them.
    ByName,
    /// As Davit 0.1.0 ran them, whose status counts the stages in that order.
    ByKind,
}

/// Runs the hooks of `point`, and then deletes those that ask for it.
pub(super) fn plan(manifest: &Manifest, point: HookPoint, order: HookOrder) -> Vec<StoredStage> {
    let hooks = manifest.hooks.iter().enumerate();
    let mut due: Vec<_> = hooks.filter(|(_, hook)| ObjectOptions::of(hook).hooks.contains(&point)).collect();
    if order == HookOrder::ByName {
        due.sort_by_cached_key(|&(_, hook)| (ObjectOptions::of(hook).wave, HelmHook::order(hook)));
    }
    let spent = due.iter().filter(|(_, hook)| is_deleted_after_success(hook, manifest));
    let spent: Vec<_> = spent.map(|(index, _)| *index).collect();
    let cleanup = (!spent.is_empty()).then_some(StoredStage::DeleteHooks(spent));
    due.iter().map(|(index, _)| StoredStage::Hook(*index, point)).chain(cleanup).collect()
}

/// Whether the hook is waited for until it has succeeded or failed.
pub(crate) fn runs_to_completion(hook: &Object) -> bool {
    hook.is("batch", "Job") || hook.is("", "Pod")
}

/// A hook that shares its name with one of the addon's objects stays: pods may be using that object.
fn is_deleted_after_success(hook: &Object, manifest: &Manifest) -> bool {
    ObjectOptions::of(hook).hook_cleanup
        && (runs_to_completion(hook) || manifest.find(&hook.reference()).is_none())
}

/// The marker of the object that `hook` creates at `point` in one attempt.
pub(super) fn marker(hook: &Object, point: HookPoint, revision: &Revision, attempt: i32) -> String {
    let earlier = revision.render.manifest.hooks.iter().take_while(|other| *other != hook);
    let namesakes = earlier
        .filter(|other| hook.reference().refers_to(other) && ObjectOptions::of(other).hooks.contains(&point));
    match namesakes.count() {
        0 => format!("{}/{point}/{attempt}", revision.mark()),
        count => format!("{}/{point}/{attempt}/{count}", revision.mark()),
    }
}

/// A chart's hook that has failed or timed out.
pub(crate) struct FailedHook<'r> {
    revision: &'r Revision,
    hook: &'r Object,
    /// The hooks of the same moment that have succeeded.
    succeeded: Vec<&'r Object>,
    /// Whether no retry follows.
    is_final: bool,
    pub(crate) has_timed_out: bool,
}

impl<'r> FailedHook<'r> {
    /// The one that the rollout of `revision` has stopped at, if any.
    pub(crate) fn of(revision: &'r Revision, status: &AddonStatus) -> Option<Self> {
        let rollout = status.progress.as_ref()?;
        let reason = rollout.failure.as_ref()?.reason;
        if !matches!(rollout.activity, Activity::Applying | Activity::Halted)
            || !matches!(reason, Reason::HookFailed | Reason::TimedOut)
        {
            return None;
        }
        let stages = stages::to_apply(revision);
        let (Stage::Hook(hook, point), before) =
            stages.get(..=progress::stages_done(status))?.split_last()?
        else {
            return None;
        };
        let succeeded = before.iter().filter_map(|stage| match stage {
            Stage::Hook(other, at) if at == point => Some(*other),
            _ => None,
        });
        (HelmHook::of(hook).is_some() && runs_to_completion(hook)).then(|| Self {
            revision,
            hook,
            succeeded: succeeded.collect(),
            is_final: progress::final_failure(status).is_some(),
            has_timed_out: reason == Reason::TimedOut,
        })
    }

    /// What Helm's delete policies remove now. The hooks before it stay for as long as a retry may need them.
    pub(crate) fn to_delete(&self) -> Vec<InventoryEntry> {
        let manifest = &self.revision.render.manifest;
        let spent =
            self.succeeded.iter().filter(|it| self.is_final && is_deleted_after_success(it, manifest));
        let failed = HelmHook::of(self.hook).filter(|it| it.is_deleted_after_failure).map(|_| &self.hook);
        failed.into_iter().chain(spent).map(|hook| InventoryEntry::of(hook)).collect()
    }

    /// Makes a halted rollout go on at the first hook of the moment, since [`Self::to_delete`] may have removed some.
    pub(crate) fn rewind(&self, status: &mut AddonStatus) {
        if let Some(rollout) = status.progress.as_mut().filter(|it| it.activity == Activity::Halted) {
            rollout.stages_done -= i32::try_from(self.succeeded.len()).unwrap_or(0);
        }
    }
}
