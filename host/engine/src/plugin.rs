//! The plugin contract in the core's own types. `wit/1.1.0/addon.wit` documents what each part means.

mod context;
mod description;
mod fetch;
pub mod permissions;
mod reads;
mod verdict;
mod wrapping;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use davit_api::{ConditionStatus, ConditionType, OperandVersion};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::context::{ClusterFacts, Context, LookupResult, Operation, RenderOptions, Seed};
pub use self::description::{AddonVersion, Description, Example};
pub use self::fetch::{Fetch, is_same_chart_version};
use self::permissions::Permissions;
pub use self::reads::ClusterReads;
pub use self::verdict::{HealthStatus, Verdict};
pub use self::wrapping::{Composition, WrappedRef, WrappedRender, WrappedRequest, WrapsEntry};
use crate::k8s::{Object, ObjectRef, Query};

/// Is given the name of an export, and one line that a plugin has printed in it.
pub type PluginLog = Arc<dyn Fn(&str, &str) + Send + Sync>;

/// One loaded release of a plugin. Every call is a pure function of its arguments.
#[async_trait]
pub trait Plugin: Send + Sync {
    /// The description that the plugin returned when it was loaded.
    fn description(&self) -> &Description;

    /// `sha256:` and the hash of the plugin's content. For a bundle, the hash also covers its engine.
    fn digest(&self) -> &str;

    /// Like [`Self::digest`], but without a bundle's engine, so that it outlasts an upgrade of Davit.
    fn content_digest(&self) -> &str {
        self.digest()
    }

    /// The permissions to which `policy.yaml` restricts the plugin, if any. The permissions that the plugin
    /// declares apply as well.
    fn policy(&self) -> Option<&Permissions>;

    /// Whether it is a Helm chart, whose values files are read as Helm reads them, and which takes `spec.crds`.
    fn is_chart(&self) -> bool {
        false
    }

    /// What it consists of, if it is a wrapper that has been composed with the plugins that it wraps.
    fn composition(&self) -> Option<&Composition> {
        None
    }

    /// Whether it can render `version`.
    fn offers(&self, version: &str) -> bool {
        let description = self.description();
        let mut offered = description.versions.iter();
        description.offers(version)
            || (self.is_chart() && offered.any(|it| is_same_chart_version(&it.version, version)))
    }

    /// The same release, but what it prints goes to `log` and not to the host's log. None if it cannot print.
    fn logging_to(&self, _log: PluginLog) -> Option<Arc<dyn Plugin>> {
        None
    }

    /// Renders the addon's objects. The result has not been validated.
    async fn render(&self, context: &Context) -> Result<Rendered, CallError>;

    /// False if [`Self::health`] always gives an empty report, and so need not be shown the objects.
    fn judges_health(&self) -> bool {
        true
    }

    /// Asks the plugin to assess the health of the live objects.
    async fn health(&self, context: &Context, objects: &[Observation]) -> Result<HealthReport, CallError>;

    /// Asks the plugin for the steps that upgrade `previous` to the render of `context`.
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
    /// The rendered objects, including hooks.
    pub objects: Vec<Object>,
    /// Values, such as generated passwords, that the plugin asked to keep for later renders.
    pub kept: BTreeMap<String, String>,
    /// What the plugin has read about the cluster.
    pub reads: ClusterReads,
}

/// The live state and the health of one rendered object.
#[derive(Debug, Clone, PartialEq)]
pub struct Observation {
    /// The rendered object.
    pub target: ObjectRef,
    /// The object in the cluster; None if it does not exist.
    pub live: Option<Object>,
    /// The built-in verdict, or that of the Addon's `healthChecks`.
    pub verdict: Verdict,
}

/// The result of [`Plugin::health`]. In its references, an empty namespace means the target namespace.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct HealthReport {
    /// Verdicts that replace the built-in ones.
    pub overrides: Vec<(ObjectRef, Verdict)>,
    /// The conditions of the addon's components.
    pub conditions: Vec<ReportedCondition>,
    /// The running versions of those components.
    pub versions: Vec<OperandVersion>,
    /// Objects to inspect when troubleshooting, in addition to the rendered ones.
    pub related_objects: Vec<ObjectRef>,
}

