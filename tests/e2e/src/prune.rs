//! Pruning, where it meets API versions, discovery and admission.

use crate::support::objects::*;
use crate::support::scripted::*;
use crate::support::*;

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
    assert_eq!(changes, ["update scaler", "update event"]);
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
