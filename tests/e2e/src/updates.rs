//! Changes that a plain server-side apply cannot make.

use davit_api::keys;

use crate::support::objects::*;
use crate::support::scripted::*;
use crate::support::*;

#[tokio::test]
async fn a_defaulted_block_or_a_hand_edit_that_contradicts_the_render_is_cleared_in_place() -> Result<()> {
    let rig = Rig::scripted().await?;
    let container = json!({"env": [{"name": "A", "value": "1"}], "livenessProbe": {"httpGet": {"port": 80}}});
    let (workload, front) = (deployment("workload", "").with_container(container), service("front"));
    rig.roll_out("a", &[&workload, &front]).await?;
    let uids = [rig.hub.uid(&workload).await?, rig.hub.uid(&front).await?];

    let workload = workload.with(json!({"spec": {"strategy": {"type": "Recreate"}}}));
    rig.install("a", trying_once(&[&workload, &front])).await?;
    assert_eq!(rig.hub.live(&workload).await?["spec"]["strategy"], json!({"type": "Recreate"}));

    let main = "/spec/template/spec/containers/0";
    let from_pod = json!({"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
    for (object, field, value) in [
        (&front, "/spec/ports/0/port".to_owned(), json!(8443)),
        (&workload, format!("{main}/name"), json!("renamed")),
        (&workload, format!("{main}/env/0"), from_pod),
        (&workload, format!("{main}/livenessProbe"), json!({"tcpSocket": {"port": 80}})),
    ] {
        let (path, before) = (path_of(object), rig.hub.live(object).await?);
        let edit = json!([{"op": "replace", "path": field, "value": value}]);
        rig.hub.json_patch(&format!("{path}?fieldManager=kubectl-edit"), edit).await?;
        rig.hub.wait_for(&path, |live| live["spec"] == before["spec"]).await?;
    }
    assert_eq!([rig.hub.uid(&workload).await?, rig.hub.uid(&front).await?], uids);

    rig.ready("a").await?;
    let audit = rig.hub.audit();
    let twice = json!({"env": [{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]});
    rig.create("a", rendering(&[&workload.with_container(twice), &config_map("more")])).await?;
    assert_mentions(&rig.stalled("a", "InvalidObject").await?, &["default/workload", "containers/0/env"]);
    assert_eq!(changes(&audit)?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn an_object_is_replaced_only_by_policy_for_an_immutable_field_and_with_a_valid_successor() -> Result<()>
{
    let rig = Rig::scripted().await?;
    let replaceable = |object: Value| object.annotated(keys::UPDATE, "recreate");
    let selecting = |object: &Value, app: &str| {
        let labels = json!({"app": app});
        let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
        object.clone().with(json!({"spec": spec}))
    };
    let (plain, workload) = (deployment("plain", "app:1"), replaceable(deployment("workload", "app:1")));
    let front = replaceable(service("front"));
    let refused = async |name: &str, old: &Value, new: Value, words: &[&str]| -> Result<()> {
        rig.roll_out(name, &[old]).await?;
        let uid = rig.hub.uid(old).await?;
        rig.create(name, trying_once(&[&new])).await?;
        assert_mentions(&rig.rolled_back(name).await?.reason, words);
        assert_eq!(rig.hub.uid(old).await?, uid, "{name}");
        Ok(())
    };
    refused("plain", &plain, selecting(&plain, "b"), &["immutable", "davit.dev/update: recreate"]).await?;
    refused("front", &front, front.clone().with(json!({"spec": {"ports": []}})), &["spec.ports"]).await?;
    let invalid = selecting(&workload, "b").with(json!({"spec": {"replicas": -1}}));
    refused("workload", &workload, invalid, &["spec.replicas"]).await?;

    let task = |image| replaceable(job("task", image));
    let seed = |value| config_map_with("seed", json!({"key": value})).annotated(keys::UPDATE, "create-only");
    rig.roll_out("workload", &[&workload, &task("job:1"), &seed("first")]).await?;
    let audit = rig.hub.audit();
    rig.roll_out("workload", &[&selecting(&workload, "b"), &task("job:2"), &seed("second")]).await?;
    assert_eq!(names_in(&audit, "delete")?, ["workload", "task"]);
    assert_eq!(names_in(&audit, "create")?, ["workload", "task"]);
    assert_eq!(rig.hub.live(&seed("")).await?["data"]["key"], "first");

    rig.create("claim", rendering(&[&replaceable(claim_and_volume("data").0)])).await?;
    assert_mentions(&rig.stalled("claim", "InvalidObject").await?, &["never recreated"]);
    Ok(())
}

#[tokio::test]
async fn a_crd_version_that_may_hold_objects_is_dropped_by_no_upgrade_and_no_rollback() -> Result<()> {
    let rig = Rig::scripted().await?;
    let crd = |versions| definition("Widget", versions);
    let widget = custom("Widget", "widget");
    let early = widget.clone().with(json!({"apiVersion": "example.com/v1alpha1"}));
    rig.roll_out("a", &[&crd(&["v1alpha1"]), &early]).await?;
    rig.hub.edit_as("operator", &early, json!({"spec": {"theirs": true}})).await?;
    let uid = rig.hub.uid(&early).await?;
    rig.roll_out("a", &[&crd(&["v1alpha1", "v1"]), &widget]).await?;

    let audit = rig.hub.audit();
    rig.annotate("a", keys::ROLLBACK, "1").await?;
    rig.reports("a", &["StoredVersionDropped", "\"v1\"", "status.storedVersions"]).await?;
    rig.annotate("a", keys::ROLLBACK, Value::Null).await?;
    let larger = widget.clone().with(json!({"spec": {"size": 2}}));
    rig.create("a", rendering(&[&crd(&["v1"]), &larger])).await?;
    rig.reports("a", &["StoredVersionDropped", "v1alpha1"]).await?;
    assert_eq!(changes(&audit)?, [""; 0]);

    let status = format!("{}/status", path_of(&crd(&[])));
    rig.hub.merge(&status, json!({"status": {"storedVersions": ["v1"]}})).await?;
    rig.ready("a").await?;
    // The other manager's entry still names the version that is gone.
    rig.roll_out("a", &[&crd(&["v1"]), &widget]).await?;
    let live = rig.hub.live(&widget).await?;
    assert_eq!([&live["metadata"]["uid"], &live["spec"]], [&uid, &json!({"size": 1, "theirs": true})]);
    Ok(())
}
