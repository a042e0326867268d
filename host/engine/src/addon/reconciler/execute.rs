//! Maps each action to its I/O.

use davit_api::keys;

use super::context::AddonReconciler;
use crate::addon::error::Result;
use crate::addon::machine::{Action, Outcome};

impl AddonReconciler<'_> {
    /// None once the reconcile is to finish.
    pub(super) async fn execute(&mut self, action: Action) -> Option<Outcome> {
        self.try_execute(action).await.unwrap_or_else(|error| Some(Outcome::Failed(error)))
    }

    async fn try_execute(&mut self, action: Action) -> Result<Option<Outcome>> {
        Ok(Some(match action {
            Action::ReadHistory(source) => Outcome::HistoryRead(source, self.read_history(source).await?),
            Action::ReadHub => Outcome::HubRead(self.read_hub().await?),
            Action::Connect => Outcome::Connected(self.target.connect().await?),
            Action::ReadMarks(revision) => {
                let marks = self.read_marks(&revision).await?;
                Outcome::MarksRead(revision, marks)
            }
            Action::Reproduce(release, revision) => {
                let result = self.renders_again(release.as_ref(), &revision.render).await;
                Outcome::Reproduced(release, result)
            }
            Action::ReadInput => Outcome::InputRead(self.read_sources().await),
            Action::Render(request) => Outcome::Rendered(self.render_input(&request).await),
            Action::ReadDependencies(candidate) => {
                Outcome::DependenciesRead(candidate, self.read_dependencies(Vec::new()).await)
            }
            Action::ReadDependents => Outcome::DependentsRead(self.read_dependents().await?),
            Action::PlanUpgrade(candidate, plugin) => {
                let steps = self.plan_upgrade(&candidate.revision, plugin.as_ref()).await;
                Outcome::UpgradePlanned(candidate, steps)
            }
            Action::Preflight(candidate) => {
                let existing = self.preflight(&candidate).await;
                Outcome::Preflighted(candidate, existing)
            }
            Action::ObserveHealth(revision) => Outcome::HealthObserved(self.observe_health(&revision).await?),
            Action::ReadHelmReleases(revision) => {
                Outcome::HelmReleasesRead(self.read_helm_releases(&revision).await)
            }

            Action::RunStage(revision, index) => self.run_stage(&revision, index).await,
            Action::Repair(revision) => Outcome::Repaired(self.repair(&revision).await?),
            Action::Delete(revision, deletion, entries) => {
                let result = self.delete(&revision, &deletion, entries).await;
                Outcome::Deleted(deletion, result)
            }
            Action::DeleteClusterOperator => {
                self.target.connect().await?;
                self.delete_cluster_operator().await?;
                Outcome::ClusterOperatorDeleted
            }

            Action::Store(candidate) => {
                let result = self.store(&candidate).await;
                Outcome::Stored(candidate, result)
            }
            Action::DeleteRevisions(secrets) => {
                Outcome::RevisionsDeleted(self.delete_revisions(secrets).await)
            }
            Action::RecordOrphaning => {
                self.annotate(keys::ORPHAN, "true").await?;
                Outcome::OrphaningRecorded
            }
            Action::SaveKeptValues(secret) => Outcome::KeptValuesSaved(self.save_kept_values(secret).await),
            Action::BindPin(binding) => Outcome::PinBound(self.annotate(keys::BUNDLE, &binding).await),
            Action::AddFinalizer => {
                self.add_finalizer().await?;
                Outcome::FinalizerAdded
            }
            Action::RemoveFinalizer => {
                self.remove_finalizer().await?;
                Outcome::FinalizerRemoved
            }
            Action::Finish => return Ok(None),
        }))
    }
}
