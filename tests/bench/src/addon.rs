//! The one addon that Davit and each baseline install: as plain objects, as a bundle and as a chart.

use std::fs;
use std::path::Path;

use anyhow::Result;
use davit_api::API_VERSION;
use davit_testbed::Host;
use serde_json::{Value, json};

pub(crate) const NAMESPACE: &str = "bench";
/// The ConfigMap's `data.greeting`.
pub(crate) const GREETING: &str = "ahoy";
const IMAGE: &str = "example.com/app:1";

pub(crate) fn name(index: usize) -> String {
    format!("app-{index}")
}

pub(crate) fn objects(name: &str, namespace: &str) -> [Value; 4] {
    objects_with(name, namespace, IMAGE)
}

pub(crate) fn objects_with(name: &str, namespace: &str, image: &str) -> [Value; 4] {
    let (metadata, labels) = (json!({"name": name, "namespace": namespace}), json!({"app": name}));
    let pod = json!({"serviceAccountName": name, "containers": [{"name": "app", "image": image}]});
    [
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"greeting": GREETING}}),
        json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        }),
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata,
            "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
        }),
    ]
}

/// An Addon of the bundle. An empty `cluster` is the host's own.
pub(crate) fn resource(name: &str, cluster: &str, target_namespace: &str) -> Value {
    json!({
        "apiVersion": API_VERSION, "kind": "Addon", "metadata": {"name": name, "namespace": Host::NAMESPACE},
        "spec": {"plugin": "app", "clusterName": cluster, "targetNamespace": target_namespace},
    })
}

pub(crate) fn write_bundle(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder.join("v1"))?;
    fs::write(
        folder.join("plugin.yaml"),
        format!("name: app\nengine: manifests\nvalues: {{image: '{IMAGE}'}}\n"),
    )?;
    Ok(fs::write(
        folder.join("v1/app.yaml.j2"),
        template("{{ name }}", "{{ namespace }}", "{{ values.image }}"),
    )?)
}

pub(crate) fn write_chart(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder.join("templates"))?;
    fs::write(folder.join("Chart.yaml"), "apiVersion: v2\nname: app\nversion: 1.0.0\n")?;
    Ok(fs::write(
        folder.join("templates/app.yaml"),
        template("{{ .Release.Name }}", "{{ .Release.Namespace }}", IMAGE),
    )?)
}

fn template(name: &str, namespace: &str, image: &str) -> String {
    objects_with(name, namespace, image).map(|object| format!("---\n{object:#}\n")).concat()
}
