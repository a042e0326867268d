//! The namespace `shop`: its workloads, their pods, and what the host has done to them.

use std::collections::BTreeMap;

use davit_api::{API_VERSION, WorkloadKind};
use davit_engine::batch::webhooks::WebhookRequest;
use davit_engine::k8s::{Object, ObjectRef, Query};
use davit_engine::ports::{ClusterError, Write};
use davit_harness::{Fault, Interceptor, MemoryCluster, MemoryWorld, Request, Verb};
use parking_lot::Mutex;
use serde_json::Value;

use super::controllers::{Pod, Pods};

pub(super) const NAMESPACE: &str = "shop";

pub(super) fn rollout() -> ObjectRef {
    ObjectRef::new(API_VERSION, "WorkloadRollout", NAMESPACE, "web")
}

pub(super) struct ClusterState {
    hub: MemoryCluster,
    kind: WorkloadKind,
    /// Each workload as it was last written, and its pods.
    workloads: BTreeMap<ObjectRef, (Object, Pods)>,
    /// The host is killed when it tries more writes than this.
    pub(super) writes_to_live: Option<usize>,
    /// After this many further requests, one fails in this way.
    pub(super) fault: Option<(usize, Fault)>,
    /// Writes to anything but the WorkloadRollout get this answer.
    pub(super) refusal: Option<ClusterError>,
    pub(super) writes: Vec<Write>,
    /// [`ClusterState::sizes`] after each write of the host that changed them.
    pub(super) trace: Vec<String>,
    /// The URL and the phase of each webhook call, with [`ClusterState::sizes`] at the time.
    pub(super) calls: Vec<(String, String, String)>,
    /// Webhooks with this URL answer 500.
    pub(super) failing_url: &'static str,
}

impl ClusterState {
    pub(super) fn new(hub: MemoryCluster, kind: WorkloadKind) -> Self {
        Self {
            hub,
            kind,
            workloads: BTreeMap::new(),
            writes_to_live: None,
            fault: None,
            refusal: None,
            writes: Vec::new(),
            trace: Vec::new(),
            calls: Vec::new(),
            failing_url: "",
        }
    }

    /// The replicas of each Deployment in the order of their names, as in `8/2`; or the partition.
    pub(super) fn sizes(&self) -> String {
        let size = |(workload, _): &(Object, Pods)| {
            let partitions =
                ["/spec/updateStrategy/partition", "/spec/updateStrategy/rollingUpdate/partition"];
            let mut sizes = partitions.into_iter().chain(["/spec/replicas"]).map(|it| workload.at(it));
            sizes.find(|size| size.is_number()).map(Value::to_string)
        };
        self.workloads.values().filter_map(size).collect::<Vec<_>>().join("/")
    }

    pub(super) fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.workloads.values().flat_map(|(_, pods)| &pods.all)
    }

    /// Tells the controllers of a workload that was written. If it is gone, its pods go at once.
    pub(super) fn observe(&mut self, address: &ObjectRef) {
        let pods = self.workloads.remove(address).map(|(_, pods)| pods).unwrap_or_default();
        match self.hub.get(address) {
            Some(workload) => drop(self.workloads.insert(address.clone(), (workload, pods))),
            None => {
                for pod in self.hub.list(&Query::all("v1", "Pod", NAMESPACE)) {
                    self.hub.delete(&pod.reference()).unwrap();
                }
            }
        }
    }

    /// Takes one of the steps that a controller or a kubelet can take; false if there is none.
    pub(super) fn tick(&mut self, choice: usize) -> bool {
        let successors = |(address, (workload, pods)): (&ObjectRef, &(Object, Pods))| {
            pods.successors(workload).into_iter().map(|next| (address.clone(), next)).collect::<Vec<_>>()
        };
        let mut steps: Vec<_> = self.workloads.iter().flat_map(successors).collect();
        let Some(index) = choice.checked_rem(steps.len()) else { return false };
        let (address, next) = steps.swap_remove(index);
        self.publish(&address, next);
        true
    }

    /// Takes every step that is left, and writes only their outcome; false if there is none.
    pub(super) fn run_controllers(&mut self) -> bool {
        let mut has_changed = false;
        for (address, (workload, before)) in self.workloads.clone() {
            let mut pods = before.clone();
            while let Some(next) = pods.successors(&workload).into_iter().next() {
                pods = next;
            }
            has_changed |= pods != before;
            self.publish(&address, pods);
        }
        has_changed
    }

    /// Writes the status of a workload, and the Pods of a StatefulSet.
    fn publish(&mut self, address: &ObjectRef, next: Pods) {
        let (workload, pods) = self.workloads.get_mut(address).unwrap();
        if self.kind == WorkloadKind::StatefulSet {
            for gone in pods.all.iter().filter(|pod| !next.all.contains(pod)) {
                self.hub.delete(&gone.reference(workload)).unwrap();
            }
            for new in next.all.iter().filter(|pod| !pods.all.contains(pod)) {
                self.hub.create(new.object(workload)).unwrap();
            }
        }
        self.hub.set_status(address, next.status()).unwrap();
        *pods = next;
    }

    fn observe_pod_deletion(&mut self, pod: &ObjectRef) {
        let (address, (set, mut pods)) = self.workloads.clone().pop_first().unwrap();
        pods.all.retain(|it| it.reference(&set) != *pod);
        self.publish(&address, pods);
    }
}

pub(super) struct ClusterInterceptor(pub(super) Mutex<ClusterState>);

impl Interceptor for ClusterInterceptor {
    fn before_request(&self, world: &MemoryWorld, request: &Request<'_>) -> Option<Fault> {
        let mut state = self.0.lock();
        match &mut state.fault {
            Some((0, _)) => return state.fault.take().map(|(_, fault)| fault),
            Some((left, _)) => *left -= 1,
            None => {}
        }
        let Verb::Write(write) = request.verb else { return None };
        match &mut state.writes_to_live {
            Some(0) => world.start_host(),
            Some(left) => *left -= 1,
            None => {}
        }
        if write.target() == rollout() { None } else { state.refusal.clone().map(Fault::Fail) }
    }

    fn after_write(&self, _: &MemoryWorld, request: &Request<'_>, _: Option<&Object>) {
        let (write, mut state) = (request.write().unwrap(), self.0.lock());
        let target = write.target();
        if target.kind == "Pod" {
            state.observe_pod_deletion(&target);
        } else if target.kind == state.kind.to_string() {
            let before = state.sizes();
            state.observe(&target);
            let after = state.sizes();
            state.trace.extend((after != before).then_some(after));
        }
        state.writes.push(write.clone());
    }

    fn check_webhook(&self, url: &str) -> Result<(), String> {
        if url == "forbidden" { Err("its host is not allowed".into()) } else { Ok(()) }
    }

    fn call_webhook(&self, _: &MemoryWorld, request: &WebhookRequest<'_>) -> Result<u16, String> {
        let mut state = self.0.lock();
        let call = (request.url.into(), request.body["phase"].as_str().unwrap().into(), state.sizes());
        state.calls.push(call);
        Ok(if request.url == state.failing_url { 500 } else { 204 })
    }
}
