//! One AddonSet: the progress of its rollout, and the state of each cluster.

use std::collections::BTreeMap;
use std::fmt;

use davit_api::{AddonSetStatus, Condition, FleetPlan, FleetProgress, SkipReason};
use davit_engine::addon_set::is_addon_of;
use davit_engine::k8s::Object;
use serde::{Deserialize, Serialize};

use super::addon::UNSEEN;
use super::{AddonRow, batch_of};
use crate::resources::{generation_of, plugin_of, set_status_of};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AddonSetView {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) plugin: String,
    pub(crate) ready: bool,
    #[serde(flatten)]
    pub(crate) status: AddonSetStatus,
    /// By cluster.
    pub(crate) members: BTreeMap<String, SetClusterView>,
    #[serde(skip)]
    pub(crate) plan: FleetPlan,
    /// The template's version, which may be empty.
    #[serde(skip)]
    pub(crate) wanted_version: String,
}

/// One cluster of a set.
#[derive(Serialize)]
pub(crate) struct SetClusterView {
    pub(crate) state: SetClusterState,
    /// The last version seen healthy.
    pub(crate) version: String,
    /// Why its Addon is not Ready.
    pub(crate) reason: String,
    /// The name of its Addon, if that exists.
    #[serde(skip)]
    pub(crate) addon: Option<String>,
    /// The version in its Addon's spec.
    #[serde(skip)]
    pub(crate) wanted_version: String,
    /// See [`AddonRow::has_failed_change`].
    #[serde(skip)]
    pub(crate) has_failed_change: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub(crate) enum SetClusterState {
    Ready,
    /// The rollout has not reached its batch yet.
    Waiting,
    Working,
    Failed,
    Leaving,
    #[serde(untagged)]
    Skipped(SkipReason),
}

impl fmt::Display for SetClusterState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Skipped(reason) => write!(f, "{reason:?}"),
            state => write!(f, "{state:?}"),
        }
    }
}

impl SetClusterView {
    /// Its Addon, unless only the set knows of the failure, as it does after it has rolled itself back.
    pub(crate) fn explaining_addon(&self) -> Option<&str> {
        if self.state == SetClusterState::Failed && self.reason.is_empty() {
            None
        } else {
            self.addon.as_deref()
        }
    }
}

impl AddonSetView {
    /// Those of `addons` that do not belong to the set are ignored.
    pub(crate) fn of(set: &Object, addons: &[Object]) -> Self {
        let own: Vec<_> = addons.iter().filter(|addon| is_addon_of(set, addon)).map(AddonRow::of).collect();
        Self::with_addons(set, &own)
    }

    /// All of `addons` must be the set's.
    pub(super) fn with_addons<'a>(set: &Object, addons: impl IntoIterator<Item = &'a AddonRow>) -> Self {
        let mut status = set_status_of(set);
        let is_current = status.observed_generation == generation_of(set);
        if !is_current {
            status.reason = UNSEEN.into();
        }
        let bare = |state| SetClusterView {
            state,
            version: String::new(),
            reason: String::new(),
            addon: None,
            wanted_version: String::new(),
            has_failed_change: false,
        };
        let mut members: BTreeMap<_, _> =
            status.outdated.iter().map(|name| (name.clone(), bare(SetClusterState::Waiting))).collect();
        for AddonRow { name, cluster, version, reason, state, wanted_version, has_failed_change, .. } in
            addons
        {
            let state = match *state {
                own @ (SetClusterState::Leaving | SetClusterState::Skipped(_) | SetClusterState::Failed) => {
                    own
                }
                _ if status.failed.contains(cluster) => SetClusterState::Failed,
                _ if members.contains_key(cluster) => SetClusterState::Waiting,
                own => own,
            };
            let (version, reason, addon) = (version.clone(), reason.clone(), Some(name.clone()));
            let (wanted_version, has_failed_change) = (wanted_version.clone(), *has_failed_change);
            members.insert(
                cluster.clone(),
                SetClusterView { state, version, reason, addon, wanted_version, has_failed_change },
            );
        }
        for skipped in &status.skipped {
            let state = SetClusterState::Skipped(skipped.reason);
            members.entry(skipped.name.clone()).or_insert(bare(state)).state = state;
        }
        Self {
            namespace: set.namespace().into(),
            name: set.name().into(),
            plugin: plugin_of(set),
            ready: is_current && status.condition(Condition::READY).is_some_and(Condition::is_true),
            status,
            members,
            plan: FleetPlan::deserialize(set.at("/spec/rollout")).unwrap_or_default(),
            wanted_version: set.at("/spec/template/spec/version").as_str().unwrap_or_default().into(),
        }
    }

    /// The last completed version, if the set is moving clusters from it to another.
    pub(crate) fn earlier_version(&self) -> Option<&str> {
        let AddonSetStatus { version, revision, completed_revision, .. } = &self.status;
        let differs =
            !version.is_empty() && !self.wanted_version.is_empty() && *version != self.wanted_version;
        (differs && revision != completed_revision).then_some(version)
    }

    /// The last completed version, followed by the one that is being rolled out if that differs.
    pub(crate) fn versions(&self) -> String {
        match self.earlier_version() {
            Some(earlier) => format!("{earlier} → {}", self.wanted_version),
            None => self.status.version.clone(),
        }
    }

    /// What is under way, such as `batch 2 of 3` and `uninstalling batch 1 of 2`.
    pub(crate) fn steps(&self) -> Vec<String> {
        let step = |action: &str, progress: &Option<FleetProgress>| {
            progress.as_ref().map(|it| format!("{action}{}", batch_of(it.batch, it.batches as usize)))
        };
        step("", &self.status.rollout)
            .into_iter()
            .chain(step("uninstalling ", &self.status.removal))
            .collect()
    }
}
