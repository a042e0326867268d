//! The controller's `Cluster` gives the guarantees that the reconciler core relies on.

use std::sync::Arc;

use davit_api::{API_VERSION, keys};
use davit_engine::k8s::{FIELD_MANAGER, Object, ObjectRef, Query};
use davit_engine::ports::{self, ClusterError, Write};
use davit_testbed::{Relay, eventually};

use crate::support::*;

async fn adapter() -> Result<(Cluster, Arc<dyn ports::Cluster>)> {
    let cluster = Cluster::acquire().await?;
    let adapter = davit_controller::connect(cluster.davit().config().await?, FIELD_MANAGER)?;
    Ok((cluster, adapter))
}

fn object(api_version: &str, kind: &str, namespace: &str, name: &str, fields: Value) -> Object {
    let mut object = Object::named(&ObjectRef::new(api_version, kind, namespace, name));
    object.set(&["metadata", "labels", keys::MANAGED], "true");
    for (key, value) in fields.as_object().unwrap() {
        object.set(&[key], value.clone());
    }
    object
}

fn config_map(name: &str, value: &str) -> Object {
    object("v1", "ConfigMap", "default", name, json!({"data": {"key": value}}))
}

fn delete(stored: &Object) -> Write {
    Write::Delete { target: stored.reference(), uid: stored.uid().into() }
}

#[tokio::test]
async fn no_read_is_older_than_the_last_write() -> Result<()> {
    let (_cluster, adapter) = adapter().await?;
    let target = config_map("fresh", "").reference();
    let seen = async || -> Result<[Option<String>; 2]> {
        let found = [adapter.read_cached(&target).await?, adapter.watch(&(&target).into()).await?.pop()];
        Ok(found.map(|object| Some(object?.text("/data/key").to_owned())))
    };
    for round in 0..50 {
        assert_eq!(seen().await?, [None, None]);
        let value = round.to_string();
        adapter.write(Write::Create(config_map("fresh", "new"))).await?;
        let stored = adapter.write(Write::Apply(config_map("fresh", &value))).await?.unwrap();
        adapter.write(Write::DryRun(config_map("fresh", "unstored"))).await?;
        assert_eq!(seen().await?, [Some(value.clone()), Some(value)]);
        assert_eq!(adapter.write(delete(&stored)).await?, None);
    }
    Ok(())
}

#[tokio::test]
async fn a_recreated_object_is_never_overwritten_deleted_or_given_a_status() -> Result<()> {
    let (_cluster, adapter) = adapter().await?;
    let spec = json!({"spec": {"kubeconfigSecretRef": {"name": "none"}}});
    for wanted in [config_map("twin", "a"), object(API_VERSION, "TargetCluster", "default", "twin", spec)] {
        let first = adapter.write(Write::Create(wanted.clone())).await?.unwrap();
        adapter.write(delete(&first)).await?;
        assert_eq!(adapter.write(delete(&first)).await?, None, "absence is success");
        let second = adapter.write(Write::Create(wanted.clone())).await?.unwrap();

        let mut as_first = wanted.clone();
        as_first.set(&["metadata", "uid"], first.uid());
        let mut writes = vec![Write::Create(wanted.clone()), Write::Apply(as_first), delete(&first)];
        if wanted.kind() == "TargetCluster" {
            let status = json!({"kubernetesVersion": "v1"});
            writes.push(Write::Status { target: first.reference(), uid: first.uid().into(), status });
        }
        for write in writes {
            let outcome = adapter.write(write.clone()).await;
            assert!(matches!(outcome, Err(ClusterError::Conflict(_))), "{write:?} gave {outcome:?}");
        }
        assert_eq!(adapter.read(&(&wanted.reference()).into()).await?, [second]);
    }
    Ok(())
}

