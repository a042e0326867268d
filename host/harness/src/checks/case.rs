//! The input of a check: one of the plugin's examples at one of its versions.

use std::sync::Arc;

use davit_api::Problem;
use davit_engine::k8s::Object;
use davit_engine::plugin::{Description, Example};
use davit_engine::render::{offline, wrapping};
use serde_json::{Map, Value};

use crate::simulation::Simulation;
use crate::suite::TestSuite;
use crate::world::SimulationError;

/// Why a case cannot be rendered.
#[derive(Debug, thiserror::Error)]
pub(super) enum CaseRenderError {
    /// The objects that the flag gives cannot be created.
    #[error("--objects: {0}")]
    InvalidObjects(SimulationError),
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
    pub(super) suite: &'a TestSuite,
    pub(super) example: &'a Example,
    pub(super) version: &'a str,
}

impl<'a> CheckCase<'a> {
    pub(super) fn label(&self) -> String {
        format!("{} with the example `{}`", self.version, self.example.name)
    }

    /// An empty in-memory cluster, whose host has the plugins that the tested one wraps.
    pub(super) fn cluster(&self) -> Simulation {
        Simulation::default().with_wrapped(&self.suite.wrapped)
    }

    pub(super) fn description(&self) -> &'a Description {
        self.suite.plugin.description()
    }

    pub(super) fn values(&self) -> Map<String, Value> {
        self.suite.surroundings.values_over(&self.example.values)
    }

    /// Gives an empty cluster the objects that exist beforehand.
    pub(super) async fn set_up(&self, cluster: &Simulation) -> Result<(), CaseRenderError> {
        let surroundings = &self.suite.surroundings;
        surroundings.set_up(cluster, self.description()).await.map_err(CaseRenderError::InvalidObjects)?;
        for object in &self.example.objects {
            surroundings.create(cluster, self.description(), object.clone()).await?;
        }
        Ok(())
    }

    /// The objects of a first install with `values`, on a cluster that has been [set up](Self::set_up).
    pub(super) async fn render(
        &self,
        cluster: &Simulation,
        values: Map<String, Value>,
    ) -> Result<Vec<Object>, CaseRenderError> {
        let request = offline::OfflineRequest {
            version: Some(self.version.into()),
            values,
            target_namespace: Some(self.suite.surroundings.target_namespace(self.description())),
            discovery: Arc::unwrap_or_clone(cluster.discover().await?),
            objects: cluster.objects().await?,
            ..offline::OfflineRequest::default()
        };
        let wrapped: Vec<_> = self.suite.wrapped.iter().map(|plugin| cluster.logged(plugin)).collect();
        let plugin = wrapping::compose(&cluster.logged(&self.suite.plugin), self.version, &wrapped);
        offline::render(&*plugin.map_err(CaseRenderError::Render)?, request)
            .await
            .map_err(CaseRenderError::Render)
    }
}
