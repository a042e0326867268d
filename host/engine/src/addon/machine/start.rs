//! The start of a reconcile: whether to manage the Addon, leave it alone, or remove it.

use davit_api::{Activity, Condition, ManagementState, Reason, keys};

use super::action::{Action, Decision, HistorySource};
use super::state::{Machine, Mode};
use crate::addon::error::{ReconcileError, Result};
use crate::addon::progress;
use crate::addon::revision::history::History;
use crate::k8s::Object;
use crate::render::release;

impl Machine<'_> {
    pub(super) fn start(&mut self) -> Result<Decision> {
        let config = self.config.clone();
        if config.addon.is_terminating() && !config.addon.has_finalizer(keys::FINALIZER) {
            self.mode = Mode::Finalize;
            return Ok(Action::RemoveFinalizer.because("the Addon is deleted, and has installed nothing"));
        }
        self.check_plugin_is_ready();
        // The phase stays as it is unless the applied revision can be read.
        self.findings.ending = self.written.phase;
        if let Some(problem) = &config.spec_error {
            return Err(ReconcileError::Terminal(problem.clone()));
        }
        if self.written.observed_generation.is_none() && self.status == self.written {
            // With no status, annotations that ask for something once may have been acted on long ago.
            self.status.handled = config.requests();
        }
        // An edit may have changed the timeout.
        let is_edited = self.written.observed_generation != config.addon.generation();
        if is_edited || self.cache.has_lost_hub {
            progress::reset_deadline(&mut self.status);
        }
        progress::discount_outage(&mut self.status, &config.spec, self.observing_since);
        self.discount_wait_for_plugin();

        // The name is saved before the ClusterOperator is created, so that it is never forgotten.
        if self.status.cluster_operator.is_empty() {
            self.status.cluster_operator.clone_from(&config.spec.cluster_operator);
        }
        let synced = self.written.condition(Condition::CLUSTER_OPERATOR_SYNCED);
        self.findings.cluster_operator_problem = synced.map(Condition::cause);

        // A revision that the index misses shows as a conflict, or by its mark on an object, before harm is
        // done. A removal would not notice, and so asks the server.
        let is_wanted = !config.addon.is_terminating() && self.management != ManagementState::Removed;
        if !std::mem::replace(&mut self.cache.has_used_index, true) && is_wanted {
            return Ok(Action::ReadHistory(HistorySource::Index).because("the revisions are not known yet"));
        }
        self.check_history()
    }

    pub(super) fn history_read(&mut self, source: HistorySource, secrets: Vec<Object>) -> Result<Decision> {
        let config = self.config.clone();
        if source == HistorySource::Watch && self.history().is_read_from(&config.store, &secrets) {
            return Ok(Action::Finish.because("the revisions have not changed"));
        }
        self.cache.history.insert(History::default()).add(&config.store, &secrets);
        self.cache.is_history_in_doubt = false;
        match source {
            HistorySource::Index => self.check_history(),
            HistorySource::Server => self.choose_mode(),
            HistorySource::Watch => {
                self.requeue(self.now);
                Ok(Action::Finish.because("the revisions have changed"))
            }
        }
    }

    fn check_history(&mut self) -> Result<Decision> {
        match &self.cache.history {
            _ if self.cache.is_history_in_doubt => {
                Ok(Action::ReadHistory(HistorySource::Server).because("a failed write may have taken effect"))
            }
            Some(history) if history.newest() >= self.written.revisions.applied => self.choose_mode(),
            _ => Ok(Action::ReadHistory(HistorySource::Server).because("a revision may be missing")),
        }
    }

    fn choose_mode(&mut self) -> Result<Decision> {
        if self.flags.only_repairs && self.config.addon.is_terminating() {
            return Ok(Action::ReadHub.because("the Addon is being deleted, perhaps with --cascade=orphan"));
        }
        if self.flags.only_repairs {
            self.open_current()?;
            return Ok(self.connect_to_repair());
        }
        self.management = self.management_state();
        if self.config.addon.is_terminating() {
            return Ok(Action::ReadHub.because("the Addon is being deleted"));
        }
        self.open_current()?;
        if self.management == ManagementState::Unmanaged {
            progress::reset_deadline(&mut self.status);
            self.findings.unobserved = Some(Reason::Unmanaged.because("managementState is Unmanaged"));
            return Ok(Action::Finish.because("the Addon is Unmanaged"));
        }
        // A removal that has begun is finished, even if the Addon is wanted again. It is then installed again.
        let is_removing = progress::activity(&self.status) == Some(Activity::Removing);
        if self.management == ManagementState::Removed || is_removing {
            return Ok(self.begin_uninstall());
        }
        self.findings.ending = None;
        Ok(Action::Connect.because("the Addon is Managed"))
    }

    /// Whether the stored status is Stalled with this reason.
    pub(super) fn was_stalled_for(&self, reason: Reason) -> bool {
        self.written
            .condition(Condition::STALLED)
            .is_some_and(|it| it.is_true() && it.cause().reason == reason)
    }

    /// Opens the newest revision for the cluster that the status is about.
    pub(super) fn open_current(&mut self) -> Result<()> {
        let revision = self.current_number().map(|number| self.open(number)).transpose()?;
        self.set_revision(revision);
        Ok(())
    }

    fn current_number(&mut self) -> Option<i64> {
        let applied = self.status.revisions.applied;
        let history = self.history();
        let cluster = applied.and_then(|number| history.cluster_of(number));
        cluster.map_or(history.newest(), |cluster| history.newest_on(cluster))
    }

    /// The spec's, unless the plugin must always be managed.
    fn management_state(&mut self) -> ManagementState {
        let config = self.config.clone();
        let spec = &config.spec;
        let installed = Some(self.status.version.as_str()).filter(|version| !version.is_empty());
        let choice = release::choose(&self.releases, &self.fetches, spec, installed);
        self.findings.plugin_missing = choice.as_ref().err().filter(|it| release::is_missing(it)).cloned();
        let state = spec.management_state;
        if state == ManagementState::Managed
            || !choice.map_or_else(|_| self.was_always_managed(), |it| it.plugin.description().always_managed)
        {
            return state;
        }
        let message = format!("{} must always be managed; remove managementState: {state:?}", spec.plugin);
        self.note(ReconcileError::Terminal(Reason::AlwaysManaged.because(message)));
        ManagementState::Managed
    }

    /// What the plugin said when it was last loaded. The status counts too, since a release that renders the
    /// same objects makes no revision, and Davit 0.1.0 did not store the answer.
    fn was_always_managed(&mut self) -> bool {
        if progress::activity(&self.status) == Some(Activity::Removing) {
            return false;
        }
        self.was_stalled_for(Reason::AlwaysManaged)
            || self
                .current_number()
                .is_some_and(|number| self.open(number).is_ok_and(|it| it.render.always_managed))
    }
}
