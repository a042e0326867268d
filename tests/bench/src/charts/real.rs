//! Real charts and a large bundle on several clusters: their memory, and what an unrelated CRD costs.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use davit_api::API_VERSION;
use davit_testbed::{Host, Usage, paths};
use kube::api::{DeleteParams, ListParams};
use serde_json::{Value, json};

use crate::addon::{self, NAMESPACE};
use crate::cluster::BenchCluster;
use crate::samples::{Figure, Samples};
use crate::{fleet, settled};

/// Real addons have cluster-scoped objects with fixed names, so each install needs a cluster of its own.
const CLUSTERS: usize = 5;
/// Longer than the host keeps a watch that nothing uses, or waits to return memory.
const SETTLING: Duration = Duration::from_secs(20);
const RENDERS: &str = r#"export="render""#;

/// `corpus` holds a folder for each chart in `charts/`, and files in `manifests/`, of which the largest is used.
pub(crate) async fn measure(corpus: &Path, samples: &mut Samples) -> Result<()> {
    if !corpus.join("charts").is_dir() {
        eprintln!("SKIPPED: no real charts in {}/charts; name a folder with --corpus", corpus.display());
        return Ok(());
    }
    let hub = BenchCluster::hub().await?;
    let mut host = Host::new(hub.testbed.add_admin("davit").await?)?;
    let (plugins, mut targets) = (lay_out(corpus, &host)?, Vec::new());
    for number in 1..CLUSTERS {
        let (name, target) = (format!("edge-{number}"), BenchCluster::start().await?);
        hub.apply_all(fleet::registration(&name, target.testbed.admin().kubeconfig())).await?;
        targets.push((name, target));
    }
    let clusters = || targets.iter().map(|(name, it)| (name.as_str(), it)).chain([("", &hub)]);
    // The first start fills the compile cache, so that compiling adds nothing to the peak.
    settled::memory_when_idle(&mut host).await?;
    let idle = settled::start_idle(&mut host).await?;
    samples.add(Figure::RealIdleMemory, idle.memory as f64);
    samples.add(Figure::RealIdleHeap, idle.anonymous_memory as f64);

    let addons =
        clusters().flat_map(|(cluster, _)| plugins.iter().map(move |plugin| resource(plugin, cluster)));
    hub.apply_all(addons).await?;
    hub.until_ready(plugins.len() * CLUSTERS).await.with_context(|| host.log(15))?;
    let (installed, renders_before) = (at_rest(&host).await?, renders(&host).await?);
    samples.add(Figure::RealMemory, installed.memory as f64);
    samples.add(Figure::RealPeakMemory, installed.peak_memory as f64);

    let reconciles = host.metric(settled::ADDON_RECONCILES).await?;
    for (_, cluster) in clusters() {
        cluster.apply(unrelated_crd()).await?;
    }
    host.eventually("the CRD to be noticed", async || {
        ensure!(
            host.metric(settled::ADDON_RECONCILES).await? >= reconciles + (plugins.len() * CLUSTERS) as f64
        );
        Ok(())
    })
    .await?;
    settled::until_quiet(&host).await?;
    samples.add(Figure::UnrelatedCrdRenders, renders(&host).await? - renders_before);
    samples.add(Figure::UnrelatedCrdCpu, (host.usage()?.cpu - installed.cpu).as_secs_f64());

    let addons = hub.api(API_VERSION, "Addon", Host::NAMESPACE);
    addons.delete_collection(&DeleteParams::default(), &ListParams::default()).await?;
    host.eventually("the Addons to go", async || {
        ensure!(addons.list_metadata(&ListParams::default()).await?.items.is_empty());
        Ok(())
    })
    .await?;
    let removed = at_rest(&host).await?;
    samples.add(Figure::RealMemoryAfterRemoval, removed.memory as f64);
    samples.add(Figure::RealHeapAfterRemoval, removed.anonymous_memory as f64);
    Ok(())
}

async fn at_rest(host: &Host) -> Result<Usage> {
    settled::until_quiet(host).await?;
    tokio::time::sleep(SETTLING).await;
    host.usage()
}

async fn renders(host: &Host) -> Result<f64> {
    let metrics = host.get("/metrics").await?;
    let series =
        metrics.lines().filter(|line| line.starts_with("davit_plugin_calls_total") && line.contains(RENDERS));
    let counts = series.filter_map(|line| line.rsplit_once(' ')?.1.parse::<f64>().ok());
    counts.reduce(|sum, count| sum + count).context("no metric counts renders")
}

/// Puts the plugins into the host's directory, and returns their names. A chart's folder must have its name.
fn lay_out(corpus: &Path, host: &Host) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for engine in ["helm", "manifests"] {
        host.add_plugin(&paths::plugin(engine)?)?;
    }
    for chart in entries(&corpus.join("charts")).filter(|path| path.is_dir()) {
        let name = chart.file_name().and_then(|name| name.to_str()).context("a chart's name is not text")?;
        std::os::unix::fs::symlink(&chart, host.plugins().join(name))?;
        names.push(name.into());
    }
    let files = entries(&corpus.join("manifests")).filter(|path| path.is_file());
    if let Some(largest) = files.max_by_key(|file| file.metadata().map_or(0, |it| it.len())) {
        let bundle = host.plugins().join("bundle");
        fs::create_dir_all(bundle.join("v1"))?;
        fs::write(bundle.join("plugin.yaml"), "name: bundle\nengine: manifests\n")?;
        fs::copy(largest, bundle.join("v1/all.yaml"))?;
        names.push("bundle".into());
    }
    Ok(names)
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn resource(plugin: &str, cluster: &str) -> Value {
    let mut addon = addon::resource(format!("{plugin}-{cluster}").trim_end_matches('-'), cluster, NAMESPACE);
    // The testbed has no load balancers, and nothing answers at a Service.
    let checks = [("v1", "Service"), ("apiregistration.k8s.io/v1", "APIService")]
        .map(|(api_version, kind)| json!({"apiVersion": api_version, "kind": kind, "current": "true"}));
    (addon["spec"]["plugin"], addon["spec"]["healthChecks"]) = (plugin.into(), json!(checks));
    addon
}

fn unrelated_crd() -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "things.unrelated.example.com"},
        "spec": {
            "group": "unrelated.example.com", "scope": "Cluster", "names": {"kind": "Thing", "plural": "things"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}
