//! One namespace with one WorkloadRollout, `web`. Each revision is named after its image.

use std::sync::Arc;
use std::time::Duration;

use davit_api::{WorkloadKind, WorkloadRolloutStatus as Status};
use davit_engine::k8s::{Object, ObjectRef, Query};
use davit_engine::ports::ClusterError;
use davit_harness::{ClusterOptions, MemoryCluster, MemoryWorld, Occurrence};
use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use super::cluster::{ClusterInterceptor, ClusterState, NAMESPACE, rollout};
use super::controllers::BROKEN;
use crate::objects::{ObjectExt, definition, object};

fn revision(name: &str) -> ObjectRef {
    ObjectRef::new("apps/v1", "ControllerRevision", NAMESPACE, name)
}

pub(super) fn workload(kind: WorkloadKind, image: &str) -> Value {
    let labels = json!({"app": "web"});
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"image": image}]}});
    json!({"apiVersion": kind.api_version(), "kind": kind, "spec": {"selector": {"matchLabels": labels}, "template": template}})
}

/// A spec that holds its workload.
pub(super) fn inline(kind: WorkloadKind, image: &str, replicas: u32) -> Value {
    json!({"workload": workload(kind, image).with(json!({"spec": {"replicas": replicas}}))})
}

/// The patch that `kubectl set image` amounts to.
pub(super) fn set_image(image: &str) -> Value {
    json!({"spec": {"template": {"spec": {"containers": [{"image": image}]}}}})
}

/// Batches from their sizes, such as `1 20% rest`.
pub(super) fn batches(sizes: &str) -> Value {
    let batch = |size: &str| match size.parse::<u32>() {
        _ if size == "rest" => json!({}),
        Ok(count) => json!({"replicas": count}),
        Err(_) => json!({"replicas": size}),
    };
    sizes.split_whitespace().map(batch).collect()
}

pub(super) struct RolloutModel {
    world: MemoryWorld,
    interceptor: Arc<ClusterInterceptor>,
    kind: WorkloadKind,
}

impl RolloutModel {
    /// It has the revisions v1, v2, v3 and broken, and nothing runs.
    pub(super) fn new(kind: WorkloadKind) -> Self {
        // Without schemas, a malformed plan gets as far as the reconciler's own checks.
        let options =
            ClusterOptions { validates_schemas: false, simulates_pods: false, ..ClusterOptions::default() };
        let world = MemoryWorld::new(options);
        let interceptor =
            Arc::new(ClusterInterceptor(Mutex::new(ClusterState::new(world.hub().clone(), kind))));
        world.intercept(interceptor.clone());
        let model = Self { world, interceptor, kind };
        if kind == WorkloadKind::CloneSet {
            model.hub().create(definition(kind.api_version(), "CloneSet")).unwrap();
        }
        for image in ["v1", "v2", "v3", BROKEN] {
            model.add_revision(image, workload(kind, image));
        }
        model
    }

    /// `size` pods of v1 are ready, under a WorkloadRollout that has succeeded.
    pub(super) fn running(kind: WorkloadKind, size: u32) -> Self {
        let model = Self::new(kind);
        for size in [Some(size), None] {
            model.change(json!({"targetRevisionName": "v1", "rolloutPlan": {"targetSize": size}}));
            model.settle_with(ClusterState::run_controllers);
        }
        model.state().trace.clear();
        model
    }

    /// Like [`Self::running`], for an inline workload that was installed with `plan`.
    pub(super) fn running_inline(kind: WorkloadKind, size: u32, plan: Value) -> Self {
        let model = Self::new(kind);
        model.change(inline(kind, "v1", size).with(json!({"rolloutPlan": plan})));
        model.settle_with(ClusterState::run_controllers);
        model.assert_runs(size as usize, "v1");
        model
    }

    pub(super) fn hub(&self) -> &MemoryCluster {
        self.world.hub()
    }

