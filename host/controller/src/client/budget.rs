//! Bounds the sum of what one cluster makes the host hold: caches, discovery, and lists and responses in
//! flight. Whatever holds a cluster's data also holds a [`Charge`] for it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::error::ApiError;

/// How long a refusal is reported if its consumer neither succeeds nor is refused again. A watch that does
/// not fit is retried sooner than this.
const REFUSAL_LIFETIME: Duration = Duration::from_secs(180);
/// How many consumers a message names.
const MAX_NAMED: usize = 3;

/// One cluster's budget, as one consumer draws on it. The default has no limit, and counts nothing.
#[derive(Clone, Default)]
pub(crate) struct MemoryBudget(Option<(Arc<Mutex<Usage>>, Consumer)>);

/// What messages call the holder of some memory, such as `the watch on Secret *`.
type Consumer = Arc<str>;

#[derive(Default)]
struct Usage {
    limit: usize,
    total: usize,
    /// The part of `total` that caches hold.
    cached: usize,
    by_consumer: BTreeMap<Consumer, usize>,
    /// The message of each consumer's first refusal, and the time of its latest.
    refusals: BTreeMap<Consumer, (String, Instant)>,
}

/// Bytes that count against a budget until this is dropped.
#[derive(Default)]
pub(crate) struct Charge {
    budget: MemoryBudget,
    is_cache: bool,
    bytes: usize,
}

impl MemoryBudget {
    /// The responses to a probe have a budget of their own, so that a cluster at its limit stays reachable.
    pub(crate) fn for_probes() -> Self {
        Self::new(Some(2 << 20))
    }

    pub(crate) fn new(limit: Option<usize>) -> Self {
        Self(
            limit
                .map(|limit| (Arc::new(Mutex::new(Usage { limit, ..Usage::default() })), "responses".into())),
        )
    }

    /// The same budget, for another consumer.
    pub(crate) fn for_consumer(&self, name: impl Display) -> Self {
        Self(self.0.as_ref().map(|(usage, _)| (usage.clone(), name.to_string().into())))
    }

    pub(crate) fn is_limited(&self) -> bool {
        self.0.is_some()
    }

    /// What caches leave of the limit.
    pub(crate) fn room_for_responses(&self) -> usize {
        self.0.as_ref().map_or(usize::MAX, |(usage, _)| usage.lock().limit / 4)
    }

    /// The bytes of all consumers.
    pub(crate) fn used(&self) -> usize {
        self.0.as_ref().map_or(0, |(usage, _)| usage.lock().total)
    }

    /// An empty charge that may grow to the whole limit.
    pub(crate) fn charge(&self) -> Charge {
        Charge { budget: self.clone(), is_cache: false, bytes: 0 }
    }

    /// An empty charge for a cache. Caches leave a quarter of the limit to the requests that replace them when
    /// they do not fit.
    pub(crate) fn cache_charge(&self) -> Charge {
        Charge { budget: self.clone(), is_cache: true, bytes: 0 }
    }

    /// If `failure` is a refusal, [`Self::excess`] returns it until this consumer has recovered.
    pub(crate) fn report(&self, failure: &ApiError) {
        let (Some((usage, consumer)), ApiError::TooLarge(cause)) = (&self.0, failure) else { return };
        let mut usage = usage.lock();
        usage.expire_refusals();
        let (_, latest) = usage.refusals.entry(consumer.clone()).or_insert_with(|| {
            tracing::warn!(cause, "a cluster's data does not fit in memory");
            (cause.clone(), Instant::now())
        });
        *latest = Instant::now();
    }

    /// All that this consumer wanted has fitted.
    pub(crate) fn report_recovery(&self) {
        if let Some((usage, consumer)) = &self.0 {
            usage.lock().refusals.remove(consumer);
        }
    }

    /// Why some consumer does not fit, if one does not. The text stays the same while the refusal lasts, so
    /// that a status which quotes it causes no writes.
    pub(crate) fn excess(&self) -> Option<String> {
        let mut usage = self.0.as_ref()?.0.lock();
        usage.expire_refusals();
        usage.refusals.values().next().map(|(cause, _)| cause.clone())
    }
}

impl Charge {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn grow(&mut self, bytes: usize) -> Result<(), ApiError> {
        self.resize(self.bytes.saturating_add(bytes))
    }

