//! One cluster: what a user can do to it, and how it looks to the host.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use davit_engine::k8s::{Discovery, Object, ObjectRef, Query, group_of};
use davit_engine::ports::{ClusterError, Write};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::backend::{Backend, run_now};
use super::shared::Shared;
use super::timeline::Occurrence;
use crate::server::Actor;
use crate::workloads::PodRule;

/// A handle to a cluster. Its reads and writes are a user's, which no outage or fault affects.
#[derive(Clone)]
pub struct MemoryCluster(Arc<Endpoint>);

struct Endpoint {
    uid: String,
    is_hub: bool,
    backend: Arc<Backend>,
    shared: Arc<Shared>,
    faults: Mutex<EndpointFaults>,
}

#[derive(Default)]
struct EndpointFaults {
    is_unreachable: bool,
    /// How often the cluster has become unreachable or reachable.
    transitions: u64,
    /// The groups whose discovery fails, each with the host that still knows its contents.
    failing_groups: BTreeMap<String, Option<u64>>,
    /// The groups that are not served yet, and until when.
    late_groups: BTreeMap<String, Timestamp>,
}

/// Two handles are equal if they are to the same cluster.
impl PartialEq for MemoryCluster {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl MemoryCluster {
    pub(super) fn hub(backend: Arc<Backend>, shared: Arc<Shared>) -> Self {
        Self(Arc::new(Endpoint {
            uid: String::new(),
            is_hub: true,
            backend,
            shared,
            faults: Mutex::default(),
        }))
    }

    pub(super) fn target(uid: String, backend: Arc<Backend>, shared: Arc<Shared>) -> Self {
        Self(Arc::new(Endpoint { uid, is_hub: false, backend, shared, faults: Mutex::default() }))
    }

    /// What a TargetCluster's `clusterUid` says. Empty for the hub.
    pub fn uid(&self) -> &str {
        &self.0.uid
    }

    /// One object as it is now.
    pub fn get(&self, target: &ObjectRef) -> Option<Object> {
        self.list(&target.into()).pop()
    }

    /// The objects that match, as they are now.
    pub fn list(&self, query: &Query) -> Vec<Object> {
        // A read from memory cannot fail.
        run_now(self.backend().read(query)).flatten().unwrap_or_default()
    }

    /// Every object that anybody wrote, and that still exists.
    pub fn objects(&self) -> Vec<Object> {
        self.backend().written_objects().iter().filter_map(|target| self.get(target)).collect()
    }

    /// Creates an object, with its status if it has one, and its namespace if that is missing.
    pub fn create(&self, object: impl Into<Value>) -> Result<(), ClusterError> {
        let object =
            Object::try_from(object.into()).map_err(|error| ClusterError::Invalid(error.to_string()))?;
        run_now(self.backend().create(object))?
    }

    /// Applies a merge patch, as `kubectl edit` would.
    pub fn merge(&self, target: &ObjectRef, patch: Value) -> Result<(), ClusterError> {
        self.write(Write::MergePatch(target.clone(), patch)).map(drop)
    }

    /// Replaces the status of an object.
    pub fn set_status(&self, target: &ObjectRef, status: Value) -> Result<(), ClusterError> {
        let uid = self.get(target).map(|live| live.uid().into()).unwrap_or_default();
        self.write(Write::Status { target: target.clone(), uid, status }).map(drop)
    }

    /// Deletes an object. It succeeds if the object does not exist.
    pub fn delete(&self, target: &ObjectRef) -> Result<(), ClusterError> {
        run_now(self.backend().delete(target))?
    }

    /// Deletes an object with `--cascade=orphan`.
    ///
    /// The garbage collector removes the finalizer `orphan` at once, so only a host's watch can have seen it.
    pub fn delete_orphaning(&self, target: &ObjectRef) -> Result<(), ClusterError> {
        if let Some(live) = self.get(target).filter(|live| !live.is_terminating()) {
            self.0.shared.show_orphan_finalizer(live.uid());
        }
        self.delete(target)
    }

    /// Deletes an object although it has finalizers, as when its cluster is lost.
    pub fn erase(&self, target: &ObjectRef) -> Result<(), ClusterError> {
        if self.get(target).is_some() {
            self.merge(target, json!({"metadata": {"finalizers": null}}))?;
        }
        self.delete(target)
    }

