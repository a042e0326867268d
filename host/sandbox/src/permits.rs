//! Limits concurrent calls, so that plugins that are slow, or loop, cannot starve the others.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use crate::guest::Export;

/// How many releases can each run their maximum of concurrent calls before calls of any other have to wait.
pub(crate) const MAX_BUSY_RELEASES: usize = 8;
/// After a call that took longer, the next calls of that export of that release count as slow.
const SLOW_CALL: Duration = Duration::from_secs(1);

/// Bounds the threads and the memory of all calls together.
#[derive(Clone)]
pub(crate) struct CallLimits {
    per_release: usize,
    all: Arc<Semaphore>,
    /// Slow calls get half of `all`.
    slow: Arc<Semaphore>,
}

impl CallLimits {
    pub(crate) fn new(per_release: usize) -> Self {
        let total = per_release * MAX_BUSY_RELEASES;
        Self { per_release, all: Semaphore::new(total).into(), slow: Semaphore::new(total / 2).into() }
    }

    pub(crate) fn for_release(&self) -> Arc<ReleaseLimits> {
        let own = Semaphore::new(self.per_release).into();
        Arc::new(ReleaseLimits { shared: self.clone(), own, was_slow: Default::default() })
    }
}

pub(crate) struct ReleaseLimits {
    shared: CallLimits,
    own: Arc<Semaphore>,
    /// By [`Export`].
    was_slow: [AtomicBool; 4],
}

impl ReleaseLimits {
    /// Waits until a call may start.
    pub(crate) async fn acquire(self: &Arc<Self>, export: Export) -> CallPermit {
        let acquire = async |semaphore: &Arc<Semaphore>| Arc::clone(semaphore).acquire_owned().await.ok();
        let own = acquire(&self.own).await;
        let is_slow = self.was_slow[export as usize].load(Relaxed);
        let slow = if is_slow { acquire(&self.shared.slow).await } else { None };
        let _permits = [own, slow, acquire(&self.shared.all).await];
        CallPermit { limits: Arc::clone(self), export, started: Instant::now(), _permits }
    }
}

/// Held for the length of one call.
pub(crate) struct CallPermit {
    limits: Arc<ReleaseLimits>,
    export: Export,
    started: Instant,
    _permits: [Option<OwnedSemaphorePermit>; 3],
}

impl Drop for CallPermit {
    fn drop(&mut self) {
        self.limits.was_slow[self.export as usize].store(self.started.elapsed() > SLOW_CALL, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use tokio::task::JoinSet;
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn releases_that_are_known_to_be_slow_leave_permits_for_the_others() {
        let (limits, mut calls) = (CallLimits::new(2), JoinSet::new());
        for release in (0..40).flat_map(|_| vec![limits.for_release(); 3]) {
            calls.spawn(async move {
                for _ in 0..100 {
                    let _permit = release.acquire(Export::Render).await;
                    sleep(2 * SLOW_CALL).await;
                }
            });
        }
        sleep(15 * SLOW_CALL).await;
        let (quick, started) = (limits.for_release(), Instant::now());
        for _ in 0..10 {
            quick.acquire(Export::Render).await;
        }
        assert_eq!(started.elapsed(), Duration::ZERO);
        assert!(calls.try_join_next().is_none());
    }
}
