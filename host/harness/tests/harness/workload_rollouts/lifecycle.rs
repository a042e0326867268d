//! Pauses, failures, webhooks and deletion.

use davit_api::WorkloadKind::{self, Deployment, StatefulSet};
use davit_engine::ports::{ClusterError, Write};
use serde_json::{Value, json};

use super::cluster::rollout;
use super::controllers::BROKEN;
use super::model::{RolloutModel, batches, workload};
use crate::objects::{crd, object};

fn plan() -> Value {
    json!({"rolloutBatches": batches("2 3 rest")})
}

fn hook(hook_type: &str) -> Value {
    json!({"type": format!("{hook_type}-rollout"), "name": hook_type, "url": hook_type})
}

/// The first batch has moved 2 of 10 pods to v2.
fn paused_after_first_batch(kind: WorkloadKind) -> RolloutModel {
    let model = RolloutModel::running(kind, 10);
    model.change(json!({"rolloutPlan": {"batchPartition": 0}}));
    model.roll("v2", plan());
    model.assert_is("rollingInBatches Reconciling Paused: batch 2 waits: batchPartition is 0 and counts from 0; set it to 1 ");
    assert!(model.status().batch_progress.starts_with("1/"), "{:?}", model.status());
    model
}

#[test]
fn a_paused_rollout_has_no_deadline_and_continues_when_resumed() {
    let model = paused_after_first_batch(Deployment);
    model.roll("v2", json!({"batchPartition": null, "paused": true}));
    model.wait(86_400);
    model.assert_is("rollingInBatches Reconciling Paused: batch 2 waits: it is paused");
    assert_eq!(model.state().sizes(), "8/2");
    model.roll("v2", json!({"paused": false}));
    model.assert_runs(10, "v2");
}

#[test]
fn a_revert_or_a_third_revision_leaves_no_old_one_running() {
    for kind in WorkloadKind::ALL {
        for revision in ["v1", "v3"] {
            let model = paused_after_first_batch(kind);
            model.roll(revision, json!({"batchPartition": null}));
            model.assert_runs(10, revision);
        }
    }
}

#[test]
fn a_broken_revision_fails_at_the_deadline_and_a_revert_takes_no_good_pod() {
    let model = RolloutModel::running(Deployment, 10);
    model.roll(BROKEN, plan());
    model.wait(599);
    model.assert_is("rollingInBatches Reconciling Progressing: 0 of 2 pods of Deployment shop/broken");
    model.wait(1);
    model.assert_is("rolloutFailed Stalled TimedOut: batch 1 made no progress for 10m");
    model.edit(json!({"metadata": {"annotations": {"davit.dev/retry": "1"}}}));
    model.settle();
    model.assert_is("rollingInBatches Reconciling");
    model.roll("v1", json!({}));
    assert_eq!(model.state().trace, ["0/10", "2/10", "0/10", "2/10", "0/10", "10"]);
    assert!(model.events().ends_with(&["RolloutStarted".into(), "RolloutSucceed".into()]));
}

#[test]
fn the_pods_of_a_failed_batch_go_before_the_next_revision_adds_any() {
    let model = RolloutModel::running(Deployment, 10);
    model.roll(BROKEN, plan());
    model.roll("v2", json!({"batchPartition": 0}));
    assert_eq!(model.state().trace, ["0/10", "2/10", "2/10/0", "0/10/0", "0/10/2", "0/8/2"]);
}

#[test]
fn a_stateful_set_that_never_came_up_can_be_fixed() {
    let model = RolloutModel::new(StatefulSet);
    model.roll(BROKEN, json!({"targetSize": 10}));
    model.roll("v1", plan());
    model.assert_runs(10, "v1");
}

#[test]
fn fixing_a_refused_plan_starts_the_rollout() {
    let model = RolloutModel::running(Deployment, 9);
    for (bad, cause) in [
        (json!({"canaryMetric": []}), "not implemented"),
        (json!({"rolloutBatches": [{"podList": ["a"]}]}), "not implemented"),
        (json!({"rolloutBatches": [{}], "numBatches": 2}), "numBatches is 2"),
        (json!({"rolloutBatches": [{"batchRolloutWebhooks": [hook("finalize")]}]}), "to rolloutWebhooks"),
        (
            json!({"rolloutWebhooks": [{"type": "finalize-rollout", "name": "a", "url": "forbidden"}]}),
            "not allowed",
        ),
    ] {
        model.roll("v2", bad);
        model.assert_is("rolloutFailed Stalled");
        assert!(model.summary().contains(cause), "{}", model.summary());
        model.change(json!({"rolloutPlan": null}));
    }
    model.roll("v2", json!({"numBatches": 2}));
    assert_eq!(model.state().trace, ["9/0", "9/4", "5/4", "5/9", "0/9", "9"]);
}

#[test]
fn a_revision_is_waited_for_may_be_a_component_and_is_needed_only_at_the_start() {
    let model = RolloutModel::running(Deployment, 10);
    model.change(json!({"rolloutPlan": {"batchPartition": 0}}));
    model.roll("v4", plan());
    model.assert_is("locatingTargetApp Reconciling RevisionMissing");
    model.add_revision("v4", json!({"kind": "Component", "spec": {"workload": workload(Deployment, "v4")}}));
    model.settle();
    model.revisions().iter().for_each(|revision| model.hub().delete(&revision.reference()).unwrap());
    model.roll("v4", json!({"batchPartition": null}));
    model.assert_runs(10, "v4");
}

