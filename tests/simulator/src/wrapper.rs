//! A plugin that wraps the simulated one, and leaves its objects as they are.

use std::sync::Arc;

use async_trait::async_trait;
use davit_engine::k8s::Object;
use davit_engine::plugin::permissions::Permissions;
use davit_engine::plugin::{
    CallError, ClusterReads, Context, Description, HealthReport, Observation, Plugin, Previous, Rendered,
    Step, WrappedRef, WrappedRequest, WrapsEntry,
};

use crate::plan::Release;
use crate::plugin::{NAME, PluginState, SimulatedPlugin};

pub(crate) struct Wrapper {
    description: Description,
    /// Gives the health and the steps, which are the same in every release.
    rules: Arc<dyn Plugin>,
}

impl Wrapper {
    pub(crate) fn load(state: &Arc<PluginState>) -> Option<Arc<dyn Plugin>> {
        let rules = SimulatedPlugin::load(state, Release::FIRST)?;
        let wraps = vec![WrapsEntry { plugin: state.name().into(), version: None }];
        let description = Description { name: NAME.into(), wraps, ..rules.description().clone() };
        Some(Arc::new(Self { description, rules }))
    }
}

#[async_trait]
impl Plugin for Wrapper {
    fn description(&self) -> &Description {
        &self.description
    }

    fn digest(&self) -> &str {
        "sha256:wrapper"
    }

    fn policy(&self) -> Option<&Permissions> {
        None
    }

    async fn render(&self, context: &Context) -> Result<Rendered, CallError> {
        let Some(render) = context.wrapped_renders.first() else {
            let plugin = self.rules.description().name.clone();
            return Err(CallError::MissingRender(Box::new(WrappedRequest {
                target: WrappedRef { plugin, version: context.version.clone() },
                values: context.values.as_object().cloned().unwrap_or_default(),
            })));
        };
        Ok(Rendered {
            objects: render.objects.to_vec(),
            reads: ClusterReads::nothing(),
            ..Rendered::default()
        })
    }

    async fn health(&self, context: &Context, objects: &[Observation]) -> Result<HealthReport, CallError> {
        self.rules.health(context, objects).await
    }

    async fn upgrade(
        &self,
        context: &Context,
        previous: &Previous,
        live: &[Object],
    ) -> Result<Vec<Step>, CallError> {
        self.rules.upgrade(context, previous, live).await
    }
}
