//! The connections to remote clusters. The TargetCluster reconciler opens them, and the other reconcilers
//! use them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use davit_api::TargetCluster;
use davit_engine::ports::ClusterError;
use tokio::sync::watch;

use super::connection::ClusterConnection;
use crate::client::ObjectKey;
use crate::concurrency::ClusterRole;
use crate::reconcile_context::{ReconcileContext, Watchers};

/// Longer than any first probe takes, including its credential command.
const FIRST_PROBE_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(crate) struct RemoteClusters {
    reports: watch::Sender<HashMap<ObjectKey, ProbeReport>>,
    watchers: Watchers<ObjectKey>,
}

/// The result of probing one generation of a TargetCluster.
pub(crate) struct ProbeReport {
    pub(crate) uid: String,
    pub(crate) generation: i64,
    /// The connection, or why the cluster is unreachable.
    pub(crate) connection: Result<Arc<ClusterConnection>, String>,
}

impl RemoteClusters {
    /// Returns the cluster's connection, and watches its reachability. It waits for the first probe,
    /// because reporting a cluster as unreachable after every restart of the host would rewrite the status
    /// of all its Addons.
    pub(crate) async fn connect(
        &self,
        cluster: &TargetCluster,
        ctx: &ReconcileContext,
    ) -> Result<Arc<ClusterConnection>, ClusterError> {
        let (key, meta) = (ObjectKey::of_resource(cluster), &cluster.metadata);
        self.watchers.add(key.clone(), ctx);
        let current = |reports: &HashMap<ObjectKey, ProbeReport>| {
            let is_current = |report: &&ProbeReport| {
                Some(&report.uid) == meta.uid.as_ref() && Some(report.generation) >= meta.generation
            };
            reports.get(&key).filter(is_current).map(|report| report.connection.clone())
        };
        let mut reports = self.reports.subscribe();
        let reported =
            async { current(&*reports.wait_for(|reports| current(reports).is_some()).await.ok()?) };
        let reported = tokio::time::timeout(FIRST_PROBE_TIMEOUT, reported);
        let connection = ctx.remote_slot.wait_for(ClusterRole::Remote, reported).await.ok().flatten();
        let unknown = || Err(format!("TargetCluster {} has not been contacted yet", key.name));
        connection.unwrap_or_else(unknown).map_err(ClusterError::Unreachable)
    }

    /// Records the result of a probe, and enqueues the cluster's watchers if its connection or error changed.
    pub(crate) fn report(&self, key: &ObjectKey, report: ProbeReport) {
        let mut has_changed = false;
        self.reports.send_if_modified(|reports| {
            let old = reports.get(key);
            has_changed = old.is_none_or(|old| {
                old.connection.as_ref().map(Arc::as_ptr) != report.connection.as_ref().map(Arc::as_ptr)
            });
            let is_new_generation =
                old.is_none_or(|old| (&old.uid, old.generation) != (&report.uid, report.generation));
            reports.insert(key.clone(), report);
            has_changed || is_new_generation
        });
        if has_changed {
            self.watchers.enqueue(key);
        }
    }

    pub(crate) fn remove(&self, key: &ObjectKey) {
        self.reports.send_if_modified(|reports| reports.remove(key).is_some());
        self.watchers.enqueue(key);
    }
}
