use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use futures::FutureExt;
use tokio::task::JoinSet;

use super::*;

const ON_HUB: usize = 16;
const HANG: Duration = Duration::from_secs(30);

fn group(cluster: Option<usize>) -> ConcurrencyGroup {
    match cluster {
        None => ConcurrencyGroup::on_hub("", ON_HUB),
        Some(index) => ConcurrencyGroup::on_remote("ns", &index.to_string(), 2),
    }
}

/// Objects whose reconciles hang once each, and are run as the queue runs them.
#[derive(Default)]
struct Hanging {
    limiter: ConcurrencyLimiter,
    /// Each running reconcile holds a clone.
    running: Arc<()>,
    peak: Arc<AtomicUsize>,
    tasks: JoinSet<()>,
}

impl Hanging {
    fn add(&mut self, cluster: Option<usize>, mut lane: Lane) {
        let limits = self.limiter.limits_for(group(cluster));
        let (running, peak) = (Arc::downgrade(&self.running), self.peak.clone());
        self.tasks.spawn(async move {
            let reconcile = async || {
                let _running = running.upgrade();
                peak.fetch_max(running.strong_count() - 1, Relaxed);
                sleep(HANG).await;
            };
            while limits.acquire(lane).await.run(reconcile()).await.is_none() {
                assert_ne!(lane, lane.slow(), "abandoned twice");
                lane = lane.slow();
            }
        });
    }

    /// How long another object waits for its turn. One of its responses is slow, and it is not abandoned for that.
    async fn delay(&self, cluster: Option<usize>, lane: Lane) -> Duration {
        let (limits, started) = (self.limiter.limits_for(group(cluster)), Instant::now());
        let permit = limits.acquire(lane).await;
        let waited = started.elapsed();
        permit.run(sleep(2 * MAX_WAIT_IN_SLOT)).await.unwrap();
        waited
    }
}

#[tokio::test(start_paused = true)]
async fn reconciles_that_hang_delay_a_repair_not_at_all_and_others_for_seconds_and_all_get_their_turn() {
    type Place = fn(usize) -> Option<usize>;
    let places: [(Place, usize); 3] = [
        (|_| None, 2 * ON_HUB),
        (|_| Some(0), 2 + MIN_SLOW_RECONCILES),
        (Some, MAX_REMOTE_RECONCILES + MAX_SLOW_REMOTE_RECONCILES),
    ];
    for (place, most_at_once) in places {
        for (count, lane, other_lane) in [
            (16, Lane::Changing, Lane::Settled),
            (1000, Lane::Changing, Lane::Settled),
            (1000, Lane::Settled, Lane::Changing),
        ] {
            let mut hanging = Hanging::default();
            (0..count).for_each(|index| hanging.add(place(index), lane));
            for _ in 0..20 {
                sleep(Duration::from_millis(1700)).await;
                assert_eq!(hanging.delay(place(count), other_lane).await, Duration::ZERO);
                assert!(hanging.delay(place(count), lane).await <= MAX_WAIT_IN_SLOT + MAX_WAIT_FOR_SLOW_LANE);
            }
            hanging.tasks.join_all().await;
            assert!(hanging.peak.load(Relaxed) <= most_at_once, "{:?} of {count}", hanging.peak);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_reconcile_keeps_its_slot_while_each_response_is_prompt() {
    let limits = ConcurrencyLimiter::default().limits_for(ConcurrencyGroup::on_hub("", 1));
    let reconcile = async {
        for (wait, is_free) in [(900, false), (900, false), (900, false), (1100, true)] {
            sleep(Duration::from_millis(wait)).await;
            assert_eq!(limits.acquire(Lane::Changing).now_or_never().is_some(), is_free);
        }
    };
    assert_eq!(limits.acquire(Lane::Changing).await.run(reconcile).await, Some(()));
}

#[tokio::test(start_paused = true)]
async fn slots_go_to_waiters_in_order_and_none_is_lost_to_one_that_was_cancelled() {
    let slots = Slots::new(1);
    let held = slots.try_acquire();
    let mut waiters = [(); 4].map(|()| Box::pin(slots.acquire()));
    waiters.iter_mut().for_each(|waiter| assert!(waiter.now_or_never().is_none()));
    let [cancelled_before, cancelled_after, mut third, mut fourth] = waiters;
    drop((cancelled_before, held, cancelled_after));
    assert!((&mut fourth).now_or_never().is_none());
    assert!((&mut third).now_or_never().is_some());
    assert!(fourth.now_or_never().is_some());
    assert!(slots.try_acquire().is_some_and(|_only| slots.try_acquire().is_none()));
}

#[tokio::test(start_paused = true)]
async fn a_request_that_hangs_gives_up_its_permit() {
    let (in_flight, started) = (Semaphore::new(1), Instant::now());
    let (hangs, prompt) = (pin!(sleep(HANG)), pin!(async { started.elapsed() }));
    let ((), waited) =
        tokio::join!(biased; limit_requests(&in_flight, hangs), limit_requests(&in_flight, prompt));
    assert_eq!((waited, started.elapsed()), (MAX_WAIT_IN_FLIGHT, HANG));
}
