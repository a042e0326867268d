//! Installs and upgrades many copies of the addon on one cluster: with a bare client, with Helm and with the host.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use davit_api::{API_VERSION, keys};
use davit_testbed::{Audit, Host, Request, paths};
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::addon::{self, NAMESPACE};
use crate::cluster::{AT_ONCE, BenchCluster};
use crate::samples::{Figure, Samples};
use crate::settled;

/// How many `helm install` processes run at once. More would only wait for a CPU.
const HELM_AT_ONCE: usize = 4;
const NEXT_IMAGE: &str = "example.com/app:2";

pub(crate) async fn beside_floor(count: usize, samples: &mut Samples) -> Result<()> {
    floor(count, samples).await?;

    let cluster = BenchCluster::hub().await?;
    let mut host = cluster.host().await?;
    // The first start fills the compile cache, so that compiling adds nothing to the figure.
    settled::memory_when_idle(&mut host).await?;
    samples.add(Figure::IdleMemory, settled::memory_when_idle(&mut host).await?.peak_memory as f64);
    cluster.apply_all(addons(count)).await?;

    let (audit, server_before) = (cluster.testbed.audit(host.user()), cluster.testbed.api_server_usage()?);
    samples.add(Figure::InstallTime, install(&cluster, &mut host, count).await?.as_secs_f64());
    let (usage, server) = (host.usage()?, cluster.testbed.api_server_usage()?);
    samples.add(Figure::HostCpu, usage.cpu.as_secs_f64());
    samples.add(Figure::ApiServerCpu, (server.cpu - server_before.cpu).as_secs_f64());
    samples.add(Figure::PeakMemory, usage.peak_memory as f64);

    settled::until_quiet(&host).await?;
    let audit = audit.ignoring("leases");
    samples.add(Figure::InstallRequests, requests_per_addon(&audit, count)?);
    let writes = audit.writes()?;
    let per_install =
        |counts: fn(&&Request) -> bool| writes.iter().filter(counts).count() as f64 / count as f64;
    samples
        .add(Figure::ExtraWrites, writes.len() as f64 / count as f64 - addon::objects("", "").len() as f64);
    samples.add(
        Figure::StatusWrites,
        per_install(|write| write.resource == "addons" && write.subresource == "status"),
    );
    samples.add(Figure::Events, per_install(|write| write.resource == "events"));

    upgrade(&cluster, &host, count, samples).await?;
    settled::measure(&cluster, &mut host, count, samples).await
}

/// From the first edit of an Addon's values, which changes its Deployment's image, until all are Ready again.
async fn upgrade(cluster: &BenchCluster, host: &Host, count: usize, samples: &mut Samples) -> Result<()> {
    settled::until_idle(cluster).await?;
    let (audit, start) = (cluster.testbed.audit(host.user()).ignoring("leases"), Instant::now());
    let (api, params) = (cluster.api(API_VERSION, "Addon", Host::NAMESPACE), PatchParams::default());
    let patch = Patch::Merge(json!({"spec": {"values": {"image": NEXT_IMAGE}}}));
    let edit = async |index| anyhow::Ok(api.patch(&addon::name(index), &params, &patch).await.map(drop)?);
    let edits = stream::iter(0..count).map(edit).buffer_unordered(AT_ONCE).try_collect::<()>();
    tokio::try_join!(edits, cluster.until_ready_at(2, count))?;
    samples.add(Figure::UpgradeTime, start.elapsed().as_secs_f64());
    settled::until_quiet(host).await?;
    samples.add(Figure::UpgradeRequests, requests_per_addon(&audit, count)?);
    Ok(())
}

/// Leaves out discovery, lists and watches, whose number does not grow with that of the Addons.
fn requests_per_addon(audit: &Audit, count: usize) -> Result<f64> {
    let requests = audit.clone().ignoring("").ignoring("addonplugins").requests()?;
    let own = requests.iter().filter(|request| !matches!(request.verb.as_str(), "list" | "watch"));
    Ok(own.count() as f64 / count as f64)
}

