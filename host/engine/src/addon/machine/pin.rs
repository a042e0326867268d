//! Which release a `pluginDigest` stands for once the engine that it covers is gone.

use std::sync::Arc;

use davit_api::{Reason, keys};

use super::action::{Action, Decision};
use super::state::Machine;
use crate::addon::error::{ReconcileError, Result};
use crate::addon::revision::Revision;
use crate::plugin::Plugin;
use crate::render::{bundle_pin, release};

impl Machine<'_> {
    /// Adds a release that stands in for the pinned one if there is such, and goes on to the input.
    pub(super) fn resolve_pin(&mut self) -> Decision {
        let config = self.config.clone();
        let (pin, bound) = (&config.spec.plugin_digest, bundle_pin::bound_bundle(&config.addon));
        // While its version is being fetched, it is too early to say that the pinned release is gone.
        let is_awaited = self.fetches.wait_for(&config.spec.version).is_some()
            && !self.releases.iter().any(|it| release::has_digest(it.as_ref(), pin));
        if pin.is_empty() || is_awaited {
            return self.read_input();
        }
        if let Some(pinned) = self.releases.iter().find(|it| release::has_digest(it.as_ref(), pin)).cloned() {
            return self.bind_pin(pinned.as_ref());
        }
        let mut bundles = self.releases.clone();
        bundles.retain(|it| {
            bundle_pin::has_engine(it.as_ref()) && bound.is_none_or(|bundle| bundle == it.content_digest())
        });
        if bundles.is_empty() {
            return self.read_input();
        }
        let Some(revision) = self.newest_revision_of_pin() else {
            // With no render to compare with, only the binding can say which bundle is meant.
            return match bundles.pop().filter(|_| bound.is_some()) {
                Some(bundle) => self.stand_in(bundle),
                None => self.read_input(),
            };
        };
        let pinned_version = config.spec.plugin_version.trim_start_matches('v');
        bundles.retain(|it| {
            let version = &it.description().plugin_version;
            bound.is_some()
                || *version == revision.render.plugin_version
                || version.to_string() == pinned_version
        });
        for bundle in &bundles {
            match self.cache.reproductions.get(&(pin.clone(), bundle.digest().into())) {
                Some(true) => return self.stand_in(bundle.clone()),
                Some(false) => {}
                None => {
                    return Action::Reproduce(bundle.clone(), revision).because("the pinned engine is gone");
                }
            }
        }
        match bundles.first() {
            // Its set would move it to that engine.
            Some(bundle) if self.is_preview && config.addon.label(keys::SET).is_some() => {
                return self.stand_in(bundle.clone());
            }
            Some(bundle) => self.refuse_engine(bundle.as_ref(), revision.number),
            None => {}
        }
        self.read_input()
    }

    pub(super) fn reproduced(&mut self, release: &dyn Plugin, result: Result<bool>) -> Result<Decision> {
        let is_same = match result {
            Ok(is_same) => is_same,
            Err(ReconcileError::Terminal(_)) => false,
            Err(error) => return self.or_keep_revision(Err(error)),
        };
        let key = (self.config.spec.plugin_digest.clone(), release.digest().into());
        self.cache.reproductions.insert(key, is_same);
        Ok(self.resolve_pin())
    }

    fn newest_revision_of_pin(&mut self) -> Option<Arc<Revision>> {
        let config = self.config.clone();
        let applied = self.revision.clone().filter(|it| it.render.is_by_pinned(&config.spec, &self.status));
        let numbers: Vec<_> = self.history().numbers().rev().filter(|number| *number > 0).collect();
        applied.or_else(|| {
            numbers.into_iter().find_map(|number| {
                self.open(number).ok().filter(|it| it.render.is_by_pinned(&config.spec, &self.status))
            })
        })
    }

    fn stand_in(&mut self, bundle: Arc<dyn Plugin>) -> Decision {
        let stand_in = bundle_pin::stand_in(bundle, &self.config.spec.plugin_digest);
        self.releases.push(stand_in.clone());
        self.findings.plugin_missing = None;
        self.bind_pin(stand_in.as_ref())
    }

    fn bind_pin(&mut self, release: &dyn Plugin) -> Decision {
        let (pin, bundle) = (&self.config.spec.plugin_digest, release.content_digest());
        // A pin of the bundle alone is bound too, and so is a wrapper's, whose parts may have engines. Otherwise,
        // once that release is replaced, the pin would be taken for one whose engine is gone.
        if (!bundle_pin::has_engine(release) && release.description().wrapped_plugins().is_empty())
            || self.is_preview
            || bundle_pin::bound_bundle(&self.config.addon).is_some()
        {
            return self.read_input();
        }
        Action::BindPin(bundle_pin::binding(pin, bundle)).because("the pin must outlast its engine")
    }

    fn refuse_engine(&mut self, bundle: &dyn Plugin, revision: i64) {
        let cause = format!(
            "pluginDigest covers an engine that is no longer loaded, and with the loaded one {} does not render \
             the objects of revision {revision}",
            self.config.spec.plugin
        );
        // A set sees this condition, and moves its clusters to the new engine in batches. A stall would fail them.
        if self.config.addon.label(keys::SET).is_some() {
            self.findings.plugin_missing = Some(Reason::EngineChanged.because(cause));
            return;
        }
        let problem = Reason::EngineChanged.because(format!(
            "{cause}; to accept what it renders, set pluginDigest to {}, and first see that with `davit diff`",
            bundle.content_digest()
        ));
        self.findings.plugin_missing = Some(problem.clone());
        self.note(ReconcileError::Terminal(problem));
    }
}
