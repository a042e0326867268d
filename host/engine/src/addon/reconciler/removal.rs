//! Prunes, withdraws a failed install, uninstalls, and lets a deleted Addon go.

use std::time::Duration;

use davit_api::{Activity, DeletionPolicy, ManagementState, Phase, Reason};

use super::health::MAX_LISTED;
use super::target::{self, TargetClient};
use super::{AddonReconciler, ReconcileError};
use crate::addon::apply::prune::{self, DeleteDecision, DeletionRules, DeletionScope};
use crate::addon::revision::{InventoryEntry, Revision};
use crate::addon::{ownership, progress, stages};
use crate::k8s::{Object, ObjectRef};
use crate::ports::{ClusterError, Write};
use crate::time::after;

/// An object that keeps its marks stalls the next Addon of this name, but must not hold up a deletion for ever.
const ORPHAN_TIMEOUT: Duration = Duration::from_secs(30);

impl AddonReconciler<'_> {
    /// Handles an Addon that is being deleted.
    pub(super) async fn finalize(&mut self, state: ManagementState) -> Result<(), ReconcileError> {
        self.findings.ending = Some(Phase::Terminating);
        let addon_crd =
            ObjectRef::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "addons.davit.dev");
        let namespace = |name: &str| ObjectRef::new("v1", "Namespace", "", name);
        if self.is_being_deleted(&addon_crd).await?
            || self.is_being_deleted(&namespace(&self.settings.namespace)).await?
        {
            // Davit itself is being removed. The revisions stay, for a Davit that may come back.
            return self.remove_finalizer().await;
        }
        let is_remote = !self.spec.cluster_name.is_empty();
        // A namespace takes the Addon's credentials with it, in no particular order.
        let is_evicted = self.is_being_deleted(&namespace(&self.owner.namespace)).await?;
        let is_cluster_gone = is_remote && (is_evicted || self.target_cluster().await?.is_none());

        let outcome = match self.current_revision() {
            _ if is_cluster_gone || state == ManagementState::Unmanaged => Ok(()),
            Ok(Some(revision)) if self.spec.deletion_policy == DeletionPolicy::Orphan => {
                self.orphan(&revision).await
            }
            Ok(revision) => self.uninstall(revision.as_ref()).await,
            Err(unreadable) => Err(unreadable),
        };
        let outcome = match outcome {
            Ok(()) if !is_cluster_gone && state != ManagementState::Unmanaged => {
                self.remove_cluster_operator().await
            }
            other => other,
        };
        let is_optional = self.spec.deletion_policy == DeletionPolicy::Orphan;
        let is_refused = self.status.progress.as_ref().is_some_and(|progress| progress.failure.is_some());
        match outcome {
            Ok(()) => {}
            Err(
                ReconcileError::Unreachable(_) | ReconcileError::Terminal(_) | ReconcileError::Transient(_),
            ) if is_optional => {}
            Err(ReconcileError::Waiting(_) | ReconcileError::Terminal(_)) if is_evicted && is_refused => {}
            Err(ReconcileError::Unreachable(cause)) => {
                return Err(ReconcileError::Unreachable(format!(
                    "{cause}; to leave the objects behind, set spec.deletionPolicy to Orphan"
                )));
            }
            Err(error) => return Err(error),
        }
        self.drop_history().await?;
        self.remove_finalizer().await
    }

    async fn is_being_deleted(&self, target: &ObjectRef) -> Result<bool, ReconcileError> {
        Ok(self
            .world
            .hub()
            .read(&target.into())
            .await
            .map_err(ReconcileError::Hub)?
            .iter()
            .any(Object::is_terminating))
    }

    /// Removes the objects and then the revisions. It has finished only if it returns `Ok`.
    pub(super) async fn uninstall(&mut self, revision: Option<&Revision>) -> Result<(), ReconcileError> {
        self.findings.ending = Some(Phase::Terminating);
        if let Some(revision) = revision {
            let client = self.connect_for_removal(revision).await?;
            if progress::activity(&self.status) != Some(Activity::Removing) {
                self.check_no_dependents().await?;
                progress::start(&mut self.status, Activity::Removing);
                if !self.addon.is_terminating() {
                    self.checkpoint().await?;
                }
            }
            let stages = stages::to_remove(revision, &self.status);
            let awaited = self.advance(&client, revision, &stages).await?;
            if progress::stages_done(&self.status) < stages.len() {
                return Err(ReconcileError::Waiting(
                    Reason::Progressing.because(awaited.unwrap_or_default()),
                ));
            }
        }
        self.drop_history().await?;
        self.forget_installation();
        Ok(())
    }

    pub(super) async fn check_no_dependents(&self) -> Result<(), ReconcileError> {
        let dependents = self.world.hub().watch_dependents(&self.addon.reference()).await;
        let graph = self.dependency_graph(dependents.map_err(ReconcileError::Hub)?).await?;
        graph.check_no_dependents(&self.owner.name).map_err(ReconcileError::Waiting)
    }

    /// Takes the marks off, so that another Addon of the plugin can take the objects up.
    async fn orphan(&mut self, revision: &Revision) -> Result<(), ReconcileError> {
        let client = self.connect_for_removal(revision).await?;
        let mut first_error = None;
        for entry in revision.inventory(&self.status) {
            match self
                .dispose(&client, revision, &InventoryEntry { keep: true, ..entry }, DeletionScope::Remove)
                .await
            {
                Ok(()) => {}
                Err(ReconcileError::Hub(error)) => return Err(ReconcileError::Hub(error)),
                Err(ReconcileError::Unreachable(cause)) => {
                    first_error = Some(Reason::ClusterUnreachable.because(cause));
                    break;
                }
                Err(
                    ReconcileError::Waiting(cause)
                    | ReconcileError::Terminal(cause)
                    | ReconcileError::Transient(cause),
                ) => first_error = Some(cause),
            }
        }
        let deleted = self.addon.text("/metadata/deletionTimestamp").parse().unwrap_or_default();
        match first_error {
            Some(problem) if self.world.now() < after(deleted, ORPHAN_TIMEOUT) => {
                self.back_off();
                Err(ReconcileError::Waiting(problem))
            }
            _ => Ok(()),
        }
    }

    async fn connect_for_removal(&mut self, revision: &Revision) -> Result<TargetClient, ReconcileError> {
        let client = self.connect().await?;
        self.recover(&client, Some(revision)).await?;
        match &client.suspended {
            Some(suspended) => Err(ReconcileError::Waiting(suspended.clone())),
            None => Ok(client),
        }
    }

    pub(super) async fn remove_all(
        &mut self,
        client: &TargetClient,
        revision: &Revision,
    ) -> Result<(), ReconcileError> {
        self.sweep(client, revision, revision.inventory(&self.status), DeletionScope::Remove).await
    }

    /// Removes what a failed install created.
    pub(super) async fn withdraw(
        &mut self,
        client: &TargetClient,
        revision: &Revision,
    ) -> Result<(), ReconcileError> {
        self.remove_all(client, revision).await?;
        progress::finish_withdrawing(&mut self.status, self.world.now());
        let fresh_try = progress::resume(&mut self.status, self.world.now());
        self.requeue(fresh_try);
        Ok(())
    }

    /// Removes what earlier revisions left. Trouble here keeps the Addon from Ready, but fails no upgrade.
    pub(super) async fn prune(
        &mut self,
        client: &TargetClient,
        revision: &Revision,
    ) -> Result<(), ReconcileError> {
        // Until the new pods are up, an old one could create its objects again.
        let is_due =
            |entry: &InventoryEntry| !entry.is_created_by_workload() || self.status.progress.is_none();
        let (due, later): (Vec<_>, Vec<_>) = revision.unwanted(&self.status).into_iter().partition(is_due);
        let swept = self.sweep(client, revision, due, DeletionScope::Prune).await;
        if self.tolerate(swept)?.is_some() && later.is_empty() {
            self.status.revisions.pruned = Some(revision.number);
        }
        Ok(())
    }

    /// Prunes ahead of its time an unwanted webhook that gives no answer, and so caused `refusal`.
    /// Otherwise it would block for ever the very revision that removes it.
    pub(super) async fn prune_dead_webhooks(
        &mut self,
        client: &TargetClient,
        revision: &Revision,
        refusal: &str,
    ) -> Result<(), ReconcileError> {
        for entry in revision.unwanted(&self.status).into_iter().filter(InventoryEntry::is_admission_webhook)
        {
            if client.read(&entry.target).await?.is_some_and(|live| prune::failed_to_answer(&live, refusal)) {
                self.dispose(client, revision, &entry, DeletionScope::Prune).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn delete_hooks(
        &mut self,
        client: &TargetClient,
        revision: &Revision,
        hooks: &[&Object],
    ) -> Result<(), ReconcileError> {
        self.sweep(
            client,
            revision,
            hooks.iter().map(|hook| InventoryEntry::of(hook)).collect(),
            DeletionScope::Remove,
        )
        .await
    }

    /// Disposes of `entries` in reverse order of applying, each tier once the one after it is gone.
    async fn sweep(
        &mut self,
        client: &TargetClient,
        revision: &Revision,
        mut entries: Vec<InventoryEntry>,
        scope: DeletionScope,
    ) -> Result<(), ReconcileError> {
        entries.sort_by_key(InventoryEntry::deletion_order);
        for tier in entries.chunk_by(|a, b| a.deletion_order() == b.deletion_order()) {
            let mut first_error = None;
            for entry in tier {
                match self.dispose(client, revision, entry, scope).await {
                    Ok(()) => {}
                    Err(error) if error.is_fatal() => return Err(error),
                    Err(error @ ReconcileError::Waiting(_)) => drop(first_error.get_or_insert(error)),
                    Err(error) => first_error = Some(error),
                }
            }
            first_error.map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    async fn dispose(
        &mut self,
        client: &TargetClient,
        revision: &Revision,
        entry: &InventoryEntry,
        scope: DeletionScope,
    ) -> Result<(), ReconcileError> {
        let mut target = entry.target.clone();
        // The version that it was applied through may no longer be served.
        if let Some((served, _)) = client.discover().await?.any_version(&target.api_version, &target.kind) {
            target.api_version = served.into();
        }
        let Some(live) = client.read(&target).await? else { return Ok(()) };
        let sweep =
            DeletionRules { owner: &self.owner, revision, host_namespace: &self.settings.namespace, scope };
        match sweep.dispose(entry, &live) {
            DeleteDecision::Leave => return Ok(()),
            DeleteDecision::Delete if client.delete(&live).await? => return Ok(()),
            DeleteDecision::Delete => return Err(target::awaiting_deletion(&live)),
            DeleteDecision::AlreadyOrphaned => {}
            DeleteDecision::Orphan => {
                let patch = ownership::orphan_patch(&live, &self.spec.plugin);
                match client.cluster.write(Write::MergePatch(target.clone(), patch)).await {
                    Ok(_) => {}
                    Err(ClusterError::NotFound(_)) => return Ok(()),
                    Err(error) => {
                        return Err(target::classify(Reason::DeleteFailed, "let go of", &target, error));
                    }
                }
            }
        }
        let kept = &mut self.status.kept_objects;
        if kept.len() < MAX_LISTED && !kept.contains(&target.to_string()) {
            kept.push(target.to_string());
        }
        Ok(())
    }
}
