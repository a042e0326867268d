//! A hub that answers, but fails or refuses some of the host's writes.

use std::sync::Arc;
use std::time::Duration;

use davit_engine::ports::{ClusterError, Write};
use davit_harness::{Destination, Fault, MemoryWorld, Request};

use super::*;

fn fail(rig: &Rig, fault: Fault, selects: fn(&Write) -> bool) {
    rig.world.intercept(Arc::new(move |_: &MemoryWorld, request: &Request<'_>| {
        (request.destination == Destination::Hub && request.write().is_some_and(selects))
            .then(|| fault.clone())
    }));
}

/// Ends the fault, and waits out the longest backoff.
fn recover(rig: &Rig) {
    fail(rig, forbidden(), |_| false);
    rig.wait(300);
}

fn forbidden() -> Fault {
    Fault::Fail(ClusterError::Refused("forbidden".into()))
}

fn webhook_down() -> Fault {
    Fault::Fail(ClusterError::Transient("failed calling webhook".into()))
}

fn is_of_secret(write: &Write) -> bool {
    write.target().kind == "Secret"
}

#[test]
fn a_revision_that_cannot_be_stored_is_reported_and_the_applied_one_is_repaired() {
    for fault in [webhook_down(), Fault::Hang(Duration::from_secs(30))] {
        let (rig, settings) = (Rig::start(), config_map_with("settings", "$(version)"));
        rig.roll_out("a", &[&settings]);
        fail(&rig, fault, is_of_secret);
        rig.change("a", json!({"version": "v2"}));
        rig.delete(&reference(&settings));
        rig.reports("a", &["ApplyFailed", "cannot store revision 2"]);
        assert_eq!(rig.live(&settings).text("/data/key"), "v1");
        rig.apply("new", rendering(&[&config_map("new")]));
        rig.reports("new", &["ApplyFailed", "cannot store revision 1"]);

        recover(&rig);
        assert_eq!([rig.ready("a").version, rig.ready("new").version], ["v2", "v1"]);
    }
}

#[test]
fn an_upgrade_whose_rollback_cannot_be_stored_still_times_out() {
    let rig = Rig::start();
    rig.roll_out("a", &[&deployment("web", "app:1")]);
    rig.apply("a", rendering(&[&deployment("web", "broken:1")]));
    fail(&rig, webhook_down(), is_of_secret);
    rig.wait(301);
    rig.stalled("a", "TimedOut");
    rig.wait(900);
    assert_mentions(&rig.stalled("a", "ApplyFailed"), &["cannot store revision 3"]);
    recover(&rig);
    rig.rolled_back("a");
}

#[test]
fn a_prune_waits_while_the_revision_that_wants_the_object_back_cannot_be_stored() {
    let (kept, old) = (config_map("kept"), config_map("old"));
    let rollback = json!({"metadata": {"annotations": {keys::ROLLBACK: "1"}}});
    let revert = json!({"spec": rendering(&[&kept, &old])});
    for (request, fault) in [(&rollback, webhook_down()), (&revert, webhook_down()), (&rollback, forbidden())]
    {
        let rig = Rig::start();
        rig.roll_out("a", &[&kept, &old]);
        rig.world.intercept(Arc::new(|_: &MemoryWorld, request: &Request<'_>| {
            matches!(request.write(), Some(Write::Delete { .. })).then(forbidden)
        }));
        rig.apply("a", rendering(&[&kept]));
        let uid = rig.live(&old).uid().to_owned();
        rig.world.stop_host();
        fail(&rig, fault, is_of_secret);
        rig.merge(&addon("a"), request.clone());
        rig.restart();
        rig.reports("a", &["cannot store revision 3"]);
        assert_eq!(rig.present(&[&old]), ["old"]);

        recover(&rig);
        assert_eq!((rig.status("a").revisions.healthy, rig.live(&old).uid()), (Some(3), &*uid));
    }
}

#[test]
fn a_revision_whose_answer_is_lost_is_stored_once_and_applied() {
    let rig = Rig::start();
    rig.roll_out("a", &[&config_map_with("settings", "$(version)")]);
    fail(&rig, Fault::LoseAnswer(ClusterError::Timeout("no answer".into())), is_of_secret);
    rig.change("a", json!({"version": "v2"}));
    assert_eq!((rig.ready("a").version.as_str(), rig.revisions()), ("v2", 2));
}

#[test]
fn progress_that_cannot_be_recorded_is_reported_and_holds_up_all_but_repairs() {
    for fault in [webhook_down(), forbidden()] {
        let (rig, settings) = (Rig::start(), config_map("settings"));
        let (first, second) = (hook("first", "post-install"), hook("second", "post-install"));
        fail(&rig, fault, |write| is_of_secret(write) && matches!(write, Write::MergePatch(..)));
        rig.apply("a", rendering(&[&settings, &first, &second]));
        rig.delete(&reference(&settings));
        rig.wait(900);
        rig.restart();
        assert_mentions(&rig.stalled("a", "ApplyFailed"), &["cannot record the progress of revision 1"]);
        assert_eq!(rig.present(&[&settings, &first, &second]), ["settings"]);

        recover(&rig);
        rig.ready("a");
    }
}

