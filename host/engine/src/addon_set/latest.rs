//! Resolves a set's input to a revision, which pins a release of the plugin for each version.

use std::sync::Arc;

use davit_api::{AddonSetSpec, AddonSpec, AddonStatus, Condition, Problem, Reason, ValuesSource};

use super::history::SetHistory;
use super::references;
use super::revision::{Pin, SetRevision};
use super::snapshots::{CurrentSources, source_key};
use crate::k8s::Object;
use crate::plugin::Plugin;
use crate::render::customize::Customization;
use crate::render::release::Fetches;
use crate::render::{bundle_pin, release};

/// Makes the revision that `spec` stands for the latest. `addons` are the set's.
///
/// An error blocks the rollout of any revision that has not completed one before.
pub(super) fn update(
    history: &mut SetHistory,
    spec: &AddonSetSpec,
    sources: &CurrentSources,
    mut releases: Vec<Arc<dyn Plugin>>,
    fetches: &Fetches,
    addons: &[&Object],
) -> Result<(), Problem> {
    learn_bundles(history, &releases, addons);
    references::check(spec)?;
    Customization::of(&spec.template.spec).check("spec.template.spec")?;
    for (index, entry) in spec.overrides.iter().enumerate() {
        Customization::of_override(entry).check(&format!("spec.overrides[{index}]"))?;
    }
    let spec = &with_snapshots(spec.clone(), sources, history)?;
    let own_pin = &spec.template.spec.plugin_digest;
    let bound =
        releases.iter().find(|it| history.bundles.get(own_pin).is_some_and(|b| b == it.content_digest()));
    releases.extend(bound.cloned().map(|bundle| bundle_pin::stand_in(bundle, own_pin)));

    if let Some(revision) = (Resolver { history, spec, releases: &releases, fetches, addons }).resolve()? {
        history.set_latest(revision);
        learn_bundles(history, &releases, addons);
    }
    match addons.iter().find_map(|addon| refusal_of_engine(addon, own_pin)) {
        Some(cause) => Err(Reason::EngineChanged
            .because(format!("{cause}; to move to the loaded engine in batches, remove pluginDigest"))),
        None => Ok(()),
    }
}

/// The versions that the spec names, and those that a cluster has or may return to.
pub(super) fn versions<'a>(spec: &'a AddonSetSpec, history: &'a SetHistory) -> impl Iterator<Item = &'a str> {
    let overriding = spec.overrides.iter().map(|entry| entry.version.as_str());
    let stored = history.revisions.values().flat_map(|revision| revision.releases());
    overriding.chain([spec.template.spec.version.as_str()]).chain(stored.map(|(version, _)| version))
}

/// A source of an override that cannot be read keeps its last snapshot, and holds up only its clusters.
fn with_snapshots(
    mut spec: AddonSetSpec,
    sources: &CurrentSources,
    history: &SetHistory,
) -> Result<AddonSetSpec, Problem> {
    let current =
        |source: &ValuesSource| sources.get(&source_key(source)).cloned().unwrap_or(Ok(String::new()));
    for source in &mut spec.template.spec.values_from {
        source.snapshot = current(source)?;
    }
    for source in spec.overrides.iter_mut().flat_map(|entry| &mut entry.values_from) {
        let last = || history.latest()?.snapshot_of(source);
        source.snapshot = current(source).ok().or_else(last).unwrap_or_default();
    }
    Ok(spec)
}

/// Davit 0.1.0 did not record what a pin stands for. If its engine is gone, the Addons find that out.
fn learn_bundles(history: &mut SetHistory, releases: &[Arc<dyn Plugin>], addons: &[&Object]) {
    for (_, Pin { digest, .. }) in history.revisions.values().flat_map(|revision| revision.releases()) {
        let loaded = releases.iter().find(|it| it.digest() == digest).map(|it| it.content_digest());
        let mut pinning = addons.iter().filter(|addon| addon.text("/spec/pluginDigest") == digest);
        if let Some(bundle) = loaded.or_else(|| pinning.find_map(|addon| bundle_pin::bound_bundle(addon))) {
            history.bundles.entry(digest).or_insert_with(|| bundle.into());
        }
    }
    // No Addon is left to bind the pin of a release that was rolled back. Taking the loaded one of that
    // version for another would try it again.
    let pin = |revision: &Arc<SetRevision>| revision.template.plugin_digest.clone();
    if let Some(rejected) = history.rejection.as_ref().and(history.latest()).cloned()
        && history.completed().map(pin) != Some(pin(&rejected))
        && let Some(loaded) =
            releases.iter().find(|it| it.description().plugin_version == rejected.plugin_version)
    {
        history.bundles.entry(pin(&rejected)).or_insert_with(|| loaded.content_digest().into());
    }
}

/// Why `addon` cannot go on under `pin` with the engine that is loaded.
fn refusal_of_engine(addon: &Object, pin: &str) -> Option<String> {
    if addon.text("/spec/pluginDigest") != pin {
        return None;
    }
    let status: AddonStatus = addon.status();
    let problem = status.condition(Condition::PLUGIN_LOADED)?.cause();
    (problem.reason == Reason::EngineChanged && status.observed_generation == addon.generation())
        .then_some(problem.message)
}

