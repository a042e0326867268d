//! Deleting an Addon.

use std::fs;

use davit_api::Condition;

use crate::support::*;

#[tokio::test]
async fn removal_takes_the_objects_and_the_revisions_but_keeps_the_crd() -> Result<()> {
    let rig = Rig::start().await?;
    rig.install("tapp", tapp::spec(json!({}))).await?;
    assert_eq!(rig.revisions().await?.len(), 1);

    rig.remove("tapp").await?;
    assert_eq!(rig.hub.existing(&tapp::OBJECTS).await?, tapp::NONE);
    assert_eq!(rig.revisions().await?.len(), 0);
    let crd = rig.hub.get(tapp::CRD).await?;

    // What was left behind is no obstacle to the next install.
    rig.install("again", tapp::spec(json!({}))).await?;
    assert_eq!(rig.hub.get(tapp::CRD).await?["metadata"]["uid"], crd["metadata"]["uid"]);
    Ok(())
}

#[tokio::test]
async fn an_addon_whose_plugin_is_gone_keeps_running_is_repaired_and_is_cleaned_up() -> Result<()> {
    let mut rig = Rig::start().await?;
    rig.install("tapp", tapp::spec(json!({}))).await?;
    let uids = tapp::uids(&rig.hub).await?;

    fs::remove_file(rig.host.plugins().join("tapp-controller.wasm"))?;
    let status = rig
        .wait_for("tapp", "told of its plugin", |status| {
            status.condition(Condition::PLUGIN_LOADED).is_some_and(|loaded| !loaded.is_true())
        })
        .await?;
    assert!(status.is(Phase::Running), "{status:#?}");
    assert_eq!(tapp::uids(&rig.hub).await?, uids);

    // This host has never seen the plugin.
    rig.restart().await?;
    rig.hub.delete(tapp::SERVICE).await?;
    rig.hub.wait_for(tapp::SERVICE, |_| true).await?;
    rig.remove("tapp").await?;
    assert_eq!(rig.hub.existing(&tapp::OBJECTS).await?, tapp::NONE);
    Ok(())
}

#[tokio::test]
async fn the_orphan_policy_leaves_the_objects_running() -> Result<()> {
    let rig = Rig::start().await?;
    rig.install("tapp", tapp::spec(json!({"deletionPolicy": "Orphan"}))).await?;
    let uids = tapp::uids(&rig.hub).await?;
    rig.remove("tapp").await?;
    assert_eq!(tapp::uids(&rig.hub).await?, uids);
    Ok(())
}
