//! Runs a scenario's steps.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;

use davit_engine::k8s::Object;
use davit_engine::plugin::{Description, Plugin};
use davit_engine::ports::{ClusterError, Write};
use serde_json::{Map, Value, json};

use super::expect::ExpectationChecker;
use super::file::Scenario;
use super::format::{FieldValues, HostCommand, Refusal, ShortOr, Step};
use super::pattern::ValueMatcher;
use super::snapshot::{self, OnDifference};
use crate::object_name::ObjectName;
use crate::report::TestFailure;
use crate::simulation::{Simulation, WriteFault};
use crate::workloads::PodRule;
use crate::world::SimulationError;

type StepError = Box<dyn Error + Send + Sync>;

/// What `expect` and `snapshot` steps do.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum AssertionMode {
    Check,
    /// Like `Check`, but snapshots are written.
    Update,
    /// They are skipped, because the caller compares the states itself.
    Skip,
}

/// The plugins that a scenario can load.
#[derive(Clone, Copy)]
pub(crate) struct ScenarioPlugins<'a> {
    pub(crate) tested: &'a Arc<dyn Plugin>,
    /// Those that `plugin` steps swap in, by path.
    pub(crate) others: &'a BTreeMap<PathBuf, Arc<dyn Plugin>>,
    /// Those that any of them wraps.
    pub(crate) wrapped: &'a [Arc<dyn Plugin>],
}

/// One run of a scenario.
pub(crate) struct ScenarioRunner<'a> {
    plugins: ScenarioPlugins<'a>,
    scenario: &'a Scenario,
    mode: AssertionMode,
    pub(crate) simulation: Simulation,
    matcher: ValueMatcher,
    /// The length of the timeline at the previous `expect`.
    checked_entries: usize,
    /// Notes to print even if the scenario passes.
    pub(crate) notes: Vec<String>,
}

impl<'a> ScenarioRunner<'a> {
    pub(crate) fn new(
        plugins: ScenarioPlugins<'a>,
        scenario: &'a Scenario,
        simulation: Simulation,
        mode: AssertionMode,
    ) -> Self {
        let simulation = simulation.with_wrapped(plugins.wrapped);
        simulation.set_plugins([plugins.tested.clone()]);
        Self {
            plugins,
            scenario,
            mode,
            simulation,
            matcher: ValueMatcher::default(),
            checked_entries: 0,
            notes: Vec::new(),
        }
    }

    /// Runs every step, up to the first that fails.
    pub(crate) async fn run(&mut self) -> Result<(), Vec<TestFailure>> {
        self.set_up().await?;
        for index in 0..self.scenario.file.steps.len() {
            self.step(index).await?;
        }
        Ok(())
    }

    pub(super) async fn set_up(&self) -> Result<(), Vec<TestFailure>> {
        for (index, object) in self.scenario.file.given.iter().enumerate() {
            self.create(object).await.map_err(|error| self.failure(&format!("/given/{index}"), error))?;
        }
        Ok(())
    }

    pub(super) async fn step(&mut self, index: usize) -> Result<(), Vec<TestFailure>> {
        let at = format!("/steps/{index}");
        let step = &self.scenario.file.steps[index];
        self.simulation.note(format!("step {}: {}", index + 1, title(step)));
        match step {
            Step::Expect(_) | Step::Snapshot(_) if self.mode == AssertionMode::Skip => Ok(()),
            Step::Expect(expectation) => {
                let timeline = self.simulation.timeline();
                let checker = ExpectationChecker {
                    scenario: self.scenario,
                    simulation: &self.simulation,
                    addon: &self.plugins.tested.description().name,
                    recent: &timeline[std::mem::replace(&mut self.checked_entries, timeline.len())..],
                    matcher: &mut self.matcher,
                    failures: Vec::new(),
                };
                checker.check(&format!("{at}/expect"), expectation).await
            }
            Step::Snapshot(name) => {
                let file = self.scenario.beside(format!("snapshots/{name}.yaml"));
                let objects = self.simulation.installed().await.map_err(|error| self.failure(&at, error))?;
                let on_difference = if self.mode == AssertionMode::Update {
                    OnDifference::Overwrite
                } else {
                    OnDifference::Fail
                };
                let note = snapshot::compare(&file, objects, on_difference);
                self.notes.extend(note.map_err(|failure| vec![failure.at(self.scenario.location(&at))])?);
                Ok(())
            }
            action => self.act(action).await.map_err(|error| self.failure(&at, error)),
        }
    }

