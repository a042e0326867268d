//! The state of one reconcile of one Addon.

use std::sync::Arc;

use davit_api::{AddonStatus, ManagementState, Problem};
use jiff::Timestamp;
use serde_json::Value;

use super::action::TargetFacts;
use crate::addon::cache::ReconcileCache;
use crate::addon::config::AddonConfig;
use crate::addon::error::{ReconcileError, Result};
use crate::addon::inputs::MissingApis;
use crate::addon::observed::{Marks, ObservedHealth};
use crate::addon::revision::Revision;
use crate::addon::revision::history::History;
use crate::addon::revision::storage::Checkpoint;
use crate::addon::status::Findings;
use crate::plugin::Plugin;
use crate::ports::Event;
use crate::render::release::Fetches;
use crate::status::redact::Redactor;

/// What the reconcile is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Manage,
    Uninstall,
    Orphan,
    /// The target is dealt with, and what is left to remove is on the hub.
    Finalize,
}

pub(crate) struct Machine<'a> {
    pub(crate) config: Arc<AddonConfig>,
    pub(crate) cache: &'a mut ReconcileCache,
    /// The loaded releases of the Addon's plugin.
    pub(crate) releases: Vec<Arc<dyn Plugin>>,
    /// The state of the versions that the Addon needs from repositories.
    pub(crate) fetches: Fetches,
    /// The end of the last period in which the host could not see the hub.
    pub(crate) observing_since: Timestamp,
    /// The lineage of the first revision, should this reconcile make one.
    pub(crate) new_lineage: String,
    pub(crate) now: Timestamp,
    /// Set for `davit diff`, which shows what would happen even to an Addon that is held.
    pub(crate) is_preview: bool,

    /// The status in the API server.
    pub(crate) written: AddonStatus,
    /// The status being worked on. Its phase and conditions are derived from the findings when it is saved.
    pub(crate) status: AddonStatus,
    pub(crate) findings: Findings,
    pub(crate) redactor: Redactor,
    /// Sent once the status that goes with them is written.
    pub(crate) events: Vec<Event>,
    pub(crate) requeue_at: Option<Timestamp>,
    /// Whether the Addon is deleted and its finalizer removed, so that it has no status to write.
    pub(crate) is_gone: bool,

    pub(crate) mode: Mode,
    /// The revision that should be in the cluster.
    pub(crate) revision: Option<Arc<Revision>>,
    pub(super) management: ManagementState,
    pub(super) target: TargetFacts,
    pub(super) marks: Marks,
    /// The timers of the last reconcile. They go on only if this one also sees that the APIs are missing.
    pub(super) missing_apis: MissingApis,
    /// The release that the input has chosen.
    pub(super) plugin: Option<Arc<dyn Plugin>>,
    /// The part of the input's values that comes from Secrets.
    pub(super) from_secrets: Value,
    /// What the stage under way waits for.
    pub(super) awaited: Option<String>,
    /// The health that made the revision succeed in this reconcile.
    pub(super) proven_by: Option<ObservedHealth>,
    /// What to record on the revision of a cluster that no longer answers, with that revision's number.
    pub(super) left_cluster: Option<(i64, Checkpoint)>,
    /// The healthy revision that the last decision took out of the status, because it runs an irreversible step.
    pub(super) forgotten_healthy: Option<i64>,
    pub(super) flags: Flags,
    pub(super) checkpoint_due: bool,
}

