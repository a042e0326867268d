//! `make bench`. docs/performance.md has the method and the figures.

mod addon;
mod charts;
mod cluster;
mod fleet;
mod install;
mod large;
mod render;
mod report;
mod samples;
mod settled;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use davit_testbed::paths;

use self::samples::Samples;

/// Measures the host on real API servers, and prints each figure beside its baseline and its target.
#[derive(Parser)]
struct Args {
    /// By default, all
    parts: Vec<Part>,
    /// Each figure is the median of this many runs
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
    /// The targets are meant for the default; all sizes follow this one
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(10..))]
    addons: u32,
    /// The folder of the chart to render [default: tests/charts/sampler]
    #[arg(long)]
    chart: Option<PathBuf>,
    /// A folder with real charts in charts/ and YAML files in manifests/ [default: ../shared/corpus]
    #[arg(long)]
    corpus: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// A fresh instance and a render of tapp-controller
    Render,
    /// Charts against `helm template`
    Charts,
    /// Charts with 3 MB of output against `helm template`
    LargeCharts,
    /// The memory of real charts and a large bundle on five clusters, and the cost of an unrelated CRD
    RealCharts,
    /// A host that has yet to compile the Helm engine repairs a chart
    ColdStart,
    /// The floor, and the host's install, upgrade, rest, drift repair and restart
    Install,
    /// Drift in one addon of as many objects
    Large,
    /// The same objects through `helm install`
    Helm,
    /// The install among twenty unrelated objects per Addon
    Noise,
    /// The install on two shards
    Shards,
    /// As many TargetClusters as --addons, with ten Addons each
    Fleet,
    /// A tenth as many TargetClusters, of which a tenth hang, or none
    Hanging,
    /// The install of ten times as many
    Scale,
}

#[tokio::main]
async fn main() -> Result<()> {
    let Args { parts, runs, addons, chart, corpus } = Args::parse();
    let chart = std::path::absolute(chart.unwrap_or_else(|| paths::checkout().join("tests/charts/sampler")))?;
    let corpus = std::path::absolute(corpus.unwrap_or_else(|| paths::checkout().join("../shared/corpus")))?;
    let parts = if parts.is_empty() { Part::value_variants() } else { &parts };
    let (mut samples, addons) = (Samples::default(), usize::try_from(addons)?);
    // Runs are the outer loop, so that a temporary slowdown of the machine affects a figure and its baseline
    // alike.
    for run in 1..=runs {
        for part in parts {
            eprintln!("Run {run} of {runs}: {part:?}");
            match part {
                Part::Render => render::tapp(&mut samples).await?,
                Part::Charts => charts::measure(&chart, &mut samples).await?,
                Part::LargeCharts => charts::measure_large(&mut samples).await?,
                Part::RealCharts => charts::real::measure(&corpus, &mut samples).await?,
                Part::ColdStart => charts::cold_start::measure(&mut samples).await?,
                Part::Install => install::beside_floor(addons, &mut samples).await?,
                Part::Large => large::drift(addons, &mut samples).await?,
                Part::Helm => install::with_helm(addons, &mut samples).await?,
                Part::Noise => install::among_unrelated_objects(addons, &mut samples).await?,
                Part::Shards => install::on_two_shards(addons, &mut samples).await?,
                Part::Fleet => fleet::measure(addons, &mut samples).await?,
                Part::Hanging => fleet::measure_hanging((addons / 10).max(10), &mut samples).await?,
                Part::Scale => install::tenfold(addons, &mut samples).await?,
            }
        }
    }
    println!("Medians of {runs} runs, on {} cores\n", std::thread::available_parallelism()?);
    print!("{}", report::table(&samples, addons));
    Ok(())
}
