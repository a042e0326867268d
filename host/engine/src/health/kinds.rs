//! The health checks for kinds other than workloads and pods.

use serde_json::Value;

use super::conditions::{LiveCondition, is_observed, true_condition, unobserved, waiting_for};
use crate::k8s::{Object, ObjectRef, Query};
use crate::plugin::Verdict;

/// How the message starts for an autoscaler that could scale if it had metrics.
pub(super) const NO_METRICS: &str = "it has no metrics";

pub(super) fn job(job: &Object) -> Verdict {
    if let Some(failed) = true_condition(job, "Failed") {
        return Verdict::degraded(failed.cause());
    }
    if true_condition(job, "Complete").is_some() {
        return Verdict::healthy("it has completed");
    }
    match (job.at("/spec/suspend") == true, true_condition(job, "Suspended").is_some()) {
        (true, true) => Verdict::suspended("it is suspended"),
        (true, false) => Verdict::progressing("it is being suspended"),
        (false, _) => Verdict::progressing("it has not completed yet"),
    }
}

pub(super) fn claim(claim: &Object, evidence: &[Object]) -> Verdict {
    match claim.text("/status/phase") {
        "Bound" => Verdict::healthy("it is bound"),
        "Lost" => Verdict::degraded("it has lost its volume"),
        "Pending" if awaits_first_pod(claim, evidence) => {
            Verdict::healthy("it will be bound when a pod uses it")
        }
        _ => Verdict::progressing("it is not bound to a volume yet"),
    }
}

/// The query for a PersistentVolumeClaim's StorageClass, if the claim has no volume and the scheduler has not
/// selected a node for it yet.
pub(super) fn storage_class(claim: &Object) -> Option<Query> {
    let class = claim.text("/spec/storageClassName");
    let is_unused = claim.is("", "PersistentVolumeClaim")
        && claim.text("/spec/volumeName").is_empty()
        && claim.annotation("volume.kubernetes.io/selected-node").is_none();
    (is_unused && !class.is_empty())
        .then(|| (&ObjectRef::new("storage.k8s.io/v1", "StorageClass", "", class)).into())
}

fn awaits_first_pod(claim: &Object, evidence: &[Object]) -> bool {
    storage_class(claim).is_some_and(|query| {
        evidence
            .iter()
            .any(|class| query.matches(class) && class.text("/volumeBindingMode") == "WaitForFirstConsumer")
    })
}

pub(super) fn service(service: &Object) -> Verdict {
    if service.text("/spec/type") == "LoadBalancer" { load_balancer(service) } else { exists() }
}

pub(super) fn load_balancer(object: &Object) -> Verdict {
    match object.items("/status/loadBalancer/ingress") {
        [] => Verdict::progressing("no load balancer has given it an address yet"),
        _ => Verdict::healthy("it has a load balancer"),
    }
}

pub(super) fn autoscaler(autoscaler: &Object) -> Verdict {
    // autoscaling/v1 has no field for conditions.
    let annotation = autoscaler.annotation("autoscaling.alpha.kubernetes.io/conditions").unwrap_or("[]");
    let Ok(mut conditions) = serde_json::from_str::<Vec<Value>>(annotation) else {
        return Verdict::unknown("its conditions annotation is not a JSON list");
    };
    conditions.extend_from_slice(autoscaler.items("/status/conditions"));
    let find = |kind| LiveCondition::among(&conditions, kind);
    let able = find("AbleToScale");
    if let Some(failed) = able.filter(|able| able.reason().starts_with("Failed")) {
        return Verdict::degraded(failed.cause());
    }
    let works = [able, find("ScalingLimited")].iter().flatten().any(LiveCondition::is_true);
    match find("ScalingActive").filter(|active| active.is_false() && active.reason() != "ScalingDisabled") {
        // New pods have no metrics for a minute or so, in every rollout.
        Some(inactive) if works && inactive.reason().ends_with("Metric") => {
            Verdict::progressing(format!("{NO_METRICS}: {}", inactive.cause()))
        }
        Some(inactive) => Verdict::degraded(inactive.cause()),
        None if works => Verdict::healthy("it is able to scale"),
        None => Verdict::progressing("it is not able to scale yet"),
    }
}

/// Ignores the pod counts: a PodDisruptionBudget that allows no disruption is working as intended.
pub(super) fn disruption_budget(budget: &Object) -> Verdict {
    match LiveCondition::of(budget, "DisruptionAllowed") {
        Some(condition) if condition.reason() == "SyncFailed" => Verdict::degraded(condition.cause()),
        _ if is_observed(budget) => Verdict::healthy("it is in force"),
        _ => unobserved(),
    }
}

pub(super) fn definition(definition: &Object) -> Verdict {
    let false_condition = |kind| LiveCondition::of(definition, kind).filter(LiveCondition::is_false);
    let refusal = false_condition("NamesAccepted")
        .or(false_condition("Established").filter(|it| it.reason() != "Installing"));
    match refusal {
        Some(condition) => Verdict::degraded(condition.to_string()),
        None => {
            waiting_for(definition, "Established").unwrap_or_else(|| Verdict::healthy("it is established"))
        }
    }
}

pub(super) fn api_service(service: &Object) -> Verdict {
    waiting_for(service, "Available").unwrap_or_else(|| Verdict::healthy("it is available"))
}

fn exists() -> Verdict {
    Verdict::healthy("it exists")
}
