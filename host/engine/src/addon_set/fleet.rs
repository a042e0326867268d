//! A set's clusters: which are its own, in which order, and the state of their Addons.

use std::collections::BTreeMap;

use davit_api::{
    API_VERSION, AddonSetSpec, AddonSpec, AddonStatus, Condition, DeletionPolicy, ManagementState, Phase,
    Reason, Selector, SkipReason, TargetCluster, TargetClusterSpec, TargetClusterStatus, keys,
};
use jiff::Timestamp;
use serde_json::json;

use super::desired::{Desired, OwnInputs};
use super::member::{MemberState, RolloutMember};
use super::snapshots::CurrentSources;
use crate::addon::kept_values;
use crate::batch::windows::{self, Closed};
use crate::digest::digest;
use crate::k8s::{Object, ObjectRef, Query};
use crate::ports::Write;

const MAX_NAME_LENGTH: usize = 253;
const MAX_LABEL_LENGTH: usize = 63;

/// Whether `addon` is the one that `set` generated for its cluster. A copy under another name is not.
///
/// Sets use no owner references. After a restore from backup the set has a new UID, and the garbage collector
/// would delete the whole fleet's Addons.
pub fn is_addon_of(set: &Object, addon: &Object) -> bool {
    addon.namespace() == set.namespace()
        && addon.label(keys::SET) == Some(&set_label(set))
        && addon.name() == addon_name(set.name(), cluster_name(addon))
}

/// Finds the Addons of `set`, and any others that carry its label.
pub fn addons_of(set: &Object) -> Query {
    Query::all(API_VERSION, "Addon", set.namespace()).labelled(keys::SET, &set_label(set))
}

/// The value of the label [`keys::SET`] on the Addons of `set`.
pub fn set_label(set: &Object) -> String {
    shorten(set.name(), MAX_LABEL_LENGTH)
}

/// Not read through `AddonSpec`: a set must recognise an Addon whose spec is unreadable, to repair or delete it.
fn cluster_name(addon: &Object) -> &str {
    addon.text("/spec/clusterName")
}

/// The name of the Addon that the set of this name has for `cluster`.
pub fn addon_name(set: &str, cluster: &str) -> String {
    shorten(&format!("{set}-{cluster}"), MAX_NAME_LENGTH)
}

fn shorten(name: &str, max_length: usize) -> String {
    if name.len() <= max_length {
        return name.into();
    }
    let stem = name[..name.floor_char_boundary(max_length - 11)].trim_end_matches(['-', '.']);
    format!("{stem}-{}", &digest(&name)[..10])
}

/// The clusters of a set's namespace, and those that it has an Addon for. Lists are in rollout order.
pub(super) struct Fleet<'a> {
    pub(super) matching: Vec<ClusterTarget<'a>>,
    /// Clusters that still have an Addon of the set, and no longer should.
    pub(super) leaving: Vec<ClusterTarget<'a>>,
    /// The other TargetClusters of the namespace.
    pub(super) outside: Vec<ClusterTarget<'a>>,
}

/// One cluster, as one set sees it.
pub(super) struct ClusterTarget<'a> {
    pub(super) set: &'a Object,
    pub(super) name: &'a str,
    /// The TargetCluster. None if it is gone or being deleted.
    pub(super) cluster: Option<&'a Object>,
    pub(super) addon: Option<&'a Object>,
    /// Whether an Addon that is not the set's already has the name that the set needs.
    pub(super) has_name_conflict: bool,
    /// What its Addon has now. None if there is none, or its spec is unreadable.
    pub(super) current: Option<Desired>,
    /// The sources that are its own, and those of overrides, as they are now.
    pub(super) sources: CurrentSources,
}

