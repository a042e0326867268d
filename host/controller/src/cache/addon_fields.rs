//! Reads the few fields of an Addon that the controller itself needs.
//!
//! These do not parse a whole `davit_api::Addon`. An Addon with an invalid field elsewhere must still be
//! indexed and reach its worker, which reports the error. They also run on every watch event, where copying
//! `spec.values` would be wasteful.

use davit_api::{Condition, Phase};
use davit_engine::k8s::Object;
use serde::Deserialize;

/// The fields of `AddonSpec` that name other objects in the Addon's namespace. Each is empty if unset.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct AddonReferences<'a> {
    pub(crate) cluster_name: &'a str,
    pub(crate) service_account_name: &'a str,
    #[serde(borrow)]
    pub(crate) depends_on: Vec<&'a str>,
}

impl<'a> AddonReferences<'a> {
    pub(crate) fn of(addon: &'a Object) -> Self {
        Self::deserialize(addon.at("/spec")).unwrap_or_default()
    }
}

/// An Addon that has no status yet is `Pending`.
pub(crate) fn addon_phase(addon: &Object) -> Phase {
    Phase::deserialize(addon.at("/status/phase")).unwrap_or(Phase::Pending)
}

/// Whether the Addon is Ready at its current spec, and is not being deleted.
pub(crate) fn is_addon_ready(addon: &Object) -> bool {
    let mut conditions = addon.items("/status/conditions").iter();
    !addon.is_terminating()
        && addon.at("/status/observedGeneration").as_i64() == addon.generation()
        && conditions.any(|condition| condition["type"] == Condition::READY && condition["status"] == "True")
}
