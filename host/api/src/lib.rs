//! Davit's custom resources (`davit.dev/v1alpha1`): types, defaults and validation.
//!
//! Doc comments on the types become the descriptions in the CRDs, which users read in `kubectl explain`.

mod addon;
mod addon_plugin;
mod addon_set;
mod amount;
mod backoff;
mod condition;
mod interval;
pub mod keys;
mod patch;
mod reason;
mod schema;
mod selector;
mod signature;
mod target_cluster;
mod webhook;
mod workload_rollout;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube_core::CustomResourceExt;

pub use self::addon::*;
pub use self::addon_plugin::*;
pub use self::addon_set::*;
pub use self::amount::Amount;
pub use self::backoff::Backoff;
pub use self::condition::*;
pub use self::interval::Interval;
pub use self::patch::*;
pub use self::reason::{Problem, Reason};
pub use self::selector::*;
pub use self::signature::*;
pub use self::target_cluster::*;
pub use self::webhook::*;
pub use self::workload_rollout::*;

/// The `apiVersion` of every resource here.
pub const API_VERSION: &str = "davit.dev/v1alpha1";

/// Whether `text` is an RFC 1123 label: 1 to 63 of a-z, 0-9 and hyphens, with no hyphen at either end.
pub fn is_dns_label(text: &str) -> bool {
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    (1..=63).contains(&text.len()) && text.bytes().all(is_allowed) && text.trim_matches('-') == text
}

/// Whether `text` can name a Secret or a ConfigMap: an RFC 1123 subdomain.
pub fn is_object_name(text: &str) -> bool {
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    let is_part =
        |part: &str| !part.is_empty() && part.bytes().all(is_allowed) && part.trim_matches('-') == part;
    text.len() <= 253 && text.split('.').all(is_part)
}

/// The CustomResourceDefinitions of all of Davit's resources.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let mut crds =
        vec![Addon::crd(), AddonPlugin::crd(), AddonSet::crd(), TargetCluster::crd(), WorkloadRollout::crd()];
    let versions = crds.iter_mut().flat_map(|crd| &mut crd.spec.versions);
    versions
        .filter_map(|it| it.schema.as_mut()?.open_api_v3_schema.as_mut())
        .for_each(schema::drop_null_choices);
    crds
}
