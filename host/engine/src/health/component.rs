//! Sanitises a plugin's component conditions, and tracks how long each condition has had its status.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use davit_api::{ComponentCondition, ConditionStatus, ConditionType};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::plugin::ReportedCondition;
use crate::{text, time};

/// The name of the component under which the host reports on an addon's objects.
pub(crate) const HOST_COMPONENT: &str = "Objects";
/// Together with the limit on each message, this keeps a status far below etcd's size limit.
const MAX_REPORTED: usize = 64;

/// Whether a condition's status is good or bad. True is good for some types and bad for others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Severity {
    Good,
    Unknown,
    Bad,
}

impl Severity {
    pub(super) fn of(kind: ConditionType, status: ConditionStatus) -> Self {
        [Self::Good, Self::Bad].into_iter().find(|it| it.status(kind) == status).unwrap_or(Self::Unknown)
    }

    pub(super) fn status(self, kind: ConditionType) -> ConditionStatus {
        let true_is_good = matches!(kind, ConditionType::Available | ConditionType::Upgradeable);
        match self {
            Self::Good => true_is_good.into(),
            Self::Unknown => ConditionStatus::Unknown,
            Self::Bad => (!true_is_good).into(),
        }
    }
}

/// A component condition, and the end of its waiting period.
pub(super) struct TimedCondition {
    pub(super) condition: ComponentCondition,
    /// When the condition starts to affect its union; None if it already does.
    pub(super) counts_at: Option<Timestamp>,
}

impl TimedCondition {
    /// Takes the transition time from the same condition in `previous` if its status is unchanged, and
    /// otherwise from `now`.
    pub(super) fn new(
        reported: ReportedCondition,
        previous: &[ComponentCondition],
        degraded_after: Duration,
        now: Timestamp,
    ) -> Self {
        let ReportedCondition { component, kind, status, reason, message, hold_for } = reported;
        // A status stores whole seconds. Rounding down would end a wait early.
        let start = time::after(now, Duration::ZERO);
        let since = previous
            .iter()
            .find(|old| old.component == component && old.kind == kind && old.status == status)
            .map_or(start, |old| old.last_transition_time.0.min(start));
        let is_fault = kind == ConditionType::Degraded && Severity::of(kind, status) != Severity::Good;
        let counts_at = hold_for
            .or(is_fault.then_some(degraded_after))
            .filter(|hold| !hold.is_zero())
            .map(|hold| since.checked_add(hold).unwrap_or(Timestamp::MAX))
            .filter(|due| *due > now);
        let last_transition_time = Time(since);
        Self {
            condition: ComponentCondition { component, kind, status, reason, message, last_transition_time },
            counts_at,
        }
    }

    pub(super) fn severity(&self) -> Severity {
        Severity::of(self.condition.kind, self.condition.status)
    }

    /// Such as `ControllerAvailable`.
    pub(super) fn name(&self) -> String {
        format!("{}{}", self.condition.component, self.condition.kind)
    }
}

/// Limits the number and the size of a plugin's conditions. If there are duplicates or too many, the most
/// severe are kept.
pub(super) fn sanitise(reported: &[ReportedCondition]) -> Vec<ReportedCondition> {
    let mut conditions: Vec<_> = reported.iter().map(|it| (component_name(&it.component), it)).collect();
    conditions.sort_by_cached_key(|(name, it)| {
        (
            Reverse(Severity::of(it.kind, it.status)),
            name.clone(),
            it.kind,
            it.hold_for,
            &it.reason,
            &it.message,
        )
    });
    let mut seen = BTreeSet::new();
    conditions
        .into_iter()
        .filter(|(name, it)| seen.insert((name.clone(), it.kind)))
        .take(MAX_REPORTED)
        .map(|(component, it)| ReportedCondition {
            component,
            reason: text::identifier(&it.reason),
            message: text::lines(&it.message, text::MAX_MESSAGE),
            ..*it
        })
        .collect()
}

/// A valid component name that differs from the host's. It must start with a letter, because a union's reason
/// starts with it.
fn component_name(reported: &str) -> String {
    let name = text::identifier(reported);
    if name != HOST_COMPONENT && name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return name;
    }
    text::identifier(&format!("Plugin{name}"))
}
