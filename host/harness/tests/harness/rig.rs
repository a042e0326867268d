//! A world whose host has the plugin `scripted`, and the questions that tests ask of it.

use std::sync::Arc;
use std::time::Duration;

use davit_api::{API_VERSION, AddonStatus, Condition, Phase, keys};
use davit_engine::k8s::{Object, ObjectRef, Query};
use davit_engine::ports::{ClusterError, Write};
use davit_harness::{
    ClusterOptions, Destination, Fault, Interceptor, MemoryCluster, MemoryWorld, Occurrence, PodRule,
    PodState, Request, Verb,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::objects::{ObjectExt, object, reference};
use crate::scripted::ScriptedPlugin;

/// The host's namespace.
pub(crate) const NAMESPACE: &str = "davit-system";
pub(crate) const NOTHING: [&str; 0] = [];

/// The spec of an Addon that renders `objects`.
pub(crate) fn rendering(objects: &[&Value]) -> Value {
    json!({"plugin": "scripted", "values": {"objects": objects}})
}

/// [`rendering`], for an attempt that is meant to fail at its first error.
pub(crate) fn trying_once(objects: &[&Value]) -> Value {
    rendering(objects).with(json!({"retry": {"limit": 0}}))
}

pub(crate) fn addon(name: &str) -> ObjectRef {
    ObjectRef::new(API_VERSION, "Addon", NAMESPACE, name)
}

pub(crate) fn is_true(conditions: &[Condition], kind: &str) -> bool {
    conditions.iter().any(|condition| condition.kind == kind && condition.is_true())
}

/// Asserts that a text holds every one of the words.
#[track_caller]
pub(crate) fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in: {text}");
    }
}

/// Gives pods whose image holds this text a state.
pub(crate) fn set_image(cluster: &MemoryCluster, image: &str, state: PodState) {
    cluster.set_pods(PodRule { state, workload: None, image: Some(image.into()) });
}

/// The writes to addons' objects.
#[derive(Default)]
struct ChangeLog {
    /// The UID of the cluster, and `create NAME`, `update NAME`, `delete NAME` or `refused NAME`.
    changes: Mutex<Vec<(String, String)>>,
    refused_kind: Mutex<Option<&'static str>>,
    unreadable_kind: Mutex<Option<&'static str>>,
    writes_until_crash: Mutex<Option<usize>>,
    requests: Mutex<usize>,
}

impl Interceptor for ChangeLog {
    fn before_request(&self, _: &MemoryWorld, request: &Request<'_>) -> Option<Fault> {
        *self.requests.lock() += 1;
        if let Verb::Read(query) | Verb::Watch(query) = request.verb
            && *self.unreadable_kind.lock() == Some(&query.kind)
        {
            let message = format!("conversion webhook for {} failed", query.kind);
            return Some(Fault::Fail(ClusterError::Transient(message)));
        }
        let (Some(write), Destination::Target) = (request.write(), request.destination) else { return None };
        let target = write.target();
        let is_refused = *self.refused_kind.lock() == Some(&target.kind);
        let action = match write {
            _ if is_refused => "refused",
            Write::Delete { .. } => "delete",
            _ if request.cluster.get(&target).is_some() => "update",
            _ => "create",
        };
        self.changes.lock().push((request.cluster.uid().into(), format!("{action} {}", target.name)));
        is_refused.then(|| Fault::Fail(ClusterError::Refused("exceeded quota".into())))
    }

    fn after_write(&self, world: &MemoryWorld, _: &Request<'_>, _: Option<&Object>) {
        let mut left = self.writes_until_crash.lock();
        *left = left.map(|left| left - 1);
        if left.take_if(|left| *left == 0).is_some() {
            world.start_host();
        }
    }
}

/// Each method that changes something then lets the host settle. Only [`Self::wait`] lets time pass.
///
/// A test that fails shows the timeline.
pub(crate) struct Rig {
    pub(crate) world: MemoryWorld,
    log: Arc<ChangeLog>,
}

impl Rig {
    pub(crate) fn start() -> Self {
        Self::with_options(ClusterOptions::default())
    }

