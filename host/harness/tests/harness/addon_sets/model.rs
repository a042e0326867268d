//! The set `dns` on clusters named `a`, `b` and so on, with Addons that act only when they are told to.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use davit_api::{API_VERSION, AddonSetStatus, Condition, TargetCluster, keys};
use davit_engine::batch::webhooks::WebhookRequest;
use davit_engine::k8s::{Object, ObjectRef};
use davit_engine::plugin::Plugin;
use davit_engine::ports::ClusterError;
use davit_harness::{ClusterOptions, Fault, Interceptor, MemoryWorld, Request};
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use crate::objects::{namespace, object};
use crate::scripted::ScriptedPlugin;

/// A release whose digest is its version. Its default addon version is `default`.
pub(super) fn release(version: &str, default: &str) -> Arc<dyn Plugin> {
    ScriptedPlugin::release("dns", version, default)
}

pub(super) fn address(kind: &str, name: &str) -> ObjectRef {
    ObjectRef::new(if kind == "Secret" { "v1" } else { API_VERSION }, kind, "fleet", name)
}

pub(super) fn addon(cluster: char) -> ObjectRef {
    address("Addon", &format!("dns-{cluster}"))
}

pub(super) fn cluster(name: char) -> ObjectRef {
    address("TargetCluster", &name.to_string())
}

pub(super) fn set() -> ObjectRef {
    address("AddonSet", "dns")
}

/// What the host has sent, and how it is answered.
#[derive(Default)]
pub(super) struct Traffic {
    pub(super) writes: usize,
    /// The host is killed when it tries a write after this many.
    dies_at: Option<usize>,
    /// The name of an object to which every write fails, and how.
    pub(super) failing: Option<(String, ClusterError)>,
    /// Each as `LAST_PART_OF_URL BATCH CLUSTERS`.
    pub(super) calls: Vec<String>,
    pub(super) webhooks_fail: bool,
}

#[derive(Default)]
struct TrafficInterceptor(Mutex<Traffic>);

impl Interceptor for TrafficInterceptor {
    fn before_request(&self, world: &MemoryWorld, request: &Request<'_>) -> Option<Fault> {
        let (target, traffic) = (request.write()?.target(), self.0.lock());
        if traffic.dies_at == Some(traffic.writes) {
            world.stop_host();
        }
        let (name, error) = traffic.failing.clone()?;
        (name == target.name).then_some(Fault::Fail(error))
    }

    fn after_write(&self, _: &MemoryWorld, _: &Request<'_>, _: Option<&Object>) {
        self.0.lock().writes += 1;
    }

    fn check_webhook(&self, url: &str) -> Result<(), String> {
        url.starts_with("http://gate/").then_some(()).ok_or_else(|| "its host is not allowed".into())
    }

    fn call_webhook(&self, _: &MemoryWorld, request: &WebhookRequest<'_>) -> Result<u16, String> {
        let (name, mut traffic) = (request.url.trim_start_matches("http://gate/"), self.0.lock());
        traffic.calls.push(
            format!("{name} {} {}", request.body["batch"], request.body["clusters"]).replace(" null", ""),
        );
        Ok(if traffic.webhooks_fail { 503 } else { 200 })
    }
}

pub(super) struct SetModel {
    pub(super) world: MemoryWorld,
    interceptor: Arc<TrafficInterceptor>,
    requeue_at: Option<Timestamp>,
    pub(super) names: BTreeSet<char>,
    /// Clusters on which v2, and the release 2.0.0, fail.
    pub(super) failing: String,
    /// The spec that was last applied to each cluster.
    pub(super) installed: BTreeMap<char, Value>,
}

impl SetModel {
    /// A set at v1 that no host has seen yet.
    pub(super) fn new(clusters: &str, spec: Value) -> Self {
        // The schemas would refuse the names of a large fleet, and take most of each test's time.
        let world =
            MemoryWorld::new(ClusterOptions { validates_schemas: false, ..ClusterOptions::default() });
        let mut model = Self {
            world,
            interceptor: Arc::default(),
            requeue_at: None,
            names: BTreeSet::new(),
            failing: String::new(),
            installed: BTreeMap::new(),
        };
        model.world.intercept(model.interceptor.clone());
        model.world.set_plugins([release("1.0.0", "v1")]);
        model.world.hub().create(namespace(&model.world.settings().namespace)).unwrap();
        let template = json!({"spec": {"plugin": "dns", "version": "v1"}});
        model.create(
            &set(),
            json!({"spec": {"clusterSelector": {"matchLabels": {"env": "prod"}}, "template": template}}),
        );
        model.change(spec);
        clusters.chars().for_each(|name| model.add_cluster(name));
        model
    }

