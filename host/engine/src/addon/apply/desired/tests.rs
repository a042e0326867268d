use davit_api::AddonStatus;

use super::*;
use crate::addon::revision::{Purpose, RevisionBasis};
use crate::testing::{object, revision_after};

fn owner() -> Owner {
    Owner { installation: "davit".into(), namespace: "ns".into(), name: "a".into() }
}

/// The last of a series of revisions, none of which was healthy.
fn last_of(renders: &[&[Object]]) -> Revision {
    let next = |previous: Option<Revision>, objects: &&[Object]| {
        Some(revision_after(previous.as_ref(), &AddonStatus::default(), objects.to_vec()))
    };
    renders.iter().fold(None, next).unwrap()
}

/// `object` as revision `number` has marked it, with these entries of `managedFields`.
fn live(mut object: Object, number: i64, entries: Value) -> Object {
    owner().stamp(&mut object, &Mark { lineage: "x".into(), number });
    object.set(&["metadata", "managedFields"], entries);
    object
}

fn entry(manager: &str, fields: Value) -> Value {
    let operation = if manager == "davit" { "Apply" } else { "Update" };
    json!({"manager": manager, "operation": operation, "fieldsV1": fields})
}

/// Asks about the revision's first object.
fn with_desired<T>(revision: &Revision, ask: impl FnOnce(DesiredObject) -> T) -> T {
    ask(DesiredObject::new(&revision.render.manifest.objects[0], revision, &owner(), &AddonSpec::default()))
}

fn sent(revision: &Revision, live: &Object, pointer: &str) -> Value {
    with_desired(revision, |desired| desired.as_applied_to(Some(live)).at(pointer).clone())
}

fn deployment(spec: Value) -> Object {
    object("apps/v1/Deployment/d", json!({"spec": spec}))
}

fn sized(replicas: i64) -> [Object; 1] {
    [deployment(json!({"replicas": replicas}))]
}

fn autoscaled() -> [Object; 2] {
    let scaler = json!({"spec": {"scaleTargetRef": {"name": "d"}}});
    [deployment(json!({})), object("keda.sh/v1alpha1/ScaledObject/h", scaler)]
}

fn scaled_by(manager: &str, number: i64) -> Object {
    let scale = json!({"manager": manager, "operation": "Update", "subresource": "scale"});
    live(deployment(json!({"replicas": 2})), number, json!([scale]))
}

#[test]
fn replicas_are_left_to_an_autoscaler_but_not_to_a_person() {
    let revision = last_of(&[&sized(3)]);
    assert_eq!(sent(&revision, &scaled_by("keda", 1), "/spec/replicas"), Value::Null);
    assert_eq!(sent(&revision, &scaled_by("kubectl", 1), "/spec/replicas"), 3);
}

#[test]
fn replicas_are_handed_to_a_new_autoscaler_as_they_are() {
    let owned = json!([entry("davit", json!({"f:spec": {"f:replicas": {}}}))]);
    let live = live(deployment(json!({"replicas": 3})), 1, owned);
    assert_eq!(sent(&last_of(&[&sized(3), &autoscaled()]), &live, "/spec/replicas"), 3);
}

