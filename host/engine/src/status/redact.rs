//! Masks secret values in messages. Plugins and API servers may quote their input in an error.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::k8s::Object;
use crate::text::is_unprintable;

/// Shorter values are not masked. They occur in ordinary text by chance, and masking them there would reveal
/// them.
const MIN_SECRET_LEN: usize = 5;
const MASK: &str = "***";
/// Limits the size of the status, however long a message from a plugin or a webhook is.
const MAX_MESSAGE_LEN: usize = 2048;

/// The secret values that one reconcile has handled.
#[derive(Default)]
pub(crate) struct Redactor(BTreeSet<String>);

impl Redactor {
    pub(crate) fn add(&mut self, secret: &str) {
        // Add each line separately too, because a message may have trimmed, joined or indented the lines.
        for part in secret.lines().map(str::trim).chain([secret]).filter(|it| it.len() >= MIN_SECRET_LEN) {
            self.0.insert(part.to_owned());
            // Messages often quote a value, which escapes it.
            self.0.insert(part.escape_debug().to_string());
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

    /// The values added so far.
    pub(crate) fn secrets(&self) -> &BTreeSet<String> {
        &self.0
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
        match value {
            Value::String(text) => {
                for secret in self.secrets_in(text) {
                    if !seen.contains(&secret) {
                        seen.push(secret);
                    }
                    let number = seen.iter().take_while(|other| **other != secret).count() + 1;
                    *text = text.replace(secret, &format!("{MASK}{number}"));
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_texts(item, seen)),
            Value::Object(map) => map.values_mut().for_each(|value| self.mask_texts(value, seen)),
            _ => {}
        }
    }

    /// The secrets that occur in `text`. The longest comes first, because one secret may contain another.
    fn secrets_in(&self, text: &str) -> Vec<&str> {
        let mut found: Vec<_> =
            self.0.iter().map(String::as_str).filter(|secret| text.contains(secret)).collect();
        found.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        found
    }

    /// Makes `message` safe to show: masks secrets, removes control characters, and limits its length.
    pub(crate) fn clean(&self, message: &mut String) {
        for secret in self.secrets_in(message) {
            *message = message.replace(secret, MASK);
        }
        message.retain(|character| character == '\n' || !is_unprintable(character));
        if message.len() > MAX_MESSAGE_LEN {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_LEN - '…'.len_utf8()));
            message.push('…');
        }
    }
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
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    fn cleaned(redactor: &Redactor, message: &str) -> String {
        let mut message = message.to_owned();
        redactor.clean(&mut message);
        message
    }

    #[test]
    fn a_secret_is_masked_encoded_decoded_and_quoted() {
        let mut redactor = Redactor::default();
        redactor.add_secrets(&[object("v1/Secret/s", json!({"data": {"password": "aHVudGVyMg=="}}))]);
        redactor.add_values(&json!({"nested": ["say \"friend\""]}));
        assert_eq!(cleaned(&redactor, r#"hunter2, aHVudGVyMg==, "say \"friend\"""#), r#"***, ***, "***""#);
    }

    #[test]
    fn a_masked_pair_shows_which_secrets_changed() {
        let mut redactor = Redactor::default();
        redactor.add_values(&json!(["old password", "new password"]));
        let mut before = json!({"kind": "Secret", "data": {"a": "x", "b": "y"}, "note": "old password"});
        let mut after = json!({"kind": "Secret", "data": {"a": "x", "b": "z"}, "note": "new password"});
        redactor.mask_pair(&mut before, &mut after);
        assert_eq!(
            before,
            json!({"kind": "Secret", "data": {"a": "***", "b": "*** (before)"}, "note": "***1"})
        );
        assert_eq!(
            after,
            json!({"kind": "Secret", "data": {"a": "***", "b": "*** (after)"}, "note": "***2"})
        );
    }

    #[test]
    fn a_message_is_bounded_and_has_no_control_characters() {
        let redactor = Redactor::default();
        assert_eq!(cleaned(&redactor, "a\u{1b}[2J\nb"), "a[2J\nb");
        assert!(cleaned(&redactor, &"é".repeat(5000)).len() <= MAX_MESSAGE_LEN);
    }

    #[test]
    fn a_secret_of_several_lines_is_masked_however_they_are_joined() {
        let mut redactor = Redactor::default();
        redactor.add_values(&json!(["hunter2\n", "first line\r\n  second line\n"]));
        assert_eq!(cleaned(&redactor, "hunter2; first line second line"), "***; *** ***");
    }
}
