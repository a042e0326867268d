use davit_sdk::testing::{Host, with_values};

use super::*;
use crate::values::SELF_REGISTRATION_APIS;

fn host() -> Host {
    Host::of::<TappController>()
}

fn render(values: Value, host: &Host) -> Result<Vec<Object>> {
    with_values::<TappController>(values)?.render(&host.context())
}

fn find(objects: &[Object], kind: &str) -> Object {
    objects.iter().find(|object| object.kind() == kind).unwrap_or_else(|| panic!("no {kind}")).clone()
}

fn pod(values: Value) -> Value {
    find(&render(values, &host()).unwrap(), "Deployment")["spec"]["template"]["spec"].clone()
}

#[test]
fn self_registration_renders_the_objects_of_tke_field_for_field() {
    let expected = json!([
        {
            "apiVersion": "v1",
            "kind": "ServiceAccount",
            "metadata": {"name": "tapp-controller", "namespace": "kube-system"},
        },
        {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": "tapp-controller", "annotations": {"davit.dev/update": "recreate"}},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "name": "tapp-controller", "namespace": "kube-system"}],
        },
        {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "tapp-controller", "namespace": "kube-system", "labels": {"app": "tapp-controller"}},
            "spec": {
                "replicas": 1,
                "selector": {"matchLabels": {"app": "tapp-controller"}},
                "template": {
                    "metadata": {"labels": {"app": "tapp-controller"}},
                    "spec": {
                        "priorityClassName": "system-cluster-critical",
                        "serviceAccountName": "tapp-controller",
                        "containers": [{
                            "name": "tapp-controller",
                            "image": "tkestack/tapp-controller:v1.2.1",
                            "args": ["--v", "3", "--register-admission", "true"],
                            "resources": {"requests": {"cpu": "1", "memory": "512Mi"}},
                        }],
                    },
                },
            },
        },
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": "tapp-controller", "namespace": "kube-system", "labels": {"app": "tapp-controller"}},
            "spec": {
                "ports": [{"name": "https", "port": 443, "targetPort": 8443}],
                "selector": {"app": "tapp-controller"},
                "type": "ClusterIP",
            },
        },
        {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": "tapp-admission", "annotations": {"davit.dev/created-by-workload": "true"}},
        },
    ]);
    assert_eq!(json!(render(json!({"registration": "self"}), &host()).unwrap()), expected);
}

#[test]
fn auto_lets_the_pod_register_only_where_both_old_apis_are_served() {
    let as_set =
        |registration: &str, host: &Host| render(json!({"registration": registration}), host).unwrap();
    let old = host().serving(SELF_REGISTRATION_APIS);
    assert_eq!(render(json!({}), &old).unwrap(), as_set("self", &old));
    for new in [host(), host().serving([SELF_REGISTRATION_APIS[0]])] {
        assert_eq!(render(json!({}), &new).unwrap(), as_set("host", &new));
    }
}

#[test]
fn host_registration_renders_the_crd_and_turns_the_pods_own_off() {
    let objects = render(json!({"registration": "host"}), &host()).unwrap();
    let kinds: Vec<_> = objects.iter().map(Object::kind).collect();
    assert_eq!(
        kinds,
        ["ServiceAccount", "ClusterRoleBinding", "Deployment", "Service", "CustomResourceDefinition"]
    );
    assert_eq!(objects[4].name(), "tapps.apps.tkestack.io");
    let args = json!(["--v", "3", "--create-crd=false", "--register-admission=false"]);
    assert_eq!(pod(json!({"registration": "host"}))["containers"][0]["args"], args);
}

#[test]
fn the_webhook_is_named_in_an_api_that_the_cluster_serves() {
    let api = |host: Host| render(json!({}), &host).unwrap()[4].text("/apiVersion").to_owned();
    let old = host().serving(SELF_REGISTRATION_APIS);
    assert_eq!(api(old.clone()), "admissionregistration.k8s.io/v1beta1");
    assert_eq!(api(old.serving(["admissionregistration.k8s.io/v1"])), "admissionregistration.k8s.io/v1");
}

