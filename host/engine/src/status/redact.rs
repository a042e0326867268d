//! Masks secret values in messages. Plugins and API servers may quote their input in an error.

mod decode;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::k8s::Object;
use crate::text::is_unprintable;

const MIN_SECRET_LEN: usize = Redactor::MIN_LEN;
const MASK: &str = "***";
/// Limits the size of the status, however long a message from a plugin or a webhook is.
const MAX_MESSAGE_LEN: usize = 2048;

/// How much of a message is searched. Masking shortens it, so this is more than is shown.
const MAX_SEARCHED_LEN: usize = 4 * MAX_MESSAGE_LEN;
/// The marks that stand where a message was cut.
const ELLIPSES: [&str; 2] = ["...", "…"];
/// The shortest piece of a secret that is masked beside a cut.
const MIN_PIECE_LEN: usize = 4;
/// The most that a cut can leave of one escaped character, such as `\\ud83d\\ude0`.
const MAX_ESCAPE_LEN: usize = 14;

/// The secret values that one reconcile has handled.
#[derive(Default)]
pub struct Redactor {
    secrets: BTreeSet<String>,
    /// What to search for: each secret, its lines, and the forms that its white space may take.
    patterns: BTreeSet<String>,
}

/// A part of a text that shows a secret, and the pattern that it matched.
type Match<'a> = (Range<usize>, &'a str);

impl Redactor {
    /// Shorter values are not masked. They occur in ordinary text by chance, and masking them there would reveal
    /// them.
    pub const MIN_LEN: usize = 5;

    /// Adds a secret, and each of its lines.
    pub fn add(&mut self, secret: &str) {
        if secret.len() < MIN_SECRET_LEN || !self.secrets.insert(secret.to_owned()) {
            return;
        }
        // Add each line separately too, because a message may have trimmed, joined or indented the lines.
        for part in secret.lines().map(str::trim).chain([secret]) {
            let mut forms = vec![part.to_owned()];
            if part.contains(|it: char| it.is_whitespace() || is_unprintable(it)) {
                forms.push(decode::unfold(part));
                forms.push(decode::unfold(&part.replace(is_unprintable, " ")));
                // As in the query of a URL.
                forms.push(part.replace(' ', "+"));
            }
            self.patterns.extend(forms.into_iter().filter(|form| form.len() >= MIN_SECRET_LEN));
        }
    }

    /// Adds every string and number in `values`.
    pub(crate) fn add_values(&mut self, values: &Value) {
        match values {
            Value::String(text) => self.add(text),
            Value::Number(number) => self.add(&number.to_string()),
            Value::Array(items) => items.iter().for_each(|item| self.add_values(item)),
            Value::Object(map) => map.values().for_each(|value| self.add_values(value)),
            Value::Null | Value::Bool(_) => {}
        }
    }

    /// Adds the content of those objects that are Secrets.
    pub(crate) fn add_secrets<'a>(&mut self, objects: impl IntoIterator<Item = &'a Object>) {
        for secret in objects.into_iter().filter(|object| object.is("", "Secret")) {
            self.add_values(secret.at("/stringData"));
            self.add_values(secret.at("/data"));
            let encoded = secret.at("/data").as_object().into_iter().flat_map(|data| data.values());
            for bytes in encoded.filter_map(|value| BASE64_STANDARD.decode(value.as_str()?).ok()) {
                self.add(&String::from_utf8_lossy(&bytes));
            }
        }
    }

    /// The values added so far, as they were given.
    pub(crate) fn secrets(&self) -> &BTreeSet<String> {
        &self.secrets
    }

    /// Masks the secrets in two versions of one object, in a way that lets a diff still show which changed.
    pub(crate) fn mask_pair(&self, before: &mut Value, after: &mut Value) {
        let is_secret = [&*before, &*after].iter().any(|object| object["kind"] == "Secret");
        if is_secret {
            mask_secret_data(before, after);
        }
        let mut seen = Vec::new();
        self.mask_texts(before, &mut seen);
        self.mask_texts(after, &mut seen);
    }

    /// Replaces each secret in `value` by the mask and its position in `seen`. The number distinguishes
    /// different secrets without revealing anything about them.
    fn mask_texts<'a>(&'a self, value: &mut Value, seen: &mut Vec<&'a str>) {
        let text = match value {
            Value::String(text) => text.clone(),
            Value::Number(number) => number.to_string(),
            Value::Array(items) => return items.iter_mut().for_each(|item| self.mask_texts(item, seen)),
            Value::Object(map) => return map.values_mut().for_each(|value| self.mask_texts(value, seen)),
            Value::Null | Value::Bool(_) => return,
        };
        let matches = self.search(&text, whole_matches);
        if !matches.is_empty() {
            let numbered = |secret| {
                if !seen.contains(&secret) {
                    seen.push(secret);
                }
                format!("{MASK}{}", seen.iter().take_while(|other| **other != secret).count() + 1)
            };
            *value = replace(&text, matches, numbered).into();
        }
    }

    /// Where `find` finds a pattern in any reading of `text`.
    fn search(&self, text: &str, find: impl Fn(&str, &str) -> Vec<Range<usize>>) -> Vec<Match<'_>> {
        let mut matches = Vec::new();
        if self.patterns.is_empty() || text.len() < MIN_SECRET_LEN {
            return matches;
        }
        for reading in decode::readings(text) {
            for pattern in &self.patterns {
                let sources = find(&reading.text, pattern).into_iter().filter_map(|it| reading.source_of(it));
                matches.extend(sources.map(|source| (source, pattern.as_str())));
            }
        }
        matches
    }

    /// Replaces each part of `text` that shows a secret in any encoding. `stand_in` is given what was found: the
    /// secret, or one of its lines.
    pub fn substitute(&self, text: &str, stand_in: impl FnMut(&str) -> String) -> String {
        let find =
            |text: &str, pattern: &str| [whole_matches(text, pattern), cut_matches(text, pattern)].concat();
        replace(text, self.search(text, find), stand_in)
    }

    /// Makes `message` safe to show: masks secrets, removes control characters, and limits its length.
    pub(crate) fn clean(&self, message: &mut String) {
        cut(message, MAX_SEARCHED_LEN);
        *message = self.substitute(message, |_| MASK.into());
        message.retain(|character| character == '\n' || !is_unprintable(character));
        cut(message, MAX_MESSAGE_LEN);
    }
}

