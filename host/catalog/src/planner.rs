//! Decides which sources to load and which releases to serve. It does no I/O: the caller passes in listings,
//! results and the time.

mod pulls;
mod source_state;
mod startup;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use davit_engine::plugin::Plugin;

use self::pulls::PullProgress;
use self::source_state::SourceState;
pub(crate) use self::startup::Loading;
use self::startup::Startup;
use crate::bundle::Engines;
use crate::job::{LoadContext, LoadJob, LoadOutcome, LoadedSource, SourceRole};
use crate::policy::Policy;
use crate::snapshot::Snapshot;
use crate::source::{ListedSource, SourceKind};

/// How long a component or an archive must be unchanged before it is read. It can be short, because a
/// half-written one fails to load.
const BINARY_DEBOUNCE: Duration = Duration::from_millis(250);
/// The same delay for policies and folders, since half-written YAML may be valid, and for a removal, which
/// may be the first half of a rename. Added to the scan period, it is as long as it can be while a change
/// still takes effect within the documented 2 s.
pub(crate) const TEXT_DEBOUNCE: Duration = Duration::from_millis(1100);
/// How long after an I/O error a source is read again.
const RETRY_DELAY: Duration = Duration::from_secs(10);

/// The position of a source's directory on the command line, and its identity there.
pub(crate) type SourceKey = (usize, PathBuf);

#[derive(Default)]
pub(crate) struct LoadPlanner {
    states: BTreeMap<SourceKey, SourceState>,
    pulls: PullProgress,
    startup: Option<Startup>,
}

impl LoadPlanner {
    /// Records a new listing of one directory.
    pub(crate) fn observe(&mut self, directory: usize, sources: Vec<ListedSource>, now: Instant) {
        let listed: BTreeSet<_> = sources.iter().map(ListedSource::identity).collect();
        for ((position, path), state) in &mut self.states {
            if *position == directory && state.present && !listed.contains(path) {
                (state.present, state.settles_at) = (false, now + TEXT_DEBOUNCE);
            }
        }
        for source in sources {
            let settles_at =
                now + if source.kind == SourceKind::File { BINARY_DEBOUNCE } else { TEXT_DEBOUNCE };
            let key = (directory, source.identity());
            let state =
                self.states.entry(key).or_insert_with(|| SourceState::new(source.clone(), settles_at));
            if !state.present || state.source.stamp != source.stamp {
                state.settles_at = settles_at;
            }
            state.relist(source);
        }
        // Drop removed sources only while nothing is loading. A file that is loading may replace a removed
        // one, and the plugin must stay available in between.
        if !self.states.values().any(|state| state.loading) {
            self.states.retain(|_, state| state.present || now < state.settles_at);
        }
    }

    /// The loads to start now. The caller must report the result of each to [`Self::finish`].
    pub(crate) fn jobs(&mut self, now: Instant) -> Vec<(SourceKey, LoadJob)> {
        let context = Arc::new(self.context());
        let fingerprint = Arc::new(context.fingerprint());
        let policy_is_known = self.policy_is_known();
        let due = self.states.iter_mut().filter(|(_, state)| {
            state.present
                && !state.loading
                && now >= state.settles_at
                && (policy_is_known || state.source.kind == SourceKind::Policy)
                && (state.is_stale(&fingerprint) || state.retry_at.is_some_and(|time| now >= time))
        });
        let jobs = due.map(|(key, state)| {
            if state.missing_engines().any(|name| fingerprint.engine_to_digest.contains_key(name)) {
                state.refusal = None;
            }
            (state.loading, state.retry_at) = (true, None);
            state.last_attempt = Some((state.source.stamp, Arc::clone(&fingerprint)));
            (key.clone(), LoadJob { source: state.source.clone(), context: Arc::clone(&context) })
        });
        let jobs = jobs.collect();
        self.advance_startup(now);
        jobs
    }

