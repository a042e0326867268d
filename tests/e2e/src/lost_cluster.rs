//! Remote clusters that hang, change their credentials or are replaced.

use davit_api::AddonStatus;
use davit_testbed::{Host, Relay};

use crate::support::fleet::{self, config_map_path, one_config_map, provoke_repair, reachability, register};
use crate::support::objects::{ObjectExt, config_map_with, hook};
use crate::support::scripted::{names_in, rendering};
use crate::support::*;

const PROBE_OFTEN: &str = "--probe-interval=2s";

#[tokio::test]
async fn a_cluster_that_hangs_is_reported_with_its_last_contact_and_delays_no_other() -> Result<()> {
    let [hub, edge] = Cluster::acquire_several().await?;
    // A request that waited for this deadline would outlast the test.
    let rig = fleet::rig(hub, &[PROBE_OFTEN, "--request-timeout=1h"]).await?;
    let relay = Relay::start(edge.davit()).await?;
    let target = register(&rig.hub, Host::NAMESPACE, relay.kubeconfig(), json!({})).await?;
    rig.install("settled", one_config_map("edge")).await?;

    relay.hang();
    let stuck: Vec<_> = (0..24).map(|index| format!("stuck-{index}")).collect();
    for name in &stuck {
        rig.create(name, one_config_map("edge")).await?;
    }
    rig.install("elsewhere", one_config_map("")).await?;

    let status = reachability(&rig.hub, &target, "NoAnswer").await?;
    let message = status["conditions"][0]["message"].as_str().unwrap();
    assert_mentions(message, &["did not answer", status["lastContact"].as_str().unwrap()]);
    for name in ["settled", &stuck[0], &stuck[23]] {
        let status =
            rig.wait_for(name, "cut off", |status| status.reason.starts_with("ClusterUnreachable")).await?;
        assert_eq!(status.retry_count, 0);
    }

    relay.recover();
    for name in &stuck {
        rig.ready(name).await?;
    }
    assert_eq!(reachability(&rig.hub, &target, "Connected").await?["lastContact"], Value::Null);
    provoke_repair(&edge, "settled").await
}

#[tokio::test]
async fn rotated_credentials_are_used_with_no_change_of_status() -> Result<()> {
    let [hub, edge] = Cluster::acquire_several().await?;
    let rig = fleet::rig(hub, &[PROBE_OFTEN]).await?;
    let (old, new) = (edge.testbed().add_admin("old").await?, edge.testbed().add_admin("new").await?);
    let old_way = Relay::start(&old).await?;
    register(&rig.hub, Host::NAMESPACE, old_way.kubeconfig(), json!({})).await?;
    rig.install("a", one_config_map("edge")).await?;
    rig.settle().await?;

    let (on_hub, as_new) = (rig.hub.audit(), edge.testbed().audit(&new));
    register(&rig.hub, Host::NAMESPACE, new.kubeconfig(), json!({})).await?;
    rig.host
        .eventually("the watch to move to the new credentials", async || {
            anyhow::ensure!(as_new.requests()?.iter().any(|request| request.resource == "configmaps"));
            Ok(())
        })
        .await?;
    old_way.hang();
    rig.settle().await?;
    assert_eq!(on_hub.writes()?, []);

    provoke_repair(&edge, "a").await?;
    assert!(as_new.writes()?.iter().any(|write| write.resource == "configmaps"));
    Ok(())
}

#[tokio::test]
async fn a_missing_secret_rejected_credentials_and_a_command_are_each_named_until_they_are_fixed()
-> Result<()> {
    let rig = fleet::rig(Cluster::acquire().await?, &[PROBE_OFTEN]).await?;
    let mut wrong: Value = serde_json::from_str(rig.hub.davit().kubeconfig())?;
    wrong["users"][0]["user"]["token"] = "hunter2".into();
    let target = register(&rig.hub, Host::NAMESPACE, &wrong.to_string(), json!({})).await?;
    rig.create("a", one_config_map("edge")).await?;
    reachability(&rig.hub, &target, "Unauthorized").await?;
    rig.wait_for("a", "told why", |status| status.reason.contains("rejected the credentials")).await?;

    rig.hub.delete("/api/v1/namespaces/davit-system/secrets/edge").await?;
    reachability(&rig.hub, &target, "KubeconfigMissing").await?;
    register(&rig.hub, Host::NAMESPACE, "users: hunter2", json!({})).await?;
    let status = reachability(&rig.hub, &target, "InvalidKubeconfig").await?;
    assert!(!format!("{status}{}", rig.host.log(usize::MAX)).contains("hunter2"));

    let trace = rig.hub.testbed().folder().join("command-ran");
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [trace]});
    wrong["users"][0]["user"] = json!({"exec": exec});
    register(&rig.hub, Host::NAMESPACE, &wrong.to_string(), json!({})).await?;
    rig.hub.wait_for(&target, |target| target["status"].to_string().contains("exec")).await?;
    rig.create("b", one_config_map("edge")).await?;
    assert!(rig.reports("b", &["exec"]).await?.is(Phase::Pending));
    assert!(!trace.exists(), "the kubeconfig's command was run");

    register(&rig.hub, Host::NAMESPACE, rig.hub.davit().kubeconfig(), json!({})).await?;
    rig.ready("a").await.map(drop)
}

#[tokio::test]
async fn a_cluster_recreated_under_its_old_name_gets_its_addons_with_their_hooks_and_kept_values()
-> Result<()> {
    let [hub, edge] = Cluster::acquire_several().await?;
    let rig = fleet::rig(hub, &[PROBE_OFTEN]).await?;
    let target = register(&rig.hub, Host::NAMESPACE, edge.davit().kubeconfig(), json!({})).await?;
    let (login, setup) =
        (config_map_with("a", json!({"password": "$(password:a)"})), hook("setup", "pre-install"));
    rig.install("a", rendering(&[&login, &setup]).with(json!({"clusterName": "edge"}))).await?;
    let before = reachability(&rig.hub, &target, "Connected").await?;

    // The hub stands in for the new cluster: it too has never seen this Addon's objects.
    let audit = rig.hub.audit();
    register(&rig.hub, Host::NAMESPACE, rig.hub.davit().kubeconfig(), json!({})).await?;
    let installed = rig.hub.wait_for(&config_map_path("a"), |_| true).await?;
    assert_eq!(names_in(&audit, "create")?[0], "setup");
    assert_eq!(installed["data"], edge.live(&login).await?["data"]);
    rig.event("edge", "ClusterRecreated").await?;
    assert_ne!(rig.hub.get(&target).await?["status"]["clusterUid"], before["clusterUid"]);
    let is_reinstalled = |status: &AddonStatus| status.revisions.healthy == Some(2);
    rig.wait_for("a", "installed again", |status| status.is_ready() && is_reinstalled(status)).await?;
    provoke_repair(&rig.hub, "a").await?;

    // The first cluster answers again, and goes on with its own revision.
    let audit = edge.audit();
    register(&rig.hub, Host::NAMESPACE, edge.davit().kubeconfig(), json!({})).await?;
    let is_back = |status: &AddonStatus| {
        before["clusterUid"] == status.cluster_uid && status.revisions.healthy == Some(1)
    };
    rig.wait_for("a", "adopted", |status| status.is_ready() && is_back(status)).await?;
    assert_eq!(names_in(&audit, "create")?, [""; 0]);
    Ok(())
}
