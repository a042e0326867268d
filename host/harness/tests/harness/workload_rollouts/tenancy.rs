//! The host writes with its own permissions, so a WorkloadRollout must reach only its own workloads.

use davit_api::WorkloadKind::{Deployment, StatefulSet};
use serde_json::json;

use super::cluster::rollout;
use super::model::{RolloutModel, batches, workload};

#[track_caller]
fn assert_refused(model: &RolloutModel, start: &str) {
    model.assert_is(&format!("rolloutFailed Stalled {start}"));
    assert!(model.state().writes.iter().all(|write| write.target() == rollout()));
}

#[test]
fn only_a_workload_of_its_own_namespace_is_accepted() {
    for patch in [
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding"}),
        json!({"kind": "DaemonSet"}),
        json!({"apiVersion": "example.com/v1"}),
        json!({"metadata": {"namespace": "kube-system"}}),
        json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}),
        json!({"spec": {"replicas": -1}}),
        json!({"spec": "text"}),
    ] {
        let (model, mut written) = (RolloutModel::new(StatefulSet), workload(StatefulSet, "v1"));
        json_patch::merge(&mut written, &patch);
        model.add_revision("odd", written);
        model.roll("odd", json!({}));
        assert_refused(&model, "InvalidObject: ControllerRevision shop/odd");
    }
}

#[test]
fn of_a_workloads_metadata_only_ordinary_labels_and_annotations_are_kept() {
    let (model, mut written) = (RolloutModel::new(StatefulSet), workload(StatefulSet, "v1"));
    written["metadata"] = json!({
        "name": "other",
        "finalizers": ["a"],
        "ownerReferences": [{"kind": "Node"}],
        "labels": {"team": "a", "davit.dev/managed": "true"},
        "annotations": {"davit.dev/owner": "davit/davit-system/dns"},
    });
    model.add_revision("odd", written);
    model.roll("odd", json!({}));
    let mut stored = model.hub().get(&model.address("web")).unwrap();
    for set_by_server in ["uid", "generation", "resourceVersion", "creationTimestamp", "managedFields"] {
        stored.remove(&["metadata", set_by_server]);
    }
    let labels = json!({"team": "a", "davit.dev/component": "web", "davit.dev/workload-revision": "odd"});
    let annotations = json!({"davit.dev/rollout": "web"});
    let expected = json!({"name": "web", "namespace": "shop", "labels": labels, "annotations": annotations});
    assert_eq!(stored.at("/metadata"), &expected);
}

#[test]
fn a_workload_with_another_owner_is_neither_source_nor_target() {
    for metadata in [
        json!({"ownerReferences": [{"controller": true, "kind": "Operator", "name": "a"}]}),
        json!({"annotations": {"davit.dev/owner": "davit/davit-system/dns"}}),
        json!({"annotations": {"davit.dev/rollout": "other"}}),
        json!({"labels": {"davit.dev/component": "other"}}),
    ] {
        for name in ["v1", "v2"] {
            let model = RolloutModel::new(Deployment);
            model.add_workload(name, name, 2, metadata.clone());
            model.change(json!({"sourceRevisionName": "v1"}));
            model.roll("v2", json!({"rolloutBatches": batches("rest")}));
            assert_refused(&model, &format!("Conflict: Deployment shop/{name}"));
        }
    }
}

#[test]
fn a_copy_of_a_deployment_is_not_taken_for_an_old_revision() {
    let model = RolloutModel::running(Deployment, 2);
    let original = model.hub().get(&model.address("v1")).unwrap();
    let marks = json!({"labels": original.at("/metadata/labels"), "annotations": original.at("/metadata/annotations")});
    model.add_workload("copy", "v1", 1, marks);
    model.roll("v2", json!({"rolloutBatches": batches("rest")}));
    assert_eq!(model.workload_names(), ["copy", "v2"]);
    assert_eq!(model.state().sizes(), "1/2");
}

#[test]
fn a_workload_cannot_change_its_kind() {
    let model = RolloutModel::running(Deployment, 2);
    model.state().writes.clear();
    model.add_revision("set", workload(StatefulSet, "v1"));
    model.roll("set", json!({}));
    assert_refused(&model, "InvalidObject: Deployment shop/v1 cannot become a StatefulSet");
}
