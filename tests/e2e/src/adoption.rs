//! Taking over what kubectl or Helm installed.

use std::fs;

use davit_api::{Condition, keys};

use crate::commands::davit;
use crate::support::objects::*;
use crate::support::scripted::*;
use crate::support::*;

fn adopting(objects: &[&Value]) -> Value {
    trying_once(objects).with(json!({"adopt": true}))
}

/// Makes the requests that Helm 3 makes for a Helm release named `old`.
async fn helm_install(cluster: &Cluster, objects: &[&Value]) -> Result<()> {
    let record = secret("sh.helm.release.v1.old.v1", json!({"release": "opaque"}))
        .with(json!({"metadata": {"labels": {"owner": "helm", "name": "old"}}}));
    cluster.apply(&record).await?;
    for object in objects {
        let marked = (*object).clone().with(json!({"metadata": {
            "labels": {"app.kubernetes.io/managed-by": "Helm"},
            "annotations": {"meta.helm.sh/release-name": "old", "meta.helm.sh/release-namespace": "default"},
        }}));
        let path = path_of(object);
        let (collection, _) = path.rsplit_once('/').unwrap();
        cluster.send("POST", &format!("{collection}?fieldManager=helm"), "application/json", &marked).await?;
    }
    Ok(())
}

async fn kubectl_apply(cluster: &Cluster, flags: &str, objects: &[&Value]) -> Result<()> {
    let file = cluster.testbed().folder().join("objects.json");
    fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())?;
    cluster.kubectl(&format!("apply --validate=false {flags} --filename={}", file.display())).await?;
    Ok(())
}

/// The UIDs of a Deployment's pods, once it is up to date.
async fn pods_of(cluster: &Cluster, workload: &Value) -> Result<Vec<Value>> {
    let is_done = |live: &Value| {
        let status = &live["status"];
        status["observedGeneration"] == live["metadata"]["generation"]
            && ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|count| status[count] == 1)
    };
    cluster.wait_for(&path_of(workload), is_done).await?;
    let name = workload["metadata"]["name"].as_str().unwrap();
    let path = format!("/api/v1/namespaces/default/pods?labelSelector=app={name}");
    let pods = cluster.wait_for(&path, |pods| pods["items"][1].is_null()).await?;
    Ok(pods["items"].as_array().unwrap().iter().map(|pod| pod["metadata"]["uid"].clone()).collect())
}

#[tokio::test]
async fn adoption_restarts_no_pod_leaves_no_stale_field_and_keeps_what_controllers_set() -> Result<()> {
    let mut rig = Rig::scripted().await?;
    for name in ["client-side", "server-side", "helm"] {
        let container = json!({"ports": [{"containerPort": 80}], "resources": {"limits": {"cpu": "1000m"}}});
        let (workload, (claim, volume)) =
            (deployment(name, "").with_container(container), claim_and_volume(name));
        let (front, task) = (service(name).with(json!({"spec": {"type": "NodePort"}})), job(name, "job:1"));
        let settings = config_map_with(name, json!({"a": "1", "b": "2", "stale": "3"}));
        let login = secret(name, json!({"a": "1", "stale": "2"}));
        let installed = [&settings, &login, &workload, &claim, &front, &task];
        rig.hub.apply(&volume).await?;
        match name {
            "helm" => helm_install(&rig.hub, &installed).await?,
            _ => {
                kubectl_apply(&rig.hub, &format!("--server-side={}", name == "server-side"), &installed)
                    .await?
            }
        }
        let restart = json!({"annotations": {"kubectl.kubernetes.io/restartedAt": "2020-01-01T00:00:00Z"}});
        rig.hub
            .edit_as("kubectl-rollout", &workload, json!({"spec": {"template": {"metadata": restart}}}))
            .await?;
        rig.hub.wait_for(&path_of(&claim), |live| live["status"]["phase"] == "Bound").await?;
        let (pods, ports) = (pods_of(&rig.hub, &workload).await?, rig.hub.live(&front).await?["spec"].take());

        let login = secret(name, json!({"a": "1"}));
        for data in [json!({"a": "1", "b": "2"}), json!({"a": "1"})] {
            let objects = [&config_map_with(name, data.clone()), &login, &workload, &claim, &front, &task];
            rig.install(name, adopting(&objects)).await?;
            assert_eq!(rig.hub.live(&settings).await?["data"], data, "{name}");
        }
        let metadata = rig.hub.live(&settings).await?["metadata"].take();
        let marks =
            ["labels", "annotations"].iter().flat_map(|map| metadata[map].as_object().unwrap().keys());
        assert_eq!(marks.collect::<Vec<_>>(), [keys::MANAGED, keys::OWNER, keys::REVISION], "{name}");
        assert_eq!(rig.hub.live(&login).await?["data"], json!({"a": "MQ=="}), "{name}");
        assert_eq!(pods_of(&rig.hub, &workload).await?, pods, "{name}");
        assert_eq!(rig.hub.live(&front).await?["spec"], ports, "{name}");
        assert_eq!(rig.hub.live(&claim).await?["spec"]["volumeName"], name);
    }
    rig.assert_stays_at_rest().await?;

    let status = rig.status("helm").await?;
    let remains = status.condition(Condition::HELM_RELEASE_REMAINS).unwrap();
    assert_mentions(&remains.message, &["release old in default", "owner=helm,name=old"]);
    rig.hub.delete("/api/v1/namespaces/default/secrets/sh.helm.release.v1.old.v1").await?;
    rig.wait_for("helm", "rid of Helm", |status| status.condition(Condition::HELM_RELEASE_REMAINS).is_none())
        .await?;
    Ok(())
}

