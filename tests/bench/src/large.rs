//! What one drifted object costs in an addon of very many.

use std::fs;
use std::time::Duration;

use anyhow::Result;

use crate::addon::{self, NAMESPACE};
use crate::cluster::BenchCluster;
use crate::samples::{Figure, Samples};
use crate::{install, settled};

const EDITS: usize = 100;
/// Lets the reconcile that a repair causes end, so that it is not merged with that of the next edit.
const PAUSE: Duration = Duration::from_millis(100);

/// The addon has `objects` objects: copies of the usual four, under different names.
pub(crate) async fn drift(objects: usize, samples: &mut Samples) -> Result<()> {
    let (cluster, copies) = (BenchCluster::hub().await?, objects / addon::objects("", "").len());
    let mut host = cluster.host().await?;
    let all = (0..copies).flat_map(|index| addon::objects(&addon::name(index), NAMESPACE));
    let manifest: String = all.map(|object| format!("---\n{object}\n")).collect();
    fs::write(host.plugins().join("app/v1/app.yaml.j2"), manifest)?;
    cluster.apply(addon::resource("large", "", NAMESPACE)).await?;
    install::install(&cluster, &mut host, 1).await?;
    settled::until_quiet(&host).await?;

    let before = host.usage()?.cpu;
    let (edits, _) = settled::edit_and_await_repair(&cluster, copies, EDITS, PAUSE).await?;
    samples.add(Figure::DriftCpu, (host.usage()?.cpu - before).as_secs_f64() / edits.len() as f64);
    Ok(())
}
