//! Reads what a set's decisions rest on, and carries them out.
//!
//! The host may die after any write. So snapshots are stored before the ledger that names them, the ledger
//! before the status, and a batch is in the status before any of its Addons is changed.

use davit_api::{
    API_VERSION, AddonSetSpec, AddonSetStatus, Problem, Reason, RemovalPolicy, WebhookType, keys,
};
use jiff::Timestamp;
use serde::Deserialize;

use super::fleet::{self, Fleet};
use super::ledger::{Ledger, Revision, Shelf};
use super::plan::{Plan, Situation, Track};
use super::status;
use crate::batch::webhooks::{self, Caller, Occasion, RETRY_INTERVAL};
use crate::k8s::{Object, ObjectRef, Query};
use crate::ports::{ClusterError, Settings, World, Write};
use crate::render::{values, values_snapshot};
use crate::time::after;

/// What a host remembers about one set between reconciles. Nothing in it is needed.
#[derive(Default)]
pub struct Memory {
    /// The last failure of a webhook, and when to call again.
    failed_call: Option<(Problem, Timestamp)>,
    /// The hub's refusal of a write to an Addon in the last pass.
    refusal: Option<Problem>,
}

/// Takes one AddonSet as far as it can go now, and says when to come back at the latest.
///
/// An error means that the hub failed: call again after a backoff. Never run two reconciles of one set at once.
pub async fn reconcile(
    world: &dyn World,
    caller: &dyn Caller,
    settings: &Settings,
    set: Object,
    memory: &mut Memory,
) -> Result<Option<Timestamp>, ClusterError> {
    let mut pass = Pass::new(world, settings, set);
    match Box::pin(pass.run(caller, memory)).await {
        Ok(wake_at) => Ok(wake_at),
        Err(Stop::Hub(error)) => Err(error),
        Err(Stop::Stalled(problem)) => pass.save(pass.written.clone(), Some(&problem)).await.map(|()| None),
        Err(Stop::Refused(problem)) => {
            pass.save(pass.written.clone(), Some(&problem)).await?;
            Err(ClusterError::Refused(problem.message))
        }
    }
}

/// What a set has in store for one cluster.
pub enum Prospect {
    /// This Addon, which carries the status of the stored one and reads its values from the live sources.
    Addon(Object),
    /// The cluster no longer matches.
    Removal(RemovalPolicy),
    /// The name of its Addon is this other one's.
    Conflict(ObjectRef),
}

/// What each cluster would have once `set`, which need not be stored, had rolled out. Nothing is written.
pub async fn prospects(
    world: &dyn World,
    settings: &Settings,
    set: Object,
) -> Result<Vec<(String, Prospect)>, Problem> {
    Pass::new(world, settings, set).prospects().await.map_err(|stop| match stop {
        Stop::Hub(error) => Reason::ReadFailed.because(error.to_string()),
        Stop::Stalled(problem) | Stop::Refused(problem) => problem,
    })
}

enum Stop {
    Hub(ClusterError),
    Stalled(Problem),
    /// The hub answered no, and nothing that is followed will tell when it would not.
    Refused(Problem),
}

impl From<ClusterError> for Stop {
    fn from(error: ClusterError) -> Self {
        match error {
            ClusterError::Refused(cause) | ClusterError::Invalid(cause) => {
                Self::Refused(Reason::ReadFailed.because(cause))
            }
            other => Self::Hub(other),
        }
    }
}

struct Pass<'a> {
    world: &'a dyn World,
    settings: &'a Settings,
    set: Object,
    shelf: Shelf,
    /// The status in the API server.
    written: AddonSetStatus,
}

impl<'a> Pass<'a> {
    fn new(world: &'a dyn World, settings: &'a Settings, set: Object) -> Self {
        // An unreadable status is a lost one, which the ledger and the Addons make up for.
        let written = AddonSetStatus::deserialize(set.at("/status")).unwrap_or_default();
        Self { world, settings, shelf: Shelf::new(settings, &set), set, written }
    }

