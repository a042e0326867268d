mod checks;
mod corpus;
mod custom;
mod events;
mod summaries;
mod unions;
mod verdicts;

use davit_api::{AddonStatus, ConditionStatus, ConditionType};
use jiff::Timestamp;

use super::HealthSummary;
use crate::k8s::Object;
use crate::plugin::ReportedCondition;

/// An object at generation 2 called `app`, unless `body` has metadata of its own.
fn object(api_version_and_kind: &str, body: &str) -> Object {
    let (api_version, kind) = api_version_and_kind.split_once(' ').unwrap();
    let mut json = serde_json::json!({
        "apiVersion": api_version,
        "kind": kind,
        "metadata": {"name": "app", "namespace": "ns", "generation": 2},
    });
    json_patch::merge(&mut json, &davit_yaml::value(format!("{{{body}}}").as_bytes()).unwrap());
    json.try_into().unwrap()
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

fn reported(
    component: &str,
    kind: ConditionType,
    status: ConditionStatus,
    message: &str,
) -> ReportedCondition {
    let (component, message) = (component.into(), message.into());
    ReportedCondition { component, kind, status, reason: String::new(), message, hold_for: None }
}

/// Stores a summary as the reconciler does: through JSON, which keeps whole seconds only.
fn store(status: &mut AddonStatus, summary: &HealthSummary) {
    status.conditions = summary.unions.clone();
    status.components = summary.components.clone();
    *status = serde_json::from_value(serde_json::to_value(&*status).unwrap()).unwrap();
}
