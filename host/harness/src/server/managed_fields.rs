//! `managedFields`, simplified: a list is one field, and a field has one owner.

use davit_engine::k8s::Object;
use serde_json::{Map, Value, json};

/// A tree in the `FieldsV1` format, where `{}` stands for a whole value.
type FieldSet = Map<String, Value>;

/// The fields of `metadata` that a manager can own.
const OWNABLE_METADATA: [&str; 4] = ["labels", "annotations", "finalizers", "ownerReferences"];

/// Server-side apply, forced: what `manager` applied before and `wanted` lacks is removed.
pub(super) fn apply(live: &Object, wanted: &Object, manager: &str) -> Value {
    let wanted = ownable(wanted);
    let claimed = changed(&Value::Null, &wanted);
    let mut entries = ManagedFields::of(live);
    let mut result = live.json().clone();
    remove(&mut result, &std::mem::take(entries.fields_of(manager, "Apply")));
    json_patch::merge(&mut result, &wanted);
    entries.assign(claimed, manager, "Apply");
    result["metadata"]["managedFields"] = entries.into_json(live.api_version());
    result
}

/// In each list that another than `manager` owns in `live`, gives the items of `next` the fields that only their
/// namesakes in `live` have.
pub(super) fn complete_items(live: &Object, next: &mut Value, manager: &str) {
    for (_, _, fields) in ManagedFields::of(live).0.iter().filter(|entry| entry.0 != manager) {
        complete_owned(next, live.json(), fields);
    }
}

fn complete_owned(value: &mut Value, live: &Value, fields: &FieldSet) {
    if value.is_array() {
        return complete(value, live);
    }
    for (name, below) in fields {
        let (Some(key), Some(below)) = (name.strip_prefix("f:"), below.as_object()) else { continue };
        value.get_mut(key).into_iter().for_each(|child| complete_owned(child, &live[key], below));
    }
}

fn complete(value: &mut Value, live: &Value) {
    match (value, live) {
        (Value::Array(items), Value::Array(live)) => {
            for item in items.iter_mut().filter(|item| item["name"].is_string()) {
                let namesake = live.iter().find(|it| it["name"] == item["name"]);
                namesake.into_iter().for_each(|namesake| complete(item, namesake));
            }
        }
        (Value::Object(map), Value::Object(live)) => {
            for (key, field) in live {
                complete(map.entry(key).or_insert_with(|| field.clone()), field);
            }
        }
        _ => {}
    }
}

/// Records that `manager` changed `old` into `new` by a patch.
pub(super) fn record_update(old: &Object, new: &mut Object, manager: &str) {
    let (before, after) = (ownable(old), ownable(new));
    let mut entries = ManagedFields::of(new);
    entries.disown(&changed(&after, &before));
    entries.assign(changed(&before, &after), manager, "Update");
    new.set(&["metadata", "managedFields"], entries.into_json(old.api_version()));
}

fn ownable(object: &Object) -> Value {
    let is_content = |key: &String| !["apiVersion", "kind", "metadata", "status"].contains(&key.as_str());
    let content = object.json().as_object().into_iter().flatten().filter(|(key, _)| is_content(key));
    let mut result: FieldSet = content.map(|(key, value)| (key.clone(), value.clone())).collect();
    let present = |key: &str| Some((key.to_string(), object.at("/metadata").get(key)?.clone()));
    let metadata: FieldSet = OWNABLE_METADATA.into_iter().filter_map(present).collect();
    if !metadata.is_empty() {
        result.insert("metadata".into(), metadata.into());
    }
    result.into()
}

/// The fields that `new` has, and `old` lacks or has with another value.
fn changed(old: &Value, new: &Value) -> FieldSet {
    let children = new.as_object().into_iter().flatten();
    let different = children.filter(|(key, value)| !value.is_null() && old[key] != **value);
    let field = |(key, value): (&String, &Value)| {
        let below = changed(&old[key], value);
        let only_lost_fields = below.is_empty() && value.is_object() && old[key].is_object();
        (!only_lost_fields).then(|| (format!("f:{key}"), below.into()))
    };
    different.filter_map(field).collect()
}

/// Removes `fields` from `value`, and the maps that this empties.
fn remove(value: &mut Value, fields: &FieldSet) {
    let Value::Object(map) = value else { return };
    for (name, below) in fields {
        let (Some(key), Some(below)) = (name.strip_prefix("f:"), below.as_object()) else { continue };
        let Some(child) = map.get_mut(key) else { continue };
        remove(child, below);
        if below.is_empty() || child.as_object().is_some_and(Map::is_empty) {
            map.remove(key);
        }
    }
}

fn subtract(fields: &mut FieldSet, taken: &FieldSet) {
    fields.retain(|name, below| match (below, taken.get(name)) {
        (Value::Object(below), Some(Value::Object(taken))) if !taken.is_empty() => {
            subtract(below, taken);
            !below.is_empty()
        }
        (_, taken) => taken.is_none(),
    });
}

/// The manager, the operation and the fields of each entry.
struct ManagedFields(Vec<(String, String, FieldSet)>);

impl ManagedFields {
    fn of(object: &Object) -> Self {
        let parse = |entry: &Value| {
            let text = |key: &str| Some(entry[key].as_str()?.to_string());
            Some((text("manager")?, text("operation")?, entry["fieldsV1"].as_object()?.clone()))
        };
        Self(object.items("/metadata/managedFields").iter().filter_map(parse).collect())
    }

    fn fields_of(&mut self, manager: &str, operation: &str) -> &mut FieldSet {
        let index = self.0.iter().position(|entry| entry.0 == manager && entry.1 == operation);
        let index = index.unwrap_or_else(|| {
            self.0.push((manager.into(), operation.into(), FieldSet::new()));
            self.0.len() - 1
        });
        &mut self.0[index].2
    }

    fn disown(&mut self, fields: &FieldSet) {
        self.0.iter_mut().for_each(|entry| subtract(&mut entry.2, fields));
    }

    fn assign(&mut self, fields: FieldSet, manager: &str, operation: &str) {
        self.disown(&fields);
        let owned = self.fields_of(manager, operation);
        let mut union = Value::Object(std::mem::take(owned));
        json_patch::merge(&mut union, &fields.into());
        if let Value::Object(union) = union {
            *owned = union;
        }
    }

    fn into_json(self, api_version: &str) -> Value {
        let entries = self.0.into_iter().filter(|entry| !entry.2.is_empty());
        let entry = |(manager, operation, fields): (String, String, FieldSet)| {
            let mut entry = json!({
                "manager": manager, "operation": operation, "apiVersion": api_version, "fieldsType": "FieldsV1",
            });
            entry["fieldsV1"] = fields.into();
            entry
        };
        entries.map(entry).collect()
    }
}
