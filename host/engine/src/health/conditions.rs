//! Reads the conditions and the observed generation of an object of any kind.

use std::fmt;

use serde_json::Value;

use crate::k8s::Object;
use crate::plugin::Verdict;

/// One item of `status.conditions`. A field that is missing or has the wrong type reads as empty.
#[derive(Clone, Copy)]
pub(super) struct LiveCondition<'a>(&'a Value);

impl<'a> LiveCondition<'a> {
    pub(super) fn of(object: &'a Object, kind: &str) -> Option<Self> {
        Some(object.condition(kind)).filter(|condition| !condition.is_null()).map(Self)
    }

    pub(super) fn among(conditions: &'a [Value], kind: &str) -> Option<Self> {
        conditions.iter().find(|condition| condition["type"] == kind).map(Self)
    }

    /// The items of `holder.conditions`.
    pub(super) fn within(holder: &'a Value) -> impl Iterator<Item = Self> {
        holder["conditions"].as_array().into_iter().flatten().map(Self)
    }

    /// The condition's type.
    pub(super) fn kind(&self) -> &'a str {
        self.text("type")
    }

    /// Cluster API and Knative say with this how much a False status matters.
    pub(super) fn severity(&self) -> &'a str {
        self.text("severity")
    }

    /// The condition as JSON, with the further field `text` for messages.
    pub(super) fn with_text(&self) -> Value {
        let mut fields = self.0.as_object().cloned().unwrap_or_default();
        fields.extend([("status".into(), self.status().into()), ("text".into(), self.to_string().into())]);
        fields.into()
    }

    pub(super) fn is_true(&self) -> bool {
        self.status() == "True"
    }

    pub(super) fn is_false(&self) -> bool {
        self.status() == "False"
    }

    pub(super) fn reason(&self) -> &'a str {
        self.text("reason")
    }

    /// The reason and the message, or the type and the status if both are empty.
    pub(super) fn cause(&self) -> String {
        match join_with_colon(self.reason(), self.text("message")) {
            cause if cause.is_empty() => self.to_string(),
            cause => cause,
        }
    }

    fn status(&self) -> &'a str {
        match &self.0["status"] {
            Value::Bool(true) => "True",
            Value::Bool(false) => "False",
            Value::String(status) if status.eq_ignore_ascii_case("True") => "True",
            Value::String(status) if status.eq_ignore_ascii_case("False") => "False",
            status => status.as_str().unwrap_or("Unknown"),
        }
    }

    fn text(&self, field: &str) -> &'a str {
        self.0[field].as_str().unwrap_or_default()
    }
}

/// Such as `Ready is False: Pending: no quorum`.
impl fmt::Display for LiveCondition<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = format!("{} is {}", self.kind(), self.status());
        f.write_str(&join_with_colon(&state, &join_with_colon(self.reason(), self.text("message"))))
    }
}

/// The condition of this type, if it is True.
pub(super) fn true_condition<'a>(object: &'a Object, kind: &str) -> Option<LiveCondition<'a>> {
    LiveCondition::of(object, kind).filter(LiveCondition::is_true)
}

/// A Progressing verdict, or None once the condition of this type is True for the object's current
/// generation.
pub(super) fn waiting_for(object: &Object, kind: &str) -> Option<Verdict> {
    match LiveCondition::of(object, kind) {
        None => Some(Verdict::progressing(format!("it has no {kind} condition yet"))),
        Some(condition) if is_stale(object, condition) => Some(unobserved()),
        Some(condition) => (!condition.is_true()).then(|| Verdict::progressing(condition.to_string())),
    }
}

/// Whether the condition's `observedGeneration` differs from the object's generation.
pub(super) fn is_stale(object: &Object, condition: LiveCondition<'_>) -> bool {
    is_other_generation(object, &condition.0["observedGeneration"])
}

/// Whether `status.observedGeneration` is set and differs from the object's generation.
pub(super) fn has_stale_status(object: &Object) -> bool {
    is_other_generation(object, object.at("/status/observedGeneration"))
}

pub(super) fn has_status(object: &Object) -> bool {
    object.at("/status").as_object().is_some_and(|status| !status.is_empty())
}

/// Whether `observed` is set and differs from the object's generation.
fn is_other_generation(object: &Object, observed: &Value) -> bool {
    object.generation().is_some_and(|current| match observed {
        // Some controllers write the number as a string. Others write a hash, which may have only digits.
        Value::String(text) => text.parse().is_ok_and(|observed: i64| observed < current),
        _ => observed.as_i64().is_some_and(|observed| observed != current),
    })
}

/// Whether `status.observedGeneration` is set and current. Use it only for kinds whose controller always sets
/// that field.
pub(super) fn is_observed(object: &Object) -> bool {
    let observed = object.at("/status/observedGeneration");
    observed.is_i64() && !is_other_generation(object, observed)
}

pub(super) fn unobserved() -> Verdict {
    Verdict::progressing("its controller has not seen the current spec yet")
}

/// `first: second`, or whichever is not empty.
pub(super) fn join_with_colon(first: &str, second: &str) -> String {
    let separator = if first.is_empty() || second.is_empty() { "" } else { ": " };
    format!("{first}{separator}{second}")
}
