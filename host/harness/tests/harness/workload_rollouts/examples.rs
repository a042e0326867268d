//! The plans of KubeVela's own tests, with the sizes that its rules give. A pair reads `source/target`.

use davit_api::WorkloadKind::{CloneSet, Deployment, StatefulSet};
use serde_json::{Value, json};

use super::model::{RolloutModel, batches};

const P: &str = "20% 40% 30% 10%";
const Q: &str = "1 2 4 3";
const M: &str = "1 20% 50% 2";
const R: &str = "20% 2 2 50%";

fn plan(sizes: &str, strategy: &str) -> Value {
    let hooks = json!([{"type": "post-batch-rollout", "name": "log", "url": "log"}]);
    json!({"rolloutBatches": batches(sizes), "rolloutStrategy": strategy, "rolloutWebhooks": hooks})
}

fn after_each_batch(model: &RolloutModel) -> String {
    model.state().calls.iter().map(|(.., sizes)| sizes.as_str()).collect::<Vec<_>>().join(" ")
}

fn scale(model: &RolloutModel, sizes: &str, to: u32) {
    model.change(json!({"rolloutPlan": {"targetSize": to}}));
    model.roll("v1", plan(sizes, "IncreaseFirst"));
}

/// v1 and v2 run side by side, and the rollout is to go from the one to the other.
fn half_way(source: u32, target: u32, total: u32) -> RolloutModel {
    let model = RolloutModel::new(Deployment);
    model.add_workload("v1", "v1", source, json!({}));
    model.add_workload("v2", "v2", target, json!({}));
    model.change(json!({"sourceRevisionName": "v1", "rolloutPlan": {"targetSize": total}}));
    model
}

#[test]
fn each_batch_of_a_pair_ends_at_its_goal() {
    for (sizes, total, expected) in [
        (M, 10, "9/1 7/3 2/8 0/10"),
        (P, 10, "8/2 4/6 1/9 0/10"),
        (P, 100, "80/20 40/60 10/90 0/100"),
        (M, 13, "12/1 9/4 2/11 0/13"),
        (R, 31, "24/7 22/9 20/11 0/31"),
    ] {
        for strategy in ["IncreaseFirst", "DecreaseFirst"] {
            let model = RolloutModel::running(Deployment, total);
            model.roll("v2", plan(sizes, strategy));
            assert_eq!(after_each_batch(&model), expected);
            model.assert_runs(total as usize, "v2");
        }
    }
}

#[test]
fn the_strategy_says_which_half_of_a_batch_comes_first() {
    for (strategy, expected) in [
        ("IncreaseFirst", "10/0 10/2 8/2 8/4 6/4 6/6 4/6 4/10 0/10 10"),
        ("DecreaseFirst", "10/0 8/0 8/2 6/2 6/4 4/4 4/6 0/6 0/10 10"),
    ] {
        let model = RolloutModel::running(Deployment, 10);
        model.roll("v2", plan(R, strategy));
        assert_eq!(model.state().trace.join(" "), expected);
    }
}

#[test]
fn batches_that_a_revert_is_already_past_change_nothing() {
    for (source, strategy, ends, changes) in [
        (6, "IncreaseFirst", "6/14 6/14 6/14 0/20", "6/20 0/20 20"),
        (14, "DecreaseFirst", "14/6 14/6 12/8 0/20", "12/6 12/8 0/8 0/20 20"),
    ] {
        let model = half_way(source, 20 - source, 20);
        for (partition, upgraded) in [(0, 4), (1, 6), (2, 8), (3, 20)] {
            model.change(json!({"rolloutPlan": {"batchPartition": partition}}));
            model.roll("v2", plan(R, strategy));
            assert_eq!(model.status().upgraded_replicas, upgraded);
        }
        assert_eq!(after_each_batch(&model), ends);
        assert_eq!(model.state().trace.join(" "), changes);
    }
}

#[test]
fn the_target_starts_with_no_new_pod_and_at_most_what_the_source_leaves_of_the_total() {
    for (source, target, total, expected) in [(10, 0, 12, "10/0"), (7, 5, 10, "7/3")] {
        let model = half_way(source, target, total);
        model.roll("v2", json!({"rolloutBatches": batches(R), "paused": true}));
        assert_eq!(model.state().sizes(), expected);
    }
}

#[test]
fn max_unavailable_lets_a_batch_pass_with_fewer_ready_pods() {
    for (max_unavailable, batch) in [(json!(0), 1), (json!("10%"), 2)] {
        let model = RolloutModel::running(Deployment, 20);
        let mut plan = plan(R, "DecreaseFirst");
        plan["rolloutBatches"][1]["maxUnavailable"] = max_unavailable;
        model.change(json!({"targetRevisionName": "v2", "rolloutPlan": plan}));
        while model.state().pods().filter(|pod| pod.image == "v2" && pod.is_ready).count() < 5 {
            model.reconcile().unwrap();
            // All six pods exist before the fifth is ready.
            assert!(model.state().tick(0));
        }
        model.reconcile().unwrap();
        assert_eq!((model.status().current_batch, model.status().upgraded_ready_replicas), (batch, 5));
    }
}

#[test]
fn a_partition_falls_batch_by_batch() {
    for kind in [StatefulSet, CloneSet] {
        let model = RolloutModel::running(kind, 10);
        model.roll("v2", plan(Q, "IncreaseFirst"));
        assert_eq!(model.state().trace, ["10", "9", "7", "3", "0"]);
        model.assert_runs(10, "v2");
    }
}

#[test]
fn scaling_moves_in_batches_of_the_difference() {
    for (from, to, sizes, expected) in
        [(2, 12, M, "3 5 10 12"), (10, 0, M, "9 7 2 0"), (27, 0, P, "21 10 1 0"), (12, 12, P, "12 12 12 12")]
    {
        let model = RolloutModel::running(Deployment, from);
        scale(&model, sizes, to);
        assert_eq!(after_each_batch(&model), expected);
        model.assert_runs(to as usize, "v1");
    }
}

#[track_caller]
fn assert_refused(model: &RolloutModel) {
    model.assert_is("rolloutFailed Stalled InvalidPlan: rolloutPlan.rolloutBatches");
    assert_eq!(model.state().trace, [""; 0]);
}

#[test]
fn an_upgrade_whose_counts_do_not_add_up_is_refused_before_anything_changes() {
    for (sizes, total) in [(M, 6), (M, 20), (Q, 6), (Q, 11)] {
        for kind in [Deployment, StatefulSet] {
            let model = RolloutModel::running(kind, total);
            model.roll("v2", plan(sizes, "IncreaseFirst"));
            assert_refused(&model);
        }
    }
}

#[test]
fn scaling_whose_counts_do_not_add_up_is_refused_before_anything_changes() {
    let model = RolloutModel::running(Deployment, 16);
    scale(&model, Q, 32);
    assert_refused(&model);
}

#[test]
fn batches_for_which_no_pod_is_left_move_none() {
    for (sizes, total, expected) in
        [(R, 6, "4/2 2/4 0/6 0/6"), (P, 7, "5/2 2/5 0/7 0/7"), ("50% 50%", 1, "0/1 0/1"), ("", 10, "0/10")]
    {
        let model = RolloutModel::running(Deployment, total);
        model.roll("v2", plan(sizes, "IncreaseFirst"));
        assert_eq!(after_each_batch(&model), expected);
    }
    let model = RolloutModel::running(Deployment, 10);
    scale(&model, P, 7);
    assert_eq!(after_each_batch(&model), "9 7 7 7");
}
