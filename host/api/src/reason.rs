//! The reasons of Davit's conditions and events.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Declares [`Reason`]. Each wire name is spelled out, so that renaming a variant cannot change the API.
macro_rules! reasons {
    (
        problems { $($problem:ident = $problem_name:literal,)* }
        others { $($other:ident = $other_name:literal,)* }
    ) => {
        /// The machine-readable cause of a condition or an event.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[expect(missing_docs, reason = "the manual explains each")]
        pub enum Reason {
            $($problem,)*
            $($other,)*
        }

        impl Reason {
            /// Every reason for which a resource can be not Ready. `docs/troubleshooting.md` explains each.
            pub const PROBLEMS: &[Self] = &[$(Self::$problem,)*];

            /// The wire name, as it appears in a status or an event.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$problem => $problem_name,)*
                    $(Self::$other => $other_name,)*
                }
            }

            pub(crate) fn from_stored(name: &str) -> Self {
                match name {
                    $($problem_name => Self::$problem,)*
                    $($other_name => Self::$other,)*
                    _ => Self::Unknown,
                }
            }
        }
    };
}

reasons! {
    problems {
        // The input is bad.
        InvalidSpec = "InvalidSpec",
        ServiceAccountRequired = "ServiceAccountRequired",
        AlwaysManaged = "AlwaysManaged",
        UnknownVersion = "UnknownVersion",
        InvalidValues = "InvalidValues",
        PatchFailed = "PatchFailed",
        DependencyCycle = "DependencyCycle",
        RollbackRefused = "RollbackRefused",
        // The plugin or its result is bad.
        PluginRefused = "PluginRefused",
        PluginTrapped = "PluginTrapped",
        PluginTimedOut = "PluginTimedOut",
        BadResult = "BadResult",
        Forbidden = "Forbidden",
        InvalidObject = "InvalidObject",
        EmptyRender = "EmptyRender",
        // The state of the cluster blocks the change.
        Conflict = "Conflict",
        UnknownRevision = "UnknownRevision",
        RevisionUnreadable = "RevisionUnreadable",
        AdoptionRestartsPods = "AdoptionRestartsPods",
        StoredVersionDropped = "StoredVersionDropped",
        NotUpgradeable = "NotUpgradeable",
        FieldFight = "FieldFight",
        EngineChanged = "EngineChanged",
        // Something else has to happen first.
        PluginMissing = "PluginMissing",
        Fetching = "Fetching",
        ValuesMissing = "ValuesMissing",
        ClusterMissing = "ClusterMissing",
        ClusterUnreachable = "ClusterUnreachable",
        ApiMissing = "ApiMissing",
        DependencyNotReady = "DependencyNotReady",
        DependentsRemain = "DependentsRemain",
        Held = "Held",
        Paused = "Paused",
        WindowClosed = "WindowClosed",
        Unmanaged = "Unmanaged",
        Progressing = "Progressing",
        // An attempt failed.
        ReadFailed = "ReadFailed",
        ApplyFailed = "ApplyFailed",
        DeleteFailed = "DeleteFailed",
        StepFailed = "StepFailed",
        HookFailed = "HookFailed",
        TimedOut = "TimedOut",
        RolledBack = "RolledBack",
        // A rollout in batches cannot go on.
        InvalidPlan = "InvalidPlan",
        RevisionMissing = "RevisionMissing",
        WebhookNotAllowed = "WebhookNotAllowed",
        WebhookFailed = "WebhookFailed",
        ClustersFailed = "ClustersFailed",
        ClustersLost = "ClustersLost",
        ClustersSkipped = "ClustersSkipped",
        Soaking = "Soaking",
        // Davit has nothing left to do, but the resource is not Ready.
        Unhealthy = "Unhealthy",
        Removed = "Removed",
    }
    others {
        // Conditions.
        AsExpected = "AsExpected",
        Adopted = "Adopted",
        NoMatchingObject = "NoMatchingObject",
        RegistryStillNamed = "RegistryStillNamed",
        NoMatchingImage = "NoMatchingImage",
        UnknownAnnotation = "UnknownAnnotation",
        // Events of an Addon.
        Installed = "Installed",
        Upgraded = "Upgraded",
        Recovered = "Recovered",
        Repaired = "Repaired",
        UpgradeCancelled = "UpgradeCancelled",
        HookSkipped = "HookSkipped",
        Shared = "Shared",
        Failed = "Failed",
        OperatorStatusChanged = "OperatorStatusChanged",
        OperatorVersionChanged = "OperatorVersionChanged",
        // Events of an AddonSet or a WorkloadRollout.
        RolloutStarted = "RolloutStarted",
        RolloutCompleted = "RolloutCompleted",
        RolloutSucceed = "RolloutSucceed",
        UninstallStarted = "UninstallStarted",
        // Events of a TargetCluster.
        ClusterRecreated = "ClusterRecreated",
        ClusterReachable = "ClusterReachable",
        // A TargetCluster's VersionSupported and WithinMemoryLimit conditions, and their events.
        UnsupportedVersion = "UnsupportedVersion",
        MemoryLimitExceeded = "MemoryLimitExceeded",
        // A TargetCluster's ResourcesUpToDate condition.
        UpToDate = "UpToDate",
        UpdateInProgress = "UpdateInProgress",
        NoWorkloads = "NoWorkloads",
        ReconcilingError = "ReconcilingError",
        // Stands for a stored reason that only a newer Davit knows.
        Unknown = "Unknown",
    }
}

impl Reason {
    /// Makes a [`Problem`] from this reason and a message.
    pub fn because(self, message: impl Into<String>) -> Problem {
        Problem { reason: self, message: message.into() }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl From<Reason> for String {
    fn from(reason: Reason) -> Self {
        reason.as_str().into()
    }
}

impl Serialize for Reason {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Reason {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::from_stored(&String::deserialize(deserializer)?))
    }
}

/// A reason and a message that say what went wrong.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    /// A machine-readable reason, in UpperCamelCase.
    #[schemars(with = "String")]
    pub reason: Reason,
    /// A human-readable explanation.
    pub message: String,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Problem {}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_manual_explains_every_problem_reason() {
        let manual = include_str!("../../../docs/troubleshooting.md");
        let reasons = Reason::PROBLEMS;
        let missing: Vec<_> =
            reasons.iter().filter(|reason| !manual.contains(&format!("| `{reason}` |"))).collect();
        assert!(!reasons.is_empty() && missing.is_empty(), "{missing:?}");
    }

    #[test]
    fn a_stored_problem_is_read_even_with_a_reason_from_a_newer_host() {
        let read = |reason| Problem::deserialize(json!({"reason": reason, "message": "m"})).unwrap();
        assert_eq!(read("HookFailed"), Reason::HookFailed.because("m"));
        assert_eq!(read("NotYetInvented"), Reason::Unknown.because("m"));
    }
}
