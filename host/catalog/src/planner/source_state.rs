//! What the planner remembers about one source.

use std::sync::Arc;
use std::time::Instant;

use davit_sandbox::Release;

use crate::bundle::Engines;
use crate::job::{LoadFingerprint, LoadedSource, SourceRole};
use crate::policy::Policy;
use crate::pulled::PulledLayer;
use crate::source::{ChangeStamp, ListedSource, PulledSource};

pub(super) struct SourceState {
    pub(super) source: ListedSource,
    /// False once a listing no longer has it.
    pub(super) present: bool,
    /// When it will have been unchanged, or absent, for long enough to act on that.
    pub(super) settles_at: Instant,
    pub(super) loading: bool,
    /// The inputs of the last load: the source's stamp, and the fingerprint of the context.
    pub(super) last_attempt: Option<(ChangeStamp, Arc<LoadFingerprint>)>,
    pub(super) retry_at: Option<Instant>,
    /// Its role when it was last read successfully.
    pub(super) role: SourceRole,
    /// The result of the last successful load. It is kept when a later load fails.
    pub(super) last_good: Option<LoadedSource>,
    /// Why the last load failed.
    pub(super) refusal: Option<String>,
}

impl SourceState {
    pub(super) fn new(source: ListedSource, settles_at: Instant) -> Self {
        Self {
            source,
            present: true,
            settles_at,
            loading: false,
            last_attempt: None,
            retry_at: None,
            role: SourceRole::Plain,
            last_good: None,
            refusal: None,
        }
    }

    pub(super) fn release(&self) -> Option<(&Release, Option<&Engines>)> {
        match &self.last_good {
            Some(LoadedSource::Release { release, engines, .. }) => Some((release, engines.as_ref())),
            _ => None,
        }
    }

    /// Records a new listing. If the loaded layer is listed with another manifest or signer, the release takes
    /// those at once.
    pub(super) fn relist(&mut self, source: ListedSource) {
        if let (Some(LoadedSource::Release { layer: Some(loaded), .. }), Some(pulled)) =
            (&mut self.last_good, &source.pulled)
            && loaded.digest == pulled.layer.digest
        {
            *loaded = Arc::clone(&pulled.layer);
        }
        (self.source, self.present) = (source, true);
    }

    /// The layer that the release was loaded from. The source may have moved on to one that did not load.
    pub(super) fn loaded_layer(&self) -> Option<&Arc<PulledLayer>> {
        match &self.last_good {
            Some(LoadedSource::Release { layer, .. }) => layer.as_ref(),
            _ => None,
        }
    }

    /// The source, with the layer that the release was loaded from.
    pub(super) fn loaded_source(&self) -> Option<PulledSource> {
        Some(PulledSource { layer: Arc::clone(self.loaded_layer()?), ..self.source.pulled.clone()? })
    }

    /// Why the release may no longer be served, although it has loaded.
    pub(super) fn objection(&self, policy: &Policy) -> Option<String> {
        self.source.pulled.as_ref()?.objection(self.loaded_layer()?, policy)
    }

    /// The engines that it needs, if it is a bundle.
    pub(super) fn needed_engines(&self) -> impl Iterator<Item = &str> {
        let engines = if let SourceRole::Bundle(engines, _) = &self.role { Some(engines) } else { None };
        engines.into_iter().flat_map(Engines::names)
    }

    /// Those of them that were not loaded at the last attempt.
    pub(super) fn missing_engines(&self) -> impl Iterator<Item = &str> {
        self.needed_engines().filter(|name| {
            self.last_attempt.as_ref().is_some_and(|(_, it)| !it.engine_to_digest.contains_key(*name))
        })
    }

    pub(super) fn is_uncompiled_engine(&self, engine: &str) -> bool {
        let was_wanted = self.last_attempt.as_ref().is_some_and(|(_, it)| it.wanted_engines.contains(engine));
        matches!(&self.role, SourceRole::Engine(name) if name == engine)
            && self.present
            && self.last_good.is_none()
            && self.refusal.is_none()
            && (self.loading || !was_wanted)
    }

    pub(super) fn is_read(&self) -> bool {
        !self.loading && self.last_attempt.as_ref().is_some_and(|(stamp, _)| *stamp == self.source.stamp)
    }

    /// Whether an input of the last load has changed, so that the source must be loaded again.
    pub(super) fn is_stale(&self, current: &LoadFingerprint) -> bool {
        let Some((stamp, previous)) = &self.last_attempt else { return true };
        let is_new_policy =
            previous.policy != current.policy || previous.broken_policy != current.broken_policy;
        *stamp != self.source.stamp
            // A new policy may have raised the limit that refused it.
            || (self.refusal.is_some() && is_new_policy)
            || match &self.role {
                SourceRole::Plain => false,
                SourceRole::Engine(name) => {
                    previous.wanted_engines.contains(name) != current.wanted_engines.contains(name)
                }
                SourceRole::Bundle(engines, _) => {
                    engines.names().any(|name| previous.engine_to_digest.get(name) != current.engine_to_digest.get(name))
                }
            }
    }

    /// Whether the source has loaded. An engine that no bundle needs counts too: it has neither a release nor
    /// a refusal.
    pub(super) fn has_loaded(&self) -> bool {
        self.last_good.is_some() || (self.is_read() && self.refusal.is_none())
    }
}
