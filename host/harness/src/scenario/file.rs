//! Reads and validates scenario files. A scenario that could pass without checking anything is refused.

use std::path::{Path, PathBuf};
use std::{fmt, fs};

use davit_api::{API_VERSION, Reason};
use davit_engine::k8s::{Discovery, Object, ObjectRef};
use serde_json::{Map, Value};

use super::format::{Expectation, ExpectedCondition, File, ShortOr, Step};
use super::{pattern, snapshot};
use crate::report::ScenarioLocation;
use crate::schema;
use crate::simulation::Simulation;

/// The TargetCluster of a scenario that sets labels and has no `clusterName`.
const DEFAULT_CLUSTER: &str = "test";

/// A scenario that was read and found well-formed.
pub struct Scenario {
    path: PathBuf,
    source: Vec<u8>,
    pub(super) file: File,
}

/// Why a scenario cannot be read.
#[derive(Debug, thiserror::Error)]
pub struct ScenarioError {
    path: PathBuf,
    line: Option<usize>,
    message: String,
}

impl fmt::Display for ScenarioError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.path.display())?;
        self.line.iter().try_for_each(|line| write!(f, ":{line}"))?;
        write!(f, ": {}", self.message)
    }
}

/// A JSON pointer into the file, and what is wrong there.
type ValidationError = (String, String);

