//! Plugins that wrap plugins, under single Addons and under sets.

mod layer;

use std::sync::Arc;

use davit_engine::plugin::{Fetch, Plugin};
use davit_engine::render::wrapping;

use self::layer::Layer;
use super::*;

fn outer() -> Layer {
    Layer::new("outer").described(json!({"wraps": [{"plugin": "inner"}]}))
}

fn inner(release: &str) -> Layer {
    Layer::new("inner").described(json!({"pluginVersion": release}))
}

fn reader() -> Layer {
    inner("1.0.0").described(json!({"permissions": {"read": [{"kinds": ["ConfigMap"]}]}}))
}

fn load<const N: usize>(rig: &Rig, layers: [Layer; N]) {
    rig.world.set_plugins(layers.map(|layer| Arc::new(layer) as Arc<dyn Plugin>));
    rig.settle();
}

/// The Addon `a` of the plugin `outer`, with these further fields.
fn install<const N: usize>(layers: [Layer; N], spec: Value) -> Rig {
    let rig = Rig::start();
    load(&rig, layers);
    rig.apply("a", json!({"plugin": "outer"}).with(spec));
    rig
}

/// A key of the ConfigMap that the plugin `name` renders.
fn shown(rig: &Rig, name: &str, key: &str) -> String {
    rig.live(&config_map(name)).text(&format!("/data/{key}")).into()
}

#[test]
fn a_wrapper_edits_a_render_at_the_version_and_with_the_values_that_it_chooses() {
    let wrapper = outer().described(json!({"versions": [
        {"version": "v1"},
        {"version": "v2", "wraps": [{"plugin": "inner", "version": "v3"}]},
    ]}));
    let schema = json!({"valuesSchema": {"properties": {"note": {"type": "string", "default": "plain"}}}});
    let rig = install([wrapper, inner("1.0.0").described(schema)], json!({}));
    rig.ready("a");
    assert_eq!(
        ["version", "note", "editedBy"].map(|key| shown(&rig, "inner", key)),
        ["v1", "plain", "outer"]
    );

    rig.change("a", json!({"version": "v2", "values": {"inner": {"note": "chosen"}}}));
    assert_eq!(rig.ready("a").version, "v2");
    assert_eq!(["version", "note"].map(|key| shown(&rig, "inner", key)), ["v3", "chosen"]);
    rig.restart();
    rig.assert_stays_at_rest();

    rig.change("a", json!({"values": {"inner": {"note": 7}}}));
    assert_mentions(&rig.stalled("a", "InvalidValues"), &["outer", "in the wrapped plugin inner v3", "note"]);
}

#[test]
fn each_plugin_keeps_its_own_password_through_upgrades_until_it_is_regenerated() {
    let rig = install([outer(), inner("1.0.0")], json!({}));
    let passwords = || ["outer", "inner"].map(|name| shown(&rig, name, "password"));
    let first = passwords();
    assert_ne!(first[0], first[1]);
    rig.change("a", json!({"version": "v2"}));
    load(&rig, [outer(), inner("2.0.0")]);
    assert_eq!((passwords(), shown(&rig, "inner", "release")), (first.clone(), "2.0.0".into()));

    rig.annotate("a", keys::REGENERATE, "inner/password");
    assert!(passwords()[0] == first[0] && passwords()[1] != first[1]);
}

#[test]
fn writes_are_checked_against_the_wrapper_and_each_lookup_against_whoever_makes_it() {
    let writes = |kind| json!({"permissions": {"write": [{"kinds": [kind]}]}});
    install([outer(), inner("1.0.0").described(writes("Secret"))], json!({})).ready("a");
    let rig = install([outer().described(writes("Secret")), inner("1.0.0")], json!({}));
    assert_mentions(&rig.stalled("a", "Forbidden"), &["outer may not write"]);

    let reads = || json!({"permissions": {"read": [{"kinds": ["ConfigMap"]}]}});
    let inner_looks = json!({"values": {"inner": {"lookUp": "site"}}});
    let rig = install([outer().described(reads()), inner("1.0.0")], inner_looks.clone());
    assert_mentions(&rig.stalled("a", "Forbidden"), &["inner may not read"]);

    let rig = install([outer(), inner("1.0.0").described(reads())], inner_looks);
    rig.create(&config_map_with("site", "north"));
    rig.ready("a");
    assert_eq!(shown(&rig, "inner", "found"), "north");
    // The answer is in the context by the time that the wrapper asks the same.
    rig.change("a", json!({"values": {"lookUp": "site"}}));
    assert_mentions(&rig.stalled("a", "Forbidden"), &["outer may not read"]);
}

