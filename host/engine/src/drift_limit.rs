//! Rate-limits the repair of an object that something else keeps changing back.

use std::time::Duration;

use davit_api::Backoff;
use jiff::Timestamp;

use crate::time::after;

/// Consecutive repairs that are made without delay: more than a person's edits would cause.
const FREE_REPAIRS: u32 = 10;
/// The count of repairs resets once the object has not drifted for this long.
const RESET_AFTER: Duration = Duration::from_secs(30);
const BACKOFF: Backoff = Backoff { first: Duration::from_secs(5), max: Duration::from_mins(5) };

/// The recent repairs of one object.
#[derive(Debug, Clone, Default)]
pub(crate) struct DriftLimiter {
    repairs: u32,
    last_repair: Timestamp,
    due: Option<Timestamp>,
}

impl DriftLimiter {
    /// Called on drift. Counts a repair, or returns the time until which it must wait.
    pub(crate) fn delay_until(&mut self, now: Timestamp) -> Option<Timestamp> {
        if self.due.is_none() && now > after(self.last_repair, RESET_AFTER) {
            self.repairs = 0;
        }
        if let Some(excess) = self.repairs.checked_sub(FREE_REPAIRS) {
            let due = *self.due.get_or_insert(after(now, BACKOFF.delay(excess)));
            if now < due {
                return Some(due);
            }
        }
        *self = Self { repairs: self.repairs.saturating_add(1), last_repair: now, due: None };
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fight_is_slowed_more_and_more_until_a_repair_lasts() {
        let at = |seconds| Timestamp::from_second(seconds).unwrap();
        let mut limiter = DriftLimiter::default();
        assert!((0..FREE_REPAIRS).all(|_| limiter.delay_until(at(1000)).is_none()));
        let holds = [1000, 1004, 1005, 1005, 1015, 1100].map(|now| limiter.delay_until(at(now)));
        assert_eq!(holds, [Some(at(1005)), Some(at(1005)), None, Some(at(1015)), None, None]);
    }
}
