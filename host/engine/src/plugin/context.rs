//! The input of every plugin call.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{WrappedRef, WrappedRender};
use crate::k8s::{Object, ObjectRef, Query};

/// Everything that a plugin's result may depend on. It holds secrets, so it has no `Debug`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Context {
    /// The name of this installation of the addon.
    pub instance_name: String,
    /// The namespace for objects that specify none.
    pub target_namespace: String,
    /// The addon version.
    pub version: String,
    /// The values, defaulted and validated if the plugin has a schema.
    pub values: Value,
    /// Why the revision is rendered.
    pub operation: Operation,
    /// The revision's number.
    pub revision: u64,
    /// The target cluster.
    pub cluster: ClusterFacts,
    /// The time that the plugin's clock shows: when the revision was created.
    pub time: Timestamp,
    /// The seed of the plugin's random numbers.
    pub seed: Seed,
    /// The results of the plugin's lookups. A call reads only from this snapshot, never from the cluster.
    pub lookups: Vec<LookupResult>,
    /// Values kept by earlier renders.
    pub kept: BTreeMap<String, String>,
    /// None for a render with no cluster, and in a revision that Davit 0.1.0 made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub options: Option<RenderOptions>,
    /// What a wrapper has asked for in this call. It follows from the rest, and so is not stored.
    #[serde(skip)]
    pub wrapped_renders: Vec<WrappedRender>,
    /// Whether this is a call of `upgrade` for an adoption. No render has it set, so it is never stored.
    #[serde(skip)]
    pub adopting: bool,
}

/// What the Addon asks of a render, beyond its version and values.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RenderOptions {
    /// Whether the version, the values or the target namespace differ from the applied revision's.
    pub spec_changed: bool,
    /// `spec.adopt`.
    pub adopt: bool,
    /// Whether `spec.crds` is `Skip`.
    pub skip_crds: bool,
}

impl Context {
    /// The answer to a plugin's `kept` call. The released WIT has no getter for the options, so one key gives them.
    pub fn kept_value(&self, key: &str) -> Option<String> {
        match key {
            "davit.dev/render-options" => self.options.map(|options| serde_json::json!(options).to_string()),
            _ => self.kept.get(key).cloned(),
        }
    }

    /// The query for a plugin's `get-object` call.
    pub fn query_for(&self, target: &ObjectRef) -> Query {
        let mut query = Query::from(target);
        if query.namespace.is_empty() {
            query.namespace.clone_from(&self.target_namespace);
        }
        query
    }

    /// The objects that `query` found; None if it has not been fetched yet.
    pub fn answer(&self, query: &Query) -> Option<&[Object]> {
        self.answer_for(&[], query)
    }

    /// Like [`Self::answer`], for the wrapped plugin that `asker` leads to, at whatever version it was wrapped.
    pub fn answer_for(&self, asker: &[WrappedRef], query: &Query) -> Option<&[Object]> {
        let is_asker =
            |other: &[WrappedRef]| other.iter().map(|it| &it.plugin).eq(asker.iter().map(|it| &it.plugin));
        let answer = self.lookups.iter().find(|answer| is_asker(&answer.asker) && answer.query == *query)?;
        Some(&answer.objects)
    }
}

/// One lookup and what it found.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LookupResult {
    /// The query as the plugin made it.
    pub query: Query,
    /// The objects found, sorted by namespace and name.
    pub objects: Vec<Object>,
    /// The chain of wrapped plugins down to the one that made the query. Empty for the Addon's own plugin.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub asker: Vec<WrappedRef>,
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
    /// The served APIs, both as `apps/v1` and as `apps/v1/Deployment`. In an `Arc`, because each call clones
    /// its context.
    pub api_versions: Arc<BTreeSet<String>>,
}

/// The secret seed of a plugin's random numbers.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seed(#[serde(with = "hex")] pub [u8; 32]);

impl fmt::Debug for Seed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Seed(..)")
    }
}
