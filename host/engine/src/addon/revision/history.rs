//! One Addon's stored revisions.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use davit_api::{Problem, Reason, Revisions};

use super::Revision;
use super::storage::{Checkpoint, PackedRevision, RevisionStore};
use crate::k8s::Object;
use crate::text::join_first;

/// How many of the newest revisions are kept, beside those that the status names.
const KEPT: usize = 5;
/// For how many other clusters the revisions are kept, in case the kubeconfig points at one of them again.
const OTHER_CLUSTERS_KEPT: usize = 2;

/// The revisions in a [`RevisionStore`], as last read.
#[derive(Default)]
pub(crate) struct History {
    /// Boxed, because a map has room for eleven at the least.
    revisions: BTreeMap<i64, Box<PackedRevision>>,
    secrets: Vec<StoredSecret>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct StoredSecret {
    pub(crate) name: String,
    pub(crate) uid: String,
    resource_version: String,
    number: i64,
}

impl History {
    pub(crate) fn add(&mut self, store: &RevisionStore, secrets: &[Object]) {
        // The newer revision is the one that reconciles open from now on.
        self.revisions.values_mut().for_each(|packed| packed.unpacked = Default::default());
        for secret in secrets {
            let Some(number) = store.number_of(secret.name()) else { continue };
            self.secrets.retain(|known| known.name != secret.name());
            self.secrets.push(StoredSecret {
                name: secret.name().into(),
                uid: secret.uid().into(),
                resource_version: secret.resource_version().into(),
                number,
            });
            self.revisions
                .extend(PackedRevision::gather(secret, secrets).map(|packed| (number, Box::new(packed))));
        }
        // Oldest first, and heads before their parts: deleting in this order never leaves half a revision.
        self.secrets.sort_by_key(|secret| (secret.number, secret.name.len()));
    }

    pub(crate) fn forget(&mut self, secret: &StoredSecret) {
        self.secrets.retain(|known| known != secret);
        self.revisions.remove(&secret.number);
    }

    /// The number of the revision that should be in the cluster. Revision 0, the state before an adoption,
    /// never is.
    pub(crate) fn newest(&self) -> Option<i64> {
        self.numbers().next_back().filter(|number| *number > 0)
    }

    /// The newest revision in the history of one cluster. See [`Revision::cluster`].
    pub(crate) fn newest_on(&self, cluster: &str) -> Option<i64> {
        self.numbers_on(cluster).next_back().filter(|number| *number > 0)
    }

    pub(crate) fn numbers_on(&self, cluster: &str) -> impl DoubleEndedIterator<Item = i64> {
        self.revisions.iter().filter(move |(_, packed)| packed.cluster == cluster).map(|(number, _)| *number)
    }

    pub(crate) fn cluster_of(&self, number: i64) -> Option<&str> {
        self.revisions.get(&number).map(|packed| packed.cluster.as_str())
    }

    pub(crate) fn checkpoint(&self, number: i64) -> Checkpoint {
        self.revisions.get(&number).map(|packed| packed.checkpoint.clone()).unwrap_or_default()
    }

    pub(crate) fn set_checkpoint(&mut self, number: i64, checkpoint: Checkpoint) {
        self.revisions.entry(number).and_modify(|packed| packed.checkpoint = checkpoint);
    }

    /// Whether `secrets` are the very ones that this history was read from, unchanged.
    pub(crate) fn is_read_from(&self, store: &RevisionStore, secrets: &[Object]) -> bool {
        let stored = secrets.iter().filter(|secret| store.number_of(secret.name()).is_some());
        let versions: BTreeSet<_> = stored.map(|secret| (secret.uid(), secret.resource_version())).collect();
        versions == self.secrets.iter().map(|secret| (&*secret.uid, &*secret.resource_version)).collect()
    }

    pub(crate) fn numbers(&self) -> impl DoubleEndedIterator<Item = i64> + '_ {
        self.revisions.keys().copied()
    }

    pub(crate) fn has(&self, number: i64) -> bool {
        self.revisions.contains_key(&number)
    }

    pub(crate) fn open(&self, number: i64) -> Result<Revision, Problem> {
        self.open_with(number, PackedRevision::open)
    }

    /// Like [`Self::open`], for a revision that the next reconcile is likely to need too.
    pub(crate) fn open_shared(&self, number: i64) -> Result<Arc<Revision>, Problem> {
        self.open_with(number, PackedRevision::open_shared)
    }

    fn open_with<T>(
        &self,
        number: i64,
        open: fn(&PackedRevision) -> Result<T, String>,
    ) -> Result<T, Problem> {
        let opened = match self.revisions.get(&number) {
            Some(packed) => open(packed),
            None => Err(format!("is not stored; these are: {}", join_first(self.numbers(), ", "))),
        };
        opened.map_err(|cause| Reason::RevisionUnreadable.because(format!("revision {number} {cause}")))
    }

    /// Every Secret, in the order in which to delete them.
    pub(crate) fn secrets(&self) -> Vec<StoredSecret> {
        self.secrets.clone()
    }

    /// Those of [`Self::secrets`] that belong to no other cluster's revision.
    pub(crate) fn secrets_on(&self, cluster: &str) -> Vec<StoredSecret> {
        let is_on_it = |secret: &&StoredSecret| self.cluster_of(secret.number).is_none_or(|it| it == cluster);
        self.secrets.iter().filter(is_on_it).cloned().collect()
    }

    /// The Secrets past the cap, in the order in which to delete them.
    pub(crate) fn expired(&self, named: &Revisions) -> Vec<StoredSecret> {
        let current = named.applied.and_then(|number| self.cluster_of(number)).unwrap_or_default();
        let mut others = Vec::new();
        for packed in self.revisions.values().rev() {
            if packed.cluster != current && !others.contains(&&packed.cluster) {
                others.push(&packed.cluster);
            }
        }
        let on_others = others.into_iter().take(OTHER_CLUSTERS_KEPT).flat_map(|other| self.numbers_on(other));
        let newest = self.numbers_on(current).rev().take(KEPT);
        let kept: Vec<_> = newest.chain(on_others).chain(named.healthy).chain(named.failed).collect();
        self.secrets.iter().filter(|secret| !kept.contains(&secret.number)).cloned().collect()
    }
}
