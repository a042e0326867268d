//! An operator points at the wrong cluster, or deletes things in an unusual way or order.

use anyhow::ensure;
use davit_api::keys;
use davit_testbed::{Host, eventually};

use crate::support::objects::*;
use crate::support::scripted::*;
use crate::support::*;

/// Installs two revisions on a remote cluster, and points its kubeconfig at the hub until the Addon reports
/// `problem` there. Once it points back, the first cluster must be as it was, and its history must stand.
async fn survives_a_visit_to(hub: Cluster, edge: Cluster, problem: &str) -> Result<()> {
    let rig = Rig::scripted_on(hub).await?;
    let point_at = async |cluster: &Cluster| {
        fleet::register(&rig.hub, Host::NAMESPACE, cluster.davit().kubeconfig(), json!({})).await
    };
    let settings = config_map_with("settings", json!({"version": "$(version)"}));
    let setup = hook("setup", "pre-install").annotated(keys::HOOK_CLEANUP, "true");
    point_at(&edge).await?;
    rig.install("a", trying_once(&[&settings, &setup]).with(json!({"clusterName": "edge"}))).await?;
    rig.change("a", json!({"version": "v2"})).await?;
    let before = rig.ready("a").await?;
    rig.settle().await?;
    // From now on the hook cannot succeed here either.
    edge.testbed().break_image("hook:1");

    let audit = edge.audit();
    point_at(&rig.hub).await?;
    rig.reports("a", &[problem]).await?;
    point_at(&edge).await?;
    eventually("the Addon to be back", async || {
        let status = rig.status("a").await?;
        let is_back = status.cluster_uid == before.cluster_uid && status.is_ready();
        ensure!(is_back || !changes(&audit)?.is_empty(), "{status:?}");
        Ok(())
    })
    .await?;
    rig.settle().await?;
    assert_eq!(changes(&audit)?, [""; 0]);
    let after = rig.ready("a").await?;
    assert_eq!((after.revisions.applied, after.revisions.healthy), (Some(2), Some(2)));

    rig.annotate("a", keys::ROLLBACK, "1").await?;
    rig.rolled_back("a").await?;
    assert_eq!(edge.live(&settings).await?["data"]["version"], "v1");
    Ok(())
}

#[tokio::test]
async fn a_wrong_kubeconfig_on_whose_cluster_the_install_hook_waits_leaves_no_trace() -> Result<()> {
    let [hub, edge] = Cluster::acquire_several().await?;
    hub.testbed().break_image("hook:1");
    survives_a_visit_to(hub, edge, "Job default/setup").await
}

#[tokio::test]
async fn a_wrong_kubeconfig_on_whose_cluster_the_install_hook_fails_leaves_no_trace() -> Result<()> {
    let [hub, edge] = Cluster::acquire_several().await?;
    let limit = json!({"spec": {"hard": {"count/jobs.batch": "0"}}});
    let quota = namespaced("v1", "ResourceQuota", "no-jobs").with(limit);
    hub.apply(&quota).await?;
    hub.wait_for(&path_of(&quota), |quota| quota["status"]["used"].is_object()).await?;
    survives_a_visit_to(hub, edge, "exceeded quota").await
}

#[tokio::test]
async fn a_wrong_kubeconfig_on_whose_cluster_there_is_a_conflict_leaves_no_trace() -> Result<()> {
    let [hub, edge] = Cluster::acquire_several().await?;
    hub.apply(&config_map("settings")).await?;
    survives_a_visit_to(hub, edge, "Conflict").await
}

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

#[tokio::test]
async fn an_addon_whose_namespace_was_deleted_first_goes_without_its_hook_and_creates_nothing() -> Result<()>
{
    let mut rig = Rig::scripted().await?;
    let objects = [config_map("settings"), hook("backup", "pre-delete")].map(|it| it.in_namespace("home"));
    let (role, home) = (cluster_role("role"), namespace("home"));
    let spec = rendering(&[&objects[0], &objects[1], &role]).with(json!({"targetNamespace": "home"}));
    rig.install("a", spec).await?;
    // A running host would repair the namespace.
    rig.host.kill();
    rig.hub.kubectl("delete namespace home --timeout=2m").await?;
    rig.hub.delete(&addon_path("a")).await?;

    let audit = rig.hub.audit();
    rig.restart().await?;
    eventually("the Addon to go", async || {
        ensure!(rig.hub.find(&addon_path("a")).await?.is_none() || !names_in(&audit, "create")?.is_empty());
        Ok(())
    })
    .await?;
    assert_eq!(names_in(&audit, "create")?, [""; 0]);
    assert_eq!(rig.hub.present(&[&role, &home]).await?, [""; 0]);
    assert_mentions(&rig.event("a", "HookSkipped").await?, &["pre-delete", "Job home/backup"]);
    Ok(())
}

#[tokio::test]
async fn an_adopter_goes_on_when_the_owning_addon_is_deleted_and_leaves_its_marks() -> Result<()> {
    let rig = Rig::scripted().await?;
    let settings = config_map("settings");
    rig.roll_out("owner", &[&settings]).await?;
    rig.change("owner", json!({"managementState": "Unmanaged"})).await?;
    rig.reports("owner", &["Unmanaged"]).await?;
    rig.create("adopter", rendering(&[&settings]).with(json!({"adopt": true}))).await?;
    rig.stalled("adopter", "Conflict").await?;
    rig.settle().await?;

    let uid = rig.hub.uid(&settings).await?;
    rig.remove("owner").await?;
    rig.ready("adopter").await?;
    assert_eq!(rig.hub.uid(&settings).await?, uid);
    Ok(())
}
