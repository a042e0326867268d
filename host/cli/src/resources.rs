//! Reads the Addons and AddonSets that commands show. A command must still list one that is invalid.

use davit_api::{AddonSetStatus, AddonStatus};
use davit_engine::k8s::Object;
use serde::Deserialize;

/// The fields of [`davit_api::AddonSpec`] that commands show.
///
/// The full type fails to parse if any one field is invalid, which would blank these for the very Addon
/// that is stalled on its spec.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AddonSpecSummary {
    pub(crate) plugin: String,
    pub(crate) version: String,
    pub(crate) cluster_name: String,
}

/// The spec of an Addon, or of the template of an AddonSet.
pub(crate) fn spec_of(object: &Object) -> AddonSpecSummary {
    let spec = object.at(if object.kind() == "AddonSet" { "/spec/template/spec" } else { "/spec" });
    AddonSpecSummary::deserialize(spec).unwrap_or_default()
}

/// The name of the plugin that an Addon or an AddonSet uses.
pub(crate) fn plugin_of(object: &Object) -> String {
    spec_of(object).plugin
}

/// An Addon's status; empty if it has none that can be read.
pub(crate) fn status_of(addon: &Object) -> AddonStatus {
    AddonStatus::deserialize(addon.at("/status")).unwrap_or_default()
}

/// An AddonSet's status; empty if it has none that can be read.
pub(crate) fn set_status_of(set: &Object) -> AddonSetStatus {
    AddonSetStatus::deserialize(set.at("/status")).unwrap_or_default()
}

/// The object's `metadata.generation`, to compare with the `observedGeneration` of its status.
pub(crate) fn generation_of(object: &Object) -> Option<i64> {
    object.at("/metadata/generation").as_i64()
}
