//! An Addon on a host that has not loaded its plugin yet.

use davit_api::{Reason, keys};
use serde_json::json;

use super::driver::{Driver, NOTHING};
use crate::addon::error::ReconcileError;
use crate::plugin::Fetch;

/// Does something to an Addon, and lists the actions that follow.
type Change = fn(&mut Driver) -> Vec<String>;

fn restarted(driver: Driver) -> Driver {
    Driver { fetch: Some(Fetch::Loading), cache: Default::default(), repairs: 0, ..driver }
}

#[test]
fn it_is_repaired_and_its_status_stands_still_whatever_is_found() {
    for fetch in [Fetch::Loading, Fetch::Pending("it is being pulled".into())] {
        let mut driver = Driver { fetch: Some(fetch), unhealthy: "v1", ..restarted(Driver::installed(&[])) };
        let before = driver.status();
        assert_eq!(driver.after(3600), NOTHING);
        driver.failing = Some(("repair", ReconcileError::Refused(Reason::ApplyFailed.because("denied"))));
        driver.after(1);
        assert_eq!((driver.repairs, driver.status()), (2, before));
        driver.fetch = None;
        driver.after(1);
        assert_eq!(driver.reason(), Some(Reason::ApplyFailed));
    }
}

#[test]
fn what_a_user_asks_for_waits_and_is_not_lost() {
    let cases: [(Change, usize, &[&str]); 4] = [
        (|it| it.edit(json!({"version": "v2"})), 1, &["plan from v1", "store v2", "apply v2"]),
        (|it| it.annotate(keys::ROLLBACK, "1"), 1, &["store v1", "apply v1"]),
        (|it| it.edit(json!({"managementState": "Removed"})), 0, &["pre-delete", "remove"]),
        (Driver::delete, 0, &["pre-delete", "remove", "remove finalizer"]),
    ];
    for (change, repairs, later) in cases {
        let mut driver = restarted(Driver::installed(&["pre-delete"]));
        let before = driver.status();
        assert_eq!(change(&mut driver), NOTHING);
        assert_eq!((driver.repairs, driver.status()), (repairs, before));
        driver.fetch = None;
        assert_eq!(driver.after(1), later);
    }
}

#[test]
fn nothing_is_repaired_that_may_not_be_this_addons_to_write() {
    let changes: [Change; 5] = [
        |it| it.annotate(keys::HOLD, "true"),
        |it| it.edit(json!({"managementState": "Unmanaged"})),
        Driver::restore,
        |it| {
            it.cluster = "second";
            it.reconcile()
        },
        |it| {
            it.marks.values_mut().for_each(|mark| mark.number += 5);
            it.reconcile()
        },
    ];
    for (number, change) in changes.into_iter().enumerate() {
        let mut driver = restarted(Driver::installed(&[]));
        assert_eq!(change(&mut driver), NOTHING, "{number}");
        assert_eq!(driver.repairs, 0, "{number}");
    }
}

#[test]
fn an_upgrade_has_its_whole_timeout_once_the_plugin_is_loaded() {
    let mut driver = Driver { unhealthy: "v2", ..Driver::installed(&[]) };
    driver.edit(json!({"version": "v2"}));
    let mut driver = restarted(driver);
    assert_eq!(driver.after(1000), NOTHING);
    driver.fetch = None;
    assert_eq!([driver.after(1000), driver.after(299)], [NOTHING, NOTHING]);
    assert_eq!(driver.after(1), ["store v1", "apply v1"]);
}

#[test]
fn a_new_addon_is_not_told_that_its_plugin_is_missing() {
    let mut driver = restarted(Driver::new());
    assert_eq!(driver.reconcile(), NOTHING);
    assert_eq!(driver.status(), Default::default());
}

#[test]
fn a_deletion_with_cascade_orphan_is_recorded_at_once() {
    let mut driver = restarted(Driver::installed(&[]));
    driver.hub.was_orphan_requested = true;
    assert_eq!(driver.delete(), ["record orphaning"]);
}

#[test]
fn a_fetch_that_begins_on_a_running_host_does_not_stop_the_verdict() {
    let mut driver = Driver::installed(&[]);
    (driver.fetch, driver.unhealthy) = (Some(Fetch::Pending("it is being pulled".into())), "v1");
    driver.after(1);
    assert_ne!(driver.reason(), None);
}
