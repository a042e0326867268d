//! Keeps the ClusterOperator that an Addon names equal to its status. Trouble here never fails the Addon.

use davit_api::{Condition, Phase, Reason};

use super::target::{self, TargetClient};
use super::{AddonReconciler, ReconcileError};
use crate::addon::apply::adoption;
use crate::addon::cluster_operator;
use crate::addon::ownership::Claim;
use crate::k8s::managed_fields;
use crate::ports::{ClusterError, Write};

impl AddonReconciler<'_> {
    /// Puts the name into the status before the object exists, and carries over the last known trouble.
    pub(super) fn prepare_cluster_operator(&mut self) {
        if self.status.cluster_operator.is_empty() {
            self.status.cluster_operator.clone_from(&self.spec.cluster_operator);
        }
        let known = self.written.condition(Condition::CLUSTER_OPERATOR_SYNCED);
        self.findings.cluster_operator_problem = known.map(Condition::cause);
    }

    /// Mirrors the written status. Returns whether that has changed what the status should say.
    pub(super) async fn sync_cluster_operator(&mut self) -> Result<bool, ClusterError> {
        if self.status.cluster_operator.is_empty() || self.addon.is_terminating() {
            return Ok(false);
        }
        // The status already says why a cluster is out of reach or not to be written to.
        let Some(client) = self.connect().await.ok().filter(|client| client.suspended.is_none()) else {
            return Ok(false);
        };
        let first_error = match self.write_cluster_operator(&client).await {
            Ok(()) => None,
            Err(ReconcileError::Hub(error)) => return Err(error),
            Err(ReconcileError::Waiting(problem) | ReconcileError::Terminal(problem)) => Some(problem),
            Err(ReconcileError::Transient(problem)) => {
                self.back_off();
                Some(problem)
            }
            Err(ReconcileError::Unreachable(_)) => {
                self.back_off();
                return Ok(false);
            }
        };
        let changed = first_error != self.findings.cluster_operator_problem
            || self.status.cluster_operator != self.written.cluster_operator;
        self.findings.cluster_operator_problem = first_error;
        Ok(changed)
    }

    pub(super) async fn remove_cluster_operator(&mut self) -> Result<(), ReconcileError> {
        if self.status.cluster_operator.is_empty() {
            return Ok(());
        }
        let client = self.connect().await?;
        match &client.suspended {
            Some(suspended) => Err(ReconcileError::Waiting(suspended.clone())),
            None => self.delete_cluster_operator(&client).await,
        }
    }

    async fn delete_cluster_operator(&self, client: &TargetClient) -> Result<(), ReconcileError> {
        let live = client.read(&cluster_operator::reference(&self.status.cluster_operator)).await?;
        match live.filter(|live| self.owner.is_named_by(live)) {
            Some(live) => client.delete(&live).await.map(drop),
            None => Ok(()),
        }
    }

    async fn write_cluster_operator(&mut self, client: &TargetClient) -> Result<(), ReconcileError> {
        let name = self.spec.cluster_operator.clone();
        if self.written.phase == Some(Phase::Removed) || self.status.cluster_operator != name {
            self.delete_cluster_operator(client).await?;
            // A new name is recorded first, and mirrored to by the pass that the write brings about.
            self.status.cluster_operator = name;
            return Ok(());
        }
        let target = cluster_operator::reference(&name);
        if client.discover().await?.resource(&target.api_version, &target.kind).is_none() {
            let message = format!("the cluster does not serve {}/{} yet", target.api_version, target.kind);
            return Err(ReconcileError::Waiting(Reason::ApiMissing.because(message)));
        }
        self.add_finalizer().await?;
        let failed = |error| target::classify(Reason::ApplyFailed, "write", &target, error);
        let live = match client.read_cached(&target).await?.filter(|live| self.owner.is_named_by(live)) {
            Some(live) => Some(live),
            None => {
                let mut wanted = cluster_operator::object(&name, &self.owner);
                let write = match client.follow_one(&target).await? {
                    None => Write::Create(wanted),
                    Some(other) => match self.owner.claim_on(&other, None) {
                        Claim::Unmarked if !self.spec.adopt && managed_fields::applied(&other).is_null() => {
                            return Err(ReconcileError::Terminal(adoption::conflict(
                                &other,
                                &Claim::Unmarked,
                            )));
                        }
                        claim @ Claim::Another(_) => {
                            return Err(ReconcileError::Terminal(adoption::conflict(&other, &claim)));
                        }
                        _ => {
                            wanted.set(&["metadata", "uid"], other.uid());
                            Write::Apply(wanted)
                        }
                    },
                };
                client.cluster.write(write).await.map_err(failed)?
            }
        };
        if let Some(live) = live
            && let Some(status) = cluster_operator::corrected_status(&live, &self.written)
        {
            let write = Write::Status { target: target.clone(), uid: live.uid().into(), status };
            client.cluster.write(write).await.map_err(failed)?;
        }
        Ok(())
    }
}
