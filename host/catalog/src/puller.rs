//! Pulls the sources of AddonPlugins, and polls them for changes. Each artifact has its own task, so that a
//! slow registry does not delay the others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use davit_api::Backoff;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::pulled::{ArtifactRef, PluginSourceRef, PluginVersions, PulledArtifacts};
use crate::remote::{PullConfig, PullError, RETRY_BACKOFF, Remote, Remotes, UnusableSource, version};
use crate::signature::Requirement;
use crate::snapshot::Snapshot;

/// The shortest wait between two pulls of an artifact, whatever its `interval`.
const MIN_PAUSE: Duration = Duration::from_secs(1);
/// The wait after a repository has said that it lacks a version, unless the source's `interval` is shorter.
/// The version may be about to be published. If it is a typo, asking must not go on at that rate.
const NOT_FOUND_BACKOFF: Backoff = Backoff { first: Duration::from_secs(5), max: Duration::from_secs(3600) };

/// Pulls plugins from registries and repositories into a [`crate::Catalog`], until it is dropped. Use only one at a time.
pub struct Puller {
    artifacts: watch::Sender<PulledArtifacts>,
    snapshots: watch::Receiver<Arc<Snapshot>>,
    has_started: bool,
    remotes: Remotes,
    /// Each `JoinSet` holds at most one task, and aborts it when dropped.
    tasks: BTreeMap<ArtifactRef, (Result<PullConfig, UnusableSource>, JoinSet<()>)>,
}

impl Puller {
    pub(crate) fn new(
        artifacts: watch::Sender<PulledArtifacts>,
        snapshots: watch::Receiver<Arc<Snapshot>>,
    ) -> Self {
        Self { artifacts, snapshots, has_started: false, remotes: Remotes::default(), tasks: BTreeMap::new() }
    }

    /// Replaces the set of sources to pull, and the `versions` to fetch from those that are repositories. This
    /// does not wait for any registry.
    ///
    /// Once the first call returns, each plugin named in it is withheld until every `url` of it has loaded.
    /// Otherwise a restart during a registry outage would move its Addons to an older release from a
    /// directory.
    pub async fn set_sources(
        &mut self,
        sources: BTreeMap<PluginSourceRef, Result<PullConfig, UnusableSource>>,
        versions: &PluginVersions,
    ) {
        let is_first = !std::mem::replace(&mut self.has_started, true);
        let configs: BTreeMap<_, _> = (sources.iter())
            .flat_map(|(source, config)| {
                artifacts_of(source, versions).into_iter().map(move |it| (it, config))
            })
            .collect();
        let outdated: Vec<_> = self
            .tasks
            .extract_if(.., |artifact, (config, _)| configs.get(artifact) != Some(&&*config))
            .collect();
        // A task that is only aborted may still write its result, and with it an outdated requirement.
        for (_, (_, mut task)) in outdated {
            task.shutdown().await;
        }
        // A chart that no Addon names yet counts too, or the index would be read again when one does.
        let bare: Vec<_> = sources.keys().map(|source| ArtifactRef::new(source, "")).collect();
        let planned = configs
            .iter()
            .map(|(artifact, config)| (artifact, *config))
            .chain(bare.iter().zip(sources.values()));
        self.remotes.plan(planned.filter_map(|(artifact, config)| Some((artifact, config.as_ref().ok()?))));
        self.artifacts.send_modify(|pulled| {
            pulled.generation += u64::from(is_first);
            pulled.artifacts.retain(|artifact, _| !is_first && configs.contains_key(artifact));
            for (artifact, config) in &configs {
                let state = pulled.artifacts.entry(artifact.clone()).or_default();
                if let Err(UnusableSource { cause, known }) = config {
                    state.error = Some(cause.clone());
                    state.requirement = known.requirement().after(&state.requirement);
                }
            }
            let repositories = sources.iter().filter(|(source, _)| source.chart.is_some());
            let problem = |config: &Result<PullConfig, UnusableSource>| {
                config.as_ref().map_or_else(|it| Some(it.cause.clone()), |config| config.trust().err())
            };
            pulled.repositories =
                repositories.clone().map(|(source, config)| (source.clone(), problem(config))).collect();
            let unverified =
                repositories.filter(|(_, it)| it.as_ref().is_ok_and(|it| it.source.verify.is_none()));
            pulled.unverified_repositories = unverified.map(|(source, _)| source.clone()).collect();
        });
        for (artifact, config) in configs {
            self.tasks.entry(artifact).or_insert_with_key(|artifact| {
                let mut task = JoinSet::new();
                if let Ok(config) = config {
                    let (remote, interval) = (self.remotes.open(artifact, config), config.source.interval.0);
                    let (requirement, pulled) = (config.requirement(), self.artifacts.clone());
                    task.spawn(keep_pulled(artifact.clone(), remote, requirement, interval, pulled));
                }
                (config.clone(), task)
            });
        }
        let generation = self.artifacts.borrow().generation;
        // Wait until the snapshot reflects this puller. That fails only when the runtime shuts down.
        let _ = self.snapshots.wait_for(|snapshot| snapshot.generation == generation).await;
    }
}

fn artifacts_of(source: &PluginSourceRef, versions: &PluginVersions) -> Vec<ArtifactRef> {
    if source.chart.is_none() {
        return vec![ArtifactRef::new(source, "")];
    }
    let wanted = versions.get(&source.plugin).into_iter().flatten();
    wanted.filter(|it| version::check(it).is_ok()).map(|it| ArtifactRef::new(source, it)).collect()
}

async fn keep_pulled(
    artifact: ArtifactRef,
    remote: Remote,
    requirement: Requirement,
    interval: Duration,
    pulled: watch::Sender<PulledArtifacts>,
) {
    let mut failures = 0;
    loop {
        let current = pulled.borrow().artifacts.get(&artifact).and_then(|state| state.layer.clone());
        let start = Instant::now();
        let result = remote.pull(current.clone()).await;
        // The tag may have moved or gone, while what it named before has a signature that passes a new `verify`.
        let verified = match (&current, &result) {
            (Some(current), Err(failure)) => remote.verify_again(current, failure, start.elapsed()).await,
            _ => None,
        };
        let pause = match &result {
            Ok(pulled) => pulled.age.map(|age| interval.saturating_sub(age)),
            Err(PullError::NotFound(_)) => Some(interval.min(NOT_FOUND_BACKOFF.delay(failures))),
            Err(PullError::Unverified(_) | PullError::Failed(_)) => {
                Some(interval.min(RETRY_BACKOFF.delay(failures)))
            }
        };
        failures = if result.is_ok() { 0 } else { failures.saturating_add(1) };
        pulled.send_modify(|pulled| {
            let Some(state) = pulled.artifacts.get_mut(&artifact) else { return };
            state.requirement = requirement.after(&state.requirement);
            if let Some(layer) = verified {
                state.layer = Some(Arc::new(layer));
            }
            match result {
                Ok(pulled) => (state.layer, state.error, state.not_found) = (Some(pulled.layer), None, None),
                Err(PullError::Unverified(why)) => (state.error, state.not_found) = (Some(why), None),
                Err(PullError::NotFound(why)) => {
                    (state.error, state.not_found) = (Some(why.clone()), Some(why))
                }
                Err(PullError::Failed(why)) => state.error = Some(why),
            }
        });
        let Some(pause) = pause else { return };
        sleep(pause.max(MIN_PAUSE)).await;
    }
}
