//! Undoes the escapings and encodings in a message, so that a plain secret can be searched for in it.
//!
//! Encoding each secret instead would need every variant of every language, in every nesting.

use std::ops::Range;

use crate::text::is_unprintable;

/// Bounds the work on a message that is full of escapes. The least decoded readings come first.
const MAX_READINGS: usize = 128;
/// The base64 of the shortest secret that is masked, without padding.
const MIN_BASE64_LEN: usize = 7;
/// Tools wrap base64 at 60, 64 or 76 columns.
const MIN_WRAPPED_LEN: usize = 60;

/// A message as it reads after some decoding.
pub(super) struct Reading {
    pub(super) text: String,
    /// For each byte of `text`, the bytes of the message that it stands for.
    sources: Vec<Range<usize>>,
}

/// Given the rest of a text, returns the length of the escape at its start and the byte or character for it.
type Unescape = fn(&str) -> Option<(usize, Vec<u8>)>;

const ESCAPINGS: [Unescape; 5] = [backslash, percent, doubled_quote, html_entity, go_byte];

/// `message` itself, and what it reads as after any sequence of decodings.
pub(super) fn readings(message: &str) -> Vec<Reading> {
    let sources = (0..message.len()).map(|index| index..index + 1).collect();
    let mut all = vec![Reading { text: message.to_owned(), sources }];
    let mut next = 0;
    while all.len() < MAX_READINGS
        && let Some(reading) = all.get(next)
    {
        let unescaped = ESCAPINGS.map(|unescape| reading.unescaped(unescape));
        let decoded = [0, 1, 2, 3].map(|skip| reading.base64_decoded(skip));
        for new in unescaped.into_iter().chain(decoded) {
            if all.iter().all(|known| known.text != new.text) {
                all.push(new);
            }
        }
        next += 1;
    }
    let unfolded = all.iter().filter_map(|it| Some(it.unescaped(spacing)).filter(|new| new.text != it.text));
    all.extend(unfolded.collect::<Vec<_>>());
    all
}

/// `text` with one space for each run of white space, and no other unprintable characters.
pub(super) fn unfold(text: &str) -> String {
    let words = text.split_whitespace().map(|word| word.replace(is_unprintable, ""));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

impl Reading {
    /// The bytes of the message that `range` of the text stands for.
    pub(super) fn source_of(&self, range: Range<usize>) -> Option<Range<usize>> {
        let sources = self.sources.get(range)?;
        Some(sources.first()?.start..sources.last()?.end)
    }

    fn unescaped(&self, unescape: Unescape) -> Self {
        let (mut output, mut position) = (Output::new(self), 0);
        while position < self.text.len() {
            position += match self.text.get(position..).and_then(unescape) {
                Some((length, bytes)) => {
                    bytes.into_iter().for_each(|byte| output.push(byte, position..position + length));
                    length
                }
                None => output.copy(position..position + 1),
            };
        }
        output.finish()
    }

    /// Decodes each run of base64 but for its first `skip` characters, which may belong to a word before it.
    fn base64_decoded(&self, skip: usize) -> Self {
        let (mut output, mut position) = (Output::new(self), 0);
        let bytes = self.text.as_bytes();
        while position < bytes.len() {
            let digits = base64_run(bytes, position);
            let end = digits.last().map_or(position + 1, |(last, _)| last + 1);
            if digits.len() < skip + MIN_BASE64_LEN {
                position += output.copy(position..end);
                continue;
            }
            let padding = bytes[end..].iter().take(2).take_while(|byte| **byte == b'=').count();
            let digits = &digits[skip..];
            let count = digits.len() * 6 / 8;
            for index in 0..count {
                // Each byte has its bits in two neighbouring digits.
                let (first, shift) = (index * 8 / 6, 4 - index * 8 % 6);
                let ((start, high), (last, low)) = (digits[first], digits[first + 1]);
                let [byte, _] = ((u16::from(high) << 6 | u16::from(low)) >> shift).to_le_bytes();
                output.push(byte, start..if index + 1 == count { end + padding } else { last + 1 });
            }
            position = end + padding;
        }
        output.finish()
    }
}

/// Builds one reading from another.
struct Output<'a> {
    input: &'a Reading,
    bytes: Vec<u8>,
    sources: Vec<Range<usize>>,
}

impl<'a> Output<'a> {
    fn new(input: &'a Reading) -> Self {
        Self { input, bytes: Vec::new(), sources: Vec::new() }
    }

    fn push(&mut self, byte: u8, from: Range<usize>) {
        self.bytes.push(byte);
        self.sources.push(self.input.source_of(from).unwrap_or_default());
    }

    /// Returns the number of bytes copied.
    fn copy(&mut self, range: Range<usize>) -> usize {
        self.bytes.extend(&self.input.text.as_bytes()[range.clone()]);
        self.sources.extend_from_slice(&self.input.sources[range.clone()]);
        range.len()
    }

