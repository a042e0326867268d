//! Deployments, of which each revision has its own.

use super::*;

const INCREASING: &str =
    "v1=6, v1=6 v2=0, v1=6 v2=1, v1=5 v2=1, v1=5 v2=3, v1=3 v2=3, v1=3 v2=6, v1=0 v2=6, v2=6";

#[tokio::test]
async fn increase_first_never_has_fewer_ready_pods_and_then_costs_nothing() -> Result<()> {
    let mut rig = running("Deployment").await?;
    let (deployments, pods) =
        (WatchHistory::start(&rig, DEPLOYMENTS).await?, WatchHistory::start(&rig, PODS).await?);
    roll(&rig, "v2", json!({})).await?;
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
async fn a_revert_or_a_third_revision_mid_way_leaves_no_old_one() -> Result<()> {
    let rig = running("Deployment").await?;
    let pods = WatchHistory::start(&rig, PODS).await?;
    for last in ["v1", "v3"] {
        roll(&rig, "v2", json!({"batchPartition": 1})).await?;
        reaches(&rig, HELD).await?;
        assert_eq!(images(&rig).await?, "v1=3 v2=3");
        roll(&rig, last, json!({"batchPartition": null})).await?;
        reaches(&rig, SUCCEEDED).await?;
        assert_eq!(sizes(&rig.hub.list(DEPLOYMENTS).await?), format!("{last}=6"));
        assert_eq!(images(&rig).await?, format!("{last}=6"));
    }
    assert_eq!(pods.capacity(&rig).await?, (6, 9));
    Ok(())
}

#[tokio::test]
async fn a_broken_revision_stalls_at_the_deadline_and_takes_no_good_pod() -> Result<()> {
    let rig = running("Deployment").await?;
    let pods = WatchHistory::start(&rig, PODS).await?;
    roll(&rig, "broken", json!({})).await?;
    let names_the_cause = |it: &Value| it["status"].to_string().contains("ImagePullBackOff");
    rig.hub.wait_for(ROLLOUT, names_the_cause).await?;
    rig.hub.merge(ROLLOUT, json!({"spec": {"progressDeadline": "2s"}})).await?;
    reaches(&rig, "rolloutFailed Stalled TimedOut: batch 0 made no progress for 2s").await?;
    assert_eq!(images(&rig).await?, "broken=1 v1=6");

    rig.hub.merge(ROLLOUT, json!({"spec": {"targetRevisionName": "v1", "progressDeadline": null}})).await?;
    reaches(&rig, SUCCEEDED).await?;
    assert_eq!(images(&rig).await?, "v1=6");
    assert_eq!(pods.capacity(&rig).await?, (6, 7));
    Ok(())
}

#[tokio::test]
async fn a_host_killed_mid_batch_is_followed_by_one_that_takes_the_same_steps() -> Result<()> {
    let mut rig = running("Deployment").await?;
    let deployments = WatchHistory::start(&rig, DEPLOYMENTS).await?;
    rig.hub.testbed().break_image("v2");
    roll(&rig, "v2", json!({})).await?;
    reaches(&rig, "rollingInBatches Reconciling Progressing: 0 of 1 pods").await?;
    rig.host.kill();
    rig.hub.testbed().fix_images();
    // And once in the middle of each later batch, as soon as it has raised the target.
    for size in [3, 6] {
        rig.restart().await?;
        rig.hub
            .wait_for(&format!("{DEPLOYMENTS}/v2"), |it| it["spec"]["replicas"].as_u64() >= Some(size))
            .await?;
    }
    rig.restart().await?;
    reaches(&rig, SUCCEEDED).await?;
    assert_eq!(deployments.states(&rig, sizes).await?.join(", "), INCREASING);
    Ok(())
}

#[tokio::test]
async fn deletion_mid_way_leaves_the_pods_unless_the_policy_is_delete() -> Result<()> {
    let rig = running("Deployment").await?;
    roll(&rig, "v2", json!({"batchPartition": 0})).await?;
    reaches(&rig, HELD).await?;
    rig.hub.kubectl("delete controllerrevision v1 v2").await?;
    delete_rollout(&rig).await?;
    let left = rig.hub.list(DEPLOYMENTS).await?;
    assert_eq!(sizes(&left), "v1=5 v2=1");
    assert!(left.iter().all(|it| it["metadata"]["annotations"]["davit.dev/rollout"].is_null()));

    let plan = json!({"batchPartition": 1});
    let successor = json!({"targetRevisionName": "v3", "deletionPolicy": "Delete", "rolloutPlan": plan});
    rig.hub.apply(&rollout(successor)).await?;
    reaches(&rig, HELD).await?;
    assert_eq!(images(&rig).await?, "v1=3 v3=3");
    delete_rollout(&rig).await?;
    rig.hub.wait_for(PODS, |pods| pods["items"] == json!([])).await?;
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
