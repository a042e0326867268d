//! Decodes a file's bytes and prepares the text for the parser.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use serde::de::IgnoredAny;

use crate::error::Error;

/// The size of the largest file that is read. It equals the limit on a plugin's whole render.
pub const MAX_BYTES: usize = 32 << 20;

/// Decodes UTF-8, or the encoding that a byte-order mark names. The result has no byte-order mark.
pub(crate) fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    check_size(bytes)?;
    let (text, encoding, is_malformed) = UTF_8.decode(bytes);
    if is_malformed {
        let error = Error::new("it is neither UTF-8 nor UTF-16 text; save it as UTF-8");
        // The library gives the offset of a malformed sequence only for UTF-8, so other errors name no line.
        return Err(if encoding == UTF_8 {
            error.at(1 + line_breaks(&bytes[..Encoding::utf8_valid_up_to(bytes)]))
        } else {
            error
        });
    }
    check_control_characters(text)
}

/// Prepares text that is already decoded.
pub(crate) fn prepare(text: &str) -> Result<Cow<'_, str>, Error> {
    check_size(text.as_bytes())?;
    check_control_characters(text.strip_prefix('\u{feff}').unwrap_or(text).into())
}

fn check_size(bytes: &[u8]) -> Result<(), Error> {
    if bytes.len() > MAX_BYTES {
        return Err(Error::new(format!("it is larger than {} MiB; split it", MAX_BYTES >> 20)));
    }
    Ok(())
}

/// Splits JSON values that follow one another with no `---`, as `jq` prints them.
pub(crate) fn json_stream(text: &str) -> Option<Vec<&str>> {
    if !text.trim_start().starts_with(['{', '[']) {
        return None;
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let mut pieces = Vec::new();
    let mut start = 0;
    while let Some(value) = stream.next() {
        value.ok()?;
        pieces.push(text.get(start..stream.byte_offset())?);
        start = stream.byte_offset();
    }
    Some(pieces)
}

/// Refuses control characters: YAML forbids them, and the parser would stop silently at a NUL. JSON allows
/// some inside strings, so in a JSON file they are escaped instead.
fn check_control_characters(text: Cow<'_, str>) -> Result<Cow<'_, str>, Error> {
    let is_unprintable = |c: char| match c {
        '\t' | '\n' | '\r' | '\u{85}' => false,
        _ => c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'),
    };
    let Some(offset) = text.find(is_unprintable) else { return Ok(text) };
    if json_stream(&text).is_none() {
        let message = "found a control character; save the file as UTF-8 text, or escape it in double quotes";
        return Err(Error::new(message).at(1 + line_breaks(&text.as_bytes()[..offset])));
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unprintable(c) {
            escaped += &format!("\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    Ok(escaped.into())
}

pub(crate) fn line_breaks(bytes: &[u8]) -> usize {
    bytes.iter().filter(|&&byte| byte == b'\n').count()
}