impl<'a> Fleet<'a> {
    /// `addons` may include Addons of the namespace that are not the set's.
    pub(super) fn new(
        set: &'a Object,
        spec: &AddonSetSpec,
        clusters: &'a [Object],
        addons: &'a [Object],
    ) -> Self {
        let (own, others): (Vec<_>, Vec<_>) = addons.iter().partition(|addon| is_addon_of(set, addon));
        let mut own: BTreeMap<_, _> = own.into_iter().map(|addon| (cluster_name(addon), addon)).collect();
        let (mut matching, mut leaving, mut outside) = (Vec::new(), Vec::new(), Vec::new());
        for cluster in clusters.iter().filter(|cluster| !cluster.is_terminating()) {
            let (name, addon) = (cluster.name(), own.remove(cluster.name()));
            let has_name_conflict = others.iter().any(|other| other.name() == addon_name(set.name(), name));
            let target =
                ClusterTarget { has_name_conflict, ..ClusterTarget::new(set, name, Some(cluster), addon) };
            if !set.is_terminating() && target.is_in(&spec.cluster_selector) {
                matching.push(target);
            } else if addon.is_some() {
                leaving.push(target);
            } else {
                outside.push(target);
            }
        }
        leaving.extend(own.into_iter().map(|(name, addon)| ClusterTarget::new(set, name, None, Some(addon))));
        for targets in [&mut matching, &mut leaving] {
            targets.sort_by_cached_key(|target| {
                let rank = target.cluster.and_then(|cluster| cluster.label(&spec.rollout.order_by));
                let number = rank.and_then(|rank| rank.parse::<i64>().ok());
                (rank.is_none(), number.is_none(), number, rank, target.name)
            });
        }
        Self { matching, leaving, outside }
    }

    /// Whether the cluster is gone for which `secret` has kept values, or a later Addon has taken them over.
    pub(super) fn is_done_with_kept_values(&self, secret: &Object) -> bool {
        let (name, uid) = kept_values::left_by(secret);
        let has_taken_them =
            |addon: &Object| addon.uid() != uid && !addon.at("/status/revisions/applied").is_null();
        let target = self.all().find(|target| target.name == name && target.cluster.is_some());
        target.is_none_or(|target| target.live_addon().is_some_and(has_taken_them))
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &ClusterTarget<'a>> {
        self.matching.iter().chain(&self.leaving).chain(&self.outside)
    }
}

impl<'a> ClusterTarget<'a> {
    fn new(set: &'a Object, name: &'a str, cluster: Option<&'a Object>, addon: Option<&'a Object>) -> Self {
        let current =
            addon.and_then(|addon| Some(Desired { spec: addon.spec().ok()?, inputs: OwnInputs::of(addon) }));
        Self { set, name, cluster, addon, has_name_conflict: false, current, sources: CurrentSources::new() }
    }

