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
