//! Makes a plugin's upgrade patch take effect once, even across a crash.

use davit_api::keys;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::k8s::Object;
use crate::ports::Write;

/// `patch` as one request that also sets the marker `step`, and fails if `live` has changed since it
/// was seen without that marker. None if the marker is there.
///
/// A JSON patch is first tried on `live`, because the server does not say which operation failed.
pub(crate) fn once(patch: &Value, live: &Object, step: &str) -> Result<Option<Write>, String> {
    if live.annotation(keys::STEP) == Some(step) {
        return Ok(None);
    }
    let mut result = live.json().clone();
    let write = if let Value::Array(operations) = patch {
        let parsed = json_patch::Patch::deserialize(patch).map_err(|error| error.to_string())?;
        json_patch::patch(&mut result, &parsed).map_err(|error| {
            let number = error.operation + 1;
            format!("operation {number} of its JSON patch fails at {}: {}", error.path, error.kind)
        })?;
        let mark = match result["metadata"]["annotations"] {
            Value::Object(_) => {
                json!({"op": "add", "path": format!("/metadata/annotations/{}", keys::STEP.replace('/', "~1")), "value": step})
            }
            _ => json!({"op": "add", "path": "/metadata/annotations", "value": {keys::STEP: step}}),
        };
        let guard =
            json!({"op": "replace", "path": "/metadata/resourceVersion", "value": live.resource_version()});
        Write::JsonPatch(live.reference(), operations.iter().cloned().chain([mark, guard]).collect())
    } else {
        json_patch::merge(&mut result, patch);
        let mut guarded = patch.clone();
        let marks = json!({"metadata": {"resourceVersion": live.resource_version(), "annotations": {keys::STEP: step}}});
        json_patch::merge(&mut guarded, &marks);
        Write::MergePatch(live.reference(), guarded)
    };
    let changes = |key| result["metadata"]["annotations"][key].as_str() != live.annotation(key);
    match [keys::OWNER, keys::REVISION, keys::ADOPT].into_iter().find(|key| changes(*key)) {
        Some(key) => Err(format!("its patch would change the annotation {key}, which is Davit's")),
        None => Ok(Some(write)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::object;

    fn live() -> Object {
        object(
            "v1/ConfigMap/c",
            json!({"metadata": {"resourceVersion": "7", "annotations": {keys::OWNER: "a"}}, "list": []}),
        )
    }

    #[test]
    fn an_append_is_not_repeated() {
        let append = json!([{"op": "add", "path": "/list/-", "value": 1}]);
        let Ok(Some(Write::JsonPatch(_, sent))) = once(&append, &live(), "x.2/1") else {
            panic!("no JSON patch")
        };
        let mut patched = live();
        json_patch::patch(patched.json_mut(), &json_patch::Patch::deserialize(&sent).unwrap()).unwrap();
        assert_eq!(patched.at("/list"), &json!([1]));
        assert_eq!(once(&append, &patched, "x.2/1"), Ok(None));
    }

    #[test]
    fn a_wrong_path_is_named() {
        let error =
            once(&json!([{"op": "replace", "path": "/lisst/0", "value": 1}]), &live(), "s").unwrap_err();
        assert_eq!(error, "operation 1 of its JSON patch fails at /lisst/0: path is invalid");
    }

    #[test]
    fn a_patch_cannot_change_the_owner_or_allow_an_adoption() {
        for (annotations, key) in [(Value::Null, keys::OWNER), (json!({keys::ADOPT: "true"}), keys::ADOPT)] {
            let refusal = once(&json!({"metadata": {"annotations": annotations}}), &live(), "s").unwrap_err();
            assert!(refusal.contains(key), "{refusal}");
        }
    }
}
