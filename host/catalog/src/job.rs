//! Loads one source. Everything here blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use davit_engine::plugin::Plugin;
use davit_sandbox::{Release, Sandbox};

use crate::content::{self, Content};
use crate::directory::{Kind, Source, Stamp};
use crate::policy::{Policy, PolicyFile};

/// What the loading of one source needs from the others.
#[derive(Default)]
pub(crate) struct Setting {
    pub(crate) policy: Policy,
    /// Those that some bundle names. No other engine is compiled.
    pub(crate) wanted_engines: BTreeSet<String>,
    engines: BTreeMap<String, Release>,
}

/// A [`Setting`] to compare with a later one. It keeps no compiled code alive.
pub(super) struct Fingerprint {
    pub(super) policy: Policy,
    pub(super) wanted_engines: BTreeSet<String>,
    pub(super) engine_to_digest: BTreeMap<String, String>,
}

pub(crate) struct Job {
    pub(crate) source: Source,
    pub(super) setting: Arc<Setting>,
}

/// How a source depends on others.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Role {
    Plain,
    /// It is the engine of this name.
    Engine(String),
    /// It needs the engine of this name.
    Bundle(String),
}

pub(crate) enum Loaded {
    Policy(PolicyFile),
    /// With the name of its engine, if it is a bundle.
    Release {
        release: Release,
        engine: Option<String>,
    },
}

pub(crate) enum Outcome {
    Loaded(Loaded),
    /// An engine that no bundle names.
    NotNeeded,
    /// Neither its content nor its name is a plugin's, as with a README.
    Foreign(&'static str),
    Refused(String),
    /// The fault may pass with no change to the source.
    Unreadable(String),
    /// It was written to while it was read.
    Changed,
}

impl Job {
    /// The role is known whenever the source could be read, whether or not it then loads.
    pub(crate) fn run(&self, sandbox: &Sandbox) -> (Option<Role>, Outcome) {
        let Source { location, kind, path, pulled, .. } = &self.source;
        if *kind == Kind::Policy {
            let file = self.whole(PolicyFile::read(location));
            return (
                None,
                file.map_or_else(|outcome| *outcome, |file| Outcome::Loaded(Loaded::Policy(file))),
            );
        }
        let limit = self.setting.policy.file_size();
        let read = match pulled {
            Some(pulled) => content::of_bytes(pulled.layer.bytes.clone(), limit),
            None => content::read(location, limit),
        };
        let content = match self.whole(read) {
            Ok(Content::Other(why)) if pulled.is_none() && !is_named_like_a_plugin(path) => {
                return (None, Outcome::Foreign(why));
            }
            Ok(content) => content,
            Err(outcome) => return (None, *outcome),
        };
        let role = match &content {
            Content::Code { engine: Some(name), .. } => Role::Engine(name.clone()),
            Content::Bundle { engine, .. } => Role::Bundle(engine.clone()),
            Content::Code { engine: None, .. } => Role::Plain,
            Content::Other(why) => return (None, Outcome::Refused((*why).into())),
        };
        let outcome = match &role {
            Role::Engine(name) if !self.setting.wanted_engines.contains(name) => Outcome::NotNeeded,
            _ => self.setting.load(sandbox, content).map_or_else(Outcome::Refused, |(release, engine)| {
                let name = &release.description().name;
                match self.source.plugin().filter(|expected| expected != name) {
                    // Whoever can push one plugin must not be able to stand in for another.
                    Some(expected) => Outcome::Refused(format!(
                        "it is the plugin {name}, not {expected}; list it in the AddonPlugin {name}"
                    )),
                    None => Outcome::Loaded(Loaded::Release { release, engine }),
                }
            }),
        };
        (Some(role), outcome)
    }

    /// What was read, if the source is still as it was when it settled.
    fn whole<T>(&self, read: io::Result<T>) -> Result<T, Box<Outcome>> {
        Err(Box::new(match read {
            _ if self.source.pulled.is_none() && Stamp::of(&self.source.location) != self.source.stamp => {
                Outcome::Changed
            }
            Ok(content) => return Ok(content),
            Err(error) if error.kind() == ErrorKind::InvalidData => Outcome::Refused(error.to_string()),
            Err(error) => Outcome::Unreadable(format!("it cannot be read: {error}")),
        }))
    }
}

fn is_named_like_a_plugin(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| ["wasm", "tgz", "gz", "tar", "zip"].iter().any(|known| extension == *known))
}

impl Setting {
    pub(crate) fn new(policy: Policy) -> Self {
        Self { policy, ..Self::default() }
    }

    /// Of the releases of an engine, the highest is used; of equal ones, the first offered.
    pub(crate) fn offer_engine(&mut self, release: &Release) {
        let offered = release.description();
        let chosen = self.engines.entry(offered.name.clone()).or_insert_with(|| release.clone());
        if offered.plugin_version > chosen.description().plugin_version {
            *chosen = release.clone();
        }
    }

    /// Gives the release, not yet confined by the policy, and the name of its engine if it is a bundle.
    pub(crate) fn load(
        &self,
        sandbox: &Sandbox,
        content: Content,
    ) -> Result<(Release, Option<String>), String> {
        match content {
            Content::Code { bytes, engine } => {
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
            Content::Bundle { bundle, engine } => {
                let code = self.engines.get(&engine).ok_or_else(|| {
                    format!("it needs the engine `{engine}`, which is not loaded; check that name, or put {engine}.wasm in a directory given by --plugins")
                })?;
                let release = code.program().describe(Some(bundle), self.policy.limits(&[&engine]));
                Ok((release.map_err(|error| error.to_string())?, Some(engine)))
            }
            Content::Other(why) => Err(why.into()),
        }
    }

    pub(super) fn fingerprint(&self) -> Fingerprint {
        Fingerprint {
            policy: self.policy.clone(),
            wanted_engines: self.wanted_engines.clone(),
            engine_to_digest: self
                .engines
                .iter()
                .map(|(name, code)| (name.clone(), code.digest().into()))
                .collect(),
        }
    }
}
