//! Credentials for a testbed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::json;
use tokio::process::Command;

use crate::control_plane::CERTIFICATE;
use crate::paths;

/// A user of a testbed's API server.
#[derive(Debug, Clone)]
pub struct User {
    name: String,
    kubeconfig: String,
    file: PathBuf,
}

impl User {
    pub(crate) fn new(name: &str, token: &str, folder: &Path, port: u16) -> Result<Self> {
        let authority = BASE64_STANDARD.encode(fs::read(folder.join(CERTIFICATE))?);
        let cluster =
            json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority-data": authority});
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "testbed",
            "clusters": [{"name": "testbed", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": name}}],
        })
        .to_string();
        // KUBECONFIG is a list with colons between its paths.
        let file = folder.join(format!("{}.kubeconfig", name.replace(':', "-")));
        fs::write(&file, &kubeconfig)?;
        Ok(Self { name: name.into(), kubeconfig, file })
    }

    /// The same user, who reaches the API server through a proxy at `url`.
    pub fn through(&self, url: &str) -> Result<Self> {
        let mut kubeconfig: serde_json::Value = serde_json::from_str(&self.kubeconfig)?;
        kubeconfig["clusters"][0]["cluster"]["server"] = url.into();
        let (kubeconfig, file) = (kubeconfig.to_string(), self.file.with_extension("proxied.kubeconfig"));
        fs::write(&file, &kubeconfig)?;
        Ok(Self { name: self.name.clone(), kubeconfig, file })
    }

    /// The name by which RBAC and the audit log know the user.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A kubeconfig, as JSON, that names no file. It can go into a TargetCluster's Secret.
    pub fn kubeconfig(&self) -> &str {
        &self.kubeconfig
    }

    /// A file with that kubeconfig.
    pub fn kubeconfig_path(&self) -> &Path {
        &self.file
    }

    /// The configuration for a client of one's own making.
    pub async fn config(&self) -> Result<Config> {
        let kubeconfig: Kubeconfig = serde_json::from_str(&self.kubeconfig)?;
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        config.default_retry = false;
        Ok(config)
    }

    /// A new client, which works for as long as the current tokio runtime does.
    pub async fn client(&self) -> Result<Client> {
        Ok(Client::try_from(self.config().await?)?)
    }

    /// A kubectl command for this user, yet to be given its arguments.
    pub fn kubectl_command(&self) -> Result<Command> {
        let mut kubectl = Command::new(paths::kubernetes("kubectl")?);
        // HOME keeps its discovery cache in the testbed's folder, and the user's own settings out.
        kubectl.env("KUBECONFIG", &self.file).env("HOME", self.file.with_file_name("home"));
        kubectl.stdin(Stdio::null()).kill_on_drop(true);
        Ok(kubectl)
    }

    /// Runs kubectl and returns what it printed. If it fails, the error has its stderr.
    pub async fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        let output = self.kubectl_command()?.args(arguments).output().await.context("cannot run kubectl")?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "kubectl {}: {}", arguments.join(" "), stderr.trim());
        Ok(String::from_utf8(output.stdout)?)
    }
}
