//! Accessors for the entries of `metadata.managedFields` and their `fieldsV1` trees.

use serde_json::{Map, Value};

use crate::k8s::object::Object;

/// The field manager name that Davit uses for every write.
pub const FIELD_MANAGER: &str = "davit";

/// The placeholder in a path for a list item that has no key in Davit's entry.
pub(super) const LOST_ITEM: &str = "k:?";

pub(super) fn entries(live: &Object) -> &[Value] {
    live.items("/metadata/managedFields")
}

/// The `fieldsV1` of Davit's Apply entry: the fields that it applied and still owns. Null if there is no such
/// entry.
pub(crate) fn applied(live: &Object) -> &Value {
    entries(live)
        .iter()
        .find(|entry| is_ours(entry, "Apply"))
        .map_or(&Value::Null, |entry| &entry["fieldsV1"])
}

pub(super) fn manager(entry: &Value) -> &str {
    entry["manager"].as_str().unwrap_or_default()
}

pub(super) fn is_ours(entry: &Value, operation: &str) -> bool {
    manager(entry) == FIELD_MANAGER && entry["operation"] == operation && is_on_main_resource(entry)
}

/// Whether `entry` records a patch by Davit. An entry with only finalizers does not count: a plugin may
/// render one of Davit's own kinds, and the finalizer that the host adds to that object must stay.
pub(super) fn is_our_patch(entry: &Value) -> bool {
    let only = |fields: &Value, key: &str| keys_of(fields).eq([key]);
    let fields = &entry["fieldsV1"];
    is_ours(entry, "Update") && !(only(fields, "f:metadata") && only(&fields["f:metadata"], "f:finalizers"))
}

pub(super) fn is_on_main_resource(entry: &Value) -> bool {
    entry["subresource"].as_str().is_none_or(str::is_empty)
}

pub(super) fn keys_of(fields: &Value) -> impl Iterator<Item = &String> {
    fields.as_object().into_iter().flat_map(Map::keys)
}

pub(super) fn at<'a>(fields: &'a Value, path: &[String]) -> &'a Value {
    path.iter().fold(fields, |fields, key| &fields[key])
}

/// The field or the item of `value` that a `fieldsV1` key identifies.
pub(super) fn child<'a>(value: &'a Value, key: &str) -> Option<&'a Value> {
    match key.strip_prefix("f:") {
        Some(name) => value.get(name),
        None => value.as_array()?.iter().find(|item| selects(key, item)),
    }
}

pub(super) fn value_at<'a>(object: &'a Object, path: &[String]) -> Option<&'a Value> {
    path.iter().try_fold(object.json(), |value, key| child(value, key))
}

/// The start of `path` at which `fields` owns a whole value: a scalar, or an atomic map or list.
pub(super) fn owned_value<'p>(fields: &Value, path: &'p [String]) -> Option<&'p [String]> {
    let is_leaf = |start: &&[String]| at(fields, start).as_object().is_some_and(Map::is_empty);
    (1..=path.len()).map(|depth| &path[..depth]).find(is_leaf)
}

pub(super) fn up_to_lost_item(path: &[String]) -> &[String] {
    path.split(|key| key == LOST_ITEM).next().unwrap_or(path)
}

/// Whether a `fieldsV1` key identifies this list item. The item may omit a key field that the server
/// defaults, such as a port's protocol.
pub(super) fn selects(key: &str, item: &Value) -> bool {
    let parsed = |prefix| serde_json::from_str::<Value>(key.strip_prefix(prefix)?).ok();
    match (parsed("k:"), parsed("v:")) {
        (Some(Value::Object(fields)), _) => {
            fields.keys().any(|name| !item[name].is_null())
                && fields.iter().all(|(name, value)| {
                    item[name] == *value || (item[name].is_null() && (name != "protocol" || value == "TCP"))
                })
        }
        (_, Some(value)) => value == *item,
        _ => false,
    }
}