#[tokio::test]
async fn a_write_returns_the_object_until_its_last_finalizer_is_gone() -> Result<()> {
    let (_cluster, adapter) = adapter().await?;
    let mut held = config_map("held", "a");
    held.set(&["metadata", "finalizers"], json!(["example.com/keep"]));
    let stored = adapter.write(Write::Create(held)).await?.unwrap();
    assert!(adapter.write(delete(&stored)).await?.unwrap().is_terminating());
    let remove_finalizer = Write::MergePatch(stored.reference(), json!({"metadata": {"finalizers": null}}));
    assert_eq!(adapter.write(remove_finalizer).await?, None);
    assert_eq!(adapter.read_cached(&stored.reference()).await?, None);

    // The server answers a deletion of this kind with the object, although it is gone.
    let account =
        adapter.write(Write::Create(object("v1", "ServiceAccount", "default", "a", json!({})))).await?;
    assert_eq!(adapter.write(delete(&account.unwrap())).await?, None);
    Ok(())
}

#[tokio::test]
async fn bad_objects_are_invalid_and_a_secrets_values_are_not_quoted() -> Result<()> {
    let (_cluster, adapter) = adapter().await?;
    let secret = |fields| object("v1", "Secret", "default", "s", fields);
    for (bad, word) in [
        (object("v1", "ConfigMap", "default", "typo", json!({"dta": {}})), "dta"),
        (config_map("a/status", "a"), "address"),
        (object("v1", "ConfigMap", "", "nowhere", json!({})), "namespace"),
        (secret(json!({"stringData": {"pin": 73915}})), "string"),
        (secret(json!({"data": {"pin": "73915!"}})), "base64"),
        (secret(json!({"type": "kubernetes.io/tls", "stringData": {"pin": "73915"}})), "tls.crt"),
    ] {
        let outcome = adapter.write(Write::Apply(bad)).await;
        let Err(ClusterError::Invalid(message)) = outcome else { panic!("{word}: {outcome:?}") };
        assert!(message.contains(word) && !message.contains("73915"), "{message}");
    }
    Ok(())
}

#[tokio::test]
async fn odd_names_long_lists_and_deep_objects_are_each_read_for_what_they_are() -> Result<()> {
    let (cluster, adapter) = adapter().await?;
    let role = object("rbac.authorization.k8s.io/v1", "Role", "default", "a b?c#d,e=f", json!({}));
    let stored = adapter.write(Write::Create(role)).await?.unwrap();
    let anywhere = Query { namespace: String::new(), ..(&stored.reference()).into() };
    assert_eq!(adapter.read(&anywhere).await?, std::slice::from_ref(&stored));
    adapter.write(delete(&stored)).await?;

    let mut stored = Vec::new();
    for index in 0..260 {
        stored.extend(adapter.write(Write::Create(config_map(&format!("n{index}"), "a"))).await?);
    }
    let managed = Query::all("v1", "ConfigMap", "default").labelled(keys::MANAGED, "true");
    assert_eq!(adapter.read(&managed).await?.len(), stored.len());
    assert!(
        adapter.read_cached(&config_map("n99", "").reference()).await?.is_some(),
        "it is on the second page"
    );
    cluster.delete("/api/v1/namespaces/default/configmaps?labelSelector=davit.dev/managed").await?;

    let values = (0..200).fold(json!({}), |inner, _| json!({"a": inner}));
    // This client cannot read the answer either.
    let _ = cluster.apply(&addon("deep", json!({"plugin": "p", "values": values}))).await;
    cluster.apply(&addon("plain", json!({"plugin": "p"}))).await?;
    let follow = async |name| {
        adapter.watch(&(&ObjectRef::new(API_VERSION, "Addon", "davit-system", name)).into()).await
    };
    assert_eq!(follow("plain").await?.len(), 1);
    assert_mentions(&follow("deep").await.unwrap_err().to_string(), &["Addon davit-system/deep", "nested"]);
    cluster.kubectl("delete addon deep --namespace=davit-system").await?;
    Ok(())
}

