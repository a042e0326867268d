//! Decides which workloads count for a TargetCluster, and which of them have not rolled out yet.

use std::collections::BTreeSet;

use davit_api::{
    AddonSpec, AddonStatus, ConditionStatus, ConditionType, ManagementState, Phase, TargetCluster,
};

use crate::addon::observed::MAX_LISTED;
use crate::health::{self, HOST_COMPONENT, HealthStatus};
use crate::k8s::{Object, ObjectRef};

/// The plural and kind of each workload in the group `apps`.
const WORKLOADS: [(&str, &str); 3] =
    [("deployments", "Deployment"), ("statefulsets", "StatefulSet"), ("daemonsets", "DaemonSet")];

/// The result of reading a cluster's workloads.
#[derive(Debug)]
pub enum WorkloadCheck {
    /// They were all read.
    Read(WorkloadSummary),
    /// The cluster does not answer, which its `Reachable` condition explains.
    Unreachable,
    /// They cannot be read, for this cause.
    Error(String),
}

/// Collects whether the workloads and Addons added to it are up to date.
#[derive(Debug, Default)]
pub struct WorkloadSummary {
    pub(super) has_workloads: bool,
    /// The workloads and Addons that are not up to date. Pod counts are left out, so that a rollout's
    /// progress causes no status writes.
    pub(super) outdated: BTreeSet<String>,
}

impl WorkloadSummary {
    /// Returns an Addon's workloads. The Addon itself counts as outdated until it has applied its current
    /// spec, and while one of its objects is unhealthy if it may have more workloads than it lists.
    pub fn add_addon(&mut self, addon: &Object) -> Vec<ObjectRef> {
        let status: AddonStatus = addon.status();
        if addon.is_terminating() || status.phase == Some(Phase::Removed) {
            return Vec::new();
        }
        let is_installed = status.revisions.healthy.is_some();
        let is_applied = status.observed_generation == addon.generation()
            && (status.phase == Some(Phase::Running) || status.phase == Some(Phase::Failed) && is_installed);
        let is_unmanaged = |spec: AddonSpec| spec.management_state == ManagementState::Unmanaged;
        // A list that was cut has the workloads first.
        let may_have_more =
            status.related_objects.iter().filter(|it| it.group == "apps").count() >= MAX_LISTED;
        let may_lag = !is_applied || (may_have_more && has_unhealthy_object(&status));
        if may_lag && !addon.spec().is_ok_and(is_unmanaged) {
            self.outdated.insert(format!("Addon {}", addon.name()));
        }
        let in_apps =
            status.related_objects.iter().filter(|it| it.group == "apps" && !it.namespace.is_empty());
        let workloads = in_apps.filter_map(|related| {
            let (_, kind) = WORKLOADS.iter().find(|(plural, _)| related.resource == *plural)?;
            Some(ObjectRef::new("apps/v1", kind, &related.namespace, &related.name))
        });
        workloads.collect()
    }

    /// `live` is none for a workload that should exist and does not.
    pub fn add_workload(&mut self, target: &ObjectRef, live: Option<Object>) {
        self.has_workloads = true;
        let has_rolled_out = live.is_some_and(|mut live| {
            // A paused Deployment is judged by its replicas too: `spec.paused` does not say how far its
            // rollout came.
            live.remove(&["spec", "paused"]);
            health::judge(&live, &[]).status == HealthStatus::Healthy
        });
        if !has_rolled_out {
            self.outdated.insert(target.to_string());
        }
    }
}

/// Unlike the Addon's own Degraded condition, that of the host's component changes without a delay.
fn has_unhealthy_object(status: &AddonStatus) -> bool {
    status.components.iter().any(|it| {
        it.component == HOST_COMPONENT
            && matches!(it.kind, ConditionType::Degraded | ConditionType::Progressing)
            && it.status == ConditionStatus::True
    })
}

/// The namespace of the hub whose workloads are judged. None to judge the workloads of the cluster's Addons.
pub fn control_plane_namespace<'a>(
    cluster: &'a TargetCluster,
    host_namespace: &str,
) -> Result<Option<&'a str>, String> {
    let own = cluster.metadata.namespace.as_deref().unwrap_or_default();
    match cluster.spec.control_plane_namespace.as_str() {
        "" => Ok(None),
        wanted if wanted == own || own == host_namespace => Ok(Some(wanted)),
        _ => Err(format!(
            "outside the namespace {host_namespace}, spec.controlPlaneNamespace can only be {own}"
        )),
    }
}
