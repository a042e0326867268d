//! Reads `metadata.managedFields`, the server's record of who set which field.
//!
//! When another manager changes or removes a field, the API server removes that field from Davit's entry. So
//! an object has drifted exactly when that entry no longer lists every rendered field. Unlike a comparison of
//! values, this is not affected by the server's defaulting and normalising, and needs no stored state.

pub(crate) mod dropped;
mod entry;
mod installers;
pub(crate) mod transfer;

use serde_json::{Map, Value, json};

pub use self::entry::FIELD_MANAGER;
pub(crate) use self::entry::applied;
use self::entry::{
    LOST_ITEM, at, entries, is_on_main_resource, is_our_patch, keys_of, manager, owned_value, selects,
    up_to_lost_item,
};
use super::object::Object;

/// Whether Davit has patched the object since it last applied it.
pub(crate) fn is_patched(live: &Object) -> bool {
    entries(live).iter().any(is_our_patch)
}

/// The fields of `wanted` that Davit no longer owns in `live`, each as a path of `fieldsV1` keys.
pub(crate) fn unowned_fields(wanted: &Object, live: &Object) -> Vec<Vec<String>> {
    let mut finder = DriftFinder { entries: entries(live), path: Vec::new(), lost: Vec::new() };
    finder.visit(wanted.json(), applied(live), live.json());
    finder.lost
}

/// Walks a rendered object, Davit's entry and the live object in step, and collects the paths of the rendered
/// fields that the entry does not list.
struct DriftFinder<'a> {
    entries: &'a [Value],
    path: Vec<String>,
    lost: Vec<Vec<String>>,
}

impl DriftFinder<'_> {
    fn visit(&mut self, wanted: &Value, owned: &Value, live: &Value) {
        if owned.as_object().is_some_and(Map::is_empty) {
            // A leaf in the entry normally means that Davit owns the whole value. But a map also becomes a
            // leaf when someone removes its last key, and that is drift.
            if wanted.as_object().is_some_and(|map| {
                map.iter().any(|(key, value)| !is_blank(value) && is_set(value) && live[key].is_null())
            }) {
                self.lost.push(self.path.clone());
                return;
            }
            // So does one whose last key someone takes.
            let set = wanted.as_object().into_iter().flatten().filter(|(_, value)| !is_blank(value));
            let paths = set.map(|(key, _)| [self.path.as_slice(), &[format!("f:{key}")]].concat());
            self.lost.extend(paths.filter(|path| is_taken_from_leaf(self.entries, path)));
            return;
        }
        match wanted {
            Value::Object(map) if !map.is_empty() => {
                let depth = self.identity_depth();
                let has_other_fields = depth.is_some() || keys_of(live).any(|key| !map.contains_key(key));
                for (name, value) in map.iter().filter(|(name, value)| !only_identifies(depth, name, value)) {
                    let key = format!("f:{name}");
                    // An empty map may be the chosen member of a one-of, such as a volume's `emptyDir`.
                    if has_other_fields
                        && is_empty_map(value)
                        && owned[&key].is_null()
                        && live[name].is_null()
                    {
                        self.lost.push([self.path.as_slice(), &[key]].concat());
                    } else {
                        self.descend(key, value, owned, &live[name]);
                    }
                }
            }
            Value::Array(items) if owned.is_object() => {
                for item in items {
                    let key = keys_of(owned).find(|key| selects(key, item));
                    let live = live.as_array().and_then(|items| {
                        items.iter().find(|item| key.is_some_and(|key| selects(key, item)))
                    });
                    let key = key.cloned().unwrap_or_else(|| LOST_ITEM.into());
                    self.descend(key, item, owned, live.unwrap_or(&Value::Null));
                }
            }
            // The server does not always record an owner for an empty map or list, so a missing owner alone
            // is not drift.
            _ if is_blank(wanted) && (is_blank(live) || self.has_owned_children()) => {}
            _ if owned.is_null() => self.lost.push(self.path.clone()),
            _ => {}
        }
    }

    /// 0 at the top of the object, 1 in its `metadata`, and none anywhere else.
    fn identity_depth(&self) -> Option<usize> {
        match self.path.as_slice() {
            [] => Some(0),
            [key] if key == "f:metadata" => Some(1),
            _ => None,
        }
    }

    fn descend(&mut self, key: String, wanted: &Value, owned: &Value, live: &Value) {
        let owned = &owned[&key];
        self.path.push(key);
        self.visit(wanted, owned, live);
        self.path.pop();
    }

    /// Whether any manager owns individual keys or items at the current path. Applying an empty map or list
    /// would not remove those.
    fn has_owned_children(&self) -> bool {
        self.entries.iter().any(|entry| keys_of(at(&entry["fieldsV1"], &self.path)).next().is_some())
    }
}

