//! What a plugin says about itself: the JSON that its `describe` export returns.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::k8s::Object;
use crate::plugin::permissions::Permissions;

/// Unknown fields are ignored, so that an older host loads a newer plugin. In `permissions` they are
/// refused, since one might narrow a rule.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    /// What an Addon gives as `spec.plugin`: a DNS label.
    pub name: String,
    /// The plugin's own release.
    pub plugin_version: semver::Version,
    /// One line for people.
    #[serde(default)]
    pub summary: String,
    /// The addon versions offered, oldest first. An engine offers none of its own.
    #[serde(default)]
    pub versions: Vec<AddonVersion>,
    /// Installed when an Addon names no version.
    #[serde(default)]
    pub default_version: String,
    /// Used when an Addon names no target namespace.
    #[serde(default)]
    pub default_namespace: Option<String>,
    /// The JSON Schema of the values, for versions that have none of their own.
    #[serde(default)]
    pub values_schema: Option<Value>,
    /// What it may write and read.
    #[serde(default)]
    pub permissions: Permissions,
    /// Inputs for the checks that every plugin gets.
    #[serde(default)]
    pub examples: Vec<Example>,
    /// Whether `Unmanaged` and `Removed` are refused.
    #[serde(default)]
    pub always_managed: bool,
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
}

/// An input with which the plugin should work.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Example {
    /// Names it in test output.
    pub name: String,
    /// The Addon's values.
    #[serde(default)]
    pub values: serde_json::Map<String, Value>,
    /// Objects that must exist, for lookups.
    #[serde(default)]
    pub objects: Vec<Object>,
}
