//! Replaces the plugin by one new release after another, each of which the host must compile.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use davit_testbed::{Host, eventually, paths};
use tokio::time::{Instant, sleep_until};

use crate::client::AdminClient;

/// The guest `scripted` takes its version from the bytes after this.
const MARK: &[u8] = b"release=";

pub(crate) struct Reloader {
    /// How many the host has reported as loaded.
    pub(crate) reloads: u32,
    file: PathBuf,
    code: Vec<u8>,
    client: AdminClient,
}

impl Reloader {
    pub(crate) fn new(host: &Host, client: AdminClient) -> Result<Self> {
        let file = host.add_plugin(&paths::guest("scripted")?)?;
        Ok(Self { reloads: 0, code: fs::read(&file)?, file, client })
    }

    /// The version of the plugin that is loaded.
    pub(crate) fn release(&self) -> String {
        release(self.reloads)
    }

    /// Spreads the reloads over the time until `end`, or takes longer if the host does.
    pub(crate) async fn run(&mut self, reloads: u32, end: Instant) -> Result<()> {
        for left in (1..=reloads).rev() {
            let next = Instant::now() + (end - Instant::now()) / left;
            self.reload().await?;
            sleep_until(next).await;
        }
        Ok(())
    }

    async fn reload(&mut self) -> Result<()> {
        let (old, new) = ([MARK, self.release().as_bytes()].concat(), release(self.reloads + 1));
        let at = self
            .code
            .windows(old.len())
            .position(|bytes| bytes == old)
            .context("the guest has no version")?;
        self.code[at + MARK.len()..at + old.len()].copy_from_slice(new.as_bytes());
        // In place, as `cp` does, so that the host may read a half-written file.
        fs::write(&self.file, &self.code)?;
        eventually(&format!("the host to load release {new}"), async || {
            let plugin = self.client.find("/apis/davit.dev/v1alpha1/addonplugins/scripted").await?;
            let status = &plugin.context("there is no AddonPlugin")?["status"];
            let releases = status["releases"].as_array().map(Vec::as_slice);
            ensure!(
                matches!(releases, Some([only]) if only["pluginVersion"] == new),
                "its status is {status}"
            );
            Ok(())
        })
        .await?;
        self.reloads += 1;
        Ok(())
    }
}

/// From 1.0.0 to 9.9.9, and round again.
fn release(reloads: u32) -> String {
    let number = 100 + reloads % 900;
    format!("{}.{}.{}", number / 100, number / 10 % 10, number % 10)
}
