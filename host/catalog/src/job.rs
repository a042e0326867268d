//! Loads one source. Every function here blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use davit_engine::plugin::Plugin;
use davit_sandbox::{Program, Release, Sandbox};

use crate::bundle::{Engines, plugin_name_of_chart};
use crate::content::{self, SourceContent};
use crate::policy::{Policy, PolicyFile};
use crate::pulled::{ArtifactRef, PulledLayer};
use crate::source::{ChangeStamp, ListedSource, PulledSource, SourceKind};

/// What a load needs from the other sources: the policy and the engines.
#[derive(Default)]
pub(crate) struct LoadContext {
    pub(crate) policy: Policy,
    /// A policy file that has never loaded.
    pub(crate) broken_policy: Option<PathBuf>,
    /// The engines that some bundle names. No other engine is compiled.
    pub(crate) wanted_engines: BTreeSet<String>,
    engines: BTreeMap<String, Engine>,
}

#[derive(Clone)]
struct Engine {
    release: Release,
    /// What it was loaded from, if that was pulled.
    source: Option<PulledSource>,
}

/// A summary of a [`LoadContext`], kept to detect changes. It holds only digests, so it keeps no compiled
/// code alive.
pub(crate) struct LoadFingerprint {
    pub(crate) policy: Policy,
    pub(crate) broken_policy: Option<PathBuf>,
    pub(crate) wanted_engines: BTreeSet<String>,
    pub(crate) engine_to_digest: BTreeMap<String, String>,
}

pub(crate) struct LoadJob {
    pub(crate) source: ListedSource,
    pub(crate) context: Arc<LoadContext>,
}

/// How a source depends on others.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum SourceRole {
    Plain,
    /// It is the engine of this name.
    Engine(String),
    /// It needs these engines, and will have one of these names if there are any.
    Bundle(Engines, Vec<String>),
}

pub(crate) enum LoadedSource {
    Policy(PolicyFile),
    /// A plugin's release, with the names of its engines if it is a bundle.
    Release {
        release: Release,
        engines: Option<Engines>,
        /// What it was loaded from, if that was pulled.
        layer: Option<Arc<PulledLayer>>,
        /// What a bundle's pulled engines were loaded from, by the digest of their code, which the release holds.
        engine_sources: BTreeMap<String, PulledSource>,
    },
}

pub(crate) enum LoadOutcome {
    Loaded(LoadedSource),
    /// An engine that no bundle names.
    NotNeeded,
    /// Neither the content nor the file name suggests a plugin, as with a README.
    NotAPlugin(&'static str),
    Refused(String),
    /// An I/O error, which may go away although the source does not change.
    Unreadable(String),
    /// The source was modified while it was being read.
    Changed,
}

impl LoadJob {
    /// Returns the source's role whenever it could be read, even if it then fails to load.
    pub(crate) fn run(&self, sandbox: &Sandbox) -> (Option<SourceRole>, LoadOutcome) {
        let ListedSource { location, kind, path, pulled, .. } = &self.source;
        if *kind == SourceKind::Policy {
            let file = self.check_unchanged(PolicyFile::read(location));
            return (
                None,
                file.map_or_else(|outcome| *outcome, |file| LoadOutcome::Loaded(LoadedSource::Policy(file))),
            );
        }
        // The file may be meant to require verification.
        if let (Some(_), Some(policy)) = (pulled, &self.context.broken_policy) {
            let why = format!("it is not loaded until {} is corrected or removed", policy.display());
            return (None, LoadOutcome::Refused(why));
        }
        if let Some(why) = pulled.as_ref().and_then(|it| it.objection(&it.layer, &self.context.policy)) {
            return (None, LoadOutcome::Refused(why));
        }
        let limit = self.context.policy.max_file_size();
        let read = match pulled {
            Some(pulled) => content::from_bytes(pulled.layer.bytes.to_vec(), limit),
            None => content::read(location, limit),
        };
        let content = match self.check_unchanged(read) {
            Ok(SourceContent::Other(why)) if pulled.is_none() && !is_named_like_a_plugin(path) => {
                return (None, LoadOutcome::NotAPlugin(why));
            }
            Ok(content) => content,
            Err(outcome) => return (None, *outcome),
        };
        let role = match &content {
            SourceContent::Code { engine: Some(name), .. } => SourceRole::Engine(name.clone()),
            SourceContent::Bundle { engines, names, .. } => {
                SourceRole::Bundle(engines.clone(), names.clone())
            }
            SourceContent::Code { engine: None, .. } => SourceRole::Plain,
            SourceContent::Other(why) => return (None, LoadOutcome::Refused((*why).into())),
        };
        let outcome = match &role {
            SourceRole::Engine(name) if !self.context.wanted_engines.contains(name) => LoadOutcome::NotNeeded,
            _ => {
                let loaded = self.context.load(sandbox, content).and_then(|(release, engines)| {
                    let release = match self.source.artifact() {
                        Some(artifact) => as_pulled(release, artifact)?,
                        None => release,
                    };
                    let layer = pulled.as_ref().map(|pulled| Arc::clone(&pulled.layer));
                    let engine_sources = (engines.iter().flat_map(Engines::names))
                        .filter_map(|name| self.context.engines.get(name))
                        .filter_map(|it| Some((it.release.program().digest().into(), it.source.clone()?)))
                        .collect();
                    Ok(LoadedSource::Release { release, engines, layer, engine_sources })
                });
                loaded.map_or_else(LoadOutcome::Refused, LoadOutcome::Loaded)
            }
        };
        (Some(role), outcome)
    }

