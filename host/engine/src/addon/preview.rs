//! What a reconcile would do, in a form that is safe to show.

use davit_api::keys;
use serde_json::Value;

use crate::addon::apply::desired::DesiredObject;
use crate::addon::apply::normalise;
use crate::addon::apply::prune::DeleteDecision;
use crate::addon::revision::Revision;
use crate::addon::stages::Stage;
use crate::k8s::{Object, ObjectRef};
use crate::plugin::StepAction;
use crate::ports::ClusterError;
use crate::status::redact::Redactor;

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// What Helm and Flux add to every object that they install.
const INSTALLER_MARKS: [(&str, &str); 7] = [
    ("annotations", "meta.helm.sh/release-name"),
    ("annotations", "meta.helm.sh/release-namespace"),
    ("labels", MANAGED_BY),
    ("labels", "helm.toolkit.fluxcd.io/name"),
    ("labels", "helm.toolkit.fluxcd.io/namespace"),
    ("labels", "kustomize.toolkit.fluxcd.io/name"),
    ("labels", "kustomize.toolkit.fluxcd.io/namespace"),
];

/// What would happen to a cluster.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Preview {
    /// The addon version of the new revision; none if the applied one stays.
    pub version: Option<String>,
    /// Whether the addon as a whole would go.
    pub uninstalls: bool,
    /// Whether a Helm release would be adopted.
    pub adopts_release: bool,
    /// Whether any of the actions is one of the plugin's steps.
    pub has_steps: bool,
    /// Why the spec was rolled back, if it was. The rest is then what a retry would do.
    pub rolled_back: Option<String>,
    /// Where the image rules or the annotations of the new revision have probably not done all that was meant.
    pub warnings: Vec<String>,
    /// The hooks and upgrade steps that would run, a line each.
    pub actions: Vec<String>,
    /// In the order in which they would happen.
    pub changes: Vec<Change>,
}

impl Preview {
    /// Whether nothing would change but Davit's own records.
    ///
    /// The upgrade hooks of an adopted release do not count, since Helm too runs them when nothing changes.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && (self.actions.is_empty() || (self.adopts_release && !self.has_steps))
    }

    pub(crate) fn actions_of(stages: Vec<Stage>) -> Vec<String> {
        let describe = |stage| match stage {
            Stage::Hook(hook, point) => Some(format!("run the {point} hook {}", hook.reference())),
            Stage::Step(_, step) => {
                let verb = match step.action {
                    StepAction::JsonPatch(..) | StepAction::MergePatch(..) => "patch",
                    StepAction::Apply(_) => "apply",
                    StepAction::RunJob { .. } => "run",
                    StepAction::WaitUntilHealthy(_) => "wait for",
                    StepAction::Delete(_) => "DELETE",
                    StepAction::Recreate(_) => "DELETE and recreate",
                };
                let warning = if step.irreversible { ", which cannot be rolled back" } else { "" };
                Some(format!("{verb} {}{warning}", step.action.target()))
            }
            _ => None,
        };
        stages.into_iter().filter_map(describe).collect()
    }
}

/// What would happen to one object. Secrets are masked, and what the server or Davit keeps in it is left out.
#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    /// The object.
    pub target: ObjectRef,
    /// The kind of change.
    pub effect: Effect,
    /// Null if it does not exist yet.
    pub before: Value,
    /// Null if it is no longer wanted.
    pub after: Value,
}

/// A kind of change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// It would be created.
    Create,
    /// It would be changed in place.
    Update,
    /// It would be deleted, and created as rendered.
    Recreate,
    /// It would be deleted.
    Delete,
    /// It is no longer wanted, but would stay.
    Keep,
}

impl Effect {
    /// None if the object would be left as it is.
    pub(crate) fn of_disposal(decision: DeleteDecision) -> Option<Self> {
        match decision {
            DeleteDecision::Delete => Some(Self::Delete),
            DeleteDecision::Orphan => Some(Self::Keep),
            DeleteDecision::Leave | DeleteDecision::AlreadyOrphaned | DeleteDecision::Protected => None,
        }
    }
}

impl Change {
    /// How the objects and hooks of two revisions differ.
    ///
    /// It masks the secrets of both, and those of the `others`: a revision may hold a value that only another
    /// one knows to be secret, as the copy made before an adoption does.
    pub fn between(before: &Revision, after: &Revision, others: &[Revision]) -> Vec<Self> {
        let mut redactor = Redactor::default();
        others.iter().chain([before, after]).for_each(|revision| revision.add_secrets_to(&mut redactor));
        let (before, after) = (&before.render.manifest, &after.render.manifest);
        let mut changes = Vec::new();
        for (old, new) in [(&before.objects, &after.objects), (&before.hooks, &after.hooks)] {
            let mut unmatched: Vec<_> = old.iter().collect();
            for object in new {
                let target = object.reference();
                let earlier = unmatched.iter().position(|it| target.refers_to(it));
                let earlier = earlier.map(|index| unmatched.remove(index).clone());
                let effect = if earlier.is_some() { Effect::Update } else { Effect::Create };
                changes.extend(Self::new(effect, earlier, Some(object.clone()), &redactor));
            }
            let dropped = unmatched.into_iter().cloned();
            changes.extend(dropped.filter_map(|it| Self::new(Effect::Delete, Some(it), None, &redactor)));
        }
        changes
    }

