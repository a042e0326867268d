//! Runs the reconciler core as the controller does, but one reconcile at a time and on a virtual clock.

mod environment;
mod timeline;
mod world;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use davit_api::{API_VERSION, AddonStatus, Backoff};
use davit_engine::addon::ReconcileCache;
use davit_engine::k8s::{Discovery, Object, ObjectRef, Query};
use davit_engine::plugin::Plugin;
use davit_engine::ports::{ClusterError, Settings, Write};
use jiff::Timestamp;
use serde_json::{Value, json};

use self::environment::Environment;
pub use self::environment::WriteFault;
pub use self::timeline::{Occurrence, TimelineEntry};
use self::world::{SimulatedWorld, Watches};
use crate::clock::VirtualClock;
use crate::server::{Actor, ApiServer, MemoryServer};
use crate::workloads::PodRule;

/// When an in-memory simulation starts: 2026-01-01T00:00:00Z.
const EPOCH: Timestamp = Timestamp::constant(1_767_225_600, 0);

/// How many rounds of reconciles may run at one instant before they count as a hot loop.
const MAX_ROUNDS: usize = 100;

/// The delay before a failed reconcile is retried.
const ERROR_BACKOFF: Backoff = Backoff { first: Duration::from_secs(1), max: Duration::from_secs(64) };

/// Why a simulation cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum SimulationError {
    /// The API server refused a request of the test itself, not of the host.
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    /// The object to create is malformed.
    #[error(transparent)]
    Malformed(#[from] davit_engine::k8s::NotAnObject),
    /// The host is in a hot reconcile loop.
    #[error("the host never comes to rest: it was woken {MAX_ROUNDS} times while no time passed")]
    NeverSettles,
}

type Result<T, E = SimulationError> = std::result::Result<T, E>;

/// A host, its cluster and a virtual clock. The host reacts to changes only during [`Self::settle`] and
/// [`Self::wait`].
pub struct Simulation {
    environment: Arc<Environment>,
    settings: Settings,
    /// By the Addon's namespace and name. None while the host is stopped.
    host: Option<BTreeMap<(String, String), AddonTask>>,
}

/// What a running host keeps in memory for one Addon.
#[derive(Default)]
struct AddonTask {
    cache: ReconcileCache,
    /// None before the first reconcile.
    watches: Option<Watches>,
    requeue_at: Option<Timestamp>,
    failures: u32,
}

impl Default for Simulation {
    fn default() -> Self {
        Self::in_memory(Discovery::DEFAULT_VERSION)
    }
}

impl Simulation {
    /// A running host with no plugins, on an empty in-memory cluster of this Kubernetes version.
    pub fn in_memory(kubernetes_version: &str) -> Self {
        let clock = VirtualClock::starting_at(EPOCH);
        Self::new(Arc::new(MemoryServer::new(kubernetes_version, clock.clone())), clock)
    }

    /// A running host on a real API server that has Davit's CRDs. The virtual clock starts at the real time.
    pub(crate) fn on(server: Arc<dyn ApiServer>) -> Self {
        let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap_or(EPOCH);
        Self::new(server, VirtualClock::starting_at(now))
    }

    fn new(server: Arc<dyn ApiServer>, clock: VirtualClock) -> Self {
        let environment =
            Environment { server, clock, state: Default::default(), killed: Default::default() };
        Self {
            environment: Arc::new(environment),
            settings: Settings::default(),
            host: Some(BTreeMap::new()),
        }
    }

    /// Replaces the loaded plugins.
    pub fn set_plugins(&self, plugins: impl IntoIterator<Item = Arc<dyn Plugin>>) {
        self.environment.state.lock().plugins = plugins.into_iter().collect();
    }

    /// Decides the state of pods from now on. The latest rule that matches a pod wins.
    pub fn set_pods(&self, rule: impl Into<PodRule>) {
        self.environment.state.lock().workloads.add_rule(rule.into());
    }

    /// Makes writes of the host fail. It replaces any earlier fault for the same writes.
    pub fn inject(&self, fault: WriteFault) {
        let faults = &mut self.environment.state.lock().faults;
        faults.retain(|old| (&old.object, old.hub) != (&fault.object, fault.hub));
        faults.push(fault);
    }

