//! A virtual clock, which moves only when the simulation advances it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

/// Clones share one time.
#[derive(Clone)]
pub(crate) struct VirtualClock {
    start: Timestamp,
    now: Arc<Mutex<Timestamp>>,
}

impl VirtualClock {
    pub(crate) fn starting_at(start: Timestamp) -> Self {
        Self { start, now: Arc::new(Mutex::new(start)) }
    }

    pub(crate) fn now(&self) -> Timestamp {
        *self.now.lock()
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.now().duration_since(self.start).unsigned_abs()
    }

    /// The time once `delay` has passed.
    pub(crate) fn after(&self, delay: Duration) -> Timestamp {
        self.now().checked_add(delay).unwrap_or(Timestamp::MAX)
    }

    /// Has no effect if `time` is in the past.
    pub(crate) fn advance_to(&self, time: Timestamp) {
        let mut now = self.now.lock();
        *now = time.max(*now);
    }

    /// The time as Kubernetes writes it, in whole seconds.
    pub(crate) fn stamp(&self) -> String {
        format!("{:.0}", self.now())
    }
}
