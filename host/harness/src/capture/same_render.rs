//! Tells a render that differs from a captured one only because of its stand-ins from one that a fix has changed.
//!
//! A checksum of a password, or a certificate, cannot come out as it was captured. If that counted as a change, the
//! replay would start an upgrade that the real Addon never had.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::stand_ins::varied;

/// The stand-ins of a capture in each encoding, each with its varied form.
pub(super) struct Tokens(Vec<(String, String)>);

impl Tokens {
    pub(super) fn new<'a>(stand_ins: impl Iterator<Item = &'a String>) -> Self {
        let forms = |text: &str| [text.to_owned(), BASE64_STANDARD.encode(text), hex::encode(text)];
        Self(stand_ins.flat_map(|it| forms(it).into_iter().zip(forms(&varied(it)))).collect())
    }

    /// Gives `value` other stand-ins.
    pub(super) fn vary(&self, value: &mut Value) {
        match value {
            Value::String(text) => {
                *text = self.0.iter().fold(std::mem::take(text), |text, (from, to)| text.replace(from, to));
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.vary(item)),
            Value::Object(map) => map.values_mut().for_each(|field| self.vary(field)),
            _ => {}
        }
    }

    fn found_in(&self, text: &str) -> Vec<&str> {
        self.0.iter().map(|(token, _)| token.as_str()).filter(|token| text.contains(token)).collect()
    }

    /// Gives `captured` each value of `fresh` that differs only by what follows from secrets.
    ///
    /// `other` is the same plugin's render with other stand-ins and another seed, or null if that is not known.
    pub(super) fn update(&self, captured: &mut Value, fresh: &Value, other: &Value) {
        let differs = captured != fresh;
        match (&mut *captured, fresh) {
            (Value::Object(map), Value::Object(_)) => {
                map.iter_mut().for_each(|(key, field)| self.update(field, &fresh[key], &other[key]));
            }
            (Value::Array(items), Value::Array(fresh)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    let namesake = fresh.iter().position(|it| name(it).is_some() && name(it) == name(item));
                    let index = namesake.unwrap_or(index);
                    self.update(item, fresh.get(index).unwrap_or(&Value::Null), &other[index]);
                }
            }
            (Value::String(_), Value::String(_)) | (Value::Number(_), Value::Number(_)) if differs => {
                let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
                let other = if other.is_null() { fresh } else { other };
                if self.explain(&text(captured), &text(fresh), &text(other)) {
                    captured.clone_from(fresh);
                }
            }
            _ => {}
        }
    }

    /// Words are compared, so that a fix still shows in a file that also has a password.
    fn explain(&self, captured: &str, fresh: &str, other: &str) -> bool {
        if self.0.iter().any(|(token, _)| token == captured) {
            return true;
        }
        let (old, new, other) = (words(captured), words(fresh), words(other));
        let changes = capture_diff_slices(Algorithm::Myers, &old, &new);
        changes.iter().filter(|change| change.tag() != DiffTag::Equal).all(|change| {
            let (old, new) = (&old[change.old_range()], &new[change.new_range()]);
            let in_new = self.found_in(&new.concat());
            let is_derived = in_new.is_empty() && new.iter().any(|word| !other.contains(word));
            is_derived || self.found_in(&old.concat()) != in_new
        })
    }
}

/// What tells an object, a container or a variable from the others in its list.
fn name(item: &Value) -> Option<[&Value; 4]> {
    let metadata = &item["metadata"];
    let name = if metadata.is_null() { &item["name"] } else { &metadata["name"] };
    let hook = &metadata["annotations"][davit_api::keys::HOOK];
    name.is_string().then_some([name, &item["kind"], &metadata["namespace"], hook])
}

/// The words of `text`, and each character between them.
fn words(text: &str) -> Vec<&str> {
    let is_separator = |c: char| c.is_whitespace() || "\"',:;@{}[]()<>&?".contains(c);
    let pieces = text.split_inclusive(is_separator).flat_map(|piece| {
        let word = piece.trim_end_matches(is_separator);
        [word, &piece[word.len()..]]
    });
    pieces.filter(|piece| !piece.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_follows_from_a_secret_is_taken_from_the_fresh_render() {
        let tokens = Tokens::new(["standin001".into(), "standin002".into()].iter());
        let is_taken = |captured: &str, fresh: &str, other: &str| {
            let mut value = json!([{"name": "a", "value": captured}]);
            let render = |value| json!([{"name": "new"}, {"name": "a", "value": value}]);
            tokens.update(&mut value, &render(fresh), &render(other));
            value[0]["value"] == fresh
        };
        assert!(is_taken("standin002", "anything at all", "anything at all"));
        assert!(is_taken("sum: standin002\nport: 1", "sum: 0af3\nport: 1", "sum: 0af3\nport: 1"));
        assert!(is_taken("short 1a2b", "short 3c4d", "short 5e6f"));
        assert!(!is_taken("sum: standin002\nport: 1", "sum: 0af3\nport: 2", "sum: 77e1\nport: 2"));
        assert!(!is_taken("db://a:standin001@old", "db://a:standin001@new", "db://a:standby001@new"));
        assert!(!is_taken("a:\nb: standin001", "a:\n  b: standin001", "a:\n  b: standby001"));
        assert!(!is_taken("web:1", "web:2", "web:2"));
    }
}
