//! Captures what the core logs, at every level, on the thread that runs it.

use std::cell::RefCell;
use std::fmt::{self, Write};
use std::sync::Once;

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

thread_local! {
    static LOG: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Starts with an empty log on this thread.
pub(crate) fn capture() {
    static INSTALL: Once = Once::new();
    // It fails only if the program has a subscriber of its own, and neither the binary nor the tests do.
    INSTALL.call_once(|| drop(tracing::subscriber::set_global_default(Capture)));
    LOG.with_borrow_mut(String::clear);
}

/// The lines logged since the last call.
pub(crate) fn take() -> String {
    LOG.take()
}

struct Capture;

fn append(field: &Field, value: &dyn fmt::Debug) {
    // Writing to a String cannot fail.
    LOG.with_borrow_mut(|log| write!(log, "{field}={value:?} ").unwrap_or_default());
}

impl Subscriber for Capture {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        span.record(&mut append);
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, values: &Record<'_>) {
        values.record(&mut append);
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut append);
        LOG.with_borrow_mut(|log| log.push('\n'));
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
