//! Deleting with `--cascade=orphan`, which the garbage collector carries out.

use davit_api::keys;
use davit_testbed::Host;

use crate::support::objects::*;
use crate::support::scripted::*;
use crate::support::*;

/// Deletes one of Davit's resources with `--cascade=orphan`, and waits until it is gone. The finalizer `orphan`
/// comes and goes before the host can read it, as it does when the garbage collector is quick.
async fn delete_orphaning(rig: &Rig, kind: &str, name: &str, own_finalizer: &str) -> Result<()> {
    let (resource, scope) = (format!("{kind}/{name}"), format!("--namespace={}", Host::NAMESPACE));
    let patch = json!({"metadata": {"finalizers": [own_finalizer]}});
    rig.settle().await?;
    rig.host.freeze()?;
    rig.hub.kubectl(&format!("delete {resource} {scope} --cascade=orphan --wait=false")).await?;
    rig.hub.kubectl(&format!("patch {resource} {scope} --type=merge --patch={patch}")).await?;
    rig.host.thaw()?;
    rig.hub.kubectl(&format!("wait {resource} {scope} --for=delete --timeout=2m")).await.map(drop)
}

#[tokio::test]
async fn an_addon_that_is_deleted_with_cascade_orphan_leaves_its_objects() -> Result<()> {
    let rig = Rig::scripted().await?;
    let settings = config_map("settings");
    rig.roll_out("a", &[&settings, &hook("farewell", "pre-delete")]).await?;
    let audit = rig.hub.audit();
    delete_orphaning(&rig, "addon", "a", keys::FINALIZER).await?;
    assert_eq!([names_in(&audit, "create")?, names_in(&audit, "delete")?].concat(), [""; 0]);
    assert_eq!(rig.hub.present(&[&settings]).await?, ["settings"]);
    Ok(())
}

#[tokio::test]
async fn a_set_that_is_deleted_with_cascade_orphan_leaves_its_addons_running() -> Result<()> {
    let mut rig = Rig::scripted().await?;
    fleet::register(&rig.hub, Host::NAMESPACE, rig.hub.davit().kubeconfig(), json!({})).await?;
    let values = json!({"values.yaml": json!({"objects": [config_map("settings")]}).to_string()});
    rig.hub.apply(&secret("values", values).in_namespace(Host::NAMESPACE)).await?;
    let template = json!({"plugin": "scripted", "valuesFrom": [{"kind": "Secret", "name": "values"}]});
    let set = crate::addon_sets::set("dns", template).with(json!({"spec": {"removalPolicy": "Uninstall"}}));
    rig.hub.apply(&set).await?;
    rig.set_ready("dns", 1).await?;

    let audit = rig.hub.audit();
    delete_orphaning(&rig, "addonset", "dns", keys::SET_FINALIZER).await?;
    assert_eq!(changes(&audit)?, [""; 0]);
    // A new host must find the snapshot of the values.
    rig.assert_stays_at_rest().await?;
    rig.ready("dns-edge").await?;
    fleet::provoke_repair(&rig.hub, "settings").await
}
