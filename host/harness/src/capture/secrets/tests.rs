use davit_engine::k8s::ObjectRef;
use davit_engine::plugin::StepAction;
use serde_json::json;

use super::*;

fn object(kind: &str, name: &str, fields: Value) -> Value {
    let mut object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
    json_patch::merge(&mut object, &fields);
    object
}

fn with_spec(spec: Value, objects: &[Value]) -> Value {
    json!({"addon": object("Addon", "app", json!({"spec": spec})), "objects": objects, "revisions": []})
}

fn layer(kind: &str, values: Value) -> ValuesLayer {
    ValuesLayer {
        source: serde_json::from_value(json!({"kind": kind, "name": "given"})).unwrap(),
        holder: ObjectRef::new("v1", kind, "", "given"),
        values: values.as_object().cloned(),
    }
}

/// The capture with its stand-ins, and the warnings.
fn replaced(capture: Value, layers: &[ValuesLayer]) -> (Value, String) {
    let mut secrets = Secrets::find(&capture, layers, BTreeSet::new(), &[]).unwrap();
    (secrets.replace_all(capture), secrets.warnings().collect())
}

#[track_caller]
fn assert_hides(capture: Value, layers: &[ValuesLayer], secrets: &[&str]) {
    let text = replaced(capture, layers).0.to_string();
    assert!(secrets.iter().all(|secret| !text.contains(secret)), "{text}");
}

#[test]
fn a_credential_that_resembles_a_name_is_replaced_and_one_that_is_a_name_is_warned_of() {
    let values =
        json!({"a": {"password": "Grafana"}, "b": {"password": "grafana"}, "c": {"password": "postgres"}});
    let fields = json!({"metadata": {"labels": {"app": "grafana"}}, "env": [{"name": "PASSWORD", "value": "grafana"}]});
    let objects = [object("Pod", "grafana-0", fields), object("Service", "postgres", json!({}))];
    let (capture, warnings) = replaced(with_spec(json!({"values": values}), &objects), &[]);
    let (values, pod) = (&capture["addon"]["spec"]["values"], &capture["objects"][0]);
    assert!(!values.to_string().contains("rafana"), "{values}");
    assert_eq!(pod["env"][0]["value"], values["b"]["password"]);
    assert_eq!(pod["metadata"], objects[0]["metadata"]);
    assert!(warnings.contains("values.b.password") && warnings.contains("values.c.password"), "{warnings}");
}

#[test]
fn credentials_are_found_in_values_that_were_never_rendered() {
    let values =
        json!({"password": {"value": "hush1"}, "secrets": {"stripe": "hush2-long", "name": "a-reference"}});
    let holder = object("ConfigMap", "given", json!({"data": {"values.yaml": "db: {password: hush3}"}}));
    let capture = with_spec(json!({"values": values}), &[holder]);
    let layers = [layer("ConfigMap", json!({"db": {"password": "hush3"}}))];
    assert_eq!(
        replaced(capture.clone(), &layers).0["addon"]["spec"]["values"]["secrets"]["name"],
        "a-reference"
    );
    assert_hides(capture, &layers, &["hush"]);
}

#[test]
fn what_a_patch_puts_into_a_secret_is_secret() {
    let patches = json!([
        {"target": {"kind": "Secret"}, "patch": "stringData: {a: hush1}"},
        {"patch": "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: hush2}}"},
    ]);
    let (encoded, sum) = (BASE64_STANDARD.encode("hush3"), "5a".repeat(32));
    let target = |kind| ObjectRef::new("v1", kind, "web", "s");
    let mut capture = with_spec(json!({"patches": patches}), &[]);
    capture["revisions"] = json!([{"steps": [
        {"action": StepAction::MergePatch(target("Secret"), json!({"stringData": {"a": "hush4"}}))},
        {"action": StepAction::JsonPatch(target("Secret"), json!([{"op": "add", "path": "/data/a", "value": encoded}]))},
        {"action": StepAction::MergePatch(target("Pod"), json!({"metadata": {"annotations": {"sum": sum}}}))},
    ]}]);
    assert_hides(capture, &[], &["hush", &encoded, &sum]);
}

#[test]
fn a_short_password_is_replaced_within_a_text_and_a_short_value_is_warned_of() {
    let capture = with_spec(json!({"values": {"url": "postgres://app:ab12@db", "flags": "--pin=cd34"}}), &[]);
    assert_hides(capture.clone(), &[], &["ab12", "cd34"]);
    let (_, warnings) = replaced(capture, &[layer("Secret", json!({"code": 4821}))]);
    assert!(warnings.contains("values.code"), "{warnings}");
}

#[test]
fn a_switch_or_a_short_number_rewrites_no_other_field() {
    let pod = object(
        "Pod",
        "p",
        json!({"count": 1, "port": 8080, "env": [{"name": "DISABLE_AUTH", "value": "1"}]}),
    );
    let capture = with_spec(json!({"values": {"pin": 8080}}), std::slice::from_ref(&pod));
    let (capture, _) = replaced(capture, &[]);
    assert_eq!(capture["objects"][0], pod);
    assert_ne!(capture["addon"]["spec"]["values"]["pin"], 8080);
}

#[test]
fn a_name_or_an_images_tag_is_not_taken_for_a_checksum() {
    let hash = "5a".repeat(20);
    let pod = object("Pod", &format!("web.{hash}"), json!({"image": format!("web:{hash}")}));
    assert_eq!(replaced(with_spec(json!({}), std::slice::from_ref(&pod)), &[]).0["objects"][0], pod);
}
