//! Finds a small edit of an Addon that changes its render, for a plugin whose values are not known.

use std::collections::BTreeSet;

use davit_api::keys;
use davit_engine::k8s::Object;
use davit_engine::render::{values, values_path};
use serde_json::{Value, json};

use super::case::CheckCase;
use crate::simulation::Simulation;

/// Each value that is tried costs a render.
const MAX_TRIED: usize = 8;

/// A change of an Addon's spec.
pub(super) struct SpecEdit {
    /// What is edited, such as `values.replicas`.
    pub(super) subject: String,
    /// A merge patch.
    pub(super) change: Value,
}

/// The edits to try in turn: one of the values if there is one, and one of `patches`, which makes the host plan
/// the upgrade again just as well.
pub(super) async fn find(case: CheckCase<'_>, resolved: &Value) -> Vec<SpecEdit> {
    let cluster = case.cluster();
    let render = async {
        case.set_up(&cluster).await?;
        case.render(&cluster, case.values()).await
    };
    let Ok(before) = render.await else { return Vec::new() };
    let of_patches =
        before.iter().find(|object| object.annotation(keys::HOOK).is_none()).map(annotation_patch);
    of_value(case, &cluster, resolved, &before).await.into_iter().chain(of_patches).collect()
}

/// An edit of one of the `resolved` values after which `case` renders the objects of `before` with other content.
async fn of_value(
    case: CheckCase<'_>,
    cluster: &Simulation,
    resolved: &Value,
    before: &[Object],
) -> Option<SpecEdit> {
    let names = |objects: &[Object]| objects.iter().map(Object::reference).collect::<BTreeSet<_>>();

    let mut candidates = Vec::new();
    add_candidates(resolved, &mut Vec::new(), &mut candidates);
    // A count is the least likely to be an immutable field, or to be refused.
    candidates.sort_by_key(|(_, value)| (!value.is_number(), !value.is_boolean()));
    for (path, value) in candidates.into_iter().take(MAX_TRIED) {
        let (change, mut edited) = (values_path::nest(path.clone(), value), case.values());
        values::merge(&mut edited, change.clone());
        let Ok(after) = case.render(cluster, edited).await else { continue };
        if after != before && names(&after) == names(before) && super::invalid_objects(&after, &[]).is_empty()
        {
            return Some(SpecEdit {
                subject: format!("values.{}", path.join(".")),
                change: json!({"values": change}),
            });
        }
    }
    None
}

/// Adds the path of each scalar, with a value that differs a little.
fn add_candidates(value: &Value, path: &mut Vec<String>, candidates: &mut Vec<(Vec<String>, Value)>) {
    let other = match value {
        Value::Number(number) => number.as_i64().map(|number| number.saturating_add(1).into()),
        Value::Bool(flag) => Some((!flag).into()),
        Value::String(text) => Some(format!("{text}x").into()),
        _ => None,
    };
    candidates.extend(other.map(|other| (path.clone(), other)));
    for (key, child) in value.as_object().into_iter().flatten() {
        path.push(key.clone());
        add_candidates(child, path, candidates);
        path.pop();
    }
}

fn annotation_patch(object: &Object) -> SpecEdit {
    let patch = json!({"metadata": {"annotations": {"example.com/edited": "true"}}}).to_string();
    let patches = json!([{"target": {"kind": object.kind()}, "patch": patch}]);
    SpecEdit { subject: "patches".into(), change: json!({"patches": patches}) }
}
