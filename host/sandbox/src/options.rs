//! How a sandbox is configured, and how it reports metrics.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// How a [`crate::Sandbox`] is set up.
#[derive(Clone, Default)]
pub struct Options {
    /// The directory in which compiled plugins are cached between runs. With `None`, nothing is cached on
    /// disk.
    pub cache_dir: Option<PathBuf>,
    /// Receives the outcome of every call and load.
    pub observer: Option<Arc<dyn Observer>>,
}

impl Options {
    /// Caches under `$DAVIT_CACHE_DIR`, else in `davit` under the user's cache directory.
    pub fn from_env() -> Self {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let root = variable("DAVIT_CACHE_DIR")
            .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("davit")))
            .or_else(|| Some(variable("HOME")?.join(".cache/davit")));
        Self { cache_dir: root.map(|root| root.join("compiled")), observer: None }
    }
}

/// Records metrics about plugins. Its methods may be called on any thread, and must not block.
pub trait Observer: Send + Sync {
    /// A call of `render`, `health` or `upgrade` ended as `ok`, `lookup`, `refused`, `timeout`, `trap` or
    /// `bad_result`.
    fn called(&self, plugin: &str, export: &'static str, outcome: &'static str, elapsed: Duration);

    /// The load of a file or folder ended as `ok` or `refused`.
    fn loaded(&self, outcome: &'static str);
}
