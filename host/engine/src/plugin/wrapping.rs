//! The types with which one plugin, the *wrapper*, builds on the renders of others.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Plugin;
use crate::k8s::Object;

/// An entry of a description's `wraps`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WrapsEntry {
    /// The name of the wrapped plugin.
    pub plugin: String,
    /// Its addon version. None stands for the wrapper's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
}

/// Names a wrapped plugin at one of its addon versions.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WrappedRef {
    /// The plugin's name.
    pub plugin: String,
    /// The addon version.
    pub version: String,
}

impl fmt::Display for WrappedRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.plugin, self.version)
    }
}

/// The arguments of a wrapper's `render-wrapped` call.
#[derive(Clone, PartialEq)]
pub struct WrappedRequest {
    /// What to render.
    pub target: WrappedRef,
    /// The values, before the defaults of the wrapped plugin's schema are filled in.
    pub values: Map<String, Value>,
}

/// The values may hold secrets.
impl fmt::Debug for WrappedRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WrappedRequest").field("target", &self.target).finish_non_exhaustive()
    }
}

/// A request, and the objects that the wrapped plugin rendered for it.
#[derive(Clone, PartialEq)]
pub struct WrappedRender {
    /// The request as the wrapper made it.
    pub request: WrappedRequest,
    /// In an `Arc`, because each call clones its context.
    pub objects: Arc<[Object]>,
}

/// A wrapper, with one release of each plugin that it wraps.
pub struct Composition {
    /// The wrapper alone.
    pub wrapper: Arc<dyn Plugin>,
    /// In the order of `wraps`. Any of them may be a composition itself.
    pub wrapped: Vec<(WrappedRef, Arc<dyn Plugin>)>,
}

impl Composition {
    /// The release that renders `target`.
    pub fn release_of(&self, target: &WrappedRef) -> Option<&Arc<dyn Plugin>> {
        self.wrapped.iter().find(|(wrapped, _)| wrapped == target).map(|(_, release)| release)
    }
}
