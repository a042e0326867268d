//! The host process: it checks the hub, takes part in leader election, and runs the reconcilers while it
//! leads.

use std::sync::Arc;

use anyhow::{Context, bail};
use davit_catalog::Catalog;
use davit_engine::k8s::Query;

use crate::client::{ApiClient, ApiRequest, ClientOptions, HttpClient, QueryScope, discovery, version};
use crate::cluster::{ClusterConnection, RemoteClusters};
use crate::endpoints::{self, HostHealth};
use crate::lease::{ElectionHealth, LeaderElector};
use crate::metrics::Metrics;
use crate::options::Options;
use crate::plugins::LoadedPlugins;
use crate::reconcilers::{self, LeaderContext};
use crate::task::BackgroundTask;
use crate::webhooks::WebhookClient;

/// Runs a host on the cluster that `config` points to, until `shutdown` completes. It can fail only at
/// startup. After that it survives outages, and becomes a standby again if it loses its Lease.
pub async fn run(
    config: kube::Config,
    options: Options,
    shutdown: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let mut shutdown = std::pin::pin!(shutdown);
    let host = tokio::select! {
        host = Host::start(config, options) => host?,
        () = &mut shutdown => return Ok(()),
    };
    let mut elector = host.elector();
    tokio::select! {
        () = host.serve(&mut elector) => {}
        () = shutdown => {}
    }
    match elector.step_down().await {
        Ok(()) => tracing::info!("stopped"),
        Err(failure) => tracing::warn!(%failure, "stopped without releasing the Lease"),
    }
    Ok(())
}

struct Host {
    options: Arc<Options>,
    client: HttpClient,
    client_options: ClientOptions,
    catalog: Catalog,
    health: Arc<HostHealth>,
    _endpoints: Option<BackgroundTask>,
}

impl Host {
    async fn start(config: kube::Config, options: Options) -> anyhow::Result<Self> {
        let (server, metrics) = (config.cluster_url.to_string(), Arc::<Metrics>::default());
        let health = Arc::new(HostHealth {
            metrics: metrics.clone(),
            election_health: ElectionHealth::default(),
            lease_duration: options.lease_duration,
            plugins: Default::default(),
            addons: Default::default(),
        });
        let mut endpoints = None;
        if let Some(address) = options.listen {
            let listener = tokio::net::TcpListener::bind(address).await;
            let listener =
                listener.with_context(|| format!("cannot listen on {address}; choose another --listen"))?;
            tracing::info!(address = %listener.local_addr()?, "serving health and metrics");
            endpoints = Some(BackgroundTask::spawn(endpoints::serve(listener, health.clone())));
        }

        let client = tokio::task::spawn_blocking(|| HttpClient::new(config)).await??;
        let client_options = ClientOptions {
            timeout: options.request_timeout,
            memory_limit: Some(options.max_cluster_memory),
            metrics: metrics.clone(),
            ..ClientOptions::default()
        };
        check_hub(&ApiClient::new(client.clone(), client_options.clone()), &options.settings.namespace)
            .await
            .with_context(|| format!("cannot run on {server}"))?;

        let catalog_options =
            davit_catalog::Options { observer: Some(metrics), ..davit_catalog::Options::from_env() };
        let catalog = Catalog::start(options.plugin_directories.clone(), catalog_options).await?;
        health.plugins.get_or_init(|| catalog.subscribe());
        tracing::info!(server, version = env!("CARGO_PKG_VERSION"), "started");
        Ok(Self {
            options: Arc::new(options),
            client,
            client_options,
            catalog,
            health,
            _endpoints: endpoints,
        })
    }

    fn elector(&self) -> LeaderElector {
        let Options { settings, worker_name, lease_duration, .. } = &*self.options;
        let name = match worker_name.as_str() {
            "" => settings.installation.clone(),
            worker => format!("{}.{worker}", settings.installation),
        };
        // A connection of its own, so that a renewal never queues behind other requests or their data. Its
        // timeout leaves time to try again if a renewal hangs.
        let api = ApiClient::new(
            self.client.with_own_connections(),
            ClientOptions { timeout: *lease_duration / 2, ..self.client_options.clone() },
        );
        LeaderElector::new(
            api,
            &settings.namespace,
            name,
            *lease_duration,
            self.health.election_health.clone(),
        )
    }

    /// Never returns.
    async fn serve(&self, elector: &mut LeaderElector) {
        loop {
            let client_options =
                ClientOptions { fence: Some(elector.acquire().await), ..self.client_options.clone() };
            tracing::info!("leading");
            let _leading = client_options.metrics.leading();
            let leader = Arc::new(LeaderContext {
                options: self.options.clone(),
                hub: ClusterConnection::open_as_worker(
                    self.client.clone(),
                    client_options.clone(),
                    &self.options.worker_name,
                ),
                metrics: client_options.metrics.clone(),
                client_options,
                lease_outages: elector.outages(),
                remotes: RemoteClusters::default(),
                plugins: LoadedPlugins::new(self.catalog.subscribe()),
                webhooks: WebhookClient::new(self.options.webhook_hosts.clone()),
            });
            *self.health.addons.lock() = Arc::downgrade(&leader.hub.addon_informer());
            let _serving = BackgroundTask::spawn(reconcilers::run_all(leader, self.catalog.puller()));
            elector.keep_renewing().await;
            tracing::warn!("another host has taken the Lease");
        }
    }
}

async fn check_hub(hub: &ApiClient, namespace: &str) -> anyhow::Result<()> {
    let served = match discovery::resource_list(hub, davit_api::API_VERSION).await {
        Err(failure) if failure.code() == Some(404) => Vec::new(),
        list => list?.resources,
    };
    if let Some(cause) = hub.kubernetes_version().await.ok().as_deref().and_then(version::check_hub) {
        tracing::warn!(cause, "the hub is too old");
    }
    let is_served = |plural: &str| served.iter().any(|resource| resource.name == plural);
    if let Some(crd) = davit_api::crds().into_iter().find(|crd| !is_served(&crd.spec.names.plural)) {
        bail!(
            "it does not serve the kind {}; install Davit's CRDs: \
             davit manifests --crds | kubectl apply --server-side -f -",
            crd.spec.names.kind
        );
    }
    let path = QueryScope::known(Query::all("v1", "Namespace", ""), "namespaces").object_path(namespace);
    match hub.send(ApiRequest::get(path)).await {
        Err(failure) if failure.is_missing_object() => {
            bail!("the host's namespace does not exist; create it: kubectl create namespace {namespace}")
        }
        // Other errors are ignored: the host does not need permission to read Namespaces.
        _ => Ok(()),
    }
}
