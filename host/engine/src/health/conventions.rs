//! The health check for any kind, from the conventions that most controllers follow in a status.

mod words;

use std::cmp::Reverse;

use serde_json::Value;

use self::words::{Polarity, is_failure, is_pending};
use super::conditions::{LiveCondition, has_status, is_stale, join_with_colon, true_condition, unobserved};
use crate::k8s::{Object, built_in_kinds};
use crate::plugin::{HealthStatus, Verdict};

/// The lists in a status whose items have conditions of their own: Gateway API's three, those of an OpenShift
/// Route, and those of Prometheus Operator's monitors and rules.
const NESTED: [&str; 5] = ["listeners", "parents", "ancestors", "ingress", "bindings"];
/// The fields that sum up a status in one word.
const PHASES: [&str; 4] = ["phase", "state", "status", "health"];
/// The fields that do so with true or false.
const FLAGS: [&str; 3] = ["ready", "healthy", "readyToUse"];

/// Many kinds never get a status, so an object is Healthy unless its status shows a [`problem`].
pub(super) fn verdict(object: &Object) -> Verdict {
    problem(object).unwrap_or_else(|| {
        let lists = std::iter::once(object.at("/status")).chain(nested(object).map(|(_, item)| item));
        let summary = lists.flat_map(LiveCondition::within).find(|it| it.is_true() && is_summary(*it));
        Verdict::healthy(match summary.map(|it| format!("{} is True", it.kind())).or_else(|| phase(object)) {
            _ if is_ready(object) => "it is ready".into(),
            _ if is_built_in(object) => "it exists".into(),
            Some(summary) => summary,
            None if has_status(object) => "it exists, and its status shows no problem".into(),
            None => return unchecked(),
        })
    })
}

pub(super) fn unchecked() -> Verdict {
    Verdict::healthy("it exists; nothing was checked, as it has no status")
}

pub(super) fn is_built_in(object: &Object) -> bool {
    built_in_kinds().contains(&(object.group(), object.kind()))
}

/// The worst that the status shows, if anything is wrong or unfinished.
pub(super) fn problem(object: &Object) -> Option<Verdict> {
    // A controller that follows kstatus says for itself whether an error can pass.
    match (true_condition(object, "Stalled"), true_condition(object, "Reconciling")) {
        (Some(stalled), _) if is_stale(object, stalled) => return Some(unobserved()),
        (Some(stalled), _) => return Some(Verdict::degraded(stalled.to_string())),
        (_, Some(reconciling)) => return Some(Verdict::progressing(reconciling.to_string())),
        _ => {}
    }
    let in_nested = nested(object).flat_map(|(name, item)| {
        let name_it = move |it: Verdict| Verdict { message: format!("{name}: {}", it.message), ..it };
        in_conditions(object, item).into_iter().map(name_it)
    });
    let all =
        in_conditions(object, object.at("/status")).into_iter().chain(in_nested).chain(in_fields(object));
    all.min_by_key(|problem| Reverse(problem.status == HealthStatus::Degraded))
}

/// Such as `its phase is Pending: no nodes`.
pub(super) fn phase(object: &Object) -> Option<String> {
    PHASES.iter().find_map(|field| {
        let value = object.at("/status")[field].as_str().filter(|value| !value.is_empty())?;
        Some(describe_field(object, field, value))
    })
}

fn is_ready(object: &Object) -> bool {
    LiveCondition::within(object.at("/status"))
        .any(|it| it.is_true() && it.kind().eq_ignore_ascii_case("Ready"))
}

fn is_summary(condition: LiveCondition<'_>) -> bool {
    matches!(Polarity::of(condition.kind()), Polarity::Summary | Polarity::Validity)
}

/// The items of the [`NESTED`] lists, each with a name for messages.
fn nested(object: &Object) -> impl Iterator<Item = (String, &Value)> {
    NESTED.iter().flat_map(move |list| {
        let items = object.at("/status")[list].as_array().into_iter().flatten();
        items.filter(move |item| !is_former_parent(object, item)).map(move |item| {
            let names =
                [&item["name"], &item["parentRef"]["name"], &item["ancestorRef"]["name"], &item["host"]];
            (format!("{list}[{}]", names.into_iter().find_map(Value::as_str).unwrap_or_default()), item)
        })
    })
}

/// Whether this is a route's status for a Gateway that it has left. Not every controller removes that.
fn is_former_parent(route: &Object, item: &Value) -> bool {
    let name = &item["parentRef"]["name"];
    name.is_string()
        && route.items("/spec/parentRefs").iter().all(|parent| parent["name"] != *name)
        && LiveCondition::within(item).any(|condition| is_stale(route, condition))
}

