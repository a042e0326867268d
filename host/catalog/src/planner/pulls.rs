//! What the planner makes of the pulls: which artifacts to load, which plugins to withhold, and how far the
//! fetch of each version has come.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Instant;

use davit_engine::plugin::Fetch;
use davit_sandbox::printable;

use super::LoadPlanner;
use super::source_state::SourceState;
use crate::job::{LoadFingerprint, LoadedSource, SourceRole};
use crate::policy::Policy;
use crate::pulled::{ArtifactRef, PullState, PulledArtifacts};
use crate::snapshot::{Fetches, Snapshot};
use crate::source::ListedSource;

/// The position of the pulled sources among the directories: after all of them.
const PULLED_DIRECTORY: usize = usize::MAX;
/// The longest cause in an Addon's status, in characters.
const MAX_CAUSE_LENGTH: usize = 1024;

#[derive(Default)]
pub(super) struct PullProgress {
    generation: u64,
    /// The plugins that had a `url` when this generation began, and whose URLs have not all loaded yet; and
    /// those with a `url` whose release no longer passes verification. They are not served.
    pub(super) withheld: BTreeSet<String>,
    /// Those of the first kind that are withheld only because a first pull or load has not ended.
    pub(super) loading: BTreeSet<String>,
    errors: Vec<PullFailure>,
    fetches: BTreeMap<String, Fetches>,
    /// Whether the first pull of some artifact has not ended.
    is_unanswered: bool,
}

struct PullFailure {
    artifact: ArtifactRef,
    message: String,
    /// Whether a repository never had the version, which is no fault if something else offers it.
    is_absent: bool,
}

impl LoadPlanner {
    /// Records the state of the pulls. Pulled sources are loaded like one more directory, the last.
    ///
    /// An Addon uses the highest release that is served. So a failed pull must never remove a release and
    /// leave a lower one, or the Addon would be downgraded.
    pub(crate) fn observe_pulled(&mut self, pulled: &PulledArtifacts, now: Instant) {
        if pulled.generation != self.pulls.generation {
            self.states.retain(|(directory, _), _| *directory != PULLED_DIRECTORY);
            let urls = pulled.artifacts.keys().filter(|artifact| artifact.version.is_empty());
            let withheld: BTreeSet<_> = urls.map(|artifact| artifact.source.plugin.clone()).collect();
            let (generation, loading) = (pulled.generation, withheld.clone());
            self.pulls = PullProgress { generation, withheld, loading, ..PullProgress::default() };
        }
        // Each is a plugin and a version, which is empty for a `url`.
        let (mut sources, mut incomplete) = (Vec::new(), BTreeSet::new());
        let (mut loaded, mut absent) = (BTreeSet::new(), BTreeSet::new());
        for (artifact, pull) in &pulled.artifacts {
            let group = match self.state_of(artifact, pull) {
                Some(state) if state.has_loaded() => &mut loaded,
                _ if pull.layer.is_none() && pull.not_found.is_some() && !artifact.version.is_empty() => {
                    &mut absent
                }
                _ => &mut incomplete,
            };
            group.insert((artifact.source.plugin.as_str(), artifact.version.as_str()));
            let layer = pull.layer.as_ref();
            sources.extend(layer.map(|layer| ListedSource::from_layer(artifact, layer, &pull.requirement)));
        }
        // Not every repository needs to have a version, but one does.
        incomplete.extend(absent.difference(&loaded));

        // A source that was removed from an AddonPlugin stays in use until all that it still lists in its
        // place has loaded.
        let is_replaced = |artifact: &ArtifactRef| {
            let is_awaited = |version| incomplete.contains(&(artifact.source.plugin.as_str(), version));
            is_awaited("") || is_awaited(&artifact.version)
        };
        let replaced = self.states.values().filter(|state| {
            state.present
                && state.has_loaded()
                && state.source.artifact().is_some_and(is_replaced)
                && sources.iter().all(|source| source.identity() != state.source.identity())
        });
        let replaced: Vec<_> = replaced.filter_map(|state| self.under_successors(state, pulled)).collect();
        sources.extend(replaced);
        self.observe(PULLED_DIRECTORY, sources, now);

        let mut withheld = std::mem::take(&mut self.pulls.withheld);
        withheld
            .retain(|plugin| incomplete.contains(&(plugin.as_str(), "")) || self.is_changing_engine(plugin));
        let policy = self.policy();
        let distrusted = self.states.values().filter(|it| it.present && it.objection(&policy).is_some());
        let distrusted: BTreeSet<_> = distrusted.filter_map(|it| it.source.artifact().cloned()).collect();
        let urls = distrusted.iter().filter(|artifact| artifact.version.is_empty());
        withheld.extend(urls.map(|artifact| artifact.source.plugin.clone()));
        self.pulls.withheld = withheld;
        self.pulls.loading = self.still_loading(pulled);
        self.unload_bundles_of_distrusted_engines(pulled, &policy);
        self.pulls.errors = failures(pulled, &distrusted, &policy);
        self.pulls.fetches = self.fetches(pulled, &policy);
        self.pulls.is_unanswered =
            pulled.artifacts.values().any(|it| it.layer.is_none() && it.error.is_none());
    }

