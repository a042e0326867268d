//! Runs a [`Reconciler`] over every object of a kind.
//!
//! Each object has one task, which sleeps until something that its last reconcile watched changes, or until
//! its requeue time. So an object is never reconciled twice at once, and a burst of changes causes one
//! reconcile. Tasks queue only for the limits in [`crate::concurrency`].

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use davit_engine::k8s::Object;
use davit_engine::ports::ClusterError;
use futures::FutureExt;
use jiff::Timestamp;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tracing::Instrument;

use crate::backoff::FailureCounter;
use crate::cache::{Informer, Store, StoreSelection};
use crate::client::ObjectKey;
use crate::concurrency::{ConcurrencyGroup, ConcurrencyLimiter, ConcurrencyLimits, Lane};
use crate::metrics::Metrics;
use crate::reconcile_context::{ReconcileContext, Trigger, take_notification};

const MAX_BACKOFF: Duration = Duration::from_secs(60);
/// Watch events are ignored for up to this long after an error, so that the writes of a failed reconcile
/// cannot cause a hot loop.
const MAX_ERROR_COOLDOWN: Duration = Duration::from_secs(1);
/// Keeps a requeue time that has already passed from causing a hot loop.
const MIN_REQUEUE_DELAY: Duration = Duration::from_millis(50);

/// On success, the time at which to reconcile again even if nothing changes.
pub(crate) type ReconcileResult = Result<Option<Timestamp>, ClusterError>;

/// Reconciles the objects of one kind.
#[async_trait]
pub(crate) trait Reconciler: Send + Sync + 'static {
    const KIND: &str;
    const PLURAL: &str;
    /// The name in logs and metrics. A kind may have several reconcilers.
    const NAME: &str = Self::KIND;
    /// The minimum time between two reconciles of one object.
    const MIN_INTERVAL: Duration = Duration::ZERO;

    /// Kept in memory between the reconciles of one object. It is dropped when the object is gone, and
    /// after a panic.
    type Cache: Default + Send;

    /// The concurrency limit that applies to the object. `None` means no limit.
    fn concurrency_group(&self, _object: &Object) -> Option<ConcurrencyGroup> {
        None
    }

    /// Whether the object belongs in [`Lane::Settled`].
    fn is_settled(_object: &Object) -> bool {
        false
    }

    /// Called after a reconcile was dropped in the middle of a wait. See [`crate::concurrency`].
    fn abandon(cache: &mut Self::Cache) {
        *cache = Self::Cache::default();
    }

    /// The object is already watched. It is reconciled once more after it is gone.
    async fn reconcile(
        &self,
        key: &ObjectKey,
        ctx: &Arc<ReconcileContext>,
        cache: &mut Self::Cache,
    ) -> ReconcileResult;
}

/// Runs successive reconciles of one object: records their results, and waits between them.
pub(crate) struct ReconcileLoop {
    reconciler: &'static str,
    trigger: Trigger,
    failures: FailureCounter,
    /// Kept so that its watches stay registered until the next reconcile has registered its own.
    last_context: Option<Arc<ReconcileContext>>,
}

/// When to reconcile again if no watch enqueues the object sooner.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Requeue {
    /// At this time, if any.
    At(Option<Timestamp>),
    /// After a backoff, or at this time if that is sooner.
    Retry(Option<Timestamp>),
    /// After a backoff. The cache that the reconcile left behind cannot be trusted.
    Panicked,
}

impl ReconcileLoop {
    pub(crate) fn new(reconciler: &'static str) -> Self {
        Self {
            reconciler,
            trigger: Trigger::default(),
            failures: FailureCounter::default(),
            last_context: None,
        }
    }

    /// Starts a reconcile. It will see every change so far, so pending notifications are cleared.
    pub(crate) fn begin(&self) -> Arc<ReconcileContext> {
        take_notification(&self.trigger);
        ReconcileContext::new(&self.trigger)
    }