    async fn run(&mut self, caller: &dyn Caller, memory: &mut Memory) -> Result<Option<Timestamp>, Stop> {
        let (set, now) = (self.set.clone(), self.world.now());
        if set.is_terminating()
            && (!self.set.has_finalizer(keys::SET_FINALIZER) || self.is_swept_away().await?)
        {
            return self.set_finalizer(false).await.map(|()| None);
        }
        let spec = self.spec()?;
        let secrets = self.world.hub().follow(&self.shelf.query()).await?;
        let stored = self.shelf.open(&secrets).map_err(Stop::Stalled)?;
        let (clusters, addons) = self.survey(&spec).await?;
        let fleet = Fleet::survey(&set, &spec, &clusters, &addons);

        let (mut ledger, mut snapshots) = (stored.clone(), Vec::new());
        let mut input = webhooks::check(caller, &spec.rollout.webhooks);
        if !set.is_terminating() {
            let frozen = self.freeze(spec.clone(), &secrets, &mut snapshots).await?;
            let releases = self.world.releases(&spec.template.spec.plugin);
            ledger.take_retry(set.annotation(keys::RETRY).unwrap_or_default());
            input = frozen.and_then(|frozen| ledger.take(&frozen, &releases)).and(input);
        }
        let fault = input.err();
        let situation = Situation { set: &set, spec: &spec, fleet: &fleet, fault: fault.as_ref(), now };
        let mut plan = situation.plan(ledger, &self.written);
        if set.is_held() {
            return self.report_held(&plan, &stored, fault).await.map(|()| None);
        }
        if set.is_terminating() && fleet.leaving.is_empty() && plan.removal.progress.is_none() {
            for secret in &secrets {
                self.discard(secret).await?;
            }
            return self.set_finalizer(false).await.map(|()| None);
        }

        self.set_finalizer(true).await?;
        let is_needed = |secret: &&Object| is_needed(secret, &plan.ledger, &addons);
        for snapshot in snapshots.iter().filter(is_needed) {
            self.write(Write::Create(snapshot.clone())).await?;
        }
        if plan.ledger != stored {
            self.write(self.shelf.store(&plan.ledger, &secrets)).await?;
        }
        for unneeded in secrets.iter().filter(|secret| !is_needed(secret)) {
            self.discard(unneeded).await?;
        }
        self.call_webhooks(caller, &spec, &mut plan, memory).await;
        // A refusal stays in the status through the next try, or each try would be two writes that wake another.
        let refusal = memory.refusal.take().filter(|_| !plan.writes.is_empty());
        let problem = refusal.or(fault).or_else(|| status::problem(&plan));
        self.save(status::facts(&plan), problem.as_ref()).await?;
        self.write_addons(plan.writes, memory).await?;
        Ok(plan.rollout.wake_at.into_iter().chain(plan.removal.wake_at).min())
    }

    async fn prospects(&self) -> Result<Vec<(String, Prospect)>, Stop> {
        let spec = self.spec()?;
        let secrets = self.world.hub().follow(&self.shelf.query()).await?;
        let mut ledger = self.shelf.open(&secrets).map_err(Stop::Stalled)?;
        let frozen = self.freeze(spec.clone(), &secrets, &mut Vec::new()).await?.map_err(Stop::Stalled)?;
        ledger.take(&frozen, &self.world.releases(&spec.template.spec.plugin)).map_err(Stop::Stalled)?;
        let revision = ledger.latest.map(Revision::with_live_sources);
        let (clusters, addons) = self.survey(&spec).await?;
        let Fleet { matching, leaving } = Fleet::survey(&self.set, &spec, &clusters, &addons);
        let staying = matching.iter().filter_map(|place| match place.is_taken {
            true => Some((place.name.into(), Prospect::Conflict(place.address()))),
            false => Some((place.name.into(), Prospect::Addon(place.addon_at(revision.as_ref()?)))),
        });
        let policy = |is_registered| if is_registered { spec.removal_policy } else { RemovalPolicy::Orphan };
        let going = leaving
            .iter()
            .map(|place| (place.name.into(), Prospect::Removal(policy(place.cluster.is_some()))));
        Ok(staying.chain(going).collect())
    }

