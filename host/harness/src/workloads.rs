//! Simulates the built-in controllers and the kubelets: gives workloads pods, and a matching status.
//!
//! Nothing here is stored in the API server. Statuses and pods are overlaid on the results of reads, so a
//! scenario behaves the same whether or not the server has controllers and nodes of its own.

mod recording;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use davit_api::ConditionStatus;
use davit_engine::k8s::{Object, ObjectRef, Query};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

pub(crate) use self::recording::Recording;
use crate::digest::sha256_hex;
use crate::object_name::ObjectName;

/// The most pods that are simulated for one template, whatever the replica count.
const MAX_PODS: i64 = 5;

/// What becomes of pods.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum PodState {
    /// Every pod becomes ready, and every Job completes.
    #[default]
    Ready,
    /// New pods cannot pull their image. Pods that are ready stay up.
    Stuck,
    /// Every pod crashes, and every unfinished Job fails.
    Crashing,
}

/// Decides the state of the pods that it selects.
#[derive(Debug, Clone, Default)]
pub struct PodRule {
    /// The state that the selected pods get.
    pub state: PodState,
    /// Selects only the pods of this workload.
    pub workload: Option<ObjectName>,
    /// Selects only pods with an image that contains this text.
    pub image: Option<String>,
}

impl From<PodState> for PodRule {
    fn from(state: PodState) -> Self {
        Self { state, ..Self::default() }
    }
}

#[derive(Default)]
pub(crate) struct WorkloadSimulator {
    rules: Vec<PodRule>,
    /// Each with the number of rules that came before it. A later rule that selects its workload replaces it.
    recordings: BTreeMap<ObjectRef, (Recording, usize)>,
    /// By the workload's UID.
    simulated: BTreeMap<String, WorkloadState>,
    /// The UID of each workload, by a reference that has the group in place of the API version.
    uids: BTreeMap<ObjectRef, String>,
    /// The UIDs of the workloads whose pods have, or once had, a label.
    by_pod_label: BTreeMap<(String, String), BTreeSet<String>>,
}

/// What [`WorkloadSimulator::advance`] has changed.
pub(crate) struct WorkloadChange {
    /// The pods, if they differ.
    pub(crate) summary: Option<String>,
    /// Whether the next call will change more.
    pub(crate) is_unfinished: bool,
}

#[derive(Clone, PartialEq)]
struct WorkloadState {
    status: Value,
    /// The last pod template whose pods became ready, for as long as those pods still run.
    serving: Option<Value>,
    pods: Vec<Object>,
}

/// Whether a pod's containers are meant to exit.
#[derive(Clone, Copy, PartialEq)]
enum PodLifetime {
    LongRunning,
    ToCompletion,
}

/// Whether objects of this kind run pods.
pub(crate) fn runs_pods(target: &ObjectRef) -> bool {
    matches!(
        (target.group(), target.kind.as_str()),
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet") | ("batch", "Job") | ("", "Pod")
    )
}

/// Whether objects of this kind get a simulated status in place of the API server's.
pub(crate) fn has_simulated_status(target: &ObjectRef) -> bool {
    runs_pods(target)
        || matches!(
            (target.group(), target.kind.as_str()),
            ("", "Service" | "PersistentVolumeClaim")
                | ("networking.k8s.io", "Ingress")
                | ("apiregistration.k8s.io", "APIService")
                | ("autoscaling", "HorizontalPodAutoscaler")
                | ("policy", "PodDisruptionBudget")
        )
}

impl WorkloadSimulator {
    pub(crate) fn add_rule(&mut self, rule: PodRule) {
        self.rules.push(rule);
    }

    pub(crate) fn add_recording(&mut self, recording: Recording) {
        self.recordings.insert(versionless(&recording.live.reference()), (recording, self.rules.len()));
    }

    /// Brings the status and the pods of one object up to date. `live` is none once the object is gone.
    pub(crate) fn advance(&mut self, target: &ObjectRef, live: Option<&Object>) -> Option<WorkloadChange> {
        let key = versionless(target);
        let before = self.uids.remove(&key).and_then(|uid| self.simulated.remove_entry(&uid));
        let Some(live) = live else {
            return before.map(|_| WorkloadChange { summary: None, is_unfinished: false });
        };
        let before = before.filter(|(uid, _)| uid == live.uid()).map(|(_, state)| state);
        let after = self.simulate(live, before.as_ref());
        let change = (before.as_ref() != Some(&after)).then(|| {
            let has_other_pods =
                runs_pods(target) && before.as_ref().map(WorkloadState::summary) != Some(after.summary());
            let was_serving = before.is_some_and(|before| before.serving.is_some());
            WorkloadChange {
                summary: has_other_pods.then(|| after.summary()),
                is_unfinished: was_serving && after.serving.is_none(),
            }
        });
        for (key, value) in
            after.pods.iter().filter_map(|pod| pod.at("/metadata/labels").as_object()).flatten()
        {
            let label = (key.clone(), value.as_str().unwrap_or_default().into());
            self.by_pod_label.entry(label).or_default().insert(live.uid().into());
        }
        self.uids.insert(key, live.uid().into());
        self.simulated.insert(live.uid().into(), after);
        change
    }

