//! What a host remembers about one Addon between reconciles.

use std::collections::BTreeMap;

use davit_api::AddonStatus;
use davit_api::Reason;
use jiff::Timestamp;

use super::error::{ReconcileError, Result};
use super::inputs::{InputMatch, MissingApis};
use super::known::KnownObjects;
use super::revision::history::History;
use crate::drift_limit::DriftLimiter;
use crate::k8s::{ObjectRef, Query};
use crate::plugin::{ClusterReads, HealthReport};
use crate::ports::ClusterError;

/// Saves requests and plugin calls. Losing it is safe: a restarted host only waits or asks again.
#[derive(Default)]
pub struct ReconcileCache {
    uid: String,
    pub(super) history: Option<History>,
    /// Only the first load of the history may come from the index, which can be a little behind.
    pub(super) has_used_index: bool,
    /// Whether a write to a revision has failed since the history was read. It may have taken effect even so.
    pub(super) is_history_in_doubt: bool,
    pub(super) matched: Option<CachedCall<InputMatch>>,
    /// What the renders behind `matched` have read about the cluster.
    pub(super) matched_reads: ClusterReads,
    pub(super) health: Option<CachedCall<HealthReport>>,
    /// By a pin and a release's digest: whether that release renders what the pinned one did.
    pub(super) reproductions: BTreeMap<(String, String), bool>,
    pub(super) known: KnownObjects,
    pub(super) missing_apis: MissingApis,
    pub(super) drift_limiters: BTreeMap<ObjectRef, DriftLimiter>,
    /// See [`super::apply::desired::DesiredObject::tolerated`].
    pub(super) tolerated: BTreeMap<ObjectRef, String>,
    /// Reconciles in a row that were requeued with a backoff.
    pub(super) consecutive_errors: i32,
    /// Since when every reconcile has met a transient error.
    pub(super) failing_since: Option<Timestamp>,
    /// Since when a call of the plugin has run out of time in every reconcile.
    pub(super) timing_out_since: Option<Timestamp>,
    /// Whether the last try of a stage ended in a transient error.
    pub(super) stage_failed_transiently: bool,
    /// Whether the last try to delete expired revisions has failed.
    pub(super) has_failed_to_trim: bool,
    /// Whether the last reconcile ended because the hub did not answer.
    pub(super) has_lost_hub: bool,
    /// Whether a reconcile has only repaired, for want of the plugin, and none has had the plugin since.
    pub(super) awaits_plugin: bool,
    /// Whether any reconcile has begun with more to do than repairs.
    pub(super) has_had_plugin: bool,
    /// When the wait for the plugin last ended.
    pub(super) plugin_ready_since: Option<Timestamp>,
    /// When to call the addon's own webhook again, and how the last call failed.
    pub(super) webhook_wait: Option<(Timestamp, String)>,
    pub(super) last_saved: Option<Timestamp>,
    pub(super) deferred: Option<Box<DeferredStatus>>,
    /// When an event last reported that nothing but a message had changed.
    pub(super) last_message_event: Option<Timestamp>,
}

/// A new revision's first status, which the last reconcile has not written yet.
pub(super) struct DeferredStatus {
    /// It holds only for as long as the API server has this.
    pub(super) written: AddonStatus,
    pub(super) status: AddonStatus,
}

impl ReconcileCache {
    /// Whether the Addon is gone, so that this can be dropped.
    pub fn is_empty(&self) -> bool {
        self.uid.is_empty()
    }

    /// Call this after dropping a reconcile before its end. It keeps only the timers and the counts of
    /// errors, since the reconcile may have stopped between a write and its record here.
    pub fn record_abandoned(&mut self) {
        let old = std::mem::take(self);
        *self = Self {
            uid: old.uid,
            awaits_plugin: old.awaits_plugin,
            plugin_ready_since: old.plugin_ready_since,
            webhook_wait: old.webhook_wait,
            missing_apis: old.missing_apis,
            drift_limiters: old.drift_limiters,
            consecutive_errors: old.consecutive_errors,
            failing_since: old.failing_since,
            timing_out_since: old.timing_out_since,
            stage_failed_transiently: old.stage_failed_transiently,
            has_lost_hub: old.has_lost_hub,
            has_had_plugin: old.has_had_plugin,
            ..Self::default()
        };
    }

    /// Forgets everything if it is about an earlier Addon of the same name.
    pub(super) fn reset_unless_for(&mut self, uid: &str) {
        if self.uid != uid {
            *self = Self { uid: uid.into(), ..Self::default() };
        }
    }

    /// Takes in how a reconcile has ended.
    pub(super) fn record_end(&mut self, hub_error: Option<&ClusterError>) {
        self.has_lost_hub = matches!(hub_error, Some(ClusterError::Unreachable(_)));
        if hub_error.is_some() {
            // A write that got no answer may still have stored a revision.
            self.history = None;
        }
    }

    /// Forgets what concerns only the revision that was applied until now.
    pub(super) fn forget_revision(&mut self) {
        self.drift_limiters.clear();
        self.tolerated.clear();
        self.known = KnownObjects::default();
        (self.webhook_wait, self.stage_failed_transiently) = (None, false);
    }
}

/// The outcome of plugin calls, which holds for as long as their input does.
#[derive(Clone)]
pub(super) struct CachedCall<T> {
    /// A digest of the input, lookups aside.
    pub(super) key: String,
    pub(super) queries: Vec<Query>,
    /// A digest of what those queries found.
    pub(super) answers: String,
    /// Set for a call that ran out of time, which may do better later.
    pub(super) expires: Option<Timestamp>,
    pub(super) outcome: Result<T>,
}

impl<T> CachedCall<T> {
    /// None for an outcome that does not follow from the input. A timeout is kept until `next_try`.
    pub(super) fn new(
        key: String,
        answers: String,
        queries: Vec<Query>,
        outcome: Result<T>,
        next_try: Timestamp,
    ) -> Option<Self> {
        let expires = match &outcome {
            Ok(_) | Err(ReconcileError::Terminal(_)) => None,
            Err(ReconcileError::Transient(problem)) if problem.reason == Reason::PluginTimedOut => {
                Some(next_try)
            }
            Err(_) => return None,
        };
        Some(Self { key, queries, answers, expires, outcome })
    }

    pub(super) fn holds_for(&self, key: &str, now: Timestamp) -> bool {
        self.key == key && self.expires.is_none_or(|expires| now < expires)
    }
}
