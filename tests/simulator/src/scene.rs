//! The clusters and resources of a run.

mod disturb;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use davit_api::{API_VERSION, Interval, keys};
use davit_engine::k8s::{Discovery, Object, ObjectRef, Query};
use davit_engine::plugin::Fetch;
use davit_engine::ports::ClusterError;
use davit_harness::{ClusterOptions, MemoryCluster, MemoryWorld, PodRule, PodState};
use serde_json::{Value, json};

use crate::faults::{RequestFaults, VALUES_SECRET};
use crate::plan::{Feature, Features, Release};
use crate::plugin::{self, PluginState, SimulatedPlugin};
use crate::wrapper::Wrapper;

pub(crate) const HUB_NAMESPACE: &str = "davit-system";
/// The label of an object that somebody else has created.
pub(crate) const FOREIGN: &str = "simulator/foreign";
/// Every password starts with this, which no escaping changes.
pub(crate) const PASSWORD_PREFIX: &str = "hunter2xq";

/// The label of a TargetCluster that the set does not select.
pub(crate) const LEFT: &str = "left";
pub(crate) const MIRROR: &str = "mirror.example";
const SOAK: Duration = Duration::from_secs(40);

/// What a user's request comes to. None of the simulator's should fail.
pub(crate) type UserResult = Result<(), ClusterError>;

/// Only the kinds that a run needs, since the core copies and hashes the list of APIs in every reconcile.
pub(crate) fn cluster_options() -> ClusterOptions {
    static DISCOVERY: LazyLock<Arc<Discovery>> = LazyLock::new(|| {
        let mut discovery = Discovery::built_in(Discovery::DEFAULT_VERSION);
        let is_needed = |kind: &str| {
            ["Namespace", "Node", "Pod", "CustomResourceDefinition", "APIService"].contains(&kind)
                || plugin::KINDS.iter().any(|it| it.1 == kind)
        };
        discovery.resources.values_mut().for_each(|kinds| kinds.retain(|kind, _| is_needed(kind)));
        discovery.resources.retain(|_, kinds| !kinds.is_empty());
        Arc::new(discovery)
    });
    ClusterOptions { discovery: DISCOVERY.clone(), validates_schemas: false, simulates_pods: true }
}

pub(crate) fn resource(kind: &str, name: &str) -> ObjectRef {
    ObjectRef::new(API_VERSION, kind, HUB_NAMESPACE, name)
}

/// One Addon of the run, whether or not it exists at the moment.
#[derive(Clone)]
pub(crate) struct Subject {
    pub(crate) addon: ObjectRef,
    /// The name that the plugin sees.
    pub(crate) instance: &'static str,
    /// Empty for the hub.
    pub(crate) cluster_name: &'static str,
    /// Where the user edits its spec: the Addon itself, or its set.
    pub(crate) source: ObjectRef,
}

pub(crate) struct Scene {
    pub(crate) plugin: Arc<PluginState>,
    pub(crate) subjects: Vec<Subject>,
    /// By the TargetCluster's name, the cluster that it leads to now.
    routes: BTreeMap<&'static str, MemoryCluster>,
    /// The first is that of the first Addon, and the last may be the spare.
    pub(crate) clusters: Vec<MemoryCluster>,
    pub(crate) loaded: &'static [Release],
    /// What the repository would say about each version; none if there is no repository.
    fetch: Option<Fetch>,
    /// Whether the host has yet to load the plugin for the first time.
    pub(crate) is_loading: bool,
    pub(crate) faults: RequestFaults,
    pub(crate) is_host_down: bool,
    backup: Option<Vec<Object>>,
    /// Makes each password and each request by annotation differ from the last.
    serial: u32,
}

