//! What earlier reconciles have found out about the applied revision's objects.
//!
//! A finding holds for as long as the object and the [`Basis`] stay the same, so a reconcile decodes and examines
//! only the objects that have changed. It takes about a hundred bytes for each object, whatever its size.

use jiff::Timestamp;

use super::observed::{PlainMark, SettledHealth};
use super::ownership::Mark;
use crate::k8s::{Object, VersionId};

#[derive(Default)]
pub(crate) struct KnownObjects {
    basis: Option<Basis>,
    /// By position in the manifest.
    objects: Vec<Option<KnownObject>>,
}

/// All that the findings depend on, other than the live objects.
#[derive(PartialEq)]
pub(crate) struct Basis {
    pub(crate) revision: (Mark, Timestamp),
    /// Stands for the Addon's spec.
    pub(crate) generation: Option<i64>,
    pub(crate) cluster_uid: String,
    pub(crate) is_pruned: bool,
}

/// The findings about one version of a live object.
pub(crate) struct KnownObject {
    version: VersionId,
    pub(crate) mark: Option<PlainMark>,
    pub(crate) is_up_to_date: bool,
    pub(crate) health: Option<SettledHealth>,
}

impl KnownObjects {
    /// Forgets everything unless it rests on `basis`. The revision has `count` objects.
    pub(crate) fn rebase(&mut self, basis: Basis, count: usize) {
        if self.basis.as_ref() != Some(&basis) {
            *self = Self { basis: Some(basis), objects: (0..count).map(|_| None).collect() };
        }
    }

    pub(crate) fn get(&self, position: usize) -> Option<&KnownObject> {
        self.objects.get(position)?.as_ref()
    }

    /// The version of the object at `position`, if the findings about it satisfy `suffice`.
    pub(crate) fn version_if(
        &self,
        position: usize,
        suffice: impl Fn(&KnownObject) -> bool,
    ) -> Option<VersionId> {
        self.get(position).filter(|known| suffice(known)).map(|known| known.version)
    }

    /// Adds to the findings about `live`, and drops those about any other version of it.
    pub(crate) fn record(&mut self, position: usize, live: &Object, add: impl FnOnce(&mut KnownObject)) {
        let (Some(slot), Some(version)) = (self.objects.get_mut(position), live.version_id()) else { return };
        slot.take_if(|known| known.version != version);
        add(slot.get_or_insert(KnownObject { version, mark: None, is_up_to_date: false, health: None }));
    }
}
