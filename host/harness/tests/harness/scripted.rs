//! A plugin that renders whatever its values list.

use std::sync::Arc;

use async_trait::async_trait;
use davit_engine::k8s::Object;
use davit_engine::plugin::permissions::Permissions;
use davit_engine::plugin::{
    CallError, Context, Description, HealthReport, Observation, Plugin, Previous, Refusal, Rendered, Step,
};
use serde_json::json;

/// It may write anything, and offers v1, v2 and v3.
///
/// It renders the value `objects`, in which it replaces `$(version)`, `$(instance)` and `$(release)`. With the
/// value `refuseRender` it refuses, and gives that as the message. Every upgrade has the value `steps`.
pub(crate) struct ScriptedPlugin {
    description: Description,
    digest: String,
}

impl ScriptedPlugin {
    /// A release whose digest is its version.
    pub(crate) fn release(name: &str, version: &str, default_version: &str) -> Arc<dyn Plugin> {
        let description = json!({
            "name": name,
            "pluginVersion": version,
            "versions": [{"version": "v1"}, {"version": "v2"}, {"version": "v3"}],
            "defaultVersion": default_version,
            "permissions": {"write": [{"kinds": ["*"]}]},
        });
        Arc::new(Self { description: serde_json::from_value(description).unwrap(), digest: version.into() })
    }
}

#[async_trait]
impl Plugin for ScriptedPlugin {
    fn description(&self) -> &Description {
        &self.description
    }

    fn digest(&self) -> &str {
        &self.digest
    }

    fn policy(&self) -> Option<&Permissions> {
        None
    }

    async fn render(&self, context: &Context) -> Result<Rendered, CallError> {
        if let Some(message) = context.values["refuseRender"].as_str() {
            let refusal =
                Refusal { reason: "Scripted".into(), message: message.into(), ..Refusal::default() };
            return Err(CallError::Refused(Box::new(refusal)));
        }
        let objects = context.values["objects"]
            .to_string()
            .replace("$(version)", &context.version)
            .replace("$(instance)", &context.instance_name)
            .replace("$(release)", &self.digest);
        let objects: Option<Vec<Object>> = serde_json::from_str(&objects).unwrap();
        Ok(Rendered { objects: objects.unwrap_or_default(), ..Rendered::default() })
    }

    async fn health(&self, _: &Context, _: &[Observation]) -> Result<HealthReport, CallError> {
        Ok(HealthReport::default())
    }

    async fn upgrade(&self, context: &Context, _: &Previous, _: &[Object]) -> Result<Vec<Step>, CallError> {
        let steps: Option<Vec<Step>> = serde_json::from_value(context.values["steps"].clone()).unwrap();
        Ok(steps.unwrap_or_default())
    }
}
