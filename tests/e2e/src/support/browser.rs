//! Headless Chromium, driven through ChromeDriver's WebDriver protocol.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use axum::body::{Body, to_bytes};
use base64::prelude::{BASE64_STANDARD, Engine};
use davit_testbed::{eventually, paths};
use http::{Request, StatusCode};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::programs;

pub(crate) const ENTER: &str = "\u{e007}";
pub(crate) const ARROW_RIGHT: &str = "\u{e014}";

pub(crate) struct Browser {
    session: String,
    /// Chromium is tied to it by a pipe, and ends when it is dropped.
    _driver: Child,
    _home: TempDir,
}

/// Starts a server, and returns it with the rest of the first line that it prints with `prefix`.
pub(crate) async fn serve(command: &mut Command, prefix: &str) -> Result<(Child, String)> {
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let mut lines = BufReader::new(child.stdout.as_mut().context("no stdout")?).lines();
    loop {
        let line =
            lines.next_line().await?.with_context(|| format!("it ended before it printed {prefix:?}"))?;
        if let Some(rest) = line.strip_prefix(prefix) {
            return Ok((child, rest.into()));
        }
    }
}

pub(crate) async fn send(request: Request<Body>) -> Result<(StatusCode, String)> {
    let response = Client::builder(TokioExecutor::new()).build_http().request(request).await?;
    let status = response.status();
    Ok((status, String::from_utf8(to_bytes(Body::new(response.into_body()), usize::MAX).await?.into())?))
}

async fn post(url: &str, body: Value) -> Result<Value> {
    let (status, answer) = send(Request::post(url).body(body.to_string().into())?).await?;
    ensure!(status.is_success(), "{url}: {answer}");
    Ok(serde_json::from_str::<Value>(&answer)?["value"].take())
}

impl Browser {
    pub(crate) async fn start() -> Result<Self> {
        let home = tempfile::tempdir()?;
        let mut command = programs::tool("chromedriver")?;
        command
            .arg("--port=0")
            .env("HOME", home.path())
            .envs(std::env::var_os("PATH").map(|it| ("PATH", it)));
        let (driver, port) = serve(&mut command, "ChromeDriver was started successfully on port ").await?;
        let profile = format!("--user-data-dir={}", home.path().join("profile").display());
        let mut flags = vec![
            "--headless",
            "--remote-debugging-pipe",
            "--window-size=1280,860",
            "--hide-scrollbars",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            &profile,
        ];
        // Chromium refuses to start its sandbox as root.
        flags.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let options = json!({"binary": paths::tool("chromium")?, "args": flags});
        let wanted = json!({"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let sessions = format!("http://127.0.0.1:{}/session", port.trim_end_matches('.'));
        let session = post(&sessions, json!({"capabilities": {"alwaysMatch": wanted}})).await?;
        let id = session["sessionId"].as_str().context("no session")?;
        Ok(Self { session: format!("{sessions}/{id}"), _driver: driver, _home: home })
    }

    async fn call(&self, command: &str, body: Value) -> Result<Value> {
        post(&format!("{}/{command}", self.session), body).await
    }

    async fn devtools(&self, command: &str, parameters: Value) -> Result<Value> {
        self.call("goog/cdp/execute", json!({"cmd": command, "params": parameters})).await
    }

    pub(crate) async fn open(&self, url: &str) -> Result<()> {
        self.call("url", json!({"url": url})).await.map(drop)
    }

    /// The value of a JavaScript expression.
    pub(crate) async fn evaluate(&self, expression: &str) -> Result<Value> {
        self.call("execute/sync", json!({"script": format!("return {expression}"), "args": []})).await
    }

    /// Presses one key after the other.
    pub(crate) async fn press(&self, keys: &str) -> Result<()> {
        let strokes =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|it| json!({"type": it, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": strokes.collect::<Vec<_>>()});
        self.call("actions", json!({"actions": [keyboard]})).await.map(drop)
    }

    /// Waits until the visible text, with single spaces for its white space, has all the `phrases`.
    pub(crate) async fn shows(&self, phrases: &[&str]) -> Result<()> {
        eventually(&format!("the page to show {phrases:?}"), async || {
            let text = self.evaluate(r"document.body.innerText.replace(/\s+/g, ' ')").await?;
            let text = text.as_str().unwrap_or_default();
            ensure!(phrases.iter().all(|phrase| text.contains(phrase)), "it shows: {text}");
            Ok(())
        })
        .await
    }

    /// What has failed since the last call: scripts, requests, and whatever the security policy has blocked.
    pub(crate) async fn errors(&self) -> Result<Value> {
        self.call("se/log", json!({"type": "browser"})).await
    }

    /// Saves the whole page as `NAME-light.png` and `NAME-dark.png`.
    pub(crate) async fn photograph(&self, folder: &Path, name: &str) -> Result<()> {
        std::fs::create_dir_all(folder)?;
        let mut backgrounds = Vec::new();
        for scheme in ["dark", "light"] {
            let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
            self.devtools("Emulation.setEmulatedMedia", features).await?;
            backgrounds.push(self.evaluate("getComputedStyle(document.body).backgroundColor").await?);
            let picture =
                self.devtools("Page.captureScreenshot", json!({"captureBeyondViewport": true})).await?;
            let png = BASE64_STANDARD.decode(picture["data"].as_str().context("no picture")?)?;
            std::fs::write(folder.join(format!("{name}-{scheme}.png")), png)?;
        }
        ensure!(backgrounds[0] != backgrounds[1], "{name} has the same background in light and dark");
        Ok(())
    }
}
