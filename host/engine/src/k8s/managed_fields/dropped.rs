//! Predicts which fields an apply removes once Davit has taken them over from other managers.
//!
//! The take-over is a write of its own, so a dry run of the apply alone leaves those fields in place.

use serde::Deserialize;
use serde_json::{Value, json};

use super::entry::{applied, entries, is_ours, keys_of, selects};
use crate::k8s::object::Object;

/// A JSON patch that turns `live` into what the apply leaves after the patch `fold`. None if that is `result`,
/// which the apply leaves without it.
///
/// Installers own many fields that the server merely defaulted. A dry run of the patch fills those in again.
pub(crate) fn patch(live: &Object, fold: &Value, result: &Object) -> Option<Value> {
    let mut folded = live.clone();
    json_patch::patch(folded.json_mut(), &json_patch::Patch::deserialize(fold).ok()?).ok()?;
    let others = entries(&folded).iter().filter(|entry| !is_ours(entry, "Apply"));
    let kept: Vec<_> = others.map(|entry| &entry["fieldsV1"]).chain([applied(result)]).collect();

    let mut after = result.clone();
    remove(after.json_mut(), applied(&folded), &kept);
    if after == *result {
        return None;
    }
    for field in ["managedFields", "resourceVersion", "generation"] {
        if let Some(value) = live.at("/metadata").get(field) {
            after.set(&["metadata", field], value.clone());
        }
    }
    Some(json!(json_patch::diff(live.json(), after.json())))
}

/// Removes from `value` what the `fieldsV1` tree `owned` lists, and none of the trees in `kept` does.
fn remove(value: &mut Value, owned: &Value, kept: &[&Value]) {
    for key in keys_of(owned) {
        let kept: Vec<_> = kept.iter().filter_map(|fields| fields.get(key)).collect();
        let owns_whole = keys_of(&owned[key]).next().is_none() || owned[key].get(".").is_some();
        let is_dropped = owns_whole && kept.is_empty();
        let child = match (&mut *value, key.strip_prefix("f:")) {
            (Value::Object(map), Some(name)) if is_dropped => {
                map.remove(name);
                None
            }
            (Value::Object(map), Some(name)) => map.get_mut(name),
            (Value::Array(items), None) if is_dropped => {
                items.retain(|item| !selects(key, item));
                None
            }
            (Value::Array(items), None) => items.iter_mut().find(|item| selects(key, item)),
            _ => None,
        };
        if let Some(child) = child {
            remove(child, &owned[key], &kept);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::transfer::{ApplyKind, fold_patch};
    use super::*;
    use crate::testing::object;

    fn widget(spec: Value, managers: &[(&str, &str, Value)]) -> Object {
        let entry = |(manager, operation, fields): &(&str, &str, Value)| json!({"manager": manager, "operation": operation, "fieldsV1": {"f:spec": fields}});
        let metadata =
            json!({"resourceVersion": "1", "managedFields": Vec::from_iter(managers.iter().map(entry))});
        object("a.io/v1/Widget/w", json!({"metadata": metadata, "spec": spec}))
    }

    #[test]
    fn an_adoption_drops_what_only_the_installer_owns_and_the_render_lacks() {
        let (a, b) = (r#"k:{"name":"a"}"#, r#"k:{"name":"b"}"#);
        let spec = json!({"size": 1, "old": 2, "both": 3, "env": [{"name": "a", "x": 1}, {"name": "b"}]});
        let items = json!({a: {".": {}, "f:name": {}, "f:x": {}}, b: {".": {}, "f:name": {}}});
        let helm = ("helm", "Update", json!({"f:size": {}, "f:old": {}, "f:both": {}, "f:env": items}));
        let operator = ("operator", "Update", json!({"f:both": {}}));
        let davit = ("davit", "Apply", json!({"f:size": {}, "f:env": {a: {".": {}, "f:name": {}}}}));
        let mut live = widget(spec.clone(), &[helm.clone(), operator.clone()]);
        let wanted = widget(json!({"size": 1, "env": [{"name": "a"}]}), &[]);
        let fold = fold_patch(&live, &[], ApplyKind::Adoption(&wanted)).unwrap();

        let as_rendered = widget(spec.clone(), &[("davit", "Apply", helm.2.clone())]);
        assert_eq!(patch(&live, &fold, &as_rendered), None);

        let patch = patch(&live, &fold, &widget(spec, &[helm, operator, davit])).unwrap();
        json_patch::patch(live.json_mut(), &json_patch::Patch::deserialize(patch).unwrap()).unwrap();
        assert_eq!(live.at("/spec"), &json!({"size": 1, "both": 3, "env": [{"name": "a"}]}));
    }
}