    /// Makes any write.
    pub fn write(&self, write: Write) -> Result<Option<Object>, ClusterError> {
        run_now(self.backend().write(Actor::User, write))?
    }

    /// Decides the state of pods from now on. The latest rule that matches a pod wins.
    pub fn set_pods(&self, rule: impl Into<PodRule>) {
        self.backend().add_pod_rule(rule.into());
    }

    /// Lets the cluster's controllers act on what was written. They also do so between reconciles.
    pub fn run_controllers(&self) -> Result<(), ClusterError> {
        run_now(self.catch_up())?
    }

    /// Sets whether the host can reach the cluster.
    pub fn set_reachable(&self, reachable: bool) {
        let mut faults = self.0.faults.lock();
        faults.transitions += u64::from(faults.is_unreachable == reachable);
        faults.is_unreachable = !reachable;
        if self.0.is_hub {
            self.0.shared.set_hub_reachable(reachable);
        }
    }

    /// Whether the host can reach the cluster.
    pub fn is_reachable(&self) -> bool {
        !self.0.faults.lock().is_unreachable
    }

    /// Makes the discovery of a group fail, and every request for its kinds, as when an aggregated API is down.
    ///
    /// The host that is running remembers the group's kinds. A later one does not know them.
    pub fn fail_group(&self, group: &str) {
        self.0.faults.lock().failing_groups.entry(group.into()).or_insert(self.0.shared.host());
    }

    /// Ends [`Self::fail_group`].
    pub fn restore_group(&self, group: &str) {
        self.0.faults.lock().failing_groups.remove(group);
    }

    /// Serves no API of a group for a while, with no error, as an API server does just after it has restarted.
    pub fn delay_group(&self, group: &str, delay: Duration) {
        self.0.faults.lock().late_groups.insert(group.into(), self.0.shared.clock.after(delay));
    }

    pub(crate) fn backend(&self) -> &Backend {
        &self.0.backend
    }

    pub(super) async fn catch_up(&self) -> Result<(), ClusterError> {
        for (workload, summary) in self.backend().catch_up().await? {
            self.0.shared.record(Occurrence::Pods(workload, summary));
        }
        Ok(())
    }

    /// Changes with every outage, however short.
    pub(super) fn transitions(&self) -> u64 {
        self.0.faults.lock().transitions
    }

    /// When the next delayed group is served.
    pub(super) fn next_change(&self) -> Option<Timestamp> {
        let now = self.0.shared.clock.now();
        self.0.faults.lock().late_groups.values().copied().filter(|until| now < *until).min()
    }

    pub(super) fn check_reachable(&self) -> Result<(), ClusterError> {
        let unreachable = || ClusterError::Unreachable("the cluster does not answer".into());
        self.is_reachable().then_some(()).ok_or_else(unreachable)
    }

    /// Whether the host is served the group of `api_version`. It fails while the group does.
    pub(super) fn serves_host(&self, api_version: &str) -> Result<bool, ClusterError> {
        let (faults, group) = (self.0.faults.lock(), group_of(api_version));
        if faults.failing_groups.contains_key(group) {
            return Err(ClusterError::group_is_failing(group));
        }
        Ok(faults.late_groups.get(group).is_none_or(|until| *until <= self.0.shared.clock.now()))
    }

    /// What the host's discovery finds.
    pub(super) async fn discover_as_host(&self) -> Result<Arc<Discovery>, ClusterError> {
        let mut discovery = self.backend().discover().await?;
        let (mut faults, now, host) = (self.0.faults.lock(), self.0.shared.clock.now(), self.0.shared.host());
        faults.late_groups.retain(|_, until| now < *until);
        if faults.failing_groups.is_empty() && faults.late_groups.is_empty() {
            return Ok(discovery);
        }
        let found = Arc::make_mut(&mut discovery);
        found.failing_groups.extend(faults.failing_groups.keys().cloned());
        found.resources.retain(|api_version, _| match faults.failing_groups.get(group_of(api_version)) {
            Some(known_to) => *known_to == host,
            None => !faults.late_groups.contains_key(group_of(api_version)),
        });
        Ok(discovery)
    }
}
