//! A host and its cluster.

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use davit_api::{API_VERSION, Addon, Condition, Phase};
use davit_testbed::{Host, WAIT_TIMEOUT, paths};
use futures::TryStreamExt;
use kube::api::{WatchEvent, WatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use super::Cluster;
use super::status::Status;

/// An Addon in the host's namespace.
pub(crate) fn addon(name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "namespace": Host::NAMESPACE});
    json!({"apiVersion": API_VERSION, "kind": "Addon", "metadata": metadata, "spec": spec})
}

pub(crate) fn addon_path(name: &str) -> String {
    format!("/apis/{API_VERSION}/namespaces/{}/addons/{name}", Host::NAMESPACE)
}

/// The real `davit run` on a cluster of its own. A test that fails shows the host's log.
pub(crate) struct Rig {
    // Declared first, so that the host is dropped before the cluster goes to the next test.
    pub(crate) host: Host,
    pub(crate) hub: Cluster,
}

impl Rig {
    /// A running host that has the tapp-controller plugin.
    pub(crate) async fn start() -> Result<Self> {
        Self::with_plugin(Cluster::acquire().await?, &paths::plugin("tapp-controller")?).await
    }

    /// A host that leads and has loaded this plugin. The file is there before the host starts, which spares the
    /// time that a running host gives a new file to be written whole.
    pub(crate) async fn with_plugin(hub: Cluster, file: &Path) -> Result<Self> {
        let mut rig = Self { host: Host::new(hub.davit().clone())?, hub };
        rig.host.add_plugin(file)?;
        rig.host.start()?;
        rig.loaded(file).await?;
        Ok(rig)
    }

    /// A running host with no plugins.
    pub(crate) fn on(hub: Cluster) -> Result<Self> {
        let mut host = Host::new(hub.davit().clone())?;
        host.start()?;
        Ok(Self { host, hub })
    }

    /// Kills the host if it runs, and starts another, which need not wait for the Lease to expire.
    pub(crate) async fn restart(&mut self) -> Result<()> {
        self.host.kill();
        self.hub.free_lease().await?;
        self.host.start()
    }

    /// Copies a plugin in, and returns the AddonPlugin that shows it as loaded.
    pub(crate) async fn load(&self, file: PathBuf) -> Result<Value> {
        self.host.add_plugin(&file)?;
        self.loaded(&file).await
    }

    async fn loaded(&self, file: &Path) -> Result<Value> {
        let name = file.file_name().and_then(|name| name.to_str()).context("no file name")?;
        Ok(self.listed("releases", name).await?.0)
    }

    /// Waits for an AddonPlugin to name a file in `list`, and returns it and that entry.
    pub(crate) async fn listed(&self, list: &str, file: &str) -> Result<(Value, Value)> {
        let names_file =
            |entry: &&Value| entry["source"].as_str().is_some_and(|source| source.ends_with(file));
        self.host
            .eventually(&format!("{file} among the {list}"), async || {
                let plugins = self.hub.list(&format!("/apis/{API_VERSION}/addonplugins")).await?;
                let found = plugins.iter().find_map(|plugin| {
                    Some((
                        plugin.clone(),
                        plugin["status"][list].as_array()?.iter().find(names_file)?.clone(),
                    ))
                });
                found.with_context(|| format!("the AddonPlugins are {}", json!(plugins)))
            })
            .await
    }

    /// Creates an Addon, and returns it as stored.
    pub(crate) async fn create(&self, name: &str, spec: Value) -> Result<Value> {
        self.hub.apply(&addon(name, spec)).await
    }

    /// Creates an Addon, and waits until it is ready.
    pub(crate) async fn install(&self, name: &str, spec: Value) -> Result<Status> {
        self.create(name, spec).await?;
        self.ready(name).await
    }

    /// Merges into an Addon's spec, and returns the Addon as stored.
    pub(crate) async fn change(&self, name: &str, spec: Value) -> Result<Value> {
        self.hub.merge(&addon_path(name), json!({"spec": spec})).await
    }

    /// Deletes an Addon, and waits until it is gone.
    pub(crate) async fn remove(&self, name: &str) -> Result<()> {
        self.hub.delete(&addon_path(name)).await?;
        self.gone(name).await
    }