    fn spec(&self) -> Result<AddonSetSpec, Stop> {
        AddonSetSpec::deserialize(self.set.at("/spec")).map_err(|error| {
            let advice = "correct it, and check that the CRDs are those of this version of Davit";
            Stop::Stalled(Reason::InvalidSpec.because(format!("the spec cannot be read: {error}; {advice}")))
        })
    }

    /// The namespace's TargetClusters; and the set's Addons, with any others that have names it needs.
    async fn survey(&self, spec: &AddonSetSpec) -> Result<(Vec<Object>, Vec<Object>), Stop> {
        let hub = self.world.hub();
        let clusters = hub.follow(&Query::all(API_VERSION, "TargetCluster", self.set.namespace())).await?;
        let mut addons = hub.follow(&fleet::addons_of(&self.set)).await?;
        let places = Fleet::survey(&self.set, spec, &clusters, &addons).matching;
        let vacant: Vec<_> =
            places.iter().filter(|place| place.addon.is_none()).map(|place| place.address()).collect();
        for address in &vacant {
            addons.extend(hub.follow(&address.into()).await?);
        }
        Ok((clusters, addons))
    }

    /// `spec` with each `valuesFrom` entry naming a snapshot: one of `stored`, or one that is added to `new`.
    async fn freeze(
        &self,
        mut spec: AddonSetSpec,
        stored: &[Object],
        new: &mut Vec<Object>,
    ) -> Result<Result<AddonSetSpec, Problem>, Stop> {
        let (namespace, overrides) = (self.set.namespace(), &mut spec.overrides);
        let mut lists: Vec<_> = overrides.iter_mut().map(|entry| &mut entry.values_from).collect();
        lists.push(&mut spec.template.spec.values_from);
        for list in lists {
            for source in list {
                let holder =
                    self.world.hub().follow(&(&values::holder(source, namespace)).into()).await?.pop();
                let layer = match values::from_source(source, holder.as_ref()) {
                    Ok(layer) => layer,
                    Err(problem) => return Ok(Err(problem)),
                };
                let id = hex::encode(&self.world.random_seed()[..8]);
                let fresh = self.shelf.mark(values_snapshot::pack(self.settings, namespace, &id, layer));
                let twin = stored.iter().chain(new.iter()).find(|old| old.at("/data") == fresh.at("/data"));
                source.snapshot = twin.and_then(values_snapshot::id).unwrap_or(&id).into();
                if source.snapshot == id {
                    new.push(fresh);
                }
            }
        }
        Ok(Ok(spec))
    }

