//! A `World` of files. Its clock and its seed are fixed, so the same files give the same objects.

use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use davit_api::{ValuesKind, ValuesSource};
use davit_engine::k8s::{Discovery, Object, ObjectRef, Query};
use davit_engine::plugin::{Fetch, Plugin};
use davit_engine::ports::{Cluster, ClusterError, ConnectTarget, Event, World, Write};
use jiff::Timestamp;

use crate::local_plugins::LocalPlugins;
use crate::resource_files::ResourceFiles;
use crate::resources::{may_name, values_sources};

/// The value at the `targetPath` of a Secret that is not in the files.
pub(super) const PLACEHOLDER: &str = "UNKNOWN-SECRET-VALUE";

/// A cluster that holds only the given objects.
#[derive(Default)]
pub(crate) struct FileCluster {
    objects: Vec<Object>,
    discovery: Arc<Discovery>,
    /// The sources for which a stand-in is read if their Secret is missing.
    required_secrets: Vec<ValuesSource>,
}

impl FileCluster {
    pub(crate) fn hub(files: &ResourceFiles) -> Self {
        Self { objects: files.objects().cloned().collect(), ..Self::default() }
    }

    pub(super) fn target(objects: &[Object], discovery: &Discovery) -> Self {
        Self { objects: objects.to_vec(), discovery: Arc::new(discovery.clone()), ..Self::default() }
    }

    fn stand_in(&self, query: &Query) -> Option<Object> {
        let name = query.name.as_ref().filter(|_| query.kind == "Secret")?;
        let mut secret = None;
        for source in self.required_secrets.iter().filter(|source| may_name(source, name)) {
            let text = if source.target_path.is_empty() { "" } else { PLACEHOLDER };
            secret
                .get_or_insert_with(|| Object::named(&ObjectRef::new("v1", "Secret", &query.namespace, name)))
                .set(&["data", source.key.as_deref().unwrap_or("values.yaml")], BASE64_STANDARD.encode(text));
        }
        secret
    }
}

/// Whether `object` is a Secret whose data another tool fills in.
pub(super) fn is_unfilled(object: &Object) -> bool {
    object.kind() == "Secret" && object.at("/data").is_null()
}

#[async_trait]
impl Cluster for FileCluster {
    async fn discover(&self) -> Result<Arc<Discovery>, ClusterError> {
        Ok(self.discovery.clone())
    }

    async fn read(&self, query: &Query) -> Result<Vec<Object>, ClusterError> {
        let found: Vec<_> = self.objects.iter().filter(|object| query.matches(object)).cloned().collect();
        let stand_in = self.stand_in(query).filter(|_| found.iter().all(is_unfilled));
        Ok(stand_in.map_or(found, |secret| vec![secret]))
    }

    async fn watch(&self, query: &Query) -> Result<Vec<Object>, ClusterError> {
        self.read(query).await
    }

    async fn read_cached(&self, target: &ObjectRef) -> Result<Option<Object>, ClusterError> {
        Ok(self.read(&target.into()).await?.pop())
    }

    async fn write(&self, _: Write) -> Result<Option<Object>, ClusterError> {
        Err(ClusterError::Unreachable("this command uses no cluster".into()))
    }
}

pub(super) struct FileWorld<'a> {
    hub: FileCluster,
    target: Arc<FileCluster>,
    plugins: &'a LocalPlugins,
}

impl<'a> FileWorld<'a> {
    /// The world in which to render the Addon or AddonSet `subject` for `target`.
    pub(super) fn new(
        files: &ResourceFiles,
        subject: &Object,
        plugins: &'a LocalPlugins,
        target: FileCluster,
    ) -> Self {
        let is_required_secret =
            |source: &ValuesSource| source.kind == ValuesKind::Secret && !source.optional;
        let required_secrets = values_sources(subject).filter(is_required_secret).collect();
        Self {
            hub: FileCluster { required_secrets, ..FileCluster::hub(files) },
            target: Arc::new(target),
            plugins,
        }
    }
}

#[async_trait]
impl World for FileWorld<'_> {
    fn now(&self) -> Timestamp {
        Timestamp::UNIX_EPOCH
    }

    fn random_seed(&self) -> [u8; 32] {
        [0; 32]
    }

    fn hub(&self) -> &dyn Cluster {
        &self.hub
    }

    async fn connect(&self, _: ConnectTarget<'_>) -> Result<Arc<dyn Cluster>, ClusterError> {
        Ok(self.target.clone())
    }

    fn releases(&self, plugin: &str) -> Vec<Arc<dyn Plugin>> {
        self.plugins.releases(plugin)
    }

    fn fetch(&self, plugin: &str, version: &str) -> Option<Fetch> {
        self.plugins.fetch(plugin, version)
    }

    async fn emit(&self, _: &Object, _: Event) {}
}
