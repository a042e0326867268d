//! The health of one object, as the built-in rules or a plugin judge it.

use serde::{Deserialize, Serialize};

/// How one object is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum HealthStatus {
    /// It does what its spec asks.
    Healthy,
    /// It is on its way, or absent.
    Progressing,
    /// It is broken.
    Degraded,
    /// It was paused on purpose.
    Suspended,
    /// Nothing can be said.
    Unknown,
}

/// A status and the reason for it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    /// The judgement.
    pub status: HealthStatus,
    /// Why, for people.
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
