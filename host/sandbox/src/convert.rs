//! Turns what a guest hands over into the engine's types, within bounds; and observations the other way.

use std::time::Duration;

use davit_api::{ConditionStatus, ConditionType, OperandVersion};
use davit_engine::health::{HealthStatus, Verdict};
use davit_engine::object::{Object, ObjectRef};
use davit_engine::plugin::{CallError, HealthReport, Observation, Refusal, ReportedCondition};
use serde_json::Value;

use crate::Limits;
use crate::bindings::{health, types};
use crate::text::{self, MESSAGE, WORD, printable};

/// Conditions, and operand versions, in one report. All of them go into the Addon's status.
const STATUS_ENTRIES: usize = 100;

/// How much of its limits a call's result has used.
pub(crate) struct Allowance {
    limits: Limits,
    items: usize,
    text: usize,
    parsed: usize,
}

impl Allowance {
    pub(crate) fn new(limits: Limits) -> Self {
        Self { limits, items: 0, text: 0, parsed: 0 }
    }

    pub(crate) fn count(&mut self, items: usize, what: &str) -> Result<(), CallError> {
        self.items += items;
        let limit = self.limits.objects;
        if self.items > limit {
            return Err(bad(format!("its result has more than {limit} {what}; {RAISE}")));
        }
        Ok(())
    }

    /// Charges for `json` before anything is built from it.
    pub(crate) fn admit(&mut self, json: &str) -> Result<(), CallError> {
        self.text += json.len();
        if self.text > self.limits.result.0 {
            return Err(too_large(self.limits));
        }
        self.parsed += parsed_size(json);
        if self.parsed > self.limits.memory.0 {
            return Err(bad(format!(
                "its result would take more than {} of memory; {RAISE}",
                self.limits.memory
            )));
        }
        Ok(())
    }

    pub(crate) fn parse(&mut self, json: &str, what: &str) -> Result<Value, CallError> {
        self.admit(json)?;
        serde_json::from_str(json).map_err(|error| bad(format!("{what} is not JSON: {error}")))
    }
}

const RAISE: &str = "if it needs more, raise its limit in policy.yaml";

