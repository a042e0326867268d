//! Tracks the breaks in this host's view of the hub, so that timeouts can leave them out.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

/// A silence of up to this length is not an outage.
pub(crate) const MAX_SILENCE: Duration = Duration::from_secs(5);

/// Remembers when the last outage ended. It uses the wall clock, as the core's deadlines do, so a machine
/// that was suspended has had an outage too.
#[derive(Clone)]
pub(crate) struct OutageTracker(Arc<Mutex<OutageTimes>>);

struct OutageTimes {
    last_ended_at: Timestamp,
    /// When the present silence becomes an outage. `None` while there is contact.
    begins_at: Option<Timestamp>,
}

impl OutageTracker {
    /// For a view that has had no outage since this time.
    pub(crate) fn since(last_ended_at: Timestamp) -> Self {
        Self(Arc::new(Mutex::new(OutageTimes { last_ended_at, begins_at: None })))
    }

    /// The end of the last outage. During one it is `now`, because a reconcile may reach the hub before
    /// its return has been recorded here.
    pub(crate) fn observing_since(&self, now: Timestamp) -> Timestamp {
        self.0.lock().observing_since(now)
    }

    /// Ends the silence, if there is one.
    pub(crate) fn record_contact(&self, now: Timestamp) {
        let mut times = self.0.lock();
        *times = OutageTimes { last_ended_at: times.observing_since(now), begins_at: None };
    }

    /// Begins a silence, which is an outage if it outlasts `limit`. One that has already begun goes on.
    pub(crate) fn record_silence(&self, now: Timestamp, limit: Duration) {
        self.0.lock().begins_at.get_or_insert(now.checked_add(limit).unwrap_or(Timestamp::MAX));
    }
}

impl OutageTimes {
    fn observing_since(&self, now: Timestamp) -> Timestamp {
        if self.begins_at.is_some_and(|begins_at| begins_at < now) { now } else { self.last_ended_at }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_silence_is_an_outage_and_it_counts_before_it_has_ended() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let outages = OutageTracker::since(at(0));
        outages.record_silence(at(10), MAX_SILENCE);
        outages.record_contact(at(15));
        assert_eq!(outages.observing_since(at(100)), at(0));

        outages.record_silence(at(100), MAX_SILENCE);
        outages.record_silence(at(104), MAX_SILENCE);
        assert_eq!(outages.observing_since(at(106)), at(106));
        outages.record_contact(at(107));
        assert_eq!(outages.observing_since(at(200)), at(107));
    }
}
