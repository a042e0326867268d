//! The upgrade steps of `plugin.yaml`.

use davit_sdk::prelude::*;
use serde_json::Map;

use crate::objects::to_object;

/// In `from`, stands for objects that something else has installed.
const ADOPTION: &str = "$adoption";

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct Step {
    /// The step runs on an upgrade from a version in `from` to one in `to`. An empty list matches any
    /// version.
    #[serde(default)]
    from: Vec<String>,
    #[serde(default)]
    to: Vec<String>,
    #[serde(default)]
    when: Moment,
    #[serde(default)]
    irreversible: bool,
    json_patch: Option<Patch<Vec<Value>>>,
    merge_patch: Option<Patch<Map<String, Value>>>,
    apply: Option<Value>,
    wait_until_healthy: Option<Target>,
    delete: Option<Target>,
    recreate: Option<Target>,
    run_job: Option<RunJob>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RunJob {
    job: Value,
    #[serde(default)]
    retries: u32,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Moment {
    #[default]
    Before,
    After,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Patch<T> {
    target: Target,
    patch: T,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Target {
    api_version: String,
    kind: String,
    namespace: Option<String>,
    name: String,
}

/// A change of values alone runs no steps.
pub(crate) fn plan(steps: Vec<Step>, previous: &Previous, cx: &Context) -> Plan {
    let (from, to) = (if cx.adopting() { ADOPTION } else { &previous.version }, &*cx.version());
    let includes = |versions: &[String], version: &str| {
        versions.is_empty() || versions.iter().any(|listed| listed == version)
    };
    let mut present: Vec<_> = previous.live.iter().map(Object::reference).collect();
    let mut plan = Plan::new();
    for step in steps.iter().filter(|step| from != to && includes(&step.from, from) && includes(&step.to, to))
    {
        for action in step.actions() {
            let side = match step.when {
                // An adoption may find only some of the objects, such as a claim that an uninstall has kept. A step
                // that names the adoption stays, since it may be for an object that is not rendered, and so not shown.
                Moment::Before
                    if cx.adopting() && step.from.is_empty() && lacks_target(&action, &present, cx) =>
                {
                    continue;
                }
                Moment::Before => {
                    present.extend(created_by(&action));
                    &mut plan.before
                }
                Moment::After => &mut plan.after,
            };
            side.push(if step.irreversible { action.irreversible() } else { action.into() });
        }
    }
    plan
}

/// Whether `action` is a patch or a wait for an object that is not `present`.
fn lacks_target(action: &Action, present: &[ObjectRef], cx: &Context) -> bool {
    let (Action::JsonPatch(target, _) | Action::MergePatch(target, _) | Action::WaitUntilHealthy(target)) =
        action
    else {
        return false;
    };
    let namespace = target.namespace.clone().unwrap_or_else(|| cx.target_namespace());
    !present.iter().any(|it| {
        (group(it), &it.kind, &it.name) == (group(target), &target.kind, &target.name)
            // A live object without a namespace is cluster-scoped.
            && it.namespace.as_ref().is_none_or(|its| *its == namespace)
    })
}

fn group(target: &ObjectRef) -> &str {
    target.api_version.split_once('/').map_or("", |(group, _)| group)
}

fn created_by(action: &Action) -> Option<ObjectRef> {
    match action {
        Action::Apply(object) | Action::RunJob { job: object, .. } => Some(object.reference()),
        Action::Recreate(target) => Some(target.clone()),
        _ => None,
    }
}

impl Step {
    pub(crate) fn check(&self, upgrade_on_adoption: bool) -> Result<(), String> {
        if self.actions().count() != 1 {
            return Err("a step has exactly one of jsonPatch, mergePatch, apply, waitUntilHealthy, delete, recreate and runJob".into());
        }
        if !upgrade_on_adoption && self.from.iter().any(|version| version == ADOPTION) {
            return Err(format!(
                "a step from {ADOPTION} never runs without `upgradeOnAdoption: true`; add that"
            ));
        }
        if let Some(RunJob { job, .. }) = &self.run_job
            && to_object(job.clone())?.kind() != "Job"
        {
            return Err("runJob.job must be a Job".into());
        }
        self.apply.iter().try_for_each(|manifest| to_object(manifest.clone()).map(drop))
    }

    fn actions(&self) -> impl Iterator<Item = Action> + use<> {
        let actions = [
            self.json_patch
                .as_ref()
                .map(|step| Action::JsonPatch(step.target.reference(), json!(step.patch))),
            self.merge_patch
                .as_ref()
                .map(|step| Action::MergePatch(step.target.reference(), json!(step.patch))),
            self.apply.clone().map(|manifest| Action::Apply(manifest.into())),
            self.wait_until_healthy.as_ref().map(Target::reference).map(Action::WaitUntilHealthy),
            self.delete.as_ref().map(Target::reference).map(Action::Delete),
            self.recreate.as_ref().map(Target::reference).map(Action::Recreate),
            self.run_job
                .as_ref()
                .map(|step| Action::RunJob { job: step.job.clone().into(), retries: step.retries }),
        ];
        actions.into_iter().flatten()
    }
}

impl Target {
    fn reference(&self) -> ObjectRef {
        ObjectRef {
            namespace: self.namespace.clone(),
            ..ObjectRef::new(&self.api_version, &self.kind, &self.name)
        }
    }
}
