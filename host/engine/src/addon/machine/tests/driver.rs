//! Answers the machine's actions from a few fields, and lists what it asked for.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use davit_api::{AddonStatus, Condition, Reason};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::addon::apply::preflight::Existing;
use crate::addon::cache::ReconcileCache;
use crate::addon::config::AddonConfig;
use crate::addon::dependencies::DependencyGraph;
use crate::addon::error::{ReconcileError, Result};
use crate::addon::machine::{Action, Deletion, HubDeletions, Machine, Outcome, Sources, TargetFacts};
use crate::addon::observed::{Marks, ObservedHealth};
use crate::addon::ownership::Mark;
use crate::addon::revision::Revision;
use crate::addon::stages::Stage;
use crate::health::Verdict;
use crate::k8s::Object;
use crate::plugin::permissions::Permissions;
use crate::plugin::{
    CallError, Context, Description, Fetch, HealthReport, Observation, Plugin, Previous, Rendered, Seed, Step,
};
use crate::ports::Settings;
use crate::render::Manifest;
use crate::testing::object;

/// An Addon, its stored revisions, and how the world answers.
pub(super) struct Driver {
    pub(super) addon: Object,
    pub(super) cache: ReconcileCache,
    pub(super) secrets: Vec<Object>,
    pub(super) now: Timestamp,
    pub(super) observing_since: Timestamp,
    /// The UID of the cluster that answers.
    pub(super) cluster: &'static str,
    /// By cluster: the revision that last applied the addon's one object there.
    pub(super) marks: BTreeMap<&'static str, Mark>,
    pub(super) hooks: Vec<Object>,
    /// What the plugin plans for any change of version.
    pub(super) steps: Vec<Step>,
    /// The action, as it is listed, that fails.
    pub(super) failing: Option<(&'static str, ReconcileError)>,
    /// The version whose pods never become ready.
    pub(super) unhealthy: &'static str,
    pub(super) hub: HubDeletions,
    /// What the host says of v1 in place of having the plugin.
    pub(super) fetch: Option<Fetch>,
    /// How often a repair was asked for.
    pub(super) repairs: usize,
}

impl Driver {
    pub(super) fn new() -> Self {
        let fields = json!({
            "metadata": {"namespace": "davit-system", "uid": "u1", "generation": 1},
            "spec": {"plugin": "p", "version": "v1"},
        });
        Self {
            addon: object("davit.dev/v1alpha1/Addon/a", fields),
            cache: ReconcileCache::default(),
            secrets: Vec::new(),
            now: Timestamp::UNIX_EPOCH,
            observing_since: Timestamp::MIN,
            cluster: "first",
            marks: BTreeMap::new(),
            hooks: Vec::new(),
            steps: Vec::new(),
            failing: None,
            unhealthy: "",
            hub: HubDeletions::default(),
            fetch: None,
            repairs: 0,
        }
    }

    /// Healthy at v1, with a Job for each of these hooks.
    pub(super) fn installed(hooks: &[&str]) -> Self {
        let hook = |point: &&str| {
            object(
                &format!("batch/v1/Job/{point}"),
                json!({"metadata": {"annotations": {"davit.dev/hook": point}}}),
            )
        };
        let mut driver = Self { hooks: hooks.iter().map(hook).collect(), ..Self::new() };
        driver.reconcile();
        assert_eq!(driver.reason(), None);
        driver
    }

    pub(super) fn edit(&mut self, spec: Value) -> Vec<String> {
        let generation = self.addon.generation().unwrap() + 1;
        self.patch(json!({"metadata": {"generation": generation}, "spec": spec}))
    }

    pub(super) fn annotate(&mut self, key: &str, value: &str) -> Vec<String> {
        self.patch(json!({"metadata": {"annotations": {key: value}}}))
    }

    pub(super) fn delete(&mut self) -> Vec<String> {
        self.patch(json!({"metadata": {"deletionTimestamp": self.now}}))
    }

    pub(super) fn patch(&mut self, patch: Value) -> Vec<String> {
        json_patch::merge(self.addon.json_mut(), &patch);
        self.reconcile()
    }

    pub(super) fn after(&mut self, seconds: u64) -> Vec<String> {
        self.now += Duration::from_secs(seconds);
        self.reconcile()
    }

    /// Leaves the Addon as a backup would bring it back.
    pub(super) fn restore(&mut self) -> Vec<String> {
        self.cache = ReconcileCache::default();
        self.patch(json!({"metadata": {"uid": "restored"}, "status": null}))
    }

    pub(super) fn block(&mut self, action: &'static str) {
        self.failing = Some((action, ReconcileError::waiting("not yet")));
    }

    pub(super) fn status(&self) -> AddonStatus {
        self.addon.status()
    }

    /// Why the Addon is not Ready.
    pub(super) fn reason(&self) -> Option<Reason> {
        self.status().condition(Condition::READY).filter(|it| !it.is_true()).map(|it| it.cause().reason)
    }

