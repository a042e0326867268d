//! Resolves the nulls in a rendered object to what the API server stores when Helm or `kubectl create` sends
//! them.
//!
//! They are not simply sent. An apply of `replicas: null` would own the field and keep resetting it, and the
//! server refuses an apply with a null that a custom resource's schema does not allow.

use serde_json::{Map, Value, json};

use crate::k8s::Object;

/// The fields of built-in kinds that are maps of strings, at any depth. A null in one is an empty string.
const STRING_MAPS: [&str; 7] =
    ["labels", "annotations", "matchLabels", "nodeSelector", "parameters", "volumeAttributes", "options"];
/// The fields of built-in kinds that are maps of quantities. A null in one is zero.
const QUANTITY_MAPS: [&str; 11] = [
    "limits",
    "requests",
    "hard",
    "capacity",
    "overhead",
    "podFixed",
    "min",
    "max",
    "default",
    "defaultRequest",
    "maxLimitRequestRatio",
];
/// The built-in groups with a dot in their name that have such maps outside `metadata`.
const DOTTED_GROUPS: [&str; 5] = [
    "admissionregistration.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "rbac.authorization.k8s.io",
    "storage.k8s.io",
];

/// Removes every key whose value is null.
pub(super) fn drop_all(value: &mut Value) {
    drop_unless_allowed(value, &Value::Null);
}

/// Replaces each null by what the server would store, or removes it if that is nothing.
pub(super) fn resolve<'a>(object: &mut Object, render: impl Iterator<Item = &'a Object>) {
    if !has_null(object.json()) {
        return;
    }
    let maps: &[&str] = match (object.group(), object.kind()) {
        ("", "ConfigMap" | "Secret") => &["/data", "/binaryData", "/stringData"],
        ("", "Service" | "ReplicationController") => &["/spec/selector"],
        _ => &[],
    };
    for pointer in maps.iter().chain(&["/metadata/labels", "/metadata/annotations"]) {
        object.json_mut().pointer_mut(pointer).into_iter().for_each(|map| fill(map, ""));
    }
    if !object.group().contains('.') || DOTTED_GROUPS.contains(&object.group()) {
        fill_built_in(object.json_mut());
    }
    resolve_secret_references(object);
    object.json_mut().get_mut("metadata").into_iter().for_each(drop_all);
    let schema = schema_of(object, render).unwrap_or(&Value::Null);
    drop_unless_allowed(object.json_mut(), schema);
}

/// Makes blank references to Secrets fit for an apply, which refuses a null or a repeated key in a list with keys.
///
/// No other such list accepts a blank item on creation. In a list without keys, the server resolves a null itself.
pub(super) fn resolve_secret_references(object: &mut Object) {
    let is_blank = |item: &Value| item.is_null() || (item.is_object() && item["name"].is_null());
    let pointer = match (object.group(), object.kind()) {
        ("", "ServiceAccount") => "/secrets",
        ("", "Pod") => "/spec/imagePullSecrets",
        ("", "PodTemplate") => "/template/spec/imagePullSecrets",
        ("batch", "CronJob") => "/spec/jobTemplate/spec/template/spec/imagePullSecrets",
        ("" | "apps" | "batch", _) => "/spec/template/spec/imagePullSecrets",
        _ => return,
    };
    // Once a ServiceAccount has a blank item, the server refuses every apply to it.
    let mut keeps_blank = pointer != "/secrets";
    if let Some(Value::Array(items)) = object.json_mut().pointer_mut(pointer) {
        items.retain(|item| !is_blank(item) || std::mem::take(&mut keeps_blank));
        items.iter_mut().filter(|item| is_blank(item)).for_each(|item| *item = json!({"name": ""}));
    }
}

pub(super) fn has_null(value: &Value) -> bool {
    match value {
        Value::Object(map) => map.values().any(has_null),
        Value::Array(items) => items.iter().any(has_null),
        _ => value.is_null(),
    }
}

fn fill(map: &mut Value, zero: &str) {
    let values = map.as_object_mut().into_iter().flat_map(Map::values_mut);
    values.filter(|value| value.is_null()).for_each(|value| *value = zero.into());
}

fn fill_built_in(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(fill_built_in),
        Value::Object(fields) => {
            drop_limits_below_requests(fields);
            for (name, field) in fields {
                match name.as_str() {
                    name if STRING_MAPS.contains(&name) => fill(field, ""),
                    name if QUANTITY_MAPS.contains(&name) => fill(field, "0"),
                    _ => {}
                }
                fill_built_in(field);
            }
        }
        _ => {}
    }
}

/// The server would refuse a limit of zero beside a request. Client-side `kubectl apply` drops such a null.
fn drop_limits_below_requests(resources: &mut Map<String, Value>) {
    if let Some(requests) = resources.get("requests").cloned()
        && let Some(Value::Object(limits)) = resources.get_mut("limits")
    {
        limits.retain(|name, limit| !limit.is_null() || requests[name].is_null());
    }
}

