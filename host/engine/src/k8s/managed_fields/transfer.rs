//! Patches to `metadata.managedFields`, for cases where the next apply would otherwise fail or leave fields
//! behind.

use serde_json::{Map, Value, json};

use super::entry::{
    FIELD_MANAGER, applied, at, entries, is_on_main_resource, is_our_patch, is_ours, manager, up_to_lost_item,
};
use crate::k8s::object::Object;

/// What [`fold_patch`] does with the fields that kubectl or Helm set.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum InstallerFields {
    /// Davit is adopting the object, and takes ownership of them.
    Adopt,
    /// They stay with their manager.
    Leave,
}

/// A JSON patch that moves fields into Davit's Apply entry, so that its next apply can remove them: those
/// that Davit patched, list items whose key was edited, and on adoption those that kubectl or Helm set.
///
/// This is needed because an apply removes only the fields that its own entry lists. Returns None if there is
/// nothing to move.
pub(crate) fn fold_patch(
    live: &Object,
    lost: &[Vec<String>],
    installer_fields: InstallerFields,
) -> Option<Value> {
    let adopting = installer_fields == InstallerFields::Adopt;
    let before = applied(live);
    let mut owned = before.clone();
    let mut others = Vec::new();
    let mut folded = false;
    for entry in entries(live).iter().filter(|entry| !is_ours(entry, "Apply")) {
        if is_our_patch(entry) || (adopting && is_on_main_resource(entry) && is_installer(manager(entry))) {
            json_patch::merge(&mut owned, &as_stored(entry["fieldsV1"].clone(), live));
            folded = true;
            continue;
        }
        let mut entry = entry.clone();
        if is_update(&entry) {
            for path in lost {
                folded |= move_items(&mut entry["fieldsV1"], &mut owned, before, up_to_lost_item(path));
            }
        }
        others.push(entry);
    }
    folded.then(|| entries_patch(live, others, owned))
}

/// A JSON patch that moves into Davit's Apply entry the fields that another manager's update set closest to
/// each `lost` field.
///
/// Some fields are mutually exclusive, such as an environment variable's `value` and `valueFrom`. Once
/// someone has replaced one with the other, the server refuses any apply that does not remove theirs.
pub(crate) fn reclaim_patch(live: &Object, lost: &[Vec<String>]) -> Option<Value> {
    /// The shortest common path of two related fields. Fields that share only `spec.template` are unrelated.
    const MIN_SHARED_DEPTH: usize = 3;
    let mut owned = applied(live).clone();
    let mut others: Vec<_> = entries(live).iter().filter(|entry| !is_ours(entry, "Apply")).cloned().collect();
    let mut taken_from: Vec<&[String]> = Vec::new();
    for path in lost {
        if taken_from.iter().any(|parent| path.starts_with(parent)) {
            continue;
        }
        let take = |parent: &[String]| {
            let (key, above) = parent.split_last()?;
            others.iter_mut().filter(|entry| is_update(entry)).find_map(|entry| {
                let fields =
                    above.iter().try_fold(entry.get_mut("fieldsV1")?, |fields, key| fields.get_mut(key))?;
                let taken = fields.as_object_mut()?.remove(key)?;
                // In `fieldsV1` an empty map means ownership of that field itself, so none may be left.
                prune_empty(entry.get_mut("fieldsV1")?, above);
                Some(taken)
            })
        };
        let parents = (MIN_SHARED_DEPTH..path.len()).rev().map(|depth| &path[..depth]);
        if let Some((parent, Some(taken))) =
            parents.clone().zip(parents.map(take)).find(|(_, it)| it.is_some())
        {
            json_patch::merge(&mut owned, &nested(parent, taken));
            taken_from.push(parent);
        }
    }
    (!taken_from.is_empty()).then(|| entries_patch(live, others, owned))
}

