//! Converts a guest's results into the core's types, enforcing size limits, and converts observations into
//! WIT types.

use std::time::Duration;

use davit_api::{ConditionStatus, ConditionType, OperandVersion};
use davit_engine::health::{HealthStatus, Verdict};
use davit_engine::k8s::{Object, ObjectRef};
use davit_engine::plugin::{CallError, HealthReport, Observation, Refusal, ReportedCondition};
use serde_json::Value;

use crate::bindings::{health, types};
use crate::limits::Limits;
use crate::text::{self, MAX_MESSAGE_LENGTH, MAX_NAME_LENGTH, printable};

/// The most conditions, and the most operand versions, in one report. All of them go into the Addon's status.
const MAX_STATUS_ENTRIES: usize = 100;

/// Tracks how much of the limits on item count, text size and memory a call's result has used.
pub(crate) struct ResultBudget {
    limits: Limits,
    items: usize,
    text: usize,
    parsed: usize,
}

impl ResultBudget {
    pub(crate) fn new(limits: Limits) -> Self {
        Self { limits, items: 0, text: 0, parsed: 0 }
    }

    pub(crate) fn count(&mut self, items: usize, what: &str) -> Result<(), CallError> {
        self.items += items;
        let limit = self.limits.objects;
        if self.items > limit {
            return Err(bad_result(format!("its result has more than {limit} {what}; {RAISE_LIMIT_HINT}")));
        }
        Ok(())
    }

    /// Counts `json` against the text and memory limits. Call it before parsing, so that an oversized result
    /// is never built.
    pub(crate) fn charge(&mut self, json: &str) -> Result<(), CallError> {
        self.text += json.len();
        if self.text > self.limits.result.0 {
            return Err(too_large(self.limits));
        }
        self.parsed += parsed_size(json);
        if self.parsed > self.limits.memory.0 {
            return Err(bad_result(format!(
                "its result would take more than {} of memory; {RAISE_LIMIT_HINT}",
                self.limits.memory
            )));
        }
        Ok(())
    }

    pub(crate) fn parse(&mut self, json: &str, what: &str) -> Result<Value, CallError> {
        self.charge(json)?;
        serde_json::from_str(json).map_err(|error| bad_result(format!("{what} is not JSON: {error}")))
    }
}

const RAISE_LIMIT_HINT: &str = "if it needs more, raise its limit in policy.yaml";

/// Estimates the memory that `json` takes as a [`Value`], beyond its text. A document of many small maps
/// takes a hundred times its own size.
fn parsed_size(json: &str) -> usize {
    const VALUE: usize = size_of::<Value>();
    // A map's first entry allocates a B-tree node for eleven entries. A list's first item allocates room for
    // four.
    const MAP: usize = 11 * (size_of::<String>() + VALUE);
    let (mut size, mut in_string, mut escaped) = (0, false, false);
    for byte in json.as_bytes() {
        match (byte, in_string) {
            _ if escaped => escaped = false,
            (b'\\', true) => escaped = true,
            (b'"', _) => in_string = !in_string,
            (b'{', false) => size += MAP,
            (b'[', false) => size += 4 * VALUE,
            (b',', false) => size += 2 * VALUE,
            _ => {}
        }
    }
    size
}

pub(crate) fn bad_result(message: impl Into<String>) -> CallError {
    CallError::BadResult(message.into())
}

pub(crate) fn too_large(limits: Limits) -> CallError {
    bad_result(format!("its result is larger than {}; {RAISE_LIMIT_HINT}", limits.result))
}

pub(crate) fn objects(texts: Vec<String>, budget: &mut ResultBudget) -> Result<Vec<Object>, CallError> {
    budget.count(texts.len(), "objects")?;
    (1..).zip(texts).map(|(number, json)| object(&json, &format!("object {number}"), budget)).collect()
}

pub(crate) fn object(json: &str, what: &str, budget: &mut ResultBudget) -> Result<Object, CallError> {
    let object = Object::try_from(budget.parse(json, what)?)
        .map_err(|error| bad_result(format!("{what}: {error}")))?;
    require_names([object.api_version(), object.kind(), object.namespace(), object.name()])?;
    Ok(object)
}

pub(crate) fn reference(target: types::ObjectRef) -> Result<ObjectRef, CallError> {
    let types::ObjectRef { api_version, kind, namespace, name } = target;
    let namespace = namespace.unwrap_or_default();
    require_names([api_version.as_str(), &kind, &namespace, &name])?;
    if [&api_version, &kind, &name].iter().any(|part| part.is_empty()) {
        return Err(bad_result("it refers to an object without giving its API version, kind and name"));
    }
    Ok(ObjectRef { api_version, kind, namespace, name })
}

/// Refuses a name that is too long or has control characters, because names appear unescaped in statuses and
/// logs.
pub(crate) fn require_names<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<(), CallError> {
    match names.into_iter().find(|name| !text::is_name(name)) {
        Some(name) => Err(bad_result(format!(
            "the name `{}` has control characters or more than {MAX_NAME_LENGTH} bytes",
            printable(name, 60)
        ))),
        None => Ok(()),
    }
}

pub(crate) fn refusal(error: types::Error) -> CallError {
    CallError::Refused(Box::new(Refusal {
        reason: identifier(&error.reason),
        message: printable(&error.message, MAX_MESSAGE_LENGTH),
        file: error.file.map(|file| printable(&file, MAX_NAME_LENGTH)),
        line: error.line,
        values_path: error.values_path.map(|path| printable(&path, MAX_NAME_LENGTH)),
    }))
}

