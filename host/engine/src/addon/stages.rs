//! The sequence of stages by which a revision is applied or removed.
//!
//! The stages are planned once, and stored with the revision. Davit 0.1.0 stored none, so its revisions are
//! planned when they are opened: for those, [`plan`] with [`HookOrder::ByKind`] must keep giving the same
//! stages in the same order.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;

use davit_api::AddonStatus;

use crate::addon::hooks::{self, HookOrder};
use crate::addon::revision::stage_list::{StageList, StoredStage};
use crate::addon::revision::{InventoryEntry, Purpose, Revision};
use crate::addon::steps;
use crate::k8s::Object;
use crate::plugin::{Moment, Step};
use crate::render::manifest::Manifest;
use crate::render::manifest::options::{HookEvent, HookPoint, deletes_itself};
use crate::render::manifest::order::{ApplyOrder, Tier};

/// One thing to finish before the next begins.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Stage<'r> {
    Hook(&'r Object, HookPoint),
    DeleteHooks(Vec<InventoryEntry>),
    /// With its place in the plugin's plan, from 1.
    Step(usize, &'r Step),
    Apply(&'r [Object]),
    AwaitHealth(&'r [Object]),
    /// The inventory, except what the post-delete hooks may need of a chart's other hooks.
    RemoveBeforeHooks,
    /// Everything in the inventory.
    Remove,
}

impl Stage<'_> {
    /// Whether running it twice would differ from running it once.
    pub(crate) fn runs_once(&self) -> bool {
        matches!(self, Self::Hook(..) | Self::Step(..))
    }
}

pub(crate) fn to_apply(revision: &Revision) -> Vec<Stage<'_>> {
    resolve(revision, &stage_list(revision).apply)
}

/// The stages of an uninstall. Delete hooks run only if the addon was once healthy, since they tend to need it.
pub(crate) fn to_remove<'r>(revision: &'r Revision, status: &AddonStatus) -> Vec<Stage<'r>> {
    if status.version.is_empty() {
        vec![Stage::Remove]
    } else {
        resolve(revision, &stage_list(revision).remove)
    }
}

fn stage_list(revision: &Revision) -> Cow<'_, StageList> {
    match &revision.stages {
        Some(stored) => Cow::Borrowed(stored),
        None => Cow::Owned(plan(revision, Some(hook_event(revision)), &BTreeSet::new(), HookOrder::ByKind)),
    }
}

fn resolve<'r>(revision: &'r Revision, stored: &[StoredStage]) -> Vec<Stage<'r>> {
    let Manifest { objects, hooks, .. } = &revision.render.manifest;
    let resolve = |stage: &StoredStage| {
        Some(match stage {
            StoredStage::Hook(index, point) => Stage::Hook(hooks.get(*index)?, *point),
            StoredStage::DeleteHooks(indexes) => Stage::DeleteHooks(
                indexes.iter().filter_map(|index| hooks.get(*index)).map(InventoryEntry::of).collect(),
            ),
            StoredStage::DeleteFailedHooks(entries) => Stage::DeleteHooks(entries.clone()),
            StoredStage::Step(index) => Stage::Step(index.saturating_add(1), revision.steps.get(*index)?),
            StoredStage::Apply(range) => Stage::Apply(objects.get(range.clone())?),
            StoredStage::AwaitHealth(range) => Stage::AwaitHealth(objects.get(range.clone())?),
            StoredStage::RemoveBeforeHooks => Stage::RemoveBeforeHooks,
            StoredStage::Remove => Stage::Remove,
        })
    };
    stored.iter().filter_map(resolve).collect()
}

/// Which hooks a revision runs, as far as its purpose says.
pub(crate) fn hook_event(revision: &Revision) -> HookEvent {
    match revision.purpose {
        // Helm has run the install hooks, which may not bear repeating.
        Purpose::Install if !revision.helm_releases.is_empty() => HookEvent::Upgrade,
        Purpose::Install | Purpose::Baseline => HookEvent::Install,
        Purpose::Upgrade => HookEvent::Upgrade,
        Purpose::Rollback { .. } => HookEvent::Rollback,
    }
}

