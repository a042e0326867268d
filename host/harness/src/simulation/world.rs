//! The `World` that one reconcile runs in. It records what the reconcile watches.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use davit_api::keys;
use davit_engine::k8s::{Discovery, Object, ObjectRef, Query};
use davit_engine::plugin::Plugin;
use davit_engine::ports::{Cluster, ClusterError, ConnectTarget, Event, World, Write};
use jiff::Timestamp;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::environment::{Destination, Environment};
use super::timeline::Occurrence;
use crate::server::Actor;

/// What a reconcile watched, with the results that it saw. The Addon is enqueued when one of them changes.
#[derive(Default)]
pub(super) struct Watches {
    objects: BTreeMap<Query, Vec<Object>>,
    discovery: Option<Arc<Discovery>>,
    releases: BTreeMap<String, Vec<String>>,
    unreachable: Option<bool>,
}

impl Watches {
    pub(super) async fn has_changed(&self, environment: &Environment) -> Result<bool, ClusterError> {
        if self.unreachable.is_some_and(|seen| seen != environment.state.lock().unreachable)
            || self.releases.iter().any(|(name, seen)| *seen != digests(&releases(environment, name)))
        {
            return Ok(true);
        }
        for (query, seen) in &self.objects {
            if environment.read(query).await? != *seen {
                return Ok(true);
            }
        }
        match &self.discovery {
            Some(seen) => Ok(*seen != environment.server.discover().await?),
            None => Ok(false),
        }
    }

    /// A write to an Addon's own status does not enqueue it, so the core cannot rely on a second reconcile.
    fn ignore_own_status_write(&mut self, written: &Object) {
        let seen = self.objects.values_mut().flatten().filter(|seen| seen.uid() == written.uid());
        seen.for_each(|seen| seen.clone_from(written));
    }
}

fn releases(environment: &Environment, name: &str) -> Vec<Arc<dyn Plugin>> {
    environment
        .state
        .lock()
        .plugins
        .iter()
        .filter(|plugin| plugin.description().name == name)
        .cloned()
        .collect()
}

fn digests(releases: &[Arc<dyn Plugin>]) -> Vec<String> {
    releases.iter().map(|release| release.digest().into()).collect()
}

/// The `World` for one reconcile of one Addon. The hub's API server also serves as every target cluster.
pub(super) struct SimulatedWorld {
    hub: SimulatedCluster,
    addon: String,
}

impl SimulatedWorld {
    pub(super) fn new(environment: Arc<Environment>, addon: String) -> Self {
        Self {
            hub: SimulatedCluster { environment, watches: Arc::default(), destination: Destination::Hub },
            addon,
        }
    }

    pub(super) fn into_watches(self) -> Watches {
        std::mem::take(&mut self.hub.watches.lock())
    }
}

#[async_trait]
impl World for SimulatedWorld {
    fn now(&self) -> Timestamp {
        self.hub.environment.clock.now()
    }

    fn random_seed(&self) -> [u8; 32] {
        Sha256::digest(format!("{} {}", self.addon, self.hub.environment.state.lock().user_writes)).into()
    }

    fn hub(&self) -> &dyn Cluster {
        &self.hub
    }

    async fn connect(&self, _: ConnectTarget<'_>) -> Result<Arc<dyn Cluster>, ClusterError> {
        let unreachable = self.hub.environment.state.lock().unreachable;
        self.hub.watches.lock().unreachable = Some(unreachable);
        if unreachable {
            return Err(ClusterError::Unreachable("the cluster does not answer".into()));
        }
        Ok(Arc::new(SimulatedCluster { destination: Destination::Target, ..self.hub.clone() }))
    }

    fn releases(&self, plugin: &str) -> Vec<Arc<dyn Plugin>> {
        let releases = releases(&self.hub.environment, plugin);
        self.hub.watches.lock().releases.insert(plugin.into(), digests(&releases));
        releases
    }

    async fn emit(&self, _: &Object, event: Event) {
        self.hub.hang_if_killed().await;
        self.hub.environment.record(Occurrence::Event(event));
    }
}

#[derive(Clone)]
struct SimulatedCluster {
    environment: Arc<Environment>,
    watches: Arc<Mutex<Watches>>,
    destination: Destination,
}

impl SimulatedCluster {
    /// Never returns once the host is to crash, so that it does nothing more. The simulation then drops the
    /// reconcile's future.
    async fn hang_if_killed(&self) {
        if self.environment.state.lock().writes_until_crash == Some(0) {
            self.environment.killed.notify_one();
            std::future::pending::<()>().await;
        }
    }

    fn record_success(&self, write: &Write, result: Option<&Object>) {
        let mut state = self.environment.state.lock();
        state.writes_until_crash = state.writes_until_crash.map(|left| left.saturating_sub(1));
        match (write, result) {
            (Write::Status { .. }, Some(written)) => self.watches.lock().ignore_own_status_write(written),
            (Write::Create(sent) | Write::Apply(sent), Some(stored))
                if self.destination == Destination::Target =>
            {
                state.applied.insert(stored.reference(), sent.clone());
            }
            _ => {}
        }
    }
}

#[async_trait]
impl Cluster for SimulatedCluster {
    async fn discover(&self) -> Result<Arc<Discovery>, ClusterError> {
        let discovery = self.environment.server.discover().await?;
        self.watches.lock().discovery.get_or_insert_with(|| discovery.clone());
        Ok(discovery)
    }

    async fn read(&self, query: &Query) -> Result<Vec<Object>, ClusterError> {
        self.environment.read(query).await
    }

    async fn watch(&self, query: &Query) -> Result<Vec<Object>, ClusterError> {
        let found = self.environment.read(query).await?;
        self.watches.lock().objects.entry(query.clone()).or_insert_with(|| found.clone());
        Ok(found)
    }

    async fn read_cached(&self, target: &ObjectRef) -> Result<Option<Object>, ClusterError> {
        Ok(self.watch(&Query::from(target).labelled(keys::MANAGED, "true")).await?.pop())
    }

    async fn write(&self, write: Write) -> Result<Option<Object>, ClusterError> {
        self.hang_if_killed().await;
        if matches!(write, Write::DryRun(_)) {
            return self.environment.write(Actor::Host, write).await;
        }
        let fault = self.environment.state.lock().fault_for(&write.target(), self.destination);
        let result = match fault {
            Some(error) => Err(error),
            None => self.environment.write(Actor::Host, write.clone()).await,
        };
        if let Ok(result) = &result {
            self.record_success(&write, result.as_ref());
        }
        self.environment.record(Occurrence::Write(write, result.as_ref().err().cloned()));
        self.hang_if_killed().await;
        result
    }
}
