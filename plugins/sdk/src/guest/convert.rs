//! Conversions between the SDK's types and those generated from the WIT contract.

use super::{from_host, health, types};
use crate::{Condition, ConditionType, Error, Health, ObjectRef, Observation, Report, Verdict};

impl From<Error> for types::Error {
    fn from(Error { reason, message, file, line, values_path }: Error) -> Self {
        Self { reason, message, file, line, values_path }
    }
}

impl From<ObjectRef> for types::ObjectRef {
    fn from(ObjectRef { api_version, kind, namespace, name }: ObjectRef) -> Self {
        Self { api_version, kind, namespace, name }
    }
}

impl From<health::Observation> for Observation {
    fn from(health::Observation { target, live, built_in }: health::Observation) -> Self {
        let types::ObjectRef { api_version, kind, namespace, name } = target;
        let status = match built_in.status {
            types::HealthStatus::Healthy => Health::Healthy,
            types::HealthStatus::Progressing => Health::Progressing,
            types::HealthStatus::Degraded => Health::Degraded,
            types::HealthStatus::Suspended => Health::Suspended,
            types::HealthStatus::Unknown => Health::Unknown,
        };
        Self {
            target: ObjectRef { api_version, kind, namespace, name },
            live: live.map(|object| from_host(&object)),
            verdict: status.because(built_in.message),
        }
    }
}

impl From<Verdict> for types::Verdict {
    fn from(Verdict { status, message }: Verdict) -> Self {
        let status = match status {
            Health::Healthy => types::HealthStatus::Healthy,
            Health::Progressing => types::HealthStatus::Progressing,
            Health::Degraded => types::HealthStatus::Degraded,
            Health::Suspended => types::HealthStatus::Suspended,
            Health::Unknown => types::HealthStatus::Unknown,
        };
        Self { status, message }
    }
}

impl From<Condition> for health::Condition {
    fn from(Condition { component, kind, status, reason, message, hold_for }: Condition) -> Self {
        let condition_type = match kind {
            ConditionType::Available => health::ConditionType::Available,
            ConditionType::Progressing => health::ConditionType::Progressing,
            ConditionType::Degraded => health::ConditionType::Degraded,
            ConditionType::Upgradeable => health::ConditionType::Upgradeable,
        };
        let status = match status {
            Some(true) => health::ConditionStatus::IsTrue,
            Some(false) => health::ConditionStatus::IsFalse,
            None => health::ConditionStatus::Unknown,
        };
        let for_seconds = hold_for.map(|duration| duration.as_secs().try_into().unwrap_or(u32::MAX));
        Self { component, condition_type, status, reason, message, for_seconds }
    }
}

impl From<Report> for health::Report {
    fn from(Report { overrides, conditions, versions, related_objects }: Report) -> Self {
        let overriding = |(target, verdict): (ObjectRef, Verdict)| health::Override {
            target: target.into(),
            verdict: verdict.into(),
        };
        let operand = |(name, version)| health::OperandVersion { name, version };
        Self {
            overrides: overrides.into_iter().map(overriding).collect(),
            conditions: conditions.into_iter().map(Into::into).collect(),
            versions: versions.into_iter().map(operand).collect(),
            related_objects: related_objects.into_iter().map(Into::into).collect(),
        }
    }
}
