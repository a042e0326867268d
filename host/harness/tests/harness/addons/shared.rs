//! Shared objects, as in a chart's `crds/`.

use super::*;
use crate::scripted::ScriptedPlugin;

/// A CRD whose label says which release of the plugin rendered it.
fn unshared() -> Value {
    definition(EXAMPLE, "Widget").with(json!({"metadata": {"labels": {"release": "$(release)"}}}))
}

fn shared() -> Value {
    unshared().annotated(keys::SHARED, "true")
}

fn start() -> Rig {
    let rig = Rig::start();
    let releases = [("scripted", "1.0.0"), ("scripted", "2.0.0"), ("scripted", "3.0.0"), ("other", "9.0.0")];
    rig.world.set_plugins(releases.map(|(name, version)| ScriptedPlugin::chart(name, version)));
    rig
}

/// Installs or upgrades an Addon, and returns the release that the live CRD is then from.
#[track_caller]
fn roll_out(rig: &Rig, name: &str, release: &str, spec: Value) -> String {
    let objects = [&shared(), &custom("Widget", name)];
    rig.apply(name, rendering(&objects).with(json!({"pluginVersion": release})).with(spec));
    rig.ready(name);
    rig.live(&shared()).label("release").unwrap_or_default().into()
}

#[test]
fn only_the_plugin_that_applied_it_updates_it_and_never_to_an_older_release() {
    let rig = start();
    for (addon, plugin, release, expected) in [
        ("a", "scripted", "2.0.0", "2.0.0"),
        ("b", "scripted", "2.0.0", "2.0.0"),
        ("c", "other", "9.0.0", "2.0.0"),
        ("a", "scripted", "1.0.0", "2.0.0"),
        ("b", "scripted", "3.0.0", "3.0.0"),
    ] {
        assert_eq!(roll_out(&rig, addon, release, json!({"plugin": plugin})), expected, "{addon} {release}");
        rig.assert_stays_at_rest();
    }
    rig.remove("b");
    rig.assert_stays_at_rest();
    assert_eq!(roll_out(&rig, "a", "2.0.0", json!({})), "3.0.0");
}

#[test]
fn another_installers_is_taken_only_with_both_adopt_and_apply() {
    let rig = start();
    rig.create(&definition(EXAMPLE, "Widget"));
    for spec in [json!({}), json!({"adopt": true}), json!({"crds": "Apply"})] {
        assert_eq!(roll_out(&rig, "a", "1.0.0", spec), "");
    }
    assert!(rig.has_event("Shared"));
    rig.assert_stays_at_rest();
    assert_eq!(roll_out(&rig, "a", "1.0.0", json!({"adopt": true, "crds": "Apply"})), "1.0.0");
}

#[test]
fn create_only_never_updates_it() {
    let rig = start();
    for release in ["1.0.0", "2.0.0"] {
        assert_eq!(roll_out(&rig, "a", release, json!({"crds": "CreateOnly"})), "1.0.0");
    }
    assert_eq!(roll_out(&rig, "a", "2.0.0", json!({})), "2.0.0");
}

#[test]
fn a_plugin_that_is_no_chart_refuses_a_policy_for_crds() {
    let rig = Rig::start();
    rig.apply("a", rendering(&[&unshared()]).with(json!({"crds": "Skip"})));
    assert!(rig.stalled("a", "InvalidSpec").contains("spec.crds"));
}

#[test]
fn any_kind_stays_after_an_uninstall_and_the_first_of_two_copies_counts() {
    let rig = start();
    let [first, second] =
        ["first", "second"].map(|it| config_map_with("policy", it).annotated(keys::SHARED, "true"));
    rig.roll_out("a", &[&first, &second]);
    rig.remove("a");
    assert_eq!(rig.live(&first).text("/data/key"), "first");
}

#[test]
fn a_rollback_to_a_render_that_marked_nothing_as_shared_downgrades_nothing() {
    let rig = start();
    rig.apply("a", rendering(&[&unshared()]).with(json!({"pluginVersion": "1.0.0"})));
    assert_eq!(roll_out(&rig, "a", "2.0.0", json!({})), "2.0.0");
    rig.annotate("a", keys::ROLLBACK, "1");
    rig.rolled_back("a");
    assert_eq!(rig.live(&shared()).label("release"), Some("2.0.0"));
}
