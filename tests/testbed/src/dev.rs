//! What `make dev` and `make demo` run on: a hub with a host, and optionally a fleet.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::process::{Process, while_running};
use crate::{Host, Testbed, paths};

const ADDON: &str = "\
apiVersion: davit.dev/v1alpha1
kind: Addon
metadata: {name: tapp, namespace: davit-system}
spec: {plugin: tapp-controller, version: v1.1.0}
";

/// It spells out the defaults that [`DevEnvironment::BREAKING_PATCH`] changes, so that applying it undoes that.
const SET: &str = "\
apiVersion: davit.dev/v1alpha1
kind: AddonSet
metadata: {name: workloads, namespace: davit-system}
spec:
  clusterSelector: {matchLabels: {env: dev}}
  template:
    spec:
      plugin: tapp-controller
      version: v1.1.0
      timeout: 5m
      values: {registry: tkestack}
  rollout:
    orderBy: ring
";
const SOAK: &str = "    soak: 20s\n";

/// A hub, a running host and the clusters that it serves. All of it stops when this is dropped.
pub struct DevEnvironment {
    page: Option<Page>,
    /// The host.
    pub host: Host,
    /// The hub. The kubeconfig file of its [`Testbed::admin`] has the host's namespace as its default, and a
    /// context for each of the other clusters.
    pub hub: Testbed,
    /// The TargetClusters `edge-1`, `edge-2` and so on, with their names. Each has the label `env: dev`, and its
    /// number in the label `ring`.
    pub clusters: Vec<(String, Testbed)>,
}

impl DevEnvironment {
    /// The name of the AddonSet.
    pub const SET_NAME: &str = "workloads";
    /// A merge patch that gives the set an image which cannot be pulled.
    pub const BREAKING_PATCH: &str =
        r#"{"spec":{"template":{"spec":{"timeout":"15s","values":{"registry":"broken"}}}}}"#;

    /// Returns once the host has loaded tapp-controller, which must be among the `plugins`. With any `clusters`,
    /// it also waits until a set is Ready on all of them, and starts `davit ui`.
    pub async fn start(clusters: usize, plugins: &[PathBuf]) -> Result<Self> {
        let hub = Testbed::start().await?;
        Host::prepare(&hub).await?;
        let mut host = Host::new(hub.add_admin("davit").await?)?;
        for plugin in plugins {
            host.add_plugin(plugin)?;
        }
        host.start()?;

        let mut dev = Self { page: None, host, hub, clusters: Vec::new() };
        for number in 1..=clusters {
            dev.add_cluster(number).await?;
        }
        dev.write_kubeconfig()?;
        fs::write(dev.addon_file(), ADDON)?;
        dev.wait_for_plugin().await?;
        if clusters > 0 {
            dev.install_set().await?;
            dev.page = Some(Page::start(&dev.hub).await?);
        }
        Ok(dev)
    }

    /// Where `davit ui` serves, such as `http://127.0.0.1:8642`. There is no page without a fleet.
    pub fn page_url(&self) -> Option<&str> {
        self.page.as_ref().map(|page| page.url.as_str())
    }

    /// A manifest of an Addon for the hub itself, which has not been applied.
    pub fn addon_file(&self) -> PathBuf {
        self.hub.folder().join("tapp.yaml")
    }

    /// The set's manifest, if there is a fleet.
    pub fn set_file(&self) -> PathBuf {
        self.hub.folder().join("set.yaml")
    }

    async fn add_cluster(&mut self, number: usize) -> Result<()> {
        let (name, cluster) = (format!("edge-{number}"), Testbed::start().await?);
        let labels = json!({"env": "dev", "ring": number.to_string()});
        let metadata = json!({"name": name, "namespace": Host::NAMESPACE, "labels": labels});
        let data = json!({"value": cluster.add_admin("davit").await?.kubeconfig()});
        let spec = json!({"kubeconfigSecretRef": {"name": name}});
        let items = json!([
            {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data},
            {"apiVersion": "davit.dev/v1alpha1", "kind": "TargetCluster", "metadata": metadata, "spec": spec},
        ]);
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        self.apply(&self.hub.folder().join(format!("{name}.json")), &list.to_string()).await?;
        self.clusters.push((name, cluster));
        Ok(())
    }

    fn write_kubeconfig(&self) -> Result<()> {
        let (mut clusters, mut users, mut contexts) = (Vec::new(), Vec::new(), Vec::new());
        let others = self.clusters.iter().map(|(name, cluster)| (name.as_str(), cluster, "default"));
        for (name, testbed, namespace) in [("hub", &self.hub, Host::NAMESPACE)].into_iter().chain(others) {
            let own: Value = serde_json::from_str(testbed.admin().kubeconfig())?;
            clusters.push(json!({"name": name, "cluster": own["clusters"][0]["cluster"]}));
            users.push(json!({"name": name, "user": own["users"][0]["user"]}));
            contexts.push(
                json!({"name": name, "context": {"cluster": name, "user": name, "namespace": namespace}}),
            );
        }
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "hub",
            "clusters": clusters,
            "users": users,
            "contexts": contexts,
        });
        Ok(fs::write(self.hub.admin().kubeconfig_path(), kubeconfig.to_string())?)
    }

    async fn wait_for_plugin(&self) -> Result<()> {
        let query = ["get", "addonplugin", "tapp-controller", "--output=jsonpath={.status.releases}"];
        let has_release = async || {
            let releases = self.hub.admin().kubectl(&query).await?;
            ensure!(!releases.is_empty(), "tapp-controller has no release:\n{}", self.host.log(15));
            Ok(())
        };
        self.host.eventually("the host to load its plugins", has_release).await
    }

    /// The soak is added after the first install, so that nobody has to wait for it at the start.
    async fn install_set(&self) -> Result<()> {
        self.apply(&self.set_file(), SET).await?;
        let is_ready = async || {
            let query = ["get", "addonset", Self::SET_NAME, "--output=jsonpath={.status}"];
            let status: Value = serde_json::from_str(&self.hub.admin().kubectl(&query).await?)?;
            let is_done = status["readyClusters"] == self.clusters.len() && status["reason"].is_null();
            ensure!(is_done, "its status is {status:#}");
            Ok(())
        };
        self.host.eventually("the set to be Ready", is_ready).await?;
        self.apply(&self.set_file(), &format!("{SET}{SOAK}")).await
    }

    async fn apply(&self, file: &Path, manifest: &str) -> Result<()> {
        fs::write(file, manifest)?;
        self.hub.admin().kubectl(&["apply", &format!("--filename={}", file.display())]).await.map(drop)
    }
}

/// A running `davit ui`.
struct Page {
    url: String,
    _process: Process,
}

impl Page {
    /// It takes any free port, which leaves the default one to the user's own `davit ui`.
    async fn start(hub: &Testbed) -> Result<Self> {
        let (mut command, log) = (Command::new(paths::davit()?), hub.folder().join("davit-ui.log"));
        command.args(["ui", "--listen=127.0.0.1:0"]).env_clear();
        command.env("KUBECONFIG", hub.admin().kubeconfig_path()).env("HOME", hub.folder());
        let process = Process::start(&mut command, log.clone())?;
        let url = while_running(&[&process], "davit ui to print its address", async || {
            let printed = fs::read_to_string(&log)?;
            let line = printed.split_once("Davit's page is at ").and_then(|(_, rest)| rest.split_once('\n'));
            line.map(|(url, _)| url.to_owned()).with_context(|| format!("it printed {printed:?}"))
        })
        .await?;
        Ok(Self { url, _process: process })
    }
}
