//! How a change moves across a fleet.

use base64::prelude::{BASE64_STANDARD, Engine};
use davit_api::keys;
use davit_engine::ports::ClusterError;
use serde_json::{Value, json};

use super::model::{SetModel, addon, address, cluster, release, set};

fn to_v2(model: &mut SetModel) -> Vec<String> {
    model.set_version("v2");
    model.batches(|model| model.at("v2"))
}

fn skipped(model: &SetModel) -> Vec<String> {
    model.status().skipped.iter().map(|it| format!("{} {:?}", it.name, it.reason)).collect()
}

#[test]
fn by_default_one_cluster_goes_first_and_then_a_quarter_at_a_time() {
    let mut model = SetModel::new("abcdefgh", json!({}));
    assert_eq!(model.batches(|model| model.at("v1")), ["a", "bc", "de", "fg", "h"]);
    model.set_version("v2");
    assert_eq!(model.reconcile_set(), "Progressing");
    assert_eq!(model.status().rollout.map(|it| (it.batch, it.batches)), Some((0, 5)));
    assert_eq!(model.batches(|model| model.at("v2")), ["bc", "de", "fg", "h"]);
    let status = model.status();
    assert_eq!((status.ready_clusters, status.version.as_str(), status.rollout), (8, "v2", None));
}

#[test]
fn a_label_sets_the_order_with_numbers_as_numbers() {
    let mut model = SetModel::settled("abcde", json!({"orderBy": "wave", "batches": [{"clusters": 0}]}));
    for (name, wave) in [('b', "late"), ('c', "10"), ('d', "9"), ('e', "9")] {
        model.label(name, "wave", wave);
    }
    assert_eq!(to_v2(&mut model), ["d", "e", "c", "b", "a"]);
}

#[test]
fn a_failure_halts_until_it_is_fixed_or_tolerated() {
    let mut model = SetModel::settled("abcd", json!({}));
    model.failing = "ac".into();
    assert_eq!(to_v2(&mut model), ["a"]);
    assert!(
        model.status().reason.contains("halted, as it failed on a (RolledBack)"),
        "{}",
        model.status().reason
    );
    model.failing = "c".into();
    assert_eq!((model.settle(), model.at("v2")), ("ClustersFailed".into(), "abc".into()));
    model.change(json!({"rollout": {"maxFailures": 1}}));
    assert_eq!((model.settle(), model.at("v2")), ("ClustersFailed".into(), "abcd".into()));
    assert_eq!((model.status().failed_clusters, model.status().version), (1, "v2".into()));
}

#[test]
fn a_tolerated_failure_proves_nothing_so_the_first_batch_is_repeated() {
    let mut model =
        SetModel::settled("abcd", json!({"maxFailures": 1, "batches": [{"clusters": 1}, {"clusters": 9}]}));
    model.failing = "a".into();
    assert_eq!(to_v2(&mut model), ["a", "b", "cd"]);
}

#[test]
fn a_rollback_returns_the_changed_clusters_and_is_not_undone_until_a_retry() {
    let mut model = SetModel::settled("abcd", json!({"onFailure": "Rollback"}));
    model.failing = "c".into();
    assert_eq!(to_v2(&mut model), ["a", "b", "c"]);
    assert_eq!((model.reason(), model.at("v1")), ("RolledBack".into(), "abcd".into()));
    assert_eq!(model.get(&addon('d')).unwrap().at("/metadata/generation"), 1);

    model.lose_status(&set());
    assert_eq!((model.reconcile_set(), model.at("v2")), ("RolledBack".into(), String::new()));
    model.failing.clear();
    model.annotate(&set(), keys::RETRY, Some("now"));
    assert_eq!((model.settle(), model.at("v2")), (String::new(), "abcd".into()));
}

#[test]
fn a_halted_rollout_stays_halted_when_its_status_is_lost() {
    let mut model = SetModel::settled("abc", json!({}));
    model.failing = "a".into();
    to_v2(&mut model);
    model.lose_status(&set());
    assert_eq!((model.settle(), model.at("v2")), ("ClustersFailed".into(), "a".into()));
}

#[test]
fn a_soak_starts_again_after_ill_health_and_is_skipped_on_the_way_back() {
    let mut model = SetModel::settled("abc", json!({"soak": "60s"}));
    assert_eq!(to_v2(&mut model), ["a"]);
    model.wait(59);
    model.failing = "a".into();
    assert_eq!(model.settle(), "ClustersFailed");
    model.failing.clear();
    model.settle();
    model.wait(59);
    assert_eq!((model.settle(), model.at("v2")), ("Soaking".into(), "a".into()));
    model.wait(1);
    assert_eq!((model.settle(), model.at("v2")), ("Soaking".into(), "ab".into()));

    model.set_version("v1");
    assert_eq!(model.batches(|model| model.at("v1")), ["b", "a"]);
    assert_eq!(model.reason(), "");
}

