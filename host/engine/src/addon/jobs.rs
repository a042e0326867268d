//! Records the outcome of rendered Jobs in the status, so that one which finished and was deleted is not run
//! again.

use std::collections::BTreeSet;

use davit_api::{AddonStatus, JobOutcome};

use crate::digest::digest;
use crate::health::{self, HealthStatus, Verdict};
use crate::k8s::Object;
use crate::render::manifest::options::deletes_itself;

/// The Job's key in `status.jobs`; none for other kinds. The key covers the spec, so a changed Job runs
/// again.
pub(super) fn key(rendered: &Object) -> Option<String> {
    let content = || digest(&(rendered.namespace(), rendered.at("/spec")));
    rendered.is("batch", "Job").then(|| format!("{}.{}", rendered.name(), &content()[..8]))
}

/// Notes how the Job that `rendered` describes is doing.
pub(crate) fn record(status: &mut AddonStatus, rendered: &Object, health: HealthStatus) {
    let outcome = match health {
        HealthStatus::Healthy => JobOutcome::Succeeded,
        HealthStatus::Degraded => JobOutcome::Failed,
        _ => JobOutcome::Started,
    };
    status.jobs.extend(key(rendered).map(|key| (key, outcome)));
}

/// Notes how the `live` Job is doing. One with a short TTL may show its outcome only while it is deleted.
pub(crate) fn record_seen(status: &mut AddonStatus, rendered: &Object, live: &Object) {
    if rendered.is("batch", "Job") {
        let mut job = live.clone();
        job.remove(&["metadata", "deletionTimestamp"]);
        record(status, rendered, health::judge(&job, &[]).status);
    }
}

pub(crate) fn forget_all_but(status: &mut AddonStatus, rendered: &[Object]) {
    if status.jobs.is_empty() {
        return;
    }
    let keys: BTreeSet<_> = rendered.iter().filter_map(key).collect();
    status.jobs.retain(|key, _| keys.contains(key));
}

/// The verdict on an absent Job that must not be created again; none for anything else.
pub(crate) fn verdict_when_gone(status: &AddonStatus, rendered: &Object) -> Option<Verdict> {
    let (status, message) = match status.jobs.get(&key(rendered)?)? {
        JobOutcome::Succeeded => (HealthStatus::Healthy, "it completed and was removed"),
        JobOutcome::Started if deletes_itself(rendered) => {
            (HealthStatus::Healthy, "it finished unseen and its TTL removed it")
        }
        JobOutcome::Failed if deletes_itself(rendered) => {
            (HealthStatus::Degraded, "it failed and its TTL removed it")
        }
        JobOutcome::Started | JobOutcome::Failed => return None,
    };
    Some(Verdict { status, message: message.into() })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    #[test]
    fn a_failure_counts_even_if_the_job_is_first_seen_being_deleted() {
        let failed = json!({"conditions": [{"type": "Failed", "status": "True"}]});
        let job = json!({"metadata": {"deletionTimestamp": "now"}, "spec": {"ttlSecondsAfterFinished": 0}, "status": failed});
        let (job, mut status) = (object("batch/v1/Job/j", job), AddonStatus::default());
        record_seen(&mut status, &job, &job);
        assert_eq!(verdict_when_gone(&status, &job).unwrap().status, HealthStatus::Degraded);
    }

    #[test]
    fn a_job_that_removed_itself_keeps_its_verdict_until_its_content_changes() {
        let job =
            |image| object("batch/v1/Job/j", json!({"spec": {"ttlSecondsAfterFinished": 0, "image": image}}));
        let mut status = AddonStatus::default();
        assert_eq!(verdict_when_gone(&status, &job("a")), None);
        record(&mut status, &job("a"), HealthStatus::Degraded);
        assert_eq!(verdict_when_gone(&status, &job("a")).unwrap().status, HealthStatus::Degraded);
        assert_eq!(verdict_when_gone(&status, &job("b")), None);
    }
}
