//! The schemas of the built-in kinds, as k8s-openapi has them.

use std::sync::OnceLock;

use k8s_openapi::Resource;
use k8s_openapi::api::*;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration;
use serde_json::Value;

/// Returns the schema of the wanted kind from among those listed. Each is generated on first use.
macro_rules! schema_among {
    ($wanted:expr, $($($module:ident)::+ { $($kind:ident),+ })+) => {{
        $({
            use $($module)::+ as group;
            $(if $wanted == (group::$kind::API_VERSION, group::$kind::KIND) {
                static SCHEMA: OnceLock<Value> = OnceLock::new();
                return Some(SCHEMA.get_or_init(|| schemars::schema_for!(group::$kind).into()));
            })+
        })+
        None
    }};
}

/// None for a kind that is not built in, or only at an API version that is no longer served.
pub(super) fn schema(api_version: &str, kind: &str) -> Option<&'static Value> {
    schema_among! {
        (api_version, kind),
        admissionregistration::v1 {
            MutatingWebhookConfiguration, ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
            ValidatingWebhookConfiguration
        }
        apiextensions::v1 { CustomResourceDefinition }
        apiregistration::v1 { APIService }
        apps::v1 { ControllerRevision, DaemonSet, Deployment, ReplicaSet, StatefulSet }
        autoscaling::v1 { HorizontalPodAutoscaler }
        autoscaling::v2 { HorizontalPodAutoscaler }
        batch::v1 { CronJob, Job }
        certificates::v1 { CertificateSigningRequest }
        coordination::v1 { Lease }
        self::core::v1 {
            ConfigMap, Endpoints, Event, LimitRange, Namespace, Node, PersistentVolume, PersistentVolumeClaim,
            Pod, PodTemplate, ReplicationController, ResourceQuota, Secret, Service, ServiceAccount
        }
        discovery::v1 { EndpointSlice }
        events::v1 { Event }
        flowcontrol::v1 { FlowSchema, PriorityLevelConfiguration }
        networking::v1 { IPAddress, Ingress, IngressClass, NetworkPolicy, ServiceCIDR }
        node::v1 { RuntimeClass }
        policy::v1 { PodDisruptionBudget }
        rbac::v1 { ClusterRole, ClusterRoleBinding, Role, RoleBinding }
        resource::v1 { DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice }
        scheduling::v1 { PriorityClass }
        storage::v1 {
            CSIDriver, CSINode, CSIStorageCapacity, StorageClass, VolumeAttachment, VolumeAttributesClass
        }
    }
}

/// Whether a server takes the zero value or a default for the field `key`, which `schema` calls required.
pub(super) fn may_be_omitted(schema: &Value, key: &str) -> bool {
    // A type is known by the first word of its description.
    let name = schema["description"].as_str().and_then(|text| text.split(' ').next());
    matches!(
        (name.unwrap_or_default(), key),
        ("HTTPHeader" | "Sysctl" | "PriorityClass", "value")
            | ("RoleRef", "apiGroup")
            | ("CustomResourceDefinitionVersion", "served" | "storage")
    ) || (key == "preference" && schema["properties"][key]["$ref"].is_string())
}