/// Roughly what a [`Value`] takes beyond its text. Nothing but small maps would take a hundred times more.
fn parsed_size(json: &str) -> usize {
    const VALUE: usize = size_of::<Value>();
    // The first entry of a map allocates a tree node with room for eleven, and that of a list room for four.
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

pub(crate) fn bad(message: impl Into<String>) -> CallError {
    CallError::BadResult(message.into())
}

pub(crate) fn too_large(limits: Limits) -> CallError {
    bad(format!("its result is larger than {}; {RAISE}", limits.result))
}

pub(crate) fn objects(texts: Vec<String>, allowance: &mut Allowance) -> Result<Vec<Object>, CallError> {
    allowance.count(texts.len(), "objects")?;
    (1..).zip(texts).map(|(number, json)| object(&json, &format!("object {number}"), allowance)).collect()
}

pub(crate) fn object(json: &str, what: &str, allowance: &mut Allowance) -> Result<Object, CallError> {
    let object =
        Object::try_from(allowance.parse(json, what)?).map_err(|error| bad(format!("{what}: {error}")))?;
    require_names([object.api_version(), object.kind(), object.namespace(), object.name()])?;
    Ok(object)
}

pub(crate) fn reference(target: types::ObjectRef) -> Result<ObjectRef, CallError> {
    let types::ObjectRef { api_version, kind, namespace, name } = target;
    let namespace = namespace.unwrap_or_default();
    require_names([api_version.as_str(), &kind, &namespace, &name])?;
    if [&api_version, &kind, &name].iter().any(|part| part.is_empty()) {
        return Err(bad("it refers to an object without giving its API version, kind and name"));
    }
    Ok(ObjectRef { api_version, kind, namespace, name })
}

/// Names are shown as they are in statuses and logs, so one that is unfit for that is refused.
pub(crate) fn require_names<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<(), CallError> {
    match names.into_iter().find(|name| !text::is_name(name)) {
        Some(name) => Err(bad(format!(
            "the name `{}` has control characters or more than {WORD} bytes",
            printable(name, 60)
        ))),
        None => Ok(()),
    }
}

pub(crate) fn refusal(error: types::Error) -> CallError {
    CallError::Refused(Box::new(Refusal {
        reason: identifier(&error.reason),
        message: printable(&error.message, MESSAGE),
        file: error.file.map(|file| printable(&file, WORD)),
        line: error.line,
        values_path: error.values_path.map(|path| printable(&path, WORD)),
    }))
}

pub(crate) fn report(report: health::Report, allowance: &mut Allowance) -> Result<HealthReport, CallError> {
    allowance
        .count(report.overrides.len().max(report.related_objects.len()), "overrides or related objects")?;
    if report.conditions.len().max(report.versions.len()) > STATUS_ENTRIES {
        return Err(bad(format!("it reports more than {STATUS_ENTRIES} conditions or versions")));
    }
    let overrides =
        report.overrides.into_iter().map(|entry| Ok((reference(entry.target)?, entry.verdict.into())));
    let version = |operand: health::OperandVersion| OperandVersion {
        name: printable(&operand.name, WORD),
        version: printable(&operand.version, WORD),
    };
    Ok(HealthReport {
        overrides: overrides.collect::<Result<_, CallError>>()?,
        conditions: report.conditions.into_iter().map(Into::into).collect(),
        versions: report.versions.into_iter().map(version).collect(),
        related_objects: report.related_objects.into_iter().map(reference).collect::<Result<_, _>>()?,
    })
}

/// What of `text` can be a condition's reason.
fn identifier(text: &str) -> String {
    text.chars().filter(|character| character.is_ascii_alphanumeric() || *character == '_').take(64).collect()
}

impl From<health::Condition> for ReportedCondition {
    fn from(condition: health::Condition) -> Self {
        Self {
            component: printable(&condition.component, WORD),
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
            reason: printable(&condition.reason, WORD),
            message: printable(&condition.message, MESSAGE),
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
        Self { status, message: printable(&verdict.message, MESSAGE) }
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
    use crate::Size;

    #[test]
    fn small_text_that_parses_into_much_memory_is_refused() {
        let maps = format!("[{}0]", r#"{"":0},"#.repeat(2000));
        let limits = Limits { memory: Size::mib(1), ..Limits::default() };
        let error = Allowance::new(limits).parse(&maps, "it").unwrap_err();
        assert!(error.to_string().contains("more than 1 MiB of memory"), "{error}");
        let quoted = Value::from(maps);
        assert_eq!(Allowance::new(limits).parse(&quoted.to_string(), "it"), Ok(quoted));
    }

    #[test]
    fn the_result_limit_holds_for_all_parts_together() {
        let mut allowance = Allowance::new(Limits { result: Size(8), ..Limits::default() });
        assert_eq!([allowance.admit("1234"), allowance.admit("5678")], [Ok(()), Ok(())]);
        assert_eq!(allowance.admit("9"), Err(too_large(allowance.limits)));
    }

    #[test]
    fn fuzz_results() {
        let metadata = r#"{"name": "a", "namespace": "b", "labels": {"a": "\"b\""}}"#;
        let sample =
            format!(r#"{{"apiVersion": "v1", "kind": "Pod", "metadata": {metadata}, "spec": [1.5]}}"#);
        let read = |input: &[u8]| {
            let result =
                object(&String::from_utf8_lossy(input), "it", &mut Allowance::new(Limits::default()));
            let shown = result.as_ref().map_or_else(ToString::to_string, |it| it.reference().to_string());
            assert!(!shown.contains(char::is_control), "{shown:?}");
            result.is_ok()
        };
        davit_fuzz::bytes(2000, vec![sample.into()], read).unwrap();
    }
}
