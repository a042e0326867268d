//! Retries, timeouts and rollbacks.

use davit_api::{Phase, Reason, keys};
use serde_json::json;

use super::driver::{Driver, NOTHING};
use crate::addon::error::ReconcileError;

fn refused() -> ReconcileError {
    ReconcileError::Refused(Reason::ApplyFailed.because("no"))
}

fn transient() -> ReconcileError {
    ReconcileError::Transient(Reason::ApplyFailed.because("500"))
}

/// Waits for the pods of v2.
fn upgrading() -> Driver {
    let mut driver = Driver { unhealthy: "v2", ..Driver::installed(&[]) };
    driver.edit(json!({"version": "v2"}));
    driver
}

#[test]
fn an_upgrade_that_times_out_is_rolled_back_once_and_tried_again_only_on_request() {
    let mut driver = upgrading();
    assert_eq!(driver.after(299), NOTHING);
    assert_eq!(driver.after(1), ["store v1", "apply v1"]);
    assert_eq!((driver.after(9000), driver.reason()), (vec![], Some(Reason::RolledBack)));
    assert_eq!(driver.annotate(keys::RETRY, "1"), ["plan from v1", "store v2", "apply v2"]);
}

#[test]
fn time_in_which_the_host_could_not_see_the_hub_does_not_count() {
    let mut driver = upgrading();
    driver.observing_since = driver.now + std::time::Duration::from_secs(1000);
    assert_eq!(driver.after(1000), NOTHING);
    assert_eq!(driver.after(299), NOTHING);
    assert_eq!(driver.after(1), ["store v1", "apply v1"]);
}

#[test]
fn time_under_hold_does_not_count_and_nothing_is_written() {
    let mut driver = upgrading();
    driver.annotate(keys::HOLD, "true");
    assert_eq!(
        (driver.after(9000), driver.edit(json!({"version": "v3"}))),
        (vec![], vec!["plan from v2".to_owned()])
    );
    assert_eq!(driver.reason(), Some(Reason::Held));
}

#[test]
fn an_install_that_is_refused_is_withdrawn_when_its_retries_are_used_up() {
    let mut driver = Driver { failing: Some(("apply v1", refused())), ..Driver::new() };
    assert_eq!(driver.edit(json!({"retry": {"limit": 1}})), ["store v1", "apply v1"]);
    assert_eq!(driver.after(4), NOTHING);
    assert_eq!(driver.after(1), ["apply v1", "withdraw"]);
    assert_eq!(driver.status().phase, Some(Phase::Failed));
}

#[test]
fn one_transient_error_fails_no_upgrade_even_with_no_retries_but_two_do() {
    let mut driver = Driver { failing: Some(("apply v2", transient())), ..Driver::installed(&[]) };
    driver.edit(json!({"version": "v2", "retry": {"limit": 0}}));
    assert!(!driver.is_stalled());
    assert_eq!(driver.after(5), ["apply v2", "store v1", "apply v1"]);
}

#[test]
fn a_plugin_that_keeps_running_out_of_time_stalls_the_addon_and_one_timeout_does_not() {
    let timeout = ReconcileError::from_plugin(Reason::PluginTimedOut.because("slow"));
    let mut driver = Driver { failing: Some(("read input", timeout)), ..Driver::installed(&[]) };
    for (seconds, is_stalled) in [(0, false), (29, false), (1, true)] {
        driver.after(seconds);
        assert_eq!(driver.is_stalled(), is_stalled);
    }
}

#[test]
fn a_transient_error_is_reconciling_until_it_has_outlasted_the_timeout() {
    let mut driver = Driver { failing: Some(("read input", transient())), ..Driver::installed(&[]) };
    for (seconds, is_stalled) in [(0, false), (299, false), (1, true)] {
        driver.after(seconds);
        assert_eq!((driver.reason(), driver.is_stalled()), (Some(Reason::ApplyFailed), is_stalled));
    }
    driver.failing = None;
    driver.reconcile();
    assert_eq!(driver.reason(), None);
}

#[test]
fn drift_under_hold_keeps_the_addon_from_ready_and_does_not_hide_ill_health() {
    let mut driver = Driver::installed(&[]);
    driver.annotate(keys::HOLD, "true");
    assert_eq!(driver.reason(), None);
    driver.block("repair");
    assert_eq!((driver.reconcile(), driver.reason()), (vec![], Some(Reason::Held)));
    driver.unhealthy = "v1";
    assert_eq!((driver.reconcile(), driver.reason()), (vec![], Some(Reason::Unhealthy)));
}

#[test]
fn earlier_errors_of_another_kind_do_not_make_one_plugin_timeout_a_stall() {
    let mut driver = Driver::installed(&[]);
    driver.failing = Some(("repair", ReconcileError::Transient(Reason::ReadFailed.because("503"))));
    driver.reconcile();
    driver.failing = Some(("read input", ReconcileError::Transient(Reason::PluginTimedOut.because("slow"))));
    driver.after(200);
    assert_eq!((driver.reason(), driver.is_stalled()), (Some(Reason::PluginTimedOut), false));
    driver.after(200);
    assert!(driver.is_stalled());
}
