//! The `davit.dev/*` annotations by which a plugin sets options on one object.

use std::fmt;

use davit_api::keys;
use serde::{Deserialize, Serialize};

use crate::k8s::{Object, ObjectRef};
use crate::plugin::Moment;

/// How Davit treats one rendered object.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct ObjectOptions {
    pub(crate) wave: i32,
    /// Empty unless the object is a hook.
    pub(crate) hooks: Vec<HookPoint>,
    pub(crate) hook_cleanup: bool,
    /// Whether the object is kept when it would otherwise be pruned.
    pub(crate) keep: bool,
    pub(crate) update: UpdatePolicy,
    pub(crate) created_by_workload: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum UpdatePolicy {
    #[default]
    InPlace,
    Never,
    /// Updates in place, and recreates the object if an immutable field has changed.
    Recreate,
}

/// When a hook runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct HookPoint(pub(crate) Moment, pub(crate) HookEvent);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum HookEvent {
    Install,
    Upgrade,
    Rollback,
    Delete,
}

impl fmt::Display for HookPoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let moment = if self.0 == Moment::Before { "pre" } else { "post" };
        write!(f, "{moment}-{}", format!("{:?}", self.1).to_lowercase())
    }
}

impl ObjectOptions {
    /// The options of an object that has passed [`ObjectOptions::parse`].
    pub(crate) fn of(object: &Object) -> Self {
        Self::parse(object).unwrap_or_default()
    }

    /// Parses the object's annotations. The error completes a sentence that starts with the object's name.
    pub(crate) fn parse(object: &Object) -> Result<Self, String> {
        let holds_data = holds_data(&object.reference());
        let flag = |key| annotation(object, key, "true or false", |text| text.parse::<bool>().ok());
        let update = annotation(object, keys::UPDATE, "create-only or recreate", |text| match text {
            "create-only" => Some(UpdatePolicy::Never),
            "recreate" => Some(UpdatePolicy::Recreate),
            _ => None,
        })?;
        if holds_data && update == Some(UpdatePolicy::Recreate) {
            return Err(format!("holds data, so it is never recreated; remove {}", keys::UPDATE));
        }
        let points = "a list of pre- or post- and install, upgrade, rollback or delete, such as pre-install";
        let hooks = annotation(object, keys::HOOK, points, |text| text.split(',').map(hook_point).collect())?;
        let disposable = deletes_itself(object);
        let shared = flag(keys::SHARED)?.unwrap_or(false);
        Ok(Self {
            wave: annotation(object, keys::WAVE, "an integer", |text| text.parse().ok())?.unwrap_or(0),
            hooks: hooks.unwrap_or_default(),
            hook_cleanup: flag(keys::HOOK_CLEANUP)?.unwrap_or(disposable),
            keep: flag(keys::PRUNE).map(|_| object.keep_annotation().unwrap_or(holds_data || shared))?,
            update: update.unwrap_or(if disposable { UpdatePolicy::Recreate } else { UpdatePolicy::InPlace }),
            created_by_workload: flag(keys::CREATED_BY_WORKLOAD)?.unwrap_or(false),
        })
    }
}

fn annotation<T>(
    object: &Object,
    key: &str,
    expected: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, String> {
    let parse = |text| parse(text).ok_or_else(|| format!("has {key}: {text:?}, which must be {expected}"));
    object.annotation(key).map(parse).transpose()
}

fn hook_point(text: &str) -> Option<HookPoint> {
    let events = [HookEvent::Install, HookEvent::Upgrade, HookEvent::Rollback, HookEvent::Delete];
    let mut points =
        events.into_iter().flat_map(|event| [Moment::Before, Moment::After].map(|at| HookPoint(at, event)));
    points.find(|point| point.to_string() == text.trim())
}

pub(crate) fn is_crd(target: &ObjectRef) -> bool {
    (target.group(), target.kind.as_str()) == ("apiextensions.k8s.io", "CustomResourceDefinition")
}

/// Whether other addons or installers may bring the object too.
pub(crate) fn is_shared(object: &Object) -> bool {
    object.annotation(keys::SHARED) == Some("true")
}

/// The object as its author wrote it, before an engine marked it as shared.
pub(crate) fn unshared(object: &Object) -> Object {
    let mut object = object.clone();
    object.remove(&["metadata", "annotations", keys::SHARED]);
    if object.at("/metadata/annotations").as_object().is_none_or(serde_json::Map::is_empty) {
        object.remove(&["metadata", "annotations"]);
    }
    object
}

/// Whether deleting the object would also delete users' data.
pub fn holds_data(target: &ObjectRef) -> bool {
    is_crd(target)
        || matches!(
            (target.group(), target.kind.as_str()),
            ("", "Namespace" | "PersistentVolumeClaim" | "PersistentVolume")
        )
}

/// Whether this is a Job that the cluster removes once it has finished.
pub(crate) fn deletes_itself(object: &Object) -> bool {
    object.is("batch", "Job") && !object.at("/spec/ttlSecondsAfterFinished").is_null()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    fn parse(path: &str, key: &str, value: &str) -> Result<ObjectOptions, String> {
        ObjectOptions::parse(&object(path, json!({"metadata": {"annotations": {key: value}}})))
    }

    #[test]
    fn kinds_that_hold_data_are_kept_unless_they_opt_in() {
        assert!(parse("v1/Namespace/n", keys::WAVE, "0").unwrap().keep);
        assert!(!parse("v1/Namespace/n", keys::PRUNE, "true").unwrap().keep);
        assert!(parse("v1/ConfigMap/c", keys::PRUNE, "false").unwrap().keep);
        assert!(parse("v1/ConfigMap/c", keys::HELM_RESOURCE_POLICY, "keep").unwrap().keep);
        assert!(!parse("v1/ConfigMap/c", keys::HELM_RESOURCE_POLICY, "other").unwrap().keep);
        assert!(
            parse("v1/PersistentVolumeClaim/c", keys::UPDATE, "recreate").unwrap_err().contains("holds data")
        );
    }

    #[test]
    fn a_misspelt_option_is_refused_with_the_choices() {
        assert_eq!(
            parse("v1/ConfigMap/c", keys::PRUNE, "no").unwrap_err(),
            r#"has davit.dev/prune: "no", which must be true or false"#
        );
        assert!(parse("batch/v1/Job/j", keys::HOOK, "pre-install,postupgrade").is_err());
        assert_eq!(
            parse("batch/v1/Job/j", keys::HOOK, "pre-install, post-delete").unwrap().hooks,
            [HookPoint(Moment::Before, HookEvent::Install), HookPoint(Moment::After, HookEvent::Delete)]
        );
    }
}
