//! The plugin that a plan's features describe. It offers v1, v2 and v3.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use davit_api::keys;
use davit_engine::k8s::{Object, ObjectRef, Query};
use davit_engine::plugin::permissions::Permissions;
use davit_engine::plugin::{
    CallError, ClusterReads, Context, Description, HealthReport, Moment, Observation, Operation, Plugin,
    Previous, Refusal, Rendered, Step, StepAction,
};
use serde_json::{Value, json};

use crate::plan::{Feature, Features, Release};

pub(crate) const NAME: &str = "app";
pub(crate) const NAMESPACE: &str = "shop";
pub(crate) const AGGREGATED_GROUP: &str = "metrics.example";
pub(crate) const AGGREGATED_API: &str = "metrics.example/v1";
/// The image of a hook that can never start.
pub(crate) const MISSING_IMAGE: &str = "missing";
/// On a Job: the version that it was made for.
pub(crate) const FOR_VERSION: &str = "simulator/for";
/// The start of the key that the patch step of a version adds.
pub(crate) const PATCH_KEY: &str = "patched-for-v";
/// The retries of a `run-job` step.
pub(crate) const JOB_RETRIES: u32 = 2;
/// The label of a Node that the render shows.
pub(crate) const ZONE: &str = "zone";
/// The API version and kind of everything that the plugin renders.
pub(crate) const KINDS: [(&str, &str); 6] = [
    ("v1", "ConfigMap"),
    ("v1", "Secret"),
    ("v1", "PersistentVolumeClaim"),
    ("apps/v1", "Deployment"),
    ("batch/v1", "Job"),
    (AGGREGATED_API, "Meter"),
];

/// All that a render depends on. The ConfigMap `INSTANCE-config` shows it, apart from the password.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Input {
    pub(crate) instance: String,
    pub(crate) version: u8,
    pub(crate) size: i64,
    pub(crate) has_extra: bool,
    pub(crate) has_api: bool,
    /// Differs between releases that render different objects.
    pub(crate) release: String,
    pub(crate) password: String,
    /// Starts with the name of the TargetCluster that it is meant for.
    pub(crate) site: String,
    /// The Node's [`ZONE`].
    pub(crate) zone: String,
}

/// 2 for `v2`.
pub(crate) fn version_number(version: &str) -> u8 {
    version.trim_start_matches('v').parse().unwrap_or(0)
}

/// The instance that an object belongs to, and its role there: `("a", "config")` for `a-config`.
pub(crate) fn split_name(name: &str) -> (&str, &str) {
    name.split_once('-').unwrap_or((name, ""))
}

pub(crate) fn reference(kind: &str, instance: &str, role: &str) -> ObjectRef {
    let api_version = KINDS.iter().find(|it| it.1 == kind).map_or("v1", |it| it.0);
    ObjectRef::new(api_version, kind, NAMESPACE, &format!("{instance}-{role}"))
}

impl Input {
    pub(crate) fn shown_by(config: &Object) -> Self {
        Self {
            instance: split_name(config.name()).0.into(),
            version: version_number(config.text("/data/version")),
            size: config.text("/data/size").parse().unwrap_or(0),
            has_extra: config.text("/data/extra") == "true",
            has_api: config.text("/data/api") == "true",
            release: config.text("/data/release").into(),
            password: String::new(),
            site: config.text("/data/site").into(),
            zone: config.text("/data/zone").into(),
        }
    }

    /// The objects that must be in the cluster. Hooks are not among them, nor what the workload creates.
    pub(crate) fn objects(&self, features: &Features) -> Vec<Object> {
        let has = |feature| features.contains(&feature);
        let labels = json!({"app": self.instance});
        let data = json!({
            "version": format!("v{}", self.version), "size": self.size.to_string(), "release": self.release,
            "extra": self.has_extra.to_string(), "api": self.has_api.to_string(), "site": self.site,
            "zone": self.zone,
        });
        let pod = self.pod(&format!("app:v{}", self.version));
        let deployment = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        let mut objects = vec![
            self.object("ConfigMap", "config", "data", data),
            self.object("Deployment", "server", "spec", deployment),
        ];
        if has(Feature::Password) {
            objects.push(self.object("Secret", "login", "stringData", json!({"password": self.password})));
        }
        if has(Feature::KeptObjects) && self.version == 1 {
            objects.push(self.object(
                "PersistentVolumeClaim",
                "data",
                "spec",
                json!({"accessModes": ["ReadWriteOnce"]}),
            ));
        }
        let first_wave = objects.len();
        objects.push(self.config_map(&format!("only-v{}", self.version)));
        if self.has_extra {
            objects.push(self.config_map("extra"));
            objects.extend(
                has(Feature::KeptObjects).then(|| annotated(self.config_map("kept"), keys::PRUNE, "false")),
            );
        }
        if self.has_api {
            let kind = if has(Feature::AggregatedObject) { "Meter" } else { "ConfigMap" };
            objects.push(self.object(kind, "meter", "data", json!({"unit": "requests"})));
        }
        if has(Feature::Waves) {
            objects
                .iter_mut()
                .skip(first_wave)
                .for_each(|it| it.set(&["metadata", "annotations", keys::WAVE], "1"));
        }
        objects
    }

