//! Small objects for tests to create and render. Those that have a namespace are in `default`.

use davit_api::keys;
use davit_engine::k8s::{Object, ObjectRef};
use serde_json::{Value, json};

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
}

impl ObjectExt for Value {
    fn with(mut self, patch: Value) -> Value {
        json_patch::merge(&mut self, &patch);
        self
    }
}

/// The object at `target`, with these further fields.
pub(crate) fn object(target: &ObjectRef, fields: Value) -> Value {
    Value::from(Object::named(target)).with(fields)
}

pub(crate) fn reference(object: &Value) -> ObjectRef {
    Object::try_from(object.clone()).unwrap().reference()
}

fn namespaced(api_version: &str, kind: &str, name: &str, fields: Value) -> Value {
    object(&ObjectRef::new(api_version, kind, "default", name), fields)
}

pub(crate) fn namespace(name: &str) -> Value {
    object(&ObjectRef::new("v1", "Namespace", "", name), json!({}))
}

pub(crate) fn config_map_with(name: &str, value: &str) -> Value {
    namespaced("v1", "ConfigMap", name, json!({"data": {"key": value}}))
}

/// A ConfigMap whose content does not matter.
pub(crate) fn config_map(name: &str) -> Value {
    config_map_with(name, "value")
}

pub(crate) fn claim(name: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    namespaced("v1", "PersistentVolumeClaim", name, json!({"spec": spec}))
}

/// Where a workload of this module has its image.
pub(crate) const IMAGE: &str = "/spec/template/spec/containers/0/image";

pub(crate) fn deployment(name: &str, image: &str) -> Value {
    let (labels, pod) = (json!({"app": name}), json!({"containers": [{"name": "main", "image": image}]}));
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    namespaced("apps/v1", "Deployment", name, json!({"spec": spec}))
}

pub(crate) fn job(name: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "hook:1"}]});
    namespaced("batch/v1", "Job", name, json!({"spec": {"backoffLimit": 0, "template": {"spec": pod}}}))
}

/// A Job whose pod runs `image`.
pub(crate) fn job_of(name: &str, image: &str) -> Value {
    job(name)
        .with(json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": image}]}}}}))
}

/// A step that comes before the apply.
pub(crate) fn step(action: Value) -> Value {
    json!({"when": "before", "action": action, "irreversible": false})
}

pub(crate) fn run_job(job: &Value, retries: u32) -> Value {
    step(json!({"runJob": {"job": job, "retries": retries}}))
}

pub(crate) fn hook(name: &str, moments: &str) -> Value {
    job(name).annotated(keys::HOOK, moments)
}

/// A CRD that takes any fields.
pub(crate) fn definition(api_version: &str, kind: &str) -> Value {
    let (group, version) = api_version.split_once('/').unwrap();
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
    });
    object(&crd(&format!("{plural}.{group}")), json!({"spec": spec}))
}

pub(crate) fn crd(name: &str) -> ObjectRef {
    ObjectRef::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", name)
}

/// The API version of [`custom`] objects.
pub(crate) const EXAMPLE: &str = "example.com/v1";

pub(crate) fn custom(kind: &str, name: &str) -> Value {
    namespaced(EXAMPLE, kind, name, json!({"spec": {"size": 1}}))
}
