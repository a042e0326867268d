//! Chooses among the loaded releases of a plugin.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use davit_api::{AddonSpec, Problem, Reason};

use super::wrapping;
use crate::plugin::{Description, Fetch, Plugin};
use crate::ports::World;
use crate::text::join_first;

/// A plugin release, and the addon version to render with it.
pub(crate) struct ChosenRelease {
    pub(crate) plugin: Arc<dyn Plugin>,
    pub(crate) version: String,
}

/// What the plugin's sources say about the versions that were asked for. See [`World::fetch`].
#[derive(Default)]
pub(crate) struct Fetches {
    answers: BTreeMap<String, Fetch>,
    asked: BTreeSet<String>,
}

/// The releases of the plugin of `spec` that are loaded now, ready to render each of `versions`, and what its
/// sources say about those. An empty version stands for a spec that names none.
pub(crate) fn load<'a>(
    world: &dyn World,
    spec: &AddonSpec,
    versions: impl IntoIterator<Item = &'a str>,
) -> (Vec<Arc<dyn Plugin>>, Fetches) {
    let mut fetches = Fetches::default();
    let versions: Vec<_> = versions.into_iter().filter(|version| fetches.ask(world, spec, version)).collect();
    let mut releases = world.releases(&spec.plugin);
    for version in versions.into_iter().filter(|version| !version.is_empty() || spec.version.is_empty()) {
        wrapping::add_compositions(world, spec, version, &mut releases, &mut fetches);
    }
    (releases, fetches)
}

impl Fetches {
    /// Does for one more version what [`load`] has done for the others.
    pub(crate) fn add(
        &mut self,
        world: &dyn World,
        spec: &AddonSpec,
        version: &str,
        releases: &mut Vec<Arc<dyn Plugin>>,
    ) {
        if self.ask(world, spec, version) {
            wrapping::add_compositions(world, spec, version, releases, self);
        }
    }

    /// Returns false, and does nothing, if `version` has been asked for already.
    fn ask(&mut self, world: &dyn World, spec: &AddonSpec, version: &str) -> bool {
        if self.asked.contains(version) {
            return false;
        }
        self.answers.extend(world.fetch(&spec.plugin, version).map(|fetch| (version.to_owned(), fetch)));
        self.asked.insert(version.to_owned())
    }

    /// Records that `version` waits for a wrapped plugin, unless it waits for its own sources anyway.
    pub(crate) fn hold_back(&mut self, version: &str, fetch: Fetch) {
        if fetch == Fetch::Loading || self.wait_for(version).is_none() {
            self.answers.insert(version.into(), fetch);
        }
    }

    /// Whether the host has yet to load the plugin, or one that it wraps. Nothing then follows from the releases.
    pub(crate) fn is_loading(&self) -> bool {
        self.answers.values().any(|fetch| *fetch == Fetch::Loading)
    }

    /// Whether the first attempt to fetch `version` has not ended.
    pub(crate) fn is_pending(&self, version: &str) -> bool {
        matches!(self.answers.get(version), Some(Fetch::Pending(_)))
    }

    /// Why it is not known yet whether the repositories have `version`, and with which content.
    pub(crate) fn wait_for(&self, version: &str) -> Option<Problem> {
        match self.answers.get(version)? {
            Fetch::Loading => Some(Reason::Fetching.because("the host is loading its plugins")),
            Fetch::Pending(message) => Some(Reason::Fetching.because(message)),
            Fetch::Failed(message) => Some(Reason::PluginMissing.because(message)),
            Fetch::NotFound(_) | Fetch::Done => None,
        }
    }

    /// The repositories' answer that they do not have `version`.
    pub(crate) fn not_found(&self, version: &str) -> Option<Problem> {
        let Fetch::NotFound(message) = self.answers.get(version)? else { return None };
        Some(Reason::UnknownVersion.because(message))
    }

    /// Why `version` is not among `releases`, if it has been fetched. The AddonPlugin's status says more.
    pub(crate) fn withheld(
        &self,
        releases: &[Arc<dyn Plugin>],
        spec: &AddonSpec,
        version: &str,
    ) -> Option<Problem> {
        let is_offered = releases.iter().any(|release| release.offers(version));
        (self.answers.get(version) == Some(&Fetch::Done) && !is_offered).then(|| missing(&[], spec))
    }
}

/// Whether an error of [`choose`] is about what is loaded, and so says nothing against the spec.
pub(crate) fn is_missing(problem: &Problem) -> bool {
    matches!(problem.reason, Reason::PluginMissing | Reason::Fetching)
}

/// Chooses the highest release that matches the spec's `pluginVersion` and `pluginDigest` and offers the
/// addon version. Among equal releases, the first wins.
///
/// `installed` is the addon version that is installed now. It is kept if `spec.version` is empty.
pub(crate) fn choose(
    releases: &[Arc<dyn Plugin>],
    fetches: &Fetches,
    spec: &AddonSpec,
    installed: Option<&str>,
) -> Result<ChosenRelease, Problem> {
    let version = if spec.version.is_empty() { installed.unwrap_or_default() } else { &spec.version };
    let loaded = choose_loaded(releases, spec, installed);
    let Some(fetch) = fetches.answers.get(version) else { return loaded };
    let is_offered = releases.iter().any(|release| release.offers(version));
    match (fetch, fetches.wait_for(version)) {
        // A release from a directory must not stand in while the repository's is away, or an outage would
        // change the addon. Only a digest proves that it is the same.
        (_, Some(wait)) if loaded.is_err() || spec.plugin_digest.is_empty() => Err(wait),
        (Fetch::NotFound(message), _) if !is_offered => {
            // A digest shows that the version did exist, and a stored revision may still have its render.
            let has_existed =
                installed == Some(version) || !(version.is_empty() || spec.plugin_digest.is_empty());
            let reason = if has_existed { Reason::PluginMissing } else { Reason::UnknownVersion };
            Err(reason.because(message))
        }
        _ => fetches.withheld(releases, spec, version).map_or(loaded, Err),
    }
}

