//! Addons and sets whose versions are fetched from a repository.

use std::sync::Arc;

use davit_engine::plugin::{Fetch, Plugin};

use super::app::{App, BUNDLE, only};
use super::*;

const SECOND: &str = "sha256:cccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccccc";
const REPUBLISHED: &str = "sha256:dddddddddddddddddddddddddddddddddddddddddddddddddddddddddddddddd";

fn v1() -> Arc<dyn Plugin> {
    App::offering(&["v1"], BUNDLE, 1, "first")
}

fn v2() -> Arc<dyn Plugin> {
    App::offering(&["v2"], SECOND, 1, "first")
}

fn v1_with_other_content() -> Arc<dyn Plugin> {
    App::offering(&["v1"], REPUBLISHED, 1, "second")
}

fn pending() -> Fetch {
    Fetch::Pending("waiting for it".into())
}

fn failed() -> Fetch {
    Fetch::Failed("the repository is down".into())
}

fn not_found() -> Fetch {
    Fetch::NotFound("not in the index".into())
}

/// Sets what is loaded, and what the repository says about v1 and v2, and lets an hour pass.
fn serve(rig: &Rig, releases: &[Arc<dyn Plugin>], fetches: [Fetch; 2]) {
    rig.world.set_plugins(releases.to_vec());
    for (version, fetch) in ["v1", "v2"].into_iter().zip(fetches) {
        rig.world.set_fetch("app", version, Some(fetch));
    }
    rig.wait(3600);
}

#[test]
fn an_addon_waits_for_its_version_however_long_that_takes_and_says_why() {
    let rig = Rig::start();
    serve(&rig, &[v1()], [Fetch::Done, pending()]);
    rig.apply("app", json!({"plugin": "app", "version": "v1", "timeout": "10s"}));
    rig.ready("app");
    rig.take_changes();
    rig.change("app", json!({"version": "v2"}));
    for (fetch, words) in
        [(pending(), ["Fetching", "waiting for it"]), (failed(), ["PluginMissing", "is down"])]
    {
        serve(&rig, &[v1()], [Fetch::Done, fetch]);
        rig.reports("app", &words);
    }
    assert!(rig.history("app").iter().all(|status| !is_true(&status.conditions, Condition::STALLED)));
    assert_eq!(rig.take_changes(), [""; 0]);

    serve(&rig, &[v1()], [Fetch::Done, not_found()]);
    assert_mentions(&rig.stalled("app", "UnknownVersion"), &["not in the index"]);
    serve(&rig, &[v1(), v2()], [Fetch::Done, Fetch::Done]);
    let status = rig.ready("app");
    assert_eq!((status.version.as_str(), status.revisions.applied), ("v2", Some(2)));
}

#[test]
fn an_addon_with_no_version_does_not_take_one_that_another_has_fetched() {
    let rig = Rig::start();
    rig.world.set_fetch("app", "", Some(Fetch::NotFound("give a version".into())));
    serve(&rig, &[v1()], [Fetch::Done, pending()]);
    rig.apply("app", json!({"plugin": "app"}));
    assert_mentions(&rig.stalled("app", "UnknownVersion"), &["give a version"]);
    rig.change("app", json!({"version": "v1"}));
    rig.change("app", json!({"version": null}));
    assert_eq!(rig.ready("app").version, "v1");
}

#[test]
fn a_restart_during_an_outage_changes_no_cluster_though_a_directory_has_the_same_version() {
    let fleet = Fleet::with_app();
    let rig = &fleet.rig;
    serve(rig, &[v1(), v2()], [Fetch::Done, Fetch::Done]);
    let overrides = json!([only("c", json!({"version": "v2"}))]);
    let installed = fleet.install(json!({"template": {"spec": {"version": "v1"}}, "overrides": overrides}));
    rig.apply("alone", json!({"plugin": "app", "version": "v1"}));
    rig.take_changes();
    fleet.touched();

    for (loaded, fetch) in [
        (vec![v1_with_other_content()], pending()),
        (vec![v1_with_other_content()], failed()),
        (vec![], not_found()),
    ] {
        serve(rig, &loaded, [fetch.clone(), fetch]);
        rig.restart();
        assert_eq!(fleet.ready(3).revision, installed.revision);
        assert_eq!(rig.ready("alone").revisions.applied, Some(1));
        assert_eq!((fleet.touched(), rig.take_changes()), (String::new(), Vec::new()));
    }
}

#[test]
fn a_directory_supplies_a_withdrawn_version_unless_the_addon_pins_its_content() {
    for (pin, applied) in [(json!(BUNDLE), 1), (Value::Null, 2)] {
        let rig = Rig::start();
        serve(&rig, &[v1()], [Fetch::Done, pending()]);
        rig.apply("app", json!({"plugin": "app", "version": "v1", "pluginDigest": pin}));
        serve(&rig, &[v1_with_other_content()], [not_found(), pending()]);
        assert_eq!(rig.ready("app").revisions.applied, Some(applied));
    }
}

