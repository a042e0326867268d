//! One namespace with one WorkloadRollout, `web`. Each revision is named after its image.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use davit_api::{API_VERSION, WorkloadKind, WorkloadRolloutStatus as Status};
use futures::FutureExt;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::controllers::{BROKEN, Pod, Pods};
use crate::batch::webhooks::{WebhookCaller, WebhookRequest};
use crate::k8s::{Discovery, Object, ObjectRef, Query};
use crate::plugin::Plugin;
use crate::ports::{Cluster, ClusterError, ConnectTarget, Event, World, Write};
use crate::testing::object;
use crate::workload_rollout::{ReconcileCache, reconcile};

pub(super) fn workload(kind: WorkloadKind, image: &str) -> Value {
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"image": image}]}});
    json!({"apiVersion": kind.api_version(), "kind": kind, "spec": {"selector": {"matchLabels": labels}, "template": template}})
}

/// Batches from their sizes, such as `1 20% rest`.
pub(super) fn batches(sizes: &str) -> Value {
    let batch = |size: &str| match size.parse::<u32>() {
        _ if size == "rest" => json!({}),
        Ok(count) => json!({"replicas": count}),
        Err(_) => json!({"replicas": size}),
    };
    sizes.split_whitespace().map(batch).collect()
}

#[derive(Default)]
pub(super) struct ClusterState {
    pub(super) objects: BTreeMap<ObjectRef, Object>,
    pods: BTreeMap<ObjectRef, Pods>,
    now: Timestamp,
    last_uid: u32,
    /// The host dies after this many more writes.
    pub(super) writes_to_live: Option<usize>,
    /// Writes to anything but the WorkloadRollout get this answer.
    pub(super) refusal: Option<ClusterError>,
    pub(super) writes: Vec<Write>,
    /// [`ClusterState::sizes`] after each write that changed them.
    pub(super) trace: Vec<String>,
    /// The URL and the phase of each webhook call, with [`ClusterState::sizes`] at the time.
    pub(super) calls: Vec<(String, String, String)>,
    /// Webhooks with this URL answer 500.
    pub(super) failing_url: &'static str,
    pub(super) events: Vec<String>,
}

impl ClusterState {
    /// The replicas of each Deployment in the order of their names, as in `8/2`; or the partition.
    pub(super) fn sizes(&self) -> String {
        let size = |workload: &Object| {
            let partitions =
                ["/spec/updateStrategy/partition", "/spec/updateStrategy/rollingUpdate/partition"];
            let mut sizes = partitions.into_iter().chain(["/spec/replicas"]).map(|it| workload.at(it));
            sizes.find(|size| size.is_number()).map(Value::to_string)
        };
        self.objects.values().filter_map(size).collect::<Vec<_>>().join("/")
    }

    /// As a server-side apply would.
    pub(super) fn put(&mut self, mut object: Object) {
        object.set_namespace("shop");
        let address = object.reference();
        let before = self.objects.get(&address);
        let generation = before.and_then(|it| it.at("/metadata/generation").as_i64()).unwrap_or(0);
        let is_changed = before.is_none_or(|before| before.at("/spec") != object.at("/spec"));
        object.set(&["metadata", "generation"], generation + i64::from(is_changed));
        self.last_uid += 1;
        object.set(&["metadata", "uid"], before.map_or(self.last_uid.to_string(), |it| it.uid().into()));
        if object.at("/spec/replicas").is_number() {
            object.set(&["status"], self.pods.entry(address.clone()).or_default().status());
        }
        if object.is_terminating() && object.items("/metadata/finalizers").is_empty() {
            return self.remove(&address);
        }
        self.objects.insert(address, object);
    }

    pub(super) fn merge(&mut self, address: &ObjectRef, patch: &Value) {
        let mut object = self.objects[address].clone();
        json_patch::merge(object.json_mut(), patch);
        self.put(object);
    }

    pub(super) fn remove(&mut self, address: &ObjectRef) {
        self.objects.remove(address);
        self.pods.remove(address);
    }

    /// Takes one of the steps that a controller or a kubelet can take; false if there is none.
    pub(super) fn tick(&mut self, choice: usize) -> bool {
        let successors = |(address, pods): (&ObjectRef, &Pods)| {
            let next = pods.successors(&self.objects[address]);
            next.into_iter().map(|next| (address.clone(), next)).collect::<Vec<_>>()
        };
        let mut steps: Vec<_> = self.pods.iter().flat_map(successors).collect();
        let Some(index) = choice.checked_rem(steps.len()) else { return false };
        let (address, next) = steps.swap_remove(index);
        self.pods.insert(address.clone(), next);
        self.merge(&address, &json!({}));
        true
    }