    /// Runs `work`, catches a panic, and records the result in logs and metrics.
    pub(crate) async fn finish(
        &mut self,
        ctx: &Arc<ReconcileContext>,
        work: impl Future<Output = ReconcileResult>,
        metrics: &Metrics,
    ) -> Requeue {
        let started = Instant::now();
        let (requeue, result) = match AssertUnwindSafe(work).catch_unwind().await {
            Ok(Ok(requeue_at)) if ctx.needs_retry() => (Requeue::Retry(requeue_at), "retry"),
            Ok(Ok(requeue_at)) => (Requeue::At(requeue_at), "ok"),
            // A conflict with another writer is routine, so it is not logged.
            Ok(Err(ClusterError::Conflict(_))) => (Requeue::Retry(None), "retry"),
            Ok(Err(error)) => {
                tracing::warn!(%error, "the reconcile failed and will be retried");
                (Requeue::Retry(None), "error")
            }
            Err(_) => {
                tracing::error!("the reconcile panicked and will be retried; please report this bug");
                (Requeue::Panicked, "panic")
            }
        };
        metrics.reconciled(self.reconciler, result, started.elapsed());
        self.last_context = Some(ctx.clone());
        requeue
    }

    /// Waits until the next reconcile is due.
    pub(crate) async fn wait(&mut self, requeue: Requeue) {
        let (min, max) = self.delay_bounds(requeue, Timestamp::now());
        if !min.is_zero() {
            sleep(min).await;
        }
        let _ = timeout(max - min, self.trigger.notified()).await;
    }

    /// The minimum delay, and the delay if no watch enqueues the object.
    fn delay_bounds(&mut self, requeue: Requeue, now: Timestamp) -> (Duration, Duration) {
        let left = |at| Duration::try_from(now.duration_until(at)).unwrap_or_default().max(MIN_REQUEUE_DELAY);
        let delay = match requeue {
            Requeue::At(at) => {
                self.failures = FailureCounter::default();
                return (Duration::ZERO, at.map_or(Duration::MAX, left));
            }
            Requeue::Retry(at) => self.failures.next_delay(MAX_BACKOFF).min(at.map_or(Duration::MAX, left)),
            Requeue::Panicked => self.failures.next_delay(MAX_BACKOFF),
        };
        (delay.min(MAX_ERROR_COOLDOWN), delay)
    }
}

struct WorkQueue<R> {
    reconciler: R,
    informer: Arc<Informer<Store>>,
    limiter: ConcurrencyLimiter,
    metrics: Arc<Metrics>,
}

/// Runs until the future is dropped, which aborts every reconcile.
pub(crate) async fn run<R: Reconciler>(reconciler: R, informer: Arc<Informer<Store>>, metrics: Arc<Metrics>) {
    let mut new_keys = informer.new_keys();
    let queue = Arc::new(WorkQueue { reconciler, informer, limiter: ConcurrencyLimiter::default(), metrics });
    let (mut running, mut tasks) = (HashSet::new(), JoinSet::new());
    loop {
        let key = tokio::select! {
            Some(key) = new_keys.recv() => key,
            Some(Ok(key)) = tasks.join_next() => {
                running.remove(&key);
                // An object of the same name may have been created while the task was ending.
                if queue.informer.contains(&key) { key } else { continue }
            }
            else => return,
        };
        if running.insert(key.clone()) {
            let span =
                tracing::info_span!("reconcile", kind = R::NAME, namespace = key.namespace, name = key.name);
            tasks.spawn(queue.clone().reconcile_until_gone(key).instrument(span));
        }
    }
}

