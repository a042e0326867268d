//! Input that changes in the middle of an upgrade.

use davit_api::{Reason, keys};
use serde_json::json;

use super::driver::{Driver, NOTHING, patch_step};
use crate::addon::error::ReconcileError;
use crate::plugin::Moment::{After, Before};
use crate::plugin::{Step, StepAction};
use crate::testing::object;

/// Waits at the second of two steps on the way to v2.
fn half_way(irreversible: bool) -> Driver {
    let mut driver = Driver::installed(&[]);
    driver.steps = vec![Step { irreversible, ..patch_step(Before, "a") }, patch_step(After, "b")];
    driver.block("step 2");
    assert_eq!(
        driver.edit(json!({"version": "v2"})),
        ["plan from v1", "store v2", "step 1", "apply v2", "step 2"]
    );
    driver.failing = None;
    driver
}

#[test]
fn an_edit_loses_no_step_and_repeats_none() {
    let mut driver = half_way(false);
    let actions = driver.edit(json!({"values": {"a": 1}}));
    assert_eq!(actions, ["plan from v1", "store v2", "apply v2", "step 2", "apply v2"]);
    assert_eq!(driver.edit(json!({"values": {"a": 2}})), ["plan from v2", "store v2", "apply v2"]);
}

#[test]
fn finished_steps_are_remembered_across_more_edits_than_the_history_holds() {
    let mut driver = half_way(false);
    driver.block("step 2");
    for value in 0..8 {
        assert_eq!(
            driver.edit(json!({"values": {"a": value}})),
            ["plan from v1", "store v2", "apply v2", "step 2"]
        );
    }
}

#[test]
fn a_step_with_another_result_is_another_step() {
    let mut driver = half_way(false);
    driver.steps.insert(1, patch_step(Before, "d"));
    let actions = driver.edit(json!({"version": "v3"}));
    assert_eq!(actions, ["plan from v1", "store v3", "step 2", "apply v3", "step 3", "apply v3"]);
}

#[test]
fn going_back_before_anything_has_moved_cancels_the_upgrade() {
    let mut driver = Driver::installed(&["pre-upgrade", "pre-rollback"]);
    driver.steps = vec![patch_step(Before, "a")];
    driver.block("pre-upgrade");
    driver.edit(json!({"version": "v2"}));
    assert_eq!(driver.edit(json!({"version": "v1"})), ["store v1", "apply v1"]);
    assert_eq!((driver.reason(), driver.status().revisions.failed), (None, None));
}

#[test]
fn an_edit_does_not_make_an_irreversible_upgrade_reversible() {
    let mut driver = half_way(true);
    driver.unhealthy = "v2";
    driver.edit(json!({"values": {"a": 1}}));
    assert_eq!(driver.after(600), NOTHING);
    assert_eq!(driver.reason(), Some(Reason::TimedOut));
}

#[test]
fn going_back_across_an_unfinished_irreversible_upgrade_needs_force() {
    let mut driver = half_way(true);
    driver.block("step 2");
    assert_eq!(driver.edit(json!({"version": "v1"})), ["step 2"]);
    assert_eq!(driver.reason(), Some(Reason::RollbackRefused));
    assert_eq!(driver.annotate(keys::FORCE, "v1"), ["plan from v1", "store v1", "apply v1"]);
}

#[test]
fn a_rollback_cannot_be_used_to_move_forward_without_the_steps() {
    let mut driver = half_way(false);
    assert_eq!(driver.annotate(keys::ROLLBACK, "1"), ["store v1", "apply v1"]);
    assert_eq!(driver.annotate(keys::ROLLBACK, "2"), NOTHING);
    assert_eq!(driver.reason(), Some(Reason::RollbackRefused));
}

#[test]
fn a_later_version_repeats_a_patch_that_the_render_has_undone_but_not_a_finished_job() {
    let job = object("batch/v1/Job/migrate", json!({}));
    let step = |action| Step { when: Before, action, irreversible: false };
    let (wait, run) = (step(StepAction::WaitUntilHealthy(job.reference())), step(StepAction::Apply(job)));
    let steps = vec![patch_step(Before, "c"), run, wait, patch_step(After, "b")];
    let mut driver = Driver { steps, ..Driver::installed(&[]) };
    driver.block("step 4");
    driver.edit(json!({"version": "v2"}));
    assert_eq!(
        driver.edit(json!({"version": "v3"})),
        ["plan from v1", "store v3", "step 1", "apply v3", "step 4"]
    );
}

#[test]
fn no_step_starts_while_a_transient_error_holds_up_a_rollback() {
    let mut driver = Driver { steps: vec![patch_step(Before, "a")], ..Driver::installed(&[]) };
    driver.block("step 1");
    driver.edit(json!({"version": "v2"}));
    driver.failing = Some(("preflight", ReconcileError::Transient(Reason::ReadFailed.because("500"))));
    let repairs = driver.repairs;
    assert_eq!(driver.annotate(keys::ROLLBACK, "1"), NOTHING);
    assert_eq!((driver.reason(), driver.repairs), (Some(Reason::ReadFailed), repairs + 1));
    driver.failing = None;
    assert_eq!(driver.after(5), ["store v1", "apply v1"]);
}

#[test]
fn a_slow_render_holds_up_a_step_only_if_the_spec_was_edited() {
    for (version, expected) in [("v1", &[][..]), ("v2", &["step 1", "apply v2"])] {
        let mut driver = Driver { steps: vec![patch_step(Before, "a")], ..Driver::installed(&[]) };
        driver.block("step 1");
        driver.edit(json!({"version": "v2"}));
        driver.cache = Default::default();
        driver.failing = Some(("render", ReconcileError::Transient(Reason::PluginTimedOut.because("slow"))));
        assert_eq!(driver.edit(json!({"version": version})), expected);
        assert_eq!(driver.reason(), Some(Reason::PluginTimedOut));
    }
}
