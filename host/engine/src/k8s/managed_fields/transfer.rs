//! Patches to `metadata.managedFields`, for cases where the next apply would otherwise fail or leave fields
//! behind.

use serde_json::{Map, Value, json};

use super::entry::{
    FIELD_MANAGER, applied, at, entries, is_on_main_resource, is_our_patch, is_ours, keys_of, manager,
    owned_value, up_to_lost_item, value_at,
};
use super::installers;
use crate::k8s::object::Object;

/// The shortest common path of two related fields. Fields that share only `spec.template` are unrelated.
const MIN_SHARED_DEPTH: usize = 3;

/// The apply that [`fold_patch`] prepares.
#[derive(Clone, Copy)]
pub(crate) enum ApplyKind<'a> {
    /// The first apply of this object to one that someone else installed.
    Adoption(&'a Object),
    /// It replaces the object that Davit `applied` last.
    Upgrade { applied: &'a Object, wanted: &'a Object },
    /// It sets every lost field again.
    Repair,
}

/// A JSON patch that moves fields into Davit's Apply entry, so that its next apply can remove them: those
/// that Davit patched, list items whose key was edited, those of former installers, and on an upgrade the
/// `lost` fields that it does not overwrite, and what replaced them in a field that it drops.
///
/// This is needed because an apply removes only the fields that its own entry lists. Returns None if there is
/// nothing to move.
pub(crate) fn fold_patch(live: &Object, lost: &[Vec<String>], kind: ApplyKind) -> Option<Value> {
    let installers = match kind {
        ApplyKind::Adoption(rendered) => installers::on_adoption(live, rendered),
        ApplyKind::Upgrade { applied, .. } => installers::on_upgrade(live, applied),
        ApplyKind::Repair => Vec::new(),
    };
    let dropped: Vec<_> = match kind {
        ApplyKind::Upgrade { applied, wanted } => {
            let edits = lost.iter().filter_map(|path| nearest_edit(live, applied, path));
            edits.filter(|path| value_at(wanted, path).is_none()).collect()
        }
        _ => Vec::new(),
    };
    let before = applied(live);
    let mut owned = before.clone();
    let mut others = Vec::new();
    let mut folded = false;
    for entry in entries(live).iter().filter(|entry| !is_ours(entry, "Apply")) {
        if is_our_patch(entry) || installers.contains(&entry) {
            json_patch::merge(&mut owned, &as_stored(entry["fieldsV1"].clone(), live));
            folded = true;
            continue;
        }
        let mut entry = entry.clone();
        if is_update(&entry) {
            for path in lost {
                // A field that the apply overwrites stays lost, so that `reclaim_patch` finds what came with it.
                if let ApplyKind::Upgrade { wanted, .. } = kind
                    && let Some(field) = owned_value(&entry["fieldsV1"], path)
                    && value_at(wanted, field).is_none_or(|it| Some(it) == value_at(live, field))
                {
                    folded |= move_field(&mut entry, &mut owned, field);
                }
            }
            if let ApplyKind::Upgrade { applied, wanted } = kind
                && manager(&entry) == installers::BEFORE_FIRST_APPLY
            {
                for path in dropped_fields(&entry["fieldsV1"], &[], applied, wanted) {
                    folded |= move_field(&mut entry, &mut owned, &path);
                }
            }
            for path in &dropped {
                folded |= move_field(&mut entry, &mut owned, path);
            }
            for path in lost {
                folded |= move_items(&mut entry["fieldsV1"], &mut owned, before, up_to_lost_item(path));
            }
        }
        others.push(entry);
    }
    folded.then(|| entries_patch(live, others, owned))
}

/// The paths below `path` that `fields` lists and `applied` has, and that `wanted` lacks. The server's defaults
/// under such a path go with it.
fn dropped_fields(fields: &Value, path: &[String], applied: &Object, wanted: &Object) -> Vec<Vec<String>> {
    let below = |key: &String| {
        let path = [path, std::slice::from_ref(key)].concat();
        let is_leaf = keys_of(&fields[key]).next().is_none();
        match (value_at(applied, &path), value_at(wanted, &path)) {
            (None, _) => Vec::new(),
            (_, None) if is_leaf || !holds_unrelated(applied, &path) => vec![path],
            _ => dropped_fields(&fields[key], &path, applied, wanted),
        }
    };
    keys_of(fields).flat_map(below).collect()
}

/// The longest start of `lost` under which an update has set anything. After a probe's `httpGet` was replaced by a
/// `tcpSocket`, that is the probe.
fn nearest_edit<'p>(live: &Object, applied: &Object, lost: &'p [String]) -> Option<&'p [String]> {
    let is_edited = |path: &&[String]| {
        entries(live).iter().any(|entry| is_update(entry) && !at(&entry["fieldsV1"], path).is_null())
    };
    let starts = (0..=lost.len()).rev().map(|depth| &lost[..depth]);
    // A lost list item, which has no path in `applied`, is for `move_items`.
    starts
        .take_while(|path| value_at(applied, path).is_some())
        .find(is_edited)
        .filter(|path| !holds_unrelated(applied, path))
}

