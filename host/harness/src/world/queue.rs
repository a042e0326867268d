//! What a running host keeps in memory: one task for each resource that it reconciles.

use std::collections::BTreeMap;
use std::time::Duration;

use davit_api::Backoff;
use davit_engine::k8s::ObjectRef;
use davit_engine::ports::ClusterError;
use davit_engine::{addon, addon_set, workload_rollout};
use jiff::Timestamp;

use super::watches::Watches;
use crate::clock::VirtualClock;

/// The delay before a failed reconcile is retried.
const ERROR_BACKOFF: Backoff = Backoff { first: Duration::from_secs(1), max: Duration::from_secs(64) };

/// The reconcilers that a host runs, each named after its kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are the kinds")]
pub enum Reconciler {
    Addon,
    AddonSet,
    WorkloadRollout,
}

impl Reconciler {
    pub(super) const ALL: [Self; 3] = [Self::Addon, Self::AddonSet, Self::WorkloadRollout];

    pub(super) fn kind(self) -> &'static str {
        match self {
            Self::Addon => "Addon",
            Self::AddonSet => "AddonSet",
            Self::WorkloadRollout => "WorkloadRollout",
        }
    }

    pub(super) fn of(resource: &ObjectRef) -> Option<Self> {
        let is_for_it = |it: &Self| (resource.group(), resource.kind.as_str()) == ("davit.dev", it.kind());
        Self::ALL.into_iter().find(is_for_it)
    }
}

#[derive(Default)]
pub(super) struct WorkQueue {
    /// The number of the host that the tasks belong to.
    pub(super) host: Option<u64>,
    /// How far the hub's log has been searched for new resources. None before they are first listed.
    pub(super) position: Option<usize>,
    pub(super) tasks: BTreeMap<ObjectRef, Task>,
    /// Counts the reconciles of all hosts.
    pub(super) reconciles: u64,
}

impl WorkQueue {
    /// Forgets all that an earlier host knew.
    pub(super) fn reset_unless_for(&mut self, host: Option<u64>) {
        if self.host != host {
            *self = Self { host, reconciles: self.reconciles, ..Self::default() };
        }
    }
}

#[derive(Default)]
pub(super) struct Task {
    /// None before the first reconcile.
    pub(super) cache: Option<Cache>,
    pub(super) watches: Option<Watches>,
    pub(super) requeue_at: Option<Timestamp>,
    failures: u32,
}

pub(super) enum Cache {
    Addon(Box<addon::ReconcileCache>),
    AddonSet(Box<addon_set::ReconcileCache>),
    WorkloadRollout(Box<workload_rollout::ReconcileCache>),
}

impl Cache {
    pub(super) fn new(reconciler: Reconciler) -> Self {
        match reconciler {
            Reconciler::Addon => Self::Addon(Box::default()),
            Reconciler::AddonSet => Self::AddonSet(Box::default()),
            Reconciler::WorkloadRollout => Self::WorkloadRollout(Box::default()),
        }
    }
}

impl Task {
    /// Takes in how a reconcile has ended.
    pub(super) fn schedule(
        &mut self,
        outcome: &Result<Option<Timestamp>, ClusterError>,
        watches: Watches,
        clock: &VirtualClock,
    ) {
        let has_failed = outcome.is_err() || watches.has_failed_read;
        let retry_at = has_failed.then(|| clock.after(ERROR_BACKOFF.delay(self.failures)));
        self.requeue_at = outcome.iter().flatten().copied().chain(retry_at).min();
        self.failures = if has_failed { self.failures.saturating_add(1) } else { 0 };
        self.watches = Some(watches);
    }
}
