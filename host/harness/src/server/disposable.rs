//! Runs scenarios on a real API server. The cluster must look unused, and is left as it was found.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use davit_engine::k8s::{Discovery, Object, ObjectRef, Query};
use davit_engine::ports::{Cluster, ClusterError, Settings, Write};
use parking_lot::Mutex;
use serde_json::json;

use super::api::{Actor, ApiServer};
use crate::schema;

/// The namespaces of a new cluster. The last one exists only on kind clusters.
const SYSTEM_NAMESPACES: [&str; 5] =
    ["default", "kube-node-lease", "kube-public", "kube-system", "local-path-storage"];

/// How long to wait for the cluster's controllers to establish CRDs and finish deletions.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(90);

/// Wraps a real server. It refuses to change any object that was not created through it.
pub struct DisposableServer {
    as_host: Arc<dyn Cluster>,
    as_user: Arc<dyn Cluster>,
    state: Mutex<DisposableServerState>,
}

#[derive(Default)]
struct DisposableServerState {
    discovery: Arc<Discovery>,
    /// The objects that were created through this wrapper, oldest first.
    created: Vec<ObjectRef>,
    /// How many of `created` are Davit's own CRDs and namespace, which are kept between scenarios.
    fixtures: usize,
    /// Written CRDs and terminating objects, which `catch_up` has yet to wait for.
    pending: Vec<ObjectRef>,
}

impl DisposableServer {
    /// Refuses a server that looks in use. Nothing is written before [`Self::set_up`].
    ///
    /// `connect` returns a client that writes as the given field manager. It must not cache discovery.
    pub async fn claim(
        connect: impl Fn(&str) -> Result<Arc<dyn Cluster>, ClusterError>,
    ) -> Result<Self, ClusterError> {
        let (as_host, server) =
            (connect(Actor::Host.field_manager())?, connect(Actor::User.field_manager())?);
        let discovery = server.discover().await?;
        let mut found = server.read(&Query::all("v1", "Namespace", "")).await?;
        found.retain(|namespace| !SYSTEM_NAMESPACES.contains(&namespace.name()));
        found.extend(
            server.read(&Query::all("apiextensions.k8s.io/v1", "CustomResourceDefinition", "")).await?,
        );
        for (api_version, kind) in [("v1", "Pod"), ("v1", "PersistentVolumeClaim"), ("apps/v1", "Deployment")]
        {
            found.extend(server.read(&Query::all(api_version, kind, "default")).await?);
        }
        if found.is_empty() {
            return Ok(Self {
                as_host,
                as_user: server,
                state: Mutex::new(DisposableServerState { discovery, ..DisposableServerState::default() }),
            });
        }
        let examples: Vec<_> = found.iter().take(3).map(|object| object.reference().to_string()).collect();
        Err(ClusterError::Refused(format!(
            "this cluster looks in use (it has {}); scenarios need an empty, disposable one, such as a new kind cluster",
            examples.join(", ")
        )))
    }

    /// Installs Davit's CRDs and namespace. Call [`Self::clean_up`] afterwards, even if this fails.
    pub async fn set_up(&self) -> Result<(), ClusterError> {
        let namespace = Object::named(&ObjectRef::new("v1", "Namespace", "", &Settings::default().namespace));
        for object in schema::davit_crds().iter().cloned().chain([namespace]) {
            self.write(Actor::User, Write::Create(object)).await?;
            self.state.lock().fixtures += 1;
        }
        self.catch_up().await
    }

    /// Removes everything that was created, and waits until it is gone.
    pub async fn clean_up(&self) -> Result<(), ClusterError> {
        self.state.lock().fixtures = 0;
        self.reset().await
    }

    /// Removes what the last scenario created.
    pub(crate) async fn reset(&self) -> Result<(), ClusterError> {
        let (fixtures, created) = {
            let state = self.state.lock();
            (state.fixtures, state.created.clone())
        };
        let mut failures = Vec::new();
        for target in created.iter().skip(fixtures).rev() {
            failures.extend(self.remove(target).await.err().map(|error| format!("{target} ({error})")));
        }
        self.catch_up().await?;
        for target in created.iter().skip(fixtures) {
            failures.extend(self.get(target).await?.map(|_| target.to_string()));
        }
        if !failures.is_empty() {
            return Err(ClusterError::Refused(format!(
                "could not remove {}; delete by hand",
                failures.join(", ")
            )));
        }
        self.state.lock().created.truncate(fixtures);
        Ok(())
    }

