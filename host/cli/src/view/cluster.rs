//! One TargetCluster in brief.

use davit_api::{MaintenanceWindow, TargetClusterStatus};
use davit_engine::k8s::Object;
use serde::Deserialize;

/// It leaves out `spec.values`, which may hold anything.
pub(crate) struct ClusterView {
    pub(crate) namespace: String,
    pub(crate) name: String,
    /// Each as `KEY=VALUE`.
    pub(crate) labels: Vec<String>,
    pub(crate) paused: bool,
    pub(crate) windows: Vec<MaintenanceWindow>,
    pub(crate) status: TargetClusterStatus,
}

impl ClusterView {
    pub(crate) fn of(cluster: &Object) -> Self {
        let labels = cluster.at("/metadata/labels").as_object().into_iter().flatten();
        Self {
            namespace: cluster.namespace().into(),
            name: cluster.name().into(),
            labels: labels
                .map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default()))
                .collect(),
            paused: cluster.at("/spec/pause") == true,
            windows: Vec::deserialize(cluster.at("/spec/windows")).unwrap_or_default(),
            status: cluster.status(),
        }
    }
}
