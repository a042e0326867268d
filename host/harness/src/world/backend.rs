//! An API server with simulated pods on top of it, and the log of what has changed in either.

use std::collections::BTreeSet;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use davit_engine::k8s::{Discovery, Object, ObjectRef, Query};
use davit_engine::ports::{ClusterError, Write};
use parking_lot::Mutex;

use crate::clock::VirtualClock;
use crate::server::{Actor, ApiOverrides, ApiServer, MemoryServer};
use crate::workloads::{PodRule, Recording, WorkloadSimulator, has_simulated_status};

/// What a cluster serves, and how much of Kubernetes it models.
#[derive(Debug, Clone)]
pub struct ClusterOptions {
    /// The built-in APIs. Davit's own and those of CRDs are added.
    pub discovery: Arc<Discovery>,
    /// Whether objects are validated. That is the slowest part of a write.
    pub validates_schemas: bool,
    /// Whether workloads get pods and a status. If not, a test writes those itself.
    pub simulates_pods: bool,
}

impl ClusterOptions {
    /// All that is modelled, with the APIs of this version of Kubernetes.
    pub fn kubernetes(version: &str) -> Self {
        Self {
            discovery: Arc::new(Discovery::built_in(version)),
            validates_schemas: true,
            simulates_pods: true,
        }
    }
}

impl Default for ClusterOptions {
    fn default() -> Self {
        Self::kubernetes(Discovery::DEFAULT_VERSION)
    }
}

pub(crate) struct Backend {
    server: Arc<dyn ApiServer>,
    simulates_pods: bool,
    state: Mutex<BackendState>,
}

#[derive(Default)]
struct BackendState {
    workloads: WorkloadSimulator,
    /// The objects whose simulated status may be out of date.
    stale: BTreeSet<ObjectRef>,
    /// What has changed, oldest first. An empty name stands for any object of the kind.
    log: Vec<ObjectRef>,
    user_writes: u64,
    written_objects: BTreeSet<ObjectRef>,
}

impl BackendState {
    fn mark_all_stale(&mut self) {
        self.stale.extend(self.written_objects.iter().filter(|it| has_simulated_status(it)).cloned());
    }
}

impl Backend {
    pub(super) fn new(server: Arc<dyn ApiServer>, options: &ClusterOptions) -> Self {
        Self { server, simulates_pods: options.simulates_pods, state: Mutex::default() }
    }

    /// `number` keeps its objects' UIDs apart from those of other clusters.
    pub(super) fn in_memory(number: usize, options: &ClusterOptions, clock: &VirtualClock) -> Self {
        let server = MemoryServer::new(number, &options.discovery, clock.clone());
        let server = if options.validates_schemas { server } else { server.without_schemas() };
        Self::new(Arc::new(server), options)
    }

    pub(crate) async fn discover(&self) -> Result<Arc<Discovery>, ClusterError> {
        self.server.discover().await
    }

    /// See [`ApiServer::change_apis`].
    pub(crate) fn change_apis(&self, version: Option<&str>, apis: &ApiOverrides) -> Result<(), ClusterError> {
        self.server.change_apis(version, apis)
    }

    pub(crate) async fn read(&self, query: &Query) -> Result<Vec<Object>, ClusterError> {
        let mut found = self.server.read(query).await?;
        if !self.simulates_pods {
            return Ok(found);
        }
        let workloads = &self.state.lock().workloads;
        if query.kind == "Pod" {
            // Hide pods that a real cluster's controllers created: they would contradict the simulated ones.
            found.retain(|pod| {
                workloads.is_simulated(pod) || pod.items("/metadata/ownerReferences").is_empty()
            });
        }
        found.iter_mut().for_each(|object| workloads.overlay(object));
        found.extend(workloads.pods(query));
        Ok(found)
    }

    pub(crate) async fn get(&self, target: &ObjectRef) -> Result<Option<Object>, ClusterError> {
        Ok(self.read(&target.into()).await?.pop())
    }

    pub(crate) async fn write(&self, actor: Actor, write: Write) -> Result<Option<Object>, ClusterError> {
        let stores = !write.is_dry_run();
        let mut result = self.server.write(actor, write).await?;
        let mut state = self.state.lock();
        state.user_writes += u64::from(actor == Actor::User);
        if let Some(object) = &mut result {
            if self.simulates_pods {
                state.workloads.overlay(object);
            }
            state.written_objects.extend(stores.then(|| object.reference()));
        }
        Ok(result)
    }

