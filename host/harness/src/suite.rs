//! Runs a plugin's tests.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use davit_api::Reason;
use davit_engine::plugin::Plugin;
use davit_engine::ports::ClusterError;
use davit_engine::text::printable;

use crate::checks;
use crate::report::{TestOutcome, TestResult};
use crate::scenario::{AssertionMode, Scenario, ScenarioRunner, crash_everywhere};
use crate::server::{ApiServer, DisposableServer};
use crate::simulation::Simulation;
use crate::surroundings::Surroundings;
use crate::world::{Occurrence, TimelineEntry};

/// A plugin, and how to test it.
pub struct TestSuite {
    /// The plugin under test.
    pub plugin: Arc<dyn Plugin>,
    /// The plugins loaded from the [`Scenario::plugin_files`], by path.
    pub others: BTreeMap<PathBuf, Arc<dyn Plugin>>,
    /// The plugins that it wraps, and those that they wrap.
    pub wrapped: Vec<Arc<dyn Plugin>>,
    /// Values, a namespace and objects for every test.
    pub surroundings: Surroundings,
    /// Writes snapshots instead of comparing them.
    pub update_snapshots: bool,
    /// Reruns each offline scenario that passes with the host killed after each write in turn.
    pub crash_everywhere: bool,
}

impl TestSuite {
    /// A suite with no other plugins, and all options off.
    pub fn new(plugin: Arc<dyn Plugin>) -> Self {
        Self {
            plugin,
            others: BTreeMap::new(),
            wrapped: Vec::new(),
            surroundings: Surroundings::default(),
            update_snapshots: false,
            crash_everywhere: false,
        }
    }

    /// Runs the checks that every plugin gets.
    pub async fn check(&self) -> Vec<TestResult> {
        checks::run(self).await
    }

    /// Runs a scenario on the in-memory API server.
    pub async fn run(&self, scenario: &Scenario) -> TestResult {
        let start = Instant::now();
        let mut result = self.run_in(scenario, scenario.simulation()).await;
        if self.crash_everywhere && !result.failed() {
            match crash_everywhere(self, scenario).await {
                Ok(1) => result.notes.push("survives 1 crash".into()),
                Ok(crashes) => result.notes.push(format!("survives {crashes} crashes")),
                Err((failures, simulation)) => {
                    (result.outcome, result.timeline) =
                        (TestOutcome::Failed(failures), simulation.timeline());
                }
            }
        }
        TestResult { elapsed: start.elapsed(), ..result }
    }

    /// Runs a scenario on a real API server, and deletes what it created. After an error, some of those
    /// objects may remain.
    pub async fn run_on(
        &self,
        server: &Arc<DisposableServer>,
        scenario: &Scenario,
    ) -> Result<TestResult, ClusterError> {
        if let Some(reason) = scenario.obstacle_on(&*server.discover().await?) {
            return Ok(result_without_run(scenario, TestOutcome::Skipped(reason)));
        }
        let result = self.run_in(scenario, Simulation::on(server.clone())).await;
        server.reset().await?;
        Ok(result)
    }

    async fn run_in(&self, scenario: &Scenario, simulation: Simulation) -> TestResult {
        let start = Instant::now();
        let mode = if self.update_snapshots { AssertionMode::Update } else { AssertionMode::Check };
        let mut runner = ScenarioRunner::new(self, scenario, simulation, mode);
        let outcome = runner.run().await.map_or_else(TestOutcome::Failed, |()| TestOutcome::Passed);
        let timeline = runner.simulation.timeline();
        let warnings: BTreeSet<_> = timeline.iter().filter_map(image_warning).collect();
        TestResult {
            notes: runner.notes.into_iter().chain(warnings).collect(),
            timeline,
            elapsed: start.elapsed(),
            ..result_without_run(scenario, outcome)
        }
    }
}

fn image_warning(entry: &TimelineEntry) -> Option<String> {
    let Occurrence::Event(event) = &entry.what else { return None };
    matches!(event.reason, Reason::RegistryStillNamed | Reason::NoMatchingImage)
        .then(|| format!("warning: {}", printable(&event.note, usize::MAX)))
}

fn result_without_run(scenario: &Scenario, outcome: TestOutcome) -> TestResult {
    TestResult {
        name: scenario.title(),
        file: Some(scenario.path().into()),
        outcome,
        notes: Vec::new(),
        timeline: Vec::new(),
        elapsed: Default::default(),
    }
}