    /// Ends every injected fault.
    pub fn clear_faults(&self) {
        self.environment.state.lock().faults.clear();
    }

    /// Sets whether the host can reach the clusters that Addons install into. The hub is always reachable.
    pub fn set_reachable(&self, reachable: bool) {
        self.environment.state.lock().unreachable = !reachable;
    }

    /// Kills the host right after its next `writes` successful writes, and starts it again.
    pub fn crash_after(&self, writes: usize) {
        self.environment.state.lock().writes_until_crash = Some(writes.max(1));
    }

    /// Stops the host, which forgets all that it had in memory.
    pub fn stop_host(&mut self) {
        self.host = None;
    }

    /// Starts the host with empty caches, whether or not it was running.
    pub fn start_host(&mut self) {
        self.host = Some(BTreeMap::new());
    }

    /// A reference to the Addon of this name in the host's namespace.
    pub fn addon(&self, name: &str) -> ObjectRef {
        ObjectRef::new(API_VERSION, "Addon", &self.settings.namespace, name)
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
        let addon = self.get(&self.addon(name)).await?;
        Ok(addon.map(|addon| serde_json::from_value(addon.at("/status").clone()).unwrap_or_default()))
    }

    /// Creates an object as a user, with its status if it has one, and its namespace if that is missing.
    pub async fn create(&self, object: impl Into<Value>) -> Result<()> {
        let mut object = Object::try_from(object.into())?;
        let namespace = ObjectRef::new("v1", "Namespace", "", object.namespace());
        if !namespace.name.is_empty() && self.get(&namespace).await?.is_none() {
            self.write(Write::Create(Object::named(&namespace))).await?;
        }
        let status = object.remove(&["status"]);
        let created = self.environment.write(Actor::User, Write::Create(object)).await?;
        if let (Some(created), Some(status)) = (created, status) {
            self.write(Write::Status { target: created.reference(), uid: created.uid().into(), status })
                .await?;
        }
        Ok(self.environment.server.catch_up().await?)
    }

    /// Deletes an object as a user. It succeeds if the object does not exist.
    pub async fn delete(&self, target: &ObjectRef) -> Result<()> {
        match self.get(target).await? {
            Some(live) => self.write(Write::Delete { target: target.clone(), uid: live.uid().into() }).await,
            None => Ok(()),
        }
    }

    /// Makes any write as a user.
    pub async fn write(&self, write: Write) -> Result<()> {
        self.environment.write(Actor::User, write).await?;
        Ok(())
    }

    /// One object as it is now.
    pub async fn get(&self, target: &ObjectRef) -> Result<Option<Object>> {
        Ok(self.read(&target.into()).await?.pop())
    }

    /// The objects that match, as they are now.
    pub async fn read(&self, query: &Query) -> Result<Vec<Object>> {
        Ok(self.environment.read(query).await?)
    }

    /// What the cluster serves.
    pub async fn discover(&self) -> Result<Arc<Discovery>> {
        Ok(self.environment.server.discover().await?)
    }

    /// Every object that anybody wrote in this simulation.
    pub(crate) fn written_objects(&self) -> Vec<ObjectRef> {
        self.environment.state.lock().written_objects.iter().cloned().collect()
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
        let applied = self.environment.state.lock().applied.clone();
        let mut objects = Vec::new();
        for (target, sent) in applied {
            objects.extend(self.get(&target).await?.map(|_| sent));
        }
        Ok(objects)
    }

    /// Adds a note to the timeline.
    pub fn note(&self, text: impl Into<String>) {
        self.environment.record(Occurrence::Note(text.into()));
    }

    /// Everything that has happened.
    pub fn timeline(&self) -> Vec<TimelineEntry> {
        self.environment.state.lock().timeline.clone()
    }

    /// How many writes the host has tried.
    pub fn writes(&self) -> usize {
        self.environment
            .state
            .lock()
            .timeline
            .iter()
            .filter(|entry| matches!(entry.what, Occurrence::Write(..)))
            .count()
    }

