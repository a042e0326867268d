//! The inventory: every object that may be in the cluster because of an Addon.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use davit_api::keys;
use serde::{Deserialize, Serialize};

use crate::addon::ownership::Owner;
use crate::k8s::{Object, ObjectRef};
use crate::render::manifest::options::ObjectOptions;
use crate::render::manifest::order::{ApplyOrder, Tier};

/// One object of the inventory.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct InventoryEntry {
    pub(crate) target: ObjectRef,
    pub(crate) place: ApplyOrder,
    /// Whether it is orphaned rather than deleted.
    pub(crate) keep: bool,
}

impl InventoryEntry {
    pub(crate) fn of(object: &Object) -> Self {
        Self {
            target: object.reference(),
            place: ApplyOrder::of(object),
            keep: ObjectOptions::of(object).keep,
        }
    }

    pub(crate) fn is_created_by_workload(&self) -> bool {
        self.place.tier == Tier::CreatedByWorkload
    }

    pub(crate) fn is_admission_webhook(&self) -> bool {
        self.target.group() == "admissionregistration.k8s.io"
    }

    /// The reverse of the apply order, except that admission webhooks go first: one without its backend would
    /// block the other deletions.
    pub(crate) fn deletion_order(&self) -> Reverse<(bool, ApplyOrder)> {
        Reverse((self.is_admission_webhook(), self.place))
    }
}

/// An object that existed before the revision, which may adopt it as long as its UID and owner stay the same.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PreexistingObject {
    pub(crate) target: ObjectRef,
    uid: String,
    owner: Option<String>,
    revision: Option<String>,
}

impl PreexistingObject {
    /// Whether it had the marks of an Addon: this one before its revisions were lost, or one that is gone.
    pub(crate) fn had_owner(&self) -> bool {
        self.owner.is_some()
    }

    pub(crate) fn was_owned_by(&self, owner: &Owner) -> bool {
        self.owner == Some(owner.to_string())
    }

    pub(crate) fn of(live: &Object) -> Self {
        let annotation = |key| live.annotation(key).map(str::to_owned);
        Self {
            target: live.reference(),
            uid: live.uid().into(),
            owner: annotation(keys::OWNER),
            revision: annotation(keys::REVISION),
        }
    }
}

/// The `entries` that name none of the `others`, whatever the API version.
pub(super) fn without(mut entries: Vec<InventoryEntry>, others: &[InventoryEntry]) -> Vec<InventoryEntry> {
    let others: BTreeSet<_> = others.iter().map(|entry| entry.target.identity()).collect();
    entries.retain(|entry| !others.contains(&entry.target.identity()));
    entries
}
