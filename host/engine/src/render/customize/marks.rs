//! Keeps a patch from changing how Davit treats an object by accident, or from seeming to when it does not.

use davit_api::keys;
use serde_json::Value;

use crate::k8s::Object;

/// The annotations that the host sets when it applies an object, whatever the render says.
const SET_BY_HOST: [&str; 6] =
    [keys::OWNER, keys::REVISION, keys::STEP, keys::RELEASED, keys::APPLIED_BY, keys::ADOPT];
const HELM_HOOK_WEIGHT: &str = "helm.sh/hook-weight";

/// Checks what the patch with this JSON `text` has made of the metadata in `before`.
///
/// The annotations that make an object a hook, put it in a wave or keep it from being pruned come back if the
/// patch has dropped them without naming them, as by replacing the whole map.
pub(super) fn protect(before: &Object, after: &mut Object, text: &str) -> Result<(), String> {
    let is_named =
        |key: &str| [key, &key.replace('/', "~1")].iter().any(|it| text.contains(&format!("{it}\"")));
    for (key, value) in before.at("/metadata/annotations").as_object().into_iter().flatten() {
        let is_option = key.starts_with("davit.dev/")
            || key.starts_with(keys::HELM_HOOK)
            || key == keys::HELM_RESOURCE_POLICY;
        if is_option && after.at("/metadata/annotations").get(key).is_none() && !is_named(key) {
            after.set(&["metadata", "annotations", key], Value::clone(value));
        }
    }

    let changes = |key: &str| before.annotation(key) != after.annotation(key);
    let label = (before.label(keys::MANAGED) != after.label(keys::MANAGED)).then_some(keys::MANAGED);
    if let Some(key) = SET_BY_HOST.into_iter().find(|key| changes(key)).or(label) {
        return Err(format!("it changes {key}, which only Davit sets; take that out of the patch"));
    }

    // The Helm engine has already turned Helm's annotations into Davit's.
    let is_cleaned_up = |object: &Object| {
        object.annotation(keys::HELM_HOOK_DELETE_POLICY).is_some_and(|it| it.contains("hook-succeeded"))
    };
    let translated = [
        (changes(keys::HELM_HOOK), keys::HELM_HOOK, keys::HOOK),
        (changes(HELM_HOOK_WEIGHT), HELM_HOOK_WEIGHT, keys::WAVE),
        (is_cleaned_up(before) != is_cleaned_up(after), keys::HELM_HOOK_DELETE_POLICY, keys::HOOK_CLEANUP),
    ];
    match translated.into_iter().find(|(is_changed, _, own)| *is_changed && !is_named(own)) {
        Some((_, helm, own)) => {
            Err(format!("it changes {helm}, which is read before patches are applied; patch {own} instead"))
        }
        None => Ok(()),
    }
}