    /// Each byte that is not UTF-8 becomes one `?`, so that the positions stay.
    fn finish(self) -> Reading {
        let mut text = String::with_capacity(self.bytes.len());
        for chunk in self.bytes.utf8_chunks() {
            text.push_str(chunk.valid());
            text.extend(chunk.invalid().iter().map(|_| '?'));
        }
        Reading { text, sources: self.sources }
    }
}

/// The positions and values of the base64 digits from `start` on, in either alphabet.
fn base64_run(bytes: &[u8], start: usize) -> Vec<(usize, u8)> {
    let (mut digits, mut line_len) = (Vec::<(usize, u8)>::new(), 0);
    for (position, byte) in bytes.iter().enumerate().skip(start) {
        let value = match byte {
            b'A'..=b'Z' => byte - b'A',
            b'a'..=b'z' => byte - b'a' + 26,
            b'0'..=b'9' => byte - b'0' + 52,
            b'+' | b'-' => 62,
            b'/' | b'_' => 63,
            _ if byte.is_ascii_whitespace() && line_len >= MIN_WRAPPED_LEN => continue,
            _ => break,
        };
        let is_new_line = digits.last().is_some_and(|(last, _)| last + 1 < position);
        line_len = if is_new_line { 1 } else { line_len + 1 };
        digits.push((position, value));
    }
    digits
}

/// The escapes of Go, JSON, YAML, Python and Rust.
fn backslash(text: &str) -> Option<(usize, Vec<u8>)> {
    let rest = text.strip_prefix('\\')?;
    let code = |digits: usize| Some((2 + digits, char::from_u32(hex(rest.get(1..=digits)?)?)?));
    let (length, character) = match rest.chars().next()? {
        'u' if rest.starts_with("u{") => {
            let digits = rest[2..].bytes().take_while(u8::is_ascii_hexdigit).count();
            let braced = rest.get(2..3 + digits)?.strip_suffix('}')?;
            (4 + digits, char::from_u32(hex(braced)?)?)
        }
        'u' => code(4).or_else(|| Some((12, surrogate_pair(text)?)))?,
        'U' => code(8)?,
        'x' => code(2)?,
        // YAML continues a quoted line after a backslash.
        '\n' => return Some((text.len() - rest.trim_start().len(), Vec::new())),
        letter => (2, escaped_letter(letter)?),
    };
    Some((length, character.to_string().into_bytes()))
}

fn escaped_letter(letter: char) -> Option<char> {
    Some(match letter {
        '0' => '\0',
        'a' => '\x07',
        'b' => '\x08',
        'e' => '\x1b',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\x0b',
        'N' => '\u{85}',
        '_' => '\u{a0}',
        'L' => '\u{2028}',
        'P' => '\u{2029}',
        _ if letter == ' ' || letter.is_ascii_punctuation() => letter,
        _ => return None,
    })
}

fn surrogate_pair(text: &str) -> Option<char> {
    let unit = |start: usize| u16::try_from(hex(text.get(start..start + 6)?.strip_prefix("\\u")?)?).ok();
    char::decode_utf16([unit(0)?, unit(6)?]).next()?.ok()
}

fn percent(text: &str) -> Option<(usize, Vec<u8>)> {
    Some((3, vec![u8::try_from(hex(text.strip_prefix('%')?.get(..2)?)?).ok()?]))
}

/// YAML's escape within single quotes.
fn doubled_quote(text: &str) -> Option<(usize, Vec<u8>)> {
    text.starts_with("''").then(|| (2, vec![b'\'']))
}

fn html_entity(text: &str) -> Option<(usize, Vec<u8>)> {
    let rest = text.strip_prefix('&')?;
    let name = &rest[..rest.bytes().take(10).position(|byte| byte == b';')?];
    let character = match name {
        "amp" => '&',
        "lt" => '<',
        "gt" => '>',
        "quot" => '"',
        "apos" => '\'',
        _ => char::from_u32(
            name.strip_prefix("#x").map_or_else(|| name.strip_prefix('#')?.parse().ok(), hex)?,
        )?,
    };
    Some((name.len() + 2, character.to_string().into_bytes()))
}

/// One item of a `[]byte` as Go's `%#v` prints it: `0x61, `.
fn go_byte(text: &str) -> Option<(usize, Vec<u8>)> {
    let rest = text.strip_prefix("0x")?;
    let digits = rest.bytes().take(2).take_while(u8::is_ascii_hexdigit).count();
    let separator = if rest[digits..].starts_with(", ") { 2 } else { 0 };
    Some((2 + digits + separator, vec![u8::try_from(hex(&rest[..digits])?).ok()?]))
}

/// Reads a text as [`unfold`] would give it.
fn spacing(text: &str) -> Option<(usize, Vec<u8>)> {
    let rest = text.trim_start_matches(|it: char| it.is_whitespace() || is_unprintable(it));
    let run = &text[..text.len() - rest.len()];
    (!run.is_empty())
        .then(|| (run.len(), if run.contains(char::is_whitespace) { vec![b' '] } else { Vec::new() }))
}

fn hex(digits: &str) -> Option<u32> {
    if digits.starts_with('+') { None } else { u32::from_str_radix(digits, 16).ok() }
}
