//! What the reconciler core assumes of the API server, where no document promises it.

use crate::support::*;

fn settings(metadata: Value, data: Value) -> Value {
    let mut object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
    object["metadata"]["name"] = json!("settings");
    object["metadata"]["namespace"] = json!("default");
    object
}

fn deployment() -> Value {
    let labels = json!({"app": "web"});
    let container = json!({"name": "web", "image": "web:1", "env": [{"name": "KEPT", "value": "1"}]});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web", "namespace": "default", "annotations": {"note": "rendered"}},
        "spec": {
            "replicas": 0,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        },
    })
}

/// The `fieldsV1` of Davit's entry for this operation; null if it has none.
fn owned(object: &Value, operation: &str) -> Value {
    let mut entries = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    let entry = entries.find(|entry| entry["manager"] == "davit" && entry["operation"] == operation);
    entry.map_or(Value::Null, |entry| entry["fieldsV1"].clone())
}

fn unite(fields: &mut Value, others: &Value) {
    for (key, below) in others.as_object().into_iter().flatten() {
        unite(fields.as_object_mut().unwrap().entry(key).or_insert(json!({})), below);
    }
}

#[tokio::test]
async fn an_apply_with_resource_version_one_creates_but_never_changes() -> Result<()> {
    let cluster = Cluster::acquire().await?;
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "web"}});
    let custom = addon("web", json!({"plugin": "web"}));
    for mut object in [settings(json!({}), json!({"a": "1"})), deployment(), role, custom] {
        object["metadata"]["resourceVersion"] = json!("1");
        object["metadata"]["labels"] = json!({"by": "first"});
        let created = cluster.apply_as("davit", &object).await?;
        assert!(owned(&created, "Apply").is_object() && owned(&created, "Update").is_null(), "{created}");

        object["metadata"]["labels"] = json!({"by": "second"});
        assert_eq!(code(&cluster.apply_as("davit", &object).await), Some(409), "{object}");
        assert_eq!(cluster.get(&path_of(&object)).await?["metadata"]["labels"]["by"], "first");
    }
    Ok(())
}

#[tokio::test]
async fn a_uid_keeps_an_apply_and_a_delete_from_a_recreated_object() -> Result<()> {
    let cluster = Cluster::acquire().await?;
    let first = cluster.apply(&settings(json!({}), json!({"by": "first"}))).await?;
    let (path, uid) = (path_of(&first), &first["metadata"]["uid"]);
    let guarded = settings(json!({"uid": uid}), json!({"by": "davit"}));
    assert_eq!(cluster.apply_as("davit", &guarded).await?["data"]["by"], "davit");

    cluster.delete(&path).await?;
    assert_eq!(code(&cluster.apply_as("davit", &guarded).await), Some(409));
    assert_eq!(cluster.find(&path).await?, None);

    let namesake = cluster.apply(&settings(json!({}), json!({"by": "second"}))).await?;
    assert_eq!(code(&cluster.apply_as("davit", &guarded).await), Some(422));
    let options = json!({"preconditions": {"uid": uid}});
    assert_eq!(code(&cluster.send("DELETE", &path, "application/json", &options).await), Some(409));
    assert_eq!(cluster.get(&path).await?, namesake);
    Ok(())
}

#[tokio::test]
async fn what_a_patch_added_survives_an_apply_until_its_owner_is_folded_in() -> Result<()> {
    const ENV: &str = "/spec/template/spec/containers/0/env";
    let variables = |object: &Value| object.pointer(ENV).and_then(Value::as_array).map(Vec::len);
    let cluster = Cluster::acquire().await?;
    let path = format!("{}?fieldManager=davit", path_of(&deployment()));
    cluster.apply_as("davit", &deployment()).await?;
    let append =
        json!([{"op": "add", "path": format!("{ENV}/-"), "value": {"name": "PATCHED", "value": "1"}}]);
    cluster.json_patch(&path, append).await?;
    let live = cluster.apply_as("davit", &deployment()).await?;
    assert_eq!(variables(&live), Some(2));

    let mut fields = owned(&live, "Apply");
    unite(&mut fields, &owned(&live, "Update"));
    let entry = json!({
        "manager": "davit", "operation": "Apply", "apiVersion": "apps/v1", "fieldsType": "FieldsV1", "fieldsV1": fields,
    });
    cluster
        .json_patch(&path, json!([{"op": "replace", "path": "/metadata/managedFields", "value": [entry]}]))
        .await?;
    let live = cluster.apply_as("davit", &deployment()).await?;
    assert_eq!((variables(&live), owned(&live, "Update")), (Some(1), Value::Null));
    Ok(())
}

#[tokio::test]
async fn a_resource_version_or_a_marker_keeps_a_patch_from_being_replayed() -> Result<()> {
    let cluster = Cluster::acquire().await?;
    let stored = cluster.apply(&settings(json!({"annotations": {"step": "0"}}), json!({"a": "0"}))).await?;
    let path = path_of(&stored);
    let by_version = json!([
        {"op": "replace", "path": "/metadata/resourceVersion", "value": stored["metadata"]["resourceVersion"]},
        {"op": "replace", "path": "/data/a", "value": "1"},
    ]);
    let by_marker = json!([
        {"op": "test", "path": "/metadata/annotations/step", "value": "0"},
        {"op": "replace", "path": "/metadata/annotations/step", "value": "1"},
    ]);
    for (patch, refusal) in [(by_version, 409), (by_marker, 422)] {
        cluster.json_patch(&path, patch.clone()).await?;
        assert_eq!(code(&cluster.json_patch(&path, patch).await), Some(refusal));
    }
    Ok(())
}

#[tokio::test]
async fn the_applied_fields_shrink_on_drift_and_on_nothing_else() -> Result<()> {
    let cluster = Cluster::acquire().await?;
    let path = path_of(&deployment());
    let applied = owned(&cluster.apply_as("davit", &deployment()).await?, "Apply");
    for (subresource, patch, is_drift) in [
        ("", json!({"metadata": {"annotations": {"foreign": "1"}}}), false),
        ("/status", json!({"status": {"collisionCount": 1}}), false),
        ("", json!({"metadata": {"annotations": {"note": "edited"}}}), true),
        ("", json!({"metadata": {"annotations": {"note": null}}}), true),
        ("/scale", json!({"spec": {"replicas": 1}}), true),
    ] {
        cluster.merge(&format!("{path}{subresource}"), patch.clone()).await?;
        assert_eq!(owned(&cluster.get(&path).await?, "Apply") != applied, is_drift, "{patch}");
        assert_eq!(owned(&cluster.apply_as("davit", &deployment()).await?, "Apply"), applied, "{patch}");
    }
    Ok(())
}