    /// Pods of an image with `broken` in its name never start.
    pub(crate) fn with_options(options: ClusterOptions) -> Self {
        let rig = Self { world: MemoryWorld::new(options), log: Arc::default() };
        rig.world.intercept(rig.log.clone());
        set_image(rig.hub(), "broken", PodState::Stuck);
        rig.load("1.0.0");
        rig
    }

    pub(crate) fn hub(&self) -> &MemoryCluster {
        self.world.hub()
    }

    #[track_caller]
    pub(crate) fn wait(&self, seconds: u64) {
        self.world.wait(Duration::from_secs(seconds)).unwrap();
    }

    #[track_caller]
    pub(crate) fn settle(&self) {
        self.wait(0);
    }

    pub(crate) fn restart(&self) {
        self.world.start_host();
        self.settle();
    }

    /// Replaces the host by a new one right after this many writes, on any cluster.
    pub(crate) fn crash_after(&self, writes: usize) {
        *self.log.writes_until_crash.lock() = Some(writes);
    }

    /// Whether the crash that [`Self::crash_after`] asked for has happened.
    pub(crate) fn has_crashed(&self) -> bool {
        self.log.writes_until_crash.lock().is_none()
    }

    /// How many requests the host has made, reads included.
    pub(crate) fn requests(&self) -> usize {
        *self.log.requests.lock()
    }

    /// How often the host has created an object of this name.
    pub(crate) fn creations(&self, name: &str) -> usize {
        self.log.changes.lock().iter().filter(|(_, change)| *change == format!("create {name}")).count()
    }

    /// Replaces the plugin with this release of it.
    pub(crate) fn load(&self, release: &str) {
        self.world.set_plugins([ScriptedPlugin::release("scripted", release, "v1")]);
        self.settle();
    }

    pub(crate) fn set_image(&self, image: &str, state: PodState) {
        set_image(self.hub(), image, state);
        self.settle();
    }

    /// Refuses the host's writes to objects of this kind, as a quota would.
    pub(crate) fn refuse(&self, kind: Option<&'static str>) {
        *self.log.refused_kind.lock() = kind;
    }

    /// Fails the host's reads of this kind, as a conversion webhook that is down would.
    pub(crate) fn break_conversion(&self, kind: &'static str) {
        *self.log.unreadable_kind.lock() = Some(kind);
    }

    #[track_caller]
    pub(crate) fn create(&self, object: &Value) {
        self.hub().create(object.clone()).unwrap();
        self.settle();
    }

    #[track_caller]
    pub(crate) fn merge(&self, target: &ObjectRef, patch: Value) {
        self.hub().merge(target, patch).unwrap();
        self.settle();
    }

    #[track_caller]
    pub(crate) fn delete(&self, target: &ObjectRef) {
        self.hub().delete(target).unwrap();
        self.settle();
    }

    /// Creates an Addon, or replaces its spec.
    #[track_caller]
    pub(crate) fn apply(&self, name: &str, spec: Value) {
        if self.hub().get(&addon(name)).is_none() {
            return self.create(&object(&addon(name), json!({"spec": spec})));
        }
        let patch = json!([{"op": "replace", "path": "/spec", "value": spec}]);
        self.hub().write(Write::JsonPatch(addon(name), patch)).unwrap();
        self.settle();
    }

    /// Installs or upgrades to `objects`, and asserts that the Addon is then ready.
    #[track_caller]
    pub(crate) fn roll_out(&self, name: &str, objects: &[&Value]) -> AddonStatus {
        self.apply(name, rendering(objects));
        self.ready(name)
    }

    /// Merges into an Addon's spec.
    #[track_caller]
    pub(crate) fn change(&self, name: &str, spec: Value) {
        self.merge(&addon(name), json!({"spec": spec}));
    }

    #[track_caller]
    pub(crate) fn annotate(&self, name: &str, key: &str, value: impl Into<Value>) {
        self.merge(&addon(name), json!({"metadata": {"annotations": {key: value.into()}}}));
    }

    /// Deletes an Addon, and asserts that it is then gone.
    #[track_caller]
    pub(crate) fn remove(&self, name: &str) {
        self.delete(&addon(name));
        self.assert_gone(name);
    }

    #[track_caller]
    pub(crate) fn assert_gone(&self, name: &str) {
        assert_eq!(self.hub().get(&addon(name)), None);
    }