    pub(super) fn is_stalled(&self) -> bool {
        self.status().condition(Condition::STALLED).is_some_and(Condition::is_true)
    }

    /// Lists the plugin's plans, and every action that writes.
    pub(super) fn reconcile(&mut self) -> Vec<String> {
        let mut cache = std::mem::take(&mut self.cache);
        let mut machine =
            Machine::new(AddonConfig::new(self.addon.clone(), &Settings::default()), &mut cache);
        match self.fetch.clone() {
            Some(fetch) => machine.fetches.hold_back("v1", fetch),
            None => machine.releases = vec![Arc::new(Described::default())],
        }
        machine.new_lineage = "x".into();
        machine.observing_since = self.observing_since;
        let (mut last, mut listed) = (Some(Outcome::Started), Vec::new());
        while let Some(outcome) = last {
            let decision = machine.next(outcome, self.now);
            while decision.checkpoint
                && let Some((number, checkpoint)) = machine.unsaved_checkpoint()
            {
                let head = machine.config.store.head_name(number);
                let head = self.secrets.iter_mut().find(|secret| secret.name() == head).unwrap();
                head.set(&["metadata", "annotations", "davit.dev/checkpoint"], json!(checkpoint).to_string());
                machine.checkpoint_saved(number, checkpoint);
            }
            let line = describe(&machine, &decision.action);
            let failing = self.failing.clone().filter(|(failing, _)| Some(*failing) == line.as_deref());
            listed.extend(line);
            last =
                self.answer(&mut machine, decision.action, failing.map_or(Ok(()), |(_, error)| Err(error)));
        }
        self.addon.set(&["status"], json!(machine.report()));
        machine.reset_error_counts();
        self.cache = cache;
        listed
    }

    fn answer(&mut self, machine: &mut Machine, action: Action, result: Result<()>) -> Option<Outcome> {
        Some(match action {
            Action::ReadHistory(source) => Outcome::HistoryRead(source, self.secrets.clone()),
            Action::ReadHub => Outcome::HubRead(self.hub),
            Action::Connect => Outcome::Connected(TargetFacts {
                uid: self.cluster.into(),
                suspended: machine.config.suspension(&self.addon, None),
                ..TargetFacts::default()
            }),
            Action::ReadMarks(revision) => {
                let mut marks = Marks::default();
                let live = self.marks.get(self.cluster).map(|mark| {
                    let mut live = revision.render.manifest.objects[0].clone();
                    machine.config.owner.stamp(&mut live, mark);
                    live
                });
                let unreadable = self.failing.clone().filter(|(failing, _)| *failing == "read marks");
                marks
                    .add(
                        0,
                        unreadable.map_or(Ok(live), |(_, error)| Err(error)),
                        &revision,
                        &machine.config.owner,
                    )
                    .unwrap();
                Outcome::MarksRead(revision, marks)
            }
            Action::Reproduce(release, _) => Outcome::Reproduced(release, Ok(true)),
            Action::BindPin(_) => Outcome::PinBound(Ok(())),
            Action::SaveKeptValues(_) => Outcome::KeptValuesSaved(Ok(())),
            Action::ReadInput => {
                let result = self.failing.clone().filter(|(failing, _)| *failing == "read input");
                let sources = Sources { values: Vec::new(), kept_values: None, discovery: Arc::default() };
                Outcome::InputRead(result.map_or(Ok(sources), |(_, error)| Err(error)))
            }
            Action::Render(request) => {
                let context = request.context(self.now, Seed::default()).unwrap();
                let data =
                    json!({"data": {"version": context.version, "values": context.values.to_string()}});
                let objects = vec![object("v1/ConfigMap/c", data)];
                let manifest = Manifest { objects, hooks: self.hooks.clone(), ..Manifest::default() };
                let compared = request.compare(context, manifest, Default::default(), Rendered::default());
                let failing = self.failing.clone().filter(|(failing, _)| *failing == "render");
                Outcome::Rendered(
                    failing.map_or(compared.map_err(ReconcileError::Terminal), |(_, error)| Err(error)),
                )
            }
            Action::ReadDependencies(candidate) => {
                Outcome::DependenciesRead(candidate, Ok(DependencyGraph::default()))
            }
            Action::ReadDependents => Outcome::DependentsRead(DependencyGraph::default()),
            Action::PlanUpgrade(candidate, _) => {
                let is_move =
                    candidate.revision.previous().version != candidate.revision.render.context.version;
                let steps = if is_move { self.steps.clone() } else { Vec::new() };
                Outcome::UpgradePlanned(candidate, Ok((steps, Default::default())))
            }
            Action::Preflight(candidate) => {
                let conflict = self.failing.clone().filter(|(failing, _)| *failing == "preflight");
                Outcome::Preflighted(
                    candidate,
                    conflict.map_or(Ok(Existing::default()), |(_, error)| Err(error)),
                )
            }
            Action::Store(candidate) => {
                let store = machine.config.store.clone();
                let secrets = store.pack(&candidate.revision).unwrap();
                machine.history().add(&store, &secrets);
                self.secrets.extend(secrets);
                self.addon.set(&["metadata", "finalizers"], json!([davit_api::keys::FINALIZER]));
                Outcome::Stored(candidate, result)
            }
            Action::RunStage(revision, index) => {
                if result.is_ok() && matches!(machine.stages(&revision)[index], Stage::Apply(_)) {
                    self.marks.insert(self.cluster, revision.mark());
                }
                Outcome::StageRan(result)
            }
            Action::Repair(_) => {
                self.repairs += 1;
                let failing = self.failing.clone().filter(|(failing, _)| *failing == "repair");
                Outcome::Repaired(failing.map(|(_, error)| Err(error)).into_iter().collect())
            }
            Action::Delete(_, deletion, _) => Outcome::Deleted(deletion, result),
            Action::ObserveHealth(revision) => Outcome::HealthObserved(self.health(&revision)),
            Action::ReadHelmReleases(_) => Outcome::HelmReleasesRead(Vec::new()),
            Action::DeleteClusterOperator => Outcome::ClusterOperatorDeleted,
            Action::DeleteRevisions(expired) => {
                self.secrets.retain(|secret| expired.iter().all(|it| it.name != secret.name()));
                expired.iter().for_each(|secret| machine.history().forget(secret));
                Outcome::RevisionsDeleted(Ok(()))
            }
            Action::RecordOrphaning => Outcome::OrphaningRecorded,
            Action::AddFinalizer => Outcome::FinalizerAdded,
            Action::RemoveFinalizer => Outcome::FinalizerRemoved,
            Action::Finish => return None,
        })
    }

