//! What is loaded at one moment.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use davit_api::{AddonPluginStatus, PluginRelease, RefusedSource};
use davit_engine::plugin::{Fetch, Plugin};
use davit_sandbox::{Release, printable};

use crate::planner::Loading;
use crate::pulled::Origin;
use crate::remote::version;

/// The state of each version that was asked for.
pub(crate) type Fetches = BTreeMap<String, Fetch>;

/// The longest path or message in a status, in characters.
const MAX_TEXT_LENGTH: usize = 4096;

/// The releases that can be used, and the files that were refused. It never changes.
#[derive(Default, PartialEq)]
pub struct Snapshot {
    name_to_releases: BTreeMap<String, Vec<ServedRelease>>,
    name_to_refusals: BTreeMap<String, Vec<RefusedSource>>,
    /// The generation of the pulled artifacts that this snapshot includes.
    pub(crate) generation: u64,
    /// It has an entry for each plugin that has a repository.
    pub(crate) name_to_fetches: BTreeMap<String, Fetches>,
    /// For each plugin that is withheld, the AddonPlugin whose sources it waits for: its own, or its engine's.
    name_to_awaited: BTreeMap<String, String>,
    /// Whether something has yet to be pulled for the first time, or to be loaded.
    pub(crate) is_pulling: bool,
    loading: Loading,
    is_starting: bool,
}

struct ServedRelease {
    source: String,
    origin: Origin,
    release: Arc<Release>,
}

impl PartialEq for ServedRelease {
    fn eq(&self, other: &Self) -> bool {
        self.runs_like(other) && self.origin == other.origin
    }
}

impl Snapshot {
    /// A snapshot with nothing in it yet.
    pub(crate) fn before(loading: Loading, is_starting: bool) -> Self {
        Self { loading, is_starting, ..Self::default() }
    }

    /// Whether some file that was there at the start is neither loaded nor refused yet.
    pub fn is_starting(&self) -> bool {
        self.is_starting
    }

    /// Whether it is too early to tell which releases the plugin has. None is served until then.
    pub fn is_loading(&self, name: &str) -> bool {
        self.loading.includes(name)
    }

    /// The releases of one plugin, highest first. An unchanged release is the same `Arc` in the next
    /// snapshot.
    pub fn releases(&self, name: &str) -> Vec<Arc<dyn Plugin>> {
        if self.is_loading(name) {
            return Vec::new();
        }
        let served = self.name_to_releases.get(name).into_iter().flatten();
        served.map(|served| Arc::clone(&served.release) as Arc<dyn Plugin>).collect()
    }

    /// How far the fetch of a version has come. None if the plugin has no repository, and waits for nothing.
    pub fn fetch(&self, name: &str, version: &str) -> Option<Fetch> {
        if self.is_loading(name) {
            return Some(Fetch::Loading);
        }
        let Some(fetches) = self.name_to_fetches.get(name) else {
            let awaited = self.name_to_awaited.get(name).filter(|_| self.releases(name).is_empty())?;
            return Some(Fetch::Failed(format!(
                "the plugin {name} is not loaded until every source of the AddonPlugin {awaited} has loaded \
                 (`kubectl get addonplugins` lists what is loaded and what was refused)"
            )));
        };
        let fetch = fetches.get(version).cloned();
        Some(fetch.unwrap_or_else(|| match version::check(version) {
            Ok(()) => Fetch::Pending(format!("waiting for {name} {version} to be fetched")),
            Err(advice) if version.is_empty() => Fetch::NotFound(format!(
                "{name} comes from a repository, which has no default version; {advice}"
            )),
            Err(advice) => {
                Fetch::NotFound(format!("{version:?} cannot be fetched from a repository; {advice}"))
            }
        }))
    }

    /// Whether [`Self::fetch`] gives the same for every version of the plugin.
    pub fn has_same_fetches(&self, other: &Self, name: &str) -> bool {
        self.name_to_fetches.get(name) == other.name_to_fetches.get(name)
            && self.name_to_awaited.get(name) == other.name_to_awaited.get(name)
            && self.is_loading(name) == other.is_loading(name)
    }

    /// The status of each AddonPlugin, by its name. That of a plugin that is loading is not known, and left out.
    pub fn statuses(&self) -> BTreeMap<String, AddonPluginStatus> {
        let mut statuses = BTreeMap::<_, AddonPluginStatus>::new();
        for (name, releases) in &self.name_to_releases {
            statuses.entry(name.clone()).or_default().releases =
                releases.iter().map(ServedRelease::status).collect();
        }
        for (name, refused) in &self.name_to_refusals {
            statuses.entry(name.clone()).or_default().refused.clone_from(refused);
        }
        statuses.retain(|name, _| !self.is_loading(name));
        statuses
    }

