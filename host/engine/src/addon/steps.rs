//! Which upgrade steps a revision still has to run, when newer input has replaced an unfinished upgrade.
//!
//! The plugin is always asked for the way from the [`Base`], the last revision whose steps all finished. Of
//! its answer, the steps that an abandoned revision has finished are left out. For an adoption, the base is what
//! was found in the cluster.

use std::collections::BTreeSet;

use davit_api::{Activity, AddonStatus};
use serde_json::{Value, json};

use super::observed::Marks;
use super::progress;
use super::revision::{Base, Render, Revision, StepRecord};
use super::stages::{self, Stage};
use crate::digest::digest;
use crate::k8s::{Object, ObjectRef};
use crate::plugin::{Moment, Step, StepAction};

/// Whether objects of this kind can run to completion.
fn is_job(target: &ObjectRef) -> bool {
    matches!((target.group(), target.kind.as_str()), ("batch", "Job") | ("", "Pod"))
}

fn runs_to_completion(object: &Object) -> bool {
    object.is("batch", "Job")
        || (object.is("", "Pod") && matches!(object.text("/spec/restartPolicy"), "Never" | "OnFailure"))
}

/// The Job or Pod that a step starts, if it brings one.
fn job_of(action: &StepAction) -> Option<&Object> {
    action.object().filter(|object| runs_to_completion(object))
}

/// Whether a `recreate` step of `revision` names `live`, so that a keep annotation in the render must protect it.
///
/// A Job does not count, since it could not run again otherwise. Nor does a revision of Davit 0.1.0, which has no
/// stored stages: that release allowed the step, and an upgrade that it began must be able to finish.
pub(crate) fn recreates(revision: &Revision, live: &Object) -> bool {
    let names_it =
        |step: &Step| matches!(&step.action, StepAction::Recreate(target) if target.refers_to(live));
    revision.stages.is_some() && !runs_to_completion(live) && revision.steps.iter().any(names_it)
}

/// The base of the revision that replaces `current`.
///
/// `base` is that of `current`.
pub(crate) fn base_after(current: &Revision, base: Base, status: &AddonStatus, marks: &Marks) -> Base {
    let stages = stages::to_apply(current);
    let done = progress::stages_done(status);
    if done >= stages.len() || progress::activity(status) == Some(Activity::Confirming) {
        return Base::at(current);
    }
    // A revision that has written nothing has not moved the cluster, even if it has no step left.
    let has_written = !marks.applied.is_empty() || stages.iter().take(done).any(is_writing_step);
    if has_written && !has_steps_left(current, status) {
        Base::at(current)
    } else {
        with_progress(current, base, status, marks)
    }
}

pub(crate) fn has_steps_left(revision: &Revision, status: &AddonStatus) -> bool {
    let mut left = stages::to_apply(revision).into_iter().skip(progress::stages_done(status));
    left.any(|stage| matches!(stage, Stage::Step(..)))
}

/// Adds to the `base` of `current` what that revision has done.
fn with_progress(current: &Revision, mut base: Base, status: &AddonStatus, marks: &Marks) -> Base {
    let done = progress::stages_done(status);
    base.has_moved |= !marks.applied.is_empty();
    for (position, stage) in stages::to_apply(current).iter().enumerate() {
        let Stage::Step(number, step) = stage else { continue };
        // The stage after the last finished one may have taken effect just before a crash.
        if position <= done {
            base.has_moved |= !matches!(step.action, StepAction::WaitUntilHealthy(_));
            // A patch leaves its marker in the same write, and the next revision's apply may take that off.
            let is_patch = matches!(step.action, StepAction::JsonPatch(..) | StepAction::MergePatch(..));
            let has_patched = is_patch && marks.steps.contains(&marker(current, number - 1));
            let is_running = position == done && matches!(step.action, StepAction::RunJob { .. });
            let run = is_running.then(|| run_marker(current, number - 1, status));
            let record = record(current, number - 1, position < done || has_patched, run);
            // The marks show whether a rendered object was patched. Any other step may have written unseen.
            let is_known = is_patch && current.render.manifest.find(&step.action.target()).is_some();
            if let Some(target) = record.target.as_ref().filter(|_| record.finished || !is_known) {
                reopen_overwritten(&mut base.steps, target, current);
            }
            base.steps.retain(|earlier| earlier.id != record.id);
            base.steps.push(record);
        }
    }
    base.is_irreversible |= has_begun_irreversible(current, status);
    base
}

