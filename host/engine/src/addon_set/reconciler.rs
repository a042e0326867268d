//! All the I/O of an AddonSet: reads what the plan depends on, and carries the plan out.
//!
//! The host may die after any write. So snapshots are stored before the history that names them, the history
//! before the status, and a batch is recorded in the status before any of its Addons is changed.

use davit_api::{
    API_VERSION, AddonSetSpec, AddonSetStatus, AddonSpec, Problem, Reason, RemovalPolicy, WebhookType, keys,
};
use jiff::Timestamp;
use serde_json::json;

use super::error::ReconcileError;
use super::fleet::{self, Fleet};
use super::history::{SetHistory, SetHistoryStore, SetRevision};
use super::plan::{RolloutState, SetPlan, SetPlanner};
use super::status;
use crate::batch::webhooks::{self, RETRY_INTERVAL, WebhookCaller, WebhookContext};
use crate::k8s::{Object, ObjectRef, Query};
use crate::ports::{ClusterError, Settings, World, Write};
use crate::render::{values, values_snapshot};
use crate::status::update as update_status;
use crate::time::after;

/// What is kept in memory between reconciles of one set. Losing it is harmless.
#[derive(Default)]
pub struct ReconcileCache {
    /// The last failure of a webhook, and when to call again.
    failed_call: Option<(Problem, Timestamp)>,
    /// Why a write to an Addon was refused or failed in the last reconcile.
    refusal: Option<Problem>,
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
        Err(ReconcileError::Terminal(problem)) => {
            reconciler.write_status(reconciler.stored.clone(), Some(&problem)).await.map(|()| None)
        }
        Err(ReconcileError::Transient(problem) | ReconcileError::TimedOut(problem)) => {
            reconciler.write_status(reconciler.stored.clone(), Some(&problem)).await?;
            Err(ClusterError::Refused(problem.message))
        }
    }
}

/// What a set would do for one cluster.
pub enum ClusterPreview {
    /// It would have this Addon, which has the stored Addon's status and reads its values from the live
    /// sources.
    Addon(Object),
    /// The cluster no longer matches.
    Removal(RemovalPolicy),
    /// This Addon, which is not the set's, has the name that the set needs.
    Conflict(ObjectRef),
}

