//! What a scenario file has under `captured`. The doc comments are the descriptions in its JSON Schema.

use std::collections::{BTreeMap, BTreeSet};

use davit_engine::k8s::Object;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::server::ApiOverrides;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Captured {
    /// When the virtual clock starts.
    #[schemars(with = "String")]
    pub(super) time: Timestamp,
    /// The host's --installation.
    pub(super) installation: String,
    /// The host's --namespace.
    pub(super) host_namespace: String,
    /// Whether the host cannot reach the Addon's cluster.
    #[serde(default, rename = "unreachable", skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_unreachable: bool,
    /// Each text that stands in for a secret, with the name of that secret.
    #[serde(default)]
    pub(super) stand_ins: BTreeMap<String, String>,
    /// The Addon, with its status.
    #[schemars(with = "Map<String, Value>")]
    pub(crate) addon: Object,
    /// The objects of its cluster and of the hub, with their status.
    #[serde(default)]
    #[schemars(with = "Vec<Map<String, Value>>")]
    pub(super) objects: Vec<Object>,
    /// Those in which someone else had taken over rendered fields.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) drifted: BTreeSet<String>,
    /// Its stored revisions, oldest first.
    #[serde(default)]
    pub(super) revisions: Vec<Map<String, Value>>,
    /// The APIs that the cluster serves beyond those of its version, and those that it lacks.
    #[serde(default)]
    pub(super) apis: ApiOverrides,
}