/// Marks as unfinished the steps that have written `target` and are not among those of `current`, which has written
/// it since. They keep their markers, so a patch whose marker is still on the object is not repeated.
fn reopen_overwritten(records: &mut [StepRecord], target: &ObjectRef, current: &Revision) {
    for record in records {
        if record.target.as_ref().is_some_and(|it| it.identity() == target.identity()) {
            record.finished &= (0..current.steps.len()).any(|index| id(current, index) == record.id);
        }
    }
}

fn is_writing_step(stage: &Stage) -> bool {
    matches!(stage, Stage::Step(_, step) if !matches!(step.action, StepAction::WaitUntilHealthy(_)))
}

pub(crate) fn is_irreversible(stage: &Stage) -> bool {
    matches!(stage, Stage::Step(_, step) if step.irreversible)
}

/// Whether the applied revision has begun one of its irreversible steps.
pub(crate) fn has_begun_irreversible(revision: &Revision, status: &AddonStatus) -> bool {
    let done = progress::stages_done(status);
    // The healthy revision is forgotten just before such a step begins. Without one, the step that is due
    // may have begun.
    let begun = if status.revisions.healthy.is_none() { done.saturating_add(1) } else { done };
    stages::to_apply(revision).iter().take(begun).any(is_irreversible)
}

/// The indexes of the steps of `revision` that an abandoned revision has finished.
pub(crate) fn finished(revision: &Revision) -> BTreeSet<usize> {
    let has_finished = |index| earlier(revision, index).is_some_and(|earlier| earlier.finished);
    let is_finished = |(index, step): &(usize, &Step)| match &step.action {
        // It judges the new render, so it is not the same wait.
        StepAction::WaitUntilHealthy(target) if step.when == Moment::After && !is_job(target) => false,
        // A Job that has changed is created again if it was still being waited for.
        StepAction::Apply(object) if runs_to_completion(object) && has_changed(revision, *index) => {
            has_finished(wait_for(revision, *index).unwrap_or(*index))
        }
        _ => has_finished(*index),
    };
    revision.steps.iter().enumerate().filter(is_finished).map(|(index, _)| index).collect()
}

/// The `davit.dev/step` annotation of a step. It stays the same when a later revision takes the step over.
pub(crate) fn marker(revision: &Revision, index: usize) -> String {
    let own = || format!("{}/{}", revision.mark(), index + 1);
    earlier(revision, index).map_or_else(own, |earlier| earlier.marker.clone())
}

/// The marker of the Job that a step creates in this attempt.
pub(crate) fn attempt_marker(revision: &Revision, index: usize, attempt: i32) -> String {
    format!("{}/{}/{attempt}", marker(revision, index), revision.number)
}

/// The marker of the current run of a `run-job` step. Only a failure of the Job calls for another, and the first is
/// the one that an abandoned revision has left unchanged, so that each failure is counted.
pub(crate) fn run_marker(revision: &Revision, index: usize, status: &AddonStatus) -> String {
    let failures = status.progress.as_ref().map_or(0, |progress| progress.job_failures);
    let inherited = earlier(revision, index).filter(|_| failures == 0 && !has_changed(revision, index));
    inherited.and_then(|it| it.run.clone()).unwrap_or_else(|| attempt_marker(revision, index, failures))
}

/// The step that creates the Job at `target` for the step at `index` to wait for, and that Job.
pub(crate) fn job_awaited_by<'r>(
    revision: &'r Revision,
    index: usize,
    target: &ObjectRef,
) -> Option<(usize, &'r Object)> {
    let creates = |(index, step): (usize, &'r Step)| match &step.action {
        StepAction::Apply(object) if target.refers_to(object) => Some((index, object)),
        StepAction::Recreate(other) if other == target => {
            Some((index, revision.render.manifest.find(target)?))
        }
        _ => None,
    };
    revision
        .steps
        .iter()
        .enumerate()
        .take(index)
        .rev()
        .find_map(creates)
        .filter(|(_, it)| runs_to_completion(it))
}

