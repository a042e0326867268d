//! Decides the next write that brings one live object to its rendered state.

use davit_api::{AddonSpec, Problem, keys};
use serde_json::{Value, json};

use crate::addon::apply::adoption;
use crate::addon::apply::normalise::{self, Applied};
use crate::addon::apply::sharing::SharedObject;
use crate::addon::ownership::{Claim, Mark, Owner};
use crate::addon::revision::Revision;
use crate::addon::revision::earlier::{Outline, has_autoscaler};
use crate::digest::digest;
use crate::k8s::managed_fields::transfer::{self, ApplyKind};
use crate::k8s::{Object, ObjectRef, managed_fields};
use crate::ports::{ClusterError, Write};
use crate::render::manifest::options::{ObjectOptions, UpdatePolicy};

/// One object as a revision wants it.
pub(crate) struct DesiredObject<'a> {
    rendered: &'a Object,
    stamped: Object,
    update: UpdatePolicy,
    shared: Option<SharedObject<'a>>,
    revision: &'a Revision,
    owner: &'a Owner,
    spec: &'a AddonSpec,
    /// What [`Self::unowned_fields`] gave right after the last apply. Applying again would not change that,
    /// so it does not count as drift.
    pub(crate) tolerated: Option<String>,
    /// `status.revisions.pruned`. Until the revision is pruned, an autoscaler that it has dropped still acts.
    pub(crate) pruned: Option<i64>,
}

/// What to do about a live object that is not as desired.
#[derive(Debug, PartialEq)]
pub(crate) enum ApplyAction {
    /// Write this, then read the object and decide again.
    Prepare(Write),
    /// Write this, and the object is as desired.
    Finish(Write),
    /// A deletion has to complete first.
    AwaitDeletion,
    /// It is somebody else's.
    Refuse(Problem),
}

impl<'a> DesiredObject<'a> {
    pub(crate) fn new(
        rendered: &'a Object,
        revision: &'a Revision,
        owner: &'a Owner,
        spec: &'a AddonSpec,
    ) -> Self {
        let mut stamped = normalise::for_revision(rendered, revision);
        owner.stamp(&mut stamped, &revision.mark());
        adoption::pass_on_adopt(&mut stamped, spec);
        let shared = SharedObject::of(rendered, revision, spec).inspect(|shared| shared.stamp(&mut stamped));
        Self {
            shared,
            rendered,
            stamped,
            update: ObjectOptions::of(rendered).update,
            revision,
            owner,
            spec,
            tolerated: None,
            pruned: Some(revision.number),
        }
    }

    /// Marks the object as the work of one step or hook.
    pub(crate) fn for_step(mut self, step: &str) -> Self {
        self.stamped.set(&["metadata", "annotations", keys::STEP], step);
        // Davit must see a hook's outcome before its Job is deleted, so it deletes the Job itself.
        if self.stamped.is("batch", "Job") && !ObjectOptions::of(self.rendered).hooks.is_empty() {
            self.stamped.remove(&["spec", "ttlSecondsAfterFinished"]);
        }
        self
    }

    pub(crate) fn is_for_step(&self) -> bool {
        self.stamped.annotation(keys::STEP).is_some()
    }

    pub(crate) fn is_create_only(&self) -> bool {
        self.update == UpdatePolicy::Never
    }

    /// The object that an apply sends.
    pub(crate) fn as_applied_to(&self, live: Option<&Object>) -> Object {
        live.map_or_else(|| self.stamped.clone(), |live| self.applied_over(live))
    }

