//! Deserialises a tree into a Rust type. The type of each field decides whether a scalar is read as text.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeSeed, Deserializer, Error as _, IntoDeserializer, MapAccess, SeqAccess, Visitor};
use serde::forward_to_deserialize_any;
use serde_json::Value;

use crate::error::Error;
use crate::node::{MapEntry, NodeKind, YamlNode};
use crate::scalar::{Scalar, ScalarValue};

/// Implements methods that take only a visitor by calling another.
macro_rules! forward {
    ($($method:ident)+ => $target:ident) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.$target(visitor)
        }
    )+};
}

impl<'de> Deserializer<'de> for &YamlNode<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.kind {
            NodeKind::Scalar(scalar) => {
                // Integers are exempt: free-form fields hold manifests, and those hold modes like 0644.
                if matches!(scalar.resolved, ScalarValue::Float(_)) {
                    scalar.check_lossless()?;
                }
                visit_scalar(scalar, visitor)
            }
            NodeKind::List(items) => visit_list(items, visitor),
            NodeKind::Map(entries) => visitor.visit_map(EntryAccess::new(entries, map_key)),
        }
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.kind {
            NodeKind::Scalar(scalar) if !self.is_null() => visitor.visit_str(&scalar.text),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.kind {
            NodeKind::Scalar(scalar) => visit_scalar(scalar, visitor),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_null() { visit_list(&[], visitor) } else { self.deserialize_any(visitor) }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_null() {
            visitor.visit_map(EntryAccess::new(&[], map_key))
        } else {
            self.deserialize_any(visitor)
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match &self.kind {
            NodeKind::Map(entries) => visitor.visit_map(EntryAccess::fields(entries)?),
            _ if self.is_null() => self.deserialize_map(visitor),
            // A derived visitor would take a list as the fields in order.
            _ => Err(Error::new("expected a map of `key: value` lines")),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match &self.kind {
            NodeKind::Scalar(scalar) => visitor.visit_enum(scalar.text.as_ref().into_deserializer()),
            NodeKind::Map(entries) if entries.len() == 1 => {
                visitor.visit_enum(MapAccessDeserializer::new(EntryAccess::fields(entries)?))
            }
            _ => Err(Error::new(format!("expected exactly one of `{}`", variants.join("`, `")))),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward!(deserialize_string deserialize_char deserialize_identifier => deserialize_str);
    forward!(deserialize_f32 deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 => deserialize_f64);
    forward!(deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 => deserialize_f64);
    forward_to_deserialize_any!(bool i128 u128 bytes byte_buf unit unit_struct tuple tuple_struct);
}

fn visit_scalar<'de, V: Visitor<'de>>(scalar: &Scalar<'_>, visitor: V) -> Result<V::Value, Error> {
    match (scalar.to_json()?, scalar.resolved) {
        (Value::Bool(value), _) => visitor.visit_bool(value),
        (Value::String(text), _) => visitor.visit_string(text),
        (json, _) if let Some(value) = json.as_u64() => visitor.visit_u64(value),
        (json, _) if let Some(value) = json.as_i64() => visitor.visit_i64(value),
        (_, ScalarValue::Float(value)) => visitor.visit_f64(value),
        _ => visitor.visit_unit(),
    }
}

fn visit_list<'de, V: Visitor<'de>>(items: &[YamlNode<'_>], visitor: V) -> Result<V::Value, Error> {
    let mut access = ItemAccess { items, next: 0 };
    let value = visitor.visit_seq(&mut access)?;
    if access.next < items.len() {
        return Err(Error::custom(format_args!("expected {} items, found {}", access.next, items.len())));
    }
    Ok(value)
}

struct ItemAccess<'n, 'a> {
    items: &'n [YamlNode<'a>],
    next: usize,
}

impl<'de> SeqAccess<'de> for ItemAccess<'_, '_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let index = self.next;
        let Some(item) = self.items.get(index) else { return Ok(None) };
        self.next += 1;
        seed.deserialize(item).map(Some).map_err(|error| error.at(item.line).under_index(index))
    }
}

/// Converts a key as kubectl does, except that a decimal such as `1.10` keeps its text.
fn map_key<'n>(key: &'n Scalar<'_>) -> Cow<'n, str> {
    if matches!(key.resolved, ScalarValue::Float(_)) { Cow::Borrowed(&key.text) } else { key.to_key() }
}

struct EntryAccess<'n, 'a> {
    /// The entries not yet visited, in the file's order, without those that a later key overrides.
    remaining: std::vec::IntoIter<(Cow<'n, str>, &'n MapEntry<'a>)>,
    current: Option<&'n MapEntry<'a>>,
}

impl<'n, 'a> EntryAccess<'n, 'a> {
    fn new(entries: &'n [MapEntry<'a>], name: impl Fn(&'n Scalar<'a>) -> Cow<'n, str>) -> Self {
        let last: BTreeMap<_, _> =
            entries.iter().zip(0..).map(|(entry, index)| (name(&entry.key), index)).collect();
        let mut kept: Vec<(_, usize)> = last.into_iter().collect();
        kept.sort_by_key(|(_, index)| *index);
        let kept: Vec<_> = kept.into_iter().map(|(name, index)| (name, &entries[index])).collect();
        Self { remaining: kept.into_iter(), current: None }
    }

    /// Refuses a repeated field, which would silently drop a check or a restriction.
    fn fields(entries: &'n [MapEntry<'a>]) -> Result<Self, Error> {
        let mut lines = BTreeMap::new();
        for MapEntry { line, key, .. } in entries.iter().filter(|entry| !entry.merged) {
            if let Some(first) = lines.insert(&key.text, line) {
                let error = Error::new(format!("it is already set on line {first}; keep one of the two"));
                return Err(error.at(*line).under_key(&key.text));
            }
        }
        Ok(Self::new(entries, |key| Cow::Borrowed(&key.text)))
    }
}

impl<'de> MapAccess<'de> for EntryAccess<'_, '_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        let Some((name, entry)) = self.remaining.next() else { return Ok(None) };
        self.current = Some(entry);
        let key = YamlNode { line: entry.line, kind: NodeKind::Scalar(Scalar::quoted(name)) };
        seed.deserialize(&key).map(Some).map_err(|error| error.at(entry.line).under_key(&entry.key.text))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let entry = self.current.take().ok_or_else(|| Error::new("expected a key"))?;
        seed.deserialize(&entry.value).map_err(|error| error.at(entry.line).under_key(&entry.key.text))
    }
}
