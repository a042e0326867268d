//! What Davit reports about an Addon, and all that it must remember beside the revisions.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::is_default;
use crate::{ComponentCondition, Condition, Problem};

/// The state of an Addon.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AddonStatus {
    /// Where the Addon is in its life.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// The last version seen healthy.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// Why the Addon is not Ready: the Ready condition's reason and message.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// Retries used by the install or upgrade under way.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry_count: i32,
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, Reconciling, Stalled and PluginLoaded; and the unions of the component conditions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The conditions of the addon's parts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub components: Vec<ComponentCondition>,
    /// The versions at which the addon's parts run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub versions: Vec<OperandVersion>,
    /// The addon's objects and those that its plugin points to; at most 100.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub related_objects: Vec<RelatedObject>,
    /// Objects that are no longer wanted but were kept, such as CRDs; at most 100.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept_objects: Vec<String>,
    /// The TargetCluster's clusterUid when the addon was installed. On another, it is installed anew.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cluster_uid: String,
    /// Which stored revisions matter.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revisions: Revisions,
    /// Releases, pinned by pluginDigest, that gave the same objects as an earlier one and so made no
    /// revision; at most 5. They tell what the pin stands for once the file is gone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub equivalent_plugins: Vec<EquivalentPlugin>,
    /// How far the applied revision, or its removal, has come. Absent once it was healthy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    /// What became of each rendered Job, by name and content, so that one that is gone is not run again.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub jobs: BTreeMap<String, JobOutcome>,
    /// The ClusterOperator that may exist on this Addon's account.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cluster_operator: String,
    /// The annotations that were already acted on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub handled: Requests,
}

impl AddonStatus {
    /// The condition of this type.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }
}

/// Where an Addon is in its life.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "docs/addons.md has the table of phases")]
pub enum Phase {
    Pending,
    Initializing,
    Reinitializing,
    Checking,
    Running,
    Upgrading,
    Failed,
    Terminating,
    Removed,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// Revisions by number.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Revisions {
    /// The one that is, or is being, applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied: Option<i64>,
    /// The last one seen healthy: where a rollback goes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub healthy: Option<i64>,
    /// The one that failed or was rolled back. It is not tried again until the input changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed: Option<i64>,
    /// The last one before which nothing is left to prune.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pruned: Option<i64>,
}

/// A release that renders a stored revision just as the release that made it did.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct EquivalentPlugin {
    /// The release's digest.
    pub digest: String,
    /// The revision that first had those objects.
    pub revision: i64,
}

/// How a Job was last seen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the names are the values")]
pub enum JobOutcome {
    Started,
    Succeeded,
    Failed,
}

/// How far an install, upgrade, rollback or removal has come.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    /// What is going on.
    pub activity: Activity,
    /// How many of its stages (hooks, steps and waves) are done.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stages_done: i32,
    /// Counts tries of this revision. A hook that failed in one is run again in the next.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempt: i32,
    /// When waiting ends in failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Time>,
    /// The most updated, ready pods seen so far.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready_pods: i64,
    /// When the next try is due.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<Time>,
    /// Why the last try failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Problem>,
}

/// Applying a revision; Checking its health; Confirming one found applied after the status was lost;
/// Halted by a failure; Withdrawing a failed install, which is then Withdrawn; or Removing the addon.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the type describes the values")]
pub enum Activity {
    #[default]
    Applying,
    Checking,
    Confirming,
    Halted,
    Withdrawing,
    Withdrawn,
    Removing,
}

/// The values of the annotations that ask for something once.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Requests {
    /// davit.dev/retry
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub retry: String,
    /// davit.dev/rollback
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub rollback: String,
    /// davit.dev/regenerate
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub regenerate: String,
}

/// The version at which one part of an addon runs.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct OperandVersion {
    /// The part.
    pub name: String,
    /// Its version.
    pub version: String,
}

/// An object worth a look when something is wrong.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct RelatedObject {
    /// The API group; empty for the core group.
    pub group: String,
    /// The plural name, such as deployments.
    pub resource: String,
    /// Empty for a cluster-scoped object.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// The object's name.
    pub name: String,
}
