//! The world itself, and all that a test can change in it.

use std::sync::Arc;
use std::time::Duration;

use davit_api::API_VERSION;
use davit_engine::batch::webhooks::WebhookRequest;
use davit_engine::k8s::{Object, ObjectRef};
use davit_engine::plugin::{Fetch, Plugin};
use davit_engine::ports::{ClusterError, Settings, Write};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;

use super::backend::{Backend, ClusterOptions};
use super::cluster::MemoryCluster;
use super::queue::{Reconciler, WorkQueue};
use super::request::{Fault, Request};
use super::shared::Shared;
use super::targets::Targets;
use super::timeline::{Occurrence, TimelineEntry};
use super::watches::Fetches;
use crate::clock::VirtualClock;
use crate::server::ApiServer;

/// When an in-memory world starts: 2026-01-01T00:00:00Z.
const EPOCH: Timestamp = Timestamp::constant(1_767_225_600, 0);

/// A host and everything around it. It is deterministic, and needs no async runtime.
///
/// The host reacts to changes only during [`Self::settle`], [`Self::wait`] and [`Self::reconcile`], and runs
/// one reconcile at a time. An [`Interceptor`] may call every other method in the middle of a reconcile.
pub struct MemoryWorld {
    pub(super) shared: Arc<Shared>,
    settings: Settings,
    options: ClusterOptions,
    hub: MemoryCluster,
    pub(super) state: Arc<Mutex<WorldState>>,
    pub(super) queue: Arc<Mutex<WorkQueue>>,
}

pub(super) struct WorldState {
    pub(super) targets: Targets,
    pub(super) plugins: Vec<Arc<dyn Plugin>>,
    pub(super) fetches: Fetches,
    pub(super) reconcilers: Vec<Reconciler>,
    /// If set, no other resource is reconciled.
    pub(super) only_resource: Option<ObjectRef>,
    pub(super) runs_operators: bool,
    pub(super) status_delay: Duration,
    pub(super) interceptor: Arc<dyn Interceptor>,
}

/// Sees each request of the host, and may fail it or change the world before it arrives.
///
/// A closure is an interceptor that has only [`Self::before_request`].
pub trait Interceptor: Send + Sync {
    /// Called before the request reaches its cluster. If the host is killed here, the request is never sent.
    fn before_request(&self, _world: &MemoryWorld, _request: &Request<'_>) -> Option<Fault> {
        None
    }

    /// Called once a write has taken effect, with the object as it then is: none if it is gone.
    fn after_write(&self, _world: &MemoryWorld, _request: &Request<'_>, _result: Option<&Object>) {}

    /// Says why a rollout's webhook may not be called, if so.
    fn check_webhook(&self, _url: &str) -> Result<(), String> {
        Ok(())
    }

    /// Answers a rollout's webhook with an HTTP status code.
    fn call_webhook(&self, _world: &MemoryWorld, _request: &WebhookRequest<'_>) -> Result<u16, String> {
        Ok(200)
    }
}

impl<F: Fn(&MemoryWorld, &Request<'_>) -> Option<Fault> + Send + Sync> Interceptor for F {
    fn before_request(&self, world: &MemoryWorld, request: &Request<'_>) -> Option<Fault> {
        self(world, request)
    }
}

struct PassThrough;

impl Interceptor for PassThrough {}

impl Default for MemoryWorld {
    fn default() -> Self {
        Self::new(ClusterOptions::default())
    }
}

impl MemoryWorld {
    /// A running host with no plugins, and an empty hub. Every cluster gets these options.
    pub fn new(options: ClusterOptions) -> Self {
        Self::starting_at(EPOCH, Settings::default(), options)
    }

    pub(crate) fn starting_at(time: Timestamp, settings: Settings, options: ClusterOptions) -> Self {
        let shared = Arc::new(Shared::new(VirtualClock::starting_at(time)));
        let backend = Backend::in_memory(0, &options, &shared.clock);
        Self { settings, ..Self::with_hub(backend, shared, options) }
    }

    /// A running host on a real API server that has Davit's CRDs. The virtual clock starts at the real time.
    ///
    /// Only async methods may be used on it.
    pub(crate) fn on(server: Arc<dyn ApiServer>) -> Self {
        let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap_or(EPOCH);
        let shared = Arc::new(Shared::new(VirtualClock::starting_at(now)));
        let options = ClusterOptions::default();
        Self::with_hub(Backend::new(server, &options), shared, options)
    }

    fn with_hub(backend: Backend, shared: Arc<Shared>, options: ClusterOptions) -> Self {
        let backend = Arc::new(backend);
        let hub = MemoryCluster::hub(backend.clone(), shared.clone());
        let state = WorldState {
            targets: Targets::new(MemoryCluster::target(String::new(), backend, shared.clone())),
            plugins: Vec::new(),
            fetches: Fetches::new(),
            reconcilers: Reconciler::ALL.into(),
            only_resource: None,
            runs_operators: true,
            status_delay: Duration::ZERO,
            interceptor: Arc::new(PassThrough),
        };
        let (settings, state) = (Settings::default(), Arc::new(Mutex::new(state)));
        Self { shared, settings, options, hub, state, queue: Arc::default() }
    }

