//! Computes an Addon's health conditions from the verdicts on its objects and its plugin's conditions.

use std::time::Duration;

use davit_api::ConditionType::{Available, Degraded, Progressing, Upgradeable};
use davit_api::{AddonStatus, ComponentCondition, Condition, ConditionStatus, ConditionType};
use jiff::Timestamp;

use super::component::{HOST_COMPONENT, Severity, TimedCondition, sanitise};
use super::conditions::join_with_colon;
use super::union::union;
use super::workload::{WorkloadCounts, is_workload};
use crate::plugin::{HealthStatus, Observation, ReportedCondition};
use crate::text;

/// What one reconcile found out about an addon.
#[derive(Debug, Clone, Copy)]
pub(crate) struct HealthInput<'a> {
    /// The addon's objects and their verdicts, with the plugin's overrides applied.
    pub(crate) objects: &'a [Observation],
    /// The plugin's conditions, not yet sanitised.
    pub(crate) reported: &'a [ReportedCondition],
    /// Whether an install, an upgrade or a rollback is under way.
    pub(crate) rolling_out: bool,
    /// The stored status, whose transition times say how long each condition has lasted.
    pub(crate) previous: &'a AddonStatus,
    /// How long a fault must last to make the addon Degraded.
    pub(crate) degraded_after: Duration,
    /// The current time.
    pub(crate) now: Timestamp,
}

/// The health part of an Addon's next status.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct HealthSummary {
    /// Which objects or components are unhealthy now, and why. `degraded_after` does not delay it.
    pub(crate) unhealthy: Option<String>,
    /// Whether the Degraded union is True.
    pub(crate) degraded: bool,
    /// The component conditions of the host and the plugin, sorted. They must be stored in the status,
    /// because waiting periods count from their transition times.
    pub(crate) components: Vec<ComponentCondition>,
    /// Degraded, Progressing, Available and Upgradeable.
    pub(crate) unions: Vec<Condition>,
    /// When to reconcile again, because a waiting period ends and the same input may give another summary.
    pub(crate) requeue_at: Option<Timestamp>,
}

/// Computes the summary. It depends only on `input`, and not on the order of the lists in it.
pub(crate) fn summarise(input: HealthInput<'_>) -> HealthSummary {
    let HealthInput { previous, degraded_after, now, .. } = input;
    let mut unsettled: Vec<_> = input.objects.iter().filter(|object| !is_settled(object)).collect();
    unsettled.sort_by_key(|object| (object.verdict.status != HealthStatus::Degraded, &object.target));

    let mut components: Vec<_> = host_conditions(input, &unsettled)
        .into_iter()
        .chain(sanitise(input.reported))
        .map(|reported| TimedCondition::new(reported, &previous.components, degraded_after, now))
        .collect();
    components.sort_by_cached_key(TimedCondition::name);
    let unions =
        ConditionType::ALL.map(|kind| (kind, union(kind, &components, last_severity(previous, kind))));

    let unhealthy_components = components
        .iter()
        .filter(|it| it.condition.component != HOST_COMPONENT && it.condition.kind != Upgradeable)
        .filter(|it| it.severity() != Severity::Good)
        .map(|it| describe_component(&it.condition));
    let mut problems: Vec<_> =
        unsettled.iter().map(|it| describe_object(it)).chain(unhealthy_components).collect();
    if problems.is_empty() {
        // Every object and component is healthy, so only a condition's `hold_for` can still keep Available
        // from being True.
        let waiting =
            unions.iter().find(|(kind, it)| *kind == Available && it.status != ConditionStatus::True);
        problems.extend(waiting.map(|(_, it)| text::line(&it.message, text::MAX_MESSAGE)));
    }

    HealthSummary {
        unhealthy: (!problems.is_empty()).then(|| text::listing(problems, "; ")),
        degraded: unions.iter().any(|(kind, it)| *kind == Degraded && it.status == ConditionStatus::True),
        requeue_at: unions.iter().filter_map(|(_, it)| it.requeue_at).min(),
        components: components.into_iter().map(|it| it.condition).collect(),
        unions: unions
            .map(|(kind, it)| condition(kind, it.status, it.reason, it.message, previous, now))
            .into(),
    }
}

/// Whether a rollout can stop waiting for this object: it is Healthy, Suspended with no unfinished rollout
/// of its own, or an autoscaler that only lacks metrics.
pub(crate) fn is_settled(object: &Observation) -> bool {
    match object.verdict.status {
        HealthStatus::Healthy => true,
        HealthStatus::Suspended => {
            let workload = object.live.as_ref().and_then(WorkloadCounts::of);
            workload.is_none_or(|workload| workload.rollout().status == HealthStatus::Healthy)
        }
        HealthStatus::Progressing => super::only_lacks_metrics(&object.target, &object.verdict),
        HealthStatus::Degraded | HealthStatus::Unknown => false,
    }
}

