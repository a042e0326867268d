//! One AddonSet: the progress of its rollout, and the state of each cluster.

use std::collections::BTreeMap;
use std::fmt;

use davit_api::{AddonSetStatus, Condition, FleetProgress, Reason, SkipReason};
use davit_engine::addon_set::{is_addon_of, is_at_desired_state};
use davit_engine::k8s::Object;
use serde::Serialize;

use super::overview::{AddonRow, truncate_reason};
use crate::resources::{generation_of, plugin_of, set_status_of, status_of};
use crate::table::table;

const BAR_WIDTH: u64 = 20;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AddonSetView {
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) plugin: String,
    pub(super) ready: bool,
    #[serde(flatten)]
    pub(super) status: AddonSetStatus,
    /// By cluster.
    pub(super) members: BTreeMap<String, SetClusterView>,
}

/// One cluster of a set.
#[derive(Serialize)]
pub(super) struct SetClusterView {
    pub(super) state: SetClusterState,
    /// The last version seen healthy.
    pub(super) version: String,
    /// Why its Addon is not Ready.
    pub(super) reason: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub(super) enum SetClusterState {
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

impl AddonSetView {
    /// Those of `addons` that do not belong to the set are ignored.
    pub(super) fn of(set: &Object, addons: &[Object]) -> Self {
        let mut status = set_status_of(set);
        let is_current = status.observed_generation == generation_of(set);
        if !is_current {
            status.reason = "the host has not seen this spec yet".into();
        }
        let bare = |state| SetClusterView { state, version: String::new(), reason: String::new() };
        let mut members: BTreeMap<_, _> =
            status.outdated.iter().map(|name| (name.clone(), bare(SetClusterState::Waiting))).collect();
        for addon in addons.iter().filter(|addon| is_addon_of(set, addon)) {
            let AddonRow { cluster, version, reason, .. } = AddonRow::of(addon);
            let own = status_of(addon);
            let is_current = own.observed_generation == generation_of(addon);
            let ready = own.condition(Condition::READY);
            let is_unreachable =
                is_current && ready.is_some_and(|it| it.cause().reason == Reason::ClusterUnreachable);
            let is_stalled = is_current && own.condition(Condition::STALLED).is_some_and(Condition::is_true);
            let state = match () {
                () if addon.is_terminating() => SetClusterState::Leaving,
                () if is_unreachable => SetClusterState::Skipped(SkipReason::Unreachable),
                () if is_stalled || status.failed.contains(&cluster) => SetClusterState::Failed,
                () if members.contains_key(&cluster) => SetClusterState::Waiting,
                () if is_at_desired_state(addon) => SetClusterState::Ready,
                () => SetClusterState::Working,
            };
            members.insert(cluster, SetClusterView { state, version, reason });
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
        }
    }

    /// A bar of the clusters: `#` for those that are updated and Ready, `>` for the other updated ones.
    pub(super) fn progress(&self) -> String {
        let AddonSetStatus { clusters, updated_clusters, ready_clusters, rollout, removal, .. } =
            &self.status;
        let share = |part: &u32| (u64::from(*part) * BAR_WIDTH).checked_div((*clusters).into()).unwrap_or(0);
        // Show at least one `>` if any updated cluster is not Ready, even if its share rounds down to zero.
        let updated =
            share(updated_clusters).max(share(ready_clusters) + u64::from(updated_clusters > ready_clusters));
        let mark = |index| match index {
            _ if index < share(ready_clusters) => '#',
            _ if index < updated => '>',
            _ => '.',
        };
        let step = |action: &str, progress: &Option<FleetProgress>| {
            let describe = |it: &FleetProgress| {
                format!(", {action}batch {} (0 to {})", it.batch, it.batches.saturating_sub(1))
            };
            progress.as_ref().map(describe).unwrap_or_default()
        };
        let bar: String = (0..BAR_WIDTH).map(mark).collect();
        format!("[{bar}] {ready_clusters}/{clusters}{}{}", step("", rollout), step("uninstalling ", removal))
    }
}

impl fmt::Display for AddonSetView {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let AddonSetStatus { revision, completed_revision: completed, version, reason, .. } = &self.status;
        let revisions = match completed {
            _ if completed == revision => revision.clone(),
            _ => format!("{completed} -> {revision}").trim_start().into(),
        };
        let facts = [
            ("AddonSet", format!("{}/{}", self.namespace, self.name)),
            ("Plugin", format!("{} {version}", self.plugin)),
            ("Revision", revisions),
            ("Progress", self.progress()),
            ("Waits for", reason.clone()),
        ];
        let facts = facts.into_iter().filter(|(_, value)| !value.is_empty());
        f.write_str(&table(facts.map(|(name, value)| [format!("{name}:"), value])))?;
        if self.members.is_empty() {
            return Ok(());
        }
        let mut members: Vec<_> = self.members.iter().collect();
        members
            .sort_by_cached_key(|(cluster, _)| self.status.outdated.iter().position(|name| name == *cluster));
        let rows = members.into_iter().map(|(cluster, SetClusterView { state, version, reason })| {
            [cluster.clone(), version.clone(), state.to_string(), truncate_reason(reason)]
        });
        let header = ["CLUSTER", "VERSION", "STATE", "REASON"].map(String::from);
        write!(f, "\n{}", table([header].into_iter().chain(rows)))
    }
}
