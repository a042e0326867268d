//! Two AddonSets on one cluster, of which one depends on the other.

use davit_api::{API_VERSION, AddonSetStatus};
use davit_engine::k8s::ObjectRef;

use super::*;

fn set(name: &str) -> ObjectRef {
    ObjectRef::new(API_VERSION, "AddonSet", NAMESPACE, name)
}

/// Creates a set of every cluster, which renders a ConfigMap of its own name.
fn create_set(rig: &Rig, name: &str, dependencies: &[&str]) {
    let template = rendering(&[&config_map(name)]).with(json!({"dependsOn": dependencies}));
    rig.create(&object(&set(name), json!({"spec": {"clusterSelector": {}, "template": {"spec": template}}})));
}

#[test]
fn an_addon_waits_for_its_sibling_also_on_a_recreated_cluster() {
    let rig = Rig::start();
    let (first, recreated) = (rig.world.add_cluster(), rig.world.add_cluster());
    let cluster = ObjectRef::new(API_VERSION, "TargetCluster", NAMESPACE, "a");
    let status = || -> AddonSetStatus { rig.hub().get(&set("dns")).unwrap().status() };
    rig.world.point(NAMESPACE, "a", &first).unwrap();

    create_set(&rig, "dns", &["cni"]);
    assert_mentions(&status().reason, &["Progressing", "batch 1"]);
    rig.reports("dns-a", &["DependencyNotReady", "cni-a"]);
    create_set(&rig, "cni", &[]);
    assert!(is_true(&status().conditions, Condition::READY), "{:#?}", status());

    rig.annotate("cni-a", keys::HOLD, "true");
    rig.merge(&cluster, json!({"spec": {"pause": true}}));
    rig.world.point(NAMESPACE, "a", &recreated).unwrap();
    rig.settle();
    rig.merge(&cluster, json!({"spec": {"pause": false}}));
    rig.reports("dns-a", &["DependencyNotReady", "cni-a"]);
    assert_eq!(rig.take_changes_on(&recreated), NOTHING);

    rig.annotate("cni-a", keys::HOLD, Value::Null);
    assert_eq!(rig.take_changes_on(&recreated), ["create cni", "create dns"]);
    assert!(is_true(&status().conditions, Condition::READY), "{:#?}", status());
}
