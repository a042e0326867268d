//! Changes reach the clusters in batches.

use super::*;
use crate::support::objects::config_map;
use crate::support::scripted::changes;
use crate::support::webhooks::WebhookServer;

#[tokio::test]
async fn a_new_engine_is_no_rollout_and_healthy_clusters_roll_back_when_the_old_files_are_gone() -> Result<()>
{
    let [hub, edge] = Cluster::acquire_several().await?;
    let rig = fleet::rig(hub, &[]).await?;
    let (bundle, engine) =
        (rig.host.plugins().join("app"), rig.host.add_plugin(&paths::plugin("manifests")?)?);
    let render = |name| fs::write(bundle.join("v1/note.yaml"), config_map(name).to_string());
    fs::create_dir_all(bundle.join("v1"))?;
    render("old")?;
    fs::write(bundle.join("plugin.yaml"), "{name: app, engine: manifests, defaultVersion: v1}")?;
    rig.register("a", rig.hub.davit().kubeconfig()).await?;
    rig.register("b", edge.davit().kubeconfig()).await?;
    let policy = json!({"spec": {"rollout": {"onFailure": "Rollback"}}});
    rig.hub.apply(&set("app", json!({"plugin": "app", "targetNamespace": "default"})).with(policy)).await?;
    let first = rig.set_ready("app", 2).await?;

    // A custom section: another digest, and the same objects.
    let (audit, loaded) = (edge.audit(), rig.host.log(usize::MAX).matches("plugin loaded").count());
    fs::write(&engine, [fs::read(&engine)?.as_slice(), b"\0\x02\x01x"].concat())?;
    rig.host
        .eventually("the new engine to be loaded", async || {
            ensure!(rig.host.log(usize::MAX).matches("plugin loaded").count() >= loaded + 2);
            Ok(())
        })
        .await?;
    rig.settle().await?;
    let second = rig.set_ready("app", 2).await?;
    assert_eq!(second.revision, first.revision);
    assert!(rig.ready("app-b").await?.condition(Condition::PLUGIN_LOADED).is_some_and(Condition::is_true));
    assert_eq!(audit.writes()?, []);

    edge.apply(&config_map("new")).await?;
    let on_first = rig.hub.audit();
    render("new")?;
    let back = rig.set_reports("app", "RolledBack").await?;
    assert_mentions(&back.reason, &["failed on b", "Conflict"]);
    assert_eq!((back.ready_clusters, back.revision), (2, second.revision));
    assert_eq!(changes(&on_first)?, ["create new", "delete old", "create old", "delete new"]);
    let diff =
        crate::commands::davit(&rig, &format!("diff app --plugins {}", rig.host.plugins().display()), 2)
            .await?;
    assert_mentions(&diff, &["was rolled back, as", "A retry would", "1 cluster would change: a"]);
    assert_eq!(audit.writes()?, []);
    Ok(())
}

#[tokio::test]
async fn a_webhook_that_refuses_holds_the_next_batch() -> Result<()> {
    let server = WebhookServer::start().await?;
    let rig = fleet::rig(Cluster::acquire().await?, &["--allow-webhook-host", &server.address]).await?;
    for name in ["a", "b"] {
        rig.register(name, rig.hub.davit().kubeconfig()).await?;
    }
    let gate = |answer| json!({"rollout": {"webhooks": [server.hook("post-batch", answer)]}});
    let template = scripted(json!({"objects": [config_map("$(cluster)")]}));
    rig.hub.apply(&set("app", template).with(json!({"spec": gate("503")}))).await?;
    let held = rig.set_reports("app", "WebhookFailed").await?;
    assert_eq!(held.outdated, ["b"]);
    let (_, body) = server.requests.lock()[0].clone();
    let said = json!([body["kind"], body["revision"], body["batch"], body["clusters"]]);
    assert_eq!(said, json!(["AddonSet", held.revision, 0, ["a"]]));

    rig.change_set("app", gate("200")).await?;
    rig.set_ready("app", 2).await.map(drop)
}

#[tokio::test]
async fn the_api_server_refuses_a_set_that_could_not_work() -> Result<()> {
    let hub = Cluster::acquire().await?;
    let plain = set("app", json!({"plugin": "a"}));
    hub.apply(&plain).await?;
    for (spec, complaint) in [
        (json!({"clusterSelector": null}), "clusterSelector"),
        (json!({"clusterSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}), "need values"),
        (json!({"template": {"spec": {"clusterName": "a"}}}), "use the set's clusterSelector"),
        (json!({"template": {"spec": {"deletionPolicy": "Delete"}}}), "use the set's removalPolicy"),
        (json!({"template": {"spec": {"plugin": "b"}}}), "plugin is immutable"),
        (json!({"rollout": {"batches": [{"clusters": "half"}]}}), "batches[0].clusters"),
        (json!({"rollout": {"batches": [{"clusters": -1}]}}), "batches[0].clusters"),
        (json!({"rollout": {"batchPartition": -1}}), "batchPartition"),
        (json!({"rollout": {"soak": "5"}}), "soak"),
        (json!({"removalPolicy": "Delete"}), "removalPolicy"),
    ] {
        let refusal = hub.apply(&plain.clone().with(json!({"spec": spec}))).await.expect_err(complaint);
        assert_mentions(&format!("{refusal:#}"), &[complaint]);
    }
    Ok(())
}
