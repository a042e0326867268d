//! Records the calls that the reconciler core makes to a plugin.

use std::sync::Arc;

use async_trait::async_trait;
use davit_engine::k8s::Object;
use davit_engine::plugin::permissions::Permissions;
use davit_engine::plugin::{
    CallError, Context, Description, HealthReport, Observation, Plugin, Previous, Rendered, Step, StepAction,
};
use parking_lot::Mutex;

use crate::schema;

/// Forwards every call to the plugin, and records what the checks need.
pub(super) struct PluginSpy {
    plugin: Arc<dyn Plugin>,
    pub(super) first_render: Mutex<Option<(Context, Rendered)>>,
    /// Why a JSON patch from `upgrade` fails on the live object that it targets, if one does.
    pub(super) failed_patch: Mutex<Option<String>>,
    pub(super) refused_upgrade: Mutex<bool>,
}

impl PluginSpy {
    pub(super) fn on(plugin: &Arc<dyn Plugin>) -> Arc<Self> {
        Arc::new(Self {
            plugin: plugin.clone(),
            first_render: Mutex::default(),
            failed_patch: Mutex::default(),
            refused_upgrade: Mutex::default(),
        })
    }
}

#[async_trait]
impl Plugin for PluginSpy {
    fn description(&self) -> &Description {
        self.plugin.description()
    }

    fn digest(&self) -> &str {
        self.plugin.digest()
    }

    fn policy(&self) -> Option<&Permissions> {
        self.plugin.policy()
    }

    fn is_chart(&self) -> bool {
        self.plugin.is_chart()
    }

    async fn render(&self, context: &Context) -> Result<Rendered, CallError> {
        let rendered = self.plugin.render(context).await?;
        self.first_render.lock().get_or_insert_with(|| (context.clone(), rendered.clone()));
        Ok(rendered)
    }

    async fn health(&self, context: &Context, objects: &[Observation]) -> Result<HealthReport, CallError> {
        self.plugin.health(context, objects).await
    }

    async fn upgrade(
        &self,
        context: &Context,
        previous: &Previous,
        live: &[Object],
    ) -> Result<Vec<Step>, CallError> {
        let outcome = self.plugin.upgrade(context, previous, live).await;
        *self.refused_upgrade.lock() = matches!(outcome, Err(CallError::Refused(_)));
        let steps = outcome?;
        *self.failed_patch.lock() = steps.iter().find_map(|step| {
            let StepAction::JsonPatch(target, patch) = &step.action else { return None };
            let object = live
                .iter()
                .find(|live| live.is(target.group(), &target.kind) && live.name() == target.name)?;
            Some(format!("{}: {}", object.reference(), schema::json_patched(object.json(), patch).err()?))
        });
        Ok(steps)
    }
}
