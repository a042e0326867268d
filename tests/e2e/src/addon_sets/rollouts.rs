//! Changes reach the clusters in batches.

use super::*;
use crate::support::fleet::provoke_repair;
use crate::support::objects::{config_map, deployment, secret};
use crate::support::scripted::changes;
use crate::support::webhooks::WebhookServer;

#[tokio::test]
async fn a_broken_plugin_file_reaches_only_the_first_cluster_which_rolls_back() -> Result<()> {
    let Fleet { rig, edges } = &Fleet::start().await?;
    let workload = deployment("app", "app:$(release)");
    let image =
        async |edge: &Cluster| edge.live(&workload).await.map(|live| tapp::image_of(&live).to_owned());
    rig.hub.apply(&set("app", scripted(json!({"objects": [workload]})))).await?;
    let good = rig.set_ready("app", 3).await?;
    // The long timeout was for the install. The short one is a change too, though not of any object.
    rig.change_set("app", json!({"template": {"spec": {"timeout": "5s"}}})).await?;
    let good =
        rig.wait_for_set("app", "changed", |it| it.reason.is_empty() && it.revision != good.revision).await?;

    for edge in edges {
        edge.testbed().break_image("app:1.1.0");
    }
    let [first, second, third] = edges.each_ref().map(Cluster::audit);
    // Overwrite the good plugin file, so that the rollback cannot render with it.
    let file = rig.host.plugins().join("scripted.wasm");
    fs::write(&file, release("1.1.0")?)?;
    let halted = rig.set_reports("app", "ClustersFailed").await?;
    assert!(holds(&halted, Condition::STALLED));
    assert_eq!((halted.updated_clusters, halted.failed_clusters), (1, 1));
    assert_eq!((halted.outdated, &halted.completed_revision), (vec!["b".into(), "c".into()], &good.revision));
    assert_mentions(&rig.rolled_back("app-a").await?.reason, &["ImagePullBackOff"]);
    assert_eq!(changes(&first)?, ["update app", "update app"]);
    assert_eq!(image(&edges[0]).await?, "app:1.0.0");

    rig.change_set("app", json!({"rollout": {"onFailure": "Rollback"}})).await?;
    let back = rig.set_reports("app", "RolledBack").await?;
    assert_eq!((back.ready_clusters, &back.revision), (3, &good.revision));
    rig.settle().await?;
    assert_eq!([second.writes()?, third.writes()?], [[], []]);

    rig.change_set("app", json!({"rollout": {"paused": true}})).await?;
    fs::write(&file, release("1.2.0")?)?;
    rig.hub
        .wait_for(&format!("/apis/{API_VERSION}/addonplugins/scripted"), |it| {
            it.to_string().contains("1.2.0")
        })
        .await?;
    rig.change_set("app", json!({"template": {"spec": {"timeout": null}}, "rollout": {"paused": false}}))
        .await?;
    rig.wait_for_set("app", "fixed", |it| it.reason.is_empty() && it.revision != good.revision).await?;
    for edge in edges {
        assert_eq!(image(edge).await?, "app:1.2.0");
    }
    Ok(())
}

#[tokio::test]
async fn a_new_engine_is_a_rollout_and_healthy_clusters_roll_back_when_the_old_files_are_gone() -> Result<()>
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
    let audit = edge.audit();
    fs::write(&engine, [fs::read(&engine)?.as_slice(), b"\0\x02\x01x"].concat())?;
    let second =
        rig.wait_for_set("app", "moved", |it| it.reason.is_empty() && it.revision != first.revision).await?;
    assert_eq!(audit.writes()?, []);

    edge.apply(&config_map("new")).await?;
    let on_first = rig.hub.audit();
    render("new")?;
    let back = rig.set_reports("app", "RolledBack").await?;
    assert_mentions(&back.reason, &["failed on b", "Conflict"]);
    assert_eq!((back.ready_clusters, back.revision), (2, second.revision));
    assert_eq!(changes(&on_first)?, ["create new", "delete old", "create old", "delete new"]);
    assert_eq!(audit.writes()?, []);
    Ok(())
}

#[tokio::test]
async fn an_edited_source_moves_in_order_and_the_rest_stay_repaired_at_the_old_one_over_a_restart()
-> Result<()> {
    let mut fleet = Fleet::start().await?;
    let rig = &fleet.rig;
    let source = |note| {
        secret("source", json!({"values.yaml": values_with_note(note).to_string()}))
            .in_namespace(Host::NAMESPACE)
    };
    rig.hub.apply(&source("old")).await?;
    rig.label("c", json!({"ring": "0"})).await?;
    let template = json!({"plugin": "scripted", "valuesFrom": [{"kind": "Secret", "name": "source"}]});
    rig.hub.apply(&set("app", template).with(json!({"spec": {"rollout": {"orderBy": "ring"}}}))).await?;
    let old = rig.set_ready("app", 3).await?;

    rig.change_set("app", json!({"rollout": {"batchPartition": 0}})).await?;
    rig.hub.apply(&source("new")).await?;
    let held = rig.set_reports("app", "Paused").await?;
    assert!(holds(&held, Condition::RECONCILING) && !holds(&held, Condition::STALLED));
    assert_eq!(fleet.notes("app").await?, ["old", "old", "new"]);

    fleet.rig.host.kill();
    fleet.edges[0].delete(&config_map_path("app")).await?;
    let audit = fleet.rig.hub.audit();
    fleet.rig.restart().await?;
    let rig = &fleet.rig;
    fleet.edges[0].wait_for(&config_map_path("app"), |_| true).await?;
    provoke_repair(&fleet.edges[1], "app").await?;
    rig.settle().await?;
    assert_eq!(fleet.notes("app").await?, ["old", "old", "new"]);
    let mut writes = audit.writes()?;
    writes.retain(|write| write.subresource != "status" && write.resource != "events");
    assert_eq!(writes, []);

    // Restoring the old content returns to the old revision, and that does not wait for the soak time.
    rig.change_set("app", json!({"rollout": {"batchPartition": null, "paused": true, "soak": "1h"}})).await?;
    rig.hub.apply(&source("old")).await?;
    rig.wait_for_set("app", "turned round", |it| it.revision == old.revision).await?;
    rig.change_set("app", json!({"rollout": {"paused": false}})).await?;
    rig.set_ready("app", 3).await?;
    assert_eq!(fleet.notes("app").await?, ["old"; 3]);

    rig.hub.apply(&source("newer")).await?;
    rig.set_reports("app", "Soaking").await?;
    assert_eq!(fleet.notes("app").await?, ["old", "old", "newer"]);
    rig.change_set("app", json!({"rollout": {"soak": "1s"}})).await?;
    rig.set_ready("app", 3).await?;
    assert_eq!(fleet.notes("app").await?, ["newer"; 3]);

    let snapshots = "/api/v1/secrets?fieldSelector=type=davit.dev/values";
    rig.hub
        .wait_for(snapshots, |list| list["items"].as_array().is_some_and(|items| items.len() == 1))
        .await?;
    let shown = [rig.hub.get(&set_path("app")).await?, rig.hub.get(&addon_path("app-a")).await?];
    assert!(!json!(shown).to_string().contains("newer"), "{shown:#?}");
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
    assert_eq!(json!([body["kind"], body["revision"], body["batch"]]), json!(["AddonSet", held.revision, 0]));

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