    pub(crate) fn rendered(&self) -> &'a Object {
        self.rendered
    }

    pub(crate) fn target(&self) -> ObjectRef {
        self.stamped.reference()
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.shared.is_some()
    }

    /// Whether `live` is a shared object that is used as it is.
    pub(crate) fn leaves_alone(&self, live: &Object) -> bool {
        self.shared.as_ref().is_some_and(|shared| {
            let claim = self.owner.claim_on(live, Some(&self.revision.mark()));
            shared.is_left_alone(live, &claim, self.revision.may_adopt(live))
        })
    }

    pub(crate) fn is_up_to_date(&self, live: &Object) -> bool {
        match self.owner.claim_on(live, Some(&self.revision.mark())) {
            _ if self.leaves_alone(live) => true,
            _ if live.is_terminating() => false,
            Claim::Ours if live.label(keys::MANAGED).is_none() => false,
            Claim::Ours if self.is_create_only() => true,
            Claim::Ours => {
                self.is_at_revision(live)
                    && !managed_fields::is_patched(live)
                    && live.annotation(keys::STEP) == self.stamped.annotation(keys::STEP)
                    && self
                        .unowned_fields(live)
                        .is_none_or(|unowned_fields| Some(unowned_fields) == self.tolerated)
            }
            _ => !self.revision.may_adopt(live) && adoption::is_shared(self.rendered, live),
        }
    }

    /// A digest of the rendered fields that Davit does not own in `live`; none if it owns them all.
    pub(crate) fn unowned_fields(&self, live: &Object) -> Option<String> {
        let lost = managed_fields::unowned_fields(&self.applied_over(live), live);
        (!lost.is_empty()).then(|| digest(&(self.revision.number, lost)))
    }

    /// The field managers that have taken rendered fields.
    pub(crate) fn conflicting_managers<'l>(&self, live: &'l Object) -> Vec<&'l str> {
        managed_fields::conflicting_managers(
            live,
            &managed_fields::unowned_fields(&self.applied_over(live), live),
        )
    }

    /// Whether Davit may change or replace `live`.
    pub(crate) fn check_claim(&self, live: &Object) -> Result<(), Problem> {
        match self.owner.claim_on(live, Some(&self.revision.mark())) {
            Claim::Ours => Ok(()),
            _ if self.revision.may_adopt(live) => Ok(()),
            Claim::Orphaned(plugin) if plugin == self.spec.plugin => Ok(()),
            // An edit that removes Davit's annotations is drift like any other.
            Claim::Unmarked if !managed_fields::applied(live).is_null() => Ok(()),
            Claim::Unmarked if self.revision.runs_job_named_as(live) => Err(adoption::job_conflict(live)),
            Claim::Unmarked if self.spec.adopt => Ok(()),
            Claim::Unmarked if adoption::is_namespace_default(live) => Ok(()),
            Claim::Another(_) | Claim::Unmarked | Claim::Orphaned(_)
                if self.is_shared() && !self.leaves_alone(live) =>
            {
                Ok(())
            }
            claim => Err(adoption::conflict(live, &claim)),
        }
    }

    /// The apply that upgrades `cached` unless it has changed since. None if that takes more than an apply.
    pub(crate) fn apply_unless_changed(&self, cached: &Object) -> Option<Write> {
        if !self.is_upgrade_of(cached) {
            return None;
        }
        let ApplyAction::Finish(Write::Apply(mut wanted)) = self.next_action(Some(cached)) else {
            return None;
        };
        wanted.set(&["metadata", "resourceVersion"], cached.resource_version());
        Some(Write::Apply(wanted))
    }

    /// For the patch of an [`ApplyAction::Prepare`], `live` must be whole, with every entry of its `managedFields`.
    pub(crate) fn next_action(&self, live: Option<&Object>) -> ApplyAction {
        let Some(live) = live else { return ApplyAction::Finish(Write::Create(self.stamped.clone())) };
        if let Err(problem) = self.check_claim(live) {
            return ApplyAction::Refuse(problem);
        }
        if live.is_terminating() {
            return ApplyAction::AwaitDeletion;
        }
        if self.is_create_only() {
            let mut marks = Object::named(&self.target());
            self.owner.stamp(&mut marks, &self.revision.mark());
            marks.set(&["metadata", "annotations", keys::RELEASED], Value::Null);
            marks.set(&["metadata", "uid"], live.uid());
            return ApplyAction::Finish(Write::MergePatch(
                self.target(),
                json!({"metadata": marks.at("/metadata")}),
            ));
        }
        let mut wanted = self.applied_over(live);
        if let Some(patch) = normalise::stale_block_patch(&wanted, live) {
            return ApplyAction::Prepare(Write::MergePatch(self.target(), patch));
        }
        if let Some(patch) = self.fold_patch(&wanted, live) {
            return ApplyAction::Prepare(Write::JsonPatch(self.target(), patch));
        }
        wanted.set(&["metadata", "uid"], live.uid());
        ApplyAction::Finish(Write::Apply(wanted))
    }

    /// The JSON patch that takes over those fields of `live` which the apply of `wanted` is to remove.
    pub(crate) fn fold_patch(&self, wanted: &Object, live: &Object) -> Option<Value> {
        let applied = self.last_applied(live);
        let edited = applied.as_ref().map(|it| managed_fields::unowned_fields(it, live)).unwrap_or_default();
        let kind = match &applied {
            _ if !self.owner.is_named_by(live) => ApplyKind::Adoption(wanted),
            Some(applied) if !self.is_at_revision(live) => ApplyKind::Upgrade { applied, wanted },
            _ => ApplyKind::Repair,
        };
        transfer::fold_patch(live, &edited, kind)
    }

    /// The write after which the server may accept the apply that it has refused with `error`.
    pub(crate) fn ownership_fix(&self, live: &Object, error: &ClusterError) -> Option<Write> {
        let refusal = error.to_string();
        let patch = transfer::stale_version_patch(live, &refusal).or_else(|| {
            let ClusterError::Invalid(_) = error else { return None };
            let edited = managed_fields::unowned_fields(&self.last_applied(live)?, live);
            transfer::reclaim_patch(live, &edited, &refusal)
        });
        patch.map(|patch| Write::JsonPatch(self.target(), patch))
    }

    /// Whether the server's `refusal` of an update calls for replacing the object.
    pub(crate) fn is_recreated_after(&self, refusal: &str, live: &Object) -> bool {
        // A hook and an object of the same name take each other's place.
        let is_hook_involved = self.is_for_step() || live.annotation(keys::HELM_HOOK).is_some();
        let replaces_twin = is_hook_involved && self.revision.render.manifest.has_twins(&self.target());
        (self.update == UpdatePolicy::Recreate || replaces_twin) && is_immutability_error(refusal)
    }

    /// A dry run that shows what the server makes of the object when it creates it.
    pub(crate) fn dry_run_create(&self) -> Write {
        let mut twin = self.stamped.clone();
        twin.set(&["metadata", "name"], format!("davit-trial-{}", &digest(&self.target())[..8]));
        Write::DryRun(twin)
    }

    /// Whether `live` is the Addon's, and waits for this revision to change it.
    fn is_upgrade_of(&self, live: &Object) -> bool {
        self.owner.is_named_by(live)
            && self.revision.number_of(live).is_some_and(|at| at < self.revision.number)
    }

    fn is_at_revision(&self, live: &Object) -> bool {
        self.revision.is_applied_to(live)
    }

    /// How the earlier revision that last applied `live` rendered it, if that is known.
    fn earlier_outline(&self, live: &Object) -> Option<Outline> {
        let (number, manifest) = (self.revision.number_of(live)?, &self.revision.render.manifest);
        if !self.is_upgrade_of(live) {
            return None;
        }
        let rendered = if self.is_for_step() { manifest.find(&self.target())? } else { self.rendered };
        self.revision.earlier.as_ref()?.outline_at(number, rendered, manifest)
    }

    /// The fields that Davit would own in `live` if nobody had edited it, if those are known. They differ
    /// from the rendered ones until an upgrade has applied the object.
    fn last_applied(&self, live: &Object) -> Option<Object> {
        if self.is_at_revision(live) {
            if self.is_for_step() && Mark::on(live) != Some(self.revision.mark()) {
                // It has kept an earlier mark, so it is as the revision renders it and not as the step does.
                let rendered = self.revision.render.manifest.find(&self.target())?;
                return Some(
                    DesiredObject::new(rendered, self.revision, self.owner, self.spec).applied_over(live),
                );
            }
            return Some(self.applied_over(live));
        }
        let outline = self.earlier_outline(live)?;
        let mut applied = normalise::normalise(&outline.object);
        normalise::yield_failure_policies(&mut applied, live, Applied::Before);
        normalise::yield_ignored_fields(&mut applied, live, &self.spec.ignore_fields);
        if outline.has_autoscaler || managed_fields::is_autoscaled(live) {
            applied.remove(&["spec", "replicas"]);
        }
        Some(applied)
    }

    /// Whether the replica count of `live` is left to someone else.
    fn is_autoscaled(&self, live: &Object) -> bool {
        live.at("/spec/replicas").is_number()
            && (has_autoscaler(&self.revision.render.manifest, live)
                || (managed_fields::is_autoscaled(live) && !self.reclaims_replicas(live)))
    }

    /// Whether this revision drops the workload's autoscaler or changes its count, and has yet to set that.
    fn reclaims_replicas(&self, live: &Object) -> bool {
        let count = self.stamped.at("/spec/replicas");
        let has_changed = |was: Outline| was.has_autoscaler || was.object.at("/spec/replicas") != count;
        let dropped_autoscaler_may_act = self.pruned != Some(self.revision.number)
            && self.revision.earlier.as_ref().is_some_and(|earlier| earlier.had_autoscaler(live));
        count.is_number()
            && (dropped_autoscaler_may_act || self.earlier_outline(live).is_some_and(has_changed))
    }

    fn applied_over(&self, live: &Object) -> Object {
        let mut wanted = self.stamped.clone();
        let applied = if self.is_at_revision(live) { Applied::Before } else { Applied::NotYet };
        normalise::yield_failure_policies(&mut wanted, live, applied);
        normalise::yield_ignored_fields(&mut wanted, live, &self.spec.ignore_fields);
        if self.is_autoscaled(live) {
            normalise::yield_replicas(&mut wanted, live);
        }
        // A wildcard in `ignoreFields` must not remove the ownership marks.
        self.owner.stamp(&mut wanted, &self.revision.mark());
        if let Some(step) = self.stamped.annotation(keys::STEP) {
            wanted.set(&["metadata", "annotations", keys::STEP], step);
        }
        wanted
    }
}

/// Whether the message reports a change to an immutable field. The API server has no status code for that.
pub(crate) fn is_immutability_error(message: &str) -> bool {
    [
        "immutable",
        "cannot change roleRef",
        "may not change once set",
        "updates to statefulset spec",
        "pod updates may not change",
    ]
    .iter()
    .any(|phrase| message.contains(phrase))
}

#[cfg(test)]
mod tests;
