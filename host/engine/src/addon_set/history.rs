//! What a set remembers of its revisions and its clusters. It survives a lost status.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::revision::SetRevision;

/// Revisions are named by their IDs. An empty one names none.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct SetHistory {
    /// Each is stored apart.
    #[serde(skip)]
    pub(super) revisions: BTreeMap<String, Arc<SetRevision>>,
    /// The revision that the set's input last resolved to.
    pub(super) latest: String,
    /// The revision that clusters are moved to: the latest, less what was rejected.
    pub(super) target: String,
    /// The last revision whose rollout succeeded.
    pub(super) completed: String,
    /// The revisions that have been the target since then.
    pub(super) tried: BTreeSet<String>,
    pub(super) rejection: Option<Rejection>,
    /// By the name of each TargetCluster that has had an Addon, also if it has left the set.
    pub(super) clusters: BTreeMap<String, ClusterRecord>,
    /// For each pinned digest, the digest of that release without its engine.
    pub(super) bundles: BTreeMap<String, String>,
    /// The values of `davit.dev/retry` and `davit.dev/skip-window` that were last handled.
    pub(super) retry: String,
    pub(super) skip_window: String,
    /// The revision that `davit.dev/skip-window` was meant for, until its rollout has ended.
    pub(super) forced: String,
    /// Set by that annotation too, until clusters have the inputs of their own that were waiting.
    pub(super) forces_own_inputs: bool,
}

/// A change that was rolled back. It is not tried again until it is itself changed.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Rejection {
    pub(super) cause: String,
    /// The [`SetRevision::spec_id`] of the input. All in which that differs from the completed one is rejected.
    pub(super) spec_id: String,
    /// The contents of Secrets that have failed by themselves.
    pub(super) snapshots: BTreeSet<String>,
}

/// What one cluster runs, and what it has proved.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ClusterRecord {
    /// The revision that its Addon was last seen with.
    pub(super) has: String,
    /// Whether a later revision has completed without it. Should `has` be the target again, it has tried nothing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_behind: bool,
    /// The last revision at which its Addon was Ready.
    pub(super) proven: String,
    /// It still counts after the Addon has been put back to the proven revision, or is gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) failure: Option<Failure>,
    /// Its [particulars](super::fleet::ClusterTarget::particulars_in) when it last had a completed revision.
    /// Empty if it never had one, and none if that is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) particulars: Option<String>,
    /// A digest of each of its own inputs when its Addon was last Ready.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) proven_inputs: BTreeMap<String, String>,
    /// Whether its Addon has stalled with those very inputs, so that newer ones are not to blame.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) was_stalled: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Failure {
    pub(super) revision: String,
    /// Those of the cluster in that revision, which depend on its labels.
    pub(super) particulars: String,
    pub(super) message: String,
}

impl SetHistory {
    pub(super) fn find(&self, id: &str) -> Option<&Arc<SetRevision>> {
        self.revisions.get(id)
    }

    pub(super) fn latest(&self) -> Option<&Arc<SetRevision>> {
        self.find(&self.latest)
    }

    pub(super) fn target(&self) -> Option<&Arc<SetRevision>> {
        self.find(&self.target)
    }

    pub(super) fn completed(&self) -> Option<&Arc<SetRevision>> {
        self.find(&self.completed)
    }

    pub(super) fn is_target_completed(&self) -> bool {
        self.target == self.completed
    }

    /// Returns its ID.
    pub(super) fn add(&mut self, revision: Arc<SetRevision>) -> String {
        self.revisions.entry(revision.id.clone()).or_insert(revision).id.clone()
    }

    pub(super) fn set_latest(&mut self, revision: Arc<SetRevision>) {
        // A source that the rejected edit has brought in is a part of that edit.
        let is_corrected = self.latest().zip(self.completed()).is_some_and(|(latest, completed)| {
            let mut added = revision.sources().filter(|source| completed.snapshot_of(source).is_none());
            added.any(|source| revision.snapshot_of(source) != latest.snapshot_of(source))
        });
        self.rejection.take_if(|rejection| is_corrected || rejection.spec_id != revision.spec_id());
        self.latest = self.add(revision);
        self.choose_target();
    }

