//! A cluster's own labels, values and Secrets, and the version that an override gives it.

use super::app::{only, token_from};
use super::*;

fn own_values() -> Value {
    json!({
        "clusterValues": {"name": "${cluster.name}", "cidr": "${cluster.values.cidr}"},
        "template": {"spec": {"valuesFrom": [token_from("${cluster.name}-dns")]}},
    })
}

pub(super) fn with_own_inputs(rollout: Value) -> Fleet {
    let fleet = Fleet::with_app();
    for name in NAMES {
        fleet.set_token(&format!("{name}-dns"), &format!("token-{name}"));
        fleet.edit_cluster(name, json!({"values": {"cidr": format!("net-{name}")}}));
    }
    fleet.install(own_values());
    fleet.change(json!({"rollout": rollout}));
    fleet.touched();
    fleet
}

#[test]
fn each_cluster_gets_its_own_values_between_the_templates_and_the_overrides() {
    let fleet = with_own_inputs(json!({}));
    fleet.set_value("cidr", "default");
    fleet.change(json!({"overrides": [only("c", json!({"values": {"cidr": "special"}}))]}));
    assert_eq!(
        ["name", "cidr", "token"].map(|key| fleet.shown(key)),
        [NAMES, ["net-a", "net-b", "special"], ["token-a", "token-b", "token-c"]]
    );
    assert!(!fleet.rig.hub().get(&addon("app-a")).unwrap().json().to_string().contains("token-a"));
    fleet.rig.assert_stays_at_rest();
}

#[test]
fn they_arrive_during_a_halt_on_top_of_what_each_cluster_runs_and_move_nothing_else() {
    let fleet = with_own_inputs(json!({}));
    fleet.break_image();
    let halted = fleet.reports("ClustersFailed");
    fleet.touched();
    fleet.set_token("b-dns", "second");
    fleet.edit_cluster("b", json!({"values": {"cidr": "other"}}));
    assert_eq!(fleet.touched(), "b");
    // The cluster that has failed, and has rolled itself back.
    fleet.set_token("a-dns", "second");
    fleet.rig.wait(3600);
    assert_eq!(
        ["image", "cidr", "token"].map(|key| fleet.shown(key)),
        [["good"; 3], ["net-a", "other", "net-c"], ["second", "second", "token-c"]]
    );
    let after = fleet.reports("ClustersFailed");
    assert_eq!(after.failed, ["a"]);
    assert_eq!(after.outdated, halted.outdated);
    assert_eq!((after.revision, after.completed_revision), (halted.revision, halted.completed_revision));

    fleet.annotate(keys::RETRY, "now");
    assert_eq!(fleet.shown("image"), ["broken", "good", "good"]);
}

#[test]
fn a_rotation_does_not_try_the_failed_revision_again_where_the_one_before_it_never_completed() {
    let fleet = with_own_inputs(json!({"soak": "1h"}));
    fleet.set_value("image", "new");
    fleet.break_image();
    fleet.set_token("a-dns", "second");
    assert_eq!([&fleet.shown("image")[0], &fleet.shown("token")[0]], ["new", "second"]);
    fleet.reports("ClustersFailed");
}

#[test]
fn a_token_that_is_rotated_while_an_upgrade_fails_outlasts_the_rollback() {
    for on_failure in ["Halt", "Rollback"] {
        let fleet = with_own_inputs(json!({"onFailure": on_failure}));
        fleet.set_value("image", "broken");
        fleet.set_token("a-dns", "second");
        fleet.rig.wait(60);
        assert_eq!(
            [fleet.shown("image"), fleet.shown("token")],
            [["good"; 3], ["second", "token-b", "token-c"]]
        );
        fleet.rig.assert_stays_at_rest();
    }
}

