//! What is refused, by the API server or by the host.

use super::*;

#[tokio::test]
async fn what_is_not_implemented_or_malformed_is_refused_by_name() -> Result<()> {
    let cluster = Cluster::acquire().await?;
    let batch = |batch: Value| json!({"rolloutBatches": [batch]});
    for (plan, words) in [
        (json!({"canaryMetric": [{"name": "errors"}]}), ["canaryMetric", "not implemented"]),
        (batch(json!({"canaryMetric": []})), ["canaryMetric", "not implemented"]),
        (batch(json!({"podList": ["web-0"]})), ["podList", "not implemented"]),
        (batch(json!({"instanceInterval": 5})), ["instanceInterval", "not implemented"]),
        (batch(json!({"replicas": "0.2"})), ["rolloutBatches[0]", "replicas"]),
        (batch(json!({"replicas": "ab"})), ["rolloutBatches[0]", "replicas"]),
        (batch(json!({"replicas": -1})), ["rolloutBatches[0]", "replicas"]),
        (json!({"batchPartition": -1}), ["rolloutPlan", "batchPartition"]),
        (json!({"rolloutStrategy": "Both"}), ["rolloutStrategy", "DecreaseFirst"]),
    ] {
        let outcome = cluster.apply(&rollout(json!({"targetRevisionName": "v1", "rolloutPlan": plan}))).await;
        assert_eq!(code(&outcome), Some(422), "{plan}: {outcome:?}");
        assert_mentions(&format!("{:#}", outcome.unwrap_err()), &words);
    }

    let stored = cluster.apply(&rollout(json!({"targetRevisionName": "v1"}))).await?;
    assert_eq!(stored["status"]["observedGeneration"], -1, "it would pass for healthy");
    let renamed = cluster.merge(ROLLOUT, json!({"spec": {"componentName": "other"}})).await;
    assert_mentions(&format!("{:#}", renamed.unwrap_err()), &["componentName is immutable"]);
    Ok(())
}

#[tokio::test]
async fn a_plan_or_a_workload_that_cannot_work_changes_nothing_until_it_is_fixed() -> Result<()> {
    let rig = running("Deployment").await?;
    let audit = rig.hub.audit();
    roll(&rig, "v2", json!({"rolloutBatches": [{"replicas": 6}, {"replicas": 1}]})).await?;
    reaches(&rig, "rolloutFailed Stalled InvalidPlan: rolloutPlan.rolloutBatches").await?;
    assert_only_reports(&audit)?;

    let nameless = workload("Deployment", "v2").with_container(json!({"name": "Not a name"}));
    let spec =
        json!({"targetRevisionName": null, "workload": nameless, "rolloutPlan": {"rolloutBatches": [{}]}});
    rig.hub.merge(ROLLOUT, json!({"spec": spec})).await?;
    reaches(&rig, "rolloutFailed Stalled InvalidObject").await?;
    assert_eq!(sizes(&rig.hub.list(DEPLOYMENTS).await?), "v1=6");

    rig.hub.merge(ROLLOUT, json!({"spec": {"workload": workload("Deployment", "v2")}})).await?;
    reaches(&rig, SUCCEEDED).await?;
    assert_eq!(images(&rig).await?, "v2=6");
    Ok(())
}

#[tokio::test]
async fn a_hub_only_host_rolls_out_only_where_it_is_given_the_role() -> Result<()> {
    let rig = crate::manifests::install(Cluster::acquire().await?, &["--hub-only"]).await?;
    let at = |image| rollout(json!({"workload": workload("StatefulSet", image), "deletionPolicy": "Delete"}));
    rig.hub.apply(&at("v1")).await?;
    assert_mentions(&reaches(&rig, "locatingTargetApp Stalled").await?.to_string(), &["forbidden"]);

    // As docs/workload-rollouts.md says.
    let binding =
        "create rolebinding davit-rollouts --clusterrole davit-rollouts --serviceaccount davit-system:davit";
    rig.hub.kubectl(binding).await?;
    reaches(&rig, SUCCEEDED).await?;
    rig.hub.apply(&at("v2")).await?;
    reaches(&rig, SUCCEEDED).await?;
    assert_eq!(images(&rig).await?, "v2=6");
    delete_rollout(&rig).await?;
    rig.hub.wait_for(PODS, |pods| pods["items"] == json!([])).await?;
    Ok(())
}
