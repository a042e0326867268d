//! What all reconciles share for one cluster: its client, discovery and caches.

use std::sync::Arc;

use davit_engine::k8s::Query;

use crate::cache::{ClusterCaches, DiscoveryCache, Informer, Store};
use crate::client::{ApiClient, ClientOptions, HttpClient, MemoryBudget, QueryScope};
use crate::task::BackgroundTask;

pub(crate) struct ClusterConnection {
    pub(super) api: ApiClient,
    /// The UID of the namespace kube-system, or empty if it may not be read. `None` for the hub.
    pub(super) remote_uid: Option<String>,
    pub(super) discovery: DiscoveryCache,
    pub(super) caches: Arc<ClusterCaches>,
    budget: MemoryBudget,
    _sweeper: BackgroundTask,
}

impl ClusterConnection {
    pub(crate) fn open(client: HttpClient, client_options: ClientOptions) -> Arc<Self> {
        Self::start(client, client_options, None)
    }

    /// Connects to the hub for a host that serves one shard, and caches only that shard.
    pub(crate) fn open_as_worker(
        client: HttpClient,
        client_options: ClientOptions,
        worker: &str,
    ) -> Arc<Self> {
        let hub = Self::open(client, client_options);
        hub.caches.restrict_to(worker, &hub.api, &addon_scope());
        hub
    }

    pub(crate) fn open_remote(
        client: HttpClient,
        client_options: ClientOptions,
        cluster_uid: String,
    ) -> Arc<Self> {
        Self::start(client, client_options, Some(cluster_uid))
    }

    fn start(client: HttpClient, client_options: ClientOptions, remote_uid: Option<String>) -> Arc<Self> {
        let client_options = ClientOptions { probes_when_slow: true, ..client_options };
        let budget = MemoryBudget::new(client_options.memory_limit);
        let (api, caches) = (ApiClient::new(client, client_options), Arc::<ClusterCaches>::default());
        // Davit's own resources on the hub have no limit, since the host can do nothing without them.
        let api = if remote_uid.is_some() { api.with_budget(budget.clone()) } else { api };
        let sweeper = BackgroundTask::spawn(caches.clone().keep_sweeping());
        Arc::new(Self {
            discovery: DiscoveryCache::start(api.clone()),
            api,
            remote_uid,
            caches,
            budget,
            _sweeper: sweeper,
        })
    }

    /// What the cluster may make the host hold. On the hub, it covers only the Addons that install there.
    pub(crate) fn budget(&self) -> &MemoryBudget {
        &self.budget
    }

    /// The informer for every object of one of Davit's own kinds. Cached reads of that kind use the same
    /// one.
    pub(crate) fn informer(&self, kind: &str, plural: &str) -> Arc<Informer<Store>> {
        self.caches.store(&self.api, &davit_scope(kind, plural))
    }

    /// The informer for every object of any other kind.
    pub(crate) fn informer_at(&self, api_version: &str, kind: &str, plural: &str) -> Arc<Informer<Store>> {
        self.caches.store(&self.api, &QueryScope::known(Query::all(api_version, kind, ""), plural))
    }

    pub(crate) fn addon_informer(&self) -> Arc<Informer<Store>> {
        self.caches.store(&self.api, &addon_scope())
    }

    pub(crate) fn api(&self) -> &ApiClient {
        &self.api
    }

    /// Changes the address or the credentials, and keeps the caches. `client` must point to the same
    /// cluster.
    pub(crate) fn rotate(&self, client: HttpClient) {
        self.api.rotate(client);
    }

    /// Fails all later requests, and those in flight.
    pub(crate) fn close(&self) {
        self.api.close();
    }
}

fn addon_scope() -> QueryScope {
    davit_scope("Addon", "addons")
}

fn davit_scope(kind: &str, plural: &str) -> QueryScope {
    QueryScope::known(Query::all(davit_api::API_VERSION, kind, ""), plural)
}