#[test]
fn one_batch_at_most_is_unproven_and_a_failure_stops_the_rest_however_the_edits_arrive() {
    for pause in [0, 60] {
        let fleet = with_own_inputs(json!({"onFailure": "Rollback"}));
        for name in ["b", "a", "c"] {
            fleet.set_token(&format!("{name}-dns"), "broken");
            fleet.rig.wait(pause);
            fleet.rig.restart();
        }
        fleet.rig.wait(3600);
        assert_mentions(&fleet.reports("ClustersFailed").reason, &["those of a, c wait", "on b"]);
        assert_eq!(fleet.touched(), "b");
        ["a", "c", "b"].iter().for_each(|name| fleet.set_token(&format!("{name}-dns"), "second"));
        fleet.ready(3);
        assert_eq!(fleet.shown("token"), ["second"; 3]);
    }
}

#[test]
fn what_a_cluster_lacks_stalls_it_alone_and_it_keeps_what_it_has() {
    let fleet = with_own_inputs(json!({}));
    fleet.edit_cluster("a", json!({"values": {"cidr": null}}));
    fleet.set_value("image", "new");
    let stalled = fleet.reports("InvalidValues");
    assert_mentions(&stalled.reason, &["on a", "${cluster.values.cidr}", "spec.values.cidr"]);
    fleet.set_token("a-dns", "second");
    assert_eq!(
        ["image", "cidr", "token"].map(|key| fleet.shown(key)),
        [["good", "new", "new"], ["net-a", "net-b", "net-c"], ["second", "token-b", "token-c"]]
    );
    fleet.edit_cluster("a", json!({"values": {"cidr": "back"}}));
    fleet.ready(3);
}

#[test]
fn a_reference_that_no_cluster_could_define_or_that_names_no_object_changes_nothing() {
    let fleet = with_own_inputs(json!({}));
    fleet.change(json!({"clusterValues": {"name": "${cluster.nmae}"}}));
    assert_mentions(&fleet.reports("InvalidSpec").reason, &["${cluster.nmae}", "${cluster.name}"]);
    fleet.change(own_values());
    NAMES.iter().for_each(|name| fleet.edit_cluster(name, json!({"values": {"secret": "../x?y"}})));
    fleet.change(json!({"template": {"spec": {"valuesFrom": [token_from("${cluster.values.secret}")]}}}));
    assert_mentions(&fleet.reports("InvalidValues").reason, &["no object can be named"]);
    assert_eq!(fleet.touched(), "");
}

#[test]
fn an_override_holds_its_clusters_at_a_version() {
    let fleet = with_own_inputs(json!({}));
    fleet.change(
        json!({"template": {"spec": {"version": "v2"}}, "overrides": [only("a", json!({"version": "v1"}))]}),
    );
    fleet.ready(3);
    assert_eq!((fleet.shown("version"), fleet.touched()), (["v1", "v2", "v2"].map(Into::into), "bc".into()));
    fleet.change(json!({"overrides": [only("a", json!({"version": "v7"}))]}));
    assert_mentions(&fleet.reports("UnknownVersion").reason, &["on a", "v7"]);
    fleet.change(json!({"overrides": null}));
    assert_eq!(fleet.shown("version"), ["v2"; 3]);
}

#[test]
fn a_relabelled_cluster_gets_its_new_override_and_its_new_secret_in_one_change() {
    let fleet = Fleet::with_app();
    ["eu", "us"].iter().for_each(|region| fleet.set_token(region, &format!("token-{region}")));
    NAMES.iter().for_each(|name| fleet.label(name, json!({"region": "eu"})));
    let in_us = json!({"clusterSelector": {"matchLabels": {"region": "us"}}, "values": {"zone": "us"}});
    let template = json!({"spec": {"valuesFrom": [token_from("${cluster.labels.region}")]}});
    fleet.install(json!({"template": template, "overrides": [in_us]}));
    fleet.label("b", json!({"region": "us"}));
    assert_eq!([&fleet.shown("zone")[1], &fleet.shown("token")[1]], ["us", "token-us"]);
    assert_eq!(fleet.rig.hub().get(&addon("app-b")).unwrap().generation(), Some(2));
}
