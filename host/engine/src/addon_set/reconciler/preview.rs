//! What a set would do, for `davit diff` and `davit render`.

use davit_api::{Problem, Reason, RemovalPolicy, keys};

use super::SetReconciler;
use crate::addon_set::desired::Inputs;
use crate::addon_set::error::ReconcileError;
use crate::addon_set::fleet::{ClusterTarget, Fleet};
use crate::addon_set::history::SetHistory;
use crate::addon_set::snapshots::Snapshots;
use crate::k8s::{Object, ObjectRef};
use crate::ports::{Settings, World};
use crate::render::bundle_pin;

/// What a set would do for one cluster.
pub enum ClusterPreview {
    /// It would have this Addon, which has the stored Addon's status and reads its values from the live
    /// sources.
    Addon(Object),
    /// The cluster no longer matches.
    Removal(RemovalPolicy),
    /// This Addon, which is not the set's, has the name that the set needs.
    Conflict(ObjectRef),
    /// The cluster would be skipped, since its values are missing or invalid.
    NoValues(Problem),
}

/// What a set would do.
pub struct SetPreview {
    /// By the name of each cluster.
    pub clusters: Vec<(String, ClusterPreview)>,
    /// Why the input was rolled back, if it was. The rest is then what a retry would do.
    pub rolled_back: Option<String>,
}

/// What each cluster would have once `set`, which need not be stored, had rolled out. Nothing is written.
pub async fn preview(world: &dyn World, settings: &Settings, set: Object) -> Result<SetPreview, Problem> {
    SetReconciler::new(world, settings, set).preview().await.map_err(|error| match error {
        ReconcileError::Hub(error) => Reason::ReadFailed.because(error.to_string()),
        ReconcileError::PluginLoading => Reason::Fetching.because("the plugin is still loading"),
        ReconcileError::Terminal(problem)
        | ReconcileError::Transient(problem)
        | ReconcileError::TimedOut(problem) => problem,
    })
}

impl SetReconciler<'_> {
    async fn preview(&self) -> Result<SetPreview, ReconcileError> {
        let spec = self.spec()?;
        let secrets = self.world.hub().watch(&self.store.query()).await?;
        let mut history = self.store.load(&secrets).map_err(ReconcileError::Terminal)?;
        let (clusters, addons) = self.watch_fleet(&spec).await?;
        let (mut fleet, mut snapshots) =
            (Fleet::new(&self.set, &spec, &clusters, &addons), Snapshots::new(&secrets));
        let input = self.read_input(&spec, &mut history, &mut fleet, &mut snapshots).await?;
        input.map_err(ReconcileError::Terminal)?;
        let staying =
            fleet.matching.iter().filter_map(|it| Some((it.name.into(), preview_cluster(it, &history)?)));
        let removals = fleet.leaving.iter().map(|target| {
            let policy = if target.cluster.is_some() { spec.removal_policy } else { RemovalPolicy::Orphan };
            (target.name.into(), ClusterPreview::Removal(policy))
        });
        let rolled_back = history
            .rejection
            .as_ref()
            .map(|rejection| format!("revision {} was rolled back, as {}", history.latest, rejection.cause));
        Ok(SetPreview { clusters: staying.chain(removals).collect(), rolled_back })
    }
}

fn preview_cluster(target: &ClusterTarget, history: &SetHistory) -> Option<ClusterPreview> {
    let revision = history.latest()?;
    Some(match target.desired(revision, Inputs::Current) {
        _ if target.has_name_conflict => ClusterPreview::Conflict(target.address()),
        Err(problem) => ClusterPreview::NoValues(problem),
        Ok(mut desired) => {
            // A preview stores no snapshots.
            desired.spec.values_from.iter_mut().for_each(|source| source.snapshot.clear());
            let pin = &desired.spec.plugin_digest;
            let binding =
                history.bundles.get(pin).map(|bundle| (keys::BUNDLE, bundle_pin::binding(pin, bundle)));
            ClusterPreview::Addon(target.addon_with(&desired, &revision.id, binding.as_slice()))
        }
    })
}