    /// Adds a release, unless the same is already present. Between equal versions, the one added first ranks
    /// higher, and the other is reported.
    pub(crate) fn add(&mut self, source: &Path, origin: Origin, release: Release) {
        let release = Arc::new(release);
        let description = release.description();
        let releases = self.name_to_releases.entry(description.name.clone()).or_default();
        let is_same = |it: &Release| {
            it.digest() == release.digest() && it.description().versions == description.versions
        };
        if releases.iter().any(|served| is_same(&served.release)) {
            return;
        }
        let version = &description.plugin_version;
        let shadows = |it: &Release| {
            let mut versions = description.versions.iter();
            it.description().plugin_version == *version
                && it.digest() != release.digest()
                && (versions.len() == 0 || versions.any(|offered| it.description().offers(&offered.version)))
        };
        let winner =
            releases.iter().find(|served| shadows(&served.release)).map(|served| served.source.clone());
        let rank = releases.partition_point(|served| served.release.description().plugin_version >= *version);
        releases.insert(
            rank,
            ServedRelease { source: display_path(source), origin, release: Arc::clone(&release) },
        );
        if let Some(winner) = winner {
            let why = format!(
                "{winner} is also release {version}, with other content, and takes precedence; this one is used \
                 only where pluginDigest names it. Remove one of them, or give it another version"
            );
            self.refuse(source, Some(&description.name), &why);
        }
    }

    pub(crate) fn withhold(&mut self, plugin: Option<&str>, awaited: &str) {
        self.name_to_awaited.extend(plugin.map(|plugin| (plugin.into(), awaited.into())));
    }

    pub(crate) fn refuse(&mut self, source: &Path, plugin: Option<&str>, message: &str) {
        let name = plugin.map_or_else(|| object_name(source), str::to_owned);
        let refused = RefusedSource {
            source: display_path(source),
            message: printable(message, MAX_TEXT_LENGTH),
            worker: String::new(),
        };
        self.name_to_refusals.entry(name).or_default().push(refused);
    }

    /// Reuses the `Arc` of each release that is unchanged since `before`, so that callers can compare
    /// releases by pointer.
    pub(crate) fn reuse(&mut self, before: &Self) {
        for (name, releases) in &mut self.name_to_releases {
            for served in releases {
                if let Some(same) =
                    before.name_to_releases.get(name).into_iter().flatten().find(|old| old.runs_like(served))
                {
                    served.release = Arc::clone(&same.release);
                }
            }
        }
    }

    pub(crate) fn log_changes(&self, before: &Self) {
        for (plugin, ServedRelease { source, origin, release }) in
            added(&self.name_to_releases, &before.name_to_releases)
        {
            let version = &release.description().plugin_version;
            let (digest, signer) =
                (release.content_digest(), origin.signer.as_ref().map(ToString::to_string));
            tracing::info!(plugin, %version, source, digest, signer, "plugin loaded");
        }
        for (plugin, ServedRelease { source, .. }) in added(&before.name_to_releases, &self.name_to_releases)
        {
            if self.name_to_releases.get(plugin).into_iter().flatten().all(|served| served.source != *source)
            {
                tracing::info!(plugin, source, "plugin unloaded");
            }
        }
        // While a plugin is loading, it may be refused only for want of something that is still to come.
        for (plugin, refusals) in self.name_to_refusals.iter().filter(|(name, _)| !self.is_loading(name)) {
            let logged = before.name_to_refusals.get(plugin).filter(|_| !before.is_loading(plugin));
            for refused in refusals.iter().filter(|it| logged.is_none_or(|logged| !logged.contains(it))) {
                tracing::warn!("refused {}: {}", refused.source, refused.message);
            }
        }
        if before.is_starting && !self.is_starting {
            tracing::info!("the plugin directories are loaded");
        }
    }
}

impl ServedRelease {
    fn runs_like(&self, other: &Self) -> bool {
        let (one, two) = (&self.release, &other.release);
        (&self.source, one.digest(), one.limits(), one.policy())
            == (&other.source, two.digest(), two.limits(), two.policy())
    }

    fn status(&self) -> PluginRelease {
        let description = self.release.description();
        PluginRelease {
            plugin_version: description.plugin_version.to_string(),
            digest: self.release.content_digest().into(),
            source: self.source.clone(),
            oci_digest: self.origin.oci_digest.clone(),
            signer: self.origin.signer.as_ref().map(ToString::to_string).unwrap_or_default(),
            versions: description.versions.iter().map(|offered| offered.version.clone()).collect(),
            default_version: description.default_version.clone(),
            wraps: description.wrapped_plugins().into_iter().map(Into::into).collect(),
            worker: String::new(),
        }
    }
}

/// The items that `now` has and `before` lacks.
fn added<'a, T: PartialEq>(
    now: &'a BTreeMap<String, Vec<T>>,
    before: &'a BTreeMap<String, Vec<T>>,
) -> impl Iterator<Item = (&'a String, &'a T)> {
    let items = now.iter().flat_map(|(name, items)| items.iter().map(move |item| (name, item)));
    items.filter(|(name, item)| before.get(*name).is_none_or(|old| !old.contains(item)))
}

fn display_path(source: &Path) -> String {
    printable(&source.to_string_lossy(), MAX_TEXT_LENGTH)
}

/// The name of the AddonPlugin that reports a refused file: the file's stem as a DNS label, which is usually
/// the plugin's name.
fn object_name(source: &Path) -> String {
    let stem = source.file_stem().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let words: Vec<_> = stem
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let mut name = words.join("-");
    name.truncate(63);
    if name.is_empty() { "unnamed".into() } else { name.trim_end_matches('-').into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_file_name_gives_a_valid_object_name() {
        let long = format!("{} b.wasm", "a".repeat(62));
        let cases = [
            ("d/tapp.wasm", "tapp"),
            ("_My Plugin (1).wasm", "my-plugin-1"),
            ("插件.wasm", "unnamed"),
            (&long, &long[..62]),
        ];
        for (file, name) in cases {
            assert_eq!(object_name(Path::new(file)), name);
        }
    }
}
