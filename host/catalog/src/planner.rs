//! Decides what to load and what to serve. It is told of files and of the time, and does no I/O.

pub(crate) mod job;
pub(crate) mod pulled;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use davit_engine::plugin::Plugin;
use davit_sandbox::Release;

use self::job::{Fingerprint, Job, Loaded, Outcome, Role, Setting};
use self::pulled::Intake;
use crate::directory::{Kind, Source, Stamp};
use crate::policy::Policy;
use crate::snapshot::Snapshot;

/// How long a component or an archive must lie unchanged before it is read. Half of one does not load.
const FILE_SETTLES: Duration = Duration::from_millis(250);
/// The same for YAML, half of which may well be valid, and for a removal, which may be half of a rename.
/// With the period of the scan, it is as long as the promise of 2 s allows.
pub(crate) const TEXT_SETTLES: Duration = Duration::from_millis(1100);
/// When a source is read again after an I/O error.
const RETRY: Duration = Duration::from_secs(10);

/// The position of a source's directory on the command line, and its identity there.
pub(crate) type Key = (usize, PathBuf);

#[derive(Default)]
pub(crate) struct Library {
    entries: BTreeMap<Key, Entry>,
    intake: Intake,
}

struct Entry {
    source: Source,
    present: bool,
    settles_at: Instant,
    loading: bool,
    /// What the last load went by.
    tried: Option<(Stamp, Arc<Fingerprint>)>,
    retry_at: Option<Instant>,
    /// What it was when it could last be read.
    role: Role,
    /// Stays through later failures.
    good: Option<Loaded>,
    refusal: Option<String>,
}

impl Library {
    /// Takes in a listing of one directory.
    pub(crate) fn observe(&mut self, directory: usize, sources: Vec<Source>, now: Instant) {
        let listed: BTreeSet<_> = sources.iter().map(Source::identity).collect();
        for ((position, path), entry) in &mut self.entries {
            if *position == directory && entry.present && !listed.contains(path) {
                (entry.present, entry.settles_at) = (false, now + TEXT_SETTLES);
            }
        }
        for source in sources {
            let settles_at = now + if source.kind == Kind::File { FILE_SETTLES } else { TEXT_SETTLES };
            let key = (directory, source.identity());
            let entry = self.entries.entry(key).or_insert_with(|| Entry::new(source.clone(), settles_at));
            if !entry.present || entry.source.stamp != source.stamp {
                entry.settles_at = settles_at;
            }
            (entry.source, entry.present) = (source, true);
        }
        // A file that is loading may be the successor of one that is gone, so there must be no gap.
        if !self.entries.values().any(|entry| entry.loading) {
            self.entries.retain(|_, entry| entry.present || now < entry.settles_at);
        }
    }

    /// At the start, credits each source with the time that it has already lain unchanged.
    pub(crate) fn credit_age(&mut self, now: Instant, wall_clock: SystemTime) {
        for entry in self.entries.values_mut() {
            let age = wall_clock.duration_since(entry.source.stamp.changed).unwrap_or_default();
            entry.settles_at = now + entry.settles_at.saturating_duration_since(now).saturating_sub(age);
        }
    }

    /// The loads to start now. Each must be answered with [`Self::finish`].
    pub(crate) fn jobs(&mut self, now: Instant) -> Vec<(Key, Job)> {
        let setting = Arc::new(self.setting());
        let fingerprint = Arc::new(setting.fingerprint());
        let policy_is_known = self.policy_is_known();
        let due = self.entries.iter_mut().filter(|(_, entry)| {
            entry.present
                && !entry.loading
                && now >= entry.settles_at
                && (policy_is_known || entry.source.kind == Kind::Policy)
                && (entry.is_stale(&fingerprint) || entry.retry_at.is_some_and(|time| now >= time))
        });
        due.map(|(key, entry)| {
            if entry.missing_engine().is_some_and(|name| fingerprint.engine_to_digest.contains_key(name)) {
                entry.refusal = None;
            }
            (entry.loading, entry.retry_at) = (true, None);
            entry.tried = Some((entry.source.stamp, Arc::clone(&fingerprint)));
            (key.clone(), Job { source: entry.source.clone(), setting: Arc::clone(&setting) })
        })
        .collect()
    }