    fn still_loading(&self, pulled: &PulledArtifacts) -> BTreeSet<String> {
        let mut plugins = self.pulls.loading.clone();
        if plugins.is_empty() {
            return plugins;
        }
        let fingerprint = self.context().fingerprint();
        let is_unfinished = |(artifact, pull): (&ArtifactRef, &PullState)| match self.state_of(artifact, pull)
        {
            // A file that has not been read yet may be the engine that it lacks.
            Some(state) if self.is_starting() && state.missing_engines().next().is_some() => true,
            Some(state) => self.is_unfinished(state, &fingerprint),
            None => pull.error.is_none(),
        };
        plugins.retain(|plugin| {
            let mut urls = pulled
                .artifacts
                .iter()
                .filter(|(it, _)| it.source.plugin == *plugin && it.version.is_empty());
            urls.any(is_unfinished) || self.is_changing_engine(plugin)
        });
        plugins
    }

    pub(super) fn report_pulls(&self, snapshot: &mut Snapshot, fingerprint: &LoadFingerprint) {
        let is_loading =
            |state: &SourceState| state.present && (state.loading || state.is_stale(fingerprint));
        snapshot.generation = self.pulls.generation;
        snapshot.is_pulling = self.pulls.is_unanswered
            || !self.pulls.loading.is_empty()
            || self.states.values().any(is_loading);
        snapshot.name_to_fetches.clone_from(&self.pulls.fetches);
        self.pulls.withheld.iter().for_each(|plugin| snapshot.withhold(Some(plugin), plugin));
        for PullFailure { artifact, message, is_absent } in &self.pulls.errors {
            let plugin = &artifact.source.plugin;
            if !is_absent || !snapshot.releases(plugin).iter().any(|it| it.offers(&artifact.version)) {
                snapshot.refuse(Path::new(&artifact.to_string()), Some(plugin), message);
            }
        }
    }

    fn state_of(&self, artifact: &ArtifactRef, pull: &PullState) -> Option<&SourceState> {
        let source = ListedSource::from_layer(artifact, pull.layer.as_ref()?, &pull.requirement);
        self.states.get(&(PULLED_DIRECTORY, source.identity()))
    }

    /// Lists a replaced source again, under the `verify` of the sources that it is standing in for.
    fn under_successors(&self, state: &SourceState, pulled: &PulledArtifacts) -> Option<ListedSource> {
        let listed = state.source.pulled.as_ref()?;
        let ArtifactRef { source, version } = &listed.artifact;
        let successors = pulled.artifacts.iter().filter(|(other, pull)| {
            other.source.plugin == source.plugin
                && (other.version.is_empty() || other.version == *version)
                && !self.state_of(other, pull).is_some_and(SourceState::has_loaded)
        });
        let mut loaded = state.loaded_source().unwrap_or_else(|| listed.clone());
        loaded.inherit(successors.map(|(_, pull)| &pull.requirement));
        Some(ListedSource::from_layer(&listed.artifact, &listed.layer, &loaded.requirement))
    }

    /// A bundle's release holds its engine's code, and keeps it after the engine's source has moved on to a
    /// release that the bundle does not load with, or has been removed.
    fn unload_bundles_of_distrusted_engines(&mut self, pulled: &PulledArtifacts, policy: &Policy) {
        let mut engines: Vec<_> =
            self.states.values().filter(|state| matches!(state.role, SourceRole::Engine(_))).collect();
        // Where several have the same code, the last counts: one that is trusted, and best from a directory.
        engines.sort_by_key(|state| (state.objection(policy).is_none(), state.source.pulled.is_none()));
        let program_to_source: BTreeMap<_, _> = (engines.iter())
            .filter_map(|it| Some((it.release()?.0.program().digest().to_owned(), it.loaded_source())))
            .collect();
        for state in self.states.values_mut() {
            let Some(LoadedSource::Release { engine_sources, .. }) = &mut state.last_good else { continue };
            engine_sources.retain(|program, engine| {
                match (program_to_source.get(program), pulled.artifacts.get(&engine.artifact)) {
                    // The same code is now in a directory, which needs no signature.
                    (Some(None), _) => return false,
                    (Some(Some(source)), _) => engine.clone_from(source),
                    (None, Some(pull)) => engine.inherit([&pull.requirement].into_iter()),
                    (None, None) => {
                        let plugin = engine.artifact.source.plugin.clone();
                        let successors =
                            pulled.artifacts.iter().filter(|(other, _)| other.source.plugin == plugin);
                        engine.inherit(successors.map(|(_, pull)| &pull.requirement));
                    }
                }
                true
            });
            if engine_sources.values().any(|it| it.objection(&it.layer, policy).is_some()) {
                (state.last_good, state.last_attempt) = (None, None);
            }
        }
    }

