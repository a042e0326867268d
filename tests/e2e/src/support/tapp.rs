//! The tapp-controller addon, which most tests install.

use anyhow::Result;
use serde_json::{Value, json};

use super::Cluster;

pub(crate) const ACCOUNT: &str = "/api/v1/namespaces/kube-system/serviceaccounts/tapp-controller";
pub(crate) const BINDING: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/tapp-controller";
pub(crate) const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/kube-system/deployments/tapp-controller";
pub(crate) const SERVICE: &str = "/api/v1/namespaces/kube-system/services/tapp-controller";
/// The objects that it has in every mode.
pub(crate) const OBJECTS: [&str; 4] = [ACCOUNT, BINDING, DEPLOYMENT, SERVICE];
pub(crate) const NONE: [&str; 0] = [];

/// Rendered unless `registration` is `self`.
pub(crate) const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/tapps.apps.tkestack.io";

/// An Addon's spec, with further `fields`.
pub(crate) fn spec(mut fields: Value) -> Value {
    fields["plugin"] = json!("tapp-controller");
    fields
}

pub(crate) fn image(version: &str) -> String {
    format!("tkestack/tapp-controller:{version}")
}

pub(crate) fn image_of(deployment: &Value) -> &str {
    deployment["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap_or_default()
}

/// The UIDs of [`OBJECTS`], which all must exist.
pub(crate) async fn uids(cluster: &Cluster) -> Result<Vec<Value>> {
    let mut uids = Vec::new();
    for path in OBJECTS {
        uids.push(cluster.get(path).await?["metadata"]["uid"].take());
    }
    Ok(uids)
}
