//! The clocks that a guest sees, and the time that counts toward its limit.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use rustix::time::{ClockId, clock_gettime};
use wasmtime_wasi::HostWallClock;
use wasmtime_wasi::p2::Pollable;

/// The monotonic clock's first reading. It is not zero, because Go's runtime treats zero as a broken clock.
const MONOTONIC_START: u64 = 1_000_000_000;

/// A wall clock that always shows the same time, given as the duration since the Unix epoch.
pub(super) struct FrozenClock(pub(super) Duration);

impl HostWallClock for FrozenClock {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        self.0
    }
}

/// Measures a call by its thread's processor time, so that a busy machine does not make plugins time out.
///
/// The guest's monotonic clock advances only when the guest sleeps. A sleep returns at once, but its whole
/// duration counts toward the limit. So it blocks no thread, and the result is the same on every run.
pub(super) struct Stopwatch {
    start: Duration,
    /// The monotonic clock, in nanoseconds.
    now: Arc<AtomicU64>,
}

impl Stopwatch {
    pub(super) fn start() -> Self {
        Self { start: thread_time(), now: Arc::new(AtomicU64::new(MONOTONIC_START)) }
    }

    /// The guest's monotonic clock, in nanoseconds.
    pub(super) fn now(&self) -> u64 {
        self.now.load(Relaxed)
    }

    pub(super) fn alarm(&self, at: u64) -> Alarm {
        Alarm { at, now: Arc::clone(&self.now) }
    }

    /// Processor time plus the time slept. Valid only on the thread that started the stopwatch.
    pub(super) fn elapsed(&self) -> Duration {
        thread_time().saturating_sub(self.start) + Duration::from_nanos(self.now() - MONOTONIC_START)
    }
}

fn thread_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// A timer that is ready at once, and moves the monotonic clock forward to its deadline.
pub(super) struct Alarm {
    at: u64,
    now: Arc<AtomicU64>,
}

#[async_trait]
impl Pollable for Alarm {
    async fn ready(&mut self) {
        self.now.fetch_max(self.at, Relaxed);
    }
}
