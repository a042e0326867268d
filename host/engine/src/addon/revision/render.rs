//! The part of a revision that came from the plugin, and whether today's input still stands for it.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use davit_api::{AddonSpec, AddonStatus, EquivalentPlugin, Problem, Reason};
use serde::{Deserialize, Serialize};

use crate::plugin::{ClusterReads, Context, Description, Plugin};
use crate::render::customize::{Customization, Unmatched};
use crate::render::wrapping::WrappedRelease;
use crate::render::{Manifest, release};

/// A plugin's result, and what it was given.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Render {
    /// The release of the plugin.
    pub plugin_version: semver::Version,
    /// Its digest.
    pub plugin_digest: String,
    /// What it wrapped. The digest covers that too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub wrapped: Vec<WrappedRelease>,
    /// Exactly what it was called with.
    pub context: Context,
    /// The part of the context's cluster that the objects depend on. Davit 0.1.0 did not record it.
    #[serde(default, skip_serializing_if = "ClusterReads::is_everything")]
    pub(crate) reads: ClusterReads,
    /// The objects.
    pub manifest: Manifest,
    /// A digest of the values before defaults, which a plugin's next release may change.
    pub(crate) given_values: String,
    /// The context's kept values, and those that the call added.
    pub(crate) kept: BTreeMap<String, String>,
    /// The values that came from Secrets, to be masked also after those have changed.
    pub(crate) secret_values: BTreeSet<String>,
    /// The patches and image rules that the objects have had applied.
    #[serde(default, skip_serializing_if = "Customization::is_empty")]
    pub(crate) customization: Customization,
    /// Those of them that matched nothing.
    #[serde(default, skip_serializing_if = "Unmatched::is_empty")]
    pub(crate) unmatched: Unmatched,
    /// What the release said, for when it is not loaded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) always_managed: bool,
    /// What the release said, for when it is not loaded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) upgrade_on_adoption: bool,
}

impl Render {
    /// Where the image rules have probably not done all that was meant.
    pub fn image_warnings(&self) -> Vec<Problem> {
        self.customization.warnings(self.manifest.objects.iter().chain(&self.manifest.hooks), &self.unmatched)
    }

    /// Whether the plugin has generated values, such as passwords, that the host keeps.
    pub fn has_kept_values(&self) -> bool {
        !self.kept.is_empty()
    }

    /// Whether it is that of revision 0, which no values have gone into.
    pub(super) fn is_baseline(&self) -> bool {
        self.given_values.is_empty()
    }

    /// Whether `spec` asks for this render, as far as that can be told without calling the plugin.
    pub(crate) fn matches_spec(&self, spec: &AddonSpec, given_values: &str, status: &AddonStatus) -> bool {
        let unset_or = |wanted: &str, actual: &str| wanted.is_empty() || wanted == actual;
        let is_same_release =
            unset_or(spec.plugin_version.trim_start_matches('v'), &self.plugin_version.to_string())
                && unset_or(&spec.plugin_digest, &self.plugin_digest);
        self.given_values == given_values
            && self.customization == Customization::of(spec)
            && unset_or(&spec.version, &self.context.version)
            && unset_or(&spec.target_namespace, &self.context.target_namespace)
            && (is_same_release || status.equivalent_plugins.contains(&self.equivalent(spec)))
    }

    /// Why `loaded` may not replace the release that made this render: it is older, or wraps something older, and
    /// `spec` does not ask for that.
    pub(crate) fn downgrade_to(&self, loaded: &dyn Plugin, spec: &AddonSpec) -> Option<Problem> {
        let Description { name, plugin_version, .. } = loaded.description();
        let message = match self.plugin_version.cmp(plugin_version) {
            Ordering::Greater if !release::is_pinned(spec) => format!(
                "release {} of {name} is no longer loaded; to move back to {plugin_version}, set spec.pluginVersion",
                self.plugin_version
            ),
            Ordering::Equal
                if spec.plugin_digest != loaded.content_digest() && spec.plugin_digest != loaded.digest() =>
            {
                let wrapped = WrappedRelease::all_of(loaded);
                let (newer, older) = WrappedRelease::downgrade(&self.wrapped, &wrapped)?;
                format!(
                    "release {} of {}, which {name} wraps, is no longer loaded; to move back to {}, set \
                     spec.pluginDigest to {}",
                    newer.plugin_version,
                    newer.target.plugin,
                    older.plugin_version,
                    loaded.content_digest()
                )
            }
            _ => return None,
        };
        Some(Reason::PluginMissing.because(message))
    }

    /// Whether both were made from the same release, version, values, patches and image rules.
    pub(crate) fn has_input_of(&self, other: &Self) -> bool {
        (&self.plugin_version, &self.given_values) == (&other.plugin_version, &other.given_values)
            && self.wrapped == other.wrapped
            && self.customization == other.customization
            && self.context.version == other.context.version
            && self.context.target_namespace == other.context.target_namespace
    }

    /// Whether the release that `spec.pluginDigest` names has given this render.
    pub(crate) fn is_by_pinned(&self, spec: &AddonSpec, status: &AddonStatus) -> bool {
        spec.plugin_digest == self.plugin_digest || status.equivalent_plugins.contains(&self.equivalent(spec))
    }

    /// The context in which `plugin` should give this render again.
    pub(crate) fn context_for(&self, plugin: &dyn Plugin) -> Context {
        let mut context = self.context.clone();
        // Another build may draw other values from the same seed, so it gets those that were drawn.
        if plugin.digest() != self.plugin_digest {
            context.kept.clone_from(&self.kept);
            context.options.iter_mut().for_each(|options| options.spec_changed = false);
        }
        context
    }

    /// Records that the release which `spec` pins gives this render too.
    pub(crate) fn note_equivalent(&self, spec: &AddonSpec, status: &mut AddonStatus) {
        const KEPT: usize = 5;
        let (known, pinned) = (&mut status.equivalent_plugins, self.equivalent(spec));
        if !pinned.digest.is_empty() && pinned.digest != self.plugin_digest && !known.contains(&pinned) {
            known.insert(0, pinned);
            known.truncate(KEPT);
        }
    }

    /// Names the render by its context's revision number, which a rollback does not change.
    fn equivalent(&self, spec: &AddonSpec) -> EquivalentPlugin {
        EquivalentPlugin { digest: spec.plugin_digest.clone(), revision: self.context.revision.cast_signed() }
    }
}