#[test]
fn the_policy_of_either_plugin_can_come_to_forbid_a_wrapped_lookup() {
    let no_reads = || json!({"write": [{"kinds": ["*"]}]});
    for (restricted, who) in [
        ([outer(), reader().with_policy(no_reads())], "inner may not read"),
        ([outer().with_policy(no_reads()), reader()], "outer may not read"),
    ] {
        let rig = install([outer(), reader()], json!({"values": {"inner": {"lookUp": "site"}}}));
        rig.ready("a");
        load(&rig, restricted);
        rig.annotate("a", "example.com/touched", "yes");
        assert_mentions(&rig.stalled("a", "Forbidden"), &[who, "policy.yaml"]);
    }
}

#[test]
fn a_wrapped_plugin_finds_its_own_objects_when_a_new_wrapper_moves_it_to_another_version() {
    let rig = install([outer(), reader()], json!({"values": {"inner": {"lookUp": "inner"}}}));
    rig.change("a", json!({"values": {"note": "upgraded"}}));
    let next =
        outer().described(json!({"pluginVersion": "2.0.0", "wraps": [{"plugin": "inner", "version": "v2"}]}));
    load(&rig, [next, reader()]);
    rig.ready("a");
    assert_eq!(shown(&rig, "inner", "version"), "v2");
}

#[test]
fn a_wrapper_cannot_keep_a_value_under_the_key_of_a_wrapped_plugin() {
    let rig = install([outer(), inner("1.0.0")], json!({"values": {"keepAs": "inner/token"}}));
    assert_mentions(&rig.stalled("a", "BadResult"), &["inner/token", "choose another key"]);
}

#[test]
fn other_code_does_not_stand_in_for_a_pinned_wrapper() {
    let chart = || inner("1.0.0").on_an_engine();
    let rig = install([outer(), chart()], json!({"pluginDigest": outer().digest()}));
    load(&rig, [outer().rebuilt(), chart()]);
    assert!(!is_true(&rig.ready("a").conditions, Condition::PLUGIN_LOADED));
}

#[test]
fn a_pinned_wrapper_waits_for_its_part_although_a_newer_wrapper_is_complete() {
    let pinned = wrapping::compose(&(Arc::new(outer()) as _), "v1", &[Arc::new(inner("1.0.0"))]).unwrap();
    let rig = Rig::start();
    rig.world.set_fetch("inner", "v1", Some(Fetch::Pending("it is on its way".into())));
    load(&rig, [outer(), Layer::new("outer").described(json!({"pluginVersion": "2.0.0"}))]);
    rig.apply("a", json!({"plugin": "outer", "pluginDigest": pinned.digest()}));
    rig.reports("a", &["Fetching", "it is on its way"]);
}

#[test]
fn a_chain_renders_but_a_cycle_a_deep_chain_and_an_unlisted_plugin_are_refused() {
    let link = |name, next| Layer::new(name).described(json!({"wraps": [{"plugin": next}]}));
    let rig =
        install([outer(), link("inner", "third"), link("third", "last"), Layer::new("last")], json!({}));
    rig.ready("a");
    assert_eq!(shown(&rig, "last", "editedBy"), "outer");

    let deep = [outer(), link("inner", "third"), link("third", "last"), link("last", "x"), Layer::new("x")];
    install(deep, json!({})).reports("a", &["PluginMissing", "last wraps x v1", "at most 4"]);
    install([outer(), link("inner", "outer")], json!({}))
        .reports("a", &["outer wraps inner wraps outer", "cycle"]);

    let rig = install([outer(), inner("1.0.0")], json!({"values": {"askFor": "v2"}}));
    assert_mentions(&rig.stalled("a", "BadResult"), &["inner v2", "`wraps`"]);
}

