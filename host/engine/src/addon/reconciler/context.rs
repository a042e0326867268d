//! What the actions of one reconcile share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::target::TargetClient;
use crate::addon::cache::ReconcileCache;
use crate::addon::config::AddonConfig;
use crate::addon::error::{ReconcileError, Result};
use crate::addon::known::KnownObject;
use crate::addon::machine::{Decision, Machine, Outcome};
use crate::addon::revision::Revision;
use crate::k8s::{Object, ObjectRef, Query};
use crate::plugin::ClusterReads;
use crate::ports::{CachedRead, Settings, World};
use crate::render::release;

/// One reconcile of one Addon.
pub(super) struct AddonReconciler<'a> {
    pub(super) world: &'a dyn World,
    pub(super) config: Arc<AddonConfig>,
    pub(super) machine: Machine<'a>,
    /// The Addon, with the finalizers and resource version that the last write to it returned.
    pub(super) addon: Object,
    pub(super) target: TargetClient<'a>,
    /// What the plugin's lookups have found, so that all its calls see the same.
    pub(super) lookups: BTreeMap<Query, Vec<Object>>,
    /// What the renders that this reconcile has made or relied on have read about the cluster.
    pub(super) reads: ClusterReads,
    /// Namespaces that are known to exist.
    pub(super) namespaces: BTreeSet<String>,
    /// Objects that the preflight check found absent, and that have not been written since.
    pub(super) absent: BTreeSet<ObjectRef>,
}

/// One of a revision's objects, as the cache of managed objects has it.
pub(super) struct ObjectRead {
    /// In the manifest.
    pub(super) position: usize,
    pub(super) target: ObjectRef,
    pub(super) read: CachedRead<ReconcileError>,
}

impl<'a> AddonReconciler<'a> {
    pub(super) fn new(
        world: &'a dyn World,
        settings: &Settings,
        addon: Object,
        cache: &'a mut ReconcileCache,
    ) -> Self {
        let mut machine = Machine::new(AddonConfig::new(addon.clone(), settings), cache);
        let (spec, healthy) = (&machine.config.spec, &machine.status.version);
        (machine.releases, machine.fetches) = release::load(world, spec, [spec.version.as_str(), healthy]);
        machine.observing_since = world.observing_since();
        machine.new_lineage = hex::encode(&world.random_seed()[..4]);
        let config = machine.config.clone();
        Self {
            world,
            target: TargetClient::new(world, config.clone()),
            config,
            machine,
            addon,
            lookups: BTreeMap::new(),
            reads: ClusterReads::nothing(),
            namespaces: BTreeSet::new(),
            absent: BTreeSet::new(),
        }
    }

    /// Asks the machine for the next action, and logs it.
    pub(super) fn decide(&mut self, outcome: Outcome) -> Decision {
        let decision = self.machine.next(outcome, self.world.now());
        // The applied revision's release judges its health, even while the spec names another version.
        let Machine { revision, fetches, releases, .. } = &mut self.machine;
        if let Some(applied) = revision {
            fetches.add(self.world, &self.config.spec, &applied.render.context.version, releases);
        }
        tracing::debug!(addon = %self.addon.reference(), action = %decision.action, because = decision.why);
        decision
    }

    /// Reads and watches the objects of `revision` at `positions`. One is `Unchanged` if the findings about it
    /// `suffice`, and still hold.
    pub(super) async fn read_objects(
        &mut self,
        revision: &Revision,
        positions: impl Iterator<Item = usize>,
        suffice: impl Fn(&KnownObject) -> bool,
    ) -> Result<Vec<ObjectRead>> {
        let (objects, known) = (&revision.render.manifest.objects, self.machine.known_objects(revision));
        let (positions, targets): (Vec<_>, Vec<_>) = positions
            .filter_map(|at| Some((at, (objects.get(at)?.reference(), known.version_if(at, &suffice)))))
            .unzip();
        let reads = self.target.changed(&targets).await?;
        let all = positions.into_iter().zip(targets).zip(reads);
        Ok(all.map(|((position, (target, _)), read)| ObjectRead { position, target, read }).collect())
    }

    /// Takes the finalizers and resource version from the result of a write to the Addon.
    pub(super) fn refresh_metadata(&mut self, stored: Option<Object>) {
        for field in ["finalizers", "resourceVersion"] {
            let value = stored.as_ref().map(|stored| stored.at("/metadata")[field].clone());
            self.addon.set(&["metadata", field], value);
        }
    }
}