    /// Leaves the charge as it was if the new size does not fit. A smaller size always fits.
    pub(crate) fn resize(&mut self, bytes: usize) -> Result<(), ApiError> {
        if let Some((usage, consumer)) = self.budget.0.as_ref().filter(|_| bytes != self.bytes) {
            let (mut usage, resized) = (usage.lock(), |sum: usize| (sum - self.bytes).saturating_add(bytes));
            let total = resized(usage.total);
            let cached = if self.is_cache { resized(usage.cached) } else { usage.cached };
            let own = resized(usage.by_consumer.get(consumer).copied().unwrap_or(0));
            if total > usage.limit || cached > usage.limit / 4 * 3 {
                return Err(usage.refusal(consumer, own));
            }
            (usage.total, usage.cached) = (total, cached);
            match own {
                0 => usage.by_consumer.remove(consumer),
                _ => usage.by_consumer.insert(consumer.clone(), own),
            };
        }
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        // Shrinking cannot fail.
        let _ = self.resize(0);
    }
}

impl Usage {
    fn expire_refusals(&mut self) {
        self.refusals.retain(|_, (_, latest)| latest.elapsed() < REFUSAL_LIFETIME);
    }

    fn refusal(&self, refused: &Consumer, wanted: usize) -> ApiError {
        let others = self.by_consumer.iter().filter(|(consumer, _)| *consumer != refused);
        let mut largest: Vec<_> = others.chain([(refused, &wanted)]).collect();
        largest.sort_by_key(|(_, bytes)| Reverse(**bytes));
        let describe = |(consumer, bytes): &(&Consumer, &usize)| {
            let at_least = if *consumer == refused { "at least " } else { "" };
            format!("{consumer} ({at_least}{})", readable(**bytes))
        };
        ApiError::TooLarge(format!(
            "the host's memory limit for this cluster, {}, has no room for {refused}. The largest consumers are \
             {}. Delete or select fewer of those objects, or raise the host's --max-cluster-memory",
            readable(self.limit),
            largest.iter().take(MAX_NAMED).map(describe).collect::<Vec<_>>().join(", "),
        ))
    }
}

fn readable(bytes: usize) -> String {
    if bytes >> 20 > 0 { format!("{} MiB", bytes >> 20) } else { format!("{} KiB", bytes.div_ceil(1 << 10)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    fn held(mut charge: Charge, mib: usize) -> Result<Charge, ApiError> {
        charge.resize(mib * MIB).map(|()| charge)
    }

    #[test]
    fn the_sum_is_bounded_and_caches_leave_room_for_responses() {
        let budget = MemoryBudget::new(Some(100 * MIB));
        let cache = |name, mib| held(budget.for_consumer(name).cache_charge(), mib);
        let caches = [("a", 5), ("b", 60), ("c", 9), ("d", 1)].map(|(name, mib)| cache(name, mib).unwrap());
        let refusal = cache("e", 7).err().unwrap().to_string();
        assert!(refusal.contains("100 MiB, has no room for e."), "{refusal}");
        assert!(refusal.contains("are b (60 MiB), c (9 MiB), e (at least 7 MiB). "), "{refusal}");

        let mut response = held(budget.charge(), 25).unwrap();
        assert!(response.grow(1).is_err() && response.grow(usize::MAX).is_err());
        assert_eq!(budget.used(), 100 * MIB);
        drop((caches, response));
        assert_eq!(budget.used(), 0);
        assert!(cache("e", 75).is_ok() && held(MemoryBudget::default().cache_charge(), 1000).is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_refusal_keeps_its_text_until_its_consumer_recovers_or_gives_up() {
        let budget = MemoryBudget::new(Some(MIB));
        let (watch, refusal) = (budget.for_consumer("watch"), |text: &str| ApiError::TooLarge(text.into()));
        watch.report(&ApiError::NoAnswer("down".into()));
        assert_eq!(budget.excess(), None);
        for text in ["first", "second", "third"] {
            watch.report(&refusal(text));
            budget.report_recovery();
            tokio::time::sleep(REFUSAL_LIFETIME / 2).await;
            assert_eq!(budget.excess().unwrap(), "first");
        }
        watch.report_recovery();
        assert_eq!(budget.excess(), None);
        watch.report(&refusal("last"));
        tokio::time::sleep(REFUSAL_LIFETIME).await;
        assert_eq!(budget.excess(), None);
    }
}
