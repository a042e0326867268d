//! AddonSets, on a hub and two other API servers.

mod commands;
mod isolation;
mod own_inputs;
mod rollouts;
mod ui;

use std::fs;

use anyhow::{Context, ensure};
use davit_api::{API_VERSION, AddonSetStatus, Condition};
use davit_testbed::{Host, paths};

use crate::support::fleet::{self, config_map_path, reachability, register_as};
use crate::support::objects::{ObjectExt, config_map_with};
use crate::support::*;

const NAMES: [&str; 3] = ["a", "b", "c"];

/// A host with the guest `scripted`, and the clusters [`NAMES`]. The last of them is the hub itself.
struct Fleet {
    rig: Rig,
    edges: [Cluster; 2],
}

impl Fleet {
    /// With no cluster registered.
    async fn acquire(flags: &[&str]) -> Result<Self> {
        let [hub, edges @ ..] = Cluster::acquire_several::<3>().await?;
        Ok(Self { rig: fleet::rig(hub, flags).await?, edges })
    }

    async fn start() -> Result<Self> {
        let fleet = Self::acquire(&[]).await?;
        for (name, cluster) in NAMES.iter().zip(fleet.clusters()) {
            fleet.rig.register(name, cluster.davit().kubeconfig()).await?;
        }
        Ok(fleet)
    }

    fn clusters(&self) -> [&Cluster; 3] {
        [&self.edges[0], &self.edges[1], &self.rig.hub]
    }

    /// What the ConfigMap of [`values_with_note`] says on each cluster; `-` where there is none.
    async fn notes(&self, set: &str) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        for cluster in self.clusters() {
            let found = cluster.find(&config_map_path(set)).await?.unwrap_or_default();
            notes.push(found["data"]["note"].as_str().unwrap_or("-").into());
        }
        Ok(notes)
    }
}

/// A set of every cluster that [`Rig::register`] labels.
pub(crate) fn set(name: &str, template: Value) -> Value {
    let selector = json!({"matchExpressions": [{"key": "env", "operator": "NotIn", "values": ["retired"]}]});
    let spec = json!({"clusterSelector": selector, "template": {"spec": template}});
    addon(name, spec).with(json!({"kind": "AddonSet"}))
}

fn set_path(name: &str) -> String {
    path_of(&set(name, Value::Null))
}

fn cluster_path(name: &str) -> String {
    format!("/apis/{API_VERSION}/namespaces/{}/targetclusters/{name}", Host::NAMESPACE)
}

/// Values that render one ConfigMap, named after the set.
fn values_with_note(note: &str) -> Value {
    json!({"objects": [config_map_with("$(instance)", json!({"note": note}))]})
}

fn scripted(values: Value) -> Value {
    json!({"plugin": "scripted", "values": values})
}

/// The guest `scripted` as another release.
fn release(version: &str) -> Result<Vec<u8>> {
    let (mut bytes, mark) = (fs::read(paths::guest("scripted")?)?, b"release=1.0.0");
    let at = bytes.windows(mark.len()).position(|window| window == mark).context("no release")?;
    bytes[at..at + mark.len()].copy_from_slice(format!("release={version}").as_bytes());
    Ok(bytes)
}

fn holds(status: &AddonSetStatus, kind: &str) -> bool {
    status.condition(kind).is_some_and(Condition::is_true)
}

impl Rig {
    /// Creates or updates a TargetCluster, and waits until it is reachable.
    async fn register(&self, name: &str, kubeconfig: &str) -> Result<()> {
        let metadata = json!({"name": name, "namespace": Host::NAMESPACE});
        let target = register_as(&self.hub, metadata, kubeconfig, json!({})).await?;
        reachability(&self.hub, &target, "Connected").await.map(drop)
    }

    async fn label(&self, cluster: &str, labels: Value) -> Result<()> {
        self.hub.merge(&cluster_path(cluster), json!({"metadata": {"labels": labels}})).await.map(drop)
    }

    async fn change_set(&self, name: &str, spec: Value) -> Result<()> {
        self.hub.merge(&set_path(name), json!({"spec": spec})).await.map(drop)
    }

    /// The set's status, once it describes the current spec and `holds`.
    async fn wait_for_set(
        &self,
        name: &str,
        what: &str,
        holds: impl Fn(&AddonSetStatus) -> bool,
    ) -> Result<AddonSetStatus> {
        self.host
            .eventually(&format!("AddonSet {name} to be {what}"), async || {
                let set = self.hub.get(&set_path(name)).await?;
                let status: AddonSetStatus = serde_json::from_value(set["status"].clone())?;
                let is_current = status.observed_generation == set["metadata"]["generation"].as_i64();
                ensure!(is_current && holds(&status), "its status is {:#}", set["status"]);
                Ok(status)
            })
            .await
    }

    pub(crate) async fn set_ready(&self, name: &str, clusters: u32) -> Result<AddonSetStatus> {
        let is_ready =
            |status: &AddonSetStatus| holds(status, Condition::READY) && status.ready_clusters == clusters;
        self.wait_for_set(name, &format!("Ready on {clusters} clusters"), is_ready).await
    }

    async fn set_reports(&self, name: &str, reason: &str) -> Result<AddonSetStatus> {
        self.wait_for_set(name, reason, |status| status.reason.starts_with(reason)).await
    }

    pub(crate) async fn remove_set(&self, name: &str) -> Result<()> {
        self.hub
            .kubectl(&format!("delete addonset {name} -n {} --timeout=2m", Host::NAMESPACE))
            .await
            .map(drop)
    }
}
