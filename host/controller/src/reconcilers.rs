//! One module per custom resource. Each connects the reconciler core, or its own logic, to the queue.

mod addon;
mod addon_plugin;
mod addon_set;
mod cluster_api;
mod context;
mod removal_guard;
mod target_cluster;
mod workload_rollout;
mod world;

use std::sync::Arc;

use davit_catalog::Puller;

use self::addon::AddonController;
use self::addon_plugin::{PluginSourceController, publish_plugins};
use self::addon_set::AddonSetController;
pub(crate) use self::context::LeaderContext;
use self::target_cluster::{ClusterAddonsController, ReachableController, UpToDateController};
use self::workload_rollout::WorkloadRolloutController;
use crate::queue::{self, Reconciler};

/// Runs every reconciler. It never returns.
pub(crate) async fn run_all(leader: Arc<LeaderContext>, puller: Puller) {
    // Start the others only once the sources of the AddonPlugins are known. Until then, the catalog may offer a release that
    // one of those sources takes precedence over.
    let sources = PluginSourceController::start(&leader, puller).await;
    leader.plugins.refresh();
    tokio::join!(
        sources.keep_current(),
        run(&leader, AddonController(leader.clone())),
        run(&leader, AddonSetController(leader.clone())),
        run(&leader, ReachableController(leader.clone())),
        run(&leader, ClusterAddonsController(leader.clone())),
        run(&leader, UpToDateController(leader.clone())),
        run(&leader, WorkloadRolloutController(leader.clone())),
        removal_guard::mark_rollouts(&leader),
        async {
            if leader.options.cluster_api {
                cluster_api::enrol_clusters(&leader).await;
            }
        },
        leader.plugins.keep_current(),
        publish_plugins(&leader),
    );
}

async fn run<R: Reconciler>(leader: &LeaderContext, reconciler: R) {
    queue::run(reconciler, leader.hub.informer(R::KIND, R::PLURAL), leader.metrics.clone()).await;
}