pub(crate) fn report(report: health::Report, budget: &mut ResultBudget) -> Result<HealthReport, CallError> {
    budget.count(report.overrides.len().max(report.related_objects.len()), "overrides or related objects")?;
    if report.conditions.len().max(report.versions.len()) > MAX_STATUS_ENTRIES {
        return Err(bad_result(format!("it reports more than {MAX_STATUS_ENTRIES} conditions or versions")));
    }
    let overrides =
        report.overrides.into_iter().map(|entry| Ok((reference(entry.target)?, entry.verdict.into())));
    let version = |operand: health::OperandVersion| OperandVersion {
        name: printable(&operand.name, MAX_NAME_LENGTH),
        version: printable(&operand.version, MAX_NAME_LENGTH),
    };
    Ok(HealthReport {
        overrides: overrides.collect::<Result<_, CallError>>()?,
        conditions: report.conditions.into_iter().map(Into::into).collect(),
        versions: report.versions.into_iter().map(version).collect(),
        related_objects: report.related_objects.into_iter().map(reference).collect::<Result<_, _>>()?,
    })
}

/// Keeps only the characters of `text` that are valid in a condition's reason.
fn identifier(text: &str) -> String {
    text.chars().filter(|character| character.is_ascii_alphanumeric() || *character == '_').take(64).collect()
}

impl From<health::Condition> for ReportedCondition {
    fn from(condition: health::Condition) -> Self {
        Self {
            component: printable(&condition.component, MAX_NAME_LENGTH),
            kind: match condition.condition_type {
                health::ConditionType::Available => ConditionType::Available,
                health::ConditionType::Progressing => ConditionType::Progressing,
                health::ConditionType::Degraded => ConditionType::Degraded,
                health::ConditionType::Upgradeable => ConditionType::Upgradeable,
            },
            status: match condition.status {
                health::ConditionStatus::IsTrue => ConditionStatus::True,
                health::ConditionStatus::IsFalse => ConditionStatus::False,
                health::ConditionStatus::Unknown => ConditionStatus::Unknown,
            },
            reason: printable(&condition.reason, MAX_NAME_LENGTH),
            message: printable(&condition.message, MAX_MESSAGE_LENGTH),
            hold_for: condition.for_seconds.map(|seconds| Duration::from_secs(seconds.into())),
        }
    }
}

impl From<types::Verdict> for Verdict {
    fn from(verdict: types::Verdict) -> Self {
        let status = match verdict.status {
            types::HealthStatus::Healthy => HealthStatus::Healthy,
            types::HealthStatus::Progressing => HealthStatus::Progressing,
            types::HealthStatus::Degraded => HealthStatus::Degraded,
            types::HealthStatus::Suspended => HealthStatus::Suspended,
            types::HealthStatus::Unknown => HealthStatus::Unknown,
        };
        Self { status, message: printable(&verdict.message, MAX_MESSAGE_LENGTH) }
    }
}

impl From<&Observation> for health::Observation {
    fn from(observation: &Observation) -> Self {
        let ObjectRef { api_version, kind, namespace, name } = observation.target.clone();
        let status = match observation.verdict.status {
            HealthStatus::Healthy => types::HealthStatus::Healthy,
            HealthStatus::Progressing => types::HealthStatus::Progressing,
            HealthStatus::Degraded => types::HealthStatus::Degraded,
            HealthStatus::Suspended => types::HealthStatus::Suspended,
            HealthStatus::Unknown => types::HealthStatus::Unknown,
        };
        Self {
            target: types::ObjectRef {
                api_version,
                kind,
                namespace: Some(namespace).filter(|namespace| !namespace.is_empty()),
                name,
            },
            live: observation.live.as_ref().map(|object| object.json().to_string()),
            built_in: types::Verdict { status, message: observation.verdict.message.clone() },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits::Size;

    #[test]
    fn small_text_that_parses_into_much_memory_is_refused() {
        let maps = format!("[{}0]", r#"{"":0},"#.repeat(2000));
        let limits = Limits { memory: Size::mib(1), ..Limits::default() };
        let error = ResultBudget::new(limits).parse(&maps, "it").unwrap_err();
        assert!(error.to_string().contains("more than 1 MiB of memory"), "{error}");
        let quoted = Value::from(maps);
        assert_eq!(ResultBudget::new(limits).parse(&quoted.to_string(), "it"), Ok(quoted));
    }

    #[test]
    fn the_result_limit_holds_for_all_parts_together() {
        let mut budget = ResultBudget::new(Limits { result: Size(8), ..Limits::default() });
        assert_eq!([budget.charge("1234"), budget.charge("5678")], [Ok(()), Ok(())]);
        assert_eq!(budget.charge("9"), Err(too_large(budget.limits)));
    }

    #[test]
    fn fuzz_results() {
        let metadata = r#"{"name": "a", "namespace": "b", "labels": {"a": "\"b\""}}"#;
        let sample =
            format!(r#"{{"apiVersion": "v1", "kind": "Pod", "metadata": {metadata}, "spec": [1.5]}}"#);
        let read = |input: &[u8]| {
            let result =
                object(&String::from_utf8_lossy(input), "it", &mut ResultBudget::new(Limits::default()));
            let shown = result.as_ref().map_or_else(ToString::to_string, |it| it.reference().to_string());
            assert!(!shown.contains(char::is_control), "{shown:?}");
            result.is_ok()
        };
        davit_fuzz::bytes(2000, vec![sample.into()], read).unwrap();
    }
}