/// Plans the stages with the hooks of `event`, and without the steps whose indexes are in `finished`.
pub(crate) fn plan(
    revision: &Revision,
    event: Option<HookEvent>,
    finished: &BTreeSet<usize>,
    order: HookOrder,
) -> StageList {
    let manifest = &revision.render.manifest;
    let all = 0..manifest.objects.len();
    let hooks = |moment, event| hooks::plan(manifest, HookPoint(moment, event), order);
    let hooks_at = |moment| event.map(|event| hooks(moment, event)).unwrap_or_default();
    let steps = |when| {
        let due = revision.steps.iter().enumerate().filter(move |(_, step)| step.when == when);
        due.filter(|(index, _)| !finished.contains(index)).map(|(index, _)| StoredStage::Step(index))
    };
    // On a first install, even a hook that runs before everything may need the namespaces and CRDs.
    let is_install = event == Some(HookEvent::Install) || revision.purpose == Purpose::Install;
    let is_foundation = |object: &&Object| {
        is_install && matches!(ApplyOrder::of(object).tier, Tier::Namespace | Tier::Definition)
    };
    // But steps must meet a CRD as it was found, or as an earlier revision has left it.
    let awaits_steps = |object: &Object| {
        ApplyOrder::of(object).tier == Tier::Definition
            && revision.steps.iter().any(|step| step.when == Moment::Before)
            && (!revision.is_adopting() || revision.found.iter().any(|found| found.target.refers_to(object)))
    };
    let leading = || manifest.objects.iter().take_while(is_foundation);
    let foundation = leading().take_while(|it| !awaits_steps(it)).count();

    let mut apply = waves(&manifest.objects, 0..foundation);
    if foundation < leading().count() {
        let early = || leading().enumerate().filter(|(_, it)| !awaits_steps(it)).map(|(at, _)| at..at + 1);
        apply.extend(early().skip(foundation).map(StoredStage::Apply));
        apply.extend(early().map(StoredStage::AwaitHealth));
    }
    apply.extend(hooks_at(Moment::Before));
    apply.extend(steps(Moment::Before));
    apply.extend(waves(&manifest.objects, foundation..all.end));
    if steps(Moment::After).next().is_some() {
        apply.extend(steps(Moment::After));
        // Apply the render again, so that nothing a step changed outlasts the upgrade.
        apply.push(StoredStage::Apply(all));
    }
    apply.extend(hooks_at(Moment::After));
    // An object is applied once more if a hook has taken its name.
    let twins = manifest.objects.iter().enumerate().filter(|(_, it)| manifest.has_twins(&it.reference()));
    apply.extend(twins.map(|(index, _)| StoredStage::Apply(index..index + 1)));

    let mut remove = hooks(Moment::Before, HookEvent::Delete);
    let after = hooks(Moment::After, HookEvent::Delete);
    if !after.is_empty() {
        remove.push(StoredStage::RemoveBeforeHooks);
        remove.extend(after);
    }
    remove.push(StoredStage::Remove);
    StageList { apply, remove }
}

/// Applies a range of `objects`, waiting wherever the next needs an earlier wave or an established CRD.
fn waves(objects: &[Object], range: Range<usize>) -> Vec<StoredStage> {
    let waits_for = |earlier: &Object, later: &Object| {
        let (earlier, later) = (ApplyOrder::of(earlier), ApplyOrder::of(later));
        earlier.wave != later.wave || (earlier.tier == Tier::Definition && later.tier != Tier::Definition)
    };
    let (mut stages, mut start) = (Vec::new(), range.start);
    for end in range.start + 1..=range.end {
        let is_gate = matches!(objects.get(end - 1..=end), Some([last, next]) if waits_for(last, next));
        if is_gate || end == range.end {
            stages.push(StoredStage::Apply(start..end));
            stages.extend(is_gate.then_some(StoredStage::AwaitHealth(start..end)));
            start = end;
        }
    }
    stages
}

/// How many stages must have finished, if the objects at these positions in the manifest have been applied.
pub(crate) fn done_before(revision: &Revision, applied: &BTreeSet<usize>) -> usize {
    let (mut unexplained, mut done) = (applied.clone(), 0);
    for (index, stage) in stage_list(revision).apply.iter().enumerate() {
        // An object that two stages apply shows only that the first has begun.
        if let StoredStage::Apply(range) = stage
            && unexplained.extract_if(range.clone(), |_| true).count() > 0
        {
            done = index;
        }
    }
    done
}

/// Whether the status must be saved before the first stage, because the cluster alone would not show what has
/// run.
pub(crate) fn needs_checkpoint_first(revision: &Revision, stages: &[Stage]) -> bool {
    stages.iter().any(Stage::runs_once) || revision.render.manifest.objects.iter().any(deletes_itself)
}

/// The objects to repair once `done` stages have run: those already applied, except those that a step or a hook
/// has begun to change since.
pub(crate) fn repairable(revision: &Revision, done: usize) -> Vec<&Object> {
    let stages = to_apply(revision);
    if done >= stages.len() {
        return revision.render.manifest.objects.iter().collect();
    }
    let mut applied = Vec::new();
    for (index, stage) in stages.iter().enumerate().take(done + 1) {
        let changed = match stage {
            Stage::Apply(objects) if index < done => {
                applied.extend(*objects);
                continue;
            }
            Stage::Hook(hook, _) => hook.reference(),
            Stage::Step(number, step) if !steps::only_waits(revision, number - 1) => step.action.target(),
            _ => continue,
        };
        applied.retain(|object| !changed.refers_to(object));
    }
    let mut seen = BTreeSet::new();
    applied.retain(|object| seen.insert(object.reference()));
    applied
}

