//! Reads YAML as kubectl does.
//!
//! Every function takes the bytes of a file: YAML or JSON, in UTF-8 or, after a byte-order mark, UTF-16. A
//! library parses the syntax. This crate decides what a scalar, a key or a merge means, because kubectl
//! follows no published YAML schema. Errors name keys but never values, which may be secret. `docs/yaml.md`
//! has the rules and the limits.

mod error;
mod load;
mod node;
mod scalar;
mod text;
mod typed;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub use self::error::Error;
use self::node::{NodeKind, NumberMode, YamlNode};
pub use self::text::MAX_BYTES;

/// Every document that is not empty.
pub fn documents(bytes: &[u8]) -> Result<Vec<Value>, Error> {
    load::documents(&text::decode(bytes)?)?.iter().map(|node| node.to_json(NumberMode::AsKubectl)).collect()
}

/// Every object in the documents, with lists replaced by their items.
pub fn manifests(bytes: &[u8]) -> Result<Vec<Value>, Error> {
    Ok(manifests_with_lines(bytes)?.into_iter().map(|(_, object)| object).collect())
}

/// Like [`manifests`], with the line on which each object starts.
pub fn manifests_with_lines(bytes: &[u8]) -> Result<Vec<(usize, Value)>, Error> {
    manifests_in(&text::decode(bytes)?)
}

/// Like [`manifests_with_lines`], for text. As with [`value_of_text`], a plugin then needs no decoder.
pub fn manifests_of_text(text: &str) -> Result<Vec<(usize, Value)>, Error> {
    manifests_in(&text::prepare(text)?)
}

fn manifests_in(text: &str) -> Result<Vec<(usize, Value)>, Error> {
    let mut objects = Vec::new();
    for document in load::documents(text)? {
        flatten(&document, &mut objects)?;
    }
    Ok(objects)
}

/// The only document; null if there is none. For an addon's values, use [`values`].
pub fn value(bytes: &[u8]) -> Result<Value, Error> {
    load::document(&text::decode(bytes)?)?.to_json(NumberMode::AsKubectl)
}

/// Like [`value`], for text. A plugin that calls only this is 160 kB smaller, since it needs no decoder.
pub fn value_of_text(text: &str) -> Result<Value, Error> {
    load::document(&text::prepare(text)?)?.to_json(NumberMode::AsKubectl)
}

/// Reads an addon's values, which must be one map. An empty file gives an empty map.
///
/// Values have no Rust type that says whether `1.10` or `0123` is meant as text, so a number that would be
/// written back with another spelling is refused.
pub fn values(bytes: &[u8]) -> Result<Map<String, Value>, Error> {
    let text = text::decode(bytes)?;
    values_in(&load::document(&text)?, NumberMode::Lossless)
}

/// Reads a chart's values as Helm does: a map for each document, and `1.10` as the number 1.1.
pub fn helm_values(bytes: &[u8]) -> Result<Vec<Map<String, Value>>, Error> {
    let text = text::decode(bytes)?;
    load::documents(&text)?.iter().map(|document| values_in(document, NumberMode::AsKubectl)).collect()
}

fn values_in(document: &YamlNode<'_>, numbers: NumberMode) -> Result<Map<String, Value>, Error> {
    match document.to_json(numbers)? {
        Value::Object(values) => Ok(values),
        Value::Null => Ok(Map::new()),
        _ => Err(Error::new("values must be a map of `key: value` lines").at(document.line)),
    }
}

/// The only document, as a `T`.
///
/// A string field gets a scalar's text, so `1.10` stays `"1.10"`. In a field that accepts any type, such as a
/// `Value`, that decimal is refused because it would become `1.1`. Null stands for an empty list, map or
/// struct, and a field may be set only once.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    let text = text::decode(bytes)?;
    let document = load::document(&text)?;
    T::deserialize(&document).map_err(|error| error.at(document.line))
}

/// The line, counted from 1, of the key or list item at a JSON pointer in the first document.
pub fn line_of(bytes: &[u8], json_pointer: &str) -> Option<usize> {
    let text = text::decode(bytes).ok()?;
    load::documents(&text).ok()?.first()?.line_of(json_pointer)
}

/// One document, without a leading `---`, that kubectl and this crate read back as the same value.
pub fn to_string(value: &impl Serialize) -> Result<String, Error> {
    serde_saphyr::to_string(value).map_err(|error| Error::new(error.to_string()))
}

fn flatten(node: &YamlNode<'_>, objects: &mut Vec<(usize, Value)>) -> Result<(), Error> {
    let item_kind = node.text_of("kind").and_then(|kind| kind.strip_suffix("List"));
    match (&node.kind, item_kind, node.get("items")) {
        (NodeKind::List(items), ..) => items.iter().try_for_each(|item| flatten(item, objects))?,
        (NodeKind::Map(_), Some(""), None) => {}
        (NodeKind::Map(_), Some(item_kind), Some(items)) => {
            let first = objects.len();
            flatten(items, objects)?;
            // The API server omits `kind` and `apiVersion` from the items of a typed list, such as a PodList.
            for (_, item) in objects[first..].iter_mut().filter(|(_, item)| item.get("kind").is_none()) {
                item["kind"] = item_kind.into();
                item["apiVersion"] = node.text_of("apiVersion").into();
            }
        }
        (NodeKind::Map(_), ..) => objects.push((node.line, node.to_json(NumberMode::AsKubectl)?)),
        _ if node.is_null() => {}
        _ => return Err(Error::new("expected an object with `apiVersion` and `kind`").at(node.line)),
    }
    Ok(())
}
