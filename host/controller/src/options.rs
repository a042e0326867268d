//! The host's configuration.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use davit_catalog::TrustedRoot;
use davit_engine::ports::Settings;

use crate::cluster::AccessConfig;
use crate::webhooks::WebhookHost;

/// How a host runs.
pub struct Options {
    /// The installation's name and namespace.
    pub settings: Settings,
    /// Where plugins are loaded from.
    pub plugin_directories: Vec<PathBuf>,
    /// The shard that this host serves. If empty, it serves the objects that have no worker label.
    pub worker_name: String,
    /// How long a standby waits for a leader that has stopped renewing the Lease.
    pub lease_duration: Duration,
    /// The deadline of each request to any cluster.
    pub request_timeout: Duration,
    /// How often each TargetCluster is probed.
    pub probe_interval: Duration,
    /// The most bytes that one cluster may make the host hold.
    pub max_cluster_memory: usize,
    /// Where to serve health and metrics, if at all.
    pub listen: Option<SocketAddr>,
    /// The credential commands and proxies that TargetClusters can name.
    pub access: AccessConfig,
    /// What keyless signatures of plugins are verified against.
    pub trusted_root: TrustedRoot,
    /// The only hosts that a rollout's webhooks may be on.
    pub webhook_hosts: Vec<WebhookHost>,
    /// Whether to keep a TargetCluster for each Cluster API Cluster.
    pub cluster_api: bool,
}
