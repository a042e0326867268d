//! Makes a worker cache, and so reconcile, the Addons of its TargetClusters. Those Addons need not carry
//! the worker's label themselves.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use davit_api::API_VERSION;
use davit_engine::k8s::ObjectRef;

use crate::cache::AddonIndexKey;
use crate::client::ObjectKey;
use crate::cluster::ClusterClient;
use crate::queue::{ReconcileResult, Reconciler};
use crate::reconcile_context::ReconcileContext;
use crate::reconcilers::context::LeaderContext;

pub(crate) struct ClusterAddonsController(pub(crate) Arc<LeaderContext>);

#[async_trait]
impl Reconciler for ClusterAddonsController {
    const KIND: &str = "TargetCluster";
    const PLURAL: &str = "targetclusters";
    const NAME: &str = "ClusterAddons";
    /// Every change to one of the Addons enqueues a reconcile, and almost none needs one.
    const MIN_INTERVAL: Duration = Duration::from_secs(1);
    type Cache = ();

    async fn reconcile(&self, key: &ObjectKey, ctx: &Arc<ReconcileContext>, (): &mut ()) -> ReconcileResult {
        let (leader, hub) = (&self.0, ClusterClient::new(&self.0.hub, ctx));
        let target = ObjectRef::new(API_VERSION, Self::KIND, &key.namespace, &key.name);
        if hub.watch_one(&target).await?.is_some_and(|cluster| leader.is_responsible_for(&cluster)) {
            hub.cache_addons(&leader.hub.addon_informer(), AddonIndexKey::Cluster(key.clone())).await?;
        }
        Ok(None)
    }
}
