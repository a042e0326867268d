//! A set's revisions. They are stored in a Secret in the host's namespace, so they survive a lost status.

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

/// Everything that a set's Addons are generated from. The same input always gives the same revision.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SetRevision {
    pub(super) id: String,
    /// The set's template, with the version and the plugin digest filled in.
    pub(super) template: AddonSpec,
    pub(super) overrides: Vec<Override>,
    plugin_version: semver::Version,
}

impl SetRevision {
    pub(super) fn sources(&self) -> impl Iterator<Item = &ValuesSource> {
        self.template.values_from.iter().chain(self.overrides.iter().flat_map(|entry| &entry.values_from))
    }

    /// Drops the snapshot names, so that values are read from their sources. A preview stores no snapshots.
    pub(super) fn with_live_sources(mut self) -> Self {
        let overriding = self.overrides.iter_mut().flat_map(|entry| &mut entry.values_from);
        overriding.chain(&mut self.template.values_from).for_each(|source| source.snapshot.clear());
        self
    }

    /// Whether `spec` asks for this revision, as far as one can tell without the plugin.
    fn matches_spec(&self, spec: &AddonSetSpec) -> bool {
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

/// The revisions that a set stores. An Addon at any other revision has all that it needs in its own spec.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct SetHistory {
    /// The revision that the set's input last resolved to.
    pub(super) latest: Option<SetRevision>,
    /// The last revision whose rollout succeeded.
    pub(super) completed: Option<SetRevision>,
    /// Why `latest` was rolled back. It is not tried again until the input changes.
    pub(super) rejection: Option<String>,
    /// The value of `davit.dev/retry` that was last handled.
    pub(super) retry: String,
}

impl SetHistory {
    /// The revision that clusters are moved to.
    pub(super) fn target_revision(&self) -> Option<&SetRevision> {
        if self.rejection.is_some() { self.completed.as_ref() } else { self.latest.as_ref() }
    }

    /// Whether the target revision has already completed a rollout.
    pub(super) fn is_target_completed(&self) -> bool {
        self.target_revision().map(|revision| &revision.id)
            == self.completed.as_ref().map(|revision| &revision.id)
    }

    /// Resolves the set's input to a revision, and makes that `latest`. `spec` names snapshots in place of
    /// live sources.
    ///
    /// An error blocks the rollout of any revision that has not completed one before.
    pub(super) fn update_latest(
        &mut self,
        spec: &AddonSetSpec,
        releases: &[Arc<dyn Plugin>],
    ) -> Result<(), Problem> {
        let template = &spec.template.spec;
        let installed = self.completed.as_ref().map(|completed| completed.template.version.as_str());
        let if_matching =
            |stored: &Option<SetRevision>| stored.clone().filter(|stored| stored.matches_spec(spec));
        // Removing a plugin file must change no cluster, even if an older release is still loaded.
        let revision = match release::choose(releases, template, installed) {
            Ok(choice) => {
                let plugin_version = choice.plugin.description().plugin_version.clone();
                if_matching(&self.completed)
                    .filter(|stored| stored.plugin_version > plugin_version)
                    .unwrap_or_else(|| {
                        let plugin_digest = choice.plugin.digest().into();
                        let template =
                            AddonSpec { version: choice.version, plugin_digest, ..template.clone() };
                        let id = digest(&(&template, &spec.overrides))[..10].to_owned();
                        SetRevision { id, template, overrides: spec.overrides.clone(), plugin_version }
                    })
            }
            Err(problem) if problem.reason != Reason::PluginMissing => return Err(problem),
            // After a restart, a plugin from a registry is missing for a while. That must not send a rollout
            // back to the completed revision.
            Err(problem) if if_matching(&self.latest).is_some() => {
                return if self.is_target_completed() { Ok(()) } else { Err(problem) };
            }
            Err(problem) => if_matching(&self.completed).ok_or(problem)?,
        };
        if self.latest.as_ref() != Some(&revision) {
            (self.latest, self.rejection) = (Some(revision), None);
        }
        Ok(())
    }

    /// Acts on a new value of `davit.dev/retry`.
    pub(super) fn handle_retry(&mut self, request: &str) {
        if !request.is_empty() && request != self.retry {
            (self.retry, self.rejection) = (request.into(), None);
        }
    }
}

/// The Secrets that hold one set's history and its snapshots of values.
pub(super) struct SetHistoryStore {
    address: ObjectRef,
    id: String,
    owner: String,
}

impl SetHistoryStore {
    pub(super) fn new(settings: &Settings, set: &Object) -> Self {
        let owner = format!("{}/{}/{}", settings.installation, set.namespace(), set.name());
        // Not read through `AddonSetSpec`: the Secrets of a set with an unreadable spec must still be found, to
        // delete them with its namespace.
        let id = digest(&(&owner, set.text("/spec/template/spec/plugin")));
        let address = ObjectRef::new("v1", "Secret", &settings.namespace, &format!("davit.set.{id}"));
        Self { address, id, owner }
    }

    pub(super) fn query(&self) -> Query {
        Query::all("v1", "Secret", &self.address.namespace).labelled(keys::STORED_FOR, &self.id)
    }

    /// Labels `secret` so that [`Self::query`] finds it.
    pub(super) fn with_labels(&self, mut secret: Object) -> Object {
        secret.set(&["metadata", "labels", keys::STORED_FOR], self.id.as_str());
        secret.set(&["metadata", "annotations", keys::STORED_FOR], self.owner.as_str());
        secret
    }

    /// Reads the history from `secrets`. It is empty if its Secret does not exist.
    pub(super) fn load(&self, secrets: &[Object]) -> Result<SetHistory, Problem> {
        let Some(secret) = self.find(secrets) else { return Ok(SetHistory::default()) };
        let bytes = |pointer| BASE64_STANDARD.decode(secret.text(pointer)).unwrap_or_default();
        if bytes("/data/format") == FORMAT.as_bytes()
            && let Ok(history) = serde_json::from_slice(&bytes("/data/ledger"))
        {
            return Ok(history);
        }
        Err(Reason::RevisionUnreadable.because(format!(
            "{} is damaged, or from a newer Davit; restore it, run that version, or delete it to start anew",
            self.address
        )))
    }

    /// The write that stores `history`. It fails with a conflict if the Secret has changed since `secrets`
    /// were read.
    pub(super) fn save(&self, history: &SetHistory, secrets: &[Object]) -> Write {
        let encode = |text: &str| BASE64_STANDARD.encode(text);
        let data = json!({"format": encode(FORMAT), "ledger": encode(&json!(history).to_string())});
        match self.find(secrets) {
            Some(old) => Write::MergePatch(
                self.address.clone(),
                json!({"metadata": {"resourceVersion": old.resource_version()}, "data": data}),
            ),
            None => {
                let mut secret = self.with_labels(Object::named(&self.address));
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
