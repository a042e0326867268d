//! Real proxies on loopback.

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::process::{Process, Scratch, while_running};
use crate::{control_plane, paths};

/// A proxy that asks for [`Self::PASSWORD`]. It ends when it is dropped.
pub struct Proxy {
    url: String,
    _process: Process,
    _scratch: Scratch,
}

impl Proxy {
    /// The password in [`Self::url`].
    pub const PASSWORD: &str = "hunter2";

    /// tinyproxy, which allows CONNECT only to `allowed_port`. None, with a warning, on a machine without it.
    pub async fn http(allowed_port: u16) -> Result<Option<Self>> {
        let Some(program) = paths::tool_or_skip(&["tinyproxy"])? else { return Ok(None) };
        let (scratch, port) = (Scratch::new()?, control_plane::free_port()?);
        let config = format!(
            "Listen 127.0.0.1\nPort {port}\nTimeout 600\nConnectPort {allowed_port}\nBasicAuth davit {}\n",
            Self::PASSWORD
        );
        fs::write(scratch.path().join("config"), config)?;
        Self::start("http", Command::new(program).args(["-d", "-c", "config"]), port, scratch).await.map(Some)
    }

    /// microsocks. None, with a warning, on a machine without it.
    pub async fn socks5() -> Result<Option<Self>> {
        let Some(program) = paths::tool_or_skip(&["microsocks"])? else { return Ok(None) };
        let (mut command, port) = (Command::new(program), control_plane::free_port()?);
        command.args(["-i", "127.0.0.1", "-p", &port.to_string(), "-u", "davit", "-P", Self::PASSWORD]);
        Self::start("socks5", &mut command, port, Scratch::new()?).await.map(Some)
    }

    async fn start(scheme: &str, command: &mut Command, port: u16, scratch: Scratch) -> Result<Self> {
        let process =
            Process::start(command.current_dir(scratch.path()).env_clear(), scratch.path().join("log"))?;
        let connect = async || Ok(tokio::net::TcpStream::connect(("127.0.0.1", port)).await?);
        while_running(&[&process], "the proxy", connect).await?;
        let url = format!("{scheme}://davit:{}@127.0.0.1:{port}", Self::PASSWORD);
        Ok(Self { url, _process: process, _scratch: scratch })
    }

    /// Its URL, with the user and the password.
    pub fn url(&self) -> &str {
        &self.url
    }
}
