//! A cluster with more objects than the host may hold for it.

use davit_api::keys;
use davit_testbed::Host;

use crate::support::objects::*;
use crate::support::scripted::*;
use crate::support::*;

fn memory_condition(target: &Value) -> Option<&Value> {
    target["status"]["conditions"].as_array()?.iter().find(|it| it["type"] == "WithinMemoryLimit")
}

#[tokio::test]
async fn a_cluster_over_its_limit_is_reported_and_still_managed_and_recovers_when_it_shrinks() -> Result<()> {
    let flags = ["--max-cluster-memory=4Mi", "--probe-interval=1s"];
    let rig = fleet::rig(Cluster::acquire().await?, &flags).await?;
    let target = fleet::register(&rig.hub, Host::NAMESPACE, rig.hub.davit().kubeconfig(), json!({})).await?;
    // The same server is the hub, and a TargetCluster with a budget of its own.
    for (name, cluster) in [("local", ""), ("remote", "edge")] {
        rig.install(name, fleet::one_config_map(cluster)).await?;
    }

    let (audit, labels) =
        (rig.hub.audit(), json!({"metadata": {"labels": {keys::MANAGED: "true", "flood": ""}}}));
    for index in 0..14 {
        let filler = config_map_with(&format!("filler-{index}"), json!({"a": "x".repeat(256 << 10)}));
        rig.hub.apply(&filler.with(labels.clone())).await?;
    }
    let reported = rig.hub.wait_for(&target, |target| memory_condition(target).is_some()).await?;
    let words = ["MemoryLimitExceeded", "4 MiB", "the watch on ConfigMap", "--max-cluster-memory"];
    assert_mentions(&json!(memory_condition(&reported)).to_string(), &words);
    assert_eq!(reported["status"]["conditions"][0]["reason"], "Connected");
    assert_eq!(changes(&audit)?, [""; 0], "nothing was taken for absent");

    for name in ["local", "remote"] {
        fleet::provoke_repair(&rig.hub, name).await?;
        rig.ready(name).await?;
    }
    rig.hub.delete("/api/v1/namespaces/default/configmaps?labelSelector=flood").await?;
    rig.hub.wait_for(&target, |target| memory_condition(target).is_none()).await?;
    fleet::provoke_repair(&rig.hub, "remote").await?;
    assert_eq!(names_in(&audit, "delete")?, [""; 0]);
    Ok(())
}