    pub(crate) fn finish(&mut self, key: &Key, role: Option<Role>, outcome: Outcome, now: Instant) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        entry.loading = false;
        entry.role = role.unwrap_or_else(|| entry.role.clone());
        match outcome {
            Outcome::Loaded(loaded) => (entry.good, entry.refusal) = (Some(loaded), None),
            Outcome::NotNeeded => (entry.good, entry.refusal) = (None, None),
            Outcome::Foreign(why) => entry.refusal = entry.good.is_some().then(|| why.into()),
            Outcome::Refused(why) => entry.refusal = Some(why),
            Outcome::Unreadable(why) => (entry.refusal, entry.retry_at) = (Some(why), Some(now + RETRY)),
            Outcome::Changed => (entry.tried, entry.settles_at) = (None, now + FILE_SETTLES),
        }
    }

    pub(crate) fn is_settled(&self, now: Instant) -> bool {
        self.entries.values().all(|entry| now >= entry.settles_at)
    }

    /// What to serve; none while the policy is changing, since it may concern a plugin that came with it.
    pub(crate) fn snapshot(&self) -> Option<Snapshot> {
        if !self.policy_is_known() {
            return None;
        }
        let policy = self.policy();
        // With no good policy to go by, any plugin might get more than the operator meant it to.
        let broken_policy = self.policies().find(|entry| entry.good.is_none());
        let mut snapshot = Snapshot::default();
        for entry in self.by_precedence() {
            let path = &entry.source.path;
            let release = entry.release();
            let name = release.map(|(release, _)| release.description().name.as_str());
            let name = name.or(entry.source.plugin());
            let mut needs = name.into_iter().chain(release.and_then(|(_, engine)| engine));
            let awaited = needs.find(|plugin| self.intake.awaited.contains(*plugin));
            match (release, broken_policy) {
                (Some(_), None) if let Some(plugin) = awaited => {
                    let why =
                        format!("it is withheld until every source of the AddonPlugin {plugin} has loaded");
                    snapshot.refuse(path, name, &why);
                }
                (Some((release, engine)), None) => snapshot.add(path, policy.confine(release, engine)),
                (Some(_), Some(broken)) => {
                    let why = format!(
                        "it is withheld until {} is corrected or removed",
                        broken.source.path.display()
                    );
                    snapshot.refuse(path, name, &why);
                }
                (None, _) => {}
            }
            if let Some(why) = entry.refusal.as_ref().filter(|_| !self.awaits_engine(entry)) {
                let kept = if entry.good.is_some() { "; its last good content stays in use" } else { "" };
                snapshot.refuse(path, name, &format!("{why}{kept}"));
            }
        }
        self.intake.report(&mut snapshot);
        Some(snapshot)
    }

    /// Later directories first, and within one by name.
    fn by_precedence(&self) -> impl Iterator<Item = &Entry> {
        let mut entries: Vec<_> = self.entries.iter().collect();
        entries.sort_by_key(|((directory, _), _)| std::cmp::Reverse(*directory));
        entries.into_iter().map(|(_, entry)| entry)
    }

    fn policies(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values().filter(|entry| entry.source.kind == Kind::Policy)
    }

    fn policy_is_known(&self) -> bool {
        self.policies().all(|entry| !entry.present || entry.is_read())
    }

    fn policy(&self) -> Policy {
        let files = self.policies().filter_map(|entry| match &entry.good {
            Some(Loaded::Policy(file)) => Some(file.clone()),
            _ => None,
        });
        Policy(files.collect())
    }

    fn setting(&self) -> Setting {
        let mut setting = Setting::new(self.policy());
        for entry in self.by_precedence() {
            match (&entry.role, entry.release()) {
                (Role::Bundle(engine), _) => drop(setting.wanted_engines.insert(engine.clone())),
                (Role::Engine(name), Some((release, _))) if release.description().name == *name => {
                    setting.offer_engine(release)
                }
                _ => {}
            }
        }
        setting
    }

    /// Whether `entry` is a bundle that was refused for want of an engine that is on its way.
    fn awaits_engine(&self, entry: &Entry) -> bool {
        let Some(name) = entry.missing_engine() else { return false };
        self.entries.values().any(|other| other.role == Role::Engine(name.clone()) && other.refusal.is_none())
    }
}

impl Entry {
    fn new(source: Source, settles_at: Instant) -> Self {
        Self {
            source,
            present: true,
            settles_at,
            loading: false,
            tried: None,
            retry_at: None,
            role: Role::Plain,
            good: None,
            refusal: None,
        }
    }

    fn release(&self) -> Option<(&Release, Option<&str>)> {
        match &self.good {
            Some(Loaded::Release { release, engine }) => Some((release, engine.as_deref())),
            _ => None,
        }
    }

