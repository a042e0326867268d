//! The upgrade steps of `plugin.yaml`.

use davit_sdk::prelude::*;
use serde_json::Map;

use crate::objects::to_object;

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
pub(crate) fn plan(steps: Vec<Step>, from: &str, to: &str) -> Plan {
    let includes = |versions: &[String], version: &str| {
        versions.is_empty() || versions.iter().any(|listed| listed == version)
    };
    let mut plan = Plan::new();
    for step in steps.iter().filter(|step| from != to && includes(&step.from, from) && includes(&step.to, to))
    {
        let side = match step.when {
            Moment::Before => &mut plan.before,
            Moment::After => &mut plan.after,
        };
        side.extend(
            step.actions()
                .map(|action| if step.irreversible { action.irreversible() } else { action.into() }),
        );
    }
    plan
}

impl Step {
    pub(crate) fn check(&self) -> Result<(), String> {
        if self.actions().count() != 1 {
            return Err("a step has exactly one of jsonPatch, mergePatch, apply, waitUntilHealthy, delete and recreate".into());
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