#[test]
fn an_upgrade_takes_replicas_back_once_if_it_drops_the_autoscaler_or_changes_the_count() {
    let (three, five, auto) = (&sized(3)[..], &sized(5)[..], &autoscaled()[..]);
    let both = &[five[0].clone(), auto[1].clone()][..];
    type Renders<'a> = &'a [&'a [Object]];
    let cases: [(Renders, i64, Option<i64>); 9] = [
        (&[auto, five], 1, Some(5)),
        (&[both, five], 1, Some(5)),
        (&[three, five], 1, Some(5)),
        (&[three, five], 2, None),
        (&[five, five], 1, None),
        (&[three, both], 1, None),
        // The second revision was replaced or rolled back, before or after it had applied the workload.
        (&[three, five, five], 1, Some(5)),
        (&[three, five, three], 1, None),
        (&[three, five, three], 2, Some(3)),
    ];
    for (index, (renders, mark, count)) in cases.into_iter().enumerate() {
        let replicas = sent(&last_of(renders), &scaled_by("keda", mark), "/spec/replicas");
        assert_eq!(replicas.as_i64(), count, "case {index}");
    }
}

#[test]
fn a_dropped_autoscaler_cannot_take_replicas_again_before_it_is_pruned() {
    let (revision, live) = (last_of(&[&autoscaled(), &sized(5)]), scaled_by("kube-controller-manager", 2));
    for (pruned, count) in [(Some(1), Some(5)), (Some(2), None)] {
        let sent =
            with_desired(&revision, |desired| DesiredObject { pruned, ..desired }.as_applied_to(Some(&live)));
        assert_eq!(sent.at("/spec/replicas").as_i64(), count);
    }
}

#[test]
fn a_failure_policy_may_be_tightened_but_not_loosened() {
    let webhook = |policy: Option<&str>| {
        let hooks = json!({"webhooks": [{"name": "w", "failurePolicy": policy}]});
        object("admissionregistration.k8s.io/v1/MutatingWebhookConfiguration/w", hooks)
    };
    let policy = json!({"f:webhooks": {r#"k:{"name":"w"}"#: {"f:failurePolicy": {}}}});
    for (rendered, actual, manager, expected) in [
        (Some("Ignore"), "Fail", Some("istiod"), None),
        (Some("Ignore"), "Fail", Some("davit"), Some("Ignore")),
        (Some("Ignore"), "Fail", None, Some("Ignore")),
        (Some("Fail"), "Ignore", Some("istiod"), Some("Fail")),
        (None, "Ignore", Some("istiod"), Some("Fail")),
        (None, "Fail", None, None),
    ] {
        let entries = manager.iter().map(|manager| entry(manager, policy.clone())).collect();
        let revision = last_of(&[&[webhook(None)], &[webhook(rendered)]]);
        let sent = sent(&revision, &live(webhook(Some(actual)), 1, entries), "/webhooks/0/failurePolicy");
        assert_eq!(sent.as_str(), expected, "{rendered:?} over {actual} of {manager:?}");
    }
}

#[test]
fn the_default_failure_policy_of_v1beta1_is_no_drift() {
    let webhook = |policy: Option<&str>| {
        let hooks = json!({"webhooks": [{"name": "w", "failurePolicy": policy}]});
        object("admissionregistration.k8s.io/v1beta1/MutatingWebhookConfiguration/w", hooks)
    };
    let live = live(webhook(Some("Ignore")), 1, json!([]));
    assert_eq!(sent(&last_of(&[&[webhook(None)]]), &live, "/webhooks/0/failurePolicy"), Value::Null);
}

#[test]
fn an_upgrade_takes_over_an_edited_item_but_not_one_that_was_added() {
    let listing = |names: &[&str]| {
        deployment(json!({"env": names.iter().map(|it| json!({"name": it})).collect::<Value>()}))
    };
    let item = |name: &str| json!({"f:spec": {"f:env": {format!(r#"k:{{"name":"{name}"}}"#): {".": {}, "f:name": {}}}}});
    let entries = json!([entry("davit", item("a")), entry("editor", item("theirs"))]);
    let live = live(listing(&["a", "theirs"]), 1, entries);
    let is_taken = |before: &[&str], after: &[&str]| {
        let revision = last_of(&[&[listing(before)], &[listing(after)]]);
        matches!(with_desired(&revision, |it| it.next_action(Some(&live))), ApplyAction::Prepare(_))
    };
    assert!(is_taken(&["a", "b"], &["a", "b"]) && is_taken(&["a", "b"], &["a"]));
    assert!(!is_taken(&["a"], &["a", "b"]));
}

/// What the second entry of `managedFields` owns once the upgrade from `before` to `after` is prepared.
fn left_to_other(before: &Value, after: Value, ours: Value, (manager, theirs): (&str, Value)) -> Value {
    let entries = json!([entry("davit", json!({"f:spec": ours})), entry(manager, json!({"f:spec": theirs}))]);
    let revision = last_of(&[&[deployment(before.clone())], &[deployment(after)]]);
    match with_desired(&revision, |it| it.next_action(Some(&live(deployment(before.clone()), 1, entries)))) {
        ApplyAction::Prepare(Write::JsonPatch(_, patch)) => {
            patch[1]["value"][0]["fieldsV1"]["f:spec"].clone()
        }
        _ => theirs,
    }
}

#[test]
fn an_upgrade_that_drops_a_field_takes_over_what_replaced_a_part_of_it() {
    let main = |fields| json!({"f:containers": {r#"k:{"name":"main"}"#: fields}});
    let before = json!({"containers": [{"name": "main", "probe": {"httpGet": {"port": 80}}}]});
    let theirs = main(json!({"f:probe": {"f:tcpSocket": {".": {}, "f:port": {}}}, "f:tty": {}}));
    let left = |after| {
        left_to_other(&before, after, main(json!({".": {}, "f:name": {}})), ("editor", theirs.clone()))
    };
    assert_eq!(left(json!({"containers": [{"name": "main"}]})), main(json!({"f:tty": {}})));
    assert_eq!(left(before.clone()), theirs);
}

#[test]
fn an_upgrade_that_drops_a_list_or_annotations_leaves_what_others_added_to_them() {
    let (env, metadata) = (json!([{"name": "a", "value": "1"}]), json!({"annotations": {"a": "1"}}));
    let before = json!({"template": {"env": env, "metadata": metadata}});
    let env = |name: &str| json!({format!(r#"k:{{"name":"{name}"}}"#): {".": {}, "f:name": {}}});
    let ours = json!({"f:template": {"f:env": env("a")}});
    let theirs = json!({"f:template": {"f:env": env("b"), "f:metadata": {"f:annotations": {"f:b": {}}}}});
    for manager in ["injector", "before-first-apply"] {
        assert_eq!(left_to_other(&before, json!({}), ours.clone(), (manager, theirs.clone())), theirs);
    }
}

#[test]
fn an_upgrade_takes_over_only_what_it_drops_of_an_object_that_had_no_managed_fields() {
    let (main, sidecar) = (r#"k:{"name":"main"}"#, r#"k:{"name":"sidecar"}"#);
    let before = json!({"hostNetwork": true, "containers": [{"name": "main"}, {"name": "sidecar"}]});
    let (rendered, defaulted) =
        (json!({".": {}, "f:name": {}}), json!({".": {}, "f:name": {}, "f:policy": {}}));
    let ours = json!({"f:hostNetwork": {}, "f:containers": {main: rendered, sidecar: rendered}});
    let all = json!({"f:hostNetwork": {}, "f:containers": {main: defaulted, sidecar: defaulted}, "f:volumeName": {}});
    assert_eq!(
        left_to_other(&before, json!({"containers": [{"name": "main"}]}), ours, ("before-first-apply", all)),
        json!({"f:containers": {main: defaulted}, "f:volumeName": {}})
    );
}

#[test]
fn a_render_of_the_first_release_keeps_dropping_nulls_also_when_it_is_returned_to() {
    let mut blank = object("v1/ConfigMap/c", json!({}));
    blank.set(&["data", "key"], Value::Null);
    let data = |revision: &Revision| with_desired(revision, |it| it.as_applied_to(None).at("/data").clone());
    let status = AddonStatus::default();
    let mut old = Revision { earlier: None, ..revision_after(None, &status, vec![blank.clone()]) };
    old.render.context.revision = 1;
    let mut upgrade = revision_after(Some(&old), &status, vec![blank]);
    upgrade.render.context.revision = 2;
    let basis = RevisionBasis {
        number: 3,
        previous: Some(&upgrade),
        status: &status,
        new_lineage: String::new(),
        now: old.created,
    };
    let rollback = Revision::new(Purpose::Upgrade, old.render.clone(), Vec::new(), basis);
    assert_eq!([&old, &upgrade, &rollback].map(data), [json!({}), json!({"key": ""}), json!({})]);
}