    /// A set that has rolled v1 out, and then got this `rollout`.
    pub(super) fn settled(clusters: &str, rollout: Value) -> Self {
        let mut model = Self::new(clusters, json!({}));
        assert_eq!(model.settle(), "");
        model.change(json!({"rollout": rollout}));
        model
    }

    pub(super) fn traffic(&self) -> MutexGuard<'_, Traffic> {
        self.interceptor.0.lock()
    }

    pub(super) fn create(&self, target: &ObjectRef, fields: Value) {
        self.world.hub().create(object(target, fields)).unwrap();
    }

    pub(super) fn get(&self, target: &ObjectRef) -> Option<Object> {
        self.world.hub().get(target)
    }

    pub(super) fn merge(&self, target: &ObjectRef, patch: Value) {
        self.world.hub().merge(target, patch).unwrap();
    }

    pub(super) fn delete(&self, target: &ObjectRef) {
        self.world.hub().delete(target).unwrap();
    }

    pub(super) fn lose_status(&self, target: &ObjectRef) {
        self.world.hub().set_status(target, Value::Null).unwrap();
    }

    pub(super) fn change(&self, spec: Value) {
        self.merge(&set(), json!({"spec": spec}));
    }

    pub(super) fn set_version(&self, version: &str) {
        self.change(json!({"template": {"spec": {"version": version}}}));
    }

    pub(super) fn annotate(&self, target: &ObjectRef, key: &str, value: Option<&str>) {
        self.merge(target, json!({"metadata": {"annotations": {key: value}}}));
    }

    pub(super) fn label(&self, name: char, key: &str, value: &str) {
        self.merge(&cluster(name), json!({"metadata": {"labels": {key: value}}}));
    }

    pub(super) fn add_cluster(&mut self, name: char) {
        self.names.insert(name);
        let spec = json!({"kubeconfigSecretRef": {"name": "kubeconfig"}});
        self.create(&cluster(name), json!({"metadata": {"labels": {"env": "prod"}}, "spec": spec}));
        self.set_reachable(name, true);
    }

    pub(super) fn set_reachable(&self, name: char, is_reachable: bool) {
        let condition = Condition::new(TargetCluster::REACHABLE, is_reachable, "", "", Timestamp::UNIX_EPOCH);
        self.world.hub().set_status(&cluster(name), json!({"conditions": [condition]})).unwrap();
    }

    pub(super) fn status(&self) -> AddonSetStatus {
        self.get(&set()).map(|set| set.status()).unwrap_or_default()
    }

    /// The first word of the set's reason; empty if it is Ready.
    pub(super) fn reason(&self) -> String {
        self.status().reason.split(':').next().unwrap().into()
    }

    /// The clusters whose Addon has this value in its spec.
    pub(super) fn having(&self, pointer: &str, value: impl Into<Value>) -> String {
        let (pointer, value) = (format!("/spec/{pointer}"), value.into());
        let has_it = |name: &char| self.get(&addon(*name)).is_some_and(|addon| *addon.at(&pointer) == value);
        self.names.iter().copied().filter(has_it).collect()
    }

    pub(super) fn at(&self, version: &str) -> String {
        self.having("version", version)
    }

    pub(super) fn wait(&self, seconds: u64) {
        self.world.pass_time(Duration::from_secs(seconds));
    }

    /// One reconcile, by a host that dies after `writes` if that is given.
    pub(super) fn reconcile(&mut self, writes: Option<usize>) {
        let dies_at = writes.map(|writes| self.traffic().writes + writes);
        self.traffic().dies_at = dies_at;
        self.requeue_at = self.world.reconcile(&set()).unwrap_or_default();
        if writes.is_some() {
            self.world.start_host();
        }
    }

    /// Reconciles the set until it writes nothing more, and returns its reason. No Addon is reconciled.
    pub(super) fn reconcile_set(&mut self) -> String {
        for _ in 0..20 {
            let before = self.traffic().writes;
            self.reconcile(None);
            if self.traffic().writes == before {
                return self.reason();
            }
        }
        panic!("the set does not come to rest: {:#?}", self.status());
    }

    /// Reconciles every Addon until it is done. Returns whether any of them changed.
    pub(super) fn reconcile_addons(&mut self) -> bool {
        let mut has_worked = false;
        for name in self.names.clone() {
            while self.reconcile_addon(name) {
                has_worked = true;
            }
        }
        has_worked
    }

    /// Lets the set and its Addons take turns until neither has more to do. No time passes.
    pub(super) fn settle(&mut self) -> String {
        for _ in 0..200 {
            let reason = self.reconcile_set();
            if !self.reconcile_addons() {
                return reason;
            }
        }
        panic!("the fleet does not come to rest: {:#?}", self.status());
    }

    /// Like [`Self::settle`], but advances the clock to each requeue that the set asks for.
    pub(super) fn finish(&mut self) -> String {
        for _ in 0..200 {
            let reason = self.settle();
            let Some(requeue_at) = self.requeue_at else { return reason };
            self.world.pass_time(requeue_at.duration_since(self.world.now()).unsigned_abs());
        }
        panic!("the set waits for ever: {:#?}", self.status());
    }

    /// Runs until nothing changes. Returns, for each turn, the clusters that `having` newly lists.
    pub(super) fn batches(&mut self, having: impl Fn(&Self) -> String) -> Vec<String> {
        let mut batches = Vec::new();
        loop {
            let before = having(self);
            self.reconcile_set();
            let added: String = having(self).chars().filter(|name| !before.contains(*name)).collect();
            batches.extend(Some(added).filter(|added| !added.is_empty()));
            if !self.reconcile_addons() {
                return batches;
            }
        }
    }

    /// One reconcile of one Addon: it applies in one, and is healthy or has failed in the next.
    pub(super) fn reconcile_addon(&mut self, name: char) -> bool {
        let Some(old) = self.get(&addon(name)) else { return false };
        let (spec, registered) = (old.at("/spec").clone(), self.get(&cluster(name)));
        let is_reachable =
            registered.as_ref().is_some_and(|it| it.at("/status/conditions/0/status") == "True");
        let is_suspended = old.annotation(keys::HOLD) == Some("true")
            || registered.as_ref().is_some_and(|it| it.at("/spec/pause") == true);
        let mut applied = old.at("/status/revisions/applied").as_i64();
        let is_applied = applied.is_some() && self.installed.get(&name) == Some(&spec);
        let is_bad =
            self.failing.contains(name) && (spec["version"] == "v2" || spec["pluginDigest"] == "2.0.0");
        let uninstalls = spec["deletionPolicy"] == "Delete" && registered.is_some();
        let (holds, reason) = match () {
            () if old.is_terminating() && !is_suspended && (is_reachable || !uninstalls) => {
                self.installed.retain(|cluster, _| !uninstalls || *cluster != name);
                self.world.hub().erase(&addon(name)).unwrap();
                return true;
            }
            () if !is_reachable => ("Reconciling", "ClusterUnreachable"),
            () if is_suspended && (!is_applied || old.is_terminating()) => ("Reconciling", "Paused"),
            () if !is_applied => {
                self.installed.insert(name, spec);
                applied = Some(applied.unwrap_or(0) + 1);
                if old.items("/metadata/finalizers").is_empty() {
                    self.merge(&addon(name), json!({"metadata": {"finalizers": [keys::FINALIZER]}}));
                }
                ("Reconciling", "Progressing")
            }
            () if is_bad => ("Stalled", "RolledBack"),
            () => ("Ready", ""),
        };
        let status = json!({
            "observedGeneration": old.at("/metadata/generation"),
            "phase": if applied.is_some() { "Running" } else { "Pending" },
            "reason": reason,
            "revisions": {"applied": applied},
            "conditions": [Condition::new(holds, true, reason, "", Timestamp::UNIX_EPOCH)],
        });
        let has_changed = *old.at("/status") != status;
        if has_changed {
            self.world.hub().set_status(&addon(name), status).unwrap();
        }
        has_changed
    }
}