/// The baselines: how long a bare client takes to apply the same objects, and all of them again for the upgrade.
async fn floor(count: usize, samples: &mut Samples) -> Result<()> {
    let (cluster, start) = (BenchCluster::start().await?, Instant::now());
    let objects = (0..count).flat_map(|index| addon::objects(&addon::name(index), NAMESPACE));
    tokio::try_join!(cluster.apply_all(objects), cluster.until_observed(count))?;
    samples.add(Figure::FloorTime, start.elapsed().as_secs_f64());

    settled::until_idle(&cluster).await?;
    let start = Instant::now();
    let objects =
        (0..count).flat_map(|index| addon::objects_with(&addon::name(index), NAMESPACE, NEXT_IMAGE));
    tokio::try_join!(cluster.apply_all(objects), cluster.until_observed_at(2, count))?;
    samples.add(Figure::UpgradeFloorTime, start.elapsed().as_secs_f64());
    Ok(())
}

pub(crate) async fn with_helm(count: usize, samples: &mut Samples) -> Result<()> {
    let (cluster, program) = (BenchCluster::start().await?, paths::tool("helm")?);
    let chart = cluster.testbed.folder().join("chart");
    addon::write_chart(&chart)?;
    let install = async |index| {
        let mut helm = Command::new(&program);
        helm.env_clear()
            .env("HOME", cluster.testbed.folder())
            .env("KUBECONFIG", cluster.testbed.admin().kubeconfig_path());
        helm.args(["install", "--namespace", NAMESPACE, &addon::name(index)]).arg(&chart).kill_on_drop(true);
        let output = helm.output().await?;
        ensure!(output.status.success(), "helm install: {}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    };
    let start = Instant::now();
    let installs = stream::iter(0..count).map(install).buffer_unordered(HELM_AT_ONCE).try_collect::<()>();
    tokio::try_join!(installs, cluster.until_observed(count))?;
    samples.add(Figure::HelmTime, start.elapsed().as_secs_f64());
    Ok(())
}

pub(crate) async fn tenfold(count: usize, samples: &mut Samples) -> Result<()> {
    let cluster = BenchCluster::hub().await?;
    let mut host = cluster.host().await?;
    cluster.apply_all(addons(count * 10)).await?;
    samples.add(Figure::TenfoldTime, install(&cluster, &mut host, count * 10).await?.as_secs_f64());
    samples.add(Figure::TenfoldMemory, host.usage()?.peak_memory as f64);
    Ok(())
}

/// Puts unrelated objects where they could cost the most memory: Secrets in the namespace of the revisions,
/// and ConfigMaps in that of the addons.
pub(crate) async fn among_unrelated_objects(count: usize, samples: &mut Samples) -> Result<()> {
    let cluster = BenchCluster::hub().await?;
    let mut host = cluster.host().await?;
    let unrelated = |kind, namespace, index| {
        let metadata = json!({"name": format!("stranger-{index}"), "namespace": namespace});
        json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "data": {"filler": "AAAA".repeat(256)}})
    };
    let pair =
        |index| [unrelated("Secret", Host::NAMESPACE, index), unrelated("ConfigMap", NAMESPACE, index)];
    cluster.apply_all((0..count * 10).flat_map(pair).chain(addons(count))).await?;
    install(&cluster, &mut host, count).await?;
    samples.add(Figure::MemoryAmongUnrelated, host.usage()?.peak_memory as f64);
    Ok(())
}

pub(crate) async fn on_two_shards(count: usize, samples: &mut Samples) -> Result<()> {
    const WORKERS: [&str; 2] = ["blue", "green"];
    let cluster = BenchCluster::hub().await?;
    let mut hosts = [cluster.host().await?, cluster.host().await?];
    cluster
        .apply_all(addons(count).zip(WORKERS.iter().cycle()).map(|(mut addon, worker)| {
            addon["metadata"]["labels"] = json!({keys::WORKER_NAME: worker});
            addon
        }))
        .await?;
    for (host, worker) in hosts.iter_mut().zip(WORKERS) {
        host.start_with(&["--worker-name", worker])?;
    }
    cluster.until_ready(count).await?;
    let [blue, green] = &hosts;
    samples.add(Figure::ShardMemory, blue.usage()?.peak_memory.max(green.usage()?.peak_memory) as f64);
    Ok(())
}

fn addons(count: usize) -> impl Iterator<Item = Value> {
    (0..count).map(|index| addon::resource(&addon::name(index), "", NAMESPACE))
}

/// From the host's start until `count` Addons are Ready.
pub(crate) async fn install(cluster: &BenchCluster, host: &mut Host, count: usize) -> Result<Duration> {
    let start = Instant::now();
    host.start_with_endpoints(&[])?;
    tokio::select! {
        ready = cluster.until_ready(count) => ready.map(|()| start.elapsed()),
        error = host.ended() => Err(error),
    }
}