    fn hooks(&self, features: &Features) -> Vec<Object> {
        let mut hooks = Vec::new();
        for (feature, event) in [
            (Feature::InstallHooks, "install"),
            (Feature::UpgradeHooks, "upgrade"),
            (Feature::DeleteHooks, "delete"),
        ] {
            if !features.contains(&feature) {
                continue;
            }
            for moment in ["pre", "post"] {
                let role = format!("{moment}-{event}");
                let is_stuck = role == "pre-delete" && features.contains(&Feature::StuckDeleteHook);
                let image = if is_stuck { MISSING_IMAGE.into() } else { format!("hook-{role}") };
                let points =
                    if event == "upgrade" { format!("{role},{moment}-rollback") } else { role.clone() };
                let cleanup = features.contains(&Feature::HookCleanup).to_string();
                hooks.push(annotated(
                    annotated(self.job(&role, &image), keys::HOOK, &points),
                    keys::HOOK_CLEANUP,
                    &cleanup,
                ));
            }
        }
        hooks
    }

    fn object(&self, kind: &str, role: &str, field: &str, content: Value) -> Object {
        let mut object = Object::named(&reference(kind, &self.instance, role));
        object.set(&[field], content);
        object
    }

    fn config_map(&self, role: &str) -> Object {
        self.object("ConfigMap", role, "data", json!({"role": role}))
    }

    fn pod(&self, image: &str) -> Value {
        json!({"containers": [{"name": "main", "image": image, "args": [self.size.to_string(), self.password]}]})
    }

    fn job(&self, role: &str, image: &str) -> Object {
        let mut pod = self.pod(image);
        pod["restartPolicy"] = "Never".into();
        let job = self.object("Job", role, "spec", json!({"template": {"spec": pod}}));
        annotated(job, FOR_VERSION, &format!("v{}", self.version))
    }
}

fn annotated(mut object: Object, key: &str, value: &str) -> Object {
    object.set(&["metadata", "annotations", key], value);
    object
}

/// What all releases of a run have in common.
#[derive(Default)]
pub(crate) struct PluginState {
    pub(crate) features: Features,
    /// Whether the next call runs out of time.
    pub(crate) is_slow: AtomicBool,
    /// Whether a first install was rendered without the aggregated API, which no revision could have vouched for.
    pub(crate) has_installed_without_api: AtomicBool,
}

impl PluginState {
    /// The name of the plugin that renders the objects.
    pub(crate) fn name(&self) -> &'static str {
        if self.features.contains(&Feature::Wrapped) { "wrapped-app" } else { NAME }
    }
}

pub(crate) struct SimulatedPlugin {
    state: Arc<PluginState>,
    release: Release,
    description: Description,
    digest: String,
    content_digest: String,
}

impl Release {
    pub(crate) fn digest(self) -> String {
        format!("sha256:{:032}{:032}", self.version, self.engine)
    }

    /// What the release puts into [`Input::release`].
    pub(crate) fn output(self) -> String {
        format!("{}{}", self.version, if self == Self::OTHER_OBJECTS { "-rebuilt" } else { "" })
    }
}

impl SimulatedPlugin {
    pub(crate) fn load(state: &Arc<PluginState>, release: Release) -> Option<Arc<dyn Plugin>> {
        let description = json!({
            "name": state.name(),
            "pluginVersion": format!("{}.0.0", release.version),
            "versions": [{"version": "v1"}, {"version": "v2"}, {"version": "v3"}],
            "defaultVersion": "v1",
            "defaultNamespace": NAMESPACE,
            "permissions": {"write": [{"kinds": ["*"], "namespaces": ["$target"]}], "read": [{"kinds": ["Node"]}]},
            "upgradeOnAdoption": state.features.contains(&Feature::Adoption),
        });
        let (digest, content_digest) = (release.digest(), Release { engine: 0, ..release }.digest());
        let description = serde_json::from_value(description).ok()?;
        Some(Arc::new(Self { state: state.clone(), release, description, digest, content_digest }))
    }

    fn has(&self, feature: Feature) -> bool {
        self.state.features.contains(&feature)
    }

