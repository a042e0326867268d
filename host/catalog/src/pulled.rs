//! What has been pulled from registries and repositories. The puller writes it, and the planner reads it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use davit_api::PluginSource;

use crate::signature::{Requirement, Signer, Trust};

/// Versions, by the name of their plugin.
pub type PluginVersions = BTreeMap<String, BTreeSet<String>>;

/// One source of one AddonPlugin.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct PluginSourceRef {
    /// The name of the AddonPlugin, under which the source's releases are served.
    pub(crate) plugin: String,
    /// The source's `url` or `repository`.
    pub(crate) url: String,
    /// Set for a repository.
    pub(crate) chart: Option<String>,
}

impl PluginSourceRef {
    /// From the fields of a source as they are written, with an empty text for one that is left out.
    pub fn new(plugin: &str, url: &str, repository: &str, chart: &str) -> Self {
        let chart = (!repository.is_empty()).then(|| if chart.is_empty() { plugin } else { chart }.into());
        Self { plugin: plugin.into(), url: if chart.is_some() { repository } else { url }.into(), chart }
    }

    pub(crate) fn of(plugin: &str, source: &PluginSource) -> Self {
        Self::new(plugin, &source.url, &source.repository, &source.chart)
    }

    /// Whether it is a Helm HTTP repository.
    pub(crate) fn is_http(&self) -> bool {
        self.chart.is_some() && !self.url.starts_with("oci://")
    }
}

impl fmt::Display for PluginSourceRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(chart) = &self.chart else { return f.write_str(&self.url) };
        // A repository's query is usually a token.
        let repository = self.url.split('?').next().unwrap_or_default();
        write!(f, "{}/{chart}", repository.trim_end_matches('/'))
    }
}

/// One thing to pull: a source's `url`, or one version from its `repository`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ArtifactRef {
    pub(crate) source: PluginSourceRef,
    /// Empty for a `url`.
    pub(crate) version: String,
}

impl ArtifactRef {
    pub(crate) fn new(source: &PluginSourceRef, version: &str) -> Self {
        Self { source: source.clone(), version: version.into() }
    }
}

impl fmt::Display for ArtifactRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.version.as_str() {
            "" => self.source.fmt(f),
            version => write!(f, "{}:{version}", self.source),
        }
    }
}

/// The latest result of pulling each artifact.
#[derive(Default)]
pub(crate) struct PulledArtifacts {
    /// Incremented for each new puller. Artifacts of an earlier generation may be out of date, and are
    /// discarded.
    pub(crate) generation: u64,
    pub(crate) artifacts: BTreeMap<ArtifactRef, PullState>,
    /// Every repository source, with the reason why it cannot be used if there is one.
    pub(crate) repositories: BTreeMap<PluginSourceRef, Option<String>>,
    /// The repository sources that have no `verify`.
    pub(crate) unverified_repositories: Vec<PluginSourceRef>,
}

#[derive(Default)]
pub(crate) struct PullState {
    /// The last layer that was pulled. It is kept when a later pull fails.
    pub(crate) layer: Option<Arc<PulledLayer>>,
    /// Why the last pull failed.
    pub(crate) error: Option<String>,
    /// The repository's answer that it does not have this version. It stands until a pull succeeds, so that
    /// an outage does not put it in doubt.
    pub(crate) not_found: Option<String>,
    /// What the source asked for at the last pull. A new `verify` counts only once a pull has tried it, so
    /// that a release which passes it is never withheld. If the source cannot be pulled, it counts at once.
    pub(crate) requirement: Requirement,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct PulledLayer {
    /// The digest of `bytes`.
    pub(crate) digest: String,
    /// What the source called this content. While it says the same, nothing is downloaded. For an OCI
    /// artifact it is the digest of the manifest.
    pub(crate) revision: String,
    pub(crate) origin: Origin,
    pub(crate) bytes: Bytes,
}

/// What a registry says of a layer. Both are empty for content from anywhere else.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Origin {
    /// The digest of the manifest.
    pub(crate) oci_digest: String,
    /// Set if a signature of that manifest has been verified.
    pub(crate) signer: Option<Signer>,
}

impl Origin {
    /// What pulling the same manifest under `trust` would give. None if its signatures must be read to know.
    pub(crate) fn under(&self, trust: Option<&Trust>) -> Option<Self> {
        let signer = match trust {
            Some(trust) => Some(trust.accept(self.signer.as_ref()?)?),
            None => None,
        };
        Some(Self { oci_digest: self.oci_digest.clone(), signer })
    }
}
