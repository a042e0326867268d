//! Limits on a guest's text, so that it is safe to show in a log, a status or a terminal.

use davit_engine::text::is_unprintable;
pub use davit_engine::text::printable;

/// The longest message kept, in characters. A status holds many messages, and an Event holds only 1 kB.
pub(crate) const MAX_MESSAGE_LENGTH: usize = 2048;
/// The longest name, reason or version kept.
pub(crate) const MAX_NAME_LENGTH: usize = 253;

/// Whether `text` is short enough, and free of control characters, to be shown unchanged as a name.
pub(crate) fn is_name(text: &str) -> bool {
    text.len() <= MAX_NAME_LENGTH && !text.contains(is_unprintable)
}
