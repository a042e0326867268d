//! The lists of built-in kinds that a strategic merge patch merges. A test holds this to an API server's OpenAPI.
//!
//! Lists in a status, or within a list that is replaced whole, are left out: no patch reaches them.

use crate::k8s::built_in_kinds;

type Keys = Option<&'static [&'static str]>;

const NAME: Keys = Some(&["name"]);

pub(super) fn is_built_in(group: &str, kind: &str) -> bool {
    built_in_kinds().contains(&(group, kind))
}

/// The fields that identify an item of the list to which `fields` lead, of which a list of plain values has
/// none. None if a patch replaces that list.
pub fn merge_keys(group: &str, kind: &str, fields: &[&str]) -> Option<&'static [&'static str]> {
    if !is_built_in(group, kind) {
        return None;
    }
    match (kind, fields) {
        (_, ["metadata", rest @ ..])
        | ("CronJob", ["spec", "jobTemplate", "metadata", rest @ ..])
        | ("ResourceClaimTemplate", ["spec", "metadata", rest @ ..]) => of_metadata(rest),
        ("Pod", rest)
        | ("PodTemplate", ["template", rest @ ..])
        | ("CronJob", ["spec", "jobTemplate", "spec", "template", rest @ ..])
        | (
            "DaemonSet" | "Deployment" | "Job" | "ReplicaSet" | "ReplicationController" | "StatefulSet",
            ["spec", "template", rest @ ..],
        ) => of_pod(rest),
        (
            "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration",
            ["webhooks"] | ["webhooks", "matchConditions"],
        )
        | ("ValidatingAdmissionPolicy", ["spec", "matchConditions" | "variables"])
        | ("CSINode", ["spec", "drivers"])
        | ("ServiceAccount", ["secrets"]) => NAME,
        ("Service", ["spec", "ports"]) => Some(&["port", "protocol"]),
        ("Node", ["spec", "podCIDRs"]) => Some(&[]),
        _ => None,
    }
}

fn of_metadata(fields: &[&str]) -> Keys {
    match fields {
        ["finalizers"] => Some(&[]),
        ["ownerReferences"] => Some(&["uid"]),
        _ => None,
    }
}

fn of_pod(fields: &[&str]) -> Keys {
    match fields {
        ["metadata", rest @ ..]
        | ["spec", "volumes", "ephemeral", "volumeClaimTemplate", "metadata", rest @ ..] => of_metadata(rest),
        ["spec", "containers" | "initContainers" | "ephemeralContainers", rest @ ..] => match rest {
            [] | ["env"] => NAME,
            ["ports"] => Some(&["containerPort", "protocol"]),
            ["volumeDevices"] => Some(&["devicePath"]),
            ["volumeMounts"] => Some(&["mountPath"]),
            _ => None,
        },
        ["spec", "imagePullSecrets" | "resourceClaims" | "schedulingGates" | "volumes"] => NAME,
        ["spec", "hostAliases"] => Some(&["ip"]),
        ["spec", "topologySpreadConstraints"] => Some(&["topologyKey", "whenUnsatisfiable"]),
        _ => None,
    }
}
