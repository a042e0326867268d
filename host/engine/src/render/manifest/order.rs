//! The order in which objects are applied. They are removed in reverse.

use serde::{Deserialize, Serialize};

use super::options::ObjectOptions;
use crate::k8s::Object;

/// An object's position in the apply order.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ApplyOrder {
    pub(crate) wave: i32,
    pub(crate) tier: Tier,
}

/// The order of kinds within a wave. Each tier may depend on those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Tier {
    Namespace,
    Definition,
    /// ServiceAccounts and roles. They precede bindings, because binding a role that does not exist yet
    /// requires the `bind` permission.
    Identity,
    Configuration,
    /// Never applied. It is removed after the workload, which would otherwise create it again.
    CreatedByWorkload,
    Workload,
    CustomResource,
    /// Admission configuration and APIServices. They come last because they intercept requests, and so could
    /// block the creation of the objects that their own backend needs.
    Interceptor,
}

impl ApplyOrder {
    pub(crate) fn of(object: &Object) -> Self {
        Self { wave: ObjectOptions::of(object).wave, tier: Tier::of(object) }
    }
}

impl Tier {
    fn of(object: &Object) -> Self {
        match (object.group(), object.kind()) {
            ("", "Namespace") => Self::Namespace,
            ("apiextensions.k8s.io", _) => Self::Definition,
            ("", "ServiceAccount") | ("rbac.authorization.k8s.io", "Role" | "ClusterRole") => Self::Identity,
            ("", "Pod" | "ReplicationController") | ("batch" | "autoscaling", _) => Self::Workload,
            ("apps", kind) if kind != "ControllerRevision" => Self::Workload,
            ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Self::Interceptor,
            (
                ""
                | "apps"
                | "policy"
                | "rbac.authorization.k8s.io"
                | "networking.k8s.io"
                | "storage.k8s.io"
                | "scheduling.k8s.io"
                | "node.k8s.io"
                | "coordination.k8s.io"
                | "discovery.k8s.io"
                | "flowcontrol.apiserver.k8s.io",
                _,
            ) => Self::Configuration,
            _ => Self::CustomResource,
        }
    }
}