#[tokio::test]
async fn a_kind_is_absent_only_where_discovery_can_tell() -> Result<()> {
    let (_cluster, adapter) = adapter().await?;
    let widget = object("example.com/v1", "Widget", "", "w", json!({}));
    assert_eq!(adapter.read_cached(&widget.reference()).await?, None);
    assert!(matches!(adapter.write(Write::Create(widget.clone())).await, Err(ClusterError::NotServed(_))));

    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let names = json!({"kind": "Widget", "plural": "widgets"});
    let spec =
        json!({"spec": {"group": "example.com", "scope": "Cluster", "names": names, "versions": [version]}});
    let crd = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "widgets.example.com", spec);
    let crd = adapter.write(Write::Create(crd)).await?.unwrap();
    let create = async || Ok(adapter.write(Write::Create(widget.clone())).await?);
    let stored = eventually("the kind to be served", create).await?.unwrap();
    let at_old_version = ObjectRef { api_version: "example.com/v1beta1".into(), ..widget.reference() };
    assert_eq!(adapter.read_cached(&at_old_version).await?.unwrap().uid(), stored.uid());

    let spec = json!({"spec": {
        "group": "dead.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
        "service": {"namespace": "default", "name": "missing"},
    }});
    adapter
        .write(Write::Create(object(
            "apiregistration.k8s.io/v1",
            "APIService",
            "",
            "v1.dead.example.com",
            spec,
        )))
        .await?;
    adapter.write(delete(&crd)).await?;
    eventually("one group to fail and the other to go", async || {
        let discovery = adapter.discover().await?;
        anyhow::ensure!(
            discovery.failing_groups.contains("dead.example.com"),
            "{:?}",
            discovery.failing_groups
        );
        anyhow::ensure!(discovery.resource("example.com/v1", "Widget").is_none(), "Widget is served");
        Ok(())
    })
    .await?;

    assert_eq!(adapter.read_cached(&widget.reference()).await?, None);
    assert_eq!(adapter.write(delete(&stored)).await?, None);
    let unknown = adapter.read(&Query::all("dead.example.com/v1", "Gauge", "")).await;
    assert_mentions(&unknown.unwrap_err().to_string(), &["dead.example.com", "APIService"]);
    adapter.write(Write::Create(config_map("unaffected", "a"))).await?;
    Ok(())
}

#[tokio::test]
async fn a_commands_world_reaches_a_target_cluster_and_is_read_only() -> Result<()> {
    let hub = Cluster::acquire().await?;
    let edge = hub.testbed().add_admin("edge").await?;
    let path = fleet::register(&hub, "default", edge.kubeconfig(), json!({})).await?;
    let registered = serde_json::from_value(hub.get(&path).await?)?;
    let (world, audit) =
        (davit_controller::inspect(hub.davit().config().await?, Arc::default())?, hub.testbed().audit(&edge));

    let target =
        world.connect(ports::ConnectTarget { cluster: Some(&registered), service_account: None }).await?;
    assert!(target.write(Write::DryRun(config_map("a", "b"))).await?.is_some());
    assert!(target.write(Write::Apply(config_map("a", "b"))).await.is_err());
    assert_eq!(target.read_cached(&config_map("a", "b").reference()).await?, None);
    assert!(audit.requests()?.iter().any(|request| request.resource == "configmaps"));
    assert_eq!(audit.writes()?, []);

    let tenant = world
        .connect(ports::ConnectTarget { cluster: None, service_account: Some(("default", "nobody")) })
        .await?;
    assert!(matches!(
        tenant.watch(&Query::all("v1", "Secret", "default")).await,
        Err(ClusterError::Refused(_))
    ));
    Ok(())
}

#[tokio::test]
async fn a_cache_that_has_lost_its_server_gives_no_answer() -> Result<()> {
    let cluster = Cluster::acquire().await?;
    let relay = Relay::start(cluster.davit()).await?;
    let adapter = davit_controller::connect(relay.user().config().await?, FIELD_MANAGER)?;
    let stored = adapter.write(Write::Create(config_map("cached", "a"))).await?.unwrap();
    assert!(adapter.read_cached(&stored.reference()).await?.is_some());

    drop(relay);
    eventually("the read to fail", async || match adapter.read_cached(&stored.reference()).await {
        Err(ClusterError::Unreachable(_)) => Ok(()),
        Ok(Some(_)) => anyhow::bail!("the cache still answers"),
        other => panic!("{other:?}"),
    })
    .await
}