#[test]
fn a_set_rolls_back_to_a_version_that_is_withdrawn_or_cannot_be_fetched() {
    for fetch in [not_found(), failed()] {
        let fleet = Fleet::with_app();
        serve(&fleet.rig, &[v1()], [Fetch::Done, pending()]);
        let rollout = json!({"onFailure": "Rollback"});
        let good = fleet.install(json!({"template": {"spec": {"version": "v1"}}, "rollout": rollout}));
        serve(&fleet.rig, &[v2()], [fetch, Fetch::Done]);
        fleet.rig.restart();
        let overrides = [only("b", json!({"values": {"image": "broken"}}))];
        fleet.change(json!({"template": {"spec": {"version": "v2"}}, "overrides": overrides}));
        fleet.rig.wait(3600);
        let back = fleet.reports("RolledBack");
        assert_eq!((back.ready_clusters, back.revision), (3, good.revision));
        assert_eq!(fleet.shown("version"), ["v1"; 3]);
    }
}

#[test]
fn an_upgrade_neither_succeeds_nor_times_out_while_the_plugin_that_judges_it_is_on_its_way() {
    for (fetch, reason) in
        [(pending(), "Fetching"), (failed(), "PluginMissing"), (Fetch::Done, "PluginMissing")]
    {
        for values in [json!({"mood": "unwell"}), json!({"image": "broken"})] {
            let rig = Rig::start();
            rig.set_image("broken", PodState::Stuck);
            serve(&rig, &[v1(), v2()], [Fetch::Done, Fetch::Done]);
            rig.apply("app", json!({"plugin": "app", "version": "v1", "timeout": "1m"}));
            rig.change("app", json!({"version": "v2", "values": values}));
            serve(&rig, &[], [fetch.clone(), fetch.clone()]);
            let revisions = rig.status("app").revisions;
            assert_eq!((revisions.applied, revisions.healthy, revisions.failed), (Some(2), Some(1), None));
            assert!(rig.status("app").reason.starts_with(reason), "{:#?}", rig.status("app"));

            serve(&rig, &[v1(), v2()], [Fetch::Done, Fetch::Done]);
            assert_eq!(rig.rolled_back("app").version, "v1");
        }
    }
}

#[test]
fn a_set_starts_no_rollout_until_the_versions_of_its_overrides_are_there() {
    let fleet = Fleet::with_app();
    serve(&fleet.rig, &[v1()], [Fetch::Done, pending()]);
    let installed = fleet.install(json!({"template": {"spec": {"version": "v1"}}}));
    fleet.touched();
    let template = json!({"spec": {"values": {"image": "newer"}}});
    fleet.rig.world.set_fetch("app", "", Some(Fetch::NotFound("give a version".into())));
    let overrides = [only("b", json!({"values": {"size": "large"}})), only("c", json!({"version": "v2"}))];
    fleet.change(json!({"template": template, "overrides": overrides}));
    fleet.rig.wait(3600);
    let waiting = fleet.reports("Fetching");
    assert!(!is_true(&waiting.conditions, Condition::STALLED) && waiting.revision == installed.revision);
    serve(&fleet.rig, &[v1()], [Fetch::Done, not_found()]);
    assert_eq!(fleet.touched(), "");
    assert_mentions(&fleet.reports("UnknownVersion").reason, &["not in the index"]);

    serve(&fleet.rig, &[v1(), v2()], [Fetch::Done, Fetch::Done]);
    fleet.ready(3);
    assert_eq!(fleet.shown("version"), ["v1", "v1", "v2"]);
}

#[test]
fn a_republished_version_moves_in_batches_and_the_other_clusters_are_still_repaired() {
    let fleet = Fleet::with_app();
    serve(&fleet.rig, &[v1()], [Fetch::Done, pending()]);
    fleet.install(json!({"template": {"spec": {"version": "v1"}}}));
    fleet.change(json!({"rollout": {"batches": [{"clusters": 1}, {"clusters": 2}], "batchPartition": 0}}));
    serve(&fleet.rig, &[v1_with_other_content()], [Fetch::Done, pending()]);
    assert_eq!(fleet.shown("build"), ["second", "first", "first"]);
    fleet.edges[2].delete(&reference(&config_map("app"))).unwrap();
    fleet.rig.settle();
    assert_eq!(fleet.shown("build"), ["second", "first", "first"]);
    fleet.rig.ready("app-c");

    fleet.change(json!({"rollout": {"batchPartition": null}}));
    fleet.ready(3);
    assert_eq!(fleet.shown("build"), ["second"; 3]);
}

#[test]
fn an_addon_that_pins_its_content_stays_as_it_is_when_the_version_is_republished() {
    let rig = Rig::start();
    serve(&rig, &[v1()], [Fetch::Done, pending()]);
    rig.apply("app", json!({"plugin": "app", "version": "v1", "pluginDigest": BUNDLE}));
    rig.take_changes();
    serve(&rig, &[v1_with_other_content()], [Fetch::Done, pending()]);
    assert_eq!(rig.ready("app").revisions.applied, Some(1));
    assert_eq!(rig.take_changes(), [""; 0]);
}
