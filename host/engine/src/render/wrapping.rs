//! Composes a wrapper with the plugins that it wraps.
//!
//! A composition is a [`Plugin`] whose digest covers all its parts. So a revision records what was wrapped, and
//! a set pins it, in the same way as for any other release.

mod composed;

use std::cmp::Reverse;
use std::sync::Arc;

use davit_api::{AddonSpec, Problem, Reason};
use serde::{Deserialize, Serialize};

use self::composed::Composed;
use super::release::{self, Fetches};
use crate::plugin::{Fetch, Plugin, WrappedRef};
use crate::ports::World;
use crate::text::join_first;

/// The most plugins in one chain, from the Addon's own to one that wraps nothing.
pub const MAX_CHAIN: usize = 4;
/// The most ways in which one wrapper is composed. Only a pinned digest selects any but the first.
const MAX_COMPOSITIONS: usize = 16;

type Releases = Vec<Arc<dyn Plugin>>;

/// Gives what the repositories say about a wrapped version, and the loaded releases of that plugin.
type Find<'a> = &'a dyn Fn(&WrappedRef) -> (Option<Fetch>, Releases);

/// Composes `plugin` for `version` with the preferred releases among `loaded`. A plugin that wraps nothing is
/// returned as it is.
pub fn compose(
    plugin: &Arc<dyn Plugin>,
    version: &str,
    loaded: &[Arc<dyn Plugin>],
) -> Result<Arc<dyn Plugin>, Problem> {
    if !plugin.offers(version) {
        return Ok(plugin.clone());
    }
    let find = |target: &WrappedRef| {
        (None, loaded.iter().filter(|it| it.description().name == target.plugin).cloned().collect())
    };
    let composed = compositions(plugin, version, &[], &find);
    let composed = composed.map_err(|why| Reason::PluginMissing.because(why.message))?;
    Ok(composed.into_iter().next().unwrap_or_else(|| plugin.clone()))
}

/// Adds to `releases`, after each wrapper, its compositions for `version`. An empty version stands for each
/// wrapper's default.
///
/// If the wrapper that `spec` prefers lacks a part, `fetches` says so for that version. The Addon then waits as
/// it does for its own plugin, and no older release stands in.
pub(crate) fn add_compositions(
    world: &dyn World,
    spec: &AddonSpec,
    version: &str,
    releases: &mut Releases,
    fetches: &mut Fetches,
) {
    if releases.iter().all(|release| release.description().wrapped_plugins().is_empty()) {
        return;
    }
    let find =
        |target: &WrappedRef| (world.fetch(&target.plugin, &target.version), world.releases(&target.plugin));
    let wanted = |release: &dyn Plugin| match version {
        "" => release.description().default_version.clone(),
        version => version.to_owned(),
    };
    let is_candidate =
        |release: &Arc<dyn Plugin>| release.composition().is_none() && release.offers(&wanted(&**release));
    let preferred = release::preferred(releases.iter().filter(|it| is_candidate(it)), spec).cloned();
    let mut awaited = None;
    for release in std::mem::take(releases) {
        releases.push(release.clone());
        let wanted = wanted(&*release);
        if !is_candidate(&release) || is_complete(&*release, &wanted) {
            continue;
        }
        match compositions(&release, &wanted, &[], &find) {
            Ok(composed) => releases.extend(composed),
            Err(why)
                if why.cause == Cause::Loading
                    || preferred.as_ref().is_some_and(|it| Arc::ptr_eq(it, &release)) =>
            {
                fetches.hold_back(version, why.into());
            }
            Err(why) if why.cause != Cause::NotLoaded => awaited = awaited.or(Some(why)),
            Err(_) => {}
        }
    }
    // A pin that matches nothing may be of a composition whose part has yet to come from its repository.
    let pin = &spec.plugin_digest;
    if let Some(why) = awaited
        && !pin.is_empty()
        && !releases.iter().any(|release| release::has_digest(&**release, pin))
    {
        fetches.hold_back(version, why.into());
    }
}

/// Whether `release` has every part that it needs to render `version`.
pub(crate) fn is_complete(release: &dyn Plugin, version: &str) -> bool {
    parts(release).map(|(target, _)| target).eq(&release.description().wrapped_at(version))
}

/// Whether `release` is a chart, or wraps one.
pub(crate) fn has_chart(release: &dyn Plugin) -> bool {
    release.is_chart() || parts(release).any(|(_, part)| has_chart(part))
}

/// Every release that `release` wraps, at any depth.
pub(crate) fn all_parts(release: &dyn Plugin) -> Vec<(&WrappedRef, &dyn Plugin)> {
    parts(release).flat_map(|part| [part].into_iter().chain(all_parts(part.1))).collect()
}

fn parts(release: &dyn Plugin) -> impl Iterator<Item = (&WrappedRef, &dyn Plugin)> {
    release.composition().into_iter().flat_map(|it| &it.wrapped).map(|(target, part)| (target, &**part))
}

/// A release that a wrapper was composed with, as a revision records it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WrappedRelease {
    /// The plugin and its addon version.
    pub target: WrappedRef,
    /// The release of that plugin.
    pub plugin_version: semver::Version,
    /// Its digest, without any engine.
    pub digest: String,
}

