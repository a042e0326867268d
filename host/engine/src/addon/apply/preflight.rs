//! The check of every object that a new revision would write, before anything is written.

use std::collections::BTreeSet;

use davit_api::{API_VERSION, Problem, keys};

use super::adoption::{self, AdoptionDecision, AdoptionPolicy};
use super::prune::is_backend_down;
use super::sharing::SharedObject;
use crate::addon::config::AddonConfig;
use crate::addon::error::{ReconcileError, Result, unless_fatal};
use crate::addon::ownership::{Claim, Mark};
use crate::addon::revision::{InventoryEntry, PreexistingObject, Purpose, Revision};
use crate::k8s::{Object, ObjectRef};
use crate::render::manifest::helm_hook::HelmHook;
use crate::render::manifest::options::{HookEvent, ObjectOptions};

/// What the check found in the cluster.
#[derive(Default)]
pub(crate) struct Existing {
    /// The objects that the revision takes over.
    pub(crate) found: Vec<PreexistingObject>,
    /// Those of them that it adopts from another installer.
    pub(crate) adopted: Vec<Object>,
    /// The metadata of the objects that are the Addon's already.
    pub(crate) own: Vec<Object>,
    /// See [`Revision::foreign`].
    pub(crate) foreign: Vec<ObjectRef>,
    /// The shared objects that are used as they are.
    pub(crate) shared: Vec<ObjectRef>,
    /// Those of [`Revision::earlier_hooks`] that no longer exist.
    pub(crate) gone_hooks: Vec<ObjectRef>,
    pub(crate) absent: BTreeSet<ObjectRef>,
}

/// What is left to check about one object.
pub(crate) enum RemainingCheck {
    Passed,
    /// That adopting it restarts no pods, which takes a dry run.
    PodTemplate,
}

pub(crate) struct Preflight<'a> {
    config: &'a AddonConfig,
    revision: &'a Revision,
    /// The mark of the revision that it replaces.
    newest: Option<Mark>,
    /// The objects in that revision's inventory, by [`without_version`].
    inventory: BTreeSet<ObjectRef>,
    /// Those of them that the workload has created.
    workload_created: BTreeSet<ObjectRef>,
    /// Whether the reconcile before this one met a transient error too.
    pub(crate) keeps_failing: bool,
    pub(crate) existing: Existing,
}

impl<'a> Preflight<'a> {
    pub(crate) fn new(
        config: &'a AddonConfig,
        revision: &'a Revision,
        newest: Option<Mark>,
        inventory: &[InventoryEntry],
    ) -> Self {
        let is_workload_created =
            |it: &&InventoryEntry| it.is_created_by_workload() && !revision.is_foreign(&it.target);
        Self {
            config,
            revision,
            newest,
            inventory: inventory.iter().map(|it| without_version(&it.target)).collect(),
            workload_created: inventory
                .iter()
                .filter(is_workload_created)
                .map(|it| without_version(&it.target))
                .collect(),
            keeps_failing: false,
            existing: Existing::default(),
        }
    }

    /// The objects to check. A chart's install hooks never run again, and an adopted release has left them unmarked.
    pub(crate) fn objects(&self) -> impl Iterator<Item = &'a Object> + use<'a> {
        let is_installed = self.revision.base.is_some();
        let is_install_hook = |object: &Object| {
            HelmHook::of(object).is_some()
                && ObjectOptions::of(object).hooks.iter().all(|point| point.1 == HookEvent::Install)
        };
        self.revision.written_objects().filter(move |object| !(is_installed && is_install_hook(object)))
    }

    /// Whether the cache of managed objects should have `target`.
    pub(crate) fn may_be_cached(&self, target: &ObjectRef) -> bool {
        self.inventory.contains(&without_version(target))
    }

    /// Whether the check can go by `cached`. Any write to it is conditional, or follows a read from the server.
    pub(crate) fn trusts(&self, cached: &Object) -> bool {
        self.config.owner.claim_on(cached, self.newest.as_ref()) == Claim::Ours
    }

    /// The live object, if there is one to check.
    ///
    /// An object that is the Addon's already and lastingly cannot be read is skipped, since the new revision may be
    /// what makes it readable again. Its ownership is checked once more when it is applied.
    pub(crate) fn live(&mut self, target: ObjectRef, read: Result<Option<Object>>) -> Result<Option<Object>> {
        match unless_fatal(read)? {
            Err(error) if self.inventory.contains(&without_version(&target)) && self.is_lasting(&error) => {
                Ok(None)
            }
            Ok(None) => {
                self.existing.absent.insert(target);
                Ok(None)
            }
            read => read,
        }
    }

    fn is_lasting(&self, error: &ReconcileError) -> bool {
        self.keeps_failing || is_backend_down(error) || matches!(error, ReconcileError::Refused(_))
    }

