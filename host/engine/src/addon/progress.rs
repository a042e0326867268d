//! Transitions of `status.progress`: retries, deadlines, rollbacks, and the phase that follows from them.
//!
//! Each function is a transition of the status alone, so a host that restarts continues where it was.

use std::time::Duration;

use davit_api::{
    Activity, AddonSpec, AddonStatus, Interval, JobOutcome, OnUpgradeFailure, Phase, Problem, Progress,
    Reason,
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::addon::revision::{PreexistingObject, Purpose, Revision};
use crate::time::after;

/// How long after a failed install it is tried again from the start.
const REINSTALL_AFTER: Duration = Duration::from_mins(15);

pub(crate) fn activity(status: &AddonStatus) -> Option<Activity> {
    status.progress.as_ref().map(|progress| progress.activity)
}

/// How many stages have run. Once the revision has been healthy, this exceeds any number of stages.
pub(crate) fn stages_done(status: &AddonStatus) -> usize {
    status.progress.as_ref().map_or(usize::MAX, |progress| progress.stages_done.try_into().unwrap_or(0))
}

/// Starts on a revision that has just been stored, by this host or by one that died.
pub(crate) fn begin(status: &mut AddonStatus, revision: &Revision) {
    status.revisions.applied = Some(revision.number);
    status.revisions.healthy = revision.healthy_before;
    status.revisions.failed = match revision.purpose {
        Purpose::Rollback { rejected, .. } => Some(rejected),
        _ => None,
    };
    status.version.clone_from(&revision.version_before);
    status
        .kept_objects
        .retain(|kept| !revision.written_objects().any(|object| object.reference().to_string() == *kept));
    start(status, Activity::Applying);
}

pub(crate) fn start(status: &mut AddonStatus, activity: Activity) {
    status.retry_count = 0;
    status.jobs.retain(|_, outcome| *outcome != JobOutcome::Failed);
    status.progress = Some(Progress { activity, ..Progress::default() });
}

/// Gives the applied revision a fresh budget of retries and time.
pub(crate) fn try_again(status: &mut AddonStatus) {
    let Some(Progress { activity, stages_done, attempt, job_failures, .. }) = status.progress else { return };
    let (activity, stages_done) = match activity {
        Activity::Withdrawing | Activity::Withdrawn => (Activity::Applying, 0),
        Activity::Halted => (Activity::Applying, stages_done),
        other => (other, stages_done),
    };
    start(status, activity);
    let attempt = attempt.saturating_add(1);
    status.progress = Some(Progress { activity, stages_done, attempt, job_failures, ..Progress::default() });
    status.revisions.failed.take_if(|failed| Some(*failed) == status.revisions.applied);
}

/// Ends a backoff that is over. Returns when it will be, if it is not.
pub(crate) fn resume(status: &mut AddonStatus, now: Timestamp) -> Option<Timestamp> {
    let progress = status.progress.as_mut()?;
    match progress.retry_at.as_ref()?.0 {
        due if due > now => return Some(due),
        _ if progress.activity == Activity::Withdrawn => try_again(status),
        _ => (progress.retry_at, progress.failure) = (None, None),
    }
    None
}

pub(crate) fn finish_stage(status: &mut AddonStatus) {
    let Some(progress) = &mut status.progress else { return };
    progress.stages_done = progress.stages_done.saturating_add(1);
    (progress.deadline, progress.failure, progress.job_failures) = (None, None, 0);
}

/// Records that all stages have run, those of a removal too.
pub(crate) fn finish_applying(status: &mut AddonStatus) {
    if let Some(progress) =
        status.progress.as_mut().filter(|progress| progress.activity == Activity::Applying)
    {
        progress.activity = Activity::Checking;
    }
    status.retry_count = 0;
}

/// Records an error in a stage: a retry follows, or when none is left, the end of the attempt.
pub(crate) fn fail(
    status: &mut AddonStatus,
    revision: &Revision,
    spec: &AddonSpec,
    problem: Problem,
    now: Timestamp,
) {
    // A removal, or a revision that was found already applied, is retried without limit.
    if activity(status) != Some(Activity::Applying) || status.retry_count < spec.retry.limit() {
        return retry_later(status, spec, problem, now);
    }
    give_up(status, revision, problem);
}

/// Records that the Job of a `run-job` step has failed. The step's own `retries` count, and not the spec's.
pub(crate) fn fail_job(
    status: &mut AddonStatus,
    revision: &Revision,
    spec: &AddonSpec,
    retries: u32,
    mut problem: Problem,
    now: Timestamp,
) {
    let Some(progress) = &mut status.progress else { return };
    // The count is in each Job's marker, so `davit retry` does not reset it. It starts another round of runs.
    let runs = i64::from(retries) + 1;
    let run = i64::from(progress.job_failures) % runs + 1;
    progress.job_failures = progress.job_failures.saturating_add(1);
    if retries > 0 {
        problem.message += &format!(" (run {run} of {runs})");
    }
    if run == runs {
        give_up(status, revision, problem);
    } else if let Some(progress) = record_failure(status, problem) {
        progress.retry_at = Some(Time(after(now, spec.retry.delay(run.try_into().unwrap_or(i32::MAX)))));
    }
}

fn give_up(status: &mut AddonStatus, revision: &Revision, problem: Problem) {
    let Some(progress) = record_failure(status, problem) else { return };
    // A withdrawn install starts again from its first stage, which would repeat the steps of an adoption.
    // And what an Addon had installed before is running, so it must go on being repaired.
    let withdraws = revision.purpose == Purpose::Install
        && revision.adoption.is_none()
        && !revision.found.iter().any(PreexistingObject::had_owner);
    progress.activity = if withdraws { Activity::Withdrawing } else { Activity::Halted };
    status.revisions.failed.get_or_insert(revision.number);
}

/// Records an error in a stage and schedules a retry, whatever the retry limit.
pub(crate) fn retry_later(status: &mut AddonStatus, spec: &AddonSpec, problem: Problem, now: Timestamp) {
    status.retry_count = status.retry_count.saturating_add(1);
    let retry_at = after(now, spec.retry.delay(status.retry_count));
    if let Some(progress) = record_failure(status, problem) {
        progress.retry_at = Some(Time(retry_at));
    }
}

fn record_failure(status: &mut AddonStatus, problem: Problem) -> Option<&mut Progress> {
    let progress = status.progress.as_mut()?;
    // The next attempt creates a failed Job again.
    if matches!(problem.reason, Reason::HookFailed | Reason::StepFailed) {
        progress.attempt = progress.attempt.saturating_add(1);
    }
    (progress.deadline, progress.failure) = (None, Some(problem));
    Some(progress)
}

/// Records that nothing is left of a failed install.
pub(crate) fn finish_withdrawing(status: &mut AddonStatus, now: Timestamp) {
    let Some(progress) = &mut status.progress else { return };
    progress.activity = Activity::Withdrawn;
    progress.retry_at = Some(Time(after(now, REINSTALL_AFTER)));
    status.jobs.clear();
}

/// Records that the revision waits for `awaited`. Returns the deadline, until that has passed.
pub(crate) fn wait(
    status: &mut AddonStatus,
    spec: &AddonSpec,
    ready_pods: i64,
    awaited: &str,
    now: Timestamp,
) -> Option<Timestamp> {
    let progress = status.progress.as_mut()?;
    if ready_pods > progress.ready_pods {
        (progress.ready_pods, progress.deadline, progress.failure) = (ready_pods, None, None);
    }
    let deadline = progress.deadline.get_or_insert_with(|| Time(after(now, spec.timeout()))).0;
    if now < deadline && progress.failure.is_none() {
        return Some(deadline);
    }
    let message = format!("no progress for {}: {awaited}", Interval(spec.timeout()));
    progress.failure = Some(Reason::TimedOut.because(message));
    status.revisions.failed = status.revisions.failed.or(status.revisions.applied);
    None
}

/// Clears the deadline, so that time in which Davit cannot see or act does not count toward the timeout.
pub(crate) fn reset_deadline(status: &mut AddonStatus) {
    if let Some(progress) = status.progress.as_mut().filter(|progress| progress.failure.is_none()) {
        progress.deadline = None;
    }
}

/// Gives the wait under way its whole timeout from `since`, the end of the last time that Davit could not see.
pub(crate) fn discount_outage(status: &mut AddonStatus, spec: &AddonSpec, since: Timestamp) {
    if let Some(Progress { deadline: Some(deadline), failure: None, .. }) = &mut status.progress {
        deadline.0 = deadline.0.max(after(since, spec.timeout()));
    }
}

pub(crate) fn succeed(status: &mut AddonStatus, revision: &Revision) {
    status.progress = None;
    status.retry_count = 0;
    status.version.clone_from(&revision.render.context.version);
    status.revisions.healthy = Some(revision.number);
    status.revisions.failed.take_if(|failed| *failed == revision.number);
}

/// Why the applied revision has failed for good, if it has.
pub(crate) fn final_failure(status: &AddonStatus) -> Option<Problem> {
    let progress = status.progress.as_ref()?;
    let will_retry = progress.retry_at.is_some() && progress.activity != Activity::Withdrawn;
    if will_retry { None } else { progress.failure.clone() }
}

/// The revision to return to, and why. A rollback is never rolled back, so the two cannot alternate.
pub(crate) fn rollback_due(
    status: &AddonStatus,
    revision: &Revision,
    spec: &AddonSpec,
) -> Option<(i64, Problem)> {
    let wanted = revision.purpose == Purpose::Upgrade
        && spec.on_upgrade_failure == OnUpgradeFailure::Rollback
        && activity(status) != Some(Activity::Confirming);
    if wanted { status.revisions.healthy.zip(final_failure(status)) } else { None }
}

/// The revision that was made from the current spec, if it was rolled back.
pub(crate) fn rejected(status: &AddonStatus) -> Option<i64> {
    status.revisions.failed.filter(|failed| Some(*failed) != status.revisions.applied)
}

/// The phase of an Addon that is not being removed. `purpose` is its applied revision's.
pub(crate) fn phase(status: &AddonStatus, purpose: Option<&Purpose>, degraded: bool) -> Phase {
    let Some(purpose) = purpose else { return Phase::Pending };
    match activity(status) {
        None if degraded => Phase::Failed,
        None => Phase::Running,
        Some(Activity::Removing) => Phase::Terminating,
        Some(Activity::Withdrawing) => Phase::Reinitializing,
        Some(Activity::Halted | Activity::Withdrawn) => Phase::Failed,
        Some(_) if final_failure(status).is_some() => Phase::Failed,
        Some(Activity::Checking | Activity::Confirming) => Phase::Checking,
        Some(Activity::Applying) if *purpose != Purpose::Install => Phase::Upgrading,
        Some(Activity::Applying) if status.retry_count > 0 => Phase::Reinitializing,
        Some(Activity::Applying) => Phase::Initializing,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::revision_after;

    fn at(seconds: i64) -> Timestamp {
        Timestamp::from_second(seconds).unwrap()
    }

    fn started(upgrade: bool) -> (AddonStatus, Revision) {
        let mut status = AddonStatus::default();
        let mut revision = revision_after(None, &status, Vec::new());
        if upgrade {
            succeed(&mut status, &revision);
            revision = revision_after(Some(&revision), &status, Vec::new());
        }
        begin(&mut status, &revision);
        (status, revision)
    }

    #[test]
    fn an_install_is_retried_five_times_then_withdrawn_then_tried_again() {
        let (spec, (mut status, install)) = (AddonSpec::default(), started(false));
        let phase = |status: &AddonStatus| phase(status, Some(&install.purpose), false);
        let mut now = at(0);
        for due in [5, 15, 35, 75, 155] {
            fail(&mut status, &install, &spec, Reason::ApplyFailed.because("denied"), now);
            assert_eq!((resume(&mut status, now), phase(&status)), (Some(at(due)), Phase::Reinitializing));
            now = at(due);
            assert_eq!(resume(&mut status, now), None);
        }
        fail(&mut status, &install, &spec, Reason::ApplyFailed.because("denied"), now);
        assert_eq!(activity(&status), Some(Activity::Withdrawing));

        finish_withdrawing(&mut status, now);
        assert_eq!(
            (phase(&status), final_failure(&status).unwrap().message),
            (Phase::Failed, "denied".into())
        );
        assert_eq!(resume(&mut status, now), Some(at(155 + 900)));
        assert_eq!(resume(&mut status, at(155 + 900)), None);
        assert_eq!(
            (phase(&status), status.retry_count, status.revisions.failed),
            (Phase::Initializing, 0, None)
        );
    }

    #[test]
    fn the_deadline_moves_only_with_a_new_high_of_ready_pods() {
        let (mut spec, (mut status, upgrade)) = (AddonSpec::default(), started(true));
        assert_eq!(wait(&mut status, &spec, 0, "pods", at(0)), Some(at(300)));
        assert_eq!(wait(&mut status, &spec, 2, "pods", at(200)), Some(at(500)));
        assert_eq!(wait(&mut status, &spec, 1, "pods", at(300)), Some(at(500)));
        assert_eq!(rollback_due(&status, &upgrade, &spec), None);

        assert_eq!(wait(&mut status, &spec, 2, "pods", at(500)), None);
        assert_eq!(
            rollback_due(&status, &upgrade, &spec),
            Some((1, Reason::TimedOut.because("no progress for 5m: pods")))
        );
        spec.on_upgrade_failure = OnUpgradeFailure::Stay;
        assert_eq!(rollback_due(&status, &upgrade, &spec), None);
    }

    #[test]
    fn time_without_contact_fails_nothing() {
        let (spec, (mut status, _)) = (AddonSpec::default(), started(true));
        wait(&mut status, &spec, 0, "pods", at(0));
        reset_deadline(&mut status);
        assert_eq!(wait(&mut status, &spec, 0, "pods", at(9000)), Some(at(9300)));
    }
}
