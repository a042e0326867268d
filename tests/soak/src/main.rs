//! `make soak`: the real host on a testbed, under constant edits, plugin reloads and faults.
//!
//! ```text
//! editor ──► API server ◄── proxy ◄── host ◄── reloader
//!                ▲            ▲        ▲
//!                └──────── injector ───┘
//! ```
//!
//! It runs in rounds. After each the faults stop, and the cluster must come to be exactly what the `model`
//! says. Hosts are killed in the first round only: a new process would hide a leak.

mod client;
mod convergence;
mod editor;
mod footprint;
mod injector;
mod model;
mod proxy;
mod reloader;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use davit_api::Interval;
use davit_testbed::{Host, Testbed, WAIT_TIMEOUT, paths};
use rand::SeedableRng;
use rand::rngs::StdRng;
use tokio::time::{Instant, timeout};

use self::client::AdminClient;
use self::editor::Editor;
use self::footprint::Footprint;
use self::injector::FaultInjector;
use self::proxy::Proxy;
use self::reloader::Reloader;

/// Hosts are killed in the first round, and the last host warms up in the second. It must not grow in the
/// later ones.
const ROUNDS: u32 = 4;
/// 200 reloads in 15 minutes.
const RELOAD_INTERVAL: Duration = Duration::from_millis(4500);

/// Keeps the host under edits and faults, on loopback. DAVIT_BINARY names the host's program.
#[derive(Parser)]
struct Args {
    /// How long the faults last in all; the checks between rounds come on top
    #[arg(long, value_name = "DURATION", default_value = "15m")]
    length: Interval,
    /// Repeats the choice of edits and faults, though not their timing [default: random]
    #[arg(long)]
    seed: Option<u64>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Args { length, seed } = Args::parse();
    let seed = seed.unwrap_or_else(rand::random);
    println!("Soaking for {length}, with seed {seed}");
    match run(length.0, seed).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(length: Duration, seed: u64) -> Result<()> {
    let testbed = Testbed::start().await?;
    Host::prepare(&testbed).await?;
    let (user, client) = (testbed.add_admin("davit").await?, AdminClient(testbed.client().await?));
    let proxy = Proxy::start(&user).await?;
    let host = Host::new(user.through(proxy.url())?)?;
    let mut reloader = Reloader::new(&host, client.clone())?;
    let mut editor = Editor::start(client, testbed.audit(&user), StdRng::seed_from_u64(seed)).await?;
    let mut injector = FaultInjector::start(testbed, host, proxy, StdRng::seed_from_u64(!seed))?;

    let outcome = rounds(length / ROUNDS, &mut editor, &mut reloader, &mut injector).await;
    let log = paths::checkout().join("target/soak.log");
    std::fs::copy(injector.host.log_path(), &log).context("cannot keep the host's log")?;
    println!("{} edits, {} plugin reloads, {injector}", editor.edits, reloader.reloads);
    outcome.with_context(|| format!("the soak failed, and the host's log is in {}", log.display()))?;
    println!("Everything converged, nothing was orphaned or wrongly deleted, and the host did not grow");
    Ok(())
}

async fn rounds(
    each: Duration,
    editor: &mut Editor,
    reloader: &mut Reloader,
    injector: &mut FaultInjector,
) -> Result<()> {
    convergence::converged(editor, reloader, injector).await?;
    let mut footprints = Vec::new();
    for round in 1..=ROUNDS {
        let (end, reloads) = (Instant::now() + each, each.div_duration_f64(RELOAD_INTERVAL).ceil() as u32);
        let may_kill = round == 1;
        // The edits go on for as long as the reloads and the faults do.
        let disturbances = async {
            tokio::select! {
                Err(error) = editor.run() => Err(error),
                done = async { tokio::try_join!(reloader.run(reloads, end), injector.run(end, may_kill)) } => done,
            }
        };
        timeout(each * 2 + WAIT_TIMEOUT * 2, disturbances).await.context("the round did not end")??;
        let took = convergence::converged(editor, reloader, injector).await?;
        let footprint = Footprint::of(injector.host.usage()?, injector.proxy.open_watches());
        println!("Round {round} of {ROUNDS}: converged in {took:.1?}; {footprint}");
        footprints.push(footprint);
    }
    footprints[2..].iter().try_for_each(|later| later.require_flat_since(&footprints[1]))
}
