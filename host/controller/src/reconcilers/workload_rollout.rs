//! Runs the reconciler core for each WorkloadRollout.

use std::sync::Arc;

use async_trait::async_trait;
use davit_api::API_VERSION;
use davit_engine::k8s::{Object, ObjectRef};
use davit_engine::workload_rollout::{self, ReconcileCache};

use super::context::LeaderContext;
use super::world::HostWorld;
use crate::client::ObjectKey;
use crate::cluster::ClusterClient;
use crate::concurrency::ConcurrencyGroup;
use crate::queue::{ReconcileResult, Reconciler};
use crate::reconcile_context::ReconcileContext;

/// A reconcile may wait for webhooks. The limit is per namespace, so that one tenant's slow webhooks delay
/// no other tenant.
const MAX_RECONCILES_PER_NAMESPACE: usize = 8;

pub(crate) struct WorkloadRolloutController(pub(crate) Arc<LeaderContext>);

#[async_trait]
impl Reconciler for WorkloadRolloutController {
    const KIND: &str = "WorkloadRollout";
    const PLURAL: &str = "workloadrollouts";
    type Cache = ReconcileCache;

    fn concurrency_group(&self, rollout: &Object) -> Option<ConcurrencyGroup> {
        Some(ConcurrencyGroup::on_hub(rollout.namespace(), MAX_RECONCILES_PER_NAMESPACE))
    }

    async fn reconcile(
        &self,
        key: &ObjectKey,
        ctx: &Arc<ReconcileContext>,
        cache: &mut ReconcileCache,
    ) -> ReconcileResult {
        let (leader, ObjectKey { namespace, name }) = (&self.0, key);
        let target = ObjectRef::new(API_VERSION, Self::KIND, namespace, name);
        let found = ClusterClient::new(&leader.hub, ctx).watch_one(&target).await?;
        if !found.is_some_and(|rollout| leader.is_responsible_for(&rollout)) {
            *cache = ReconcileCache::default();
            return Ok(None);
        }
        workload_rollout::reconcile(&HostWorld::new(leader, ctx), &leader.webhooks, namespace, name, cache)
            .await
    }
}
