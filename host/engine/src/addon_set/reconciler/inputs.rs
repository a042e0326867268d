//! Reads what a set's Addons are made from: the clusters, the sources of values, and the plugin's releases.

use davit_api::{API_VERSION, AddonSetSpec, Problem, ValuesSource};

use super::SetReconciler;
use crate::addon_set::error::ReconcileError;
use crate::addon_set::fleet::{self, Fleet};
use crate::addon_set::history::SetHistory;
use crate::addon_set::snapshots::{CurrentSources, Snapshots, source_key};
use crate::addon_set::{latest, references};
use crate::k8s::{Object, Query};
use crate::render::values::{self, ValuesSyntax};
use crate::render::{release, values_snapshot};

impl SetReconciler<'_> {
    /// Watches the namespace's TargetClusters, the set's Addons, and any other Addon with a name that the set
    /// needs.
    pub(super) async fn watch_fleet(
        &self,
        spec: &AddonSetSpec,
    ) -> Result<(Vec<Object>, Vec<Object>), ReconcileError> {
        let hub = self.world.hub();
        let clusters = hub.watch(&Query::all(API_VERSION, "TargetCluster", self.set.namespace())).await?;
        let mut addons = hub.watch(&fleet::addons_of(&self.set)).await?;
        let targets = Fleet::new(&self.set, spec, &clusters, &addons).matching;
        let missing: Vec<_> =
            targets.iter().filter(|target| target.addon.is_none()).map(|target| target.address()).collect();
        for address in &missing {
            addons.extend(hub.watch(&address.into()).await?);
        }
        Ok((clusters, addons))
    }

    /// Updates the latest revision in `history`, and the sources in `fleet`. The inner error is the input's.
    pub(super) async fn read_input(
        &self,
        spec: &AddonSetSpec,
        history: &mut SetHistory,
        fleet: &mut Fleet<'_>,
        snapshots: &mut Snapshots,
    ) -> Result<Result<(), Problem>, ReconcileError> {
        let (releases, fetches) =
            release::load(self.world, &spec.template.spec, latest::versions(spec, history));
        if fetches.is_loading() {
            return Err(ReconcileError::PluginLoading);
        }
        let (syntax, mut shared) = (ValuesSyntax::of(&releases), CurrentSources::new());
        let overriding = spec.overrides.iter().flat_map(|entry| &entry.values_from);
        let sources: Vec<_> = overriding.chain(&spec.template.spec.values_from).collect();
        for source in sources.into_iter().filter(|source| !references::has_any(&source.name)) {
            self.read_source(source, syntax, &mut shared, snapshots).await?;
        }
        let addons: Vec<_> = fleet.matching.iter().filter_map(|target| target.live_addon()).collect();
        let input = latest::update(history, spec, &shared, releases, &fetches, &addons);

        // Of the shared sources a cluster has to know only which cannot be read.
        shared.retain(|_, snapshot| snapshot.is_err());
        for target in &mut fleet.matching {
            target.sources.clone_from(&shared);
            for source in target.own_sources(history.revisions.values().map(|revision| &**revision).collect())
            {
                self.read_source(&source, syntax, &mut target.sources, snapshots).await?;
            }
        }
        Ok(input)
    }

    /// Adds `source` to `known`, unless it is there.
    async fn read_source(
        &self,
        source: &ValuesSource,
        syntax: ValuesSyntax,
        known: &mut CurrentSources,
        snapshots: &mut Snapshots,
    ) -> Result<(), ReconcileError> {
        let (key, namespace) = (source_key(source), self.set.namespace());
        if known.contains_key(&key) {
            return Ok(());
        }
        let holder = self.world.hub().watch(&(&values::source_ref(source, namespace)).into()).await?.pop();
        let snapshot = values::from_source(source, holder.as_ref(), syntax).map(|layer| {
            let id = hex::encode(&self.world.random_seed()[..8]);
            snapshots.add(self.store.with_labels(values_snapshot::pack(self.settings, namespace, &id, layer)))
        });
        known.insert(key, snapshot);
        Ok(())
    }
}
