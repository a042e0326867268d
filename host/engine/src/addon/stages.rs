//! The sequence of stages by which a revision is applied or removed.
//!
//! The status counts the stages done, so for a stored revision this sequence must never change.

use std::collections::BTreeSet;

use davit_api::AddonStatus;

use crate::addon::revision::{Purpose, Revision};
use crate::k8s::Object;
use crate::plugin::{Moment, Step};
use crate::render::manifest::Manifest;
use crate::render::manifest::options::{HookEvent, HookPoint, ObjectOptions, deletes_itself};
use crate::render::manifest::order::{ApplyOrder, Tier};

/// One thing to finish before the next begins.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Stage<'r> {
    Hook(&'r Object, HookPoint),
    DeleteHooks(Vec<&'r Object>),
    /// With its place in the plugin's plan, from 1.
    Step(usize, &'r Step),
    Apply(&'r [Object]),
    AwaitHealth(&'r [Object]),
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
    let manifest = &revision.render.manifest;
    let is_install = matches!(revision.purpose, Purpose::Install | Purpose::Baseline);
    let event = match revision.purpose {
        // Helm has run the install hooks, which may not bear repeating.
        Purpose::Install if !revision.helm_releases.is_empty() => HookEvent::Upgrade,
        Purpose::Install | Purpose::Baseline => HookEvent::Install,
        Purpose::Upgrade => HookEvent::Upgrade,
        Purpose::Rollback { .. } => HookEvent::Rollback,
    };
    let steps = |when| {
        let numbered = revision.steps.iter().zip(1..).filter(move |(step, _)| step.when == when);
        numbered.map(|(step, number)| Stage::Step(number, step))
    };
    // On a first install, even a hook that runs before everything may need the namespaces and CRDs.
    let is_foundation = |object: &&Object| is_install && ApplyOrder::of(object).tier <= Tier::Definition;
    let (foundation, rest) =
        manifest.objects.split_at(manifest.objects.iter().take_while(is_foundation).count());

    let mut stages = batches(foundation, rest.first());
    stages.extend(hooks(manifest, HookPoint(Moment::Before, event)));
    stages.extend(steps(Moment::Before));
    stages.extend(batches(rest, None));
    if steps(Moment::After).next().is_some() {
        stages.extend(steps(Moment::After));
        // Apply the render again, so that nothing a step changed outlasts the upgrade.
        stages.push(Stage::Apply(&manifest.objects));
    }
    stages.extend(hooks(manifest, HookPoint(Moment::After, event)));
    stages
}

/// Whether the status must be saved before the first stage, because the cluster alone would not show what has
/// run.
pub(crate) fn needs_checkpoint_first(revision: &Revision, stages: &[Stage]) -> bool {
    stages.iter().any(Stage::runs_once) || revision.render.manifest.objects.iter().any(deletes_itself)
}

/// The stages of an uninstall. Delete hooks run only if the addon was once healthy, since they tend to need
/// it.
pub(crate) fn to_remove<'r>(revision: &'r Revision, status: &AddonStatus) -> Vec<Stage<'r>> {
    let with_hooks = !status.version.is_empty();
    let hooks = |moment| match with_hooks {
        true => hooks(&revision.render.manifest, HookPoint(moment, HookEvent::Delete)),
        false => Vec::new(),
    };
    let after = hooks(Moment::After);
    let remove_those_too = (!after.is_empty()).then_some(Stage::Remove);
    hooks(Moment::Before).into_iter().chain([Stage::Remove]).chain(after).chain(remove_those_too).collect()
}

/// The objects to repair once `done` stages have run: those already applied, except those that a step
/// changes.
pub(crate) fn repairable(revision: &Revision, done: usize) -> Vec<&Object> {
    let stages = to_apply(revision);
    let Some(finished) = stages.get(..done).filter(|finished| finished.len() < stages.len()) else {
        return revision.render.manifest.objects.iter().collect();
    };
    let applied = finished.iter().flat_map(|stage| match stage {
        Stage::Apply(objects) => *objects,
        _ => &[],
    });
    let touched: Vec<_> = revision.steps.iter().map(|step| step.action.target()).collect();
    let mut seen = BTreeSet::new();
    applied
        .filter(|object| {
            !touched.iter().any(|target| target.refers_to(object)) && seen.insert(object.reference())
        })
        .collect()
}

/// Splits `objects` where the next one has to wait: for an earlier wave, or for CRDs to be established.
fn batches<'r>(objects: &'r [Object], following: Option<&Object>) -> Vec<Stage<'r>> {
    let waits_for = |earlier: &Object, later: &Object| {
        let (earlier, later) = (ApplyOrder::of(earlier), ApplyOrder::of(later));
        earlier.wave != later.wave || (earlier.tier == Tier::Definition && later.tier != Tier::Definition)
    };
    let mut batches = objects.chunk_by(|earlier, later| !waits_for(earlier, later)).peekable();
    let mut stages = Vec::new();
    while let Some(batch) = batches.next() {
        stages.push(Stage::Apply(batch));
        let next = batches.peek().map_or(following, |next| next.first());
        if batch.last().zip(next).is_some_and(|(last, next)| waits_for(last, next)) {
            stages.push(Stage::AwaitHealth(batch));
        }
    }
    stages
}

fn hooks(manifest: &Manifest, point: HookPoint) -> Vec<Stage<'_>> {
    let due = || manifest.hooks.iter().filter(|hook| ObjectOptions::of(hook).hooks.contains(&point));
    let spent: Vec<_> = due().filter(|hook| ObjectOptions::of(hook).hook_cleanup).collect();
    let cleanup = (!spent.is_empty()).then_some(Stage::DeleteHooks(spent));
    due().map(|hook| Stage::Hook(hook, point)).chain(cleanup).collect()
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
        assert_eq!(outline(&to_remove(&install, &once_healthy)), ["Remove", "post-delete job", "Remove"]);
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
    fn the_render_follows_the_last_step_and_repair_leaves_alone_what_steps_touch() {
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
        assert_eq!(repaired(6), ["crd", "thing"]);
        assert_eq!(repaired(8), ["crd", "operator", "thing"]);
    }
}
