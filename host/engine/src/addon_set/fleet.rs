//! A set's clusters: which Addon each should have, the state of the Addon that it has, and the writes to it.

use std::collections::BTreeMap;

use davit_api::{
    API_VERSION, AddonSetSpec, AddonSpec, AddonStatus, Condition, DeletionPolicy, ManagementState, Phase,
    Reason, Selector, SkipReason, TargetCluster, TargetClusterSpec, TargetClusterStatus, keys,
};
use serde_json::json;

use super::history::SetRevision;
use super::machine::{MemberState, RolloutMember};
use crate::digest::digest;
use crate::k8s::{Object, ObjectRef, Query};
use crate::ports::Write;
use crate::render::values;

const MAX_NAME_LENGTH: usize = 253;
const MAX_LABEL_LENGTH: usize = 63;

/// Whether `addon` is the one that `set` generated for its cluster. A copy under another name is not.
///
/// Sets use no owner references. After a restore from backup the set has a new UID, and the garbage collector
/// would delete the whole fleet's Addons.
pub fn is_addon_of(set: &Object, addon: &Object) -> bool {
    addon.namespace() == set.namespace()
        && addon.label(keys::SET) == Some(&shorten(set.name(), MAX_LABEL_LENGTH))
        && addon.name() == addon_name(set.name(), cluster_name(addon))
}

/// Finds the Addons of `set`, and any others that carry its label.
pub fn addons_of(set: &Object) -> Query {
    Query::all(API_VERSION, "Addon", set.namespace())
        .labelled(keys::SET, &shorten(set.name(), MAX_LABEL_LENGTH))
}

/// Not read through `AddonSpec`: a set must recognise an Addon whose spec is unreadable, to repair or delete it.
fn cluster_name(addon: &Object) -> &str {
    addon.text("/spec/clusterName")
}

fn addon_name(set: &str, cluster: &str) -> String {
    shorten(&format!("{set}-{cluster}"), MAX_NAME_LENGTH)
}

fn shorten(name: &str, max_length: usize) -> String {
    if name.len() <= max_length {
        return name.into();
    }
    let stem = name[..name.floor_char_boundary(max_length - 11)].trim_end_matches(['-', '.']);
    format!("{stem}-{}", &digest(&name)[..10])
}

/// The clusters that a set selects or has an Addon for. Each list is in rollout order.
pub(super) struct Fleet<'a> {
    pub(super) matching: Vec<ClusterTarget<'a>>,
    /// Clusters that still have an Addon of the set, and no longer should.
    pub(super) leaving: Vec<ClusterTarget<'a>>,
}

/// One cluster, as one set sees it.
pub(super) struct ClusterTarget<'a> {
    set: &'a Object,
    pub(super) name: &'a str,
    /// The TargetCluster. None if it is gone or being deleted.
    pub(super) cluster: Option<&'a Object>,
    pub(super) addon: Option<&'a Object>,
    /// Whether an Addon that is not the set's already has the name that the set needs.
    pub(super) has_name_conflict: bool,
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
        let (mut matching, mut leaving) = (Vec::new(), Vec::new());
        for cluster in clusters.iter().filter(|cluster| !cluster.is_terminating()) {
            let (name, addon) = (cluster.name(), own.remove(cluster.name()));
            let has_name_conflict = others.iter().any(|other| other.name() == addon_name(set.name(), name));
            let target = ClusterTarget { set, name, cluster: Some(cluster), addon, has_name_conflict };
            if !set.is_terminating() && target.is_in(&spec.cluster_selector) {
                matching.push(target);
            } else if addon.is_some() {
                leaving.push(target);
            }
        }
        let unregistered = own.into_iter();
        leaving.extend(unregistered.map(|(name, addon)| ClusterTarget {
            set,
            name,
            cluster: None,
            addon: Some(addon),
            has_name_conflict: false,
        }));
        for targets in [&mut matching, &mut leaving] {
            targets.sort_by_cached_key(|target| {
                let rank = target.cluster.and_then(|cluster| cluster.label(&spec.rollout.order_by));
                let number = rank.and_then(|rank| rank.parse::<i64>().ok());
                (rank.is_none(), number.is_none(), number, rank, target.name)
            });
        }
        Self { matching, leaving }
    }
}

