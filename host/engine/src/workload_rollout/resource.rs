//! The WorkloadRollout that is being reconciled, and the names and hashes derived from it.

use davit_api::{Problem, Reason, WorkloadKind, WorkloadRolloutSpec, WorkloadRolloutStatus as Status, keys};

use crate::digest::digest;
use crate::k8s::{Object, ObjectRef, Query};

/// A WorkloadRollout, with its spec parsed.
pub(super) struct ParsedRollout {
    pub(super) object: Object,
    pub(super) spec: WorkloadRolloutSpec,
}

impl ParsedRollout {
    pub(super) fn read(object: &Object) -> Result<Self, Problem> {
        let spec = object.spec().map_err(|error| {
            Reason::InvalidSpec.because(format!("the spec cannot be read: {error}; correct it"))
        })?;
        Ok(Self { object: object.clone(), spec })
    }

    /// Selects the objects of a kind in its namespace that have its component's label.
    pub(super) fn component_query(&self, api_version: &str, kind: &str) -> Query {
        Query::all(api_version, kind, self.object.namespace())
            .labelled(keys::COMPONENT, &self.spec.component_name)
    }

    /// The workload that runs a revision.
    pub(super) fn workload_of(&self, kind: WorkloadKind, revision: &str) -> ObjectRef {
        let name = if kind == WorkloadKind::Deployment { revision } else { &self.spec.component_name };
        ObjectRef::new(kind.api_version(), &kind.to_string(), self.object.namespace(), name)
    }

    /// The workload that the last attempt was to roll out.
    pub(super) fn last_target(&self, status: &Status) -> Option<ObjectRef> {
        Some(self.workload_of(status.workload_kind?, &status.last_target_revision))
    }

    /// Whether the spec says how many pods there should be.
    pub(super) fn has_size(&self) -> bool {
        self.spec.rollout_plan.target_size.is_some()
            || !self.object.at("/spec/workload/spec/replicas").is_null()
    }

    /// Whether this rollout has claimed `workload`.
    pub(super) fn has_claimed(&self, workload: &Object) -> bool {
        workload.annotation(keys::ROLLOUT) == Some(self.object.name())
            && workload.label(keys::COMPONENT) == Some(&self.spec.component_name)
    }

    pub(super) fn has_finalizer(&self) -> bool {
        self.object.has_finalizer(keys::ROLLOUT_FINALIZER)
    }

    /// Changes when the spec asks for another revision or size. Stored as `attempt.destination`.
    pub(super) fn target_hash(&self) -> String {
        digest(&(&self.spec.target_revision_name, &self.spec.workload, self.spec.rollout_plan.target_size))
    }

    /// Changes when the spec asks for other batches. Stored as `attempt.route`. It leaves out `paused`,
    /// `batchPartition`, the webhooks and the deadline, which are read from the spec at every step.
    pub(super) fn batches_hash(&self) -> String {
        let plan = &self.spec.rollout_plan;
        let sizes: Vec<_> = plan.rollout_batches.iter().map(|it| (it.replicas, it.max_unavailable)).collect();
        digest(&(plan.rollout_strategy.unwrap_or_default(), plan.num_batches, sizes))
    }

    /// Changes with any edit of the spec, and when a retry is requested. Stored as `attempt.failedAt`.
    pub(super) fn retry_key(&self) -> String {
        digest(&(self.object.generation(), self.object.annotation(keys::RETRY)))
    }
}