    async fn act(&mut self, step: &Step) -> Result<(), StepError> {
        let name = &self.plugins.tested.description().name;
        let addon = self.simulation.addon(name);
        let needs_addon = matches!(step, Step::Change(_) | Step::Annotate(_) | Step::Uninstall);
        if needs_addon && self.simulation.get(&addon).await?.is_none() {
            return Err("there is no Addon; it takes an `install` step first".into());
        }
        match step {
            Step::Install(spec) => {
                let mut full = json!({"plugin": name});
                json_patch::merge(&mut full, &spec.clone().into());
                self.simulation.install(name, full).await?;
            }
            Step::Change(spec) => self.simulation.change(name, spec.clone().into()).await?,
            Step::Annotate(annotations) => {
                let patch = json!({"metadata": {"annotations": annotations}});
                self.simulation.write(Write::MergePatch(addon, patch)).await?;
            }
            Step::Uninstall => self.simulation.delete(&addon).await?,
            Step::Create(objects) => {
                for object in objects {
                    self.create(object).await?;
                }
            }
            Step::Edit(edits) => self.edit_all(edits).await?,
            Step::Delete(name) => {
                self.simulation.delete(&name.get(&self.simulation).await?.reference()).await?
            }
            Step::Pods(ShortOr::Short(state)) => self.simulation.set_pods(*state),
            Step::Pods(ShortOr::Long(pods)) => self.simulation.set_pods(PodRule {
                state: pods.are,
                workload: self.checked(pods.of.as_ref()).await?,
                image: pods.image.clone(),
            }),
            Step::Refuse(refusal) => {
                let object = self.checked(refusal.object.as_ref()).await?;
                self.simulation.inject(WriteFault { object, ..fault(refusal) });
            }
            Step::Wait(interval) => self.simulation.wait(interval.0).await?,
            Step::Host(HostCommand::Stop) => self.simulation.stop_host(),
            Step::Host(HostCommand::Start | HostCommand::Restart) => self.simulation.start_host(),
            Step::Plugin(which) => self.simulation.set_plugins(match which.as_str() {
                "missing" => None,
                "tested" => Some(self.plugins.tested.clone()),
                file => Some(Arc::clone(
                    self.plugins.others.get(&self.scenario.beside(file)).ok_or("it was not loaded")?,
                )),
            }),
            Step::Expect(_) | Step::Snapshot(_) => {}
        }
        Ok(self.simulation.settle().await?)
    }

    async fn create(&self, object: &Map<String, Value>) -> Result<(), SimulationError> {
        let object = Object::try_from(Value::from(object.clone()))?;
        create_given(&self.simulation, self.plugins.tested.description(), object).await
    }

    async fn checked(&self, name: Option<&ObjectName>) -> Result<Option<ObjectName>, String> {
        match name {
            Some(name) => name.checked(&self.simulation).await.map(Some),
            None => Ok(None),
        }
    }

    async fn edit_all(&self, edits: &BTreeMap<ObjectName, FieldValues>) -> Result<(), StepError> {
        for (name, fields) in edits {
            let live = name.get(&self.simulation).await?;
            let (mut content, mut with_status) = (live.json().clone(), live.json().clone());
            for (path, value) in fields.iter() {
                let edited = if path.starts_with("status") { &mut with_status } else { &mut content };
                path.set(edited, value).map_err(|cause| format!("cannot set {path} of {name}: {cause}"))?;
            }
            let target = live.reference();
            if content != *live.json() {
                let patch = serde_json::to_value(json_patch::diff(live.json(), &content))?;
                self.simulation.write(Write::JsonPatch(target.clone(), patch)).await?;
            }
            if with_status != *live.json() {
                if crate::workloads::has_simulated_status(&target) {
                    return Err(format!("the status of {name} is simulated; use a `pods` step").into());
                }
                let status = with_status["status"].take();
                self.simulation.write(Write::Status { target, uid: live.uid().into(), status }).await?;
            }
        }
        Ok(())
    }

    fn failure(&self, pointer: &str, error: impl ToString) -> Vec<TestFailure> {
        vec![TestFailure::new(error.to_string()).at(self.scenario.location(pointer))]
    }
}

/// The namespace of a plugin's objects if its Addon is in the host's namespace and sets no `targetNamespace`.
pub(crate) fn default_namespace(plugin: &Description) -> String {
    plugin.default_namespace.clone().unwrap_or_else(|| davit_engine::ports::Settings::default().namespace)
}

/// Creates an object as a user, in the plugin's default namespace if it needs one and names none.
pub(crate) async fn create_given(
    simulation: &Simulation,
    plugin: &Description,
    mut object: Object,
) -> Result<(), SimulationError> {
    let discovery = simulation.discover().await?;
    let namespaced =
        discovery.resource(object.api_version(), object.kind()).is_some_and(|kind| kind.namespaced);
    if namespaced && object.namespace().is_empty() {
        object.set_namespace(&default_namespace(plugin));
    }
    simulation.create(object).await
}

fn fault(refusal: &Refusal) -> WriteFault {
    let mut fault = WriteFault::default();
    fault.times = refusal.times.map_or(fault.times, |times| times.0);
    fault.error = refusal.message.clone().map_or(fault.error, ClusterError::Refused);
    fault
}

/// The step's title in the timeline. It shows no values, since they may be secret.
fn title(step: &Step) -> String {
    let with_version =
        |verb: &str, spec: &Map<String, Value>| match spec.get("version").and_then(Value::as_str) {
            Some(version) => format!("{verb} {version}"),
            None => verb.into(),
        };
    let list = |names: Vec<String>| names.join(", ");
    match step {
        Step::Install(spec) => with_version("install", spec),
        Step::Change(spec) => with_version("change", spec),
        Step::Annotate(annotations) => format!("annotate {}", list(annotations.keys().cloned().collect())),
        Step::Uninstall => "uninstall".into(),
        Step::Create(_) => "create".into(),
        Step::Edit(edits) => format!("edit {}", list(edits.keys().map(ObjectName::to_string).collect())),
        Step::Delete(name) => format!("delete {name}"),
        Step::Pods(ShortOr::Short(state)) => format!("pods {state:?}").to_lowercase(),
        Step::Pods(ShortOr::Long(pods)) => format!("some pods {:?}", pods.are).to_lowercase(),
        Step::Refuse(_) => "refuse".into(),
        Step::Wait(interval) => format!("wait {interval}"),
        Step::Host(HostCommand::Restart) => "host restart".into(),
        Step::Host(HostCommand::Stop) => "host stop".into(),
        Step::Host(HostCommand::Start) => "host start".into(),
        Step::Plugin(which) => format!("plugin {which}"),
        Step::Expect(_) => "expect".into(),
        Step::Snapshot(name) => format!("snapshot {name}"),
    }
}
