//! Hooks that come from a Helm chart, which follow Helm's rules where those differ from the contract's.
//!
//! The rules are read from Helm's own annotations, so that they also hold for the hooks of a stored revision.

use davit_api::keys;

use crate::k8s::Object;

/// The order in which Helm runs hooks of one weight and name. Other kinds follow, alphabetically.
const KIND_ORDER: &str = "PriorityClass Namespace NetworkPolicy ResourceQuota LimitRange PodSecurityPolicy \
    PodDisruptionBudget ServiceAccount Secret ConfigMap StorageClass PersistentVolume PersistentVolumeClaim \
    CustomResourceDefinition ClusterRole ClusterRoleBinding Role RoleBinding Service DaemonSet Pod \
    ReplicationController ReplicaSet Deployment HorizontalPodAutoscaler StatefulSet Job CronJob IngressClass \
    Ingress APIService MutatingWebhookConfiguration ValidatingWebhookConfiguration";

/// When a chart's hook is deleted. The engine gives `hook-succeeded` as `davit.dev/hook-cleanup`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct HelmHook {
    pub(crate) is_deleted_before_creation: bool,
    pub(crate) is_deleted_after_failure: bool,
}

impl HelmHook {
    /// None for any other object or hook.
    pub(crate) fn of(object: &Object) -> Option<Self> {
        object.annotation(keys::HOOK).and(object.annotation(keys::HELM_HOOK))?;
        let policies = object.annotation(keys::HELM_HOOK_DELETE_POLICY).unwrap_or("before-hook-creation");
        let has = |wanted| policies.split(',').any(|policy| policy.trim().eq_ignore_ascii_case(wanted));
        Some(Self {
            is_deleted_before_creation: has("before-hook-creation"),
            is_deleted_after_failure: has("hook-failed"),
        })
    }

    /// What hooks of one weight are sorted by. It is none for any other hook, which keeps its place.
    pub(crate) fn order(hook: &Object) -> Option<(&str, usize, &str)> {
        let rank = KIND_ORDER.split(' ').position(|kind| kind == hook.kind()).unwrap_or(usize::MAX);
        Self::of(hook).map(|_| (hook.name(), rank, hook.kind()))
    }
}
