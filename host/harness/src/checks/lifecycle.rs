//! Checks that take a plugin through an install, an upgrade and an uninstall.

use std::sync::Arc;
use std::time::Duration;

use davit_api::{AddonStatus, Condition, ConditionStatus, ConditionType, Phase, keys};
use davit_engine::k8s::{Discovery, Object, Query};
use davit_engine::plugin::Plugin;
use davit_engine::ports::{ClusterError, Write};
use serde_json::json;

use super::case::CheckCase;
use super::purity;
use super::recorder::{CaseOutcome, Check, CheckRecorder};
use super::spy::PluginSpy;
use crate::report::TestFailure;
use crate::simulation::Simulation;
use crate::workloads::PodState;
use crate::world::{Occurrence, SimulationError};

/// Long enough for retries, but shorter than an Addon's default `timeout`.
const SETTLE_TIME: Duration = Duration::from_mins(4);

/// An Addon of one case, in a cluster of its own.
struct LifecycleTest<'a> {
    case: CheckCase<'a>,
    name: &'a str,
    simulation: Simulation,
}

/// Returns the objects of a fresh install, if it becomes Ready.
pub(super) async fn check_install(case: CheckCase<'_>, recorder: &mut CheckRecorder) -> Option<Vec<Object>> {
    let mut test = LifecycleTest::new(case).await?;
    let (outcome, objects) =
        test.install_and_uninstall(recorder).await.unwrap_or_else(|error| (simulation_failure(&error), None));
    recorder.record(Check::Installs, &case.label(), outcome, Some(&test.simulation));
    objects
}

pub(super) async fn check_upgrade(
    from: CheckCase<'_>,
    to: &str,
    fresh: &[Object],
    recorder: &mut CheckRecorder,
) {
    let Some(mut test) = LifecycleTest::new(from).await else { return };
    let outcome = test.upgrade(to, fresh).await.unwrap_or_else(|error| simulation_failure(&error));
    let label = format!("{} to {}", from.version, CheckCase { version: to, ..from }.label());
    recorder.record(Check::Upgrades, &label, outcome, Some(&test.simulation));
}

impl<'a> LifecycleTest<'a> {
    /// None if the example's objects cannot be created, which the render check has reported.
    async fn new(case: CheckCase<'a>) -> Option<Self> {
        Some(Self { case, name: &case.plugin.description().name, simulation: case.cluster().await.ok()? })
    }

    async fn install_and_uninstall(
        &mut self,
        recorder: &mut CheckRecorder,
    ) -> Result<(CaseOutcome, Option<Vec<Object>>), SimulationError> {
        let (label, plugin) = (self.case.label(), &**self.case.plugin);
        let spy = PluginSpy::on(self.case.plugin);
        self.simulation.note("pods stuck");
        self.simulation.set_pods(PodState::Stuck);
        self.install(spy.clone()).await?;
        let stuck = self.simulation.read(&Query::all("v1", "Pod", "")).await?;
        let falsely_running = !stuck.is_empty() && self.status().await?.phase == Some(Phase::Running);

        self.simulation.note("pods ready");
        self.simulation.set_pods(PodState::Ready);
        self.simulation.wait(SETTLE_TIME).await?;
        let objects = self.simulation.installed().await?;

        let first_render = spy.first_render.lock().take();
        if let Some((context, rendered)) = first_render {
            recorder.record(
                Check::Deterministic,
                &label,
                purity::check_deterministic(plugin, &context, &rendered).await,
                None,
            );
            let mut failures = purity::health_failures(plugin, &context, &objects).await;
            let complaint = "the Addon is Running although none of its pods ever started";
            failures.extend(falsely_running.then(|| TestFailure::new(complaint)));
            recorder.record(Check::Health, &label, failures, falsely_running.then_some(&self.simulation));
        }
        if let Some(outcome) = self.why_not_ready("the install", &objects).await? {
            return Ok((outcome, None));
        }
        let mut failures = Vec::from_iter(self.check_no_writes_when_settled().await?);
        failures.extend(self.uninstall().await?);
        Ok((failures.into(), Some(objects)))
    }