    /// The change that the server's `answer` to a dry run of the apply shows.
    pub(crate) fn of_apply(
        desired: &DesiredObject,
        live: Option<Object>,
        answer: Result<Option<Object>, ClusterError>,
        redactor: &Redactor,
    ) -> Result<Option<Self>, ClusterError> {
        let wanted = Some(desired.as_applied_to(live.as_ref()));
        let (effect, after) = match (answer, &live) {
            (Ok(result), Some(_)) => (Effect::Update, result),
            (Err(ClusterError::Invalid(refusal)), Some(old)) if desired.is_recreated_after(&refusal, old) => {
                (Effect::Recreate, wanted)
            }
            // Its namespace or its CRD may be among the objects to be created.
            (Ok(_) | Err(ClusterError::NotFound(_) | ClusterError::NotServed(_)), None) => {
                (Effect::Create, wanted)
            }
            (Err(error), _) => return Err(error),
        };
        Ok(Self::new(effect, live, after, redactor))
    }

    /// None for an update that changes nothing that a person would care about.
    pub(crate) fn new(
        effect: Effect,
        before: Option<Object>,
        after: Option<Object>,
        redactor: &Redactor,
    ) -> Option<Self> {
        let target = before.as_ref().or(after.as_ref())?.reference();
        let before = before.map(|before| without_dropped_marks(before, after.as_ref()));
        let [mut before, mut after] = [before, after].map(|object| object.map_or(Value::Null, essence));
        if effect == Effect::Update && before == after {
            return None;
        }
        redactor.mask_pair(&mut before, &mut after);
        Some(Self { target, effect, before, after })
    }
}

/// `before` without the marks of Helm and Flux that `after` lacks. Davit's own take their place.
fn without_dropped_marks(mut before: Object, after: Option<&Object>) -> Object {
    for (map, key) in INSTALLER_MARKS {
        if after.is_some_and(|after| after.at("/metadata")[map][key].is_null())
            && (key != MANAGED_BY || before.label(key) == Some("Helm"))
        {
            before.remove(&["metadata", map, key]);
        }
    }
    before
}

fn essence(object: Object) -> Value {
    let mut object = normalise::normalise(&object);
    object.remove(&["metadata", "labels", keys::MANAGED]);
    // kubectl's copy of the object would show a Secret's data once more.
    for key in [
        keys::OWNER,
        keys::REVISION,
        keys::STEP,
        keys::RELEASED,
        "kubectl.kubernetes.io/last-applied-configuration",
    ] {
        object.remove(&["metadata", "annotations", key]);
    }
    for map in ["labels", "annotations"] {
        if object.at("/metadata")[map].as_object().is_some_and(serde_json::Map::is_empty) {
            object.remove(&["metadata", map]);
        }
    }
    object.into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{object, revision_after};

    #[test]
    fn two_revisions_differ_without_showing_any_secret_of_the_history() {
        let revision = |round: &str, other: &str| {
            let [given, kept, data] = ["given", "kept", "data"].map(|it| format!("hunter-{it}-{round}"));
            let settings = json!({"url": format!("db://{given}@host"), "key": kept, "copy": data,
                "found": format!("hunter-found-{round}"), "round": round});
            let objects = vec![
                object("v1/ConfigMap/settings", json!({"data": settings})),
                object("v1/Secret/login", json!({"stringData": {"password": data, "pin": round}})),
                object("v1/ConfigMap/same", json!({})),
                object(&format!("v1/ConfigMap/{other}"), json!({})),
            ];
            let mut revision = revision_after(None, &davit_api::AddonStatus::default(), objects);
            revision.render.secret_values.insert(given);
            revision.render.kept.insert("key".into(), kept);
            revision
        };
        let mut third = revision("3", "new");
        third.render.secret_values.extend(["hunter-found-1".into(), "hunter-found-2".into()]);
        let changes = Change::between(&revision("1", "old"), &revision("2", "new"), &[third]);

        let mut effects: Vec<_> =
            changes.iter().map(|it| format!("{} {:?}", it.target.name, it.effect)).collect();
        effects.sort();
        assert_eq!(effects, ["login Update", "new Create", "old Delete", "settings Update"]);
        let shown = format!("{changes:?}");
        assert!(!shown.contains("hunter") && !shown.contains("aHVudGVy"), "{shown}");
        assert!(shown.contains("db://***") && shown.contains("*** (after)"), "{shown}");
    }

    #[test]
    fn a_new_revision_mark_alone_is_no_change() {
        let at = |revision: &str, value: &str| {
            let metadata = json!({"resourceVersion": revision, "annotations": {keys::REVISION: revision}});
            Some(object("v1/ConfigMap/c", json!({"metadata": metadata, "data": {"key": value}})))
        };
        let change = |before, after| Change::new(Effect::Update, before, after, &Redactor::default());
        assert_eq!(change(at("1", "a"), at("2", "a")), None);
        assert_eq!(change(at("1", "a"), at("2", "b")).unwrap().after["metadata"], json!({"name": "c"}));
    }

    #[test]
    fn losing_the_marks_of_helm_and_flux_is_no_change_but_losing_another_label_is() {
        let with = |metadata: Value| Some(object("v1/ConfigMap/c", json!({"metadata": metadata})));
        let change =
            |before| Change::new(Effect::Update, with(before), with(json!({})), &Redactor::default());
        let labels = json!({MANAGED_BY: "Helm", "helm.toolkit.fluxcd.io/name": "a"});
        assert_eq!(
            change(json!({"labels": labels, "annotations": {"meta.helm.sh/release-name": "a"}})),
            None
        );
        assert!(change(json!({"labels": {MANAGED_BY: "the-team"}})).is_some());
    }
}
