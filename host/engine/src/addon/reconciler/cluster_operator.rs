//! Keeps the ClusterOperator that an Addon names equal to its status. Trouble here never fails the Addon.

use davit_api::Reason;

use super::context::AddonReconciler;
use crate::addon::apply::prune::DeletionScope;
use crate::addon::cluster_operator;
use crate::addon::error::{ReconcileError, Result};
use crate::addon::revision::InventoryEntry;
use crate::k8s::Object;
use crate::ports::{ClusterError, Write};

impl AddonReconciler<'_> {
    /// Copies the written status. Returns whether that has changed what the status should say.
    pub(super) async fn sync_cluster_operator(&mut self) -> Result<bool, ClusterError> {
        // The status already says why a cluster is out of reach or not to be written to.
        if !self.machine.syncs_cluster_operator()
            || !self.target.connect().await.is_ok_and(|target| target.suspended.is_none())
        {
            return Ok(false);
        }
        let result = match self.machine.is_cluster_operator_wanted() {
            true => self.write_cluster_operator().await,
            false => self.delete_cluster_operator().await,
        };
        self.machine.cluster_operator_synced(result)
    }

    pub(super) async fn delete_cluster_operator(&self) -> Result<()> {
        let target = cluster_operator::reference(&self.machine.status.cluster_operator);
        let Some(live) = self.target.read(&target).await? else { return Ok(()) };
        let rules = self.machine.deletion_rules(None, DeletionScope::Remove);
        match self.target.dispose(&rules, &InventoryEntry::of(&live), &live).await {
            // Someone else's finalizer on it is no reason to wait.
            Err(ReconcileError::Waiting(problem)) if problem.reason == Reason::Progressing => Ok(()),
            result => result.map(drop),
        }
    }

    async fn write_cluster_operator(&mut self) -> Result<()> {
        let config = self.config.clone();
        let target = cluster_operator::reference(&config.spec.cluster_operator);
        cluster_operator::check_served(&target, &*self.target.discover().await?)
            .map_err(ReconcileError::Waiting)?;
        self.add_finalizer().await?;
        let mut live = self.target.cached(&target).await?.filter(|live| config.owner.is_named_by(live));
        if live.is_none() {
            let existing = self.target.watch_one(&target).await?;
            let claim = cluster_operator::claim(&target.name, existing.as_ref(), &config.owner, &config.spec);
            let write = claim.map_err(ReconcileError::Terminal)?;
            live = self.target.must_write(Reason::ApplyFailed, "write", &target, write).await?;
        }
        let correction = |live: Object| {
            let status = cluster_operator::corrected_status(&live, &self.machine.written)?;
            Some(Write::Status { target: target.clone(), uid: live.uid().into(), status })
        };
        if let Some(write) = live.and_then(correction) {
            self.target.must_write(Reason::ApplyFailed, "write", &target, write).await?;
        }
        Ok(())
    }
}
