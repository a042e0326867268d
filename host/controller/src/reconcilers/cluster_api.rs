//! Keeps a TargetCluster for each Cluster API Cluster.

use std::sync::Arc;

use async_trait::async_trait;
use davit_api::{API_VERSION, Reason, keys};
use davit_engine::k8s::ObjectRef;
use davit_engine::ports::{Cluster, Event};
use davit_engine::target_cluster::cluster_api::{self, API_VERSIONS, Enrolment};

use super::context::LeaderContext;
use crate::cache::{Informer, Store};
use crate::client::{ObjectKey, events};
use crate::cluster::ClusterClient;
use crate::queue::{self, ReconcileLoop, ReconcileResult, Reconciler};
use crate::reconcile_context::ReconcileContext;
use crate::task::BackgroundTask;

/// Reconciles Clusters whenever the hub serves them, at the best version that it serves. It never returns.
///
/// While it serves none, TargetClusters stay as they are: an API may be missing only because its server has
/// just restarted.
pub(super) async fn enrol_clusters(leader: &Arc<LeaderContext>) {
    let mut reconcile_loop = ReconcileLoop::new(ClusterController::NAME);
    let (mut followed, mut _queue) = (None, None);
    loop {
        let ctx = reconcile_loop.begin();
        let follow_discovery = async {
            let discovery = ClusterClient::new(&leader.hub, &ctx).discover().await?;
            let served =
                API_VERSIONS.into_iter().find(|it| discovery.resource(it, cluster_api::KIND).is_some());
            if followed.replace(served) != Some(served) {
                match served {
                    Some(api_version) => tracing::info!(api_version, "enrolling Cluster API's Clusters"),
                    None => tracing::info!("waiting for Cluster API to be installed"),
                }
                _queue = served.map(|api_version| ClusterController::start(leader, api_version));
            }
            Ok(None)
        };
        let requeue = reconcile_loop.finish(&ctx, follow_discovery, &leader.metrics).await;
        reconcile_loop.wait(requeue).await;
    }
}

struct ClusterController {
    leader: Arc<LeaderContext>,
    api_version: &'static str,
    clusters: Arc<Informer<Store>>,
}

impl ClusterController {
    fn start(leader: &Arc<LeaderContext>, api_version: &'static str) -> BackgroundTask {
        let clusters = leader.hub.informer_at(api_version, Self::KIND, Self::PLURAL);
        let controller = Self { leader: leader.clone(), api_version, clusters: clusters.clone() };
        BackgroundTask::spawn(queue::run(controller, clusters, leader.metrics.clone()))
    }
}

#[async_trait]
impl Reconciler for ClusterController {
    const KIND: &str = cluster_api::KIND;
    const PLURAL: &str = "clusters";
    const NAME: &str = "ClusterAPI";
    /// Whether the user has been told of a conflict.
    type Cache = bool;

    async fn reconcile(
        &self,
        key: &ObjectKey,
        ctx: &Arc<ReconcileContext>,
        has_warned: &mut bool,
    ) -> ReconcileResult {
        let mut cluster = self.clusters.peek(key);
        if cluster.as_ref().is_some_and(|cluster| !self.leader.is_responsible_for(cluster)) {
            return Ok(None);
        }
        let hub = ClusterClient::new(&self.leader.hub, ctx);
        let address = |api_version, kind| ObjectRef::new(api_version, kind, &key.namespace, &key.name);
        let target = hub.watch_one(&address(API_VERSION, "TargetCluster")).await?;
        if cluster_api::decide(cluster.as_ref(), target.as_ref()) == Enrolment::Delete {
            // The cache may be behind the TargetCluster, so only the API server's word leads to a deletion.
            cluster = hub.read(&(&address(self.api_version, Self::KIND)).into()).await?.pop();
        }
        match (cluster_api::decide(cluster.as_ref(), target.as_ref()), cluster, target) {
            (Enrolment::Write(write), ..) => drop(hub.write(write).await?),
            (Enrolment::Delete, _, Some(target))
                if target
                    .annotation(keys::CLUSTER_API_UID)
                    .is_some_and(|uid| self.clusters.saw_orphan_finalizer(uid)) =>
            {
                hub.write(cluster_api::orphan(&target)).await?;
            }
            (Enrolment::Delete, _, Some(target)) => {
                hub.delete_if_unchanged(&target).await?;
                tracing::info!("deleted the TargetCluster of a deleted Cluster");
            }
            (Enrolment::Conflict(note), Some(cluster), _) if !*has_warned => {
                events::emit(self.leader.hub.api(), &cluster, &Event::warning(Reason::Conflict, note)).await;
                *has_warned = true;
            }
            _ => {}
        }
        Ok(None)
    }
}
