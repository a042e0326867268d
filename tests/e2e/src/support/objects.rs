//! Small objects for tests to render. Those that have a namespace are in `default`.

use davit_api::keys;
use serde_json::{Value, json};

/// The API group of [`definition`].
pub(crate) const GROUP: &str = "example.com";

/// Variations on an object.
pub(crate) trait ObjectExt: Sized {
    /// With a merge patch applied.
    fn with(self, patch: Value) -> Value;

    fn annotated(self, key: &str, value: &str) -> Value {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    fn in_namespace(self, namespace: &str) -> Value {
        self.with(json!({"metadata": {"namespace": namespace}}))
    }

    fn in_wave(self, wave: i32) -> Value {
        self.annotated(keys::WAVE, &wave.to_string())
    }

    /// With one container, which has these further fields.
    fn with_container(self, fields: Value) -> Value {
        let container = json!({"name": "main", "image": "app:1"}).with(fields);
        self.with(json!({"spec": {"template": {"spec": {"containers": [container]}}}}))
    }
}

impl ObjectExt for Value {
    fn with(mut self, patch: Value) -> Value {
        json_patch::merge(&mut self, &patch);
        self
    }
}

pub(crate) fn cluster_scoped(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

pub(crate) fn namespaced(api_version: &str, kind: &str, name: &str) -> Value {
    cluster_scoped(api_version, kind, name).in_namespace("default")
}

/// How a step names an object.
pub(crate) fn reference(object: &Value) -> Value {
    object["metadata"].clone().with(json!({
        "apiVersion": object["apiVersion"],
        "kind": object["kind"],
        "annotations": null,
        "labels": null,
    }))
}

pub(crate) fn namespace(name: &str) -> Value {
    cluster_scoped("v1", "Namespace", name)
}

pub(crate) fn config_map_with(name: &str, data: Value) -> Value {
    namespaced("v1", "ConfigMap", name).with(json!({"data": data}))
}

/// A ConfigMap whose content does not matter.
pub(crate) fn config_map(name: &str) -> Value {
    config_map_with(name, json!({"key": "value"}))
}

pub(crate) fn secret(name: &str, strings: Value) -> Value {
    namespaced("v1", "Secret", name).with(json!({"stringData": strings}))
}

pub(crate) fn cluster_role(name: &str) -> Value {
    cluster_scoped("rbac.authorization.k8s.io/v1", "ClusterRole", name)
}

pub(crate) fn service(name: &str) -> Value {
    let spec = json!({"selector": {"app": name}, "ports": [{"name": "https", "port": 443}]});
    namespaced("v1", "Service", name).with(json!({"spec": spec}))
}

pub(crate) fn deployment(name: &str, image: &str) -> Value {
    let labels = json!({"app": name});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    namespaced("apps/v1", "Deployment", name)
        .with(json!({"spec": spec}))
        .with_container(json!({"image": image}))
}

pub(crate) fn job(name: &str, image: &str) -> Value {
    let spec = json!({"backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never"}}});
    namespaced("batch/v1", "Job", name).with(json!({"spec": spec})).with_container(json!({"image": image}))
}

/// A Job that the cluster deletes the moment it ends.
pub(crate) fn self_deleting_job(name: &str, image: &str) -> Value {
    job(name, image).with(json!({"spec": {"ttlSecondsAfterFinished": 0}}))
}

pub(crate) fn hook(name: &str, moments: &str) -> Value {
    job(name, "hook:1").annotated(keys::HOOK, moments)
}

/// A claim, and the volume that the cluster binds it to.
pub(crate) fn claim_and_volume(name: &str) -> (Value, Value) {
    let size = json!({"storage": "1Gi"});
    let spec = json!({"spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": name}});
    let claim = json!({"spec": {"resources": {"requests": size}}});
    let volume = json!({"spec": {"capacity": size, "hostPath": {"path": "/nowhere"}}});
    (
        namespaced("v1", "PersistentVolumeClaim", name).with(spec.clone()).with(claim),
        cluster_scoped("v1", "PersistentVolume", name).with(spec).with(volume),
    )
}

/// A CRD that takes any fields, and stores the last of its versions.
pub(crate) fn definition(kind: &str, versions: &[&str]) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = |name| json!({"name": name, "served": true, "storage": Some(name) == versions.last(), "schema": schema});
    let spec = json!({
        "group": GROUP,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": versions.iter().map(version).collect::<Value>(),
    });
    cluster_scoped("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("{plural}.{GROUP}"))
        .with(json!({"spec": spec}))
}

/// An object of a [`definition`], at v1.
pub(crate) fn custom(kind: &str, name: &str) -> Value {
    namespaced(&format!("{GROUP}/v1"), kind, name).with(json!({"spec": {"size": 1}}))
}

/// Where a webhook or an aggregated API finds no backend. No such Service exists, so nothing is dialled.
pub(crate) fn missing_service() -> Value {
    json!({"namespace": "default", "name": "missing"})
}

/// A webhook that refuses every write to a ConfigMap in `namespace`, because it has no backend.
pub(crate) fn dead_webhook(namespace: &str) -> Value {
    let rule =
        json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["*"], "resources": ["configmaps"]});
    let webhook = json!({
        "name": "dead.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail",
        "clientConfig": {"service": missing_service()},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [rule],
    });
    cluster_scoped("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", namespace)
        .with(json!({"webhooks": [webhook]}))
}
