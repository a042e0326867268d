//! From a new Addon to Running, and on to the next version.

use crate::support::*;

#[tokio::test]
async fn an_install_is_running_only_once_its_deployment_is_available() -> Result<()> {
    let rig = Rig::start().await?;
    rig.hub.testbed().break_image(&tapp::image("v1.2.1"));
    let created = rig.create("tapp", tapp::spec(json!({}))).await?;
    let says_why = |reason: &str| reason.contains("ImagePullBackOff");
    let status = rig
        .wait_for("tapp", "Checking", |status| status.is(Phase::Checking) && says_why(&status.reason))
        .await?;
    assert_mentions(&status.reason, &["tapp-controller"]);
    assert_eq!(rig.hub.existing(&tapp::OBJECTS).await?, tapp::OBJECTS);

    let wait = "wait --for=condition=Ready --namespace=davit-system addon/tapp";
    let too_soon = rig.hub.kubectl(&format!("{wait} --timeout=0")).await;
    assert!(too_soon.is_err(), "{too_soon:?}");
    for status in rig.history(&created).await? {
        assert!(!status.is(Phase::Running) && !status.is_ready() && status.version.is_empty(), "{status:#?}");
    }

    rig.hub.testbed().fix_images();
    rig.hub.kubectl(&format!("{wait} --timeout=120s")).await?;
    let deployment = rig.hub.get(tapp::DEPLOYMENT).await?;
    assert_eq!(deployment["status"]["observedGeneration"], deployment["metadata"]["generation"]);
    assert_eq!(deployment["status"]["availableReplicas"], 1);
    let status = rig.status("tapp").await?;
    assert_eq!((status.phase, status.version.as_str()), (Some(Phase::Running), "v1.2.1"));
    assert_mentions(&rig.event("tapp", "Installed").await?, &["v1.2.1"]);
    Ok(())
}

#[tokio::test]
async fn an_install_makes_at_most_six_writes_beyond_its_objects_and_an_upgrade_patches_them_in_place()
-> Result<()> {
    let rig = Rig::start().await?;
    let audit = rig.hub.audit().ignoring("addonplugins");
    rig.install("tapp", tapp::spec(json!({"version": "v1.0.0"}))).await?;
    rig.event("tapp", "Installed").await?;
    rig.settle().await?;

    let objects = [tapp::OBJECTS.as_slice(), &[tapp::CRD]].concat();
    let (own, beyond): (Vec<_>, Vec<_>) =
        audit.writes()?.into_iter().partition(|write| objects.iter().any(|path| write.uri.starts_with(path)));
    assert_eq!(own.len(), objects.len(), "{own:#?}");
    assert!(beyond.len() <= 6, "{beyond:#?}");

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
