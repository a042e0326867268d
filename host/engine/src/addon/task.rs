//! What running one stage comes to: the task for the reconciler, and what the object's state then means.

use davit_api::{AddonStatus, Problem, Reason, keys};
use serde_json::Value;

use super::apply::{adoption, step_patch};
use super::error::{ReconcileError, Result};
use super::ownership::{Claim, Owner};
use super::revision::{InventoryEntry, Revision};
use super::stages::Stage;
use super::{hooks, jobs, steps};
use crate::health::{self, HealthStatus, Verdict};
use crate::k8s::{Object, ObjectRef};
use crate::plugin::{Step, StepAction};
use crate::ports::Write;
use crate::render::manifest::helm_hook::HelmHook;
use crate::render::manifest::options::HookPoint;

/// The work of one stage. Each task can be repeated: a marker on its object shows what has taken effect.
pub(crate) enum Task<'r> {
    Apply(&'r [Object]),
    /// Applies an object with this `davit.dev/step` marker.
    ApplyMarked(&'r Object, String),
    /// The same for a hook, which first deletes the object of an earlier run unless that must stay.
    ReplaceHook(&'r Object, String),
    /// Makes sure that the object is the one of this run, replacing any other.
    Create(Run),
    /// The same, and waits for the Job or Pod to succeed.
    Complete(Run),
    /// Patches the object, unless it has this marker.
    Patch(&'r ObjectRef, &'r Value, String),
    AwaitObject(&'r ObjectRef),
    AwaitWave(&'r [Object]),
    DeleteNamed(&'r ObjectRef),
    Remove(Vec<InventoryEntry>),
}

impl<'r> Task<'r> {
    pub(crate) fn of(stage: &Stage<'r>, revision: &'r Revision, status: &AddonStatus) -> Self {
        let attempt = status.progress.as_ref().map_or(0, |progress| progress.attempt);
        match *stage {
            Stage::Hook(hook, point) => {
                let marker = hooks::marker(hook, point, revision, attempt);
                if hooks::runs_to_completion(hook) {
                    Self::Complete(Run { hook: Some(point), ..Run::new(hook, marker) })
                } else if HelmHook::of(hook).is_some_and(|it| it.is_deleted_before_creation) {
                    Self::ReplaceHook(hook, marker)
                } else {
                    Self::ApplyMarked(hook, marker)
                }
            }
            Stage::DeleteHooks(ref hooks) => Self::Remove(hooks.clone()),
            Stage::Step(number, step) => Self::of_step(number - 1, step, revision, status, attempt),
            Stage::Apply(objects) => Self::Apply(objects),
            Stage::AwaitHealth(objects) => Self::AwaitWave(objects),
            Stage::RemoveBeforeHooks => Self::Remove(revision.inventory_before_hooks(status)),
            Stage::Remove => Self::Remove(revision.inventory(status)),
        }
    }

    fn of_step(
        index: usize,
        step: &'r Step,
        revision: &'r Revision,
        status: &AddonStatus,
        attempt: i32,
    ) -> Self {
        let marker = steps::marker(revision, index);
        let is_awaited = steps::wait_for(revision, index).is_some();
        match &step.action {
            StepAction::JsonPatch(target, patch) | StepAction::MergePatch(target, patch) => {
                Self::Patch(target, patch, marker)
            }
            StepAction::Apply(job) if is_awaited => Self::Create(Run::of_job(job, index, revision, attempt)),
            StepAction::Apply(object) => Self::ApplyMarked(object, marker),
            StepAction::Recreate(target) => match revision.render.manifest.find(target) {
                Some(job) if is_awaited => Self::Create(Run::of_job(job, index, revision, attempt)),
                Some(rendered) => Self::Create(Run::new(rendered, marker)),
                None => Self::Apply(&[]),
            },
            StepAction::WaitUntilHealthy(target) => match steps::job_awaited_by(revision, index, target) {
                Some((creator, job)) => {
                    let is_rendered = revision.render.manifest.find(target).is_some();
                    let gone = jobs::verdict_when_gone(status, job);
                    Self::Complete(Run {
                        rendered: is_rendered.then_some(AlsoRendered {
                            is_first_attempt: attempt == 0,
                            may_be_gone: gone.is_some_and(|verdict| verdict.status == HealthStatus::Healthy),
                        }),
                        ..Run::of_job(job, creator, revision, attempt)
                    })
                }
                None => Self::AwaitObject(target),
            },
            StepAction::Delete(target) => Self::DeleteNamed(target),
            StepAction::RunJob { job, .. } => Self::Complete(Run {
                marker: steps::run_marker(revision, index, status),
                ..Run::of_job(job, index, revision, attempt)
            }),
        }
    }
}

/// One creation of an object by a hook or a step.
pub(crate) struct Run {
    pub(crate) object: Object,
    /// The marker of the object that this attempt creates.
    pub(crate) marker: String,
    hook: Option<HookPoint>,
    /// For a step's Job, what the markers of all attempts start with. A hook starts again in each attempt.
    step: Option<String>,
    /// Whether an abandoned revision created the Job with other content.
    has_changed: bool,
    rendered: Option<AlsoRendered>,
}

/// A step's Job that is in the render too. Applying the render removes its marker, and restores its TTL.
#[derive(Clone, Copy)]
struct AlsoRendered {
    is_first_attempt: bool,
    may_be_gone: bool,
}

impl Run {
    fn new(object: &Object, marker: String) -> Self {
        Self { object: object.clone(), marker, hook: None, step: None, has_changed: false, rendered: None }
    }

    fn of_job(job: &Object, index: usize, revision: &Revision, attempt: i32) -> Self {
        let step = steps::marker(revision, index);
        let mut run = Self::new(job, steps::attempt_marker(revision, index, attempt));
        // Davit must see the outcome before the Job is deleted. It is pruned with the upgrade's other objects.
        run.object.remove(&["spec", "ttlSecondsAfterFinished"]);
        Self { step: Some(step), has_changed: steps::has_changed(revision, index), ..run }
    }

    /// Whether `live` is what this run would create, or its result. If not, the run must create its own.
    pub(crate) fn is_done_by(&self, live: Option<&Object>) -> bool {
        let Some(live) = live else { return self.rendered.is_some_and(|it| it.may_be_gone) };
        let has_failed = outcome(live) == Some(HealthStatus::Degraded);
        let is_of_step = |marker: &str| {
            self.step.as_ref().is_some_and(|step| marker == step || marker.starts_with(&format!("{step}/")))
        };
        match live.annotation(keys::STEP) {
            Some(marker) if marker == self.marker => true,
            Some(marker) if is_of_step(marker) => {
                outcome(live) == Some(HealthStatus::Healthy) || !(has_failed || self.has_changed)
            }
            Some(_) => false,
            None => self.rendered.is_some_and(|it| it.is_first_attempt || !has_failed),
        }
    }

    /// Succeeds once the Job or Pod has. `verdict` is on `live`, and names the cause of any trouble.
    pub(crate) fn check_complete(&self, live: Option<&Object>, verdict: &Verdict) -> Result<()> {
        let target = self.object.reference();
        let (reason, subject) = match self.hook {
            Some(point) => (Reason::HookFailed, format!("the {point} hook {target}")),
            None => (Reason::StepFailed, target.to_string()),
        };
        match live.and_then(outcome) {
            Some(HealthStatus::Healthy) => Ok(()),
            Some(_) => {
                Err(ReconcileError::Refused(reason.because(format!("{subject} failed: {}", verdict.message))))
            }
            None if live.is_none() && self.is_done_by(None) => Ok(()),
            None => Err(ReconcileError::waiting(format!("waiting for {subject}: {}", verdict.message))),
        }
    }
}

/// Healthy or Degraded once a Job or a Pod has ended.
fn outcome(live: &Object) -> Option<HealthStatus> {
    let has_ended = !live.is("", "Pod") || matches!(live.text("/status/phase"), "Succeeded" | "Failed");
    let status = health::judge(live, &[]).status;
    (has_ended && matches!(status, HealthStatus::Healthy | HealthStatus::Degraded)).then_some(status)
}

/// The retries of a `run-job` step, if `error` says that its Job has failed, and not a request about it.
pub(crate) fn job_retries(stage: &Stage, error: &ReconcileError) -> Option<u32> {
    match (stage, error) {
        (
            Stage::Step(_, Step { action: StepAction::RunJob { retries, .. }, .. }),
            ReconcileError::Refused(problem),
        ) if problem.reason == Reason::StepFailed => Some(*retries),
        _ => None,
    }
}

/// The end of a `wait-until-healthy` step. A Job that has failed will never be healthy.
pub(crate) fn check_healthy(target: &ObjectRef, verdict: &Verdict) -> Result<()> {
    match verdict.status {
        HealthStatus::Healthy => Ok(()),
        HealthStatus::Degraded if (target.group(), target.kind.as_str()) == ("batch", "Job") => {
            Err(ReconcileError::Refused(
                Reason::StepFailed.because(format!("{target} failed: {}", verdict.message)),
            ))
        }
        _ => Err(ReconcileError::waiting(format!("waiting for {target}: {}", verdict.message))),
    }
}

/// The write that runs a patch step; none if the step has taken effect.
pub(crate) fn patch_once(
    target: &ObjectRef,
    live: Option<&Object>,
    patch: &Value,
    marker: &str,
    revision: &Revision,
    owner: &Owner,
) -> Result<Option<Write>> {
    let failed = |cause: &str| {
        ReconcileError::Refused(Reason::StepFailed.because(format!("cannot patch {target}: {cause}")))
    };
    let live = live.ok_or_else(|| failed("it does not exist"))?;
    if let claim @ (Claim::Another(_) | Claim::UnknownRevision(_)) =
        owner.claim_on(live, Some(&revision.mark()))
        && !revision.may_adopt(live)
    {
        return Err(ReconcileError::Refused(adoption::conflict(live, &claim)));
    }
    step_patch::once(patch, live, marker).map_err(|cause| failed(&cause))
}

/// What must exist for a delete hook to run: its namespace, and the ServiceAccount of its pods.
pub(crate) fn prerequisites(hook: &Object) -> Vec<ObjectRef> {
    let pod = if hook.is("", "Pod") { hook.at("/spec") } else { hook.at("/spec/template/spec") };
    let account = pod["serviceAccountName"].as_str().filter(|name| !["", "default"].contains(name));
    let namespace = Some(hook.namespace()).filter(|name| !name.is_empty());
    let namespace = namespace.map(|name| ObjectRef::new("v1", "Namespace", "", name));
    let account = account.map(|name| ObjectRef::new("v1", "ServiceAccount", hook.namespace(), name));
    namespace.into_iter().chain(account).collect()
}

/// Names the step in the problem of its failure.
pub(crate) fn blame_step(number: usize, problem: &Problem) -> Problem {
    Reason::StepFailed.because(format!("upgrade step {number}: {problem}"))
}