    /// An Addon's status, which must describe its current spec.
    #[track_caller]
    pub(crate) fn status(&self, name: &str) -> AddonStatus {
        let addon = self.hub().get(&addon(name)).unwrap();
        let status: AddonStatus = addon.status();
        assert_eq!(status.observed_generation, addon.generation());
        status
    }

    /// The status of an Addon that must be Running and Ready.
    #[track_caller]
    pub(crate) fn ready(&self, name: &str) -> AddonStatus {
        let status = self.status(name);
        assert!(
            status.phase == Some(Phase::Running) && is_true(&status.conditions, Condition::READY),
            "{status:#?}"
        );
        status
    }

    /// The status of an Addon whose reason must have all of the words.
    #[track_caller]
    pub(crate) fn reports(&self, name: &str, words: &[&str]) -> AddonStatus {
        let status = self.status(name);
        assert_mentions(&status.reason, words);
        status
    }

    /// Asserts that an Addon is Stalled for this reason, and returns the message.
    #[track_caller]
    pub(crate) fn stalled(&self, name: &str, reason: &str) -> String {
        let status = self.status(name);
        let stalled = status.condition(Condition::STALLED).unwrap();
        assert!(stalled.is_true() && stalled.reason == reason, "{status:#?}");
        assert!(!is_true(&status.conditions, Condition::READY));
        stalled.message.clone()
    }

    /// The status of an Addon whose rollback must have finished.
    #[track_caller]
    pub(crate) fn rolled_back(&self, name: &str) -> AddonStatus {
        let status = self.status(name);
        assert!(
            status.phase == Some(Phase::Running) && status.reason.starts_with("RolledBack"),
            "{status:#?}"
        );
        status
    }

    /// Every status that an Addon has had, however briefly.
    pub(crate) fn history(&self, name: &str) -> Vec<AddonStatus> {
        let of_addon = |write| match write {
            Write::Status { target, status, .. } if target == addon(name) => {
                serde_json::from_value(status).ok()
            }
            _ => None,
        };
        self.world.writes().into_iter().filter_map(of_addon).collect()
    }

    /// The note of the first event with this reason.
    pub(crate) fn event(&self, reason: &str) -> Option<String> {
        self.world.timeline().into_iter().find_map(|entry| match entry.what {
            Occurrence::Event(event) if event.reason.to_string() == reason => Some(event.note),
            _ => None,
        })
    }

    pub(crate) fn has_event(&self, reason: &str) -> bool {
        self.event(reason).is_some()
    }

    /// The live counterpart of an object on the hub.
    #[track_caller]
    pub(crate) fn live(&self, object: &Value) -> Object {
        self.hub().get(&reference(object)).unwrap()
    }

    /// The names of those of the objects that exist, and are not being deleted.
    pub(crate) fn present(&self, objects: &[&Value]) -> Vec<String> {
        let live = objects.iter().filter_map(|object| self.hub().get(&reference(object)));
        live.filter(|live| !live.is_terminating()).map(|live| live.name().into()).collect()
    }

    pub(crate) fn secrets(&self) -> Vec<Object> {
        self.hub().list(&Query::all("v1", "Secret", NAMESPACE))
    }

    /// How many Secrets hold revisions.
    pub(crate) fn revisions(&self) -> usize {
        self.secrets().iter().filter(|secret| secret.label(keys::REVISION_OF).is_some()).count()
    }

    /// The host's writes to addons' objects on the hub since the last call, such as `create NAME`.
    pub(crate) fn take_changes(&self) -> Vec<String> {
        self.take_changes_on(self.hub())
    }

    pub(crate) fn take_changes_on(&self, cluster: &MemoryCluster) -> Vec<String> {
        let changes = &mut self.log.changes.lock();
        changes.extract_if(.., |(uid, _)| uid == cluster.uid()).map(|(_, change)| change).collect()
    }

    /// Asserts that neither this host nor a new one, which remembers nothing, changes an object in an hour.
    #[track_caller]
    pub(crate) fn assert_stays_at_rest(&self) {
        let before = self.log.changes.lock().clone();
        self.wait(3600);
        self.restart();
        self.wait(3600);
        assert_eq!(*self.log.changes.lock(), before);
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.world.timeline().iter().for_each(|entry| println!("{entry}"));
        }
    }
}
