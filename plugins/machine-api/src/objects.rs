//! The objects that make up the addon.

use davit_sdk::prelude::*;

use crate::images::Image;

pub(crate) const DEPLOYMENT: &str = "clusterapi-manager-controllers";
const SERVICE_ACCOUNT: &str = DEPLOYMENT;
const ROLE: &str = "cluster-api-manager-role";
const CONTROL_PLANE: &str = "node-role.kubernetes.io/master";

pub(crate) fn service_account(namespace: &str) -> Object {
    object!({
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "metadata": {"name": SERVICE_ACCOUNT, "namespace": namespace},
    })
}

pub(crate) fn role() -> Object {
    let verbs = ["get", "list", "watch", "create", "update", "patch", "delete"];
    let machines = ["clusters", "machines", "machinesets", "machinedeployments"]
        .map(|resource| [resource.to_owned(), format!("{resource}/status")]);
    object!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": ROLE},
        "rules": [
            {"apiGroups": [""], "resources": ["nodes"], "verbs": verbs},
            {
                "apiGroups": ["cluster.k8s.io", "machine.openshift.io"],
                "resources": machines.as_flattened(),
                "verbs": verbs,
            },
            {"apiGroups": ["healthchecking.openshift.io"], "resources": ["*"], "verbs": ["*"]},
        ],
    })
}

/// A binding's `roleRef` is immutable, so one that names another role is replaced.
pub(crate) fn binding(namespace: &str) -> Object {
    object!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": "cluster-api-manager-rolebinding"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": ROLE},
        "subjects": [{"kind": "ServiceAccount", "name": SERVICE_ACCOUNT, "namespace": namespace}],
    })
    .recreate_if_immutable()
}

pub(crate) fn deployment(namespace: &str, provider_image: &Image, operator_image: &Image) -> Object {
    let labels = json!({"api": "clusterapi", "k8s-app": "controller"});
    let small = json!({
        "requests": {"cpu": "100m", "memory": "20Mi"},
        "limits": {"cpu": "100m", "memory": "30Mi"},
    });
    let node_name = json!([{"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}]);
    let container = |name: &str, image: &Image, command: &str, (field, value): (&str, &Value)| {
        json!({
            "name": name,
            "image": image,
            "command": [command],
            "args": ["--logtostderr=true", "--v=3"],
            field: value,
        })
    };
    object!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": DEPLOYMENT, "namespace": namespace, "labels": labels},
        "spec": {
            "replicas": 1,
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {
                    "serviceAccountName": SERVICE_ACCOUNT,
                    "securityContext": {"runAsNonRoot": true, "runAsUser": 65534},
                    "nodeSelector": {CONTROL_PLANE: ""},
                    "tolerations": [
                        {"key": CONTROL_PLANE, "effect": "NoSchedule"},
                        {"key": "CriticalAddonsOnly", "operator": "Exists"},
                        {"key": "node.alpha.kubernetes.io/notReady", "operator": "Exists", "effect": "NoExecute"},
                        {"key": "node.alpha.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"},
                    ],
                    "containers": [
                        container("controller-manager", provider_image, "./manager", ("resources", &small)),
                        container("machine-controller", provider_image, "/machine-controller-manager", ("env", &node_name)),
                        container("nodelink-controller", operator_image, "/nodelink-controller", ("resources", &small)),
                        container("machine-healthcheck", operator_image, "/machine-healthcheck", ("resources", &small)),
                    ],
                },
            },
        },
    })
}