struct Resolver<'a> {
    history: &'a SetHistory,
    spec: &'a AddonSetSpec,
    releases: &'a [Arc<dyn Plugin>],
    fetches: &'a Fetches,
    addons: &'a [&'a Object],
}

impl Resolver<'_> {
    /// None if the latest revision stays.
    fn resolve(&self) -> Result<Option<Arc<SetRevision>>, Problem> {
        let (history, template) = (self.history, &self.spec.template.spec);
        let installed = history.completed().map(|completed| completed.template.version.as_str());
        let completed = history.completed().filter(|it| self.asks_for(it)).cloned();
        match release::choose(self.releases, self.fetches, template, installed) {
            Ok(choice) => {
                let pin = self.pin(choice.plugin.as_ref());
                // Removing a plugin file must change no cluster, even if an older release is still loaded.
                let newer = completed.filter(|it| it.pin().would_be_downgraded_to(&pin, template));
                let revision = newer.unwrap_or_else(|| Arc::new(self.revision(choice.version, pin)));
                // Without the pin, the override's clusters would stall, and a second revision would follow.
                let versions =
                    revision.overrides.iter().map(|entry| &entry.version).filter(|it| !it.is_empty());
                let mut unpinned = versions.filter(|version| !revision.pins.contains_key(*version));
                unpinned
                    .find_map(|version| {
                        self.fetches.wait_for(version).or_else(|| self.fetches.not_found(version))
                    })
                    .map_or(Ok(Some(revision.clone())), Err)
            }
            Err(problem) if !release::is_missing(&problem) => Err(problem),
            // After a restart, a plugin from a registry is missing for a while. That must not send a rollout
            // back to the completed revision.
            Err(problem) if history.latest().is_some_and(|it| self.asks_for(it)) => {
                if history.is_target_completed() { Ok(None) } else { Err(problem) }
            }
            Err(problem) => completed.map(Some).ok_or(problem),
        }
    }

    fn revision(&self, version: String, pin: Pin) -> SetRevision {
        let AddonSetSpec { template, overrides, cluster_values, .. } = self.spec.clone();
        let versions = overrides.iter().map(|entry| &entry.version).filter(|it| !it.is_empty());
        let pins = versions.filter_map(|it| Some((it.clone(), self.pin_of_override(it)?))).collect();
        let Pin { digest, plugin_version, parts } = pin;
        let template = AddonSpec { version, plugin_digest: digest, ..template.spec };
        SetRevision { id: String::new(), template, overrides, plugin_version, parts, cluster_values, pins }
            .with_id()
    }

    /// Clusters that are held back keep their release when its file is removed.
    fn pin_of_override(&self, version: &str) -> Option<Pin> {
        let wanted = AddonSpec { version: version.into(), ..self.spec.template.spec.clone() };
        let loaded = release::choose(self.releases, self.fetches, &wanted, None)
            .ok()
            .map(|it| self.pin(it.plugin.as_ref()));
        let stored = |revision: Option<&Arc<SetRevision>>| {
            revision?.releases().find(|(offered, _)| *offered == version).map(|(_, pin)| pin)
        };
        match (loaded, stored(self.history.completed())) {
            (Some(loaded), Some(completed)) if completed.would_be_downgraded_to(&loaded, &wanted) => {
                Some(completed)
            }
            (loaded, completed) => loaded.or_else(|| stored(self.history.latest())).or(completed),
        }
    }

    /// A new engine gives `release` another digest. The old one stays for as long as no render changes.
    fn pin(&self, release: &dyn Plugin) -> Pin {
        let loaded = Pin::of(release);
        let revisions = self.history.latest().into_iter().chain(self.history.completed());
        let stored: Vec<_> = revisions.flat_map(|it| it.releases()).map(|(_, pin)| pin).collect();
        if stored.contains(&loaded) || !bundle_pin::has_engine(release) {
            return loaded;
        }
        let stands_for_it = |pin: &Pin| {
            let is_same_bundle = match self.history.bundles.get(&pin.digest) {
                Some(bundle) => bundle == release.content_digest(),
                None => {
                    pin.plugin_version == loaded.plugin_version
                        && self.addons.iter().any(|addon| addon.text("/spec/pluginDigest") == pin.digest)
                }
            };
            is_same_bundle && self.addons.iter().all(|addon| refusal_of_engine(addon, &pin.digest).is_none())
        };
        stored.into_iter().find(stands_for_it).unwrap_or(loaded)
    }

    /// Whether the spec asks for `revision`, as far as one can tell without the plugin.
    fn asks_for(&self, revision: &SetRevision) -> bool {
        let (mut template, pinned) = (self.spec.template.spec.clone(), &revision.template.plugin_digest);
        if template.version.is_empty() {
            template.version.clone_from(&revision.template.version);
        }
        if template.plugin_digest.is_empty()
            || self.history.bundles.get(pinned) == Some(&template.plugin_digest)
            || revision.parts.as_ref().is_some_and(|parts| parts.wrapper == template.plugin_digest)
        {
            template.plugin_digest.clone_from(pinned);
        }
        template == revision.template
            && self.spec.overrides == revision.overrides
            && self.spec.cluster_values == revision.cluster_values
    }
}