impl ClusterTarget<'_> {
    pub(super) fn address(&self) -> ObjectRef {
        ObjectRef::new(API_VERSION, "Addon", self.set.namespace(), &addon_name(self.set.name(), self.name))
    }

    fn is_in(&self, selector: &Selector) -> bool {
        self.cluster.is_some_and(|cluster| selector.matches(|key| cluster.label(key)))
    }

    /// The spec that `revision` gives this cluster's Addon.
    pub(super) fn spec_at(&self, revision: &SetRevision) -> AddonSpec {
        let mut spec = revision.template.clone();
        spec.cluster_name = self.name.into();
        // If anyone but the set deletes the Addon, or its namespace is deleted, the installed objects stay.
        spec.deletion_policy = DeletionPolicy::Orphan;
        if spec.instance_name.is_empty() {
            spec.instance_name = self.set.name().into();
        }
        spec.depends_on.iter_mut().for_each(|set| *set = addon_name(set, self.name));
        for entry in revision.overrides.iter().filter(|entry| self.is_in(&entry.cluster_selector)) {
            values::merge(&mut spec.values, entry.values.clone());
            spec.values_from.extend(entry.values_from.clone());
        }
        spec
    }

    /// Whether the Addon has the spec that `revision` gives it. Specs are compared, not revision IDs, so a
    /// rollout skips a cluster for which nothing changes.
    pub(super) fn is_at(&self, revision: &SetRevision) -> bool {
        self.addon_spec().is_some_and(|spec| spec == self.spec_at(revision))
    }

    /// None if there is no Addon, or its spec is unreadable.
    fn addon_spec(&self) -> Option<AddonSpec> {
        self.addon?.spec().ok()
    }

    pub(super) fn skip_reason(&self) -> Option<SkipReason> {
        let is_reachable = |cluster: &Object| {
            let status: TargetClusterStatus = cluster.status();
            status.condition(TargetCluster::REACHABLE).is_some_and(Condition::is_true)
        };
        let is_paused = |cluster: &Object| cluster.spec().is_ok_and(|spec: TargetClusterSpec| spec.pause);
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

    /// The Addon at `revision`. The set owns only the spec and two labels, and leaves the rest as it is.
    pub(super) fn addon_at(&self, revision: &SetRevision) -> Object {
        let mut addon = self.addon.cloned().unwrap_or_else(|| Object::named(&self.address()));
        addon.set(&["metadata", "labels", keys::SET], shorten(self.set.name(), MAX_LABEL_LENGTH));
        addon.set(&["metadata", "labels", keys::SET_REVISION], revision.id.as_str());
        addon.set(&["spec"], json!(self.spec_at(revision)));
        addon
    }

    pub(super) fn update_to(&self, revision: &SetRevision) -> Write {
        let Some(addon) = self.addon else { return Write::Create(self.addon_at(revision)) };
        let label = format!("/metadata/labels/{}", keys::SET_REVISION.replace('/', "~1"));
        let patch = json!([
            {"op": "test", "path": "/metadata/uid", "value": addon.uid()},
            {"op": "add", "path": label, "value": revision.id},
            {"op": "add", "path": "/spec", "value": self.spec_at(revision)},
        ]);
        Write::JsonPatch(addon.reference(), patch)
    }

    /// The writes that delete its Addon under `policy`; none if that is under way.
    pub(super) fn remove(&self, policy: DeletionPolicy) -> Vec<Write> {
        let Some(addon) = self.addon else { return Vec::new() };
        let mut writes = Vec::new();
        // An Addon without a TargetCluster is reconciled by the worker that its own label names. Give it the
        // set's worker, which is known to be running.
        let worker = self.set.label(keys::WORKER_NAME);
        let has_policy = self.addon_spec().is_some_and(|spec| spec.deletion_policy == policy);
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
