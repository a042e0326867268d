//! A small, correct plugin, with hooks through which tests break it.

use std::sync::Arc;

use async_trait::async_trait;
use davit_engine::k8s::{Object, ObjectRef};
use davit_engine::plugin::permissions::Permissions;
use davit_engine::plugin::{
    CallError, Context, Description, HealthReport, Moment, Observation, Plugin, Previous, Rendered, Step,
    StepAction,
};
use serde_json::{Value, json};

pub(crate) const IMAGE: &str = "/spec/template/spec/containers/0/image";

/// Installs a Deployment and a Secret into `web`, and a ConfigMap for each name in the value `extras`.
/// The Secret holds a kept password, and an address that is looked up in the ConfigMap `site`.
pub(crate) struct SamplePlugin {
    pub(crate) description: Description,
    pub(crate) digest: fn() -> &'static str,
    /// Edits the rendered objects, which come in this order: the Deployment, the Secret, the extras.
    pub(crate) tamper: fn(&Context, &mut Vec<Value>),
    pub(crate) health: fn(&[Observation]) -> Result<HealthReport, CallError>,
    pub(crate) upgrade: fn(&Context) -> Result<StepAction, CallError>,
    pub(crate) steps_only_between_versions: bool,
}

impl Default for SamplePlugin {
    fn default() -> Self {
        let description = json!({
            "name": "web",
            "pluginVersion": "1.0.0",
            "versions": [{"version": "v1"}, {"version": "v2"}, {"version": "v3"}],
            "defaultVersion": "v1",
            "defaultNamespace": "web",
            "permissions": {
                "write": [{"kinds": ["ConfigMap", "Secret", "Deployment.apps"], "namespaces": ["$target"]}],
                "read": [{"kinds": ["ConfigMap"], "namespaces": ["$target"]}],
            },
        });
        Self {
            description: serde_json::from_value(description).unwrap(),
            digest: || "sha256:01",
            tamper: |_, _| {},
            health: |_| Ok(HealthReport::default()),
            upgrade: |context| Ok(patch_image("replace", IMAGE, context)),
            steps_only_between_versions: false,
        }
    }
}

impl SamplePlugin {
    pub(crate) fn loaded(self) -> Arc<dyn Plugin> {
        Arc::new(self)
    }
}

pub(crate) fn deployment() -> ObjectRef {
    ObjectRef::new("apps/v1", "Deployment", "web", "web")
}

pub(crate) fn config_map(name: &str) -> ObjectRef {
    ObjectRef::new("v1", "ConfigMap", "web", name)
}

pub(crate) fn patch_image(op: &str, path: &str, context: &Context) -> StepAction {
    StepAction::JsonPatch(
        deployment(),
        json!([{"op": op, "path": path, "value": format!("web:{}", context.version)}]),
    )
}

#[async_trait]
impl Plugin for SamplePlugin {
    fn description(&self) -> &Description {
        &self.description
    }

    fn digest(&self) -> &str {
        (self.digest)()
    }

    fn policy(&self) -> Option<&Permissions> {
        None
    }

    async fn render(&self, context: &Context) -> Result<Rendered, CallError> {
        let query = context.query_for(&ObjectRef::new("v1", "ConfigMap", &context.target_namespace, "site"));
        let site = context.answer(&query).ok_or(CallError::MissingLookup(query.into()))?.first();
        let domain = site.map_or("localhost", |site| site.text("/data/domain"));
        let password =
            context.kept.get("password").cloned().unwrap_or_else(|| hex::encode(&context.seed.0[..8]));
        let mut objects = vec![
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {
                "replicas": 2,
                "selector": {"matchLabels": {"app": "web"}},
                "template": {
                    "metadata": {"labels": {"app": "web"}},
                    "spec": {"containers": [{"name": "web", "image": format!("web:{}", context.version)}]},
                },
            }}),
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"},
                "stringData": {"url": format!("https://{domain}"), "password": password}}),
        ];
        let extra = |name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"by": "web"}});
        objects.extend(context.values["extras"].as_array().into_iter().flatten().map(extra));
        (self.tamper)(context, &mut objects);
        let objects = objects.into_iter().map(|object| Object::try_from(object).unwrap()).collect();
        Ok(Rendered { objects, kept: [("password".into(), password)].into(), ..Rendered::default() })
    }

    async fn health(&self, _: &Context, objects: &[Observation]) -> Result<HealthReport, CallError> {
        (self.health)(objects)
    }

    async fn upgrade(
        &self,
        context: &Context,
        previous: &Previous,
        live: &[Object],
    ) -> Result<Vec<Step>, CallError> {
        if self.steps_only_between_versions && previous.version == context.version {
            return Ok(Vec::new());
        }
        let step = Step { when: Moment::Before, action: (self.upgrade)(context)?, irreversible: false };
        Ok(live.iter().any(|object| object.kind() == "Deployment").then_some(step).into_iter().collect())
    }
}
