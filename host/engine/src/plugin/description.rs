//! A plugin's metadata: the JSON that its `describe` export returns.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::k8s::Object;
use crate::plugin::permissions::Permissions;
use crate::plugin::{WrappedRef, WrapsEntry};

/// A plugin's name, versions, values schema and permissions.
///
/// Unknown fields are ignored, so that an older host can load a newer plugin. Inside `permissions` they are
/// refused, because ignoring a field that narrows a rule would grant too much.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    /// What an Addon gives as `spec.plugin`: a DNS name of at most 63 characters.
    pub name: String,
    /// The version of the plugin itself, as opposed to the addon versions that it offers.
    pub plugin_version: semver::Version,
    /// A one-line, human-readable summary.
    #[serde(default)]
    pub summary: String,
    /// The addon versions offered, oldest first. An engine offers none of its own.
    #[serde(default)]
    pub versions: Vec<AddonVersion>,
    /// The addon version that is installed when an Addon specifies none.
    #[serde(default)]
    pub default_version: String,
    /// Used when an Addon names no target namespace.
    #[serde(default)]
    pub default_namespace: Option<String>,
    /// The JSON Schema of the values, for versions that have none of their own.
    #[serde(default)]
    pub values_schema: Option<Value>,
    /// The kinds and namespaces that the plugin may write and read.
    #[serde(default)]
    pub permissions: Permissions,
    /// The plugins whose renders it may ask for, at the versions that have no list of their own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub wraps: Vec<WrapsEntry>,
    /// Example inputs for the automatic checks of `davit plugin test`.
    #[serde(default)]
    pub examples: Vec<Example>,
    /// If true, an Addon may not set `managementState` to `Unmanaged` or `Removed`.
    #[serde(default)]
    pub always_managed: bool,
    /// If true, `upgrade` is also called for a first install that takes over existing objects.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub upgrade_on_adoption: bool,
    /// If true, `health` has nothing to report, and the host does not call it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skip_health: bool,
}

impl Description {
    /// Whether this release can render `version`.
    pub fn offers(&self, version: &str) -> bool {
        self.versions.iter().any(|offered| offered.version == version)
    }

    /// The schema that the values of `version` must satisfy.
    pub fn schema_for(&self, version: &str) -> Option<&Value> {
        let offered = self.versions.iter().find(|offered| offered.version == version);
        offered.and_then(|offered| offered.values_schema.as_ref()).or(self.values_schema.as_ref())
    }

    /// The names of the plugins that it wraps at any version.
    pub fn wrapped_plugins(&self) -> BTreeSet<&str> {
        let of_versions = self.versions.iter().filter_map(|offered| offered.wraps.as_ref());
        of_versions.chain([&self.wraps]).flatten().map(|entry| entry.plugin.as_str()).collect()
    }

    /// What it may ask for when it renders `version`.
    pub fn wrapped_at(&self, version: &str) -> Vec<WrappedRef> {
        let offered = self.versions.iter().find(|offered| offered.version == version);
        let entries = offered.and_then(|offered| offered.wraps.as_ref()).unwrap_or(&self.wraps);
        let mut wrapped = Vec::new();
        for entry in entries {
            let version = entry.version.as_deref().unwrap_or(version).to_owned();
            let target = WrappedRef { plugin: entry.plugin.clone(), version };
            if !wrapped.contains(&target) {
                wrapped.push(target);
            }
        }
        wrapped
    }
}

/// One version of the addon.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AddonVersion {
    /// What an Addon gives as `spec.version`.
    pub version: String,
    /// Replaces the plugin's schema for this version.
    #[serde(default)]
    pub values_schema: Option<Value>,
    /// Replaces the plugin's `wraps` for this version.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wraps: Option<Vec<WrapsEntry>>,
}

/// An input with which the plugin should work.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Example {
    /// The example's name in test output.
    pub name: String,
    /// The Addon's values.
    #[serde(default)]
    pub values: serde_json::Map<String, Value>,
    /// Objects that must exist in the cluster for the plugin's lookups.
    #[serde(default)]
    pub objects: Vec<Object>,
}
