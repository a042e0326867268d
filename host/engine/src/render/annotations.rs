//! Finds `davit.dev/*` annotations that have no effect, most often because they are misspelt.

use davit_api::keys;
use strsim::osa_distance;

use crate::k8s::Object;

const PREFIX: &str = "davit.dev/";

/// What a plugin may put on any object.
const OPTIONS: &[&str] = &[
    keys::WAVE,
    keys::HOOK,
    keys::HOOK_CLEANUP,
    keys::PRUNE,
    keys::SHARED,
    keys::UPDATE,
    keys::CREATED_BY_WORKLOAD,
    keys::READY_CONDITION,
];
/// What a user may put on an Addon.
const REQUESTS: &[&str] = &[
    keys::HOLD,
    keys::RETRY,
    keys::ROLLBACK,
    keys::FORCE,
    keys::TAKE_OVER,
    keys::REGENERATE,
    keys::SKIP_DELETE_HOOKS,
    keys::SKIP_WINDOW,
];
/// What Davit writes on an Addon or an AddonSet that no plugin has rendered.
const RESOURCE_MARKS: &[&str] = &[keys::BUNDLE, keys::ORPHAN, keys::CLUSTER_INPUTS];
/// What Davit itself writes. A render may have copied it from a live object.
const MARKS: &[&str] = &[
    keys::OWNER,
    keys::REVISION,
    keys::STEP,
    keys::APPLIED_BY,
    keys::RELEASED,
    keys::BUNDLE,
    keys::ORPHAN,
    keys::CLUSTER_INPUTS,
    keys::ROLLOUT,
    keys::ADOPT,
    keys::ORPHANED_BY,
    keys::COPIED_LABELS,
    keys::COPIED_PAUSE,
    keys::CLUSTER_API_UID,
    keys::CLUSTER_UID,
    keys::SERVER,
];

/// A message for each annotation of `object` that seems meant for Davit and has no effect, and for each label
/// that should be an annotation.
pub fn unknown_annotations(object: &Object) -> Vec<String> {
    let mut messages = unknown_among(object, OPTIONS, MARKS);
    if !matches!(object.group(), "apps" | "batch") {
        return messages;
    }
    let template = object.at("/spec/template/metadata/annotations");
    // A chart may put the same annotations on a workload and on its pods.
    let only_on_pods =
        OPTIONS.iter().filter(|key| template.get(key).is_some() && object.annotation(key).is_none());
    messages.extend(only_on_pods.map(|key| {
        format!("{}: the annotation {key} has no effect on the pod template", object.reference())
    }));
    messages
}

/// Like [`unknown_annotations`], for an Addon or an AddonSet as it is stored.
pub(crate) fn unknown_annotations_of_resource(resource: &Object) -> Vec<String> {
    let is_rendered = resource.annotation(keys::OWNER).or(resource.annotation(keys::RELEASED)).is_some();
    if is_rendered { unknown_annotations(resource) } else { unknown_among(resource, &[], RESOURCE_MARKS) }
}

fn requests_for(object: &Object) -> &'static [&'static str] {
    match (object.group(), object.kind()) {
        ("davit.dev", "Addon") => REQUESTS,
        ("davit.dev", "AddonSet") => &[keys::HOLD, keys::RETRY, keys::SKIP_WINDOW],
        ("davit.dev", "WorkloadRollout") => &[keys::RETRY],
        ("davit.dev", "TargetCluster") => &[keys::CLUSTER_API],
        _ => &[],
    }
}

fn unknown_among(object: &Object, options: &[&str], marks: &[&str]) -> Vec<String> {
    let settable = || options.iter().chain(requests_for(object)).copied();
    let keys = |map: &str| object.at("/metadata")[map].as_object().into_iter().flat_map(|map| map.keys());

    let unknown =
        keys("annotations").filter(|key| !settable().chain(marks.iter().copied()).any(|it| it == *key));
    let misspelt = unknown.filter_map(|key| {
        let hint = match meant(key, settable()) {
            _ if REQUESTS.contains(&key.as_str()) => " (it belongs on the Addon)".into(),
            _ if OPTIONS.contains(&key.as_str()) => " (it belongs on an object that a plugin renders)".into(),
            _ if key == keys::CLUSTER_API => " (it belongs on a TargetCluster)".into(),
            Some(meant) => format!(" (did you mean `{meant}`?)"),
            None if key.starts_with(PREFIX) => String::new(),
            None => return None,
        };
        Some(format!("the annotation {key} has no effect{hint}"))
    });
    let misplaced = keys("labels").filter(|key| settable().any(|it| it == *key));
    let misplaced =
        misplaced.map(|key| format!("the label {key} has no effect (did you mean an annotation?)"));
    misspelt.chain(misplaced).map(|message| format!("{}: {message}", object.reference())).collect()
}

/// The one of `known` whose name is most like that of `key`. Under a prefix such as `davit.io`, the name must be
/// exact, since that domain may be someone else's.
fn meant<'a>(key: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let (prefix, name) = key.split_once('/')?;
    let limit = match prefix {
        "davit.dev" => name.len().div_ceil(3),
        _ if prefix.to_lowercase().starts_with("davit") => 0,
        _ => return None,
    };
    let name = name.to_lowercase();
    let scored = known.map(|known| (osa_distance(&name, known.trim_start_matches(PREFIX)), known));
    scored.min().filter(|(distance, _)| *distance <= limit).map(|(_, known)| known)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    fn complaint(path: &str, map: &str, key: &str) -> Option<String> {
        unknown_annotations(&object(path, json!({"metadata": {map: {key: "1"}}}))).pop()
    }

    #[test]
    fn a_key_with_no_effect_is_named_with_what_was_meant() {
        for (map, key, ending) in [
            ("annotations", "davit.dev/waves", "(did you mean `davit.dev/wave`?)"),
            ("annotations", "davit.dev/hookCleanup", "(did you mean `davit.dev/hook-cleanup`?)"),
            ("annotations", "davit.io/prune", "(did you mean `davit.dev/prune`?)"),
            ("annotations", "davit.dev/hold", "(it belongs on the Addon)"),
            ("annotations", "davit.dev/something", "has no effect"),
            ("labels", "davit.dev/wave", "(did you mean an annotation?)"),
        ] {
            let complaint = complaint("v1/ConfigMap/c", map, key).unwrap();
            assert!(complaint.starts_with("ConfigMap c: ") && complaint.ends_with(ending), "{complaint}");
        }
        let on_addon = complaint("davit.dev/v1alpha1/Addon/a", "annotations", "davit.dev/hodl").unwrap();
        assert!(on_addon.ends_with("`davit.dev/hold`?)"), "{on_addon}");
    }

    #[test]
    fn options_marks_and_the_keys_of_others_pass() {
        for key in
            [keys::WAVE, keys::OWNER, "helm.sh/hook", "david.dev/wave", "davit.example.com/team", "wave"]
        {
            assert_eq!(complaint("v1/ConfigMap/c", "annotations", key), None);
        }
        assert_eq!(complaint("davit.dev/v1alpha1/Addon/a", "annotations", keys::HOLD), None);
    }
}
