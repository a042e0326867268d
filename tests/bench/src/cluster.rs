//! A fresh cluster, and the means to fill it, to run a host on it and to wait for the outcome.

use std::collections::HashSet;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use davit_api::API_VERSION;
use davit_testbed::{Host, Testbed, paths};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use crate::addon;

/// As many requests at once as the host makes.
pub(crate) const AT_ONCE: usize = 16;
/// Without a single change for this long, a run has hung.
const MAX_SILENCE: Duration = Duration::from_secs(180);

pub(crate) struct BenchCluster {
    pub(crate) testbed: Testbed,
    client: Client,
}

impl BenchCluster {
    pub(crate) async fn start() -> Result<Self> {
        let testbed = Testbed::start().await?;
        let cluster = Self { client: testbed.client().await?, testbed };
        cluster.apply(namespace(addon::NAMESPACE)).await?;
        Ok(cluster)
    }

    /// A cluster that has Davit's CRDs and namespace.
    pub(crate) async fn hub() -> Result<Self> {
        let cluster = Self::start().await?;
        Host::prepare(&cluster.testbed).await?;
        Ok(cluster)
    }

    /// A host with the addon's bundle, not yet running.
    pub(crate) async fn host(&self) -> Result<Host> {
        let host = Host::new(self.testbed.add_admin("davit").await?)?;
        host.add_plugin(&paths::plugin("manifests")?)?;
        addon::write_bundle(&host.plugins().join("app"))?;
        Ok(host)
    }

    pub(crate) fn api(&self, api_version: &str, kind: &str, namespace: &str) -> Api<DynamicObject> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        match namespace {
            "" => Api::all_with(self.client.clone(), &resource),
            _ => Api::namespaced_with(self.client.clone(), namespace, &resource),
        }
    }

    pub(crate) async fn apply(&self, object: Value) -> Result<()> {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let api = self.api(text("/apiVersion"), text("/kind"), text("/metadata/namespace"));
        api.patch(text("/metadata/name"), &PatchParams::apply("bench").force(), &Patch::Apply(&object))
            .await?;
        Ok(())
    }

    pub(crate) async fn apply_all(&self, objects: impl IntoIterator<Item = Value>) -> Result<()> {
        stream::iter(objects).map(|object| self.apply(object)).buffer_unordered(AT_ONCE).try_collect().await
    }

    /// Every object of a kind, now and as it changes.
    pub(crate) fn watch(
        &self,
        api_version: &str,
        kind: &str,
    ) -> impl Stream<Item = Result<DynamicObject, watcher::Error>> + use<> {
        watcher(self.api(api_version, kind, ""), watcher::Config::default())
            .default_backoff()
            .applied_objects()
    }

    pub(crate) async fn until_ready(&self, addons: usize) -> Result<()> {
        self.until_ready_at(1, addons).await
    }

    pub(crate) async fn until_ready_at(&self, generation: i64, addons: usize) -> Result<()> {
        self.until(API_VERSION, "Addon", addons, |addon| {
            let mut conditions = addon.data["status"]["conditions"].as_array().into_iter().flatten();
            addon.data["status"]["observedGeneration"].as_i64() >= Some(generation)
                && conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
        })
        .await
    }

    pub(crate) async fn until_observed(&self, deployments: usize) -> Result<()> {
        self.until_observed_at(1, deployments).await
    }

    pub(crate) async fn until_observed_at(&self, generation: i64, deployments: usize) -> Result<()> {
        self.until("apps/v1", "Deployment", deployments, |deployment| {
            let observed = deployment.data["status"]["observedGeneration"].as_i64();
            observed == deployment.metadata.generation && observed >= Some(generation)
        })
        .await
    }

    async fn until(
        &self,
        api_version: &str,
        kind: &str,
        count: usize,
        holds: impl Fn(&DynamicObject) -> bool,
    ) -> Result<()> {
        let (mut changes, mut done) = (pin!(self.watch(api_version, kind)), HashSet::new());
        while done.len() < count {
            let change = tokio::time::timeout(MAX_SILENCE, changes.next()).await.ok().flatten();
            let change = change.with_context(|| format!("stuck at {} of {count} {kind}s", done.len()))?;
            // After an error the watch restarts by itself.
            done.extend(change.ok().filter(&holds).and_then(|object| object.uid()));
        }
        Ok(())
    }
}

pub(crate) fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}
