//! JSON patches (RFC 6902).

use json_patch::{PatchErrorKind, PatchOperation};
use serde_json::{Map, Value, json};

use super::patch::{Budget, footprint};
use crate::k8s::Object;
use crate::render::manifest::lint::{MAX_DEPTH, depth};

pub(super) fn parse(items: Vec<Value>) -> Result<Vec<PatchOperation>, String> {
    // Serde's own message may quote a value.
    let parse = |(index, item)| {
        serde_json::from_value(item).map_err(|_| {
            format!(
                "operation {} needs an op (add, remove, replace, move, copy or test), a path that starts \
                 with /, and the value or from that its op takes",
                index + 1
            )
        })
    };
    items.into_iter().enumerate().map(parse).collect()
}

pub(super) fn apply(
    mut object: Object,
    operations: &[PatchOperation],
    budget: &mut Budget,
) -> Result<Value, String> {
    // In kustomize every object has annotations while it is patched, and patches rely on that.
    let lacks_annotations = object.at("/metadata/annotations").is_null();
    if lacks_annotations {
        object.set(&["metadata", "annotations"], Map::new());
    }
    let mut value = Value::from(object);
    for (index, operation) in operations.iter().enumerate() {
        let applied = check_size(&value, operation, budget).and_then(|()| {
            let result = json_patch::patch_unsafe(&mut value, std::slice::from_ref(operation));
            result.map_err(|error| explain(&value, operation, &error.kind))
        });
        applied.map_err(|cause| format!("operation {}, at {}: {cause}", index + 1, operation.path()))?;
    }
    if let Some(Value::Object(metadata)) = value.get_mut("metadata")
        && lacks_annotations
        && metadata.get("annotations") == Some(&json!({}))
    {
        metadata.remove("annotations");
    }
    Ok(value)
}

/// Keeps a series of operations from building an object too large to hold, or too deep to walk.
fn check_size(object: &Value, operation: &PatchOperation, budget: &mut Budget) -> Result<(), String> {
    let mut take = |from: &str| {
        let taken = object.pointer(from).unwrap_or(&Value::Null);
        budget.spend(footprint(taken)).map(|()| taken)
    };
    let written = match operation {
        PatchOperation::Add(add) => &add.value,
        PatchOperation::Replace(replace) => &replace.value,
        PatchOperation::Copy(copy) => take(copy.from.as_str())?,
        PatchOperation::Move(moved) => take(moved.from.as_str())?,
        PatchOperation::Remove(_) | PatchOperation::Test(_) => return Ok(()),
    };
    if operation.path().count() + depth(written) > MAX_DEPTH {
        return Err(format!("the object would be nested more than {MAX_DEPTH} levels deep"));
    }
    Ok(())
}

fn explain(object: &Value, operation: &PatchOperation, error: &PatchErrorKind) -> String {
    let path = operation.path().as_str();
    let parents = path.match_indices('/').map(|(end, _)| &path[..end]);
    let missing = parents.into_iter().find(|parent| object.pointer(parent).is_none_or(Value::is_null));
    match (error, operation, missing) {
        (PatchErrorKind::TestFailed, ..) => "the test finds another value".into(),
        (PatchErrorKind::InvalidFromPointer, ..) => "there is nothing at its from".into(),
        (PatchErrorKind::InvalidPointer, PatchOperation::Add(_), Some(missing)) => format!(
            "there is no {missing}; a strategic merge patch creates what is missing, and with \
             `$patch: merge` adds to any list"
        ),
        (PatchErrorKind::InvalidPointer, _, Some(missing)) => format!("there is no {missing}"),
        (PatchErrorKind::InvalidPointer, PatchOperation::Replace(_), None) => {
            "there is nothing to replace; `add` sets a field whether or not it exists".into()
        }
        (PatchErrorKind::InvalidPointer, ..) => "there is no such field or item".into(),
        (other, ..) => other.to_string(),
    }
}