    /// Its Addon, unless that is being deleted.
    pub(super) fn live_addon(&self) -> Option<&'a Object> {
        self.addon.filter(|addon| !addon.is_terminating())
    }

    /// None if an upgrade may start there now.
    pub(super) fn closed_window(&self, now: Timestamp) -> Option<Closed> {
        let spec: TargetClusterSpec = self.cluster.filter(|_| self.has_windows())?.spec().ok()?;
        windows::closed(&spec.windows, now)
    }

    pub(super) fn has_windows(&self) -> bool {
        self.cluster.is_some_and(|cluster| !cluster.items("/spec/windows").is_empty())
    }

    pub(super) fn address(&self) -> ObjectRef {
        ObjectRef::new(API_VERSION, "Addon", self.set.namespace(), &addon_name(self.set.name(), self.name))
    }

    pub(super) fn is_in(&self, selector: &Selector) -> bool {
        self.cluster.is_some_and(|cluster| selector.matches(|key| cluster.label(key)))
    }

    pub(super) fn skip_reason(&self) -> Option<SkipReason> {
        let is_reachable = |cluster: &Object| {
            let status: TargetClusterStatus = cluster.status();
            status.condition(TargetCluster::REACHABLE).is_some_and(Condition::is_true)
        };
        let is_paused = |cluster: &Object| cluster.at("/spec/pause") == true;
        match self.cluster {
            _ if self.has_name_conflict => Some(SkipReason::Conflict),
            _ if self.addon.is_some_and(Object::is_held) => Some(SkipReason::Held),
            Some(cluster) if is_paused(cluster) => Some(SkipReason::Paused),
            Some(cluster) if !is_reachable(cluster) => Some(SkipReason::Unreachable),
            _ => None,
        }
    }

    /// Whether the Addon has installed something and lost its status. Its TargetCluster is then missing only
    /// because a restore from backup has not created it yet, and deleting the Addon would lose its revisions.
    pub(super) fn awaits_restore(&self) -> bool {
        let is_restored = |addon: &Object| {
            addon.has_finalizer(keys::FINALIZER)
                && matches!(addon.status::<AddonStatus>().phase, None | Some(Phase::Pending))
        };
        self.cluster.is_none() && self.addon.is_some_and(is_restored)
    }

    /// The state of its Addon, judged against the spec that the Addon has now.
    pub(super) fn member(&self) -> RolloutMember {
        let mut member = RolloutMember {
            skip_reason: self.skip_reason(),
            ..RolloutMember::new(self.name, MemberState::Progressing)
        };
        let Some(addon) = self.addon else { return member };
        let status: AddonStatus = addon.status();
        member.applied = status.revisions.applied.unwrap_or(0);
        member.is_observed = status.observed_generation == addon.generation();
        if member.is_observed {
            member.message.clone_from(&status.reason);
            member.reason = not_ready_reason(&status);
            if status.condition(Condition::STALLED).is_some_and(Condition::is_true) {
                member.state = MemberState::Failed;
            } else if reports_desired_state(addon, &status)
                && !addon.is_terminating()
                && member.skip_reason != Some(SkipReason::Unreachable)
            {
                member.state = MemberState::Done;
            }
        }
        member
    }

    /// The writes that delete its Addon under `policy`; none if that is under way.
    pub(super) fn remove(&self, policy: DeletionPolicy) -> Vec<Write> {
        let Some(addon) = self.addon else { return Vec::new() };
        let mut writes = Vec::new();
        // An Addon without a TargetCluster is reconciled by the worker that its own label names. Give it the
        // set's worker, which is known to be running.
        let worker = self.set.label(keys::WORKER_NAME);
        let has_policy = self.current.as_ref().is_some_and(|it| it.spec.deletion_policy == policy);
        if !has_policy || addon.label(keys::WORKER_NAME) != worker {
            let metadata = json!({"uid": addon.uid(), "labels": {keys::WORKER_NAME: worker}});
            let patch = json!({"metadata": metadata, "spec": {"deletionPolicy": policy}});
            writes.push(Write::MergePatch(addon.reference(), patch));
        }
        if !addon.is_terminating() {
            writes.push(Write::Delete { target: addon.reference(), uid: addon.uid().into() });
        }
        writes
    }
}

/// Whether an Addon has done all that its spec asks: it is Ready, or was to be Removed or Unmanaged and is.
pub fn is_at_desired_state(addon: &Object) -> bool {
    let status: AddonStatus = addon.status();
    status.observed_generation == addon.generation() && reports_desired_state(addon, &status)
}

/// [`is_at_desired_state`], for a `status` that is known to describe the current generation.
fn reports_desired_state(addon: &Object, status: &AddonStatus) -> bool {
    let asks_for = |state| addon.spec().is_ok_and(|spec: AddonSpec| spec.management_state == state);
    match not_ready_reason(status) {
        Some(Reason::Removed) => asks_for(ManagementState::Removed),
        Some(Reason::Unmanaged) => asks_for(ManagementState::Unmanaged),
        _ => status.condition(Condition::READY).is_some_and(Condition::is_true),
    }
}

fn not_ready_reason(status: &AddonStatus) -> Option<Reason> {
    status.condition(Condition::READY).filter(|ready| !ready.is_true()).map(|ready| ready.cause().reason)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_stay_valid_and_apart() {
        assert_eq!(addon_name("dns", "edge-1"), "dns-edge-1");
        let set = format!("{}.{}", "a".repeat(241), "b".repeat(11));
        let [one, two] = ["edge-1", "edge-2"].map(|cluster| addon_name(&set, cluster));
        assert!(one != two && one.len() <= 253 && !one.contains(".-"), "{one}");
        assert_eq!(shorten(&set, MAX_LABEL_LENGTH).len(), 63);
    }
}
