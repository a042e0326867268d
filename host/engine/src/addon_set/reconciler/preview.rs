//! What a set would do, for `davit diff`.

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

/// What each cluster would have once `set`, which need not be stored, had rolled out. Nothing is written.
///
/// Each of `edited` stands in for the stored TargetCluster of its name.
pub async fn preview(
    world: &dyn World,
    settings: &Settings,
    set: Object,
    edited: &[Object],
) -> Result<Vec<(String, ClusterPreview)>, Problem> {
    SetReconciler::new(world, settings, set).preview(edited).await.map_err(|error| match error {
        ReconcileError::Hub(error) => Reason::ReadFailed.because(error.to_string()),
        ReconcileError::Terminal(problem)
        | ReconcileError::Transient(problem)
        | ReconcileError::TimedOut(problem) => problem,
    })
}

impl SetReconciler<'_> {
    async fn preview(&self, edited: &[Object]) -> Result<Vec<(String, ClusterPreview)>, ReconcileError> {
        let spec = self.spec()?;
        let secrets = self.world.hub().watch(&self.store.query()).await?;
        let mut history = self.store.load(&secrets).map_err(ReconcileError::Terminal)?;
        let (mut clusters, addons) = self.watch_fleet(&spec).await?;
        for cluster in &mut clusters {
            if let Some(edited) = edited.iter().rfind(|edited| edited.reference() == cluster.reference()) {
                cluster.set(&["spec"], edited.at("/spec").clone());
                // Applying a file leaves the labels that others have set.
                for (key, value) in edited.at("/metadata/labels").as_object().into_iter().flatten() {
                    cluster.set(&["metadata", "labels", key], value.clone());
                }
            }
        }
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
        Ok(staying.chain(removals).collect())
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
