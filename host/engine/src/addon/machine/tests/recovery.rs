//! Crashes, restores, and a kubeconfig that points elsewhere.

use davit_api::{Activity, Reason, keys};
use serde_json::json;

use super::driver::{Driver, NOTHING, patch_step};
use crate::addon::error::ReconcileError;
use crate::plugin::Moment::{After, Before};

#[test]
fn a_cluster_that_answers_again_is_left_as_it_was() {
    let mut driver = Driver::installed(&["post-install"]);
    driver.cluster = "second";
    driver.block("post-install");
    assert_eq!(driver.reconcile(), ["store v1", "apply v1", "post-install"]);
    driver.cluster = "first";
    assert_eq!([driver.reconcile(), driver.after(9000)].concat(), NOTHING);
    assert_eq!((driver.reason(), driver.status().revisions.healthy), (None, Some(1)));
}

#[test]
fn what_changed_while_another_cluster_answered_reaches_the_first_with_its_steps() {
    let mut driver = Driver { steps: vec![patch_step(Before, "a")], ..Driver::installed(&[]) };
    driver.cluster = "second";
    for value in 0..8 {
        driver.edit(json!({"version": "v2", "values": {"a": value}}));
    }
    driver.cluster = "first";
    assert_eq!(driver.reconcile(), ["plan from v1", "store v2", "step 1", "apply v2"]);
}

#[test]
fn a_conflict_on_another_cluster_forgets_nothing() {
    let mut driver = Driver::installed(&[]);
    let before = driver.status();
    (driver.cluster, driver.failing) =
        ("second", Some(("preflight", ReconcileError::Terminal(Reason::Conflict.because("")))));
    assert_eq!((driver.reconcile(), driver.reason()), (vec![], Some(Reason::Conflict)));
    assert_eq!(
        (driver.status().revisions, driver.status().cluster_uid),
        (before.revisions, before.cluster_uid)
    );
}

#[test]
fn a_rolled_back_addon_gets_its_install_hooks_on_a_new_cluster_and_stays_rolled_back() {
    let mut driver = Driver { unhealthy: "v2", ..Driver::installed(&["pre-install"]) };
    driver.edit(json!({"version": "v2"}));
    driver.after(300);
    driver.cluster = "second";
    assert_eq!(driver.reconcile(), ["store v1", "pre-install", "apply v1"]);
    assert_eq!(driver.reason(), Some(Reason::RolledBack));
}

#[test]
fn a_restore_in_the_middle_of_an_upgrade_goes_on_with_the_steps_that_are_left() {
    let mut driver =
        Driver { steps: vec![patch_step(Before, "a"), patch_step(After, "b")], ..Driver::installed(&[]) };
    driver.block("step 2");
    driver.edit(json!({"version": "v2"}));
    driver.failing = None;
    assert_eq!(driver.restore(), ["step 2", "apply v2"]);
}

#[test]
fn a_missing_status_means_a_crash_if_the_addon_is_the_same_and_a_restore_if_not_however_old_the_revision() {
    for (uid, activity) in [("u1", Activity::Checking), ("restored", Activity::Confirming)] {
        let mut driver = Driver { unhealthy: "v1", ..Driver::new() };
        driver.reconcile();
        driver.now += std::time::Duration::from_hours(24);
        driver.patch(json!({"metadata": {"uid": uid}, "status": null}));
        assert_eq!(driver.status().progress.unwrap().activity, activity);
    }
}

#[test]
fn a_take_over_after_a_restore_is_an_upgrade_that_is_never_withdrawn_or_rolled_back() {
    let mut driver = Driver::installed(&["pre-install", "pre-upgrade"]);
    driver.marks.get_mut("first").unwrap().number = 7;
    assert_eq!((driver.restore(), driver.reason()), (vec![], Some(Reason::UnknownRevision)));
    driver.unhealthy = "v1";
    assert_eq!(
        driver.annotate(keys::TAKE_OVER, "x.7"),
        ["plan from v1", "store v1", "pre-upgrade", "apply v1"]
    );
    assert_eq!(
        (driver.after(9000), driver.status().revisions.applied),
        (NOTHING.map(String::from).into(), Some(8))
    );
}

#[test]
fn a_take_over_that_fails_blames_no_irreversible_step() {
    let mut driver = Driver::installed(&[]);
    // This backup has the status too.
    (driver.marks.get_mut("first").unwrap().number, driver.unhealthy) = (7, "v1");
    driver.cache = Default::default();
    assert_eq!((driver.reconcile(), driver.reason()), (vec![], Some(Reason::UnknownRevision)));
    driver.annotate(keys::TAKE_OVER, "x.7");
    driver.after(9000);
    let reason = driver.status().reason;
    assert!(reason.ends_with("because no earlier revision is known to be healthy here"), "{reason}");
}

#[test]
fn an_upgrade_that_was_waiting_when_another_cluster_answered_is_still_rolled_back() {
    let mut driver = Driver { unhealthy: "v2", ..Driver::installed(&[]) };
    driver.edit(json!({"version": "v2"}));
    driver.cluster = "second";
    driver.reconcile();
    driver.cluster = "first";
    assert_eq!(driver.after(9000), NOTHING);
    assert_eq!(driver.after(300), ["store v1", "apply v1"]);
}

#[test]
fn a_restored_addon_whose_objects_cannot_be_read_is_only_confirmed() {
    let mut driver = Driver { unhealthy: "v1", ..Driver::new() };
    driver.reconcile();
    driver.failing = Some(("read marks", ReconcileError::Refused(Reason::ReadFailed.because("403"))));
    driver.restore();
    assert_eq!(driver.status().progress.unwrap().activity, Activity::Confirming);
}

#[test]
fn an_addon_that_is_applied_again_over_its_revisions_gets_its_finalizer_back() {
    let mut driver = Driver::installed(&[]);
    assert_eq!(driver.patch(json!({"metadata": {"finalizers": null}})), ["add finalizer"]);
}

#[test]
fn a_take_over_runs_every_step_of_an_upgrade_that_the_backup_caught_unfinished() {
    for waiting in ["step 1", "step 2"] {
        let steps = vec![patch_step(Before, "a"), patch_step(Before, "b")];
        let mut driver = Driver { steps, ..Driver::installed(&[]) };
        driver.block(waiting);
        driver.edit(json!({"version": "v2"}));
        // The rollback that the backup lacks.
        (driver.marks.get_mut("first").unwrap().number, driver.failing) = (3, None);
        assert_eq!((driver.restore(), driver.reason()), (vec![], Some(Reason::UnknownRevision)));
        assert_eq!(
            driver.annotate(keys::TAKE_OVER, "x.3"),
            ["plan from v1", "store v2", "step 1", "step 2", "apply v2"]
        );
    }
}

#[test]
fn a_take_over_repeats_no_step_of_an_upgrade_that_had_finished() {
    for steps in [vec![], vec![patch_step(Before, "a")]] {
        let mut driver = Driver { steps, ..Driver::installed(&[]) };
        driver.edit(json!({"version": "v2"}));
        driver.marks.get_mut("first").unwrap().number = 3;
        driver.restore();
        assert_eq!(driver.annotate(keys::TAKE_OVER, "x.3"), ["plan from v2", "store v2", "apply v2"]);
    }
}
