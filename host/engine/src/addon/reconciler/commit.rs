//! Makes a draft the Addon's newest revision, once nothing in the cluster stands in its way.

use std::collections::BTreeSet;

use davit_api::{API_VERSION, Problem, Reason, keys};

use super::planning::Draft;
use super::target::{self, TargetClient};
use super::{AddonReconciler, ReconcileError};
use crate::addon::apply::adoption::{self, AdoptionDecision, AdoptionPolicy};
use crate::addon::apply::desired::DesiredObject;
use crate::addon::apply::normalise;
use crate::addon::ownership::Claim;
use crate::addon::progress;
use crate::addon::revision::{PreexistingObject, Purpose, Render, Revision, RevisionBasis};
use crate::k8s::{Object, ObjectRef, managed_fields};
use crate::ports::Event;
use crate::render::manifest::Manifest;

impl AddonReconciler<'_> {
    /// Stores the revision and starts on it. Until then, nothing has been written.
    pub(super) async fn commit(
        &mut self,
        client: &TargetClient,
        draft: Draft,
        current: Option<&Revision>,
        number: i64,
    ) -> Result<Revision, ReconcileError> {
        let is_fresh = draft.render.context.revision == number.unsigned_abs();
        let mut revision = self.succeed(draft, current, number);
        if is_fresh {
            revision.requests.regenerate = self.requests().regenerate;
        }
        let adopted = self.admit(client, &mut revision, current).await?;

        self.add_finalizer().await?;
        if current.is_none() && !adopted.is_empty() && !self.history().has(0) {
            self.store(&baseline(&revision, &adopted)).await?;
        }
        self.store(&revision).await?;
        progress::begin(&mut self.status, &revision);
        self.status.handled = revision.requests.clone();
        self.findings.purpose = Some(revision.purpose.clone());
        self.findings.health = None;
        self.cache.drift_limiters.clear();
        self.cache.tolerated.clear();
        Ok(revision)
    }

    pub(super) fn succeed(&self, draft: Draft, previous: Option<&Revision>, number: i64) -> Revision {
        let new_lineage = hex::encode(&self.world.random_seed()[..4]);
        let after =
            RevisionBasis { number, previous, status: &self.status, new_lineage, now: self.world.now() };
        Revision::new(draft.purpose, draft.render, draft.steps, after)
    }

    /// Checks every object that `revision` would write, and notes in it those that it takes over.
    ///
    /// Returns the live objects that it adopts from another installer.
    pub(super) async fn admit(
        &mut self,
        client: &TargetClient,
        revision: &mut Revision,
        current: Option<&Revision>,
    ) -> Result<Vec<Object>, ReconcileError> {
        let version = &revision.render.context.version;
        let inventory = current.map(|current| current.inventory(&self.status)).unwrap_or_default();
        let was_workloads = |target: &ObjectRef| {
            inventory
                .iter()
                .any(|entry| entry.is_created_by_workload() && entry.target.identity() == target.identity())
        };
        let newest = current.map(Revision::mark);
        let (mut found, mut adopted, mut absent) = (Vec::new(), Vec::new(), BTreeSet::new());
        for rendered in revision.written_objects() {
            let target = rendered.reference();
            let Some(live) = client.read(&target).await? else {
                absent.insert(target);
                continue;
            };
            let claim = self.owner.claim_on(&live, newest.as_ref());
            let forced = matches!(&claim, Claim::UnknownRevision(mark) if self.is_forced_over(mark));
            let policy = AdoptionPolicy { spec: &self.spec, forced, has_history: current.is_some() };
            let may_restart = forced || self.is_forced_to(version);
            let decision = match claim {
                Claim::Unmarked if was_workloads(&target) => AdoptionDecision::Resumed,
                _ => policy.admit(rendered, &live, &claim, self.is_owner_gone(&claim).await?),
            };
            let checked = match &decision {
                AdoptionDecision::Refused(problem) => Err(problem.clone()),
                AdoptionDecision::Adopted if !may_restart && adoption::runs_pods(rendered) => {
                    let trial = client
                        .cluster
                        .write(
                            DesiredObject::new(rendered, revision, &self.owner, &self.spec).dry_run_create(),
                        )
                        .await;
                    let fresh = trial
                        .map_err(|error| target::classify(Reason::ApplyFailed, "try out", &target, error))?;
                    fresh.map_or(Ok(()), |fresh| adoption::check_pod_template(&live, &fresh, version))
                }
                _ => adoption::check_stored_versions(rendered, &live),
            };
            if let Err(problem) = checked {
                if client
                    .follow_one(&target)
                    .await?
                    .is_none_or(|now| now.resource_version() != live.resource_version())
                {
                    self.requeue_at = Some(self.world.now());
                }
                return Err(ReconcileError::Terminal(problem));
            }
            if decision != AdoptionDecision::Granted {
                found.push(PreexistingObject::of(&live));
            }
            if decision == AdoptionDecision::Adopted {
                adopted.push(live);
            }
        }
        let workload_created = revision.render.manifest.created_by_workload.iter().map(|it| &it.target);
        for target in workload_created.filter(|target| !was_workloads(target)) {
            found.extend(client.read(target).await?.as_ref().map(PreexistingObject::of));
        }
        self.absent = absent;
        revision.found.extend(found);
        revision.helm_releases.extend(adopted.iter().filter_map(adoption::helm_release));
        Ok(adopted)
    }

    /// Only this installation's Addons can be known not to exist.
    async fn is_owner_gone(&self, claim: &Claim) -> Result<bool, ReconcileError> {
        match claim {
            Claim::Another(owner) if self.spec.adopt && owner.installation == self.owner.installation => {
                let addon = ObjectRef::new(API_VERSION, "Addon", &owner.namespace, &owner.name);
                Ok(self.world.hub().read(&(&addon).into()).await.map_err(ReconcileError::Hub)?.is_empty())
            }
            _ => Ok(false),
        }
    }

    /// Returns to the render of revision `to`, as the new revision `number`.
    pub(super) async fn roll_back(
        &mut self,
        client: &TargetClient,
        current: &Revision,
        to: i64,
        number: i64,
        mut cause: Problem,
    ) -> Result<Revision, ReconcileError> {
        let mut render = self.open(to)?.render;
        // The target's objects hold its own values; keys that came since are carried along.
        render.kept = current.render.kept.clone().into_iter().chain(render.kept).collect();
        let rejected = progress::rejected(&self.status).unwrap_or(current.number);
        self.redactor.clean(&mut cause.message);
        let note = format!(
            "rolling back from revision {} to {to} ({}): {}",
            current.number, render.context.version, cause.message
        );
        let draft = Draft { purpose: Purpose::Rollback { to, rejected, cause }, render, steps: Vec::new() };
        let revision = self.commit(client, draft, Some(current), number).await?;
        self.events.push(Event::warning(Reason::RolledBack, note));
        Ok(revision)
    }

    /// Goes back to revision `to` because the spec asks for it, so nothing counts as failed.
    pub(super) async fn return_to(
        &mut self,
        client: &TargetClient,
        current: &Revision,
        to: i64,
        number: i64,
    ) -> Result<Revision, ReconcileError> {
        let refuse = |cause| {
            let message = format!("the spec asks for revision {to}, whose plugin is gone: {cause}");
            ReconcileError::Terminal(Reason::RollbackRefused.because(message))
        };
        let version = self.history().open(to).map_err(|it| refuse(it.message))?.render.context.version;
        if !self.is_forced_to(&version) {
            self.check_reversible(to, &format!("{}={version}", keys::FORCE), refuse)?;
        }
        let cause = Reason::RolledBack.because("the spec asks for it again");
        let revision = self.roll_back(client, current, to, number, cause).await?;
        self.status.revisions.failed = None;
        Ok(revision)
    }

    /// `force_annotation` is the annotation with which the user may go back all the same.
    fn check_reversible(
        &mut self,
        to: i64,
        force_annotation: &str,
        refuse: impl Fn(String) -> ReconcileError,
    ) -> Result<(), ReconcileError> {
        for later in self.history().numbers().filter(|number| *number > to).collect::<Vec<_>>() {
            if self.open(later)?.steps.iter().any(|step| step.irreversible) {
                let way_out = format!("to go back all the same, annotate the Addon with {force_annotation}");
                return Err(refuse(format!("revision {later} has an irreversible step; {way_out}")));
            }
        }
        Ok(())
    }

    /// Acts on a new `davit.dev/rollback` annotation.
    pub(super) async fn roll_back_on_request(
        &mut self,
        client: &TargetClient,
        current: &Revision,
        request: String,
        number: i64,
    ) -> Result<Revision, ReconcileError> {
        let refuse = |cause: String| {
            ReconcileError::Terminal(Reason::RollbackRefused.because(format!("{}: {cause}", keys::ROLLBACK)))
        };
        let wish = request.split('@').next().unwrap_or_default().trim();
        let forced = wish.strip_suffix(keys::ROLLBACK_BY_FORCE);
        let to = forced.unwrap_or(wish).parse::<i64>().map_err(|_| {
            refuse(format!("{request:?} is not a revision number; `davit history` lists them"))
        })?;
        self.history().open(to).map_err(|problem| refuse(problem.message))?;
        if forced.is_none() {
            self.check_reversible(
                to,
                &format!("{}={to}{}", keys::ROLLBACK, keys::ROLLBACK_BY_FORCE),
                refuse,
            )?;
        }
        let handled = std::mem::replace(&mut self.status.handled.rollback, request);
        let outcome =
            self.roll_back(client, current, to, number, Reason::RolledBack.because("it was asked for")).await;
        if outcome.is_err() {
            self.status.handled.rollback = handled;
        }
        outcome
    }
}

/// Revision 0: the `adopted` objects as they were, for `davit rollback`.
fn baseline(first: &Revision, adopted: &[Object]) -> Revision {
    let objects =
        adopted.iter().map(|live| normalise::normalise(&managed_fields::without_controlled(live))).collect();
    let manifest = Manifest { objects, ..Manifest::default() };
    let render = Render { manifest, given_values: String::new(), ..first.render.clone() };
    Revision { number: 0, purpose: Purpose::Baseline, render, ..first.clone() }
}
