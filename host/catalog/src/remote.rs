//! The places that plugins are pulled from. Each kind is a [`Source`].

mod helm;
mod index;
mod oci;
mod shared_index;
pub(crate) mod version;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use davit_api::{Backoff, Interval, PluginSource};
use davit_sandbox::Size;

use self::helm::HelmChart;
use self::oci::{LastManifest, OciArtifact};
use self::shared_index::{IndexKey, IndexNeeds, SharedIndex};
use crate::http::Throttle;
use crate::pulled::{ArtifactRef, PluginSourceRef, PulledLayer};
use crate::secret::SecretData;
use crate::signature::{Requirement, Trust, TrustedRoot};

/// The wait after a failed pull, unless the source's `interval` is shorter.
pub(crate) const RETRY_BACKOFF: Backoff =
    Backoff { first: Duration::from_secs(1), max: Duration::from_secs(60) };

/// The settings and credentials for pulling one source.
#[derive(Clone, Default, PartialEq)]
pub struct PullConfig {
    /// From the AddonPlugin's spec.
    pub source: PluginSource,
    /// The content of the Secret that `pullSecretRef` names.
    pub pull_secret: Option<SecretData>,
    /// The content of the Secret that `verify.publicKeysSecretRef` names, if that exists.
    pub public_keys: Option<SecretData>,
    /// What `verify.identities` are verified against.
    pub trusted_root: TrustedRoot,
}

impl PullConfig {
    /// The signers that the source accepts. None if it has no `verify`.
    pub(crate) fn trust(&self) -> Result<Option<Trust>, String> {
        let Self { source, public_keys, trusted_root, .. } = self;
        let Some(verify) = &source.verify else { return Ok(None) };
        if PluginSourceRef::of("", source).is_http() {
            return Err(
                "verify needs an oci:// source, because an HTTP repository has no cosign signatures".into()
            );
        }
        Trust::new(verify, public_keys.as_ref(), trusted_root).map(Some)
    }

    pub(crate) fn requirement(&self) -> Requirement {
        let Some(verify) = &self.source.verify else { return Requirement::None };
        Requirement::new(verify, self.public_keys.as_ref(), self.trust().ok().flatten())
    }

    fn max_size(&self) -> Size {
        Size::mib(self.source.max_size_mib.into())
    }
}

/// A source that cannot be pulled for now.
#[derive(Clone, PartialEq)]
pub struct UnusableSource {
    /// The reason, for its status.
    pub cause: String,
    /// As much of its config as could be read. The `verify` in it still applies to what was pulled earlier.
    pub known: Box<PullConfig>,
}

/// Where one artifact comes from.
#[async_trait]
trait Source: Send + Sync {
    /// The artifact's content, verified against its digest. If that is still `current`, nothing is downloaded.
    async fn pull(&self, current: Option<Arc<PulledLayer>>) -> Result<Pulled, PullError>;

    /// `current` with a signer that `verify` accepts, if it had none and the source has such a signature.
    /// `failure` is the result of the pull that has just ended.
    async fn verify_again(&self, _current: &PulledLayer, _failure: &PullError) -> Option<PulledLayer> {
        None
    }
}

pub(crate) struct Pulled {
    pub(crate) layer: Arc<PulledLayer>,
    /// How long ago the source last confirmed this content. None for content that can never change.
    pub(crate) age: Option<Duration>,
}

/// A message for a status or a terminal. It never has credentials in it, and is the same on every attempt.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum PullError {
    /// The source has answered that it does not have the artifact.
    #[error("{0}")]
    NotFound(String),
    /// The artifact exists, but has not passed `verify`.
    #[error("{0}")]
    Unverified(String),
    #[error("{0}")]
    Failed(String),
}

impl<T: Into<String>> From<T> for PullError {
    fn from(message: T) -> Self {
        Self::Failed(message.into())
    }
}

/// A [`Source`] under its timeout.
pub(crate) struct Remote {
    source: Box<dyn Source>,
    timeout: Interval,
    trust: Result<Option<Trust>, String>,
}

impl Remote {
    pub(crate) async fn pull(&self, current: Option<Arc<PulledLayer>>) -> Result<Pulled, PullError> {
        self.trust.as_ref()?;
        tokio::time::timeout(self.timeout.0, self.source.pull(current)).await.unwrap_or_else(|_| {
            Err(format!("it took more than {}; if the server is only slow, raise timeout", self.timeout)
                .into())
        })
    }

    /// See [`Source::verify_again`]. It shares one timeout with the failed pull, which took the time `spent`.
    pub(crate) async fn verify_again(
        &self,
        current: &PulledLayer,
        failure: &PullError,
        spent: Duration,
    ) -> Option<PulledLayer> {
        let left = self.timeout.0.checked_sub(spent)?;
        tokio::time::timeout(left, self.source.verify_again(current, failure)).await.ok()?
    }
}

/// What all the sources of one puller share.
#[derive(Default)]
pub(crate) struct Remotes {
    throttle: Throttle,
    indexes: BTreeMap<IndexKey, Arc<SharedIndex>>,
}

impl Remotes {
    /// Tells each index what all its users need from it, so that it is read once. Drops the other indexes.
    pub(crate) fn plan<'a>(
        &mut self,
        artifacts: impl IntoIterator<Item = (&'a ArtifactRef, &'a PullConfig)>,
    ) {
        let mut needs = BTreeMap::<_, IndexNeeds>::new();
        for (artifact, config) in artifacts {
            if let Some(chart) = indexed_chart(artifact) {
                needs.entry(IndexKey::of(config)).or_default().add(
                    chart,
                    &artifact.version,
                    config.max_size(),
                );
            }
        }
        self.indexes.retain(|key, _| needs.contains_key(key));
        for (key, needs) in needs {
            self.indexes.entry(key).or_default().set_needs(needs);
        }
    }

    /// The artifact must be among those of the last [`Self::plan`].
    pub(crate) fn open(&mut self, artifact: &ArtifactRef, config: &PullConfig) -> Remote {
        let (config, throttle, timeout) = (config.clone(), self.throttle.clone(), config.source.timeout);
        let trust = config.trust();
        let source: Box<dyn Source> = match indexed_chart(artifact) {
            Some(chart) => Box::new(HelmChart {
                chart: chart.into(),
                version: artifact.version.clone(),
                index: Arc::clone(self.indexes.entry(IndexKey::of(&config)).or_default()),
                config,
                throttle,
                last_manifest: LastManifest::default(),
            }),
            None => Box::new(OciArtifact {
                artifact: artifact.clone(),
                config,
                throttle,
                last_manifest: LastManifest::default(),
            }),
        };
        Remote { source, timeout, trust }
    }
}

/// The chart's name, if it is in a Helm HTTP repository.
fn indexed_chart(artifact: &ArtifactRef) -> Option<&str> {
    artifact.source.chart.as_deref().filter(|_| artifact.source.is_http())
}
