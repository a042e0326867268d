//! Reads manifests as Kubernetes objects.

use davit_sdk::{Object, Result, Value};

use crate::errors::{bundle_error, yaml_error};

pub(crate) fn plain_objects(path: &str, bytes: &[u8]) -> Result<Vec<Object>> {
    let manifests = davit_yaml::manifests_with_lines(bytes).map_err(|error| {
        let mut invalid = yaml_error(path, &error);
        let line = error.line().and_then(|line| bytes.split(|byte| *byte == b'\n').nth(line.checked_sub(1)?));
        if line.is_some_and(|line| line.windows(2).any(|pair| matches!(pair, b"{{" | b"{%"))) {
            invalid.message += "; if this is a template, end its name in .yaml.j2";
        }
        invalid
    })?;
    manifests
        .into_iter()
        .map(|(line, manifest)| to_object(manifest).map_err(|why| bundle_error(path, Some(line), why)))
        .collect()
}

/// Checks that a manifest is a Kubernetes object.
pub(crate) fn to_object(manifest: Value) -> Result<Object, String> {
    let object = Object::from(manifest);
    if object.text("/apiVersion").starts_with("kustomize.config.k8s.io/") {
        return Err(
            "a bundle is not run through kustomize; put the output of `kustomize build` here instead".into(),
        );
    }
    object.check_identity().map(|()| object)
}
