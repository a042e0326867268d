//! Pulls the sources of AddonPlugins, and polls them for changes. Each source has its own task, so that a
//! slow registry does not delay the others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use davit_api::{Backoff, PluginSource};
use davit_sandbox::Size;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::pulled::{PluginSourceRef, PullState, PulledArtifacts, PulledLayer};
use crate::registry::{Access, Address, Credentials, Registry};
use crate::snapshot::Snapshot;

/// The shortest wait between two pulls of a source, whatever its `interval`.
const MIN_PAUSE: Duration = Duration::from_secs(1);
/// The wait after a failed pull, unless the source's `interval` is shorter.
const RETRY_BACKOFF: Backoff = Backoff { first: MIN_PAUSE, max: Duration::from_secs(60) };

/// The settings and credentials for pulling one source.
#[derive(Clone, PartialEq)]
pub struct PullConfig {
    /// From the AddonPlugin's spec.
    pub source: PluginSource,
    /// The `.dockerconfigjson` of its pull Secret.
    pub docker_config: Option<Vec<u8>>,
}

/// Pulls plugins from registries into a [`crate::Catalog`], until it is dropped. Use only one at a time.
pub struct Puller {
    artifacts: watch::Sender<PulledArtifacts>,
    snapshots: watch::Receiver<Arc<Snapshot>>,
    has_started: bool,
    /// Each `JoinSet` holds at most one task, and aborts it when dropped.
    tasks: BTreeMap<PluginSourceRef, (Result<PullConfig, String>, JoinSet<()>)>,
}

impl Puller {
    pub(crate) fn new(
        artifacts: watch::Sender<PulledArtifacts>,
        snapshots: watch::Receiver<Arc<Snapshot>>,
    ) -> Self {
        Self { artifacts, snapshots, has_started: false, tasks: BTreeMap::new() }
    }

    /// Replaces the set of sources to pull. An `Err` gives the reason why that source cannot be pulled for
    /// now. This does not wait for any registry.
    ///
    /// Once the first call returns, each plugin named in it is withheld until all its sources have loaded.
    /// Otherwise a restart during a registry outage would move its Addons to an older release from a
    /// directory.
    pub async fn set_sources(&mut self, configs: BTreeMap<PluginSourceRef, Result<PullConfig, String>>) {
        let is_first = !std::mem::replace(&mut self.has_started, true);
        self.tasks.retain(|source_ref, (config, _)| configs.get(source_ref) == Some(config));
        self.artifacts.send_modify(|artifacts| {
            artifacts.generation += u64::from(is_first);
            artifacts.sources.retain(|source_ref, _| !is_first && configs.contains_key(source_ref));
            for (source_ref, config) in &configs {
                let state = artifacts.sources.entry(source_ref.clone()).or_default();
                if let Err(why) = config {
                    state.error = Some(why.clone());
                }
            }
        });
        for (source_ref, config) in configs {
            self.tasks.entry(source_ref).or_insert_with_key(|source_ref| {
                let mut task = JoinSet::new();
                if let Ok(config) = &config {
                    task.spawn(keep_pulled(source_ref.clone(), config.clone(), self.artifacts.clone()));
                }
                (config, task)
            });
        }
        let generation = self.artifacts.borrow().generation;
        // Wait until the snapshot reflects this puller. That fails only when the runtime shuts down.
        let _ = self.snapshots.wait_for(|snapshot| snapshot.generation == generation).await;
    }
}

async fn keep_pulled(
    source_ref: PluginSourceRef,
    config: PullConfig,
    artifacts: watch::Sender<PulledArtifacts>,
) {
    let PluginSource { timeout: limit, interval, .. } = config.source;
    let is_pinned = source_ref.url.parse().is_ok_and(|address: Address| address.is_pinned());
    let mut failures = 0;
    loop {
        let current = artifacts.borrow().sources.get(&source_ref).and_then(|state| state.layer.clone());
        let result = timeout(limit.0, pull(&config, current)).await.unwrap_or_else(|_| {
            Err(format!("it took more than {limit}; if the registry is only slow, raise timeout"))
        });
        let pause = match &result {
            Ok(_) if is_pinned => None,
            Ok(_) => Some(interval.0),
            Err(_) => Some(interval.0.min(RETRY_BACKOFF.delay(failures))),
        };
        failures = if result.is_ok() { 0 } else { failures.saturating_add(1) };
        artifacts.send_modify(|artifacts| match (artifacts.sources.get_mut(&source_ref), result) {
            (Some(state), Ok(layer)) => *state = PullState { layer: Some(layer), error: None },
            (Some(state), Err(why)) => state.error = Some(why),
            (None, _) => {}
        });
        let Some(pause) = pause else { return };
        sleep(pause.max(MIN_PAUSE)).await;
    }
}

/// Skips the download if the registry still has the same layer as `current`.
async fn pull(config: &PullConfig, current: Option<Arc<PulledLayer>>) -> Result<Arc<PulledLayer>, String> {
    let PullConfig { source, docker_config } = config;
    let address: Address = source.url.parse()?;
    let credentials =
        docker_config.as_ref().map(|json| match Credentials::from_docker_config(json, &address) {
            Ok(Some(credentials)) => Ok(credentials),
            Ok(None) => Err(format!("its pull Secret has no credentials for {}", address.host())),
            Err(why) => Err(format!("its pull Secret is unusable: {why}")),
        });
    let access = Access {
        credentials: credentials.transpose()?,
        plain_http: source.plain_http,
        ca_bundle: source.ca_bundle.clone().into(),
    };
    let registry = Registry::for_pull(address, access).await?;
    let layer = registry.resolve().await?;
    if let Some(current) = current.filter(|current| current.digest == layer.digest) {
        return Ok(current);
    }
    let bytes = registry.download(&layer, Size::mib(source.max_size_mib.into())).await?;
    Ok(Arc::new(PulledLayer { digest: layer.digest, bytes }))
}