    async fn remove(&self, target: &ObjectRef) -> Result<(), ClusterError> {
        let Some(live) = self.get(target).await? else { return Ok(()) };
        let delete = Write::Delete { target: target.clone(), uid: live.uid().into() };
        if self.write(Actor::User, delete).await?.is_some_and(|held| has_third_party_finalizer(&held)) {
            let remove_finalizers = json!({"metadata": {"finalizers": null}});
            self.write(Actor::User, Write::MergePatch(target.clone(), remove_finalizers)).await?;
        }
        Ok(())
    }

    async fn get(&self, target: &ObjectRef) -> Result<Option<Object>, ClusterError> {
        Ok(self.read(&target.into()).await?.pop())
    }

    fn is_ours(&self, target: &ObjectRef) -> bool {
        let holds_it = |created: &ObjectRef| created.identity() == ("", "Namespace", "", &*target.namespace);
        self.state
            .lock()
            .created
            .iter()
            .any(|created| created.identity() == target.identity() || holds_it(created))
    }

    /// Whether the cluster's controllers are done with this object: a CRD is served or fully removed, and a
    /// deleted object is gone or waits only for a third party's finalizer.
    async fn is_settled(&self, target: &ObjectRef) -> Result<bool, ClusterError> {
        let live = self.get(target).await?;
        if !is_crd(target) {
            return Ok(live.is_none_or(|live| has_third_party_finalizer(&live)));
        }
        // Discovery is the costly request, so it waits until the CRD itself is established or gone.
        if live.as_ref().is_some_and(|live| live.is_terminating() || !is_established(live)) {
            return Ok(false);
        }
        let discovery = self.as_user.discover().await?;
        let mut served = discovery.resources.iter().flat_map(|(api_version, kinds)| {
            let group = davit_engine::k8s::group_of(api_version);
            kinds.values().map(move |kind| format!("{}.{group}", kind.plural))
        });
        let is_served = served.any(|name| name == target.name);
        self.state.lock().discovery = discovery.clone();
        Ok(is_served == live.is_some())
    }
}

#[async_trait]
impl ApiServer for DisposableServer {
    async fn discover(&self) -> Result<Arc<Discovery>, ClusterError> {
        Ok(self.state.lock().discovery.clone())
    }

    async fn read(&self, query: &Query) -> Result<Vec<Object>, ClusterError> {
        self.as_user.read(query).await
    }

    async fn write(&self, actor: Actor, write: Write) -> Result<Option<Object>, ClusterError> {
        let cluster = if actor == Actor::Host { &self.as_host } else { &self.as_user };
        let target = write.target();
        if write.is_dry_run() {
            return cluster.write(write).await;
        }
        let is_known = self.state.lock().created.contains(&target);
        if !is_known && self.get(&target).await?.is_none() {
            // Record it before the request, so that it is cleaned up even if the request is interrupted.
            let creates = matches!(write, Write::Create(_) | Write::Apply(_));
            self.state.lock().created.extend(creates.then(|| target.clone()));
        } else if !self.is_ours(&target) && !matches!(write, Write::Create(_)) {
            return Err(ClusterError::Refused(format!(
                "{target} was there before the test, so it is left alone"
            )));
        }
        let result = cluster.write(write).await?;
        if is_crd(&target) || result.as_ref().is_some_and(Object::is_terminating) {
            self.state.lock().pending.push(target);
        }
        Ok(result)
    }

    async fn catch_up(&self) -> Result<(), ClusterError> {
        let pending = std::mem::take(&mut self.state.lock().pending);
        let deadline = Instant::now() + SETTLE_TIMEOUT;
        for target in &pending {
            while !self.is_settled(target).await? && Instant::now() < deadline {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
        if pending.iter().any(is_crd) {
            // Each client maps a kind to its URL by its own last discovery.
            self.as_host.discover().await?;
        }
        Ok(())
    }
}

fn is_established(crd: &Object) -> bool {
    let mut conditions = crd.items("/status/conditions").iter();
    conditions.any(|condition| condition["type"] == "Established" && condition["status"] == "True")
}

fn is_crd(target: &ObjectRef) -> bool {
    (target.group(), target.kind.as_str()) == ("apiextensions.k8s.io", "CustomResourceDefinition")
}

/// Whether it has a finalizer that Kubernetes will not remove by itself.
fn has_third_party_finalizer(object: &Object) -> bool {
    let finalizers = object.items("/metadata/finalizers").iter().filter_map(|finalizer| finalizer.as_str());
    finalizers
        .into_iter()
        .any(|finalizer| !finalizer.contains("kubernetes.io") && !finalizer.contains("k8s.io"))
}
