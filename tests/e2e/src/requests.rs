//! Every request that an install, an upgrade and a repair cost the API server.

use davit_testbed::{Audit, Request};

use crate::support::objects::*;
use crate::support::scripted::rendering;
use crate::support::*;

/// Sorted, as `VERB RESOURCE`, once the host has sent its last event and come to rest.
async fn take_requests(rig: &Rig, audit: &mut Audit) -> Result<Vec<String>> {
    rig.settle().await?;
    // Whatever the number of Addons, a new leader starts one watch for each kind, and reads its marker once.
    let is_for_the_addon = |request: &Request| {
        !matches!(request.verb.as_str(), "list" | "watch") && request.name != "davit-workload-rollouts"
    };
    let describe = |it: Request| format!("{} {} {}", it.verb, it.resource, it.subresource).trim().to_owned();
    let mut requests: Vec<_> =
        audit.take_requests()?.into_iter().filter(is_for_the_addon).map(describe).collect();
    requests.sort();
    Ok(requests)
}

#[tokio::test]
async fn four_objects_take_thirteen_requests_to_install_and_a_change_to_one_of_them_takes_four() -> Result<()>
{
    let rig = Rig::scripted().await?;
    let mut audit = rig.hub.audit().ignoring("addonplugins");
    let (account, role, service) =
        (namespaced("v1", "ServiceAccount", "app"), cluster_role("app"), service("app"));
    let settings = |value: u8| config_map_with("app", json!({"key": value.to_string()}));
    let roll_out = async |value: u8| {
        let spec = rendering(&[&account, &role, &service, &settings(value)]);
        rig.install("app", spec.with(json!({"targetNamespace": "default"}))).await
    };

    roll_out(1).await?;
    let install = [
        "create events",
        // Each object is read to check that it is not someone else's.
        "get clusterroles",
        "get configmaps",
        // The target namespace is created if it is missing.
        "get namespaces",
        "get serviceaccounts",
        "get services",
        // The finalizer.
        "patch addons",
        "patch addons status",
        "patch clusterroles",
        "patch configmaps",
        // The revision.
        "patch secrets",
        "patch serviceaccounts",
        "patch services",
    ];
    assert_eq!(take_requests(&rig, &mut audit).await?, install);

    let upgrade = ["create events", "patch addons status", "patch configmaps", "patch secrets"];
    for value in 2..=6 {
        roll_out(value).await?;
    }
    // The sixth revision pushes out the first, whose mark the other objects still have.
    let mut upgrades = [upgrade.repeat(5), vec!["delete secrets"]].concat();
    upgrades.sort_unstable();
    assert_eq!(take_requests(&rig, &mut audit).await?, upgrades);

    rig.hub.edit_as("someone", &settings(6), json!({"data": {"key": "edited"}})).await?;
    rig.event("app", "Repaired").await?;
    assert_eq!(
        take_requests(&rig, &mut audit).await?,
        ["create events", "get configmaps", "patch configmaps"]
    );
    Ok(())
}
