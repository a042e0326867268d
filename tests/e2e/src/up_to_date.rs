//! A TargetCluster's `ResourcesUpToDate` condition.

use davit_testbed::{Host, paths};

use crate::support::fleet::{self, register};
use crate::support::objects::*;
use crate::support::scripted::rendering;
use crate::support::*;

/// Waits for the condition's reason and a word of its message, and returns the TargetCluster.
async fn condition(hub: &Cluster, target: &str, reason: &str, word: &str) -> Result<Value> {
    hub.wait_for(target, |target| {
        let mut conditions = target["status"]["conditions"].as_array().into_iter().flatten();
        conditions.any(|condition| {
            condition["type"] == "ResourcesUpToDate"
                && condition["reason"] == reason
                && condition["message"].as_str().is_some_and(|message| message.contains(word))
        })
    })
    .await
}

#[tokio::test]
async fn it_follows_the_workloads_of_the_control_planes_namespace_unless_paused() -> Result<()> {
    // No probe falls within the test, so only a watch can update the condition.
    let rig = fleet::rig(Cluster::acquire().await?, &["--probe-interval=1h"]).await?;
    let (hub, spec) = (&rig.hub, json!({"controlPlaneNamespace": "default"}));
    let target = register(hub, Host::NAMESPACE, hub.davit().kubeconfig(), spec).await?;
    condition(hub, &target, "NoWorkloads", "").await?;

    hub.kubectl("-n default create deployment api --image=api:1").await?;
    let settled = condition(hub, &target, "UpToDate", "").await?;
    assert_eq!(settled["status"]["hostVersion"], env!("CARGO_PKG_VERSION"));
    // The old pod stays ready beside the new one.
    hub.kubectl("-n default set image deployment/api *=api:broken").await?;
    condition(hub, &target, "UpdateInProgress", "Deployment default/api").await?;

    hub.merge(&target, json!({"spec": {"pause": true}})).await?;
    rig.settle().await?;
    hub.kubectl("-n default set image deployment/api *=api:2").await?;
    hub.kubectl("-n default rollout status deployment/api --timeout=120s").await?;
    rig.settle().await?;
    condition(hub, &target, "UpdateInProgress", "").await?;
    hub.merge(&target, json!({"spec": {"pause": false}})).await?;
    condition(hub, &target, "UpToDate", "").await?;

    let foreign = json!({"controlPlaneNamespace": "kube-system"});
    let tenants = register(hub, "default", hub.davit().kubeconfig(), foreign).await?;
    condition(hub, &tenants, "ReconcilingError", "can only be default").await?;
    let events = "/api/v1/namespaces/default/events?fieldSelector=reason=ReconcilingError";
    hub.wait_for(events, |events| events["items"][0].is_object()).await.map(drop)
}

#[tokio::test]
async fn otherwise_it_follows_the_clusters_addons_and_their_workloads() -> Result<()> {
    let rig = fleet::rig(Cluster::acquire().await?, &["--probe-interval=1h"]).await?;
    let (hub, spec) = (&rig.hub, tapp::spec(json!({"clusterName": "edge"})));
    let target = register(hub, Host::NAMESPACE, hub.davit().kubeconfig(), json!({})).await?;
    condition(hub, &target, "NoWorkloads", "").await?;
    rig.create("tapp", spec).await?;
    condition(hub, &target, "UpdateInProgress", "Addon tapp").await?;

    rig.load(paths::plugin("tapp-controller")?).await?;
    condition(hub, &target, "UpToDate", "").await?;
    hub.testbed().break_image(&tapp::image("v1.2.1"));
    condition(hub, &target, "UpdateInProgress", "Deployment kube-system/tapp-controller").await?;
    rig.remove("tapp").await?;
    condition(hub, &target, "NoWorkloads", "").await.map(drop)
}

#[tokio::test]
async fn a_workload_lags_also_in_an_addon_with_more_objects_than_its_status_lists() -> Result<()> {
    let rig = fleet::rig(Cluster::acquire().await?, &["--probe-interval=1h"]).await?;
    let hub = &rig.hub;
    let target = register(hub, Host::NAMESPACE, hub.davit().kubeconfig(), json!({})).await?;
    rig.load(paths::guest("scripted")?).await?;
    let mut objects = vec![deployment("first", "first:1"), deployment("last", "last:1").in_wave(2)];
    objects.extend((0..100).map(|number| config_map(&format!("filler-{number}")).in_wave(1)));
    let spec = rendering(&objects.iter().collect::<Vec<_>>()).with(json!({"clusterName": "edge"}));
    rig.install("big", spec).await?;
    condition(hub, &target, "UpToDate", "").await?;
    hub.testbed().break_image("last:1");
    condition(hub, &target, "UpdateInProgress", "Deployment default/last").await.map(drop)
}