fn cut(message: &mut String, limit: usize) {
    if message.len() > limit {
        message.truncate(message.floor_char_boundary(limit - '…'.len_utf8()));
        message.push('…');
    }
}

fn whole_matches(text: &str, pattern: &str) -> Vec<Range<usize>> {
    if !text.contains(pattern) {
        return Vec::new();
    }
    text.match_indices(pattern).map(|(start, _)| start..start + pattern.len()).collect()
}

/// The start of `pattern` before an ellipsis, and its end after one. Plugins, health rules and API servers
/// cut their messages before Davit can mask them, sometimes within an escape.
fn cut_matches(text: &str, pattern: &str) -> Vec<Range<usize>> {
    let (bytes, pattern) = (text.as_bytes(), pattern.as_bytes());
    let mut matches = Vec::new();
    for (mark, ellipsis) in
        ELLIPSES.iter().filter(|it| text.contains(**it)).flat_map(|it| text.match_indices(it))
    {
        // A cut escape is left undecoded, and a cut character decodes as question marks.
        let is_stub = |end: &usize| *end == mark || b"\\%&?".contains(&bytes[*end]);
        for end in (mark.saturating_sub(MAX_ESCAPE_LEN)..=mark).filter(is_stub) {
            let longest = (MIN_PIECE_LEN..=pattern.len().min(end))
                .rfind(|len| bytes[..end].ends_with(&pattern[..*len]));
            matches.extend(longest.map(|len| end - len..mark));
        }
        let after = mark + ellipsis.len();
        let stub = bytes[after..].iter().take(MAX_ESCAPE_LEN).take_while(|byte| **byte != b' ').count();
        for start in after..=after + stub {
            let rest = &bytes[start..];
            let shortest = if start == after { MIN_PIECE_LEN } else { MIN_SECRET_LEN };
            let longest =
                (shortest..=pattern.len().min(rest.len())).rfind(|len| pattern.ends_with(&rest[..*len]));
            matches.extend(longest.map(|len| after..start + len));
        }
    }
    matches
}

/// Replaces the matches in `text`. Those that overlap get one mask, because one secret may contain another.
fn replace<'a>(text: &str, mut matches: Vec<Match<'a>>, mut mask: impl FnMut(&'a str) -> String) -> String {
    matches.sort_by_key(|(range, _)| (range.start, Reverse(range.end)));
    let (mut masked, mut done) = (String::new(), 0);
    for (range, pattern) in matches {
        let start = text.floor_char_boundary(range.start);
        if start >= done {
            masked.push_str(&text[done..start]);
            masked.push_str(&mask(pattern));
        }
        done = done.max(text.ceil_char_boundary(range.end));
    }
    masked + &text[done..]
}

/// Masks every value in two versions of a Secret. A value that changed gets a different mask in each.
fn mask_secret_data(before: &mut Value, after: &mut Value) {
    for field in ["data", "stringData"] {
        let keys = [&*before, &*after].map(|object| object[field].as_object().cloned().unwrap_or_default());
        for key in keys.iter().flat_map(|map| map.keys()) {
            let changed = keys[0].get(key).zip(keys[1].get(key)).is_some_and(|(old, new)| old != new);
            for (object, label) in [(&mut *before, "*** (before)"), (&mut *after, "*** (after)")] {
                if let Some(value) = object.get_mut(field).and_then(|map| map.get_mut(key)) {
                    *value = if changed { label } else { MASK }.into();
                }
            }
        }
    }
}

#[cfg(test)]
mod tests;