/// Whether the step at `index` writes nothing. A wait for a step's Job does write: it creates a failed Job again.
pub(crate) fn only_waits(revision: &Revision, index: usize) -> bool {
    matches!(
        revision.steps.get(index).map(|step| &step.action),
        Some(StepAction::WaitUntilHealthy(target)) if job_awaited_by(revision, index, target).is_none()
    )
}

/// The index of the step that waits for what the step at `index` creates.
pub(crate) fn wait_for(revision: &Revision, index: usize) -> Option<usize> {
    revision.steps.iter().enumerate().position(|(later, step)| match &step.action {
        StepAction::WaitUntilHealthy(target) => {
            job_awaited_by(revision, later, target).is_some_and(|(creator, _)| creator == index)
        }
        _ => false,
    })
}

/// Whether an abandoned revision began the step at `index` with other content.
pub(crate) fn has_changed(revision: &Revision, index: usize) -> bool {
    earlier(revision, index).is_some_and(|earlier| earlier.content != content(revision, index))
}

/// What an abandoned revision did of the step at `index`.
fn earlier(revision: &Revision, index: usize) -> Option<&StepRecord> {
    let records = &revision.steps_base()?.steps;
    if records.is_empty() {
        return None;
    }
    let id = id(revision, index);
    // The way to a later version may include the very Job that led to an earlier one.
    let is_job = job_of(&revision.steps.get(index)?.action).is_some();
    records.iter().find(|record| record.id == id || (is_job && record.content == content(revision, index)))
}

fn record(revision: &Revision, index: usize, finished: bool, run: Option<String>) -> StepRecord {
    let (id, content) = (recorded_id(revision, index), content(revision, index));
    let action = revision.steps.get(index).map(|step| &step.action);
    let write = action.filter(|it| !matches!(it, StepAction::WaitUntilHealthy(_)) && !is_job(&it.target()));
    StepRecord {
        id,
        content,
        marker: marker(revision, index),
        finished,
        run,
        target: write.map(StepAction::target),
    }
}

fn recorded_id(revision: &Revision, index: usize) -> String {
    earlier(revision, index).map_or_else(|| id(revision, index), |earlier| earlier.id.clone())
}

/// See [`StepRecord::id`].
fn id(revision: &Revision, index: usize) -> String {
    let Render { context, manifest, .. } = &revision.render;
    let changes_version =
        revision.steps_base().is_none_or(|base| base.is_baseline || base.version != context.version);
    let destination = if changes_version { json!(context.version) } else { context.values.clone() };
    if let Some(StepAction::WaitUntilHealthy(target)) = revision.steps.get(index).map(|step| &step.action)
        && let Some((creator, _)) = job_awaited_by(revision, index, target)
    {
        return digest(&("await", recorded_id(revision, creator)));
    }
    digest_among_equals(revision, index, |action| match action {
        // These are the same step, whatever their details, as long as the upgrade leads to the same place.
        StepAction::Apply(job) if runs_to_completion(job) => json!(["run", job.reference(), destination]),
        StepAction::RunJob { job, .. } => json!(["runJob", job.reference(), destination]),
        StepAction::Recreate(target) if changes_version => json!(["recreate", target, destination]),
        // Values that leave the object as it is are no reason to delete it once more.
        StepAction::Recreate(target) => json!(["recreate", target, manifest.find(target)]),
        StepAction::WaitUntilHealthy(target) if !is_job(target) => json!(action),
        // The render undoes it, as it does a patch that scales a workload down for a migration. So another
        // version's steps need it again.
        _ if manifest.find(&action.target()).is_some() => json!([action, context.version]),
        _ => json!(action),
    })
}

/// See [`StepRecord::content`].
fn content(revision: &Revision, index: usize) -> String {
    digest_among_equals(revision, index, |action| match action {
        // Another number of retries is no reason to replace a Job that is running.
        StepAction::RunJob { job, .. } => json!(["runJob", job]),
        _ => json!(action),
    })
}

/// A digest of the step's `key`, and of how many steps before it have the same key.
fn digest_among_equals(revision: &Revision, index: usize, key: impl Fn(&StepAction) -> Value) -> String {
    let mut keys: Vec<_> = revision.steps.iter().take(index + 1).map(|step| key(&step.action)).collect();
    let own = keys.pop();
    digest(&(&own, keys.iter().filter(|other| Some(*other) == own.as_ref()).count()))
}
