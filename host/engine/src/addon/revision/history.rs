//! One Addon's stored revisions.

use std::collections::BTreeMap;

use davit_api::{Problem, Reason, Revisions};

use super::Revision;
use super::storage::{PackedRevision, RevisionStore};
use crate::k8s::Object;
use crate::text::join_first;

/// How many of the newest revisions are kept, beside those that the status names.
const KEPT: usize = 5;

/// The revisions in a [`RevisionStore`], as last read.
#[derive(Default)]
pub(crate) struct History {
    revisions: BTreeMap<i64, PackedRevision>,
    secrets: Vec<StoredSecret>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct StoredSecret {
    pub(crate) name: String,
    pub(crate) uid: String,
    number: i64,
}

impl History {
    pub(crate) fn add(&mut self, store: &RevisionStore, secrets: &[Object]) {
        for secret in secrets {
            let Some(number) = store.number_of(secret.name()) else { continue };
            self.secrets.retain(|known| known.name != secret.name());
            self.secrets.push(StoredSecret { name: secret.name().into(), uid: secret.uid().into(), number });
            self.revisions.extend(PackedRevision::gather(secret, secrets).map(|packed| (number, packed)));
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

    pub(crate) fn numbers(&self) -> impl DoubleEndedIterator<Item = i64> + '_ {
        self.revisions.keys().copied()
    }

    pub(crate) fn has(&self, number: i64) -> bool {
        self.revisions.contains_key(&number)
    }

    pub(crate) fn open(&self, number: i64) -> Result<Revision, Problem> {
        let opened = match self.revisions.get(&number) {
            Some(packed) => packed.open(),
            None => Err(format!("is not stored; these are: {}", join_first(self.numbers(), ", "))),
        };
        opened.map_err(|cause| Reason::RevisionUnreadable.because(format!("revision {number} {cause}")))
    }

    /// Every Secret, in the order in which to delete them.
    pub(crate) fn secrets(&self) -> Vec<StoredSecret> {
        self.secrets.clone()
    }

    /// The Secrets past the cap, in the order in which to delete them.
    pub(crate) fn expired(&self, named: &Revisions) -> Vec<StoredSecret> {
        let kept: Vec<_> = self.numbers().rev().take(KEPT).chain(named.healthy).chain(named.failed).collect();
        self.secrets.iter().filter(|secret| !kept.contains(&secret.number)).cloned().collect()
    }
}
