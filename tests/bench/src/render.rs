//! Calls into a plugin, in this process, through the host's own sandbox.

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use davit_catalog::Options;
use davit_engine::k8s::Discovery;
use davit_engine::render::offline::{self, OfflineRequest};
use davit_testbed::paths;
use serde_json::{Map, Value};

use crate::samples::{Figure, Samples, percentile};

/// The cost of a call itself, so the render is the one without the large CRD.
pub(crate) async fn tapp(samples: &mut Samples) -> Result<()> {
    let values = Map::from_iter([("registration".into(), "self".into())]);
    samples.add(Figure::RenderTime, median_seconds(&paths::plugin("tapp-controller")?, values, 2000).await?);
    Ok(())
}

/// Each render has a fresh instance. It ends when the objects are parsed.
pub(crate) async fn median_seconds(plugin: &Path, values: Map<String, Value>, renders: usize) -> Result<f64> {
    let engines = [paths::checkout().join("target/plugins")];
    let options = Options { cache_dir: Some(paths::compile_cache().join("compiled")), observer: None };
    let plugin = davit_catalog::load(plugin, &engines, options).await?;
    let request =
        OfflineRequest { values, discovery: Discovery::built_in("v1.34.0"), ..OfflineRequest::default() };
    let (context, _) = offline::call(plugin.as_ref(), &request).await?;
    let mut times = Vec::new();
    for _ in 0..renders {
        let start = Instant::now();
        let rendered = plugin.render(&context).await?;
        times.push(start.elapsed().as_secs_f64());
        ensure!(!rendered.objects.is_empty(), "the render is empty");
    }
    Ok(percentile(&times, 50))
}
