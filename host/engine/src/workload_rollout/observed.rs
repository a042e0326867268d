//! What the reconciler has read from the cluster for one step.

use super::workload::Workload;
use crate::k8s::{Object, ObjectRef};

/// The objects that the next step depends on.
#[derive(Default)]
pub(super) struct ObservedObjects {
    /// The component's workloads. Until they are claimed, also any with the target's or the source's name.
    pub(super) workloads: Vec<Object>,
    /// The target's pods, if it is a StatefulSet or unhealthy.
    pub(super) pods: Vec<Object>,
    /// The target revision, if it exists and the next step may apply it.
    pub(super) revision: Option<Object>,
    /// The revisions that Davit keeps for the component, when they are to be added to or deleted.
    pub(super) history: Vec<Object>,
    /// Whether the WorkloadRollout CRD is being deleted. It is checked only before workloads would be
    /// deleted.
    pub(super) is_crd_deleted: bool,
}

impl ObservedObjects {
    pub(super) fn workload(&self, target: &ObjectRef) -> Option<Workload<'_>> {
        self.workloads.iter().find(|object| target.refers_to(object)).map(|it| Workload::new(it, &self.pods))
    }

    /// Every workload except `target` and those that are being deleted.
    pub(super) fn others(&self, target: &ObjectRef) -> impl Iterator<Item = Workload<'_>> {
        let others = self.workloads.iter().filter(|it| !target.refers_to(it) && !it.is_terminating());
        others.map(|object| Workload::new(object, &[]))
    }
}
