//! A rollout that has succeeded: its repair, `davit status`, and the removal guard.

use davit_testbed::Host;

use super::*;
use crate::support::programs::{davit, succeeds};

const STATEFUL_SET: &str = "/apis/apps/v1/namespaces/default/statefulsets/web";

async fn wait_for_removal_to_be(rig: &Rig, wanted: Admission) -> Result<()> {
    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/workloadrollouts.davit.dev";
    for path in [crd, &format!("/api/v1/namespaces/{}", Host::NAMESPACE)] {
        eventually("the policy", async || {
            let tried = rig.hub.send("DELETE", path, "application/json", &json!({"dryRun": ["All"]})).await;
            let is_denied =
                tried.as_ref().is_err_and(|it| format!("{it:#}").contains("WorkloadRollouts exist"));
            ensure!(if wanted == Admission::Denied { is_denied } else { tried.is_ok() }, "{tried:?}");
            Ok(())
        })
        .await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_settled_rollout_is_repaired_is_listed_and_keeps_davit_from_being_removed() -> Result<()> {
    let rig = Rig::on(Cluster::acquire().await?)?;
    for object in davit_yaml::documents(succeeds(davit()?.arg("manifests")).await?.as_bytes())? {
        if object["apiVersion"] == "admissionregistration.k8s.io/v1" {
            rig.hub.apply(&object).await?;
        }
    }
    let container = json!({"image": "v1", "readinessProbe": {"httpGet": {"port": 80}}, "resources": {"limits": {"cpu": "0.5"}}});
    let set = workload("StatefulSet", "v1").with_container(container).with(json!({"spec": {"replicas": 2}}));
    rig.hub.apply(&rollout(json!({"workload": set, "deletionPolicy": "Delete"}))).await?;
    reaches(&rig, SUCCEEDED).await?;

    let spec = rig.hub.get(STATEFUL_SET).await?["spec"].take();
    let replace = |field: &str, value: Value| {
        let patch = json!([{"op": "replace", "path": format!("/spec/template/spec/containers/0/{field}"), "value": value}]);
        format!("patch statefulset web --type=json -p {patch}")
    };
    for edit in [
        "set image statefulset/web main=broken".into(),
        "scale statefulset/web --replicas=0".into(),
        replace("name", json!("renamed")),
        replace("readinessProbe", json!({"tcpSocket": {"port": 81}})),
    ] {
        rig.hub.kubectl(&edit).await?;
        let is_repaired = |it: &Value| {
            let status = &it["status"];
            it["spec"] == spec
                && status["observedGeneration"] == it["metadata"]["generation"]
                && [&status["updatedReplicas"], &status["availableReplicas"]] == [2, 2]
        };
        rig.hub.wait_for(STATEFUL_SET, is_repaired).await.context(edit)?;
    }
    reaches(&rig, SUCCEEDED).await?;
    assert_eq!(images(&rig).await?, "v1=2");

    let kubeconfig = rig.hub.testbed().admin().kubeconfig_path();
    let listed = succeeds(davit()?.arg("status").env("KUBECONFIG", kubeconfig)).await?;
    assert_mentions(&listed, &["WORKLOADROLLOUT", "default    web", "2/2", "rolloutSucceed"]);
    let listed = succeeds(davit()?.args(["status", "-o=json"]).env("KUBECONFIG", kubeconfig)).await?;
    assert_eq!(serde_json::from_str::<Value>(&listed)?["workloadRollouts"][0]["name"], "web");

    wait_for_removal_to_be(&rig, Admission::Denied).await?;
    delete_rollout(&rig).await?;
    wait_for_removal_to_be(&rig, Admission::Allowed).await
}
