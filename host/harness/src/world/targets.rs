//! Which cluster each TargetCluster leads to, and the status that the host's prober gives it.

use std::collections::BTreeMap;

use davit_api::{Condition, TargetCluster, TargetClusterStatus};
use davit_engine::k8s::{Object, ObjectRef};
use davit_engine::ports::Write;
use jiff::Timestamp;
use serde_json::json;

use super::cluster::MemoryCluster;

pub(super) struct Targets {
    default: MemoryCluster,
    added: Vec<MemoryCluster>,
    /// By the TargetCluster.
    routes: BTreeMap<ObjectRef, Route>,
}

struct Route {
    cluster: MemoryCluster,
    /// Whether the cluster answered the last probe. None if the TargetCluster or its route has changed since.
    answered: Option<bool>,
}

impl Targets {
    pub(super) fn new(default: MemoryCluster) -> Self {
        Self { default, added: Vec::new(), routes: BTreeMap::new() }
    }

    pub(super) fn default_cluster(&self) -> &MemoryCluster {
        &self.default
    }

    /// The default one first.
    pub(super) fn clusters(&self) -> Vec<MemoryCluster> {
        [&self.default].into_iter().chain(&self.added).cloned().collect()
    }

    pub(super) fn add(&mut self, cluster: MemoryCluster) {
        self.added.push(cluster);
    }

    pub(super) fn point(&mut self, target: &ObjectRef, cluster: MemoryCluster) {
        self.routes.insert(target.clone(), Route { cluster, answered: None });
    }

    /// The cluster of a TargetCluster, or of an Addon that names none.
    pub(super) fn resolve(&self, target: Option<&ObjectRef>) -> &MemoryCluster {
        target.and_then(|target| self.routes.get(target)).map_or(&self.default, |route| &route.cluster)
    }

    /// Makes a probe of the TargetCluster due.
    pub(super) fn invalidate(&mut self, target: &ObjectRef) {
        if let Some(route) = self.routes.get_mut(target) {
            route.answered = None;
        }
    }

    /// The TargetClusters whose status may be out of date, with their clusters.
    pub(super) fn take_due_probes(&mut self) -> Vec<(ObjectRef, MemoryCluster)> {
        let mut due = Vec::new();
        for (target, route) in &mut self.routes {
            let answers = route.cluster.is_reachable();
            if route.answered.replace(answers) != Some(answers) {
                due.push((target.clone(), route.cluster.clone()));
            }
        }
        due
    }
}

/// The write that reports on `cluster` in the status of the TargetCluster `live`, unless that is current.
pub(super) fn probe(live: &Object, cluster: &MemoryCluster, now: Timestamp) -> Option<Write> {
    let old: TargetClusterStatus = live.status();
    let mut new = TargetClusterStatus { observed_generation: live.generation(), ..old.clone() };
    let reason = if cluster.is_reachable() { "Connected" } else { "NoAnswer" };
    new.set_condition(Condition::new(TargetCluster::REACHABLE, cluster.is_reachable(), reason, "", now));
    if cluster.is_reachable() {
        new.cluster_uid = cluster.uid().into();
    }
    (new != old).then(|| Write::Status {
        target: live.reference(),
        uid: live.uid().into(),
        status: json!(new),
    })
}