impl Scenario {
    /// Reads a file, or the `.yaml`, `.yml` and `.json` files of a folder in the order of their names.
    pub fn read_all(path: &Path) -> Result<Vec<Self>, ScenarioError> {
        let error = |path: &Path, message: String| ScenarioError { path: path.into(), line: None, message };
        let read = |path: &Path| match fs::read(path) {
            Ok(source) => Self::parse(path, source),
            Err(cause) => Err(error(path, format!("cannot read it: {cause}"))),
        };
        if !path.is_dir() {
            return Ok(vec![read(path)?]);
        }
        let entries = fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut files: Vec<PathBuf> =
            entries.map_err(|cause| error(path, format!("cannot list it: {cause}")))?;
        files.retain(|file| {
            let name = file.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            let is_yaml = [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending));
            is_yaml && !name.starts_with('.') && !name.ends_with(".schema.json")
        });
        files.sort();
        if files.is_empty() {
            return Err(error(
                path,
                "this folder has no .yaml file; name a scenario, or a folder of them".into(),
            ));
        }
        files.iter().map(|file| read(file)).collect()
    }

    /// `path` names the scenario in messages, and is where snapshots and other plugins are looked for.
    pub fn parse(path: &Path, source: Vec<u8>) -> Result<Self, ScenarioError> {
        let file = davit_yaml::parse(&source).map_err(|error| ScenarioError {
            path: path.into(),
            line: error.line(),
            message: match error.path() {
                "" => error.message().into(),
                field => format!("{field}: {}", error.message()),
            },
        })?;
        let scenario = Self { path: path.into(), source, file };
        match scenario.check() {
            Ok(()) => Ok(scenario),
            Err((pointer, message)) => {
                Err(ScenarioError { path: path.into(), line: scenario.line(&pointer), message })
            }
        }
    }

    /// The JSON Schema of scenario files.
    pub fn json_schema() -> Value {
        schemars::generate::SchemaSettings::draft07().into_generator().into_root_schema_for::<File>().into()
    }

    /// The plugin files that its `plugin` steps swap in.
    pub fn plugin_files(&self) -> impl Iterator<Item = PathBuf> {
        self.file.steps.iter().filter_map(|step| match step {
            Step::Plugin(name) if !["missing", "tested"].contains(&name.as_str()) => Some(self.beside(name)),
            _ => None,
        })
    }

    pub(crate) fn title(&self) -> String {
        let stem = || self.path.file_stem().unwrap_or_default().to_string_lossy().into();
        self.file.scenario.clone().unwrap_or_else(stem)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    fn kubernetes_version(&self) -> Option<&str> {
        self.file.kubernetes.as_deref()
    }

    /// Why it cannot be played on a real cluster that serves these APIs, if so.
    pub(crate) fn obstacle_on(&self, served: &Discovery) -> Option<String> {
        if self.file.captured.is_some() {
            return Some("it is for Kubernetes in memory, since it restores a capture".into());
        }
        if self.file.steps.iter().any(|step| matches!(step, Step::Cluster(change) if change.changes_apis())) {
            return Some(
                "it is for Kubernetes in memory, since it changes the cluster's version or APIs".into(),
            );
        }
        let wanted = self.kubernetes_version()?;
        (Discovery::built_in(wanted).minor_version() != served.minor_version()).then(|| {
            format!("it is for Kubernetes {wanted}, and the server is {}", served.kubernetes_version)
        })
    }

    /// The name of the TargetCluster whose labels it sets, if it sets any. Only such a cluster has labels.
    pub(super) fn labelled_cluster(&self) -> Option<&str> {
        let steps = || self.file.steps.iter();
        let named = steps().find_map(|step| match step {
            Step::Install(spec) => spec.get("clusterName")?.as_str().filter(|name| !name.is_empty()),
            Step::Restore => self.file.captured.as_ref()?.addon.at("/spec/clusterName").as_str(),
            _ => None,
        });
        let sets_labels =
            steps().any(|step| matches!(step, Step::Cluster(change) if change.labels.is_some()));
        sets_labels.then(|| named.unwrap_or(DEFAULT_CLUSTER))
    }

    pub(super) fn expects_event(&self, reason: Reason) -> bool {
        let is_named =
            |expected: &Expectation| expected.events.iter().flatten().any(|it| it == reason.as_str());
        self.file.steps.iter().any(|step| matches!(step, Step::Expect(expected) if is_named(expected)))
    }

    /// A new in-memory simulation of the scenario's Kubernetes version.
    pub(crate) fn simulation(&self) -> Simulation {
        let version = self.kubernetes_version().unwrap_or(Discovery::DEFAULT_VERSION);
        self.file
            .captured
            .as_ref()
            .map_or_else(|| Simulation::in_memory(version), |it| it.simulation(version))
    }

    pub(super) fn beside(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(relative)
    }

    /// The line of the field at `pointer`, or else of the nearest field above it.
    fn line(&self, mut pointer: &str) -> Option<usize> {
        loop {
            match davit_yaml::line_of(&self.source, pointer) {
                Some(line) => return Some(line),
                None => pointer = pointer.rsplit_once('/')?.0,
            }
        }
    }

    pub(super) fn location(&self, pointer: &str) -> ScenarioLocation {
        let step =
            pointer.strip_prefix("/steps/").and_then(|rest| rest.split('/').next()?.parse::<usize>().ok());
        ScenarioLocation {
            file: self.path.clone(),
            line: self.line(pointer).unwrap_or(1),
            step: step.map(|index| index + 1),
        }
    }

    fn check_capture(&self) -> Result<(), ValidationError> {
        let restores = self.file.steps.iter().filter(|step| matches!(step, Step::Restore)).count();
        let complaint = match &self.file.captured {
            None if restores > 0 => "`restore` needs the key `captured`, which `davit capture` writes",
            Some(_) if restores != 1 => "a scenario with `captured` has exactly one `restore` step",
            Some(it)
                if self.labelled_cluster().is_some() && it.addon.text("/spec/clusterName").is_empty() =>
            {
                "the captured Addon has no clusterName, so its cluster can have no labels"
            }
            _ => return Ok(()),
        };
        Err(("/steps".into(), complaint.into()))
    }

    fn check(&self) -> Result<(), ValidationError> {
        check_release("/kubernetes", self.kubernetes_version())?;
        check_objects("/given", &self.file.given)?;
        self.check_capture()?;
        let mut remembered = Vec::new();
        for (index, step) in self.file.steps.iter().enumerate() {
            let at = format!("/steps/{index}");
            match step {
                Step::Install(spec) | Step::Change(spec) => check_spec(spec).map_err(|cause| (at, cause))?,
                Step::Create(objects) => check_objects(&format!("{at}/create"), objects)?,
                Step::Cluster(change) if !change.changes_apis() && change.labels.is_none() => {
                    return Err((
                        at,
                        "this step changes nothing; give it `kubernetes`, `apis` or `labels`".into(),
                    ));
                }
                Step::Cluster(change) => {
                    check_release(&format!("{at}/cluster/kubernetes"), change.kubernetes.as_deref())?
                }
                Step::Expect(expectation) => {
                    check_expectation(&format!("{at}/expect"), expectation, &mut remembered)?
                }
                Step::Snapshot(name) if !snapshot::is_valid_name(name) => {
                    return Err((
                        at,
                        "a snapshot's name has only letters, digits, `-`, `_` and inner dots".into(),
                    ));
                }
                _ => {}
            }
        }
        if !self.file.steps.iter().any(|step| matches!(step, Step::Expect(_) | Step::Snapshot(_))) {
            let advice =
                "this scenario expects nothing, so it cannot fail; add an `expect` or a `snapshot` step";
            return Err(("/steps".into(), advice.into()));
        }
        Ok(())
    }
}

fn check_release(at: &str, version: Option<&str>) -> Result<(), ValidationError> {
    if version.is_some_and(|version| Discovery::built_in(version).minor_version().is_none()) {
        return Err((at.into(), "write a Kubernetes release, such as v1.21.14".into()));
    }
    Ok(())
}

