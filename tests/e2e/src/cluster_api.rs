//! `--cluster-api`, with a CRD of Cluster API's shape and none of its controllers.

use davit_api::{API_VERSION, keys};
use davit_testbed::{Host, User};

use crate::addon_sets;
use crate::support::fleet::{self, logged, reachability};
use crate::support::objects::{ObjectExt, definition, secret};
use crate::support::programs::{davit, succeeds};
use crate::support::*;

const ROLE: &str = "/apis/rbac.authorization.k8s.io/v1/clusterroles/davit-cluster-api";

/// A hub-only host with the flag, and with exactly the rights that the manifests give it.
async fn start(hub: Cluster) -> Result<Rig> {
    let manifests = succeeds(davit()?.args(["manifests", "--hub-only", "--cluster-api"])).await?;
    assert_mentions(&manifests, &[r#"- "--cluster-api""#]);
    for object in davit_yaml::documents(manifests.as_bytes())? {
        if object["apiVersion"] == "rbac.authorization.k8s.io/v1" {
            hub.apply(&object).await?;
        }
    }
    let account = hub.testbed().service_account(Host::NAMESPACE, "davit").await?;
    Ok(Rig { host: fleet::host(&account, &["--cluster-api"])?, hub })
}

/// Installs or changes the CRD, so that it serves only these versions.
async fn serve(hub: &Cluster, served: &[&str]) -> Result<()> {
    let names =
        json!({"metadata": {"name": "clusters.cluster.x-k8s.io"}, "spec": {"group": "cluster.x-k8s.io"}});
    let mut crd = definition("Cluster", &["v1beta2", "v1beta1"]).with(names);
    for version in crd["spec"]["versions"].as_array_mut().into_iter().flatten() {
        version["served"] = served.iter().any(|name| version["name"] == *name).into();
        version["subresources"] = json!({"status": {}});
    }
    hub.apply(&crd).await.map(drop)
}

fn cluster(namespace: &str, name: &str, env: &str) -> Value {
    let metadata = json!({"namespace": namespace, "name": name, "labels": {"env": env, "ring": "1"}});
    json!({"apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "Cluster", "metadata": metadata, "spec": {}})
}

fn target_of(cluster: &Value) -> String {
    path_of(&cluster.clone().with(json!({"apiVersion": API_VERSION, "kind": "TargetCluster"})))
}

async fn initialize(hub: &Cluster, cluster: &Value) -> Result<()> {
    let status = json!({"conditions": [{"type": "ControlPlaneInitialized", "status": "True"}]});
    hub.merge(&format!("{}/status", path_of(cluster)), json!({"status": status})).await.map(drop)
}

async fn publish_kubeconfig(hub: &Cluster, user: &User) -> Result<()> {
    let kubeconfig = secret("edge-kubeconfig", json!({"value": user.kubeconfig()}));
    hub.apply(&kubeconfig.in_namespace(Host::NAMESPACE)).await.map(drop)
}

#[tokio::test]
async fn a_target_cluster_follows_its_cluster_from_initialization_to_deletion() -> Result<()> {
    let rig = start(Cluster::acquire().await?).await?;
    let hub = &rig.hub;
    logged(&rig.host, "waiting for Cluster API").await?;
    serve(hub, &["v1beta1"]).await?;
    logged(&rig.host, "cluster.x-k8s.io/v1beta1").await?;

    // The hub plays the workload cluster too.
    let finalizers = json!({"metadata": {"finalizers": ["cluster.cluster.x-k8s.io"]}});
    let edge = cluster(Host::NAMESPACE, "edge", "prod").with(finalizers);
    let (namesake, taken) = (cluster("default", "edge", "test"), cluster("default", "taken", "test"));
    let theirs = json!({"apiVersion": API_VERSION, "kind": "TargetCluster", "spec": {"kubeconfigSecretRef": {"name": "a"}}});
    hub.apply(&taken.clone().with(theirs).with(json!({"metadata": {"labels": null}}))).await?;
    for cluster in [&edge, &taken, &namesake] {
        hub.apply(cluster).await?;
    }
    initialize(hub, &taken).await?;
    initialize(hub, &namesake).await?;
    hub.wait_for(&target_of(&namesake), |it| it["metadata"]["labels"]["env"] == "test").await?;
    assert_mentions(&logged(&rig.host, "default/taken exists").await?, &[keys::CLUSTER_API]);
    let target = target_of(&edge);
    assert_eq!(hub.find(&target).await?, None, "its control plane is not initialized");

    publish_kubeconfig(hub, hub.davit()).await?;
    initialize(hub, &edge).await?;
    reachability(hub, &target, "Connected").await?;
    let template = fleet::one_config_map("").with(json!({"clusterName": null}));
    let by_label = json!({"clusterSelector": {"matchLabels": {"env": "prod"}}, "removalPolicy": "Uninstall"});
    hub.apply(&addon_sets::set("cni", template).with(json!({"spec": by_label}))).await?;
    rig.set_ready("cni", 1).await?;

    // What a user adds outlasts changes of the labels and the pause.
    let added =
        json!({"metadata": {"labels": {"mine": "a"}}, "spec": {"kubeconfigSecretRef": {"key": "value"}}});
    let before = hub.merge(&target, added).await?;
    hub.merge(&path_of(&edge), json!({"metadata": {"labels": {"ring": null}}, "spec": {"paused": true}}))
        .await?;
    let paused = hub.wait_for(&target, |it| it["spec"]["pause"] == true).await?;
    assert_eq!(paused["metadata"]["labels"], json!({"env": "prod", "mine": "a"}));
    hub.merge(&path_of(&edge), json!({"spec": {"paused": false}})).await?;
    hub.wait_for(&target, |it| it["spec"] == before["spec"]).await?;

    let renewed = hub.testbed().add_admin("renewed").await?;
    let by_renewed = hub.testbed().audit(&renewed);
    publish_kubeconfig(hub, &renewed).await?;
    let repairs_as_renewed = async || {
        fleet::provoke_repair(hub, "cni").await?;
        anyhow::ensure!(!by_renewed.writes()?.is_empty(), "it still uses the old credentials");
        Ok(())
    };
    rig.host.eventually("the renewed kubeconfig", repairs_as_renewed).await?;

    // An API that is missing for a while deletes nothing.
    serve(hub, &[]).await?;
    let has_noticed = async || {
        anyhow::ensure!(rig.host.log(usize::MAX).matches("waiting for Cluster API").count() == 2, "not yet");
        Ok(())
    };
    rig.host.eventually("the host to miss the API", has_noticed).await?;
    serve(hub, &["v1beta1", "v1beta2"]).await?;
    logged(&rig.host, "cluster.x-k8s.io/v1beta2").await?;
    hub.merge(&path_of(&edge), json!({"metadata": {"labels": {"ring": "2"}}})).await?;
    let followed = hub.wait_for(&target, |it| it["metadata"]["labels"]["ring"] == "2").await?;
    assert_eq!(followed["metadata"]["uid"], before["metadata"]["uid"]);

    // Nor does a read that fails.
    let verbs = |verbs: &[&str]| json!([{"op": "replace", "path": "/rules/0/verbs", "value": verbs}]);
    hub.json_patch(ROLE, verbs(&["list", "watch"])).await?;
    let is_refused = async || {
        let answer = rig.host.user().kubectl(&["get", "--raw", &path_of(&edge)]).await;
        anyhow::ensure!(answer.is_err(), "it may still read");
        Ok(())
    };
    rig.host.eventually("the narrower role", is_refused).await?;
    hub.delete(&path_of(&edge)).await?;
    logged(&rig.host, "clusters.cluster.x-k8s.io \"edge\" is forbidden").await?;
    hub.get(&target).await?;
    hub.json_patch(ROLE, verbs(&["get", "list", "watch"])).await?;

    // The Cluster still waits for its finalizer. Its addons are given up, and not uninstalled.
    rig.gone("cni-edge").await?;
    assert_eq!(hub.find(&target).await?, None);
    hub.get(&fleet::config_map_path("cni")).await?;

    hub.delete(&path_of(&taken)).await?;
    hub.delete(&path_of(&namesake)).await?;
    let left =
        hub.wait_for(&format!("/apis/{API_VERSION}/targetclusters"), |all| all["items"][1].is_null()).await?;
    let metadata = &left["items"][0]["metadata"];
    assert_eq!([&metadata["name"], &metadata["labels"]], [&json!("taken"), &Value::Null]);
    assert!(!rig.host.log(usize::MAX).contains("eyJ"), "the log holds a token");
    Ok(())
}
