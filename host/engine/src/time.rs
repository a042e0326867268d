//! Deadlines, at the precision that a status can store.

use std::time::Duration;

use jiff::{RoundMode, Timestamp, TimestampRound, Unit};

/// `delay` from `now`, rounded up to the whole seconds that a status holds.
pub(crate) fn after(now: Timestamp, delay: Duration) -> Timestamp {
    let whole_seconds = TimestampRound::new().smallest(Unit::Second).mode(RoundMode::Ceil);
    now.checked_add(delay).and_then(|time| time.round(whole_seconds)).unwrap_or(Timestamp::MAX)
}
