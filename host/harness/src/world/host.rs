//! Runs the reconcilers as the controller does, but one reconcile at a time and on a virtual clock.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use davit_api::API_VERSION;
use davit_engine::k8s::{NotAnObject, Object, ObjectRef, Query};
use davit_engine::ports::{ClusterError, World};
use davit_engine::{addon, addon_set, workload_rollout};
use jiff::Timestamp;

use super::backend::run_now;
use super::client::ReconcileWorld;
use super::queue::{Cache, Reconciler};
use super::state::MemoryWorld;
use super::targets;
use super::timeline::Occurrence;
use crate::server::Actor;

/// How many rounds of reconciles may run at one instant before they count as a hot loop.
const MAX_ROUNDS: usize = 100;

/// Why a simulation cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum SimulationError {
    /// The API server refused a request of the test itself, not of the host.
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    /// The object to create is malformed.
    #[error(transparent)]
    Malformed(#[from] NotAnObject),
    /// The host is in a hot reconcile loop.
    #[error("the host never comes to rest: it was woken {MAX_ROUNDS} times while no time passed")]
    NeverSettles,
}

type Outcome = Result<Option<Timestamp>, ClusterError>;

impl MemoryWorld {
    /// Runs the clusters and the host until none has anything to do. Time passes only while a request hangs.
    ///
    /// A resource is reconciled only when the host first sees it, when something that its last reconcile
    /// watched has changed, or when its requeue time has come.
    pub fn settle(&self) -> Result<(), SimulationError> {
        self.wait(Duration::ZERO)
    }

    /// Advances the clock, and settles at each time for which a reconcile asked to be requeued.
    pub fn wait(&self, duration: Duration) -> Result<(), SimulationError> {
        run_now(self.run_for(duration))?
    }

    /// Reconciles one Addon, AddonSet or WorkloadRollout once, whether or not it is due.
    ///
    /// Returns when it asked to be requeued. If the host is down or is killed, the error is `Unreachable`.
    pub fn reconcile(&self, resource: &ObjectRef) -> Result<Option<Timestamp>, ClusterError> {
        run_now(self.run_reconcile(resource))?
    }

    /// The world as a reconcile of `resource` would see it now.
    pub(crate) async fn as_seen_by(&self, resource: &ObjectRef) -> Result<impl World + use<>, ClusterError> {
        let host = self.shared.host().ok_or_else(|| ClusterError::Unreachable("the host is down".into()))?;
        self.hub().catch_up().await?;
        Ok(ReconcileWorld::new(self, resource, 0, host))
    }

    pub(crate) async fn run_for(&self, duration: Duration) -> Result<(), SimulationError> {
        let end = self.shared.clock.after(duration);
        loop {
            self.run_until_idle(end).await?;
            let next = self.next_timer();
            self.shared.clock.advance_to(next.map_or(end, |next| next.min(end)));
            if next.is_none_or(|next| next > end) {
                return Ok(());
            }
        }
    }

    fn next_timer(&self) -> Option<Timestamp> {
        let clusters = self.state.lock().targets.clusters();
        let changes = clusters.iter().chain([self.hub()]).filter_map(|cluster| cluster.next_change());
        self.queue.lock().tasks.values().filter_map(|task| task.requeue_at).chain(changes).min()
    }

    /// Requeue times after `end` do not count, or requests that hang in turn could keep it going for ever.
    async fn run_until_idle(&self, end: Timestamp) -> Result<(), SimulationError> {
        for _ in 0..MAX_ROUNDS {
            let clusters = self.state.lock().targets.clusters();
            for cluster in &clusters {
                cluster.catch_up().await?;
            }
            if !self.run_due_reconciles(end).await? {
                return Ok(());
            }
        }
        Err(SimulationError::NeverSettles)
    }

    /// Reconciles each resource that is due, and returns whether there was any.
    async fn run_due_reconciles(&self, end: Timestamp) -> Result<bool, ClusterError> {
        let host = self.shared.host();
        self.queue.lock().reset_unless_for(host);
        if self.shared.is_observing() {
            self.find_resources().await?;
            self.probe_clusters().await?;
        }
        let resources: Vec<_> = self.queue.lock().tasks.keys().cloned().collect();
        let mut ran = false;
        for resource in &resources {
            if self.shared.host() == host && self.is_due(resource, end).await? {
                ran = true;
                // The task has recorded the outcome.
                let _ = self.run_reconcile(resource).await;
            }
        }
        Ok(ran)
    }

