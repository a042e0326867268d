//! What a reconcile watched, with the results that it saw. Its resource is enqueued when one of them changes.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use davit_engine::k8s::{Discovery, Object, ObjectRef, Query};
use davit_engine::plugin::{Fetch, Plugin};
use davit_engine::ports::ClusterError;

use super::cluster::MemoryCluster;
use super::targets::Targets;

/// What repositories say, by plugin and version.
pub(super) type Fetches = BTreeMap<(String, String), Option<Fetch>>;

#[derive(Default)]
pub(super) struct Watches {
    clusters: Vec<ClusterWatches>,
    /// The digests of each plugin's releases.
    releases: BTreeMap<String, Vec<String>>,
    pub(super) fetches: Fetches,
    connections: Vec<Connection>,
    /// Whether a query gave two results within the reconcile.
    is_outdated: bool,
    /// A read that fails starts no watch, so the host tries again after a backoff.
    pub(super) has_failed_read: bool,
}

struct ClusterWatches {
    cluster: MemoryCluster,
    /// How far the cluster's log of changes has been checked.
    position: usize,
    objects: BTreeMap<Query, Vec<Object>>,
    discovery: Option<Arc<Discovery>>,
}

struct Connection {
    /// The TargetCluster, if there is one.
    target: Option<ObjectRef>,
    cluster: MemoryCluster,
    transitions: u64,
}

impl Watches {
    fn on(&mut self, cluster: &MemoryCluster) -> &mut ClusterWatches {
        let index = self.clusters.iter().position(|it| it.cluster == *cluster).unwrap_or_else(|| {
            let (cluster, position) = (cluster.clone(), cluster.backend().log_end());
            self.clusters.push(ClusterWatches {
                cluster,
                position,
                objects: BTreeMap::new(),
                discovery: None,
            });
            self.clusters.len() - 1
        });
        &mut self.clusters[index]
    }

    pub(super) fn saw_objects(&mut self, cluster: &MemoryCluster, query: &Query, found: &[Object]) {
        self.is_outdated |= match self.on(cluster).objects.entry(query.clone()) {
            Entry::Occupied(seen) => seen.get() != found,
            Entry::Vacant(slot) => {
                slot.insert(found.to_vec());
                false
            }
        };
    }

    pub(super) fn saw_discovery(&mut self, cluster: &MemoryCluster, discovery: &Arc<Discovery>) {
        self.on(cluster).discovery.get_or_insert_with(|| discovery.clone());
    }

    pub(super) fn saw_releases(&mut self, plugin: &str, releases: &[Arc<dyn Plugin>]) {
        let digests = || releases.iter().map(|release| release.digest().into()).collect();
        self.releases.entry(plugin.into()).or_insert_with(digests);
    }

    pub(super) fn saw_connection(&mut self, target: Option<ObjectRef>, cluster: &MemoryCluster) {
        self.connections.push(Connection {
            target,
            cluster: cluster.clone(),
            transitions: cluster.transitions(),
        });
    }

    /// A write to a resource's own status does not enqueue it, so the core cannot rely on a second reconcile.
    ///
    /// Only what such a write changes counts as seen. An edit that came before it still enqueues the resource.
    pub(super) fn saw_own_status(&mut self, cluster: &MemoryCluster, written: &Object) {
        let shows_status = |query: &Query| query.kind == written.kind() && !query.metadata_only;
        let of_kind = self.on(cluster).objects.iter_mut().filter(|(query, _)| shows_status(query));
        for seen in of_kind.flat_map(|(_, seen)| seen).filter(|seen| seen.uid() == written.uid()) {
            seen.set(&["status"], written.at("/status").clone());
            seen.set(&["metadata", "resourceVersion"], written.resource_version());
            if let Some(entries) = written.at("/metadata").get("managedFields") {
                seen.set(&["metadata", "managedFields"], entries.clone());
            }
        }
    }

    /// Whether a plugin's releases, a fetch, or the cluster behind a connection, have changed.
    pub(super) fn has_host_changed(
        &self,
        plugins: &[Arc<dyn Plugin>],
        fetches: &Fetches,
        targets: &Targets,
    ) -> bool {
        let has_other_releases = |(name, seen): (&String, &Vec<String>)| {
            !plugins.iter().filter(|it| it.description().name == *name).map(|it| it.digest()).eq(seen)
        };
        let has_changed = |it: &Connection| {
            *targets.resolve(it.target.as_ref()) != it.cluster || it.cluster.transitions() != it.transitions
        };
        self.releases.iter().any(has_other_releases)
            || self
                .fetches
                .iter()
                .any(|(key, seen)| fetches.get(key).and_then(Option::as_ref) != seen.as_ref())
            || self.connections.iter().any(has_changed)
    }

    /// Whether watched objects or APIs have changed. A cluster that is unreachable sends no watch events.
    pub(super) async fn has_cluster_changed(&mut self) -> Result<bool, ClusterError> {
        for watches in self.clusters.iter_mut().filter(|it| it.cluster.is_reachable()) {
            self.is_outdated = self.is_outdated || watches.has_changed().await?;
        }
        Ok(self.is_outdated)
    }
}

impl ClusterWatches {
    async fn has_changed(&mut self) -> Result<bool, ClusterError> {
        if let Some(seen) = &self.discovery
            && *seen != self.cluster.discover_as_host().await?
        {
            return Ok(true);
        }
        let changes = self.cluster.backend().changes_since(&mut self.position);
        if changes.as_ref().is_some_and(Vec::is_empty) {
            return Ok(false);
        }
        let changed = changes.as_deref().map(ChangeSet::of);
        for (query, seen) in &self.objects {
            if changed.as_ref().is_none_or(|changed| changed.may_affect(query))
                && query.project(self.cluster.backend().read(query).await?) != *seen
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The kinds and names of objects that have changed.
struct ChangeSet<'a>(BTreeMap<&'a str, BTreeSet<&'a str>>);

impl<'a> ChangeSet<'a> {
    fn of(changes: &'a [ObjectRef]) -> Self {
        let mut names: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for change in changes {
            names.entry(change.kind.as_str()).or_default().insert(change.name.as_str());
        }
        Self(names)
    }

    fn may_affect(&self, query: &Query) -> bool {
        // A CRD decides whether the objects of its kind are served at all.
        self.0.contains_key("CustomResourceDefinition")
            || self.0.get(query.kind.as_str()).is_some_and(|names| {
                query.name.as_deref().is_none_or(|name| names.contains(name) || names.contains(""))
            })
    }
}