    /// Every call starts with this.
    fn input(&self, context: &Context) -> Result<Input, CallError> {
        if self.state.is_slow.swap(false, Ordering::Relaxed) {
            return Err(CallError::OutOfTime(Duration::from_secs(5)));
        }
        Ok(Input {
            instance: context.instance_name.clone(),
            version: version_number(&context.version),
            size: context.values["size"].as_i64().unwrap_or(0),
            has_extra: context.values["extra"] == true,
            has_api: self.has(Feature::ApiGate) && context.cluster.api_versions.contains(AGGREGATED_API),
            release: self.release.output(),
            password: context.values["password"].as_str().unwrap_or_default().into(),
            site: context.values["site"].as_str().unwrap_or_default().into(),
            zone: if self.has(Feature::NodeLookup) { zone(context)? } else { String::new() },
        })
    }
}

fn zone(context: &Context) -> Result<String, CallError> {
    let query = Query::all("v1", "Node", "").metadata_only();
    match context.answer(&query) {
        None => Err(CallError::MissingLookup(query.into())),
        Some([node]) if node.at("/status").is_null() => Ok(node.label(ZONE).unwrap_or_default().into()),
        Some(_) => Err(CallError::Trapped("the answer is not the metadata of one Node".into())),
    }
}

fn refusal(message: String) -> CallError {
    CallError::Refused(Box::new(Refusal { reason: "Unsupported".into(), message, ..Refusal::default() }))
}

#[async_trait]
impl Plugin for SimulatedPlugin {
    fn description(&self) -> &Description {
        &self.description
    }

    fn digest(&self) -> &str {
        &self.digest
    }

    fn content_digest(&self) -> &str {
        &self.content_digest
    }

    fn policy(&self) -> Option<&Permissions> {
        None
    }

    async fn render(&self, context: &Context) -> Result<Rendered, CallError> {
        let input = self.input(context)?;
        if input.size < 0 {
            return Err(refusal(format!("the size must be positive, in {}", context.values)));
        }
        if context.operation == Operation::Install && !input.has_api {
            self.state.has_installed_without_api.store(true, Ordering::Relaxed);
        }
        let mut objects = input.objects(&self.state.features);
        objects.extend(input.hooks(&self.state.features));
        if self.has(Feature::WorkloadObject) {
            let lock = Object::named(&reference("ConfigMap", &input.instance, "lock"));
            objects.push(annotated(lock, keys::CREATED_BY_WORKLOAD, "true"));
        }
        let mut reads = ClusterReads::nothing();
        if self.has(Feature::ApiGate) {
            reads.add_api(AGGREGATED_API);
        }
        Ok(Rendered { objects, reads, ..Rendered::default() })
    }

    async fn health(&self, context: &Context, _: &[Observation]) -> Result<HealthReport, CallError> {
        self.input(context).map(|_| HealthReport::default())
    }

    async fn upgrade(
        &self,
        context: &Context,
        previous: &Previous,
        live: &[Object],
    ) -> Result<Vec<Step>, CallError> {
        let (input, from) = (self.input(context)?, version_number(&previous.version));
        if context.adopting != (from == 0) {
            return Err(CallError::Trapped("only an adoption has no previous version".into()));
        }
        if input.version < from && self.has(Feature::RefusesDowngrade) {
            return Err(refusal("a downgrade is not supported".into()));
        }
        let when = if self.has(Feature::LateSteps) { Moment::After } else { Moment::Before };
        let step = |action| Step { when, action, irreversible: false };
        let config = reference("ConfigMap", &input.instance, "config");
        let mut steps = Vec::new();
        for version in from + 1..=input.version {
            if self.has(Feature::Patches) && live.iter().any(|object| config.refers_to(object)) {
                steps.push(step(StepAction::MergePatch(
                    config.clone(),
                    json!({"data": {format!("{PATCH_KEY}{version}"): context.version}}),
                )));
            }
            if self.has(Feature::Migrations) {
                let job = input.job(&format!("migrate-v{version}"), "migrate");
                let (start, wait) = if self.has(Feature::RunJob) {
                    (StepAction::RunJob { job, retries: JOB_RETRIES }, None)
                } else {
                    let wait = StepAction::WaitUntilHealthy(job.reference());
                    (StepAction::Apply(job), Some(wait))
                };
                steps.push(Step { irreversible: self.has(Feature::Irreversible), ..step(start) });
                steps.extend(wait.map(step));
            }
            if version == 2 && self.has(Feature::DeleteStep) && self.has(Feature::KeptObjects) {
                steps.push(step(StepAction::Delete(reference(
                    "PersistentVolumeClaim",
                    &input.instance,
                    "data",
                ))));
            }
        }
        Ok(steps)
    }
}
