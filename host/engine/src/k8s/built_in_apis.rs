//! The APIs that Kubernetes serves by default, for rendering and testing without a cluster.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use super::discovery::{ApiResource, Discovery};
use super::object::group_of;

/// The end of the range of an API that has not been removed.
const EVER: u32 = u32::MAX;

/// Each row has an API version, the Kubernetes minor versions that serve it by default, its namespaced kinds
/// and its cluster-scoped kinds. Versions before 1.16 are treated as 1.16.
#[rustfmt::skip]
const APIS: &[(&str, Range<u32>, &str, &str)] = &[
    ("v1", 0..EVER,
        "ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate ReplicationController \
         ResourceQuota Secret Service ServiceAccount",
        "Namespace Node PersistentVolume"),
    ("admissionregistration.k8s.io/v1", 0..EVER, "", "MutatingWebhookConfiguration ValidatingWebhookConfiguration"),
    ("admissionregistration.k8s.io/v1", 30..EVER, "", "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding"),
    ("admissionregistration.k8s.io/v1beta1", 0..22, "", "MutatingWebhookConfiguration ValidatingWebhookConfiguration"),
    ("apiextensions.k8s.io/v1", 0..EVER, "", "CustomResourceDefinition"),
    ("apiextensions.k8s.io/v1beta1", 0..22, "", "CustomResourceDefinition"),
    ("apiregistration.k8s.io/v1", 0..EVER, "", "APIService"),
    ("apiregistration.k8s.io/v1beta1", 0..22, "", "APIService"),
    ("apps/v1", 0..EVER, "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet", ""),
    ("autoscaling/v1", 0..EVER, "HorizontalPodAutoscaler", ""),
    ("autoscaling/v2", 23..EVER, "HorizontalPodAutoscaler", ""),
    ("autoscaling/v2beta1", 0..25, "HorizontalPodAutoscaler", ""),
    ("autoscaling/v2beta2", 0..26, "HorizontalPodAutoscaler", ""),
    ("batch/v1", 0..EVER, "Job", ""),
    ("batch/v1", 21..EVER, "CronJob", ""),
    ("batch/v1beta1", 0..25, "CronJob", ""),
    ("certificates.k8s.io/v1", 19..EVER, "", "CertificateSigningRequest"),
    ("certificates.k8s.io/v1beta1", 0..22, "", "CertificateSigningRequest"),
    ("coordination.k8s.io/v1", 0..EVER, "Lease", ""),
    ("coordination.k8s.io/v1beta1", 0..22, "Lease", ""),
    ("discovery.k8s.io/v1", 21..EVER, "EndpointSlice", ""),
    ("discovery.k8s.io/v1beta1", 17..25, "EndpointSlice", ""),
    ("events.k8s.io/v1", 19..EVER, "Event", ""),
    ("events.k8s.io/v1beta1", 0..25, "Event", ""),
    ("extensions/v1beta1", 0..22, "Ingress", ""),
    ("flowcontrol.apiserver.k8s.io/v1", 29..EVER, "", "FlowSchema PriorityLevelConfiguration"),
    ("flowcontrol.apiserver.k8s.io/v1beta1", 20..26, "", "FlowSchema PriorityLevelConfiguration"),
    ("flowcontrol.apiserver.k8s.io/v1beta2", 23..29, "", "FlowSchema PriorityLevelConfiguration"),
    ("flowcontrol.apiserver.k8s.io/v1beta3", 26..32, "", "FlowSchema PriorityLevelConfiguration"),
    ("networking.k8s.io/v1", 0..EVER, "NetworkPolicy", ""),
    ("networking.k8s.io/v1", 19..EVER, "Ingress", "IngressClass"),
    ("networking.k8s.io/v1", 33..EVER, "", "IPAddress ServiceCIDR"),
    ("networking.k8s.io/v1beta1", 0..22, "Ingress", ""),
    ("networking.k8s.io/v1beta1", 18..22, "", "IngressClass"),
    ("node.k8s.io/v1", 20..EVER, "", "RuntimeClass"),
    ("node.k8s.io/v1beta1", 0..25, "", "RuntimeClass"),
    ("policy/v1", 21..EVER, "PodDisruptionBudget", ""),
    ("policy/v1beta1", 0..25, "PodDisruptionBudget", "PodSecurityPolicy"),
    ("rbac.authorization.k8s.io/v1", 0..EVER, "Role RoleBinding", "ClusterRole ClusterRoleBinding"),
    ("rbac.authorization.k8s.io/v1beta1", 0..22, "Role RoleBinding", "ClusterRole ClusterRoleBinding"),
    ("resource.k8s.io/v1", 34..EVER, "ResourceClaim ResourceClaimTemplate", "DeviceClass ResourceSlice"),
    ("scheduling.k8s.io/v1", 0..EVER, "", "PriorityClass"),
    ("scheduling.k8s.io/v1beta1", 0..22, "", "PriorityClass"),
    ("storage.k8s.io/v1", 0..EVER, "", "StorageClass VolumeAttachment"),
    ("storage.k8s.io/v1", 17..EVER, "", "CSINode"),
    ("storage.k8s.io/v1", 18..EVER, "", "CSIDriver"),
    ("storage.k8s.io/v1", 24..EVER, "CSIStorageCapacity", ""),
    ("storage.k8s.io/v1", 34..EVER, "", "VolumeAttributesClass"),
    ("storage.k8s.io/v1beta1", 0..22, "", "CSIDriver CSINode StorageClass VolumeAttachment"),
    ("storage.k8s.io/v1beta1", 21..27, "CSIStorageCapacity", ""),
];

