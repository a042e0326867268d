//! Decides how to keep a TargetCluster in step with the Cluster API Cluster of the same namespace and name.
//!
//! Annotations record which labels and which pause were copied. So all that a user sets stays, and the record
//! survives a restore, as `managedFields` may not.

use std::collections::BTreeMap;

use davit_api::{API_VERSION, keys};
use serde_json::{Map, Value, json};

use crate::k8s::{Object, ObjectRef};
use crate::ports::Write;

/// The API versions at which Clusters are understood, the preferred one first.
pub const API_VERSIONS: [&str; 2] = ["cluster.x-k8s.io/v1beta2", "cluster.x-k8s.io/v1beta1"];
/// The kind of a Cluster.
pub const KIND: &str = "Cluster";
/// Pauses a Cluster, whatever its value.
const PAUSED: &str = "cluster.x-k8s.io/paused";

/// What to do about the TargetCluster.
#[derive(Debug, PartialEq)]
pub enum Enrolment {
    /// Nothing.
    Settled,
    /// Create or change it.
    Write(Write),
    /// Delete it, unless it has changed since it was read. That touches nothing on its cluster.
    Delete,
    /// Leave it to the user who made it, and tell them this.
    Conflict(String),
}

/// `cluster` and `target` are None only if they are known not to exist.
pub fn decide(cluster: Option<&Object>, target: Option<&Object>) -> Enrolment {
    let remaining = cluster.filter(|cluster| !cluster.is_terminating());
    let Some(target) = target else {
        // No later signal will do: nodes become ready only once an addon has brought their network.
        let initialized = remaining.filter(|it| it.condition("ControlPlaneInitialized")["status"] == "True");
        return initialized.map_or(Enrolment::Settled, |cluster| Enrolment::Write(create(cluster)));
    };
    match target.annotation(keys::CLUSTER_API) {
        _ if target.is_terminating() => return Enrolment::Settled,
        Some("true") => {}
        Some("false") => return Enrolment::Settled,
        _ => return remaining.map_or(Enrolment::Settled, |_| conflict(target)),
    }
    match (remaining, target.annotation(keys::CLUSTER_API_UID)) {
        (Some(cluster), uid) if uid.is_none_or(|uid| uid == cluster.uid()) => update(cluster, target),
        (_, Some(_)) if cluster.is_some_and(|it| it.has_finalizer("orphan")) => {
            Enrolment::Write(orphan(target))
        }
        // Its Cluster is being deleted, is gone, or has been replaced by one that its values may not fit.
        (_, Some(_)) => Enrolment::Delete,
        (_, None) => Enrolment::Settled,
    }
}

fn conflict(target: &Object) -> Enrolment {
    Enrolment::Conflict(format!(
        "{} exists and is left as it is; to give it this Cluster's labels and pause, annotate it with {}=true",
        target.reference(),
        keys::CLUSTER_API
    ))
}

fn create(cluster: &Object) -> Write {
    let address = ObjectRef::new(API_VERSION, "TargetCluster", cluster.namespace(), cluster.name());
    let mut target = Object::named(&address);
    target.set(&["metadata", "annotations", keys::CLUSTER_API], "true");
    target.set(&["spec", "kubeconfigSecretRef", "name"], format!("{}-kubeconfig", cluster.name()));
    Write::Create(in_step(cluster, target))
}

fn update(cluster: &Object, target: &Object) -> Enrolment {
    let wanted = in_step(cluster, target.clone());
    let mut patch = merge_patch(target.json(), wanted.json());
    if patch.as_object().is_some_and(Map::is_empty) {
        return Enrolment::Settled;
    }
    patch["metadata"]["resourceVersion"] = target.resource_version().into();
    Enrolment::Write(Write::MergePatch(target.reference(), patch))
}

/// `target` with the labels, the pause and the UID of `cluster`.
fn in_step(cluster: &Object, mut target: Object) -> Object {
    // Davit's own labels on a Cluster describe that object, as when an Addon has rendered it.
    let is_copied = |key: &str| !key.starts_with("davit.dev/") || key == keys::WORKER_NAME;
    let labels = cluster.at("/metadata/labels").as_object().into_iter().flatten();
    let labels: BTreeMap<_, _> =
        labels.map(|(key, value)| (key.as_str(), value)).filter(|(key, _)| is_copied(key)).collect();
    let copied_before = target.remove(&["metadata", "annotations", keys::COPIED_LABELS]).unwrap_or_default();
    for key in copied_before.as_str().unwrap_or_default().split(',') {
        target.remove(&["metadata", "labels", key]);
    }
    labels.iter().for_each(|(key, value)| target.set(&["metadata", "labels", key], (*value).clone()));
    if !labels.is_empty() {
        target.set(
            &["metadata", "annotations", keys::COPIED_LABELS],
            Vec::from_iter(labels.into_keys()).join(","),
        );
    }

    let copied_pause = ["metadata", "annotations", keys::COPIED_PAUSE];
    if cluster.at("/spec/paused") != true && cluster.annotation(PAUSED).is_none() {
        if target.remove(&copied_pause).is_some() {
            target.set(&["spec", "pause"], false);
        }
    } else if target.at("/spec/pause") != true {
        target.set(&copied_pause, "true");
        target.set(&["spec", "pause"], true);
    }

    // Not an owner reference: the garbage collector takes an owner whose API version is not served for deleted.
    target.set(&["metadata", "annotations", keys::CLUSTER_API_UID], cluster.uid());
    target
}

/// The write after which `target` outlasts its Cluster.
pub fn orphan(target: &Object) -> Write {
    let metadata = json!({"uid": target.uid(), "annotations": {keys::CLUSTER_API_UID: null}});
    Write::MergePatch(target.reference(), json!({"metadata": metadata}))
}

/// The RFC 7386 patch that turns `old` into `new`.
fn merge_patch(old: &Value, new: &Value) -> Value {
    let (Some(before), Some(after)) = (old.as_object(), new.as_object()) else { return new.clone() };
    let changed = before.keys().chain(after.keys()).filter(|key| old[*key] != new[*key]);
    changed.map(|key| (key.clone(), merge_patch(&old[key], &new[key]))).collect()
}

#[cfg(test)]
mod tests;
