//! The `helm` engine beside Helm itself.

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
const CHARTS: usize = 10;

/// `chart` is a folder.
pub(crate) async fn measure(chart: &Path, samples: &mut Samples) -> Result<()> {
    samples.add(Figure::ChartRenderTime, render::median_seconds(chart, Default::default(), RENDERS).await?);
    let home = tempfile::tempdir()?;
    let times: Result<Vec<_>> = (0..RENDERS).map(|_| helm(home.path(), &["template"], chart)).collect();
    samples.add(Figure::HelmTemplateTime, percentile(&times?, 50));

    let cluster = BenchCluster::hub().await?;
    let mut host = Host::new(cluster.testbed.admin().clone())?;
    host.add_plugin(&paths::plugin("helm")?)?;
    samples.add(Figure::ChartlessMemory, settled::memory_when_idle(&mut host).await?.memory as f64);
    for minor in 0..CHARTS {
        helm(&host.plugins(), &["package", "--version", &format!("1.{minor}.0")], chart)?;
    }
    ensure!(fs::read_dir(host.plugins())?.count() > CHARTS, "helm packaged too few charts");
    samples.add(Figure::ChartMemory, settled::memory_when_idle(&mut host).await?.memory as f64);
    Ok(())
}

/// Runs it in `folder`, and returns the seconds that it took.
fn helm(folder: &Path, arguments: &[&str], chart: &Path) -> Result<f64> {
    let (mut helm, start) = (Command::new(paths::tool("helm")?), Instant::now());
    let output =
        helm.args(arguments).arg(chart).current_dir(folder).env_clear().env("HOME", folder).output()?;
    ensure!(output.status.success(), "helm: {}", String::from_utf8_lossy(&output.stderr));
    Ok(start.elapsed().as_secs_f64())
}
