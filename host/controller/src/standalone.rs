//! Cluster access for commands that run outside a host.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use davit_api::TargetCluster;
use davit_catalog::Snapshot;
use davit_engine::k8s::Object;
use davit_engine::plugin::Plugin;
use davit_engine::ports::{Cluster, ClusterError, ConnectTarget, Event, World};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::client::{ClientOptions, HttpClient, ObjectKey};
use crate::cluster::{
    ClusterClient, ClusterConnection, ClusterProber, CredentialCommands, SecretRead, read_access,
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

/// A read-only [`World`] that acts as the user of `config`. It refuses every write except a dry run, starts
/// no watch for a read, and records no events. It connects to a TargetCluster through its Secret, under the
/// same rules as a host that has no credential commands.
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
            let (mut prober, commands) = (ClusterProber::default(), BTreeMap::new());
            let commands = CredentialCommands { by_name: &commands, host_namespace: "" };
            let access = read_access(&self.hub, &key, &cluster.spec, commands, SecretRead::Cached).await?;
            let probed = prober.probe(&key, access, &ClientOptions::default()).await;
            let (connection, _) = probed.map_err(|error| ClusterError::Unreachable(error.describe(&key)))?;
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
