//! Injects one fault after another into the host, its proxy and the API server.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, bail};
use davit_testbed::{Host, Testbed, eventually};
use rand::RngExt;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use tokio::time::{Instant, sleep};

use crate::proxy::{Ending, Proxy, Weather};

#[derive(Clone, Copy)]
enum Fault {
    Spell(Weather),
    EndWatches(Ending),
    RestartApiServer,
    KillHost,
}

pub(crate) struct Saboteur {
    // Declared first, so that the host is dropped before the proxy and the API server.
    pub(crate) host: Host,
    pub(crate) proxy: Proxy,
    pub(crate) testbed: Testbed,
    random: StdRng,
    restarts: u32,
    kills: u32,
}

impl Saboteur {
    /// Starts the host.
    pub(crate) fn start(testbed: Testbed, host: Host, proxy: Proxy, random: StdRng) -> Result<Self> {
        let mut saboteur = Self { host, proxy, testbed, random, restarts: 0, kills: 0 };
        saboteur.start_host()?;
        Ok(saboteur)
    }

    /// Injects every fault at least once, and goes on until `end`.
    pub(crate) async fn run(&mut self, end: Instant, may_kill: bool) -> Result<()> {
        let mut faults = vec![
            Fault::Spell(Weather::Throttled),
            Fault::Spell(Weather::AnswersLost),
            Fault::EndWatches(Ending::Dropped),
            Fault::EndWatches(Ending::Expired),
            Fault::RestartApiServer,
        ];
        faults.extend([Fault::KillHost; 2].into_iter().filter(|_| may_kill));
        for lap in 0.. {
            faults.shuffle(&mut self.random);
            for fault in &faults {
                if lap > 0 && Instant::now() >= end {
                    return Ok(());
                }
                self.await_work().await?;
                self.pause().await?;
                self.bring(*fault).await?;
            }
        }
        Ok(())
    }

    async fn bring(&mut self, fault: Fault) -> Result<()> {
        match fault {
            Fault::Spell(weather) => {
                self.proxy.set(weather);
                self.pause().await?;
                self.proxy.set(Weather::Fair);
            }
            Fault::EndWatches(ending) => self.proxy.end_watches(ending),
            Fault::RestartApiServer => {
                self.testbed.restart_api_server().await?;
                self.restarts += 1;
            }
            Fault::KillHost => {
                self.host.kill();
                eventually("its watches to end", async || self.require_watches(false)).await?;
                self.start_host()?;
                self.kills += 1;
            }
        }
        Ok(())
    }

    /// Waits until the host has open watches. A fault would test nothing while the host still waits for its
    /// Lease.
    async fn await_work(&self) -> Result<()> {
        self.host.eventually("the host to be at work", async || self.require_watches(true)).await
    }

    fn require_watches(&self, are_wanted: bool) -> Result<()> {
        match self.proxy.open_watches() {
            open if (open > 0) == are_wanted => Ok(()),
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

impl fmt::Display for Saboteur {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} host kills, {} API server restarts", self.kills, self.restarts)?;
        self.proxy.harm().iter().try_for_each(|(kind, count)| write!(f, ", {count} {kind}"))
    }
}
