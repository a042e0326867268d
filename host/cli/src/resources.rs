//! Reads the Addons and AddonSets that commands show. A command must still list one that is invalid.

use davit_api::{AddonSetStatus, AddonStatus, ValuesSource};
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

pub(crate) fn is_addon_or_set(object: &Object) -> bool {
    matches!(object.kind(), "Addon" | "AddonSet")
}

/// The `valuesFrom` of an Addon, or of an AddonSet's template and overrides.
pub(crate) fn values_sources(object: &Object) -> impl Iterator<Item = ValuesSource> {
    let specs = [object.at("/spec"), object.at("/spec/template/spec")];
    let lists = specs.into_iter().chain(object.items("/spec/overrides")).map(|spec| &spec["valuesFrom"]);
    lists.filter_map(|list| list.as_array()).flatten().filter_map(|it| ValuesSource::deserialize(it).ok())
}

/// Whether the name in `source` is `name`, or may be for some cluster of a set.
pub(crate) fn may_name(source: &ValuesSource, name: &str) -> bool {
    match source.name.split_once("${").zip(source.name.rsplit_once('}')) {
        Some(((prefix, _), (_, suffix))) => name.starts_with(prefix) && name.ends_with(suffix),
        None => source.name == name,
    }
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
