//! Moves a workload from one revision to another in batches. `docs/workload-rollouts.md` has the rules.
//!
//! ```text
//! executor        reads a Scene, asks the machine for one Step, carries it out, and repeats
//!  ├─ machine     the states, from the status and the Scene alone
//!  │   ├─ plan    verifies a spec, and turns it into numbers of pods
//!  │   └─ batch   the next move towards one batch's goal
//!  └─ report      conditions and events
//! template        the workload that a revision holds, and the revisions of an inline one
//! workload        a live workload in numbers, and the writes that change it
//! ```
//!
//! The host acts with its own rights, for whoever wrote the WorkloadRollout. So every address is made
//! from the WorkloadRollout's namespace and a [`WorkloadKind`], never from the text of a revision.
//!
//! Workloads are known by a label, not by a list in the status: however often the target changes, every
//! Deployment of the component but the target is an old one, and is drained.

mod machine;
mod plan;
mod reconciler;
mod scaling;
mod status;
mod template;
#[cfg(test)]
mod tests;
mod workload;

use davit_api::{Problem, Reason, WorkloadKind, WorkloadRolloutSpec, keys};
use serde::Deserialize;

pub use self::reconciler::{Memory, reconcile};
use self::template::Template;
use self::workload::Workload;
use crate::digest::digest;
use crate::k8s::{Object, ObjectRef, Query};

/// A WorkloadRollout, with its spec read.
struct Rollout {
    object: Object,
    spec: WorkloadRolloutSpec,
}

impl Rollout {
    fn read(object: &Object) -> Result<Self, Problem> {
        let spec = WorkloadRolloutSpec::deserialize(object.at("/spec")).map_err(|error| {
            Reason::InvalidSpec.because(format!("the spec cannot be read: {error}; correct it"))
        })?;
        Ok(Self { object: object.clone(), spec })
    }

    /// Every object of a kind in its namespace that is labelled as its component's.
    fn members(&self, api_version: &str, kind: &str) -> Query {
        Query::all(api_version, kind, self.object.namespace())
            .labelled(keys::COMPONENT, &self.spec.component_name)
    }

    /// The workload that runs a revision.
    fn workload_of(&self, kind: WorkloadKind, revision: &str) -> ObjectRef {
        let name = if kind == WorkloadKind::Deployment { revision } else { &self.spec.component_name };
        ObjectRef::new(kind.api_version(), &kind.to_string(), self.object.namespace(), name)
    }

    fn holds(&self, workload: &Object) -> bool {
        workload.annotation(keys::ROLLOUT) == Some(self.object.name())
            && workload.label(keys::COMPONENT) == Some(&self.spec.component_name)
    }

    fn has_finalizer(&self) -> bool {
        self.object.has_finalizer(keys::ROLLOUT_FINALIZER)
    }

    /// Changes when the spec asks for another revision or size.
    fn destination(&self) -> String {
        digest(&(&self.spec.target_revision_name, &self.spec.workload, self.spec.rollout_plan.target_size))
    }

    /// Changes when it asks for other batches. Gates, webhooks and the deadline are read afresh each time.
    fn route(&self) -> String {
        let plan = &self.spec.rollout_plan;
        let sizes: Vec<_> = plan.rollout_batches.iter().map(|it| (it.replicas, it.max_unavailable)).collect();
        digest(&(plan.rollout_strategy.unwrap_or_default(), plan.num_batches, sizes))
    }

    /// Changes with any edit of the spec, and when a retry is asked for.
    fn edition(&self) -> String {
        digest(&(self.object.at("/metadata/generation"), self.object.annotation(keys::RETRY)))
    }
}

/// What the cluster holds, as far as the next step depends on it.
#[derive(Default)]
struct Scene {
    /// Those of the component; until they are claimed, also any with the target's or the source's name.
    workloads: Vec<Object>,
    /// The target's, if it is a StatefulSet or unhealthy.
    pods: Vec<Object>,
    /// Until the workloads are claimed, the target revision if it exists.
    revision: Option<Object>,
    /// The revisions that Davit keeps for the component, when they are to be added to or deleted.
    history: Vec<Object>,
    /// Whether the definition of WorkloadRollout is being deleted. Asked only before a deletion.
    davit_is_leaving: bool,
}

impl Scene {
    fn workload(&self, target: &ObjectRef) -> Option<Workload<'_>> {
        self.workloads.iter().find(|object| target.refers_to(object)).map(|it| Workload::new(it, &self.pods))
    }

    /// All but `target`, and but those on their way out.
    fn others(&self, target: &ObjectRef) -> impl Iterator<Item = Workload<'_>> {
        let others = self.workloads.iter().filter(|it| !target.refers_to(it) && !it.is_terminating());
        others.map(|object| Workload::new(object, &[]))
    }
}
