//! When an upgrade counts as failed, and what follows.

use davit_api::API_VERSION;
use davit_engine::k8s::{ObjectRef, Query};
use davit_harness::ClusterOptions;

use super::*;

fn at(image: &str) -> Value {
    deployment("workload", image)
}

#[test]
fn a_new_release_that_breaks_the_addon_is_rolled_back_by_a_host_that_never_saw_the_old() {
    let rig = Rig::start();
    let workload = at("app:$(release)");
    rig.roll_out("a", &[&workload, &config_map("of-$(release)")]);

    rig.set_image("app:1.1.0", PodState::Stuck);
    rig.load("1.1.0");
    rig.reports("a", &["ImagePullBackOff"]);
    rig.world.stop_host();
    rig.change("a", json!({"timeout": "1s"}));
    rig.restart();
    rig.wait(1);

    assert_mentions(
        &rig.rolled_back("a").reason,
        &["revision 2 was rolled back to revision 1", "Back-off pulling image"],
    );
    assert_eq!(rig.live(&workload).text(IMAGE), "app:1.0.0");
    assert_eq!(rig.present(&[&config_map("of-1.0.0"), &config_map("of-1.1.0")]), ["of-1.0.0"]);
    rig.change("a", json!({"timeout": null}));
    rig.assert_stays_at_rest();
    assert_eq!(rig.rolled_back("a").revisions.applied, Some(3));

    rig.set_image("app:1.1.0", PodState::Ready);
    rig.annotate("a", keys::RETRY, "now");
    rig.ready("a");
    assert_eq!(rig.live(&workload).text(IMAGE), "app:1.1.0");
}

#[test]
fn an_upgrade_whose_pods_never_start_is_at_no_moment_running_and_the_next_one_follows_its_rollback() {
    let rig = Rig::start();
    rig.roll_out("a", &[&at("app:$(version)")]);
    rig.set_image("app:v3", PodState::Stuck);
    rig.world.take_timeline();
    rig.change("a", json!({"version": "v3"}));
    rig.reports("a", &["ImagePullBackOff"]);
    for status in rig.history("a") {
        let is_running =
            status.phase == Some(Phase::Running) || is_true(&status.conditions, Condition::READY);
        assert!(!is_running && status.version == "v1", "{status:#?}");
    }

    rig.wait(300);
    assert_mentions(&rig.stalled("a", "RolledBack"), &["revision 2 was rolled back to revision 1"]);
    rig.change("a", json!({"version": "v2"}));
    assert_eq!(rig.ready("a").version, "v2");
    assert_mentions(&rig.event("Upgraded").unwrap(), &["v2"]);
}

#[test]
fn an_upgrade_whose_workload_rollout_makes_no_progress_is_rolled_back_at_the_timeout() {
    let rig = Rig::start();
    let rollout = |image| {
        let plan = json!({"rolloutBatches": [{}]});
        let workload = at(image).with(json!({"metadata": null}));
        let spec = json!({"componentName": "web", "workload": workload, "rolloutPlan": plan, "progressDeadline": "1m"});
        object(&ObjectRef::new(API_VERSION, "WorkloadRollout", "default", "web"), json!({"spec": spec}))
    };
    rig.apply("a", rendering(&[&rollout("app:1")]));
    rig.wait(10);
    rig.ready("a");

    rig.apply("a", rendering(&[&rollout("broken:1")]));
    rig.wait(299);
    assert_eq!(rig.reports("a", &["made no progress"]).phase, Some(Phase::Checking));
    rig.wait(60);
    assert_mentions(&rig.rolled_back("a").reason, &["made no progress"]);
    let pods = rig.hub().list(&Query::all("v1", "Pod", "default"));
    assert_eq!(Vec::from_iter(pods.iter().map(|pod| pod.text("/spec/containers/0/image"))), ["app:1"]);
}

#[test]
fn newer_input_ends_a_wait_the_stay_policy_does_not_roll_back_and_history_is_capped() {
    let rig = Rig::start();
    rig.roll_out("a", &[&at("app:1")]);
    rig.apply("a", rendering(&[&at("broken:2")]));
    rig.reports("a", &["ImagePullBackOff"]);
    assert_eq!(rig.roll_out("a", &[&at("app:3")]).revisions.applied, Some(3));

    rig.apply("a", rendering(&[&at("broken:4")]).with(json!({"onUpgradeFailure": "Stay", "timeout": "1s"})));
    rig.wait(60);
    assert_eq!(rig.reports("a", &["TimedOut", "Deployment default/workload"]).phase, Some(Phase::Failed));
    assert_eq!(rig.live(&at("")).text(IMAGE), "broken:4");

    for number in 5..9 {
        rig.roll_out("a", &[&config_map(&format!("note-{number}"))]);
    }
    assert_eq!(rig.revisions(), 5);
}

