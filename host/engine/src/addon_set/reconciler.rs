//! All the I/O of an AddonSet: reads what the plan depends on, and carries the plan out.
//!
//! The host may die after any write. So snapshots and revisions are stored before the history that names them, the history
//! before the status, and a batch is recorded in the status before any of its Addons is changed.

mod deletion;
mod inputs;
mod preview;

use davit_api::{AddonSetSpec, AddonSetStatus, Problem, Reason, WebhookType, keys};
use jiff::Timestamp;

pub use self::preview::{ClusterPreview, SetPreview, preview};
use super::activity::SetActivity;
use super::error::ReconcileError;
use super::fleet::{self, Fleet};
use super::history::SetHistory;
use super::machine::WebhookCall;
use super::plan::{RolloutState, SetPlan, SetPlanner};
use super::snapshots::{self, Snapshots};
use super::status;
use super::store::SetHistoryStore;
use crate::addon::kept_values;
use crate::batch::webhooks::{self, RETRY_INTERVAL, WebhookCaller, WebhookContext};
use crate::k8s::{Object, Query};
use crate::ports::{ClusterError, Settings, World, Write};
use crate::render::values_snapshot;
use crate::status::update as update_status;
use crate::time::after;

/// What is kept in memory between reconciles of one set. Losing it is harmless.
#[derive(Default)]
pub struct ReconcileCache {
    /// The last failure of a webhook, and when to call again.
    failed_call: Option<(Problem, Timestamp)>,
    /// Why a write to an Addon was refused or failed in the last reconcile.
    refusal: Option<Problem>,
    activity: Option<SetActivity>,
}

impl ReconcileCache {
    /// None until a reconcile has got as far as a plan.
    pub fn activity(&self) -> Option<&SetActivity> {
        self.activity.as_ref()
    }

    fn record_activity(&mut self, plan: &SetPlan, reported: Option<&Problem>) {
        self.activity = Some(SetActivity::of(plan, reported, self.activity()));
    }
}

/// Reconciles one AddonSet, and returns the time at which to requeue it, if any.
///
/// An error means that the hub failed: call again after a backoff. Never run two reconciles of one set at once.
pub async fn reconcile(
    world: &dyn World,
    caller: &dyn WebhookCaller,
    settings: &Settings,
    set: Object,
    cache: &mut ReconcileCache,
) -> Result<Option<Timestamp>, ClusterError> {
    let mut reconciler = SetReconciler::new(world, settings, set);
    match Box::pin(reconciler.run(caller, cache)).await {
        Ok(requeue_at) => Ok(requeue_at),
        Err(ReconcileError::Hub(error)) => Err(error),
        Err(ReconcileError::PluginLoading) => Ok(None),
        Err(ReconcileError::Terminal(problem)) => {
            reconciler.write_status(reconciler.stored.clone(), Some(&problem)).await.map(|()| None)
        }
        Err(ReconcileError::Transient(problem) | ReconcileError::TimedOut(problem)) => {
            reconciler.write_status(reconciler.stored.clone(), Some(&problem)).await?;
            Err(ClusterError::Refused(problem.message))
        }
    }
}

struct SetReconciler<'a> {
    world: &'a dyn World,
    settings: &'a Settings,
    set: Object,
    store: SetHistoryStore,
    /// The status in the API server.
    stored: AddonSetStatus,
}

impl<'a> SetReconciler<'a> {
    fn new(world: &'a dyn World, settings: &'a Settings, set: Object) -> Self {
        // An unreadable status is treated as lost, and is rebuilt from the history and the Addons.
        let stored = set.status();
        Self { world, settings, store: SetHistoryStore::new(settings, &set), set, stored }
    }

