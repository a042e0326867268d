//! Interrupts running guests, so that each can check its time limit.

use std::io;
use std::sync::{Arc, Weak};
use std::thread::{self, Thread};
use std::time::Duration;

/// The interval between ticks, and so the most by which a guest can overrun its time limit.
const PERIOD: Duration = Duration::from_millis(20);

/// A thread that ticks while any [`TickGuard`] exists, and is parked otherwise.
pub(crate) struct Ticker {
    /// Each running call holds a clone, so the strong count minus one is the number of running calls.
    calls: Arc<()>,
    thread: Thread,
}

/// The ticker keeps ticking until this is dropped.
pub(crate) struct TickGuard {
    _call: Arc<()>,
}

impl Ticker {
    pub(crate) fn start(tick: impl Fn() + Send + 'static) -> io::Result<Self> {
        let calls = Arc::new(());
        let watched = Arc::downgrade(&calls);
        let thread =
            thread::Builder::new().name("plugin-ticker".into()).spawn(move || run(&watched, tick))?;
        Ok(Self { calls, thread: thread.thread().clone() })
    }

    pub(crate) fn keep_ticking(&self) -> TickGuard {
        let guard = TickGuard { _call: Arc::clone(&self.calls) };
        self.thread.unpark();
        guard
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        drop(std::mem::take(&mut self.calls));
        self.thread.unpark();
    }
}

fn run(calls: &Weak<()>, tick: impl Fn()) {
    loop {
        match calls.strong_count() {
            0 => return,
            1 => thread::park(),
            _ => {
                thread::sleep(PERIOD);
                tick();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{self, RecvTimeoutError};

    use super::*;

    #[test]
    fn it_ticks_only_during_a_call_and_stops_when_dropped() {
        let (sender, ticks) = mpsc::channel();
        let ticker = Ticker::start(move || sender.send(()).unwrap()).unwrap();
        assert_eq!(ticks.recv_timeout(PERIOD * 5), Err(RecvTimeoutError::Timeout));

        let call = ticker.keep_ticking();
        assert_eq!(ticks.iter().take(3).count(), 3);
        drop(call);
        ticks.try_iter().for_each(drop);
        thread::sleep(PERIOD * 10);
        drop(ticker);
        assert!(ticks.iter().count() <= 1, "only a tick already under way may follow the call");
    }
}
