//! No secret value appears in a status, an event or the log, in any escaping.

use std::sync::LazyLock;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use crate::scene::PASSWORD_PREFIX;
use crate::violation::Invariant::Secrets;
use crate::violation::Verdict;

/// `rule` says where the text appears.
pub(crate) fn check(rule: &'static str, text: &str) -> Verdict {
    // The prefix has nine bytes, so its base64 does not depend on what follows.
    static ENCODED: LazyLock<String> = LazyLock::new(|| BASE64_STANDARD.encode(PASSWORD_PREFIX));
    let Some(start) = text.find(PASSWORD_PREFIX).or_else(|| text.find(&*ENCODED)) else { return Ok(()) };
    let excerpt = text.floor_char_boundary(start.saturating_sub(100))..text.ceil_char_boundary(start + 40);
    Secrets.broken(rule, &text[excerpt])
}