/// Whether the parts of what `applied` has at `path` are independent, so that others may add their own: the
/// items of a list, labels, annotations, and the fields near the top of an object.
fn holds_unrelated(applied: &Object, path: &[String]) -> bool {
    path.len() < MIN_SHARED_DEPTH
        || path.iter().any(|key| key == "f:metadata")
        || value_at(applied, path).is_some_and(Value::is_array)
}

/// A JSON patch that moves into Davit's Apply entry the fields that another manager's update may have set in
/// place of each `lost` field.
///
/// Some fields are mutually exclusive, such as an environment variable's `value` and `valueFrom`. Once
/// someone has replaced one with the other, the server refuses any apply that does not remove theirs.
pub(crate) fn reclaim_patch(live: &Object, lost: &[Vec<String>], refusal: &str) -> Option<Value> {
    let mut owned = applied(live).clone();
    let mut others: Vec<_> = entries(live).iter().filter(|entry| !is_ours(entry, "Apply")).cloned().collect();
    // What replaced a whole list item is `fold_patch`'s to move. Anything else near it is unrelated.
    let in_kept_items = lost.iter().filter(|path| up_to_lost_item(path).len() == path.len());
    let mut has_moved = false;
    for path in in_kept_items {
        let candidates = [alternatives(live, path), named_alternatives(live, path, refusal)].concat();
        let has_one = |entry: &Value| candidates.iter().any(|field| !at(&entry["fieldsV1"], field).is_null());
        if let Some(editor) = others.iter_mut().find(|entry| is_update(entry) && has_one(entry)) {
            candidates.iter().for_each(|field| has_moved |= move_field(editor, &mut owned, field));
        }
    }
    has_moved.then(|| entries_patch(live, others, owned))
}

/// The fields that may stand in place of `lost`: those of the nearest map above it in which anyone owns anything.
/// Lists with keys do not count, since others add to them.
fn alternatives(live: &Object, lost: &[String]) -> Vec<Vec<String>> {
    let owned_at = |path| entries(live).iter().map(move |entry| at(&entry["fieldsV1"], path));
    let mut parents = (MIN_SHARED_DEPTH..lost.len()).rev().map(|depth| &lost[..depth]);
    let Some(parent) = parents.find(|path| owned_at(path).any(|fields| !fields.is_null())) else {
        return Vec::new();
    };
    let is_keyed_list = |fields: &Value| keys_of(fields).any(|key| key.starts_with("k:"));
    let keys =
        owned_at(parent).flat_map(|fields| keys_of(fields).filter(|key| !is_keyed_list(&fields[*key])));
    keys.map(|key| [parent, std::slice::from_ref(key)].concat()).collect()
}

/// The fields near the top of `live` that `refusal` names, and that stand where a part of `lost` is missing,
/// such as a PodDisruptionBudget's `maxUnavailable` in place of its `minAvailable`.
fn named_alternatives(live: &Object, lost: &[String], refusal: &str) -> Vec<Vec<String>> {
    let words: Vec<_> = refusal.split(|it: char| !it.is_alphanumeric()).collect();
    let mut parent = live.json();
    for (depth, name) in
        lost.iter().take(MIN_SHARED_DEPTH).map_while(|key| key.strip_prefix("f:")).enumerate()
    {
        if depth > 0 && parent[name].is_null() {
            let named = keys_of(parent).filter(|sibling| words.contains(&sibling.as_str()));
            return named.map(|sibling| [&lost[..depth], &[format!("f:{sibling}")]].concat()).collect();
        }
        parent = &parent[name];
    }
    Vec::new()
}

/// Moves all that `entry` owns at `path` to `owned`, and returns whether there was anything.
fn move_field(entry: &mut Value, owned: &mut Value, path: &[String]) -> bool {
    let (Some((key, above)), Some(fields)) = (path.split_last(), entry.get_mut("fieldsV1")) else {
        return false;
    };
    let parent = above.iter().try_fold(&mut *fields, |fields, key| fields.get_mut(key));
    let Some(taken) = parent.and_then(Value::as_object_mut).and_then(|parent| parent.remove(key)) else {
        return false;
    };
    // In `fieldsV1` an empty map means ownership of that field itself, so none may be left.
    prune_empty(fields, above);
    json_patch::merge(owned, &nested(path, taken));
    true
}

/// The API version that is no longer served, if the server refuses an apply because `managedFields` names one.
pub(crate) fn stale_version(refusal: &str) -> Option<&str> {
    refusal.split_once("invalid group/version: ")?.1.split_whitespace().next()
}

