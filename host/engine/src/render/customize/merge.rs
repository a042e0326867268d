//! Strategic merge patches, with kustomize's order of list items.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use super::merge_keys::{is_built_in, merge_keys};
use crate::k8s::{Object, ObjectRef, group_of};

const DIRECTIVE: &str = "$patch";
/// The directives that kubectl has and kustomize lacks. Kustomize copies them into the object as fields.
const UNSUPPORTED: [&str; 3] = ["$retainKeys", "$deleteFromPrimitiveList", "$setElementOrder"];

/// None if the patch deletes the object. `current` names the object, with its namespace resolved.
pub(super) fn apply(object: Object, patch: &Value, current: &ObjectRef) -> Result<Option<Value>, String> {
    let identity = [
        ("apiVersion", &patch["apiVersion"], &current.api_version),
        ("kind", &patch["kind"], &current.kind),
        ("metadata.name", &patch["metadata"]["name"], &current.name),
        ("metadata.namespace", &patch["metadata"]["namespace"], &current.namespace),
    ];
    // Kustomize demands a kind and a name, and ignores them if there is a target, so they are often dummies.
    let may_have_dummies = !patch["kind"].is_null() && !patch["metadata"]["name"].is_null();
    let changed =
        identity.iter().find(|(_, given, actual)| !given.is_null() && given.as_str() != Some(actual));
    if let (Some((field, ..)), false) = (changed, may_have_dummies) {
        return Err(format!("a strategic merge patch cannot change {field}; use a JSON patch"));
    }

    let rendered = object.reference();
    let place =
        Place { api_version: current.api_version.clone(), kind: current.kind.clone(), ..Place::default() };
    let Some(mut merged) = merge(object.into(), patch, &place)? else { return Ok(None) };
    json_patch::merge(&mut merged, &json!({"metadata": {"namespace": null}}));
    json_patch::merge(&mut merged, Object::named(&rendered).json());
    Ok(Some(merged))
}

/// Where in an object a part of the patch applies. It is copied for every field, so names in it are cut short.
#[derive(Clone, Default)]
struct Place<'p> {
    /// Those of the object, or of a built-in one that a custom resource embeds.
    api_version: String,
    kind: String,
    /// The fields that lead here from there.
    fields: Vec<&'p str>,
    /// Such as `.spec.containers[name=web]`.
    shown: String,
}

impl<'p> Place<'p> {
    fn field(&self, name: &'p str) -> Self {
        let (fields, shown) = ([&self.fields[..], &[name]].concat(), format!("{}.{name:.253}", self.shown));
        Self { fields, shown, ..self.clone() }
    }

    /// The same place, as the root of `value` if that is an object within a custom resource.
    fn entering(&self, value: &Value) -> Self {
        match (value["apiVersion"].as_str(), value["kind"].as_str()) {
            (Some(api_version), Some(kind)) if !is_built_in(group_of(&self.api_version), &self.kind) => {
                Self {
                    api_version: format!("{api_version:.253}"),
                    kind: format!("{kind:.253}"),
                    fields: Vec::new(),
                    ..self.clone()
                }
            }
            _ => self.clone(),
        }
    }

    fn error(&self, cause: &str) -> String {
        format!("{} {cause}", self.shown.strip_prefix('.').unwrap_or("the patch"))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Directive {
    Merge,
    Replace,
    Delete,
}

fn directive(map: &Value, place: &Place) -> Result<Option<Directive>, String> {
    let parse = |value: &Value| match value.as_str() {
        Some("merge") => Ok(Directive::Merge),
        Some("replace") => Ok(Directive::Replace),
        Some("delete") => Ok(Directive::Delete),
        _ => Err(place.error("has a $patch that is none of merge, replace and delete")),
    };
    map.get(DIRECTIVE).map(parse).transpose()
}

/// `old` is null if the field is missing. None removes the field.
fn merge<'p>(old: Value, patch: &'p Value, place: &Place<'p>) -> Result<Option<Value>, String> {
    let is_for_list =
        |item: &&Value| item.as_object().is_some_and(|it| it.len() == 1 && it.contains_key(DIRECTIVE));
    let directive = match patch {
        Value::Null => Some(Directive::Delete),
        Value::Array(items) => directive(items.iter().find(is_for_list).unwrap_or(&Value::Null), place)?,
        _ => directive(patch, place)?,
    };
    let old = match directive {
        Some(Directive::Delete) => return Ok(None),
        Some(Directive::Replace) => Value::Null,
        Some(Directive::Merge) | None => old,
    };
    if !old.is_null() && shape(&old) != shape(patch) {
        let (old, new) = (shape(&old), shape(patch));
        return Err(
            place.error(&format!("is {old}, but the patch has {new}; to replace it, use a JSON patch"))
        );
    }
    Ok(Some(match patch {
        Value::Object(fields) => {
            let place = place.entering(if old.is_null() { patch } else { &old });
            merge_map(if let Value::Object(old) = old { old } else { Map::new() }, fields, &place)?.into()
        }
        Value::Array(items) => {
            let old = if let Value::Array(old) = old { old } else { Vec::new() };
            let items: Vec<_> = items.iter().filter(|item| !is_for_list(item)).collect();
            match merge_keys(group_of(&place.api_version), &place.kind, &place.fields) {
                Some([key, others @ ..]) => merge_by_key(old, &items, key, others.first().copied(), place)?,
                _ if items.iter().any(|item| item.get(DIRECTIVE).is_some()) => {
                    return Err(
                        place.error("has no merge key, so $patch cannot pick an item; use a JSON patch")
                    );
                }
                Some([]) => union(items.into_iter().cloned(), old),
                None if directive == Some(Directive::Merge) => union(old, items.into_iter().cloned()),
                None => items.into_iter().cloned().collect(),
            }
            .into()
        }
        scalar => scalar.clone(),
    }))
}

fn shape(value: &Value) -> &'static str {
    match value {
        Value::Object(_) => "a map",
        Value::Array(_) => "a list",
        _ => "a plain value",
    }
}

