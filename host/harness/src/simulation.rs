//! What scenarios and checks run on: a world of one cluster, whose API server may be a real one.

mod faults;

use std::sync::Arc;
use std::time::Duration;

use davit_api::{API_VERSION, AddonStatus};
use davit_engine::k8s::{Discovery, Object, ObjectRef, Query};
use davit_engine::plugin::Plugin;
use davit_engine::ports::{World, Write};
use serde_json::{Value, json};

use self::faults::FaultInjector;
pub use self::faults::WriteFault;
use crate::server::{Actor, ApiOverrides, ApiServer};
use crate::workloads::{PodRule, Recording};
use crate::world::{
    Backend, ClusterOptions, MemoryWorld, Occurrence, Reconciler, SimulationError, TimelineEntry,
};

type Result<T, E = SimulationError> = std::result::Result<T, E>;

/// A host, its cluster and a virtual clock. The host reacts to changes only during [`Self::settle`] and
/// [`Self::wait`].
///
/// Unlike a bare [`MemoryWorld`] it is async, so that it can run plugins in WebAssembly.
pub struct Simulation {
    world: MemoryWorld,
    injector: Arc<FaultInjector>,
    wrapped: Vec<Arc<dyn Plugin>>,
    is_on_real_server: bool,
}

impl Default for Simulation {
    fn default() -> Self {
        Self::in_memory(Discovery::DEFAULT_VERSION)
    }
}

impl Simulation {
    /// A running host with no plugins, on an empty in-memory cluster of this Kubernetes version.
    pub fn in_memory(kubernetes_version: &str) -> Self {
        Self::new(MemoryWorld::new(ClusterOptions::kubernetes(kubernetes_version)))
    }

    /// A running host on a real API server that has Davit's CRDs. The virtual clock starts at the real time.
    pub(crate) fn on(server: Arc<dyn ApiServer>) -> Self {
        Self { is_on_real_server: true, ..Self::new(MemoryWorld::on(server)) }
    }

    pub(crate) fn is_on_real_server(&self) -> bool {
        self.is_on_real_server
    }

    /// A running host that reconciles only `addon`. As on the cluster that it was captured from, a custom resource
    /// is waited for until it has a status.
    pub(crate) fn replaying(addon: ObjectRef, world: MemoryWorld) -> Self {
        world.reconcile_only(addon);
        Self::with_operators(world)
    }

    fn new(world: MemoryWorld) -> Self {
        world.run_no_operators();
        Self::with_operators(world)
    }

    fn with_operators(world: MemoryWorld) -> Self {
        let injector = Arc::<FaultInjector>::default();
        world.intercept(injector.clone());
        // A scenario sets the status of a rendered WorkloadRollout itself, like that of any custom resource.
        world.run_only(&[Reconciler::Addon]);
        Self { world, injector, wrapped: Vec::new(), is_on_real_server: false }
    }

    fn backend(&self) -> &Backend {
        self.world.hub().backend()
    }

    /// The same, with plugins for others to wrap. They are loaded beside whatever [`Self::set_plugins`] loads.
    pub(crate) fn with_wrapped(self, wrapped: &[Arc<dyn Plugin>]) -> Self {
        Self { wrapped: wrapped.to_vec(), ..self }
    }

    /// Replaces the loaded plugins.
    pub fn set_plugins(&self, plugins: impl IntoIterator<Item = Arc<dyn Plugin>>) {
        self.world.set_plugins(plugins.into_iter().chain(self.wrapped.iter().cloned()));
    }

    /// See [`MemoryWorld::logged`].
    pub(crate) fn logged(&self, plugin: &Arc<dyn Plugin>) -> Arc<dyn Plugin> {
        self.world.logged(plugin.clone())
    }

    /// Decides the state of pods from now on. The latest rule that matches a pod wins.
    pub fn set_pods(&self, rule: impl Into<PodRule>) {
        self.world.hub().set_pods(rule);
    }

    /// Makes writes of the host fail. It replaces any earlier fault for the same writes.
    pub fn inject(&self, fault: WriteFault) {
        let faults = &mut self.injector.0.lock().faults;
        faults.retain(|old| (&old.object, old.hub) != (&fault.object, fault.hub));
        faults.push(fault);
    }

    /// Ends every injected fault.
    pub fn clear_faults(&self) {
        self.injector.0.lock().faults.clear();
    }

    /// Sets whether the host can reach the clusters that Addons install into. The hub is always reachable.
    pub fn set_reachable(&self, reachable: bool) {
        self.world.default_target().set_reachable(reachable);
    }

    /// Kills the host right after its next `writes` successful writes, and starts it again.
    pub fn crash_after(&self, writes: usize) {
        self.injector.0.lock().writes_until_crash = Some(writes.max(1));
    }

    /// Stops the host right after its next write to one of an addon's objects.
    pub(crate) fn stop_after_next_change(&self) {
        self.injector.0.lock().stops_after_change = true;
    }