    /// Advances the clock, and settles at each time for which a reconcile asked to be requeued.
    pub async fn wait(&mut self, duration: Duration) -> Result<()> {
        let end = self.environment.clock.after(duration);
        loop {
            self.settle().await?;
            let next = self.host.iter().flatten().filter_map(|(_, task)| task.requeue_at).min();
            self.environment.clock.advance_to(next.map_or(end, |next| next.min(end)));
            if next.is_none_or(|next| next > end) {
                return Ok(());
            }
        }
    }

    /// Runs the cluster and the host until neither has anything to do. No time passes.
    ///
    /// An Addon is reconciled only when the host first sees it, when something that its last reconcile
    /// watched has changed, or when its requeue time has come.
    pub async fn settle(&mut self) -> Result<()> {
        for _ in 0..MAX_ROUNDS {
            self.environment.catch_up().await?;
            if !self.run_due_reconciles().await? {
                return Ok(());
            }
        }
        Err(SimulationError::NeverSettles)
    }

    /// Reconciles each Addon that is due, and returns whether there was any.
    async fn run_due_reconciles(&mut self) -> Result<bool> {
        let Self { environment, settings, host: Some(tasks) } = self else { return Ok(false) };
        for addon in environment.read(&Query::all(API_VERSION, "Addon", "")).await? {
            tasks.entry((addon.namespace().into(), addon.name().into())).or_default();
        }
        let mut ran = false;
        for ((namespace, name), task) in tasks.iter_mut() {
            if !task.is_due(environment).await? {
                continue;
            }
            ran = true;
            let world = SimulatedWorld::new(environment.clone(), format!("{namespace}/{name}"));
            let outcome = tokio::select! {
                biased;
                outcome = davit_engine::addon::reconcile(&world, settings, namespace, name, &mut task.cache) => outcome,
                () = environment.killed.notified() => break,
            };
            task.watches = Some(world.into_watches());
            task.schedule(outcome, environment);
        }
        if environment.state.lock().writes_until_crash.take_if(|left| *left == 0).is_some() {
            environment.record(Occurrence::Host("killed, and started again".into()));
            tasks.clear();
        }
        Ok(ran)
    }
}

impl AddonTask {
    async fn is_due(&self, environment: &Environment) -> Result<bool, ClusterError> {
        match &self.watches {
            Some(watches)
                if self.requeue_at.is_none_or(|requeue_at| requeue_at > environment.clock.now()) =>
            {
                watches.has_changed(environment).await
            }
            _ => Ok(true),
        }
    }

    fn schedule(&mut self, outcome: Result<Option<Timestamp>, ClusterError>, environment: &Environment) {
        (self.requeue_at, self.failures) = match outcome {
            Ok(requeue_at) => (requeue_at, 0),
            Err(error) => {
                environment.record(Occurrence::Host(format!("will try again: {error}")));
                (Some(environment.clock.after(ERROR_BACKOFF.delay(self.failures))), self.failures + 1)
            }
        };
    }
}

#[cfg(test)]
mod tests {
    use davit_engine::ports::World;

    use super::*;

    #[tokio::test]
    async fn an_addon_is_enqueued_only_by_a_change_to_what_its_reconcile_watched() {
        let simulation = Simulation::default();
        let [read, followed, observed] =
            ["read", "followed", "observed"].map(|name| ObjectRef::new("v1", "ConfigMap", "default", name));
        let world = SimulatedWorld::new(simulation.environment.clone(), String::new());
        world.hub().read(&(&read).into()).await.unwrap();
        world.hub().watch(&(&followed).into()).await.unwrap();
        world.hub().read_cached(&observed).await.unwrap();
        let watches = world.into_watches();

        // Without the host's label, an object is not in the cache that `observe` reads.
        for (target, enqueues) in [(read, false), (observed, false), (followed, true)] {
            simulation.create(Object::named(&target)).await.unwrap();
            assert_eq!(watches.has_changed(&simulation.environment).await, Ok(enqueues), "{target}");
        }
    }
}
