//! Davit deletes exactly the objects that it can prove it owns and that are no longer rendered.

use davit_api::keys;

use crate::support::objects::*;
use crate::support::scripted::*;
use crate::support::*;

#[tokio::test]
async fn a_render_that_fails_is_empty_or_cannot_be_applied_prunes_nothing() -> Result<()> {
    let rig = Rig::scripted().await?;
    let (kept, dropped) = (config_map("kept"), config_map("dropped"));
    rig.roll_out("a", &[&kept, &dropped]).await?;

    let audit = rig.hub.audit();
    rig.create("a", rendering(&[&kept]).with(json!({"values": {"refuseRender": "half done"}}))).await?;
    rig.reports("a", &["PluginRefused", "half done"]).await?;
    rig.create("a", rendering(&[])).await?;
    rig.reports("a", &["EmptyRender", "allowEmpty"]).await?;
    assert_eq!(changes(&audit)?, [""; 0]);

    let invalid = service("invalid").with(json!({"spec": {"ports": []}}));
    rig.create("a", trying_once(&[&kept, &invalid]).with(json!({"onUpgradeFailure": "Stay"}))).await?;
    assert!(rig.reports("a", &["ApplyFailed", "Service default/invalid"]).await?.is(Phase::Failed));
    assert_eq!(rig.hub.present(&[&kept, &dropped]).await?, ["kept", "dropped"]);

    rig.install("a", rendering(&[]).with(json!({"allowEmpty": true}))).await?;
    assert_eq!(rig.hub.present(&[&kept, &dropped]).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn what_holds_data_or_keep_annotation_is_kept_and_listed_and_can_be_adopted_again() -> Result<()> {
    let mut rig = Rig::scripted().await?;
    let (claim, volume) = claim_and_volume("data");
    let (home, claim, crd) = (namespace("home"), claim.in_namespace("home"), definition("Widget", &["v1"]));
    let precious = config_map("precious").annotated(keys::PRUNE, "false");
    let spare = definition("Gadget", &["v1"]).annotated(keys::PRUNE, "true");
    let (system, base) = (namespace("davit-system").annotated(keys::PRUNE, "true"), config_map("base"));
    let all = [&base, &home, &claim, &crd, &precious, &spare, &system];
    rig.hub.apply(&volume).await?;
    rig.roll_out("a", &[&base]).await?;
    rig.roll_out("a", &all).await?;
    let (theirs, widget) = (config_map("theirs").in_namespace("home"), custom("Widget", "widget"));
    rig.hub.apply(&theirs).await?;
    rig.hub.apply(&widget).await?;

    let audit = rig.hub.audit();
    rig.annotate("a", keys::ROLLBACK, "1").await?;
    let kept = [
        "ConfigMap default/precious",
        "CustomResourceDefinition widgets.example.com",
        "Namespace home",
        "PersistentVolumeClaim home/data",
    ];
    let status = rig.wait_for("a", "pruned", |status| status.revisions.pruned == Some(3)).await?;
    let mut listed = status.kept_objects.clone();
    listed.sort();
    assert_eq!(listed, kept);
    assert_eq!(names_in(&audit, "delete")?, ["gadgets.example.com"]);

    assert_eq!(rig.roll_out("a", &all[..5]).await?.kept_objects, [""; 0]);
    rig.assert_stays_at_rest().await?;
    rig.remove("a").await?;
    assert_eq!(names_in(&audit, "delete")?, ["gadgets.example.com", "base"]);
    assert_eq!(rig.hub.present(&[&theirs, &widget, &claim]).await?, ["theirs", "widget", "data"]);
    Ok(())
}

#[tokio::test]
async fn an_object_that_is_addressed_another_way_stays_and_one_whose_kind_is_gone_counts_as_gone()
-> Result<()> {
    let rig = Rig::scripted().await?;
    let spec = json!({"spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "none"}, "maxReplicas": 2}});
    let scaler = |version| namespaced(version, "HorizontalPodAutoscaler", "scaler").with(spec.clone());
    let (old_scaler, new_scaler) = (scaler("autoscaling/v1"), scaler("autoscaling/v2"));
    let subject = json!({"kind": "ConfigMap", "namespace": "default", "name": "any"});
    let old_event = namespaced("v1", "Event", "event").with(json!({"involvedObject": subject}));
    let new_event = namespaced("events.k8s.io/v1", "Event", "event").with(json!({"regarding": subject}));
    let (role, crd) = (cluster_role("role"), definition("Widget", &["v1"]));
    // No autoscaler runs here.
    let healthy = json!({"values": {"overrides": [{"target": reference(&old_scaler), "status": "Healthy"}]}});
    rig.hub.apply(&crd).await?;
    let before = rendering(&[&old_scaler, &old_event, &role, &custom("Widget", "widget")]);
    rig.install("a", before.with(healthy.clone())).await?;
    rig.hub.delete(&path_of(&crd)).await?;
    rig.reports("a", &["Widget default/widget"]).await?;
    rig.hub.wait_for("/apis", |groups| !groups.to_string().contains(GROUP)).await?;

    let audit = rig.hub.audit();
    let after = rendering(&[&new_scaler, &new_event, &role.in_namespace("default")]);
    assert_eq!(rig.install("a", after.with(healthy)).await?.revisions.pruned, Some(2));
    let mut changes = changes(&audit)?;
    changes.retain(|change| change != "refused widget");
    assert_eq!(changes, ["update role", "update scaler", "update event"]);
    Ok(())
}

#[tokio::test]
async fn copied_marks_prove_nothing_and_an_object_can_move_between_addons() -> Result<()> {
    let rig = Rig::scripted().await?;
    let (base, moving, replaced) = (config_map("base"), config_map("moving"), config_map("replaced"));
    rig.roll_out("a", &[&base, &moving, &replaced]).await?;
    let marks = rig.hub.live(&base).await?["metadata"].take();
    let marks = json!({"metadata": {"labels": marks["labels"], "annotations": marks["annotations"]}});
    let copy = rig.hub.apply(&config_map("copy").with(marks)).await?;

    rig.create("b", rendering(&[&moving])).await?;
    rig.reports("b", &["Conflict", "ConfigMap default/moving", "davit-system/a"]).await?;
    rig.roll_out("a", &[&base, &replaced]).await?;
    rig.ready("b").await?;

    rig.annotate("a", keys::HOLD, "true").await?;
    rig.hub.delete(&addon_path("a")).await?;
    rig.reports("a", &["Held"]).await?;
    rig.hub.delete(&path_of(&replaced)).await?;
    rig.hub.apply(&replaced).await?;
    rig.annotate("a", keys::HOLD, Value::Null).await?;
    rig.gone("a").await?;
    assert_eq!(rig.hub.present(&[&base, &moving, &replaced, &copy]).await?, ["moving", "replaced", "copy"]);
    Ok(())
}

#[tokio::test]
async fn an_object_whose_deletion_was_refused_is_remembered_through_upgrades_and_restarts() -> Result<()> {
    let mut rig = Rig::scripted().await?;
    let guarded = config_map("guarded");
    rig.roll_out("a", &[&guarded, &config_map("first")]).await?;
    let api = "admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["configmaps"]});
    let validation = json!({"expression": "oldObject.metadata.name != 'guarded'", "message": "not this one"});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]});
    let binding = cluster_scoped(api, "ValidatingAdmissionPolicyBinding", "guard")
        .with(json!({"spec": {"policyName": "guard", "validationActions": ["Deny"]}}));
    rig.hub
        .apply(&cluster_scoped(api, "ValidatingAdmissionPolicy", "guard").with(json!({"spec": policy})))
        .await?;
    rig.hub.apply(&binding).await?;
    rig.hub.wait_for_deletion_to_be(&guarded, Admission::Denied).await?;

    for name in ["second", "third"] {
        rig.create("a", rendering(&[&config_map(name)])).await?;
        rig.reports("a", &["DeleteFailed", "ConfigMap default/guarded", "not this one"]).await?;
    }
    rig.host.kill();
    rig.hub.delete(&path_of(&binding)).await?;
    rig.hub.wait_for_deletion_to_be(&guarded, Admission::Allowed).await?;
    rig.restart().await?;
    rig.ready("a").await?;
    assert_eq!(
        rig.hub
            .present(&[&guarded, &config_map("first"), &config_map("second"), &config_map("third")])
            .await?,
        ["third"]
    );
    Ok(())
}

#[tokio::test]
async fn orphans_are_untouched_and_a_later_addon_of_the_plugin_adopts_them() -> Result<()> {
    let mut rig = Rig::scripted().await?;
    let (workload, settings) = (deployment("workload", "app:1"), config_map("settings"));
    let objects = [&workload, &settings, &hook("farewell", "pre-delete")];
    rig.install("a", rendering(&objects).with(json!({"deletionPolicy": "Orphan"}))).await?;

    let audit = rig.hub.audit();
    rig.remove("a").await?;
    assert_eq!(rig.hub.live(&workload).await?["metadata"]["labels"][keys::MANAGED], Value::Null);
    assert_eq!(rig.revisions().await?.len(), 0);
    rig.roll_out("b", &objects).await?;
    assert!(
        changes(&audit)?.iter().all(|change| !change.starts_with("create") && !change.starts_with("delete"))
    );
    rig.assert_stays_at_rest().await
}
