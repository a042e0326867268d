//! Paths to fields: `spec.ports[0].port`, `spec.containers[name=app].image`.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use crate::schema::suggestion;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct FieldPath {
    text: String,
    parts: Vec<PathSegment>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum PathSegment {
    Key(String),
    Index(usize),
    /// The first item whose field has this value.
    Where(String, String),
}

impl TryFrom<String> for FieldPath {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parts =
            parse(&text).ok_or("write a path like spec.ports[0].port or spec.containers[name=app].image")?;
        Ok(Self { text, parts })
    }
}

fn parse(mut rest: &str) -> Option<Vec<PathSegment>> {
    let mut parts = Vec::new();
    loop {
        let key;
        (key, rest) = rest.split_at(rest.find(['.', '[', ']']).unwrap_or(rest.len()));
        parts.push(PathSegment::Key(Some(key).filter(|key| !key.is_empty())?.into()));
        while let Some(opened) = rest.strip_prefix('[') {
            let selector;
            (selector, rest) = opened.split_once(']')?;
            parts.push(match selector.split_once('=') {
                Some((key, value)) => PathSegment::Where(key.into(), value.into()),
                None => PathSegment::Index(selector.parse().ok()?),
            });
        }
        if rest.is_empty() {
            return Some(parts);
        }
        rest = rest.strip_prefix('.')?;
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl FieldPath {
    pub(super) fn starts_with(&self, key: &str) -> bool {
        matches!(self.parts.first(), Some(PathSegment::Key(first)) if first == key)
    }

    /// The value at the path, or a message about the first segment that `root` lacks.
    pub(super) fn get<'a>(&self, root: &'a Value) -> Result<&'a Value, String> {
        self.parts.iter().try_fold(root, |parent, part| match part {
            PathSegment::Key(key) => parent.get(key).ok_or_else(|| no_key(parent, key)),
            _ => Ok(&parent[part.position(parent)?]),
        })
    }

    /// Merges `value` in at the path, and creates missing maps on the way. Null removes the field or the
    /// item.
    pub(super) fn set(&self, root: &mut Value, value: &Value) -> Result<(), String> {
        let mut slot = root;
        for (part, remaining) in self.parts.iter().zip((0..self.parts.len()).rev()) {
            let removes = remaining == 0 && value.is_null();
            if slot.is_null() {
                *slot = Value::Object(Default::default());
            }
            let position = part.position(slot);
            slot = match (part, slot) {
                (PathSegment::Key(key), Value::Object(map)) if removes => {
                    map.remove(key);
                    return Ok(());
                }
                (PathSegment::Key(key), Value::Object(map)) => map.entry(key).or_insert(Value::Null),
                (PathSegment::Key(key), other) => return Err(no_key(other, key)),
                (_, Value::Array(items)) if removes => {
                    items.remove(position?);
                    return Ok(());
                }
                (_, list) => &mut list[position?],
            };
        }
        json_patch::merge(slot, value);
        Ok(())
    }
}

impl PathSegment {
    fn position(&self, list: &Value) -> Result<usize, String> {
        match (self, list.as_array()) {
            (Self::Index(index), Some(items)) if *index < items.len() => Ok(*index),
            (Self::Index(index), Some(items)) => {
                Err(format!("there is no item {index} in a list of {}", items.len()))
            }
            (Self::Where(key, wanted), Some(items)) => {
                let parsed = wanted.parse::<Value>().ok();
                let fits = |item: &Value| item[key] == **wanted || parsed.as_ref() == Some(&item[key]);
                items.iter().position(fits).ok_or_else(|| format!("no item has {key}={wanted}"))
            }
            _ => Err("what comes before the brackets is not a list".into()),
        }
    }
}

fn no_key(parent: &Value, key: &str) -> String {
    let hint = match parent {
        Value::Array(_) => format!(" in a list; pick an item, as in [0].{key}"),
        Value::Object(map) => match map.keys().find(|other| other.starts_with(&format!("{key}."))) {
            Some(dotted) => format!("; write a key with dots in a map of its own: {{{dotted}: ...}}"),
            None => suggestion(key, map.keys()),
        },
        _ => String::new(),
    };
    format!("there is no field `{key}`{hint}")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn path(text: &str) -> FieldPath {
        FieldPath::try_from(text.to_string()).unwrap()
    }

    #[test]
    fn items_are_picked_by_position_or_by_a_field() {
        let root = json!({"ports": [{"name": "a.b", "port": 1}, {"name": "c", "port": 443}]});
        assert_eq!(path("ports[1].name").get(&root), Ok(&json!("c")));
        assert_eq!(path("ports[name=a.b].port").get(&root), Ok(&json!(1)));
        assert_eq!(path("ports[port=443].name").get(&root), Ok(&json!("c")));
        assert_eq!(path("ports[2]").get(&root).unwrap_err(), "there is no item 2 in a list of 2");
    }

    #[test]
    fn malformed_paths_are_refused() {
        for text in ["", "a.", ".a", "a..b", "a[", "a[x]", "a]", "a[0]b", "[0]"] {
            assert!(FieldPath::try_from(text.to_string()).is_err(), "{text}");
        }
    }

    #[test]
    fn setting_makes_maps_merges_and_removes() {
        let mut root = json!({"list": [1, 2], "map": {"a": 1, "b": 2}});
        for (text, value) in
            [("x.y", json!(1)), ("list[0]", json!(null)), ("map", json!({"c": 3})), ("map.a", json!(null))]
        {
            path(text).set(&mut root, &value).unwrap();
        }
        assert_eq!(root, json!({"list": [2], "map": {"b": 2, "c": 3}, "x": {"y": 1}}));
        assert!(path("list.name").set(&mut root, &json!(1)).unwrap_err().contains("pick an item"));
    }

    #[test]
    fn a_dotted_key_in_a_path_is_explained() {
        let root = json!({"labels": {"app.kubernetes.io/name": "web"}});
        assert!(path("labels.app.kubernetes.io/name").get(&root).unwrap_err().contains("a map of its own"));
    }
}