    /// Stops the host, which forgets all that it had in memory.
    pub fn stop_host(&mut self) {
        self.world.stop_host();
    }

    /// Starts the host with empty caches, whether or not it was running.
    pub fn start_host(&mut self) {
        self.world.start_host();
    }

    /// A reference to the Addon of this name in the host's namespace.
    pub fn addon(&self, name: &str) -> ObjectRef {
        ObjectRef::new(API_VERSION, "Addon", &self.world.settings().namespace, name)
    }

    /// Creates an Addon in the host's namespace.
    pub async fn install(&self, name: &str, spec: Value) -> Result<()> {
        let mut addon = Object::named(&self.addon(name));
        addon.set(&["spec"], spec);
        self.create(addon).await
    }

    /// Merges fields into the spec of an Addon in the host's namespace.
    pub async fn change(&self, name: &str, spec: Value) -> Result<()> {
        self.write(Write::MergePatch(self.addon(name), json!({"spec": spec}))).await
    }

    /// The status of an Addon in the host's namespace; none once it is gone.
    pub async fn status(&self, name: &str) -> Result<Option<AddonStatus>> {
        self.status_of(&self.addon(name)).await
    }

    pub(crate) async fn status_of(&self, addon: &ObjectRef) -> Result<Option<AddonStatus>> {
        let addon = self.get(addon).await?;
        Ok(addon.map(|addon| serde_json::from_value(addon.at("/status").clone()).unwrap_or_default()))
    }

    /// Creates an object as a user, with its status if it has one, and its namespace if that is missing.
    pub async fn create(&self, object: impl Into<Value>) -> Result<()> {
        Ok(self.backend().create(Object::try_from(object.into())?).await?)
    }

    /// See [`Backend::restore`].
    pub(crate) async fn restore(&self, recording: Recording) -> Result<()> {
        let applied = recording.applied.clone().map(|applied| (recording.live.reference(), applied));
        self.injector.0.lock().applied.extend(applied);
        Ok(self.backend().restore(recording).await?)
    }

    /// See [`MemoryWorld::as_seen_by`].
    pub(crate) async fn as_seen_by(&self, addon: &ObjectRef) -> Result<impl World + use<>> {
        Ok(self.world.as_seen_by(addon).await?)
    }

    /// Deletes an object as a user. It succeeds if the object does not exist.
    pub async fn delete(&self, target: &ObjectRef) -> Result<()> {
        Ok(self.backend().delete(target).await?)
    }

    /// Makes any write as a user.
    pub async fn write(&self, write: Write) -> Result<()> {
        self.backend().write(Actor::User, write).await?;
        Ok(())
    }

    /// One object as it is now.
    pub async fn get(&self, target: &ObjectRef) -> Result<Option<Object>> {
        Ok(self.read(&target.into()).await?.pop())
    }

    /// The objects that match, as they are now.
    pub async fn read(&self, query: &Query) -> Result<Vec<Object>> {
        Ok(self.backend().read(query).await?)
    }

    /// What the cluster serves.
    pub async fn discover(&self) -> Result<Arc<Discovery>> {
        Ok(self.backend().discover().await?)
    }

    /// Upgrades the cluster if a version is given, and serves or withdraws `apis`. A real server refuses.
    pub(crate) fn change_apis(&self, version: Option<&str>, apis: &ApiOverrides) -> Result<()> {
        Ok(self.backend().change_apis(version, apis)?)
    }

    /// Every object that anybody wrote in this simulation.
    pub(crate) fn written_objects(&self) -> Vec<ObjectRef> {
        self.backend().written_objects()
    }

    /// Every object that anybody wrote in this simulation, and that still exists.
    pub async fn objects(&self) -> Result<Vec<Object>> {
        let mut objects = Vec::new();
        for target in &self.written_objects() {
            objects.extend(self.get(target).await?);
        }
        Ok(objects)
    }

    /// The addons' objects that still exist, as the host last applied them.
    pub async fn installed(&self) -> Result<Vec<Object>> {
        let applied = self.injector.0.lock().applied.clone();
        let mut objects = Vec::new();
        for (target, sent) in applied {
            objects.extend(self.get(&target).await?.map(|_| sent));
        }
        Ok(objects)
    }

    /// Adds a note to the timeline.
    pub fn note(&self, text: impl Into<String>) {
        self.world.note(text);
    }

    /// Everything that has happened.
    pub fn timeline(&self) -> Vec<TimelineEntry> {
        self.world.timeline()
    }

    /// How many writes the host has tried.
    pub fn writes(&self) -> usize {
        self.timeline().iter().filter(|entry| matches!(entry.what, Occurrence::Write(..))).count()
    }

    /// See [`MemoryWorld::wait`].
    pub async fn wait(&mut self, duration: Duration) -> Result<()> {
        self.world.run_for(duration).await
    }

    /// See [`MemoryWorld::settle`].
    pub async fn settle(&mut self) -> Result<()> {
        self.wait(Duration::ZERO).await
    }
}
