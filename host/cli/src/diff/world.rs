//! A `World` with the live clusters, but with plugins loaded from local files.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use davit_catalog::{Catalog, Options, Snapshot};
use davit_engine::k8s::Object;
use davit_engine::plugin::Plugin;
use davit_engine::ports::{Cluster, ClusterError, ConnectTarget, Event, World};
use jiff::Timestamp;

pub(super) struct LocalPluginWorld {
    live: Arc<dyn World>,
    loaded: Arc<Snapshot>,
    /// The plugin given as `--plugin`. It replaces every loaded release of the same name.
    replacement: Option<Arc<dyn Plugin>>,
}

impl LocalPluginWorld {
    pub(super) async fn load(
        live: Arc<dyn World>,
        directories: &[PathBuf],
        replacement: Option<&Path>,
    ) -> anyhow::Result<Self> {
        let directories = crate::directories::or_default(directories)?;
        let replacement = match replacement {
            Some(path) => Some(davit_catalog::load(path, &directories, Options::from_env()).await?),
            None => None,
        };
        let loaded = Catalog::open(directories, Options::from_env()).await?.subscribe().borrow().clone();
        Ok(Self { live, loaded, replacement })
    }

    /// The name of the plugin that was given as a file.
    pub(super) fn replaced(&self) -> Option<&str> {
        self.replacement.as_ref().map(|plugin| plugin.description().name.as_str())
    }
}

#[async_trait]
impl World for LocalPluginWorld {
    fn releases(&self, plugin: &str) -> Vec<Arc<dyn Plugin>> {
        match self.replaced() == Some(plugin) {
            true => self.replacement.iter().cloned().collect(),
            false => self.loaded.releases(plugin),
        }
    }

    fn now(&self) -> Timestamp {
        self.live.now()
    }

    fn random_seed(&self) -> [u8; 32] {
        self.live.random_seed()
    }

    fn hub(&self) -> &dyn Cluster {
        self.live.hub()
    }

    async fn connect(&self, target: ConnectTarget<'_>) -> Result<Arc<dyn Cluster>, ClusterError> {
        self.live.connect(target).await
    }

    async fn emit(&self, _: &Object, _: Event) {}
}
