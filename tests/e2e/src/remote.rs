//! Addons on a second API server, through a TargetCluster.

use davit_api::{API_VERSION, ConditionStatus};
use davit_testbed::paths;

use crate::support::*;

const TARGET: &str = "/apis/davit.dev/v1alpha1/namespaces/davit-system/targetclusters/edge";

/// A host, and a cluster that it has not been told of.
async fn hub_and_edge() -> Result<(Rig, Cluster)> {
    let [hub, edge] = Cluster::acquire_several().await?;
    let rig = Rig::on(hub)?;
    rig.load(paths::plugin("tapp-controller")?).await?;
    Ok((rig, edge))
}

async fn register(rig: &Rig, kubeconfig: &str) -> Result<()> {
    let metadata = json!({"name": "edge", "namespace": "davit-system"});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"value": kubeconfig}});
    let spec = json!({"kubeconfigSecretRef": {"name": "edge"}});
    rig.hub.apply(&secret).await?;
    rig.hub
        .apply(
            &json!({"apiVersion": API_VERSION, "kind": "TargetCluster", "metadata": metadata, "spec": spec}),
        )
        .await?;
    Ok(())
}

fn on_edge() -> Value {
    tapp::spec(json!({"clusterName": "edge"}))
}

#[tokio::test]
async fn an_addon_goes_through_its_lifecycle_on_a_second_api_server() -> Result<()> {
    let (rig, edge) = hub_and_edge().await?;
    rig.create("tapp", on_edge()).await?;
    let status = rig.wait_for("tapp", "Pending", |status| status.is(Phase::Pending)).await?;
    assert_mentions(&status.reason, &["ClusterMissing", "edge"]);

    register(&rig, edge.davit().kubeconfig()).await?;
    rig.ready("tapp").await?;
    assert_eq!(edge.existing(&tapp::OBJECTS).await?, tapp::OBJECTS);
    assert_eq!(rig.hub.existing(&tapp::OBJECTS).await?, tapp::NONE);
    let version = edge.get("/version").await?["gitVersion"].take();
    rig.hub.wait_for(TARGET, |target| target["status"]["kubernetesVersion"] == version).await?;

    edge.delete(tapp::SERVICE).await?;
    edge.wait_for(tapp::SERVICE, |_| true).await?;
    rig.remove("tapp").await?;
    assert_eq!(edge.existing(&tapp::OBJECTS).await?, tapp::NONE);
    Ok(())
}

#[tokio::test]
async fn deleting_an_addon_whose_cluster_is_gone_or_going_leaves_its_objects() -> Result<()> {
    let (rig, edge) = hub_and_edge().await?;
    for finalizers in [json!([]), json!(["example.com/keep"])] {
        register(&rig, edge.davit().kubeconfig()).await?;
        rig.hub.merge(TARGET, json!({"metadata": {"finalizers": finalizers}})).await?;
        rig.install("tapp", tapp::spec(json!({"clusterName": "edge", "adopt": true}))).await?;
        let uids = tapp::uids(&edge).await?;

        rig.hub.delete(TARGET).await?;
        rig.remove("tapp").await?;
        assert_eq!(tapp::uids(&edge).await?, uids);
        assert_eq!(rig.revisions().await?.len(), 0);
        for path in tapp::OBJECTS.into_iter().chain([tapp::CRD]) {
            edge.delete(path).await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn an_unreachable_cluster_makes_health_unknown_and_fails_nothing() -> Result<()> {
    let (rig, mut edge) = hub_and_edge().await?;
    register(&rig, edge.davit().kubeconfig()).await?;
    rig.install("tapp", on_edge()).await?;
    let installed = rig.hub.get(&addon_path("tapp")).await?;

    edge.mark_dirty().stop_api_server();
    let status =
        rig.wait_for("tapp", "cut off", |status| status.reason.starts_with("ClusterUnreachable")).await?;
    assert_eq!(status.condition("Available").unwrap().status, ConditionStatus::Unknown);

    edge.mark_dirty().restart_api_server().await?;
    rig.ready("tapp").await?;
    for status in rig.history(&installed).await? {
        assert!(status.is(Phase::Running) && status.retry_count == 0, "{status:#?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_kubeconfig_that_names_a_command_is_refused_and_the_command_is_not_run() -> Result<()> {
    let rig = Rig::start().await?;
    let trace = rig.hub.testbed().folder().join("command-ran");
    let mut kubeconfig: Value = serde_json::from_str(rig.hub.davit().kubeconfig())?;
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [trace]});
    kubeconfig["users"][0]["user"] = json!({"exec": exec});
    register(&rig, &kubeconfig.to_string()).await?;

    rig.create("tapp", on_edge()).await?;
    let status = rig.wait_for("tapp", "refused", |status| status.reason.contains("exec")).await?;
    assert!(status.is(Phase::Pending), "{status:#?}");
    assert!(!trace.exists());
    Ok(())
}