    pub(super) fn pods(&self) -> impl Iterator<Item = &Pod> {
        self.pods.values().flat_map(|pods| &pods.all)
    }

    pub(super) fn names(&self, kind: &str) -> Vec<&str> {
        self.objects.values().filter(|object| object.kind() == kind).map(Object::name).collect()
    }
}

pub(super) struct RolloutModel {
    state: Mutex<ClusterState>,
    cache: Mutex<ReconcileCache>,
    kind: WorkloadKind,
}

impl RolloutModel {
    /// It has the revisions v1, v2, v3 and broken, and nothing runs.
    pub(super) fn new(kind: WorkloadKind) -> Self {
        let model = Self { state: Mutex::default(), cache: Mutex::default(), kind };
        for image in ["v1", "v2", "v3", BROKEN] {
            model.add_revision(image, workload(kind, image));
        }
        model
    }

    /// `size` pods of v1 are ready, under a WorkloadRollout that has succeeded.
    pub(super) fn running(kind: WorkloadKind, size: u32) -> Self {
        let model = Self::new(kind);
        model.change(json!({"targetRevisionName": "v1", "rolloutPlan": {"targetSize": size}}));
        model.settle();
        model.change(json!({"rolloutPlan": {"targetSize": null}}));
        model.settle();
        model.state().trace.clear();
        model
    }

    pub(super) fn state(&self) -> MutexGuard<'_, ClusterState> {
        self.state.lock().unwrap()
    }

    pub(super) fn add_revision(&self, name: &str, data: Value) {
        self.state().put(object(&format!("apps/v1/ControllerRevision/{name}"), json!({"data": data})));
    }

    /// Creates a workload as somebody else, and lets its pods start.
    pub(super) fn add_workload(&self, name: &str, image: &str, replicas: u32, metadata: Value) {
        let mut added = object(&format!("any/Kind/{name}"), workload(self.kind, image));
        json_patch::merge(added.json_mut(), &json!({"metadata": metadata, "spec": {"replicas": replicas}}));
        self.state().put(added);
        while self.state().tick(0) {}
    }

    pub(super) fn address(&self, workload: &str) -> ObjectRef {
        ObjectRef::new(self.kind.api_version(), &self.kind.to_string(), "shop", workload)
    }

    /// Merges into the WorkloadRollout, which is created if it is missing.
    pub(super) fn edit(&self, patch: Value) {
        let mut state = self.state();
        if !state.objects.contains_key(&rollout()) {
            state.put(object(
                "davit.dev/v1alpha1/WorkloadRollout/web",
                json!({"spec": {"componentName": "web"}}),
            ));
        }
        state.merge(&rollout(), &patch);
    }

    pub(super) fn change(&self, spec: Value) {
        self.edit(json!({"spec": spec}));
    }

    /// Sets the target revision, merges `plan` into the rollout plan, and runs until nothing changes.
    pub(super) fn roll(&self, revision: &str, plan: Value) {
        self.change(json!({"targetRevisionName": revision, "rolloutPlan": plan}));
        self.settle();
    }

    pub(super) fn delete(&self) {
        self.edit(json!({"metadata": {"deletionTimestamp": "2020-01-01T00:00:00Z"}}));
        self.settle();
    }

    pub(super) fn reconcile(&self) -> Result<Option<Timestamp>, ClusterError> {
        reconcile(self, self, "shop", "web", &mut self.cache.lock().unwrap()).now_or_never().unwrap()
    }

    /// Reconciles after every step of the controllers, until there is none. No time passes.
    pub(super) fn settle(&self) -> Option<Timestamp> {
        for _ in 0..5000 {
            let requeue_at = self.reconcile().unwrap();
            if !self.state().tick(0) {
                return requeue_at;
            }
        }
        panic!("it never comes to rest: {:#?}", self.status());
    }

    pub(super) fn pass_time(&self, seconds: u64) {
        self.state().now += Duration::from_secs(seconds);
    }

    pub(super) fn wait(&self, seconds: u64) {
        self.pass_time(seconds);
        self.settle();
    }

    pub(super) fn status(&self) -> Status {
        serde_json::from_value(self.state().objects[&rollout()].at("/status").clone()).unwrap()
    }

    /// The state, which of Ready, Reconciling and Stalled holds, and why.
    pub(super) fn summary(&self) -> String {
        let status = self.status();
        let holding = status.conditions.iter().find(|condition| condition.is_true()).unwrap();
        format!("{} {} {}: {}", status.rolling_state, holding.kind, holding.reason, holding.message)
    }

    #[track_caller]
    pub(super) fn assert_is(&self, start: &str) {
        assert!(self.summary().starts_with(start), "it is {}", self.summary());
    }

    /// That the rollout has succeeded, and that there are `size` pods, all ready and of `image`.
    #[track_caller]
    pub(super) fn assert_runs(&self, size: usize, image: &str) {
        self.assert_is("rolloutSucceed Ready");
        let state = self.state();
        let pods: Vec<_> = state.pods().map(|pod| (pod.image.as_str(), pod.is_ready)).collect();
        assert_eq!(pods, vec![(image, true); size]);
        assert_eq!(state.names(&self.kind.to_string()).len(), 1);
    }
}