#[test]
fn an_inline_workload_gets_a_revision_for_each_change_but_scaling() {
    let model = RolloutModel::new(Deployment);
    let run = |image: &str, replicas: u32| {
        let mut workload = workload(Deployment, image);
        workload["spec"]["replicas"] = replicas.into();
        model.change(json!({"workload": workload, "rolloutPlan": {"rolloutBatches": batches("1 rest")}}));
        model.settle();
        model.assert_runs(replicas as usize, image);
        model.status().last_target_revision
    };
    let kept = || model.revisions().iter().filter(|it| it.name().starts_with("web-")).count();
    assert_eq!(run("a", 2), run("a", 3));
    assert_eq!(kept(), 1);
    let revisions: Vec<_> = (0..11).map(|number| run(&format!("image-{number}"), 2)).collect();
    assert_eq!(kept(), 10);

    model.change(json!({"workload": null}));
    model.roll(&revisions[1], json!({}));
    model.assert_runs(2, "image-1");
    model.change(json!({"deletionPolicy": "Delete"}));
    model.delete();
    assert_eq!((kept(), model.state().pods().count()), (0, 0));
}

#[test]
fn a_deleted_workload_comes_back_and_a_lost_status_changes_nothing() {
    let model = RolloutModel::running(Deployment, 10);
    model.roll("v2", json!({"targetSize": 10, "rolloutBatches": batches("2 3 5")}));
    model.state().trace.clear();
    model.hub().set_status(&rollout(), Value::Null).unwrap();
    model.settle();
    model.assert_runs(10, "v2");
    assert_eq!(model.state().trace, [""; 0]);

    model.delete_workload("v2");
    model.settle();
    model.assert_runs(10, "v2");
}

#[test]
fn webhooks_are_called_in_order_and_hold_the_rollout_without_failing_it() {
    let model = RolloutModel::running(Deployment, 2);
    model.state().failing_url = "pre-batch";
    let listed = json!([{"replicas": 1}, {"batchRolloutWebhooks": [hook("pre-batch")]}]);
    let hooks = ["finalize", "post-batch", "initialize"].map(hook);
    model.roll("v2", json!({"rolloutBatches": listed, "rolloutWebhooks": hooks}));
    model.wait(3600);
    model.assert_is("rollingInBatches Reconciling WebhookFailed: the pre-batch-rollout webhook");
    model.state().failing_url = "";
    model.wait(5);
    model.assert_runs(2, "v2");
    let calls: Vec<_> =
        model.state().calls.iter().map(|(_, phase, sizes)| format!("{phase} {sizes}")).collect();
    assert_eq!(
        calls.join(", "),
        "initializing 2, batchFinalizing 1/1, batchInitializing 1/1, batchInitializing 1/1, \
         batchInitializing 1/1, batchFinalizing 0/2, finalising 2"
    );
}

#[test]
fn a_webhook_that_refuses_after_a_batch_holds_the_next() {
    let model = RolloutModel::running(Deployment, 10);
    model.state().failing_url = "post-batch";
    model.roll(
        "v2",
        json!({"rolloutBatches": [{"replicas": 1}, {}], "rolloutWebhooks": [hook("post-batch")]}),
    );
    model.wait(3600);
    model.assert_is("rollingInBatches Reconciling WebhookFailed: the post-batch-rollout webhook");
    assert_eq!(model.state().sizes(), "9/1");
    model.state().failing_url = "";
    model.wait(5);
    model.assert_runs(10, "v2");
}

#[test]
fn deletion_mid_way_leaves_the_pods_despite_a_dead_webhook_and_a_successor_finishes() {
    let model = paused_after_first_batch(Deployment);
    model.state().failing_url = "finalize";
    model.change(json!({"rolloutPlan": {"rolloutWebhooks": [hook("finalize")]}}));
    model.delete();
    model.wait(5);
    model.assert_is("RolloutDeletingState Reconciling WebhookFailed");
    model.wait(5);
    assert_eq!(model.hub().get(&rollout()), None);
    assert_eq!(model.state().sizes(), "8/2");
    assert_eq!(model.hub().get(&model.address("v1")).unwrap().annotation("davit.dev/rollout"), None);

    model.roll("v2", plan());
    model.assert_runs(10, "v2");
}

#[test]
fn removing_davit_deletes_no_workload() {
    let model = paused_after_first_batch(Deployment);
    let definition = crd("workloadrollouts.davit.dev");
    model.hub().create(object(&definition, json!({"metadata": {"finalizers": ["cleanup"]}}))).unwrap();
    model.hub().delete(&definition).unwrap();
    model.change(json!({"deletionPolicy": "Delete"}));
    model.delete();
    assert_eq!(model.hub().get(&rollout()), None);
    assert_eq!(model.state().sizes(), "8/2");
}

#[test]
fn a_refused_write_shows_as_stalled_until_it_works() {
    let model = paused_after_first_batch(StatefulSet);
    model.state().refusal = Some(ClusterError::Refused("over quota".into()));
    model.change(json!({"rolloutPlan": {"batchPartition": null}}));
    assert!(model.reconcile().is_err());
    model.assert_is("rollingInBatches Stalled ApplyFailed: over quota");
    model.state().refusal = None;
    model.settle();
    model.assert_runs(10, "v2");
}

#[test]
fn the_reported_count_of_upgraded_pods_never_falls_in_a_sound_rollout() {
    let model = paused_after_first_batch(Deployment);
    model.state().writes.clear();
    model.roll("v2", json!({"batchPartition": null}));
    let reported = |write: &Write| match write {
        Write::Status { status, .. } => status["upgradedReadyReplicas"].as_u64().or(Some(0)),
        _ => None,
    };
    let counts: Vec<_> = model.state().writes.iter().filter_map(reported).collect();
    assert!(counts.is_sorted() && counts.last() == Some(&10), "{counts:?}");
}
