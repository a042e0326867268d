//! An artifact in an OCI registry.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{PullConfig, PullError, Pulled, Source, version};
use crate::http::Throttle;
use crate::pulled::{ArtifactRef, Origin, PulledLayer};
use crate::registry::{Access, Address, Credentials, Manifest, Registry};

/// A source's `url`, or the tag of a version in its `repository`.
pub(super) struct OciArtifact {
    pub(super) artifact: ArtifactRef,
    pub(super) config: PullConfig,
    pub(super) throttle: Throttle,
    pub(super) last_manifest: LastManifest,
}

#[async_trait]
impl Source for OciArtifact {
    async fn pull(&self, current: Option<Arc<PulledLayer>>) -> Result<Pulled, PullError> {
        let Self { artifact, config, throttle, last_manifest } = self;
        if artifact.source.chart.is_some() {
            version::check(&artifact.version)?;
        }
        let address: Address = artifact.to_string().parse()?;
        let credentials = Credentials::required(config.pull_secret.as_ref(), &address.location())?;
        let registry = connect(&address, credentials, config, throttle).await?;
        let layer =
            match pull_layer(&registry, address.reference(), config, current.clone(), last_manifest).await {
                Err(PullError::NotFound(why)) if artifact.source.chart.is_some() => {
                    let tag = version::other_spelling(address.reference());
                    pull_layer(&registry, &tag, config, current, last_manifest).await.map_err(|error| {
                        match error {
                            PullError::NotFound(_) => PullError::NotFound(why),
                            failed => failed,
                        }
                    })?
                }
                result => result?,
            };
        Ok(Pulled { layer, age: (!address.is_pinned()).then_some(Duration::ZERO) })
    }

    async fn verify_again(&self, current: &PulledLayer, failure: &PullError) -> Option<PulledLayer> {
        let Self { artifact, config, throttle, last_manifest } = self;
        let (trust, digest) = (config.trust().ok()??, &current.origin.oci_digest);
        let has_just_failed = matches!(failure, PullError::Unverified(_)) && last_manifest.is(digest);
        if has_just_failed || current.origin.under(Some(&trust)).is_some() {
            return None;
        }
        let address: Address = artifact.to_string().parse().ok()?;
        let credentials = Credentials::required(config.pull_secret.as_ref(), &address.location()).ok()?;
        let registry = connect(&address, credentials, config, throttle).await.ok()?;
        let signer = registry.verify(digest, &trust).await.ok()?;
        let origin = Origin { oci_digest: digest.clone(), signer: Some(signer) };
        Some(PulledLayer { origin, ..current.clone() })
    }
}

/// The manifest that was last read, with its reference. With it, a pull that keeps failing after that step
/// costs a HEAD each time, and not a GET.
#[derive(Default)]
pub(super) struct LastManifest(Mutex<Option<(String, Manifest)>>);

impl LastManifest {
    fn is(&self, digest: &str) -> bool {
        self.0.lock().as_ref().is_some_and(|(_, last)| last.digest == digest)
    }

    async fn get(&self, registry: &Registry, reference: &str) -> Result<Manifest, PullError> {
        let last = self.0.lock().clone();
        if let Some((_, last)) = last.filter(|(named, _)| named == reference)
            && registry.digest_of(reference).await?.is_some_and(|digest| digest == last.digest)
        {
            return Ok(last);
        }
        let manifest = registry.manifest(reference).await?;
        *self.0.lock() = Some((reference.into(), manifest.clone()));
        Ok(manifest)
    }
}

pub(super) async fn connect(
    address: &Address,
    credentials: Vec<Credentials>,
    config: &PullConfig,
    throttle: &Throttle,
) -> Result<Registry, String> {
    let source = &config.source;
    let access =
        Access { credentials, plain_http: source.plain_http, ca_bundle: source.ca_bundle.clone().into() };
    Registry::for_pull(address, access, throttle).await
}

/// The plugin that `reference`, a tag or a digest, names now.
///
/// The reference is resolved once. The signature and the layer both follow from that manifest's digest, so a
/// tag that moves in between changes nothing.
pub(super) async fn pull_layer(
    registry: &Registry,
    reference: &str,
    config: &PullConfig,
    current: Option<Arc<PulledLayer>>,
    last_manifest: &LastManifest,
) -> Result<Arc<PulledLayer>, PullError> {
    let trust = config.trust()?;
    // Docker Hub counts a GET of a manifest against the pull limit, and not a HEAD.
    if let Some(current) = &current
        && let Some(origin) = current.origin.under(trust.as_ref())
        && registry.digest_of(reference).await?.is_some_and(|digest| digest == current.revision)
    {
        return Ok(Arc::new(PulledLayer { origin, ..PulledLayer::clone(current) }));
    }
    let manifest = last_manifest.get(registry, reference).await?;
    let layer = manifest.plugin_layer()?;
    let signer = match &trust {
        Some(trust) => Some(registry.verify(&manifest.digest, trust).await.map_err(PullError::Unverified)?),
        None => None,
    };
    let origin = Origin { oci_digest: manifest.digest.clone(), signer };
    let bytes = match current.filter(|current| current.digest == layer.digest) {
        Some(current) => current.bytes.clone(),
        None => registry.download(&layer, config.max_size()).await?.into(),
    };
    Ok(Arc::new(PulledLayer { digest: layer.digest, revision: manifest.digest, origin, bytes }))
}
