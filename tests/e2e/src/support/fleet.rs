//! Hosts with flags of a test's choosing, TargetClusters, and Addons of the `scripted` guest.

use anyhow::{Context, Result, ensure};
use davit_api::API_VERSION;
use davit_testbed::{Host, User, paths};
use serde_json::{Value, json};

use super::{Cluster, Rig, path_of};

/// A running host that has the `scripted` guest. It may be a standby.
pub(crate) fn host(user: &User, flags: &[&str]) -> Result<Host> {
    let mut host = Host::new(user.clone())?;
    host.add_plugin(&paths::guest("scripted")?)?;
    host.start_with_endpoints(flags)?;
    Ok(host)
}

/// Such a host, once it leads.
pub(crate) async fn rig(hub: Cluster, flags: &[&str]) -> Result<Rig> {
    let rig = Rig { host: host(hub.davit(), flags)?, hub };
    logged(&rig.host, "leading").await?;
    Ok(rig)
}

/// Waits for a line of the log that holds `text`, and returns it.
pub(crate) async fn logged(host: &Host, text: &str) -> Result<String> {
    host.eventually(&format!("the host to log {text:?}"), async || {
        let log = host.log(usize::MAX);
        log.lines().find(|line| line.contains(text)).map(str::to_owned).context(log.clone())
    })
    .await
}

/// Waits until the host's series that start with `prefix` are exactly these, which are given without it.
pub(crate) async fn exports(host: &Host, prefix: &str, expected: &[&str]) -> Result<()> {
    host.eventually(&format!("the series {prefix} to be {expected:?}"), async || {
        let metrics = host.get("/metrics").await?;
        let found: Vec<_> = metrics.lines().filter_map(|line| line.strip_prefix(prefix)).collect();
        ensure!(found == expected, "they are {found:?}");
        Ok(())
    })
    .await
}

/// The spec of an Addon that is one ConfigMap of its own name, at [`config_map_path`].
pub(crate) fn one_config_map(cluster: &str) -> Value {
    let metadata = json!({"name": "$(instance)"});
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"a": "b"}});
    json!({"plugin": "scripted", "clusterName": cluster, "targetNamespace": "default", "values": {"objects": [object]}})
}

pub(crate) fn config_map_path(name: &str) -> String {
    format!("/api/v1/namespaces/default/configmaps/{name}")
}

/// Deletes the ConfigMap of such an Addon, and waits until a host has put it back.
pub(crate) async fn provoke_repair(cluster: &Cluster, name: &str) -> Result<()> {
    cluster.delete(&config_map_path(name)).await?;
    cluster.wait_for(&config_map_path(name), |_| true).await.map(drop)
}

/// Creates or updates the TargetCluster `edge` and its Secret, and returns its path.
pub(crate) async fn register(
    hub: &Cluster,
    namespace: &str,
    kubeconfig: &str,
    spec: Value,
) -> Result<String> {
    register_as(hub, json!({"name": "edge", "namespace": namespace}), kubeconfig, spec).await
}

/// [`register`], with this metadata for both objects.
pub(crate) async fn register_as(
    hub: &Cluster,
    metadata: Value,
    kubeconfig: &str,
    mut spec: Value,
) -> Result<String> {
    let data = json!({"value": kubeconfig});
    hub.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}))
        .await?;
    spec["kubeconfigSecretRef"] = json!({"name": metadata["name"]});
    let target =
        json!({"apiVersion": API_VERSION, "kind": "TargetCluster", "metadata": metadata, "spec": spec});
    hub.apply(&target).await?;
    Ok(path_of(&target))
}

/// The status of a TargetCluster, once its Reachable condition has this reason.
pub(crate) async fn reachability(hub: &Cluster, target: &str, reason: &str) -> Result<Value> {
    let holds = |target: &Value| {
        target["status"]["observedGeneration"] == target["metadata"]["generation"]
            && target["status"]["conditions"][0]["reason"] == reason
    };
    Ok(hub.wait_for(target, holds).await?["status"].take())
}
