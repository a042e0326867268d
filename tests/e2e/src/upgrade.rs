//! From one revision to the next, and back.

use crate::support::*;

#[tokio::test]
async fn an_upgrade_patches_the_image_in_place_and_then_records_the_version() -> Result<()> {
    let rig = Rig::start().await?;
    rig.install("tapp", tapp::spec(json!({"version": "v1.0.0"}))).await?;
    let uids = tapp::uids(&rig.hub).await?;

    rig.change("tapp", json!({"version": "v1.2.1"})).await?;
    assert_eq!(rig.ready("tapp").await?.version, "v1.2.1");
    let deployment = rig.hub.get(tapp::DEPLOYMENT).await?;
    assert_eq!(tapp::image_of(&deployment), tapp::image("v1.2.1"));
    assert_eq!([&deployment["status"]["replicas"], &deployment["status"]["updatedReplicas"]], [1, 1]);
    assert_eq!(tapp::uids(&rig.hub).await?, uids);
    assert_mentions(&rig.event("tapp", "Upgraded").await?, &["v1.2.1"]);

    // The fields that the patch owned move to Davit's Apply entry. Otherwise later applies could not remove
    // them.
    let entries = deployment["metadata"]["managedFields"].as_array().unwrap();
    let ours: Vec<_> =
        entries.iter().filter(|entry| entry["manager"] == "davit").map(|it| &it["operation"]).collect();
    assert_eq!(ours, ["Apply"]);
    Ok(())
}

#[tokio::test]
async fn an_upgrade_to_an_image_that_never_gets_ready_is_not_running_and_is_rolled_back() -> Result<()> {
    let mut rig = Rig::start().await?;
    rig.hub.testbed().break_image(&tapp::image("v1.2.1"));
    rig.install("tapp", tapp::spec(json!({"version": "v1.1.1"}))).await?;

    let changed = rig.change("tapp", json!({"version": "v1.2.1"})).await?;
    rig.wait_for("tapp", "told of the image", |status| status.reason.contains("ImagePullBackOff")).await?;
    let pods = rig.hub.list(tapp::PODS).await?;
    let old = pods.iter().find(|pod| pod["spec"]["containers"][0]["image"] == tapp::image("v1.1.1"));
    assert_eq!(old.unwrap()["status"]["containerStatuses"][0]["ready"], true);
    rig.settle().await?;
    for status in rig.history(&changed).await?.iter().filter(|status| status.is_current) {
        assert!(
            !status.is(Phase::Running) && !status.is_ready() && status.version == "v1.1.1",
            "{status:#?}"
        );
    }

    // A host that did not start the upgrade rolls it back.
    rig.host.kill();
    rig.change("tapp", json!({"timeout": "5s"})).await?;
    rig.restart().await?;
    let status = rig.wait_for("tapp", "rolled back", |status| status.is(Phase::Running)).await?;
    assert_eq!(status.version, "v1.1.1");
    assert_mentions(&rig.stalled("tapp", "RolledBack").await?, &["v1.2.1"]);
    assert_eq!(tapp::image_of(&rig.hub.get(tapp::DEPLOYMENT).await?), tapp::image("v1.1.1"));
    rig.event("tapp", "RolledBack").await?;

    rig.change("tapp", json!({"version": "v1.1.0", "timeout": null})).await?;
    assert_eq!(rig.ready("tapp").await?.version, "v1.1.0");
    Ok(())
}
