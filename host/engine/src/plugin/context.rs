//! The input of every plugin call.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::k8s::{Object, ObjectRef, Query};

/// Everything that a plugin's result may depend on. It holds secrets, so it has no `Debug`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Context {
    /// The name of this installation of the addon.
    pub instance_name: String,
    /// Where objects that name no namespace go.
    pub target_namespace: String,
    /// The addon version.
    pub version: String,
    /// Defaulted and validated where the plugin has a schema.
    pub values: Value,
    /// Why the revision is rendered.
    pub operation: Operation,
    /// The revision's number.
    pub revision: u64,
    /// The target cluster.
    pub cluster: ClusterFacts,
    /// What the guest's clock shows: the revision's creation.
    pub time: Timestamp,
    /// The source of the guest's randomness.
    pub seed: Seed,
    /// The snapshot that lookups are served from.
    pub lookups: Vec<Answer>,
    /// Values kept by earlier renders.
    pub kept: BTreeMap<String, String>,
}

impl Context {
    /// The lookup that a guest's `get-object` stands for.
    pub fn query_for(&self, target: &ObjectRef) -> Query {
        let mut query = Query::from(target);
        if query.namespace.is_empty() {
            query.namespace.clone_from(&self.target_namespace);
        }
        query
    }

    /// The snapshot's answer to a lookup; none on a miss.
    pub fn answer(&self, query: &Query) -> Option<&[Object]> {
        self.lookups.iter().find(|answer| answer.query == *query).map(|answer| answer.objects.as_slice())
    }
}

/// One lookup and what it found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    /// As the guest asked it.
    pub query: Query,
    /// Sorted by namespace and name.
    pub objects: Vec<Object>,
}

/// Why a revision was rendered.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Operation {
    /// Nothing was installed before.
    #[default]
    Install,
    /// It replaces an earlier revision.
    Upgrade,
}

/// What a plugin may know about the target cluster.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClusterFacts {
    /// The TargetCluster's name; empty for the host's own cluster.
    pub name: String,
    /// The TargetCluster's labels.
    pub labels: BTreeMap<String, String>,
    /// Such as `v1.34.3`.
    pub kubernetes_version: String,
    /// Both `apps/v1` and `apps/v1/Deployment`. Shared, since each call copies its context.
    pub api_versions: Arc<BTreeSet<String>>,
}

/// Secret bytes from which a guest's random numbers are drawn.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seed(#[serde(with = "hex")] pub [u8; 32]);

impl fmt::Debug for Seed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Seed(..)")
    }
}
