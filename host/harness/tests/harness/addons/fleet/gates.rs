//! No edit, and no coming or going of a cluster, takes a change past a halt, a soak or a partition.

use super::app::only;
use super::*;

fn source(secret: &str) -> Value {
    json!([{"kind": "Secret", "name": secret}])
}

/// Edits of the set that leave the image as it is, and of which only the last concerns the cluster `a`.
const EDITS: [fn(&Fleet); 4] = [
    |fleet| fleet.set_token("of-b", "rotated"),
    |fleet| {
        let overrides =
            [only("b", json!({"valuesFrom": source("of-b")})), only("c", json!({"values": {"x": "y"}}))];
        fleet.change(json!({"overrides": overrides}));
    },
    |fleet| fleet.rig.hub().set_status(&set(), Value::Null).unwrap(),
    |fleet| fleet.set_value("unrelated", "edit"),
];

fn with_a_secret_of_b(rollout: Value) -> (Fleet, AddonSetStatus) {
    let fleet = Fleet::with_app();
    fleet.set_token("of-b", "first");
    let installed = fleet.install(json!({"overrides": [only("b", json!({"valuesFrom": source("of-b")}))]}));
    fleet.change(json!({"rollout": rollout}));
    fleet.touched();
    (fleet, installed)
}

#[test]
fn no_edit_that_leaves_the_change_in_place_passes_a_halt() {
    let (fleet, installed) = with_a_secret_of_b(json!({}));
    fleet.break_image();
    fleet.change(json!({"rollout": {"batches": [{"clusters": 2}]}}));
    for edit in EDITS {
        edit(&fleet);
        fleet.rig.wait(3600);
        assert_eq!(fleet.reports("ClustersFailed").completed_revision, installed.revision);
    }
    assert_eq!(fleet.touched(), "a");
    fleet.set_value("image", "fixed");
    fleet.ready(3);
}

#[test]
fn no_such_edit_passes_a_soak_or_a_partition() {
    for (rollout, reason) in [(json!({"soak": "1h"}), "Soaking"), (json!({"batchPartition": 0}), "Paused")] {
        let (fleet, _) = with_a_secret_of_b(rollout);
        fleet.set_value("image", "new");
        for edit in EDITS {
            edit(&fleet);
            fleet.rig.wait(600);
            fleet.reports(reason);
        }
        assert_eq!(fleet.touched(), "a");
    }
}

#[test]
fn an_edit_for_another_cluster_does_not_start_a_soak_again() {
    let (fleet, _) = with_a_secret_of_b(json!({"soak": "1h"}));
    fleet.set_value("image", "new");
    fleet.rig.wait(3000);
    fleet.set_token("of-b", "rotated");
    fleet.rig.wait(601);
    assert_eq!(fleet.shown("image"), ["new", "new", "good"]);
}

#[test]
fn after_an_edit_the_cluster_that_failed_goes_first_even_if_it_must_be_waited_for() {
    let (fleet, _) = with_a_secret_of_b(json!({}));
    fleet.edit_cluster("a", json!({"pause": true}));
    fleet.break_image();
    fleet.edit_cluster("a", json!({"pause": false}));
    fleet.edit_cluster("b", json!({"pause": true}));
    fleet.set_value("unrelated", "edit");
    fleet.reports("ClustersLost");
    fleet.edit_cluster("b", json!({"pause": false}));
    fleet.rig.wait(60);
    fleet.reports("ClustersFailed");
    assert_eq!(fleet.touched(), "b");
}

#[test]
fn a_failure_still_counts_when_its_cluster_has_left_until_the_set_is_retried() {
    let (fleet, _) = with_a_secret_of_b(json!({}));
    fleet.break_image();
    fleet.label("a", json!({"env": "retired"}));
    for edit in EDITS {
        edit(&fleet);
        fleet.rig.settle();
        assert_mentions(&fleet.reports("ClustersFailed").reason, &["before it left"]);
    }
    assert_eq!(fleet.touched(), "a");
    fleet.annotate(keys::RETRY, "now");
    assert_eq!(fleet.touched(), "b");
}

#[test]
fn a_selector_typo_forgets_neither_revisions_nor_failures_nor_passwords() {
    let (fleet, installed) = with_a_secret_of_b(json!({}));
    let passwords = fleet.shown("password");
    fleet.break_image();
    fleet.change(json!({"clusterSelector": {"matchLabels": {"no": "such"}}}));
    assert_eq!(fleet.ready(0).completed_revision, installed.revision);
    fleet.change(json!({"clusterSelector": {"matchLabels": null}}));
    assert_eq!(fleet.shown("image"), ["good"; 3]);
    assert_eq!(fleet.reports("ClustersFailed").completed_revision, installed.revision);
    assert_eq!(fleet.shown("password"), passwords);
}

