//! The core's ports for one reconcile. Each request passes the interceptor, and records what it watches.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use davit_api::{API_VERSION, TargetCluster, keys};
use davit_engine::batch::webhooks::{WebhookCaller, WebhookRequest};
use davit_engine::k8s::{Discovery, Object, ObjectRef, Query, VersionId};
use davit_engine::plugin::{Fetch, Plugin};
use davit_engine::ports::{CachedRead, Cluster, ClusterError, ConnectTarget, Event, World, Write};
use jiff::Timestamp;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::cluster::MemoryCluster;
use super::queue::Reconciler;
use super::request::{Destination, Fault, Request, Verb};
use super::state::{Interceptor, MemoryWorld};
use super::timeline::Occurrence;
use super::watches::Watches;
use crate::server::Actor;
use crate::workloads::has_simulated_status;

struct ReconcileContext {
    world: MemoryWorld,
    resource: ObjectRef,
    number: u64,
    /// The number of the host that runs the reconcile.
    host: u64,
    watches: Mutex<Watches>,
    seeds_drawn: AtomicU64,
}

impl ReconcileContext {
    /// Never returns once the host is killed, so that it does nothing more. The reconcile is then dropped.
    async fn hang_if_killed(&self) {
        if self.world.shared.host() != Some(self.host) {
            std::future::pending::<()>().await;
        }
    }

    fn interceptor(&self) -> Arc<dyn Interceptor> {
        self.world.state.lock().interceptor.clone()
    }
}

/// The [`World`] of one reconcile.
pub(super) struct ReconcileWorld {
    hub: ClusterClient,
}

impl ReconcileWorld {
    pub(super) fn new(world: &MemoryWorld, resource: &ObjectRef, number: u64, host: u64) -> Self {
        let (cluster, world, resource) = (world.hub().clone(), world.share(), resource.clone());
        let context = Arc::new(ReconcileContext {
            world,
            resource,
            number,
            host,
            watches: Mutex::default(),
            seeds_drawn: AtomicU64::new(0),
        });
        Self { hub: ClusterClient { context, cluster, destination: Destination::Hub } }
    }

    pub(super) fn into_watches(self) -> Watches {
        std::mem::take(&mut self.hub.context.watches.lock())
    }
}

#[async_trait]
impl World for ReconcileWorld {
    fn now(&self) -> Timestamp {
        self.hub.context.world.now()
    }

    fn observing_since(&self) -> Timestamp {
        self.hub.context.world.shared.observing_since()
    }

    fn runs_operators(&self) -> bool {
        self.hub.context.world.state.lock().runs_operators
    }

    fn status_delay(&self) -> Duration {
        self.hub.context.world.state.lock().status_delay
    }

    /// An Addon's is derived from the user's writes, so that a crash of the host does not change what is rendered.
    /// A set names its snapshots with it, and so needs another each time.
    fn random_seed(&self) -> [u8; 32] {
        let ReconcileContext { resource, number, seeds_drawn, .. } = &*self.hub.context;
        let occasion = match Reconciler::of(resource) {
            Some(Reconciler::Addon) => self.hub.cluster.backend().user_writes().to_string(),
            _ => format!("{number} {}", seeds_drawn.fetch_add(1, Ordering::Relaxed)),
        };
        Sha256::digest(format!("{}/{} {occasion}", resource.namespace, resource.name)).into()
    }

    fn hub(&self) -> &dyn Cluster {
        &self.hub
    }

    async fn connect(&self, target: ConnectTarget<'_>) -> Result<Arc<dyn Cluster>, ClusterError> {
        let context = self.hub.context.clone();
        let target = target.cluster.map(reference);
        let cluster = context.world.state.lock().targets.resolve(target.as_ref()).clone();
        context.watches.lock().saw_connection(target, &cluster);
        cluster.check_reachable()?;
        Ok(Arc::new(ClusterClient { context, cluster, destination: Destination::Target }))
    }

    fn releases(&self, plugin: &str) -> Vec<Arc<dyn Plugin>> {
        let context = &self.hub.context;
        let mut releases = context.world.state.lock().plugins.clone();
        releases.retain(|release| release.description().name == plugin);
        context.watches.lock().saw_releases(plugin, &releases);
        releases
    }

    fn fetch(&self, plugin: &str, version: &str) -> Option<Fetch> {
        let (context, key) = (&self.hub.context, (plugin.to_owned(), version.to_owned()));
        let fetch = context.world.state.lock().fetches.get(&key).cloned().flatten();
        context.watches.lock().fetches.entry(key).or_insert_with(|| fetch.clone());
        fetch
    }

    async fn emit(&self, _: &Object, event: Event) {
        self.hub.context.hang_if_killed().await;
        self.hub.context.world.shared.record(Occurrence::Event(event));
    }
}

fn reference(cluster: &TargetCluster) -> ObjectRef {
    let [namespace, name] = [&cluster.metadata.namespace, &cluster.metadata.name].map(Option::as_deref);
    ObjectRef::new(API_VERSION, "TargetCluster", namespace.unwrap_or_default(), name.unwrap_or_default())
}

#[async_trait]
impl WebhookCaller for ReconcileWorld {
    fn check(&self, url: &str) -> Result<(), String> {
        self.hub.context.interceptor().check_webhook(url)
    }