    /// Another handle to this world. It is not `Clone`, since an interceptor that kept one would never be freed.
    pub(super) fn share(&self) -> Self {
        Self {
            shared: self.shared.clone(),
            settings: self.settings.clone(),
            options: self.options.clone(),
            hub: self.hub.clone(),
            state: self.state.clone(),
            queue: self.queue.clone(),
        }
    }

    /// The host's settings.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The cluster that the host runs on.
    pub fn hub(&self) -> &MemoryCluster {
        &self.hub
    }

    /// Starts an empty cluster with a UID of its own.
    pub fn add_cluster(&self) -> MemoryCluster {
        let targets = &mut self.state.lock().targets;
        let number = targets.clusters().len();
        let backend = Arc::new(Backend::in_memory(number, &self.options, &self.shared.clock));
        let cluster = MemoryCluster::target(format!("cluster-{number}"), backend, self.shared.clone());
        targets.add(cluster.clone());
        cluster
    }

    /// Makes the kubeconfig of a TargetCluster lead to `cluster`, and creates the TargetCluster if it is missing.
    ///
    /// The host keeps its `Reachable` condition and `clusterUid` current. A reconcile that is under way stays
    /// with the cluster that it has connected to.
    pub fn point(&self, namespace: &str, name: &str, cluster: &MemoryCluster) -> Result<(), ClusterError> {
        let target = ObjectRef::new(API_VERSION, "TargetCluster", namespace, name);
        self.state.lock().targets.point(&target, cluster.clone());
        if self.hub.get(&target).is_none() {
            let mut object = Object::named(&target);
            object.set(&["spec"], json!({"kubeconfigSecretRef": {"name": format!("{name}-kubeconfig")}}));
            self.hub.create(object)?;
        }
        Ok(())
    }

    /// The hub as the target of Addons: of those with no `clusterName`, and of every TargetCluster that has
    /// not been [pointed](Self::point) elsewhere. It can be unreachable while the hub is not.
    pub fn default_target(&self) -> MemoryCluster {
        self.state.lock().targets.default_cluster().clone()
    }

    /// Replaces the loaded plugins.
    pub fn set_plugins(&self, plugins: impl IntoIterator<Item = Arc<dyn Plugin>>) {
        self.state.lock().plugins = plugins.into_iter().map(|plugin| self.logged(plugin)).collect();
    }

    /// The same plugin, with what it prints going into the timeline.
    pub(crate) fn logged(&self, plugin: Arc<dyn Plugin>) -> Arc<dyn Plugin> {
        let (shared, name) = (self.shared.clone(), plugin.description().name.clone());
        let log = move |export: &str, line: &str| {
            shared.record(Occurrence::Log(format!("{name} {export}: {line}")))
        };
        plugin.logging_to(Arc::new(log)).unwrap_or(plugin)
    }

    /// Sets what the plugin's repositories say about a version. With None, they are not asked for it.
    pub fn set_fetch(&self, plugin: &str, version: &str, fetch: Option<Fetch>) {
        self.state.lock().fetches.insert((plugin.into(), version.into()), fetch);
    }

    /// Runs only these reconcilers, so that a test can play the part of the others.
    pub fn run_only(&self, reconcilers: &[Reconciler]) {
        self.state.lock().reconcilers = reconcilers.into();
    }

    /// Leaves every resource but this one as it is.
    pub(crate) fn reconcile_only(&self, resource: ObjectRef) {
        self.state.lock().only_resource = Some(resource);
    }

    /// Tells the host not to wait for a custom resource's first status.
    pub(crate) fn run_no_operators(&self) {
        self.state.lock().runs_operators = false;
    }

    /// Sets [`davit_engine::ports::World::status_delay`], which is zero at first.
    pub fn delay_status(&self, delay: Duration) {
        self.state.lock().status_delay = delay;
    }

    /// Shows `interceptor` every request of the host from now on, in place of any earlier one.
    pub fn intercept(&self, interceptor: Arc<dyn Interceptor>) {
        self.state.lock().interceptor = interceptor;
    }

    /// Kills the host, which forgets all that it had in memory. A reconcile makes no further request.
    pub fn stop_host(&self) {
        self.shared.stop_host();
    }

    /// Starts a new host. One that is running is killed first.
    pub fn start_host(&self) {
        self.shared.start_host();
    }

    /// The virtual time.
    pub fn now(&self) -> Timestamp {
        self.shared.clock.now()
    }

    /// Advances the clock, and runs nothing.
    pub fn pass_time(&self, duration: Duration) {
        self.shared.clock.advance_to(self.shared.clock.after(duration));
    }

    /// Adds a note to the timeline.
    pub fn note(&self, text: impl Into<String>) {
        self.shared.record(Occurrence::Note(text.into()));
    }

    /// Everything that has happened.
    pub fn timeline(&self) -> Vec<TimelineEntry> {
        self.shared.timeline.lock().clone()
    }

    /// Empties the timeline, and returns what it held.
    pub fn take_timeline(&self) -> Vec<TimelineEntry> {
        std::mem::take(&mut self.shared.timeline.lock())
    }

    /// The writes in the timeline that succeeded.
    pub fn writes(&self) -> Vec<Write> {
        let succeeded = |entry: &TimelineEntry| match &entry.what {
            Occurrence::Write(write, None) => Some(write.clone()),
            _ => None,
        };
        self.shared.timeline.lock().iter().filter_map(succeeded).collect()
    }
}
