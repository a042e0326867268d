//! Cluster access for commands that run outside a host.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use davit_api::{TargetCluster, TargetClusterSpec};
use davit_catalog::Snapshot;
use davit_engine::k8s::Object;
use davit_engine::plugin::Plugin;
use davit_engine::ports::{Cluster, ClusterError, ConnectTarget, Event, World};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tower::BoxError;

use crate::client::{ClientOptions, HttpClient, ObjectKey, ReachableReason};
use crate::cluster::{
    AccessConfig, ClusterClient, ClusterConnection, ClusterProber, SecretRead, read_access,
};

/// A client for the cluster that `config` points to.
///
/// Writes need no Lease, watched reads enqueue nothing, and [`Cluster::discover`] always asks the API
/// server. Its watches run on the current Tokio runtime until it is dropped.
pub fn connect(config: kube::Config, field_manager: &str) -> Result<Arc<dyn Cluster>, ClusterError> {
    let client_options = ClientOptions { field_manager: field_manager.into(), ..ClientOptions::default() };
    let connection = ClusterConnection::open(HttpClient::new(config)?, client_options);
    Ok(Arc::new(ClusterClient::new(&connection, &Arc::default())))
}

/// kube's own client, with the same credentials, proxies and connections as [`connect`] would use.
pub fn kube_client(config: kube::Config) -> Result<kube::Client, ClusterError> {
    let (namespace, client) = (config.default_namespace.clone(), HttpClient::new(config)?);
    let service = tower::service_fn(move |request: http::Request<kube::client::Body>| {
        let (client, (head, body)) = (client.clone(), request.into_parts());
        async move {
            let request = http::Request::from_parts(head, body.collect_bytes().await?);
            Ok::<_, BoxError>(client.send(request).await?)
        }
    });
    Ok(kube::Client::new(service, namespace))
}

/// A read-only [`World`] that acts as the user of `config`. It refuses every write except a dry run, starts
/// no watch for a read, and records no events. It connects to a TargetCluster through its Secret, under the
/// same rules as a host that has no credential commands. In place of `spec.proxy` it follows `HTTPS_PROXY`.
pub fn inspect(config: kube::Config, plugins: Arc<Snapshot>) -> Result<Arc<dyn World>, ClusterError> {
    let connection = ClusterConnection::open(HttpClient::new(config)?, ClientOptions::default());
    Ok(Arc::new(ReadOnlyWorld {
        hub: read_only_client(&connection),
        connection,
        plugins,
        remotes: Mutex::default(),
    }))
}

/// The prober is kept because dropping it closes the connection.
type RemoteCell = OnceCell<(ClusterProber, Arc<ClusterConnection>)>;

struct ReadOnlyWorld {
    connection: Arc<ClusterConnection>,
    hub: ClusterClient,
    plugins: Arc<Snapshot>,
    remotes: Mutex<HashMap<ObjectKey, Arc<RemoteCell>>>,
}

fn read_only_client(connection: &Arc<ClusterConnection>) -> ClusterClient {
    ClusterClient::new(connection, &Arc::default()).uncached().read_only("this command only reads")
}

impl ReadOnlyWorld {
    async fn connect_remote(&self, cluster: &TargetCluster) -> Result<Arc<ClusterConnection>, ClusterError> {
        let key = ObjectKey::of_resource(cluster);
        let remote = self.remotes.lock().entry(key.clone()).or_default().clone();
        let connect = async || -> Result<_, ClusterError> {
            let (mut prober, config) = (ClusterProber::default(), AccessConfig::default());
            let spec = TargetClusterSpec { proxy: String::new(), ..cluster.spec.clone() };
            let access = read_access(&self.hub, &key, &spec, &config, "", SecretRead::Cached).await?;
            let probed = prober.probe(&key, access, &ClientOptions::default()).await;
            let (connection, _) = probed.map_err(|error| {
                let advice = match (error.reason, cluster.spec.proxy.as_str()) {
                    (ReachableReason::NoAnswer, proxy) if !proxy.is_empty() => format!(
                        " (only the host knows its proxy {proxy:?}; set HTTPS_PROXY to one that reaches the cluster)"
                    ),
                    _ => String::new(),
                };
                ClusterError::Unreachable(error.describe(&key) + &advice)
            })?;
            Ok((prober, connection))
        };
        Ok(remote.get_or_try_init(connect).await?.1.clone())
    }
}

#[async_trait]
impl World for ReadOnlyWorld {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn random_seed(&self) -> [u8; 32] {
        rand::random()
    }

    fn hub(&self) -> &dyn Cluster {
        &self.hub
    }

    async fn connect(&self, target: ConnectTarget<'_>) -> Result<Arc<dyn Cluster>, ClusterError> {
        let connection = match target.cluster {
            Some(cluster) => self.connect_remote(cluster).await?,
            None => self.connection.clone(),
        };
        Ok(Arc::new(read_only_client(&connection).impersonating(target.service_account)))
    }

    fn releases(&self, plugin: &str) -> Vec<Arc<dyn Plugin>> {
        self.plugins.releases(plugin)
    }

    async fn emit(&self, _: &Object, _: Event) {}
}
