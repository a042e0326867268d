//! Stops a host from writing once its Lease may have expired.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tokio::time::Instant;

/// Open while this host may write. Leader election extends it, and every write request checks it.
#[derive(Clone, Default)]
pub(crate) struct WriteFence(Arc<Mutex<Option<ClockReading>>>);

/// The time on both clocks. Neither is enough alone: the monotonic clock stops while a machine is
/// suspended, and the wall clock can be set back.
#[derive(Clone, Copy)]
pub(crate) struct ClockReading(Instant, SystemTime);

impl ClockReading {
    pub(crate) fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }
}

impl WriteFence {
    pub(crate) fn is_open(&self) -> bool {
        let now = ClockReading::now();
        self.0.lock().is_some_and(|deadline| now.0 < deadline.0 && now.1 < deadline.1)
    }

    /// Allows writes until two thirds of the lease duration after `from`.
    pub(crate) fn extend(&self, from: ClockReading, lease: Duration) {
        let validity = lease * 2 / 3;
        *self.0.lock() = Some(ClockReading(from.0 + validity, from.1 + validity));
    }

    pub(crate) fn close(&self) {
        *self.0.lock() = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fence_closes_after_two_thirds_of_the_lease_on_either_clock() {
        let (fence, lease, now) = (WriteFence::default(), Duration::from_secs(300), ClockReading::now());
        let is_open_after = |monotonic: u64, wall: u64| {
            let ago = Duration::from_secs;
            fence.extend(ClockReading(now.0 - ago(monotonic), now.1 - ago(wall)), lease);
            fence.is_open()
        };
        assert!(!fence.is_open());
        assert!(is_open_after(100, 100));
        assert!(!is_open_after(200, 0));
        assert!(!is_open_after(0, 200));
    }
}