#[test]
fn a_pause_a_partition_and_a_hold_each_stop_it() {
    let mut model = SetModel::settled("abcd", json!({"paused": true, "batchPartition": 1}));
    assert_eq!((to_v2(&mut model).len(), model.reason()), (0, "Paused".into()));
    model.change(json!({"rollout": {"paused": false}}));
    assert_eq!((model.settle(), model.at("v2")), ("Paused".into(), "ab".into()));
    let reason = model.status().reason;
    assert!(
        reason.contains("batch 3 waits: batchPartition is 1 and counts from 0; set it to 2 "),
        "{reason}"
    );

    model.annotate(&set(), keys::HOLD, Some("true"));
    model.change(json!({"rollout": {"batchPartition": null}}));
    model.label('d', "env", "dev");
    model.add_cluster('e');
    assert_eq!((model.settle(), model.at("v1")), ("Held".into(), "cd".into()));
    model.annotate(&set(), keys::HOLD, None);
    assert_eq!((model.settle(), model.at("v2")), (String::new(), "abce".into()));
}

#[test]
fn webhooks_gate_each_stage_and_a_failing_one_is_retried_only_after_a_delay() {
    let hook = |kind: &str| json!({"type": format!("{kind}-rollout"), "name": kind, "url": format!("http://gate/{kind}")});
    let hooks = ["initialize", "pre-batch", "post-batch", "finalize"].map(hook);
    let mut model = SetModel::settled("ab", json!({"webhooks": hooks}));
    model.traffic().webhooks_fail = true;
    assert_eq!((to_v2(&mut model).len(), model.reconcile_set()), (0, "WebhookFailed".into()));
    model.traffic().webhooks_fail = false;
    assert_eq!(model.finish(), "");
    assert_eq!(
        model.traffic().calls.join(", "),
        r#"initialize, initialize, pre-batch 0 ["a"], post-batch 0 ["a"], pre-batch 1 ["b"], post-batch 1 ["b"], finalize"#
    );

    model.change(
        json!({"rollout": {"webhooks": [{"type": "finalize-rollout", "name": "x", "url": "http://other/"}]}}),
    );
    model.set_version("v3");
    assert_eq!((model.settle(), model.at("v3")), ("WebhookNotAllowed".into(), String::new()));
}

#[test]
fn unreachable_paused_and_held_clusters_are_skipped_listed_and_caught_up() {
    let mut model = SetModel::settled("abcde", json!({}));
    model.set_reachable('a', false);
    model.merge(&cluster('b'), json!({"spec": {"pause": true}}));
    model.annotate(&addon('c'), keys::HOLD, Some("true"));
    assert_eq!(to_v2(&mut model), ["d", "e"]);
    assert_eq!(skipped(&model), ["a Unreachable", "b Paused", "c Held"]);
    assert_eq!((model.reason(), model.status().version), ("ClustersSkipped".into(), "v2".into()));

    model.set_reachable('a', true);
    model.merge(&cluster('b'), json!({"spec": {"pause": false}}));
    model.annotate(&addon('c'), keys::HOLD, Some("false"));
    assert_eq!(model.batches(|model| model.at("v2")), ["a", "bc"]);
    assert_eq!(model.get(&addon('c')).unwrap().annotation(keys::HOLD), Some("false"));
}

#[test]
fn a_revision_that_no_cluster_could_try_is_not_completed() {
    let mut model = SetModel::settled("a", json!({}));
    model.set_reachable('a', false);
    to_v2(&mut model);
    assert_eq!((model.reason(), model.status().version), ("ClustersSkipped".into(), "v1".into()));
}

#[test]
fn a_cluster_that_drops_out_unchanged_is_reverted_and_another_goes_first() {
    let mut model = SetModel::settled("abc", json!({}));
    model.set_version("v2");
    model.reconcile_set();
    model.set_reachable('a', false);
    model.failing = "b".into();
    assert_eq!((model.settle(), model.at("v2")), ("ClustersFailed".into(), "b".into()));
}

#[test]
fn a_change_that_cuts_its_cluster_off_goes_no_further_and_is_not_rolled_back() {
    let mut model = SetModel::settled("abc", json!({"onFailure": "Rollback"}));
    model.set_version("v2");
    model.reconcile_set();
    model.reconcile_addon('a');
    model.set_reachable('a', false);
    assert_eq!((model.settle(), model.at("v2")), ("ClustersLost".into(), "a".into()));
    model.set_reachable('a', true);
    assert_eq!((model.settle(), model.at("v2")), (String::new(), "abc".into()));
}

