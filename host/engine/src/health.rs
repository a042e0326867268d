//! Health checks for single objects, and for an addon as a whole.
//!
//! [`judge`] gives the built-in verdict on one object, and [`HealthChecks`] the user's. `summarise` combines the
//! verdicts and a plugin's component conditions into the Addon's conditions. `docs/health.md` has the rules.

mod cause;
mod cel;
mod checks;
mod component;
mod conditions;
mod conventions;
mod events;
mod kinds;
mod pod;
mod rules;
mod spelling;
mod summary;
#[cfg(test)]
mod tests;
mod union;
mod workload;

use davit_api::{WorkloadRolloutStatus, keys};

pub use self::checks::HealthChecks;
pub(crate) use self::component::HOST_COMPONENT;
pub(crate) use self::events::{operand_versions, status_events};
pub use self::spelling::misspelling;
pub(crate) use self::summary::{HealthInput, HealthSummary, is_settled, summarise, unknown_unions};
use self::workload::WorkloadCounts;
use crate::k8s::{Object, ObjectRef, Query};
pub use crate::plugin::{HealthStatus, Verdict};
use crate::text;

/// The built-in verdict on a live object. Its message is one line of limited length.
///
/// `evidence` holds the results of the queries from [`evidence`], and may be empty. Unrelated objects in it
/// are ignored.
pub fn judge(object: &Object, evidence: &[Object]) -> Verdict {
    complete(by_kind(object, evidence), object, evidence)
}

/// Like [`judge`], in a cluster that runs no operators. A custom resource there need not get a status.
pub(crate) fn judge_without_operators(object: &Object) -> Verdict {
    let has_reported = conditions::has_status(object) && !rules::has_default_status(object);
    if has_reported || conventions::is_built_in(object) || object.is_terminating() {
        return judge(object, &[]);
    }
    complete(conventions::unchecked(), object, &[])
}

/// Whether `verdict` is on an autoscaler that lacks nothing but metrics.
///
/// The workload runs as well without them, and the cluster may have no metrics server, so no rollout waits.
pub(crate) fn only_lacks_metrics(target: &ObjectRef, verdict: &Verdict) -> bool {
    (target.group(), target.kind.as_str()) == ("autoscaling", "HorizontalPodAutoscaler")
        && verdict.status == HealthStatus::Progressing
        && verdict.message.starts_with(kinds::NO_METRICS)
}

/// Adds what holds for every kind to the verdict by kind.
fn complete(mut verdict: Verdict, object: &Object, evidence: &[Object]) -> Verdict {
    if verdict.status == HealthStatus::Healthy {
        verdict = missing_condition(object).unwrap_or(verdict);
    } else if let Some(cause) = cause::find(object, evidence) {
        verdict.message = format!("{}: {cause}", verdict.message);
    }
    verdict.message = text::line(&verdict.message, text::MAX_MESSAGE);
    verdict
}

/// The queries for pods, events or a StorageClass that may explain why `object` is not Healthy.
///
/// The caller may skip a query that fails. The verdict is then less specific or stricter, but never wrongly
/// Healthy.
pub fn evidence(object: &Object) -> Vec<Query> {
    // Until the workload's controller has observed the current spec, its pods say nothing about that spec.
    if WorkloadCounts::of(object).is_some() && !conditions::is_observed(object) {
        return Vec::new();
    }
    [cause::pods(object), cause::events(object), kinds::storage_class(object)].into_iter().flatten().collect()
}

/// Whether `live` is held up by a fault, as opposed to being slow: `evidence` shows a fault and changes the
/// verdict, or the object's controller reports that it cannot create or delete pods.
pub(crate) fn is_stuck(live: &Object, evidence: &[Object]) -> bool {
    (shows_fault(evidence) && judge(live, evidence) != judge(live, &[]))
        || live.condition("ReplicaFailure")["status"] == "True"
}

/// Whether `evidence` shows a fault, as opposed to pods that are only slow to start.
fn shows_fault(evidence: &[Object]) -> bool {
    evidence.iter().any(|object| match object.kind() {
        "Pod" => pod::problem(object).is_some(),
        _ => object.text("/reason") == "FailedCreate",
    })
}

/// A lower bound on the workload's pods that are both updated and ready. It is 0 until the status describes
/// the current generation.
pub(crate) fn ready_pods(object: &Object) -> i64 {
    if object.is("davit.dev", "WorkloadRollout") && conditions::is_observed(object) {
        let status: WorkloadRolloutStatus = object.status();
        return i64::from(status.upgraded_ready_replicas).min(i32::MAX.into());
    }
    WorkloadCounts::of(object).map_or(0, |workload| workload.updated_and_ready())
}

/// Why a workload has too few ready pods, if its conditions or `evidence` give a cause.
pub(crate) fn cause(object: &Object, evidence: &[Object]) -> Option<String> {
    cause::find(object, evidence)
}

fn by_kind(object: &Object, evidence: &[Object]) -> Verdict {
    if object.is_terminating() {
        return terminating();
    }
    if let Some(workload) = WorkloadCounts::of(object) {
        return workload.verdict();
    }
    if let Some(verdict) = rules::verdict(object) {
        return verdict;
    }
    if conditions::has_stale_status(object) {
        return conditions::unobserved();
    }
    match (object.group(), object.kind()) {
        ("", "Pod") => pod::verdict(object),
        ("", "PersistentVolumeClaim") => kinds::claim(object, evidence),
        ("", "Service") => kinds::service(object),
        ("networking.k8s.io" | "extensions", "Ingress") => kinds::load_balancer(object),
        ("batch", "Job") => kinds::job(object),
        ("autoscaling", "HorizontalPodAutoscaler") => kinds::autoscaler(object),
        ("policy", "PodDisruptionBudget") => kinds::disruption_budget(object),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => kinds::definition(object),
        ("apiregistration.k8s.io", "APIService") => kinds::api_service(object),
        _ => conventions::verdict(object),
    }
}

fn terminating() -> Verdict {
    Verdict::progressing("it is being deleted")
}

fn missing_condition(object: &Object) -> Option<Verdict> {
    let required = object.annotation(keys::READY_CONDITION)?.split(',').map(str::trim);
    required.filter(|kind| !kind.is_empty()).find_map(|kind| conditions::waiting_for(object, kind))
}