impl<R: Reconciler> WorkQueue<R> {
    async fn reconcile_until_gone(self: Arc<Self>, key: ObjectKey) -> ObjectKey {
        let (mut reconcile_loop, mut cache) = (ReconcileLoop::new(R::NAME), R::Cache::default());
        let (mut limits, mut was_abandoned) = (ConcurrencyLimits::default(), false);
        loop {
            let mut lane = Lane::Changing;
            // An object that is gone keeps its limits for its last reconcile.
            if let Some(object) = self.informer.peek(&key) {
                let group = self.reconciler.concurrency_group(&object);
                limits = group.map(|group| self.limiter.limits_for(group)).unwrap_or_default();
                if R::is_settled(&object) {
                    lane = Lane::Settled;
                }
            }
            let waiting = self.metrics.queued(R::NAME);
            let permit = limits.acquire(if was_abandoned { lane.slow() } else { lane }).await;
            drop(waiting);

            let ctx = reconcile_loop.begin();
            self.informer.watch(&StoreSelection::One(key.clone()), &ctx);
            let is_gone = !self.informer.contains(&key);
            let work = self.reconciler.reconcile(&key, &ctx, &mut cache);
            let started = Instant::now();
            let requeue = permit.run(reconcile_loop.finish(&ctx, work, &self.metrics)).await;
            was_abandoned = requeue.is_none();
            let Some(requeue) = requeue else {
                tracing::debug!("the reconcile waits for long, and will start again among the slow ones");
                self.metrics.reconciled(R::NAME, "abandoned", started.elapsed());
                R::abandon(&mut cache);
                // As after a write that has timed out, the watches must have time to show whether it took effect.
                sleep(MAX_ERROR_COOLDOWN).await;
                continue;
            };
            match requeue {
                Requeue::At(_) if is_gone => return key,
                Requeue::Panicked => cache = R::Cache::default(),
                _ => {}
            }
            tokio::join!(reconcile_loop.wait(requeue), async {
                if !R::MIN_INTERVAL.is_zero() {
                    sleep(R::MIN_INTERVAL).await;
                }
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;
    const HOUR: Duration = Duration::from_secs(3600);

    #[test]
    fn a_settled_object_waits_until_its_requeue_time_or_for_ever() {
        let mut reconcile_loop = ReconcileLoop::new("Thing");
        assert_eq!(reconcile_loop.delay_bounds(Requeue::At(Some(NOW + HOUR)), NOW), (Duration::ZERO, HOUR));
        assert_eq!(
            reconcile_loop.delay_bounds(Requeue::At(Some(NOW - HOUR)), NOW),
            (Duration::ZERO, MIN_REQUEUE_DELAY)
        );
        assert_eq!(reconcile_loop.delay_bounds(Requeue::At(None), NOW), (Duration::ZERO, Duration::MAX));
    }

    #[test]
    fn failures_back_off_until_a_reconcile_succeeds_but_never_past_the_requeue_time() {
        let mut reconcile_loop = ReconcileLoop::new("Thing");
        let delays: Vec<_> =
            (0..12).map(|_| reconcile_loop.delay_bounds(Requeue::Retry(None), NOW)).collect();
        assert!(delays[11].0 == MAX_ERROR_COOLDOWN && delays[11].1 > MAX_BACKOFF / 2);

        let soon = Duration::from_secs(2);
        assert_eq!(reconcile_loop.delay_bounds(Requeue::Retry(Some(NOW + soon)), NOW).1, soon);
        reconcile_loop.delay_bounds(Requeue::At(None), NOW);
        assert!(reconcile_loop.delay_bounds(Requeue::Retry(None), NOW).1 < Duration::from_secs(1));
    }

    #[tokio::test]
    async fn a_change_during_a_reconcile_causes_another_and_one_before_it_does_not() {
        let mut reconcile_loop = ReconcileLoop::new("Thing");
        reconcile_loop.trigger.notify_one();
        reconcile_loop.begin();
        assert!(reconcile_loop.wait(Requeue::At(None)).now_or_never().is_none());

        reconcile_loop.begin().trigger().unwrap().notify_one();
        assert!(reconcile_loop.wait(Requeue::At(None)).now_or_never().is_some());
    }

    #[tokio::test]
    async fn a_panic_is_contained_and_counted() {
        let (mut reconcile_loop, metrics) = (ReconcileLoop::new("Thing"), Metrics::default());
        let requeue =
            reconcile_loop.finish(&reconcile_loop.begin(), async { panic!("a bug") }, &metrics).await;
        assert_eq!(requeue, Requeue::Panicked);
        assert!(metrics.encode().contains(r#"davit_reconciles_total{reconciler="Thing",result="panic"} 1"#));
    }
}
