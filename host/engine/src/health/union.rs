//! Combines the component conditions of one type into one Addon condition, their union, by the rules of
//! OpenShift's library-go.

use std::collections::BTreeSet;

use davit_api::{ConditionStatus, ConditionType};
use jiff::Timestamp;

use super::component::{Severity, TimedCondition};
use crate::text;

/// The API's limit on a condition's reason.
const MAX_REASON: usize = 1024;
const MAX_MESSAGE: usize = 4096;

pub(super) struct Union {
    pub(super) status: ConditionStatus,
    pub(super) reason: String,
    pub(super) message: String,
    /// When the union may change because a waiting period ends.
    pub(super) requeue_at: Option<Timestamp>,
}

/// The union of those `components` that have the type `kind`, in the order given. `previous` is the union's
/// last known severity.
///
/// A condition that is still in its waiting period cannot change the union, but it can keep the union at its
/// previous status. So a recent fault never makes Degraded True, but does keep it True when an older fault
/// clears.
pub(super) fn union(kind: ConditionType, components: &[TimedCondition], previous: Severity) -> Union {
    let was_bad = previous == Severity::Bad;
    let matching: Vec<_> = components.iter().filter(|it| it.condition.kind == kind).collect();
    if matching.is_empty() {
        let (reason, message) = ("NoData".into(), String::new());
        return Union { status: ConditionStatus::Unknown, reason, message, requeue_at: None };
    }
    let (good, bad): (Vec<_>, Vec<_>) =
        matching.iter().copied().partition(|it| it.severity() == Severity::Good);
    let is_bad = bad.iter().any(|it| was_bad || it.counts_at.is_none());
    let settling: Vec<_> = good.into_iter().filter(|it| was_bad && it.counts_at.is_some()).collect();
    let earliest = |components: &[&TimedCondition]| components.iter().filter_map(|it| it.counts_at).min();

    if is_bad {
        let worst = bad.iter().map(|it| it.severity()).max().unwrap_or(Severity::Bad);
        let reason = reason(&bad, |it| &it.condition.reason);
        Union { status: worst.status(kind), reason, message: message(&bad), requeue_at: None }
    } else if !settling.is_empty() {
        let waits = settling.iter().filter_map(|it| {
            Some(format!("{}: must stay {} until {}", it.name(), it.condition.status, it.counts_at?))
        });
        Union {
            status: Severity::Bad.status(kind),
            reason: reason(&settling, |_| "Settling"),
            message: joined(waits),
            requeue_at: earliest(&settling),
        }
    } else {
        let message = Some(message(&matching)).filter(|message| !message.is_empty());
        Union {
            status: Severity::Good.status(kind),
            reason: "AsExpected".into(),
            message: message.unwrap_or_else(|| "All is well".into()),
            requeue_at: earliest(&bad),
        }
    }
}

/// Such as `Controller_NoQuorum::Webhook`, with as many components as fit.
fn reason(components: &[&TimedCondition], detail: impl Fn(&TimedCondition) -> &str) -> String {
    let parts: BTreeSet<_> = components
        .iter()
        .map(|it| match detail(it) {
            "" => it.condition.component.clone(),
            detail => format!("{}_{detail}", it.condition.component),
        })
        .collect();
    let mut length = 0;
    let fitting = parts.into_iter().take_while(|part| {
        length += part.len() + "::".len();
        length <= MAX_REASON
    });
    fitting.collect::<Vec<_>>().join("::")
}

fn message(components: &[&TimedCondition]) -> String {
    joined(components.iter().flat_map(|it| {
        let mut seen = BTreeSet::new();
        let lines = it.condition.message.lines().filter(move |line| seen.insert(*line));
        lines.map(|line| format!("{}: {line}", it.name()))
    }))
}

fn joined(lines: impl Iterator<Item = String>) -> String {
    text::lines(&lines.collect::<Vec<_>>().join("\n"), MAX_MESSAGE)
}