    /// Gives each new resource a task.
    async fn find_resources(&self) -> Result<(), ClusterError> {
        let (hub, reconcilers) = (self.hub().backend(), self.state.lock().reconcilers.clone());
        let changes = self.queue.lock().position.as_mut().and_then(|position| hub.changes_since(position));
        let mut found = Vec::new();
        if let Some(changes) = changes {
            found = changes;
        } else {
            self.queue.lock().position = Some(hub.log_end());
            for kind in reconcilers.iter().map(|it| it.kind()).chain(["TargetCluster"]) {
                found.extend(
                    hub.read(&Query::all(API_VERSION, kind, "")).await?.iter().map(Object::reference),
                );
            }
        }
        let only = self.state.lock().only_resource.clone();
        for resource in found {
            let is_selected = only.as_ref().is_none_or(|only| *only == resource);
            if is_selected && Reconciler::of(&resource).is_some_and(|it| reconcilers.contains(&it)) {
                self.queue.lock().tasks.entry(resource).or_default();
            } else {
                self.state.lock().targets.invalidate(&resource);
            }
        }
        Ok(())
    }

    async fn probe_clusters(&self) -> Result<(), ClusterError> {
        let (hub, due) = (self.hub().backend(), self.state.lock().targets.take_due_probes());
        for (target, cluster) in due {
            let live = hub.get(&target).await?;
            if let Some(write) = live.and_then(|live| targets::probe(&live, &cluster, self.now())) {
                hub.write(Actor::Host, write).await?;
            }
        }
        Ok(())
    }

    async fn is_due(&self, resource: &ObjectRef, end: Timestamp) -> Result<bool, ClusterError> {
        let is_over = |at: Timestamp| at <= self.now().min(end);
        let watches = match self.queue.lock().tasks.get_mut(resource) {
            Some(task) if !task.requeue_at.is_some_and(is_over) => task.watches.take(),
            _ => None,
        };
        let Some(mut watches) = watches else { return Ok(true) };
        let has_host_changed = {
            let state = self.state.lock();
            watches.has_host_changed(&state.plugins, &state.fetches, &state.targets)
        };
        let is_due = has_host_changed || watches.has_cluster_changed().await?;
        self.queue.lock().tasks.entry(resource.clone()).or_default().watches = Some(watches);
        Ok(is_due)
    }

    async fn run_reconcile(&self, resource: &ObjectRef) -> Outcome {
        let killed = || ClusterError::Unreachable("the host is down".into());
        let host = self.shared.host().ok_or_else(killed)?;
        let unknown = || ClusterError::Invalid(format!("{resource} has no reconciler"));
        let reconciler = Reconciler::of(resource).ok_or_else(unknown)?;
        let (number, mut task) = {
            let mut queue = self.queue.lock();
            queue.reset_unless_for(Some(host));
            queue.reconciles += 1;
            (queue.reconciles, queue.tasks.remove(resource).unwrap_or_default())
        };
        let world = ReconcileWorld::new(self, resource, number, host);
        let outcome = {
            let cache = task.cache.get_or_insert_with(|| Cache::new(reconciler));
            let mut reconcile = pin!(self.call_reconciler(&world, resource, cache));
            poll_fn(|context| match reconcile.as_mut().poll(context) {
                _ if self.shared.host() != Some(host) => Poll::Ready(None),
                poll => poll.map(Some),
            })
            .await
        };
        let Some(outcome) = outcome else {
            let text = if self.shared.host().is_some() { "killed, and started again" } else { "killed" };
            self.shared.record(Occurrence::Host(text.into()));
            return Err(killed());
        };
        if let Err(error) = &outcome {
            self.shared.record(Occurrence::Host(format!("will try again: {error}")));
        }
        task.schedule(&outcome, world.into_watches(), &self.shared.clock);
        self.queue.lock().tasks.insert(resource.clone(), task);
        outcome
    }

    async fn call_reconciler(
        &self,
        world: &ReconcileWorld,
        resource: &ObjectRef,
        cache: &mut Cache,
    ) -> Outcome {
        let (settings, ObjectRef { namespace, name, .. }) = (self.settings(), resource);
        match cache {
            Cache::Addon(cache) => addon::reconcile(world, settings, namespace, name, cache).await,
            Cache::AddonSet(cache) => match world.hub().watch(&resource.into()).await?.pop() {
                Some(set) => addon_set::reconcile(world, world, settings, set, cache).await,
                None => {
                    **cache = Default::default();
                    Ok(None)
                }
            },
            Cache::WorkloadRollout(cache) => {
                workload_rollout::reconcile(world, world, namespace, name, cache).await
            }
        }
    }
}