pub(super) fn rollout() -> ObjectRef {
    ObjectRef::new(API_VERSION, "WorkloadRollout", "shop", "web")
}

#[async_trait]
impl Cluster for RolloutModel {
    async fn discover(&self) -> Result<Arc<Discovery>, ClusterError> {
        unreachable!("a WorkloadRollout has no use for discovery")
    }

    async fn read(&self, query: &Query) -> Result<Vec<Object>, ClusterError> {
        let state = self.state();
        let mut found: Vec<_> = state.objects.values().filter(|it| query.matches(it)).cloned().collect();
        if query.kind == "Pod" {
            found.extend(state.pods.iter().flat_map(|(address, pods)| pods.objects(&state.objects[address])));
        }
        Ok(found)
    }

    async fn watch(&self, query: &Query) -> Result<Vec<Object>, ClusterError> {
        self.read(query).await
    }

    async fn read_cached(&self, _: &ObjectRef) -> Result<Option<Object>, ClusterError> {
        unreachable!("a WorkloadRollout's workloads lack the label that this cache selects by")
    }

    async fn write(&self, write: Write) -> Result<Option<Object>, ClusterError> {
        let (mut state, address) = (self.state(), write.target());
        if address != rollout()
            && let Some(refusal) = state.refusal.clone()
        {
            return Err(refusal);
        }
        if let Some(left) = &mut state.writes_to_live {
            *left = left.checked_sub(1).ok_or(ClusterError::Unreachable("the host is dead".into()))?;
        }
        let before = state.sizes();
        match write.clone() {
            Write::DryRun(object) => return Ok(Some(object)),
            Write::Create(_) if state.objects.contains_key(&address) => panic!("{address} exists"),
            Write::Create(object) | Write::Apply(object) => state.put(object),
            Write::MergePatch(_, patch) => state.merge(&address, &patch),
            Write::Status { status, .. } => state.objects.get_mut(&address).unwrap().set(&["status"], status),
            Write::Delete { .. } if address.kind == "Pod" => {
                state.pods.get_mut(&self.address("web")).unwrap().delete(&address.name);
                state.merge(&self.address("web"), &json!({}));
            }
            Write::Delete { .. } => state.remove(&address),
            Write::JsonPatch(..) => unreachable!("nothing here has managed fields"),
        }
        let sizes = state.sizes();
        state.trace.extend(Some(sizes).filter(|sizes| *sizes != before));
        state.writes.push(write);
        Ok(state.objects.get(&address).cloned())
    }
}

#[async_trait]
impl World for RolloutModel {
    fn now(&self) -> Timestamp {
        self.state().now
    }

    fn random_seed(&self) -> [u8; 32] {
        [0; 32]
    }

    fn hub(&self) -> &dyn Cluster {
        self
    }

    async fn connect(&self, _: ConnectTarget<'_>) -> Result<Arc<dyn Cluster>, ClusterError> {
        unreachable!("a WorkloadRollout stays in its own cluster")
    }

    fn releases(&self, _: &str) -> Vec<Arc<dyn Plugin>> {
        Vec::new()
    }

    async fn emit(&self, _: &Object, event: Event) {
        self.state().events.push(event.reason.into());
    }
}

#[async_trait]
impl WebhookCaller for RolloutModel {
    fn check(&self, url: &str) -> Result<(), String> {
        if url == "forbidden" { Err("its host is not allowed".into()) } else { Ok(()) }
    }

    async fn call(&self, request: WebhookRequest<'_>) -> Result<u16, String> {
        let mut state = self.state();
        let call = (request.url.into(), request.body["phase"].as_str().unwrap().into(), state.sizes());
        state.calls.push(call);
        Ok(if request.url == state.failing_url { 500 } else { 204 })
    }
}
