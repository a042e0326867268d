//! The values, as the crate's header describes them, and their translation for the SDK.

use std::collections::BTreeMap;
use std::time::Duration;

use davit_sdk::{Action, Health, ObjectRef, Value, Verdict};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Script {
    pub(crate) objects: Vec<Value>,
    pub(crate) lookups: Vec<Lookup>,
    pub(crate) refuse_render: Option<String>,
    pub(crate) steps: Vec<Step>,
    pub(crate) adoption_steps: Vec<Step>,
    pub(crate) refuse_upgrade: Option<String>,
    pub(crate) overrides: Vec<Override>,
    pub(crate) conditions: Vec<Condition>,
    pub(crate) operands: BTreeMap<String, String>,
    pub(crate) related: Vec<Target>,
    pub(crate) refuse_health: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Lookup {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    pub(crate) namespace: Option<String>,
    pub(crate) name: Option<String>,
    #[serde(default)]
    pub(crate) labels: BTreeMap<String, String>,
    #[serde(default)]
    pub(crate) metadata_only: bool,
    pub(crate) into: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Target {
    api_version: String,
    kind: String,
    namespace: Option<String>,
    name: String,
}

#[derive(Deserialize)]
pub(crate) struct Step {
    #[serde(flatten)]
    action: StepAction,
    #[serde(default)]
    pub(crate) after: bool,
    #[serde(default)]
    irreversible: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum StepAction {
    JsonPatch { target: Target, patch: Value },
    MergePatch { target: Target, patch: Value },
    Apply(Value),
    WaitUntilHealthy(Target),
    Delete(Target),
    Recreate(Target),
    RunJob { job: Value, retries: u32 },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Override {
    target: Target,
    #[serde(with = "Status")]
    status: Health,
    #[serde(default)]
    message: String,
}

#[derive(Deserialize)]
#[serde(remote = "Health")]
enum Status {
    Healthy,
    Progressing,
    Degraded,
    Suspended,
    Unknown,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Condition {
    component: String,
    r#type: ConditionType,
    status: Option<bool>,
    #[serde(default)]
    reason: String,
    #[serde(default)]
    message: String,
    for_seconds: Option<u64>,
}

#[derive(Deserialize)]
enum ConditionType {
    Available,
    Progressing,
    Degraded,
    Upgradeable,
}

impl From<Target> for ObjectRef {
    fn from(Target { api_version, kind, namespace, name }: Target) -> Self {
        Self { api_version, kind, namespace, name }
    }
}

impl From<Step> for davit_sdk::Step {
    fn from(step: Step) -> Self {
        let action = match step.action {
            StepAction::JsonPatch { target, patch } => Action::JsonPatch(target.into(), patch),
            StepAction::MergePatch { target, patch } => Action::MergePatch(target.into(), patch),
            StepAction::Apply(object) => Action::Apply(object.into()),
            StepAction::WaitUntilHealthy(target) => Action::WaitUntilHealthy(target.into()),
            StepAction::Delete(target) => Action::Delete(target.into()),
            StepAction::Recreate(target) => Action::Recreate(target.into()),
            StepAction::RunJob { job, retries } => Action::RunJob { job: job.into(), retries },
        };
        if step.irreversible { action.irreversible() } else { action.into() }
    }
}

impl From<Override> for (ObjectRef, Verdict) {
    fn from(Override { target, status, message }: Override) -> Self {
        (target.into(), status.because(message))
    }
}

impl From<Condition> for davit_sdk::Condition {
    fn from(Condition { component, r#type, status, reason, message, for_seconds }: Condition) -> Self {
        let mut condition = match r#type {
            ConditionType::Available => Self::available(&component, status),
            ConditionType::Progressing => Self::progressing(&component, status),
            ConditionType::Degraded => Self::degraded(&component, status),
            ConditionType::Upgradeable => Self::upgradeable(&component, status),
        };
        condition.hold_for = for_seconds.map(Duration::from_secs);
        condition.because(reason, message)
    }
}