    async fn upgrade(&mut self, to: &str, fresh: &[Object]) -> Result<CaseOutcome, SimulationError> {
        let spy = PluginSpy::on(self.case.plugin);
        self.install(spy.clone()).await?;
        self.simulation.wait(SETTLE_TIME).await?;
        self.simulation.note(format!("change {to}"));
        self.simulation.change(self.name, json!({"version": to})).await?;
        self.simulation.wait(SETTLE_TIME).await?;

        let status = self.status().await?;

        let not_upgradeable = status
            .condition(&ConditionType::Upgradeable.to_string())
            .is_some_and(|upgradeable| upgradeable.status == ConditionStatus::False);
        if *spy.refused_upgrade.lock() || (not_upgradeable && status.version != to) {
            return Ok(CaseOutcome::Skipped("the plugin refuses them"));
        }
        let failed_patch = if status.version == to { None } else { spy.failed_patch.lock().take() };
        let is_patch = |write: &Write| matches!(write, Write::JsonPatch(..) | Write::MergePatch(..));
        if let Some(error) = self.refused_write(is_patch).or(failed_patch) {
            return Ok(TestFailure::new("a patch from `upgrade` cannot be applied")
                .with_detail(&error)
                .into());
        }
        let mut objects = self.simulation.installed().await?;
        if let Some(outcome) = self.why_not_ready("the upgrade", &objects).await? {
            return Ok(outcome);
        }
        objects.retain(|object| {
            fresh.iter().all(|wanted| wanted.reference().identity() != object.reference().identity())
        });
        Ok(Vec::from_iter(leftovers("the upgrade leaves objects that a fresh install lacks", &objects))
            .into())
    }

    async fn install(&mut self, plugin: Arc<dyn Plugin>) -> Result<(), SimulationError> {
        let CheckCase { example, version, .. } = self.case;
        self.simulation.set_plugins([plugin]);
        self.simulation.note(format!("install {version}"));
        let spec = json!({"plugin": self.name, "version": version, "values": example.values});
        self.simulation.install(self.name, spec).await?;
        self.simulation.settle().await
    }

    async fn why_not_ready(
        &self,
        what: &str,
        objects: &[Object],
    ) -> Result<Option<CaseOutcome>, SimulationError> {
        let status = self.status().await?;
        if status.condition(Condition::READY).is_some_and(Condition::is_true) {
            return Ok(None);
        }
        let refused = self.refused_write(|_| true);
        let built_in = Discovery::built_in(Discovery::DEFAULT_VERSION);
        let is_awaited = |object: &Object| {
            built_in.resource(object.api_version(), object.kind()).is_none()
                && status.reason.contains(object.kind())
        };
        if refused.is_none() && objects.iter().any(is_awaited) {
            return Ok(Some(CaseOutcome::Skipped(
                "a custom resource waits for its controller, which only a scenario can play",
            )));
        }
        let failure = TestFailure::new(format!("{what} does not become Ready"));
        Ok(Some(failure.with_detail(&refused.unwrap_or(status.reason)).into()))
    }

    async fn check_no_writes_when_settled(&mut self) -> Result<Option<TestFailure>, SimulationError> {
        let before = self.simulation.writes();
        self.simulation.note("host restart, wait 1h");
        self.simulation.start_host();
        self.simulation.wait(Duration::from_hours(1)).await?;
        Ok((self.simulation.writes() > before)
            .then(|| TestFailure::new("the host keeps writing although nothing changes")))
    }

    async fn uninstall(&mut self) -> Result<Option<TestFailure>, SimulationError> {
        self.simulation.note("uninstall");
        self.simulation.delete(&self.simulation.addon(self.name)).await?;
        self.simulation.wait(SETTLE_TIME).await?;
        Ok(match self.simulation.status(self.name).await? {
            Some(status) => Some(TestFailure::new("the uninstall does not end").with_detail(&status.reason)),
            None => leftovers("the uninstall leaves objects behind", &self.simulation.installed().await?),
        })
    }

    async fn status(&self) -> Result<AddonStatus, SimulationError> {
        Ok(self.simulation.status(self.name).await?.unwrap_or_default())
    }

    /// The error of the first write that matches `wanted` and failed as Invalid or NotFound.
    fn refused_write(&self, wanted: impl Fn(&Write) -> bool) -> Option<String> {
        self.simulation.timeline().into_iter().find_map(|entry| match entry.what {
            Occurrence::Write(write, Some(ClusterError::Invalid(cause) | ClusterError::NotFound(cause)))
                if wanted(&write) =>
            {
                Some(cause)
            }
            _ => None,
        })
    }
}

/// A failure that lists those of `objects` that are not kept on purpose, if there are any.
fn leftovers(complaint: &str, objects: &[Object]) -> Option<TestFailure> {
    let is_kept = |object: &Object| match object.keep_annotation() {
        Some(stays) => stays,
        None => {
            davit_engine::render::holds_data(&object.reference())
                || object.annotation(keys::HOOK).is_some()
                || object.annotation(keys::SHARED) == Some("true")
        }
    };
    let names: Vec<_> = objects
        .iter()
        .filter(|object| !is_kept(object))
        .map(|object| object.reference().to_string())
        .collect();
    (!names.is_empty()).then(|| TestFailure::new(complaint).with_detail(&names.join("\n")))
}

fn simulation_failure(error: &SimulationError) -> CaseOutcome {
    TestFailure::new(error.to_string()).into()
}