    /// After a rejection, the target is the completed revision with every Secret that was rotated since.
    pub(super) fn choose_target(&mut self) {
        let remainder = match (&self.rejection, self.latest(), self.completed()) {
            (Some(rejection), Some(latest), Some(completed)) => Some(completed.with_secrets(|source| {
                latest.snapshot_of(source).filter(|snapshot| !rejection.snapshots.contains(snapshot))
            })),
            _ => None,
        };
        self.target = match remainder {
            Some(remainder) => self.add(Arc::new(remainder)),
            None => self.latest.clone(),
        };
        self.rejection.take_if(|_| self.target == self.latest);
        if !self.is_target_completed() {
            self.tried.insert(self.target.clone());
        }
    }

    pub(super) fn complete_target(&mut self) {
        self.completed.clone_from(&self.target);
        self.tried.clear();
        self.clusters.values_mut().for_each(|record| record.is_behind = record.has != self.target);
    }

    /// Gives up the target: first its spec, and if that is the completed one, the Secrets that differ.
    /// `suspects` are the snapshots that the failed clusters read.
    pub(super) fn reject_target(&mut self, cause: String, suspects: &BTreeSet<String>) {
        let (Some(latest), Some(target), Some(completed)) = (self.latest(), self.target(), self.completed())
        else {
            return;
        };
        let mut rejection = self.rejection.clone().unwrap_or_else(|| Rejection {
            cause,
            spec_id: latest.spec_id(),
            snapshots: BTreeSet::new(),
        });
        if target.spec_id() == completed.spec_id() {
            let (suspected, others): (Vec<_>, Vec<_>) =
                new_snapshots(target, completed).partition(|snapshot| suspects.contains(snapshot));
            rejection.snapshots.extend(if suspected.is_empty() { others } else { suspected });
        }
        self.rejection = Some(rejection);
        self.choose_target();
    }

    /// Acts on new values of `davit.dev/retry` and `davit.dev/skip-window`.
    pub(super) fn handle_requests(&mut self, retry: &str, skip_window: &str) {
        if !retry.is_empty() && retry != self.retry {
            (self.retry, self.rejection) = (retry.into(), None);
            self.clusters.values_mut().for_each(|record| record.failure = None);
            self.choose_target();
        }
        if !skip_window.is_empty() && skip_window != self.skip_window {
            (self.skip_window, self.forced) = (skip_window.into(), self.target.clone());
            self.forces_own_inputs = true;
        }
    }

    /// Forgets all of a cluster but a failure, which says something about the revision too.
    pub(super) fn forget_cluster(&mut self, name: &str) {
        let failure = self.clusters.remove(name).and_then(|record| record.failure);
        if failure.as_ref().is_some_and(|failure| self.tried.contains(&failure.revision)) {
            self.clusters.insert(name.into(), ClusterRecord { failure, ..ClusterRecord::default() });
        }
    }

    /// Drops the revisions that neither the set nor a cluster names.
    pub(super) fn trim(&mut self) {
        let mut named = BTreeSet::from([&self.latest, &self.target, &self.completed]);
        for record in self.clusters.values() {
            named.extend([&record.has, &record.proven]);
            named.extend(record.failure.as_ref().map(|failure| &failure.revision));
        }
        self.revisions.retain(|id, _| named.contains(id));
        self.tried.retain(|id| named.contains(id));
        let pins = self.revisions.values().flat_map(|revision| revision.releases());
        let pinned: BTreeSet<_> = pins.map(|(_, pin)| pin.digest).collect();
        self.bundles.retain(|pin, _| pinned.contains(pin));
    }
}

/// The snapshots of `revision` that `earlier` does not have for the same source.
pub(super) fn new_snapshots(revision: &SetRevision, earlier: &SetRevision) -> impl Iterator<Item = String> {
    let is_new = |source: &&davit_api::ValuesSource| {
        !source.snapshot.is_empty() && earlier.snapshot_of(source).as_ref() != Some(&source.snapshot)
    };
    revision.sources().filter(is_new).map(|source| source.snapshot.clone()).collect::<Vec<_>>().into_iter()
}
