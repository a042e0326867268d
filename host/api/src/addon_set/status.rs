//! The status of an AddonSet, including the progress of its rollout.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{counts_as_int32, is_default};
use crate::{Condition, WebhookType};

/// The state of an AddonSet.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = counts_as_int32)]
pub struct AddonSetStatus {
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Why the set is not Ready: the Ready condition's reason and message.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// Ready, Reconciling and Stalled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// How many TargetClusters match the selector.
    #[serde(default)]
    pub clusters: u32,
    /// How many matching clusters have an Addon that is up to date with the set's revision.
    #[serde(default)]
    pub updated_clusters: u32,
    /// How many of the updated clusters have an Addon that is Ready.
    #[serde(default)]
    pub ready_clusters: u32,
    /// How many of the updated clusters have failed.
    #[serde(default)]
    pub failed_clusters: u32,
    /// The clusters whose Addon still has to be created or updated, in rollout order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outdated: Vec<String>,
    /// The clusters on which the revision has failed. One whose Addon has been put back to an earlier revision
    /// is among them, and counts as updated. At most 100 are listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failed: Vec<String>,
    /// Clusters that need a change but are skipped for now. At most 100 are listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<SkippedCluster>,
    /// The revision that is being rolled out. It identifies the template, the values and the plugin.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub revision: String,
    /// The last revision whose rollout completed. New clusters start with it, and a rollback returns to it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub completed_revision: String,
    /// The addon version of the completed revision.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// The progress of the current rollout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollout: Option<FleetProgress>,
    /// The progress of the current uninstall.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub removal: Option<FleetProgress>,
}

impl AddonSetStatus {
    /// The condition of this type.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }
}

/// A cluster that the set skips.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SkippedCluster {
    /// The TargetCluster's name.
    pub name: String,
    /// Why the cluster is skipped. Unreachable or Paused: the TargetCluster is in that state. Held: its Addon
    /// has the davit.dev/hold annotation. Conflict: an Addon that the set does not own has the same name.
    /// NoValues: something that its Addon is made from is missing or invalid.
    pub reason: SkipReason,
}

/// Why a cluster cannot be changed now.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the field describes the values")]
pub enum SkipReason {
    Unreachable,
    Paused,
    Held,
    Conflict,
    NoValues,
}

/// The progress of a rollout or an uninstall.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FleetProgress {
    /// The revision that is being rolled out. Empty for an uninstall.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub revision: String,
    /// The index, from 0, of the batch that was started last.
    #[serde(default)]
    pub batch: u32,
    /// The total number of batches, given the clusters that match now.
    #[serde(default)]
    pub batches: u32,
    /// The clusters of the current batch, and those of earlier batches that did not become healthy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub moving: Vec<MovingCluster>,
    /// The clusters that were healthy when their batch completed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub passed: Vec<String>,
    /// Those of moving and passed that had the change already, from an earlier revision. They must stay
    /// healthy, but do not stand in for this revision's first batch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inherited: Vec<String>,
    /// Whether it undoes a change that has failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rolling_back: bool,
    /// When the current batch became healthy. Its soak time counts from then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub healthy_since: Option<Time>,
    /// The type of the webhooks that have just succeeded, so that they are not called again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved: Option<WebhookType>,
    /// The clusters that those webhooks were told of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approved_clusters: Vec<String>,
}

/// A cluster that was chosen for a batch.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MovingCluster {
    /// The TargetCluster's name.
    pub name: String,
    /// The applied revision of the cluster's Addon when the cluster was chosen. As long as the Addon still
    /// reports that revision, nothing on the cluster has changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied_before: Option<i64>,
    /// The state of the cluster's Addon when the cluster was chosen. Absent: it did not exist. Completed: it
    /// matched the set's completed revision. Earlier: it had missed that revision's rollout. Unset in any other
    /// case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
}

/// An earlier state to which a cluster's Addon can be reverted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the field describes the values")]
pub enum Origin {
    Absent,
    Completed,
    Earlier,
}
