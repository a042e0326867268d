//! The `helm` engine beside Helm itself, and a host with charts.

pub(crate) mod cold_start;
mod large;
pub(crate) mod real;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use davit_testbed::{Host, paths};

use crate::cluster::BenchCluster;
use crate::samples::{Figure, Samples, percentile};
use crate::{render, settled};

const RENDERS: usize = 21;
const LARGE_RENDERS: usize = 7;
const CHARTS: usize = 10;

/// `chart` is a folder.
pub(crate) async fn measure(chart: &Path, samples: &mut Samples) -> Result<()> {
    let cluster = BenchCluster::hub().await?;
    let [davit, helm_template] = render_times(&cluster, chart, RENDERS).await?;
    samples.add(Figure::ChartRenderTime, davit);
    samples.add(Figure::HelmTemplateTime, helm_template);

    let mut host = Host::new(cluster.testbed.admin().clone())?;
    host.add_plugin(&paths::plugin("helm")?)?;
    samples.add(Figure::ChartlessMemory, settled::memory_when_idle(&mut host).await?.memory as f64);
    for minor in 0..CHARTS {
        helm(&cluster, &host.plugins(), &["package", "--version", &format!("1.{minor}.0")], chart)?;
    }
    ensure!(fs::read_dir(host.plugins())?.count() > CHARTS, "helm packaged too few charts");
    samples.add(Figure::ChartMemory, settled::memory_when_idle(&mut host).await?.memory as f64);
    Ok(())
}

/// Two charts with 3 MB of output each, which spend their time in different ways.
pub(crate) async fn measure_large(samples: &mut Samples) -> Result<()> {
    let (cluster, folder) = (BenchCluster::start().await?, tempfile::tempdir()?);
    let charts = [
        (large::of_crds(folder.path())?, [Figure::CrdChartRenderTime, Figure::CrdChartHelmTime]),
        (
            large::of_workloads(folder.path())?,
            [Figure::WorkloadChartRenderTime, Figure::WorkloadChartHelmTime],
        ),
    ];
    for (chart, figures) in charts {
        let times = render_times(&cluster, &chart, LARGE_RENDERS).await?;
        figures.into_iter().zip(times).for_each(|(figure, time)| samples.add(figure, time));
    }
    Ok(())
}

/// The median seconds of a warm render, and of `helm template`.
async fn render_times(cluster: &BenchCluster, chart: &Path, renders: usize) -> Result<[f64; 2]> {
    ensure!(!has_remote_schema(chart)?, "helm would download a schema that {} refers to", chart.display());
    let (davit, home) =
        (render::median_seconds(chart, Default::default(), renders).await?, tempfile::tempdir()?);
    let times: Result<Vec<_>> =
        (0..renders).map(|_| helm(cluster, home.path(), &["template"], chart)).collect();
    Ok([davit, percentile(&times?, 50)])
}

/// Whether a schema in the folder refers to a URL. A packed subchart may, so it counts as one.
fn has_remote_schema(path: &Path) -> Result<bool> {
    if path.is_dir() {
        return path
            .read_dir()?
            .try_fold(false, |found, entry| Ok(found || has_remote_schema(&entry?.path())?));
    }
    if !path.ends_with("values.schema.json") {
        return Ok(path.extension().is_some_and(|extension| extension == "tgz"));
    }
    let schema = fs::read_to_string(path)?;
    let values_of = |key| schema.split(key).skip(1).filter_map(|rest| rest.split('"').nth(1));
    let mut targets = values_of(r#""$ref""#).chain(values_of(r#""$dynamicRef""#));
    Ok(targets.any(|target| !target.starts_with('#'))
        || values_of(r#""$schema""#).any(|dialect| !dialect.contains("://json-schema.org/")))
}

/// Runs it in `folder`, and returns the seconds that it took. With no kubeconfig, it would use a default address.
fn helm(cluster: &BenchCluster, folder: &Path, arguments: &[&str], chart: &Path) -> Result<f64> {
    let (mut helm, kubeconfig) =
        (Command::new(paths::tool("helm")?), cluster.testbed.admin().kubeconfig_path());
    ensure!(kubeconfig.is_file(), "{} is missing", kubeconfig.display());
    helm.args(arguments).arg(chart).current_dir(folder).env_clear();
    let start = Instant::now();
    let output = helm.env("HOME", folder).env("KUBECONFIG", kubeconfig).output()?;
    ensure!(output.status.success(), "helm: {}", String::from_utf8_lossy(&output.stderr));
    Ok(start.elapsed().as_secs_f64())
}