    pub(super) fn state(&self) -> MutexGuard<'_, ClusterState> {
        self.interceptor.0.lock()
    }

    pub(super) fn add_revision(&self, name: &str, data: Value) {
        self.hub().create(object(&revision(name), json!({"data": data}))).unwrap();
    }

    pub(super) fn revisions(&self) -> Vec<Object> {
        self.hub().list(&Query::all("apps/v1", "ControllerRevision", NAMESPACE))
    }

    /// Creates a workload as somebody else, and lets its pods start.
    pub(super) fn add_workload(&self, name: &str, image: &str, replicas: u32, metadata: Value) {
        let fields = json!({"metadata": metadata, "spec": {"replicas": replicas}});
        self.hub().create(object(&self.address(name), workload(self.kind, image).with(fields))).unwrap();
        self.state().observe(&self.address(name));
        self.state().run_controllers();
    }

    /// Merges into a workload, as somebody else.
    pub(super) fn edit_workload(&self, name: &str, patch: Value) {
        self.hub().merge(&self.address(name), patch).unwrap();
        self.state().observe(&self.address(name));
    }

    /// The name of the only workload.
    pub(super) fn workload_name(&self) -> String {
        let [name] = self.workload_names().try_into().unwrap();
        name
    }

    /// The most replicas that any workload asks for.
    pub(super) fn largest_workload(&self) -> u32 {
        let replicas = |name: &String| self.hub().get(&self.address(name))?.at("/spec/replicas").as_u64();
        self.workload_names().iter().filter_map(replicas).max().unwrap_or(0).try_into().unwrap()
    }

    /// Whether `image` is the `currentRevision` of a StatefulSet or CloneSet.
    pub(super) fn is_current_revision(&self, image: &str) -> bool {
        self.hub().get(&self.address("web")).is_some_and(|set| set.text("/status/currentRevision") == image)
    }

    pub(super) fn pods_of(&self, image: &str) -> usize {
        self.state().pods().filter(|pod| pod.image == image).count()
    }

    pub(super) fn delete_workload(&self, name: &str) {
        self.hub().delete(&self.address(name)).unwrap();
        self.state().observe(&self.address(name));
    }

    pub(super) fn workload_names(&self) -> Vec<String> {
        let query = Query::all(self.kind.api_version(), &self.kind.to_string(), NAMESPACE);
        self.hub().list(&query).iter().map(|workload| workload.name().into()).collect()
    }

    /// The reason of each event.
    pub(super) fn events(&self) -> Vec<String> {
        let reason =
            |what| if let Occurrence::Event(event) = what { Some(event.reason.into()) } else { None };
        self.world.timeline().into_iter().map(|entry| entry.what).filter_map(reason).collect()
    }

    pub(super) fn address(&self, workload: &str) -> ObjectRef {
        ObjectRef::new(self.kind.api_version(), &self.kind.to_string(), NAMESPACE, workload)
    }

    /// Merges into the WorkloadRollout, which is created if it is missing.
    pub(super) fn edit(&self, patch: Value) {
        if self.hub().get(&rollout()).is_none() {
            self.hub().create(object(&rollout(), json!({"spec": {"componentName": "web"}}))).unwrap();
        }
        self.hub().merge(&rollout(), patch).unwrap();
    }

    pub(super) fn change(&self, spec: Value) {
        self.edit(json!({"spec": spec}));
    }

    /// Sets the target revision, merges `plan` into the rollout plan, and runs until nothing changes.
    pub(super) fn roll(&self, revision: &str, plan: Value) {
        self.change(json!({"targetRevisionName": revision, "rolloutPlan": plan}));
        self.settle();
    }

    pub(super) fn delete(&self) {
        self.hub().delete(&rollout()).unwrap();
        self.settle();
    }

    pub(super) fn reconcile(&self) -> Result<Option<Timestamp>, ClusterError> {
        self.world.reconcile(&rollout())
    }

    /// Reconciles after every step of the controllers, until there is none. No time passes.
    pub(super) fn settle(&self) {
        self.settle_with(|state| state.tick(0));
    }

    fn settle_with(&self, step: impl Fn(&mut ClusterState) -> bool) {
        for _ in 0..5000 {
            self.reconcile().unwrap();
            if !step(&mut self.state()) {
                return;
            }
        }
        panic!("it never comes to rest: {:#?}", self.status());
    }

    pub(super) fn pass_time(&self, seconds: u64) {
        self.world.pass_time(Duration::from_secs(seconds));
    }

    pub(super) fn wait(&self, seconds: u64) {
        self.pass_time(seconds);
        self.settle();
    }

    pub(super) fn status(&self) -> Status {
        serde_json::from_value(self.hub().get(&rollout()).unwrap().at("/status").clone()).unwrap()
    }

    /// Whether the status describes the current spec.
    pub(super) fn is_current(&self) -> bool {
        self.hub().get(&rollout()).unwrap().generation() == Some(self.status().observed_generation)
    }

    /// The state, which of Ready, Reconciling and Stalled holds, and why.
    pub(super) fn summary(&self) -> String {
        let status = self.status();
        let holding = status.conditions.iter().find(|condition| condition.is_true()).unwrap();
        format!("{} {} {}: {}", status.rolling_state, holding.kind, holding.reason, holding.message)
    }

    #[track_caller]
    pub(super) fn assert_is(&self, start: &str) {
        assert!(self.summary().starts_with(start), "it is {}", self.summary());
    }

    /// That the rollout has succeeded, and that there are `size` pods, all ready and of `image`.
    #[track_caller]
    pub(super) fn assert_runs(&self, size: usize, image: &str) {
        self.assert_is("rolloutSucceed Ready");
        let state = self.state();
        let pods: Vec<_> = state.pods().map(|pod| (pod.image.as_str(), pod.is_ready)).collect();
        assert_eq!(pods, vec![(image, true); size]);
        assert_eq!(self.workload_names().len(), 1);
    }
}
