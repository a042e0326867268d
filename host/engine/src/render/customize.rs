//! Applies an Addon's `patches`, `images` and `imageRegistries` to what a plugin has returned.
//!
//! Patches and `images` follow kustomize. Where kustomize would silently do nothing, the patch takes effect or
//! is refused; `docs/patches.md` lists those cases. No message quotes a value of an object or a patch.

mod images;
mod marks;
mod mentions;
mod merge;
mod merge_keys;
mod mirrors;
mod operations;
mod patch;
mod selector;
mod target;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use davit_api::{AddonSpec, ImageRule, Override, Patch, Problem, Reason, RegistryRule};
use serde::{Deserialize, Serialize};

use self::images::ImageRewriter;
pub use self::merge_keys::merge_keys;
use self::mirrors::Mirrors;
use self::patch::Patcher;
use super::manifest::{Manifest, NamespaceResolver};
use crate::k8s::{Discovery, Object, ObjectRef};
use crate::plugin::{Step, StepAction};
use crate::text::listing;

/// What the user wants changed in a render. It has no `Debug`, because a patch may hold a secret.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Customization {
    /// `spec.patches`.
    pub patches: Vec<Patch>,
    /// `spec.images`.
    pub images: Vec<ImageRule>,
    /// `spec.imageRegistries`.
    pub image_registries: Vec<RegistryRule>,
}

impl Customization {
    /// The one that an Addon asks for.
    pub fn of(spec: &AddonSpec) -> Self {
        let AddonSpec { patches, images, image_registries, .. } = spec;
        Self { patches: patches.clone(), images: images.clone(), image_registries: image_registries.clone() }
    }

    /// What an override of a set adds.
    pub(crate) fn of_override(entry: &Override) -> Self {
        let Override { patches, images, image_registries, .. } = entry;
        Self { patches: patches.clone(), images: images.clone(), image_registries: image_registries.clone() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Refuses what could be applied to no render. `parent` is the field that holds the three lists.
    pub(crate) fn check(&self, parent: &str) -> Result<(), Problem> {
        Customizer::new(self, parent).map(drop)
    }

    /// The `rendered` objects with the patches and image rules applied, in the same order.
    pub fn apply(
        &self,
        rendered: Vec<Object>,
        target_namespace: &str,
        discovery: &Discovery,
    ) -> Result<(Vec<Object>, Unmatched), Problem> {
        let mut customizer = Customizer::new(self, "spec")?;
        let namespaces = NamespaceResolver::new(&rendered, target_namespace, discovery);
        let objects = rendered.into_iter().filter_map(|it| customizer.customize(it, &namespaces).transpose());
        Ok((objects.collect::<Result<_, _>>()?, customizer.unmatched()))
    }

    /// Like [`Self::apply`], for the steps of an upgrade to `manifest`.
    ///
    /// An image that a step patches in is rewritten too. If a patch renames or deletes the object of a step,
    /// the later steps that name that object follow it, or are left out.
    pub(crate) fn apply_to_steps(
        &self,
        planned: Vec<Step>,
        manifest: &Manifest,
        target_namespace: &str,
        discovery: &Discovery,
    ) -> Result<(Vec<Step>, Unmatched), Problem> {
        let mut customizer = Customizer::new(self, "spec")?;
        let namespaces = NamespaceResolver::new(&manifest.objects, target_namespace, discovery);
        let mut moved = BTreeMap::<ObjectRef, Option<ObjectRef>>::new();
        let mut steps = Vec::new();
        for mut step in planned {
            let named = namespaces.resolve(step.action.target());
            match &mut step.action {
                StepAction::JsonPatch(target, patch) => customizer.images.rewrite_operations(target, patch),
                StepAction::MergePatch(target, patch) => customizer.images.rewrite(target, patch),
                _ => {}
            }
            match &mut step.action {
                StepAction::Apply(object) | StepAction::RunJob { job: object, .. } => {
                    let patched = customizer.customize(object.clone(), &namespaces)?;
                    let now = patched.as_ref().map(|it| namespaces.resolve(it.reference()));
                    if now.as_ref() != Some(&named) {
                        moved.insert(named, now);
                    }
                    let Some(patched) = patched else { continue };
                    *object = patched;
                }
                StepAction::JsonPatch(target, _)
                | StepAction::MergePatch(target, _)
                | StepAction::WaitUntilHealthy(target)
                | StepAction::Delete(target)
                | StepAction::Recreate(target) => match moved.get(&named) {
                    Some(Some(now)) => target.clone_from(now),
                    Some(None) => continue,
                    None => {}
                },
            }
            steps.push(step);
        }
        Ok((steps, customizer.unmatched()))
    }

    /// Where the image rules have probably not done all that was meant. `objects` have had them applied.
    pub fn warnings<'a>(
        &self,
        objects: impl IntoIterator<Item = &'a Object>,
        unmatched: &Unmatched,
    ) -> Vec<Problem> {
        let mirrors = Mirrors::new(&self.image_registries).unwrap_or_default();
        let mentions = mentions::find(objects, &mirrors);
        let still_named = (!mentions.is_empty()).then(|| {
            Reason::RegistryStillNamed.because(format!(
                "imageRegistries changes only the images of containers, so set a value or add a patch for \
                 these: {}",
                listing(mentions, "; ")
            ))
        });
        let unused = (!unmatched.images.is_empty())
            .then(|| Reason::NoMatchingImage.because(listing(unmatched.images.values().cloned(), "; ")));
        still_named.into_iter().chain(unused).collect()
    }
}

/// What has matched nothing, with a message for each, by its position.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Unmatched {
    /// Optional ones are not listed.
    patches: BTreeMap<usize, String>,
    images: BTreeMap<usize, String>,
}

impl Unmatched {
    /// Fails if a patch that is not optional has matched nothing.
    pub fn check(&self) -> Result<(), Problem> {
        if self.patches.is_empty() {
            return Ok(());
        }
        let patches = listing(self.patches.values().cloned(), "; ");
        Err(Reason::PatchFailed.because(format!("{patches}; correct the patch, or set optional: true on it")))
    }

    /// Keeps only what has matched nothing in `other` either.
    pub(crate) fn intersect(&mut self, other: &Self) {
        self.patches.retain(|position, _| other.patches.contains_key(position));
        self.images.retain(|position, _| other.images.contains_key(position));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.patches.is_empty() && self.images.is_empty()
    }
}

/// A parsed [`Customization`], which records what its parts match.
struct Customizer {
    patches: Patcher,
    images: ImageRewriter,
}

impl Customizer {
    fn new(given: &Customization, parent: &str) -> Result<Self, Problem> {
        let invalid = |cause| Reason::InvalidSpec.because(format!("{parent}.{cause}"));
        let mirrors = Mirrors::new(&given.image_registries).map_err(invalid)?;
        Ok(Self {
            patches: Patcher::new(&given.patches).map_err(invalid)?,
            images: ImageRewriter::new(&given.images, mirrors).map_err(invalid)?,
        })
    }

    /// None if a patch deletes the object.
    fn customize(
        &mut self,
        object: Object,
        namespaces: &NamespaceResolver,
    ) -> Result<Option<Object>, Problem> {
        let patched = self.patches.apply(object, namespaces);
        let mut patched = patched.map_err(|cause| Reason::PatchFailed.because(cause))?;
        if let Some(object) = &mut patched {
            self.images.rewrite(&object.reference(), object.json_mut());
        }
        Ok(patched)
    }

    fn unmatched(&self) -> Unmatched {
        Unmatched { patches: self.patches.unmatched(), images: self.images.unmatched() }
    }
}
