//! Finds the plugins that a wrapper builds on, for a command.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use anyhow::{Context, Result};
use davit_catalog::{Options, Release, Snapshot, TrustedRoot};
use davit_engine::plugin::{Plugin, WrappedRef};

use super::source::{PluginArgs, is_repository};

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct WrappedArgs {
    /// A plugin that this one wraps: a path, oci://HOST/PATH:TAG, or the URL of a repository to fetch it from; may
    /// repeat [default: from the --plugins directories]
    #[arg(long = "wrapped", value_name = "PLUGIN")]
    sources: Vec<String>,
}

/// What was found for a wrapper.
#[derive(Default)]
pub(super) struct WrappedPlugins {
    pub(super) loaded: Vec<Arc<dyn Plugin>>,
    /// For each version that was not found, a message that says so.
    pub(super) missing: Vec<String>,
}

impl WrappedArgs {
    /// Loads the plugin that the command is for. `--plain-http` and `--ca-file` may be meant for a wrapped one.
    pub(super) async fn load_wrapper(&self, source: &PluginArgs) -> Result<Arc<Release>> {
        match self.sources.iter().any(|source| source.contains("://")) {
            true => source.without_unused_transport_flags()?.load().await,
            false => source.load().await,
        }
    }

    /// Finds what each wrapper needs at the version beside it, at any depth: among the plugins that were given,
    /// then in the repositories, and then in the directories.
    pub(super) async fn load<'a>(
        &self,
        source: &PluginArgs,
        wrappers: impl IntoIterator<Item = (&'a dyn Plugin, &'a str)>,
    ) -> Result<WrappedPlugins> {
        let mut found = WrappedPlugins::default();
        for location in self.sources.iter().filter(|location| !is_repository(location)) {
            let loaded = source.beside(location, None).load().await;
            found.loaded.push(loaded.with_context(|| format!("--wrapped {location}"))?);
        }
        let mut wanted: VecDeque<_> =
            wrappers.into_iter().flat_map(|(it, version)| it.description().wrapped_at(version)).collect();
        let (mut seen, mut directories) = (BTreeSet::new(), None);
        while let Some(target) = wanted.pop_front() {
            if !seen.insert(target.clone()) {
                continue;
            }
            if !found.loaded.iter().any(|release| renders(release, &target)) {
                match self.find(source, &target, &found.loaded, &mut directories).await? {
                    Ok(releases) => found.loaded.extend(releases),
                    Err(message) => found.missing.push(message),
                }
            }
            let releases = found.loaded.iter().filter(|release| renders(release, &target));
            wanted.extend(releases.flat_map(|release| release.description().wrapped_at(&target.version)));
        }
        Ok(found)
    }

    /// `directories` holds their plugins once those have been needed. The inner error says why nothing was found.
    async fn find(
        &self,
        source: &PluginArgs,
        target: &WrappedRef,
        loaded: &[Arc<dyn Plugin>],
        directories: &mut Option<Arc<Snapshot>>,
    ) -> Result<Result<Vec<Arc<dyn Plugin>>, String>> {
        let mut causes = Vec::new();
        for repository in self.sources.iter().filter(|location| is_repository(location)) {
            match source.beside(repository, Some(target)).load().await {
                Ok(release) if renders(&(release.clone() as _), target) => return Ok(Ok(vec![release])),
                Ok(release) => causes.push(format!("{repository} gave {}", release.description().name)),
                Err(error) => causes.push(format!("{error:#}")),
            }
        }
        let snapshot = match directories {
            Some(snapshot) => snapshot,
            None => {
                let (paths, root) = (source.directories()?, TrustedRoot::default());
                directories.insert(davit_catalog::pull_once(&[], paths, &root, Options::from_env()).await?)
            }
        };
        let (releases, others): (Vec<_>, _) =
            snapshot.releases(&target.plugin).into_iter().partition(|release| renders(release, target));
        if !releases.is_empty() {
            return Ok(Ok(releases));
        }
        let descriptions = loaded.iter().chain(&others).map(|release| release.description());
        causes.extend(descriptions.map(|it| format!("there is {} {}", it.name, it.default_version)));
        let refused = snapshot.statuses().remove(&target.plugin).unwrap_or_default().refused;
        causes.extend(refused.iter().map(|it| format!("{}: {}", it.source, it.message)));
        let causes = if causes.is_empty() { String::new() } else { format!(" ({})", causes.join("; ")) };
        Ok(Err(format!(
            "the wrapped plugin {target} was not found{causes}; give that version's path, or the URL of its \
             repository, with --wrapped, or correct `wraps` in the wrapper's description"
        )))
    }
}

impl WrappedPlugins {
    /// Fails if anything is missing.
    pub(super) fn all(self) -> Result<Vec<Arc<dyn Plugin>>> {
        anyhow::ensure!(self.missing.is_empty(), "{}", self.missing.join("\n"));
        Ok(self.loaded)
    }
}

fn renders(release: &Arc<dyn Plugin>, target: &WrappedRef) -> bool {
    release.description().name == target.plugin && release.offers(&target.version)
}
