//! Runs a scenario's steps.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;

use davit_api::{API_VERSION, Reason};
use davit_engine::k8s::{Object, ObjectRef};
use davit_engine::ports::{ClusterError, Write};
use serde_json::{Map, Value, json};

use super::expect::ExpectationChecker;
use super::file::Scenario;
use super::format::{ClusterChange, FieldValues, HostCommand, Refusal, ShortOr, Step};
use super::pattern::ValueMatcher;
use super::snapshot::{self, OnDifference};
use crate::object_name::ObjectName;
use crate::report::TestFailure;
use crate::simulation::{Simulation, WriteFault};
use crate::suite::TestSuite;
use crate::surroundings::Surroundings;
use crate::workloads::PodRule;
use crate::world::{Occurrence, SimulationError};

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

/// One run of a scenario.
pub(crate) struct ScenarioRunner<'a> {
    suite: &'a TestSuite,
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
        suite: &'a TestSuite,
        scenario: &'a Scenario,
        simulation: Simulation,
        mode: AssertionMode,
    ) -> Self {
        let simulation = simulation.with_wrapped(&suite.wrapped);
        simulation.set_plugins([suite.plugin.clone()]);
        Self {
            suite,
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
            if let Err(mut failures) = self.step(index).await {
                // A misspelt annotation may be the cause.
                failures.extend(self.check_annotations().err().into_iter().flatten());
                return Err(failures);
            }
        }
        self.check_annotations()
    }

    /// Fails if the host has warned of an annotation with no effect, unless the scenario expects that.
    fn check_annotations(&self) -> Result<(), Vec<TestFailure>> {
        let warning = self.simulation.timeline().into_iter().find_map(|entry| match entry.what {
            Occurrence::Event(event) if event.reason == Reason::UnknownAnnotation => Some(event.note),
            _ => None,
        });
        match warning.filter(|_| !self.scenario.expects_event(Reason::UnknownAnnotation)) {
            Some(note) => Err(vec![TestFailure::ignored_annotations(&Vec::from_iter(note.split("; ")))]),
            None => Ok(()),
        }
    }

    pub(super) async fn set_up(&self) -> Result<(), Vec<TestFailure>> {
        let created = self.suite.surroundings.set_up(&self.simulation, self.suite.plugin.description()).await;
        created.map_err(|error| vec![TestFailure::new(format!("--objects: {error}"))])?;
        for (index, object) in self.scenario.file.given.iter().enumerate() {
            self.create(object).await.map_err(|error| self.failure(&format!("/given/{index}"), error))?;
        }
        self.register_cluster().await.map_err(|error| self.failure("/steps", error))
    }

    fn addon(&self) -> ObjectRef {
        match &self.scenario.file.captured {
            Some(captured) => captured.addon.reference(),
            None => self.simulation.addon(&self.suite.plugin.description().name),
        }
    }

    /// The TargetCluster whose labels the scenario sets, if it sets any.
    fn labelled_cluster(&self) -> Option<ObjectRef> {
        let namespace = self.addon().namespace;
        Some(ObjectRef::new(API_VERSION, "TargetCluster", &namespace, self.scenario.labelled_cluster()?))
    }

    async fn register_cluster(&self) -> Result<(), SimulationError> {
        let Some(target) = self.labelled_cluster() else { return Ok(()) };
        if self.simulation.get(&target).await?.is_none() {
            let mut cluster = Object::named(&target);
            cluster.set(&["spec", "kubeconfigSecretRef", "name"], "unused");
            self.simulation.create(cluster).await?;
        }
        Ok(())
    }

    async fn change_cluster(&self, change: &ClusterChange) -> Result<(), SimulationError> {
        if change.changes_apis() {
            let apis = change.apis.clone().unwrap_or_default();
            self.simulation.change_apis(change.kubernetes.as_deref(), &apis)?;
        }
        if let (Some(labels), Some(target)) = (&change.labels, self.labelled_cluster()) {
            self.simulation.write(Write::MergePatch(target, json!({"metadata": {"labels": labels}}))).await?;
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
                    addon: &self.addon(),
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
        let name = &self.suite.plugin.description().name;
        let addon = self.addon();
        let needs_addon = matches!(step, Step::Change(_) | Step::Annotate(_) | Step::Uninstall);
        if needs_addon && self.simulation.get(&addon).await?.is_none() {
            return Err("there is no Addon; it takes an `install` step first".into());
        }
        match step {
            Step::Install(spec) => {
                let Surroundings { values, namespace, .. } = &self.suite.surroundings;
                let mut full = json!({"plugin": name});
                if !values.is_empty() {
                    full["values"] = values.clone().into();
                }
                let place =
                    json!({"clusterName": self.scenario.labelled_cluster(), "targetNamespace": namespace});
                json_patch::merge(&mut full, &place);
                json_patch::merge(&mut full, &spec.clone().into());
                let mut object = Object::named(&addon);
                object.set(&["spec"], full);
                self.simulation.create(object).await?;
            }
            Step::Restore => {
                let captured = self.scenario.file.captured.as_ref().ok_or("nothing is captured")?;
                self.notes.extend(captured.restore(&self.simulation, name).await?);
            }
            Step::Change(spec) => {
                self.simulation.write(Write::MergePatch(addon, json!({"spec": spec}))).await?
            }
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
            Step::Cluster(change) => self.change_cluster(change).await?,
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
                "tested" => Some(self.suite.plugin.clone()),
                file => Some(Arc::clone(
                    self.suite.others.get(&self.scenario.beside(file)).ok_or("it was not loaded")?,
                )),
            }),
            Step::Expect(_) | Step::Snapshot(_) => {}
        }
        Ok(self.simulation.settle().await?)
    }

    async fn create(&self, object: &Map<String, Value>) -> Result<(), SimulationError> {
        let object = Object::try_from(Value::from(object.clone()))?;
        self.suite.surroundings.create(&self.simulation, self.suite.plugin.description(), object).await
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
        Step::Restore => "restore".into(),
        Step::Uninstall => "uninstall".into(),
        Step::Create(_) => "create".into(),
        Step::Edit(edits) => format!("edit {}", list(edits.keys().map(ObjectName::to_string).collect())),
        Step::Delete(name) => format!("delete {name}"),
        Step::Pods(ShortOr::Short(state)) => format!("pods {state:?}").to_lowercase(),
        Step::Pods(ShortOr::Long(pods)) => format!("some pods {:?}", pods.are).to_lowercase(),
        Step::Cluster(ClusterChange { kubernetes: Some(version), .. }) => format!("cluster {version}"),
        Step::Cluster(_) => "cluster".into(),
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