    pub(crate) async fn gone(&self, name: &str) -> Result<()> {
        self.host
            .eventually(&format!("Addon {name} to go"), async || {
                match self.hub.find(&addon_path(name)).await? {
                    Some(addon) => bail!("its status is {:#}", addon["status"]),
                    None => Ok(()),
                }
            })
            .await
    }

    pub(crate) async fn status(&self, name: &str) -> Result<Status> {
        Ok(Status::of(self.addons().get(name).await?))
    }

    /// The Addon's status, once it describes the current spec and `holds`.
    pub(crate) async fn wait_for(
        &self,
        name: &str,
        what: &str,
        holds: impl Fn(&Status) -> bool,
    ) -> Result<Status> {
        self.host
            .eventually(&format!("Addon {name} to be {what}"), async || {
                let status = self.status(name).await?;
                ensure!(status.is_current && holds(&status), "its status is {:#}", json!(*status));
                Ok(status)
            })
            .await
    }

    pub(crate) async fn ready(&self, name: &str) -> Result<Status> {
        self.wait_for(name, "Running and Ready", |status| status.is(Phase::Running) && status.is_ready())
            .await
    }

    /// Waits until the Addon is Stalled, asserts the reason, and returns the message.
    pub(crate) async fn stalled(&self, name: &str, reason: &str) -> Result<String> {
        let status = self.wait_for(name, "Stalled", |status| status.stalled().is_some()).await?;
        let Condition { reason: given, message, .. } = status.stalled().context("no longer Stalled")?;
        ensure!(
            given == reason && !status.is_ready(),
            "{name} should be Stalled for {reason}: {:#}",
            json!(*status)
        );
        Ok(message.clone())
    }

    /// Waits for an event with this reason, and returns its note.
    pub(crate) async fn event(&self, name: &str, reason: &str) -> Result<String> {
        let selector = format!("involvedObject.name={name},reason={reason}");
        let path = format!("/api/v1/namespaces/{}/events?fieldSelector={selector}", Host::NAMESPACE);
        let events = self.hub.wait_for(&path, |events| events["items"][0].is_object()).await?;
        Ok(events["items"][0]["message"].as_str().unwrap_or_default().into())
    }

    /// Every status that an Addon has had since it was `stored`, however briefly.
    pub(crate) async fn history(&self, stored: &Value) -> Result<Vec<Status>> {
        let stored: Addon = serde_json::from_value(stored.clone())?;
        let latest = self.addons().get(&stored.name_any()).await?.resource_version();
        let mut seen = stored.resource_version();
        let this_one = WatchParams::default().fields(&format!("metadata.name={}", stored.name_any()));
        let mut changes = pin!(self.addons().watch(&this_one, seen.as_deref().unwrap_or_default()).await?);
        let mut history = Vec::new();
        while seen != latest {
            let change = timeout(WAIT_TIMEOUT, changes.try_next()).await??.context("the watch ended")?;
            if let WatchEvent::Modified(addon) = change {
                seen = addon.resource_version();
                history.push(Status::of(addon));
            }
        }
        Ok(history)
    }

    /// Waits until the host has asked nothing of the hub for a second.
    pub(crate) async fn settle(&self) -> Result<()> {
        let (mut audit, mut quiet_since, mut latest) = (self.hub.audit(), Instant::now(), Vec::new());
        self.host
            .eventually("the host to come to rest", async || {
                let requests = audit.take_requests()?;
                if !requests.is_empty() {
                    (quiet_since, latest) = (Instant::now(), requests);
                }
                ensure!(quiet_since.elapsed() >= Duration::from_secs(1), "its latest requests: {latest:#?}");
                Ok(())
            })
            .await
    }

    /// The Secrets that hold revisions.
    pub(crate) async fn revisions(&self) -> Result<Vec<Value>> {
        self.hub.list(&format!("/api/v1/secrets?labelSelector={}", davit_api::keys::REVISION_OF)).await
    }

    fn addons(&self) -> Api<Addon> {
        Api::namespaced(self.hub.0.clone(), Host::NAMESPACE)
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        // The test runner shows this only for a test that failed.
        println!("The host's log ends:\n{}", self.host.log(60));
    }
}
