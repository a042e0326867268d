//! What a reconcile watches, and how a change enqueues the objects that depend on it.
//!
//! Every cached read registers the reconcile as a watcher of what it reads. A reader registers first and
//! reads second; a cache changes first and enqueues its watchers second. However the two interleave, the
//! reader either sees the change or is enqueued for it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// Enqueues the next run of a loop, usually the next reconcile of one object. Any number of notifications
/// before that run starts cause one run.
pub(crate) type Trigger = Arc<Notify>;

/// The state of one reconcile. Its watches stay registered until this is dropped.
#[derive(Default)]
pub(crate) struct ReconcileContext {
    /// `None` outside the host, where nothing can be enqueued, and so no watch is registered or kept alive.
    trigger: Option<Trigger>,
    /// Distinguishes its registrations from those of every other reconcile.
    id: u64,
    held: Mutex<Vec<Box<dyn Send>>>,
    needs_retry: AtomicBool,
}

impl ReconcileContext {
    pub(crate) fn new(trigger: &Trigger) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Arc::new(Self { trigger: Some(trigger.clone()), id, ..Self::default() })
    }

    pub(crate) fn trigger(&self) -> Option<Trigger> {
        self.trigger.clone()
    }

    pub(crate) fn can_be_enqueued(&self) -> bool {
        self.trigger.is_some()
    }

    /// Keeps `value` alive for as long as this context: until the next reconcile of the object has ended.
    pub(crate) fn keep_alive(&self, value: impl Send + 'static) {
        if self.can_be_enqueued() {
            self.held.lock().push(Box::new(value));
        }
    }

    /// Requeues the object with backoff. Use it when something failed and no watch would report its
    /// recovery.
    pub(crate) fn retry_later(&self) {
        self.needs_retry.store(true, Ordering::Relaxed);
    }

    pub(crate) fn needs_retry(&self) -> bool {
        self.needs_retry.load(Ordering::Relaxed)
    }
}

type WatcherTable<Topic> = Mutex<BTreeMap<(Topic, u64), Trigger>>;

/// The reconciles that watch one source of changes. A `Topic` is the part of the source that each watches.
pub(crate) struct Watchers<Topic = ()> {
    table: Arc<WatcherTable<Topic>>,
}

impl<Topic> Default for Watchers<Topic> {
    fn default() -> Self {
        Self { table: Arc::default() }
    }
}

impl<Topic: Ord + Clone + Send + 'static> Watchers<Topic> {
    /// Registers the reconcile as a watcher of `topic`. Returns whether the registration is new, since one
    /// reconcile often reads the same thing many times.
    pub(crate) fn add(&self, topic: Topic, ctx: &ReconcileContext) -> bool {
        let Some(trigger) = &ctx.trigger else { return false };
        let row = (topic, ctx.id);
        let is_new = self.table.lock().insert(row.clone(), trigger.clone()).is_none();
        if is_new {
            ctx.keep_alive(Registration { table: self.table.clone(), row });
        }
        is_new
    }

    pub(crate) fn has(&self, topic: &Topic) -> bool {
        self.table.lock().range(Self::rows(topic)).next().is_some()
    }

    pub(crate) fn enqueue(&self, topic: &Topic) {
        self.table.lock().range(Self::rows(topic)).for_each(|(_, trigger)| trigger.notify_one());
    }

    fn rows(topic: &Topic) -> RangeInclusive<(Topic, u64)> {
        (topic.clone(), 0)..=(topic.clone(), u64::MAX)
    }

    pub(crate) fn enqueue_where(&self, mut changed: impl FnMut(&Topic) -> bool) {
        let table = self.table.lock();
        table.iter().filter(|((topic, _), _)| changed(topic)).for_each(|(_, trigger)| trigger.notify_one());
    }

    pub(crate) fn enqueue_all(&self) {
        self.enqueue_where(|_| true);
    }
}

struct Registration<Topic: Ord> {
    table: Arc<WatcherTable<Topic>>,
    row: (Topic, u64),
}

impl<Topic: Ord> Drop for Registration<Topic> {
    fn drop(&mut self) {
        self.table.lock().remove(&self.row);
    }
}

/// Whether `trigger` was notified since the last call. It clears the notification.
pub(crate) fn take_notification(trigger: &Trigger) -> bool {
    futures::FutureExt::now_or_never(trigger.notified()).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_watcher_is_enqueued_only_for_its_topic_and_only_while_its_context_lives() {
        let (watchers, trigger) = (Watchers::default(), Trigger::default());
        let ctx = ReconcileContext::new(&trigger);
        assert_eq!([watchers.add("b", &ctx), watchers.add("b", &ctx)], [true, false]);
        assert!(
            watchers.add("b", &ReconcileContext::new(&trigger)),
            "the next reconcile registers for itself"
        );

        watchers.enqueue(&"a");
        watchers.enqueue(&"c");
        assert!(!take_notification(&trigger));
        watchers.enqueue(&"b");
        assert!(take_notification(&trigger));

        drop(ctx);
        watchers.enqueue_all();
        assert!(!take_notification(&trigger));
    }
}