impl Scene {
    pub(crate) fn set_up(world: &MemoryWorld, features: &Features) -> Result<Self, ClusterError> {
        let has = |feature| features.contains(&feature);
        let subject = |name: &str, instance, cluster_name, kind| Subject {
            addon: resource("Addon", name),
            instance,
            cluster_name,
            source: resource(kind, instance),
        };
        let cluster_name = if has(Feature::Remote) { "east" } else { "" };
        let subjects = if has(Feature::Fleet) {
            let names =
                ["east", "west", "yonder"].into_iter().take(2 + usize::from(has(Feature::ThirdCluster)));
            names.map(|name| subject(&format!("a-{name}"), "a", name, "AddonSet")).collect::<Vec<_>>()
        } else {
            let dependent = has(Feature::Dependent).then(|| subject("b", "b", cluster_name, "Addon"));
            [subject("a", "a", cluster_name, "Addon")].into_iter().chain(dependent).collect()
        };
        let mut scene = Self {
            plugin: Arc::new(PluginState { features: features.clone(), ..PluginState::default() }),
            subjects: subjects.clone(),
            routes: BTreeMap::new(),
            clusters: Vec::new(),
            loaded: &[],
            fetch: None,
            is_loading: false,
            faults: RequestFaults::default(),
            is_host_down: false,
            backup: None,
            serial: 0,
        };
        for Subject { cluster_name, instance, .. } in &subjects {
            if !scene.routes.contains_key(cluster_name) {
                let cluster =
                    if cluster_name.is_empty() { world.default_target() } else { world.add_cluster() };
                scene.prepare(&cluster)?;
                scene.point(world, cluster_name, cluster)?;
                scene.describe_cluster(world, cluster_name)?;
            }
            if has(Feature::WorkloadObject) && has(Feature::ForeignWorkloadObject) {
                create_foreign(
                    &scene.routes[cluster_name],
                    &plugin::reference("ConfigMap", instance, "lock"),
                )?;
            }
        }
        scene.load(world, &[Release::FIRST]);
        scene.set_fetches(world, Fetch::Done);
        scene.rotate_secrets(world)?;
        scene.create_missing(world)?;
        Ok(scene)
    }

    pub(crate) fn has(&self, feature: Feature) -> bool {
        self.plugin.features.contains(&feature)
    }

    /// The cluster that the Addon's kubeconfig leads to now.
    pub(crate) fn cluster_of(&self, subject: &Subject) -> &MemoryCluster {
        &self.routes[subject.cluster_name]
    }

    pub(crate) fn soak(&self) -> Duration {
        if self.has(Feature::FleetSoaks) { SOAK } else { Duration::ZERO }
    }

    pub(crate) fn has_own_inputs(&self) -> bool {
        self.has(Feature::Fleet) && self.has(Feature::OwnInputs)
    }

    fn describe_cluster(&self, world: &MemoryWorld, name: &str) -> UserResult {
        let window = json!({"kind": "Allow", "schedule": "*/5 * * * *", "duration": "1m"});
        let spec =
            json!({"values": {"site": name}, "windows": self.has(Feature::Windows).then_some([window])});
        let patch = json!({"metadata": {"labels": {"name": name}}, "spec": spec});
        edit(world.hub(), &resource("TargetCluster", name), patch)
    }

    /// What the subject's password starts with, and the Secret that has it.
    pub(crate) fn values_secret(&self, subject: &Subject) -> (String, ObjectRef) {
        let owner = if self.has_own_inputs() { format!("-{}", subject.cluster_name) } else { String::new() };
        let secret = ObjectRef::new("v1", "Secret", HUB_NAMESPACE, &format!("{VALUES_SECRET}{owner}"));
        (format!("{PASSWORD_PREFIX}{owner}"), secret)
    }

    fn prepare(&mut self, cluster: &MemoryCluster) -> UserResult {
        self.clusters.push(cluster.clone());
        self.mend_pods(cluster);
        if self.has(Feature::NodeLookup) {
            cluster.create(Object::named(&node()))?;
        }
        if self.has(Feature::Adoption) {
            let mut config = Object::named(&plugin::reference("ConfigMap", "a", "config"));
            config.set(&["data", "version"], "v0");
            cluster.create(config)?;
        }
        self.install_api(cluster)
    }

    fn mend_pods(&self, cluster: &MemoryCluster) {
        cluster.set_pods(PodState::Ready);
        cluster.set_pods(PodRule { image: Some(plugin::MISSING_IMAGE.into()), ..PodState::Stuck.into() });
    }

    pub(crate) fn install_api(&self, cluster: &MemoryCluster) -> UserResult {
        if !self.has(Feature::ApiGate) || cluster.get(&api_definition()).is_some() {
            return Ok(());
        }
        let mut definition = Object::named(&api_definition());
        definition.set(&["spec"], json!({
            "group": plugin::AGGREGATED_GROUP, "scope": "Namespaced", "names": {"kind": "Meter", "plural": "meters"},
            "versions": [{"name": "v1", "served": true, "storage": true}],
        }));
        cluster.create(Object::named(&api_service()))?;
        cluster.create(definition)
    }

