//! Deleting an Addon.

use super::*;

#[test]
fn an_addon_deleted_while_the_host_is_down_is_cleaned_up() {
    let rig = Rig::start();
    let objects = [&config_map("settings"), &deployment("workload", "app:1")];
    rig.roll_out("a", &objects);
    rig.world.stop_host();
    rig.delete(&addon("a"));
    assert_eq!(rig.present(&objects), ["settings", "workload"]);

    rig.restart();
    rig.assert_gone("a");
    assert_eq!(rig.present(&objects), NOTHING);
}

#[test]
fn orphans_are_untouched_and_a_later_addon_of_the_plugin_adopts_them() {
    let rig = Rig::start();
    let (workload, settings) = (deployment("workload", "app:1"), config_map("settings"));
    let objects = [&workload, &settings, &hook("farewell", "pre-delete")];
    rig.apply("a", rendering(&objects).with(json!({"deletionPolicy": "Orphan"})));
    rig.ready("a");
    rig.take_changes();

    rig.remove("a");
    assert_eq!(rig.live(&workload).label(keys::MANAGED), None);
    assert_eq!(rig.revisions(), 0);
    rig.roll_out("b", &objects);
    let changes = rig.take_changes();
    assert!(changes.iter().all(|change| change.starts_with("update")), "{changes:?}");
    rig.assert_stays_at_rest();
}

#[test]
fn removal_takes_the_revisions_and_the_crd_that_it_keeps_is_no_obstacle_to_the_next_install() {
    let rig = Rig::start();
    let objects = [&definition(EXAMPLE, "Widget"), &deployment("workload", "app:1")];
    rig.roll_out("a", &objects);
    let crd = rig.live(objects[0]);
    assert_eq!(rig.revisions(), 1);

    rig.remove("a");
    assert_eq!(rig.present(&objects), ["widgets.example.com"]);
    assert_eq!(rig.revisions(), 0);
    rig.roll_out("again", &objects);
    assert_eq!(rig.live(objects[0]).uid(), crd.uid());
}

#[test]
fn an_addon_whose_namespace_was_deleted_first_goes_without_its_hook_and_creates_nothing() {
    let rig = Rig::start();
    let objects = [config_map("settings"), hook("backup", "pre-delete")].map(|it| it.in_namespace("home"));
    let (elsewhere, home) = (config_map("elsewhere"), namespace("home"));
    let spec = rendering(&[&objects[0], &objects[1], &elsewhere]).with(json!({"targetNamespace": "home"}));
    rig.apply("a", spec);
    rig.ready("a");
    rig.take_changes();
    // A running host would repair the namespace.
    rig.world.stop_host();
    rig.delete(&reference(&home));
    rig.delete(&addon("a"));

    rig.restart();
    rig.assert_gone("a");
    assert_eq!(rig.present(&[&elsewhere, &home]), NOTHING);
    assert_eq!(rig.take_changes(), ["delete elsewhere"]);
    assert_mentions(&rig.event("HookSkipped").unwrap(), &["pre-delete", "Job home/backup"]);
}
