//! What becomes of the objects of a deleted Addon.

use davit_api::{Reason, keys};
use serde_json::json;

use super::driver::Driver;
use crate::addon::machine::HubDeletions;

#[test]
fn what_else_is_being_deleted_decides_what_becomes_of_the_objects() {
    let none = HubDeletions::default();
    let cases: [(HubDeletions, &[&str]); 4] = [
        (none, &["pre-delete", "remove", "remove finalizer"]),
        (HubDeletions { davit: true, ..none }, &["remove finalizer"]),
        (HubDeletions { namespace: true, ..none }, &["pre-delete", "remove", "remove finalizer"]),
        (
            HubDeletions { was_orphan_requested: true, ..none },
            &["record orphaning", "orphan", "remove finalizer"],
        ),
    ];
    for (hub, expected) in cases {
        assert_eq!(Driver { hub, ..Driver::installed(&["pre-delete"]) }.delete(), expected, "{hub:?}");
    }
}

#[test]
fn a_delete_hook_has_a_deadline_and_the_message_says_how_to_skip_it() {
    let mut driver = Driver::installed(&["pre-delete"]);
    driver.block("pre-delete");
    driver.delete();
    assert_eq!(driver.reason(), Some(Reason::Progressing));
    driver.after(300);
    assert!(driver.is_stalled() && driver.status().reason.contains(keys::SKIP_DELETE_HOOKS));
    assert_eq!(driver.annotate(keys::SKIP_DELETE_HOOKS, "true"), ["remove", "remove finalizer"]);
}

#[test]
fn no_delete_hook_runs_on_a_cluster_that_never_had_the_addon() {
    let mut driver = Driver { cluster: "second", ..Driver::installed(&["pre-delete"]) };
    assert_eq!(driver.delete(), ["remove finalizer"]);
}

#[test]
fn a_removal_that_has_begun_is_finished_before_the_addon_is_installed_again() {
    let mut driver = Driver::installed(&["pre-install"]);
    driver.block("remove");
    driver.edit(json!({"managementState": "Removed"}));
    driver.failing = None;
    assert_eq!(
        driver.edit(json!({"managementState": "Managed"})),
        ["remove", "store v1", "pre-install", "apply v1"]
    );
}