    fn point(&mut self, world: &MemoryWorld, name: &'static str, cluster: MemoryCluster) -> UserResult {
        if !name.is_empty() {
            world.point(HUB_NAMESPACE, name, &cluster)?;
        }
        self.routes.insert(name, cluster);
        Ok(())
    }

    pub(crate) fn load(&mut self, world: &MemoryWorld, releases: &'static [Release]) {
        self.loaded = releases;
        let available = releases.iter().filter(|_| !self.is_fetching());
        let available = available.filter_map(|release| SimulatedPlugin::load(&self.plugin, *release));
        world.set_plugins(
            available.chain(self.has(Feature::Wrapped).then(|| Wrapper::load(&self.plugin)).flatten()),
        );
    }

    fn set_fetches(&mut self, world: &MemoryWorld, fetch: Fetch) {
        if self.has(Feature::Repository) {
            self.fetch = Some(fetch);
            self.set_loading(world, self.is_loading);
        }
    }

    fn set_loading(&mut self, world: &MemoryWorld, is_loading: bool) {
        self.is_loading = is_loading;
        let answer = if is_loading { Some(Fetch::Loading) } else { self.fetch.clone() };
        for version in ["v1", "v2", "v3"] {
            world.set_fetch(self.plugin.name(), version, answer.clone());
        }
        self.load(world, self.loaded);
    }

    /// Whether the plugin's releases are missing for the moment.
    pub(crate) fn is_fetching(&self) -> bool {
        self.is_loading || self.fetch.as_ref().is_some_and(|fetch| *fetch != Fetch::Done)
    }

    /// Whether a status may be out of date because the host has not finished its first attempt to get the plugin.
    pub(crate) fn is_starting(&self) -> bool {
        self.is_loading || matches!(self.fetch, Some(Fetch::Pending(_)))
    }

    pub(crate) fn next_serial(&mut self) -> u32 {
        self.serial += 1;
        self.serial
    }

    pub(crate) fn rotate_secrets(&mut self, world: &MemoryWorld) -> UserResult {
        let owners = if self.has_own_inputs() { self.subjects.len() } else { 1 };
        self.subjects.clone().iter().take(owners).try_for_each(|subject| self.rotate_secret(world, subject))
    }

    fn rotate_secret(&mut self, world: &MemoryWorld, subject: &Subject) -> UserResult {
        if !self.has(Feature::Password) {
            return Ok(());
        }
        let serial = self.next_serial() as usize;
        let (prefix, address) = self.values_secret(subject);
        let password = format!("{prefix}&<\"it's\\{}", "z".repeat(serial + self.plugin.features.len()));
        let mut secret = Object::named(&address);
        secret.set(&["stringData", "values.yaml"], json!({"password": password}).to_string());
        // The invariants read it from here, so that they need not decode the values.
        secret.set(&["metadata", "annotations", "simulator/password"], password);
        world.hub().delete(&address)?;
        world.hub().create(secret)
    }

    /// The password that the Secret has now. None if the Secret is missing.
    pub(crate) fn password(&self, world: &MemoryWorld, subject: &Subject) -> Option<String> {
        if !self.has(Feature::Password) {
            return Some(String::new());
        }
        Some(world.hub().get(&self.values_secret(subject).1)?.annotation("simulator/password")?.into())
    }

    pub(crate) fn create_missing(&self, world: &MemoryWorld) -> UserResult {
        for subject in &self.subjects {
            if world.hub().get(&subject.source).is_none() {
                let mut object = Object::named(&subject.source);
                object.set(&["spec"], self.first_spec(subject));
                world.hub().create(object)?;
            }
        }
        Ok(())
    }