#[test]
fn only_host_registration_may_leave_kube_system() {
    let mut host = host().serving(SELF_REGISTRATION_APIS);
    host.target_namespace = "tapp".into();
    for registration in ["self", "auto"] {
        let error = render(json!({"registration": registration}), &host).unwrap_err();
        assert_eq!(error.values_path.as_deref(), Some("registration"));
    }
    let objects = render(json!({"registration": "host"}), &host).unwrap();
    assert!(!json!(objects).to_string().contains("kube-system"));
    assert_eq!(find(&objects, "ClusterRoleBinding")["subjects"][0]["namespace"], "tapp");
}

#[test]
fn minimal_rights_cover_registration_only_when_the_pod_does_it() {
    for (registration, may_register) in [("host", false), ("self", true)] {
        let objects = render(json!({"rbac": "minimal", "registration": registration}), &host()).unwrap();
        let role = find(&objects, "ClusterRole");
        assert_eq!(find(&objects, "ClusterRoleBinding")["roleRef"]["name"], role.name());
        let rules = role["rules"].to_string();
        assert_eq!(rules.contains("customresourcedefinitions"), may_register);
        assert_eq!(rules.contains("validatingwebhookconfigurations"), may_register);
        assert!(!rules.contains('*'));
    }
}

#[test]
fn scheduling_values_reach_the_pod() {
    let values = json!({
        "resources": {"limits": {"cpu": 2, "memory": "1Gi"}},
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"key": "a", "effect": "NoExecute", "tolerationSeconds": 5}],
    });
    let pod = pod(values.clone());
    assert_eq!(pod["containers"][0]["resources"], values["resources"]);
    assert_eq!(pod["nodeSelector"], values["nodeSelector"]);
    assert_eq!(pod["tolerations"], values["tolerations"]);
}

#[test]
fn the_registry_is_joined_as_a_path() {
    let image = |registry: &str| pod(json!({"registry": registry}))["containers"][0]["image"].clone();
    assert_eq!(image("registry.tke.com/library/"), "registry.tke.com/library/tapp-controller:v1.2.1");
    assert_eq!(image(""), "tapp-controller:v1.2.1");
}

fn plan_for(containers: Value) -> Plan {
    let mut live = find(&render(json!({}), &host()).unwrap(), "Deployment");
    live["spec"]["template"]["spec"]["containers"] = containers;
    let previous = Previous { live: vec![live], ..Previous::default() };
    TappController::default().upgrade(&host().context(), &previous).unwrap()
}

#[test]
fn an_upgrade_patches_the_container_by_name_behind_an_injected_one() {
    let plan =
        plan_for(json!([{"name": "proxy"}, {"name": NAME, "image": "tkestack/tapp-controller:v1.1.1"}]));
    let patch = json!([
        {"op": "test", "path": "/spec/template/spec/containers/1/name", "value": "tapp-controller"},
        {"op": "replace", "path": "/spec/template/spec/containers/1/image", "value": "tkestack/tapp-controller:v1.2.1"},
    ]);
    let target = ObjectRef::new("apps/v1", "Deployment", NAME).in_namespace("kube-system");
    assert_eq!(plan, Plan::new().before_apply(Action::JsonPatch(target, patch)));
}

#[test]
fn an_upgrade_patches_nothing_when_the_image_stays_or_there_is_nothing_to_patch() {
    assert_eq!(plan_for(json!([{"name": NAME, "image": "tkestack/tapp-controller:v1.2.1"}])), Plan::new());
    assert_eq!(plan_for(json!([{"name": "renamed"}])), Plan::new());
    assert_eq!(TappController::default().upgrade(&host().context(), &Previous::default()), Ok(Plan::new()));
}

#[test]
fn the_version_is_reported_only_once_it_has_rolled_out() {
    let versions = |health: Health| {
        let deployment = Observation {
            target: ObjectRef::new("apps/v1", "Deployment", NAME),
            live: Some(object!({"status": {"availableReplicas": 1}})),
            verdict: health.because(""),
        };
        TappController::default().health(&host().context(), &[deployment]).unwrap().versions
    };
    assert_eq!(versions(Health::Healthy), [(NAME.to_owned(), "v1.2.1".to_owned())]);
    assert_eq!(versions(Health::Progressing), []);
}
