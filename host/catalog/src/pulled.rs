//! What has been pulled from registries. The puller writes it, and the planner reads it.

use std::collections::BTreeMap;
use std::sync::Arc;

/// One source of one AddonPlugin.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct PluginSourceRef {
    /// The name of the AddonPlugin, which is also the plugin that the artifact must contain.
    pub plugin: String,
    /// The URL as written in the AddonPlugin's spec.
    pub url: String,
}

/// The latest result of pulling each source.
#[derive(Default)]
pub(crate) struct PulledArtifacts {
    /// Incremented for each new puller. Artifacts of an earlier generation may be out of date, and are
    /// discarded.
    pub(crate) generation: u64,
    pub(crate) sources: BTreeMap<PluginSourceRef, PullState>,
}

#[derive(Default)]
pub(crate) struct PullState {
    /// The last layer that was pulled. It is kept when a later pull fails.
    pub(crate) layer: Option<Arc<PulledLayer>>,
    /// Why the last pull failed.
    pub(crate) error: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct PulledLayer {
    pub(crate) digest: String,
    pub(crate) bytes: Vec<u8>,
}