#[cfg(test)]
mod tests {
    use davit_api::{AddonStatus, keys};
    use serde_json::json;

    use super::*;
    use crate::plugin::StepAction;
    use crate::testing::{object, revision_after};

    fn annotated(path: &str, key: &str, value: &str) -> Object {
        object(path, json!({"metadata": {"annotations": {key: value}}}))
    }

    fn outline(stages: &[Stage]) -> Vec<String> {
        let names = |objects: &[Object]| objects.iter().map(Object::name).collect::<Vec<_>>().join(" ");
        let line = |stage: &Stage| match stage {
            Stage::Hook(hook, point) => format!("{point} {}", hook.name()),
            Stage::Step(number, _) => format!("step {number}"),
            Stage::Apply(objects) => format!("apply {}", names(objects)),
            Stage::AwaitHealth(objects) => format!("await {}", names(objects)),
            other => format!("{other:?}"),
        };
        stages.iter().map(line).collect()
    }

    fn objects() -> Vec<Object> {
        vec![
            object("apiextensions.k8s.io/v1/CustomResourceDefinition/crd", json!({})),
            object("apps/v1/Deployment/operator", json!({})),
            annotated("example.com/v1/Thing/thing", keys::WAVE, "1"),
            annotated("batch/v1/Job/job", keys::HOOK, "pre-install,post-upgrade,post-delete"),
        ]
    }

    #[test]
    fn an_install_waits_for_crds_and_for_each_wave() {
        let install = revision_after(None, &AddonStatus::default(), objects());
        assert_eq!(
            outline(&to_apply(&install)),
            ["apply crd", "await crd", "pre-install job", "apply operator", "await operator", "apply thing"]
        );
        let once_healthy = AddonStatus { version: "v1".into(), ..AddonStatus::default() };
        assert_eq!(
            outline(&to_remove(&install, &once_healthy)),
            ["RemoveBeforeHooks", "post-delete job", "Remove"]
        );
    }

    #[test]
    fn progress_counts_the_stored_stages_even_if_others_would_be_planned_today() {
        let mut install = revision_after(None, &AddonStatus::default(), objects());
        let apply = vec![StoredStage::Apply(0..2), StoredStage::Apply(2..3)];
        install.stages = Some(StageList { apply, remove: Vec::new() });
        let stored: Revision = serde_json::from_value(json!(install)).unwrap();
        assert_eq!(outline(&to_apply(&stored)), ["apply crd operator", "apply thing"]);
        assert_eq!(Vec::from_iter(repairable(&stored, 1).into_iter().map(Object::name)), ["crd", "operator"]);
        assert_eq!(done_before(&stored, &[0, 1, 2].into()), 1);
    }

    #[test]
    fn only_hooks_steps_and_jobs_that_delete_themselves_need_a_status_first() {
        let needs_one = |objects| {
            let install = revision_after(None, &AddonStatus::default(), objects);
            needs_checkpoint_first(&install, &to_apply(&install))
        };
        let job = |spec| vec![object("batch/v1/Job/job", json!({"spec": spec}))];
        assert!(needs_one(objects()) && needs_one(job(json!({"ttlSecondsAfterFinished": 0}))));
        assert!(!needs_one(job(json!({}))));
    }

    #[test]
    fn the_render_follows_the_last_step_and_repair_leaves_alone_what_a_step_has_changed() {
        let status = AddonStatus::default();
        let mut upgrade =
            revision_after(Some(&revision_after(None, &status, Vec::new())), &status, objects());
        let patch = StepAction::MergePatch(objects()[1].reference(), json!({}));
        upgrade.steps = vec![Step { when: Moment::After, action: patch, irreversible: false }];
        assert_eq!(
            outline(&to_apply(&upgrade))[5..],
            ["step 1", "apply crd operator thing", "post-upgrade job"]
        );

        let repaired = |done| repairable(&upgrade, done).into_iter().map(Object::name).collect::<Vec<_>>();
        assert_eq!(repaired(1), ["crd"]);
        assert_eq!(repaired(3), ["crd", "operator"]);
        assert_eq!(repaired(5), ["crd", "thing"]);
        assert_eq!(repaired(6), ["crd", "thing"]);
        assert_eq!(repaired(7), ["crd", "thing", "operator"]);
        assert_eq!(repaired(8), ["crd", "operator", "thing"]);

        upgrade.steps[0].action = StepAction::WaitUntilHealthy(objects()[1].reference());
        assert!(repairable(&upgrade, 5).iter().any(|object| object.name() == "operator"));
    }
}
