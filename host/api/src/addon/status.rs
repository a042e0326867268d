//! The status of an Addon. With the stored revisions, it is all the state that survives a restart.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::is_default;
use crate::{ComponentCondition, Condition, Problem};

/// The state of an Addon.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AddonStatus {
    /// The Addon's lifecycle phase.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// The last addon version that was healthy.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub version: String,
    /// Why the Addon is not Ready: the Ready condition's reason and message.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// How many retries the current install or upgrade has used.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retry_count: i32,
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Ready, Reconciling, Stalled and PluginLoaded; and Degraded, Progressing, Available and Upgradeable,
    /// which each combine the component conditions of that type.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// The conditions of the addon's individual components.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub components: Vec<ComponentCondition>,
    /// The running versions of the addon's components.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub versions: Vec<OperandVersion>,
    /// The addon's objects, and others that its plugin reports as related. At most 100 are listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub related_objects: Vec<RelatedObject>,
    /// Objects that are no longer part of the addon but were not deleted, such as CRDs. At most 100 are
    /// listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept_objects: Vec<String>,
    /// The TargetCluster's clusterUid when the addon was installed. If that changes, the cluster was
    /// recreated, and the addon is installed again.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cluster_uid: String,
    /// The numbers of the applied, healthy, failed and pruned revisions.
    #[serde(default, skip_serializing_if = "is_default")]
    pub revisions: Revisions,
    /// Plugin releases, pinned by pluginDigest, that rendered the same objects as an existing revision and so
    /// created no new one. They let Davit match the pin to that revision after the plugin's file is removed.
    /// At most 5 are listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub equivalent_plugins: Vec<EquivalentPlugin>,
    /// The progress of applying or removing the current revision. Unset once the revision has become healthy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    /// The outcome of each rendered Job, keyed by its name and content, so that a Job that has been deleted
    /// is not run again.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub jobs: BTreeMap<String, JobOutcome>,
    /// The name of the ClusterOperator that Davit may have created for this Addon.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cluster_operator: String,
    /// The last values of the retry, rollback, regenerate and skip-window annotations that Davit has handled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub handled: Requests,
}

impl AddonStatus {
    /// The condition of this type.
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }
}

/// The lifecycle phase of an Addon.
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

/// The numbers of an Addon's significant revisions.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Revisions {
    /// The revision that is applied, or is being applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied: Option<i64>,
    /// The last revision that was healthy. A rollback returns to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub healthy: Option<i64>,
    /// The revision that failed or was rolled back. It is not tried again until the Addon's input changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed: Option<i64>,
    /// The last revision for which pruning has finished: earlier revisions have no objects left to delete.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pruned: Option<i64>,
}

/// A plugin release that renders the same objects as a stored revision, which another release created.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct EquivalentPlugin {
    /// The digest of the plugin release.
    pub digest: String,
    /// The revision that first had those objects.
    pub revision: i64,
}

/// The last observed state of a Job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the names are the values")]
pub enum JobOutcome {
    Started,
    Succeeded,
    Failed,
}

/// The progress of an install, upgrade, rollback or removal.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Progress {
    /// What Davit is doing. Applying: applying the revision. Checking: waiting for it to become healthy.
    /// Confirming: checking a revision that was found applied after the status was lost. Halted: stopped by a
    /// failure. Withdrawing, then Withdrawn: removing a failed install. Removing: uninstalling the addon.
    pub activity: Activity,
    /// How many stages (hooks, upgrade steps and waves) are complete.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stages_done: i32,
    /// Counts the attempts at this revision. A hook that failed in one attempt runs again in the next.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempt: i32,
    /// How often the Job of the current upgrade step has failed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub job_failures: i32,
    /// The time at which the current wait times out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Time>,
    /// The highest number of updated, ready pods seen so far. A higher number extends the deadline.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready_pods: i64,
    /// When the next retry is due.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<Time>,
    /// Why the last attempt failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Problem>,
}

/// What Davit is doing with a revision.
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

/// The values of the annotations that each request a one-time action.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Requests {
    /// The value of the davit.dev/retry annotation.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub retry: String,
    /// The value of the davit.dev/rollback annotation.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub rollback: String,
    /// The value of the davit.dev/regenerate annotation.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub regenerate: String,
    /// The value of the davit.dev/skip-window annotation.
    #[serde(default, rename = "skipWindow", skip_serializing_if = "String::is_empty")]
    pub skip_window: String,
}

/// The running version of one component of an addon.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct OperandVersion {
    /// The component's name.
    pub name: String,
    /// The component's version.
    pub version: String,
}

/// An object to inspect when troubleshooting the addon.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct RelatedObject {
    /// The API group; empty for the core group.
    pub group: String,
    /// The plural resource name, such as deployments.
    pub resource: String,
    /// The object's namespace; empty for a cluster-scoped object.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// The object's name.
    pub name: String,
}
