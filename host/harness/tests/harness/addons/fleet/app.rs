//! The bundle `app`, which shows its values on the cluster, and a fleet that runs it.

use std::sync::Arc;

use async_trait::async_trait;
use davit_engine::health::{HealthStatus, Verdict};
use davit_engine::k8s::Object;
use davit_engine::plugin::permissions::Permissions;
use davit_engine::plugin::{
    CallError, Context, Description, HealthReport, Observation, Plugin, Previous, Rendered, Step,
};

use super::*;

/// It renders the ConfigMap `app` with its values, a generated `password` and the `build`. Its Deployment
/// never becomes ready if that ConfigMap has the word `broken`. If `mood` is `unwell`, only the plugin finds
/// it unhealthy.
pub(super) struct App {
    description: Description,
    digest: String,
    bundle: &'static str,
    build: &'static str,
}

impl App {
    /// A release of `bundle` on `engine`, which renders `build`.
    pub(super) fn release(bundle: &'static str, engine: u8, build: &'static str) -> Arc<dyn Plugin> {
        Self::offering(&["v1", "v2"], bundle, engine, build)
    }

    /// Such a release with these versions, the first of which is the default.
    pub(super) fn offering(
        versions: &[&str],
        bundle: &'static str,
        engine: u8,
        build: &'static str,
    ) -> Arc<dyn Plugin> {
        let description = json!({
            "name": "app",
            "pluginVersion": "1.0.0",
            "versions": versions.iter().map(|version| json!({"version": version})).collect::<Vec<_>>(),
            "defaultVersion": versions[0],
            "permissions": {"write": [{"kinds": ["*"]}]},
        });
        let (description, digest) = (serde_json::from_value(description).unwrap(), digest(bundle, engine));
        Arc::new(Self { description, digest, bundle, build })
    }
}

pub(super) const BUNDLE: &str = "sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb";

/// The digest that covers both.
pub(super) fn digest(bundle: &str, engine: u8) -> String {
    format!("{}{engine:02}", &bundle[..bundle.len() - 2])
}

#[async_trait]
impl Plugin for App {
    fn description(&self) -> &Description {
        &self.description
    }

    fn digest(&self) -> &str {
        &self.digest
    }

    fn content_digest(&self) -> &str {
        self.bundle
    }

    fn policy(&self) -> Option<&Permissions> {
        None
    }

    async fn render(&self, context: &Context) -> Result<Rendered, CallError> {
        let password =
            context.kept.get("password").cloned().unwrap_or_else(|| format!("{:?}", context.seed.0));
        let data = json!({"version": context.version, "build": self.build, "password": password});
        let data = data.with(context.values.clone()).with(json!({"padding": null}));
        let image = if data.to_string().contains("broken") { "broken" } else { "app" };
        let objects = [config_map("app").with(json!({"data": data})), deployment("app", image)];
        let objects = objects.map(|object| Object::try_from(object).unwrap()).into();
        Ok(Rendered { objects, kept: [("password".into(), password)].into(), ..Rendered::default() })
    }

    async fn health(&self, context: &Context, _: &[Observation]) -> Result<HealthReport, CallError> {
        let verdict = Verdict { status: HealthStatus::Progressing, message: "it feels unwell".into() };
        let veto = (reference(&deployment("app", "app")), verdict);
        let overrides = (context.values["mood"] == "unwell").then_some(veto).into_iter().collect();
        Ok(HealthReport { overrides, ..HealthReport::default() })
    }

    async fn upgrade(&self, _: &Context, _: &Previous, _: &[Object]) -> Result<Vec<Step>, CallError> {
        Ok(Vec::new())
    }
}

/// A source that gives the value `token`.
pub(super) fn token_from(secret: &str) -> Value {
    json!({"kind": "Secret", "name": secret, "key": "token", "targetPath": "token"})
}

/// An override of the cluster `name`.
pub(super) fn only(name: &str, fields: Value) -> Value {
    fields.with(json!({"clusterSelector": {"matchLabels": {"name": name}}}))
}

impl Fleet {
    /// With `app` loaded, and the label `name` on each cluster.
    pub(super) fn with_app() -> Self {
        let fleet = Self::start();
        fleet.rig.world.set_plugins([App::release(BUNDLE, 1, "first")]);
        fleet.edges.iter().for_each(|edge| set_image(edge, "broken", PodState::Stuck));
        NAMES.iter().for_each(|name| fleet.label(name, json!({"name": name})));
        fleet
    }

    /// Rolls out the image `good`, with these further fields. An upgrade times out after 10 seconds.
    pub(super) fn install(&self, spec: Value) -> AddonSetStatus {
        let template = json!({"plugin": "app", "timeout": "10s", "values": {"image": "good"}});
        self.create_set(json!({"template": {"spec": template}}).with(spec));
        self.ready(3)
    }

    pub(super) fn set_value(&self, key: &str, value: &str) {
        self.change(json!({"template": {"spec": {"values": {key: value}}}}));
    }

    /// Rolls out an image that fails.
    pub(super) fn break_image(&self) {
        self.set_value("image", "broken");
        self.rig.wait(60);
    }

    /// Creates or changes the Secret, as a file of values and as a plain value.
    pub(super) fn set_token(&self, secret: &str, token: &str) {
        let secret = ObjectRef::new("v1", "Secret", NAMESPACE, secret);
        let content = json!({"stringData": {"token": token, "values.yaml": format!("token: {token}")}});
        match self.rig.hub().get(&secret) {
            Some(_) => self.rig.merge(&secret, content),
            None => self.rig.create(&object(&secret, content)),
        }
    }

    pub(super) fn edit_cluster(&self, name: &str, spec: Value) {
        self.rig.merge(&target_cluster(name), json!({"spec": spec}));
    }

    pub(super) fn annotate(&self, key: &str, value: &str) {
        self.rig.merge(&set(), json!({"metadata": {"annotations": {key: value}}}));
    }

    /// One key of the ConfigMap on each cluster.
    pub(super) fn shown(&self, key: &str) -> [String; 3] {
        self.texts(&config_map("app"), &format!("/data/{key}"))
    }

    /// The clusters that were written to since the last call.
    pub(super) fn touched(&self) -> String {
        NAMES
            .iter()
            .zip(self.take_changes())
            .filter(|(_, changes)| !changes.is_empty())
            .map(|it| *it.0)
            .collect()
    }
}
