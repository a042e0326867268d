//! A plugin that wraps whatever its description lists.

use async_trait::async_trait;
use davit_engine::k8s::{Object, Query};
use davit_engine::plugin::permissions::Permissions;
use davit_engine::plugin::{
    CallError, Context, Description, HealthReport, Observation, Operation, Plugin, Previous, Rendered, Step,
    WrappedRequest,
};

use super::*;

/// It renders a ConfigMap of its own name, and sets `editedBy` in those that it wraps. A wrapped plugin gets the
/// value of its name as its values.
///
/// The value `lookUp` names a ConfigMap to read, and `askFor` a version to ask for in place of the listed one. Like
/// many charts, it refuses an upgrade if it looks up its own object and finds none. It keeps its password under the
/// value `keepAs`, if that is given.
pub(super) struct Layer {
    description: Description,
    digest: String,
    content_digest: String,
    policy: Option<Permissions>,
}

impl Layer {
    /// Release 1.0.0, which offers v1 to v3, may write anything and wraps nothing.
    pub(super) fn new(name: &str) -> Self {
        Self::of(json!({
            "name": name,
            "pluginVersion": "1.0.0",
            "versions": [{"version": "v1"}, {"version": "v2"}, {"version": "v3"}],
            "defaultVersion": "v1",
            "permissions": {"write": [{"kinds": ["*"]}]},
        }))
    }

    /// The same with `patch` merged into its description.
    pub(super) fn described(self, patch: Value) -> Self {
        Self::of(json!(self.description).with(patch))
    }

    pub(super) fn with_policy(self, policy: Value) -> Self {
        Self { policy: serde_json::from_value(policy).unwrap(), ..self }
    }

    /// The same as a bundle, whose digest covers an engine.
    pub(super) fn on_an_engine(self) -> Self {
        Self { digest: self.digest.replace("00", "ee"), ..self }
    }

    /// Other content under the same name and version.
    pub(super) fn rebuilt(self) -> Self {
        let digest = self.digest.replace("00", "bb");
        Self { content_digest: digest.clone(), digest, ..self }
    }

    fn of(description: Value) -> Self {
        let description: Description = serde_json::from_value(description).unwrap();
        let digest = hex::encode(format!("{}{}", description.name, description.plugin_version));
        let digest = format!("sha256:{digest:0<64}");
        Self { description, content_digest: digest.clone(), digest, policy: None }
    }

    fn wrapped_objects(&self, context: &Context) -> Result<Vec<Object>, CallError> {
        let mut objects = Vec::new();
        for mut target in self.description.wrapped_at(&context.version) {
            if let Some(version) = context.values["askFor"].as_str() {
                target.version = version.into();
            }
            let values = context.values[&target.plugin].as_object().cloned().unwrap_or_default();
            let request = WrappedRequest { target, values };
            let render = context.wrapped_renders.iter().find(|render| render.request == request);
            objects.extend_from_slice(&render.ok_or(CallError::MissingRender(Box::new(request)))?.objects);
        }
        objects
            .iter_mut()
            .for_each(|object| object.set(&["data", "editedBy"], self.description.name.as_str()));
        Ok(objects)
    }
}

#[async_trait]
impl Plugin for Layer {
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
        self.policy.as_ref()
    }

    async fn render(&self, context: &Context) -> Result<Rendered, CallError> {
        let mut objects = self.wrapped_objects(context)?;
        let password = context.kept.get("password").cloned().unwrap_or_else(|| hex::encode(context.seed.0));
        let mut data = json!({
            "version": context.version,
            "release": self.description.plugin_version,
            "password": password,
            "note": context.values["note"].as_str().unwrap_or_default(),
        });
        if let Some(name) = context.values["lookUp"].as_str() {
            let query = Query::from(&reference(&config_map(name)));
            let found = context.answer(&query).ok_or(CallError::MissingLookup(query.into()))?;
            if found.is_empty() && context.operation == Operation::Upgrade && name == self.description.name {
                return Err(CallError::Refused(Box::default()));
            }
            data["found"] = found.first().map_or("", |it| it.text("/data/key")).into();
        }
        objects.push(config_map(&self.description.name).with(json!({"data": data})).try_into().unwrap());
        Ok(Rendered {
            objects,
            kept: [(context.values["keepAs"].as_str().unwrap_or("password").into(), password)].into(),
            ..Rendered::default()
        })
    }

    async fn health(&self, _: &Context, _: &[Observation]) -> Result<HealthReport, CallError> {
        Ok(HealthReport::default())
    }

    async fn upgrade(&self, _: &Context, _: &Previous, _: &[Object]) -> Result<Vec<Step>, CallError> {
        Ok(Vec::new())
    }
}
