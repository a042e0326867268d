//! What an Addon gets from a host that has started and has not loaded its plugin yet: repairs, and nothing else.
//!
//! The status is left as the last host wrote it. It still says what was last known, and an edit that was made
//! since shows in `observedGeneration`.

use std::sync::Arc;

use davit_api::{Activity, AddonStatus, ManagementState, keys};

use super::action::{Action, Decision};
use super::state::Machine;
use crate::addon::progress;
use crate::addon::revision::Revision;

impl Machine<'_> {
    /// Decides whether this reconcile only repairs. More becomes known as it goes on, so it asks more than once.
    pub(super) fn check_plugin_is_ready(&mut self) {
        self.flags.only_repairs |= self.fetches.is_loading() || self.is_fetching_at_rest();
        self.cache.awaits_plugin |= self.flags.only_repairs;
    }

    /// Whether a settled Addon lacks its own version only because this host is still pulling that.
    fn is_fetching_at_rest(&self) -> bool {
        let (addon, written) = (&self.config.addon, &self.written);
        !self.is_preview
            && !self.cache.has_had_plugin
            && written.progress.is_none()
            && written.observed_generation == addon.generation()
            && !addon.is_terminating()
            && !written.version.is_empty()
            && self.fetches.is_pending(&written.version)
    }

    /// Takes the time that was spent waiting for the plugin off the deadline.
    pub(super) fn discount_wait_for_plugin(&mut self) {
        self.cache.has_had_plugin |= !self.flags.only_repairs;
        if !self.flags.only_repairs && std::mem::take(&mut self.cache.awaits_plugin) {
            self.cache.plugin_ready_since = Some(self.now);
        }
        if let Some(since) = self.cache.plugin_ready_since {
            progress::discount_outage(&mut self.status, &self.config.spec, since);
        }
    }

    /// Goes to the target if the status names a revision that should be there.
    pub(super) fn connect_to_repair(&self) -> Decision {
        match &self.revision {
            Some(revision) if self.may_repair(revision) => {
                Action::Connect.because("drift is repaired while the plugin loads")
            }
            _ => wait(),
        }
    }

    /// Repairs `revision`, unless the objects or the cluster are not the ones that the status is about.
    pub(super) fn only_repair(&mut self, revision: Arc<Revision>, has_unknown_mark: bool) -> Decision {
        if !self.may_repair(&revision)
            || has_unknown_mark
            || self.is_another_cluster()
            || self.suspended().is_some()
        {
            return wait();
        }
        Action::Repair(revision).because("applied objects may have drifted")
    }

    fn may_repair(&self, revision: &Revision) -> bool {
        let addon = &self.config.addon;
        let is_wanted = self.config.spec.management_state == ManagementState::Managed
            && !addon.is_terminating()
            && addon.has_finalizer(keys::FINALIZER);
        let is_on_its_way_out = matches!(
            progress::activity(&self.written),
            Some(Activity::Removing | Activity::Withdrawing | Activity::Withdrawn)
        );
        // With any other status, finding out where things stand comes first, and that ends in a status write.
        is_wanted && !is_on_its_way_out && self.written.revisions.applied == Some(revision.number)
    }

    /// The stored status. Only a Job that a repair has started is added, since it must not run twice.
    pub(super) fn standing_status(&self) -> AddonStatus {
        AddonStatus { jobs: self.status.jobs.clone(), ..self.written.clone() }
    }
}

pub(super) fn wait() -> Decision {
    Action::Finish.because("all else waits until the plugin is loaded")
}