/// The group and the name of each stored kind that any version of Kubernetes serves by default.
pub(crate) fn built_in_kinds() -> &'static BTreeSet<(&'static str, &'static str)> {
    static KINDS: LazyLock<BTreeSet<(&str, &str)>> = LazyLock::new(|| {
        let of_api = APIS.iter().flat_map(|(api_version, _, namespaced, cluster_scoped)| {
            let kinds = namespaced.split_whitespace().chain(cluster_scoped.split_whitespace());
            kinds.map(|kind| (group_of(api_version), kind))
        });
        of_api.collect()
    });
    &KINDS
}

impl Discovery {
    /// The Kubernetes version that offline commands assume by default.
    pub const DEFAULT_VERSION: &str = "v1.34.3";

    /// The stored kinds that a Kubernetes version such as `v1.34.3` or `1.21` serves by default.
    ///
    /// If the version cannot be parsed, the result has the newest APIs, and [`Self::minor_version`] returns
    /// None.
    pub fn built_in(kubernetes_version: &str) -> Self {
        let numbers = kubernetes_version.trim_start_matches('v');
        let patch = if numbers.matches('.').count() == 1 { ".0" } else { "" };
        let mut discovery = Self { kubernetes_version: format!("v{numbers}{patch}"), ..Self::default() };
        let minor = discovery.minor_version().unwrap_or(EVER).clamp(16, EVER - 1);
        for (api_version, _, namespaced, cluster_scoped) in APIS.iter().filter(|api| api.1.contains(&minor)) {
            let kinds = discovery.resources.entry(api_version.to_string()).or_default();
            for (names, namespaced) in [(namespaced, true), (cluster_scoped, false)] {
                let resource = |kind: &str| (kind.into(), ApiResource::of_kind(kind, namespaced));
                kinds.extend(names.split_whitespace().map(resource));
            }
        }
        discovery
    }

    /// 34 for `v1.34.3`; None if the version does not have the form `v1.MINOR`.
    pub fn minor_version(&self) -> Option<u32> {
        minor_version(&self.kubernetes_version)
    }
}

/// 28 for `v1.28.5`, whatever a vendor has appended. None if `version` does not start with `v1.MINOR`.
pub fn minor_version(version: &str) -> Option<u32> {
    version.strip_prefix("v1.")?.split(['.', '+', '-']).next()?.parse().ok()
}

impl ApiResource {
    /// With the plural that the kind would have by convention.
    pub fn of_kind(kind: &str, namespaced: bool) -> Self {
        Self { plural: plural(kind), namespaced }
    }
}

fn plural(kind: &str) -> String {
    let name = kind.to_lowercase();
    match name.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if name.ends_with("ss") => name + "es",
        None if name.ends_with('s') => name,
        None => name + "s",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_beta_apis_for_definitions_and_webhooks_end_with_kubernetes_1_21() {
        for (api_version, kind) in [
            ("apiextensions.k8s.io/v1beta1", "CustomResourceDefinition"),
            ("admissionregistration.k8s.io/v1beta1", "ValidatingWebhookConfiguration"),
        ] {
            let served = |version| Discovery::built_in(version).resource(api_version, kind).is_some();
            assert_eq!(["v1.21.14-eks.1", "1.21", "v1.22.0"].map(served), [true, true, false]);
        }
    }

    #[test]
    fn a_short_version_is_written_out() {
        assert_eq!(Discovery::built_in("1.21").kubernetes_version, "v1.21.0");
        assert_eq!(Discovery::built_in("latest").minor_version(), None);
    }

    #[test]
    fn plurals_follow_english() {
        assert_eq!(
            ["Pod", "Ingress", "NetworkPolicy", "Endpoints"].map(plural),
            ["pods", "ingresses", "networkpolicies", "endpoints"]
        );
    }
}