    fn health(&self, revision: &Revision) -> ObservedHealth {
        let is_healthy = revision.render.context.version != self.unhealthy;
        let verdict = if is_healthy { Verdict::healthy("") } else { Verdict::progressing("no pod is ready") };
        let (mut health, rendered) = (ObservedHealth::default(), &revision.render.manifest.objects[0]);
        health.add(revision, rendered.reference(), Some(rendered.clone()), verdict);
        health
    }
}

fn describe(machine: &Machine, action: &Action) -> Option<String> {
    Some(match action {
        Action::PlanUpgrade(candidate, _) => format!("plan from {}", candidate.revision.previous().version),
        Action::Store(candidate) => format!("store {}", candidate.revision.render.context.version),
        Action::RunStage(revision, index) => match &machine.stages(revision)[*index] {
            Stage::Hook(_, point) => point.to_string(),
            Stage::Step(number, _) => format!("step {number}"),
            Stage::Apply(_) => format!("apply {}", revision.render.context.version),
            Stage::Remove | Stage::RemoveBeforeHooks => "remove".into(),
            Stage::AwaitHealth(_) | Stage::DeleteHooks(_) => return None,
        },
        Action::Delete(_, Deletion::Withdraw, _) => "withdraw".into(),
        Action::Delete(_, Deletion::Orphan, _) => "orphan".into(),
        Action::RecordOrphaning => "record orphaning".into(),
        Action::AddFinalizer => "add finalizer".into(),
        Action::Delete(_, Deletion::DeadWebhooks(_), _) => "delete dead webhooks".into(),
        Action::RemoveFinalizer => "remove finalizer".into(),
        _ => return None,
    })
}

/// The machine reads a plugin's description, and never calls it.
struct Described(Description);

impl Default for Described {
    fn default() -> Self {
        let versions = ["v1", "v2", "v3"].map(|version| json!({"version": version}));
        let description = json!({
            "name": "p", "pluginVersion": "1.0.0", "versions": versions, "defaultVersion": "v1", "permissions": {},
        });
        Self(serde_json::from_value(description).unwrap())
    }
}

#[async_trait]
impl Plugin for Described {
    fn description(&self) -> &Description {
        &self.0
    }

    fn digest(&self) -> &str {
        "sha256:01"
    }

    fn policy(&self) -> Option<&Permissions> {
        None
    }

    async fn render(&self, _: &Context) -> Result<Rendered, CallError> {
        panic!("the machine does no I/O")
    }

    async fn health(&self, _: &Context, _: &[Observation]) -> Result<HealthReport, CallError> {
        panic!("the machine does no I/O")
    }

    async fn upgrade(&self, _: &Context, _: &Previous, _: &[Object]) -> Result<Vec<Step>, CallError> {
        panic!("the machine does no I/O")
    }
}

/// A patch of a ConfigMap of this name.
pub(super) fn patch_step(when: crate::plugin::Moment, name: &str) -> Step {
    let target = crate::k8s::ObjectRef::new("v1", "ConfigMap", "", name);
    Step { when, action: crate::plugin::StepAction::MergePatch(target, json!({})), irreversible: false }
}

pub(super) const NOTHING: [&str; 0] = [];
