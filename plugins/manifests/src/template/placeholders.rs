//! Keeps values out of the text that is parsed as YAML.
//!
//! A template writes a numbered placeholder for any value but a number or a boolean, and the value replaces
//! it once the YAML is parsed. So no value can add a key or an object, and no text can change its type.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use minijinja::{Error, ErrorKind};
use serde_json::Value;

/// A noncharacter: valid in any YAML scalar, and reserved by Unicode for uses like this. A placeholder is a
/// number between two of them.
const MARK: char = '\u{fdd0}';

#[derive(Clone, Default)]
pub(super) struct Placeholders(Arc<Mutex<Vec<Value>>>);

pub(super) fn has_marks(text: &str) -> bool {
    text.contains(MARK)
}

/// Returns a string as it is, and anything else as JSON. Null is an error: it would give text such as the
/// image name `null/app`.
pub(super) fn text(value: &Value) -> Result<String, Error> {
    match value {
        Value::Null => Err(Error::new(ErrorKind::InvalidOperation, "a value used as text is null; set it")),
        Value::String(text) => Ok(text.clone()),
        other => Ok(other.to_string()),
    }
}

impl Placeholders {
    /// Stores `value`, and returns its placeholder.
    pub(super) fn insert(&self, value: Value) -> Result<String, Error> {
        // A value that was made from a macro's output contains placeholders itself.
        let value = self.fill(value)?;
        let mut values = self.values();
        values.push(value);
        Ok(format!("{MARK}{}{MARK}", values.len() - 1))
    }

    /// Replaces every placeholder. One that is a whole scalar becomes its value, of any type; one within
    /// other text becomes text.
    pub(super) fn fill(&self, value: Value) -> Result<Value, Error> {
        match value {
            Value::String(scalar) if has_marks(&scalar) => {
                let whole = scalar.strip_prefix(MARK).and_then(|rest| self.get(rest.strip_suffix(MARK)?));
                whole.map_or_else(|| self.fill_text(&scalar).map(Value::from), Ok)
            }
            Value::Array(items) => items.into_iter().map(|item| self.fill(item)).collect(),
            Value::Object(fields) => fields
                .into_iter()
                .map(|(key, field)| Ok((self.fill_text(&key)?, self.fill(field)?)))
                .collect(),
            other => Ok(other),
        }
    }

    pub(super) fn fill_text(&self, scalar: &str) -> Result<String, Error> {
        let part = |(position, part): (usize, &str)| {
            // Splitting at the marks puts the placeholders' numbers at the odd positions.
            let stored = if position % 2 == 1 { self.get(part) } else { None };
            stored.map_or_else(|| Ok(part.to_owned()), |value| text(&value))
        };
        scalar.split(MARK).enumerate().map(part).collect()
    }

    fn get(&self, number: &str) -> Option<Value> {
        self.values().get(number.parse::<usize>().ok()?).cloned()
    }

    fn values(&self) -> MutexGuard<'_, Vec<Value>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