#[test]
fn an_irreversible_step_that_a_failed_checkpoint_holds_up_has_not_begun() {
    let settings = config_map("settings");
    let patch = |key: &str| step(json!({"mergePatch": [reference(&settings), {"data": {key: "2"}}]}));
    let irreversible = |when: &str| patch("schema").with(json!({"irreversible": true, "when": when}));
    for steps in [json!([patch("first"), irreversible("before")]), json!([irreversible("after")])] {
        let rig = Rig::start();
        rig.roll_out("a", &[&settings]);
        fail(&rig, forbidden(), |write| is_of_secret(write) && matches!(write, Write::MergePatch(..)));
        rig.change("a", json!({"version": "v2", "values": {"steps": steps}}));
        rig.wait(60);
        assert!(rig.live(&settings).at("/data/schema").is_null());
        assert_eq!(rig.reports("a", &["cannot record"]).revisions.healthy, Some(1));
        rig.apply("a", rendering(&[&settings]).with(json!({"version": "v1"})));
        recover(&rig);
        assert_eq!(rig.ready("a").version, "v1");
    }
}

#[test]
fn a_finished_hook_is_recorded_on_the_revision_before_the_addon_is_ready() {
    let rig = Rig::start();
    rig.set_image("hook:1", PodState::Stuck);
    rig.apply("a", rendering(&[&config_map("settings"), &hook("last", "post-install")]));
    fail(&rig, forbidden(), is_of_secret);
    rig.set_image("hook:1", PodState::Ready);
    rig.restart();
    rig.stalled("a", "ApplyFailed");
    recover(&rig);
    rig.ready("a");
}

#[test]
fn revisions_that_cannot_be_deleted_hold_up_only_a_removal() {
    let rig = Rig::start();
    fail(&rig, forbidden(), |write| matches!(write, Write::Delete { .. }));
    for image in 1..=6 {
        rig.roll_out("a", &[&deployment("web", &format!("app:{image}"))]);
    }
    assert_mentions(&rig.event("DeleteFailed").unwrap(), &["Secret", "forbidden"]);
    rig.apply("a", rendering(&[&deployment("web", "broken:1")]));
    rig.wait(301);
    rig.rolled_back("a");

    rig.delete(&addon("a"));
    rig.stalled("a", "DeleteFailed");
    recover(&rig);
    rig.assert_gone("a");
}

#[test]
fn a_finalizer_that_cannot_be_added_is_reported() {
    let (rig, settings) = (Rig::start(), config_map("settings"));
    fail(&rig, forbidden(), |write| write.target().kind == "Addon" && !matches!(write, Write::Status { .. }));
    rig.apply("a", rendering(&[&settings]));
    assert_mentions(&rig.stalled("a", "ApplyFailed"), &["Addon", "forbidden"]);
    assert_eq!(rig.present(&[&settings]), NOTHING);
    recover(&rig);
    rig.ready("a");
}

#[test]
fn an_orphaning_waits_until_the_kept_values_are_saved() {
    let rig = Rig::start();
    let spec = rendering(&[&config_map_with("drawn", "$(draw)")]).with(json!({"deletionPolicy": "Orphan"}));
    rig.apply("a", spec);
    rig.merge(&addon("a"), json!({"metadata": {"labels": {keys::SET: "set"}}}));
    fail(&rig, forbidden(), |write| matches!(write, Write::Apply(_)));
    rig.delete(&addon("a"));
    assert_mentions(&rig.stalled("a", "ApplyFailed"), &["kept values"]);
    assert_eq!(rig.revisions(), 1);
    recover(&rig);
    rig.assert_gone("a");
}

#[test]
fn the_status_stays_with_a_cluster_until_its_revision_has_recorded_it() {
    let (rig, settings) = (Rig::start(), config_map("settings"));
    let (first, second) = (rig.world.add_cluster(), rig.world.add_cluster());
    rig.world.point(NAMESPACE, "edge", &first).unwrap();
    rig.apply("a", rendering(&[&settings]).with(json!({"clusterName": "edge"})));
    let before = rig.ready("a");
    fail(&rig, forbidden(), |write| is_of_secret(write) && matches!(write, Write::MergePatch(..)));
    rig.world.point(NAMESPACE, "edge", &second).unwrap();
    rig.wait(60);
    let status = rig.reports("a", &["ApplyFailed", "cannot record"]);
    assert_eq!((status.cluster_uid, status.revisions), (before.cluster_uid, before.revisions));
    assert_eq!(second.get(&reference(&settings)), None);
    recover(&rig);
    assert_eq!(rig.ready("a").cluster_uid, second.uid());
}
