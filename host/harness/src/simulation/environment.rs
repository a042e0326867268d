//! Everything around the host: the API server, and the pods, faults and plugins simulated on top of it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use davit_engine::k8s::{Object, ObjectRef, Query};
use davit_engine::plugin::Plugin;
use davit_engine::ports::{ClusterError, Write};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::timeline::{Occurrence, TimelineEntry};
use crate::clock::VirtualClock;
use crate::object_name::ObjectName;
use crate::server::{Actor, ApiServer};
use crate::workloads::{WorkloadSimulator, has_simulated_status};

/// Makes some of the host's writes fail.
#[derive(Debug, Clone)]
pub struct WriteFault {
    /// Fails only writes to this object.
    pub object: Option<ObjectName>,
    /// With no `object`: fails writes to the hub (Addons and revisions), rather than to the addon's objects.
    pub hub: bool,
    /// How many writes fail.
    pub times: u64,
    /// The error that the host gets.
    pub error: ClusterError,
}

impl Default for WriteFault {
    fn default() -> Self {
        Self {
            object: None,
            hub: false,
            times: 1,
            error: ClusterError::Refused("refused by the test".into()),
        }
    }
}

/// Which cluster the host believes that it is talking to. One server stands in for both.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Destination {
    Hub,
    Target,
}

pub(super) struct Environment {
    pub(super) server: Arc<dyn ApiServer>,
    pub(super) clock: VirtualClock,
    pub(super) state: Mutex<EnvironmentState>,
    /// Signalled by the write after which the host is to crash.
    pub(super) killed: Notify,
}

#[derive(Default)]
pub(super) struct EnvironmentState {
    pub(super) plugins: Vec<Arc<dyn Plugin>>,
    pub(super) workloads: WorkloadSimulator,
    pub(super) faults: Vec<WriteFault>,
    pub(super) unreachable: bool,
    /// How many more successful writes the host makes before it crashes.
    pub(super) writes_until_crash: Option<usize>,
    /// Counts the user's writes. Random seeds derive from it, so a crash of the host does not change them.
    pub(super) user_writes: u64,
    /// Every object that anybody wrote.
    pub(super) written_objects: BTreeSet<ObjectRef>,
    /// The addon's objects, as the host last applied them.
    pub(super) applied: BTreeMap<ObjectRef, Object>,
    pub(super) timeline: Vec<TimelineEntry>,
}

impl EnvironmentState {
    /// The error to inject into this write, if a fault matches. It uses up one of that fault's `times`.
    pub(super) fn fault_for(&mut self, target: &ObjectRef, destination: Destination) -> Option<ClusterError> {
        let hub = destination == Destination::Hub;
        let applies = |fault: &&mut WriteFault| {
            fault.times > 0 && fault.object.as_ref().map_or(fault.hub == hub, |name| name.matches(target))
        };
        let fault = self.faults.iter_mut().find(applies)?;
        fault.times -= 1;
        Some(fault.error.clone())
    }
}

impl Environment {
    pub(super) fn record(&self, what: Occurrence) {
        self.state.lock().timeline.push(TimelineEntry { at: self.clock.elapsed(), what });
    }

    pub(super) async fn read(&self, query: &Query) -> Result<Vec<Object>, ClusterError> {
        let mut found = self.server.read(query).await?;
        let workloads = &self.state.lock().workloads;
        if query.kind == "Pod" {
            // Hide pods that a real cluster's controllers created: they would contradict the simulated ones.
            found.retain(|pod| {
                workloads.is_simulated(pod) || pod.items("/metadata/ownerReferences").is_empty()
            });
        }
        found.iter_mut().for_each(|object| workloads.overlay(object));
        found.extend(workloads.pods(query));
        Ok(found)
    }

    pub(super) async fn write(&self, actor: Actor, write: Write) -> Result<Option<Object>, ClusterError> {
        let stores = !matches!(write, Write::DryRun(_));
        let mut result = self.server.write(actor, write).await?;
        let mut state = self.state.lock();
        state.user_writes += u64::from(actor == Actor::User);
        if let Some(object) = &mut result {
            state.workloads.overlay(object);
            state.written_objects.extend(stores.then(|| object.reference()));
        }
        Ok(result)
    }

    /// Lets the API server and the simulated controllers act on what was written.
    pub(super) async fn catch_up(&self) -> Result<(), ClusterError> {
        self.server.catch_up().await?;
        let workloads: Vec<_> = self
            .state
            .lock()
            .written_objects
            .iter()
            .filter(|target| has_simulated_status(target))
            .cloned()
            .collect();
        let mut live = Vec::new();
        for target in &workloads {
            live.extend(self.server.read(&target.into()).await?);
        }
        let changes = self.state.lock().workloads.advance(&live);
        changes.into_iter().for_each(|(workload, summary)| self.record(Occurrence::Pods(workload, summary)));
        Ok(())
    }
}
