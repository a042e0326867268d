//! Indexes Addons by their TargetCluster, AddonSet and dependencies, so that finding a few of them does not
//! scan the thousands in a namespace.

use std::collections::{BTreeSet, HashMap};

use davit_api::{API_VERSION, keys};
use davit_engine::k8s::Object;

use super::addon_fields::AddonReferences;
use crate::client::ObjectKey;

/// An object that an Addon refers to, in its own namespace.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum AddonIndexKey {
    Cluster(ObjectKey),
    Set(ObjectKey),
    Dependency(ObjectKey),
}

impl AddonIndexKey {
    /// Empty unless the object is an Addon.
    pub(crate) fn all_of(addon: &Object) -> Vec<Self> {
        if addon.kind() != "Addon" || addon.api_version() != API_VERSION {
            return Vec::new();
        }
        let key = |name: &str| ObjectKey::new(addon.namespace(), name);
        let references = AddonReferences::of(addon);
        let cluster = Some(references.cluster_name).filter(|name| !name.is_empty());
        (cluster.map(key).map(Self::Cluster).into_iter())
            .chain(addon.label(keys::SET).map(key).map(Self::Set))
            .chain(references.depends_on.into_iter().map(key).map(Self::Dependency))
            .collect()
    }

    pub(crate) fn namespace(&self) -> &str {
        let (Self::Cluster(key) | Self::Set(key) | Self::Dependency(key)) = self;
        &key.namespace
    }
}

#[derive(Default)]
pub(super) struct Indexer {
    addon_to_index_keys: HashMap<ObjectKey, Vec<AddonIndexKey>>,
    index_keys_and_addons: BTreeSet<(AddonIndexKey, ObjectKey)>,
}

impl Indexer {
    /// Returns the index keys that the Addon had before.
    pub(crate) fn replace(&mut self, addon: &ObjectKey, index_keys: &[AddonIndexKey]) -> Vec<AddonIndexKey> {
        let previous = self.addon_to_index_keys.remove(addon).unwrap_or_default();
        for index_key in &previous {
            self.index_keys_and_addons.remove(&(index_key.clone(), addon.clone()));
        }
        if !index_keys.is_empty() {
            self.index_keys_and_addons
                .extend(index_keys.iter().map(|index_key| (index_key.clone(), addon.clone())));
            self.addon_to_index_keys.insert(addon.clone(), index_keys.into());
        }
        previous
    }

    pub(crate) fn addons(&self, index_key: &AddonIndexKey) -> impl Iterator<Item = &ObjectKey> {
        let from_here = self.index_keys_and_addons.range((index_key.clone(), ObjectKey::new("", ""))..);
        from_here.take_while(move |(other, _)| other == index_key).map(|(_, addon)| addon)
    }
}
