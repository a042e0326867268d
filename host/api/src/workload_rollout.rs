//! `WorkloadRollout`: moves one workload from one revision to another, in batches.
//!
//! The names of its fields and states are those of KubeVela's Rollout.

mod status;

use std::time::Duration;

use kube_derive::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub use self::status::*;
use crate::schema::{OPTIONAL_DNS_LABEL, OPTIONAL_DNS_NAME, any_map, counts_as_int32};
use crate::{Amount, Interval, Webhook};

/// Which revision to run, and how to get there.
#[derive(CustomResource, Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "davit.dev",
    version = "v1alpha1",
    kind = "WorkloadRollout",
    namespaced,
    status = "WorkloadRolloutStatus",
    category = "davit",
    doc = "Moves a Deployment, StatefulSet or CloneSet of this namespace to a new revision, in batches.",
    derive = "PartialEq",
    crates(kube_core = "::kube_core"),
    printcolumn = r#"{"name":"Revision","type":"string","jsonPath":".status.lastTargetRevision"}"#,
    printcolumn = r#"{"name":"Size","type":"integer","jsonPath":".status.rolloutTargetSize"}"#,
    printcolumn = r#"{"name":"Upgraded","type":"integer","jsonPath":".status.upgradedReadyReplicas"}"#,
    printcolumn = r#"{"name":"Batch","type":"string","jsonPath":".status.batchProgress"}"#,
    printcolumn = r#"{"name":"State","type":"string","jsonPath":".status.rollingState"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Message","type":"string","priority":1,"jsonPath":".status.conditions[?(@.type==\"Ready\")].message"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = counts_as_int32, extend("x-kubernetes-validations" = [{
    "rule": "self.componentName == oldSelf.componentName",
    "message": "componentName is immutable; create another WorkloadRollout instead",
}]))]
pub struct WorkloadRolloutSpec {
    /// The name that identifies the workload across its revisions. A StatefulSet or CloneSet is given this
    /// name. Immutable.
    #[schemars(length(min = 1, max = 52), pattern(OPTIONAL_DNS_LABEL))]
    pub component_name: String,
    /// A ControllerRevision in this namespace that holds the workload, either directly or inside a KubeVela
    /// Component. A Deployment is named after the revision. Set either this or workload.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 63), pattern(OPTIONAL_DNS_NAME))]
    pub target_revision_name: String,
    /// The manifest of the Deployment, StatefulSet or CloneSet. Davit then creates the ControllerRevisions
    /// for it.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "any_map")]
    pub workload: Map<String, Value>,
    /// The name of a revision that is already running and that Davit does not manage. A Deployment with this
    /// name is adopted, scaled down and deleted.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 63), pattern(OPTIONAL_DNS_NAME))]
    pub source_revision_name: String,
    /// How the pods are moved to the new revision: the batches, and the checks between them.
    #[serde(default)]
    pub rollout_plan: RolloutPlan,
    /// How long to wait for pods without progress before the rollout fails, 10m by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress_deadline: Option<Interval>,
    /// What happens to the workload when the WorkloadRollout is deleted. Orphan (the default): it is left
    /// running. Delete: it is deleted too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion_policy: Option<crate::DeletionPolicy>,
}

impl WorkloadRolloutSpec {
    /// `progressDeadline`, or its default.
    pub fn progress_deadline(&self) -> Duration {
        self.progress_deadline.map_or(Duration::from_mins(10), |interval| interval.0)
    }
}

/// How the pods are moved to the new revision.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutPlan {
    /// Applies to Deployments only. IncreaseFirst (the default): each batch adds new pods, then removes old
    /// ones. DecreaseFirst: it removes old pods first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout_strategy: Option<RolloutStrategy>,
    /// The number of pods at the end of the rollout. Defaults to the replicas in spec.workload, or else to
    /// the current number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target_size: Option<u32>,
    /// Splits the pods evenly into this many batches. If rolloutBatches is also set, this must equal its
    /// length.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = RolloutPlan::MAX_BATCHES))]
    pub num_batches: Option<u32>,
    /// The batches, in order. With neither this nor numBatches, one batch moves all pods.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = RolloutPlan::MAX_BATCHES))]
    pub rollout_batches: Vec<RolloutBatch>,
    /// The index, from 0, of the last batch that may run. By default all may.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch_partition: Option<u32>,
    /// If true, the rollout pauses at the current batch, and edits of the workload are not undone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
    /// Webhooks of any type. Those of type pre-batch-rollout and post-batch-rollout are called for every
    /// batch, before the batch's own webhooks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub rollout_webhooks: Vec<Webhook>,
    /// Not implemented. Setting this field is an error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "no_canary_metric")]
    pub canary_metric: Option<Value>,
}

impl RolloutPlan {
    /// The maximum number of batches. The plan is stored in the status, which must stay small.
    pub const MAX_BATCHES: u32 = 100;
}

/// Whether a batch first scales the new Deployment up, or the old one down.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the field that holds it explains the values")]
pub enum RolloutStrategy {
    #[default]
    IncreaseFirst,
    DecreaseFirst,
}

/// One batch of a WorkloadRollout.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutBatch {
    /// How many pods this batch moves to the new revision: a count, or a percentage of all pods, rounded up.
    /// The last batch moves all that remain, so it may omit this field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<Amount>,
    /// How many of the pods moved so far may be unready when the batch completes, 0 by default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_unavailable: Option<Amount>,
    /// Webhooks of type pre-batch-rollout or post-batch-rollout.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub batch_rollout_webhooks: Vec<Webhook>,
    /// Not implemented. Setting this field is an error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "no_pod_list")]
    pub pod_list: Option<Value>,
    /// Not implemented. Setting this field is an error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "no_instance_interval")]
    pub instance_interval: Option<Value>,
    /// Not implemented. Setting this field is an error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "no_canary_metric")]
    pub canary_metric: Option<Value>,
}

// These fields are in the schema because the API server would silently drop them if they were not.

fn no_canary_metric(generator: &mut SchemaGenerator) -> Schema {
    let schema = json_schema!({"type": "array", "items": any_map(generator)});
    not_implemented(schema, "check metrics in a post-batch-rollout webhook")
}

fn no_pod_list(_: &mut SchemaGenerator) -> Schema {
    not_implemented(json_schema!({"type": "array", "items": {"type": "string"}}), "give replicas")
}

fn no_instance_interval(_: &mut SchemaGenerator) -> Schema {
    not_implemented(
        json_schema!({"type": "integer"}),
        "use smaller batches and the workload's minReadySeconds",
    )
}

fn not_implemented(mut schema: Schema, alternative: &str) -> Schema {
    let rule = json!({"rule": "false", "message": format!("it is not implemented; {alternative} instead")});
    schema.insert("x-kubernetes-validations".into(), json!([rule]));
    schema
}