/// Whether a field holds nothing but what identifies the object. The server records no owner for that.
fn only_identifies(depth: Option<usize>, name: &str, value: &Value) -> bool {
    match (depth, name) {
        (Some(0), "apiVersion" | "kind") | (Some(1), "name" | "namespace" | "uid") => true,
        (Some(0), "metadata") => {
            let mut fields = value.as_object().into_iter().flatten();
            fields.all(|(name, value)| only_identifies(Some(1), name, value) || is_blank(value))
        }
        _ => false,
    }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(map) => map.values().all(is_blank),
        _ => false,
    }
}

/// Whether `value` holds nothing but maps. The server records an owner for those, unlike for an empty list.
fn is_empty_map(value: &Value) -> bool {
    value.as_object().is_some_and(|map| map.values().all(is_empty_map))
}

/// Whether the server stores `value`. It omits zero values: false, 0 and "".
fn is_set(value: &Value) -> bool {
    ![json!(false), json!(0), json!("")].contains(value)
}

/// Whether another manager has the field at `path`, which is under a leaf of Davit's entry. A leaf is an atomic
/// value, or a map whose keys have all been taken. Only in the second case can an entry list the field.
fn is_taken_from_leaf(entries: &[Value], path: &[String]) -> bool {
    entries.iter().any(|entry| !at(&entry["fieldsV1"], path).is_null())
}

/// Whether Davit still owns the field that `wanted` has at `path`, a list of keys and indexes.
pub(crate) fn owns(live: &Object, wanted: &Object, path: &[String]) -> bool {
    let (ours, path) = (applied(live), field_path(live, wanted, path));
    !at(ours, &path).is_null()
        || (owned_value(ours, &path).is_some() && !is_taken_from_leaf(entries(live), &path))
}

/// Like [`owns`], for any manager.
pub(crate) fn has_owner(live: &Object, wanted: &Object, path: &[String]) -> bool {
    let path = field_path(live, wanted, path);
    let mut all = entries(live).iter().map(|entry| &entry["fieldsV1"]);
    all.any(|fields| !at(fields, &path).is_null() || owned_value(fields, &path).is_some())
}

/// The `fieldsV1` keys for a path of keys and indexes in `wanted`.
fn field_path(live: &Object, wanted: &Object, path: &[String]) -> Vec<String> {
    let (mut keys, mut value) = (Vec::new(), wanted.json());
    for segment in path {
        let key = match segment.parse::<usize>() {
            Ok(index) if value.is_array() => {
                value = &value[index];
                let all = entries(live).iter().map(|entry| &entry["fieldsV1"]);
                let mut items = [applied(live)].into_iter().chain(all).flat_map(|it| keys_of(at(it, &keys)));
                items.find(|key| selects(key, value)).cloned().unwrap_or_else(|| LOST_ITEM.into())
            }
            _ => {
                value = &value[segment];
                format!("f:{segment}")
            }
        };
        keys.push(key);
    }
    keys
}

