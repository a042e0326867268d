//! `Addon`: one installation of one plugin on one cluster.

mod status;

use std::time::Duration;

use kube_derive::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub use self::status::*;
use crate::schema::{OPTIONAL_DNS_LABEL, OPTIONAL_DNS_NAME, any_map, is_default};
use crate::{Backoff, ImageRule, Interval, Patch, RegistryRule};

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
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = ["plugin", "clusterName", "instanceName"].map(immutable)))]
pub struct AddonSpec {
    /// The plugin's name. Immutable.
    #[schemars(length(min = 1, max = 63), pattern(OPTIONAL_DNS_NAME))]
    pub plugin: String,
    /// The version of the addon to install. If empty, the first install uses the plugin's default version,
    /// and the Addon then stays on that version.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 128))]
    pub version: String,
    /// The TargetCluster to install on, in this namespace. If empty, the cluster where Davit runs. Immutable.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 253), pattern(OPTIONAL_DNS_NAME))]
    pub cluster_name: String,
    /// The instance name that is passed to the plugin, like a Helm release name. Defaults to the Addon's
    /// name. Immutable.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 253), pattern(OPTIONAL_DNS_NAME))]
    pub instance_name: String,
    /// The namespace for rendered objects that specify none. It is created if it is missing. Defaults to the
    /// plugin's default namespace, or else to the Addon's namespace.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 63), pattern(OPTIONAL_DNS_LABEL))]
    pub target_namespace: String,
    /// Values that configure the addon. They are merged over those from valuesFrom.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "any_map")]
    pub values: Map<String, Value>,
    /// Secrets and ConfigMaps in this namespace that hold values as YAML. Later entries override earlier
    /// ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub values_from: Vec<ValuesSource>,
    /// Patches for what the plugin renders, hooks and the objects of upgrade steps included. They are applied
    /// in order, and changing one is an upgrade.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub patches: Vec<Patch>,
    /// Changes the names, tags or digests of containers' images, in order and after the patches.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub images: Vec<ImageRule>,
    /// Moves containers' images to mirrors, after the rules of images. The longest matching prefix applies,
    /// and of equal ones the last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub image_registries: Vec<RegistryRule>,
    /// Managed (the default): install and maintain the addon. Unmanaged: leave its objects as they are.
    /// Removed: uninstall it, but keep the Addon.
    #[serde(default, skip_serializing_if = "is_default")]
    pub management_state: ManagementState,
    /// How long to wait without progress before failing, 5m by default. The timer resets whenever one more
    /// updated pod becomes ready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout: Option<Interval>,
    /// How long a fault must last before the Degraded condition becomes True, 2m by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub degraded_after: Option<Interval>,
    /// Says in CEL when objects of a kind are healthy. These checks replace the plugin's verdicts and the
    /// built-in ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub health_checks: Vec<HealthCheck>,
    /// Pins the version of the plugin itself. If empty, Davit uses the highest loaded plugin version that
    /// offers the addon's version.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 128))]
    pub plugin_version: String,
    /// Pins the plugin by its digest, which the AddonPlugin's status shows.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(pattern("^(sha256:[0-9a-f]{64})?$"))]
    pub plugin_digest: String,
    /// Addons in this namespace that must be Ready before this one is installed or upgraded. They are not
    /// removed until this one has been.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(min = 1, max = 253), pattern(OPTIONAL_DNS_NAME)))]
    pub depends_on: Vec<String>,
    /// A ServiceAccount in this namespace for Davit to impersonate. Required to install on the cluster where
    /// Davit runs, unless the Addon is in Davit's own namespace.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 253), pattern(OPTIONAL_DNS_NAME))]
    pub service_account_name: String,
    /// How many times, and after what delay, a failed write is retried.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry: RetryPolicy,
    /// What to do when an upgrade fails. Rollback (the default): return to the last healthy revision. Stay:
    /// leave the failed revision in place.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_upgrade_failure: OnUpgradeFailure,
    /// What happens to the addon's objects when the Addon is deleted. Delete (the default): they are deleted
    /// too. Orphan: they are left running.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deletion_policy: DeletionPolicy,
    /// If true, Davit adopts rendered objects that already exist and belong to no other Addon.
    #[serde(default, skip_serializing_if = "is_default")]
    pub adopt: bool,
    /// What to do with a chart's crds/ folder. Apply (the default): create its CRDs, and update those that the
    /// same chart applied at no higher version. CreateOnly: never update them. Skip: leave the folder out. To
    /// take over CRDs that someone else installed, set both Apply and adopt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crds: Option<CrdPolicy>,
    /// If true, the plugin may render no objects at all, which prunes all of the addon's objects.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_empty: bool,
    /// Fields that Davit sets only when it creates an object. Later changes to them are not reverted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub ignore_fields: Vec<IgnoredFields>,
    /// The name of a config.openshift.io/v1 ClusterOperator on the target cluster, to which Davit copies the
    /// Addon's status.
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

/// A CEL rule that makes `field` immutable. It goes on the spec, because a rule on the field itself does not
/// run when the field is added or removed.
fn immutable(field: &str) -> Value {
    json!({
        "rule": format!("(has(self.{field}) ? self.{field} : '') == (has(oldSelf.{field}) ? oldSelf.{field} : '')"),
        "message": format!("{field} is immutable; create another object instead"),
    })
}

/// A YAML map of values, or one plain value, in a Secret or a ConfigMap.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ValuesSource {
    /// Secret or ConfigMap.
    pub kind: ValuesKind,
    /// The name of the Secret or ConfigMap, in the Addon's namespace.
    #[schemars(length(min = 1, max = 253), pattern(OPTIONAL_DNS_NAME))]
    pub name: String,
    /// The key that holds the YAML, values.yaml by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// If set, the key holds one plain text instead of YAML, which becomes the value at this path, such as
    /// provider.token. Write a dot within a name as `\.`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 1024))]
    pub target_path: String,
    /// If true, this source is skipped when the object or the key is missing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
    /// Set by an AddonSet: the ID of a stored copy of this source, which is read instead of the source.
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

/// What to do with a chart's crds/ folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the field describes the values")]
pub enum CrdPolicy {
    Apply,
    CreateOnly,
    Skip,
}

/// What to do when an upgrade fails.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the field describes the values")]
pub enum OnUpgradeFailure {
    #[default]
    Rollback,
    Stay,
}

/// What happens to the managed objects when the resource that manages them is deleted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the field describes the values")]
pub enum DeletionPolicy {
    #[default]
    Delete,
    Orphan,
}

/// Retries with exponential backoff: the delay doubles each time.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RetryPolicy {
    /// The number of retries after the first attempt, 5 by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1000))]
    pub limit: Option<i32>,
    /// The delay before the first retry, 5s by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backoff: Option<Interval>,
    /// The maximum delay between retries, 5m by default.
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

/// Selects the fields to ignore, and the objects in which to ignore them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IgnoredFields {
    /// Matches only objects of this kind. If empty, any kind.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kind: String,
    /// Matches only objects with this name. If empty, any name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// JSON pointers to the fields, such as /spec/replicas. A `*` matches every list item or map key.
    #[schemars(length(min = 1, max = 64), inner(pattern("^/.+")))]
    pub paths: Vec<String>,
}

/// Selects objects, and says in CEL how they are doing. An object's top-level fields, such as `status`, are the
/// variables. The first expression that is true decides, in the order inProgress, failed, current. If none is,
/// or one meets a missing field, the object is Progressing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HealthCheck {
    /// The API group and version of the objects. Every version of that group matches.
    #[schemars(length(min = 1, max = 317))]
    pub api_version: String,
    /// The kind of the objects.
    #[schemars(length(min = 1, max = 63))]
    pub kind: String,
    /// Matches only objects with this name. If empty, those that no other check names.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 253))]
    pub name: String,
    /// If this is true, the object is Progressing.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 4096))]
    pub in_progress: String,
    /// If this is true, the object is Degraded.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 4096))]
    pub failed: String,
    /// If this is true, the object is Healthy.
    #[schemars(length(min = 1, max = 4096))]
    pub current: String,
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
