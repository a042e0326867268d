//! Reads and writes an Addon's revisions and its finalizer, on the hub.

use davit_api::{ManagementState, Reason, keys};

use super::{AddonReconciler, ReconcileError};
use crate::addon::revision::Revision;
use crate::addon::revision::history::{History, StoredSecret};
use crate::ports::{ClusterError, Write};

impl AddonReconciler<'_> {
    pub(super) async fn load_history(&mut self) -> Result<(), ReconcileError> {
        let applied = self.written.revisions.applied;
        // A revision that the index misses shows as a conflict, or by its mark on an object, before harm is
        // done. A removal would not notice, and so asks the server.
        let is_wanted =
            !self.addon.is_terminating() && self.spec.management_state != ManagementState::Removed;
        if !std::mem::replace(&mut self.cache.has_used_index, true) && is_wanted {
            let secrets =
                self.world.hub().read_by_index(&self.store.query()).await.map_err(ReconcileError::Hub)?;
            self.cache.history.insert(History::default()).add(&self.store, &secrets);
        }
        if self.cache.history.as_ref().is_none_or(|history| history.newest() < applied) {
            let secrets = self.world.hub().read(&self.store.query()).await.map_err(ReconcileError::Hub)?;
            self.cache.history.insert(History::default()).add(&self.store, &secrets);
        }
        Ok(())
    }

    pub(super) fn history(&mut self) -> &mut History {
        self.cache.history.get_or_insert_default()
    }

    pub(super) fn open(&mut self, number: i64) -> Result<Revision, ReconcileError> {
        let revision = self.history().open(number).map_err(ReconcileError::Terminal)?;
        self.redactor.add_secrets(revision.written_objects());
        self.redactor.add_secrets(revision.render.context.lookups.iter().flat_map(|answer| &answer.objects));
        revision
            .render
            .kept
            .values()
            .chain(&revision.render.secret_values)
            .for_each(|value| self.redactor.add(value));
        Ok(revision)
    }

    /// The revision that should be in the cluster.
    pub(super) fn current_revision(&mut self) -> Result<Option<Revision>, ReconcileError> {
        let revision = self.history().newest().map(|number| self.open(number)).transpose();
        match &revision {
            Ok(revision) => {
                self.findings.purpose = revision.as_ref().map(|revision| revision.purpose.clone())
            }
            Err(_) => self.findings.ending = self.findings.ending.or(self.written.phase),
        }
        revision
    }

    pub(super) async fn store(&mut self, revision: &Revision) -> Result<(), ReconcileError> {
        let secrets = self.store.pack(revision).map_err(|error| {
            ReconcileError::Terminal(
                Reason::BadResult.because(format!("cannot store revision {}: {error}", revision.number)),
            )
        })?;
        let head = secrets.last().map(|head| head.name().to_owned());
        let mut stored = Vec::new();
        for secret in secrets {
            let target = secret.reference();
            match self.world.hub().write(Write::Create(secret)).await {
                Ok(created) => stored.extend(created),
                // A part is named by its content, so an interrupted try may have left this very one.
                Err(ClusterError::Conflict(_)) if Some(&target.name) != head.as_ref() => {
                    stored
                        .extend(self.world.hub().read(&(&target).into()).await.map_err(ReconcileError::Hub)?);
                }
                Err(error @ (ClusterError::Conflict(_) | ClusterError::Unreachable(_))) => {
                    return Err(ReconcileError::Hub(error));
                }
                Err(error) => {
                    // Even a server error may have stored it.
                    self.cache.history = None;
                    self.load_history().await?;
                    if self.history().has(revision.number) {
                        return Ok(());
                    }
                    let message = format!("cannot store revision {} in {target}: {error}", revision.number);
                    return Err(ReconcileError::Transient(Reason::ApplyFailed.because(message)));
                }
            }
        }
        self.cache.history.get_or_insert_default().add(&self.store, &stored);
        Ok(())
    }

    pub(super) async fn trim_history(&mut self) -> Result<(), ReconcileError> {
        let named = self.status.revisions;
        let expired = self.history().expired(&named);
        self.discard(expired).await
    }

    pub(super) async fn drop_history(&mut self) -> Result<(), ReconcileError> {
        let all = self.history().secrets();
        self.discard(all).await
    }

    async fn discard(&mut self, secrets: Vec<StoredSecret>) -> Result<(), ReconcileError> {
        for secret in secrets {
            let write = Write::Delete { target: self.store.secret(&secret.name), uid: secret.uid.clone() };
            self.world.hub().write(write).await.map_err(ReconcileError::Hub)?;
            self.history().forget(&secret);
        }
        Ok(())
    }

    pub(super) async fn add_finalizer(&mut self) -> Result<(), ReconcileError> {
        if !self.addon.has_finalizer(keys::FINALIZER) {
            let write = Write::add_finalizer(&self.addon, keys::FINALIZER);
            let stored = self.world.hub().write(write).await.map_err(ReconcileError::Hub)?;
            self.refresh_metadata(stored);
        }
        Ok(())
    }

    pub(super) async fn remove_finalizer(&mut self) -> Result<(), ReconcileError> {
        if self.addon.has_finalizer(keys::FINALIZER) {
            let write = Write::remove_finalizer(&self.addon, keys::FINALIZER);
            self.world.hub().write(write).await.map_err(ReconcileError::Hub)?;
            // When the last finalizer goes, the server answers with the object as it was before.
            self.refresh_metadata(None);
        }
        Ok(())
    }
}
