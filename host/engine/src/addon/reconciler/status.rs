//! Saves the status, and sends the events that go with it.

use davit_api::{AddonStatus, Reason};
use jiff::Timestamp;

use super::context::AddonReconciler;
use crate::addon::error::{ReconcileError, Result};
use crate::ports::ClusterError;
use crate::status::{self, StatusUpdate};

impl AddonReconciler<'_> {
    /// Saves the progress part-way through a reconcile.
    pub(super) async fn checkpoint(&mut self) -> Result<()> {
        self.record_on_revisions().await?;
        self.save_progress().await
    }

    pub(super) async fn record_on_revisions(&mut self) -> Result<()> {
        while let Some((number, checkpoint)) = self.machine.unsaved_checkpoint() {
            let recorded = self.world.hub().write(self.config.store.record(number, &checkpoint)).await;
            recorded.map_err(|error| {
                let subject = format!("the progress of revision {number} on its Secret");
                ReconcileError::from_hub(Reason::ApplyFailed, "record", subject, error)
            })?;
            self.machine.checkpoint_saved(number, checkpoint);
        }
        Ok(())
    }

    pub(super) async fn save_progress(&mut self) -> Result<()> {
        if self.machine.has_unsaved_progress() {
            self.write_status().await.map_err(ReconcileError::Hub)?;
        }
        Ok(())
    }

    /// Ends the reconcile, and says when the next is due at the latest.
    pub(super) async fn finish(mut self) -> Result<Option<Timestamp>, ClusterError> {
        self.machine.findings.hub_error.take().map_or(Ok(()), Err)?;
        if self.machine.is_gone {
            return Ok(None);
        }
        if !self.machine.defers_status(self.world.status_delay()) {
            self.write_status().await?;
        }
        if self.sync_cluster_operator().await? {
            self.write_status().await?;
        }
        self.machine.reset_error_counts();
        for mut event in std::mem::take(&mut self.machine.events) {
            self.machine.redactor.clean(&mut event.note);
            self.world.emit(&self.addon, event).await;
        }
        Ok(self.machine.requeue_at)
    }

    async fn write_status(&mut self) -> Result<(), ClusterError> {
        self.machine.now = self.world.now();
        let (mut written, new) = (self.machine.written.clone(), self.machine.report());
        let (machine, addon) = (&mut self.machine, &self.addon);
        let events = |old: &AddonStatus, new: &AddonStatus| {
            if new.phase != old.phase || new.reason != old.reason {
                let phase = new.phase.map(tracing::field::display);
                tracing::info!(addon = %addon.reference(), phase, reason = new.reason, "status changed");
            }
            machine.take_events(old, new)
        };
        if let StatusUpdate::Written(stored) =
            status::update(self.world, addon, &mut written, new, events).await?
        {
            self.refresh_metadata(stored);
            (self.machine.written, self.machine.cache.last_saved) = (written, Some(self.world.now()));
        }
        Ok(())
    }
}
