//! Limits how many reconciles of one reconciler run at once.
//!
//! - Reconciles that the same slow server could block share a [`ConcurrencyGroup`], so that they delay no
//!   others. Each reconciler chooses its groups and their limits.
//! - A reconcile on a remote cluster also needs one of [`MAX_REMOTE_RECONCILES`] slots, which all remote
//!   clusters share.
//! - A reconcile that waits longer than [`MAX_WAIT_IN_SLOT`] for its remote cluster frees its slot and
//!   carries on, so that clusters that hang do not block the rest. It still counts against its group.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Per reconciler, over all remote clusters. It bounds the memory that a change on every cluster takes.
const MAX_REMOTE_RECONCILES: usize = 48;
/// A remote cluster that takes longer over one response may be hanging.
const MAX_WAIT_IN_SLOT: Duration = Duration::from_secs(2);

/// Whether a cluster is the hub or a TargetCluster.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum ClusterRole {
    Hub,
    Remote,
}

/// Reconciles that share one limit.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct ConcurrencyGroup {
    role: ClusterRole,
    namespace: String,
    /// Empty on the hub.
    cluster: String,
    limit: usize,
}

impl ConcurrencyGroup {
    pub(crate) fn on_hub(namespace: &str, limit: usize) -> Self {
        Self { role: ClusterRole::Hub, namespace: namespace.into(), cluster: String::new(), limit }
    }

    /// For the TargetCluster of this namespace and name.
    pub(crate) fn on_remote(namespace: &str, cluster: &str, limit: usize) -> Self {
        Self { role: ClusterRole::Remote, namespace: namespace.into(), cluster: cluster.into(), limit }
    }
}

/// The semaphores of one reconciler. They are fair: reconciles start in the order in which they asked.
pub(crate) struct ConcurrencyLimiter {
    groups: Mutex<HashMap<ConcurrencyGroup, Weak<Semaphore>>>,
    remote_slots: Arc<Semaphore>,
}

impl Default for ConcurrencyLimiter {
    fn default() -> Self {
        Self { groups: Mutex::default(), remote_slots: Arc::new(Semaphore::new(MAX_REMOTE_RECONCILES)) }
    }
}

impl ConcurrencyLimiter {
    pub(crate) fn limits_for(&self, group: ConcurrencyGroup) -> ConcurrencyLimits {
        let remote_slots = (group.role == ClusterRole::Remote).then(|| self.remote_slots.clone());
        let mut groups = self.groups.lock();
        let semaphore = groups.get(&group).and_then(Weak::upgrade).unwrap_or_else(|| {
            let semaphore = Arc::new(Semaphore::new(group.limit));
            groups.retain(|_, semaphore| semaphore.strong_count() > 0);
            groups.insert(group, Arc::downgrade(&semaphore));
            semaphore
        });
        ConcurrencyLimits { group: Some(semaphore), remote_slots }
    }
}

/// The limits that apply to one object. The default has none.
#[derive(Default)]
pub(crate) struct ConcurrencyLimits {
    group: Option<Arc<Semaphore>>,
    remote_slots: Option<Arc<Semaphore>>,
}

impl ConcurrencyLimits {
    /// Waits until a reconcile may start. The group comes first, so that a reconcile that is queued behind
    /// a slow cluster occupies no remote slot.
    pub(crate) async fn acquire(&self) -> ConcurrencyPermit {
        let group = acquire(self.group.clone()).await;
        ConcurrencyPermit { _group: group, remote_slot: acquire(self.remote_slots.clone()).await }
    }
}

async fn acquire(semaphore: Option<Arc<Semaphore>>) -> Option<OwnedSemaphorePermit> {
    semaphore?.acquire_owned().await.ok()
}

/// Allows one reconcile to run.
pub(crate) struct ConcurrencyPermit {
    _group: Option<OwnedSemaphorePermit>,
    remote_slot: Option<OwnedSemaphorePermit>,
}

impl ConcurrencyPermit {
    /// Runs `reconcile` and then frees the permit. Meanwhile the remote slot, if any, is kept in `slot`,
    /// through which the reconcile can free it early.
    pub(crate) async fn run<T>(mut self, slot: &RemoteSlot, reconcile: impl Future<Output = T>) -> T {
        slot.set(self.remote_slot.take());
        let result = reconcile.await;
        slot.set(None);
        result
    }
}

/// A running reconcile's share of [`MAX_REMOTE_RECONCILES`], if it has one.
#[derive(Default)]
pub(crate) struct RemoteSlot(Mutex<Option<OwnedSemaphorePermit>>);

impl RemoteSlot {
    fn set(&self, permit: Option<OwnedSemaphorePermit>) {
        *self.0.lock() = permit;
    }

    /// Waits for a response from a cluster, and frees the slot if a remote cluster is slow to give it.
    pub(crate) async fn wait_for<T>(&self, role: ClusterRole, response: impl Future<Output = T>) -> T {
        let mut response = std::pin::pin!(response);
        // If the hub is slow the slot is kept, because further reconciles would only wait for the hub too.
        if role == ClusterRole::Remote {
            if let Ok(prompt) = tokio::time::timeout(MAX_WAIT_IN_SLOT, &mut response).await {
                return prompt;
            }
            self.set(None);
        }
        response.await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_reconcile_keeps_its_slot_until_one_response_is_slow() {
        let (slots, slot) = (Arc::new(Semaphore::new(1)), RemoteSlot::default());
        slot.set(slots.clone().try_acquire_owned().ok());
        for (seconds, free_meanwhile) in [(1, 0), (1, 0), (1, 0), (30, 1)] {
            let response = async {
                tokio::time::sleep(Duration::from_secs(seconds)).await;
                slots.available_permits()
            };
            assert_eq!(slot.wait_for(ClusterRole::Remote, response).await, free_meanwhile);
        }
    }
}