/// A JSON patch that rewrites entries from an API version that is no longer served to the object's current
/// one. The server's `refusal` names that version. While any manager has such an entry, the server refuses
/// every apply.
pub(crate) fn stale_version_patch(live: &Object, refusal: &str) -> Option<Value> {
    let stale = refusal.split_once("invalid group/version: ")?.1.split_whitespace().next()?;
    let mut rewritten = entries(live).to_vec();
    for entry in rewritten.iter_mut().filter(|entry| entry["apiVersion"] == stale) {
        entry["apiVersion"] = live.api_version().into();
    }
    (rewritten != entries(live)).then(|| replace_entries_patch(live, rewritten))
}

/// Renames a Secret's `stringData` to `data` in `fields`. The server records an apply of `stringData` under
/// that name, which leaves the stored `data` without an owner.
fn as_stored(mut fields: Value, live: &Object) -> Value {
    if live.is("", "Secret")
        && let Some(keys) = fields.as_object_mut().and_then(|fields| fields.remove("f:stringData"))
    {
        json_patch::merge(&mut fields, &json!({"f:data": keys}));
    }
    fields
}

/// Removes the empty maps along `path`.
fn prune_empty(fields: &mut Value, path: &[String]) {
    let (Some((key, rest)), Value::Object(map)) = (path.split_first(), fields) else { return };
    let Some(inner) = map.get_mut(key) else { return };
    prune_empty(inner, rest);
    if inner.as_object().is_some_and(Map::is_empty) {
        map.remove(key);
    }
}

fn nested(path: &[String], inner: Value) -> Value {
    path.iter().rev().fold(inner, |inner, key| json!({key: inner}))
}

/// A JSON patch that sets `managedFields` to `others`, plus an Apply entry for Davit that lists `owned`.
fn entries_patch(live: &Object, mut others: Vec<Value>, owned: Value) -> Value {
    others.push(json!({
        "manager": FIELD_MANAGER,
        "operation": "Apply",
        "apiVersion": live.api_version(),
        "fieldsType": "FieldsV1",
        "fieldsV1": owned,
    }));
    replace_entries_patch(live, others)
}

/// A JSON patch that replaces `managedFields`. It fails if `live` has changed since it was read.
fn replace_entries_patch(live: &Object, entries: Vec<Value>) -> Value {
    json!([
        {"op": "replace", "path": "/metadata/resourceVersion", "value": live.resource_version()},
        {"op": "replace", "path": "/metadata/managedFields", "value": entries},
    ])
}

/// Moves the list items that only another manager owns from `theirs` to `owned`, and returns whether there
/// were any.
///
/// Editing an item's key, such as a port's number, turns it into a new item that the editor owns. An apply
/// would add Davit's item beside it. So when one of Davit's items is lost, Davit takes ownership of the
/// editor's items in that list, and the apply removes them.
fn move_items(theirs: &mut Value, owned: &mut Value, owned_before: &Value, list: &[String]) -> bool {
    let Some(Value::Object(items)) = list.iter().try_fold(theirs, |fields, key| fields.get_mut(key)) else {
        return false;
    };
    let is_theirs_alone = |key: &str, item: &Value| {
        key.starts_with("k:") && item.get(".").is_some() && at(owned_before, list).get(key).is_none()
    };
    let (taken, left): (Map<_, _>, _) =
        std::mem::take(items).into_iter().partition(|(key, item)| is_theirs_alone(key, item));
    *items = left;
    if taken.is_empty() {
        return false;
    }
    json_patch::merge(owned, &nested(list, taken.into()));
    true
}

/// Whether `manager` is a tool that installs manifests. `kubectl rollout restart` is excluded, because
/// removing its annotation would restart the pods again.
fn is_installer(manager: &str) -> bool {
    matches!(manager, "helm" | "before-first-apply")
        || (manager.starts_with("kubectl") && manager != "kubectl-rollout")
}