    /// Creates an object as a user, with its status if it has one, and its namespace if that is missing.
    pub(crate) async fn create(&self, mut object: Object) -> Result<(), ClusterError> {
        self.create_namespace_of(&object).await?;
        let status = object.remove(&["status"]);
        let created = self.write(Actor::User, Write::Create(object)).await?;
        if let (Some(created), Some(status)) = (created, status) {
            let write = Write::Status { target: created.reference(), uid: created.uid().into(), status };
            self.write(Actor::User, write).await?;
        }
        self.server.catch_up().await
    }

    /// Stores an object as a real cluster had it, with its UID, its status and its pods.
    pub(crate) async fn restore(&self, mut recording: Recording) -> Result<(), ClusterError> {
        self.create_namespace_of(&recording.live).await?;
        let Some(stored) = self.server.restore(recording.live, recording.applied.as_ref())? else {
            return Ok(());
        };
        let mut state = self.state.lock();
        state.written_objects.insert(stored.reference());
        if has_simulated_status(&stored.reference()) {
            recording.live = stored;
            state.workloads.add_recording(recording);
        }
        Ok(())
    }

    async fn create_namespace_of(&self, object: &Object) -> Result<(), ClusterError> {
        let namespace = ObjectRef::new("v1", "Namespace", "", object.namespace());
        if !namespace.name.is_empty() && self.get(&namespace).await?.is_none() {
            self.write(Actor::User, Write::Create(Object::named(&namespace))).await?;
        }
        Ok(())
    }

    /// Deletes an object as a user. It succeeds if the object does not exist.
    pub(crate) async fn delete(&self, target: &ObjectRef) -> Result<(), ClusterError> {
        if let Some(live) = self.get(target).await? {
            self.write(Actor::User, Write::Delete { target: target.clone(), uid: live.uid().into() }).await?;
        }
        Ok(())
    }

    /// Every object that anybody wrote.
    pub(crate) fn written_objects(&self) -> Vec<ObjectRef> {
        self.state.lock().written_objects.iter().cloned().collect()
    }

    pub(super) fn user_writes(&self) -> u64 {
        self.state.lock().user_writes
    }

    pub(super) fn add_pod_rule(&self, rule: PodRule) {
        let mut state = self.state.lock();
        state.workloads.add_rule(rule);
        state.mark_all_stale();
    }

    /// Lets the API server and the simulated controllers act on what was written.
    ///
    /// Returns the workloads whose pods changed, each with a summary of its pods.
    pub(super) async fn catch_up(&self) -> Result<Vec<(ObjectRef, String)>, ClusterError> {
        self.server.catch_up().await?;
        let stale = {
            let mut state = self.state.lock();
            if !self.update_log(&mut state) {
                state.mark_all_stale();
            }
            std::mem::take(&mut state.stale)
        };
        let mut summaries = Vec::new();
        if !self.simulates_pods {
            return Ok(summaries);
        }
        for target in stale {
            let live = self.server.read(&(&target).into()).await?.pop();
            let mut state = self.state.lock();
            let Some(change) = state.workloads.advance(&target, live.as_ref()) else { continue };
            state.log.extend([target.clone(), ObjectRef::new("v1", "Pod", "", "")]);
            summaries.extend(change.summary.map(|summary| (target.clone(), summary)));
            state.stale.extend(change.is_unfinished.then_some(target));
        }
        Ok(summaries)
    }

    /// Returns false if the server does not say what changes.
    fn update_log(&self, state: &mut BackendState) -> bool {
        let Some(changes) = self.server.take_changes() else { return false };
        state.stale.extend(changes.iter().filter(|target| has_simulated_status(target)).cloned());
        state.log.extend(changes);
        true
    }

    /// The position in the log after the latest change.
    pub(super) fn log_end(&self) -> usize {
        let mut state = self.state.lock();
        self.update_log(&mut state);
        state.log.len()
    }

    /// What has changed from `position` on, which then moves to the log's end. None if anything may have.
    pub(super) fn changes_since(&self, position: &mut usize) -> Option<Vec<ObjectRef>> {
        let mut state = self.state.lock();
        if !self.update_log(&mut state) {
            return None;
        }
        let start = std::mem::replace(position, state.log.len());
        Some(state.log.get(start..).unwrap_or_default().to_vec())
    }
}

/// Runs a future that has nothing to wait for. In memory, only a plugin in WebAssembly could make it wait.
pub(super) fn run_now<T>(future: impl Future<Output = T>) -> Result<T, ClusterError> {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Ok(output),
        Poll::Pending => Err(ClusterError::Unreachable("it waits for real I/O, so use a Simulation".into())),
    }
}