    /// Replaces the status that the API server returned with the simulated one.
    pub(crate) fn overlay(&self, object: &mut Object) {
        match self.simulated.get(object.uid()) {
            Some(simulated) => object.set(&["status"], simulated.status.clone()),
            None if has_simulated_status(&object.reference()) => object.set(&["status"], json!({})),
            None => {}
        }
    }

    /// Whether this object has been given a simulated status.
    pub(crate) fn is_simulated(&self, object: &Object) -> bool {
        self.simulated.contains_key(object.uid())
    }

    /// The simulated pods that match `query`. A bare Pod is left out, since the API server returns it.
    pub(crate) fn pods(&self, query: &Query) -> Vec<Object> {
        if query.kind != "Pod" {
            return Vec::new();
        }
        let with_label =
            |(key, value): (&String, &String)| self.by_pod_label.get(&(key.clone(), value.clone()));
        let workloads: Vec<_> =
            match query.labels.iter().map(with_label).min_by_key(|uids| uids.map_or(0, BTreeSet::len)) {
                Some(uids) => uids.into_iter().flatten().filter_map(|uid| self.simulated.get(uid)).collect(),
                None => self.simulated.values().collect(),
            };
        let is_selected =
            |pod: &&Object| !pod.items("/metadata/ownerReferences").is_empty() && query.matches(pod);
        workloads.into_iter().flat_map(|workload| &workload.pods).filter(is_selected).cloned().collect()
    }

    fn pod_state(&self, workload: &Object, template: &Value) -> PodState {
        self.latest_rule(workload, template).map(|index| self.rules[index].state).unwrap_or_default()
    }

    /// The index of the last rule that selects pods of this template.
    fn latest_rule(&self, workload: &Object, template: &Value) -> Option<usize> {
        let containers = ["containers", "initContainers"].map(|key| template["spec"][key].as_array());
        let images: Vec<_> =
            containers.iter().flatten().copied().flatten().filter_map(|c| c["image"].as_str()).collect();
        let applies = |rule: &PodRule| {
            rule.workload.as_ref().is_none_or(|name| name.matches(&workload.reference()))
                && rule.image.as_ref().is_none_or(|text| images.iter().any(|image| image.contains(text)))
        };
        self.rules.iter().rposition(applies)
    }

    fn recorded(&self, object: &Object) -> Option<WorkloadState> {
        let (recording, earlier_rules) = self.recordings.get(&versionless(&object.reference()))?;
        let rule = runs_pods(&object.reference()).then(|| self.latest_rule(object, &template_of(object)));
        (recording.holds_for(object) && rule.flatten().is_none_or(|index| index < *earlier_rules)).then(
            || WorkloadState {
                status: recording.status_of(object),
                serving: None,
                pods: recording.pods.clone(),
            },
        )
    }

