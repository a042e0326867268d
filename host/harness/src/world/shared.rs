//! What every part of a world can see: the clock, the timeline, and whether the host is running.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::timeline::{Occurrence, TimelineEntry};
use crate::clock::VirtualClock;

/// A break in the host's view of the hub that is no longer than this does not count as one.
const MAX_UNNOTICED_BREAK: Duration = Duration::from_secs(5);

pub(super) struct Shared {
    pub(super) clock: VirtualClock,
    pub(super) timeline: Mutex<Vec<TimelineEntry>>,
    host: Mutex<HostState>,
}

struct HostState {
    /// Counts the hosts that were started.
    process: u64,
    is_running: bool,
    reaches_hub: bool,
    /// Since when no host has been watching the hub.
    break_began: Option<Timestamp>,
    observing_since: Timestamp,
    /// The UIDs of the objects that this host has seen with the finalizer `orphan`.
    orphaning: BTreeSet<String>,
}

impl Shared {
    pub(super) fn new(clock: VirtualClock) -> Self {
        let host = HostState {
            process: 0,
            is_running: true,
            reaches_hub: true,
            break_began: None,
            observing_since: clock.now(),
            orphaning: BTreeSet::new(),
        };
        Self { clock, timeline: Mutex::default(), host: Mutex::new(host) }
    }

    pub(super) fn record(&self, what: Occurrence) {
        self.timeline.lock().push(TimelineEntry { at: self.clock.elapsed(), what });
    }

    /// The number of the host that is running, if one is.
    pub(super) fn host(&self) -> Option<u64> {
        let host = self.host.lock();
        host.is_running.then_some(host.process)
    }

    /// Whether a host is running and reaches the hub.
    pub(super) fn is_observing(&self) -> bool {
        self.host.lock().break_began.is_none()
    }

    pub(super) fn observing_since(&self) -> Timestamp {
        self.host.lock().observing_since
    }

    pub(super) fn stop_host(&self) {
        self.update(|host| host.is_running = false);
    }

    pub(super) fn start_host(&self) {
        self.update(|host| {
            (host.process, host.is_running) = (host.process + 1, true);
            host.orphaning.clear();
        });
    }

    pub(super) fn set_hub_reachable(&self, reachable: bool) {
        self.update(|host| host.reaches_hub = reachable);
    }

    fn update(&self, change: impl FnOnce(&mut HostState)) {
        let (mut host, now) = (self.host.lock(), self.clock.now());
        change(&mut host);
        if !(host.is_running && host.reaches_hub) {
            host.break_began.get_or_insert(now);
        } else if let Some(began) = host.break_began.take()
            && now.duration_since(began).unsigned_abs() > MAX_UNNOTICED_BREAK
        {
            host.observing_since = now;
        }
    }

    /// Has no effect unless a host is watching.
    pub(super) fn show_orphan_finalizer(&self, uid: &str) {
        if self.is_observing() {
            self.host.lock().orphaning.insert(uid.into());
        }
    }

    pub(super) fn saw_orphan_finalizer(&self, uid: &str) -> bool {
        self.host.lock().orphaning.contains(uid)
    }
}
