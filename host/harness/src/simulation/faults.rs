//! The interceptor of a simulation: it fails writes, kills the host, and notes what the host has applied.

use std::collections::BTreeMap;

use davit_engine::k8s::{Object, ObjectRef};
use davit_engine::ports::{ClusterError, Write};
use parking_lot::Mutex;

use crate::object_name::ObjectName;
use crate::world::{Destination, Fault, Interceptor, MemoryWorld, Request};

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

#[derive(Default)]
pub(super) struct FaultInjector(pub(super) Mutex<InjectorState>);

#[derive(Default)]
pub(super) struct InjectorState {
    pub(super) faults: Vec<WriteFault>,
    /// How many more successful writes the host makes before it crashes.
    pub(super) writes_until_crash: Option<usize>,
    /// Whether the host is stopped after its next write to the target.
    pub(super) stops_after_change: bool,
    /// The addon's objects, as the host last applied them.
    pub(super) applied: BTreeMap<ObjectRef, Object>,
}

impl InjectorState {
    /// The error to inject into this write, if a fault matches. It uses up one of that fault's `times`.
    fn fault_for(&mut self, target: &ObjectRef, destination: Destination) -> Option<ClusterError> {
        let hub = destination == Destination::Hub;
        let applies = |fault: &&mut WriteFault| {
            fault.times > 0 && fault.object.as_ref().map_or(fault.hub == hub, |name| name.matches(target))
        };
        let fault = self.faults.iter_mut().find(applies)?;
        fault.times -= 1;
        Some(fault.error.clone())
    }
}

impl Interceptor for FaultInjector {
    fn before_request(&self, _: &MemoryWorld, request: &Request<'_>) -> Option<Fault> {
        self.0.lock().fault_for(&request.write()?.target(), request.destination).map(Fault::Fail)
    }

    fn after_write(&self, world: &MemoryWorld, request: &Request<'_>, result: Option<&Object>) {
        let mut state = self.0.lock();
        if let (Some(Write::Create(sent) | Write::Apply(sent)), Some(stored), Destination::Target) =
            (request.write(), result, request.destination)
            && state.applied.insert(stored.reference(), sent.clone()).is_none()
        {
            // It may have been applied at another API version before.
            state.applied.retain(|it, _| !it.refers_to(stored) || it.api_version == stored.api_version());
        }
        if request.destination == Destination::Target && std::mem::take(&mut state.stops_after_change) {
            world.stop_host();
        }
        state.writes_until_crash = state.writes_until_crash.map(|left| left.saturating_sub(1));
        if state.writes_until_crash.take_if(|left| *left == 0).is_some() {
            world.start_host();
        }
    }
}
