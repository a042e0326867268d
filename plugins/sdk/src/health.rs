//! What a plugin reports about the health of its live objects.

use std::time::Duration;

use crate::{Object, ObjectRef};

/// The health status of one object.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Health {
    /// It does what its spec asks.
    Healthy,
    /// It is still rolling out, or does not exist yet.
    Progressing,
    /// It is broken.
    Degraded,
    /// It was paused on purpose.
    Suspended,
    /// Its health cannot be determined.
    Unknown,
}

impl Health {
    /// This status, with the reason for it.
    pub fn because(self, message: impl Into<String>) -> Verdict {
        Verdict { status: self, message: message.into() }
    }
}

/// A status and the reason for it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Verdict {
    /// The object's health status.
    pub status: Health,
    /// A human-readable explanation.
    pub message: String,
}

/// One rendered object as it is in the cluster.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Observation {
    /// The object.
    pub target: ObjectRef,
    /// None if it does not exist.
    pub live: Option<Object>,
    /// What the host's built-in rules say.
    pub verdict: Verdict,
}

impl Observation {
    /// Whether this is the object of that kind and name.
    pub fn is(&self, kind: &str, name: &str) -> bool {
        self.target.kind == kind && self.target.name == name
    }

    /// Whether the verdict is [`Health::Healthy`].
    pub fn is_healthy(&self) -> bool {
        self.verdict.status == Health::Healthy
    }
}

/// The Addon conditions that component conditions combine into.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ConditionType {
    /// The component is working and can serve requests.
    Available,
    /// The component is moving to a new state.
    Progressing,
    /// The component needs attention.
    Degraded,
    /// While this is False, the host does not start an upgrade to another version.
    Upgradeable,
}

/// The state of one part of the addon. Components and reasons are words in UpperCamelCase.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Condition {
    /// The part, such as `Controller`.
    pub component: String,
    /// The Addon condition that this one is combined into.
    pub kind: ConditionType,
    /// None is `Unknown`.
    pub status: Option<bool>,
    /// One word, or empty.
    pub reason: String,
    /// A human-readable explanation.
    pub message: String,
    /// How long the status must stay the same before it affects the Addon's condition.
    pub hold_for: Option<Duration>,
}

impl Condition {
    fn new(component: &str, kind: ConditionType, status: Option<bool>) -> Self {
        let (reason, message) = Default::default();
        Self { component: component.into(), kind, status, reason, message, hold_for: None }
    }

    /// Whether the component can serve requests. Here and below, a status of `None` is `Unknown`.
    pub fn available(component: &str, status: impl Into<Option<bool>>) -> Self {
        Self::new(component, ConditionType::Available, status.into())
    }

    /// Whether the component is moving to a new state.
    pub fn progressing(component: &str, status: impl Into<Option<bool>>) -> Self {
        Self::new(component, ConditionType::Progressing, status.into())
    }

    /// Whether the component needs attention.
    pub fn degraded(component: &str, status: impl Into<Option<bool>>) -> Self {
        Self::new(component, ConditionType::Degraded, status.into())
    }

    /// Whether the component can be upgraded to another version.
    pub fn upgradeable(component: &str, status: impl Into<Option<bool>>) -> Self {
        Self::new(component, ConditionType::Upgradeable, status.into())
    }

    /// Sets the reason and the message.
    pub fn because(self, reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into(), ..self }
    }

    /// Makes the condition take effect only once its status has stayed the same for this long. The host does
    /// the timing, in whole seconds.
    pub fn after(self, duration: Duration) -> Self {
        Self { hold_for: Some(duration), ..self }
    }
}

/// What [`Plugin::health`](crate::Plugin::health) found.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub struct Report {
    /// Verdicts that replace the built-in ones.
    pub overrides: Vec<(ObjectRef, Verdict)>,
    /// The state of the addon's parts.
    pub conditions: Vec<Condition>,
    /// Names of parts, and the versions at which they run.
    pub versions: Vec<(String, String)>,
    /// Objects worth a look when something is wrong, beyond the rendered ones.
    pub related_objects: Vec<ObjectRef>,
}

impl Report {
    /// An empty report, with which the built-in verdicts apply.
    pub fn new() -> Self {
        Self::default()
    }

    /// Replaces the built-in verdict on one object.
    pub fn verdict(mut self, target: ObjectRef, verdict: Verdict) -> Self {
        self.overrides.push((target, verdict));
        self
    }

    /// Adds the state of one part.
    pub fn condition(mut self, condition: Condition) -> Self {
        self.conditions.push(condition);
        self
    }

    /// Says at which version one part runs. Report it once the part has rolled out.
    pub fn version(mut self, operand: impl Into<String>, version: impl Into<String>) -> Self {
        self.versions.push((operand.into(), version.into()));
        self
    }

    /// Adds a related object that the plugin does not render.
    pub fn related(mut self, target: ObjectRef) -> Self {
        self.related_objects.push(target);
        self
    }

    /// Adds Available, Progressing and Degraded for a component that is one Deployment.
    ///
    /// The component is Available while any pod of any revision is, so it stays Available during a rolling
    /// update. Progressing and Degraded follow the verdict, whose message the host shows beside them.
    pub fn deployment(self, component: &str, deployment: &Observation) -> Self {
        let Observation { target, live, verdict } = deployment;
        let pods = live.as_ref().map_or(0, |live| live.count("/status/availableReplicas"));
        let is = |health| (verdict.status != Health::Unknown).then_some(verdict.status == health);
        let explained = |condition: Condition, reason: &str, words: &str| match condition.status {
            // Only Available is normally True. A normal status needs no reason.
            Some(status) if status == (condition.kind == ConditionType::Available) => condition,
            Some(_) => condition.because(reason, format!("Deployment {} {words}", target.name)),
            None => condition.because("NoVerdict", &verdict.message),
        };
        let available = Condition::available(component, pods > 0);
        let progressing = Condition::progressing(component, is(Health::Progressing));
        let degraded = Condition::degraded(component, is(Health::Degraded));
        self.condition(explained(available, "NoPodAvailable", "has no available pod"))
            .condition(explained(progressing, "RollingOut", "is not rolled out yet"))
            .condition(explained(degraded, "Failing", "is failing"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::object;

    /// Available, Progressing and Degraded.
    fn statuses(live: Option<Object>, health: Health) -> Vec<Option<bool>> {
        let target = ObjectRef::new("apps/v1", "Deployment", "d");
        let report =
            Report::new().deployment("C", &Observation { target, live, verdict: health.because("") });
        report.conditions.iter().map(|condition| condition.status).collect()
    }

    #[test]
    fn a_deployment_stays_available_while_an_old_pod_serves() {
        let serving = || Some(object!({"status": {"availableReplicas": 1}}));
        assert_eq!(statuses(serving(), Health::Healthy), [true, false, false].map(Some));
        assert_eq!(statuses(serving(), Health::Progressing), [true, true, false].map(Some));
        assert_eq!(statuses(serving(), Health::Degraded), [true, false, true].map(Some));
        assert_eq!(statuses(serving(), Health::Unknown), [Some(true), None, None]);
    }

    #[test]
    fn a_deployment_that_is_absent_or_has_no_status_is_not_available() {
        assert_eq!(statuses(None, Health::Progressing), [false, true, false].map(Some));
        assert_eq!(statuses(Some(object!({})), Health::Progressing), [false, true, false].map(Some));
    }
}
