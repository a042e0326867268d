//! A WorkloadRollout that an Addon renders takes no more than the Addon itself could.

use davit_api::{API_VERSION, WorkloadRolloutStatus, keys};
use davit_engine::k8s::ObjectRef;
use serde_json::{Value, json};

use crate::objects::{IMAGE, ObjectExt, deployment, object, reference};
use crate::rig::{Rig, assert_mentions, rendering};

fn workload(kind: &str, image: &str) -> Value {
    deployment("db", image)
        .with(json!({"kind": kind, "spec": {"serviceName": (kind == "StatefulSet").then_some("db")}}))
}

fn rollout(spec: Value) -> Value {
    let spec = json!({"componentName": "db", "deletionPolicy": "Delete"}).with(spec);
    object(&ObjectRef::new(API_VERSION, "WorkloadRollout", "default", "db"), json!({"spec": spec}))
}

fn of_stateful_set() -> Value {
    rollout(json!({"workload": workload("StatefulSet", "ours")}))
}

fn revision() -> Value {
    let address = ObjectRef::new("apps/v1", "ControllerRevision", "default", "db");
    object(&address, json!({"revision": 1, "data": workload("Deployment", "ours")}))
}

#[track_caller]
fn assert_conflict(rig: &Rig) {
    let status: WorkloadRolloutStatus = rig.live(&rollout(json!({}))).status();
    let stalled = status.conditions.iter().find(|it| it.kind == "Stalled" && it.is_true()).unwrap();
    assert_eq!(stalled.reason, "Conflict");
    assert_mentions(&stalled.message, &["spec.adopt"]);
}

#[test]
fn someone_elses_workload_is_a_conflict_until_the_addon_adopts_it() {
    let as_source = json!({"workload": workload("Deployment", "ours"), "sourceRevisionName": "db"});
    let left_by_a_user = json!({"metadata": {"labels": {keys::COMPONENT: "db"}}});
    for (theirs, rendered) in [
        (workload("StatefulSet", "theirs"), vec![of_stateful_set()]),
        (workload("StatefulSet", "theirs").with(left_by_a_user), vec![of_stateful_set()]),
        (workload("StatefulSet", "theirs"), vec![of_stateful_set().annotated("davit.dev/adopt", "true")]),
        (workload("StatefulSet", "theirs").annotated(keys::RELEASED, "other"), vec![of_stateful_set()]),
        (workload("Deployment", "theirs"), vec![rollout(as_source)]),
        (workload("Deployment", "theirs"), vec![revision(), rollout(json!({"targetRevisionName": "db"}))]),
    ] {
        let (rig, spec) = (Rig::start(), rendering(&rendered.iter().collect::<Vec<_>>()));
        rig.create(&theirs);
        let before = rig.live(&theirs);
        rig.apply("a", spec.clone());
        assert_mentions(&rig.stalled("a", "Conflict"), &["default/db exists", "spec.adopt"]);
        rig.remove("a");
        assert_eq!(rig.live(&theirs), before);

        rig.apply("a", spec.with(json!({"adopt": true})));
        rig.ready("a");
        assert!(rig.hub().get(&reference(&theirs)).is_none_or(|taken| taken.text(IMAGE) == "ours"));
        rig.assert_stays_at_rest();
    }
}

#[test]
fn an_adopted_workload_goes_with_the_addon_only_once_its_rollout_has_succeeded() {
    for paused in [true, false] {
        let (rig, theirs) = (Rig::start(), workload("StatefulSet", "theirs"));
        rig.create(&theirs);
        // The second plan starts another attempt, which finds the workload claimed.
        for batches in [1, 2] {
            let plan = json!({"spec": {"rolloutPlan": {"paused": paused, "numBatches": batches}}});
            rig.apply("a", rendering(&[&of_stateful_set().with(plan)]).with(json!({"adopt": true})));
            assert_eq!(rig.live(&theirs).annotation(keys::ROLLOUT), Some("db"));
        }
        rig.remove("a");
        assert_eq!(rig.hub().get(&reference(&theirs)).is_some(), paused);
    }
}

#[test]
fn a_workload_that_the_addon_could_not_know_of_is_refused_by_the_rollout() {
    let (rig, theirs) = (Rig::start(), workload("Deployment", "theirs"));
    // No plugin can grant itself the adoption.
    let rendered = rollout(json!({"targetRevisionName": "db"})).annotated("davit.dev/adopt", "true");
    rig.apply("a", rendering(&[&rendered]));
    rig.create(&theirs);
    rig.create(&revision());
    assert_conflict(&rig);
    assert_eq!(rig.live(&theirs).text(IMAGE), "theirs");

    rig.change("a", json!({"adopt": true}));
    assert_eq!(rig.live(&theirs).text(IMAGE), "ours");
}

#[test]
fn a_workload_that_someone_puts_in_place_of_the_addons_survives_the_addon() {
    let (rig, theirs) = (Rig::start(), workload("StatefulSet", "theirs"));
    rig.roll_out("a", &[&of_stateful_set()]);
    rig.hub().delete(&reference(&theirs)).unwrap();
    rig.create(&theirs);
    assert_conflict(&rig);
    rig.remove("a");
    assert_eq!(rig.live(&theirs).text(IMAGE), "theirs");
}

#[test]
fn an_addon_needs_no_adopt_for_a_workload_that_was_its_own() {
    let (rig, set) = (Rig::start(), workload("StatefulSet", "ours"));
    let orphaning = of_stateful_set().with(json!({"spec": {"deletionPolicy": "Orphan"}}));
    rig.roll_out("a", &[&set.clone().annotated(keys::PRUNE, "false")]);
    let uid = rig.live(&set).uid().to_owned();
    rig.roll_out("a", &[&orphaning]);

    rig.merge(&reference(&set), json!({"metadata": {"annotations": null, "labels": null}}));
    rig.ready("a");
    rig.remove("a");
    rig.apply("b", rendering(&[&orphaning]));
    rig.stalled("b", "Conflict");
    rig.remove("b");
    rig.roll_out("a", &[&orphaning]);
    assert_eq!((rig.live(&set).uid(), rig.live(&set).annotation(keys::ROLLOUT)), (&*uid, Some("db")));
}

#[test]
fn a_rollout_that_a_user_writes_takes_the_workload_that_it_names() {
    let (rig, theirs) = (Rig::start(), workload("StatefulSet", "theirs"));
    rig.create(&theirs);
    rig.create(&of_stateful_set());
    assert_eq!(rig.live(&theirs).text(IMAGE), "ours");
}
