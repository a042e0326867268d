//! Status conditions, in the standard Kubernetes form.

use std::fmt;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Problem, Reason};

/// One aspect of a resource's state.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The type of the condition, such as Ready.
    #[serde(rename = "type")]
    pub kind: String,
    /// True, False or Unknown.
    pub status: ConditionStatus,
    /// A machine-readable reason for the status.
    pub reason: String,
    /// A human-readable explanation of the status.
    #[serde(default)]
    pub message: String,
    /// When the status last changed.
    pub last_transition_time: Time,
    /// The metadata.generation that the condition is based on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

impl Condition {
    /// The current spec is installed and healthy.
    pub const READY: &str = "Ready";
    /// Work towards the current spec is under way.
    pub const RECONCILING: &str = "Reconciling";
    /// Work towards the current spec cannot continue until something changes.
    pub const STALLED: &str = "Stalled";
    /// A release of the Addon's plugin is loaded.
    pub const PLUGIN_LOADED: &str = "PluginLoaded";
    /// A Helm release still exists for objects that the Addon adopted.
    pub const HELM_RELEASE_REMAINS: &str = "HelmReleaseRemains";
    /// Present, and True, while an entry of `spec.healthChecks` selects none of the addon's objects.
    pub const HEALTH_CHECK_UNUSED: &str = "HealthCheckUnused";
    /// Present, and True, while the Addon or one of its objects has a `davit.dev/*` annotation with no effect.
    pub const ANNOTATION_IGNORED: &str = "AnnotationIgnored";
    /// Present, and True, while the objects still name a mirrored registry or a rule of `spec.images` is unused.
    pub const IMAGE_RULES_INCOMPLETE: &str = "ImageRulesIncomplete";
    /// Present, and False, while Davit cannot update the ClusterOperator.
    pub const CLUSTER_OPERATOR_SYNCED: &str = "ClusterOperatorSynced";

    /// A condition whose `lastTransitionTime` is `now`, with no `observedGeneration`.
    pub fn new(
        kind: impl ToString,
        status: impl Into<ConditionStatus>,
        reason: impl Into<String>,
        message: impl Into<String>,
        now: Timestamp,
    ) -> Self {
        Self {
            kind: kind.to_string(),
            status: status.into(),
            reason: reason.into(),
            message: message.into(),
            last_transition_time: stored_time(now),
            observed_generation: None,
        }
    }

    /// Sets `observedGeneration`.
    pub fn with_generation(self, observed_generation: Option<i64>) -> Self {
        Self { observed_generation, ..self }
    }

    /// The reason and the message, for a condition whose reason is one of Davit's.
    pub fn cause(&self) -> Problem {
        Reason::from_stored(&self.reason).because(&self.message)
    }

    /// Whether the status is `True`.
    pub fn is_true(&self) -> bool {
        self.status == ConditionStatus::True
    }

    /// Keeps the `lastTransitionTime` of the same condition in `previous`, if its status is unchanged.
    pub fn keep_transition_time(mut self, previous: &[Condition]) -> Self {
        if let Some(old) = previous.iter().find(|old| old.kind == self.kind && old.status == self.status) {
            self.last_transition_time = old.last_transition_time.clone();
        }
        self
    }
}

/// Truncates `time` to whole seconds, as the API server does, so that what is written equals what is read
/// back.
pub fn stored_time(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}

/// The status of a condition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the names are the values")]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}

impl From<bool> for ConditionStatus {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

impl fmt::Display for ConditionStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// The types of component conditions. For each, the Addon has one condition that combines all components:
/// their union.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[expect(missing_docs, reason = "the names are the values")]
pub enum ConditionType {
    Degraded,
    Progressing,
    Available,
    Upgradeable,
}

impl ConditionType {
    /// In the order in which a status lists them.
    pub const ALL: [Self; 4] = [Self::Degraded, Self::Progressing, Self::Available, Self::Upgradeable];
}

impl fmt::Display for ConditionType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// A condition of one component of an addon.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ComponentCondition {
    /// The component's name.
    pub component: String,
    /// The Addon condition that this one contributes to.
    #[serde(rename = "type")]
    pub kind: ConditionType,
    /// True, False or Unknown.
    pub status: ConditionStatus,
    /// A machine-readable reason for the status.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// A human-readable explanation of the status.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// When the status last changed.
    pub last_transition_time: Time,
}