    /// Whether a bundle has yet to be loaded with the newest release of this engine.
    fn is_changing_engine(&self, engine: &str) -> bool {
        let fingerprint = self.context().fingerprint();
        let needs_it = |state: &&SourceState| state.present && state.needed_engines().any(|it| it == engine);
        let mut bundles = self.states.values().filter(needs_it);
        let is_compiling = self.is_compiling(engine);
        bundles.any(|state| is_compiling || state.loading || state.is_stale(&fingerprint))
    }

    /// A version is done once every repository of its plugin has answered, since any of them may have the
    /// release that ranks first. It then stays done for as long as a fetched release is loaded.
    fn fetches(&self, pulled: &PulledArtifacts, policy: &Policy) -> BTreeMap<String, Fetches> {
        let rank = |fetch: &Fetch| match fetch {
            Fetch::NotFound(_) => 0,
            Fetch::Done => 1,
            Fetch::Failed(_) => 2,
            Fetch::Pending(_) | Fetch::Loading => 3,
        };
        let mut all: BTreeMap<_, _> =
            pulled.repositories.keys().map(|it| (it.plugin.clone(), Fetches::new())).collect();
        for (artifact, pull) in pulled.artifacts.iter().filter(|(artifact, _)| !artifact.version.is_empty()) {
            let fetch = if self.stays_done(artifact, policy) {
                Fetch::Done
            } else {
                self.fetch_of(artifact, pull, policy)
            };
            let fetches = all.entry(artifact.source.plugin.clone()).or_default();
            if fetches.get(&artifact.version).is_none_or(|other| rank(other) < rank(&fetch)) {
                fetches.insert(artifact.version.clone(), fetch);
            }
        }
        all
    }

    fn stays_done(&self, ArtifactRef { source, version }: &ArtifactRef, policy: &Policy) -> bool {
        let is_same = |other: &ArtifactRef| other.source.plugin == source.plugin && other.version == *version;
        let mut loaded = self.states.values().filter(|state| state.present && state.last_good.is_some());
        self.pulls.fetches.get(&source.plugin).and_then(|it| it.get(version)) == Some(&Fetch::Done)
            && loaded.any(|state| {
                state.source.artifact().is_some_and(is_same) && state.objection(policy).is_none()
            })
    }

    fn fetch_of(&self, artifact: &ArtifactRef, pull: &PullState, policy: &Policy) -> Fetch {
        let message =
            |what: &str, why: &str| format!("{artifact} {what}: {}", printable(why, MAX_CAUSE_LENGTH));
        match (self.state_of(artifact, pull), &pull.not_found, &pull.error) {
            (Some(state), _, error) if let Some(why) = state.objection(policy) => {
                Fetch::Failed(message("is withheld", error.as_ref().unwrap_or(&why)))
            }
            (Some(state), ..) if state.last_good.is_some() => Fetch::Done,
            (Some(state), ..) => match state.refusal.as_ref().filter(|_| !self.awaits_engine(state)) {
                Some(why) => Fetch::Failed(message("was refused", why)),
                None => Fetch::Pending(format!("waiting for {artifact} to load")),
            },
            (None, Some(why), _) => Fetch::NotFound(message("does not exist", why)),
            (None, None, Some(why)) => Fetch::Failed(message("cannot be fetched", why)),
            (None, None, None) => Fetch::Pending(format!("waiting for {artifact} to be fetched")),
        }
    }
}

fn failures(
    pulled: &PulledArtifacts,
    distrusted: &BTreeSet<ArtifactRef>,
    policy: &Policy,
) -> Vec<PullFailure> {
    let failure = |artifact: ArtifactRef, why: &str, pull: &PullState| {
        let is_kept = pull.layer.is_some() && !distrusted.contains(&artifact);
        let kept = if is_kept { "; what was last pulled stays in use" } else { "" };
        let is_absent = !artifact.version.is_empty() && pull.layer.is_none() && pull.not_found == pull.error;
        PullFailure { artifact, message: format!("it cannot be pulled: {why}{kept}"), is_absent }
    };
    let artifacts = pulled
        .artifacts
        .iter()
        .filter_map(|(it, pull)| Some(failure(it.clone(), pull.error.as_ref()?, pull)));
    // A repository's missing Secret must show before any Addon names a version.
    let unused = pulled
        .repositories
        .iter()
        .filter(|(source, _)| pulled.artifacts.keys().all(|it| it.source != **source));
    let unusable = unused.filter_map(|(source, why)| {
        let is_unverified = pulled.unverified_repositories.contains(source);
        let why = if is_unverified { policy.objection_to_unverified(source) } else { why.clone() };
        Some(failure(ArtifactRef::new(source, ""), &why?, &PullState::default()))
    });
    artifacts.chain(unusable).collect()
}
