//! Exponential backoff, for every retry in the host.

use std::time::Duration;

/// A delay that doubles with each consecutive failure.
///
/// It holds no count and adds no jitter, so a count that is stored in a status gives the same delay
/// after a restart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Backoff {
    /// The delay after the first failure.
    pub first: Duration,
    /// The delay never exceeds this.
    pub max: Duration,
}

impl Backoff {
    /// The delay after a failure that had `earlier_failures` directly before it.
    pub fn delay(self, earlier_failures: u32) -> Duration {
        self.first.saturating_mul(2u32.saturating_pow(earlier_failures)).min(self.max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_doubles_up_to_the_maximum_and_stays_there() {
        let backoff = Backoff { first: Duration::from_secs(2), max: Duration::from_secs(20) };
        let delays = [0, 1, 3, 4, 64, u32::MAX].map(|failures| backoff.delay(failures).as_secs());
        assert_eq!(delays, [2, 4, 16, 20, 20, 20]);
    }
}