/// All four unions as Unknown, for an addon that is unmanaged or whose cluster is unreachable.
pub(crate) fn unknown_unions(
    reason: &str,
    message: &str,
    previous: &AddonStatus,
    now: Timestamp,
) -> Vec<Condition> {
    let message = text::lines(message, text::MAX_MESSAGE);
    let unknown =
        |kind| condition(kind, ConditionStatus::Unknown, reason.into(), message.clone(), previous, now);
    ConditionType::ALL.map(unknown).into()
}

/// The four conditions of the host's own component, computed from the verdicts on the objects.
fn host_conditions(input: HealthInput<'_>, unsettled: &[&Observation]) -> [ReportedCondition; 4] {
    let HealthInput { rolling_out, previous, degraded_after, .. } = input;
    let those = |test: &dyn Fn(&Observation) -> bool| -> Vec<_> {
        unsettled.iter().copied().filter(|object| test(object)).collect()
    };
    // During a rollout only Degraded objects count as faults. But if the addon was already Degraded, all
    // unhealthy objects count, so that starting a rollout does not clear the condition.
    let only_degraded_counts = rolling_out && last_severity(previous, Degraded) == Severity::Good;
    let faults = those(&|object| !only_degraded_counts || object.verdict.status == HealthStatus::Degraded);

    let was_available = last_severity(previous, Available) == Severity::Good;
    let is_upgrading = rolling_out && was_available;
    let has_served = was_available || previous.revisions.healthy.is_some();
    let outages = those(&|object| !has_served || (is_down(object) && !(is_upgrading && is_new(object))));
    // Replacing a workload's only pod takes it down for a moment, even when all goes well.
    let outage_hold = (is_upgrading && !outages.is_empty()).then_some(degraded_after);

    [
        host_condition(Degraded, (!faults.is_empty()).then_some(("Unhealthy", &faults))),
        host_condition(Progressing, rolling_out.then_some(("RollingOut", unsettled))),
        ReportedCondition {
            hold_for: outage_hold,
            ..host_condition(Available, (!outages.is_empty()).then_some(("Unavailable", &outages)))
        },
        host_condition(Upgradeable, None),
    ]
}

/// A condition of the host's component. It has the bad status if there is a `cause`: a reason, and the
/// objects responsible.
fn host_condition(kind: ConditionType, cause: Option<(&str, &[&Observation])>) -> ReportedCondition {
    let (reason, objects) = cause.unwrap_or_default();
    ReportedCondition {
        component: HOST_COMPONENT.into(),
        kind,
        status: cause.map_or(Severity::Good, |_| Severity::Bad).status(kind),
        reason: reason.into(),
        message: text::listing(objects.iter().map(|object| describe_object(object)), "\n"),
        hold_for: None,
    }
}

fn is_down(object: &Observation) -> bool {
    match &object.live {
        Some(live) => WorkloadCounts::of(live).is_some_and(|workload| workload.is_down()),
        None => is_workload(object.target.group(), &object.target.kind),
    }
}

/// Whether the current rollout may be creating the object. If so, its having no pods yet is not an outage.
fn is_new(object: &Observation) -> bool {
    object.live.as_ref().is_none_or(|live| live.at("/metadata/generation") == 1)
}

/// The last known severity of a union: Good or Bad. Available starts as Bad, and the others as Good.
fn last_severity(previous: &AddonStatus, kind: ConditionType) -> Severity {
    match previous.condition(&kind.to_string()).map(|condition| Severity::of(kind, condition.status)) {
        Some(known @ (Severity::Good | Severity::Bad)) => known,
        _ if kind == Available && previous.revisions.healthy.is_none() => Severity::Bad,
        _ => Severity::Good,
    }
}

fn describe_object(object: &Observation) -> String {
    let Observation { target, verdict, .. } = object;
    let cause = text::line(&verdict.message, text::MAX_MESSAGE);
    if cause.is_empty() { format!("{target} is {:?}", verdict.status) } else { format!("{target}: {cause}") }
}

fn describe_component(condition: &ComponentCondition) -> String {
    let ComponentCondition { component, kind, status, reason, message, .. } = condition;
    join_with_colon(
        &format!("{component}{kind} is {status}"),
        &join_with_colon(reason, &message.replace('\n', " ")),
    )
}

fn condition(
    kind: ConditionType,
    status: ConditionStatus,
    reason: String,
    message: String,
    previous: &AddonStatus,
    now: Timestamp,
) -> Condition {
    Condition::new(kind, status, reason, message, now).keep_transition_time(&previous.conditions)
}
