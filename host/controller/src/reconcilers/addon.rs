//! Runs the reconciler core for each Addon.

use std::sync::Arc;

use async_trait::async_trait;
use davit_api::API_VERSION;
use davit_engine::k8s::{Object, ObjectRef};
use davit_engine::ports::ClusterError;

use super::context::LeaderContext;
use super::world::HostWorld;
use crate::cache::{AddonReferences, addon_phase, is_addon_ready};
use crate::client::ObjectKey;
use crate::cluster::ClusterClient;
use crate::concurrency::ConcurrencyGroup;
use crate::metrics::{AddonSample, GaugeGuard, SeriesGuard};
use crate::queue::{ReconcileResult, Reconciler};
use crate::reconcile_context::ReconcileContext;

/// Enough concurrent reconciles to keep one API server busy.
const MAX_RECONCILES_ON_HUB: usize = 16;
/// Lower than on the hub, so that a few clusters cannot take the slots that all remote clusters share.
const MAX_RECONCILES_PER_REMOTE: usize = 2;

pub(crate) struct AddonController(pub(crate) Arc<LeaderContext>);

#[derive(Default)]
pub(crate) struct AddonCache {
    core: davit_engine::addon::ReconcileCache,
    _phase_gauge: Option<GaugeGuard>,
    series: Option<SeriesGuard<AddonSample>>,
}

#[async_trait]
impl Reconciler for AddonController {
    const KIND: &str = "Addon";
    const PLURAL: &str = "addons";
    type Cache = AddonCache;

    fn concurrency_group(&self, addon: &Object) -> Option<ConcurrencyGroup> {
        Some(match AddonReferences::of(addon).cluster_name {
            "" => ConcurrencyGroup::on_hub("", MAX_RECONCILES_ON_HUB),
            cluster => ConcurrencyGroup::on_remote(addon.namespace(), cluster, MAX_RECONCILES_PER_REMOTE),
        })
    }

    fn is_settled(addon: &Object) -> bool {
        is_addon_ready(addon)
    }

    fn abandon(cache: &mut AddonCache) {
        cache.core.record_abandoned();
    }

    async fn reconcile(
        &self,
        key: &ObjectKey,
        ctx: &Arc<ReconcileContext>,
        cache: &mut AddonCache,
    ) -> ReconcileResult {
        let world = HostWorld::new(&self.0, ctx);
        let addon =
            world.hub.watch_one(&ObjectRef::new(API_VERSION, Self::KIND, &key.namespace, &key.name)).await?;
        let is_ours = match &addon {
            Some(addon) => is_responsible_for(&self.0, &world.hub, addon).await?,
            None => !cache.core.is_empty(),
        };
        if !is_ours {
            *cache = AddonCache::default();
            return Ok(None);
        }
        // A change of status enqueues the Addon, which keeps these gauges current.
        match &addon {
            Some(addon) => self.0.metrics.observe_addon(&mut cache.series, addon),
            None => cache.series = None,
        }
        cache._phase_gauge = addon.map(|addon| self.0.metrics.addon_in(addon_phase(&addon)));
        let settings = &self.0.options.settings;
        davit_engine::addon::reconcile(&world, settings, &key.namespace, &key.name, &mut cache.core).await
    }
}

/// An Addon belongs to the worker of its TargetCluster. If it has none, its own worker label decides.
async fn is_responsible_for(
    leader: &LeaderContext,
    hub: &ClusterClient,
    addon: &Object,
) -> Result<bool, ClusterError> {
    let cluster = match AddonReferences::of(addon).cluster_name {
        "" => None,
        name => hub.watch_one(&ObjectRef::new(API_VERSION, "TargetCluster", addon.namespace(), name)).await?,
    };
    Ok(leader.is_responsible_for(cluster.as_ref().unwrap_or(addon)))
}
