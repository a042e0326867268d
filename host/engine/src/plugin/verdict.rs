//! The health of one object, as the built-in rules or a plugin judge it.

use serde::{Deserialize, Serialize};

/// The health of one object.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum HealthStatus {
    /// The object's state matches its spec.
    Healthy,
    /// The object has not reached its desired state yet, or does not exist.
    Progressing,
    /// The object has failed.
    Degraded,
    /// The object was paused on purpose.
    Suspended,
    /// The object's health cannot be determined.
    Unknown,
}

/// The health of one object, with an explanation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    /// The object's health.
    pub status: HealthStatus,
    /// A human-readable explanation.
    pub message: String,
}

impl Verdict {
    pub(crate) fn healthy(message: impl Into<String>) -> Self {
        Self { status: HealthStatus::Healthy, message: message.into() }
    }

    pub(crate) fn progressing(message: impl Into<String>) -> Self {
        Self { status: HealthStatus::Progressing, message: message.into() }
    }

    pub(crate) fn degraded(message: impl Into<String>) -> Self {
        Self { status: HealthStatus::Degraded, message: message.into() }
    }

    pub(crate) fn suspended(message: impl Into<String>) -> Self {
        Self { status: HealthStatus::Suspended, message: message.into() }
    }

    pub(crate) fn unknown(message: impl Into<String>) -> Self {
        Self { status: HealthStatus::Unknown, message: message.into() }
    }
}
