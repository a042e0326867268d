//! A real OCI registry on loopback.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use crate::control_plane::{self, CERTIFICATE};
use crate::process::{Process, Scratch, while_running};
use crate::{Testbed, paths};

/// [`Registry::USER`] with the bcrypt of [`Registry::PASSWORD`].
const HTPASSWD: &str = "pusher:$2b$04$abcdefghijklmnopqrstuu/LVz6MZlItEy42I2juLihZ66HnQx/cy";

/// CNCF Distribution. It ends when it is dropped.
pub struct Registry {
    process: Option<Process>,
    program: PathBuf,
    host: String,
    scratch: Scratch,
}

impl Registry {
    /// The user that [`Self::private`] accepts.
    pub const USER: &str = "pusher";
    /// That user's password.
    pub const PASSWORD: &str = "open sesame";

    /// Starts a registry with plain HTTP and no authentication. None, with a warning, on a machine that has
    /// no registry.
    pub async fn public() -> Result<Option<Self>> {
        Self::start(|_| json!({})).await
    }

    /// Starts a registry that asks for a password, over TLS with the certificate of [`Self::certificate`].
    pub async fn private(testbed: &Testbed) -> Result<Option<Self>> {
        let certificate = Self::certificate(testbed);
        let tls = json!({"certificate": certificate, "key": certificate.with_extension("key")});
        let auth = |folder: &Path| json!({"htpasswd": {"realm": "tests", "path": folder.join("htpasswd")}});
        Self::start(|folder| json!({"http": {"tls": tls}, "auth": auth(folder)})).await
    }

    /// The API server's certificate, which is valid for 127.0.0.1 and so serves the registry too. The file
    /// includes its authority.
    pub fn certificate(testbed: &Testbed) -> PathBuf {
        testbed.folder().join(CERTIFICATE)
    }

    async fn start(config: impl FnOnce(&Path) -> Value) -> Result<Option<Self>> {
        let Some(program) = paths::tool_or_skip(&["docker-registry", "registry"])? else { return Ok(None) };
        let (scratch, host) = (Scratch::new()?, format!("127.0.0.1:{}", control_plane::free_port()?));
        let mut config = config(scratch.path());
        config["version"] = "0.1".into();
        config["http"]["addr"] = host.as_str().into();
        config["storage"] = json!({"filesystem": {"rootdirectory": scratch.path()}});
        fs::write(scratch.path().join("config.yml"), config.to_string())?;
        fs::write(scratch.path().join("htpasswd"), HTPASSWD)?;
        let mut registry = Self { process: None, program, host, scratch };
        registry.restart().await?;
        Ok(Some(registry))
    }

    /// Its address and port.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The private folder with its storage. Tests may put files there.
    pub fn folder(&self) -> &Path {
        self.scratch.path()
    }

    /// How many times it has been sent a request that begins with `start`, such as `GET /v2/a/blobs/`.
    pub fn requests(&self, start: &str) -> Result<usize> {
        Ok(fs::read_to_string(self.folder().join("log"))?.matches(&format!("\"{start}")).count())
    }

    /// Kills it. Its content stays.
    pub fn stop(&mut self) {
        self.process = None;
    }

    /// Starts it again at the same address, and waits until it listens.
    pub async fn restart(&mut self) -> Result<()> {
        self.stop();
        let mut command = Command::new(&self.program);
        command.args(["serve", "config.yml"]).current_dir(self.folder()).env_clear();
        let process = Process::start(command.env("OTEL_TRACES_EXPORTER", "none"), self.folder().join("log"))?;
        let connect = async || Ok(tokio::net::TcpStream::connect(&self.host).await?);
        while_running(&[&process], "the registry", connect).await?;
        self.process = Some(process);
        Ok(())
    }
}
