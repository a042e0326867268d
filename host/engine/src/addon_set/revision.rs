//! A set's revision: everything that its Addons are made from, but for each cluster's own inputs.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use davit_api::{AddonSpec, Override, ValuesKind, ValuesSource};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::snapshots::source_key;
use crate::digest::digest;
use crate::plugin::Plugin;
use crate::render::release;
use crate::render::wrapping::WrappedRelease;

/// The same input always gives the same revision.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SetRevision {
    pub(super) id: String,
    /// The set's template, with the version, the plugin's digest and the snapshots filled in.
    pub(super) template: AddonSpec,
    pub(super) overrides: Vec<Override>,
    pub(super) plugin_version: semver::Version,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) parts: Option<PinnedParts>,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub(super) cluster_values: Map<String, Value>,
    /// For each version that an override names, the release that offers it, if there is one.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) pins: BTreeMap<String, Pin>,
}

/// One release of the plugin.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Pin {
    pub(super) digest: String,
    pub(super) plugin_version: semver::Version,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) parts: Option<PinnedParts>,
}

/// What the digest of a wrapper with its parts covers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct PinnedParts {
    /// The wrapper's own digest.
    pub(super) wrapper: String,
    wrapped: Vec<WrappedRelease>,
}

impl Pin {
    pub(super) fn of(release: &dyn Plugin) -> Self {
        let parts = release.composition().map(|_| PinnedParts {
            wrapper: release::own_digest(release).into(),
            wrapped: WrappedRelease::all_of(release),
        });
        Self {
            digest: release.digest().into(),
            plugin_version: release.description().plugin_version.clone(),
            parts,
        }
    }

    /// Whether `loaded` is older than this, or wraps something older, and `spec` does not ask for that.
    pub(super) fn would_be_downgraded_to(&self, loaded: &Self, spec: &AddonSpec) -> bool {
        match (self.plugin_version.cmp(&loaded.plugin_version), &self.parts, &loaded.parts) {
            (Ordering::Greater, ..) => !release::is_pinned(spec),
            (Ordering::Equal, Some(stored), Some(loaded)) => {
                let pins_parts = !spec.plugin_digest.is_empty() && spec.plugin_digest != loaded.wrapper;
                !pins_parts && WrappedRelease::downgrade(&stored.wrapped, &loaded.wrapped).is_some()
            }
            _ => false,
        }
    }
}

impl SetRevision {
    /// Derives `id` from the rest.
    pub(super) fn with_id(mut self) -> Self {
        // What Davit 0.1.0 could store keeps the ID that it had there.
        self.id = match self.cluster_values.is_empty() && self.pins.is_empty() {
            true => digest(&(&self.template, &self.overrides)),
            false => digest(&(&self.template, &self.overrides, &self.cluster_values, &self.pins)),
        };
        self.id.truncate(10);
        self
    }

    /// Equal for two revisions that differ only in the content of Secrets.
    pub(super) fn spec_id(&self) -> String {
        self.with_secrets(|_| Some(String::new())).id
    }

    /// The same, with the snapshot of each Secret for which `snapshot` gives another.
    pub(super) fn with_secrets(&self, snapshot: impl Fn(&ValuesSource) -> Option<String>) -> Self {
        let mut revision = self.clone();
        let overriding = revision.overrides.iter_mut().flat_map(|entry| &mut entry.values_from);
        for source in overriding.chain(&mut revision.template.values_from) {
            if let Some(snapshot) = snapshot(source).filter(|_| source.kind == ValuesKind::Secret) {
                source.snapshot = snapshot;
            }
        }
        revision.with_id()
    }

    /// Whether all in which `changed` differs from `before` is still so in this revision, among the overrides
    /// that `selects` picks. The content of Secrets counts only where it is the whole change.
    pub(super) fn keeps_change(
        &self,
        before: Option<&Self>,
        changed: &Self,
        selects: impl Fn(&Override) -> bool,
    ) -> bool {
        let is_rotation = before.is_some_and(|before| before.spec_id() == changed.spec_id());
        let content = |revision: &Self| {
            let mut revision = revision.with_secrets(|_| (!is_rotation).then(String::new));
            revision.overrides.retain(&selects);
            json!([revision.template, revision.cluster_values, revision.overrides])
        };
        let (before, changed, now) =
            (before.map(content).unwrap_or_default(), content(changed), content(self));
        let changes = json_patch::diff(&before, &changed).0;
        !changes.is_empty()
            && changes
                .iter()
                .map(|it| it.path().as_str())
                .all(|path| now.pointer(path) == changed.pointer(path))
    }

    pub(super) fn sources(&self) -> impl Iterator<Item = &ValuesSource> {
        self.template.values_from.iter().chain(self.overrides.iter().flat_map(|entry| &entry.values_from))
    }

    /// The snapshot that this revision has of the same source.
    pub(super) fn snapshot_of(&self, source: &ValuesSource) -> Option<String> {
        let key = source_key(source);
        let same = self.sources().find(|own| !own.snapshot.is_empty() && source_key(own) == key);
        same.map(|own| own.snapshot.clone())
    }

    /// Each version that some cluster is to run, with its release. The template's comes first.
    pub(super) fn releases(&self) -> impl Iterator<Item = (&str, Pin)> {
        let overriding = self.pins.iter().map(|(version, pin)| (version.as_str(), pin.clone()));
        [(self.template.version.as_str(), self.pin())].into_iter().chain(overriding)
    }

    /// The template's release.
    pub(super) fn pin(&self) -> Pin {
        Pin {
            digest: self.template.plugin_digest.clone(),
            plugin_version: self.plugin_version.clone(),
            parts: self.parts.clone(),
        }
    }
}
