use super::*;

fn with(mut object: Object, patch: Value) -> Object {
    json_patch::merge(object.json_mut(), &patch);
    object
}

fn cluster(patch: Value) -> Object {
    let fields = json!({
        "metadata": {"uid": "first", "labels": {"env": "prod", "ring": "1"}},
        "status": {"conditions": [{"type": "ControlPlaneInitialized", "status": "True"}]},
    });
    with(with(Object::named(&ObjectRef::new(API_VERSIONS[0], KIND, "fleet", "edge")), fields), patch)
}

fn deleted(finalizer: &str) -> Object {
    cluster(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": [finalizer]}}))
}

/// The TargetCluster after the one write that settles it.
#[track_caller]
fn written(cluster: &Object, target: Option<Object>) -> Object {
    let result = match (decide(Some(cluster), target.as_ref()), target) {
        (Enrolment::Write(Write::Create(created)), None) => created,
        (Enrolment::Write(Write::MergePatch(_, patch)), Some(target)) => {
            assert_eq!(patch["metadata"]["resourceVersion"], target.resource_version());
            with(target, patch)
        }
        (other, _) => panic!("{other:?}"),
    };
    assert_eq!(decide(Some(cluster), Some(&result)), Enrolment::Settled);
    result
}

fn kept(patch: Value) -> Object {
    with(written(&cluster(json!({})), None), patch)
}

fn made_by_a_user() -> Object {
    let address = ObjectRef::new(API_VERSION, "TargetCluster", "fleet", "edge");
    with(Object::named(&address), json!({"spec": {"kubeconfigSecretRef": {"name": "theirs"}}}))
}

#[test]
fn a_cluster_is_enrolled_once_its_control_plane_is_initialized_and_stays_if_it_loses_its_status() {
    let waiting = json!([{"type": "ControlPlaneInitialized", "status": "False"}]);
    for status in [Value::Null, json!({"conditions": waiting})] {
        let cluster = cluster(json!({"status": status}));
        assert_eq!(decide(Some(&cluster), None), Enrolment::Settled);
        assert_eq!(decide(Some(&cluster), Some(&kept(json!({})))), Enrolment::Settled);
    }
    assert_eq!(decide(Some(&deleted("infrastructure")), None), Enrolment::Settled);
    assert_eq!(kept(json!({})).at("/spec"), &json!({"kubeconfigSecretRef": {"name": "edge-kubeconfig"}}));
}

#[test]
fn labels_follow_the_cluster_and_what_a_user_added_stays() {
    let spec = json!({"values": {"a": null}, "windows": [{}], "kubeconfigSecretRef": {"name": "other"}});
    let mut target = kept(json!({"metadata": {"labels": {"mine": "a", "env": "edited"}}}));
    target.set(&["spec"], spec.clone());
    let labels = json!({"ring": null, "zone": "b", keys::MANAGED: "true", keys::WORKER_NAME: "blue"});
    let target = written(&cluster(json!({"metadata": {"labels": labels}})), Some(target));
    let expected = json!({"mine": "a", "env": "prod", "zone": "b", keys::WORKER_NAME: "blue"});
    assert_eq!((target.at("/metadata/labels"), target.at("/spec")), (&expected, &spec));

    let target = written(&cluster(json!({"metadata": {"labels": null}})), Some(target));
    assert_eq!(target.at("/metadata/labels"), &json!({"mine": "a"}));
}

#[test]
fn a_clusters_pause_is_copied_and_lifted_and_a_users_own_is_never_lifted() {
    let resumed = cluster(json!({"spec": {"paused": false}}));
    for patch in [json!({"spec": {"paused": true}}), json!({"metadata": {"annotations": {PAUSED: ""}}})] {
        let paused = cluster(patch);
        assert_eq!(written(&paused, None).at("/spec/pause"), true);
        let target = written(&paused, Some(kept(json!({}))));
        let target = written(&paused, Some(with(target, json!({"spec": {"pause": false}}))));
        assert_eq!(target.at("/spec/pause"), true);
        assert_eq!(written(&resumed, Some(target)).at("/spec/pause"), false);

        for cluster in [&paused, &resumed] {
            assert_eq!(
                decide(Some(cluster), Some(&kept(json!({"spec": {"pause": true}})))),
                Enrolment::Settled
            );
        }
    }
}

#[test]
fn a_users_target_cluster_is_neither_changed_nor_deleted_until_it_is_handed_over() {
    let theirs =
        with(made_by_a_user(), json!({"metadata": {"annotations": {keys::CLUSTER_API_UID: "first"}}}));
    assert!(matches!(decide(Some(&cluster(json!({}))), Some(&theirs)), Enrolment::Conflict(_)));
    for cluster in [None, Some(&deleted("infrastructure"))] {
        assert_eq!(decide(cluster, Some(&theirs)), Enrolment::Settled);
    }

    let annotated =
        |value| with(made_by_a_user(), json!({"metadata": {"annotations": {keys::CLUSTER_API: value}}}));
    assert_eq!(decide(Some(&cluster(json!({}))), Some(&annotated("false"))), Enrolment::Settled);
    assert_eq!(decide(None, Some(&annotated("true"))), Enrolment::Settled, "its Cluster may yet come");
    let target = written(&cluster(json!({})), Some(annotated("true")));
    assert_eq!(
        (target.label("env"), target.text("/spec/kubeconfigSecretRef/name")),
        (Some("prod"), "theirs")
    );
}

#[test]
fn a_target_cluster_goes_with_its_cluster_unless_that_orphans_it() {
    let replaced = cluster(json!({"metadata": {"uid": "second"}}));
    for cluster in [None, Some(&deleted("infrastructure")), Some(&replaced)] {
        assert_eq!(decide(cluster, Some(&kept(json!({})))), Enrolment::Delete);
    }
    let Enrolment::Write(Write::MergePatch(_, patch)) =
        decide(Some(&deleted("orphan")), Some(&kept(json!({}))))
    else {
        panic!("it is not orphaned");
    };
    for cluster in [None, Some(&deleted("orphan")), Some(&deleted("infrastructure"))] {
        assert_eq!(decide(cluster, Some(&kept(patch.clone()))), Enrolment::Settled);
    }
}

#[test]
fn the_garbage_collector_has_no_say_and_the_version_that_is_served_changes_nothing() {
    let older = written(&cluster(json!({"apiVersion": API_VERSIONS[1]})), None);
    assert_eq!(*older.at("/metadata/ownerReferences"), Value::Null);
    assert_eq!(decide(Some(&cluster(json!({}))), Some(&older)), Enrolment::Settled);
}
