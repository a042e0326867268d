//! Workloads that someone else changes.

use davit_api::WorkloadKind::{self, Deployment, StatefulSet};
use serde_json::{Value, json};

use super::controllers::BROKEN;
use super::model::{RolloutModel, batches, set_image};

fn scale(replicas: u32) -> Value {
    json!({"spec": {"replicas": replicas}})
}

fn running(kind: WorkloadKind) -> RolloutModel {
    RolloutModel::running_inline(kind, 3, json!({"rolloutBatches": batches("1 rest")}))
}

/// The workload's controller has acted on the edit by the time that the host looks.
fn meddle(model: &RolloutModel, patch: Value) {
    model.edit_workload(&model.workload_name(), patch);
    model.state().run_controllers();
    model.settle();
}

#[test]
fn an_edit_after_success_is_undone_with_no_gate_and_no_webhook() {
    for kind in WorkloadKind::ALL {
        let model = running(kind);
        let hooks = json!([{"type": "pre-batch-rollout", "name": "a", "url": "a"}]);
        model.change(json!({"rolloutPlan": {"batchPartition": 0, "rolloutWebhooks": hooks}}));
        for patch in [set_image("other"), set_image(BROKEN), scale(0), scale(1), scale(5)] {
            let before = model.events().len();
            meddle(&model, patch);
            model.assert_runs(3, "v1");
            assert_eq!(model.events()[before..], ["Repaired"]);
        }
        assert_eq!(model.state().calls, []);
    }
}

#[test]
fn a_partition_that_someone_raises_is_lowered_again() {
    let model = running(StatefulSet);
    meddle(&model, json!({"spec": {"updateStrategy": {"rollingUpdate": {"partition": 2}}}}));
    model.assert_runs(3, "v1");
}

#[test]
fn what_others_add_is_no_drift() {
    let model = running(Deployment);
    meddle(&model, json!({"spec": {"template": {"metadata": {"annotations": {"restartedAt": "now"}}}}}));
    model.assert_runs(3, "v1");
    assert!(!model.events().contains(&"Repaired".into()));
}

#[test]
fn a_spec_with_no_size_leaves_the_size_to_the_user_unless_every_pod_goes() {
    let model = RolloutModel::running(Deployment, 3);
    for (patch, size) in [(scale(0), 3), (scale(5), 5), (set_image("other"), 5)] {
        meddle(&model, patch);
        model.assert_runs(size, "v1");
    }
    model.delete_workload("v1");
    model.settle();
    model.assert_runs(3, "v1");
}

#[test]
fn a_paused_rollout_reports_an_edit_and_undoes_it_when_resumed() {
    for patch in [set_image("other"), scale(0)] {
        let model = running(Deployment);
        model.change(json!({"rolloutPlan": {"paused": true}}));
        meddle(&model, patch);
        model.assert_is("rolloutSucceed Reconciling Paused");
        assert_eq!(model.pods_of("v1"), 0);
        model.change(json!({"rolloutPlan": {"paused": false}}));
        model.settle();
        model.assert_runs(3, "v1");
    }
}

#[test]
fn an_edit_between_batches_is_not_what_the_next_batch_rolls_out() {
    for kind in WorkloadKind::ALL {
        let model = RolloutModel::running(kind, 4);
        model.roll("v2", json!({"rolloutBatches": batches("1 1 rest"), "batchPartition": 0}));
        model.edit_workload(if kind == Deployment { "v2" } else { "web" }, set_image("other"));
        model.state().run_controllers();
        model.roll("v2", json!({"batchPartition": 1}));
        assert_eq!(["v1", "v2", "other"].map(|image| model.pods_of(image)), [2, 2, 0], "{kind}");
    }
}

#[test]
fn a_fight_is_slowed_down_and_reported() {
    let model = running(Deployment);
    (0..11).for_each(|_| meddle(&model, set_image("other")));
    model.assert_is("rolloutSucceed Stalled FieldFight");
    model.wait(5);
    model.assert_runs(3, "v1");
}
