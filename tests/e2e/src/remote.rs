//! An Addon on a second API server, through a TargetCluster.

use davit_api::ConditionStatus;
use davit_testbed::{Host, paths};

use crate::support::*;

#[tokio::test]
async fn an_addon_goes_through_its_lifecycle_on_a_second_api_server_and_an_outage_fails_nothing() -> Result<()>
{
    let [hub, mut edge] = Cluster::acquire_several().await?;
    let rig = Rig::with_plugin(hub, &paths::plugin("tapp-controller")?).await?;
    rig.create("tapp", tapp::spec(json!({"clusterName": "edge"}))).await?;
    let status = rig.wait_for("tapp", "Pending", |status| status.is(Phase::Pending)).await?;
    assert_mentions(&status.reason, &["ClusterMissing", "edge"]);

    let target = fleet::register(&rig.hub, Host::NAMESPACE, edge.davit().kubeconfig(), json!({})).await?;
    rig.ready("tapp").await?;
    assert_eq!(edge.existing(&tapp::OBJECTS).await?, tapp::OBJECTS);
    assert_eq!(rig.hub.existing(&tapp::OBJECTS).await?, tapp::NONE);
    let version = edge.get("/version").await?["gitVersion"].take();
    rig.hub.wait_for(&target, |target| target["status"]["kubernetesVersion"] == version).await?;

    let installed = rig.hub.get(&addon_path("tapp")).await?;
    edge.mark_dirty().stop_api_server();
    let status = rig.reports("tapp", &["ClusterUnreachable"]).await?;
    assert_eq!(status.condition("Available").unwrap().status, ConditionStatus::Unknown);
    edge.mark_dirty().restart_api_server().await?;
    rig.ready("tapp").await?;
    for status in rig.history(&installed).await? {
        assert!(status.is(Phase::Running) && status.retry_count == 0, "{status:#?}");
    }

    edge.delete(tapp::SERVICE).await?;
    edge.wait_for(tapp::SERVICE, |_| true).await?;
    rig.remove("tapp").await?;
    assert_eq!(edge.existing(&tapp::OBJECTS).await?, tapp::NONE);
    assert_eq!(rig.revisions().await?.len(), 0);
    Ok(())
}
