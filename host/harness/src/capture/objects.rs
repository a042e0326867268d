//! Which of the objects that were read go into a capture, and what is left of each.

use std::collections::{BTreeMap, BTreeSet};

use davit_api::{API_VERSION, Condition, ValuesKind, keys};
use davit_engine::addon::ValuesLayer;
use davit_engine::k8s::{Object, ObjectRef};
use serde_json::Value;

use super::recorder::{Found, Reads};

/// A DaemonSet may have thousands.
const MAX_PODS_OF_ONE_OWNER: usize = 50;

/// The Addon without what ties it to one build of its plugin, or to other tools.
pub(super) fn subject(addon: &Object) -> Object {
    let mut addon = without_server_records(addon.clone());
    for path in [["spec", "pluginDigest"], ["spec", "pluginVersion"], ["status", "equivalentPlugins"]] {
        addon.remove(&path);
    }
    addon.remove(&["metadata", "ownerReferences"]);
    let mut annotations = addon.at("/metadata/annotations").as_object().cloned().unwrap_or_default();
    annotations
        .retain(|key, _| key.starts_with("davit") && ![keys::BUNDLE, keys::CLUSTER_INPUTS].contains(&&**key));
    addon.set(&["metadata", "annotations"], annotations);
    // A key ends in a digest of the Job's spec, which may hold secrets.
    if let Some(Value::Object(jobs)) = addon.remove(&["status", "jobs"]) {
        let by_name =
            jobs.iter().filter_map(|(key, outcome)| Some((key.rsplit_once('.')?.0, outcome.clone())));
        addon.set(&["status", "jobs"], Value::from_iter(by_name));
    }
    addon
}

/// The objects of both clusters, which become one in a replay.
pub(super) fn select(addon: &Object, layers: &[ValuesLayer], reads: &mut Reads) -> Vec<Object> {
    let mut found = std::mem::take(&mut reads.target);
    for (key, object) in std::mem::take(&mut reads.hub) {
        let own_layers: Vec<_> = layers.iter().filter(|layer| layer.holder.refers_to(&object)).collect();
        if !own_layers.is_empty() {
            let holder = values_holder(&object, &own_layers, found.remove(&key));
            found.insert(key, holder);
        } else if let Some(resource) = resource_of_hub(&object) {
            found.entry(key).or_insert(resource);
        }
    }
    found.retain(|_, object| object.uid() != addon.uid() && object.label(keys::REVISION_OF).is_none());
    let uids: BTreeSet<_> = found.values().map(|object| object.uid().to_owned()).collect();
    found.retain(|_, it| {
        !it.is("", "Event")
            || (it.text("/type") == "Warning" && uids.contains(it.text("/involvedObject/uid")))
    });
    limit_pods(&mut found, &mut reads.warnings);
    found.into_values().map(without_server_records).collect()
}

/// What a reconcile needs of another Addon, of the TargetCluster or of a namespace. None for any other object.
fn resource_of_hub(object: &Object) -> Option<Object> {
    let mut kept = Object::named(&object.reference());
    let fields: &[&[&str]] = match (object.api_version(), object.kind()) {
        (API_VERSION, "Addon") => {
            let conditions = object.items("/status/conditions").iter();
            let mut ready =
                conditions.filter(|it| it["type"] == Condition::READY).cloned().collect::<Vec<_>>();
            ready.iter_mut().for_each(|condition| condition["message"] = "".into());
            kept.set(&["status", "conditions"], ready);
            &[
                &["spec", "plugin"],
                &["spec", "dependsOn"],
                &["status", "observedGeneration"],
                &["status", "revisions"],
            ]
        }
        (API_VERSION, "TargetCluster") => &[
            &["metadata", "labels"],
            &["spec", "kubeconfigSecretRef"],
            &["spec", "pause"],
            &["spec", "windows"],
        ],
        ("v1", "Namespace") if object.is_terminating() => &[],
        _ => return None,
    };
    let metadata = ["uid", "generation", "finalizers", "deletionTimestamp"].map(|key| ["metadata", key]);
    for path in fields.iter().copied().chain(metadata.iter().map(|path| &path[..])) {
        let value = object.at(&format!("/{}", path.join("/")));
        if !value.is_null() {
            kept.set(path, value.clone());
        }
    }
    Some(kept)
}

