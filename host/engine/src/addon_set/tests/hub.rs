//! An in-memory hub, with only the parts of `World` that a set uses.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::batch::webhooks::{WebhookCaller, WebhookRequest};
use crate::k8s::{Discovery, Object, ObjectRef, Query};
use crate::plugin::permissions::Permissions;
use crate::plugin::{
    CallError, Context, Description, HealthReport, Observation, Plugin, Previous, Rendered, Step,
};
use crate::ports::{Cluster, ClusterError, ConnectTarget, Event, World, Write};

#[derive(Default)]
pub(super) struct FakeHub(Mutex<HubState>);

#[derive(Default)]
pub(super) struct HubState {
    pub(super) objects: BTreeMap<ObjectRef, Object>,
    pub(super) now: Timestamp,
    pub(super) releases: Vec<Arc<dyn Plugin>>,
    pub(super) writes: usize,
    /// The host dies when it has made this many writes.
    pub(super) dies_at: Option<usize>,
    /// The name of an object to which every write is refused.
    pub(super) refused: Option<String>,
    /// The name of an object to which every write fails, and how.
    pub(super) failing: Option<(String, ClusterError)>,
    /// Whether this host saw the set with the finalizer `orphan`.
    pub(super) saw_orphan_finalizer: bool,
    /// Each as `LAST_PART_OF_URL BATCH`.
    pub(super) calls: Vec<String>,
    pub(super) webhooks_fail: bool,
    serial: u64,
}

impl FakeHub {
    pub(super) fn state(&self) -> MutexGuard<'_, HubState> {
        self.0.lock().unwrap()
    }
}

impl HubState {
    pub(super) fn put(&mut self, mut object: Object) -> Option<Object> {
        let old = self.objects.remove(&object.reference());
        if object.is_terminating() && object.items("/metadata/finalizers").is_empty() {
            return None;
        }
        self.serial += 1;
        let uid = old.as_ref().map_or(self.serial.to_string(), |old| old.uid().into());
        let generation = old.as_ref().and_then(|old| old.at("/metadata/generation").as_i64()).unwrap_or(0);
        let is_changed = old.is_none_or(|old| {
            old.at("/spec") != object.at("/spec") || old.is_terminating() != object.is_terminating()
        });
        object.set(&["metadata", "uid"], uid);
        object.set(&["metadata", "generation"], generation + i64::from(is_changed));
        object.set(&["metadata", "resourceVersion"], self.serial.to_string());
        self.objects.insert(object.reference(), object.clone());
        Some(object)
    }

    pub(super) fn merge(&mut self, target: &ObjectRef, patch: &Value) -> Option<Object> {
        let mut object = self.objects[target].clone();
        json_patch::merge(object.json_mut(), patch);
        self.put(object)
    }

    pub(super) fn delete(&mut self, target: &ObjectRef) -> Option<Object> {
        self.merge(target, &json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}))
    }
}

#[async_trait]
impl Cluster for FakeHub {
    async fn discover(&self) -> Result<Arc<Discovery>, ClusterError> {
        unreachable!("a set needs no discovery")
    }

    async fn read(&self, query: &Query) -> Result<Vec<Object>, ClusterError> {
        Ok(self.state().objects.values().filter(|object| query.matches(object)).cloned().collect())
    }

    async fn watch(&self, query: &Query) -> Result<Vec<Object>, ClusterError> {
        self.read(query).await
    }

    async fn read_cached(&self, _: &ObjectRef) -> Result<Option<Object>, ClusterError> {
        unreachable!("a set manages no addon's objects")
    }

    fn saw_orphan_finalizer(&self, _: &str) -> bool {
        self.state().saw_orphan_finalizer
    }

    async fn write(&self, write: Write) -> Result<Option<Object>, ClusterError> {
        let (mut state, target) = (self.state(), write.target());
        if state.dies_at == Some(state.writes) {
            return Err(ClusterError::Unreachable("the host is dead".into()));
        }
        if state.refused.as_ref() == Some(&target.name) {
            return Err(ClusterError::Refused("over quota".into()));
        }
        if let Some((_, error)) = state.failing.clone().filter(|(name, _)| *name == target.name) {
            return Err(error);
        }
        state.writes += 1;
        let old = state.objects.get(&target).cloned();
        Ok(match (write, old) {
            (Write::Create(object), None) => state.put(object),
            (Write::MergePatch(_, patch), Some(_)) => state.merge(&target, &patch),
            (Write::JsonPatch(_, patch), Some(mut object)) => {
                let patch: json_patch::Patch = serde_json::from_value(patch).unwrap();
                json_patch::patch(object.json_mut(), &patch).unwrap();
                state.put(object)
            }
            (Write::Status { status, .. }, Some(mut object)) => {
                object.set(&["status"], status);
                state.put(object)
            }
            (Write::Delete { .. }, Some(_)) => state.delete(&target),
            (write, old) => unreachable!("{write:?} on {old:?}"),
        })
    }
}

#[async_trait]
impl World for FakeHub {
    fn now(&self) -> Timestamp {
        self.state().now
    }

    fn random_seed(&self) -> [u8; 32] {
        let mut state = self.state();
        state.serial += 1;
        std::array::from_fn(|index| state.serial.to_le_bytes()[index % 8])
    }

    fn hub(&self) -> &dyn Cluster {
        self
    }

    async fn connect(&self, _: ConnectTarget<'_>) -> Result<Arc<dyn Cluster>, ClusterError> {
        unreachable!("a set waits for no cluster's answer")
    }

    fn releases(&self, _: &str) -> Vec<Arc<dyn Plugin>> {
        self.state().releases.clone()
    }

    async fn emit(&self, _: &Object, _: Event) {}
}

#[async_trait]
impl WebhookCaller for FakeHub {
    fn check(&self, url: &str) -> Result<(), String> {
        url.starts_with("http://gate/").then_some(()).ok_or_else(|| "its host is not allowed".into())
    }

    async fn call(&self, request: WebhookRequest<'_>) -> Result<u16, String> {
        let mut state = self.state();
        state.calls.push(format!(
            "{} {}",
            request.url.trim_start_matches("http://gate/"),
            request.body["batch"]
        ));
        Ok(if state.webhooks_fail { 503 } else { 200 })
    }
}

/// A release whose digest is its version. Its default addon version is `default`.
pub(super) fn release(version: &str, default: &str) -> Arc<dyn Plugin> {
    let versions = ["v1", "v2", "v3"].map(|version| json!({"version": version}));
    let description =
        json!({"name": "dns", "pluginVersion": version, "versions": versions, "defaultVersion": default});
    Arc::new(FakePlugin(serde_json::from_value(description).unwrap(), version.into()))
}

struct FakePlugin(Description, String);

#[async_trait]
impl Plugin for FakePlugin {
    fn description(&self) -> &Description {
        &self.0
    }

    fn digest(&self) -> &str {
        &self.1
    }

    fn policy(&self) -> Option<&Permissions> {
        None
    }

    async fn render(&self, _: &Context) -> Result<Rendered, CallError> {
        unreachable!("a set calls no plugin")
    }

    async fn health(&self, _: &Context, _: &[Observation]) -> Result<HealthReport, CallError> {
        unreachable!("a set calls no plugin")
    }

    async fn upgrade(&self, _: &Context, _: &Previous, _: &[Object]) -> Result<Vec<Step>, CallError> {
        unreachable!("a set calls no plugin")
    }
}
