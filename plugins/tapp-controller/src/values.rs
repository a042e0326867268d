//! The addon's values, and what follows from them.

use std::collections::BTreeMap;

use davit_sdk::pod::{Resources, Toleration};
use davit_sdk::prelude::*;

/// Names the container and every object but the CRD. It cannot change: the webhook's certificate is issued
/// for this Service name.
pub(crate) const NAME: &str = "tapp-controller";
/// The program registers its CRD and its webhook through these, which Kubernetes 1.22 removed.
pub(crate) const SELF_REGISTRATION_APIS: [&str; 2] =
    ["apiextensions.k8s.io/v1beta1", "admissionregistration.k8s.io/v1beta1"];

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct TappController {
    /// What precedes `/tapp-controller:VERSION` in the image's name.
    #[schemars(regex(pattern = r"^[A-Za-z0-9._:/\[\]-]*$"))]
    registry: String,
    /// The container's requests and limits.
    pub(crate) resources: Resources,
    /// The labels that the pod's node must have.
    pub(crate) node_selector: BTreeMap<String, String>,
    /// The taints that the pod accepts.
    pub(crate) tolerations: Vec<Toleration>,
    /// The pod's rights: `cluster-admin`, or `minimal` for only what the program uses.
    pub(crate) rbac: Rbac,
    /// Who registers the TApp API: the pod (`self`), Davit (`host`), or whichever can (`auto`).
    registration: Registration,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Rbac {
    ClusterAdmin,
    Minimal,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Registration {
    Auto,
    #[serde(rename = "self")]
    Pod,
    Host,
}

impl Default for TappController {
    fn default() -> Self {
        Self {
            registry: "tkestack".into(),
            resources: Resources::default().request("cpu", "1").request("memory", "512Mi"),
            node_selector: BTreeMap::new(),
            tolerations: Vec::new(),
            rbac: Rbac::ClusterAdmin,
            registration: Registration::Auto,
        }
    }
}

impl TappController {
    pub(crate) fn image(&self, cx: &Context) -> String {
        match self.registry.trim_matches('/') {
            "" => format!("{NAME}:{}", cx.version()),
            registry => format!("{registry}/{NAME}:{}", cx.version()),
        }
    }

    pub(crate) fn registers_itself(&self, cx: &Context) -> bool {
        match self.registration {
            Registration::Auto => SELF_REGISTRATION_APIS.iter().all(|api| cx.serves(api)),
            Registration::Pod => true,
            Registration::Host => false,
        }
    }
}