    pub(crate) fn finish(
        &mut self,
        key: &SourceKey,
        role: Option<SourceRole>,
        outcome: LoadOutcome,
        now: Instant,
    ) {
        let Some(state) = self.states.get_mut(key) else { return };
        state.loading = false;
        state.role = role.unwrap_or_else(|| state.role.clone());
        match outcome {
            LoadOutcome::Loaded(loaded) => (state.last_good, state.refusal) = (Some(loaded), None),
            LoadOutcome::NotNeeded => (state.last_good, state.refusal) = (None, None),
            LoadOutcome::NotAPlugin(why) => state.refusal = state.last_good.is_some().then(|| why.into()),
            LoadOutcome::Refused(why) => state.refusal = Some(why),
            LoadOutcome::Unreadable(why) => {
                (state.refusal, state.retry_at) = (Some(why), Some(now + RETRY_DELAY))
            }
            LoadOutcome::Changed => (state.last_attempt, state.settles_at) = (None, now + BINARY_DEBOUNCE),
        }
    }

    /// The releases to serve. `None` while a changed policy file has not been read, since it may restrict a
    /// plugin that arrived with it.
    pub(crate) fn snapshot(&self) -> Option<Snapshot> {
        if !self.policy_is_known() {
            return None;
        }
        let policy = self.policy();
        // If a policy file has never loaded, withhold every plugin: any of them might get more than the
        // operator intended.
        let broken_policy = self.broken_policy();
        let fingerprint = self.context().fingerprint();
        let mut snapshot = Snapshot::before(self.loading(&fingerprint), self.is_starting());
        for state in self.by_precedence() {
            let path = &state.source.path;
            let release = state.release();
            let name = release.map(|(release, _)| release.description().name.as_str());
            let name = name.or(state.source.plugin());
            let mut needs = name
                .into_iter()
                .chain(release.and_then(|(_, engines)| engines).into_iter().flat_map(Engines::names));
            let withheld = needs.find(|plugin| self.pulls.withheld.contains(*plugin));
            let objection = state.objection(&policy);
            match (release, broken_policy) {
                (Some(_), _) if let Some(why) = &objection => {
                    snapshot.refuse(path, name, &format!("it is withheld: {why}"));
                }
                (Some(_), None) if let Some(plugin) = withheld => {
                    let why =
                        format!("it is withheld until every source of the AddonPlugin {plugin} has loaded");
                    snapshot.refuse(path, name, &why);
                    snapshot.withhold(name, plugin);
                }
                (Some((release, engines)), None) => {
                    let origin = state.loaded_layer().map(|layer| layer.origin.clone()).unwrap_or_default();
                    snapshot.add(path, origin, policy.apply(release, engines));
                }
                (Some(_), Some(broken)) => {
                    let why = format!(
                        "it is withheld until {} is corrected or removed",
                        broken.source.path.display()
                    );
                    snapshot.refuse(path, name, &why);
                }
                (None, _) => {}
            }
            if let Some(why) = &state.refusal
                && state.refusal != objection
                && !self.awaits_engine(state)
            {
                let is_kept = state.last_good.is_some() && objection.is_none();
                let kept = if is_kept { "; its last good content stays in use" } else { "" };
                snapshot.refuse(path, name, &format!("{why}{kept}"));
            }
        }
        self.report_pulls(&mut snapshot, &fingerprint);
        Some(snapshot)
    }

    /// Later directories first, and within one by name.
    fn by_precedence(&self) -> impl Iterator<Item = &SourceState> {
        let mut states: Vec<_> = self.states.iter().collect();
        states.sort_by_key(|((directory, _), _)| std::cmp::Reverse(*directory));
        states.into_iter().map(|(_, state)| state)
    }

    fn policies(&self) -> impl Iterator<Item = &SourceState> {
        self.states.values().filter(|state| state.source.kind == SourceKind::Policy)
    }

    fn broken_policy(&self) -> Option<&SourceState> {
        self.policies().find(|state| state.last_good.is_none())
    }

    fn policy_is_known(&self) -> bool {
        self.policies().all(|state| !state.present || state.is_read())
    }

    fn policy(&self) -> Policy {
        let files = self.policies().filter_map(|state| match &state.last_good {
            Some(LoadedSource::Policy(file)) => Some(file.clone()),
            _ => None,
        });
        Policy(files.collect())
    }

    fn context(&self) -> LoadContext {
        let mut context = LoadContext::new(self.policy());
        context.broken_policy = self.broken_policy().map(|state| state.source.path.clone());
        for state in self.by_precedence() {
            match (&state.role, state.release()) {
                (SourceRole::Bundle(engines, _), _) => {
                    context.wanted_engines.extend(engines.names().map(Into::into))
                }
                (SourceRole::Engine(name), Some((release, _)))
                    if release.description().name == *name && state.objection(&context.policy).is_none() =>
                {
                    context.offer_engine(release, state.loaded_source())
                }
                _ => {}
            }
        }
        // The release that is compiled first may not be the highest, and its renders would soon be replaced.
        context.withdraw_engines(|name| self.is_compiling(name));
        context
    }

