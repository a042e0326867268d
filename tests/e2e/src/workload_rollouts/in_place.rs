//! StatefulSets and CloneSets, whose pods are held back by a partition.

use super::*;
use crate::support::objects::definition;

const STATEFUL_SETS: &str = "/apis/apps/v1/namespaces/default/statefulsets";
const CLONE_SET: &str = "/apis/apps.kruise.io/v1alpha1/namespaces/default/clonesets/web";

fn image_and_partition(sets: &[Value]) -> String {
    let spec = &sets[0]["spec"];
    let image = spec["template"]["spec"]["containers"][0]["image"].as_str().unwrap_or("");
    format!("{image} {}", spec["updateStrategy"]["rollingUpdate"]["partition"])
}

#[tokio::test]
async fn a_stateful_sets_partition_falls_batch_by_batch_across_a_kill() -> Result<()> {
    let mut rig = running("StatefulSet").await?;
    let (sets, pods) =
        (WatchHistory::start(&rig, STATEFUL_SETS).await?, WatchHistory::start(&rig, PODS).await?);
    rig.hub.testbed().break_image("v2");
    roll(&rig, "v2", json!({"batchPartition": 1})).await?;
    reaches(&rig, "rollingInBatches Reconciling Progressing: 0 of 1 pods").await?;
    rig.restart().await?;
    rig.hub.testbed().fix_images();
    reaches(&rig, HELD).await?;
    assert_eq!(images(&rig).await?, "v1=3 v2=3");
    let listed = rig.hub.kubectl("get workloadrollouts -n default -o wide").await?;
    assert_mentions(&listed, &[" 2/3 ", " Paused ", "batch 3 waits", "set it to 2 "]);

    roll(&rig, "v2", json!({"batchPartition": null})).await?;
    reaches(&rig, SUCCEEDED).await?;
    assert_eq!(images(&rig).await?, "v2=6");
    assert_eq!(sets.states(&rig, image_and_partition).await?, ["v1 0", "v2 6", "v2 5", "v2 3", "v2 0"]);
    assert_eq!(pods.capacity(&rig).await?, (5, 6));
    Ok(())
}

#[tokio::test]
async fn a_revert_replaces_the_broken_pod_that_a_stateful_set_would_wait_for() -> Result<()> {
    let rig = running("StatefulSet").await?;
    let pods = WatchHistory::start(&rig, PODS).await?;
    roll(&rig, "broken", json!({})).await?;
    rig.hub.wait_for(ROLLOUT, |it| it["status"].to_string().contains("ImagePullBackOff")).await?;
    assert_eq!(images(&rig).await?, "broken=1 v1=5");
    roll(&rig, "v1", json!({})).await?;
    reaches(&rig, SUCCEEDED).await?;
    assert_eq!((images(&rig).await?.as_str(), pods.capacity(&rig).await?), ("v1=6", (5, 6)));
    Ok(())
}

/// Stands in for OpenKruise: once the partition is as expected, reports the pods beyond it as updated.
async fn simulate_kruise(rig: &Rig, image: &str, partition: u64) -> Result<()> {
    let is_expected = |set: &Value| {
        set["spec"]["template"]["spec"]["containers"][0]["image"] == image
            && set["spec"]["replicas"] == 6
            && set["spec"]["updateStrategy"]["partition"] == partition
    };
    let set = rig.hub.wait_for(CLONE_SET, is_expected).await?;
    report(rig, &set, 6, 6 - partition).await
}

async fn report(rig: &Rig, set: &Value, pods: u64, updated: u64) -> Result<()> {
    let status = json!({
        "observedGeneration": set["metadata"]["generation"],
        "replicas": pods,
        "readyReplicas": pods,
        "availableReplicas": pods,
        "updatedReplicas": updated,
        "updatedReadyReplicas": updated,
    });
    rig.hub.merge(&format!("{CLONE_SET}/status"), json!({"status": status})).await.map(drop)
}

#[tokio::test]
async fn a_clone_set_is_waited_for_until_its_crd_exists_and_then_for_each_batch() -> Result<()> {
    let rig = Rig::on(Cluster::acquire().await?)?;
    let at = |image| {
        let set = workload("CloneSet", image).with(json!({"apiVersion": "apps.kruise.io/v1alpha1"}));
        rollout(json!({"workload": set}))
    };
    rig.hub.apply(&at("v1")).await?;
    assert_mentions(&reaches(&rig, "rolloutFailed Stalled").await?.to_string(), &["CloneSet"]);

    let names =
        json!({"metadata": {"name": "clonesets.apps.kruise.io"}, "spec": {"group": "apps.kruise.io"}});
    let mut crd = definition("CloneSet", &["v1alpha1"]).with(names);
    crd["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    rig.hub.apply(&crd).await?;
    simulate_kruise(&rig, "v1", 0).await?;
    reaches(&rig, SUCCEEDED).await?;

    rig.hub.apply(&at("v2")).await?;
    for (partition, goal) in [(5, 1), (3, 3), (0, 6)] {
        let set =
            rig.hub.wait_for(CLONE_SET, |it| it["spec"]["updateStrategy"]["partition"] == partition).await?;
        // Old pods, ready as they are, do not count.
        report(&rig, &set, 6, goal - 1).await?;
        reaches(&rig, &format!("rollingInBatches Reconciling Progressing: {} of {goal}", goal - 1)).await?;
        simulate_kruise(&rig, "v2", partition).await?;
    }
    reaches(&rig, SUCCEEDED).await?;
    Ok(())
}
