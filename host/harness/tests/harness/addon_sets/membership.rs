//! Which clusters get an Addon, what its spec holds, and how it is removed.

use davit_api::{Condition, keys};
use davit_engine::ports::ClusterError;
use serde_json::json;

use super::model::{SetModel, addon, cluster, set};
use crate::objects::crd;

fn installed(model: &SetModel) -> String {
    model.installed.keys().collect()
}

#[test]
fn an_addon_has_the_sets_name_its_siblings_and_its_overrides() {
    let big = json!({"clusterSelector": {"matchLabels": {"size": "big"}}, "values": {"pods": {"count": 9}}});
    let template = json!({"spec": {"dependsOn": ["cni"], "values": {"pods": {"count": 1, "image": "i"}}}});
    let mut model = SetModel::new("abcd", json!({"template": template, "overrides": [big]}));
    model.label('b', "size", "big");
    model.settle();
    assert_eq!(
        *model.get(&addon('b')).unwrap().at("/spec"),
        json!({"plugin": "dns", "version": "v1", "pluginDigest": "1.0.0", "clusterName": "b", "instanceName": "dns",
               "dependsOn": ["cni-b"], "deletionPolicy": "Orphan", "values": {"pods": {"count": 9, "image": "i"}}})
    );
    model.label('c', "size", "big");
    model.label('d', "size", "big");
    assert_eq!(model.batches(|model| model.having("values/pods/count", 9)), ["c", "d"]);
}

#[test]
fn a_change_for_some_clusters_is_first_tried_on_one_of_those() {
    let mut model = SetModel::settled("abcd", json!({"batches": [{"clusters": 1}, {"clusters": "100%"}]}));
    "bcd".chars().for_each(|name| model.label(name, "size", "big"));
    model.change(
        json!({"overrides": [{"clusterSelector": {"matchLabels": {"size": "big"}}, "values": {"a": 1}}]}),
    );
    assert_eq!(model.batches(|model| model.having("values/a", 1)), ["b", "cd"]);
}

#[test]
fn an_empty_fleet_is_ready_and_proves_nothing() {
    let mut model = SetModel::new("", json!({}));
    assert_eq!((model.settle(), model.status().completed_revision), (String::new(), String::new()));
    "abc".chars().for_each(|name| model.add_cluster(name));
    assert_eq!(model.batches(|model| model.at("v1")), ["a", "b", "c"]);
}

#[test]
fn a_cluster_that_joins_a_halted_rollout_gets_the_completed_revision() {
    let mut model = SetModel::settled("bc", json!({}));
    model.failing = "b".into();
    model.set_version("v2");
    model.settle();
    model.add_cluster('a');
    assert_eq!((model.settle(), model.at("v1")), ("ClustersFailed".into(), "ac".into()));
}

#[test]
fn by_default_a_wrong_label_or_a_deleted_set_removes_no_objects() {
    let mut model = SetModel::settled("abc", json!({}));
    model.set_reachable('b', false);
    model.change(json!({"clusterSelector": {"matchLabels": {"env": "prdo"}}}));
    assert_eq!((model.settle(), model.at("v1")), ("ClustersSkipped".into(), "b".into()));
    model.change(json!({"clusterSelector": {"matchLabels": {"env": "prod"}}}));
    model.settle();
    assert_eq!(model.at("v1"), "abc");

    model.delete(&set());
    model.settle();
    assert_eq!(installed(&model), "abc");
    assert!(
        model.world.hub().objects().iter().all(|left| matches!(left.kind(), "TargetCluster" | "Namespace"))
    );
}

#[test]
fn uninstalls_move_in_batches_and_stop_when_the_label_is_fixed() {
    let mut model = SetModel::settled("abcdefgh", json!({"soak": "1m"}));
    model.change(json!({"removalPolicy": "Uninstall", "clusterSelector": {"matchLabels": {"env": "prdo"}}}));
    assert_eq!((model.settle(), installed(&model)), ("Soaking".into(), "bcdefgh".into()));
    model.change(json!({"clusterSelector": {"matchLabels": {"env": "prod"}}}));
    assert_eq!((model.finish(), installed(&model)), (String::new(), "abcdefgh".into()));

    model.change(json!({"rollout": null}));
    model.delete(&set());
    assert_eq!(model.batches(|model| model.having("deletionPolicy", "Delete")), ["a", "bc", "de", "fg", "h"]);
    assert_eq!((installed(&model), model.get(&set())), (String::new(), None));
}

#[test]
fn a_set_that_has_rolled_back_says_what_its_deletion_waits_for() {
    let mut model = SetModel::settled("ab", json!({"onFailure": "Rollback"}));
    model.failing = "a".into();
    model.set_version("v2");
    assert_eq!(model.settle(), "RolledBack");
    model.merge(&cluster('b'), json!({"spec": {"pause": true}}));
    model.delete(&set());
    assert_eq!(model.settle(), "ClustersSkipped");
}

