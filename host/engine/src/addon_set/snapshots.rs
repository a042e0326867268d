//! Which copy of a source of values to use. The same content always gets the same snapshot.

use std::collections::{BTreeMap, BTreeSet};

use davit_api::{AddonSpec, Problem, ValuesSource};

use super::history::SetHistory;
use crate::k8s::Object;
use crate::render::values_snapshot;

/// By [`source_key`]: the ID of the snapshot that has the source's content, or why there is none.
pub(super) type CurrentSources = BTreeMap<String, Result<String, Problem>>;

/// Equal for entries of `valuesFrom` that read the same thing to the same place.
pub(super) fn source_key(source: &ValuesSource) -> String {
    let ValuesSource { kind, name, key, target_path, optional, .. } = source;
    let (key, optional) = (key.as_deref().unwrap_or_default(), if *optional { "?" } else { "" });
    format!("{kind:?}/{name}/{key}{optional}/{target_path}")
}

/// A set's snapshots.
pub(super) struct Snapshots {
    ids_by_content: BTreeMap<String, String>,
    /// The Secrets of those that are not stored yet.
    pub(super) unstored: Vec<Object>,
}

impl Snapshots {
    pub(super) fn new(stored: &[Object]) -> Self {
        let entry = |secret| Some((content(secret), values_snapshot::id(secret)?.into()));
        Self { ids_by_content: stored.iter().filter_map(entry).collect(), unstored: Vec::new() }
    }

    /// The ID of a snapshot like `fresh`, which is added if there is none.
    pub(super) fn add(&mut self, fresh: Object) -> String {
        let id = self.ids_by_content.entry(content(&fresh)).or_insert_with(|| {
            let id = values_snapshot::id(&fresh).unwrap_or_default().into();
            self.unstored.push(fresh);
            id
        });
        id.clone()
    }
}

fn content(secret: &Object) -> String {
    secret.text("/data/values").into()
}

/// The snapshots that something names.
pub(super) struct InUse {
    ids: BTreeSet<String>,
    /// An Addon's spec cannot be read, and so may name any.
    is_unknown: bool,
}

impl InUse {
    pub(super) fn new(history: &SetHistory, addons: &[Object], planned: &BTreeSet<String>) -> Self {
        let specs: Vec<_> = addons.iter().map(Object::spec::<AddonSpec>).collect();
        let of_revisions = history.revisions.values().flat_map(|revision| revision.sources());
        let sources = specs.iter().flatten().flat_map(|spec| &spec.values_from).chain(of_revisions);
        // Content that a cluster returns to must get the ID under which it was proved.
        let proven = history.clusters.values().flat_map(|record| record.proven_inputs.values());
        let ids = sources.map(|source| &source.snapshot).chain(planned).chain(proven).cloned().collect();
        Self { ids, is_unknown: specs.iter().any(Result::is_err) }
    }

    /// Whether `secret` is one of them.
    pub(super) fn has(&self, secret: &Object) -> bool {
        values_snapshot::id(secret).is_some_and(|id| self.is_unknown || self.ids.contains(id))
    }
}