/// What has come to light, or has been done, so far.
#[derive(Default)]
pub(super) struct Flags {
    /// The plugin is not loaded yet, so drift is repaired and the status stands still.
    pub(super) only_repairs: bool,
    /// The chosen release is known to render the applied revision.
    pub(super) input_matches: bool,
    /// The input is the one that was rolled back.
    pub(super) input_is_rejected: bool,
    /// The Addon's namespace is being deleted.
    pub(super) is_evicted: bool,
    /// The addon is merely on its way, with no fault to report.
    pub(super) is_routine: bool,
    /// There is nothing to report until the workloads' controllers have seen their specs.
    pub(super) awaits_only_controllers: bool,
    /// The progress could not be saved, so the reconcile ends after its repairs.
    pub(super) has_failed_checkpoint: bool,
    /// The spec is that of neither the applied revision nor the rejected one.
    pub(super) is_spec_edited: bool,
    /// A new revision is due, and only an error that is retried has kept it from being stored. It may undo the
    /// applied one, which therefore runs no stage and prunes nothing.
    pub(super) awaits_candidate: bool,
    pub(super) is_backing_off: bool,
    pub(super) met_transient_error: bool,
    pub(super) met_plugin_timeout: bool,
    /// An object has drifted while nothing may be written.
    pub(super) has_unrepaired_drift: bool,
    /// The marks on the objects have named another cluster's revision.
    pub(super) followed_marks: bool,
    /// A new cluster cannot be adopted with the applied render, so the input is rendered for it.
    pub(super) renders_for_new_cluster: bool,
    pub(super) watched_history: bool,
}

impl<'a> Machine<'a> {
    pub(crate) fn new(config: AddonConfig, cache: &'a mut ReconcileCache) -> Self {
        // An unreadable status is a lost one, which the revisions make up for.
        let written: AddonStatus = config.addon.status();
        let deferred = cache.deferred.take().filter(|deferred| deferred.written == written);
        Self {
            management: config.spec.management_state,
            config: Arc::new(config),
            missing_apis: std::mem::take(&mut cache.missing_apis),
            cache,
            releases: Vec::new(),
            fetches: Fetches::default(),
            observing_since: Timestamp::MIN,
            new_lineage: String::new(),
            now: Timestamp::UNIX_EPOCH,
            status: deferred.map_or_else(|| written.clone(), |deferred| deferred.status),
            written,
            findings: Findings::default(),
            redactor: Redactor::default(),
            events: Vec::new(),
            requeue_at: None,
            is_gone: false,
            is_preview: false,
            mode: Mode::Manage,
            revision: None,
            target: TargetFacts::default(),
            marks: Marks::default(),
            plugin: None,
            from_secrets: Value::Null,
            awaited: None,
            proven_by: None,
            left_cluster: None,
            forgotten_healthy: None,
            flags: Flags::default(),
            checkpoint_due: false,
        }
    }

    pub(crate) fn history(&mut self) -> &mut History {
        self.cache.history.get_or_insert_default()
    }

    /// Opens a stored revision, and learns its secrets.
    pub(super) fn open(&mut self, number: i64) -> Result<Arc<Revision>> {
        let revision = self.history().open_shared(number).map_err(ReconcileError::Terminal)?;
        revision.add_secrets_to(&mut self.redactor);
        Ok(revision)
    }

    pub(super) fn set_revision(&mut self, revision: Option<Arc<Revision>>) {
        if revision.as_ref().zip(self.revision.as_ref()).is_some_and(|(new, old)| Arc::ptr_eq(new, old)) {
            return;
        }
        self.findings.purpose = revision.as_ref().map(|revision| revision.purpose.clone());
        self.findings.has_irreversible_step = revision.as_ref().is_some_and(|it| {
            it.last_irreversible.is_some() || it.steps.iter().any(|step| step.irreversible)
        });
        self.findings.image_warnings = revision.iter().flat_map(|it| it.image_warnings.clone()).collect();
        self.findings.unknown_annotations = revision.iter().flat_map(|it| it.unknown_annotations()).collect();
        self.revision = revision;
    }

    pub(super) fn suspended(&self) -> Option<Problem> {
        self.target.suspended.clone()
    }

    /// Resets the status to that of an Addon that has installed nothing.
    pub(super) fn forget_installation(&mut self) {
        let AddonStatus { handled, kept_objects, cluster_operator, .. } = std::mem::take(&mut self.status);
        self.status = AddonStatus { handled, kept_objects, cluster_operator, ..AddonStatus::default() };
        self.cache.forget_revision();
        self.set_revision(None);
    }

    pub(crate) fn requeue(&mut self, at: impl Into<Option<Timestamp>>) {
        self.requeue_at = self.requeue_at.into_iter().chain(at.into()).min();
    }
}
