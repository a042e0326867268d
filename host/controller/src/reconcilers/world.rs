//! The reconciler core's [`World`], on real clusters.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use davit_api::Reason;
use davit_engine::k8s::Object;
use davit_engine::plugin::{Fetch, Plugin};
use davit_engine::ports::{Cluster, ClusterError, ConnectTarget, Event, World};
use jiff::Timestamp;

use super::context::LeaderContext;
use crate::client::events;
use crate::cluster::ClusterClient;
use crate::reconcile_context::ReconcileContext;

/// Serves one reconcile.
pub(super) struct HostWorld<'a> {
    leader: &'a LeaderContext,
    ctx: &'a Arc<ReconcileContext>,
    pub(super) hub: ClusterClient,
}

impl<'a> HostWorld<'a> {
    pub(super) fn new(leader: &'a LeaderContext, ctx: &'a Arc<ReconcileContext>) -> Self {
        Self { leader, ctx, hub: ClusterClient::new(&leader.hub, ctx) }
    }
}

#[async_trait]
impl World for HostWorld<'_> {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn observing_since(&self) -> Timestamp {
        // With a long lease duration, an outage may fall between two renewals. The watch sees that one.
        let (now, addons) = (self.now(), self.leader.hub.addon_informer());
        self.leader.lease_outages.observing_since(now).max(addons.observing_since(now))
    }

    fn status_delay(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn random_seed(&self) -> [u8; 32] {
        rand::random()
    }

    fn hub(&self) -> &dyn Cluster {
        &self.hub
    }

    async fn connect(&self, target: ConnectTarget<'_>) -> Result<Arc<dyn Cluster>, ClusterError> {
        let client = match target.cluster {
            None => ClusterClient::new(&self.leader.hub, self.ctx).within_budget(),
            Some(cluster) => {
                let connection = self.leader.remotes.connect(cluster, self.ctx).await?;
                let client = ClusterClient::new(&connection, self.ctx);
                if cluster.spec.pause { client.read_only("the TargetCluster is paused") } else { client }
            }
        };
        Ok(Arc::new(client.impersonating(target.service_account)))
    }

    fn releases(&self, plugin: &str) -> Vec<Arc<dyn Plugin>> {
        self.leader.plugins.releases(plugin, self.ctx)
    }

    fn fetch(&self, plugin: &str, version: &str) -> Option<Fetch> {
        self.leader.plugins.fetch(plugin, version, self.ctx)
    }

    async fn emit(&self, subject: &Object, event: Event) {
        if event.reason == Reason::Repaired {
            self.leader.metrics.repaired();
        }
        events::emit(self.leader.hub.api(), subject, &event).await;
    }
}
