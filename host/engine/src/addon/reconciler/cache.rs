//! What a host remembers about one Addon between reconciles.

use std::collections::BTreeMap;

use davit_api::Problem;
use jiff::Timestamp;

use super::planning::InputMatch;
use crate::addon::apply::drift_limit::DriftLimiter;
use crate::addon::revision::history::History;
use crate::k8s::{ObjectRef, Query};
use crate::plugin::HealthReport;

/// Saves requests and plugin calls. Nothing in it is needed: a restarted host rebuilds it.
#[derive(Default)]
pub struct ReconcileCache {
    uid: String,
    pub(super) history: Option<History>,
    /// Only the first load of the history may be a little behind.
    pub(super) has_used_index: bool,
    pub(super) matched: Option<CachedCall<InputMatch>>,
    pub(super) health: Option<CachedCall<HealthReport>>,
    pub(super) drift_limiters: BTreeMap<ObjectRef, DriftLimiter>,
    /// See [`crate::addon::apply::desired::DesiredObject::tolerated`].
    pub(super) tolerated: BTreeMap<ObjectRef, String>,
    /// Passes in a row that had to back off.
    pub(super) consecutive_errors: i32,
    pub(super) last_saved: Option<Timestamp>,
}

impl ReconcileCache {
    /// Whether the Addon is gone, so that this can be dropped.
    pub fn is_empty(&self) -> bool {
        self.uid.is_empty()
    }

    pub(super) fn reset_unless_for(&mut self, uid: &str) {
        if self.uid != uid {
            *self = Self { uid: uid.into(), ..Self::default() };
        }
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
    pub(super) outcome: Result<T, Problem>,
}
