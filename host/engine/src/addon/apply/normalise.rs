//! What to send for a rendered object, so that Davit does not keep overwriting the API server or other
//! controllers.

use base64::prelude::{BASE64_STANDARD, Engine};
use davit_api::IgnoredFields;
use serde_json::{Value, json};

use super::{adoption, nulls};
use crate::addon::revision::Revision;
use crate::k8s::{Object, managed_fields};
use crate::render::manifest::Manifest;

/// `rendered` without nulls, what only the server may set, or what another controller fills in.
pub(crate) fn normalise(rendered: &Object) -> Object {
    let mut object = rendered.clone();
    nulls::drop_all(object.json_mut());
    nulls::resolve_secret_references(&mut object);
    without_fields_of_others(object)
}

/// What `revision` sends for `rendered`, apart from Davit's marks.
pub(crate) fn for_revision(rendered: &Object, revision: &Revision) -> Object {
    match &revision.earlier {
        Some(earlier) if earlier.keeps_nulls_of(revision.render.context.revision) => {
            normalise_resolving_nulls(rendered, &revision.render.manifest)
        }
        _ => normalise(rendered),
    }
}

/// Like [`normalise`], but with what the server would store for each null.
pub(crate) fn normalise_resolving_nulls(rendered: &Object, manifest: &Manifest) -> Object {
    as_sent(rendered, manifest.objects.iter().chain(&manifest.hooks))
}

/// What a new revision sends for `rendered`, apart from Davit's marks. Its CRD may be in the rest of the `render`.
pub fn as_sent<'a>(rendered: &Object, render: impl Iterator<Item = &'a Object>) -> Object {
    let mut object = rendered.clone();
    nulls::resolve(&mut object, render);
    without_fields_of_others(object)
}

fn without_fields_of_others(mut object: Object) -> Object {
    object.remove(&["status"]);
    let server_set = [
        "uid",
        "resourceVersion",
        "generation",
        "creationTimestamp",
        "deletionTimestamp",
        "managedFields",
        "selfLink",
    ];
    for field in server_set {
        object.remove(&["metadata", field]);
    }
    // The server stores stringData as data, where an apply could never again remove it.
    if object.is("", "Secret")
        && let Some(Value::Object(plain)) = object.remove(&["stringData"])
    {
        for (key, value) in plain {
            object.set(&["data", &key], BASE64_STANDARD.encode(value.as_str().unwrap_or_default()));
        }
    }
    if object.is("rbac.authorization.k8s.io", "ClusterRole") && object.at("/aggregationRule").is_object() {
        object.remove(&["rules"]);
    }
    let bundles = match object.group() {
        "admissionregistration.k8s.io" => expand(&object, "/webhooks/*/clientConfig/caBundle"),
        "apiextensions.k8s.io" => expand(&object, "/spec/conversion/webhook/clientConfig/caBundle"),
        "apiregistration.k8s.io" => expand(&object, "/spec/caBundle"),
        _ => Vec::new(),
    };
    for path in bundles {
        if !is_certificate(get(object.json(), &path)) {
            put(&mut object, &path, Value::Null);
        }
    }
    object
}

