//! Maintains each TargetCluster's `ResourcesUpToDate` condition.
//!
//! This is separate from the probe, so that a read that hangs on a cluster cannot delay noticing that the
//! cluster is unreachable.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use davit_api::{API_VERSION, TargetCluster};
use davit_engine::k8s::{Object, ObjectRef, Query};
use davit_engine::ports::{Cluster, ClusterError};
use davit_engine::target_cluster::{self, WorkloadCheck, WorkloadSummary};
use jiff::Timestamp;
use serde::Deserialize;

use crate::cache::{AddonIndexKey, AddonReferences};
use crate::client::{ObjectKey, events};
use crate::cluster::ClusterClient;
use crate::concurrency::ConcurrencyGroup;
use crate::queue::{ReconcileResult, Reconciler};
use crate::reconcile_context::ReconcileContext;
use crate::reconcilers::context::LeaderContext;

/// Limits status writes that only change the list of outdated workloads. That list changes constantly
/// during a rollout, and each write enqueues all the cluster's Addons.
const MIN_DETAIL_WRITE_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct UpToDateController(pub(crate) Arc<LeaderContext>);

#[async_trait]
impl Reconciler for UpToDateController {
    const KIND: &str = "TargetCluster";
    const PLURAL: &str = "targetclusters";
    const NAME: &str = TargetCluster::RESOURCES_UP_TO_DATE;
    /// A reconcile reads all the cluster's Addons, and a change to any one of them enqueues another.
    const MIN_INTERVAL: Duration = Duration::from_millis(500);
    /// The earliest time at which to write a status that only changes the list of outdated workloads.
    type Cache = Option<Timestamp>;

    fn concurrency_group(&self, cluster: &Object) -> Option<ConcurrencyGroup> {
        Some(ConcurrencyGroup::on_remote(cluster.namespace(), cluster.name(), 1))
    }

    async fn reconcile(
        &self,
        key: &ObjectKey,
        ctx: &Arc<ReconcileContext>,
        next_detail_write: &mut Option<Timestamp>,
    ) -> ReconcileResult {
        let (leader, hub) = (&self.0, ClusterClient::new(&self.0.hub, ctx));
        let found =
            hub.watch_one(&ObjectRef::new(API_VERSION, Self::KIND, &key.namespace, &key.name)).await?;
        let Some(object) = found.filter(|cluster| leader.is_responsible_for(cluster)) else {
            return Ok(None);
        };
        // If the TargetCluster cannot be parsed, its `Reachable` condition reports that.
        let parsed = TargetCluster::deserialize(object.json()).ok();
        let Some(cluster) = parsed.filter(|cluster| !cluster.spec.pause) else { return Ok(None) };

        let finding =
            match target_cluster::control_plane_namespace(&cluster, &leader.options.settings.namespace) {
                Err(refusal) => WorkloadCheck::Error(refusal),
                Ok(Some(namespace)) => match control_plane(&hub, namespace).await {
                    Ok(survey) => WorkloadCheck::Read(survey),
                    Err(error @ ClusterError::Unreachable(_)) => return Err(error),
                    Err(error) => {
                        WorkloadCheck::Error(format!("cannot read the workloads of {namespace}: {error}"))
                    }
                },
                Ok(None) => match self
                    .workloads_of(hub.watch_addons(AddonIndexKey::Cluster(key.clone())).await?, &cluster, ctx)
                    .await
                {
                    Ok(survey) => WorkloadCheck::Read(survey),
                    Err(ClusterError::Unreachable(_)) => WorkloadCheck::Unreachable,
                    Err(error) => WorkloadCheck::Error(format!("cannot read the Addons' workloads: {error}")),
                },
            };
        let (host_version, now) = (env!("CARGO_PKG_VERSION"), Timestamp::now());
        let Some((status, event)) = target_cluster::next_status(&cluster, &finding, host_version, now) else {
            return Ok(None);
        };
        if target_cluster::has_same_reason(&cluster, &status) && Some(now) < *next_detail_write {
            return Ok(*next_detail_write);
        }
        hub.replace_status(&object, &status).await?;
        *next_detail_write = now.checked_add(MIN_DETAIL_WRITE_INTERVAL).ok();
        if let Some(event) = event {
            events::emit(leader.hub.api(), &object, &event).await;
        }
        Ok(None)
    }
}

impl UpToDateController {
    /// Reads as the same user as each Addon does, and so from the caches that the Addon already keeps
    /// alive.
    async fn workloads_of(
        &self,
        addons: Vec<Object>,
        cluster: &TargetCluster,
        ctx: &Arc<ReconcileContext>,
    ) -> Result<WorkloadSummary, ClusterError> {
        let mut survey = WorkloadSummary::default();
        // Parsed Addons are large, so drop them before waiting for the cluster.
        let accounts_and_workloads: Vec<_> = (addons.into_iter())
            .map(|addon| {
                let account =
                    ObjectKey::new(addon.namespace(), AddonReferences::of(&addon).service_account_name);
                (Some(account).filter(|account| !account.name.is_empty()), survey.add_addon(&addon))
            })
            .collect();
        let connection = self.0.remotes.connect(cluster, ctx).await?;
        for (account, workloads) in accounts_and_workloads {
            let account = account.as_ref().map(|account| (&*account.namespace, &*account.name));
            let client = ClusterClient::new(&connection, ctx).impersonating(account);
            for target in workloads {
                let live = match client.read_cached(&target).await? {
                    // A plugin may also list a workload that it did not render, which has no managed label.
                    None => client.watch_one(&target).await?,
                    managed => managed,
                };
                survey.add_workload(&target, live);
            }
        }
        Ok(survey)
    }
}

async fn control_plane(hub: &ClusterClient, namespace: &str) -> Result<WorkloadSummary, ClusterError> {
    let mut survey = WorkloadSummary::default();
    for kind in ["Deployment", "StatefulSet"] {
        for workload in hub.watch(&Query::all("apps/v1", kind, namespace)).await? {
            survey.add_workload(&workload.reference(), Some(workload));
        }
    }
    Ok(survey)
}
