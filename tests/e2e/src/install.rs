//! From a new Addon to Running.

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
    let too_soon = rig.hub.kubectl(&format!("{wait} --timeout=1s")).await;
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
async fn a_clean_install_makes_at_most_six_writes_beyond_its_objects() -> Result<()> {
    let rig = Rig::start().await?;
    rig.settle().await?;
    let audit = rig.hub.audit();
    rig.install("tapp", tapp::spec(json!({}))).await?;
    rig.event("tapp", "Installed").await?;
    rig.settle().await?;

    let objects = [tapp::OBJECTS.as_slice(), &[tapp::CRD]].concat();
    let (own, beyond): (Vec<_>, Vec<_>) =
        audit.writes()?.into_iter().partition(|write| objects.iter().any(|path| write.uri.starts_with(path)));
    assert_eq!(own.len(), objects.len(), "{own:#?}");
    assert!(beyond.len() <= 6, "{beyond:#?}");
    Ok(())
}

#[tokio::test]
async fn an_unknown_version_or_bad_values_write_nothing_until_they_are_fixed() -> Result<()> {
    let rig = Rig::start().await?;
    let audit = rig.hub.audit();
    rig.create("tapp", tapp::spec(json!({"version": "v9.9.9"}))).await?;
    assert_mentions(&rig.stalled("tapp", "UnknownVersion").await?, &["v9.9.9", "v1.0.0", "v1.2.1"]);

    rig.change("tapp", json!({"version": "v1.1.0", "values": {"rbac": "none"}})).await?;
    assert_mentions(&rig.stalled("tapp", "InvalidValues").await?, &["rbac", "minimal"]);
    assert!(rig.status("tapp").await?.is(Phase::Pending));
    assert_only_reports(&audit)?;

    rig.change("tapp", json!({"values": null})).await?;
    assert_eq!(rig.ready("tapp").await?.version, "v1.1.0");
    Ok(())
}
