//! What a host costs once all is installed: at rest, on drift and over a restart.

use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use davit_testbed::{Host, Usage, WAIT_TIMEOUT, eventually};
use futures::TryStreamExt;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::addon::{self, GREETING, NAMESPACE};
use crate::cluster::BenchCluster;
use crate::samples::{Figure, Samples, percentile};

/// Longer than the host delays any status update.
const REST: Duration = Duration::from_secs(25);
/// For a new leader to start its watches.
const SETTLING: Duration = Duration::from_secs(3);
const EDITS: usize = 200;
pub(crate) const ADDON_RECONCILES: &str = r#"davit_reconciles_total{reconciler="Addon""#;

pub(crate) async fn measure(
    cluster: &BenchCluster,
    host: &mut Host,
    count: usize,
    samples: &mut Samples,
) -> Result<()> {
    let audit = || cluster.testbed.audit(host.user()).ignoring("leases");
    let (at_rest, calls_before) = (audit(), host.metric("davit_plugin_calls_total").await?);
    sleep(REST).await;
    samples.add(Figure::WritesAtRest, at_rest.writes()?.len() as f64);
    samples.add(Figure::CallsAtRest, host.metric("davit_plugin_calls_total").await? - calls_before);

    drift(cluster, count, samples).await?;
    until_quiet(host).await?;

    let over_restart = audit();
    host.terminate().await?;
    host.start_with_endpoints(&[])?;
    host.eventually("every Addon to be reconciled", async || {
        ensure!(host.metric(ADDON_RECONCILES).await? >= count as f64);
        Ok(())
    })
    .await?;
    until_quiet(host).await?;
    samples.add(Figure::WritesOverRestart, over_restart.writes()?.len() as f64);
    Ok(())
}

/// From sending an edit until a watch shows it undone, for one Addon after another.
async fn drift(cluster: &BenchCluster, count: usize, samples: &mut Samples) -> Result<()> {
    let (edits, repairs) = edit_and_await_repair(cluster, count, EDITS, Duration::ZERO).await?;
    samples.add(Figure::PatchP99, percentile(&edits, 99));
    samples.add(Figure::DriftP99, percentile(&repairs, 99));
    Ok(())
}

/// Edits up to `limit` of the `count` ConfigMaps. Returns the seconds until each edit was stored, and until it was undone.
pub(crate) async fn edit_and_await_repair(
    cluster: &BenchCluster,
    count: usize,
    limit: usize,
    pause: Duration,
) -> Result<(Vec<f64>, Vec<f64>)> {
    let (config_maps, mut changes) =
        (cluster.api("v1", "ConfigMap", NAMESPACE), pin!(cluster.watch("v1", "ConfigMap")));
    let (mut edits, mut repairs) = (Vec::new(), Vec::new());
    for _ in 0..count {
        changes.try_next().await?;
    }
    for name in (0..count.min(limit)).map(addon::name) {
        let (start, edit) = (Instant::now(), Patch::Merge(json!({"data": {"greeting": "edited"}})));
        config_maps.patch(&name, &PatchParams::default(), &edit).await?;
        edits.push(start.elapsed().as_secs_f64());
        for awaited in ["edited", GREETING] {
            loop {
                let seen = timeout(WAIT_TIMEOUT, changes.try_next()).await??.context("the watch ended")?;
                if seen.name_any() == name && seen.data["data"]["greeting"] == awaited {
                    break;
                }
            }
        }
        repairs.push(start.elapsed().as_secs_f64());
        sleep(pause).await;
    }
    Ok((edits, repairs))
}

/// Until a second goes by with no Addon reconciled.
pub(crate) async fn until_quiet(host: &Host) -> Result<()> {
    host.eventually("the host to settle", async || {
        let before = host.metric(ADDON_RECONCILES).await?;
        sleep(Duration::from_secs(1)).await;
        ensure!(host.metric(ADDON_RECONCILES).await? == before, "it still reconciles");
        Ok(())
    })
    .await
}

/// Until the API server is nearly idle for a second, and so the cluster's controllers have caught up.
pub(crate) async fn until_idle(cluster: &BenchCluster) -> Result<()> {
    eventually("the API server to be idle", async || {
        let before = cluster.testbed.api_server_usage()?.cpu;
        sleep(Duration::from_secs(1)).await;
        ensure!(cluster.testbed.api_server_usage()?.cpu - before < Duration::from_millis(100), "it is busy");
        Ok(())
    })
    .await
}

/// Runs `host` until it leads and has settled, and ends it.
pub(crate) async fn memory_when_idle(host: &mut Host) -> Result<Usage> {
    let usage = start_idle(host).await?;
    host.terminate().await?;
    Ok(usage)
}

/// Starts `host`, and returns what it uses once it has loaded its plugins, leads and has settled.
pub(crate) async fn start_idle(host: &mut Host) -> Result<Usage> {
    host.start_with_endpoints(&[])?;
    host.eventually("the host to lead", async || {
        ensure!(host.metric("davit_leader").await? == 1.0);
        ensure!(host.get("/readyz").await?.contains("200 OK"));
        Ok(())
    })
    .await?;
    sleep(SETTLING).await;
    host.usage()
}