#[test]
fn a_slow_rollout_that_keeps_progressing_outlasts_its_timeout() {
    let rig = Rig::with_options(ClusterOptions { simulates_pods: false, ..ClusterOptions::default() });
    let spec = |image| {
        rendering(&[&at(image).with(json!({"spec": {"replicas": 9}}))]).with(json!({"timeout": "7s"}))
    };
    let report = |updated: u32| {
        let live = rig.live(&at(""));
        let reason = if updated == 9 { "NewReplicaSetAvailable" } else { "ReplicaSetUpdated" };
        let status = json!({
            "observedGeneration": live.generation(),
            "replicas": 9,
            "readyReplicas": 9,
            "availableReplicas": 9,
            "updatedReplicas": updated,
            "conditions": [
                {"type": "Available", "status": "True"},
                {"type": "Progressing", "status": "True", "reason": reason},
            ],
        });
        rig.hub().set_status(&live.reference(), status).unwrap();
        rig.settle();
    };
    rig.apply("a", spec("app:1"));
    report(9);
    rig.ready("a");

    rig.apply("a", spec("app:2"));
    for updated in 1..=9 {
        rig.wait(6);
        assert!(!is_true(&rig.status("a").conditions, Condition::READY));
        report(updated);
    }
    assert_eq!(rig.ready("a").revisions.applied, Some(2));
}

#[test]
fn a_hold_stops_repair_upgrade_rollback_and_removal() {
    let rig = Rig::start();
    let settings = config_map("settings");
    rig.roll_out("a", &[&settings, &at("app:1")]);
    rig.apply("a", rendering(&[&settings, &at("broken:2")]));
    rig.reports("a", &["ImagePullBackOff"]);
    rig.annotate("a", keys::HOLD, "incident");
    rig.reports("a", &["Held"]);
    rig.take_changes();

    rig.delete(&reference(&settings));
    rig.change("a", json!({"timeout": "1s"}));
    rig.annotate("a", keys::ROLLBACK, "1");
    rig.wait(3600);
    rig.apply("a", rendering(&[&at("app:3")]));
    assert_eq!(rig.reports("a", &["Held"]).revisions.applied, Some(2));
    rig.delete(&addon("a"));
    assert_eq!(rig.reports("a", &["Held"]).phase, Some(Phase::Terminating));
    assert_eq!(rig.take_changes(), NOTHING);

    rig.annotate("a", keys::HOLD, Value::Null);
    rig.assert_gone("a");
    assert_eq!(rig.take_changes(), ["delete workload"]);
}

/// Deletes the revisions behind the host's back, and returns them as a backup would.
fn lose_revisions(rig: &Rig) -> Vec<Value> {
    rig.world.stop_host();
    let secrets = rig.secrets();
    secrets.iter().for_each(|secret| rig.hub().delete(&secret.reference()).unwrap());
    rig.restart();
    rig.stalled("a", "UnknownRevision");
    let as_new = json!({"metadata": {"uid": null, "resourceVersion": null}});
    secrets.into_iter().map(|secret| Value::from(secret).with(as_new.clone())).collect()
}

#[test]
fn a_revision_whose_secret_is_restored_is_not_rolled_back_for_an_unhealthy_pod() {
    let rig = Rig::start();
    rig.roll_out("a", &[&at("app:1")]);
    rig.roll_out("a", &[&at("app:2")]);
    let backup = lose_revisions(&rig);
    rig.set_image("app:2", PodState::Crashing);
    backup.iter().for_each(|secret| rig.create(secret));
    rig.wait(3600);
    assert_eq!(rig.live(&at("")).text(IMAGE), "app:2");
    rig.set_image("app:2", PodState::Ready);
    assert_eq!(rig.ready("a").revisions.applied, Some(2));
}

#[test]
fn a_revision_whose_secret_is_restored_to_an_unmanaged_addon_is_not_rolled_back_either() {
    let rig = Rig::start();
    rig.roll_out("a", &[&at("app:1")]);
    rig.roll_out("a", &[&at("app:2")]);
    let backup = lose_revisions(&rig);
    rig.change("a", json!({"managementState": "Unmanaged"}));
    rig.set_image("app:2", PodState::Crashing);
    backup.iter().for_each(|secret| rig.create(secret));
    rig.restart();
    rig.change("a", json!({"managementState": "Managed"}));
    rig.wait(3600);
    assert_eq!(rig.live(&at("")).text(IMAGE), "app:2");
    rig.set_image("app:2", PodState::Ready);
    assert_eq!(rig.ready("a").revisions.applied, Some(2));
}

#[test]
fn a_take_over_with_no_stored_revision_is_not_withdrawn_when_it_fails() {
    let rig = Rig::start();
    let (workload, added) = (at("app:1"), config_map("added"));
    rig.roll_out("a", &[&workload]);
    lose_revisions(&rig);
    rig.refuse(Some("Job"));
    rig.apply("a", trying_once(&[&workload, &added, &job("refused")]));
    rig.annotate("a", keys::TAKE_OVER, rig.live(&workload).annotation(keys::REVISION));
    assert_eq!(rig.reports("a", &["exceeded quota"]).phase, Some(Phase::Failed));
    assert_eq!(rig.present(&[&workload, &added]), ["workload", "added"]);
    assert_eq!(rig.live(&workload).label(keys::MANAGED), Some("true"));

    rig.refuse(None);
    rig.annotate("a", keys::RETRY, "now");
    rig.ready("a");
}
