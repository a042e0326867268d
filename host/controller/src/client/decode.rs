//! Decodes responses so that one object that is nested too deeply does not fail a whole list or watch.

use std::cell::Cell;
use std::fmt;

use davit_engine::k8s::{Object, VersionId, parsed_size};
use davit_engine::ports::ClusterError;
use serde::de::{
    self, Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor,
};
use serde_json::Value;

use super::error::{ApiError, not_kubernetes};
use super::scope::QueryScope;

/// The API server stores JSON that is thousands of levels deep, but serde_json rejects a whole document at
/// 128.
const MAX_DEPTH: usize = 120;
/// What a cache takes for each object, beside its text.
pub(crate) const CACHE_ENTRY_BYTES: usize = 256;

/// JSON in which everything below [`MAX_DEPTH`] is replaced by null.
pub(crate) struct DepthLimitedJson {
    pub(crate) value: Value,
    is_complete: bool,
}

impl DepthLimitedJson {
    /// Sets `apiVersion` and `kind` from `scope`. List items lack them, and metadata-only objects have the
    /// wrong ones.
    pub(crate) fn into_object(mut self, scope: &QueryScope) -> Result<DecodedObject, ApiError> {
        let fields = self.value.as_object_mut().ok_or_else(not_kubernetes)?;
        fields.insert("apiVersion".into(), scope.query.api_version.as_str().into());
        fields.insert("kind".into(), scope.query.kind.as_str().into());
        let object = Object::try_from(self.value).map_err(|_| not_kubernetes())?;
        Ok(DecodedObject { object, is_complete: self.is_complete })
    }
}

/// An object from an API server. Its name and labels can be read even if it was truncated.
#[derive(Clone)]
pub(crate) struct DecodedObject {
    pub(crate) object: Object,
    pub(crate) is_complete: bool,
}

impl DecodedObject {
    /// The object, or an error if it was truncated.
    pub(crate) fn into_complete(self) -> Result<Object, ClusterError> {
        if self.is_complete {
            return Ok(self.object);
        }
        let target = self.object.reference();
        Err(ClusterError::Invalid(format!("{target} is nested over {MAX_DEPTH} levels deep; flatten it")))
    }

    /// See [`Object::to_metadata`]. It leaves out every field that could have been truncated.
    pub(crate) fn to_metadata(&self) -> Self {
        Self { object: self.object.to_metadata(), is_complete: true }
    }

    pub(crate) fn to_serialized(&self) -> SerializedObject {
        let json = serde_json::to_vec(&self.object).unwrap_or_default();
        SerializedObject {
            json: json.into(),
            version: self.object.version_id(),
            is_complete: self.is_complete,
        }
    }
}

/// An object as JSON text, which takes a fraction of the memory of the parsed form.
#[derive(Clone, PartialEq)]
pub(crate) struct SerializedObject {
    json: std::sync::Arc<[u8]>,
    pub(crate) version: Option<VersionId>,
    is_complete: bool,
}

impl SerializedObject {
    /// About how much memory it takes in a cache, with its key.
    pub(crate) fn cached_size(&self) -> usize {
        self.json.len() + CACHE_ENTRY_BYTES
    }

    /// About how much memory [`Self::to_object`] takes.
    pub(super) fn parsed_size(&self) -> usize {
        parsed_size(&self.json, 0)
    }

    pub(crate) fn has_uid(&self, uid: &str) -> bool {
        self.to_object().is_ok_and(|object| object.uid() == uid)
    }

    pub(crate) fn to_object(&self) -> Result<Object, ClusterError> {
        let object = serde_json::from_slice(&self.json).map_err(|_| not_kubernetes())?;
        DecodedObject { object, is_complete: self.is_complete }.into_complete()
    }
}

impl<'de> Deserialize<'de> for DepthLimitedJson {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let was_truncated = Cell::new(false);
        let value = DepthLimit { depth: 0, was_truncated: &was_truncated }.deserialize(deserializer)?;
        Ok(Self { value, is_complete: !was_truncated.get() })
    }
}

#[derive(Clone, Copy)]
struct DepthLimit<'a> {
    depth: usize,
    was_truncated: &'a Cell<bool>,
}

impl<'de> DeserializeSeed<'de> for DepthLimit<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.depth < MAX_DEPTH {
            return deserializer.deserialize_any(DepthLimit { depth: self.depth + 1, ..self });
        }
        self.was_truncated.set(true);
        // `IgnoredAny` does not recurse, so it has no depth limit.
        IgnoredAny::deserialize(deserializer).map(|_| Value::Null)
    }
}

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E: de::Error>(self, scalar: $type) -> Result<Value, E> {
            Ok(scalar.into())
        }
    )*};
}

impl<'de> Visitor<'de> for DepthLimit<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Value, A::Error> {
        let key = std::marker::PhantomData::<String>;
        std::iter::from_fn(|| fields.next_entry_seed(key, self).transpose()).collect()
    }
}

#[cfg(test)]
mod tests {
    use davit_engine::k8s::Query;

    use super::*;

    #[test]
    fn only_the_object_that_is_nested_too_deeply_fails_and_the_error_names_it() {
        let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
        let plain = r#"{"metadata": {"name": "b"}, "spec": [1, -1, 0.5, true, null, "\n"]}"#;
        let list = format!(r#"[{{"metadata": {{"name": "a"}}, "spec": {deep}}}, {plain}]"#);
        let scope = QueryScope::known(Query::all("v1", "Thing", ""), "things");

        let items: Vec<DepthLimitedJson> = serde_json::from_str(&list).unwrap();
        let read: Vec<_> = items
            .into_iter()
            .map(|item| item.into_object(&scope).unwrap().to_serialized().to_object())
            .collect();

        assert!(read[0].as_ref().unwrap_err().to_string().starts_with("Thing a is nested"));
        let expected: Value = serde_json::from_str(plain).unwrap();
        assert_eq!(read[1].as_ref().unwrap().at("/spec"), &expected["spec"]);
    }
}
