//! Decides the next write that brings one live object to its rendered state.

use davit_api::{AddonSpec, Problem, keys};
use serde_json::{Value, json};

use crate::addon::apply::{adoption, normalise};
use crate::addon::ownership::{Claim, Mark, Owner};
use crate::addon::revision::Revision;
use crate::digest::digest;
use crate::k8s::managed_fields::transfer::{self, InstallerFields};
use crate::k8s::{Object, ObjectRef, managed_fields};
use crate::ports::{ClusterError, Write};
use crate::render::manifest::options::{ObjectOptions, UpdatePolicy};

/// One object as a revision wants it.
pub(crate) struct DesiredObject<'a> {
    rendered: &'a Object,
    stamped: Object,
    update: UpdatePolicy,
    revision: &'a Revision,
    owner: &'a Owner,
    spec: &'a AddonSpec,
    /// What [`Self::unowned_fields`] gave right after the last apply. Applying again would not change that,
    /// so it does not count as drift.
    pub(crate) tolerated: Option<String>,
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
        let mut stamped = normalise::normalise(rendered);
        owner.stamp(&mut stamped, &revision.mark());
        Self {
            rendered,
            stamped,
            update: ObjectOptions::of(rendered).update,
            revision,
            owner,
            spec,
            tolerated: None,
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

    pub(crate) fn is_up_to_date(&self, live: &Object) -> bool {
        match self.owner.claim_on(live, Some(&self.revision.mark())) {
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
            Claim::Unmarked if !managed_fields::applied(live).is_null() || self.spec.adopt => Ok(()),
            claim => Err(adoption::conflict(live, &claim)),
        }
    }

    /// `live` must be whole, with every entry of its `managedFields`.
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
        // Davit does not own the fields that a new revision adds either, but those were not edited.
        let edited = if self.is_at_revision(live) {
            managed_fields::unowned_fields(&wanted, live)
        } else {
            Vec::new()
        };
        let installers =
            if self.owner.is_named_by(live) { InstallerFields::Leave } else { InstallerFields::Adopt };
        if let Some(patch) = transfer::fold_patch(live, &edited, installers) {
            return ApplyAction::Prepare(Write::JsonPatch(self.target(), patch));
        }
        wanted.set(&["metadata", "uid"], live.uid());
        ApplyAction::Finish(Write::Apply(wanted))
    }

    /// The write after which the server may accept the apply that it has refused with `error`.
    pub(crate) fn ownership_fix(&self, live: &Object, error: &ClusterError) -> Option<Write> {
        let patch = transfer::stale_version_patch(live, &error.to_string()).or_else(|| {
            let was_accepted_before = matches!(error, ClusterError::Invalid(_)) && self.is_at_revision(live);
            let lost = was_accepted_before
                .then(|| managed_fields::unowned_fields(&self.applied_over(live), live))?;
            transfer::reclaim_patch(live, &lost)
        });
        patch.map(|patch| Write::JsonPatch(self.target(), patch))
    }

    /// Whether the server's `refusal` of an update calls for replacing the object.
    pub(crate) fn is_recreated_after(&self, refusal: &str) -> bool {
        self.update == UpdatePolicy::Recreate && is_immutability_error(refusal)
    }

    /// A dry run that shows what the server makes of the object when it creates it.
    pub(crate) fn dry_run_create(&self) -> Write {
        let mut twin = self.stamped.clone();
        twin.set(&["metadata", "name"], format!("davit-trial-{}", &digest(&self.target())[..8]));
        Write::DryRun(twin)
    }

    fn is_at_revision(&self, live: &Object) -> bool {
        Mark::on(live) == Some(self.revision.mark())
    }

    fn applied_over(&self, live: &Object) -> Object {
        let mut wanted = self.stamped.clone();
        normalise::yield_ignored_fields(
            &mut wanted,
            live,
            &self.spec.ignore_fields,
            &self.revision.render.manifest,
        );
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
