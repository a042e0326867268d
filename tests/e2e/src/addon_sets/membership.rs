//! Clusters come and go.

use super::*;

#[tokio::test]
async fn an_addon_waits_for_its_sibling_also_on_a_recreated_cluster() -> Result<()> {
    let [hub, edge] = Cluster::acquire_several().await?;
    let rig = fleet::rig(hub, &[]).await?;
    rig.register("a", edge.davit().kubeconfig()).await?;
    rig.hub.apply(&set("dns", scripted(values_with_note("dns")).with(json!({"dependsOn": ["cni"]})))).await?;
    assert_mentions(&rig.set_reports("dns", "Progressing").await?.reason, &["batch 0"]);
    rig.reports("dns-a", &["DependencyNotReady", "cni-a"]).await?;
    rig.hub.apply(&set("cni", scripted(values_with_note("cni")))).await?;
    rig.set_ready("dns", 1).await?;

    // The hub stands in for the new cluster.
    rig.annotate("cni-a", davit_api::keys::HOLD, "true").await?;
    rig.hub.merge(&cluster_path("a"), json!({"spec": {"pause": true}})).await?;
    rig.register("a", rig.hub.davit().kubeconfig()).await?;
    rig.wait_for("cni-a", "missed", |status| !status.is_ready()).await?;
    rig.hub.merge(&cluster_path("a"), json!({"spec": {"pause": false}})).await?;
    rig.reports("dns-a", &["DependencyNotReady", "cni-a"]).await?;
    assert_eq!(rig.hub.find(&config_map_path("dns")).await?, None);
    rig.annotate("cni-a", davit_api::keys::HOLD, Value::Null).await?;
    rig.hub.wait_for(&config_map_path("dns"), |_| true).await?;
    rig.set_ready("dns", 1).await.map(drop)
}