impl WrappedRelease {
    pub(crate) fn all_of(release: &dyn Plugin) -> Vec<Self> {
        let record = |(target, part): (&WrappedRef, &dyn Plugin)| Self {
            target: target.clone(),
            plugin_version: part.description().plugin_version.clone(),
            digest: release::own_digest(part).into(),
        };
        all_parts(release).into_iter().map(record).collect()
    }

    /// The first of `stored` that an older release would replace if `loaded` were used, and that older release.
    pub(crate) fn downgrade<'a>(stored: &'a [Self], loaded: &'a [Self]) -> Option<(&'a Self, &'a Self)> {
        stored.iter().find_map(|newer| {
            let same = loaded.iter().find(|it| it.target == newer.target)?;
            (same.plugin_version < newer.plugin_version).then_some((newer, same))
        })
    }
}

/// Why a wrapper cannot be composed.
struct MissingPart {
    message: String,
    cause: Cause,
}

#[derive(PartialEq)]
enum Cause {
    Loading,
    BeingFetched,
    FetchFailed,
    /// No repository is going to supply it.
    NotLoaded,
}

impl From<MissingPart> for Fetch {
    fn from(MissingPart { message, cause }: MissingPart) -> Self {
        match cause {
            Cause::Loading => Self::Loading,
            Cause::BeingFetched => Self::Pending(message),
            Cause::FetchFailed | Cause::NotLoaded => Self::Failed(message),
        }
    }
}

/// The ways to give `release` its parts, the preferred one first. `outer` names the plugins that wrap it.
fn compositions(
    release: &Arc<dyn Plugin>,
    version: &str,
    outer: &[&str],
    find: Find,
) -> Result<Releases, MissingPart> {
    let description = release.description();
    let targets = description.wrapped_at(version);
    if targets.is_empty() {
        return Ok(vec![release.clone()]);
    }
    let chain = [outer, &[&description.name]].concat();
    // Ask for every part before failing on one, so that all are fetched at once.
    let mut choices: Vec<_> = targets.iter().map(|target| choices(target, &chain, find)).collect();
    // What another part lacks is reported once all have loaded.
    let is_loading = |it: &Result<_, MissingPart>| it.as_ref().is_err_and(|why| why.cause == Cause::Loading);
    if let Some(position) = choices.iter().position(is_loading) {
        return choices.swap_remove(position);
    }
    let mut combinations = vec![Vec::new()];
    for (target, choices) in targets.iter().zip(choices) {
        let choices = choices?;
        let with_each_choice = |parts: Vec<_>| {
            choices.iter().map(move |choice| [parts.clone(), vec![(target.clone(), choice.clone())]].concat())
        };
        combinations = combinations.into_iter().flat_map(with_each_choice).take(MAX_COMPOSITIONS).collect();
    }
    Ok(combinations.into_iter().map(|parts| Composed::of(release.clone(), parts)).collect())
}

/// The complete releases that can render `target` for the last plugin of `chain`, the preferred one first.
fn choices(target: &WrappedRef, chain: &[&str], find: Find) -> Result<Releases, MissingPart> {
    let WrappedRef { plugin, version } = target;
    let missing = |cause: &str| MissingPart {
        message: format!("{} wraps {target}: {cause}", chain.join(" wraps ")),
        cause: Cause::NotLoaded,
    };
    if chain.contains(&plugin.as_str()) {
        return Err(missing("that is a cycle; a wrapper needs a name of its own, and cannot wrap itself"));
    }
    if chain.len() >= MAX_CHAIN {
        return Err(missing(&format!("a chain may have at most {MAX_CHAIN} plugins; wrap fewer")));
    }
    let (fetch, loaded) = find(target);
    let mut offering: Vec<_> = loaded.iter().filter(|release| release.offers(version)).collect();
    offering.sort_by_key(|release| Reverse(&release.description().plugin_version));
    match (fetch, offering.split_first()) {
        // As for an Addon's own plugin, a release from a directory does not stand in during an outage.
        (Some(Fetch::Loading), _) => Err(MissingPart { cause: Cause::Loading, ..missing("it is loading") }),
        (Some(Fetch::Pending(why)), _) => Err(MissingPart { cause: Cause::BeingFetched, ..missing(&why) }),
        (Some(Fetch::Failed(why)), _) => Err(MissingPart { cause: Cause::FetchFailed, ..missing(&why) }),
        (Some(Fetch::NotFound(why)), None) => Err(missing(&why)),
        (_, Some((preferred, others))) => {
            let others = others.iter().filter_map(|other| compositions(other, version, chain, find).ok());
            Ok(compositions(preferred, version, chain, find)?.into_iter().chain(others.flatten()).collect())
        }
        (_, None) => {
            let offered = loaded.iter().flat_map(|it| &it.description().versions).map(|it| &it.version);
            Err(missing(&match join_first(offered, ", ").as_str() {
                "" => format!(
                    "{plugin} is not loaded; put it in the plugin directory, or name its source in an AddonPlugin \
                     (`kubectl get addonplugins` lists what is loaded and what was refused)"
                ),
                offered => format!(
                    "the loaded releases of {plugin} offer only {offered}; load one that offers {version}"
                ),
            }))
        }
    }
}
