//! Injects one fault after another into the host, its proxy and the API server.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, bail};
use davit_testbed::{Host, Testbed, eventually};
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use tokio::time::{Instant, sleep};

use crate::proxy::{Proxy, ProxyMode, WatchEnd};

#[derive(Clone, Copy)]
enum Fault {
    Degrade(ProxyMode),
    EndWatches(WatchEnd),
    RestartApiServer,
    KillHost,
}

pub(crate) struct FaultInjector {
    // Declared first, so that the host is dropped before the proxy and the API server.
    pub(crate) host: Host,
    pub(crate) proxy: Proxy,
    pub(crate) testbed: Testbed,
    random: StdRng,
    restarts: u32,
    kills: u32,
}

impl FaultInjector {
    /// Starts the host.
    pub(crate) fn start(testbed: Testbed, host: Host, proxy: Proxy, random: StdRng) -> Result<Self> {
        let mut injector = Self { host, proxy, testbed, random, restarts: 0, kills: 0 };
        injector.start_host()?;
        Ok(injector)
    }

    /// Injects every fault at least once, and goes on until `end`.
    pub(crate) async fn run(&mut self, end: Instant, may_kill: bool) -> Result<()> {
        let mut faults = vec![
            Fault::Degrade(ProxyMode::Throttled),
            Fault::Degrade(ProxyMode::ResponsesLost),
            Fault::EndWatches(WatchEnd::Dropped),
            Fault::EndWatches(WatchEnd::Expired),
            Fault::RestartApiServer,
        ];
        if may_kill {
            faults.extend([Fault::KillHost; 2]);
        }
        for lap in 0.. {
            faults.shuffle(&mut self.random);
            for fault in &faults {
                if lap > 0 && Instant::now() >= end {
                    return Ok(());
                }
                self.wait_for_watches().await?;
                self.pause().await?;
                self.inject(*fault).await?;
            }
        }
        Ok(())
    }

    async fn inject(&mut self, fault: Fault) -> Result<()> {
        match fault {
            Fault::Degrade(mode) => {
                self.proxy.set(mode);
                self.pause().await?;
                self.proxy.set(ProxyMode::Normal);
            }
            Fault::EndWatches(watch_end) => self.proxy.end_watches(watch_end),
            Fault::RestartApiServer => {
                self.testbed.restart_api_server().await?;
                self.restarts += 1;
            }
            Fault::KillHost => {
                self.host.kill();
                eventually("its watches to end", async || self.require_watches(|open| open == 0)).await?;
                self.start_host()?;
                self.kills += 1;
            }
        }
        Ok(())
    }

    /// Waits until the host has open watches. A fault would test nothing while the host still waits for its
    /// Lease.
    async fn wait_for_watches(&self) -> Result<()> {
        self.host.eventually("the host to be at work", async || self.require_watches(|open| open > 0)).await
    }

    fn require_watches(&self, is_wanted: fn(usize) -> bool) -> Result<()> {
        match self.proxy.open_watches() {
            open if is_wanted(open) => Ok(()),
            open => bail!("it has {open} watches"),
        }
    }

    async fn pause(&mut self) -> Result<()> {
        tokio::select! {
            () = sleep(Duration::from_millis(self.random.random_range(1000..5000))) => Ok(()),
            ended = self.host.ended() => Err(ended),
        }
    }

    fn start_host(&mut self) -> Result<()> {
        self.host.start_with(&["--lease-duration=5s"])
    }
}

impl fmt::Display for FaultInjector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} host kills, {} API server restarts", self.kills, self.restarts)?;
        self.proxy.fault_counts().iter().try_for_each(|(kind, count)| write!(f, ", {count} {kind}"))
    }
}
