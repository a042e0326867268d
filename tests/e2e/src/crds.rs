//! What the API server itself refuses, given the CRDs that `davit manifests` prints.

use crate::support::*;

#[tokio::test]
async fn immutable_fields_cannot_be_changed_added_or_removed() -> Result<()> {
    let cluster = Cluster::acquire().await?;
    cluster.apply(&addon("bare", json!({"plugin": "a"}))).await?;
    cluster.apply(&addon("full", json!({"plugin": "a", "clusterName": "a", "instanceName": "a"}))).await?;
    for (name, field, value) in [
        ("full", "plugin", json!("b")),
        ("full", "clusterName", json!("b")),
        ("full", "clusterName", Value::Null),
        ("bare", "clusterName", json!("b")),
        ("full", "instanceName", json!("b")),
        ("full", "instanceName", Value::Null),
        ("bare", "instanceName", json!("b")),
    ] {
        let refusal = cluster.merge(&addon_path(name), json!({"spec": {field: value}})).await.unwrap_err();
        assert_mentions(&format!("{refusal:#}"), &[&format!("{field} is immutable")]);
    }

    // Spelling out a default changes nothing.
    let spec = json!({"clusterName": "", "instanceName": "", "version": "v2"});
    cluster.merge(&addon_path("bare"), json!({"spec": spec})).await?;
    Ok(())
}

#[tokio::test]
async fn a_malformed_spec_is_refused_with_the_name_of_the_field() -> Result<()> {
    let cluster = Cluster::acquire().await?;
    for (field, value) in [
        ("plugin", json!("")),
        ("plugin", json!("../etc")),
        ("clusterName", json!("a/b")),
        ("targetNamespace", json!("Upper")),
        ("timeout", json!("5")),
        ("timeout", json!("-5s")),
        ("managementState", json!("Paused")),
        ("pluginDigest", json!("sha256:short")),
        ("retry", json!({"limit": -1})),
        ("dependsOn", json!([""])),
        ("valuesFrom", json!([{"kind": "Pod", "name": "a"}])),
        ("ignoreFields", json!([{"paths": ["spec.replicas"]}])),
    ] {
        let mut spec = json!({"plugin": "a"});
        spec[field] = value;
        let outcome = cluster.apply(&addon("bad", spec)).await;
        assert_eq!(code(&outcome), Some(422), "{field}: {outcome:?}");
        assert_mentions(&format!("{:#}", outcome.unwrap_err()), &[&format!("spec.{field}")]);
    }
    Ok(())
}

#[tokio::test]
async fn values_are_stored_as_they_are_written() -> Result<()> {
    let cluster = Cluster::acquire().await?;
    let values = json!({"nested": {"list": [1, "two", {"three": 3.5}], "on": true}, "empty": {}});
    let stored = cluster.apply(&addon("any", json!({"plugin": "a", "values": values}))).await?;
    assert_eq!(stored["spec"], json!({"plugin": "a", "values": values}));
    Ok(())
}

#[tokio::test]
async fn managers_each_own_their_sources_of_a_plugin_of_which_one_may_be_a_repository() -> Result<()> {
    let cluster = Cluster::acquire().await?;
    let plugin = |source: Value| json!({"apiVersion": "davit.dev/v1alpha1", "kind": "AddonPlugin", "metadata": {"name": "app"}, "spec": {"sources": [source]}});
    cluster.apply_as("one", &plugin(json!({"url": "oci://registry.example/app:1"}))).await?;
    cluster.apply_as("two", &plugin(json!({"url": "oci://registry.example/app:2"}))).await?;
    let stored = cluster.apply_as("three", &plugin(json!({"repository": "https://a.example"}))).await?;
    assert_eq!(stored["spec"]["sources"].as_array().map(Vec::len), Some(3));

    let sources = json!([{"repository": "https://a.example"}, {"repository": "https://b.example"}]);
    let refusal = cluster.merge(&path_of(&stored), json!({"spec": {"sources": sources}})).await.unwrap_err();
    assert_mentions(&format!("{refusal:#}"), &["only one repository"]);
    Ok(())
}