/// Whether a manager other than kubectl, such as an autoscaler, has written the scale subresource. The server
/// records no manager for a count of zero, whoever writes it.
pub(crate) fn is_autoscaled(live: &Object) -> bool {
    entries(live)
        .iter()
        .any(|entry| entry["subresource"] == "scale" && !manager(entry).starts_with("kubectl"))
}

/// A copy of `live` without the fields that the cluster's controllers manage. Applying those fields would
/// make Davit and the controllers overwrite each other.
pub(crate) fn without_controlled(live: &Object) -> Object {
    fn remove<'a>(copy: &mut Object, fields: &'a Value, path: &[&'a str]) {
        for (key, below) in fields.as_object().into_iter().flatten() {
            let Some(name) = key.strip_prefix("f:") else { continue };
            let path = [path, &[name]].concat();
            match keys_of(below).next() {
                Some(_) => remove(copy, below, &path),
                None => drop(copy.remove(&path)),
            }
        }
    }
    let is_controller = |entry: &&Value| {
        manager(entry) == "kube-controller-manager"
            || (!is_on_main_resource(entry) && !manager(entry).starts_with("kubectl"))
    };
    let mut copy = live.clone();
    entries(live).iter().filter(is_controller).for_each(|entry| remove(&mut copy, &entry["fieldsV1"], &[]));
    copy
}

