//! Which facts about the cluster a render has read. A change to any other cannot change its result.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::ClusterFacts;
use crate::k8s::group_of;

/// These are stored with a revision. A plugin that asks for more counts as having read the whole list.
const MAX_APIS: usize = 256;
const MAX_API_LENGTH: usize = 512;

/// The parts of [`ClusterFacts`] that a render depends on. By default that is all of them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterReads {
    /// Whether it read the labels.
    pub labels: bool,
    /// Whether it read the version of Kubernetes.
    pub kubernetes_version: bool,
    /// Whether it read the whole list of APIs.
    pub all_apis: bool,
    /// The APIs that it asked about, served or not.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    apis: BTreeSet<String>,
    /// The groups whose kinds the host looked up, to check the objects and the lookups.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    groups: BTreeSet<String>,
}

impl Default for ClusterReads {
    fn default() -> Self {
        Self { labels: true, kubernetes_version: true, all_apis: true, ..Self::nothing() }
    }
}

impl ClusterReads {
    /// Where a call starts.
    pub fn nothing() -> Self {
        let (apis, groups) = Default::default();
        Self { labels: false, kubernetes_version: false, all_apis: false, apis, groups }
    }

    /// Records the question whether the cluster serves `api`.
    pub fn add_api(&mut self, api: &str) {
        if self.apis.len() < MAX_APIS && api.len() <= MAX_API_LENGTH {
            self.apis.insert(api.into());
        } else {
            self.all_apis |= !self.apis.contains(api);
        }
    }

    pub(crate) fn add_groups<'a>(&mut self, api_versions: impl IntoIterator<Item = &'a str>) {
        let groups: BTreeSet<_> = api_versions.into_iter().map(group_of).collect();
        // The kinds of the core group never change their scope.
        self.groups.extend(groups.into_iter().filter(|group| !group.is_empty()).map(Into::into));
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.labels |= other.labels;
        self.kubernetes_version |= other.kubernetes_version;
        self.all_apis |= other.all_apis;
        other.apis.iter().for_each(|api| self.add_api(api));
        self.groups.extend(other.groups.iter().cloned());
    }

    pub(crate) fn is_everything(&self) -> bool {
        self.labels && self.kubernetes_version && self.all_apis
    }

    /// `cluster` without what was not read.
    pub(crate) fn of(&self, cluster: &ClusterFacts) -> ClusterFacts {
        let is_read = |api: &&String| self.apis.contains(*api) || self.groups.contains(group_of(api));
        let mut read = ClusterFacts { name: cluster.name.clone(), ..ClusterFacts::default() };
        if self.labels {
            read.labels.clone_from(&cluster.labels);
        }
        if self.kubernetes_version {
            read.kubernetes_version.clone_from(&cluster.kubernetes_version);
        }
        read.api_versions = match self.all_apis {
            true => cluster.api_versions.clone(),
            false => Arc::new(cluster.api_versions.iter().filter(is_read).cloned().collect()),
        };
        read
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn serving(apis: &[&str]) -> ClusterFacts {
        let api_versions = Arc::new(apis.iter().map(ToString::to_string).collect());
        ClusterFacts { api_versions, ..ClusterFacts::default() }
    }

    #[test]
    fn only_an_api_that_was_asked_about_or_is_of_a_used_group_makes_a_difference() {
        let mut reads = ClusterReads::nothing();
        reads.add_api("asked.example/v1/A");
        reads.add_groups(["v1", "used.example/v1"]);
        let matters = |api| reads.of(&serving(&[api])) != reads.of(&serving(&[]));
        let apis =
            ["asked.example/v1/A", "used.example/v2/B", "asked.example/v1/B", "other.example/v1", "v1"];
        assert_eq!(apis.map(matters), [true, true, false, false, false]);
    }

    #[test]
    fn too_many_questions_count_as_a_read_of_the_list() {
        let mut reads = ClusterReads::nothing();
        (0..MAX_APIS).chain(0..MAX_APIS).for_each(|number| reads.add_api(&number.to_string()));
        assert!(!reads.all_apis);
        reads.add_api("one more");
        assert!(reads.all_apis && reads.apis.len() == MAX_APIS);
    }
}