fn is_update(entry: &Value) -> bool {
    entry["operation"] == "Update" && is_on_main_resource(entry)
}

#[cfg(test)]
mod tests {
    use super::super::tests::{PORT_80, PORT_443, live, port, wanted};
    use super::super::unowned_fields;
    use super::*;
    use crate::testing::object;

    #[test]
    fn an_item_whose_key_was_edited_is_taken_over() {
        let live = live(&[
            ("davit", "Apply", json!({"f:selector": {}})),
            ("editor", "Update", json!({"f:ports": port(PORT_80), "f:type": {}})),
        ]);
        let patch = fold_patch(&live, &unowned_fields(&wanted(), &live), InstallerFields::Leave).unwrap();
        assert_eq!(patch[1]["value"][0]["fieldsV1"]["f:spec"], json!({"f:ports": {}, "f:type": {}}));
        assert_eq!(
            patch[1]["value"][1]["fieldsV1"]["f:spec"],
            json!({"f:ports": port(PORT_80), "f:selector": {}})
        );
    }

    #[test]
    fn only_the_edit_nearest_to_a_lost_field_is_reclaimed() {
        let in_port = |fields| json!({"f:ports": {PORT_443: fields}});
        let live = live(&[
            ("davit", "Apply", in_port(json!({".": {}}))),
            ("bystander", "Update", json!({"f:ports": port(PORT_80)})),
            ("editor", "Update", in_port(json!({"f:from": {}}))),
        ]);
        let path = |keys: &[&str]| [keys.iter().map(|key| key.to_string()).collect()];
        let patch = reclaim_patch(&live, &path(&["f:spec", "f:ports", PORT_443, "f:value"])).unwrap();
        let fields = [0, 1, 2].map(|index| patch[1]["value"][index]["fieldsV1"]["f:spec"].clone());
        assert_eq!(
            fields,
            [json!({"f:ports": port(PORT_80)}), Value::Null, in_port(json!({".": {}, "f:from": {}}))]
        );
        assert_eq!(reclaim_patch(&live, &path(&["f:spec", "f:ports", "k:other", "f:value"])), None);
    }

    #[test]
    fn only_entries_of_the_version_that_is_no_longer_served_are_rewritten() {
        let entries = ["a.io/v1", "a.io/v1beta1"].map(|version| json!({"apiVersion": version}));
        let live = object("a.io/v2/Thing/t", json!({"metadata": {"managedFields": entries}}));
        let patch = stale_version_patch(&live, "to an invalid group/version: a.io/v1beta1").unwrap();
        assert_eq!(patch[1]["value"], json!([{"apiVersion": "a.io/v1"}, {"apiVersion": "a.io/v2"}]));
        assert_eq!(stale_version_patch(&live, "to an invalid group/version: a.io/v0"), None);
    }

    #[test]
    fn adopted_string_data_is_owned_as_data() {
        let entry = json!({"manager": "kubectl", "fieldsV1": {"f:stringData": {"f:a": {}}}});
        let live = object("v1/Secret/s", json!({"metadata": {"managedFields": [entry]}}));
        let patch = fold_patch(&live, &[], InstallerFields::Adopt).unwrap();
        assert_eq!(patch[1]["value"][0]["fieldsV1"], json!({"f:data": {"f:a": {}}}));
    }

    #[test]
    fn adoption_takes_what_an_installer_set_and_nothing_of_a_controller() {
        let live = live(&[
            ("helm", "Update", json!({"f:selector": {}})),
            ("controller", "Update", json!({"f:type": {}})),
        ]);
        assert_eq!(fold_patch(&live, &[], InstallerFields::Leave), None);
        let patch = fold_patch(&live, &[], InstallerFields::Adopt).unwrap();
        assert_eq!(patch[1]["value"][0]["manager"], "controller");
        assert_eq!(patch[1]["value"][1]["fieldsV1"], json!({"f:spec": {"f:selector": {}}}));
    }
}
