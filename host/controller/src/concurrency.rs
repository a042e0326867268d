//! Limits how many reconciles of one reconciler run at once, so that those that hang delay no others.
//!
//! - Reconciles that the same server could block share a [`ConcurrencyGroup`]. Each reconciler chooses its
//!   groups and their limits. A reconcile on a remote cluster also counts against a limit for all of those.
//! - Each limit applies to each [`Lane`] separately.
//! - A reconcile that has waited [`MAX_WAIT_IN_SLOT`] for anything moves to its lane's slow lane. If that
//!   stays full while it hangs, it is abandoned, which frees its memory, and its object queues for the slow lane.

mod slots;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::task::Poll;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};

use self::slots::{Slot, Slots};

/// Per reconciler, over all remote clusters. It bounds the memory that a change on every cluster takes.
const MAX_REMOTE_RECONCILES: usize = 48;
/// The same for each slow lane.
const MAX_SLOW_REMOTE_RECONCILES: usize = 96;
/// However low a group's limit is, each slow lane has this many slots, so that few reconciles are abandoned.
const MIN_SLOW_RECONCILES: usize = 8;
/// A server, a webhook or a plugin that takes longer over one response may be hanging.
const MAX_WAIT_IN_SLOT: Duration = Duration::from_secs(1);
/// How much longer a reconcile may hang in its slot if the slow lane is full. One on a busy host goes on sooner.
const MAX_WAIT_FOR_SLOW_LANE: Duration = Duration::from_secs(3);
/// Longer than [`MAX_WAIT_IN_SLOT`], because its timer wakes the reconcile, which then seems to progress.
const MAX_WAIT_IN_FLIGHT: Duration = Duration::from_secs(2);

/// Which slots of a limit a reconcile queues for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    /// The object is being installed, changed or deleted, or is not ready.
    Changing,
    /// The object was ready, so the reconcile is a check or a repair. It need not wait for a large rollout.
    Settled,
    /// A reconcile of the first lane has waited for long.
    SlowChanging,
    /// One of the second has. So a repair that is slow once does not queue behind installs that hang.
    SlowSettled,
}

impl Lane {
    pub(crate) fn slow(self) -> Self {
        match self {
            Self::Changing | Self::SlowChanging => Self::SlowChanging,
            Self::Settled | Self::SlowSettled => Self::SlowSettled,
        }
    }
}

/// The slots of one limit, by [`Lane`].
struct Lanes([Arc<Slots>; 4]);

impl Lanes {
    fn new(limit: usize, slow_limit: usize) -> Arc<Self> {
        Arc::new(Self([limit, limit, slow_limit, slow_limit].map(Slots::new)))
    }

    fn slots(&self, lane: Lane) -> &Arc<Slots> {
        &self.0[lane as usize]
    }
}

/// Reconciles that share one limit.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct ConcurrencyGroup {
    namespace: String,
    /// `None` on the hub.
    cluster: Option<String>,
    limit: usize,
}

impl ConcurrencyGroup {
    pub(crate) fn on_hub(namespace: &str, limit: usize) -> Self {
        Self { namespace: namespace.into(), cluster: None, limit }
    }

    /// For the TargetCluster of this namespace and name.
    pub(crate) fn on_remote(namespace: &str, cluster: &str, limit: usize) -> Self {
        Self { namespace: namespace.into(), cluster: Some(cluster.into()), limit }
    }
}

/// The limits of one reconciler.
pub(crate) struct ConcurrencyLimiter {
    groups: Mutex<HashMap<ConcurrencyGroup, Weak<Lanes>>>,
    all_remotes: Arc<Lanes>,
}

impl Default for ConcurrencyLimiter {
    fn default() -> Self {
        let all_remotes = Lanes::new(MAX_REMOTE_RECONCILES, MAX_SLOW_REMOTE_RECONCILES);
        Self { groups: Mutex::default(), all_remotes }
    }
}

