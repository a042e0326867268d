//! A cluster as a host left it: resources with their status, revisions, and the addons' objects.

use std::fs;
use std::path::Path;

use davit_api::{API_VERSION, keys};
use davit_testbed::{Host, paths};

use super::{offer_for_freezing, releases};
use crate::support::objects::*;
use crate::support::programs::{davit, succeeds};
use crate::support::scripted::*;
use crate::support::*;

const SET: &str = "/apis/davit.dev/v1alpha1/namespaces/davit-system/addonsets/fleet";
const ROLLOUT: &str = "/apis/davit.dev/v1alpha1/namespaces/default/workloadrollouts/web";

/// Owners come before what they own.
const COLLECTIONS: [(&str, &str, &str); 9] = [
    (API_VERSION, "TargetCluster", "targetclusters"),
    (API_VERSION, "AddonSet", "addonsets"),
    (API_VERSION, "Addon", "addons"),
    (API_VERSION, "WorkloadRollout", "workloadrollouts"),
    ("apps/v1", "ControllerRevision", "controllerrevisions"),
    ("apps/v1", "Deployment", "deployments"),
    ("v1", "Secret", "secrets?fieldSelector=metadata.name!=edge"),
    ("v1", "ConfigMap", "configmaps?labelSelector=davit.dev/managed"),
    ("v1", "ConfigMap", "configmaps?fieldSelector=metadata.name=source"),
];

#[tokio::test]
async fn a_host_carries_on_from_what_it_stored() -> Result<()> {
    let stored = store_a_bit_of_everything().await?;
    offer_for_freezing("stored.jsonl", &stored)?;
    carries_on_from(&stored, &paths::guest("scripted")?).await
}

#[tokio::test]
async fn a_host_carries_on_from_what_each_release_stored() -> Result<()> {
    for release in releases()? {
        let stored = fs::read_to_string(release.join("stored.jsonl"))?;
        carries_on_from(&stored, &release.join("plugins/scripted.wasm")).await?;
    }
    Ok(())
}

/// The spec of an Addon that the test adopts at v1, upgrades to v2 with steps, and rolls back from v3.
fn upgraded_and_rolled_back() -> Value {
    let objects = [
        secret("login", json!({"password": "$(password:admin)"})),
        config_map_with("adopted", json!({"version": "$(version)"})).in_wave(1),
        config_map("only-in-$(version)"),
        config_map("farewell").annotated(keys::HOOK, "pre-delete").annotated(keys::PRUNE, "false"),
        deployment("workload", "app:$(version)"),
    ];
    let (adopted, patch) = (reference(&config_map("adopted")), json!({"data": {"version": "moving"}}));
    let values = json!({
        "objects": objects,
        "lookups": [reference(&config_map("source")).with(json!({"into": "copy"}))],
        "steps": [
            {"mergePatch": {"target": adopted, "patch": patch}},
            {"jsonPatch": {"target": adopted, "patch": [{"op": "add", "path": "/data", "value": {}}]}},
            {"apply": config_map("scaffold")},
            {"waitUntilHealthy": adopted, "after": true},
        ],
        "v3": {"objects": ([&objects[..], &[config_map("Invalid")]].concat())},
    });
    trying_once(&[]).with(json!({
        "targetNamespace": "default",
        "adopt": true,
        "values": values,
        "patches": [{"target": {"kind": "Deployment"}, "patch": "spec: {revisionHistoryLimit: 3}"}],
        "imageRegistries": [{"from": "docker.io", "to": "mirror.example.com"}],
        "healthChecks": [{"apiVersion": "v1", "kind": "Secret", "current": "true"}],
    }))
}

