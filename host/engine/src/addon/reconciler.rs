//! Executes the machine's actions. All of an Addon's I/O is here, and goes through a [`World`].

mod apply;
mod cluster_operator;
mod context;
mod delete;
mod dry_run;
mod execute;
mod health;
mod hub;
mod plugin_calls;
mod preflight;
mod replay;
mod stages;
mod status;
mod survey;
mod target;

use davit_api::API_VERSION;
use jiff::Timestamp;

use self::context::AddonReconciler;
pub use self::dry_run::{first_render, history, preview};
pub use self::replay::Replay;
pub use self::survey::{Survey, ValuesLayer, survey};
use super::cache::ReconcileCache;
use super::machine::Outcome;
use crate::k8s::ObjectRef;
use crate::ports::{ClusterError, Settings, World};

/// Takes one Addon as far as it can go now, and says when to requeue it at the latest.
///
/// An error means that the hub failed: call again after a backoff. Any other problem is reported in the
/// Addon's status. Never run two reconciles of one Addon at once.
pub async fn reconcile(
    world: &dyn World,
    settings: &Settings,
    namespace: &str,
    name: &str,
    cache: &mut ReconcileCache,
) -> Result<Option<Timestamp>, ClusterError> {
    let target = ObjectRef::new(API_VERSION, "Addon", namespace, name);
    let outcome = match world.hub().watch(&(&target).into()).await.map(|mut found| found.pop()) {
        Ok(None) => {
            *cache = ReconcileCache::default();
            return Ok(None);
        }
        Ok(Some(addon)) => {
            cache.reset_unless_for(addon.uid());
            // Boxed, because the future is large and a host holds many.
            Box::pin(run(AddonReconciler::new(world, settings, addon, cache))).await
        }
        Err(error) => Err(error),
    };
    cache.record_end(outcome.as_ref().err());
    outcome
}

async fn run(mut reconciler: AddonReconciler<'_>) -> Result<Option<Timestamp>, ClusterError> {
    let mut last = Some(Outcome::Started);
    while let Some(outcome) = last {
        let decision = reconciler.decide(outcome);
        let saved = if decision.checkpoint { reconciler.checkpoint().await } else { Ok(()) };
        last = match saved {
            Ok(()) => reconciler.execute(decision.action).await,
            Err(error) => Some(Outcome::CheckpointFailed(error)),
        };
    }
    reconciler.finish().await
}
