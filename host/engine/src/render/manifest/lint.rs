//! Checks for errors in a rendered object that can be found before anything is written.
//!
//! Each error completes a sentence that starts with the object's name.

use std::collections::BTreeSet;

use davit_api::keys;
use serde_json::Value;

use super::options::ObjectOptions;
use crate::k8s::{Object, ObjectRef};

/// A stored revision nests objects a few levels deeper, and serde_json reads at most 128 levels.
pub(crate) const MAX_DEPTH: usize = 100;

pub(super) fn object(object: &Object) -> Result<(), String> {
    name(&object.reference())?;
    if depth(object.json()) > MAX_DEPTH {
        return Err(format!("is nested more than {MAX_DEPTH} levels deep"));
    }
    for path in ["/metadata/labels", "/metadata/annotations"] {
        strings_only(object, path)?;
    }
    if object.is("", "Secret") {
        strings_only(object, "/stringData")?;
        if object.text("/type") == keys::REVISION_SECRET_TYPE || object.label(keys::REVISION_OF).is_some() {
            return Err("poses as one of Davit's stored revisions".into());
        }
    }
    ObjectOptions::parse(object)?;
    repeated_env_name(object).map_or(Ok(()), Err)
}

/// Checks that each part of a reference is safe to use as a segment of a URL path.
pub(super) fn name(target: &ObjectRef) -> Result<(), String> {
    let is_segment = |text: &str| {
        !matches!(text, "" | "." | "..")
            && text.len() <= 253
            && !text.contains(|character: char| character.is_control() || "/%".contains(character))
    };
    let fields = [
        ("apiVersion", target.api_version.splitn(2, '/').all(is_segment)),
        ("kind", is_segment(&target.kind)),
        ("namespace", target.namespace.is_empty() || is_segment(&target.namespace)),
        ("name", is_segment(&target.name)),
    ];
    match fields.iter().find(|(_, valid)| !valid) {
        Some((field, _)) => Err(format!("has a {field} that Kubernetes does not allow")),
        None => Ok(()),
    }
}

pub(crate) fn depth(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(depth).max().unwrap_or(0),
        Value::Object(map) => map.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn strings_only(object: &Object, pointer: &str) -> Result<(), String> {
    let field = pointer.trim_start_matches('/').replace('/', ".");
    match object.at(pointer) {
        Value::Null => Ok(()),
        Value::Object(map) => match map.iter().find(|(_, value)| !value.is_string() && !value.is_null()) {
            Some((key, _)) => Err(format!("has {field}.{key}, which is not a string; put it in quotes")),
            None => Ok(()),
        },
        _ => Err(format!("has {field} that are not a map")),
    }
}

/// Finds an environment variable that a container sets twice. `kubectl create` accepts that, but server-side
/// apply does not.
fn repeated_env_name(object: &Object) -> Option<String> {
    if !matches!(object.group(), "" | "apps" | "batch") {
        return None;
    }
    let pods = ["/spec", "/spec/template/spec", "/spec/jobTemplate/spec/template/spec"];
    let mut lists =
        pods.iter().flat_map(|pod| ["initContainers", "containers"].map(|list| format!("{pod}/{list}")));
    lists.find_map(|list| {
        object.items(&list).iter().enumerate().find_map(|(index, container)| {
            let mut seen = BTreeSet::new();
            let mut names =
                container["env"].as_array()?.iter().filter_map(|variable| variable["name"].as_str());
            let repeated = names.find(|name| !seen.insert(*name))?;
            Some(format!("sets {repeated} twice in {list}/{index}/env; remove one"))
        })
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing;

    #[test]
    fn a_name_cannot_reach_another_url() {
        for bad in ["..", "a/status", "a%2Fb"] {
            assert!(name(&ObjectRef::new("v1", "Pod", "ns", bad)).is_err(), "{bad}");
            assert!(name(&ObjectRef::new("v1", "Pod", bad, "p")).is_err(), "{bad}");
        }
        assert!(name(&ObjectRef::new("apps/v1/..", "Pod", "ns", "p")).is_err());
        assert_eq!(
            name(&ObjectRef::new("rbac.authorization.k8s.io/v1", "ClusterRole", "", "system:x")),
            Ok(())
        );
    }

    #[test]
    fn a_repeated_variable_is_refused_with_its_path() {
        let pod = json!({"containers": [{"env": [{"name": "A"}, {"name": "B"}, {"name": "A"}]}]});
        let deployment =
            testing::object("apps/v1/Deployment/d", json!({"spec": {"template": {"spec": pod}}}));
        assert_eq!(
            object(&deployment).unwrap_err(),
            "sets A twice in /spec/template/spec/containers/0/env; remove one"
        );
    }

    #[test]
    fn a_plugin_cannot_forge_a_revision() {
        assert!(
            object(&testing::object("v1/Secret/s", json!({"type": keys::REVISION_SECRET_TYPE}))).is_err()
        );
    }
}