/// What each cluster would have once `set`, which need not be stored, had rolled out. Nothing is written.
pub async fn preview(
    world: &dyn World,
    settings: &Settings,
    set: Object,
) -> Result<Vec<(String, ClusterPreview)>, Problem> {
    SetReconciler::new(world, settings, set).preview().await.map_err(|error| match error {
        ReconcileError::Hub(error) => Reason::ReadFailed.because(error.to_string()),
        ReconcileError::Terminal(problem)
        | ReconcileError::Transient(problem)
        | ReconcileError::TimedOut(problem) => problem,
    })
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
        let fleet = Fleet::new(&set, &spec, &clusters, &addons);

        let (mut history, mut snapshots) = (stored_history.clone(), Vec::new());
        let mut input = webhooks::check(caller, &spec.rollout.webhooks);
        if !set.is_terminating() {
            let with_snapshots = self.snapshot_values(spec.clone(), &secrets, &mut snapshots).await?;
            let releases = self.world.releases(&spec.template.spec.plugin);
            history.handle_retry(set.annotation(keys::RETRY).unwrap_or_default());
            input = with_snapshots
                .and_then(|with_snapshots| history.update_latest(&with_snapshots, &releases))
                .and(input);
        }
        let input_error = input.err();
        let planner =
            SetPlanner { set: &set, spec: &spec, fleet: &fleet, input_error: input_error.as_ref(), now };
        let mut plan = planner.plan(history, &self.stored);
        if set.is_held() {
            return self.report_held(&plan, &stored_history, input_error).await.map(|()| None);
        }
        if set.is_terminating() && fleet.leaving.is_empty() && plan.removal.progress.is_none() {
            for secret in &secrets {
                self.delete_secret(secret).await?;
            }
            return self.remove_finalizer().await.map(|()| None);
        }

        self.add_finalizer().await?;
        let is_needed = |secret: &&Object| is_needed(secret, &plan.history, &addons);
        for snapshot in snapshots.iter().filter(is_needed) {
            self.write(Write::Create(snapshot.clone())).await?;
        }
        if plan.history != stored_history {
            self.write(self.store.save(&plan.history, &secrets)).await?;
        }
        for unneeded in secrets.iter().filter(|secret| !is_needed(secret)) {
            self.delete_secret(unneeded).await?;
        }
        self.call_webhooks(caller, &spec, &mut plan, cache).await;
        // Keep a refusal in the status while the write is retried. Otherwise each try would write the status
        // twice, and those writes would trigger another reconcile.
        let refusal = cache.refusal.take();
        let refusal = if plan.writes.is_empty() { None } else { refusal };
        let problem = refusal.or(input_error).or_else(|| status::problem(&plan));
        self.write_status(status::from_plan(&plan), problem.as_ref()).await?;
        self.write_addons(plan.writes, cache).await?;
        Ok(plan.rollout.requeue_at.into_iter().chain(plan.removal.requeue_at).min())
    }

    async fn preview(&self) -> Result<Vec<(String, ClusterPreview)>, ReconcileError> {
        let spec = self.spec()?;
        let secrets = self.world.hub().watch(&self.store.query()).await?;
        let mut history = self.store.load(&secrets).map_err(ReconcileError::Terminal)?;
        let with_snapshots = self
            .snapshot_values(spec.clone(), &secrets, &mut Vec::new())
            .await?
            .map_err(ReconcileError::Terminal)?;
        history
            .update_latest(&with_snapshots, &self.world.releases(&spec.template.spec.plugin))
            .map_err(ReconcileError::Terminal)?;
        let revision = history.latest.map(SetRevision::with_live_sources);
        let (clusters, addons) = self.watch_fleet(&spec).await?;
        let Fleet { matching, leaving } = Fleet::new(&self.set, &spec, &clusters, &addons);
        let staying = matching.iter().filter_map(|target| match target.has_name_conflict {
            true => Some((target.name.into(), ClusterPreview::Conflict(target.address()))),
            false => Some((target.name.into(), ClusterPreview::Addon(target.addon_at(revision.as_ref()?)))),
        });
        let removals = leaving.iter().map(|target| {
            let policy = if target.cluster.is_some() { spec.removal_policy } else { RemovalPolicy::Orphan };
            (target.name.into(), ClusterPreview::Removal(policy))
        });
        Ok(staying.chain(removals).collect())
    }

    fn spec(&self) -> Result<AddonSetSpec, ReconcileError> {
        self.set.spec().map_err(|error| {
            let advice = "correct it, and check that the CRDs are those of this version of Davit";
            ReconcileError::Terminal(
                Reason::InvalidSpec.because(format!("the spec cannot be read: {error}; {advice}")),
            )
        })
    }

    /// Watches the namespace's TargetClusters, the set's Addons, and any other Addon with a name that the set
    /// needs.
    async fn watch_fleet(&self, spec: &AddonSetSpec) -> Result<(Vec<Object>, Vec<Object>), ReconcileError> {
        let hub = self.world.hub();
        let clusters = hub.watch(&Query::all(API_VERSION, "TargetCluster", self.set.namespace())).await?;
        let mut addons = hub.watch(&fleet::addons_of(&self.set)).await?;
        let targets = Fleet::new(&self.set, spec, &clusters, &addons).matching;
        let missing: Vec<_> =
            targets.iter().filter(|target| target.addon.is_none()).map(|target| target.address()).collect();
        for address in &missing {
            addons.extend(hub.watch(&address.into()).await?);
        }
        Ok((clusters, addons))
    }

    /// `spec` with each `valuesFrom` entry naming a snapshot: one of `stored`, or one that is added to `new`.
    async fn snapshot_values(
        &self,
        mut spec: AddonSetSpec,
        stored: &[Object],
        new: &mut Vec<Object>,
    ) -> Result<Result<AddonSetSpec, Problem>, ReconcileError> {
        let (namespace, overrides) = (self.set.namespace(), &mut spec.overrides);
        let mut lists: Vec<_> = overrides.iter_mut().map(|entry| &mut entry.values_from).collect();
        lists.push(&mut spec.template.spec.values_from);
        for list in lists {
            for source in list {
                let holder =
                    self.world.hub().watch(&(&values::source_ref(source, namespace)).into()).await?.pop();
                let layer = match values::from_source(source, holder.as_ref()) {
                    Ok(layer) => layer,
                    Err(problem) => return Ok(Err(problem)),
                };
                let id = hex::encode(&self.world.random_seed()[..8]);
                let fresh =
                    self.store.with_labels(values_snapshot::pack(self.settings, namespace, &id, layer));
                let identical =
                    stored.iter().chain(new.iter()).find(|old| old.at("/data") == fresh.at("/data"));
                source.snapshot = identical.and_then(values_snapshot::id).unwrap_or(&id).into();
                if source.snapshot == id {
                    new.push(fresh);
                }
            }
        }
        Ok(Ok(spec))
    }

    /// Whether the set is being deleted because its namespace or Davit is. In that case nothing is
    /// uninstalled.
    async fn is_deleted_with_namespace_or_davit(&self) -> Result<bool, ReconcileError> {
        let crd =
            ObjectRef::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "addonsets.davit.dev");
        let namespace = |name| ObjectRef::new("v1", "Namespace", "", name);
        for holder in [crd, namespace(&self.settings.namespace), namespace(self.set.namespace())] {
            if self.world.hub().read(&(&holder).into()).await?.iter().any(Object::is_terminating) {
                // A reinstalled Davit would use these Secrets again. Once the set's namespace is gone,
                // nothing would ever read or delete them.
                if holder.name == self.set.namespace() && holder.name != self.settings.namespace {
                    for secret in &self.world.hub().read(&self.store.query()).await? {
                        self.delete_secret(secret).await?;
                    }
                }
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the set was deleted with `--cascade=orphan`.
    fn is_orphaning(&self) -> bool {
        self.set.annotation(keys::ORPHAN).is_some()
            || self.set.has_finalizer("orphan")
            || self.world.hub().saw_orphan_finalizer(self.set.uid())
    }

    /// Lets the set go, and leaves its Addons as they are, with the snapshots that they read.
    async fn orphan_addons(&mut self) -> Result<(), ReconcileError> {
        // The garbage collector removes the finalizer `orphan` at once, so the next host would not see it.
        if self.set.annotation(keys::ORPHAN).is_none() {
            let patch = json!({"metadata": {"uid": self.set.uid(), "annotations": {keys::ORPHAN: "true"}}});
            let Some(set) = self.write(Write::MergePatch(self.set.reference(), patch)).await? else {
                return Ok(());
            };
            self.set = set;
        }
        if self.set.is_held() {
            return Err(ReconcileError::Terminal(status::held()));
        }
        let addons = self.world.hub().read(&fleet::addons_of(&self.set)).await?;
        for secret in &self.world.hub().read(&self.store.query()).await? {
            if values_snapshot::id(secret).is_none() || !is_needed(secret, &SetHistory::default(), &addons) {
                self.delete_secret(secret).await?;
            }
        }
        self.remove_finalizer().await
    }

    /// Writes the status of a held set. The counts are updated. The revisions and the progress are not,
    /// because the stored history does not change.
    async fn report_held(
        &mut self,
        plan: &SetPlan,
        stored_history: &SetHistory,
        input_error: Option<Problem>,
    ) -> Result<(), ReconcileError> {
        let AddonSetStatus { revision, completed_revision, version, rollout, removal, .. } =
            self.stored.clone();
        let has_work = plan.history != *stored_history
            || !plan.writes.is_empty()
            || [&rollout, &removal].iter().any(|progress| progress.is_some())
            || self.set.is_terminating()
            || plan.rollout.progress.is_some()
            || plan.removal.progress.is_some();
        let problem = input_error.or(has_work.then(status::held)).or_else(|| status::problem(plan));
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
            let RolloutState { call: Some((hook_type, batch)), progress: Some(progress), .. } = state else {
                continue;
            };
            let is_for_batch =
                matches!(hook_type, WebhookType::PreBatchRollout | WebhookType::PostBatchRollout);
            let (hook_type, batch, revision) =
                (*hook_type, is_for_batch.then_some(*batch), &progress.revision);
            let context = WebhookContext { hook_type, subject: &self.set, phase, revision, batch };
            let outcome = match recent.clone() {
                Some(recent) => Err(recent),
                None => (webhooks::call(caller, &spec.rollout.webhooks, context).await)
                    .map_err(|problem| (problem, after(self.world.now(), RETRY_INTERVAL))),
            };
            match outcome {
                Ok(()) => progress.approved = Some(hook_type),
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

    async fn delete_secret(&self, secret: &Object) -> Result<(), ReconcileError> {
        self.write(Write::Delete { target: secret.reference(), uid: secret.uid().into() }).await.map(drop)
    }

    async fn write_status(
        &mut self,
        status: AddonSetStatus,
        problem: Option<&Problem>,
    ) -> Result<(), ClusterError> {
        let status =
            status::with_conditions(status, problem, &self.stored, self.set.generation(), self.world.now());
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

/// Whether a Secret of the store is the history, or a snapshot that the history or an Addon may name.
fn is_needed(secret: &Object, history: &SetHistory, addons: &[Object]) -> bool {
    let Some(id) = values_snapshot::id(secret) else { return true };
    let mut revisions = history.latest.iter().chain(&history.completed);
    revisions.any(|revision| revision.sources().any(|source| source.snapshot == id))
        || addons.iter().any(|addon| match addon.spec::<AddonSpec>() {
            Ok(spec) => spec.values_from.iter().any(|source| source.snapshot == id),
            // An unreadable spec may name any snapshot.
            Err(_) => true,
        })
}
