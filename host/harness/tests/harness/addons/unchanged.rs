//! A revision writes only the objects that it changes, and the others keep the marks of earlier revisions.

use std::time::Duration;

use davit_engine::k8s::Object;

use super::*;

fn settings(value: u8) -> Value {
    config_map_with("settings", &value.to_string())
}

#[test]
fn an_object_that_outlasts_its_revision_is_left_alone_and_is_still_repaired_and_pruned() {
    let (rig, steady) = (Rig::start(), config_map("steady"));
    rig.roll_out("a", &[&steady, &settings(0)]);
    rig.take_changes();
    for value in 1..8 {
        rig.roll_out("a", &[&steady, &settings(value)]);
        assert_eq!(rig.take_changes(), ["update settings"]);
    }
    rig.annotate("a", keys::ROLLBACK, "7");
    assert_eq!(rig.take_changes(), ["update settings"]);
    rig.roll_out("a", &[&steady, &settings(8)]);
    rig.assert_stays_at_rest();

    let before = rig.live(&steady);
    rig.merge(&before.reference(), json!({"data": null}));
    assert_eq!(rig.live(&steady).at("/data"), before.at("/data"));
    rig.roll_out("a", &[&settings(9)]);
    assert_eq!(rig.present(&[&steady]), NOTHING);
}

#[test]
fn an_upgrade_undoes_an_edit_of_an_object_that_it_does_not_change() {
    let (rig, steady) = (Rig::start(), config_map("steady"));
    rig.roll_out("a", &[&steady, &settings(0)]);
    let before = rig.live(&steady);
    rig.annotate("a", keys::HOLD, "true");
    rig.merge(&before.reference(), json!({"data": null}));
    rig.apply("a", rendering(&[&steady, &settings(1)]));
    rig.annotate("a", keys::HOLD, Value::Null);
    rig.ready("a");
    assert_eq!(rig.live(&steady).at("/data"), before.at("/data"));
}

#[test]
fn a_field_that_is_no_longer_ignored_is_set_by_the_next_revision() {
    let (rig, other) = (Rig::start(), config_map("other"));
    rig.roll_out("a", &[&settings(0), &other]);
    let ignoring = json!({"ignoreFields": [{"name": "settings", "paths": ["/data/key"]}]});
    rig.apply("a", rendering(&[&settings(1), &other]).with(ignoring));
    assert_eq!(rig.live(&settings(1)).text("/data/key"), "0");

    let other = other.with(json!({"data": {"more": "1"}}));
    rig.apply("a", rendering(&[&settings(1), &other]).with(json!({"ignoreFields": []})));
    assert_eq!(rig.live(&settings(1)).text("/data/key"), "1");
}

#[test]
fn a_rollout_is_reported_once_it_has_outlasted_the_delay_and_a_fault_at_once() {
    let (rig, silent) = (Rig::start(), custom("Widget", "w").annotated(keys::READY_CONDITION, "Ready"));
    rig.create(&definition(EXAMPLE, "Widget"));
    rig.world.delay_status(Duration::from_secs(1));
    rig.apply("a", rendering(&[&silent]));
    assert_eq!(rig.present(&[&silent]), ["w"]);
    assert!(rig.hub().get(&addon("a")).unwrap().at("/status").is_null());
    rig.wait(1);
    assert_eq!(rig.status("a").phase, Some(Phase::Checking));

    rig.apply("b", rendering(&[&deployment("web", "broken")]));
    rig.reports("b", &["ImagePullBackOff"]);
}

#[test]
fn an_edit_before_the_first_status_is_an_upgrade_and_runs_its_steps() {
    let (rig, silent) = (Rig::start(), custom("Widget", "w").annotated(keys::READY_CONDITION, "Ready"));
    rig.create(&definition(EXAMPLE, "Widget"));
    rig.world.delay_status(Duration::from_secs(1));
    rig.apply("a", rendering(&[&silent]));
    let steps = json!([step(json!({"apply": config_map("migrated")}))]);
    rig.apply("a", rendering(&[&silent]).with(json!({"version": "v2", "values": {"steps": steps}})));
    assert_eq!(rig.creations("migrated"), 1);
}

/// The Addon `a` and its revisions, as a backup tool keeps them.
fn back_up(rig: &Rig) -> Vec<Object> {
    rig.secrets().into_iter().chain(rig.hub().get(&addon("a"))).collect()
}

fn restore(rig: &Rig, backup: Vec<Object>) {
    rig.world.stop_host();
    back_up(rig).iter().for_each(|object| rig.hub().erase(&object.reference()).unwrap());
    for mut object in backup {
        object.remove(&["status"]);
        for field in ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields"] {
            object.remove(&["metadata", field]);
        }
        rig.hub().create(object).unwrap();
    }
    rig.world.start_host();
    rig.settle();
}

#[test]
fn a_take_over_does_not_reuse_the_number_of_a_lost_revision_that_only_a_newer_object_shows() {
    let (rig, steady) = (Rig::start(), config_map("steady"));
    rig.roll_out("a", &[&steady]);
    let backup = back_up(&rig);
    for value in [1, 2] {
        rig.roll_out("a", &[&steady, &settings(value)]);
    }
    let lost = rig.live(&settings(2)).annotation(keys::REVISION).unwrap().to_owned();
    restore(&rig, backup);
    rig.apply("a", rendering(&[&steady, &settings(9)]));
    rig.annotate("a", keys::TAKE_OVER, lost);
    rig.ready("a");
    assert_eq!(rig.live(&settings(9)).text("/data/key"), "9");
}

#[test]
fn a_restored_hub_does_not_roll_back_an_upgrade_whose_only_marked_object_is_missing() {
    let (rig, steady) = (Rig::start(), config_map("steady"));
    for image in ["web:1", "web:2"] {
        rig.apply("a", trying_once(&[&steady, &deployment("web", image)]));
    }
    let backup = back_up(&rig);
    rig.world.stop_host();
    rig.set_image("web:2", PodState::Stuck);
    rig.hub().erase(&reference(&deployment("web", "web:2"))).unwrap();
    restore(&rig, backup);
    rig.wait(3600);
    assert_eq!(rig.status("a").revisions.applied, Some(2));
    assert_eq!(rig.present(&[&steady]), ["steady"]);
}