    fn simulate(&self, object: &Object, before: Option<&WorkloadState>) -> WorkloadState {
        if let Some(recorded) = self.recorded(object) {
            return recorded;
        }
        if !runs_pods(&object.reference()) {
            return WorkloadState { status: settled_status(object), serving: None, pods: Vec::new() };
        }
        let runs_once =
            object.kind() == "Job" || matches!(object.text("/spec/restartPolicy"), "Never" | "OnFailure");
        let lifetime = if runs_once { PodLifetime::ToCompletion } else { PodLifetime::LongRunning };
        let serving = match before {
            Some(before) if runs_once && !before.pods.is_empty() && before.pods.iter().all(has_ended) => {
                return before.clone();
            }
            before => before.and_then(|before| before.serving.clone()),
        };
        let template = &*template_of(object);
        let serving = serving.filter(|old| self.pod_state(object, old) != PodState::Crashing);
        let state = if serving.as_ref() == Some(template) {
            PodState::Ready
        } else {
            self.pod_state(object, template)
        };
        let wanted = object.at("/spec/replicas").as_i64().unwrap_or(1).clamp(0, i32::MAX.into());
        let (new, old) = match (state, &serving, object.kind()) {
            (PodState::Ready, ..) | (_, None, _) => (wanted, 0),
            _ if object.text("/spec/strategy/type") == "Recreate" => (wanted, 0),
            // A Deployment starts a new pod before it stops an old one. The others replace one in place.
            (.., "Deployment") => (wanted.min(1), wanted),
            _ => (wanted.min(1), wanted - wanted.min(1)),
        };
        let mut pods = pods(object, template, new, state, lifetime);
        pods.extend(
            serving.iter().flat_map(|serving| {
                self::pods(object, serving, old, PodState::Ready, PodLifetime::LongRunning)
            }),
        );
        let status = match (object.kind(), pods.first()) {
            ("Pod", Some(pod)) => pod.at("/status").clone(),
            ("Job", _) => job_status(object, state),
            _ => {
                let ready = old + if state == PodState::Ready { new } else { 0 };
                rollout_status(object, PodCounts { wanted, new, old, ready }, template, serving.as_ref())
            }
        };
        let serving = match state {
            PodState::Ready => Some(template.clone()),
            _ if old > 0 => serving,
            _ => None,
        };
        WorkloadState { status, serving, pods }
    }
}

impl WorkloadState {
    /// Such as `web:2 ImagePullBackOff, web:1 Ready`.
    fn summary(&self) -> String {
        let describe = |pod: &Object| {
            let image = pod.text("/spec/containers/0/image").rsplit('/').next().unwrap_or_default();
            let state = match (
                pod.text("/status/containerStatuses/0/state/waiting/reason"),
                pod.text("/status/phase"),
            ) {
                ("", "Running") => "Ready",
                ("", other) | (other, _) => other,
            };
            format!("{image} {state}")
        };
        let mut parts: Vec<_> = self.pods.iter().map(describe).collect();
        parts.dedup();
        if parts.is_empty() { "no pods".into() } else { parts.join(", ") }
    }
}

fn versionless(target: &ObjectRef) -> ObjectRef {
    ObjectRef { api_version: target.group().into(), ..target.clone() }
}

fn template_of(workload: &Object) -> Cow<'_, Value> {
    match workload.kind() {
        "Pod" => Cow::Owned(json!({"spec": workload.at("/spec")})),
        _ => Cow::Borrowed(workload.at("/spec/template")),
    }
}

fn has_ended(pod: &Object) -> bool {
    matches!(pod.text("/status/phase"), "Succeeded" | "Failed")
}

fn template_hash(template: &Value) -> String {
    sha256_hex(template.to_string())[..10].into()
}

fn pods(owner: &Object, template: &Value, count: i64, state: PodState, lifetime: PodLifetime) -> Vec<Object> {
    let waiting = |reason, message| json!({"waiting": {"reason": reason, "message": message}});
    let (phase, container_state) = match (state, lifetime) {
        (PodState::Ready, PodLifetime::LongRunning) => ("Running", json!({"running": {}})),
        (PodState::Ready, PodLifetime::ToCompletion) => {
            ("Succeeded", json!({"terminated": {"exitCode": 0, "reason": "Completed"}}))
        }
        (PodState::Stuck, _) => ("Pending", waiting("ImagePullBackOff", "Back-off pulling image")),
        (PodState::Crashing, PodLifetime::LongRunning) => {
            ("Running", waiting("CrashLoopBackOff", "back-off restarting failed container"))
        }
        (PodState::Crashing, PodLifetime::ToCompletion) => {
            ("Failed", json!({"terminated": {"exitCode": 1, "reason": "Error"}}))
        }
    };
    let ready = state == PodState::Ready && lifetime == PodLifetime::LongRunning;
    let container_status = |container: &Value| {
        json!({
            "name": container["name"], "image": container["image"], "ready": ready, "state": container_state,
            "restartCount": if state == PodState::Crashing { 5 } else { 0 },
        })
    };
    let containers = template["spec"]["containers"].as_array().into_iter().flatten();
    let status = json!({
        "phase": phase,
        "conditions": [condition("Ready", ready.into(), "")],
        "containerStatuses": containers.map(container_status).collect::<Value>(),
    });
    let hash = template_hash(template);
    let pod = |index| {
        let name = format!("{}-{hash}-{index}", owner.name());
        let mut pod = Object::named(&ObjectRef::new("v1", "Pod", owner.namespace(), &name));
        pod.set(&["metadata", "uid"], name);
        pod.set(&["metadata", "labels"], template["metadata"]["labels"].clone());
        match owner.kind() {
            "Job" => pod.set(&["metadata", "labels", "job-name"], owner.name()),
            "StatefulSet" => pod
                .set(&["metadata", "labels", "controller-revision-hash"], format!("{}-{hash}", owner.name())),
            _ => {}
        }
        for (key, value) in owner.at("/spec/selector/matchLabels").as_object().into_iter().flatten() {
            pod.set(&["metadata", "labels", key], value.clone());
        }
        if owner.kind() != "Pod" {
            let (kind, name) = match owner.kind() {
                "Deployment" => ("ReplicaSet", format!("{}-{hash}", owner.name())),
                kind => (kind, owner.name().into()),
            };
            let owners = json!([{"apiVersion": owner.api_version(), "kind": kind, "name": name, "uid": owner.uid(), "controller": true}]);
            pod.set(&["metadata", "ownerReferences"], owners);
        }
        pod.set(&["spec"], template["spec"].clone());
        pod.set(&["status"], status.clone());
        pod
    };
    (0..count.min(MAX_PODS)).map(pod).collect()
}

