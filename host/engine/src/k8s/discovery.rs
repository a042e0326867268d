//! The results of API discovery: which kinds a cluster serves.

use std::collections::{BTreeMap, BTreeSet};

use super::object::{ObjectRef, group_of};

/// One kind at one API version.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ApiResource {
    /// The name in URLs, such as `deployments`.
    pub plural: String,
    /// False for a cluster-scoped kind.
    pub namespaced: bool,
}

/// A cluster's version and APIs.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Discovery {
    /// Such as `v1.34.3`.
    pub kubernetes_version: String,
    /// By API version, then by kind. A group whose discovery fails keeps its last known contents.
    pub resources: BTreeMap<String, BTreeMap<String, ApiResource>>,
    /// Groups whose discovery fails: a kind missing from one of them may still exist.
    pub failing_groups: BTreeSet<String>,
}

impl Discovery {
    /// The kind at exactly this API version.
    pub fn resource(&self, api_version: &str, kind: &str) -> Option<&ApiResource> {
        self.resources.get(api_version)?.get(kind)
    }

    /// Finds the kind at this API version, or else at any other version of the same group. Also returns the
    /// API version at which it was found.
    pub fn any_version(&self, api_version: &str, kind: &str) -> Option<(&str, &ApiResource)> {
        let exact = self.resources.get_key_value(api_version);
        let siblings = self.resources.iter().filter(|(served, _)| group_of(served) == group_of(api_version));
        exact
            .into_iter()
            .chain(siblings)
            .find_map(|(served, kinds)| Some((served.as_str(), kinds.get(kind)?)))
    }

    /// Lists the kind of `target` as cluster-scoped. The plural stays empty, so no request can be made from it.
    pub(crate) fn assume_cluster_scoped(&mut self, target: &ObjectRef) {
        let resource = ApiResource { plural: String::new(), namespaced: false };
        self.resources.entry(target.api_version.clone()).or_default().insert(target.kind.clone(), resource);
    }

    /// Every API as plugins see it: `apps/v1` and `apps/v1/Deployment`.
    pub fn api_versions(&self) -> BTreeSet<String> {
        let entries = self.resources.iter().flat_map(|(version, kinds)| {
            kinds.keys().map(move |kind| format!("{version}/{kind}")).chain([version.clone()])
        });
        entries.collect()
    }
}
