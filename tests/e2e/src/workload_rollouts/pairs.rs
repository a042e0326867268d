//! Deployments, of which each revision has its own.

use super::*;

const INCREASING: &str =
    "v1=6, v1=6 v2=0, v1=6 v2=1, v1=5 v2=1, v1=5 v2=3, v1=3 v2=3, v1=3 v2=6, v1=0 v2=6, v2=6";

#[tokio::test]
async fn increase_first_never_has_fewer_ready_pods_across_a_kill_and_then_costs_nothing() -> Result<()> {
    let mut rig = running("Deployment").await?;
    let (deployments, pods) =
        (WatchHistory::start(&rig, DEPLOYMENTS).await?, WatchHistory::start(&rig, PODS).await?);
    rig.hub.testbed().break_image("v2");
    roll(&rig, "v2", json!({})).await?;
    reaches(&rig, "rollingInBatches Reconciling Progressing: 0 of 1 pods").await?;
    rig.host.kill();
    rig.hub.testbed().fix_images();
    rig.restart().await?;
    let status = reaches(&rig, SUCCEEDED).await?;
    assert_eq!([&status["LastSourceRevision"], &status["lastTargetRevision"]], ["v1", "v2"]);
    assert_eq!(deployments.states(&rig, sizes).await?.join(", "), INCREASING);
    assert_eq!(pods.capacity(&rig).await?, (6, 9));

    rig.settle().await?;
    let audit = rig.hub.audit();
    rig.restart().await?;
    let has_looked = async || {
        ensure!(audit.requests()?.iter().any(|it| it.resource == "deployments"), "it has read no Deployment");
        Ok(())
    };
    rig.host.eventually("the new host", has_looked).await?;
    rig.settle().await?;
    assert!(audit.writes()?.is_empty(), "{:#?}", audit.writes()?);
    Ok(())
}

#[tokio::test]
async fn decrease_first_never_has_more_pods() -> Result<()> {
    let rig = running("Deployment").await?;
    let (deployments, pods) =
        (WatchHistory::start(&rig, DEPLOYMENTS).await?, WatchHistory::start(&rig, PODS).await?);
    roll(&rig, "v2", json!({"rolloutStrategy": "DecreaseFirst"})).await?;
    reaches(&rig, SUCCEEDED).await?;
    assert_eq!(
        deployments.states(&rig, sizes).await?.join(", "),
        "v1=6, v1=6 v2=0, v1=5 v2=0, v1=5 v2=1, v1=3 v2=1, v1=3 v2=3, v1=0 v2=3, v1=0 v2=6, v2=6"
    );
    assert_eq!(pods.capacity(&rig).await?, (3, 6));
    Ok(())
}

#[tokio::test]
async fn a_deployment_made_by_others_is_taken_over_and_an_inline_one_is_scaled_in_batches() -> Result<()> {
    let rig = Rig::on(Cluster::acquire().await?)?;
    rig.hub.apply(&workload("Deployment", "v1")).await?;
    rig.hub.wait_for(&format!("{DEPLOYMENTS}/web"), |it| it["status"]["availableReplicas"] == 6).await?;
    let pods = WatchHistory::start(&rig, PODS).await?;
    let spec = json!({"sourceRevisionName": "web", "workload": workload("Deployment", "v2")});
    rig.hub.apply(&rollout(spec)).await?;
    reaches(&rig, SUCCEEDED).await?;
    assert_eq!((images(&rig).await?.as_str(), pods.capacity(&rig).await?), ("v2=6", (6, 9)));

    let deployments = WatchHistory::start(&rig, DEPLOYMENTS).await?;
    rig.hub.merge(ROLLOUT, json!({"spec": {"rolloutPlan": {"targetSize": 0}}})).await?;
    reaches(&rig, SUCCEEDED).await?;
    assert_eq!(deployments.states(&rig, |all| all[0]["spec"]["replicas"].clone()).await?, [6, 5, 3, 0]);
    assert_eq!(rig.hub.list("/apis/apps/v1/namespaces/default/controllerrevisions").await?.len(), 1);
    Ok(())
}
