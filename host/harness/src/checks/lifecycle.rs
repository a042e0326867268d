//! Checks that take a plugin through an install, an upgrade and an uninstall.

use std::sync::Arc;
use std::time::Duration;

use davit_api::{AddonStatus, Condition, ConditionStatus, ConditionType, Phase, keys};
use davit_engine::k8s::{Discovery, Object, Query};
use davit_engine::plugin::Plugin;
use davit_engine::ports::{ClusterError, Write};
use serde_json::{Value, json};

use super::case::CheckCase;
use super::edit::SpecEdit;
use super::recorder::{CaseOutcome, Check, CheckRecorder};
use super::spy::PluginSpy;
use super::{advice, purity};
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

/// A fresh install that has become Ready.
pub(super) struct Installed {
    pub(super) objects: Vec<Object>,
    /// With their defaults.
    pub(super) values: Value,
}

/// Whether and when the spec is edited in an upgrade. An edit is undone again, unless it has failed.
#[derive(Clone, Copy)]
enum Editing<'a> {
    Never,
    /// It is made after the upgrade's first write, and undone while the new pods are starting.
    Midway(&'a SpecEdit),
    Afterwards(&'a SpecEdit),
}

pub(super) async fn check_install(case: CheckCase<'_>, recorder: &mut CheckRecorder) -> Option<Installed> {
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
    edits: &[SpecEdit],
    recorder: &mut CheckRecorder,
) {
    let run = async |editing| {
        let mut test = LifecycleTest::new(from).await?;
        let outcome =
            test.upgrade(to, fresh, editing).await.unwrap_or_else(|error| simulation_failure(&error));
        Some((outcome, test.simulation))
    };
    let mut label = format!("{} to {}", from.version, CheckCase { version: to, ..from }.label());
    let Some(mut result) = run(Editing::Never).await else { return };
    let edits = if matches!(result.0, CaseOutcome::Passed) { edits } else { &[] };
    let mut is_inconclusive = false;
    for edit in edits {
        is_inconclusive = false;
        let Some(failed @ (CaseOutcome::Failed(_), _)) = run(Editing::Midway(edit)).await else { break };
        if let Some((CaseOutcome::Passed, _)) = run(Editing::Afterwards(edit)).await {
            label += &format!(", and {} edited in the middle", edit.subject);
            result = failed;
            break;
        }
        // An edit that also fails at rest, such as one of an immutable field, says nothing about the upgrade.
        is_inconclusive = true;
    }
    if is_inconclusive {
        let outcome = CaseOutcome::Skipped("the edit in the middle, which fails at rest too");
        recorder.record(Check::Upgrades, &label, outcome, None);
    }
    recorder.record(Check::Upgrades, &label, result.0, Some(&result.1));
}

impl<'a> LifecycleTest<'a> {
    /// None if the example's objects cannot be created, which the render check has reported.
    async fn new(case: CheckCase<'a>) -> Option<Self> {
        let simulation = case.cluster();
        case.set_up(&simulation).await.ok()?;
        Some(Self { case, name: &case.description().name, simulation })
    }

    async fn install_and_uninstall(
        &mut self,
        recorder: &mut CheckRecorder,
    ) -> Result<(CaseOutcome, Option<Installed>), SimulationError> {
        let (label, plugin) = (self.case.label(), self.simulation.logged(&self.case.suite.plugin));
        let spy = PluginSpy::on(&plugin);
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
        let values = first_render.as_ref().map(|(context, _)| context.values.clone()).unwrap_or_default();
        if let Some((context, rendered)) = first_render {
            recorder.record(
                Check::Deterministic,
                &label,
                purity::check_deterministic(&*plugin, &context, &rendered).await,
                Some(&self.simulation),
            );
            let mut failures = purity::health_failures(&*plugin, &context, &objects).await;
            let complaint = "the Addon is Running although none of its pods ever started";
            failures.extend(falsely_running.then(|| TestFailure::new(complaint)));
            recorder.record(Check::Health, &label, failures, Some(&self.simulation));
        }
        if let Some(outcome) = self.why_not_ready("the install", &objects).await? {
            return Ok((outcome, None));
        }
        let mut failures = Vec::from_iter(self.check_no_writes_when_settled().await?);
        failures.extend(self.uninstall().await?);
        Ok((failures.into(), Some(Installed { objects, values })))
    }

    async fn upgrade(
        &mut self,
        to: &str,
        fresh: &[Object],
        editing: Editing<'_>,
    ) -> Result<CaseOutcome, SimulationError> {
        let spy = PluginSpy::on(&self.simulation.logged(&self.case.suite.plugin));
        self.install(spy.clone()).await?;
        self.simulation.wait(SETTLE_TIME).await?;
        self.simulation.note(format!("change {to}"));
        self.simulation.change(self.name, json!({"version": to})).await?;
        match editing {
            Editing::Never => {}
            Editing::Midway(edit) => {
                self.simulation.set_pods(PodState::Stuck);
                self.simulation.stop_after_next_change();
                self.simulation.settle().await?;
                self.simulation.start_host();
                self.edit_and_undo(edit, Duration::ZERO).await?;
                self.simulation.note("pods ready");
                self.simulation.set_pods(PodState::Ready);
            }
            Editing::Afterwards(edit) => {
                self.simulation.wait(SETTLE_TIME).await?;
                self.edit_and_undo(edit, SETTLE_TIME).await?;
            }
        }
        self.simulation.wait(SETTLE_TIME).await?;

        let status = self.status().await?;

        let not_upgradeable = status
            .condition(&ConditionType::Upgradeable.to_string())
            .is_some_and(|upgradeable| upgradeable.status == ConditionStatus::False);
        let is_refused = *spy.refused_upgrade.lock() || (not_upgradeable && status.version != to);
        if is_refused && matches!(editing, Editing::Never) {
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

    async fn edit_and_undo(&mut self, edit: &SpecEdit, between: Duration) -> Result<(), SimulationError> {
        let addon = self.simulation.addon(self.name);
        let spec = self.simulation.get(&addon).await?.map(|addon| addon.at("/spec").clone());
        self.simulation.note(format!("edit {}", edit.subject));
        self.simulation.change(self.name, edit.change.clone()).await?;
        self.simulation.wait(between).await?;
        let status = self.status().await?;
        // An edit that has had its time and is not Ready was refused or rolled back, which an undo would hide.
        let is_late =
            !between.is_zero() && !status.condition(Condition::READY).is_some_and(Condition::is_true);
        if is_late || status.retry_count > 0 || status.phase == Some(Phase::Failed) {
            return Ok(());
        }
        self.simulation.note("undo the edit");
        let undo = json!([{"op": "replace", "path": "/spec", "value": spec}]);
        self.simulation.write(Write::JsonPatch(addon, undo)).await?;
        self.simulation.settle().await
    }

    async fn install(&mut self, plugin: Arc<dyn Plugin>) -> Result<(), SimulationError> {
        let CheckCase { suite, version, .. } = self.case;
        self.simulation.set_plugins([plugin]);
        self.simulation.note(format!("install {version}"));
        let mut spec = json!({"plugin": self.name, "version": version, "values": self.case.values()});
        json_patch::merge(&mut spec, &json!({"targetNamespace": suite.surroundings.namespace}));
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
        if refused.is_none()
            && advice::for_install(&status.reason).is_none()
            && objects.iter().any(is_awaited)
        {
            return Ok(Some(CaseOutcome::Skipped(
                "a custom resource waits for its controller, which only a scenario can play",
            )));
        }
        let cause = refused.unwrap_or(status.reason);
        let detail = advice::for_install(&cause).map_or(cause.clone(), |advice| format!("{cause}\n{advice}"));
        Ok(Some(TestFailure::new(format!("{what} does not become Ready")).with_detail(&detail).into()))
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
