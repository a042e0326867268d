//! What the reconcilers share.

use std::sync::Arc;

use davit_engine::k8s::Object;

use crate::cache::is_assigned_to;
use crate::client::ClientOptions;
use crate::cluster::{ClusterConnection, RemoteClusters};
use crate::metrics::Metrics;
use crate::options::Options;
use crate::outage::OutageTracker;
use crate::plugins::LoadedPlugins;
use crate::webhooks::WebhookClient;

/// Created when this host becomes the leader and dropped when it stops leading, so no cache outlives a Lease.
pub(crate) struct LeaderContext {
    pub(crate) options: Arc<Options>,
    /// For the clients of all clusters. It holds the write fence of this period of leadership.
    pub(crate) client_options: ClientOptions,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) hub: Arc<ClusterConnection>,
    pub(crate) lease_outages: OutageTracker,
    pub(crate) remotes: RemoteClusters,
    pub(crate) plugins: LoadedPlugins,
    pub(crate) webhooks: WebhookClient,
}

impl LeaderContext {
    /// Whether the object's worker label assigns it to this host.
    pub(super) fn is_responsible_for(&self, object: &Object) -> bool {
        is_assigned_to(object, &self.options.worker_name)
    }
}