/// Changes `wanted` so that applying it keeps what others may set in `live`: `ignoreFields`, placeholders in
/// Secrets, and the cluster's CA certificate.
pub(crate) fn yield_ignored_fields(wanted: &mut Object, live: &Object, ignored: &[IgnoredFields]) {
    let applies = |rule: &&IgnoredFields| {
        (rule.kind.is_empty() || rule.kind == live.kind())
            && (rule.name.is_empty() || rule.name == live.name())
    };
    let pointers = ignored.iter().filter(applies).flat_map(|rule| &rule.paths);
    for path in pointers.flat_map(|pointer| ignored_paths(wanted, pointer)).collect::<Vec<_>>() {
        // Leaving out a field that nobody else owns would remove it. So would leaving an item out of its list.
        let must_be_sent = managed_fields::owns(live, wanted, &path) || is_list_item(wanted, &path);
        let value = if must_be_sent { counterpart(wanted, live, &path).cloned() } else { Some(Value::Null) };
        value.into_iter().for_each(|value| put(wanted, &path, value));
    }

    // An empty value in a Secret is a placeholder that the workload fills in.
    for path in if wanted.is("", "Secret") { expand(wanted, "/data/*") } else { Vec::new() } {
        if get(wanted.json(), &path) == ""
            && !managed_fields::owns(live, wanted, &path)
            && !get(live.json(), &path).is_null()
        {
            put(wanted, &path, Value::Null);
        }
    }

    // kube-controller-manager undoes any other data there.
    for path in if adoption::is_root_ca(wanted) { expand(wanted, "/data/*") } else { Vec::new() } {
        if !managed_fields::owns(live, wanted, &path) {
            put(wanted, &path, Value::Null);
        }
    }
}

/// Changes `wanted` so that applying it leaves the replica count to an autoscaler.
pub(crate) fn yield_replicas(wanted: &mut Object, live: &Object) {
    let replicas = ["spec".to_owned(), "replicas".to_owned()];
    if !managed_fields::owns(live, wanted, &replicas) {
        put(wanted, &replicas, Value::Null);
    } else if wanted.at("/spec/replicas").is_null() {
        // Until the autoscaler first acts, dropping the field would fall back to one replica.
        put(wanted, &replicas, live.at("/spec/replicas").clone());
    }
}

/// Whether the render that is compared with a live object has been applied to it before.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Applied {
    Before,
    NotYet,
}

/// Changes `wanted` so that applying it lets others tighten a webhook's `failurePolicy`, but not loosen it.
/// A workload such as istiod is installed with Ignore, and sets Fail once it serves.
pub(crate) fn yield_failure_policies(wanted: &mut Object, live: &Object, applied: Applied) {
    if wanted.group() != "admissionregistration.k8s.io" {
        return;
    }
    let fails_by_default = wanted.api_version() != "admissionregistration.k8s.io/v1beta1";
    for mut path in expand(wanted, "/webhooks/*") {
        path.push("failurePolicy".into());
        // A Fail that nobody owns is the default, which a new render may replace. After an apply, it is
        // enough that Davit has lost the field.
        let is_theirs = !managed_fields::owns(live, wanted, &path)
            && (applied == Applied::Before || managed_fields::has_owner(live, wanted, &path));
        match (get(wanted.json(), &path).as_str(), counterpart(wanted, live, &path).and_then(Value::as_str)) {
            (Some("Ignore"), Some("Fail")) if is_theirs => put(wanted, &path, Value::Null),
            (None, Some("Ignore")) if fails_by_default => put(wanted, &path, "Fail".into()),
            _ => {}
        }
    }
}

/// A merge patch that removes a defaulted block, such as `rollingUpdate`, which the new strategy forbids. An
/// apply cannot remove it, because Davit does not own it.
pub(crate) fn stale_block_patch(wanted: &Object, live: &Object) -> Option<Value> {
    let (parent, switch, using_block, block) = match (wanted.group(), wanted.kind()) {
        ("apps", "Deployment") => ("strategy", "type", "RollingUpdate", "rollingUpdate"),
        ("apps", "StatefulSet") => ("updateStrategy", "type", "RollingUpdate", "rollingUpdate"),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => {
            ("conversion", "strategy", "Webhook", "webhook")
        }
        _ => return None,
    };
    // A CRD that drops its conversion altogether falls back to the strategy None.
    let dropped = block == "webhook"
        && !managed_fields::applied(live)["f:spec"]["f:conversion"]["f:strategy"].is_null();
    let mode = wanted.at("/spec")[parent][switch].as_str().or(dropped.then_some("None"))?;
    (mode != using_block && live.at("/spec")[parent][block].is_object())
        .then(|| json!({"metadata": {"uid": live.uid()}, "spec": {parent: {switch: mode, block: null}}}))
}

