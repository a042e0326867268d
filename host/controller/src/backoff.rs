//! Delays between retries.

use std::time::Duration;

use davit_api::Backoff;

const FIRST_DELAY: Duration = Duration::from_millis(100);

/// Counts consecutive failures, for a [`Backoff`] with jitter.
#[derive(Default)]
pub(crate) struct FailureCounter(u32);

impl FailureCounter {
    /// Counts a failure, and returns how long to wait before the retry.
    pub(crate) fn next_delay(&mut self, max: Duration) -> Duration {
        let delay = Backoff { first: FIRST_DELAY, max }.delay(self.0);
        self.0 = self.0.saturating_add(1);
        jittered(delay)
    }
}

/// Shortens `delay` by up to a quarter at random, so that requests that failed together are not all retried
/// together.
pub(crate) fn jittered(delay: Duration) -> Duration {
    delay.mul_f64(rand::random_range(0.75..=1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_grow_up_to_the_limit_and_stay_there() {
        let (mut failures, max) = (FailureCounter::default(), Duration::from_secs(60));
        let delays: Vec<_> = (0..100).map(|_| failures.next_delay(max)).collect();
        assert!(delays[0] <= FIRST_DELAY);
        assert!(delays[..10].is_sorted());
        assert!(delays[10..].iter().all(|delay| (max / 2..=max).contains(delay)));
    }
}
