//! Which plugins a host that has just started does not know yet.
//!
//! A plugin is loading until every source that may hold a release of it has been loaded or refused once. Before
//! that, a missing release proves nothing, and one that is loaded may be outranked by one that is not.

use std::collections::BTreeSet;
use std::time::{Instant, SystemTime};

use super::source_state::SourceState;
use super::{LoadPlanner, TEXT_DEBOUNCE};
use crate::job::{LoadFingerprint, SourceRole};

/// The plugins that are loading.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Loading {
    /// A source is loading that may turn out to be any plugin.
    All,
    Only(BTreeSet<String>),
}

impl Default for Loading {
    fn default() -> Self {
        Self::Only(BTreeSet::new())
    }
}

impl Loading {
    pub(crate) fn includes(&self, plugin: &str) -> bool {
        match self {
            Self::All => true,
            Self::Only(plugins) => plugins.contains(plugin),
        }
    }
}

/// The time from the first listing until all that it found is loaded or refused.
#[derive(Clone, Copy)]
pub(super) struct Startup {
    began: Instant,
    /// Whether to wait for a file that is still being written.
    waits_for_writers: bool,
    knew_policy: bool,
}

impl LoadPlanner {
    /// Call it after the first listing. It shortens each source's debounce delay by the time for which it has
    /// already been unchanged.
    pub(crate) fn begin_startup(&mut self, now: Instant, wall_clock: SystemTime) {
        for state in self.states.values_mut() {
            let age = wall_clock.duration_since(state.source.stamp.changed).unwrap_or_default();
            state.settles_at = now + state.settles_at.saturating_duration_since(now).saturating_sub(age);
        }
        self.startup = Some(Startup { began: now, waits_for_writers: true, knew_policy: false });
    }

    pub(crate) fn is_starting(&self) -> bool {
        self.startup.is_some()
    }

    /// Call it once every load that is due has been started.
    pub(super) fn advance_startup(&mut self, now: Instant) {
        let knows_policy = self.policy_is_known();
        let Some(startup) = &mut self.startup else { return };
        // No load begins while an edit of the policy settles, so that none is running proves nothing.
        if startup.knew_policy && !knows_policy {
            return;
        }
        startup.knew_policy = knows_policy;
        // A file that never stops changing must not keep the host from starting.
        startup.waits_for_writers = now <= startup.began + 2 * TEXT_DEBOUNCE;
        let waits_for_writers = startup.waits_for_writers;
        let mut files = self.states.values().filter(|state| state.source.pulled.is_none());
        if !files.any(|state| state.loading || (waits_for_writers && now < state.settles_at)) {
            self.startup = None;
        }
    }

    pub(super) fn loading(&self, fingerprint: &LoadFingerprint) -> Loading {
        let mut plugins = self.pulls.loading.clone();
        for state in self.states.values().filter(|state| state.present) {
            let needs_pulled_engine = state.needed_engines().any(|name| self.is_pulling_engine(name));
            let is_unfinished = self.startup.is_some_and(|startup| {
                state.source.pulled.is_none()
                    && (startup.waits_for_writers || state.loading || self.awaits_engine(state))
                    && self.is_unfinished(state, fingerprint)
            });
            if !needs_pulled_engine && !is_unfinished {
                continue;
            }
            match (state.source.plugin(), &state.role) {
                (Some(plugin), _) => plugins.extend([plugin.to_owned()]),
                (None, SourceRole::Engine(name)) => plugins.extend([name.clone()]),
                (None, SourceRole::Bundle(_, names)) if !names.is_empty() => plugins.extend(names.clone()),
                (None, _) => return Loading::All,
            }
        }
        Loading::Only(plugins)
    }

    /// Whether a load of the source is under way or still to come.
    pub(super) fn is_unfinished(&self, state: &SourceState, fingerprint: &LoadFingerprint) -> bool {
        state.loading || state.is_stale(fingerprint) || self.awaits_engine(state)
    }
}
