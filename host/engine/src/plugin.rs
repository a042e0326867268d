//! The plugin contract in the engine's own types. `wit/addon.wit` documents what each part means.

mod context;
mod description;
pub mod permissions;
mod verdict;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use davit_api::{ConditionStatus, ConditionType, OperandVersion};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::context::{Answer, ClusterFacts, Context, Operation, Seed};
pub use self::description::{AddonVersion, Description, Example};
use self::permissions::Permissions;
pub use self::verdict::{HealthStatus, Verdict};
use crate::k8s::{Object, ObjectRef, Query};

/// One loaded release of a plugin. Every call is a pure function of its arguments.
#[async_trait]
pub trait Plugin: Send + Sync {
    /// What it said about itself when it was loaded.
    fn description(&self) -> &Description;

    /// `sha256:` and the hash of its content; for a bundle, of its engine's too.
    fn digest(&self) -> &str;

    /// What the operator allows it, if that is narrowed. Its own permissions apply as well.
    fn policy(&self) -> Option<&Permissions>;

    /// The addon's objects, as the plugin wrote them.
    async fn render(&self, context: &Context) -> Result<Rendered, CallError>;

    /// The plugin's judgement of the live objects.
    async fn health(&self, context: &Context, objects: &[Observation]) -> Result<HealthReport, CallError>;

    /// The steps from `previous` to the render of `context`.
    async fn upgrade(
        &self,
        context: &Context,
        previous: &Previous,
        live: &[Object],
    ) -> Result<Vec<Step>, CallError>;
}

/// The result of [`Plugin::render`].
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rendered {
    /// Hooks among them.
    pub objects: Vec<Object>,
    /// The values that this call kept.
    pub kept: BTreeMap<String, String>,
}

/// One rendered object as it is in the cluster.
#[derive(Debug, Clone, PartialEq)]
pub struct Observation {
    /// The object.
    pub target: ObjectRef,
    /// None if it does not exist.
    pub live: Option<Object>,
    /// The built-in verdict.
    pub verdict: Verdict,
}

/// The result of [`Plugin::health`]. In its references, an empty namespace is the target namespace.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct HealthReport {
    /// Verdicts that replace the built-in ones.
    pub overrides: Vec<(ObjectRef, Verdict)>,
    /// The state of the addon's parts.
    pub conditions: Vec<ReportedCondition>,
    /// The versions at which those parts run.
    pub versions: Vec<OperandVersion>,
    /// Objects worth a look, beyond the rendered ones.
    pub related_objects: Vec<ObjectRef>,
}

/// The state of one part of an addon, with no time attached.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ReportedCondition {
    /// The part, such as `Controller`.
    pub component: String,
    /// The union that it counts towards.
    pub kind: ConditionType,
    /// Whether it holds.
    pub status: ConditionStatus,
    /// One word in UpperCamelCase, or empty.
    pub reason: String,
    /// For people.
    pub message: String,
    /// How long the status must hold before it counts.
    pub hold_for: Option<Duration>,
}

/// The revision that an upgrade replaces.
#[derive(Debug, Clone, PartialEq)]
pub struct Previous {
    /// Its addon version.
    pub version: String,
    /// Its values, defaults included.
    pub values: Value,
}

/// One step of an upgrade.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// Its side of the apply.
    pub when: Moment,
    /// What it does.
    pub action: Action,
    /// Once it has begun, the upgrade is not rolled back.
    pub irreversible: bool,
}

/// When a step or a hook runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Moment {
    /// Before the render is applied or removed.
    Before,
    /// After it.
    After,
}

/// What a step does. As a plugin returns it, an empty namespace is the target namespace.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Action {
    /// An RFC 6902 patch.
    JsonPatch(ObjectRef, Value),
    /// An RFC 7386 patch.
    MergePatch(ObjectRef, Value),
    /// Applies an object.
    Apply(Object),
    /// Waits for the built-in verdict Healthy.
    WaitUntilHealthy(ObjectRef),
    /// Deletes an object of the addon.
    Delete(ObjectRef),
    /// Deletes an object of the render, and creates it as rendered.
    Recreate(ObjectRef),
}

impl Action {
    /// The object that the step is about.
    pub fn target(&self) -> ObjectRef {
        match self {
            Self::Apply(object) => object.reference(),
            Self::JsonPatch(target, _)
            | Self::MergePatch(target, _)
            | Self::WaitUntilHealthy(target)
            | Self::Delete(target)
            | Self::Recreate(target) => target.clone(),
        }
    }
}

/// Why a call gave no result.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum CallError {
    /// The context's snapshot lacks this lookup. The engine fetches it and calls again.
    #[error("it looked up {0}, which is not in the snapshot")]
    Missing(Query),
    /// The plugin returned an error.
    #[error("{0}")]
    Refused(Box<Refusal>),
    /// It ran past its time limit. Only this outcome may differ on a second try.
    #[error("it ran for more than {0:?}; if it needs longer, raise its limit in policy.yaml")]
    OutOfTime(Duration),
    /// It trapped, or ran out of memory or stack. The text says which, and what it last printed.
    #[error("{0}")]
    Trapped(String),
    /// Its result is malformed or too large.
    #[error("{0}")]
    BadResult(String),
}

/// An error in a plugin's own words.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Refusal {
    /// One word in UpperCamelCase.
    pub reason: String,
    /// The cause and the way out.
    pub message: String,
    /// The bundle's file at fault.
    pub file: Option<String>,
    /// The line in that file.
    pub line: Option<u32>,
    /// The value at fault.
    pub values_path: Option<String>,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{file}:{line}: ")?,
            (Some(file), None) => write!(f, "{file}: ")?,
            (None, _) => {}
        }
        if let Some(path) = &self.values_path {
            write!(f, "values.{path}: ")?;
        }
        f.write_str(&self.message)
    }
}