    /// Whether a release of this engine was left uncompiled because no bundle needed it, and still is.
    fn is_compiling(&self, engine: &str) -> bool {
        self.states.values().any(|state| state.is_uncompiled_engine(engine))
    }

    /// Whether the plugin of this name is being pulled for the first time, and may be an engine.
    fn is_pulling_engine(&self, name: &str) -> bool {
        // Bundles that name each other as their engines would wait for ever.
        let is_bundle =
            |it: &SourceState| it.source.plugin() == Some(name) && matches!(it.role, SourceRole::Bundle(..));
        self.pulls.loading.contains(name) && !self.states.values().any(is_bundle)
    }

    /// Whether `state` is a bundle that will be loaded again once one of its engines has finished loading.
    fn awaits_engine(&self, state: &SourceState) -> bool {
        state.missing_engines().any(|name| {
            let role = SourceRole::Engine(name.into());
            self.is_pulling_engine(name)
                || self.states.values().any(|other| other.role == role && other.refusal.is_none())
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;
    use crate::policy::PolicyFile;
    use crate::source::ChangeStamp;

    struct Fixture {
        planner: LoadPlanner,
        start: Instant,
    }

    impl Fixture {
        fn new() -> Self {
            Self { planner: LoadPlanner::default(), start: Instant::now() }
        }

        fn at(&self, milliseconds: u64) -> Instant {
            self.start + Duration::from_millis(milliseconds)
        }

        /// Reports a listing of sources, each a name and a stamp, and returns the names of the loads that
        /// start.
        fn scan(&mut self, milliseconds: u64, listed: &[(&str, u64)]) -> Vec<String> {
            let source = |&(name, hash): &(&str, u64)| {
                let kind = match name {
                    "policy.yaml" => SourceKind::Policy,
                    "bundle" => SourceKind::Folder,
                    _ => SourceKind::File,
                };
                ListedSource {
                    path: name.into(),
                    location: name.into(),
                    kind,
                    stamp: ChangeStamp { hash, changed: SystemTime::UNIX_EPOCH },
                    pulled: None,
                }
            };
            let now = self.at(milliseconds);
            self.planner.observe(0, listed.iter().map(source).collect(), now);
            self.planner.jobs(now).into_iter().map(|((_, path), _)| path.display().to_string()).collect()
        }

        fn finish(&mut self, milliseconds: u64, name: &str, outcome: LoadOutcome) {
            self.planner.finish(&(0, name.into()), None, outcome, self.at(milliseconds));
        }

        fn refused(&self) -> Vec<String> {
            self.planner.snapshot().unwrap().statuses().into_keys().collect()
        }
    }

    const NONE: [&str; 0] = [];

    #[test]
    fn a_folder_that_is_written_in_bursts_is_read_once_at_the_end() {
        let mut fixture = Fixture::new();
        for (time, stamp) in [(0, 1), (900, 1), (1000, 2), (1900, 2), (2000, 3), (3000, 3)] {
            assert_eq!(fixture.scan(time, &[("bundle", stamp)]), NONE);
        }
        assert_eq!(fixture.scan(3100, &[("bundle", 3)]), ["bundle"]);
        fixture.finish(3200, "bundle", LoadOutcome::Refused("why".into()));
        assert_eq!(fixture.scan(99_000, &[("bundle", 3)]), NONE);
    }

    #[test]
    fn nothing_is_loaded_or_served_before_a_policy_that_arrived_with_it() {
        let (mut fixture, listed) = (Fixture::new(), [("a.wasm", 1), ("policy.yaml", 1)]);
        assert_eq!([fixture.scan(0, &listed), fixture.scan(600, &listed)], [NONE, NONE]);
        assert_eq!(fixture.scan(1200, &listed), ["policy.yaml"]);
        assert!(fixture.planner.snapshot().is_none());
        fixture.finish(1200, "policy.yaml", LoadOutcome::Loaded(LoadedSource::Policy(PolicyFile::default())));
        assert_eq!(fixture.scan(1200, &listed), ["a.wasm"]);
    }

    #[test]
    fn at_startup_a_plugin_is_loading_while_any_source_that_may_hold_it_is() {
        let (mut fixture, listed) = (Fixture::new(), [("a.wasm", 1), ("bundle", 1), ("helm.wasm", 1)]);
        fixture.scan(0, &listed);
        fixture.planner.begin_startup(fixture.start, SystemTime::now());
        assert_eq!(fixture.scan(0, &listed).len(), 3);
        let mut finish = |name: &str, role, outcome| {
            fixture.planner.finish(&(0, name.into()), Some(role), outcome, fixture.at(60_000));
            fixture.scan(60_000, &listed);
            let snapshot = fixture.planner.snapshot().unwrap();
            (["chart", "other"].map(|plugin| snapshot.is_loading(plugin)), snapshot.is_starting())
        };
        let (helm, refused) = (SourceRole::Engine("helm".into()), || LoadOutcome::Refused("why".into()));
        let chart =
            SourceRole::Bundle(Engines { renderer: "helm".into(), rules: None }, vec!["chart".into()]);
        assert_eq!(finish("helm.wasm", helm.clone(), LoadOutcome::NotNeeded), ([true, true], true));
        assert_eq!(finish("bundle", chart, refused()), ([true, true], true));
        assert_eq!(finish("a.wasm", SourceRole::Plain, refused()), ([true, false], true));
        assert_eq!(finish("helm.wasm", helm, refused()), ([false, false], false));

        fixture.scan(61_000, &[("later.wasm", 1)]);
        assert_eq!(fixture.scan(62_000, &[("later.wasm", 1)]), ["later.wasm"]);
        assert!(!fixture.planner.snapshot().unwrap().is_loading("other"));
    }

    #[test]
    fn an_edit_of_the_policy_does_not_end_the_startup() {
        let mut fixture = Fixture::new();
        fixture.scan(0, &[("a.wasm", 1)]);
        fixture.planner.begin_startup(fixture.start, SystemTime::now());
        assert_eq!(fixture.scan(0, &[("a.wasm", 1)]), ["a.wasm"]);
        let listed = [("a.wasm", 1), ("policy.yaml", 1)];
        fixture.scan(60_000, &listed);
        fixture.finish(60_100, "a.wasm", LoadOutcome::Refused("why".into()));
        fixture.scan(60_100, &listed);
        assert!(fixture.planner.is_starting());
    }

    #[test]
    fn a_file_that_never_stops_changing_does_not_prolong_the_startup() {
        let mut fixture = Fixture::new();
        fixture.scan(0, &[("a.wasm", 0)]);
        fixture.planner.begin_startup(fixture.start, SystemTime::UNIX_EPOCH);
        for time in (200..=2400).step_by(200) {
            assert!(fixture.planner.snapshot().unwrap().is_loading("any"));
            fixture.scan(time, &[("a.wasm", time)]);
        }
        assert!(!fixture.planner.snapshot().unwrap().is_loading("any"));
    }

    #[test]
    fn a_source_that_could_not_be_read_is_tried_again_unchanged() {
        let (mut fixture, listed) = (Fixture::new(), [("a.wasm", 1)]);
        fixture.scan(0, &listed);
        assert_eq!(fixture.scan(300, &listed), ["a.wasm"]);
        fixture.finish(300, "a.wasm", LoadOutcome::Unreadable("why".into()));
        assert_eq!(fixture.scan(10_000, &listed), NONE);
        assert_eq!(fixture.scan(10_300, &listed), ["a.wasm"]);
    }

    #[test]
    fn a_removed_source_stays_while_its_replacement_may_be_loading() {
        let mut fixture = Fixture::new();
        fixture.scan(0, &[("old.wasm", 1)]);
        fixture.scan(300, &[("old.wasm", 1)]);
        fixture.finish(300, "old.wasm", LoadOutcome::Refused("why".into()));
        for time in [600, 900, 60_000] {
            fixture.scan(time, &[("new.wasm", 1)]);
            assert_eq!(fixture.refused(), ["old"]);
        }
        fixture.finish(60_000, "new.wasm", LoadOutcome::Refused("why".into()));
        fixture.scan(60_300, &[("new.wasm", 1)]);
        assert_eq!(fixture.refused(), ["new"]);
    }
}
