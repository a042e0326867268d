//! `AddonSet`: one Addon for each TargetCluster that matches, changed in batches.

mod status;

use std::time::Duration;

use kube_derive::CustomResource;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub use self::status::*;
use crate::schema::{any_map, counts_as_int32, is_default};
use crate::{AddonSpec, Amount, ImageRule, Interval, Patch, RegistryRule, Selector, ValuesSource, Webhook};

/// What to install on which clusters, and how changes reach them.
#[derive(CustomResource, Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "davit.dev",
    version = "v1alpha1",
    kind = "AddonSet",
    namespaced,
    status = "AddonSetStatus",
    category = "davit",
    doc = "One Addon, named SET-CLUSTER, for each TargetCluster that matches. Changes reach them in batches.",
    derive = "PartialEq",
    crates(kube_core = "::kube_core"),
    printcolumn = r#"{"name":"Plugin","type":"string","jsonPath":".spec.template.spec.plugin"}"#,
    printcolumn = r#"{"name":"Version","type":"string","jsonPath":".status.version"}"#,
    printcolumn = r#"{"name":"Clusters","type":"integer","jsonPath":".status.clusters"}"#,
    printcolumn = r#"{"name":"Updated","type":"integer","jsonPath":".status.updatedClusters"}"#,
    printcolumn = r#"{"name":"Failed","type":"integer","jsonPath":".status.failedClusters"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = counts_as_int32, transform = allow_references_in_source_names)]
pub struct AddonSetSpec {
    /// Selects TargetClusters in this namespace by their labels. An empty selector selects all of them.
    pub cluster_selector: Selector,
    /// The template for each cluster's Addon.
    pub template: AddonTemplate,
    /// Values that differ by cluster. In their text, ${cluster.name}, ${cluster.labels.KEY} and
    /// ${cluster.values.PATH} stand for those of the TargetCluster, and $${ for a literal ${. They are merged
    /// over the template's values, and under those of the overrides.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "any_map")]
    pub cluster_values: Map<String, Value>,
    /// Additional values, patches and image rules, or another version, for some of the clusters. Later entries
    /// override earlier ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub overrides: Vec<Override>,
    /// How a change is rolled out to the clusters: the batches, and the checks between them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollout: FleetPlan,
    /// What happens when a cluster stops matching or the set is deleted. Orphan (the default): the cluster's
    /// Addon is deleted, and its objects are left running. Uninstall: the objects are deleted too, in
    /// batches.
    #[serde(default, skip_serializing_if = "is_default")]
    pub removal_policy: RemovalPolicy,
}

/// In a set, the name of a source of values may hold references such as `${cluster.name}`.
fn allow_references_in_source_names(schema: &mut Schema) {
    if schema.pointer("/properties/snapshot").is_some()
        && let Some(pattern) = schema.pointer_mut("/properties/name/pattern")
    {
        *pattern = r"^([-.a-z0-9]|\$\{[^}]+\})+$".into();
    }
    schemars::transform::transform_subschemas(&mut allow_references_in_source_names, schema);
}

/// The template for the Addons of a set.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    forbidden_in_template("clusterName", "clusterSelector"),
    forbidden_in_template("deletionPolicy", "removalPolicy"),
]))]
pub struct AddonTemplate {
    /// The spec of each Addon. Here, dependsOn names other AddonSets: each Addon depends on their Addons for
    /// the same cluster.
    pub spec: AddonSpec,
}

fn forbidden_in_template(field: &str, set_field: &str) -> Value {
    json!({
        "rule": format!("!has(self.spec.{field})"),
        "message": format!("a template has no {field}; use the set's {set_field}"),
    })
}

/// What differs for the clusters that match a selector.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Override {
    /// Selects which of the set's clusters get these values.
    pub cluster_selector: Selector,
    /// The version of the addon to install instead of the template's.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 128))]
    pub version: String,
    /// Values that are merged over the template's values.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "any_map")]
    pub values: Map<String, Value>,
    /// Sources of values that are appended to the template's valuesFrom.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub values_from: Vec<ValuesSource>,
    /// Patches that are applied after the template's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub patches: Vec<Patch>,
    /// Rules for images that are applied after the template's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub images: Vec<ImageRule>,
    /// Mirrors that are appended to the template's. Each replaces an earlier one with the same from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub image_registries: Vec<RegistryRule>,
}

/// How a change is rolled out to the clusters of a set.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FleetPlan {
    /// The batches, in order. The last one repeats until every cluster is updated. The default is one
    /// cluster, then 25% at a time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub batches: Vec<FleetBatch>,
    /// A TargetCluster label that sets the order of the rollout: numeric values first, then other values,
    /// then clusters without the label. Ties are ordered by name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 317))]
    pub order_by: String,
    /// How long a batch must stay healthy before the rollout continues. By default there is no wait.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soak: Option<Interval>,
    /// Webhooks that must succeed at the start of the rollout, before or after each batch, or at the end.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub webhooks: Vec<Webhook>,
    /// If true, no further batch is started.
    #[serde(default, skip_serializing_if = "is_default")]
    pub paused: bool,
    /// The index, from 0, of the last batch that may start. By default all may.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch_partition: Option<u32>,
    /// How many clusters may fail without failing the rollout: a count or a percentage, 0 by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_failures: Option<Amount>,
    /// What to do when more than maxFailures clusters fail. Halt (the default): update no more clusters.
    /// Rollback: return the updated clusters to the last completed revision.
    #[serde(default, skip_serializing_if = "is_default")]
    pub on_failure: OnFleetFailure,
}

impl FleetPlan {
    /// The sizes of `batches`, or their default.
    pub fn sizes(&self) -> Vec<Amount> {
        match self.batches.as_slice() {
            [] => vec![Amount::Count(1), Amount::Percent(25)],
            batches => batches.iter().map(|batch| batch.clusters).collect(),
        }
    }

    /// How many clusters of a fleet of this size may fail.
    pub fn tolerated_failures(&self, clusters: u32) -> u32 {
        self.max_failures.map_or(0, |amount| amount.of(clusters))
    }

    /// How long the batch at `index` must stay healthy.
    pub fn soak(&self, index: u32) -> Duration {
        let batch = self.batches.get(index as usize).or(self.batches.last());
        batch.and_then(|batch| batch.soak).or(self.soak).map_or(Duration::ZERO, |soak| soak.0)
    }
}

/// One batch of an AddonSet's rollout.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FleetBatch {
    /// How many clusters the batch updates: a count, or a percentage of the set's clusters, rounded up. It
    /// always updates at least one.
    pub clusters: Amount,
    /// How long this batch must stay healthy. Overrides rollout.soak.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub soak: Option<Interval>,
}

/// What to do when too many clusters fail.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the field describes the values")]
pub enum OnFleetFailure {
    #[default]
    Halt,
    Rollback,
}

/// What happens to the addon's objects on a cluster that leaves a set.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the field describes the values")]
pub enum RemovalPolicy {
    #[default]
    Orphan,
    Uninstall,
}