fn is_certificate(bundle: &Value) -> bool {
    let text: String = bundle.as_str().unwrap_or_default().split_whitespace().collect();
    BASE64_STANDARD.decode(text).is_ok_and(|pem| String::from_utf8_lossy(&pem).contains("-----BEGIN"))
}

/// A trailing `*` on a list means the whole list, so that items which others add or remove are ignored too.
fn ignored_paths(object: &Object, pointer: &str) -> Vec<Vec<String>> {
    let mut paths = expand(object, pointer);
    for path in paths.iter_mut().filter(|path| pointer.ends_with("/*") && is_list_item(object, path)) {
        path.pop();
    }
    paths.dedup();
    paths
}

fn is_list_item(object: &Object, path: &[String]) -> bool {
    path.split_last().is_some_and(|(_, parent)| get(object.json(), parent).is_array())
}

/// The fields of `object` that a JSON pointer with wildcards names, except its API version, kind, namespace
/// and name.
fn expand(object: &Object, pointer: &str) -> Vec<Vec<String>> {
    let mut paths = vec![Vec::new()];
    for segment in pointer.split('/').skip(1).map(|segment| segment.replace("~1", "/").replace("~0", "~")) {
        let children = |path: &Vec<String>| -> Vec<Vec<String>> {
            let keys = match get(object.json(), path) {
                Value::Object(map) => map.keys().cloned().collect(),
                Value::Array(items) => (0..items.len()).map(|index| index.to_string()).collect(),
                _ => Vec::new(),
            };
            let matching = keys.into_iter().filter(|key| segment == "*" || *key == segment);
            matching.map(|key| [path.as_slice(), &[key]].concat()).collect()
        };
        paths = paths.iter().flat_map(children).collect();
    }
    let identifies = |path: &[String]| match path {
        [top] => matches!(top.as_str(), "apiVersion" | "kind" | "metadata"),
        [top, field] => top == "metadata" && matches!(field.as_str(), "name" | "namespace"),
        _ => path.is_empty(),
    };
    paths.retain(|path| !identifies(path));
    paths
}

fn get<'a>(root: &'a Value, path: &[String]) -> &'a Value {
    path.iter().fold(root, |value, segment| match segment.parse::<usize>() {
        Ok(index) if value.is_array() => &value[index],
        _ => &value[segment],
    })
}

/// The value in `live` at `wanted`'s `path`; none if there is no telling which item of a list is meant.
fn counterpart<'a>(wanted: &Object, live: &'a Object, path: &[String]) -> Option<&'a Value> {
    (1..=path.len()).try_fold(live.json(), |parent, depth| {
        let by_position = get(parent, &path[depth - 1..depth]);
        let (Value::Array(theirs), Value::Array(ours)) = (parent, get(wanted.json(), &path[..depth - 1]))
        else {
            return Some(by_position);
        };
        let name = &get(wanted.json(), &path[..depth])["name"];
        let is_namesake = |item: &&Value| item["name"] == *name;
        match name.is_string() && ours.iter().filter(is_namesake).count() == 1 {
            true => Some(theirs.iter().find(is_namesake).unwrap_or(&Value::Null)),
            false => (ours.len() == theirs.len()).then_some(by_position),
        }
    })
}