impl ConcurrencyLimiter {
    pub(crate) fn limits_for(&self, group: ConcurrencyGroup) -> ConcurrencyLimits {
        let all_remotes = group.cluster.is_some().then(|| self.all_remotes.clone());
        let mut groups = self.groups.lock();
        let lanes = groups.get(&group).and_then(Weak::upgrade).unwrap_or_else(|| {
            let lanes = Lanes::new(group.limit, group.limit.max(MIN_SLOW_RECONCILES));
            groups.retain(|_, lanes| lanes.strong_count() > 0);
            groups.insert(group, Arc::downgrade(&lanes));
            lanes
        });
        // The group comes first, so that a reconcile that is queued behind its own cluster's occupies no slot
        // that other clusters need.
        ConcurrencyLimits([Some(lanes), all_remotes])
    }
}

/// The limits that apply to one object. The default has none.
#[derive(Default)]
pub(crate) struct ConcurrencyLimits([Option<Arc<Lanes>>; 2]);

impl ConcurrencyLimits {
    /// Waits until a reconcile may start.
    pub(crate) async fn acquire(&self, lane: Lane) -> ConcurrencyPermit<'_> {
        let mut slots = Vec::new();
        for lanes in self.0.iter().flatten() {
            slots.extend(lanes.slots(lane).acquire().await);
        }
        ConcurrencyPermit { limits: self, lane, slots }
    }

    fn try_acquire(&self, lane: Lane) -> Option<Vec<Slot>> {
        self.0.iter().flatten().map(|lanes| lanes.slots(lane).try_acquire()).collect()
    }
}

/// Allows one reconcile to run.
pub(crate) struct ConcurrencyPermit<'a> {
    limits: &'a ConcurrencyLimits,
    lane: Lane,
    slots: Vec<Slot>,
}

impl ConcurrencyPermit<'_> {
    /// Runs `reconcile`, and then frees the permit. `None` if the reconcile was abandoned.
    pub(crate) async fn run<T>(mut self, reconcile: impl Future<Output = T>) -> Option<T> {
        let mut reconcile = pin!(reconcile);
        if self.lane == self.lane.slow() || self.slots.is_empty() {
            return Some(reconcile.await);
        }
        let mut slow_slots = None;
        for patience in [MAX_WAIT_IN_SLOT, MAX_WAIT_FOR_SLOW_LANE] {
            if let Some(result) = until_stalled(reconcile.as_mut(), patience).await {
                return Some(result);
            }
            slow_slots = self.limits.try_acquire(self.lane.slow());
            if slow_slots.is_some() {
                break;
            }
        }
        // Those that were enqueued together with this one probably hang too, and there may be thousands.
        self.slots.drain(..).for_each(Slot::give_to_newest);
        self.slots = slow_slots?;
        Some(reconcile.await)
    }
}

/// Polls `work` until it completes, or until nothing has woken it for `patience`.
async fn until_stalled<T>(mut work: Pin<&mut impl Future<Output = T>>, patience: Duration) -> Option<T> {
    let mut deadline = pin!(sleep(patience));
    std::future::poll_fn(|context| {
        let has_stalled = deadline.is_elapsed();
        match work.as_mut().poll(context) {
            Poll::Ready(result) => Poll::Ready(Some(result)),
            Poll::Pending if has_stalled => Poll::Ready(None),
            Poll::Pending => {
                deadline.as_mut().reset(Instant::now() + patience);
                deadline.as_mut().poll(context).map(|()| None)
            }
        }
    })
    .await
}

/// Sends `request` once it has one of the permits of `in_flight`. A request that hangs gives its permit up
/// and carries on.
pub(crate) async fn limit_requests<T>(
    in_flight: &Semaphore,
    mut request: Pin<&mut impl Future<Output = T>>,
) -> T {
    let permit = in_flight.acquire().await;
    if let Ok(response) = timeout(MAX_WAIT_IN_FLIGHT, request.as_mut()).await {
        return response;
    }
    drop(permit);
    request.await
}