#[test]
fn an_install_waits_for_what_is_wrapped_and_no_older_wrapper_stands_in() {
    let older = || Layer::new("outer").described(json!({"pluginVersion": "0.9.0"}));
    let rig = install([outer(), older()], json!({}));
    rig.reports("a", &["PluginMissing", "outer wraps inner v1", "inner is not loaded"]);

    rig.world.set_fetch("inner", "v1", Some(Fetch::Pending("it is on its way".into())));
    load(&rig, [outer(), older(), inner("1.0.0")]);
    rig.reports("a", &["Fetching", "it is on its way"]);
    assert_eq!(rig.revisions(), 0);

    rig.world.set_fetch("inner", "v1", Some(Fetch::Done));
    rig.settle();
    rig.ready("a");
    assert_eq!(shown(&rig, "inner", "editedBy"), "outer");
}

#[test]
fn removing_a_wrapped_release_changes_nothing_until_the_older_one_is_pinned() {
    let rig = install([outer(), inner("1.0.0"), inner("2.0.0")], json!({}));
    load(&rig, [outer()]);
    rig.delete(&reference(&config_map("inner")));
    assert_eq!(shown(&rig, "inner", "release"), "2.0.0");

    load(&rig, [outer(), inner("1.0.0")]);
    let advice = rig.ready("a").condition(Condition::PLUGIN_LOADED).unwrap().message.clone();
    assert_mentions(&advice, &["release 2.0.0 of inner", "spec.pluginDigest"]);
    assert_eq!(shown(&rig, "inner", "release"), "2.0.0");

    rig.change("a", json!({"pluginDigest": advice.rsplit(' ').next()}));
    assert_eq!(shown(&rig, "inner", "release"), "1.0.0");
    load(&rig, [outer(), inner("1.0.0"), inner("2.0.0")]);
    assert_eq!(shown(&rig, "inner", "release"), "1.0.0");
}

#[test]
fn the_wrappers_own_digest_pins_only_the_wrapper() {
    let rig = install([outer(), inner("1.0.0")], json!({"pluginDigest": outer().digest()}));
    load(&rig, [outer(), outer().described(json!({"pluginVersion": "2.0.0"})), inner("2.0.0")]);
    rig.change("a", json!({"version": "v2"}));
    rig.ready("a");
    assert_eq!(["outer", "inner"].map(|name| shown(&rig, name, "release")), ["1.0.0", "2.0.0"]);
}

#[test]
fn a_set_pins_what_is_wrapped_and_rolls_a_new_release_of_it_out_in_batches() {
    let fleet = Fleet::start();
    let releases = || fleet.texts(&config_map("inner"), "/data/release");
    load(&fleet.rig, [outer(), inner("1.0.0")]);
    fleet.create_set(json!({"template": {"spec": {"plugin": "outer"}}}));
    fleet.ready(3);
    fleet.change(json!({"rollout": {"soak": "1h"}}));

    load(&fleet.rig, [outer(), inner("1.0.0"), inner("2.0.0")]);
    fleet.reports("Soaking");
    assert_eq!(releases(), ["2.0.0", "1.0.0", "1.0.0"]);
    assert!(is_true(&fleet.rig.ready("app-c").conditions, Condition::PLUGIN_LOADED));
    fleet.rig.wait(4 * 3600);
    let rolled_out = fleet.ready(3);
    assert_eq!(releases(), ["2.0.0"; 3]);

    load(&fleet.rig, [outer(), inner("1.0.0")]);
    fleet.rig.wait(4 * 3600);
    assert_eq!((fleet.ready(3).revision, releases()), (rolled_out.revision, ["2.0.0"; 3].map(String::from)));
}

#[test]
fn a_pin_of_the_wrapper_alone_does_not_let_a_set_fall_back_to_an_older_part() {
    for pin in [json!({"pluginDigest": outer().digest()}), json!({"pluginVersion": "1.0.0"})] {
        let fleet = Fleet::start();
        fleet.label("c", json!({"name": "c"}));
        load(&fleet.rig, [outer(), inner("1.0.0"), inner("2.0.0")]);
        let overrides = [app::only("c", json!({"version": "v2"}))];
        fleet.create_set(
            json!({"template": {"spec": pin.with(json!({"plugin": "outer"}))}, "overrides": overrides}),
        );
        load(&fleet.rig, [outer(), inner("1.0.0")]);
        fleet.rig.wait(3600);
        fleet.ready(3);
        assert_eq!(fleet.texts(&config_map("inner"), "/data/release"), ["2.0.0"; 3]);
    }
}
