//! The objects that make up the addon.

use davit_sdk::prelude::*;

use crate::schema;
use crate::values::{NAME, TappController};

const GROUP: &str = "apps.tkestack.io";
const CRD: &str = "tapps.apps.tkestack.io";
const WEBHOOK: &str = "tapp-admission";

pub(crate) fn service_account(namespace: &str) -> Object {
    object!({
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "metadata": {"name": NAME, "namespace": namespace},
    })
}

/// A binding's `roleRef` is immutable, so a change of role replaces the binding.
pub(crate) fn binding(role: &str, namespace: &str) -> Object {
    object!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": NAME},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": namespace}],
    })
    .recreate_if_immutable()
}

pub(crate) fn minimal_role(registers_itself: bool) -> Object {
    let rule = |group: &str, resource: &str, verbs: &[&str]| json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
    let mut rules = vec![
        rule(GROUP, "tapps", &["get", "list", "watch", "update"]),
        rule(GROUP, "tapps/status", &["update"]),
        // Pods name their TApp as a blocking owner, which some clusters allow only with this right.
        rule(GROUP, "tapps/finalizers", &["update"]),
        rule("", "pods", &["get", "list", "watch", "create", "update", "delete"]),
        rule("", "pods/status", &["update"]),
        rule("", "persistentvolumeclaims", &["list", "watch", "create"]),
        rule("", "nodes", &["get"]),
        rule("", "events", &["create", "patch", "update"]),
    ];
    if registers_itself {
        for (group, resource, name) in [
            ("apiextensions.k8s.io", "customresourcedefinitions", CRD),
            ("admissionregistration.k8s.io", "validatingwebhookconfigurations", WEBHOOK),
        ] {
            // RBAC cannot narrow `create` to a name.
            let mut own = rule(group, resource, &["get", "update"]);
            own["resourceNames"] = json!([name]);
            rules.extend([rule(group, resource, &["create"]), own]);
        }
    }
    object!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": NAME},
        "rules": rules,
    })
}

pub(crate) fn deployment(values: &TappController, cx: &Context) -> Object {
    let args = if values.registers_itself(cx) {
        // The same arguments as TKE passes, so that adopting its Deployment restarts no pod. The flag takes
        // no separate value: the program ignores `true`.
        ["--v", "3", "--register-admission", "true"]
    } else {
        ["--v", "3", "--create-crd=false", "--register-admission=false"]
    };
    object!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": NAME, "namespace": cx.target_namespace(), "labels": {"app": NAME}},
        "spec": {
            "replicas": 1,
            "selector": {"matchLabels": {"app": NAME}},
            "template": {
                "metadata": {"labels": {"app": NAME}},
                "spec": {
                    "priorityClassName": "system-cluster-critical",
                    "serviceAccountName": NAME,
                    "nodeSelector": (!values.node_selector.is_empty()).then_some(&values.node_selector),
                    "tolerations": (!values.tolerations.is_empty()).then_some(&values.tolerations),
                    "containers": [{
                        "name": NAME,
                        "image": values.image(cx),
                        "args": args,
                        "resources": values.resources,
                    }],
                },
            },
        },
    })
}

pub(crate) fn service(namespace: &str) -> Object {
    object!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": NAME, "namespace": namespace, "labels": {"app": NAME}},
        "spec": {
            "type": "ClusterIP",
            "selector": {"app": NAME},
            "ports": [{"name": "https", "port": 443, "targetPort": 8443}],
        },
    })
}

/// The pod registers this webhook. It fails closed, so if left behind it would block every TApp write.
pub(crate) fn webhook(cx: &Context) -> Object {
    let (current, old) = ("admissionregistration.k8s.io/v1", "admissionregistration.k8s.io/v1beta1");
    let api_version = if cx.serves(old) && !cx.serves(current) { old } else { current };
    Object::created_by_workload(ObjectRef::new(api_version, "ValidatingWebhookConfiguration", WEBHOOK))
}

/// What the program would register, in the v1 API and with a schema. Like the original, it prunes no fields.
pub(crate) fn crd(cx: &Context) -> Object {
    object!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": CRD},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": "TApp", "listKind": "TAppList", "plural": "tapps", "singular": "tapp"},
            "versions": [{
                "name": "v1",
                "served": true,
                "storage": true,
                "schema": {"openAPIV3Schema": schema::tapp(&cx.version())},
                "subresources": {
                    "status": {},
                    "scale": {
                        "specReplicasPath": ".spec.replicas",
                        "statusReplicasPath": ".status.replicas",
                        "labelSelectorPath": ".status.scaleLabelSelector",
                    },
                },
            }],
        },
    })
}
