//! A world that notes what is read through it, and sends no write, not even a dry run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use davit_engine::k8s::{Discovery, Object, ObjectRef, Query};
use davit_engine::plugin::{Fetch, Plugin};
use davit_engine::ports::{Cluster, ClusterError, ConnectTarget, Event, World, Write};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;

/// Objects by a reference that has the group in place of the API version.
pub(super) type Found = BTreeMap<ObjectRef, Object>;

#[derive(Default)]
pub(super) struct Reads {
    pub(super) hub: Found,
    pub(super) target: Found,
    /// The choices that the plugin's schemas offer, which are no secret wherever they come from.
    pub(super) public_words: BTreeSet<String>,
    pub(super) warnings: BTreeSet<String>,
}

pub(super) struct Recorder<'a> {
    world: &'a dyn World,
    hub: RecordedCluster<&'a dyn Cluster>,
}

impl<'a> Recorder<'a> {
    pub(super) fn new(world: &'a dyn World) -> Self {
        let hub =
            RecordedCluster { cluster: world.hub(), reads: Arc::default(), found: |reads| &mut reads.hub };
        Self { world, hub }
    }

    pub(super) fn into_reads(self) -> Reads {
        std::mem::take(&mut self.hub.reads.lock())
    }
}

#[async_trait]
impl World for Recorder<'_> {
    fn now(&self) -> Timestamp {
        self.world.now()
    }

    fn random_seed(&self) -> [u8; 32] {
        self.world.random_seed()
    }

    fn hub(&self) -> &dyn Cluster {
        &self.hub
    }

    async fn connect(&self, target: ConnectTarget<'_>) -> Result<Arc<dyn Cluster>, ClusterError> {
        let (cluster, reads) = (self.world.connect(target).await?, self.hub.reads.clone());
        Ok(Arc::new(RecordedCluster { cluster, reads, found: |reads| &mut reads.target }))
    }

    fn releases(&self, plugin: &str) -> Vec<Arc<dyn Plugin>> {
        let releases = self.world.releases(plugin);
        for description in releases.iter().map(|release| release.description()) {
            for schema in description.versions.iter().filter_map(|it| description.schema_for(&it.version)) {
                add_choices(schema, &mut self.hub.reads.lock().public_words);
            }
        }
        releases
    }

    fn fetch(&self, plugin: &str, version: &str) -> Option<Fetch> {
        self.world.fetch(plugin, version)
    }

    async fn emit(&self, _: &Object, _: Event) {}
}

fn add_choices(schema: &Value, words: &mut BTreeSet<String>) {
    let choices = schema["enum"].as_array().into_iter().flatten().chain(schema.get("const"));
    words.extend(choices.filter_map(Value::as_str).map(String::from));
    let fields = schema.as_object().into_iter().flat_map(|map| map.values());
    fields.chain(schema.as_array().into_iter().flatten()).for_each(|part| add_choices(part, words));
}

struct RecordedCluster<C> {
    cluster: C,
    reads: Arc<Mutex<Reads>>,
    found: fn(&mut Reads) -> &mut Found,
}

#[async_trait]
impl<'a, C: std::ops::Deref<Target = dyn Cluster + 'a> + Send + Sync> Cluster for RecordedCluster<C> {
    fn uid(&self) -> String {
        self.cluster.uid()
    }

    async fn discover(&self) -> Result<Arc<Discovery>, ClusterError> {
        self.cluster.discover().await
    }

    async fn read(&self, query: &Query) -> Result<Vec<Object>, ClusterError> {
        let result = self.cluster.read(query).await.map(|objects| query.project(objects));
        let mut reads = self.reads.lock();
        if let Err(error) = &result {
            reads.warnings.insert(format!("{query} is left out, since it cannot be read: {error}"));
        }
        let found = (self.found)(&mut reads);
        for object in result.iter().flatten() {
            let key = ObjectRef { api_version: object.group().into(), ..object.reference() };
            if !(query.metadata_only && found.contains_key(&key)) {
                found.insert(key, object.clone());
            }
        }
        result
    }

    async fn watch(&self, query: &Query) -> Result<Vec<Object>, ClusterError> {
        self.read(query).await
    }

    async fn read_cached(&self, target: &ObjectRef) -> Result<Option<Object>, ClusterError> {
        let live = self.read(&target.into()).await?.pop();
        Ok(live.filter(|live| live.label(davit_api::keys::MANAGED).is_some()))
    }

    async fn write(&self, _: Write) -> Result<Option<Object>, ClusterError> {
        Err(ClusterError::Refused("a capture only reads".into()))
    }
}