#[test]
fn a_deleted_addon_returns_with_its_passwords_at_the_revision_that_it_had() {
    let (fleet, _) = with_a_secret_of_b(json!({"batchPartition": 0}));
    let passwords = fleet.shown("password");
    fleet.set_value("image", "new");
    ["app-a", "app-b"].iter().for_each(|name| fleet.rig.delete(&addon(name)));
    assert_eq!(
        (fleet.shown("password"), fleet.shown("image")),
        (passwords, ["new", "good", "good"].map(Into::into))
    );
    assert!(fleet.rig.secrets().iter().all(|secret| secret.text("/type") != "davit.dev/kept-values"));
}

#[test]
fn a_cluster_that_joins_with_its_override_gets_its_own_values_or_waits() {
    let (fleet, _) = with_a_secret_of_b(json!({"soak": "1h"}));
    fleet.set_value("image", "new");
    fleet.change(json!({"overrides": [only("d", json!({"values": {"cidr": "10.4.0.0/16"}}))]}));
    fleet.rig.world.stop_host();
    let joiner = fleet.rig.world.add_cluster();
    fleet.rig.world.point(NAMESPACE, "d", &joiner).unwrap();
    fleet.label("d", json!({"name": "d"}));
    fleet.rig.restart();
    assert_eq!(fleet.rig.take_changes_on(&joiner), NOTHING);
    fleet.rig.wait(4 * 3600);
    fleet.ready(4);
    assert_eq!(fleet.rig.take_changes_on(&joiner), ["create app", "create app"]);
    assert_eq!(joiner.get(&reference(&config_map("app"))).unwrap().text("/data/cidr"), "10.4.0.0/16");
}

fn with_a_shared_secret() -> Fleet {
    let fleet = Fleet::with_app();
    fleet.set_token("shared", "first");
    fleet.install(
        json!({"template": {"spec": {"valuesFrom": source("shared")}}, "rollout": {"onFailure": "Rollback"}}),
    );
    fleet
}

#[test]
fn a_rollback_keeps_a_rotation_whether_that_came_before_the_failure_or_after_it() {
    let fleet = with_a_shared_secret();
    fleet.set_value("image", "broken");
    fleet.set_token("shared", "second");
    fleet.rig.wait(60);
    fleet.reports("RolledBack");
    assert_eq!([fleet.shown("token"), fleet.shown("image")], [["second"; 3], ["good"; 3]]);

    fleet.take_changes();
    fleet.set_token("shared", "third");
    assert_eq!([fleet.shown("token"), fleet.shown("image")], [["third"; 3], ["good"; 3]]);
    assert_eq!(fleet.reports("RolledBack").ready_clusters, 3);
}

#[test]
fn a_rollback_undoes_the_content_of_a_secret_if_that_is_what_failed() {
    let fleet = with_a_shared_secret();
    fleet.touched();
    fleet.set_token("shared", "broken");
    fleet.rig.wait(60);
    assert_eq!((fleet.reports("RolledBack").ready_clusters, fleet.touched()), (3, "a".into()));
    assert_eq!(fleet.shown("token"), ["first"; 3]);
    fleet.set_token("shared", "second");
    fleet.ready(3);
    assert_eq!(fleet.shown("token"), ["second"; 3]);
}

#[test]
fn a_missing_source_holds_up_only_the_clusters_that_need_it() {
    let (fleet, _) = with_a_secret_of_b(json!({}));
    let of = |name| only(name, json!({"valuesFrom": source(&format!("of-{name}"))}));
    fleet.change(json!({"overrides": [of("b"), of("z")]}));
    fleet.set_value("image", "second");
    fleet.ready(3);

    fleet.change(json!({"overrides": [of("a"), of("b")]}));
    fleet.rig.delete(&ObjectRef::new("v1", "Secret", NAMESPACE, "of-b"));
    fleet.set_value("image", "third");
    assert_mentions(&fleet.reports("ValuesMissing").reason, &["on a, b", "Secret of-a"]);
    assert_eq!(
        [fleet.shown("image"), fleet.shown("token")],
        [["second", "second", "third"], ["", "first", ""]]
    );
    ["of-a", "of-b"].iter().for_each(|secret| fleet.set_token(secret, "back"));
    fleet.ready(3);
}

