//! Which workloads a rollout may take, and the writes that claim and orphan them.
//!
//! A WorkloadRollout that a user writes takes any workload that it names and that has no other owner. One that
//! an Addon renders takes only what the Addon itself could, or a plugin could overwrite anything through it.

use davit_api::{WorkloadRolloutStatus as Status, keys};
use serde_json::json;

use super::resource::ParsedRollout;
use super::template::{WorkloadTemplate, revision_address};
use super::workload::{controller, merge};
use crate::k8s::{Object, ObjectRef, managed_fields};
use crate::ports::Write;

/// The target and the source of `object`, if it is a WorkloadRollout. `find` looks for its ControllerRevision,
/// without which they are not known.
pub(crate) fn named_workloads<'a>(
    object: &Object,
    find: impl FnOnce(&ObjectRef) -> Option<&'a Object>,
) -> Vec<ObjectRef> {
    let rollout = object.is("davit.dev", "WorkloadRollout").then(|| ParsedRollout::read(object));
    let Some(Ok(rollout)) = rollout else { return Vec::new() };
    let revision = find(&revision_address(&rollout, &rollout.spec.target_revision_name));
    let template = WorkloadTemplate::of(&rollout, revision).ok().flatten();
    template.map(|template| template.named_workloads(&rollout)).unwrap_or_default()
}

/// If `rollout` may not take a workload, a message that says why and how to resolve it.
pub(super) fn conflict(rollout: &ParsedRollout, status: &Status, workload: &Object) -> Option<String> {
    let other = |mark: Option<&str>, ours: &str| mark.filter(|mark| *mark != ours).map(str::to_owned);
    let conflict = if let Some(owner) = controller(workload) {
        let text = |field| owner[field].as_str().unwrap_or_default();
        format!("is controlled by {} {}; remove that owner reference", text("kind"), text("name"))
    } else if let Some(addon) = workload.annotation(keys::OWNER) {
        format!("belongs to the Addon {addon}; have its plugin render the WorkloadRollout instead")
    } else if let Some(name) = other(workload.annotation(keys::ROLLOUT), rollout.object.name()) {
        format!(
            "is held by the WorkloadRollout {name}; if that is gone, remove the annotation {}",
            keys::ROLLOUT
        )
    } else if let Some(component) = other(workload.label(keys::COMPONENT), &rollout.spec.component_name) {
        format!(
            "is part of the component {component}; if it is no longer, remove the label {}",
            keys::COMPONENT
        )
    } else if is_adoption(rollout, status, workload) && rollout.object.annotation(keys::ADOPT) != Some("true")
    {
        "exists and is not this Addon's; delete it, or set the Addon's spec.adopt to take it over".into()
    } else {
        return None;
    };
    Some(format!("{} {conflict}", workload.reference()))
}

/// Whether taking `workload` is an Addon's adoption of what someone else installed.
pub(super) fn is_adoption(rollout: &ParsedRollout, status: &Status, workload: &Object) -> bool {
    let is_rendered =
        [keys::OWNER, keys::RELEASED].iter().any(|key| rollout.object.annotation(key).is_some());
    is_rendered && !was_ours(rollout, status, workload)
}

/// Whether a workload that nothing else holds comes from `rollout` or from its Addon.
fn was_ours(rollout: &ParsedRollout, status: &Status, workload: &Object) -> bool {
    // An edit that removes the claim is drift like any other.
    let was_applied = rollout.last_target(status).is_some_and(|target| target.refers_to(workload))
        && !managed_fields::applied(workload).is_null();
    let orphaned_by = workload.annotation(keys::ORPHANED_BY);
    was_applied
        || workload.annotation(keys::ROLLOUT).is_some()
        || orphaned_by.is_some_and(|addon| rollout.object.annotation(keys::OWNER) == Some(addon))
        // Only the Addon knows its plugin's name. It has compared this one before it wrote the rollout.
        || workload.annotation(keys::RELEASED).is_some()
}

/// Claims an old Deployment. The patch fails if it has changed since it was checked for another owner.
pub(super) fn claim(rollout: &ParsedRollout, deployment: &Object) -> Write {
    let metadata = json!({
        "resourceVersion": deployment.resource_version(),
        "labels": {keys::COMPONENT: rollout.spec.component_name, keys::WORKLOAD_REVISION: deployment.name()},
        "annotations": {keys::ROLLOUT: rollout.object.name()},
    });
    merge(deployment, json!({"metadata": metadata}))
}

/// Removes the claim. The labels stay, so that a later WorkloadRollout of the component finds every revision.
pub(super) fn orphan(rollout: &ParsedRollout, workload: &Object) -> Write {
    let addon = rollout.object.annotation(keys::OWNER);
    let annotations = json!({keys::ROLLOUT: null, keys::RELEASED: null, keys::ORPHANED_BY: addon});
    merge(workload, json!({"metadata": {"annotations": annotations}}))
}
