//! What is applied first, what waits for what, and the order of deletion.

use crate::support::objects::*;
use crate::support::scripted::*;
use crate::support::*;

#[tokio::test]
async fn objects_are_applied_in_dependency_order_and_deleted_in_reverse_as_finalizers_allow() -> Result<()> {
    let rig = Rig::scripted().await?;
    let finalizer = json!({"metadata": {"finalizers": ["example.com/tidy"]}});
    let (webhook, crd, home) = (dead_webhook("home"), definition("Widget", &["v1"]), namespace("home"));
    let widget = custom("Widget", "widget").in_namespace("home");
    let operator = deployment("operator", "app:1").in_namespace("home");
    let (settings, role) = (config_map("settings").in_namespace("home"), cluster_role("role"));

    let audit = rig.hub.audit();
    rig.roll_out("a", &[&webhook, &widget, &operator, &settings, &role, &crd, &home, &home]).await?;
    let in_order = ["home", "widgets.example.com", "role", "settings", "operator", "widget", "home"];
    assert_eq!(changes(&audit)?, in_order.map(|name| format!("create {name}")));

    rig.hub.edit_as("operator", &widget, finalizer).await?;
    rig.hub.wait_for_deletion_to_be(&settings, Admission::Denied).await?;
    rig.hub.delete(&addon_path("a")).await?;
    rig.reports("a", &["Widget home/widget", "example.com/tidy"]).await?;
    rig.settle().await?;
    assert_eq!(rig.hub.present(&[&webhook, &operator, &role]).await?, ["operator", "role"]);
    assert_eq!(rig.hub.live(&widget).await?["metadata"]["finalizers"], json!(["example.com/tidy"]));

    rig.hub.edit_as("operator", &widget, json!({"metadata": {"finalizers": null}})).await?;
    rig.gone("a").await?;
    assert_eq!(names_in(&audit, "delete")?, ["home", "widget", "operator", "settings", "role"]);
    assert_eq!(rig.hub.present(&[&home, &crd]).await?, ["home", "widgets.example.com"]);
    Ok(())
}

#[tokio::test]
async fn an_unknown_kind_waits_for_its_provider() -> Result<()> {
    let rig = Rig::scripted().await?;
    // An operator that registers its CRD by itself may first want to see its webhook.
    let (provider, gadget, webhook) =
        (deployment("provider", "app:1"), custom("Gadget", "gadget"), dead_webhook("elsewhere"));
    rig.create("provided", trying_once(&[&gadget, &provider, &webhook])).await?;

    rig.reports("provided", &["Gadget default/gadget", "does not serve"]).await?;
    assert_eq!(rig.hub.present(&[&provider, &webhook]).await?, ["provider", "elsewhere"]);

    rig.hub.apply(&definition("Gadget", &["v1"])).await?;
    rig.ready("provided").await?;
    assert_eq!(rig.hub.present(&[&gadget]).await?, ["gadget"]);
    Ok(())
}

#[tokio::test]
async fn an_addons_dead_webhook_blocks_neither_the_upgrade_that_fixes_it_nor_the_one_that_drops_it()
-> Result<()> {
    let rig = Rig::scripted().await?;
    let settings = |value| config_map_with("settings", json!({"key": value})).in_namespace("guarded");
    let (home, webhook, backend) =
        (namespace("guarded"), dead_webhook("guarded"), deployment("backend", "app:1"));
    let mut lenient = webhook.clone();
    lenient["webhooks"][0]["failurePolicy"] = json!("Ignore");

    for (value, last) in [("mended", &lenient), ("dropped", &service("instead"))] {
        rig.roll_out("a", &[&home, &settings("blocked"), &backend, &webhook]).await?;
        rig.hub.wait_for_deletion_to_be(&settings(""), Admission::Denied).await?;
        rig.roll_out("a", &[&home, &settings(value), &backend, last]).await?;
        assert_eq!(rig.hub.live(&settings("")).await?["data"]["key"], value);
    }
    assert_eq!(rig.hub.present(&[&webhook]).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_dead_aggregated_api_stops_no_other_addon_and_not_its_own_removal() -> Result<()> {
    let mut rig = Rig::scripted().await?;
    let spec = json!({
        "group": "dead.example.com",
        "version": "v1",
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
        "insecureSkipTLSVerify": true,
        "service": missing_service(),
    });
    let api = cluster_scoped("apiregistration.k8s.io/v1", "APIService", "v1.dead.example.com")
        .with(json!({"spec": spec}));
    rig.create("dead", rendering(&[&api])).await?;
    rig.reports("dead", &["APIService v1.dead.example.com", "ServiceNotFound"]).await?;

    // A restarted host has no earlier, complete discovery result to fall back on.
    rig.restart().await?;
    rig.roll_out("other", &[&definition("Sprocket", &["v1"]), &custom("Sprocket", "sprocket")]).await?;
    rig.remove("other").await?;
    rig.remove("dead").await?;
    assert_eq!(rig.hub.present(&[&api, &custom("Sprocket", "sprocket")]).await?, [""; 0]);
    Ok(())
}
