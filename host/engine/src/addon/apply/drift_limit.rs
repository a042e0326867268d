//! Slows the repair of an object that something else keeps changing back.

use std::time::Duration;

use jiff::Timestamp;

use crate::time::after;

/// More repairs in a row than a person's edits would cause.
const FREE_REPAIRS: u32 = 10;
/// A repair that lasts this long ends the row.
const RESET_AFTER: Duration = Duration::from_secs(30);
const FIRST_DELAY: Duration = Duration::from_secs(5);
const MAX_DELAY: Duration = Duration::from_mins(5);

/// The recent repairs of one object.
#[derive(Debug, Clone, Default)]
pub(crate) struct DriftLimiter {
    repairs: u32,
    last_repair: Timestamp,
    due: Option<Timestamp>,
}

impl DriftLimiter {
    /// Called on drift. Counts a repair, or returns the time until which it must wait.
    pub(crate) fn hold_until(&mut self, now: Timestamp) -> Option<Timestamp> {
        if self.due.is_none() && now > after(self.last_repair, RESET_AFTER) {
            self.repairs = 0;
        }
        if let Some(excess) = self.repairs.checked_sub(FREE_REPAIRS) {
            let delay = FIRST_DELAY.saturating_mul(1 << excess.min(16)).min(MAX_DELAY);
            let due = *self.due.get_or_insert(after(now, delay));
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
        assert!((0..FREE_REPAIRS).all(|_| limiter.hold_until(at(1000)).is_none()));
        let holds = [1000, 1004, 1005, 1005, 1015, 1100].map(|now| limiter.hold_until(at(now)));
        assert_eq!(holds, [Some(at(1005)), Some(at(1005)), None, Some(at(1015)), None, None]);
    }
}
