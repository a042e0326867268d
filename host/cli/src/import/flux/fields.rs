//! A spec from which a conversion takes what it carries over, so that the rest can be named.

use davit_api::Interval;
use davit_engine::k8s::{Object, ObjectRef};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::import::conversion::Conversion;

/// A path is a JSON pointer into the spec, without the first slash.
pub(super) struct Fields {
    pub(super) owner: ObjectRef,
    spec: Value,
}

impl Fields {
    pub(super) fn of(object: &Object) -> Self {
        Self { owner: object.reference(), spec: object.at("/spec").clone() }
    }

    pub(super) fn peek(&self, path: &str) -> &Value {
        self.spec.pointer(&format!("/{path}")).unwrap_or(&Value::Null)
    }

    pub(super) fn has(&self, path: &str) -> bool {
        !self.peek(path).is_null()
    }

    pub(super) fn take(&mut self, path: &str) -> Value {
        self.spec.pointer_mut(&format!("/{path}")).map(Value::take).unwrap_or_default()
    }

    /// Takes the field only if it is a `T`.
    pub(super) fn parsed<T: DeserializeOwned>(&mut self, path: &str) -> Option<T> {
        T::deserialize(self.peek(path)).ok().inspect(|_| drop(self.take(path)))
    }

    /// None if it is empty.
    pub(super) fn text(&mut self, path: &str) -> Option<String> {
        self.parsed(path).filter(|text: &String| !text.is_empty())
    }

    pub(super) fn flag(&mut self, path: &str) -> bool {
        self.parsed(path).unwrap_or(false)
    }

    /// Takes a duration only if Davit can write it, which is in whole milliseconds.
    pub(super) fn interval(&mut self, path: &str) -> Option<Interval> {
        let interval: Interval = self.peek(path).as_str()?.parse().ok()?;
        interval.0.subsec_nanos().is_multiple_of(1_000_000).then(|| self.parsed(path))?
    }

    /// Takes the field if it is `value`, which is what Davit does too.
    pub(super) fn accept(&mut self, path: &str, value: impl Into<Value>) {
        if *self.peek(path) == value.into() {
            self.take(path);
        }
    }

    /// The paths of a list's items.
    pub(super) fn items(&self, path: &str) -> Vec<String> {
        (0..self.peek(path).as_array().map_or(0, Vec::len)).map(|index| format!("{path}/{index}")).collect()
    }

    /// Notes every field that has not been taken, even one that this version of Davit has never heard of.
    pub(super) fn name_the_rest(self, conversion: &mut Conversion) {
        let rest = paths(&self.spec, "spec");
        if !rest.is_empty() {
            conversion.note(format!(
                "These fields of {} are not carried over: {}.",
                self.owner,
                rest.join(", ")
            ));
        }
    }
}

fn paths(value: &Value, path: &str) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::Object(map) => {
            map.iter().flat_map(|(key, value)| paths(value, &format!("{path}.{key}"))).collect()
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .flat_map(|(index, item)| paths(item, &format!("{path}[{index}]")))
            .collect(),
        _ => vec![path.into()],
    }
}
