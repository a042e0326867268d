//! Where a WorkloadRollout stands. A host that has just started needs nothing else to carry on.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::counts_as_int32;
use crate::{Condition, Problem};

/// The state of a WorkloadRollout.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
// Without a default, one that no host has seen yet would pass for healthy, as any object without a status does.
#[schemars(transform = counts_as_int32, extend("default" = {"observedGeneration": -1}))]
pub struct WorkloadRolloutStatus {
    /// The generation that this status describes; -1 until a host has seen the object.
    pub observed_generation: i64,
    /// How far the rollout is.
    pub rolling_state: RollingState,
    /// How far the current batch is.
    pub batch_rolling_state: BatchRollingState,
    /// The index of the current batch, from 0.
    pub current_batch: u32,
    /// How many pods there were at the start.
    pub rollout_original_size: u32,
    /// How many there will be at the end; -1 until the spec is verified.
    pub rollout_target_size: i64,
    /// The goal of the latest batch to have begun.
    pub upgraded_replicas: u32,
    /// How many pods of the target revision are ready.
    pub upgraded_ready_replicas: u32,
    /// The revision that is moved to.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub last_target_revision: String,
    /// The revision that is moved from; empty if the workload is only scaled.
    #[serde(rename = "LastSourceRevision", skip_serializing_if = "String::is_empty")]
    pub last_source_revision: String,
    /// A hash of the target revision's workload.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub target_generation: String,
    /// That hash, once the rollout has succeeded.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub last_applied_pod_template_identifier: String,
    /// The kind of the workloads that this WorkloadRollout holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workload_kind: Option<WorkloadKind>,
    /// The target size of a rollout that has not succeeded. The next one takes it over, since the pods
    /// of a half-done batch do not add up to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unfinished_size: Option<u32>,
    /// What was made of the spec when it was verified.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<RolloutAttempt>,
    /// Ready, Reconciling and Stalled; and while they hold, BatchPaused, RolloutSucceed and RolloutFailed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl Default for WorkloadRolloutStatus {
    fn default() -> Self {
        Self {
            observed_generation: -1,
            rolling_state: RollingState::LocatingTargetApp,
            batch_rolling_state: BatchRollingState::BatchInitializing,
            current_batch: 0,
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
    /// Every one.
    pub const ALL: [Self; 3] = [Self::Deployment, Self::StatefulSet, Self::CloneSet];

    /// The one API version that is supported.
    pub fn api_version(self) -> &'static str {
        match self {
            Self::Deployment | Self::StatefulSet => "apps/v1",
            Self::CloneSet => "apps.kruise.io/v1alpha1",
        }
    }
}

/// One try at a verified spec.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutAttempt {
    /// A hash of the revision and the size that the spec asked for.
    pub destination: String,
    /// A hash of the strategy and the batch sizes that it gave.
    pub route: String,
    /// Pair: one Deployment grows as the others shrink. InPlace: a partition falls. Scale: no pod is replaced.
    pub method: RolloutMethod,
    /// The plan, in numbers of pods.
    pub batches: Vec<RolloutGoal>,
    /// Whether one default batch stands in for those of the spec.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub default_batch: bool,
    /// Whether the initialize-rollout webhooks have passed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub approved: bool,
    /// When the present wait for pods began, or last saw progress.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_progress: Option<Time>,
    /// The most pods that were ready during that wait.
    #[serde(default)]
    pub most_ready: u32,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Problem>,
    /// A hash of the generation and the retry annotation that it failed at.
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

/// Where one batch ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutGoal {
    /// How many pods the target revision then has.
    pub replicas: u32,
    /// How many of them need not be ready.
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
