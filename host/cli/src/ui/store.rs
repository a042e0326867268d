//! What the watches have seen of the hub.
//!
//! Each object is cut down to its view model as it arrives, so a change costs the same in a fleet of any size.

use std::collections::BTreeMap;
use std::sync::Arc;

use davit_api::AddonPluginStatus;
use davit_engine::k8s::Object;

use crate::view::{AddonRow, ClusterView, FleetView, RolloutRow};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Addon,
    AddonSet,
    TargetCluster,
    AddonPlugin,
    WorkloadRollout,
}

impl Kind {
    pub(super) const ALL: [Self; 5] =
        [Self::Addon, Self::AddonSet, Self::TargetCluster, Self::AddonPlugin, Self::WorkloadRollout];

    pub(super) fn plural(self) -> String {
        format!("{self:?}s").to_lowercase()
    }
}

/// Why the objects of a kind cannot be listed, in the words of the server or the client.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Failure {
    Forbidden(String),
    Unauthorized(String),
    NotInstalled,
    NoAnswer(String),
}

pub(super) enum Update {
    /// A list begins. What was known stays until it has ended, since it may fail halfway.
    ListStarted(Kind),
    Listed(Kind, Object),
    ListEnded(Kind),
    Applied(Kind, Object),
    Deleted(Kind, Object),
    Failed(Kind, Failure),
    /// Why the hub did not answer a probe, if it did not.
    Probed(Option<String>),
}

enum Entry {
    Addon(AddonRow),
    Set(Object),
    Cluster(Arc<ClusterView>),
    Plugin(AddonPluginStatus),
    Rollout(RolloutRow),
}

impl Entry {
    fn of(kind: Kind, object: Object) -> Self {
        match kind {
            Kind::Addon => Self::Addon(AddonRow::of(&object)),
            Kind::AddonSet => Self::Set(object),
            Kind::TargetCluster => Self::Cluster(Arc::new(ClusterView::of(&object))),
            Kind::AddonPlugin => Self::Plugin(object.status()),
            Kind::WorkloadRollout => Self::Rollout(RolloutRow::of(&object)),
        }
    }
}

/// A namespace and a name.
type Key = (String, String);

#[derive(Default)]
pub(super) struct Store {
    entries: BTreeMap<Kind, BTreeMap<Key, Entry>>,
    listing: BTreeMap<Kind, BTreeMap<Key, Entry>>,
    lists: BTreeMap<Kind, Result<(), Failure>>,
    silence: Option<String>,
}

/// The store at one moment. Its lists are sorted by namespace and name.
#[derive(Default)]
pub(super) struct Snapshot {
    pub(super) fleet: FleetView,
    pub(super) clusters: Vec<Arc<ClusterView>>,
    pub(super) plugins: Vec<(String, AddonPluginStatus)>,
    pub(super) rollouts: Vec<RolloutRow>,
    /// How the last list of each kind ended. A kind is absent until its first has.
    pub(super) lists: BTreeMap<Kind, Result<(), Failure>>,
    /// Why the hub did not answer the last probe.
    pub(super) silence: Option<String>,
}

impl Store {
    /// Returns whether the next snapshot may differ from the last.
    pub(super) fn apply(&mut self, update: Update) -> bool {
        let key = |object: &Object| (object.namespace().to_owned(), object.name().to_owned());
        match update {
            Update::ListStarted(kind) => {
                self.listing.remove(&kind);
                return false;
            }
            Update::Listed(kind, object) => {
                self.listing.entry(kind).or_default().insert(key(&object), Entry::of(kind, object));
                return false;
            }
            Update::ListEnded(kind) => {
                self.entries.insert(kind, self.listing.remove(&kind).unwrap_or_default());
                self.lists.insert(kind, Ok(()));
            }
            Update::Applied(kind, object) => {
                self.entries.entry(kind).or_default().insert(key(&object), Entry::of(kind, object));
            }
            Update::Deleted(kind, object) => {
                self.entries.entry(kind).or_default().remove(&key(&object));
            }
            Update::Failed(kind, failure) => {
                if matches!(failure, Failure::Forbidden(_) | Failure::NotInstalled) {
                    self.entries.remove(&kind);
                }
                return self.lists.insert(kind, Err(failure.clone())) != Some(Err(failure));
            }
            Update::Probed(silence) => return std::mem::replace(&mut self.silence, silence) != self.silence,
        }
        true
    }

    pub(super) fn snapshot(&self) -> Snapshot {
        let mut snapshot =
            Snapshot { lists: self.lists.clone(), silence: self.silence.clone(), ..Snapshot::default() };
        let (mut sets, mut addons) = (Vec::new(), Vec::new());
        for ((_, name), entry) in self.entries.values().flatten() {
            match entry {
                Entry::Addon(addon) => addons.push(addon),
                Entry::Set(set) => sets.push(set),
                Entry::Cluster(cluster) => snapshot.clusters.push(cluster.clone()),
                Entry::Plugin(status) => snapshot.plugins.push((name.clone(), status.clone())),
                Entry::Rollout(rollout) => snapshot.rollouts.push(rollout.clone()),
            }
        }
        Snapshot { fleet: FleetView::of(sets, addons), ..snapshot }
    }
}

impl Snapshot {
    pub(super) fn cluster(&self, namespace: &str, name: &str) -> Option<&ClusterView> {
        let found = self.clusters.binary_search_by(|it| (&*it.namespace, &*it.name).cmp(&(namespace, name)));
        self.clusters.get(found.ok()?).map(Arc::as_ref)
    }

    /// Whether an object of this kind that the snapshot lacks is known not to exist.
    pub(super) fn has_all(&self, kind: Kind) -> bool {
        self.lists.get(&kind).is_some_and(Result::is_ok)
    }
}