    async fn call(&self, request: WebhookRequest<'_>) -> Result<u16, String> {
        let context = &self.hub.context;
        context.hang_if_killed().await;
        self.check(request.url)?;
        context.interceptor().call_webhook(&context.world, &request)
    }
}

struct ClusterClient {
    context: Arc<ReconcileContext>,
    cluster: MemoryCluster,
    destination: Destination,
}

impl ClusterClient {
    fn request<'a>(&'a self, verb: Verb<'a>) -> Request<'a> {
        let ReconcileContext { resource, number, .. } = &*self.context;
        Request { resource, reconcile: *number, destination: self.destination, cluster: &self.cluster, verb }
    }

    /// Fails if the request does not reach the server. Otherwise returns the error that replaces its answer.
    async fn send(&self, verb: Verb<'_>) -> Result<Option<ClusterError>, ClusterError> {
        let context = &self.context;
        context.hang_if_killed().await;
        let fault = context.interceptor().before_request(&context.world, &self.request(verb));
        context.hang_if_killed().await;
        self.cluster.check_reachable()?;
        match fault {
            None => Ok(None),
            Some(Fault::LoseAnswer(error)) => Ok(Some(error)),
            Some(Fault::Fail(error)) => Err(error),
            Some(Fault::Hang(duration)) => {
                context.world.pass_time(duration);
                Err(ClusterError::Timeout(format!("no answer within {duration:?}")))
            }
        }
    }

    /// Whether the group is served. If it is late, discovery is watched for it.
    async fn is_served(&self, api_version: &str) -> Result<bool, ClusterError> {
        let is_served = self.cluster.serves_host(api_version)?;
        if !is_served {
            self.watch_discovery().await?;
        }
        Ok(is_served)
    }

    async fn watch_discovery(&self) -> Result<Arc<Discovery>, ClusterError> {
        let discovery = self.cluster.discover_as_host().await?;
        self.context.watches.lock().saw_discovery(&self.cluster, &discovery);
        Ok(discovery)
    }

    /// None if the kind's group is not served yet.
    async fn fetch(&self, verb: Verb<'_>, query: &Query) -> Result<Option<Vec<Object>>, ClusterError> {
        let found = async {
            self.send(verb).await?.map_or(Ok(()), Err)?;
            if !self.is_served(&query.api_version).await? {
                return Ok(None);
            }
            Ok(Some(query.project(self.cluster.backend().read(query).await?)))
        };
        found.await.inspect_err(|_| self.context.watches.lock().has_failed_read = true)
    }

    async fn store(&self, write: &Write) -> Result<Option<Object>, ClusterError> {
        let lost_answer = self.send(Verb::Write(write)).await?;
        let (context, target) = (&self.context, write.target());
        let result = match (self.is_served(&target.api_version).await?, write) {
            (true, _) => self.cluster.backend().write(Actor::Host, write.clone()).await?,
            (false, Write::Delete { .. }) => return Ok(None),
            (false, _) => {
                return Err(ClusterError::NotServed(format!("{} {}", target.api_version, target.kind)));
            }
        };
        if let (Write::Status { .. }, Some(written)) = (write, &result) {
            context.watches.lock().saw_own_status(&self.cluster, written);
        }
        let request = self.request(Verb::Write(write));
        if request.write().is_some() {
            context.interceptor().after_write(&context.world, &request, result.as_ref());
        }
        lost_answer.map_or(Ok(result), Err)
    }
}

#[async_trait]
impl Cluster for ClusterClient {
    fn uid(&self) -> String {
        self.cluster.uid().into()
    }

    fn saw_orphan_finalizer(&self, uid: &str) -> bool {
        self.context.world.shared.saw_orphan_finalizer(uid)
    }

    async fn discover(&self) -> Result<Arc<Discovery>, ClusterError> {
        self.send(Verb::Discover).await?.map_or(Ok(()), Err)?;
        self.watch_discovery().await
    }

    async fn read(&self, query: &Query) -> Result<Vec<Object>, ClusterError> {
        Ok(self.fetch(Verb::Read(query), query).await?.unwrap_or_default())
    }

    async fn watch(&self, query: &Query) -> Result<Vec<Object>, ClusterError> {
        let Some(found) = self.fetch(Verb::Watch(query), query).await? else { return Ok(Vec::new()) };
        self.context.watches.lock().saw_objects(&self.cluster, query, &found);
        Ok(found)
    }

    async fn read_cached(&self, target: &ObjectRef) -> Result<Option<Object>, ClusterError> {
        Ok(self.watch(&Query::from(target).labelled(keys::MANAGED, "true")).await?.pop())
    }

    async fn read_changed(&self, targets: &[(ObjectRef, Option<VersionId>)]) -> Vec<CachedRead> {
        let mut reads = Vec::new();
        for (target, known) in targets {
            // A simulated status changes with no new resource version.
            let known = if has_simulated_status(target) { None } else { *known };
            reads.push(match CachedRead::after(reads.last()) {
                Some(outage) => outage,
                None => CachedRead::of(self.read_cached(target).await, known),
            });
        }
        reads
    }

    async fn write(&self, write: Write) -> Result<Option<Object>, ClusterError> {
        let result = self.store(&write).await;
        if !write.is_dry_run() {
            self.context.world.shared.record(Occurrence::Write(write, result.as_ref().err().cloned()));
        }
        self.context.hang_if_killed().await;
        result
    }
}