fn choose_loaded(
    releases: &[Arc<dyn Plugin>],
    spec: &AddonSpec,
    installed: Option<&str>,
) -> Result<ChosenRelease, Problem> {
    let mut candidates: Vec<_> =
        releases.iter().filter(|release| matches_pins(release.as_ref(), spec)).collect();
    candidates.sort_by_key(|release| Reverse(&release.description().plugin_version));
    let Some(highest) = candidates.first() else { return Err(missing(releases, spec)) };
    let version = match spec.version.as_str() {
        "" => installed.unwrap_or(&highest.description().default_version),
        wanted => wanted,
    };
    let complete = || candidates.iter().filter(|release| wrapping::is_complete(release.as_ref(), version));
    let as_spelled = complete().find(|release| release.description().offers(version));
    match as_spelled.or_else(|| complete().find(|release| release.offers(version))) {
        Some(plugin) => Ok(ChosenRelease { plugin: Arc::clone(plugin), version: version.to_owned() }),
        // The pinned digest is that of a wrapper with the parts of another version.
        None if candidates.iter().any(|release| release.offers(version)) => Err(missing(releases, spec)),
        // The plugin file that offered this version was removed. Report that, since the spec is not at fault.
        None if installed == Some(version) => Err(Reason::PluginMissing.because(format!(
            "no loaded release of {} offers the installed version {version}; put one in the plugin directory",
            spec.plugin
        ))),
        None => Err(unknown_version(
            candidates.iter().map(|release| release.description()),
            &spec.plugin,
            version,
        )),
    }
}

pub(crate) fn unknown_version<'a>(
    releases: impl IntoIterator<Item = &'a Description>,
    plugin: &str,
    version: &str,
) -> Problem {
    let mut offered = Vec::new();
    for entry in releases.into_iter().flat_map(|release| &release.versions) {
        if !offered.contains(&&entry.version) {
            offered.push(&entry.version);
        }
    }
    Reason::UnknownVersion.because(match offered.is_empty() {
        true => format!("{plugin} is an engine, with no addon of its own; name one of its bundles instead"),
        false => format!("{plugin} has no version {version:?}; choose one of {}", join_first(offered, ", ")),
    })
}

pub(crate) fn is_pinned(spec: &AddonSpec) -> bool {
    !spec.plugin_version.is_empty() || !spec.plugin_digest.is_empty()
}

/// A wrapper's own digest selects it with whatever it wraps.
pub(crate) fn has_digest(release: &dyn Plugin, digest: &str) -> bool {
    [release.digest(), release.content_digest(), own_digest(release)].contains(&digest)
}

/// The digest that the AddonPlugin shows, which covers neither an engine nor what the release wraps.
pub(crate) fn own_digest(release: &dyn Plugin) -> &str {
    release.composition().map_or(release, |it| &*it.wrapper).content_digest()
}

/// The release that `spec` prefers. A digest that none of them has may be that of a composition, and is ignored.
pub(super) fn preferred<'a>(
    releases: impl Iterator<Item = &'a Arc<dyn Plugin>>,
    spec: &AddonSpec,
) -> Option<&'a Arc<dyn Plugin>> {
    releases.filter(|it| has_pinned_version(it.as_ref(), spec)).min_by_key(|it| {
        Reverse((has_digest(it.as_ref(), &spec.plugin_digest), &it.description().plugin_version))
    })
}

fn matches_pins(release: &dyn Plugin, spec: &AddonSpec) -> bool {
    has_pinned_version(release, spec)
        && (spec.plugin_digest.is_empty() || has_digest(release, &spec.plugin_digest))
}

fn has_pinned_version(release: &dyn Plugin, spec: &AddonSpec) -> bool {
    let pinned = spec.plugin_version.trim_start_matches('v');
    pinned.is_empty() || pinned == release.description().plugin_version.to_string()
}

fn missing(releases: &[Arc<dyn Plugin>], spec: &AddonSpec) -> Problem {
    let plugin = &spec.plugin;
    let mut loaded: Vec<_> =
        releases.iter().map(|it| (&it.description().plugin_version, it.content_digest())).collect();
    loaded.sort();
    loaded.dedup();
    Reason::PluginMissing.because(match loaded.is_empty() {
        true => format!(
            "the plugin {plugin} is not loaded; put it in the plugin directory, or wait until it is compiled \
             (`kubectl get addonplugins` lists what is loaded and what was refused)"
        ),
        false => format!(
            "no loaded release of {plugin} matches pluginVersion and pluginDigest; loaded: {}",
            join_first(loaded.iter().map(|(version, digest)| format!("{version} ({digest})")), ", ")
        ),
    })
}
