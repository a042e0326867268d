//! A set's revisions. They are kept in a Secret of the host's namespace, so they outlive a lost status.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use davit_api::{AddonSetSpec, AddonSpec, Override, Problem, Reason, ValuesSource, keys};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::digest::digest;
use crate::k8s::{Object, ObjectRef, Query};
use crate::plugin::Plugin;
use crate::ports::{Settings, Write};
use crate::render::release;

const FORMAT: &str = "1";

/// All that a set's Addons are made from. The same input gives the same revision again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Revision {
    pub(super) id: String,
    /// With its version and plugin digest filled in.
    pub(super) template: AddonSpec,
    pub(super) overrides: Vec<Override>,
    plugin_version: semver::Version,
}

impl Revision {
    pub(super) fn sources(&self) -> impl Iterator<Item = &ValuesSource> {
        self.template.values_from.iter().chain(self.overrides.iter().flat_map(|entry| &entry.values_from))
    }

    /// For a preview, which stores no snapshots.
    pub(super) fn with_live_sources(mut self) -> Self {
        let overriding = self.overrides.iter_mut().flat_map(|entry| &mut entry.values_from);
        overriding.chain(&mut self.template.values_from).for_each(|source| source.snapshot.clear());
        self
    }

    /// Whether `spec` asks for this revision, as far as one can tell without the plugin.
    fn answers(&self, spec: &AddonSetSpec) -> bool {
        let mut template = spec.template.spec.clone();
        if template.version.is_empty() {
            template.version.clone_from(&self.template.version);
        }
        if template.plugin_digest.is_empty() {
            template.plugin_digest.clone_from(&self.template.plugin_digest);
        }
        template == self.template && spec.overrides == self.overrides
    }
}

/// What a set remembers. Addons at any other revision carry all that they need in their own specs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Ledger {
    /// What the input last stood for.
    pub(super) latest: Option<Revision>,
    /// The last one whose rollout passed.
    pub(super) completed: Option<Revision>,
    /// Why `latest` was rolled back. It is not tried again until the input changes.
    pub(super) rejection: Option<String>,
    /// The `davit.dev/retry` that was last acted on.
    pub(super) retry: String,
}

impl Ledger {
    /// The revision that clusters are moved to.
    pub(super) fn destination(&self) -> Option<&Revision> {
        if self.rejection.is_some() { self.completed.as_ref() } else { self.latest.as_ref() }
    }

    /// Whether the destination has passed a rollout before.
    pub(super) fn is_proven(&self) -> bool {
        self.destination().map(|revision| &revision.id)
            == self.completed.as_ref().map(|revision| &revision.id)
    }

    /// Takes up the input. `spec` names snapshots in place of live sources.
    ///
    /// An error is what keeps clusters from moving to an unproven revision.
    pub(super) fn take(&mut self, spec: &AddonSetSpec, releases: &[Arc<dyn Plugin>]) -> Result<(), Problem> {
        let template = &spec.template.spec;
        let installed = self.completed.as_ref().map(|completed| completed.template.version.as_str());
        let answering = |stored: &Option<Revision>| stored.clone().filter(|stored| stored.answers(spec));
        // Removing a file changes no cluster, even if an older release lies beside it.
        let revision = match release::choose(releases, template, installed) {
            Ok(choice) => {
                let plugin_version = choice.plugin.description().plugin_version.clone();
                answering(&self.completed)
                    .filter(|stored| stored.plugin_version > plugin_version)
                    .unwrap_or_else(|| {
                        let plugin_digest = choice.plugin.digest().into();
                        let template =
                            AddonSpec { version: choice.version, plugin_digest, ..template.clone() };
                        let id = digest(&(&template, &spec.overrides))[..10].to_owned();
                        Revision { id, template, overrides: spec.overrides.clone(), plugin_version }
                    })
            }
            Err(problem) if problem.reason != Reason::PluginMissing => return Err(problem),
            // After a restart a registry's plugin is missing for a while, which must not turn a rollout round.
            Err(problem) if answering(&self.latest).is_some() => {
                return if self.is_proven() { Ok(()) } else { Err(problem) };
            }
            Err(problem) => answering(&self.completed).ok_or(problem)?,
        };
        if self.latest.as_ref() != Some(&revision) {
            (self.latest, self.rejection) = (Some(revision), None);
        }
        Ok(())
    }

    /// Acts on a new value of `davit.dev/retry`.
    pub(super) fn take_retry(&mut self, request: &str) {
        if !request.is_empty() && request != self.retry {
            (self.retry, self.rejection) = (request.into(), None);
        }
    }
}

/// Where one set's ledger and snapshots are kept.
pub(super) struct Shelf {
    address: ObjectRef,
    id: String,
    owner: String,
}

impl Shelf {
    pub(super) fn new(settings: &Settings, set: &Object) -> Self {
        let owner = format!("{}/{}/{}", settings.installation, set.namespace(), set.name());
        let id = digest(&(&owner, set.text("/spec/template/spec/plugin")));
        let address = ObjectRef::new("v1", "Secret", &settings.namespace, &format!("davit.set.{id}"));
        Self { address, id, owner }
    }

    pub(super) fn query(&self) -> Query {
        Query::all("v1", "Secret", &self.address.namespace).labelled(keys::STORED_FOR, &self.id)
    }

    pub(super) fn mark(&self, mut secret: Object) -> Object {
        secret.set(&["metadata", "labels", keys::STORED_FOR], self.id.as_str());
        secret.set(&["metadata", "annotations", keys::STORED_FOR], self.owner.as_str());
        secret
    }

    /// The ledger among `secrets`; an empty one if there is none.
    pub(super) fn open(&self, secrets: &[Object]) -> Result<Ledger, Problem> {
        let Some(secret) = self.find(secrets) else { return Ok(Ledger::default()) };
        let bytes = |pointer| BASE64_STANDARD.decode(secret.text(pointer)).unwrap_or_default();
        let ledger = serde_json::from_slice(&bytes("/data/ledger")).ok();
        ledger.filter(|_| bytes("/data/format") == FORMAT.as_bytes()).ok_or_else(|| {
            Reason::RevisionUnreadable.because(format!(
                "{} is damaged, or from a newer Davit; restore it, run that version, or delete it to start anew",
                self.address
            ))
        })
    }

    /// The write that replaces the ledger among `secrets`, unless another has come first.
    pub(super) fn store(&self, ledger: &Ledger, secrets: &[Object]) -> Write {
        let encode = |text: &str| BASE64_STANDARD.encode(text);
        let data = json!({"format": encode(FORMAT), "ledger": encode(&json!(ledger).to_string())});
        match self.find(secrets) {
            Some(old) => Write::MergePatch(
                self.address.clone(),
                json!({"metadata": {"resourceVersion": old.resource_version()}, "data": data}),
            ),
            None => {
                let mut secret = self.mark(Object::named(&self.address));
                secret.set(&["type"], "davit.dev/set");
                secret.set(&["data"], data);
                Write::Create(secret)
            }
        }
    }

    fn find<'a>(&self, secrets: &'a [Object]) -> Option<&'a Object> {
        secrets.iter().find(|secret| self.address.refers_to(secret))
    }
}
