//! Runs the reconciler core for each AddonSet.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use davit_api::API_VERSION;
use davit_engine::addon_set::{self, ReconcileCache};
use davit_engine::k8s::ObjectRef;

use super::context::LeaderContext;
use super::world::HostWorld;
use crate::client::ObjectKey;
use crate::cluster::ClusterClient;
use crate::metrics::{SeriesGuard, SetSample};
use crate::queue::{ReconcileResult, Reconciler};
use crate::reconcile_context::ReconcileContext;

/// It needs no concurrency limit: a reconcile talks only to the hub, and a slow webhook delays only its own
/// AddonSet.
pub(crate) struct AddonSetController(pub(crate) Arc<LeaderContext>);

#[derive(Default)]
pub(crate) struct AddonSetCache {
    core: ReconcileCache,
    series: Option<SeriesGuard<SetSample>>,
}

#[async_trait]
impl Reconciler for AddonSetController {
    const KIND: &str = "AddonSet";
    const PLURAL: &str = "addonsets";
    /// A reconcile reads all the set's clusters, and a change on any one of them enqueues another.
    const MIN_INTERVAL: Duration = Duration::from_millis(500);
    type Cache = AddonSetCache;

    async fn reconcile(
        &self,
        key: &ObjectKey,
        ctx: &Arc<ReconcileContext>,
        cache: &mut AddonSetCache,
    ) -> ReconcileResult {
        let leader = &self.0;
        let target = ObjectRef::new(API_VERSION, Self::KIND, &key.namespace, &key.name);
        let found = ClusterClient::new(&leader.hub, ctx).watch_one(&target).await?;
        let Some(set) = found.filter(|set| leader.is_responsible_for(set)) else {
            *cache = AddonSetCache::default();
            return Ok(None);
        };
        // A change of status enqueues the set, which keeps its gauges current.
        leader.metrics.observe_set(&mut cache.series, &set, cache.core.activity());
        let world = HostWorld::new(leader, ctx);
        let settings = &leader.options.settings;
        let result =
            addon_set::reconcile(&world, &leader.webhooks, settings, set.clone(), &mut cache.core).await;
        // The activity can change while the status does not.
        leader.metrics.observe_set(&mut cache.series, &set, cache.core.activity());
        result
    }
}