fn check_objects(at: &str, objects: &[Map<String, Value>]) -> Result<(), ValidationError> {
    for (index, object) in objects.iter().enumerate() {
        Object::try_from(Value::from(object.clone()))
            .map_err(|error| (format!("{at}/{index}"), error.to_string()))?;
    }
    Ok(())
}

fn check_spec(spec: &Map<String, Value>) -> Result<(), String> {
    let mut addon = Object::named(&ObjectRef::new(API_VERSION, "Addon", "", "any"));
    addon.set(&["spec"], spec.clone());
    addon.set(&["spec", "plugin"], "any");
    schema::violations(&addon, std::iter::empty()).into_iter().next().map_or(Ok(()), Err)
}

fn check_expectation(
    at: &str,
    expectation: &Expectation,
    remembered: &mut Vec<String>,
) -> Result<(), ValidationError> {
    if *expectation == Expectation::default() {
        return Err((
            at.into(),
            "this step expects nothing; give it a `phase`, `objects` or another key".into(),
        ));
    }
    let blank = ShortOr::Long(ExpectedCondition::default());
    if let Some((kind, _)) = expectation.conditions.iter().find(|(_, expected)| **expected == blank) {
        return Err((
            child(&format!("{at}/conditions"), kind),
            "give a `status`, a `reason` or a `message`".into(),
        ));
    }
    let objects =
        expectation.objects.iter().map(|(name, fields)| (child(&format!("{at}/objects"), name), fields));
    for (at, fields) in [(format!("{at}/status"), &expectation.status)].into_iter().chain(objects) {
        for (path, expected) in fields.iter() {
            pattern::check(expected, remembered).map_err(|cause| (child(&at, path), cause))?;
        }
    }
    Ok(())
}

/// The JSON pointer to a key or a position below `parent`.
pub(super) fn child(parent: &str, key: impl ToString) -> String {
    format!("{parent}/{}", key.to_string().replace('~', "~0").replace('/', "~1"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(text: &str) -> String {
        Scenario::parse(Path::new("s.yaml"), text.into()).err().expect("it was accepted").to_string()
    }

    #[test]
    fn a_mistake_is_refused_with_its_line_and_a_hint() {
        for (step, complaint) in [
            ("instal: {}", "expected one of `install`, `restore`"),
            ("install: {verison: v1}", "spec.verison: unknown field (did you mean `version`?)"),
            ("install: {version: 1.10}", "quote"),
            ("expect: {phas: Running}", "unknown field `phas`"),
            ("expect: {phase: running}", "`Running`"),
            ("expect: {}", "expects nothing"),
            ("expect: {conditions: {Stalled: RolledBack}}", "{reason: TEXT}"),
            ("expect: {conditions: {Stalled: {}}}", "give a `status`"),
            ("expect: {absent: [web]}", "Kind/name"),
            ("expect: {objects: {Pod/a: {spec: {}}, Pod/a: {}}}", "already set on line 3"),
            ("expect: {status: {version: a, version: b}}", "already set on line 3"),
            ("expect: {status: {version: {$contain: v}}}", "did you mean `$contains`?"),
            ("expect: {status: {version: {$same: first}}}", "no earlier step has `$remember: first`"),
            ("pods: {are: stuck, imag: x}", "unknown field `imag`"),
            ("pods: broken", "`ready`, `stuck`, `crashing`"),
            ("refuse: {times: often}", "a whole number or `always`"),
            ("cluster: {}", "changes nothing"),
            ("cluster: {kubernetes: next}", "such as v1.21.14"),
            ("cluster: {apis: {a/b/c/D: true}}", "like example.com/v1"),
            ("cluster: {apis: {a/v1: served}}", "`clusterScoped`"),
            ("wait: 5", "like 90s"),
            ("snapshot: ../elsewhere", "a snapshot's name"),
            ("create: [{kind: Pod}]", "`apiVersion`"),
        ] {
            let message = refusal(&format!("steps:\n  - expect: {{writes: 0}}\n  - {step}\n"));
            assert!(message.starts_with("s.yaml:3: ") && message.contains(complaint), "{step}: {message}");
        }
    }

    #[test]
    fn a_scenario_that_expects_nothing_is_refused() {
        assert!(refusal("steps: [{install: {}}, uninstall]").contains("expects nothing, so it cannot fail"));
    }

    #[test]
    fn a_kubernetes_version_keeps_its_trailing_zero() {
        let scenario =
            Scenario::parse(Path::new("s"), "kubernetes: 1.20\nsteps: [{snapshot: s}]".into()).unwrap();
        assert_eq!(scenario.kubernetes_version(), Some("1.20"));
        assert!(refusal("kubernetes: latest\nsteps: [{snapshot: s}]").contains("such as v1.21.14"));
    }
}
