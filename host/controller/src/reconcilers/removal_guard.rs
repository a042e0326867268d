//! Tells the admission policy that guards Davit's removal whether any WorkloadRollout exists.
//!
//! A policy can look for objects in one namespace only, and WorkloadRollouts may be in any. So while there is
//! one, the host keeps an empty Secret in its own namespace, which the policy looks for.

use std::sync::Arc;

use davit_api::keys;
use davit_engine::k8s::{Object, ObjectRef};
use davit_engine::ports::{Cluster, Write};

use super::context::LeaderContext;
use super::workload_rollout::WorkloadRolloutController;
use crate::cache::WatchState;
use crate::cluster::ClusterClient;
use crate::queue::{ReconcileLoop, ReconcileResult, Reconciler};
use crate::reconcile_context::ReconcileContext;

const MARKER: &str = "davit-workload-rollouts";

/// It never returns.
pub(super) async fn mark_rollouts(leader: &LeaderContext) {
    let mut reconcile_loop = ReconcileLoop::new("RemovalGuard");
    loop {
        let ctx = reconcile_loop.begin();
        let requeue = reconcile_loop.finish(&ctx, mark_once(leader, &ctx), &leader.metrics).await;
        reconcile_loop.wait(requeue).await;
    }
}

async fn mark_once(leader: &LeaderContext, ctx: &Arc<ReconcileContext>) -> ReconcileResult {
    let rollouts = leader.hub.informer(WorkloadRolloutController::KIND, WorkloadRolloutController::PLURAL);
    rollouts.watch_all(ctx);
    if rollouts.state().await != WatchState::Live {
        return Ok(None);
    }
    let hub = ClusterClient::new(&leader.hub, ctx);
    let target = ObjectRef::new("v1", "Secret", &leader.options.settings.namespace, MARKER);
    if rollouts.is_empty() {
        // Not watched, so that a hub without WorkloadRollouts pays for no watch of Secrets.
        if let Some(marker) = hub.read(&(&target).into()).await?.pop() {
            hub.delete_if_unchanged(&marker).await?;
        }
    } else if hub.watch_one(&target).await?.is_none_or(|it| it.label(keys::ROLLOUTS_EXIST).is_none()) {
        let mut marker = Object::named(&target);
        marker.set(&["metadata", "labels", keys::ROLLOUTS_EXIST], "true");
        hub.write(Write::Apply(marker)).await?;
    }
    Ok(None)
}
