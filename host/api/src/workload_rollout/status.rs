//! The status of a WorkloadRollout. It holds all that a restarted host needs to continue the rollout.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::counts_as_int32;
use crate::{Condition, Problem};

/// The state of a WorkloadRollout.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
// The status needs a default: an object without a status counts as healthy, so a WorkloadRollout would be
// healthy before any host had seen it.
#[schemars(transform = counts_as_int32, extend("default" = {"observedGeneration": -1}))]
pub struct WorkloadRolloutStatus {
    /// The generation that this status describes; -1 until Davit has seen the object.
    pub observed_generation: i64,
    /// The state of the rollout as a whole.
    pub rolling_state: RollingState,
    /// The state of the current batch.
    pub batch_rolling_state: BatchRollingState,
    /// The index of the current batch, from 0.
    pub current_batch: u32,
    /// The current batch for display, counted from 1, and the number of batches, such as 2/3. It is none
    /// before the first batch and after success.
    pub batch_progress: String,
    /// The number of pods at the start of the rollout.
    pub rollout_original_size: u32,
    /// The number of pods at the end of the rollout; -1 until the spec is verified.
    pub rollout_target_size: i64,
    /// The number of pods that the target revision should have after the batch that was started last.
    pub upgraded_replicas: u32,
    /// How many pods of the target revision are ready.
    pub upgraded_ready_replicas: u32,
    /// The revision that is being rolled out.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub last_target_revision: String,
    /// The revision that is being replaced; empty if the workload is only scaled.
    #[serde(rename = "LastSourceRevision", skip_serializing_if = "String::is_empty")]
    pub last_source_revision: String,
    /// A hash of the target revision's workload.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub target_generation: String,
    /// The value of targetGeneration, set once the rollout has succeeded.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub last_applied_pod_template_identifier: String,
    /// The kind of the workloads that this WorkloadRollout manages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload_kind: Option<WorkloadKind>,
    /// The target size of a rollout that has not succeeded. The next rollout inherits it, because in the
    /// middle of a batch the number of pods differs from the intended size.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unfinished_size: Option<u32>,
    /// Between two attempts, the route of the last one. Batches that it accepted are not checked again.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub last_route: String,
    /// Whether it has adopted a workload for an Addon, and has not succeeded since. While this is true, deleting
    /// the WorkloadRollout deletes no workload.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub adopting: bool,
    /// The plan that was computed when the spec was verified, and its progress.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<RolloutAttempt>,
    /// Ready, Reconciling and Stalled. BatchPaused, RolloutSucceed and RolloutFailed are present only while
    /// they are True.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl WorkloadRolloutStatus {
    /// `batch_progress` outside the batches. An empty cell would shift the columns for a script that splits them.
    pub const NO_BATCH: &str = "none";
}

impl Default for WorkloadRolloutStatus {
    fn default() -> Self {
        Self {
            observed_generation: -1,
            rolling_state: RollingState::LocatingTargetApp,
            batch_rolling_state: BatchRollingState::BatchInitializing,
            current_batch: 0,
            batch_progress: Self::NO_BATCH.into(),
            rollout_original_size: 0,
            rollout_target_size: -1,
            upgraded_replicas: 0,
            upgraded_ready_replicas: 0,
            last_target_revision: String::new(),
            last_source_revision: String::new(),
            target_generation: String::new(),
            last_applied_pod_template_identifier: String::new(),
            workload_kind: None,
            unfinished_size: None,
            last_route: String::new(),
            adopting: false,
            attempt: None,
            conditions: Vec::new(),
        }
    }
}

/// The states of a rollout.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "docs/workload-rollouts.md explains each")]
pub enum RollingState {
    LocatingTargetApp,
    VerifyingSpec,
    Initializing,
    RollingInBatches,
    Finalising,
    RolloutSucceed,
    RolloutFailing,
    RolloutFailed,
    RolloutAbandoning,
    #[serde(rename = "RolloutDeletingState")]
    RolloutDeleting,
}

/// The states of one batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "docs/workload-rollouts.md explains each")]
pub enum BatchRollingState {
    BatchInitializing,
    BatchInRolling,
    BatchVerifying,
    BatchFinalizing,
    BatchReady,
}

/// The kinds that can be rolled out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the names are the values")]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    CloneSet,
}

impl WorkloadKind {
    /// All supported kinds.
    pub const ALL: [Self; 3] = [Self::Deployment, Self::StatefulSet, Self::CloneSet];

    /// The only API version of this kind that is supported.
    pub fn api_version(self) -> &'static str {
        match self {
            Self::Deployment | Self::StatefulSet => "apps/v1",
            Self::CloneSet => "apps.kruise.io/v1alpha1",
        }
    }
}

/// One attempt to roll out a verified spec.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutAttempt {
    /// A hash of the target revision and the target size in the spec.
    pub destination: String,
    /// A hash of the strategy and the batch sizes in the spec.
    pub route: String,
    /// How pods are replaced. Pair: the new Deployment is scaled up while the old ones are scaled down.
    /// InPlace: the workload's partition is lowered. Scale: only the number of pods changes.
    pub method: RolloutMethod,
    /// The batches, resolved to numbers of pods.
    pub batches: Vec<RolloutGoal>,
    /// Whether a single default batch is used instead of the batches in the spec.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub default_batch: bool,
    /// Whether the initialize-rollout webhooks have succeeded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub approved: bool,
    /// When the current wait for pods began, or last made progress. progressDeadline counts from then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_progress: Option<Time>,
    /// The highest number of ready pods seen during the current wait.
    #[serde(default)]
    pub most_ready: u32,
    /// Why the attempt failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Problem>,
    /// A hash of the generation and the davit.dev/retry annotation at the time of the failure. The rollout is
    /// retried when either changes.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub failed_at: String,
}

/// How pods get to the target revision.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the field that holds it explains the values")]
pub enum RolloutMethod {
    Pair,
    InPlace,
    Scale,
}

/// The state to reach by the end of one batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutGoal {
    /// The number of pods of the target revision at the end of the batch.
    pub replicas: u32,
    /// How many of those pods may be unready.
    pub max_unavailable: u32,
}

impl fmt::Display for RollingState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for BatchRollingState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for WorkloadKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