#[test]
fn inline_values_that_fill_more_than_half_a_secret_roll_out() {
    let (fleet, _) = with_a_secret_of_b(json!({}));
    for step in [7919_u64, 104_729] {
        let noise = (0..35_000).map(|index| format!("{:016x}", u64::wrapping_pow(index * step + 3, 9)));
        fleet.set_value("padding", &noise.collect::<String>());
        let sizes =
            fleet.rig.secrets().into_iter().map(|secret| secret.at("/data").to_string().len() * 3 / 4);
        assert!(sizes.max() < Some(1 << 20));
        fleet.ready(3);
    }
}

#[test]
fn clusters_that_missed_a_rollout_catch_up_under_its_soak() {
    let (fleet, _) = with_a_secret_of_b(json!({"soak": "1h"}));
    ["b", "c"].iter().for_each(|name| fleet.edit_cluster(name, json!({"pause": true})));
    fleet.set_value("image", "new");
    fleet.rig.wait(3601);
    fleet.reports("ClustersSkipped");
    ["b", "c"].iter().for_each(|name| fleet.edit_cluster(name, json!({"pause": false})));
    assert_eq!(fleet.shown("image"), ["new", "new", "good"]);
    fleet.reports("Soaking");
    fleet.rig.wait(7202);
    fleet.ready(3);
}

/// Halted, because `a` had passed its batch and then fell ill, while `b` soaks.
fn halted_by_a_cluster_that_had_passed() -> Fleet {
    let (fleet, _) = with_a_secret_of_b(json!({"soak": "1h"}));
    fleet.set_value("image", "new");
    fleet.rig.wait(3601);
    fleet.edges[0].set_pods(PodState::Crashing);
    fleet.rig.wait(600);
    fleet.reports("ClustersFailed");
    fleet
}

#[test]
fn a_cluster_that_fails_after_its_batch_halts_the_rollout_whatever_becomes_of_it_until_it_is_ready() {
    let fates: [fn(&Fleet); 4] = [
        |fleet| fleet.edges[0].set_reachable(false),
        |fleet| fleet.label("a", json!({"env": "retired"})),
        |fleet| fleet.rig.delete(&target_cluster("a")),
        |fleet| {
            fleet.change(json!({"removalPolicy": "Uninstall"}));
            fleet.label("a", json!({"env": "retired"}));
        },
    ];
    for fate in fates {
        let fleet = halted_by_a_cluster_that_had_passed();
        fate(&fleet);
        fleet.rig.wait(4 * 3600);
        fleet.reports("ClustersFailed");
        assert_eq!(fleet.shown("image")[2], "good");
    }
    let fleet = halted_by_a_cluster_that_had_passed();
    fleet.edges[0].set_pods(PodState::Ready);
    fleet.rig.wait(4 * 3600);
    fleet.ready(3);
}

#[test]
fn skipping_clusters_takes_a_change_past_neither_a_partition_nor_a_soak() {
    let (fleet, installed) = with_a_secret_of_b(json!({"batchPartition": 0}));
    fleet.set_value("image", "new");
    for pause in [true, false] {
        ["b", "c"].iter().for_each(|name| fleet.edit_cluster(name, json!({"pause": pause})));
    }
    assert_eq!(
        (fleet.reports("Paused").completed_revision, fleet.touched()),
        (installed.revision, "a".into())
    );

    let (fleet, _) = with_a_secret_of_b(json!({"soak": "1h"}));
    fleet.set_value("image", "new");
    fleet.edit_cluster("a", json!({"pause": true}));
    fleet.set_value("unrelated", "edit");
    fleet.reports("ClustersLost");
    assert_eq!(fleet.touched(), "a");
}

#[test]
fn a_batch_keeps_its_own_soak_when_the_status_is_lost() {
    let (fleet, _) =
        with_a_secret_of_b(json!({"batches": [{"clusters": 1}, {"clusters": 1, "soak": "24h"}]}));
    fleet.set_value("image", "new");
    fleet.rig.hub().set_status(&set(), Value::Null).unwrap();
    fleet.rig.wait(3600);
    assert_eq!(fleet.shown("image"), ["new", "new", "good"]);
}