    /// The engine that was not there when this bundle was last tried.
    fn missing_engine(&self) -> Option<&String> {
        let (Role::Bundle(name), Some((_, tried))) = (&self.role, &self.tried) else { return None };
        (!tried.engine_to_digest.contains_key(name)).then_some(name)
    }

    fn is_read(&self) -> bool {
        !self.loading && self.tried.as_ref().is_some_and(|(stamp, _)| *stamp == self.source.stamp)
    }

    /// Whether anything that the last load went by has changed.
    fn is_stale(&self, now: &Fingerprint) -> bool {
        let Some((stamp, then)) = &self.tried else { return true };
        *stamp != self.source.stamp
            // A new policy may have raised the limit that refused it.
            || (self.refusal.is_some() && then.policy != now.policy)
            || match &self.role {
                Role::Plain => false,
                Role::Engine(name) => then.wanted_engines.contains(name) != now.wanted_engines.contains(name),
                Role::Bundle(name) => then.engine_to_digest.get(name) != now.engine_to_digest.get(name),
            }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::PolicyFile;

    struct Fixture {
        library: Library,
        start: Instant,
    }

    impl Fixture {
        fn new() -> Self {
            Self { library: Library::default(), start: Instant::now() }
        }

        fn at(&self, milliseconds: u64) -> Instant {
            self.start + Duration::from_millis(milliseconds)
        }

        /// Lists sources, each a name and a stamp, and gives the names of the loads that start.
        fn scan(&mut self, milliseconds: u64, listed: &[(&str, u64)]) -> Vec<String> {
            let source = |&(name, hash): &(&str, u64)| {
                let kind = match name {
                    "policy.yaml" => Kind::Policy,
                    "bundle" => Kind::Folder,
                    _ => Kind::File,
                };
                Source {
                    path: name.into(),
                    location: name.into(),
                    kind,
                    stamp: Stamp { hash, changed: SystemTime::UNIX_EPOCH },
                    pulled: None,
                }
            };
            let now = self.at(milliseconds);
            self.library.observe(0, listed.iter().map(source).collect(), now);
            self.library.jobs(now).into_iter().map(|((_, path), _)| path.display().to_string()).collect()
        }

        fn finish(&mut self, milliseconds: u64, name: &str, outcome: Outcome) {
            self.library.finish(&(0, name.into()), None, outcome, self.at(milliseconds));
        }

        fn refused(&self) -> Vec<String> {
            self.library.snapshot().unwrap().statuses().into_keys().collect()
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
        fixture.finish(3200, "bundle", Outcome::Refused("why".into()));
        assert_eq!(fixture.scan(99_000, &[("bundle", 3)]), NONE);
    }

    #[test]
    fn nothing_is_loaded_or_served_ahead_of_the_policy_that_came_with_it() {
        let (mut fixture, listed) = (Fixture::new(), [("a.wasm", 1), ("policy.yaml", 1)]);
        assert_eq!([fixture.scan(0, &listed), fixture.scan(600, &listed)], [NONE, NONE]);
        assert_eq!(fixture.scan(1200, &listed), ["policy.yaml"]);
        assert!(fixture.library.snapshot().is_none());
        fixture.finish(1200, "policy.yaml", Outcome::Loaded(Loaded::Policy(PolicyFile::default())));
        assert_eq!(fixture.scan(1200, &listed), ["a.wasm"]);
    }

    #[test]
    fn a_source_that_could_not_be_read_is_tried_again_unchanged() {
        let (mut fixture, listed) = (Fixture::new(), [("a.wasm", 1)]);
        fixture.scan(0, &listed);
        assert_eq!(fixture.scan(300, &listed), ["a.wasm"]);
        fixture.finish(300, "a.wasm", Outcome::Unreadable("why".into()));
        assert_eq!(fixture.scan(10_000, &listed), NONE);
        assert_eq!(fixture.scan(10_300, &listed), ["a.wasm"]);
    }

    #[test]
    fn a_removed_source_stays_while_its_successor_may_be_loading() {
        let mut fixture = Fixture::new();
        fixture.scan(0, &[("old.wasm", 1)]);
        fixture.scan(300, &[("old.wasm", 1)]);
        fixture.finish(300, "old.wasm", Outcome::Refused("why".into()));
        for time in [600, 900, 60_000] {
            fixture.scan(time, &[("new.wasm", 1)]);
            assert_eq!(fixture.refused(), ["old"]);
        }
        fixture.finish(60_000, "new.wasm", Outcome::Refused("why".into()));
        fixture.scan(60_300, &[("new.wasm", 1)]);
        assert_eq!(fixture.refused(), ["new"]);
    }
}
