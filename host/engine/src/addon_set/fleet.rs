//! A set's clusters: which Addon each should have, how the one that it has is doing, and the writes to it.

use std::collections::BTreeMap;

use davit_api::{
    API_VERSION, AddonSetSpec, AddonSpec, Condition, DeletionPolicy, Reason, Selector, SkipReason,
    TargetCluster, keys,
};
use serde::Deserialize;
use serde_json::json;

use super::ledger::Revision;
use super::machine::{Member, State};
use crate::digest::digest;
use crate::k8s::{Object, ObjectRef, Query};
use crate::ports::Write;
use crate::render::values;

const LONGEST_NAME: usize = 253;
const LONGEST_LABEL: usize = 63;

/// Whether `addon` is the one that `set` keeps for its cluster. A copy under another name is not.
///
/// An owner reference would not do: after a restore from backup its UID is unknown, and the garbage
/// collector would delete the whole fleet's Addons.
pub fn is_addon_of(set: &Object, addon: &Object) -> bool {
    addon.namespace() == set.namespace()
        && addon.label(keys::SET) == Some(&shorten(set.name(), LONGEST_LABEL))
        && addon.name() == addon_name(set.name(), addon.text("/spec/clusterName"))
}

/// Finds the Addons of `set`, and any others that carry its label.
pub fn addons_of(set: &Object) -> Query {
    Query::all(API_VERSION, "Addon", set.namespace()).labelled(keys::SET, &shorten(set.name(), LONGEST_LABEL))
}

fn addon_name(set: &str, cluster: &str) -> String {
    shorten(&format!("{set}-{cluster}"), LONGEST_NAME)
}

fn shorten(name: &str, longest: usize) -> String {
    if name.len() <= longest {
        return name.into();
    }
    let stem = name[..name.floor_char_boundary(longest - 11)].trim_end_matches(['-', '.']);
    format!("{stem}-{}", &digest(&name)[..10])
}

/// The clusters that concern a set, each list in the order of its rollouts.
pub(super) struct Fleet<'a> {
    pub(super) matching: Vec<Place<'a>>,
    /// They have an Addon of the set, and should not.
    pub(super) leaving: Vec<Place<'a>>,
}

/// One cluster, as one set sees it.
pub(super) struct Place<'a> {
    set: &'a Object,
    pub(super) name: &'a str,
    /// None if it is gone or being deleted.
    pub(super) cluster: Option<&'a Object>,
    pub(super) addon: Option<&'a Object>,
    /// Whether the Addon's name is another's.
    pub(super) is_taken: bool,
}

impl<'a> Fleet<'a> {
    /// `addons` may hold any others of the namespace too.
    pub(super) fn survey(
        set: &'a Object,
        spec: &AddonSetSpec,
        clusters: &'a [Object],
        addons: &'a [Object],
    ) -> Self {
        let (own, others): (Vec<_>, Vec<_>) = addons.iter().partition(|addon| is_addon_of(set, addon));
        let mut own: BTreeMap<_, _> =
            own.into_iter().map(|addon| (addon.text("/spec/clusterName"), addon)).collect();
        let (mut matching, mut leaving) = (Vec::new(), Vec::new());
        for cluster in clusters.iter().filter(|cluster| !cluster.is_terminating()) {
            let (name, addon) = (cluster.name(), own.remove(cluster.name()));
            let is_taken = others.iter().any(|other| other.name() == addon_name(set.name(), name));
            let place = Place { set, name, cluster: Some(cluster), addon, is_taken };
            if !set.is_terminating() && place.is_in(&spec.cluster_selector) {
                matching.push(place);
            } else if addon.is_some() {
                leaving.push(place);
            }
        }
        let strays = own.into_iter();
        leaving.extend(strays.map(|(name, addon)| Place {
            set,
            name,
            cluster: None,
            addon: Some(addon),
            is_taken: false,
        }));
        for places in [&mut matching, &mut leaving] {
            places.sort_by_cached_key(|place| {
                let rank = place.cluster.and_then(|cluster| cluster.label(&spec.rollout.order_by));
                let number = rank.and_then(|rank| rank.parse::<i64>().ok());
                (rank.is_none(), number.is_none(), number, rank, place.name)
            });
        }
        Self { matching, leaving }
    }
}

