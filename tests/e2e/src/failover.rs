//! Several hosts: leaders, standbys and shards. And a hub that goes away.

use davit_testbed::{Audit, Host, Relay};

use crate::support::fleet::{self, config_map_path, logged, one_config_map, provoke_repair};
use crate::support::*;

const SHORT_LEASE: &str = "--lease-duration=4s";
const ADDON_READY: &str = r#"davit_addon_ready{addon_namespace="davit-system","#;

#[tokio::test]
async fn a_leader_that_is_frozen_past_its_lease_writes_nothing_when_it_resumes() -> Result<()> {
    let rig = fleet::rig(Cluster::acquire().await?, &[SHORT_LEASE]).await?;
    rig.install("a", one_config_map("")).await?;
    rig.settle().await?;
    let standby = fleet::host(&rig.hub.testbed().add_admin("standby").await?, &[SHORT_LEASE])?;

    assert_eq!(rig.host.metric(ADDON_READY).await?, 1.0);
    rig.host.freeze()?;
    logged(&standby, "leading").await?;
    // With the standby frozen too, the old leader resumes to find work that no other host has done.
    standby.freeze()?;
    let audit = rig.hub.audit();
    rig.hub.delete(&config_map_path("a")).await?;
    rig.create("b", one_config_map("")).await?;
    rig.host.thaw()?;
    logged(&rig.host, "another host has taken the Lease").await?;
    fleet::exports(&rig.host, ADDON_READY, &[]).await?;
    standby.thaw()?;

    rig.ready("b").await?;
    rig.hub.wait_for(&config_map_path("a"), |_| true).await?;
    assert_eq!(audit.writes()?, []);
    Ok(())
}

#[tokio::test]
async fn a_leader_cut_off_from_the_hub_stops_writing_to_other_clusters() -> Result<()> {
    let [hub, edge] = Cluster::acquire_several().await?;
    let relay = Relay::start(hub.davit()).await?;
    let kubeconfig = format!("--kubeconfig={}", relay.user().kubeconfig_path().display());
    let rig = fleet::rig(hub, &[SHORT_LEASE, &kubeconfig]).await?;
    fleet::register(&rig.hub, Host::NAMESPACE, edge.davit().kubeconfig(), json!({})).await?;
    rig.install("a", one_config_map("edge")).await?;
    provoke_repair(&edge, "a").await?;
    rig.settle().await?;

    relay.hang();
    logged(&rig.host, "may_write=false").await?;
    let audit = edge.audit();
    edge.delete(&config_map_path("a")).await?;
    logged(&rig.host, "lease has run out").await?;
    assert_eq!(audit.writes()?, []);

    relay.recover();
    edge.wait_for(&config_map_path("a"), |_| true).await.map(drop)
}

#[tokio::test]
async fn sigterm_hands_over_at_once_and_the_new_leader_writes_only_its_lease() -> Result<()> {
    // Far longer than the test waits.
    let flags = ["--lease-duration=1h"];
    let mut rig = fleet::rig(Cluster::acquire().await?, &flags).await?;
    fleet::register(&rig.hub, Host::NAMESPACE, rig.hub.davit().kubeconfig(), json!({})).await?;
    rig.install("near", one_config_map("")).await?;
    rig.install("far", one_config_map("edge")).await?;
    rig.settle().await?;
    let audit = rig.hub.audit();
    // The same directory, since an AddonPlugin names its file.
    let mut standby = Host::new(rig.hub.davit().clone())?;
    standby.start_with(&[flags[0], &format!("--plugins={}", rig.host.plugins().display())])?;
    logged(&standby, "standing by").await?;

    assert!(rig.host.terminate().await?.success());
    let _old_leader = std::mem::replace(&mut rig.host, standby);
    logged(&rig.host, "leading").await?;
    rig.settle().await?;
    assert_eq!(audit.writes()?, []);
    provoke_repair(&rig.hub, "far").await
}

#[tokio::test]
async fn a_restart_of_the_api_server_is_survived() -> Result<()> {
    let mut rig = fleet::rig(Cluster::acquire().await?, &[SHORT_LEASE]).await?;
    rig.install("a", one_config_map("")).await?;
    let installed = rig.hub.get(&addon_path("a")).await?;

    rig.hub.mark_dirty().stop_api_server();
    logged(&rig.host, "may_write=false").await?;
    rig.hub.mark_dirty().restart_api_server().await?;

    rig.install("b", one_config_map("")).await?;
    assert_eq!(rig.hub.get(&addon_path("a")).await?["status"], installed["status"]);
    provoke_repair(&rig.hub, "a").await
}

#[tokio::test]
async fn each_worker_serves_its_own_label_and_an_addon_follows_its_cluster() -> Result<()> {
    let rig = fleet::rig(Cluster::acquire().await?, &[]).await?;
    let to_blue = json!({"metadata": {"labels": {davit_api::keys::WORKER_NAME: "blue"}}});
    let target = fleet::register(&rig.hub, Host::NAMESPACE, rig.hub.davit().kubeconfig(), json!({})).await?;
    rig.hub.merge(&target, to_blue.clone()).await?;
    rig.settle().await?;
    let mut labelled = addon("labelled", one_config_map(""));
    labelled["metadata"]["labels"] = to_blue["metadata"]["labels"].clone();
    rig.hub.apply(&labelled).await?;
    rig.create("follower", one_config_map("edge")).await?;

    rig.install("plain", one_config_map("")).await?;
    rig.settle().await?;
    for name in ["labelled", "follower"] {
        assert_eq!(rig.status(name).await?.phase, None, "{name} is not the unnamed worker's");
    }

    let user = rig.hub.testbed().add_admin("blue").await?;
    let blue = fleet::host(&user, &["--worker-name=blue"])?;
    rig.ready("labelled").await?;
    rig.ready("follower").await?;
    // So far, the worker blue has cached only the name of `plain`.
    let mut latecomer = one_config_map("edge");
    latecomer["dependsOn"] = json!(["plain"]);
    rig.install("latecomer", latecomer).await?;
    let is_listed_by_both = |plugin: &Value| plugin["status"]["releases"][1]["worker"] == "blue";
    rig.hub.wait_for("/apis/davit.dev/v1alpha1/addonplugins/scripted", is_listed_by_both).await?;

    rig.hub.merge(&addon_path("plain"), to_blue).await?;
    fleet::exports(&rig.host, ADDON_READY, &[]).await?;
    let plain = r#"cluster="",set="",plugin="scripted",reason="AsExpected"} 1"#;
    fleet::exports(&blue, &format!(r#"{ADDON_READY}addon="plain","#), &[plain]).await?;
    rig.settle().await?;
    let (of_unnamed, of_blue) = (rig.hub.audit(), rig.hub.testbed().audit(&user));
    provoke_repair(&rig.hub, "plain").await?;
    rig.settle().await?;
    let repaired = |audit: Audit| audit.writes().unwrap().iter().any(|write| write.resource == "configmaps");
    assert_eq!((repaired(of_unnamed), repaired(of_blue)), (false, true));
    Ok(())
}