/// The schema of a custom resource, if the addon renders its CRD.
fn schema_of<'a>(object: &Object, mut render: impl Iterator<Item = &'a Object>) -> Option<&'a Value> {
    let (group, version) = object.api_version().split_once('/').filter(|(group, _)| group.contains('.'))?;
    let crd = render.find(|crd| {
        crd.is("apiextensions.k8s.io", "CustomResourceDefinition")
            && crd.text("/spec/group") == group
            && crd.text("/spec/names/kind") == object.kind()
    })?;
    let served = crd.items("/spec/versions").iter().find(|served| served["name"] == version)?;
    Some(&served["schema"]["openAPIV3Schema"])
}

/// The server keeps a null in a nullable field, and anywhere in a field that the schema preserves unknown.
fn drop_unless_allowed(value: &mut Value, schema: &Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| drop_unless_allowed(item, &schema["items"])),
        Value::Object(map) => map.retain(|name, field| {
            let described = schema["properties"].get(name).or_else(|| schema.get("additionalProperties"));
            match described {
                None if schema["x-kubernetes-preserve-unknown-fields"] == true => true,
                _ if field.is_null() => described.is_some_and(|schema| schema["nullable"] == true),
                _ => {
                    drop_unless_allowed(field, described.unwrap_or(&Value::Null));
                    true
                }
            }
        }),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::object;

    fn resolved(path: &str, spec: Value, rendered: Vec<Object>) -> Value {
        let mut object = object(path, json!({}));
        object.set(&["spec"], spec);
        resolve(&mut object, rendered.iter());
        object.at("/spec").clone()
    }

    #[test]
    fn a_null_in_a_map_is_a_zero_value_and_a_null_field_is_unset() {
        let resources = json!({"limits": {"cpu": null, "memory": null}, "requests": {"cpu": "1"}});
        let pod = json!({
            "nodeSelector": {"role": null},
            "securityContext": {"runAsUser": null},
            "affinity": null,
            "containers": [{"resources": resources}],
        });
        let stored = json!({
            "nodeSelector": {"role": ""},
            "securityContext": {},
            "containers": [{"resources": {"limits": {"memory": "0"}, "requests": {"cpu": "1"}}}],
        });
        assert_eq!(resolved("v1/Pod/p", pod, vec![]), stored);
    }

    #[test]
    fn a_blank_pull_secret_gets_the_key_that_an_apply_needs() {
        let pod = json!({"imagePullSecrets": [null, {"name": "a"}, {"name": null}], "args": [null]});
        let sent = json!({"imagePullSecrets": [{"name": ""}, {"name": "a"}], "args": [null]});
        assert_eq!(resolved("v1/Pod/p", pod.clone(), vec![]), sent);
        let workload = resolved("apps/v1/Deployment/d", json!({"template": {"spec": pod}}), vec![]);
        assert_eq!(workload["template"]["spec"], sent);
    }

    #[test]
    fn a_blank_secret_of_a_service_account_is_left_out() {
        let mut account = object("v1/ServiceAccount/s", json!({"secrets": [null, {"name": "a"}]}));
        resolve(&mut account, [].iter());
        assert_eq!(account.at("/secrets"), &json!([{"name": "a"}]));
    }

    #[test]
    fn only_a_selector_that_is_a_plain_map_is_filled() {
        let spec = json!({"selector": {"matchExpressions": null}});
        let filled = json!({"selector": {"matchExpressions": ""}});
        assert_eq!(resolved("v1/Service/s", spec.clone(), vec![]), filled);
        assert_eq!(resolved("apps/v1/Deployment/d", spec, vec![]), json!({"selector": {}}));
    }

    #[test]
    fn a_custom_resource_keeps_the_nulls_that_its_schema_allows() {
        let properties = json!({
            "nullable": {"type": "string", "nullable": true},
            "plain": {"type": "string"},
            "labels": {"additionalProperties": {"type": "string"}},
            "free": {"x-kubernetes-preserve-unknown-fields": true},
        });
        let schema = json!({"openAPIV3Schema": {"properties": {"spec": {"properties": properties}}}});
        let crd =
            json!({"group": "a.io", "names": {"kind": "W"}, "versions": [{"name": "v1", "schema": schema}]});
        let crd = object("apiextensions.k8s.io/v1/CustomResourceDefinition/w", json!({"spec": crd}));
        let spec =
            json!({"nullable": null, "plain": null, "labels": {"a": null}, "free": {"a": {"b": null}}});
        assert_eq!(
            resolved("a.io/v1/W/w", spec.clone(), vec![crd]),
            json!({"nullable": null, "labels": {}, "free": {"a": {"b": null}}})
        );
        assert_eq!(resolved("a.io/v1/W/w", spec, vec![]), json!({"labels": {}, "free": {"a": {}}}));
    }
}