/// A condition of one component, as a plugin reports it. The host adds `lastTransitionTime`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ReportedCondition {
    /// The component's name, such as `Controller`.
    pub component: String,
    /// The Addon condition that this one contributes to.
    pub kind: ConditionType,
    /// True, False or Unknown.
    pub status: ConditionStatus,
    /// One word in UpperCamelCase, or empty.
    pub reason: String,
    /// A human-readable explanation.
    pub message: String,
    /// How long the status must stay unchanged before it affects the Addon's condition.
    pub hold_for: Option<Duration>,
}

/// The revision that an upgrade replaces.
#[derive(Debug, Clone, PartialEq)]
pub struct Previous {
    /// Its addon version; empty for an adoption.
    pub version: String,
    /// Its values, defaults included; null for an adoption.
    pub values: Value,
}

/// One step of an upgrade.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// Whether the step runs before or after the new objects are applied.
    pub when: Moment,
    /// What it does.
    pub action: StepAction,
    /// If true, the upgrade is not rolled back once this step has begun.
    pub irreversible: bool,
}

/// When a step or a hook runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Moment {
    /// Before the render is applied or removed.
    Before,
    /// After the render is applied or removed.
    After,
}

/// What an upgrade step does. In a step that a plugin has just returned, an empty namespace means the target
/// namespace.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StepAction {
    /// An RFC 6902 patch.
    JsonPatch(ObjectRef, Value),
    /// An RFC 7386 patch.
    MergePatch(ObjectRef, Value),
    /// Applies an object.
    Apply(Object),
    /// Waits until the Addon's `healthChecks`, or else the built-in ones, find the object Healthy.
    WaitUntilHealthy(ObjectRef),
    /// Deletes an object of the addon.
    Delete(ObjectRef),
    /// Deletes an object of the render, and creates it as rendered.
    Recreate(ObjectRef),
    /// Creates a Job, and waits until it has completed.
    RunJob {
        /// The Job.
        job: Object,
        /// How often it is created again after it has failed.
        retries: u32,
    },
}

impl StepAction {
    /// The object that the step acts on.
    pub fn target(&self) -> ObjectRef {
        match self {
            Self::Apply(object) | Self::RunJob { job: object, .. } => object.reference(),
            Self::JsonPatch(target, _)
            | Self::MergePatch(target, _)
            | Self::WaitUntilHealthy(target)
            | Self::Delete(target)
            | Self::Recreate(target) => target.clone(),
        }
    }

    /// The object that the step brings with it, if it has one.
    pub fn object(&self) -> Option<&Object> {
        match self {
            Self::Apply(object) | Self::RunJob { job: object, .. } => Some(object),
            _ => None,
        }
    }
}

/// Why a plugin call returned no result.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum CallError {
    /// The plugin made a lookup whose result is not in the context. The core fetches it and calls again.
    #[error("it looked up {0}, which is not in the snapshot")]
    MissingLookup(Box<Query>),
    /// A wrapper asked for a render that is not in the context. Its composition renders that and calls again,
    /// so the core sees this error only if the wrapper may not ask for it.
    #[error("it asks for the render of {}, which its description does not list in `wraps`", .0.target)]
    MissingRender(Box<WrappedRequest>),
    /// The call of a wrapped plugin ended in this error.
    #[error("the wrapped plugin {0}: {1}")]
    Wrapped(WrappedRef, Box<CallError>),
    /// The values that a wrapper gave do not satisfy the wrapped plugin's schema.
    #[error("{0}")]
    InvalidValues(String),
    /// The plugin returned an error.
    #[error("{0}")]
    Refused(Box<Refusal>),
    /// The call exceeded its time limit. This is the only error that a retry with the same input may not
    /// repeat.
    #[error("it ran for more than {0:?}; if it needs longer, raise its limit in policy.yaml")]
    OutOfTime(Duration),
    /// The plugin trapped, or ran out of memory or stack. The text says which, and includes its last output.
    #[error("{0}")]
    Trapped(String),
    /// The plugin's result is malformed or too large.
    #[error("{0}")]
    BadResult(String),
}

/// An error that a plugin returned.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Refusal {
    /// One word in UpperCamelCase.
    pub reason: String,
    /// What went wrong, and how to fix it.
    pub message: String,
    /// The file in the bundle that caused the error.
    pub file: Option<String>,
    /// The line in that file.
    pub line: Option<u32>,
    /// The path of the value that caused the error.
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