/// The key under which the holder of `layer` has the values.
pub(super) fn key_of(layer: &ValuesLayer) -> &str {
    if layer.source.snapshot.is_empty() {
        layer.source.key.as_deref().unwrap_or("values.yaml")
    } else {
        "values"
    }
}

/// `holder` with only the keys that `layers` name, unless it has been `looked_up` too.
///
/// A Secret's YAML becomes a map under `stringData`, so that each value in it can get a stand-in of its own.
fn values_holder(holder: &Object, layers: &[&ValuesLayer], looked_up: Option<Object>) -> Object {
    let mut kept = looked_up.unwrap_or_else(|| Object::named(&holder.reference()));
    for layer in layers {
        let key = key_of(layer);
        let Some(stored) = holder.at("/data").get(key) else { continue };
        let source = &layer.source;
        let is_yaml_in_secret = !source.snapshot.is_empty()
            || (source.kind == ValuesKind::Secret && source.target_path.is_empty());
        match &layer.values {
            Some(values) if is_yaml_in_secret => {
                kept.remove(&["data", key]);
                kept.set(&["stringData", key], values.clone());
            }
            _ => kept.set(&["data", key], stored.clone()),
        }
    }
    kept
}

/// Pods that are not ready are kept first, since they explain a workload's health.
fn limit_pods(found: &mut Found, warnings: &mut BTreeSet<String>) {
    let mut by_owner: BTreeMap<String, Vec<(bool, ObjectRef)>> = BTreeMap::new();
    for (key, pod) in found.iter().filter(|(_, object)| object.is("", "Pod")) {
        let Some(owner) = controller_of(pod) else { continue };
        let is_ready =
            pod.items("/status/conditions").iter().any(|it| it["type"] == "Ready" && it["status"] == "True");
        let owner = ObjectRef::new("", owner.0, pod.namespace(), owner.1).to_string();
        by_owner.entry(owner).or_default().push((is_ready, key.clone()));
    }
    for (owner, mut pods) in by_owner.into_iter().filter(|(_, pods)| pods.len() > MAX_PODS_OF_ONE_OWNER) {
        warnings.insert(format!(
            "only {MAX_PODS_OF_ONE_OWNER} of the {} pods of {owner} are captured",
            pods.len()
        ));
        pods.sort();
        pods.iter().skip(MAX_PODS_OF_ONE_OWNER).for_each(|(_, key)| drop(found.remove(key)));
    }
}

/// The kind and the name of the workload that a pod belongs to.
pub(super) fn controller_of(pod: &Object) -> Option<(&str, &str)> {
    let owner = pod.items("/metadata/ownerReferences").iter().find(|owner| owner["controller"] == true)?;
    Some((owner["kind"].as_str()?, owner["name"].as_str()?))
}

fn without_server_records(mut object: Object) -> Object {
    for field in ["managedFields", "resourceVersion"] {
        object.remove(&["metadata", field]);
    }
    // Most of a CRD is documentation, and a revision has the rendered CRD as well.
    if object.is("apiextensions.k8s.io", "CustomResourceDefinition")
        && let Some(mut versions) = object.remove(&["spec", "versions"])
    {
        remove_descriptions(&mut versions);
        object.set(&["spec", "versions"], versions);
    }
    object
}

fn remove_descriptions(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|key, text| key != "description" || !text.is_string());
            map.values_mut().for_each(remove_descriptions);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_descriptions),
        _ => {}
    }
}

/// The maps in `value` that are Kubernetes objects, at any depth but not within each other.
pub(super) fn visit(value: &mut Value, visitor: &mut impl FnMut(&mut Value)) {
    match value {
        _ if is_object(value) => visitor(value),
        Value::Object(map) => map.values_mut().for_each(|field| visit(field, visitor)),
        Value::Array(items) => items.iter_mut().for_each(|item| visit(item, visitor)),
        _ => {}
    }
}

pub(super) fn is_object(value: &Value) -> bool {
    [&value["apiVersion"], &value["kind"], &value["metadata"]["name"]].iter().all(|part| part.is_string())
}

/// Such as `Secret/web/login`.
pub(super) fn name_of(object: &Value) -> String {
    let parts = [&object["kind"], &object["metadata"]["namespace"], &object["metadata"]["name"]];
    parts.iter().filter_map(|part| part.as_str()).collect::<Vec<_>>().join("/")
}
