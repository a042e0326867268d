//! What an API server refuses in an object that fits its schema.
//!
//! The rules are those of Kubernetes 1.34 for the common kinds. `tests/e2e/src/validation.rs` holds them to a real
//! server. Where in doubt they accept, since an author cannot get around a wrong refusal.

mod configuration;
mod container;
mod extensions;
mod field;
mod format;
mod metadata;
mod network;
mod pod;
mod scheduling;
mod storage;
mod workload;

use std::cell::RefCell;

use davit_engine::k8s::Object;

use self::field::Field;
use crate::schema;

/// Why an API server would refuse to apply `object`, whose CRD may be among `definitions`. Each message starts
/// with the path of a field, and never quotes its value.
pub fn refusals<'a>(object: &Object, definitions: impl Iterator<Item = &'a Object>) -> Vec<String> {
    refusals_in(u32::MAX, object, definitions)
}

/// Like [`refusals`], but without the rules that are known to have come after Kubernetes 1.`minor`.
pub(crate) fn refusals_in<'a>(
    minor: u32,
    object: &Object,
    definitions: impl Iterator<Item = &'a Object>,
) -> Vec<String> {
    let schema = schema::of(object, definitions);
    let found = schema.map(|schema| schema::violations_with_formats(object, schema));
    let found = RefCell::new(found.unwrap_or_default());
    let root = Field::root(object.json(), minor, &found);
    metadata::validate(&root.get("metadata"));
    // Without a schema it may be of an aggregated or a beta API, which have rules of their own.
    if schema.is_some() {
        metadata::name(object, &root.get("metadata.name"));
        by_kind(object, &root);
    }
    found.into_inner()
}

fn by_kind(object: &Object, root: &Field) {
    let spec = &root.get("spec");
    match (object.group(), object.kind()) {
        ("", "ConfigMap") => configuration::config_map(root),
        ("", "Secret") => configuration::secret(root),
        ("", "Pod") => pod::validate(spec, &[]),
        ("", "Service") => network::service(spec),
        ("", "PersistentVolumeClaim") => storage::claim(spec),
        ("apps", "Deployment") => workload::deployment(spec),
        ("apps", "DaemonSet") => workload::daemon_set(spec),
        ("apps", "StatefulSet") => workload::stateful_set(spec),
        ("apps", "ReplicaSet") => workload::replicated(spec, &[]),
        ("batch", "Job") => workload::job(spec),
        ("batch", "CronJob") => workload::cron_job(spec),
        ("autoscaling", "HorizontalPodAutoscaler") => scheduling::autoscaler(spec),
        ("policy", "PodDisruptionBudget") => scheduling::disruption_budget(spec),
        ("scheduling.k8s.io", "PriorityClass") => scheduling::priority_class(root),
        ("networking.k8s.io", "Ingress") => network::ingress(spec),
        ("networking.k8s.io", "NetworkPolicy") => network::policy(spec),
        ("storage.k8s.io", "StorageClass") => storage::class(root),
        ("rbac.authorization.k8s.io", "Role" | "ClusterRole") => configuration::role(root),
        ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding") => configuration::binding(root),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => extensions::definition(root),
        ("apiregistration.k8s.io", "APIService") => extensions::api_service(root),
        (
            "admissionregistration.k8s.io",
            "ValidatingWebhookConfiguration" | "MutatingWebhookConfiguration",
        ) => extensions::webhooks(&root.get("webhooks")),
        _ => {}
    }
}