impl Place<'_> {
    pub(super) fn address(&self) -> ObjectRef {
        ObjectRef::new(API_VERSION, "Addon", self.set.namespace(), &addon_name(self.set.name(), self.name))
    }

    fn is_in(&self, selector: &Selector) -> bool {
        self.cluster.is_some_and(|cluster| selector.matches(|key| cluster.label(key)))
    }

    /// The spec that `revision` gives this cluster's Addon.
    pub(super) fn spec_at(&self, revision: &Revision) -> AddonSpec {
        let mut spec = revision.template.clone();
        spec.cluster_name = self.name.into();
        // So a deletion by anyone but the set, or of the namespace, leaves the objects.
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

    /// Judged by content, so a revision that gives this cluster the same as before passes it by.
    pub(super) fn is_at(&self, revision: &Revision) -> bool {
        let spec = self.addon.and_then(|addon| AddonSpec::deserialize(addon.at("/spec")).ok());
        spec.is_some_and(|spec| spec == self.spec_at(revision))
    }

    pub(super) fn obstacle(&self) -> Option<SkipReason> {
        let is_reachable = |cluster: &Object| cluster.condition(TargetCluster::REACHABLE)["status"] == "True";
        match self.cluster {
            _ if self.is_taken => Some(SkipReason::Conflict),
            _ if self.addon.is_some_and(Object::is_held) => Some(SkipReason::Held),
            Some(cluster) if cluster.at("/spec/pause") == true => Some(SkipReason::Paused),
            Some(cluster) if !is_reachable(cluster) => Some(SkipReason::Unreachable),
            _ => None,
        }
    }

    /// Whether the Addon installed something and has lost its status. Its TargetCluster is then missing
    /// because a restore has not come to it yet, and deleting the Addon would lose its revisions.
    pub(super) fn awaits_restore(&self) -> bool {
        let is_restored = |addon: &Object| {
            addon.has_finalizer(keys::FINALIZER) && matches!(addon.text("/status/phase"), "" | "Pending")
        };
        self.cluster.is_none() && self.addon.is_some_and(is_restored)
    }

    /// How its Addon is doing at the spec that it has.
    pub(super) fn member(&self) -> Member {
        let mut member = Member { obstacle: self.obstacle(), ..Member::new(self.name, State::Working) };
        let Some(addon) = self.addon else { return member };
        member.applied = addon.at("/status/revisions/applied").as_i64().unwrap_or(0);
        member.has_reported = addon.at("/status/observedGeneration") == addon.at("/metadata/generation");
        if member.has_reported {
            member.note = addon.text("/status/reason").into();
            if addon.condition(Condition::STALLED)["status"] == "True" {
                member.state = State::Failed;
            } else if is_as_told(addon)
                && !addon.is_terminating()
                && member.obstacle != Some(SkipReason::Unreachable)
            {
                member.state = State::Done;
            }
        }
        member
    }

    /// The Addon as `revision` wants it. Nothing but its spec and the set's two labels is the set's.
    pub(super) fn addon_at(&self, revision: &Revision) -> Object {
        let mut addon = self.addon.cloned().unwrap_or_else(|| Object::named(&self.address()));
        addon.set(&["metadata", "labels", keys::SET], shorten(self.set.name(), LONGEST_LABEL));
        addon.set(&["metadata", "labels", keys::SET_REVISION], revision.id.as_str());
        addon.set(&["spec"], json!(self.spec_at(revision)));
        addon
    }

    pub(super) fn move_to(&self, revision: &Revision) -> Write {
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
        // With no TargetCluster, an Addon is served by the worker of its own label. The set's is known to run.
        let worker = self.set.label(keys::WORKER_NAME);
        let orphans = addon.text("/spec/deletionPolicy") == "Orphan";
        if orphans != (policy == DeletionPolicy::Orphan) || addon.label(keys::WORKER_NAME) != worker {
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
pub fn is_as_told(addon: &Object) -> bool {
    let ready = addon.condition(Condition::READY);
    let is = |state, reason: Reason| {
        addon.text("/spec/managementState") == state && ready["reason"] == reason.as_str()
    };
    addon.at("/status/observedGeneration") == addon.at("/metadata/generation")
        && (ready["status"] == "True" || is("Removed", Reason::Removed) || is("Unmanaged", Reason::Unmanaged))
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
        assert_eq!(shorten(&set, LONGEST_LABEL).len(), 63);
    }
}
