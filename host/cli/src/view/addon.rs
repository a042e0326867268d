//! One Addon in brief.

use davit_api::{Condition, Reason, SkipReason, keys};
use davit_engine::addon_set::is_at_desired_state;
use davit_engine::k8s::Object;
use serde::Serialize;

use super::SetClusterState;
use crate::resources::{generation_of, spec_of, status_of};

/// Stands in for the reason of a status that describes an older spec.
pub(crate) const UNSEEN: &str = "the host has not seen this spec yet";

/// One Addon in brief.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AddonRow {
    pub(crate) namespace: String,
    pub(crate) name: String,
    /// The label that names its AddonSet, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) set: Option<String>,
    /// Empty for the hub.
    pub(crate) cluster: String,
    pub(crate) plugin: String,
    /// The last version seen healthy.
    pub(crate) version: String,
    pub(crate) wanted_version: String,
    pub(crate) phase: String,
    pub(crate) ready: bool,
    pub(crate) reason: String,
    /// What the Addon says of itself. Its set may know better.
    #[serde(skip)]
    pub(crate) state: SetClusterState,
    /// The last healthy revision, if another is applied and the Addon is not being deleted.
    #[serde(skip)]
    pub(crate) rollback_to: Option<i64>,
    /// Whether a revision has failed or was rolled back, and there is a healthy one to compare it with.
    #[serde(skip)]
    pub(crate) has_failed_change: bool,
}

impl AddonRow {
    pub(crate) fn of(addon: &Object) -> Self {
        let (spec, status) = (spec_of(addon), status_of(addon));
        let is_current = status.observed_generation == generation_of(addon);
        let condition = |kind| status.condition(kind).filter(|_| is_current);
        let is_unreachable =
            condition(Condition::READY).is_some_and(|it| it.cause().reason == Reason::ClusterUnreachable);
        let state = match () {
            () if addon.is_terminating() => SetClusterState::Leaving,
            () if is_unreachable => SetClusterState::Skipped(SkipReason::Unreachable),
            () if condition(Condition::STALLED).is_some_and(Condition::is_true) => SetClusterState::Failed,
            () if is_at_desired_state(addon) => SetClusterState::Ready,
            () => SetClusterState::Working,
        };
        let can_go_back = !addon.is_terminating() && status.revisions.healthy != status.revisions.applied;
        Self {
            state,
            has_failed_change: status
                .revisions
                .failed
                .zip(status.revisions.healthy)
                .is_some_and(|(failed, healthy)| failed != healthy),
            rollback_to: if can_go_back { status.revisions.healthy } else { None },
            namespace: addon.namespace().into(),
            name: addon.name().into(),
            set: addon.label(keys::SET).map(String::from),
            cluster: spec.cluster_name,
            plugin: spec.plugin,
            wanted_version: spec.version,
            phase: status.phase.map(|phase| phase.to_string()).unwrap_or_default(),
            ready: condition(Condition::READY).is_some_and(Condition::is_true),
            reason: if is_current { status.reason } else { UNSEEN.into() },
            version: status.version,
        }
    }

    pub(crate) fn cluster(&self) -> &str {
        if self.cluster.is_empty() { "(hub)" } else { &self.cluster }
    }

    /// The running version, followed by the spec's version if that differs.
    pub(crate) fn versions(&self) -> String {
        match (self.version.as_str(), self.wanted_version.as_str()) {
            (running, wanted) if wanted.is_empty() || wanted == running => running.into(),
            (running, wanted) => format!("{running} -> {wanted}").trim_start().into(),
        }
    }
}
