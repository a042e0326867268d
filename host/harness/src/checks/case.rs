//! The input of a check: one of the plugin's examples at one of its versions.

use std::sync::Arc;

use davit_api::Problem;
use davit_engine::k8s::Object;
use davit_engine::plugin::{Example, Plugin};
use davit_engine::render::{offline, wrapping};

use crate::scenario::{create_given, default_namespace};
use crate::simulation::Simulation;
use crate::world::SimulationError;

/// Why a case cannot be rendered.
#[derive(Debug, thiserror::Error)]
pub(super) enum CaseRenderError {
    /// The example's own objects cannot be created.
    #[error("InvalidExample: {0}")]
    InvalidExample(#[from] SimulationError),
    /// The plugin failed, or the host refused its result.
    #[error("{}: {}", .0.reason, .0.message)]
    Render(Problem),
}

/// One example at one version.
#[derive(Clone, Copy)]
pub(super) struct CheckCase<'a> {
    pub(super) plugin: &'a Arc<dyn Plugin>,
    pub(super) wrapped: &'a [Arc<dyn Plugin>],
    pub(super) example: &'a Example,
    pub(super) version: &'a str,
}

impl CheckCase<'_> {
    pub(super) fn label(&self) -> String {
        format!("{} with the example `{}`", self.version, self.example.name)
    }

    /// An in-memory cluster that has the example's objects.
    pub(super) async fn cluster(&self) -> Result<Simulation, SimulationError> {
        let simulation = Simulation::default().with_wrapped(self.wrapped);
        for object in &self.example.objects {
            create_given(&simulation, self.plugin.description(), object.clone()).await?;
        }
        Ok(simulation)
    }

    /// The objects of a first install.
    pub(super) async fn render(&self) -> Result<Vec<Object>, CaseRenderError> {
        let cluster = self.cluster().await?;
        let request = offline::OfflineRequest {
            version: Some(self.version.into()),
            values: self.example.values.clone(),
            target_namespace: Some(default_namespace(self.plugin.description())),
            discovery: Arc::unwrap_or_clone(cluster.discover().await?),
            objects: cluster.objects().await?,
            ..offline::OfflineRequest::default()
        };
        let plugin =
            wrapping::compose(self.plugin, self.version, self.wrapped).map_err(CaseRenderError::Render)?;
        offline::render(&*plugin, request).await.map_err(CaseRenderError::Render)
    }
}
