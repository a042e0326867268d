//! The set `dns` on clusters named `a`, `b` and so on, with Addons that act only when they are told to.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use davit_api::{API_VERSION, AddonSetStatus, Condition, TargetCluster, keys};
use futures::FutureExt;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::hub::{FakeHub, release};
use crate::addon_set::{ReconcileCache, reconcile};
use crate::k8s::{Object, ObjectRef};
use crate::ports::Settings;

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

#[derive(Default)]
pub(super) struct SetModel {
    pub(super) hub: FakeHub,
    cache: ReconcileCache,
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
        let mut model = Self::default();
        model.hub.state().releases = vec![release("1.0.0", "v1")];
        let template = json!({"spec": {"plugin": "dns", "version": "v1"}});
        model.put(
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

    pub(super) fn put(&self, target: &ObjectRef, fields: Value) {
        let mut object = Object::named(target);
        json_patch::merge(object.json_mut(), &fields);
        self.hub.state().put(object);
    }

    pub(super) fn get(&self, target: &ObjectRef) -> Option<Object> {
        self.hub.state().objects.get(target).cloned()
    }

    pub(super) fn merge(&self, target: &ObjectRef, patch: Value) {
        self.hub.state().merge(target, &patch);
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
        self.put(&cluster(name), json!({"metadata": {"labels": {"env": "prod"}}, "spec": spec}));
        self.set_reachable(name, true);
    }

    pub(super) fn set_reachable(&self, name: char, is_reachable: bool) {
        let condition = Condition::new(TargetCluster::REACHABLE, is_reachable, "", "", Timestamp::UNIX_EPOCH);
        self.merge(&cluster(name), json!({"status": {"conditions": [condition]}}));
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
        self.hub.state().now += Duration::from_secs(seconds);
    }

    /// One reconcile, by a host that dies after `writes` if that is given.
    pub(super) fn reconcile(&mut self, writes: Option<usize>) {
        self.requeue_at = None;
        let Some(set) = self.get(&set()) else { return };
        let dies_at = writes.map(|writes| self.hub.state().writes + writes);
        self.hub.state().dies_at = dies_at;
        let settings = Settings::default();
        let outcome =
            reconcile(&self.hub, &self.hub, &settings, set, &mut self.cache).now_or_never().unwrap();
        if writes.is_some() {
            self.cache = ReconcileCache::default();
        }
        self.requeue_at = outcome.unwrap_or_default();
    }

    /// Reconciles the set until it writes nothing more, and returns its reason. No Addon is reconciled.
    pub(super) fn reconcile_set(&mut self) -> String {
        for _ in 0..20 {
            let before = self.hub.state().writes;
            self.reconcile(None);
            if self.hub.state().writes == before {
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
            self.hub.state().now = requeue_at;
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
        let (mut new, spec, registered) = (old.clone(), old.at("/spec").clone(), self.get(&cluster(name)));
        let is_reachable =
            registered.as_ref().is_some_and(|it| it.at("/status/conditions/0/status") == "True");
        let is_suspended =
            old.is_held() || registered.as_ref().is_some_and(|it| it.at("/spec/pause") == true);
        let mut applied = old.at("/status/revisions/applied").as_i64();
        let is_applied = applied.is_some() && self.installed.get(&name) == Some(&spec);
        let is_bad =
            self.failing.contains(name) && (spec["version"] == "v2" || spec["pluginDigest"] == "2.0.0");
        let uninstalls = spec["deletionPolicy"] == "Delete" && registered.is_some();
        let (holds, reason) = match () {
            () if old.is_terminating() && !is_suspended && (is_reachable || !uninstalls) => {
                self.installed.retain(|cluster, _| !uninstalls || *cluster != name);
                self.hub.state().objects.remove(&addon(name));
                return true;
            }
            () if !is_reachable => ("Reconciling", "ClusterUnreachable"),
            () if is_suspended && (!is_applied || old.is_terminating()) => ("Reconciling", "Paused"),
            () if !is_applied => {
                self.installed.insert(name, spec);
                applied = Some(applied.unwrap_or(0) + 1);
                new.set(&["metadata", "finalizers"], json!([keys::FINALIZER]));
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
        new.set(&["status"], status);
        new != old && self.hub.state().put(new).is_some()
    }
}
