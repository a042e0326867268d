//! `TargetCluster`: a cluster that Addons can be installed on.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube_derive::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::schema::{OPTIONAL_DNS_LABEL, OPTIONAL_DNS_NAME, any_map};
use crate::{Condition, Interval};

/// How to reach the cluster, what is particular to it, and when it may be changed.
#[derive(CustomResource, Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "davit.dev",
    version = "v1alpha1",
    kind = "TargetCluster",
    namespaced,
    status = "TargetClusterStatus",
    category = "davit",
    doc = "A cluster that Addons of this namespace can be installed on.",
    derive = "PartialEq",
    crates(kube_core = "::kube_core"),
    printcolumn = r#"{"name":"Reachable","type":"string","jsonPath":".status.conditions[?(@.type==\"Reachable\")].status"}"#,
    printcolumn = r#"{"name":"Up-To-Date","type":"string","jsonPath":".status.conditions[?(@.type==\"ResourcesUpToDate\")].status"}"#,
    printcolumn = r#"{"name":"Kubernetes","type":"string","jsonPath":".status.kubernetesVersion"}"#,
    printcolumn = r#"{"name":"Paused","type":"boolean","jsonPath":".spec.pause"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct TargetClusterSpec {
    /// A Secret in this namespace that holds a kubeconfig. The kubeconfig may not use an exec command, an
    /// auth provider, a file path or a proxy.
    pub kubeconfig_secret_ref: SecretKeyRef,
    /// The name of a credential command in Davit's configuration. It is used instead of the kubeconfig's
    /// user.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub credential_command: String,
    /// The name of a proxy in Davit's configuration, through which the cluster is reached. Without one, Davit
    /// follows HTTPS_PROXY and NO_PROXY in its own environment.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 253))]
    pub proxy: String,
    /// If true, Davit makes no writes to the cluster.
    #[serde(default)]
    pub pause: bool,
    /// A namespace on the cluster where Davit runs. If set, the ResourcesUpToDate condition reports on the
    /// workloads in that namespace instead of those of this cluster's Addons. A TargetCluster outside Davit's
    /// namespace can name only its own namespace.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 63), pattern(OPTIONAL_DNS_LABEL))]
    pub control_plane_namespace: String,
    /// Facts about the cluster, in any form. An AddonSet refers to them as ${cluster.values.PATH}.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "any_map")]
    pub values: Map<String, Value>,
    /// When an upgrade may start on the cluster: while no Deny window is open, and, if there are Allow
    /// windows, one of those is. First installs, repairs, rollbacks and rotated Secrets do not wait.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub windows: Vec<MaintenanceWindow>,
}

/// A period that recurs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MaintenanceWindow {
    /// Allow or Deny.
    pub kind: WindowKind,
    /// When the window opens, in the five fields of cron, such as "0 2 * * 6".
    #[schemars(length(min = 1, max = 256))]
    pub schedule: String,
    /// How long it stays open.
    pub duration: Interval,
    /// The time zone of the schedule, such as Europe/Berlin. The default is UTC.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 64))]
    pub time_zone: String,
}

/// Whether upgrades may start while a window is open.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the names are the values")]
pub enum WindowKind {
    Allow,
    Deny,
}

impl TargetCluster {
    /// The condition that says whether the cluster's API server responds.
    pub const REACHABLE: &str = "Reachable";
    /// The condition that says whether all of the cluster's workloads have rolled out.
    pub const RESOURCES_UP_TO_DATE: &str = "ResourcesUpToDate";
    /// The condition that is present, and False, while one of `spec.windows` cannot be read.
    pub const WINDOWS_VALID: &str = "WindowsValid";
    /// The condition that is present, and False, while the cluster's Kubernetes is too old.
    pub const VERSION_SUPPORTED: &str = "VersionSupported";
    /// The condition that is present, and False, while the cluster needs more memory than the host gives it.
    pub const WITHIN_MEMORY_LIMIT: &str = "WithinMemoryLimit";
}

/// One key of a Secret.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SecretKeyRef {
    /// The Secret's name.
    #[schemars(length(min = 1, max = 253), pattern(OPTIONAL_DNS_NAME))]
    pub name: String,
    /// The key that holds the kubeconfig. Defaults to the first of value, value.yaml and kubeconfig that the
    /// Secret has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

/// The state of a TargetCluster.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TargetClusterStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The API server's version at the last contact.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kubernetes_version: String,
    /// The UID of the cluster's kube-system namespace. It changes when the cluster is recreated.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cluster_uid: String,
    /// When the cluster last responded. It is set only while the cluster is unreachable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_contact: Option<Time>,
    /// The version of Davit that last computed the ResourcesUpToDate condition.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub host_version: String,
    /// Reachable says whether the API server responds. ResourcesUpToDate says whether the cluster's workloads
    /// have rolled out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl TargetClusterStatus {
    /// The condition of this type.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }

    /// Adds `condition`, or replaces the one of the same type. `lastTransitionTime` is kept if the status is
    /// unchanged.
    pub fn set_condition(&mut self, condition: Condition) {
        let condition = condition.keep_transition_time(&self.conditions);
        self.conditions.retain(|old| old.kind != condition.kind);
        self.conditions.push(condition);
        self.conditions.sort_by(|a, b| a.kind.cmp(&b.kind));
    }
}
