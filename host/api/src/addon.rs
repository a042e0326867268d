//! `Addon`: one installation of one plugin on one cluster.

mod status;

use std::time::Duration;

use kube_derive::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub use self::status::*;
use crate::schema::{OPTIONAL_DNS_LABEL, OPTIONAL_DNS_NAME, any_map};
use crate::{Backoff, Interval};

/// What to install, and where.
#[derive(CustomResource, Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "davit.dev",
    version = "v1alpha1",
    kind = "Addon",
    namespaced,
    status = "AddonStatus",
    category = "davit",
    doc = "One installation of one plugin on one cluster.",
    derive = "PartialEq",
    crates(kube_core = "::kube_core"),
    printcolumn = r#"{"name":"Plugin","type":"string","jsonPath":".spec.plugin"}"#,
    printcolumn = r#"{"name":"Cluster","type":"string","jsonPath":".spec.clusterName"}"#,
    printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.version"}"#,
    printcolumn = r#"{"name":"Phase","type":"string","jsonPath":".status.phase"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.reason"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = ["plugin", "clusterName", "instanceName"].map(immutable)))]
pub struct AddonSpec {
    /// The plugin's name. Immutable.
    #[schemars(length(min = 1, max = 63), pattern(OPTIONAL_DNS_LABEL))]
    pub plugin: String,
    /// The addon's version. Empty: the plugin's default at first install, which is then held.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 128))]
    pub version: String,
    /// A TargetCluster in this namespace. Empty: the host's own cluster. Immutable.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 253), pattern(OPTIONAL_DNS_NAME))]
    pub cluster_name: String,
    /// The name that the plugin sees. Empty: the Addon's. Immutable.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 253), pattern(OPTIONAL_DNS_NAME))]
    pub instance_name: String,
    /// For objects that name no namespace; created if missing. Empty: the plugin's default, else the Addon's.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 63), pattern(OPTIONAL_DNS_LABEL))]
    pub target_namespace: String,
    /// The plugin's settings, merged over valuesFrom.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "any_map")]
    pub values: Map<String, Value>,
    /// Secrets and ConfigMaps of this namespace that hold values as YAML. Later ones win.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub values_from: Vec<ValuesSource>,
    /// Managed (the default); Unmanaged: hands off; Removed: uninstall, but keep the Addon.
    #[serde(default, skip_serializing_if = "is_default")]
    pub management_state: ManagementState,
    /// How long to wait without progress, 5m by default. It restarts when updated, ready pods reach a new high.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Interval>,
    /// How long a fault must last before it shows as Degraded, 2m by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub degraded_after: Option<Interval>,
    /// Use only this release of the plugin. Empty: the highest that offers the version.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 128))]
    pub plugin_version: String,
    /// Use only the plugin with this digest, as AddonPlugin shows it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(pattern("^(sha256:[0-9a-f]{64})?$"))]
    pub plugin_digest: String,
    /// Addons of this namespace that must be Ready before an install or upgrade, and are removed after this one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 253), pattern(OPTIONAL_DNS_NAME)))]
    pub depends_on: Vec<String>,
    /// A ServiceAccount of this namespace to act as. Required for the host's own cluster from any
    /// namespace but the host's.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 253), pattern(OPTIONAL_DNS_NAME))]
    pub service_account_name: String,
    /// How often and how soon a failed write is tried again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry: RetryPolicy,
    /// Rollback (the default): return to the last healthy revision. Stay: leave the failed one in place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_upgrade_failure: OnUpgradeFailure,
    /// Delete (the default): remove the objects with the Addon. Orphan: leave them running.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deletion_policy: DeletionPolicy,
    /// Take over objects that exist and belong to no other Addon.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopt: bool,
    /// Accept a render with no objects, which prunes everything.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_empty: bool,
    /// Fields that Davit sets when it creates an object, and then leaves to others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub ignore_fields: Vec<IgnoredFields>,
    /// Mirror the status to the config.openshift.io/v1 ClusterOperator of this name on the target cluster.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 253), pattern(OPTIONAL_DNS_NAME))]
    pub cluster_operator: String,
}

impl AddonSpec {
    /// `timeout`, or its default.
    pub fn timeout(&self) -> Duration {
        self.timeout.map_or(Duration::from_mins(5), |interval| interval.0)
    }

    /// `degradedAfter`, or its default.
    pub fn degraded_after(&self) -> Duration {
        self.degraded_after.map_or(Duration::from_mins(2), |interval| interval.0)
    }
}

/// The rule sits on the spec because one on the field would not see it being added or removed.
fn immutable(field: &str) -> Value {
    json!({
        "rule": format!("(has(self.{field}) ? self.{field} : '') == (has(oldSelf.{field}) ? oldSelf.{field} : '')"),
        "message": format!("{field} is immutable; create another object instead"),
    })
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A YAML map of values in a Secret or a ConfigMap.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ValuesSource {
    /// Secret or ConfigMap.
    pub kind: ValuesKind,
    /// Its name, in the Addon's namespace.
    #[schemars(length(min = 1, max = 253), pattern(OPTIONAL_DNS_NAME))]
    pub name: String,
    /// The key that holds the YAML, values.yaml by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// Go on without it if the object or the key is missing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
    /// Written by an AddonSet: the copy of the source that is read in its place.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 64))]
    pub snapshot: String,
}

/// The kinds that can hold values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the names are the values")]
pub enum ValuesKind {
    Secret,
    ConfigMap,
}

/// Whether Davit acts on an Addon.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the field describes the values")]
pub enum ManagementState {
    #[default]
    Managed,
    Unmanaged,
    Removed,
}

/// What follows a failed upgrade.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the field describes the values")]
pub enum OnUpgradeFailure {
    #[default]
    Rollback,
    Stay,
}

/// What becomes of the objects when their Addon is deleted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the field describes the values")]
pub enum DeletionPolicy {
    #[default]
    Delete,
    Orphan,
}

/// Retries with a delay that doubles each time.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RetryPolicy {
    /// Retries after the first try, 5 by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1000))]
    pub limit: Option<i32>,
    /// The first delay, 5s by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backoff: Option<Interval>,
    /// The longest delay, 5m by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_backoff: Option<Interval>,
}

impl RetryPolicy {
    /// `limit`, or its default.
    pub fn limit(&self) -> i32 {
        self.limit.unwrap_or(5)
    }

    /// The delay before retry number `retry`, counted from 1. It is never under a second.
    pub fn delay(&self, retry: i32) -> Duration {
        let first = self.backoff.map_or(Duration::from_secs(5), |interval| interval.0);
        let max = self.max_backoff.map_or(Duration::from_mins(5), |interval| interval.0);
        let earlier_failures = retry.saturating_sub(1).try_into().unwrap_or(0);
        Backoff { first, max }.delay(earlier_failures).max(Duration::from_secs(1))
    }
}

/// Some fields of some objects.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IgnoredFields {
    /// Only objects of this kind. Empty: any.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kind: String,
    /// Only objects of this name. Empty: any.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// JSON pointers, such as /spec/replicas. A `*` stands for every item or key.
    #[schemars(length(min = 1, max = 64), inner(pattern("^/.+")))]
    pub paths: Vec<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_back_off_from_five_seconds_to_five_minutes() {
        let delays = [1, 2, 3, 6, 7, i32::MAX].map(|retry| RetryPolicy::default().delay(retry).as_secs());
        assert_eq!(delays, [5, 10, 20, 160, 300, 300]);
    }
}
