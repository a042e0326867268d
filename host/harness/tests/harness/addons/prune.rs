//! Davit deletes exactly the objects that it can prove it owns and that are no longer rendered.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use davit_engine::k8s::ObjectRef;
use davit_engine::ports::Write;
use davit_harness::{MemoryWorld, Request};

use super::*;

fn take_deletions(rig: &Rig) -> Vec<String> {
    rig.take_changes().iter().filter_map(|change| Some(change.strip_prefix("delete ")?.into())).collect()
}

#[test]
fn a_render_that_fails_is_empty_or_cannot_be_applied_prunes_nothing() {
    let rig = Rig::start();
    let (kept, dropped) = (config_map("kept"), config_map("dropped"));
    rig.roll_out("a", &[&kept, &dropped]);
    rig.take_changes();

    rig.apply("a", rendering(&[&kept]).with(json!({"values": {"refuseRender": "half done"}})));
    rig.reports("a", &["PluginRefused", "half done"]);
    rig.apply("a", rendering(&[]));
    rig.reports("a", &["EmptyRender", "allowEmpty"]);
    assert_eq!(rig.take_changes(), NOTHING);

    let invalid =
        deployment("invalid", "app:1").with(json!({"spec": {"selector": {"matchLabels": {"a": "b"}}}}));
    let once = json!({"retry": {"limit": 0}, "onUpgradeFailure": "Stay"});
    rig.apply("a", rendering(&[&kept, &invalid]).with(once));
    assert_eq!(rig.reports("a", &["ApplyFailed", "Deployment default/invalid"]).phase, Some(Phase::Failed));
    assert_eq!(rig.present(&[&kept, &dropped]), ["kept", "dropped"]);

    rig.apply("a", rendering(&[]).with(json!({"allowEmpty": true})));
    rig.ready("a");
    assert_eq!(rig.present(&[&kept, &dropped]), NOTHING);
}

#[test]
fn what_holds_data_or_keep_annotation_is_kept_and_listed_and_can_be_adopted_again() {
    let rig = Rig::start();
    let (home, claim, crd) =
        (namespace("home"), claim("data").in_namespace("home"), definition(EXAMPLE, "Widget"));
    let precious = config_map("precious").annotated(keys::PRUNE, "false");
    let spare = definition(EXAMPLE, "Gadget").annotated(keys::PRUNE, "true");
    let (system, base) = (namespace(NAMESPACE).annotated(keys::PRUNE, "true"), config_map("base"));
    let all = [&base, &home, &claim, &crd, &precious, &spare, &system];
    rig.roll_out("a", &[&base]);
    rig.roll_out("a", &all);
    let (theirs, widget) = (config_map("theirs").in_namespace("home"), custom("Widget", "widget"));
    rig.create(&theirs);
    rig.create(&widget);

    rig.annotate("a", keys::ROLLBACK, "1");
    let kept = [
        "ConfigMap default/precious",
        "CustomResourceDefinition widgets.example.com",
        "Namespace home",
        "PersistentVolumeClaim home/data",
    ];
    let mut status = rig.status("a");
    status.kept_objects.sort();
    assert_eq!(status.revisions.pruned, Some(3));
    assert_eq!(status.kept_objects, kept);
    assert_eq!(take_deletions(&rig), ["gadgets.example.com"]);

    assert_eq!(rig.roll_out("a", &all[..5]).kept_objects, NOTHING);
    rig.assert_stays_at_rest();
    rig.remove("a");
    assert_eq!(take_deletions(&rig), ["base"]);
    assert_eq!(rig.present(&[&theirs, &widget, &claim]), ["theirs", "widget", "data"]);
}

#[test]
fn copied_marks_prove_nothing_and_an_object_can_move_between_addons() {
    let rig = Rig::start();
    let (base, moving, replaced) = (config_map("base"), config_map("moving"), config_map("replaced"));
    rig.roll_out("a", &[&base, &moving, &replaced]);
    let marks = rig.live(&base).at("/metadata").clone();
    let marks = json!({"metadata": {"labels": marks["labels"], "annotations": marks["annotations"]}});
    let copy = config_map("copy").with(marks);
    rig.create(&copy);

    rig.apply("b", rendering(&[&moving]));
    rig.reports("b", &["Conflict", "ConfigMap default/moving", "davit-system/a"]);
    rig.roll_out("a", &[&base, &replaced]);
    rig.ready("b");

    rig.annotate("a", keys::HOLD, "true");
    rig.delete(&addon("a"));
    rig.reports("a", &["Held"]);
    rig.delete(&reference(&replaced));
    rig.create(&replaced);
    rig.annotate("a", keys::HOLD, Value::Null);
    rig.assert_gone("a");
    assert_eq!(rig.present(&[&base, &moving, &replaced, &copy]), ["moving", "replaced", "copy"]);
}

#[test]
fn a_hold_a_rollback_or_an_edit_stops_a_prune_after_the_request_in_flight() {
    let objects: Vec<_> = (0..=40).map(|number| config_map(&format!("c{number}"))).collect();
    let all: Vec<_> = objects.iter().collect();
    for interruption in [
        json!({"metadata": {"annotations": {keys::HOLD: "true"}}}),
        json!({"spec": {"managementState": "Unmanaged"}}),
        json!({"spec": rendering(&all)}),
        json!({"metadata": {"annotations": {keys::ROLLBACK: "1"}}}),
    ] {
        let rig = Rig::start();
        rig.roll_out("a", &all);
        let (is_first, patch) = (AtomicBool::new(true), interruption.clone());
        rig.world.intercept(Arc::new(move |world: &MemoryWorld, request: &Request<'_>| {
            if matches!(request.write(), Some(Write::Delete { .. }))
                && is_first.swap(false, Ordering::Relaxed)
            {
                world.hub().merge(&addon("a"), patch.clone()).unwrap();
            }
            None
        }));
        rig.apply("a", rendering(&all[..1]));
        rig.wait(60);
        let deletions = rig.world.writes().into_iter().filter(|write| matches!(write, Write::Delete { .. }));
        assert_eq!(deletions.count(), 1, "{interruption}");
    }
}

#[test]
fn an_edit_while_an_api_is_late_keeps_its_cluster_scoped_objects() {
    let target = ObjectRef::new("scheduling.k8s.io/v1", "PriorityClass", "", "high");
    let class = object(&target, json!({"value": 1}));
    for class in [class.clone().annotated(keys::UPDATE, "create-only"), class] {
        let rig = Rig::start();
        rig.roll_out("a", &[&class, &config_map_with("settings", "1")]);
        let uid = rig.live(&class).uid().to_owned();
        rig.world.default_target().delay_group("scheduling.k8s.io", Duration::from_secs(30));
        rig.apply("a", rendering(&[&class, &config_map_with("settings", "2")]));
        rig.wait(120);
        assert_eq!(rig.hub().get(&target).map(|it| it.uid().to_owned()), Some(uid));
        assert_eq!(rig.ready("a").revisions.applied, Some(2));
        rig.delete(&target);
        assert_eq!(rig.present(&[&class]), ["high"]);
    }
}
