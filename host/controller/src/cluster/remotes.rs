//! The connections to remote clusters. The TargetCluster reconciler opens them, and the other reconcilers
//! use them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use davit_api::TargetCluster;
use davit_engine::ports::ClusterError;
use parking_lot::Mutex;

use super::connection::ClusterConnection;
use crate::client::ObjectKey;
use crate::reconcile_context::{ReconcileContext, Trigger, Watchers};

/// Longer than any first probe takes, including its credential command.
const FIRST_PROBE_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Default)]
pub(crate) struct RemoteClusters {
    reports: Mutex<HashMap<ObjectKey, ProbeReport>>,
    watchers: Watchers<ObjectKey>,
    /// The reconciles that wait for a probe now. No other cluster's probe wakes them, since a reconcile that
    /// is woken keeps its slot.
    waiters: Watchers<ObjectKey>,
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
        let current = || {
            let is_current = |report: &&ProbeReport| {
                Some(&report.uid) == meta.uid.as_ref() && Some(report.generation) >= meta.generation
            };
            self.reports.lock().get(&key).filter(is_current).map(|report| report.connection.clone())
        };
        let reported = async {
            let probed = Trigger::default();
            let waiting = ReconcileContext::new(&probed);
            self.waiters.add(key.clone(), &waiting);
            loop {
                match current() {
                    Some(connection) => return connection,
                    None => probed.notified().await,
                }
            }
        };
        let unknown = |_| Err(format!("TargetCluster {} has not been contacted yet", key.name));
        let connection = tokio::time::timeout(FIRST_PROBE_TIMEOUT, reported).await;
        connection.unwrap_or_else(unknown).map_err(ClusterError::Unreachable)
    }

    /// Records the result of a probe, and enqueues the cluster's watchers if its connection or error changed.
    pub(crate) fn report(&self, key: &ObjectKey, report: ProbeReport) {
        let connection = report.connection.clone();
        let old = self.reports.lock().insert(key.clone(), report);
        self.waiters.enqueue(key);
        if old.is_none_or(|old| {
            old.connection.as_ref().map(Arc::as_ptr) != connection.as_ref().map(Arc::as_ptr)
        }) {
            self.watchers.enqueue(key);
        }
    }

    pub(crate) fn remove(&self, key: &ObjectKey) {
        self.reports.lock().remove(key);
        self.watchers.enqueue(key);
    }
}