#[test]
fn a_new_plugin_file_moves_in_batches_and_taking_it_away_withdraws_it() {
    let mut model = SetModel::settled("abc", json!({}));
    model.failing = "b".into();
    model.world.set_plugins([release("1.0.0", "v1"), release("2.0.0", "v1")]);
    assert_eq!(model.batches(|model| model.having("pluginDigest", "2.0.0")), ["a", "b"]);

    model.world.set_plugins([]);
    assert_eq!(
        (model.settle(), model.having("pluginDigest", "2.0.0")),
        ("PluginMissing".into(), "ab".into())
    );
    model.world.set_plugins([release("1.0.0", "v1")]);
    assert_eq!((model.settle(), model.having("pluginDigest", "1.0.0")), (String::new(), "abc".into()));
}

#[test]
fn removing_the_completed_revisions_file_changes_nothing() {
    let mut model = SetModel::settled("ab", json!({}));
    for left in [vec![release("0.9.0", "v1")], Vec::new()] {
        model.world.set_plugins(left);
        assert_eq!((model.settle(), model.having("pluginDigest", "1.0.0")), (String::new(), "ab".into()));
    }
}

#[test]
fn the_spec_can_go_back_to_the_completed_revision_when_its_file_is_gone() {
    let mut model = SetModel::settled("ab", json!({}));
    model.failing = "a".into();
    model.world.set_plugins([release("2.0.0", "v1")]);
    assert_eq!(model.settle(), "ClustersFailed");
    model.change(json!({"template": {"spec": {"pluginDigest": "1.0.0"}}}));
    assert_eq!((model.settle(), model.having("pluginDigest", "1.0.0")), (String::new(), "ab".into()));
}

#[test]
fn the_default_version_is_held_for_the_whole_fleet() {
    let mut model = SetModel::new("a", json!({"template": {"spec": {"version": null}}}));
    model.settle();
    model.world.set_plugins([release("1.1.0", "v3")]);
    model.add_cluster('b');
    assert_eq!((model.settle(), model.at("v1")), (String::new(), "ab".into()));
}

#[test]
fn bad_input_changes_no_addon() {
    let mut model = SetModel::settled("ab", json!({}));
    model.set_version("v9");
    assert_eq!((model.settle(), model.at("v1")), ("UnknownVersion".into(), "ab".into()));
    model.change(
        json!({"template": {"spec": {"version": "v2", "valuesFrom": [{"kind": "Secret", "name": "no"}]}}}),
    );
    assert_eq!((model.settle(), model.at("v1")), ("ValuesMissing".into(), "ab".into()));
}

#[test]
fn an_edited_source_moves_in_batches_and_a_snapshot_lasts_as_long_as_it_is_named() {
    let mut model = SetModel::new(
        "abc",
        json!({"template": {"spec": {"valuesFrom": [{"kind": "Secret", "name": "s"}]}}}),
    );
    model.create(&address("Secret", "s"), json!({}));
    let edit = |model: &SetModel, yaml: &str| {
        model.merge(&address("Secret", "s"), json!({"data": {"values.yaml": BASE64_STANDARD.encode(yaml)}}));
    };
    let snapshots = |model: &SetModel| {
        model.world.hub().objects().iter().filter(|it| it.name().starts_with("davit.values.")).count()
    };
    edit(&model, "password: one");
    model.settle();
    let first: Value = model.get(&addon('a')).unwrap().at("/spec/valuesFrom/0/snapshot").clone();
    let unreached = |model: &SetModel| model.having("valuesFrom/0/snapshot", first.clone());
    edit(&model, "password: one # unchanged");
    assert_eq!((model.reconcile_set(), unreached(&model)), (String::new(), "abc".into()));

    edit(&model, "password: two");
    model.set_reachable('c', false);
    model.reconcile_set();
    assert_eq!(unreached(&model), "bc");
    model.settle();
    assert_eq!((unreached(&model), snapshots(&model)), ("c".into(), 2));
    model.set_reachable('c', true);
    assert_eq!((model.settle(), snapshots(&model)), (String::new(), 1));
}

#[test]
fn a_refused_write_is_reported_once_and_holds_up_no_other() {
    let mut model = SetModel::settled("ab", json!({"batches": [{"clusters": "100%"}]}));
    model.traffic().failing = Some(("dns-a".into(), ClusterError::Refused("over quota".into())));
    assert_eq!((to_v2(&mut model), model.reason()), (vec!["b".into()], "ApplyFailed".into()));
    model.traffic().failing = None;
    assert_eq!((model.settle(), model.at("v2")), (String::new(), "ab".into()));
}
