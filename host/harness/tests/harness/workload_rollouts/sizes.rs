//! Plans for workloads whose size changes, and what counts as a ready pod.

use davit_api::WorkloadKind::{self, CloneSet, Deployment, StatefulSet};
use serde_json::{Value, json};

use super::model::{RolloutModel, batches, inline};
use crate::objects::ObjectExt;

fn listed(sizes: &str) -> Value {
    json!({"rolloutBatches": batches(sizes)})
}

#[test]
fn a_new_revision_with_another_size_gets_only_the_pods_of_its_batches() {
    for (kind, strategy) in [
        (Deployment, "IncreaseFirst"),
        (Deployment, "DecreaseFirst"),
        (StatefulSet, "IncreaseFirst"),
        (CloneSet, "IncreaseFirst"),
    ] {
        for (from, to) in [(2, 8), (0, 8), (8, 5)] {
            let plan = listed("1 2 rest").with(json!({"rolloutStrategy": strategy}));
            let model = RolloutModel::running_inline(kind, from, plan);
            model.change(inline(kind, "v2", to).with(json!({"rolloutPlan": {"paused": true}})));
            model.settle();
            assert_eq!((model.pods_of("v1"), model.pods_of("v2")), (from as usize, 0), "{kind} from {from}");
            for (partition, goal) in [(0, 1), (1, 3), (2, to)] {
                model.change(json!({"rolloutPlan": {"paused": false, "batchPartition": partition}}));
                model.settle();
                assert_eq!(model.pods_of("v2"), goal as usize, "{kind} from {from}");
            }
            model.assert_runs(to as usize, "v2");
        }
    }
}

#[test]
fn growing_in_the_middle_of_a_rollout_passes_no_partition() {
    for kind in WorkloadKind::ALL {
        for (from, sizes) in [(2, [2, 8]), (1, [4, 8])] {
            let model = RolloutModel::running_inline(kind, from, listed("1 rest"));
            for size in sizes {
                model.change(inline(kind, "v2", size).with(json!({"rolloutPlan": {"batchPartition": 0}})));
                model.settle();
                assert_eq!(model.pods_of("v2"), 1, "{kind} from {from} to {size}");
            }
        }
    }
}

#[test]
fn a_plan_that_was_accepted_upgrades_a_workload_of_any_size() {
    for kind in WorkloadKind::ALL {
        for (plan, installed, scaled) in [
            (listed("1 rest"), 1, 1),
            (listed("1 30% rest"), 2, 2),
            (listed("1 rest"), 4, 0),
            (listed("1 2"), 3, 1),
            (listed("1 2"), 3, 5),
            (json!({"numBatches": 3}), 1, 1),
            (json!({}), 3, 3),
        ] {
            let model = RolloutModel::running_inline(kind, installed, plan);
            for image in ["v1", "v2"] {
                model.change(inline(kind, image, scaled));
                model.settle();
                model.assert_runs(scaled as usize, image);
            }
        }
    }
}

#[test]
fn a_plan_that_could_not_upgrade_is_refused_as_soon_as_it_is_written() {
    for (sizes, cause) in [("1 2", "move 3 of 4"), ("rest 1", "rolloutBatches[0] has no size")] {
        let installing = RolloutModel::new(Deployment);
        installing.change(inline(Deployment, "v1", 4));
        let running = RolloutModel::running_inline(Deployment, 4, listed("1 rest"));
        for (model, state, pods) in [(installing, "rolloutFailed", 0), (running, "rolloutSucceed", 4)] {
            model.change(json!({"rolloutPlan": listed(sizes)}));
            model.settle();
            model.assert_is(&format!("{state} Stalled InvalidPlan"));
            assert!(model.summary().contains(cause), "{}", model.summary());
            assert_eq!(model.pods_of("v1"), pods);

            model.change(json!({"rolloutPlan": listed("1 3")}));
            model.settle();
            model.assert_runs(4, "v1");
            model.change(inline(Deployment, "v2", 6));
            model.settle();
            model.assert_runs(6, "v2");
        }
    }
}

#[test]
fn a_pod_that_is_ready_and_not_yet_available_holds_its_batch() {
    // What the status says while the one updated pod waits out `minReadySeconds`.
    for (kind, young) in [
        (CloneSet, json!({"availableReplicas": 3})),
        (CloneSet, json!({"availableReplicas": 3, "updatedAvailableReplicas": 0})),
        (StatefulSet, json!({"availableReplicas": 3})),
        // The pod is seen before the status that counts it.
        (StatefulSet, json!({"availableReplicas": 3, "readyReplicas": 3})),
    ] {
        let model = RolloutModel::running(kind, 4);
        model.change(json!({"targetRevisionName": "v2", "rolloutPlan": listed("1 rest")}));
        model.reconcile().unwrap();
        model.state().run_controllers();
        let set = model.hub().get(&model.address("web")).unwrap();
        let available = set.at("/status").clone();
        assert_eq!(available["updatedReadyReplicas"], 1);

        for (status, batch) in [(available.clone().with(young), 0), (available, 1)] {
            model.hub().set_status(&set.reference(), status.clone()).unwrap();
            model.reconcile().unwrap();
            assert_eq!(model.status().current_batch, batch, "{kind}: {status}");
        }
    }
}