    async fn run(
        &mut self,
        caller: &dyn WebhookCaller,
        cache: &mut ReconcileCache,
    ) -> Result<Option<Timestamp>, ReconcileError> {
        let (set, now) = (self.set.clone(), self.world.now());
        if set.is_terminating()
            && (!self.set.has_finalizer(keys::SET_FINALIZER)
                || self.is_deleted_with_namespace_or_davit().await?)
        {
            return self.remove_finalizer().await.map(|()| None);
        }
        if set.is_terminating() && self.is_orphaning() {
            return self.orphan_addons().await.map(|()| None);
        }
        let spec = self.spec()?;
        let secrets = self.world.hub().watch(&self.store.query()).await?;
        let stored_history = self.store.load(&secrets).map_err(ReconcileError::Terminal)?;
        let (clusters, addons) = self.watch_fleet(&spec).await?;
        let kept_values = self.world.hub().watch(&self.kept_values()).await?;
        let mut fleet = Fleet::new(&set, &spec, &clusters, &addons);

        let (mut history, mut snapshots) = (stored_history.clone(), Snapshots::new(&secrets));
        let mut input = webhooks::check(caller, &spec.rollout.webhooks);
        if !set.is_terminating() {
            input = self.read_input(&spec, &mut history, &mut fleet, &mut snapshots).await?.and(input);
            let request = |key| set.annotation(key).unwrap_or_default();
            history.handle_requests(request(keys::RETRY), request(keys::SKIP_WINDOW));
        }
        let input_error = input.err();
        let planner =
            SetPlanner { set: &set, spec: &spec, fleet: &fleet, input_error: input_error.as_ref(), now };
        let mut plan = planner.plan(history, &self.stored);
        if set.is_held() {
            return self.report_held(&plan, &stored_history, input_error, cache).await.map(|()| None);
        }
        if set.is_terminating() && fleet.leaving.is_empty() && plan.removal.progress.is_none() {
            self.write_all(Self::deletions(secrets.iter().chain(&kept_values))).await?;
            return self.remove_finalizer().await.map(|()| None);
        }

        self.add_finalizer().await?;
        let in_use = snapshots::InUse::new(&plan.history, &addons, &plan.snapshots);
        let new_snapshots = snapshots.unstored.into_iter().filter(|it| in_use.has(it)).map(Write::Create);
        self.write_all(
            new_snapshots.chain(self.store.save(&plan.history, &stored_history, &secrets)).collect(),
        )
        .await?;
        let is_unneeded = |secret: &&Object| match self.store.revision_in(secret) {
            Some(id) => plan.history.find(id).is_none(),
            None => values_snapshot::id(secret).is_some() && !in_use.has(secret),
        };
        let spent = kept_values.iter().filter(|secret| fleet.is_done_with_kept_values(secret));
        self.write_all(Self::deletions(secrets.iter().filter(is_unneeded).chain(spent))).await?;
        self.call_webhooks(caller, &spec, &mut plan, cache).await;
        // Keep a refusal in the status while the write is retried. Otherwise each try would write the status
        // twice, and those writes would trigger another reconcile.
        let refusal = cache.refusal.take();
        let refusal = if plan.writes.is_empty() { None } else { refusal };
        let problem = refusal.or(input_error).or_else(|| status::problem(&plan));
        cache.record_activity(&plan, problem.as_ref());
        self.write_status(status::from_plan(&plan), problem.as_ref()).await?;
        let requeue_at = plan.requeue_at();
        self.write_addons(plan.writes, cache).await?;
        Ok(requeue_at)
    }

    /// Finds the Secrets in which the set's deleted Addons left their kept values.
    fn kept_values(&self) -> Query {
        kept_values::query(self.settings, self.set.namespace(), &fleet::set_label(&self.set))
    }

    fn spec(&self) -> Result<AddonSetSpec, ReconcileError> {
        self.set.spec().map_err(|error| {
            let advice = "correct it, and check that the CRDs are those of this version of Davit";
            ReconcileError::Terminal(
                Reason::InvalidSpec.because(format!("the spec cannot be read: {error}; {advice}")),
            )
        })
    }

    /// Writes the status of a held set. The counts are updated. The revisions and the progress are not,
    /// because the stored history does not change.
    async fn report_held(
        &mut self,
        plan: &SetPlan,
        stored_history: &SetHistory,
        input_error: Option<Problem>,
        cache: &mut ReconcileCache,
    ) -> Result<(), ReconcileError> {
        let AddonSetStatus { revision, completed_revision, version, rollout, removal, .. } =
            self.stored.clone();
        let ids = |history: &SetHistory| (history.target.clone(), history.completed.clone());
        let has_work = ids(&plan.history) != ids(stored_history)
            || !plan.writes.is_empty()
            || [&rollout, &removal].iter().any(|progress| progress.is_some())
            || self.set.is_terminating()
            || plan.rollout.progress.is_some()
            || plan.removal.progress.is_some();
        let problem = input_error.or(has_work.then(status::held)).or_else(|| status::problem(plan));
        cache.record_activity(plan, problem.as_ref());
        let status = AddonSetStatus {
            revision,
            completed_revision,
            version,
            rollout,
            removal,
            ..status::from_plan(plan)
        };
        Ok(self.write_status(status, problem.as_ref()).await?)
    }