#[tokio::test]
async fn an_adoption_that_would_restart_pods_stalls_until_forced_and_can_be_rolled_back() -> Result<()> {
    let rig = Rig::scripted().await?;
    let (old, settings) = (deployment("workload", "app:1"), config_map("settings"));
    kubectl_apply(&rig.hub, "--server-side=false", &[&old, &settings]).await?;
    rig.hub.wait_for(&path_of(&old), |live| live["status"]["readyReplicas"] == 1).await?;

    let audit = rig.hub.audit();
    rig.create("a", adopting(&[&deployment("workload", "app:2"), &settings])).await?;
    let difference = r#"containers[0].image is "app:1" and would be "app:2""#;
    assert_mentions(&rig.stalled("a", "AdoptionRestartsPods").await?, &[difference, "davit.dev/force=v1"]);
    assert_eq!(changes(&audit)?, [""; 0]);

    rig.annotate("a", keys::FORCE, "v1").await?;
    rig.ready("a").await?;
    assert_eq!(tapp::image_of(&rig.hub.live(&old).await?), "app:2");
    rig.annotate("a", keys::ROLLBACK, "0").await?;
    rig.rolled_back("a").await?;
    rig.settle().await?;
    assert_mentions(&rig.status("a").await?.reason, &["RolledBack"]);
    assert_eq!(tapp::image_of(&rig.hub.live(&old).await?), "app:1");
    assert_eq!(names_in(&audit, "delete")?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_plugin_migrates_what_it_adopts_with_steps_that_diff_shows() -> Result<()> {
    let rig = Rig::scripted().await?;
    let (settings, migration) = (config_map("settings"), self_deleting_job("migration", "migrate:1"));
    helm_install(&rig.hub, &[&settings]).await?;
    let patch = json!({"target": reference(&settings), "patch": {"data": {"key": "migrated"}}});
    let steps = json!([{"mergePatch": patch}, {"runJob": {"job": migration, "retries": 1}}]);
    let spec = adopting(&[&settings]).with(json!({"values": {"adoptionSteps": steps}}));
    let file = rig.hub.testbed().folder().join("adoption.json");
    fs::write(&file, addon("a", spec.clone()).to_string())?;
    let diff = format!("diff -f {} --plugins {}", file.display(), rig.host.plugins().display());
    let shown =
        ["an adoption at v1", "would patch ConfigMap default/settings", "would run Job default/migration"];
    assert_mentions(&davit(&rig, &diff, 1).await?, &shown);

    let audit = rig.hub.audit();
    rig.install("a", spec).await?;
    assert_eq!(changes(&audit)?[..2], ["update settings", "create migration"]);
    assert_eq!(rig.hub.present(&[&migration]).await?, [""; 0]);
    assert_eq!(rig.hub.live(&settings).await?["data"], settings["data"]);
    Ok(())
}