/// The problems in the list of conditions that `holder` has.
fn in_conditions(object: &Object, holder: &Value) -> Vec<Verdict> {
    let has = |kind: &str, test: fn(&LiveCondition) -> bool| {
        LiveCondition::within(holder).any(|it| it.kind().eq_ignore_ascii_case(kind) && test(&it))
    };
    let siblings = Siblings {
        is_ready: has("Ready", |it| it.is_true()),
        is_available: has("Available", |it| it.is_true()),
        has_degraded: has("Degraded", |_| true),
    };
    let judge = |condition: LiveCondition<'_>| {
        let status = siblings.status_of(condition);
        if !is_stale(object, condition) {
            return status.map(|status| Verdict { status, message: condition.to_string() });
        }
        // A controller need not refresh the conditions that its Ready sums up.
        let matters =
            condition.kind() == "Ready" || !siblings.is_ready && (status.is_some() || is_summary(condition));
        matters.then(unobserved)
    };
    LiveCondition::within(holder).filter_map(judge).collect()
}

/// What the other conditions in a list say, on which the meaning of one depends.
struct Siblings {
    is_ready: bool,
    is_available: bool,
    has_degraded: bool,
}

impl Siblings {
    /// None for a condition that shows no problem.
    fn status_of(&self, condition: LiveCondition<'_>) -> Option<HealthStatus> {
        use HealthStatus::{Degraded, Progressing};
        let (kind, reason) = (condition.kind(), condition.reason());
        let (is_true, is_false) = (condition.is_true(), condition.is_false());
        let is_error = is_false && condition.severity() == "Error";
        let by_reason = if is_failure(reason) { Degraded } else { Progressing };
        let polarity = Polarity::of(kind);
        // Ready sums up the others, but for those that say that the object serves in spite of a fault.
        let outranks_ready = match kind {
            "Degraded" => true,
            "Synced" | "Healthy" => by_reason == Degraded,
            _ => is_error || polarity == Polarity::Validity && is_false,
        };
        match polarity {
            _ if self.is_ready && !outranks_ready => None,
            Polarity::Failure => is_true.then_some(Degraded),
            Polarity::Unready => is_true.then_some(by_reason),
            _ if is_error => Some(Degraded),
            Polarity::Validity if is_false && !is_pending(reason) => Some(Degraded),
            Polarity::Validity | Polarity::Summary if is_false => Some(by_reason),
            Polarity::Validity | Polarity::Summary => (!is_true).then_some(Progressing),
            Polarity::Part if is_false && !self.is_available => Some(by_reason),
            // Progressing stays True for ever on a Deployment, and on kinds that copy it. Beside a Degraded
            // condition it follows OpenShift, where it means that a rollout is under way.
            _ if kind == "Progressing" && is_true && self.has_degraded => {
                is_pending(reason).then_some(Progressing)
            }
            _ => (is_false && is_failure(reason)).then_some(Degraded),
        }
    }
}

/// The problems in `phase`, `state` and fields like them.
fn in_fields(object: &Object) -> impl Iterator<Item = Verdict> {
    let is_ready = is_ready(object);
    object.at("/status").as_object().into_iter().flatten().filter_map(move |(field, value)| {
        let is_phase = PHASES.contains(&field.as_str());
        // Such as `syncStatus`, or `applicationState.state`. Those about the past do not count.
        let is_part = !is_ready
            && ["Phase", "State", "Status"].iter().any(|suffix| field.ends_with(suffix))
            && !["last", "previous", "desired"].iter().any(|prefix| field.starts_with(prefix));
        let is_error = !is_ready && ["error", "failureMessage"].contains(&field.as_str());
        let text = [value, &value["state"], &value["message"]].into_iter().find_map(Value::as_str);
        match text.unwrap_or_default() {
            _ if *value == false && FLAGS.contains(&field.as_str()) => {
                Some(Verdict::progressing(format!("status.{field} is false")))
            }
            "" => None,
            text if is_error => Some(Verdict::degraded(text)),
            text if (is_phase || is_part) && is_failure(text) => {
                Some(Verdict::degraded(describe_field(object, field, text)))
            }
            text if is_phase && !is_ready && is_pending(text) => {
                Some(Verdict::progressing(describe_field(object, field, text)))
            }
            _ => None,
        }
    })
}

fn describe_field(object: &Object, field: &str, value: &str) -> String {
    let detail = ["/status/message", "/status/reason"].into_iter().map(|pointer| object.text(pointer));
    join_with_colon(
        &format!("its {field} is {value}"),
        detail.into_iter().find(|it| !it.is_empty()).unwrap_or_default(),
    )
}
