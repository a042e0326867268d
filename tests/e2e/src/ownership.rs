//! Davit touches only what it owns.

use crate::support::*;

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