fn merge_map<'p>(
    mut map: Map<String, Value>,
    patch: &'p Map<String, Value>,
    place: &Place<'p>,
) -> Result<Map<String, Value>, String> {
    for (key, value) in patch.iter().filter(|(key, _)| *key != DIRECTIVE) {
        if let Some(unsupported) = UNSUPPORTED.iter().find(|it| key.starts_with(**it)) {
            return Err(place.error(&format!(
                "has {unsupported}, which neither kustomize nor Davit supports; use null, `$patch: replace` or \
                 a JSON patch"
            )));
        }
        let merged = merge(map.remove(key).unwrap_or_default(), value, &place.field(key))?;
        map.extend(merged.map(|merged| (key.clone(), merged)));
    }
    Ok(map)
}

/// The items of `first`, and then those of `second` that are not among them.
fn union(first: impl IntoIterator<Item = Value>, second: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let mut items: Vec<_> = first.into_iter().collect();
    let mut known: BTreeSet<_> = items.iter().map(Value::to_string).collect();
    items.extend(second.into_iter().filter(|item| known.insert(item.to_string())));
    items
}

/// Merges a list whose items are told apart by `key`, and if they share that, by `second_key`.
fn merge_by_key<'p>(
    old: Vec<Value>,
    items: &[&'p Value],
    key: &str,
    second_key: Option<&str>,
    place: &Place<'p>,
) -> Result<Vec<Value>, String> {
    let has_second = |item: &Value| second_key.is_some_and(|key| !item[key].is_null());
    let second = |item: &Value| match second_key {
        Some("protocol") if !has_second(item) => Some("TCP".into()),
        key => key_text(&item[key?]),
    };
    // Kustomize puts the patch's items first, except that a second key keeps existing ones where they are.
    let keeps_positions = old.iter().chain(items.iter().copied()).any(has_second);
    // The position of each old item, by its key and its second key.
    let mut positions = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (at, item) in old.iter().enumerate() {
        positions.entry(key_text(&item[key])).or_default().entry(second(item)).or_insert(at);
    }
    let (mut front, mut rest) = (Vec::new(), old.into_iter().map(Some).collect::<Vec<_>>());
    let mut seen = BTreeSet::new();
    for item in items {
        let id = key_text(&item[key]).ok_or_else(|| place.error(&format!("has an item with no {key}")))?;
        let place = Place { shown: format!("{}[{key}={id:.253}]", place.shown), ..place.clone() };
        let namesakes = positions.entry(Some(id.clone())).or_default();
        let found = match namesakes.get_key_value(&second(item)) {
            None if has_second(item) => None,
            None if namesakes.len() > 1 => {
                return Err(place.error(&format!("needs a {}", second_key.unwrap_or_default())));
            }
            exact => exact.or(namesakes.first_key_value()),
        };
        if !seen.insert((id, found.map_or_else(|| second(item), |(second, _)| second.clone()))) {
            return Err(place.error("is in the patch twice"));
        }
        let found = found.map(|(_, at)| *at);
        let merged = merge(found.and_then(|at| rest[at].take()).unwrap_or_default(), item, &place)?;
        match found {
            Some(at) if keeps_positions => rest[at] = merged,
            _ => front.extend(merged),
        }
    }
    Ok(front.into_iter().chain(rest.into_iter().flatten()).collect())
}

fn key_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}