    /// The other Addon whose absence would allow adopting `live`. Only this installation's can be looked up.
    pub(crate) fn other_owner(&self, live: &Object) -> Option<ObjectRef> {
        let Claim::Another(owner) = self.config.owner.claim_on(live, None) else { return None };
        (self.config.spec.adopt && owner.installation == self.config.owner.installation)
            .then(|| ObjectRef::new(API_VERSION, "Addon", &owner.namespace, &owner.name))
    }

    /// `owner_is_gone` is true if the Addon that [`Self::other_owner`] gave does not exist.
    pub(crate) fn check(
        &mut self,
        rendered: &Object,
        live: &Object,
        owner_is_gone: bool,
    ) -> Result<RemainingCheck, Problem> {
        let claim = self.config.owner.claim_on(live, self.newest.as_ref());
        let shared = SharedObject::of(rendered, self.revision, &self.config.spec);
        if shared.as_ref().is_some_and(|shared| shared.is_left_alone(live, &claim, owner_is_gone)) {
            self.existing.shared.push(live.reference());
            return Ok(RemainingCheck::Passed);
        }
        if claim == Claim::Ours {
            self.existing.own.push(live.to_metadata());
        }
        let forced = matches!(&claim, Claim::UnknownRevision(mark) if self.config.may_take_over(mark));
        let policy = AdoptionPolicy { spec: &self.config.spec, forced, has_history: self.newest.is_some() };
        let decision = match claim {
            Claim::Unmarked if self.workload_created.contains(&without_version(&live.reference())) => {
                AdoptionDecision::Resumed
            }
            Claim::Orphaned(ref plugin) if *plugin == self.config.spec.plugin && self.was_withdrawn(live) => {
                AdoptionDecision::Granted
            }
            Claim::Unmarked if self.revision.runs_job_named_as(live) => {
                AdoptionDecision::Refused(adoption::job_conflict(live))
            }
            // An earlier release of the same plugin has applied it.
            Claim::Another(_) if shared.is_some() && !owner_is_gone => AdoptionDecision::Granted,
            Claim::Unmarked if shared.is_some() && !self.config.spec.adopt => AdoptionDecision::Granted,
            _ => policy.admit(rendered, live, &claim, owner_is_gone),
        };
        let may_restart = forced || self.config.is_forced_to(&self.revision.render.context.version);
        match decision {
            AdoptionDecision::Refused(problem) => return Err(problem),
            AdoptionDecision::Granted => {}
            AdoptionDecision::Resumed => self.existing.found.push(PreexistingObject::of(live)),
            AdoptionDecision::Adopted => {
                self.existing.found.push(PreexistingObject::of(live));
                self.existing.adopted.push(live.clone());
                if !may_restart && adoption::runs_pods(rendered) {
                    return Ok(RemainingCheck::PodTemplate);
                }
            }
        }
        adoption::check_stored_versions(rendered, live).map(|()| RemainingCheck::Passed)
    }

    /// Whether an orphan is what this Addon's own failed install has kept, and so no reason to plan an adoption.
    fn was_withdrawn(&self, live: &Object) -> bool {
        self.revision.render.upgrade_on_adoption
            && self.revision.purpose == Purpose::Install
            && self.inventory.contains(&without_version(&live.reference()))
    }

    /// Refuses a live `workload` that the rendered WorkloadRollout `rollout` names, unless it is the Addon's own.
    pub(crate) fn check_named_workload(&self, rollout: &Object, workload: &Object) -> Result<(), Problem> {
        let (spec, owner) = (&self.config.spec, &self.config.owner);
        let is_our_rollout = |name: &str| {
            let holder = ObjectRef { name: name.into(), ..rollout.reference() };
            name == rollout.name() || self.inventory.contains(&without_version(&holder))
        };
        let is_ours = match workload.annotation(keys::ROLLOUT) {
            Some(holder) => is_our_rollout(holder),
            None => workload.annotation(keys::ORPHANED_BY) == Some(&owner.to_string()),
        };
        match owner.claim_on(workload, self.newest.as_ref()) {
            _ if spec.adopt || is_ours => Ok(()),
            Claim::Ours => Ok(()),
            Claim::Orphaned(plugin) if plugin == spec.plugin => Ok(()),
            claim => Err(adoption::conflict(workload, &claim)),
        }
    }

    /// The objects that this revision is the first to name as created by the workload.
    pub(crate) fn newly_named(&self) -> Vec<ObjectRef> {
        let named = self.revision.render.manifest.created_by_workload.iter().map(|it| &it.target);
        named.filter(|target| !self.inventory.contains(&without_version(target))).cloned().collect()
    }
}

fn without_version(target: &ObjectRef) -> ObjectRef {
    ObjectRef { api_version: target.group().into(), ..target.clone() }
}
