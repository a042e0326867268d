//! Deletes and orphans objects, always through [`super::target::TargetClient::dispose`].

use davit_api::{Reason, keys};

use super::context::AddonReconciler;
use crate::addon::apply::desired::DesiredObject;
use crate::addon::apply::prune::{self, DeleteDecision, DeletionScope, TierErrors};
use crate::addon::error::{ReconcileError, Result, WorstError};
use crate::addon::machine::Deletion;
use crate::addon::revision::{InventoryEntry, Revision};
use crate::k8s::{Object, ObjectRef};
use crate::ports::ClusterError;

impl AddonReconciler<'_> {
    pub(super) async fn delete(
        &mut self,
        revision: &Revision,
        deletion: &Deletion,
        entries: Vec<InventoryEntry>,
    ) -> Result<()> {
        let refusal = match deletion {
            Deletion::Prune => return self.delete_in_order(revision, entries, DeletionScope::Prune).await,
            Deletion::Withdraw | Deletion::FailedHooks => {
                return self.delete_in_order(revision, entries, DeletionScope::Remove).await;
            }
            Deletion::DeadWebhooks(refusal) => Some(refusal),
            Deletion::Orphan => None,
        };
        let scope = refusal.map_or(DeletionScope::Remove, |_| DeletionScope::Prune);
        let is_due = |live: &Object| refusal.is_none_or(|refusal| prune::failed_to_answer(live, refusal));
        let mut errors = WorstError::default();
        for entry in &entries {
            errors.record(self.dispose_if(revision, entry, scope, is_due).await)?;
        }
        errors.into_result()
    }

    /// Goes in reverse order of applying, and starts on a tier only once the one before it is gone.
    pub(super) async fn delete_in_order(
        &mut self,
        revision: &Revision,
        mut entries: Vec<InventoryEntry>,
        scope: DeletionScope,
    ) -> Result<()> {
        entries.sort_by_key(InventoryEntry::deletion_order);
        let mut errors = TierErrors::default();
        for entry in &entries {
            if errors.holds_up(entry) {
                break;
            }
            errors.record(entry, self.dispose_if(revision, entry, scope, |_| true).await)?;
        }
        errors.into_result()
    }

    async fn dispose_if(
        &mut self,
        revision: &Revision,
        entry: &InventoryEntry,
        scope: DeletionScope,
        is_due: impl Fn(&Object) -> bool,
    ) -> Result<()> {
        if let Some(live) = self.read_any_version(&entry.target).await?.filter(is_due) {
            let decision = self
                .target
                .dispose(&self.machine.deletion_rules(Some(revision), scope), entry, &live)
                .await?;
            self.machine.record_disposal(&live.reference(), decision);
        }
        Ok(())
    }

    /// The version that it was applied through may no longer be served, or need a broken conversion webhook.
    pub(super) async fn read_any_version(&self, target: &ObjectRef) -> Result<Option<Object>> {
        let discovery = self.target.discover().await?;
        if let Some(service) = prune::late_api_service(target, &discovery)
            && self.target.watch_one(&service).await.is_ok_and(|service| service.is_some())
            && !discovery.failing_groups.contains(target.group())
        {
            return Err(ReconcileError::waiting(format!(
                "waiting for the cluster to serve {}",
                target.api_version
            )));
        }
        let mut read = Ok(None);
        for version in prune::versions_to_try(target, &discovery) {
            read = self.target.read(&version).await;
            if !read.as_ref().is_err_and(ReconcileError::is_transient) {
                break;
            }
        }
        read
    }

    /// Runs a `delete` step.
    pub(super) async fn delete_named(&mut self, revision: &Revision, target: &ObjectRef) -> Result<()> {
        let Some(live) = self.target.read(target).await? else { return Ok(()) };
        let entry = revision.entry_for(&live, &self.machine.status);
        let rules = self.machine.deletion_rules(Some(revision), DeletionScope::Step);
        let decision = self.target.dispose(&rules, &entry, &live).await?;
        self.machine.record_disposal(target, decision);
        decision.check_carried_out(target)
    }

    /// Deletes what an earlier run of a chart's hook has left, unless that must stay.
    pub(super) async fn delete_before_hook(
        &self,
        revision: &Revision,
        hook: &Object,
        marker: &str,
    ) -> Result<()> {
        let (target, entry) = (hook.reference(), InventoryEntry::of(hook));
        let rules = self.machine.deletion_rules(Some(revision), DeletionScope::BeforeHook);
        let is_due = |old: &Object| {
            old.annotation(keys::STEP) != Some(marker) && rules.dispose(&entry, old) == DeleteDecision::Delete
        };
        let Some(old) = self.target.read(&target).await?.filter(is_due) else { return Ok(()) };
        if !old.is_terminating() {
            let desired = DesiredObject::new(hook, revision, &self.config.owner, &self.config.spec);
            match self.target.write(desired.dry_run_create()).await? {
                Ok(_) => {}
                // Pods may use the old object, and it might not come back. It is updated in place instead.
                Err(ClusterError::Invalid(_) | ClusterError::Refused(_)) => return Ok(()),
                Err(error) => {
                    return Err(ReconcileError::from_target(Reason::ApplyFailed, "recreate", target, error));
                }
            }
        }
        self.target.dispose(&rules, &entry, &old).await.map(drop)
    }

    /// Deletes `old` so that `desired` can be created, once a dry run has shown that it can.
    pub(super) async fn delete_for_replacement(
        &self,
        revision: &Revision,
        desired: &DesiredObject<'_>,
        old: &Object,
    ) -> Result<()> {
        let target = desired.target();
        if !old.is_terminating() {
            self.target
                .must_write(Reason::ApplyFailed, "recreate", &target, desired.dry_run_create())
                .await?;
        }
        let rules = self.machine.deletion_rules(Some(revision), DeletionScope::Replace);
        self.target
            .dispose(&rules, &InventoryEntry::of(desired.rendered()), old)
            .await?
            .check_carried_out(&target)
    }
}
