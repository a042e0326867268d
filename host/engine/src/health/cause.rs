//! Finds out why a workload or a Job is stuck, from its pods and events.

use std::collections::BTreeMap;

use super::conditions::{join_with_colon, true_condition};
use super::pod;
use super::workload::{WorkloadCounts, is_workload};
use crate::k8s::{Object, Query};

/// The query for the pods of a workload or a Job.
pub(super) fn pods(object: &Object) -> Option<Query> {
    if !is_workload(object.group(), object.kind()) && !object.is("batch", "Job") {
        return None;
    }
    // A query cannot express `matchExpressions`. If there are no `matchLabels`, use the template's labels,
    // which always match the selector.
    let labels = ["/spec/selector/matchLabels", "/spec/template/metadata/labels"]
        .into_iter()
        .filter_map(|pointer| serde_json::from_value::<BTreeMap<_, _>>(object.at(pointer).clone()).ok())
        .find(|labels| !labels.is_empty())?;
    Some(Query { labels, ..Query::all("v1", "Pod", object.namespace()) })
}

/// The query for the events in the object's namespace, if it lacks pods and its kind reports the reason only
/// in events.
pub(super) fn events(object: &Object) -> Option<Query> {
    let lacks_pods = match object.kind() {
        "StatefulSet" | "DaemonSet" => WorkloadCounts::of(object)?.lacks_pods(),
        _ => object.is("batch", "Job") && is_idle_job(object),
    };
    lacks_pods.then(|| Query::all("v1", "Event", object.namespace()))
}

/// Why `object` is stuck. The result does not depend on the order of `evidence`, so that the status does not
/// change needlessly.
pub(super) fn find(object: &Object, evidence: &[Object]) -> Option<String> {
    let query = pods(object);
    let among_pods = |diagnose: fn(&Object) -> Option<String>| {
        let query = query.as_ref()?;
        let pods =
            evidence.iter().filter(|pod| query.matches(pod) && !pod.is_terminating() && may_own(object, pod));
        // An evicted pod lingers long after it was replaced, so live pods come first.
        let found =
            pods.filter_map(|pod| Some((pod.text("/status/phase") == "Failed", pod.name(), diagnose(pod)?)));
        found.min().map(|(_, name, cause)| format!("pod {name}: {cause}"))
    };
    true_condition(object, "ReplicaFailure")
        .map(|condition| condition.cause())
        .or_else(|| among_pods(pod::problem))
        .or_else(|| among_pods(pod::unready_container))
        .or_else(|| failed_create(object, evidence))
}

fn failed_create(object: &Object, evidence: &[Object]) -> Option<String> {
    let query = events(object)?;
    let latest = evidence
        .iter()
        .filter(|event| query.matches(event) && event.text("/reason") == "FailedCreate")
        .filter(|event| {
            ["kind", "name", "uid"].map(|field| event.text(&format!("/involvedObject/{field}")))
                == [object.kind(), object.name(), object.uid()]
        })
        .max_by_key(|event| (event.text("/lastTimestamp"), event.name()))?;
    Some(join_with_colon("FailedCreate", latest.text("/message")))
}

/// Whether `pod` can belong to `object`, going by its owner references, since selectors may overlap. A
/// Deployment's pods belong to ReplicaSets that are named after it.
fn may_own(object: &Object, pod: &Object) -> bool {
    let mut controllers =
        pod.items("/metadata/ownerReferences").iter().filter(|owner| owner["controller"] == true);
    controllers.all(|owner| match (object.kind(), owner["name"].as_str().unwrap_or_default()) {
        ("Deployment", name) => name.rsplit_once('-').is_some_and(|(prefix, _)| prefix == object.name()),
        (kind, name) => owner["kind"] == kind && name == object.name(),
    })
}

fn is_idle_job(job: &Object) -> bool {
    !job.at("/status/startTime").is_null()
        && job.at("/status/active").as_i64().unwrap_or(0) == 0
        && ["Complete", "Failed", "Suspended"].iter().all(|kind| true_condition(job, kind).is_none())
}
