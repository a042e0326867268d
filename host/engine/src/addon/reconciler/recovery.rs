//! Squares the status with the stored revisions, after a crash, a restore from backup or a new cluster.

use std::time::Duration;

use davit_api::{Activity, AddonStatus, Problem, Reason};

use super::planning::Draft;
use super::target::TargetClient;
use super::{AddonReconciler, ReconcileError};
use crate::addon::apply::adoption;
use crate::addon::ownership::{Claim, Mark};
use crate::addon::revision::{Purpose, Revision};
use crate::addon::{jobs, progress, stages};
use crate::health::HealthStatus;
use crate::render::manifest::options::deletes_itself;
use crate::time::after;

/// A host that dies in a first install, before any status, is replaced well within this.
const MAX_INTERRUPTION: Duration = Duration::from_mins(10);

impl AddonReconciler<'_> {
    /// Afterwards the status is about `revision`, the newest stored.
    pub(super) async fn recover(
        &mut self,
        client: &TargetClient,
        revision: Option<&Revision>,
    ) -> Result<(), ReconcileError> {
        let applied = self.status.revisions.applied;
        let Some(revision) = revision else {
            if applied.is_some() {
                self.forget_installation();
            }
            return Ok(());
        };
        if applied == Some(revision.number) {
            return Ok(());
        }
        let was_applied = self.was_applied(client, revision).await?;
        if applied.is_some() {
            self.status.handled = revision.requests.clone();
        }
        progress::begin(&mut self.status, revision);
        if was_applied {
            progress::start(&mut self.status, Activity::Confirming);
            for job in revision.render.manifest.objects.iter().filter(|object| deletes_itself(object)) {
                jobs::record(&mut self.status, job, HealthStatus::Progressing);
            }
        }
        Ok(())
    }

    /// On a cluster that was recreated empty, stores the render of `current` as a first install. A repair
    /// would run no hook, keep to no wave and wait for no dependency.
    pub(super) async fn reinstall_if_recreated(
        &mut self,
        client: &TargetClient,
        current: Option<&Revision>,
    ) -> Result<Option<Revision>, ReconcileError> {
        let (uid, known) = (client.cluster.uid(), &self.status.cluster_uid);
        if uid.is_empty() || uid == *known || client.suspended.is_some() {
            return Ok(None);
        }
        // An install in place of a rollback would forget that the spec has failed.
        let may_reinstall = !known.is_empty() && progress::rejected(&self.status).is_none();
        let reinstall = match current {
            // A cluster restored from a backup has a new UID too, and data that a failed install would withdraw.
            Some(current) if may_reinstall && !self.is_any_left(client, current).await? => {
                self.check_dependencies().await?;
                self.status.revisions.healthy = None;
                self.status.jobs.clear();
                let draft =
                    Draft { purpose: Purpose::Install, render: current.render.clone(), steps: Vec::new() };
                Some(self.commit(client, draft, Some(current), current.number + 1).await?)
            }
            _ => None,
        };
        self.status.cluster_uid = uid;
        Ok(reinstall)
    }

    async fn is_any_left(&self, client: &TargetClient, revision: &Revision) -> Result<bool, ReconcileError> {
        for object in &revision.render.manifest.objects {
            if client.read(&object.reference()).await?.is_some_and(|live| self.owner.is_named_by(&live)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Resets the status to that of an Addon that has installed nothing.
    pub(super) fn forget_installation(&mut self) {
        let AddonStatus { handled, kept_objects, cluster_operator, .. } = std::mem::take(&mut self.status);
        self.status = AddonStatus { handled, kept_objects, cluster_operator, ..AddonStatus::default() };
        self.findings.purpose = None;
    }

    /// Tells a revision that ran its course before the status was lost from one that a crash cut short.
    async fn was_applied(&self, client: &TargetClient, revision: &Revision) -> Result<bool, ReconcileError> {
        let (mut any, mut all) = (false, true);
        for object in &revision.render.manifest.objects {
            let live =
                client.read_cached(&object.reference()).await?.filter(|live| self.owner.is_named_by(live));
            any |= live.as_ref().is_some_and(|live| Mark::on(live) == Some(revision.mark()));
            // A namespace may be shared, and so unmarked.
            all &= live.is_some() || deletes_itself(object) || object.is("", "Namespace");
        }
        let saves_first = stages::needs_checkpoint_first(revision, &stages::to_apply(revision));
        // Of the others, only a first install gets under way with no status at all. To take an old one for
        // unfinished would let a failure withdraw an addon that has been running.
        let is_fresh_install = revision.purpose == Purpose::Install
            && self.world.now() < after(revision.created, MAX_INTERRUPTION);
        let is_lost = self.status.revisions.applied.is_none() && (all || !is_fresh_install);
        Ok(any && (saves_first || is_lost))
    }

    /// A restore may bring an Addon back before its revisions, so a stall for one follows the shelf.
    pub(super) async fn await_unknown_revisions(&mut self) -> Result<(), ReconcileError> {
        if self.findings.stalled.as_ref().is_some_and(|stall| stall.reason == Reason::UnknownRevision) {
            let secrets = self.world.hub().watch(&self.store.query()).await.map_err(ReconcileError::Hub)?;
            if secrets.len() > self.history().secrets().len() {
                self.cache.history = None;
                self.load_history().await?;
                self.requeue(self.world.now());
            }
        }
        Ok(())
    }

    /// Finds an object that a revision unknown to this hub has applied, and the highest such mark.
    pub(super) async fn find_unknown_revision(
        &self,
        client: &TargetClient,
        revision: &Revision,
    ) -> Result<Option<(Problem, Mark)>, ReconcileError> {
        let mut found: Option<(Problem, Mark)> = None;
        for object in &revision.render.manifest.objects {
            let live = match client.read_cached(&object.reference()).await {
                Ok(Some(live)) if !revision.may_adopt(&live) => live,
                Err(error) if error.is_fatal() => return Err(error),
                _ => continue,
            };
            let claim = self.owner.claim_on(&live, Some(&revision.mark()));
            if let Claim::UnknownRevision(mark) = &claim
                && found.as_ref().is_none_or(|(_, highest)| mark.number > highest.number)
            {
                found = Some((adoption::conflict(&live, &claim), mark.clone()));
            }
        }
        Ok(found)
    }
}
