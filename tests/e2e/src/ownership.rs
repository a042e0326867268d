//! Davit touches only what it owns.

use crate::support::*;

#[tokio::test]
async fn a_second_addon_for_the_same_objects_reports_the_conflict_and_harms_nothing() -> Result<()> {
    let rig = Rig::start().await?;
    rig.install("first", tapp::spec(json!({}))).await?;
    let uids = tapp::uids(&rig.hub).await?;
    rig.settle().await?;

    let audit = rig.hub.audit();
    rig.create("second", tapp::spec(json!({"version": "v1.0.0"}))).await?;
    assert_mentions(&rig.stalled("second", "Conflict").await?, &["first"]);
    rig.change("second", json!({"adopt": true})).await?;
    assert_mentions(&rig.stalled("second", "Conflict").await?, &["first"]);
    rig.remove("second").await?;
    rig.settle().await?;

    let mut writes = audit.writes()?;
    writes.retain(|write| write.namespace != "davit-system" && write.code != 409);
    assert_eq!(writes, []);
    assert_eq!(tapp::uids(&rig.hub).await?, uids);
    assert!(rig.status("first").await?.is_ready());
    Ok(())
}

#[tokio::test]
async fn a_foreign_object_is_left_alone_unless_the_addon_adopts_it() -> Result<()> {
    let rig = Rig::start().await?;
    let metadata = json!({"name": "tapp-controller", "namespace": "kube-system"});
    let theirs =
        rig.hub.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})).await?;

    rig.create("tapp", tapp::spec(json!({}))).await?;
    assert_mentions(&rig.stalled("tapp", "Conflict").await?, &["ServiceAccount", "adopt"]);
    rig.remove("tapp").await?;
    assert_eq!(rig.hub.existing(&tapp::OBJECTS).await?, [tapp::ACCOUNT]);
    assert_eq!(rig.hub.get(tapp::ACCOUNT).await?, theirs);

    rig.install("tapp", tapp::spec(json!({"adopt": true}))).await?;
    let adopted = rig.hub.get(tapp::ACCOUNT).await?;
    assert_eq!(adopted["metadata"]["uid"], theirs["metadata"]["uid"]);
    assert_eq!(adopted["metadata"]["annotations"][davit_api::keys::OWNER], "davit/davit-system/tapp");
    Ok(())
}