/// Null removes the key of a map, and leaves the item of a list as it is.
fn put(object: &mut Object, path: &[String], value: Value) {
    let Some((key, parents)) = path.split_last() else { return };
    let parent =
        parents.iter().try_fold(object.json_mut(), |value, segment| match segment.parse::<usize>() {
            Ok(index) if value.is_array() => value.get_mut(index),
            _ => value.get_mut(segment),
        });
    match (parent, value) {
        (Some(Value::Object(map)), Value::Null) => drop(map.remove(key)),
        (Some(Value::Object(map)), value) => drop(map.insert(key.clone(), value)),
        (Some(Value::Array(items)), value) if !value.is_null() => {
            if let Some(item) = key.parse().ok().and_then(|index: usize| items.get_mut(index)) {
                *item = value;
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::object;

    fn with_entries(mut live: Object, entries: Value) -> Object {
        live.set(&["metadata", "managedFields"], entries);
        live
    }

    fn deployment(spec: Value) -> Object {
        object("apps/v1/Deployment/d", json!({"spec": spec}))
    }

    fn applied(fields: Value) -> Value {
        json!({"manager": "davit", "operation": "Apply", "fieldsV1": fields})
    }

    #[test]
    fn string_data_becomes_data() {
        let secret = normalise(&object("v1/Secret/s", json!({"stringData": {"a": "x"}, "status": {}})));
        assert_eq!(secret, object("v1/Secret/s", json!({"data": {"a": "eA=="}})));
    }

    #[test]
    fn a_placeholder_bundle_is_not_claimed_but_a_real_one_is() {
        let real = BASE64_STANDARD.encode("-----BEGIN CERTIFICATE-----");
        let hooks = json!([{"clientConfig": {"caBundle": "Cg=="}}, {"clientConfig": {"caBundle": real}}]);
        let kind = "admissionregistration.k8s.io/v1/ValidatingWebhookConfiguration/w";
        let sent = normalise(&object(kind, json!({"webhooks": hooks})));
        assert_eq!(
            sent.at("/webhooks"),
            &json!([{"clientConfig": {}}, {"clientConfig": {"caBundle": real}}])
        );
    }

    #[test]
    fn an_ignored_field_keeps_its_live_value_whoever_owns_it() {
        let ignored =
            [IgnoredFields { kind: "ConfigMap".into(), name: String::new(), paths: vec!["/data/*".into()] }];
        let live = object("v1/ConfigMap/c", json!({"data": {"ours": "old", "theirs": "edited"}}));
        let live = with_entries(live, json!([applied(json!({"f:data": {"f:ours": {}}}))]));
        let mut wanted = object("v1/ConfigMap/c", json!({"data": {"ours": "new", "theirs": "new"}}));
        yield_ignored_fields(&mut wanted, &live, &ignored);
        assert_eq!(wanted.at("/data"), &json!({"ours": "old"}));
    }

    #[test]
    fn an_ignored_list_item_keeps_its_live_value_and_all_items_are_the_whole_list() {
        let env = |a: &str, b: &str| json!([{"name": "a", "value": a}, {"name": "b", "value": b}]);
        let conceded = |path: &str, rendered: &Value, live: Value| {
            let mut wanted = deployment(json!({"list": rendered}));
            let paths = vec![format!("/spec/list/{path}")];
            let rule = IgnoredFields { kind: String::new(), name: String::new(), paths };
            yield_ignored_fields(&mut wanted, &deployment(json!({"list": live})), &[rule]);
            wanted.at("/spec/list").clone()
        };
        let args = json!(["x", "y"]);
        assert_eq!(conceded("1", &env("x", "y"), env("edited", "edited")), env("x", "edited"));
        assert_eq!(conceded("0", &args, json!(["edited", "edited"])), json!(["edited", "y"]));
        assert_eq!(conceded("0", &args, json!(["y"])), args);
        assert_eq!(conceded("*", &args, json!(["x", "y", "added"])), Value::Null);
        let mounts = json!([{"name": "same", "mountPath": "/a"}, {"name": "same", "mountPath": "/b"}]);
        assert_eq!(conceded("1", &mounts, mounts.clone()), mounts);
    }

    #[test]
    fn a_defaulted_rolling_update_is_cleared_before_a_switch_to_recreate() {
        let live = deployment(json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {}}}));
        assert_eq!(stale_block_patch(&deployment(json!({})), &live), None);
        let patch = stale_block_patch(&deployment(json!({"strategy": {"type": "Recreate"}})), &live).unwrap();
        assert_eq!(patch["spec"], json!({"strategy": {"type": "Recreate", "rollingUpdate": null}}));
    }
}