/// Numbers of pods: desired, of the current template, of the previous template, and ready.
struct PodCounts {
    wanted: i64,
    new: i64,
    old: i64,
    ready: i64,
}

fn rollout_status(object: &Object, counts: PodCounts, template: &Value, serving: Option<&Value>) -> Value {
    let PodCounts { wanted, new, old, ready } = counts;
    let mut status = match object.kind() {
        "DaemonSet" => json!({
            "desiredNumberScheduled": wanted, "currentNumberScheduled": new + old, "numberMisscheduled": 0,
            "updatedNumberScheduled": new, "numberReady": ready, "numberAvailable": ready,
            "numberUnavailable": new + old - ready,
        }),
        _ => {
            json!({"replicas": new + old, "updatedReplicas": new, "readyReplicas": ready, "availableReplicas": ready})
        }
    };
    status["observedGeneration"] = object.at("/metadata/generation").clone();
    if object.kind() == "Deployment" {
        let available = ready >= wanted - wanted / 4;
        let done = old == 0 && ready == wanted;
        status["unavailableReplicas"] = (new + old - ready).into();
        status["conditions"] = json!([
            condition(
                "Available",
                available.into(),
                if available { "MinimumReplicasAvailable" } else { "MinimumReplicasUnavailable" }
            ),
            condition(
                "Progressing",
                ConditionStatus::True,
                if done { "NewReplicaSetAvailable" } else { "ReplicaSetUpdated" }
            ),
        ]);
    } else if object.kind() == "StatefulSet" {
        let revision = |template| format!("{}-{}", object.name(), template_hash(template));
        status["updateRevision"] = revision(template).into();
        let current = if ready < wanted { serving.unwrap_or(template) } else { template };
        status["currentRevision"] = revision(current).into();
        status["currentReplicas"] = if old > 0 { old } else { new }.into();
    }
    status
}

fn job_status(job: &Object, state: PodState) -> Value {
    let mut status = match state {
        PodState::Ready => json!({
            "succeeded": job.at("/spec/completions").as_i64().unwrap_or(1),
            "conditions": [condition("Complete", ConditionStatus::True, "CompletionsReached")],
        }),
        PodState::Stuck => json!({"active": 1}),
        PodState::Crashing => {
            json!({"failed": 1, "conditions": [condition("Failed", ConditionStatus::True, "BackoffLimitExceeded")]})
        }
    };
    status["startTime"] = job.at("/metadata/creationTimestamp").clone();
    status
}

/// The status of an object that runs no pods, once its controller has done its work.
fn settled_status(object: &Object) -> Value {
    let generation = object.at("/metadata/generation");
    match object.kind() {
        "Service" if object.text("/spec/type") != "LoadBalancer" => json!({"loadBalancer": {}}),
        "Service" | "Ingress" => json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}),
        "PersistentVolumeClaim" => json!({"phase": "Bound"}),
        "APIService" => json!({"conditions": [condition("Available", ConditionStatus::True, "Passed")]}),
        "HorizontalPodAutoscaler" => {
            json!({"observedGeneration": generation, "desiredReplicas": 1, "conditions": [
                condition("AbleToScale", ConditionStatus::True, "ReadyForNewScale"), condition("ScalingActive", ConditionStatus::True, "ValidMetricFound"),
            ]})
        }
        _ => json!({
            "observedGeneration": generation, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1,
            "disruptionsAllowed": 0,
        }),
    }
}

fn condition(kind: &str, status: ConditionStatus, reason: &str) -> Value {
    json!({"type": kind, "status": status, "reason": reason})
}