    /// Records a success in the progress. The next reconcile acts on it, and so reads the fleet again after
    /// the webhook has answered.
    async fn call_webhooks(
        &self,
        caller: &dyn WebhookCaller,
        spec: &AddonSetSpec,
        plan: &mut SetPlan,
        cache: &mut ReconcileCache,
    ) {
        let mut failure = None;
        let recent = cache.failed_call.take().filter(|(_, retry_at)| self.world.now() < *retry_at);
        for (phase, state) in [("rollingOut", &mut plan.rollout), ("uninstalling", &mut plan.removal)] {
            let RolloutState { call: Some(call), progress: Some(progress), .. } = state else {
                continue;
            };
            let WebhookCall { hook_type, batch, clusters } = &*call;
            let is_for_batch =
                matches!(hook_type, WebhookType::PreBatchRollout | WebhookType::PostBatchRollout);
            let (hook_type, batch, revision) =
                (*hook_type, is_for_batch.then_some(*batch), &progress.revision);
            let context = WebhookContext { hook_type, subject: &self.set, phase, revision, batch, clusters };
            let outcome = match recent.clone() {
                Some(recent) => Err(recent),
                None => (webhooks::call(caller, &spec.rollout.webhooks, context).await)
                    .map_err(|problem| (problem, after(self.world.now(), RETRY_INTERVAL))),
            };
            match outcome {
                Ok(()) => {
                    (progress.approved, progress.approved_clusters) = (Some(hook_type), clusters.clone())
                }
                Err((problem, retry_at)) => {
                    (state.problem, state.requeue_at) = (Some(problem.clone()), Some(retry_at));
                    failure = Some((problem, retry_at));
                }
            }
        }
        cache.failed_call = failure;
    }

    /// A refused write to one Addon does not block the writes to the others.
    async fn write_addons(
        &self,
        writes: Vec<Write>,
        cache: &mut ReconcileCache,
    ) -> Result<(), ReconcileError> {
        let mut refused = Vec::new();
        for write in writes {
            let target = write.target();
            // If the patch of its deletionPolicy failed, the Addon must not be deleted.
            if refused.contains(&target) {
                continue;
            }
            // A hold also stops a batch that is half written. Its removal enqueues the set again.
            if self.world.hub().watch(&(&self.set.reference()).into()).await?.iter().any(Object::is_held) {
                break;
            }
            match self.write(write).await {
                Err(ReconcileError::Transient(problem)) => {
                    cache.refusal.get_or_insert(problem);
                    refused.push(target);
                }
                Err(ReconcileError::TimedOut(problem)) => {
                    cache.refusal.get_or_insert(problem);
                    break;
                }
                other => drop(other?),
            }
        }
        cache.refusal.clone().map_or(Ok(()), |problem| Err(ReconcileError::Transient(problem)))
    }

    async fn write(&self, write: Write) -> Result<Option<Object>, ReconcileError> {
        let target = write.target();
        self.world.hub().write(write).await.map_err(|error| {
            let message = format!("cannot write {target}: {error}");
            ReconcileError::from_hub(error, Reason::ApplyFailed, message)
        })
    }

    fn deletions<'s>(secrets: impl IntoIterator<Item = &'s Object>) -> Vec<Write> {
        secrets.into_iter().map(|it| Write::Delete { target: it.reference(), uid: it.uid().into() }).collect()
    }

    async fn write_all(&self, writes: Vec<Write>) -> Result<(), ReconcileError> {
        for write in writes {
            self.write(write).await?;
        }
        Ok(())
    }

    async fn write_status(
        &mut self,
        status: AddonSetStatus,
        problem: Option<&Problem>,
    ) -> Result<(), ClusterError> {
        let status = status::with_conditions(status, problem, &self.stored, &self.set, self.world.now());
        update_status(self.world, &self.set, &mut self.stored, status, status::events).await?;
        Ok(())
    }

    async fn add_finalizer(&self) -> Result<(), ReconcileError> {
        if !self.set.has_finalizer(keys::SET_FINALIZER) {
            self.write(Write::add_finalizer(&self.set, keys::SET_FINALIZER)).await?;
        }
        Ok(())
    }

    async fn remove_finalizer(&self) -> Result<(), ReconcileError> {
        if self.set.has_finalizer(keys::SET_FINALIZER) {
            self.write(Write::remove_finalizer(&self.set, keys::SET_FINALIZER)).await?;
        }
        Ok(())
    }
}
