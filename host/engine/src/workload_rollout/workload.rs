//! The replica counts of a live workload, and the writes that change it.

use davit_api::keys;
use serde_json::{Value, json};

use crate::health;
use crate::k8s::Object;
use crate::ports::Write;

/// The label with which a StatefulSet names the revision of a pod.
const POD_REVISION: &str = "controller-revision-hash";

/// A Deployment, StatefulSet or CloneSet.
pub(super) struct Workload<'a> {
    pub(super) object: &'a Object,
    pub(super) replicas: u32,
    /// How many pods stay at an earlier template.
    pub(super) partition: u32,
    /// Whether its controller has seen its spec. The counts below mean nothing otherwise.
    pub(super) is_observed: bool,
    pub(super) pods: u32,
    /// Available pods of its latest template. For a StatefulSet, only those at or above the partition.
    pub(super) ready: u32,
    /// Pods of an earlier template.
    pub(super) outdated: u32,
    /// Outdated pods that are not ready. A StatefulSet would wait for them for ever, rather than replace them.
    pub(super) stuck: Vec<&'a Object>,
    /// An outdated pod that is not ready, and that no deletion would help, because it is below the partition. An
    /// OrderedReady StatefulSet creates and updates no later pod meanwhile.
    pub(super) blocker: Option<&'a Object>,
    /// Whether it is a StatefulSet with no ready pod at all.
    pub(super) is_down: bool,
}

impl<'a> Workload<'a> {
    /// For a StatefulSet, `pods` must hold its pods: its status does not say which of them are ready.
    pub(super) fn new(object: &'a Object, pods: &'a [Object]) -> Self {
        let status = |field: &str| count(&object.at("/status")[field]);
        let partition = partition_path(object.kind()).map(|path| object.at(&format!("/{}", path.join("/"))));
        let generation = object.at("/metadata/generation");
        let (total, available) = (status("replicas").unwrap_or(0), status("availableReplicas").unwrap_or(0));
        let mut workload = Self {
            object,
            replicas: count(object.at("/spec/replicas")).unwrap_or(1),
            // A CloneSet's partition may be a percentage. Davit never writes one, so it is read as a value
            // that matches no goal.
            partition: partition.filter(|it| !it.is_null()).map_or(0, |it| count(it).unwrap_or(u32::MAX)),
            is_observed: object.at("/status/observedGeneration") == generation,
            pods: total,
            ready: 0,
            outdated: total.saturating_sub(status("updatedReplicas").unwrap_or(0)),
            stuck: Vec::new(),
            blocker: None,
            is_down: false,
        };
        // Pods that are ready, but not yet for `minReadySeconds`. Any of them may be an updated one.
        let too_young =
            |ready: u32| ready.max(status("readyReplicas").unwrap_or(0)).saturating_sub(available);
        match object.kind() {
            "StatefulSet" => {
                // The status may not count a pod yet that is seen to be ready.
                let ready = workload.count_pods(pods);
                workload.ready = workload.ready.saturating_sub(too_young(ready));
                workload.is_down = ready == 0;
            }
            "CloneSet" => {
                // OpenKruise omits `updatedAvailableReplicas` when it is 0, and its older releases always do.
                let at_least = status("updatedReadyReplicas").unwrap_or(0).saturating_sub(too_young(0));
                workload.ready = status("updatedAvailableReplicas").unwrap_or(at_least).min(available);
            }
            _ => workload.ready = u32::try_from(health::ready_pods(object)).unwrap_or(0).min(available),
        }
        // Surplus pods are about to go.
        workload.ready = if workload.is_observed { workload.ready.min(workload.replicas) } else { 0 };
        workload
    }

    /// Returns how many pods of any revision are ready.
    fn count_pods(&mut self, pods: &'a [Object]) -> u32 {
        let set = self.object;
        let first = count(set.at("/spec/ordinals/start")).unwrap_or(0).saturating_add(self.partition);
        let mut all_ready = 0;
        self.outdated = 0;
        for pod in pods.iter().filter(|pod| controller(pod).is_some_and(|owner| owner["uid"] == set.uid())) {
            let is_at = |revision| pod.label(POD_REVISION) == Some(set.text(revision));
            let ordinal = pod.name().rsplit('-').next().and_then(|digits| digits.parse::<u32>().ok());
            let (is_due, is_updated) = (ordinal >= Some(first), is_at("/status/updateRevision"));
            let is_ready = pod.condition("Ready")["status"] == "True";
            self.outdated += u32::from(!is_updated);
            if pod.is_terminating() {
                continue;
            }
            all_ready += u32::from(is_ready);
            self.ready += u32::from(is_ready && is_updated && is_due);
            // Below the partition, a deleted pod is recreated at `currentRevision`. That helps only if the
            // pod has another revision now.
            if self.is_observed && !is_ready && !is_updated {
                if is_due || !is_at("/status/currentRevision") {
                    self.stuck.push(pod);
                } else if set.text("/spec/podManagementPolicy") != "Parallel" {
                    self.blocker.get_or_insert(pod);
                }
            }
        }
        all_ready
    }

    /// A stuck pod of a revision that the StatefulSet never completed, such as an edit that has been undone.
    pub(super) fn stuck_at_abandoned_revision(&self) -> Option<&'a Object> {
        let current = self.object.text("/status/currentRevision");
        self.stuck.iter().copied().find(|pod| pod.label(POD_REVISION) != Some(current))
    }

    /// Whether it has no pod beyond its replicas.
    pub(super) fn is_drained(&self) -> bool {
        self.is_observed && self.pods <= self.replicas
    }

    pub(super) fn revision(&self) -> Option<&'a str> {
        self.object.label(keys::WORKLOAD_REVISION)
    }

    /// Sets the replicas, and the partition of a kind that has one.
    pub(super) fn resize(&self, replicas: u32, partition: u32) -> Write {
        let mut patch = json!({"spec": {"replicas": replicas}});
        if let Some(path) = partition_path(self.object.kind()) {
            *path.iter().fold(&mut patch, |parent, key| &mut parent[key]) = partition.into();
        }
        merge(self.object, patch)
    }
}

/// Where a kind that is updated in place keeps its partition.
pub(super) fn partition_path(kind: &str) -> Option<&'static [&'static str]> {
    match kind {
        "StatefulSet" => Some(&["spec", "updateStrategy", "rollingUpdate", "partition"]),
        "CloneSet" => Some(&["spec", "updateStrategy", "partition"]),
        _ => None,
    }
}

/// Whether an object's labels name the object itself. If not, they were copied from another Deployment or
/// revision.
pub(super) fn has_own_labels(object: &Object) -> bool {
    let named_by =
        if partition_path(object.kind()).is_some() { keys::COMPONENT } else { keys::WORKLOAD_REVISION };
    object.label(named_by) == Some(object.name())
}

pub(super) fn delete(object: &Object) -> Write {
    Write::Delete { target: object.reference(), uid: object.uid().into() }
}

pub(super) fn merge(object: &Object, mut patch: Value) -> Write {
    patch["metadata"]["uid"] = object.uid().into();
    Write::MergePatch(object.reference(), patch)
}

pub(super) fn controller(object: &Object) -> Option<&Value> {
    object.items("/metadata/ownerReferences").iter().find(|owner| owner["controller"] == true)
}

fn count(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}