/// One object on each line.
async fn store_a_bit_of_everything() -> Result<String> {
    let rig = Rig::scripted().await?;
    rig.hub.apply(&config_map("source")).await?;
    rig.hub.apply(&config_map_with("adopted", json!({"version": "v0"}))).await?;
    for version in ["v1", "v2"] {
        rig.install("veteran", upgraded_and_rolled_back().with(json!({"version": version}))).await?;
    }
    rig.change("veteran", json!({"version": "v3"})).await?;
    rig.rolled_back("veteran").await?;

    fleet::register(&rig.hub, Host::NAMESPACE, rig.hub.davit().kubeconfig(), json!({})).await?;
    let values = json!({"objects": [config_map("from-the-set")]}).to_string();
    rig.hub.apply(&secret("values", json!({"values.yaml": values})).in_namespace(Host::NAMESPACE)).await?;
    let template = json!({"plugin": "scripted", "valuesFrom": [{"kind": "Secret", "name": "values"}]});
    let set = json!({"spec": {"clusterSelector": {}, "template": {"spec": template}}});
    rig.hub
        .apply(&namespaced(API_VERSION, "AddonSet", "fleet").in_namespace(Host::NAMESPACE).with(set))
        .await?;

    let workload = deployment("web", "web:1").with(json!({"metadata": null}));
    let rollout = json!({"spec": {"componentName": "web", "rolloutPlan": {}, "workload": workload}});
    rig.hub.apply(&namespaced(API_VERSION, "WorkloadRollout", "web").with(rollout)).await?;
    until_all_is_ready(&rig).await?;

    let mut lines = String::new();
    for (api_version, kind, collection) in COLLECTIONS {
        let root = if api_version == "v1" { "api" } else { "apis" };
        for object in rig.hub.list(&format!("/{root}/{api_version}/{collection}")).await? {
            let metadata = json!({"resourceVersion": null, "creationTimestamp": null, "managedFields": null});
            let object = object.with(json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}));
            lines += &format!("{object}\n");
        }
    }
    Ok(lines)
}

async fn until_all_is_ready(rig: &Rig) -> Result<()> {
    let is_ready = |object: &Value| {
        let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
        object["status"]["observedGeneration"] == object["metadata"]["generation"]
            && conditions.any(|it| it["type"] == "Ready" && it["status"] == "True")
    };
    for path in [SET, &addon_path("fleet-edge"), ROLLOUT] {
        rig.hub.wait_for(path, is_ready).await?;
    }
    rig.rolled_back("veteran").await?;
    rig.settle().await
}

/// The server refuses any field that today's CRDs lack. It also assigns new UIDs, so references to the old
/// ones are rewritten.
async fn restore(hub: &Cluster, stored: &str) -> Result<()> {
    let mut new_uids = Vec::<(String, String)>::new();
    for line in stored.lines() {
        let line = new_uids.iter().fold(line.to_owned(), |line, (old, new)| line.replace(old, new));
        let mut object: Value = serde_json::from_str(&line)?;
        let old_uid = object["metadata"]["uid"].take().to_string();
        let mut created = hub.apply_as("davit", &object.clone().with(json!({"status": null}))).await?;
        new_uids.push((old_uid, created["metadata"]["uid"].to_string()));
        if object["apiVersion"] == API_VERSION {
            created["status"] = object["status"].take();
            let path = format!("{}/status?fieldValidation=Strict", path_of(&created));
            hub.send("PUT", &path, "application/json", &created).await?;
        }
    }
    fleet::register(hub, Host::NAMESPACE, hub.davit().kubeconfig(), json!({})).await.map(drop)
}

async fn carries_on_from(stored: &str, plugin: &Path) -> Result<()> {
    let hub = Cluster::acquire().await?;
    restore(&hub, stored).await?;
    let (login, audit) = (secret("login", json!({})), hub.audit());
    let password = hub.live(&login).await?["data"].take();
    let mut rig = Rig { host: Host::new(hub.davit().clone())?, hub };
    let revisions = rig.revisions().await?;
    assert_eq!(revisions.len(), 6);

    rig.host.add_plugin(plugin)?;
    rig.host.start()?;
    fleet::logged(&rig.host, "leading").await?;
    fleet::logged(&rig.host, "the plugin directories are loaded").await?;
    until_all_is_ready(&rig).await?;
    assert_eq!(rig.revisions().await?, revisions);
    assert_eq!([names_in(&audit, "create")?, names_in(&audit, "delete")?].concat(), [""; 0]);

    let mut roll_back = davit()?;
    roll_back
        .args(["rollback", "veteran", "1"])
        .env("KUBECONFIG", rig.hub.testbed().admin().kubeconfig_path());
    succeeds(&mut roll_back).await?;
    rig.wait_for("veteran", "back at v1", |status| status.version == "v1").await?;
    let ours = [
        &login,
        &config_map("adopted"),
        &config_map("only-in-v1"),
        &config_map("only-in-v2"),
        &config_map("farewell"),
    ];
    assert_eq!(rig.hub.present(&ours).await?, ["login", "adopted", "only-in-v1"]);
    assert_eq!(rig.hub.live(&login).await?["data"], password);

    rig.remove("veteran").await?;
    assert_eq!(rig.hub.present(&ours).await?, ["farewell"]);
    Ok(())
}
