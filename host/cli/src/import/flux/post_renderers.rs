//! From `postRenderers` and `commonMetadata` to patches and image rules.

use anyhow::Result;
use davit_api::{ImageRule, Patch, PatchTarget};
use serde_json::json;

use super::fields::Fields;
use crate::import::conversion::Conversion;
use crate::import::release::Release;

pub(super) fn convert(
    conversion: &mut Conversion,
    spec: &mut Fields,
    release: Option<&Release>,
) -> Result<()> {
    for renderer in spec.items("postRenderers") {
        let patches = patches(spec, &format!("{renderer}/kustomize"))?;
        if !patches.is_empty() && !conversion.spec.images.is_empty() {
            conversion.note(
                "Davit applies all patches before any image rule, and Flux one post-renderer after another.",
            );
        }
        conversion.spec.patches.extend(patches);
        let images = spec.items(&format!("{renderer}/kustomize/images"));
        conversion.spec.images.extend(images.iter().filter_map(|image| spec.parsed::<ImageRule>(image)));
    }
    if conversion.spec.patches.iter().any(|patch| patch.target.is_some()) {
        conversion.note(
            "A patch whose target matches nothing stalls the Addon, where Flux ignores it. `davit diff` names such a \
             patch; remove it, or give it `optional: true`.",
        );
    }
    let is_patched = !conversion.spec.patches.is_empty() || !conversion.spec.images.is_empty();
    spec.accept("postRenderStrategy", "combined");
    if is_patched && release.is_none_or(Release::has_hooks) {
        conversion
            .note("Patches and image rules reach the chart's hooks too, which Flux did not do before 2.9.");
    }

    let mut metadata = spec.take("commonMetadata");
    if let Some(maps) = metadata.as_object_mut() {
        maps.retain(|_, map| map.as_object().is_some_and(|map| !map.is_empty()));
        if !maps.is_empty() {
            let target = PatchTarget { kind: ".*".into(), ..PatchTarget::default() };
            let patch = davit_yaml::to_string(&json!({"metadata": maps}))?;
            conversion.spec.patches.push(Patch { target: Some(target), patch, optional: false });
        }
    }
    Ok(())
}

/// In the order in which kustomize applies its three lists. Only the betas have the first and the last.
fn patches(spec: &mut Fields, kustomize: &str) -> Result<Vec<Patch>> {
    let mut patches = Vec::new();
    for item in spec.items(&format!("{kustomize}/patchesStrategicMerge")) {
        patches.push(Patch { patch: davit_yaml::to_string(&spec.take(&item))?, ..Patch::default() });
    }
    let items = spec.items(&format!("{kustomize}/patches"));
    patches.extend(items.iter().filter_map(|item| spec.parsed::<Patch>(item)));
    for item in spec.items(&format!("{kustomize}/patchesJson6902")) {
        let patch = davit_yaml::to_string(&spec.take(&format!("{item}/patch")))?;
        patches.push(Patch { target: spec.parsed(&format!("{item}/target")), patch, optional: false });
    }
    Ok(patches)
}
