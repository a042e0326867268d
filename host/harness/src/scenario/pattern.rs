//! Compares a value with what a scenario expects of it.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::schema::suggestion;

const MATCHERS: [&str; 4] = ["$contains", "$remember", "$same", "$differs"];

/// One place where a value is not as expected.
pub(super) struct Mismatch {
    /// The path from the root of the expected value to the mismatch, as keys and list indexes.
    pub(super) below: Vec<String>,
    pub(super) expected: Value,
    pub(super) found: Value,
}

/// Compares values, and keeps those that `$remember` stored, by label.
#[derive(Default)]
pub(super) struct ValueMatcher(BTreeMap<String, Value>);

impl ValueMatcher {
    pub(super) fn compare(&mut self, expected: &Value, found: &Value) -> Vec<Mismatch> {
        let label = |label: &Value| label.as_str().unwrap_or_default().to_string();
        let matches = match (as_matcher(expected), expected, found) {
            (Some(("$contains", Value::String(part))), _, Value::String(text)) => text.contains(part),
            (Some(("$contains", wanted)), _, Value::Array(items)) => {
                items.iter().any(|item| self.compare(wanted, item).is_empty())
            }
            (Some(_), _, Value::Null) => false,
            (Some(("$remember", name)), ..) => {
                self.0.insert(label(name), found.clone());
                true
            }
            (Some(("$same", name)), ..) => self.0.get(&label(name)) == Some(found),
            (Some(("$differs", name)), ..) => self.0.get(&label(name)).is_some_and(|old| old != found),
            (Some(_), ..) => false,
            (None, Value::Object(fields), Value::Object(_)) => {
                return self
                    .compare_parts(fields.iter().map(|(key, field)| (key.clone(), field, &found[key])));
            }
            (None, Value::Array(wanted), Value::Array(items)) if wanted.len() == items.len() => {
                let pairs = wanted.iter().zip(items).enumerate();
                return self
                    .compare_parts(pairs.map(|(index, (wanted, item))| (index.to_string(), wanted, item)));
            }
            (None, ..) => expected == found,
        };
        let mismatch = || Mismatch { below: Vec::new(), expected: expected.clone(), found: found.clone() };
        (!matches).then(mismatch).into_iter().collect()
    }

    fn compare_parts<'a>(
        &mut self,
        parts: impl Iterator<Item = (String, &'a Value, &'a Value)>,
    ) -> Vec<Mismatch> {
        let mut all = Vec::new();
        for (key, expected, found) in parts {
            for mut mismatch in self.compare(expected, found) {
                mismatch.below.insert(0, key.clone());
                all.push(mismatch);
            }
        }
        all
    }
}

fn as_matcher(value: &Value) -> Option<(&str, &Value)> {
    let (key, argument) = value.as_object().filter(|map| map.len() == 1)?.iter().next()?;
    MATCHERS.contains(&key.as_str()).then_some((key, argument))
}

/// Refuses a misspelt matcher, and a label that is not in `remembered`. Adds the label of each `$remember` to
/// that list.
pub(super) fn check(expected: &Value, remembered: &mut Vec<String>) -> Result<(), String> {
    match (as_matcher(expected), expected) {
        (Some(("$contains", wanted)), _) => check(wanted, remembered)?,
        (Some(("$remember", Value::String(label))), _) => remembered.push(label.clone()),
        (Some((_, Value::String(label))), _) if remembered.contains(label) => {}
        (Some((_, Value::String(label))), _) => {
            return Err(format!("no earlier step has `$remember: {label}`{}", suggestion(label, remembered)));
        }
        (Some((matcher, _)), _) => {
            return Err(format!("`{matcher}` takes a label, such as `{matcher}: first`"));
        }
        (None, Value::Object(fields)) => {
            for (key, field) in fields {
                let hint = suggestion(key, MATCHERS);
                if key.starts_with('$') && (MATCHERS.contains(&key.as_str()) || !hint.is_empty()) {
                    return Err(format!(
                        "a matcher is one of {}, alone in its map{hint}",
                        MATCHERS.join(", ")
                    ));
                }
                check(field, remembered)?;
            }
        }
        (None, Value::Array(items)) => items.iter().try_for_each(|item| check(item, remembered))?,
        (None, _) => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn mismatched_paths(expected: Value, found: Value) -> Vec<String> {
        ValueMatcher::default()
            .compare(&expected, &found)
            .iter()
            .map(|mismatch| mismatch.below.join("/"))
            .collect()
    }

    #[test]
    fn maps_may_have_more_keys_but_lists_no_more_items() {
        let found = json!({"a": 1, "b": [{"c": 1, "d": 2}], "e": [1, 2]});
        assert_eq!(mismatched_paths(json!({"b": [{"c": 1}], "z": null}), found.clone()), [""; 0]);
        assert_eq!(
            mismatched_paths(json!({"a": null, "b": [{"c": "1"}], "e": [1]}), found),
            ["a", "b/0/c", "e"]
        );
    }

    #[test]
    fn contains_looks_into_texts_and_lists() {
        let found = json!({"text": "web:v1", "list": [{"a": 1}, {"a": 2, "b": 3}]});
        assert_eq!(
            mismatched_paths(
                json!({"text": {"$contains": ":v1"}, "list": {"$contains": {"a": 2}}}),
                found.clone()
            ),
            [""; 0]
        );
        assert_eq!(
            mismatched_paths(json!({"text": {"$contains": ":v2"}, "list": {"$contains": {"a": 3}}}), found),
            ["list", "text"]
        );
    }

    #[test]
    fn a_missing_field_is_neither_remembered_nor_different() {
        let mut matcher = ValueMatcher::default();
        let mut holds = |expected: Value, found: Value| matcher.compare(&expected, &found).is_empty();
        assert!(!holds(json!({"$remember": "x"}), Value::Null));
        assert!(holds(json!({"$remember": "x"}), json!(1)));
        assert!(holds(json!({"$same": "x"}), json!(1)) && !holds(json!({"$same": "x"}), json!(2)));
        assert!(holds(json!({"$differs": "x"}), json!(2)) && !holds(json!({"$differs": "x"}), json!(1)));
        assert!(!holds(json!({"$differs": "x"}), Value::Null));
    }
}