/// The other field managers that now own any of the `lost` fields.
pub(crate) fn conflicting_managers<'a>(live: &'a Object, lost: &[Vec<String>]) -> Vec<&'a str> {
    let owns_any =
        |entry: &&Value| lost.iter().any(|path| !at(&entry["fieldsV1"], up_to_lost_item(path)).is_null());
    let mut managers: Vec<_> =
        entries(live).iter().filter(owns_any).map(manager).filter(|name| *name != FIELD_MANAGER).collect();
    managers.sort_unstable();
    managers.dedup();
    managers
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::object;

    pub(super) const PORT_443: &str = r#"k:{"port":443,"protocol":"TCP"}"#;
    pub(super) const PORT_80: &str = r#"k:{"port":80,"protocol":"TCP"}"#;

    pub(super) fn wanted() -> Object {
        object(
            "v1/Service/s",
            json!({"spec": {"selector": {"app": "a"}, "ports": [{"port": 443}], "externalIPs": []}}),
        )
    }

    pub(super) fn live(entries: &[(&str, &str, Value)]) -> Object {
        let entries = entries.iter().map(|(manager, operation, spec)| {
            json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": spec}})
        });
        let mut live = wanted();
        live.set(&["metadata", "managedFields"], entries.collect::<Value>());
        live
    }

    pub(super) fn port(key: &str) -> Value {
        json!({key: {".": {}, "f:port": {}}})
    }

    #[test]
    fn an_object_whose_fields_are_all_listed_has_not_drifted() {
        let live = live(&[("davit", "Apply", json!({"f:selector": {}, "f:ports": port(PORT_443)}))]);
        assert_eq!(unowned_fields(&wanted(), &live), Vec::<Vec<String>>::new());
    }

    #[test]
    fn a_copy_leaves_out_fields_that_controllers_manage() {
        let entry = |manager: &str, subresource: &str, fields| json!({"manager": manager, "subresource": subresource, "fieldsV1": fields});
        let annotation =
            |key: &str| json!({"f:metadata": {"f:annotations": {".": {}, format!("f:{key}"): {}}}});
        let entries = [
            entry("kubectl", "", annotation("by-hand")),
            entry("kube-controller-manager", "status", annotation("counter")),
            entry("autoscaler", "scale", json!({"f:spec": {"f:replicas": {}}})),
        ];
        let metadata = json!({"annotations": {"by-hand": "1", "counter": "7"}, "managedFields": entries});
        let live = object(
            "apps/v1/Deployment/d",
            json!({"metadata": metadata, "spec": {"replicas": 3, "paused": true}}),
        );
        let copy = without_controlled(&live);
        assert_eq!(copy.at("/metadata/annotations"), &json!({"by-hand": "1"}));
        assert_eq!(copy.at("/spec"), &json!({"paused": true}));
    }

    #[test]
    fn the_hosts_own_finalizer_is_not_a_patch_to_undo() {
        let mut live = live(&[("davit", "Update", json!({"f:type": {}}))]);
        assert!(is_patched(&live));
        let fields = json!({"f:metadata": {"f:finalizers": {".": {}}}});
        let entry = json!({"manager": "davit", "operation": "Update", "fieldsV1": fields});
        live.set(&["metadata", "managedFields"], json!([entry]));
        assert!(!is_patched(&live));
        assert_eq!(transfer::fold_patch(&live, &[], transfer::ApplyKind::Repair), None);
    }

    #[test]
    fn an_edited_field_is_lost_to_its_editor() {
        let live = live(&[
            ("davit", "Apply", json!({"f:ports": port(PORT_443)})),
            ("kubectl-edit", "Update", json!({"f:selector": {"f:app": {}}})),
            ("bystander", "Update", json!({"f:type": {}})),
        ]);
        let lost = unowned_fields(&wanted(), &live);
        assert_eq!(lost, [["f:spec", "f:selector", "f:app"]]);
        assert_eq!(conflicting_managers(&live, &lost), ["kubectl-edit"]);
    }

    #[test]
    fn an_empty_member_of_a_one_of_is_lost_when_another_replaces_it() {
        let lost = |owned: Value, source: Value| {
            let mut live = live(&[("davit", "Apply", json!({"f:source": owned}))]);
            live.set(&["spec", "source"], source);
            unowned_fields(&object("v1/Service/s", json!({"spec": {"source": {"emptyDir": {}}}})), &live)
        };
        let replaced = json!({"hostPath": {"path": "/"}});
        assert_eq!(lost(json!({".": {}}), replaced.clone()), [["f:spec", "f:source", "f:emptyDir"]]);
        // The server stores no empty map of strings, but it records the owner.
        assert!(lost(json!({"f:emptyDir": {}}), replaced).is_empty());
    }

    #[test]
    fn what_others_put_in_an_empty_field_is_drift_only_if_it_replaces_the_field() {
        let is_lost = |theirs| {
            let mut live = live(&[
                ("davit", "Apply", json!({"f:type": {}})),
                ("other", "Update", json!({"f:map": theirs})),
            ]);
            live.set(&["spec", "map", "key"], "value");
            !unowned_fields(&object("v1/Service/s", json!({"spec": {"map": {}}})), &live).is_empty()
        };
        assert!(is_lost(json!({})) && !is_lost(json!({".": {}, "f:key": {}})));
    }

    #[test]
    fn a_map_whose_only_key_was_changed_has_drifted_and_an_atomic_one_has_not() {
        let ours = json!({"manager": "davit", "operation": "Apply", "fieldsV1": {"f:spec": {}}});
        let theirs = json!({"manager": "x", "operation": "Update", "fieldsV1": {"f:spec": {"f:size": {}}}});
        let widget = |size, entries: &[&Value]| {
            object(
                "example.com/v1/Widget/w",
                json!({"metadata": {"managedFields": entries}, "spec": {"size": size}}),
            )
        };
        let wanted = object("example.com/v1/Widget/w", json!({"spec": {"size": 1}}));
        assert_eq!(unowned_fields(&wanted, &widget(2, &[&ours, &theirs])), [["f:spec", "f:size"]]);
        assert!(unowned_fields(&wanted, &widget(1, &[&ours])).is_empty());
        let size = ["spec", "size"].map(String::from);
        assert!(
            !owns(&widget(2, &[&ours, &theirs]), &wanted, &size)
                && owns(&widget(1, &[&ours]), &wanted, &size)
        );
    }
}
