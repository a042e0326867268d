//! A semaphore whose permits can be handed to either end of its queue.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

pub(super) struct Slots(Mutex<SlotsState>);

struct SlotsState {
    /// Zero while anyone waits.
    free: usize,
    waiters: VecDeque<oneshot::Sender<Slot>>,
}

/// When it is dropped, it goes to whoever has waited longest.
pub(super) struct Slot(Option<Arc<Slots>>);

impl Slots {
    pub(super) fn new(count: usize) -> Arc<Self> {
        Arc::new(Self(Mutex::new(SlotsState { free: count, waiters: VecDeque::new() })))
    }

    pub(super) fn try_acquire(self: &Arc<Self>) -> Option<Slot> {
        self.take_free(&mut self.0.lock())
    }

    /// Always `Some`: a waiter leaves the queue only to be given a slot.
    pub(super) async fn acquire(self: &Arc<Self>) -> Option<Slot> {
        let receiver = {
            let mut state = self.0.lock();
            if let Some(slot) = self.take_free(&mut state) {
                return Some(slot);
            }
            let (sender, receiver) = oneshot::channel();
            state.waiters.push_back(sender);
            receiver
        };
        receiver.await.ok()
    }

    fn take_free(self: &Arc<Self>, state: &mut SlotsState) -> Option<Slot> {
        state.free = state.free.checked_sub(1)?;
        Some(Slot(Some(self.clone())))
    }
}

impl Slot {
    pub(super) fn give_to_newest(mut self) {
        self.give_to(VecDeque::pop_back);
    }

    fn give_to(&mut self, next: fn(&mut VecDeque<oneshot::Sender<Self>>) -> Option<oneshot::Sender<Self>>) {
        while let Some(slots) = self.0.take() {
            let mut state = slots.0.lock();
            let Some(waiter) = next(&mut state.waiters) else {
                state.free += 1;
                return;
            };
            drop(state);
            // A waiter that has been cancelled returns the slot.
            if let Err(mut returned) = waiter.send(Self(Some(slots))) {
                self.0 = returned.0.take();
            }
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.give_to(VecDeque::pop_front);
    }
}
