//! The in-memory cluster and the simulated pods, with no Addon.

use davit_engine::health::{HealthStatus, judge};
use davit_engine::k8s::{Object, ObjectRef, Query};
use davit_engine::ports::{ClusterError, Write};
use davit_harness::{PodState, Simulation, SimulationError};
use serde_json::{Value, json};

use crate::sample::{IMAGE, config_map};

fn workload(api_version: &str, kind: &str) -> Object {
    let mut template = json!({"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{"name": "a", "image": "a:1"}]}});
    let spec = match kind {
        "Pod" => template["spec"].take(),
        "Job" => json!({"template": template}),
        _ => json!({"selector": {"matchLabels": {"app": "a"}}, "template": template}),
    };
    let mut object = Object::named(&ObjectRef::new(api_version, kind, "default", "a"));
    object.set(&["spec"], spec);
    object
}

async fn settled(simulation: &mut Simulation, target: &ObjectRef) -> Object {
    simulation.settle().await.unwrap();
    simulation.get(target).await.unwrap().unwrap()
}

#[tokio::test]
async fn every_workload_is_healthy_exactly_when_its_pods_are_ready() {
    let apps = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet"].map(|kind| workload("apps/v1", kind));
    for object in apps.into_iter().chain([workload("batch/v1", "Job"), workload("v1", "Pod")]) {
        for state in [PodState::Ready, PodState::Stuck, PodState::Crashing] {
            let mut simulation = Simulation::default();
            simulation.set_pods(state);
            simulation.create(object.clone()).await.unwrap();
            let verdict = judge(&settled(&mut simulation, &object.reference()).await, &[]);
            assert_eq!(
                verdict.status == HealthStatus::Healthy,
                state == PodState::Ready,
                "{object:?} {state:?} {verdict:?}"
            );
        }
    }
}

#[tokio::test]
async fn an_old_pod_stays_up_while_the_new_one_sticks() {
    let mut simulation = Simulation::default();
    let target = workload("apps/v1", "Deployment").reference();
    simulation.create(workload("apps/v1", "Deployment")).await.unwrap();
    simulation.settle().await.unwrap();
    simulation.set_pods(PodState::Stuck);

    for (image, replicas, health) in
        [("a:2", 2, HealthStatus::Progressing), ("a:1", 1, HealthStatus::Healthy)]
    {
        let patch = json!([{"op": "replace", "path": IMAGE, "value": image}]);
        simulation.write(Write::JsonPatch(target.clone(), patch)).await.unwrap();
        let unseen = simulation.get(&target).await.unwrap().unwrap();
        assert_ne!(unseen.at("/status/observedGeneration"), unseen.at("/metadata/generation"));

        let live = settled(&mut simulation, &target).await;
        let counts = ["replicas", "updatedReplicas", "availableReplicas"]
            .map(|count| live.at("/status")[count].clone());
        assert_eq!((counts, judge(&live, &[]).status), ([replicas, 1, 1].map(Value::from), health));
        assert_eq!(simulation.read(&Query::all("v1", "Pod", "")).await.unwrap().len(), replicas);
    }
}

#[tokio::test]
async fn an_apply_drops_what_it_set_before_and_an_edit_takes_a_field_from_it() {
    let mut simulation = Simulation::default();
    let target = config_map("c");
    let with = |data: Value| {
        let mut object = Object::named(&target);
        object.set(&["data"], data);
        object
    };
    simulation.create(with(json!({"a": "1", "b": "1", "c": "1"}))).await.unwrap();
    simulation
        .write(Write::MergePatch(target.clone(), json!({"data": {"b": "2", "c": null}})))
        .await
        .unwrap();
    let edited = settled(&mut simulation, &target).await;
    let owners = edited
        .items("/metadata/managedFields")
        .iter()
        .map(|entry| json!([entry["operation"], entry["fieldsV1"]]));
    assert_eq!(
        owners.collect::<Value>(),
        json!([["Apply", {"f:data": {"f:a": {}}}], ["Update", {"f:data": {"f:b": {}}}]])
    );

    simulation.write(Write::Apply(with(json!({"d": "1"})))).await.unwrap();
    let applied = settled(&mut simulation, &target).await;
    assert_eq!(applied.at("/data"), &json!({"b": "2", "d": "1"}));
    simulation.write(Write::Apply(with(json!({"d": "1"})))).await.unwrap();
    assert_eq!(settled(&mut simulation, &target).await.resource_version(), applied.resource_version());
}

#[tokio::test]
async fn preconditions_and_missing_namespaces_are_refused() {
    let mut simulation = Simulation::default();
    let target = config_map("c");
    let missing = simulation.write(Write::Apply(Object::named(&target))).await;
    assert!(matches!(missing, Err(SimulationError::Cluster(ClusterError::NotFound(_)))));

    simulation.create(Object::named(&target)).await.unwrap();
    let before = settled(&mut simulation, &target).await;
    for write in [
        Write::Create(Object::named(&target)),
        Write::MergePatch(target.clone(), json!({"metadata": {"resourceVersion": "1"}, "data": {}})),
        Write::Delete { target: target.clone(), uid: "another".into() },
    ] {
        assert!(matches!(
            simulation.write(write).await,
            Err(SimulationError::Cluster(ClusterError::Conflict(_)))
        ));
    }
    assert_eq!(settled(&mut simulation, &target).await, before);
}

#[tokio::test]
async fn a_finalizer_blocks_the_deletion_of_its_object_and_of_its_crd() {
    let mut simulation = Simulation::default();
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "cats.a.b"},
        "spec": {"group": "a.b", "scope": "Cluster", "names": {"kind": "Cat", "plural": "cats"},
            "versions": [{"name": "v1", "served": true, "storage": true}]},
    });
    let (crd, cat) = (
        Object::try_from(definition.clone()).unwrap().reference(),
        ObjectRef::new("a.b/v1", "Cat", "", "tom"),
    );
    simulation.create(definition).await.unwrap();
    assert_eq!(judge(&settled(&mut simulation, &crd).await, &[]).status, HealthStatus::Healthy);
    let mut held = Object::named(&cat);
    held.set(&["metadata", "finalizers"], json!(["a.b/feed"]));
    simulation.create(held).await.unwrap();

    simulation.delete(&crd).await.unwrap();
    assert!(settled(&mut simulation, &cat).await.is_terminating());
    assert!(settled(&mut simulation, &crd).await.is_terminating());

    simulation.write(Write::MergePatch(cat, json!({"metadata": {"finalizers": null}}))).await.unwrap();
    simulation.settle().await.unwrap();
    assert_eq!(simulation.get(&crd).await.unwrap(), None);
    assert_eq!(simulation.discover().await.unwrap().resource("a.b/v1", "Cat"), None);
}