#[test]
fn no_edit_for_another_cluster_passes_the_soak_or_the_halt_of_a_catch_up() {
    for (image, reason) in [("new", "Soaking"), ("broken", "ClustersFailed")] {
        let (fleet, _) = with_a_secret_of_b(json!({"soak": "1h"}));
        fleet.edges[2].set_pods(PodState::Ready);
        ["a", "b"].iter().for_each(|name| fleet.edit_cluster(name, json!({"pause": true})));
        fleet.set_value("image", image);
        fleet.rig.wait(3601);
        ["a", "b"].iter().for_each(|name| fleet.edit_cluster(name, json!({"pause": false})));
        fleet.rig.wait(60);
        fleet.set_token("of-b", "rotated");
        fleet.reports(reason);
        assert_eq!(fleet.touched(), "ac");
    }
}

#[test]
fn a_rollback_gives_no_cluster_defaults_in_place_of_its_own_values() {
    let fleet = Fleet::with_app();
    let own = |label: &str| json!([{"clusterSelector": {"matchLabels": {label: "yes"}}, "values": {"cidr": "own"}}]);
    ["a", "c"].iter().for_each(|name| fleet.label(name, json!({"old": "yes"})));
    fleet.install(json!({"overrides": own("old"), "rollout": {"onFailure": "Rollback"}}));
    fleet.edges[0].set_pods(PodState::Ready);
    fleet.rig.world.stop_host();
    ["a", "c"].iter().for_each(|name| fleet.label(name, json!({"old": null, "new": "yes"})));
    fleet.change(json!({"overrides": own("new")}));
    fleet.set_value("image", "broken");
    fleet.rig.restart();
    fleet.rig.wait(3600);
    fleet.reports("RolledBack");
    assert_eq!(fleet.shown("cidr"), ["own", "", "own"]);
}

#[test]
fn a_rollback_does_not_spread_a_secret_that_fails() {
    let fleet = with_a_shared_secret();
    fleet.change(json!({"rollout": {"batchPartition": 1}}));
    fleet.set_value("image", "new");
    fleet.set_token("shared", "broken");
    for _ in 0..60 {
        fleet.rig.wait(1);
        assert_ne!(fleet.shown("token")[1], "broken");
    }
    assert_eq!([fleet.shown("token"), fleet.shown("image")], [["first"; 3], ["good"; 3]]);
}

#[test]
fn correcting_a_source_that_the_failed_edit_added_tries_that_edit_again() {
    let (fleet, _) = with_a_secret_of_b(json!({"onFailure": "Rollback"}));
    fleet.set_token("added", "broken");
    fleet.change(json!({"template": {"spec": {"valuesFrom": source("added")}}}));
    fleet.rig.wait(60);
    fleet.reports("RolledBack");
    fleet.set_token("added", "corrected");
    fleet.ready(3);
}

#[test]
fn a_label_that_selects_another_override_can_fix_a_failed_cluster() {
    let (fleet, _) = with_a_secret_of_b(json!({"batchPartition": 0}));
    let held = json!({"clusterSelector": {"matchLabels": {"held": "yes"}}, "values": {"image": "good"}});
    fleet.change(json!({"overrides": [held], "template": {"spec": {"values": {"image": "broken"}}}}));
    fleet.rig.wait(60);
    fleet.rig.stalled("app-a", "RolledBack");
    fleet.label("a", json!({"held": "yes"}));
    fleet.rig.ready("app-a");
}

#[test]
fn an_edit_does_not_give_a_later_batch_the_shorter_soak_of_the_first() {
    let (fleet, _) =
        with_a_secret_of_b(json!({"batches": [{"clusters": 1}, {"clusters": 1, "soak": "24h"}]}));
    fleet.set_value("image", "new");
    fleet.set_token("of-b", "rotated");
    fleet.rig.wait(3600);
    assert_eq!(fleet.shown("image"), ["new", "new", "good"]);
}

#[test]
fn a_lost_cluster_that_missed_a_revision_does_not_hold_up_its_revert() {
    let (fleet, _) = with_a_secret_of_b(json!({}));
    fleet.edges[2].set_reachable(false);
    for image in ["new", "good"] {
        fleet.set_value("image", image);
        assert_eq!(fleet.shown("image"), [image, image, "good"]);
    }
}

#[test]
fn a_cluster_that_was_rolled_back_holds_up_no_later_rotation() {
    let fleet = with_a_shared_secret();
    fleet.break_image();
    fleet.edit_cluster("a", json!({"pause": true}));
    fleet.set_token("shared", "second");
    assert_eq!(fleet.shown("token"), ["first", "second", "second"]);
}
