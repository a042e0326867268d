//! Clusters come and go.

use super::*;
use crate::support::scripted::names_in;

#[tokio::test]
async fn addons_follow_the_clusters_and_objects_go_only_if_the_policy_says_so() -> Result<()> {
    let fleet = Fleet::acquire(&[]).await?;
    let Fleet { rig, edges: [a, b, c] } = &fleet;
    let large =
        json!({"clusterSelector": {"matchLabels": {"size": "large"}}, "values": values_with_note("large")});
    rig.hub
        .apply(&set("app", scripted(values_with_note("plain"))).with(json!({"spec": {"overrides": [large]}})))
        .await?;
    rig.set_ready("app", 0).await?;
    rig.register("a", a.davit().kubeconfig()).await?;
    rig.register("b", b.davit().kubeconfig()).await?;
    rig.set_ready("app", 2).await?;
    rig.label("b", json!({"size": "large"})).await?;
    b.wait_for(&config_map_path("app"), |live| live["data"]["note"] == "large").await?;
    rig.register("c", c.davit().kubeconfig()).await?;
    rig.set_ready("app", 3).await?;
    assert_eq!(fleet.notes("app").await?, ["plain", "large", "plain"]);

    // A wrong label, a wrong selector and a deleted set.
    let audits = [a, b, c].map(Cluster::audit);
    rig.label("a", json!({"env": "retired"})).await?;
    rig.gone("app-a").await?;
    rig.label("a", json!({"env": null})).await?;
    rig.ready("app-a").await?;
    rig.change_set("app", json!({"clusterSelector": {"matchLabels": {"no": "such"}}})).await?;
    rig.set_ready("app", 0).await?;
    assert_eq!(rig.revisions().await?.len(), 0);
    rig.change_set("app", json!({"clusterSelector": {"matchLabels": null}})).await?;
    rig.set_ready("app", 3).await?;
    rig.remove_set("app").await?;
    assert_eq!(rig.hub.list("/api/v1/secrets?labelSelector=davit.dev/stored-for").await?.len(), 0);
    let policy = json!({"spec": {"removalPolicy": "Uninstall"}});
    rig.hub.apply(&set("app", scripted(values_with_note("again"))).with(policy)).await?;
    rig.set_ready("app", 3).await?;
    assert_eq!(fleet.notes("app").await?, ["again"; 3]);
    for audit in &audits {
        assert_eq!([names_in(audit, "delete")?, names_in(audit, "create")?], [[""; 0]; 2]);
    }

    // Whatever the policy, a cluster that is no longer registered is left alone.
    rig.hub.delete(&cluster_path("c")).await?;
    rig.gone("app-c").await?;
    rig.change_set("app", json!({"rollout": {"batchPartition": 0}})).await?;
    rig.hub.delete(&set_path("app")).await?;
    assert_mentions(&rig.set_reports("app", "Paused").await?.reason, &["uninstalling"]);
    assert_eq!(fleet.notes("app").await?, ["-", "again", "again"]);
    rig.change_set("app", json!({"rollout": null})).await?;
    rig.hub.kubectl("wait --for=delete addonset/app -n davit-system --timeout=2m").await?;
    assert_eq!(fleet.notes("app").await?, ["-", "-", "again"]);
    Ok(())
}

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
