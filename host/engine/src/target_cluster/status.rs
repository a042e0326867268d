//! The `ResourcesUpToDate` condition with its event, and the `WindowsValid` condition.

use davit_api::{Condition, ConditionStatus, Reason, TargetCluster, TargetClusterStatus};
use jiff::Timestamp;

use super::machine::{WorkloadCheck, WorkloadSummary};
use crate::batch::windows;
use crate::ports::Event;
use crate::text::join_first;

/// The status to write, and the event to send once it is written. None if the stored status is the same.
pub fn next_status(
    cluster: &TargetCluster,
    check: &WorkloadCheck,
    host_version: &str,
    now: Timestamp,
) -> Option<(TargetClusterStatus, Option<Event>)> {
    use ConditionStatus::{False, True, Unknown};
    let (status, reason, message) = match check {
        WorkloadCheck::Read(WorkloadSummary { outdated, .. }) if !outdated.is_empty() => {
            (False, Reason::UpdateInProgress, format!("waiting for {}", join_first(outdated, ", ")))
        }
        WorkloadCheck::Read(WorkloadSummary { has_workloads: false, .. }) => {
            (False, Reason::NoWorkloads, "there are no workloads yet".into())
        }
        WorkloadCheck::Read(_) => (True, Reason::UpToDate, "all workloads are up to date".into()),
        WorkloadCheck::Unreachable => {
            (Unknown, Reason::ClusterUnreachable, "the cluster does not answer".into())
        }
        WorkloadCheck::Error(cause) => (Unknown, Reason::ReconcilingError, cause.clone()),
    };
    let event = (reason == Reason::ReconcilingError).then(|| Event::warning(reason, &message));
    let old = cluster.status.clone().unwrap_or_default();
    let mut new = TargetClusterStatus { host_version: host_version.into(), ..old.clone() };
    let condition = Condition::new(TargetCluster::RESOURCES_UP_TO_DATE, status, reason, message, now);
    new.set_condition(condition.with_generation(cluster.metadata.generation));
    match windows::check(&cluster.spec.windows, now) {
        Ok(()) => new.conditions.retain(|it| it.kind != TargetCluster::WINDOWS_VALID),
        Err(cause) => {
            let invalid =
                Condition::new(TargetCluster::WINDOWS_VALID, False, Reason::InvalidSpec, cause, now);
            new.set_condition(invalid.with_generation(cluster.metadata.generation));
        }
    }
    (new != old).then_some((new, event))
}

/// Whether `new` has the stored reason and generation, so that writing it can be delayed.
pub fn has_same_reason(cluster: &TargetCluster, new: &TargetClusterStatus) -> bool {
    let reason_and_generation = |status: &TargetClusterStatus| {
        let condition = status.condition(TargetCluster::RESOURCES_UP_TO_DATE)?;
        Some((condition.reason.clone(), condition.observed_generation))
    };
    cluster.status.as_ref().and_then(reason_and_generation) == reason_and_generation(new)
}