#[test]
fn a_set_that_is_deleted_with_cascade_orphan_leaves_its_addons_even_if_the_host_dies() {
    let mut model = SetModel::settled("ab", json!({}));
    model.change(json!({"removalPolicy": "Uninstall"}));
    model.world.hub().delete_orphaning(&set()).unwrap();
    model.reconcile(Some(1));
    model.settle();
    assert_eq!((model.at("v1"), installed(&model), model.get(&set())), ("ab".into(), "ab".into(), None));
    assert!(model.world.hub().objects().iter().all(|left| left.kind() != "Secret"));
}

#[test]
fn a_write_that_fails_or_times_out_does_not_stall_the_set() {
    for error in [ClusterError::Transient("a 500".into()), ClusterError::Timeout("too slow".into())] {
        let mut model = SetModel::settled("ab", json!({}));
        model.traffic().failing = Some((addon('a').name, error.clone()));
        model.set_version("v2");
        model.settle();
        let status = model.status();
        let is_true = |kind| status.condition(kind).is_some_and(Condition::is_true);
        assert!(is_true(Condition::RECONCILING) && !is_true(Condition::STALLED), "{status:?}");
        assert!(status.reason.contains(&error.to_string()), "{status:?}");

        model.traffic().failing = None;
        assert_eq!((model.settle(), model.at("v2")), (String::new(), "ab".into()));
    }
}

#[test]
fn a_set_that_is_deleted_with_davit_uninstalls_nothing() {
    let mut model = SetModel::settled("ab", json!({}));
    model.change(json!({"removalPolicy": "Uninstall"}));
    let definition = crd("addonsets.davit.dev");
    model.create(&definition, json!({"metadata": {"finalizers": ["cleanup"]}}));
    model.delete(&definition);
    model.delete(&set());
    model.settle();
    assert_eq!((model.at("v1"), model.get(&set())), ("ab".into(), None));
}

#[test]
fn the_addon_of_a_deleted_cluster_goes_to_the_sets_worker_unless_a_restore_is_under_way() {
    let mut model = SetModel::settled("ab", json!({}));
    model.merge(&set(), json!({"metadata": {"labels": {keys::WORKER_NAME: "blue"}}}));
    model.lose_status(&addon('b'));
    "ab".chars().for_each(|name| model.delete(&cluster(name)));
    model.reconcile_set();
    let [a, b] = ['a', 'b'].map(|name| model.get(&addon(name)).unwrap());
    assert_eq!(
        (a.is_terminating(), a.label(keys::WORKER_NAME), b.is_terminating()),
        (true, Some("blue"), false)
    );
}

#[test]
fn an_addon_that_is_not_the_sets_is_never_touched() {
    let mut model = SetModel::new("ab", json!({}));
    model.create(&addon('a'), json!({"spec": {"plugin": "other", "clusterName": "a"}}));
    assert_eq!((model.settle(), model.at("v1")), ("Conflict".into(), "b".into()));
    model.delete(&set());
    model.settle();
    assert_eq!((model.having("plugin", "other"), model.get(&set())), ("a".into(), None));
}

#[test]
fn an_addon_that_is_edited_or_deleted_by_hand_is_restored() {
    let mut model = SetModel::settled("ab", json!({}));
    model.change(json!({"removalPolicy": "Uninstall"}));
    model.merge(&addon('a'), json!({"spec": {"version": "v3"}}));
    model.delete(&addon('b'));
    model.reconcile_set();
    assert_eq!(model.having("deletionPolicy", "Orphan"), "ab");
    assert_eq!((model.settle(), model.at("v1")), (String::new(), "ab".into()));
}

#[test]
fn a_fleet_of_two_hundred_takes_one_write_a_cluster_and_none_at_rest() {
    let names: String = ('一'..).take(200).collect();
    let mut model = SetModel::settled(&names, json!({}));
    model.set_version("v2");
    let before = model.traffic().writes;
    assert_eq!(model.settle(), "");
    let after = model.traffic().writes;
    // Each of the five batches also records, a few times, its progress and what its clusters have proved.
    assert!((200..230).contains(&(after - before)), "{}", after - before);
    model.wait(86_400);
    model.reconcile(Some(0));
    model.reconcile(None);
    assert_eq!(model.traffic().writes, after);
}

#[test]
fn a_misspelt_annotation_on_a_set_is_warned_of() {
    let mut model = SetModel::new("a", json!({}));
    model.annotate(&set(), "davit.dev/hodl", Some("true"));
    model.settle();
    let warning = model.status().condition(Condition::ANNOTATION_IGNORED).cloned().expect("no warning");
    assert!(warning.message.ends_with("(did you mean `davit.dev/hold`?)"), "{warning:?}");
    model.annotate(&set(), "davit.dev/hodl", None);
    model.annotate(&set(), keys::HOLD, Some("true"));
    model.settle();
    assert!(model.status().condition(Condition::ANNOTATION_IGNORED).is_none());
}
