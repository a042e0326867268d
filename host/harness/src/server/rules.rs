//! Per-kind behaviour of an API server: the few defaults and validations that matter to upgrades.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use davit_engine::k8s::Object;
use serde_json::{Value, json};

/// A group, a kind, and a field that cannot change once the object exists.
const IMMUTABLE: &[(&str, &str, &str)] = &[
    ("", "PersistentVolumeClaim", "/spec/storageClassName"),
    ("", "Secret", "/type"),
    ("apps", "DaemonSet", "/spec/selector"),
    ("apps", "Deployment", "/spec/selector"),
    ("apps", "StatefulSet", "/spec/selector"),
    ("apps", "StatefulSet", "/spec/serviceName"),
    ("apps", "StatefulSet", "/spec/volumeClaimTemplates"),
    ("batch", "Job", "/spec/template"),
    ("davit.dev", "Addon", "/spec/clusterName"),
    ("davit.dev", "Addon", "/spec/instanceName"),
    ("davit.dev", "Addon", "/spec/plugin"),
    ("rbac.authorization.k8s.io", "ClusterRoleBinding", "/roleRef"),
    ("rbac.authorization.k8s.io", "RoleBinding", "/roleRef"),
];

pub(super) fn fill_in_defaults(object: &mut Object) {
    let defaults = match (object.group(), object.kind()) {
        ("apps", "Deployment" | "StatefulSet") => vec![(&["spec", "replicas"][..], json!(1))],
        ("", "Service") => vec![(&["spec", "type"][..], json!("ClusterIP"))],
        ("", "Secret") => vec![(&["type"][..], json!("Opaque"))],
        ("", "Namespace") => vec![(&["status", "phase"][..], json!("Active"))],
        _ => return,
    };
    for (path, value) in defaults {
        if object.at(&format!("/{}", path.join("/"))).is_null() {
            object.set(path, value);
        }
    }
    if let Some(Value::Object(plain)) = object.remove(&["stringData"]) {
        for (key, text) in plain {
            object.set(&["data", &key], BASE64_STANDARD.encode(text.as_str().unwrap_or_default()));
        }
    }
}

/// Clears what a Service has kept unchanged from its `old` type, and its new type does not allow.
pub(super) fn drop_fields_of_old_type(old: &Object, new: &mut Object) {
    const FOR_BALANCERS: [&str; 3] =
        ["allocateLoadBalancerNodePorts", "loadBalancerClass", "healthCheckNodePort"];
    const FOR_ADDRESSES: [&str; 5] =
        ["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy", "internalTrafficPolicy"];
    if !new.is("", "Service") {
        return;
    }
    let has_type = |service: &Object, types: &[&str]| types.contains(&service.text("/spec/type"));
    let loses = |types: &[&str]| has_type(old, types) && !has_type(new, types);
    let loses_node_ports = loses(&["NodePort", "LoadBalancer"]);
    let groups: [(bool, &[&str]); 3] = [
        (loses(&["LoadBalancer"]), &FOR_BALANCERS),
        (loses_node_ports && new.items("/spec/externalIPs").is_empty(), &["externalTrafficPolicy"]),
        (
            loses(&["ClusterIP", "NodePort", "LoadBalancer"]) && has_type(new, &["ExternalName"]),
            &FOR_ADDRESSES,
        ),
    ];
    for key in groups.into_iter().filter(|(is_lost, _)| *is_lost).flat_map(|(_, keys)| keys) {
        if new.at("/spec")[key] == old.at("/spec")[key] {
            new.remove(&["spec", key]);
        }
    }
    if loses_node_ports && let Value::Array(mut ports) = new.at("/spec/ports").clone() {
        let is_old = |number: &Value| old.items("/spec/ports").iter().any(|port| port["nodePort"] == *number);
        for port in ports.iter_mut().filter_map(Value::as_object_mut) {
            port.retain(|key, value| key != "nodePort" || !is_old(value));
        }
        new.set(&["spec", "ports"], ports);
    }
}

/// Gives `result` a real server's defaults where `wanted` is the same as `applied`, which it stored as `stored`.
///
/// Otherwise each list that is applied again would lose the defaults within it, and so seem to have changed.
pub(super) fn default_as_before(result: &mut Value, wanted: &Value, applied: &Value, stored: &Value) {
    let (Value::Object(result), Value::Object(wanted)) = (result, wanted) else { return };
    for (key, wanted) in wanted.iter().filter(|(key, _)| *key != "apiVersion") {
        let has_fields = wanted.as_object().is_some_and(|map| !map.is_empty());
        match (result.get_mut(key), stored.get(key)) {
            (Some(field), _) if has_fields => default_as_before(field, wanted, &applied[key], &stored[key]),
            (Some(field), Some(stored)) if *wanted == applied[key] => field.clone_from(stored),
            (Some(_), None) if *wanted == applied[key] => drop(result.remove(key)),
            _ => {}
        }
    }
}

/// Why `old` cannot be updated to `new`, worded as a real API server would.
pub(super) fn forbidden_change(old: &Object, new: &Object) -> Option<String> {
    let of_kind = IMMUTABLE.iter().filter(|(group, kind, _)| old.is(group, kind)).map(|rule| rule.2);
    let immutable_data = if old.at("/immutable") == true { &["/data", "/binaryData"][..] } else { &[] };
    let field = of_kind.chain(immutable_data.iter().copied()).find(|field| old.at(field) != new.at(field))?;
    let cause = if field == "/roleRef" { "cannot change roleRef" } else { "field is immutable" };
    Some(format!("{}: Invalid value: {cause}", field[1..].replace('/', ".")))
}

/// The error for a workload whose selector does not match its pod template. No schema catches this.
pub(super) fn selector_mismatch(object: &Object) -> Option<String> {
    if object.group() != "apps" {
        return None;
    }
    let selector = object.at("/spec/selector/matchLabels").as_object()?;
    let labels = object.at("/spec/template/metadata/labels");
    let unmatched = selector.iter().any(|(key, value)| labels[key] != *value);
    unmatched.then(|| "spec.template.metadata.labels: `selector` does not match template `labels`".into())
}

pub(super) fn has_generation(object: &Object) -> bool {
    !["", "rbac.authorization.k8s.io"].contains(&object.group())
}

/// Whether the change from `old` to `new` increments `metadata.generation`.
pub(super) fn is_new_generation(old: &Object, new: &Object) -> bool {
    fn content(object: &Object) -> impl Iterator<Item = (&String, &Value)> {
        let fields = object.json().as_object().into_iter().flatten();
        fields.filter(|(key, _)| !["apiVersion", "metadata", "status"].contains(&key.as_str()))
    }
    // A Deployment copies its annotations to its ReplicaSets, so they count as part of its spec.
    let annotations = "/metadata/annotations";
    !content(old).eq(content(new))
        || (old.is("apps", "Deployment") && old.at(annotations) != new.at(annotations))
}
