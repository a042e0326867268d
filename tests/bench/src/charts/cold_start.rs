//! A host that has to compile the Helm engine, and finds that a chart has drifted.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use davit_testbed::{Host, WAIT_TIMEOUT, paths};
use kube::api::DeleteParams;

use crate::addon::{self, NAMESPACE};
use crate::cluster::BenchCluster;
use crate::samples::{Figure, Samples};

const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub(crate) async fn measure(samples: &mut Samples) -> Result<()> {
    let (cluster, name) = (BenchCluster::hub().await?, addon::name(0));
    let mut host = Host::new(cluster.testbed.add_admin("davit").await?)?;
    host.add_plugin(&paths::plugin("helm")?)?;
    addon::write_chart(&host.plugins().join("app"))?;
    cluster.apply(addon::resource(&name, "", NAMESPACE)).await?;
    host.start()?;
    cluster.until_ready(1).await?;
    host.terminate().await?;

    let config_maps = cluster.api("v1", "ConfigMap", NAMESPACE);
    config_maps.delete(&name, &DeleteParams::default()).await?;
    host.use_empty_cache();
    let start = Instant::now();
    host.start()?;
    while config_maps.get_opt(&name).await?.is_none() {
        ensure!(start.elapsed() < WAIT_TIMEOUT, "the drift is not repaired:\n{}", host.log(15));
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    samples.add(Figure::ColdStartTime, start.elapsed().as_secs_f64());
    Ok(())
}