    fn first_spec(&self, subject: &Subject) -> Value {
        let version = if self.has(Feature::StartsAtV2) { "v2" } else { "v1" };
        let mut spec =
            json!({"plugin": plugin::NAME, "version": version, "values": {"size": 1, "extra": true}});
        let secret =
            format!("{VALUES_SECRET}{}", if self.has_own_inputs() { "-${cluster.name}" } else { "" });
        for (feature, field, value) in [
            (Feature::Password, "valuesFrom", json!([{"kind": "Secret", "name": secret}])),
            (Feature::Mirrored, "imageRegistries", json!([{"from": "docker.io/library", "to": MIRROR}])),
            (Feature::Adoption, "adopt", json!(true)),
            (Feature::Stay, "onUpgradeFailure", json!("Stay")),
            (Feature::OneRetry, "retry", json!({"limit": 1})),
            (Feature::ShortTimeout, "timeout", json!("1m")),
        ] {
            if self.has(feature) {
                spec[field] = value;
            }
        }
        if self.has(Feature::Fleet) {
            let on_failure = if self.has(Feature::FleetRollsBack) { "Rollback" } else { "Halt" };
            let mut set = json!({
                "clusterSelector": {"matchExpressions": [{"key": LEFT, "operator": "DoesNotExist"}]},
                "template": {"spec": spec},
                "removalPolicy": if self.has(Feature::FleetUninstalls) { "Uninstall" } else { "Orphan" },
                "rollout": {"onFailure": on_failure, "soak": Interval(self.soak())},
            });
            if self.has_own_inputs() {
                set["clusterValues"] = json!({"site": "${cluster.values.site}"});
            }
            return set;
        }
        if self.has(Feature::Pinned) {
            spec["pluginDigest"] = Release::FIRST.digest().into();
        }
        if !subject.cluster_name.is_empty() {
            spec["clusterName"] = subject.cluster_name.into();
        }
        if subject.instance == "b" {
            spec["dependsOn"] = json!(["a"]);
        }
        spec
    }
}

pub(crate) fn node() -> ObjectRef {
    ObjectRef::new("v1", "Node", "", "worker")
}

fn api_service() -> ObjectRef {
    ObjectRef::new("apiregistration.k8s.io/v1", "APIService", "", "v1.metrics.example")
}

/// The in-memory cluster has no aggregation, so a CRD serves the API's kind.
fn api_definition() -> ObjectRef {
    ObjectRef::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "meters.metrics.example")
}

fn create_foreign(cluster: &MemoryCluster, target: &ObjectRef) -> UserResult {
    let mut object = Object::named(target);
    object.set(&["metadata", "labels", FOREIGN], "true");
    create_if_absent(cluster, object)
}

pub(crate) fn create_if_absent(cluster: &MemoryCluster, object: Object) -> UserResult {
    if cluster.get(&object.reference()).is_some() { Ok(()) } else { cluster.create(object) }
}

/// Applies a merge patch, unless the object does not exist.
pub(crate) fn edit(cluster: &MemoryCluster, target: &ObjectRef, patch: Value) -> UserResult {
    match cluster.merge(target, patch) {
        Err(ClusterError::NotFound(_)) => Ok(()),
        result => result,
    }
}

/// Sets an annotation on the hub, or with null removes it.
pub(crate) fn annotate(
    world: &MemoryWorld,
    target: &ObjectRef,
    key: &str,
    value: impl Into<Value>,
) -> UserResult {
    edit(world.hub(), target, json!({"metadata": {"annotations": {key: value.into()}}}))
}

impl Subject {
    pub(crate) fn edit_spec(&self, world: &MemoryWorld, spec: Value) -> UserResult {
        let spec = if self.source == self.addon { spec } else { json!({"template": {"spec": spec}}) };
        edit(world.hub(), &self.source, json!({"spec": spec}))
    }

    /// Whether the user's spec has items in this list.
    pub(crate) fn has_any(&self, world: &MemoryWorld, field: &str) -> bool {
        let pointers = [format!("/spec/{field}"), format!("/spec/template/spec/{field}")];
        world.hub().get(&self.source).is_some_and(|it| pointers.iter().any(|at| !it.items(at).is_empty()))
    }

    /// The instance's objects on a cluster, whoever owns them.
    pub(crate) fn objects_on(&self, cluster: &MemoryCluster) -> Vec<Object> {
        let all = plugin::KINDS
            .iter()
            .flat_map(|(api_version, kind)| cluster.list(&Query::all(api_version, kind, plugin::NAMESPACE)));
        all.filter(|object| plugin::split_name(object.name()).0 == self.instance).collect()
    }

    /// Whether the object has this Addon's marks.
    pub(crate) fn owns(&self, object: &Object) -> bool {
        object.annotation(keys::OWNER).and_then(|owner| owner.rsplit('/').next()) == Some(&self.addon.name)
    }
}
