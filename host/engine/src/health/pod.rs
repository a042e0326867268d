//! The health of a pod, and the pod failures that explain why a workload is stuck.

use serde_json::Value;

use super::conditions::{LiveCondition, join_with_colon, true_condition};
use crate::k8s::Object;
use crate::plugin::Verdict;

pub(super) fn verdict(pod: &Object) -> Verdict {
    // The kubelet may restart the containers of a pod that runs to completion, so such a pod is Degraded only
    // once its phase is Failed.
    let runs_forever = !matches!(pod.text("/spec/restartPolicy"), "Never" | "OnFailure");
    let is_ready = true_condition(pod, "Ready").is_some();
    let message = |fallback: &str| problem(pod).unwrap_or_else(|| fallback.into());
    match pod.text("/status/phase") {
        "Succeeded" => Verdict::healthy("it has completed"),
        "Failed" => Verdict::degraded(message("it has failed")),
        "Running" if runs_forever && is_ready => Verdict::healthy("it is ready"),
        _ if runs_forever && let Some(fault) = container_fault(pod) => Verdict::degraded(fault),
        "Running" if !runs_forever => Verdict::progressing(message("it has not completed yet")),
        "Running" => Verdict::progressing(message("it is not ready")),
        "Pending" | "" => Verdict::progressing(message("it has not started yet")),
        _ => Verdict::unknown(message("its node does not report on it")),
    }
}

/// What is wrong with the pod. None if it is healthy or only slow to start.
pub(super) fn problem(pod: &Object) -> Option<String> {
    let unscheduled = || LiveCondition::of(pod, "PodScheduled").filter(LiveCondition::is_false);
    // `status.reason` is set when the pod was evicted, or rejected by its node.
    Some(join_with_colon(pod.text("/status/reason"), pod.text("/status/message")))
        .filter(|cause| !cause.is_empty())
        .or_else(|| container_fault(pod))
        .or_else(|| unscheduled().map(|condition| condition.cause()))
}

/// Describes a container that is running but fails its readiness probe.
pub(super) fn unready_container(pod: &Object) -> Option<String> {
    let mut containers = pod.items("/status/containerStatuses").iter();
    let unready =
        containers.find(|status| status["ready"] != true && status["state"]["running"].is_object())?;
    Some(format!("container {} is running but not ready", text(&unready["name"])))
}

fn container_fault(pod: &Object) -> Option<String> {
    let containers =
        pod.items("/status/initContainerStatuses").iter().chain(pod.items("/status/containerStatuses"));
    containers
        .filter(|status| status["ready"] != true)
        .find_map(|status| Some(format!("container {}: {}", text(&status["name"]), fault(status)?)))
}

fn fault(container: &Value) -> Option<String> {
    let (state, last_exit) = (&container["state"], exit(&container["lastState"]["terminated"]));
    match text(&state["waiting"]["reason"]) {
        // Omit the kubelet's message. It includes the current delay, so it would change the Addon's status at
        // every restart.
        reason @ "CrashLoopBackOff" => Some(join_with_colon(reason, &last_exit.unwrap_or_default())),
        reason if is_error(reason) => Some(join_with_colon(reason, text(&state["waiting"]["message"]))),
        _ if state["terminated"]["exitCode"] == 0 => None,
        _ => exit(&state["terminated"]).or(last_exit),
    }
}

fn is_error(reason: &str) -> bool {
    reason.starts_with("Err")
        || reason.starts_with("Invalid")
        || reason.ends_with("Error")
        || reason.ends_with("BackOff")
}

/// Describes how a container exited. Omits the termination message, which can hold the end of the container's
/// log.
fn exit(terminated: &Value) -> Option<String> {
    let code = terminated["exitCode"].as_i64()?;
    Some(match text(&terminated["reason"]) {
        "" | "Error" | "Completed" => format!("exited with code {code}"),
        reason => format!("exited with code {code} ({reason})"),
    })
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