/// A JSON patch that rewrites entries from an API version that is no longer served to the object's current
/// one. The server's `refusal` names that version. While any manager has such an entry, the server refuses
/// every apply.
pub(crate) fn stale_version_patch(live: &Object, refusal: &str) -> Option<Value> {
    let stale = stale_version(refusal)?;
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
        let patch = fold_patch(&live, &unowned_fields(&wanted(), &live), ApplyKind::Repair).unwrap();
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
        let patch = reclaim_patch(&live, &path(&["f:spec", "f:ports", PORT_443, "f:value"]), "").unwrap();
        let fields = [0, 1, 2].map(|index| patch[1]["value"][index]["fieldsV1"]["f:spec"].clone());
        assert_eq!(
            fields,
            [json!({"f:ports": port(PORT_80)}), Value::Null, in_port(json!({".": {}, "f:from": {}}))]
        );
        assert_eq!(reclaim_patch(&live, &path(&["f:spec", "f:ports", "k:other", "f:value"]), ""), None);
    }

    #[test]
    fn a_lost_item_does_not_reclaim_what_others_added_beside_its_list() {
        let live = live(&[("injector", "Update", json!({"f:a": {"f:b": {"f:env": {}}}}))]);
        let lost = ["f:spec", "f:a", "f:b", "f:ports", "k:?", "f:name"].map(String::from);
        assert_eq!(reclaim_patch(&live, &[lost.to_vec()], ""), None);
    }

    #[test]
    fn a_field_that_nothing_has_replaced_does_not_reclaim_what_others_added_around_it() {
        let in_container = |fields| json!({"f:a": {"f:b": fields}});
        let lost = [["f:spec", "f:a", "f:b", "f:probe", "f:httpGet"].map(String::from).to_vec()];
        // What replaced it has been moved already.
        let moved = ("davit", "Apply", in_container(json!({"f:probe": {"f:tcpSocket": {}}})));
        let sizer = ("sizer", "Update", in_container(json!({"f:resources": {}})));
        assert_eq!(reclaim_patch(&live(&[moved, sizer]), &lost, ""), None);
        // It was only deleted.
        let injector = ("injector", "Update", in_container(json!({"f:ports": port(PORT_80)})));
        assert_eq!(reclaim_patch(&live(&[injector]), &lost, ""), None);
    }

    #[test]
    fn an_upgrade_leaves_a_field_that_it_overwrites_lost_so_that_what_came_with_it_is_reclaimed() {
        let edit = json!({"f:a": {"f:profile": {"f:type": {}, "f:path": {}}}});
        let mut live = live(&[("editor", "Update", edit.clone())]);
        live.set(&["spec", "a", "profile"], json!({"type": "Localhost", "path": "theirs"}));
        let wanted = &object("v1/Service/s", json!({"spec": {"a": {"profile": {"type": "RuntimeDefault"}}}}));
        let lost = [["f:spec", "f:a", "f:profile", "f:type"].map(String::from).to_vec()];
        assert_eq!(fold_patch(&live, &lost, ApplyKind::Upgrade { applied: wanted, wanted }), None);
        assert_eq!(reclaim_patch(&live, &lost, "").unwrap()[1]["value"][1]["fieldsV1"]["f:spec"], edit);
    }

    #[test]
    fn near_the_top_only_a_replacement_that_the_refusal_names_is_reclaimed() {
        let mut live = live(&[("editor", "Update", json!({"f:maxUnavailable": {}, "f:selector": {}}))]);
        live.set(&["spec", "maxUnavailable"], 1);
        let lost = [vec!["f:spec".to_owned(), "f:minAvailable".to_owned()]];
        let patch =
            reclaim_patch(&live, &lost, "minAvailable and maxUnavailable cannot be both set").unwrap();
        assert_eq!(patch[1]["value"][1]["fieldsV1"], json!({"f:spec": {"f:maxUnavailable": {}}}));
        assert_eq!(reclaim_patch(&live, &lost, "something else"), None);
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
        let patch = fold_patch(&live, &[], ApplyKind::Adoption(&wanted())).unwrap();
        assert_eq!(patch[1]["value"][0]["fieldsV1"], json!({"f:data": {"f:a": {}}}));
    }

    #[test]
    fn adoption_takes_what_an_installer_set_and_nothing_of_a_controller() {
        let live = live(&[
            ("helm", "Update", json!({"f:selector": {}})),
            ("controller", "Update", json!({"f:type": {}})),
        ]);
        assert_eq!(fold_patch(&live, &[], ApplyKind::Repair), None);
        let patch = fold_patch(&live, &[], ApplyKind::Adoption(&wanted())).unwrap();
        assert_eq!(patch[1]["value"][0]["manager"], "controller");
        assert_eq!(patch[1]["value"][1]["fieldsV1"], json!({"f:spec": {"f:selector": {}}}));
    }
}
