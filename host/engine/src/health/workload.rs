//! One health check for all kinds that keep a number of pods running.

use super::conditions::{LiveCondition, is_observed, true_condition, unobserved};
use crate::k8s::Object;
use crate::plugin::Verdict;

/// The pod counts of a Deployment, StatefulSet, DaemonSet or ReplicaSet, under common names.
pub(super) struct WorkloadCounts<'a> {
    object: &'a Object,
    wanted: i64,
    /// Pods of any revision.
    total: i64,
    /// Pods that the update strategy will not replace: those with the current template, and those that a
    /// partition or `OnDelete` leaves alone.
    updated: i64,
    ready: i64,
    available: i64,
}

impl<'a> WorkloadCounts<'a> {
    pub(super) fn of(object: &'a Object) -> Option<Self> {
        if !is_workload(object.group(), object.kind()) {
            return None;
        }
        let status = |field: &str| count(object, &format!("/status/{field}")).unwrap_or(0);
        let replicated = Self {
            object,
            wanted: count(object, "/spec/replicas").unwrap_or(1),
            total: status("replicas"),
            updated: status("updatedReplicas"),
            ready: status("readyReplicas"),
            available: status("availableReplicas"),
        };
        let mut workload = match object.kind() {
            "ReplicaSet" => Self { updated: replicated.total, ..replicated },
            "StatefulSet" => replicated.of_stateful_set(),
            "DaemonSet" => Self {
                object,
                wanted: status("desiredNumberScheduled"),
                total: status("currentNumberScheduled"),
                updated: status("updatedNumberScheduled"),
                ready: status("numberReady"),
                available: status("numberAvailable"),
            },
            _ => replicated,
        };
        if workload.updates_on_delete() {
            workload.updated = workload.total;
        }
        Some(workload)
    }

    pub(super) fn verdict(&self) -> Verdict {
        let rollout = self.rollout();
        if self.object.at("/spec/paused") == true {
            return Verdict::suspended(format!("it is paused; {}", rollout.message));
        }
        rollout
    }

    /// The verdict on the rollout, ignoring `spec.paused`.
    pub(super) fn rollout(&self) -> Verdict {
        let Self { object, wanted, total, updated, ready, available } = *self;
        if !self.has_current_status() {
            return unobserved();
        }
        let progressing = LiveCondition::of(object, "Progressing");
        let count_mismatch = if updated < wanted {
            Some(format!("{updated} of {wanted} pods are updated"))
        } else if total > wanted {
            Some(format!("{} old or surplus pods remain", total - wanted))
        } else if ready < wanted {
            Some(format!("{ready} of {wanted} pods are ready"))
        } else if available < wanted {
            Some(format!("{available} of {wanted} pods are available"))
        } else {
            None
        };
        if progressing.is_some_and(|condition| condition.reason() == "ProgressDeadlineExceeded") {
            let count_mismatch = count_mismatch.map(|text| format!("; {text}")).unwrap_or_default();
            return Verdict::degraded(format!("ProgressDeadlineExceeded{count_mismatch}"));
        }
        let other_blocker = || {
            let conditions = [progressing, LiveCondition::of(object, "Available")];
            let false_condition = conditions.into_iter().flatten().find(LiveCondition::is_false);
            false_condition
                .map(|condition| condition.to_string())
                .or_else(|| {
                    true_condition(object, "ReplicaFailure").map(|_| "it cannot create or delete pods".into())
                })
                .or_else(|| self.awaits_revision().then(|| "its update is not complete".into()))
        };
        match count_mismatch.or_else(other_blocker) {
            Some(message) => Verdict::progressing(message),
            None => Verdict::healthy(format!("{available} of {wanted} pods are available")),
        }
    }

    /// A lower bound on the pods that are both updated and ready. The status does not say which pods are
    /// ready, so this assumes that all old ones are.
    pub(super) fn updated_and_ready(&self) -> i64 {
        if !self.has_current_status() {
            return 0;
        }
        (self.ready - (self.total - self.updated).max(0)).clamp(0, self.updated)
    }

    /// Whether the workload should have an available pod and has none. The count is accurate even if the
    /// status describes an older generation.
    pub(super) fn is_down(&self) -> bool {
        self.available == 0 && (self.wanted > 0 || self.object.at("/status/observedGeneration").is_null())
    }

    /// Whether the controller has observed the current spec but has not created every pod.
    pub(super) fn lacks_pods(&self) -> bool {
        self.has_current_status() && self.total < self.wanted
    }

    fn of_stateful_set(self) -> Self {
        let object = self.object;
        // Old servers leave `updatedReplicas` out once an update is complete.
        let settled = if self.has_two_revisions() { None } else { count(object, "/status/currentReplicas") };
        let updated = count(object, "/status/updatedReplicas").or(settled).unwrap_or(0);
        let waits = count(object, "/spec/minReadySeconds").is_some_and(|seconds| seconds > 0);
        Self {
            updated: (updated + self.partition()).min(self.total),
            available: if waits { self.available } else { self.ready },
            ..self
        }
    }

    fn has_current_status(&self) -> bool {
        // A DaemonSet's wanted count is part of its status.
        is_observed(self.object)
            && (self.object.kind() != "DaemonSet"
                || self.object.at("/status/desiredNumberScheduled").is_i64())
    }

    fn awaits_revision(&self) -> bool {
        self.has_two_revisions() && self.partition() == 0 && !self.updates_on_delete()
    }

    fn has_two_revisions(&self) -> bool {
        self.object.text("/status/currentRevision") != self.object.text("/status/updateRevision")
    }

    fn partition(&self) -> i64 {
        count(self.object, "/spec/updateStrategy/rollingUpdate/partition").unwrap_or(0)
    }

    fn updates_on_delete(&self) -> bool {
        self.object.text("/spec/updateStrategy/type") == "OnDelete"
    }
}

pub(super) fn is_workload(group: &str, kind: &str) -> bool {
    matches!(group, "apps" | "extensions")
        && matches!(kind, "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet")
}

/// Reads a count, clamped to the API's int32 range so that sums cannot overflow.
fn count(object: &Object, pointer: &str) -> Option<i64> {
    object.at(pointer).as_i64().map(|count| count.clamp(0, i32::MAX.into()))
}