    /// Returns what was read, unless the source has changed since it was listed or the read failed.
    fn check_unchanged<T>(&self, read: io::Result<T>) -> Result<T, Box<LoadOutcome>> {
        Err(Box::new(match read {
            _ if self.source.pulled.is_none()
                && ChangeStamp::of(&self.source.location) != self.source.stamp =>
            {
                LoadOutcome::Changed
            }
            Ok(content) => return Ok(content),
            Err(error) if error.kind() == ErrorKind::InvalidData => LoadOutcome::Refused(error.to_string()),
            Err(error) => LoadOutcome::Unreadable(format!("it cannot be read: {error}")),
        }))
    }
}

/// Checks that `release` is what was asked for. Someone who can push to one plugin's repository must not be
/// able to replace another plugin, or another version.
fn as_pulled(release: Release, ArtifactRef { source, version }: &ArtifactRef) -> Result<Release, String> {
    let (description, plugin) = (release.description(), &source.plugin);
    let name = &description.name;
    match &source.chart {
        None if name == plugin => Ok(release),
        None => Err(format!("it is the plugin {name}, not {plugin}; list it in the AddonPlugin {name}")),
        Some(chart) if plugin_name_of_chart(chart) != *name => {
            Err(format!("it is the plugin {name}, not {chart}"))
        }
        // If it offered other versions too, fetching it for one Addon would change what others get.
        Some(_) if release.offers(version) => Ok(release.narrowed(plugin, version)),
        Some(_) => {
            let offered: Vec<_> = description.versions.iter().map(|it| it.version.as_str()).collect();
            Err(format!("it does not have the version {version}, but [{}]", offered.join(", ")))
        }
    }
}

fn is_named_like_a_plugin(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| ["wasm", "tgz", "gz", "tar", "zip"].iter().any(|known| extension == *known))
}

impl LoadContext {
    pub(crate) fn new(policy: Policy) -> Self {
        Self { policy, ..Self::default() }
    }

    /// Adds a release of an engine. The highest version is used; between equal versions, the one added first.
    pub(crate) fn offer_engine(&mut self, release: &Release, source: Option<PulledSource>) {
        let (offered, engine) = (release.description(), Engine { release: release.clone(), source });
        let chosen = self.engines.entry(offered.name.clone()).or_insert_with(|| engine.clone());
        if offered.plugin_version > chosen.release.description().plugin_version {
            *chosen = engine;
        }
    }

    pub(crate) fn withdraw_engines(&mut self, is_withdrawn: impl Fn(&str) -> bool) {
        self.engines.retain(|name, _| !is_withdrawn(name));
    }

    /// Returns the release, before the policy is applied to it, and the names of its engines if it is a bundle.
    pub(crate) fn load(
        &self,
        sandbox: &Sandbox,
        content: SourceContent,
    ) -> Result<(Release, Option<Engines>), String> {
        match content {
            SourceContent::Code { bytes, engine } => {
                let limits = self.policy.limits(engine.as_deref().as_slice());
                let release = sandbox.compile(&bytes).and_then(|program| program.describe(None, limits));
                let release = release.map_err(|error| error.to_string())?;
                match engine.filter(|engine| *engine != release.description().name) {
                    Some(engine) => {
                        Err(format!("it is marked as the engine {engine}, but describes itself otherwise"))
                    }
                    None => Ok((release, None)),
                }
            }
            SourceContent::Bundle { bundle, engines, .. } => {
                let renderer = self.program(&engines.renderer)?;
                let rules = engines.rules.map(|name| self.program(name)).transpose()?;
                let mut release = renderer.describe(Some(bundle), self.policy.limits(&[&engines.renderer]));
                if let Some(rules) = rules {
                    release = release.and_then(|chart| chart.with_rules(rules));
                }
                Ok((release.map_err(|error| error.to_string())?, Some(engines)))
            }
            SourceContent::Other(why) => Err(why.into()),
        }
    }

    fn program(&self, engine: &str) -> Result<&Arc<Program>, String> {
        self.engines.get(engine).map(|code| code.release.program()).ok_or_else(|| {
            format!(
                "it needs the engine `{engine}`, which is not loaded; check that name, or put {engine}.wasm in a \
                 directory given by --plugins"
            )
        })
    }

    pub(crate) fn fingerprint(&self) -> LoadFingerprint {
        LoadFingerprint {
            policy: self.policy.clone(),
            broken_policy: self.broken_policy.clone(),
            wanted_engines: self.wanted_engines.clone(),
            engine_to_digest: self
                .engines
                .iter()
                .map(|(name, code)| (name.clone(), code.release.digest().into()))
                .collect(),
        }
    }
}
