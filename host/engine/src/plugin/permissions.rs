//! Which kinds and namespaces a plugin may write and read.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Stands for the Addon's target namespace in [`PermissionRule::namespaces`].
pub const TARGET_NAMESPACE: &str = "$target";

/// What a plugin declares that it needs, or what an operator allows it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Permissions {
    /// Covers rendered objects and the targets of upgrade steps.
    pub write: Vec<PermissionRule>,
    /// Covers lookups.
    pub read: Vec<PermissionRule>,
}

/// Grants access to a set of kinds in a set of namespaces.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PermissionRule {
    /// `Service` (the core group), `Deployment.apps`, `*.apps` or `*`.
    pub kinds: Vec<String>,
    /// Names, or [`TARGET_NAMESPACE`]. Only a rule without this list covers cluster-scoped objects and
    /// lookups across all namespaces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespaces: Option<Vec<String>>,
}

impl PermissionRule {
    /// Whether the rule allows this kind in `namespace`. `namespace` is empty for a cluster-scoped object,
    /// and for a lookup across all namespaces.
    pub fn covers(&self, group: &str, kind: &str, namespace: &str, target_namespace: &str) -> bool {
        let kind_matches = |pattern: &String| {
            let (allowed_kind, allowed_group) = pattern.split_once('.').unwrap_or((pattern, ""));
            pattern == "*" || (allowed_group == group && (allowed_kind == "*" || allowed_kind == kind))
        };
        let namespace_matches = |allowed: &String| {
            !namespace.is_empty()
                && namespace == if allowed == TARGET_NAMESPACE { target_namespace } else { allowed }
        };
        self.kinds.iter().any(kind_matches)
            && self.namespaces.as_ref().is_none_or(|allowed| allowed.iter().any(namespace_matches))
    }
}

impl fmt::Display for PermissionRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespaces {
            Some(namespaces) => write!(f, "{} in {}", self.kinds.join(", "), namespaces.join(", ")),
            None => write!(f, "{} anywhere", self.kinds.join(", ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rule(kind: &str, namespaces: Option<&[&str]>) -> PermissionRule {
        PermissionRule {
            kinds: vec![kind.into()],
            namespaces: namespaces.map(|names| names.iter().map(|name| name.to_string()).collect()),
        }
    }

    #[test]
    fn a_kind_is_matched_with_its_group() {
        assert!(rule("Service", None).covers("", "Service", "a", "t"));
        assert!(!rule("Service", None).covers("serving.knative.dev", "Service", "a", "t"));
        assert!(rule("*.serving.knative.dev", None).covers("serving.knative.dev", "Service", "a", "t"));
        assert!(!rule("Deployment.apps", None).covers("apps", "DaemonSet", "a", "t"));
    }

    #[test]
    fn a_rule_with_namespaces_covers_nothing_cluster_wide() {
        let rule = rule("*", Some(&["$target", "kube-system", ""]));
        assert!(rule.covers("", "Secret", "t", "t"));
        assert!(rule.covers("", "Secret", "kube-system", "t"));
        assert!(!rule.covers("", "Secret", "other", "t"));
        assert!(!rule.covers("", "Namespace", "", "t"));
    }
}