    /// Whether the set goes because its namespace or Davit does. That is no order to uninstall anything.
    async fn is_swept_away(&self) -> Result<bool, Stop> {
        let crd =
            ObjectRef::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "addonsets.davit.dev");
        let namespace = |name| ObjectRef::new("v1", "Namespace", "", name);
        for holder in [crd, namespace(&self.settings.namespace), namespace(self.set.namespace())] {
            if self.world.hub().read(&(&holder).into()).await?.iter().any(Object::is_terminating) {
                // Unlike Davit's own removal, the end of a namespace leaves nobody to come back for these.
                if holder.name == self.set.namespace() && holder.name != self.settings.namespace {
                    for secret in &self.world.hub().read(&self.shelf.query()).await? {
                        self.discard(secret).await?;
                    }
                }
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Keeps the counts current, and records nothing that the ledger does not hold.
    async fn report_held(
        &mut self,
        plan: &Plan,
        stored: &Ledger,
        fault: Option<Problem>,
    ) -> Result<(), Stop> {
        let AddonSetStatus { revision, completed_revision, version, rollout, removal, .. } =
            self.written.clone();
        let has_work = plan.ledger != *stored
            || !plan.writes.is_empty()
            || [&rollout, &removal].iter().any(|progress| progress.is_some())
            || self.set.is_terminating()
            || plan.rollout.progress.is_some()
            || plan.removal.progress.is_some();
        let held = Reason::Held
            .because(format!("no Addon is changed while the set has the annotation {}", keys::HOLD));
        let problem = fault.or(has_work.then_some(held)).or_else(|| status::problem(plan));
        let status =
            AddonSetStatus { revision, completed_revision, version, rollout, removal, ..status::facts(plan) };
        Ok(self.save(status, problem.as_ref()).await?)
    }

    /// Notes a success in the progress. The next pass acts on it, with a view as fresh as the answer.
    async fn call_webhooks(
        &self,
        caller: &dyn Caller,
        spec: &AddonSetSpec,
        plan: &mut Plan,
        memory: &mut Memory,
    ) {
        let mut failure = None;
        let recent = memory.failed_call.take().filter(|(_, again)| self.world.now() < *again);
        for (phase, track) in [("rollingOut", &mut plan.rollout), ("uninstalling", &mut plan.removal)] {
            let Track { call: Some((moment, batch)), progress: Some(progress), .. } = track else { continue };
            let is_for_batch = matches!(moment, WebhookType::PreBatchRollout | WebhookType::PostBatchRollout);
            let (moment, batch, revision) = (*moment, is_for_batch.then_some(*batch), &progress.revision);
            let occasion = Occasion { moment, subject: &self.set, phase, revision, batch };
            let outcome = match recent.clone() {
                Some(recent) => Err(recent),
                None => (webhooks::call(caller, &spec.rollout.webhooks, occasion).await)
                    .map_err(|problem| (problem, after(self.world.now(), RETRY_INTERVAL))),
            };
            match outcome {
                Ok(()) => progress.approved = Some(moment),
                Err((problem, again)) => {
                    (track.problem, track.wake_at) = (Some(problem.clone()), Some(again));
                    failure = Some((problem, again));
                }
            }
        }
        memory.failed_call = failure;
    }

    /// One Addon that is refused holds up no other.
    async fn write_addons(&self, writes: Vec<Write>, memory: &mut Memory) -> Result<(), Stop> {
        let mut refused = Vec::new();
        for write in writes {
            let target = write.target();
            // A deletion must not follow the change of policy that failed.
            if refused.contains(&target) {
                continue;
            }
            match self.write(write).await {
                Err(Stop::Refused(problem)) => {
                    memory.refusal.get_or_insert(problem);
                    refused.push(target);
                }
                other => drop(other?),
            }
        }
        memory.refusal.clone().map_or(Ok(()), |problem| Err(Stop::Refused(problem)))
    }

    async fn write(&self, write: Write) -> Result<Option<Object>, Stop> {
        let target = write.target();
        self.world.hub().write(write).await.map_err(|error| match error {
            ClusterError::Refused(cause) | ClusterError::Invalid(cause) => {
                Stop::Refused(Reason::ApplyFailed.because(format!("cannot write {target}: {cause}")))
            }
            other => Stop::Hub(other),
        })
    }

    async fn discard(&self, secret: &Object) -> Result<(), Stop> {
        self.write(Write::Delete { target: secret.reference(), uid: secret.uid().into() }).await.map(drop)
    }

    async fn save(&mut self, status: AddonSetStatus, problem: Option<&Problem>) -> Result<(), ClusterError> {
        let generation = self.set.at("/metadata/generation").as_i64();
        let status = status::conclude(status, problem, &self.written, generation, self.world.now());
        crate::status::update(self.world, &self.set, &mut self.written, status, status::events).await?;
        Ok(())
    }

    async fn set_finalizer(&self, wanted: bool) -> Result<(), Stop> {
        if self.set.has_finalizer(keys::SET_FINALIZER) == wanted {
            return Ok(());
        }
        let write = if wanted { Write::add_finalizer } else { Write::remove_finalizer };
        self.write(write(&self.set, keys::SET_FINALIZER)).await.map(drop)
    }
}

/// Whether a Secret of the shelf is the ledger, or a snapshot that it or an Addon names.
fn is_needed(secret: &Object, ledger: &Ledger, addons: &[Object]) -> bool {
    let Some(id) = values_snapshot::id(secret) else { return true };
    let mut revisions = ledger.latest.iter().chain(&ledger.completed);
    revisions.any(|revision| revision.sources().any(|source| source.snapshot == id))
        || addons
            .iter()
            .flat_map(|addon| addon.items("/spec/valuesFrom"))
            .any(|source| source["snapshot"] == id)
}
