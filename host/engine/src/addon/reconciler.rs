//! Reconciles one Addon. All of its I/O is here, and goes through a [`World`].
//!
//! One reconcile is a [`AddonReconciler`]:
//!
//! 1. `client` reaches the cluster, and `recovery` squares the status with the stored revisions.
//! 2. `planning` finds out whether the input has changed; if so, `commit` stores a new revision.
//! 3. `rollout` runs that revision's stages, repairs, prunes and judges, or `removal` takes it away.
//! 4. The status is written if it has changed, and `mirror` copies it to a ClusterOperator.
//!
//! The host may die after any write. So a revision is stored before anything of it is applied, and the
//! status is saved around every stage that must not run twice.

mod apply;
mod cache;
mod cluster_operator;
mod commit;
mod dry_run;
mod health;
mod planning;
mod plugin_calls;
mod recovery;
mod removal;
mod revisions;
mod rollout;
mod steps;
mod target;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use davit_api::{
    API_VERSION, Activity, AddonSpec, AddonStatus, ManagementState, Phase, Problem, Reason, Requests,
    RetryPolicy, keys,
};
use jiff::Timestamp;

pub use self::cache::ReconcileCache;
pub use self::dry_run::{history, preview};
use crate::addon::ownership::{Mark, Owner};
use crate::addon::progress;
use crate::addon::revision::storage::RevisionStore;
use crate::addon::status::{self, Findings};
use crate::k8s::{Object, ObjectRef, Query};
use crate::ports::{ClusterError, Event, Settings, World};
use crate::render::release;
use crate::status::StatusUpdate;
use crate::status::redact::Redactor;
use crate::time::after;

/// A status write costs as much as four applies, so a rollout's running commentary is written seldom.
const DETAIL_INTERVAL: Duration = Duration::from_secs(20);

/// Takes one Addon as far as it can go now, and says when to come back at the latest.
///
/// An error means that the hub failed: call again after a backoff. Every other trouble ends up in the
/// Addon's status. Never run two reconciles of one Addon at once.
pub async fn reconcile(
    world: &dyn World,
    settings: &Settings,
    namespace: &str,
    name: &str,
    cache: &mut ReconcileCache,
) -> Result<Option<Timestamp>, ClusterError> {
    let target = ObjectRef::new(API_VERSION, "Addon", namespace, name);
    let Some(addon) = world.hub().watch(&(&target).into()).await?.pop() else {
        *cache = ReconcileCache::default();
        return Ok(None);
    };
    cache.reset_unless_for(addon.uid());
    // Boxed, because the future is large and a host holds many.
    let outcome = Box::pin(AddonReconciler::new(world, settings, addon, cache).run()).await;
    if outcome.is_err() {
        // A write that got no answer may still have stored a revision.
        cache.history = None;
    }
    outcome
}

/// Why part of a pass ends early.
#[derive(Debug)]
enum ReconcileError {
    Hub(ClusterError),
    Unreachable(String),
    /// Something followed will end the wait.
    Waiting(Problem),
    /// Trying again is of no use until something followed changes.
    Terminal(Problem),
    /// Trying again later may work.
    Transient(Problem),
}

impl ReconcileError {
    /// Whether the rest of the pass is pointless too.
    fn is_fatal(&self) -> bool {
        matches!(self, Self::Hub(_) | Self::Unreachable(_))
    }
}

/// One reconcile of one Addon.
struct AddonReconciler<'a> {
    world: &'a dyn World,
    settings: &'a Settings,
    cache: &'a mut ReconcileCache,
    addon: Object,
    spec: AddonSpec,
    owner: Owner,
    store: RevisionStore,
    /// The status in the API server.
    written: AddonStatus,
    /// The status being worked on. Its phase and conditions are derived when it is saved.
    status: AddonStatus,
    findings: Findings,
    /// What the plugin's lookups have found in this pass.
    lookups: BTreeMap<Query, Vec<Object>>,
    /// Namespaces known to exist.
    namespaces: Vec<String>,
    /// Objects that were absent when this pass admitted a revision, and that it has not written since.
    absent: BTreeSet<ObjectRef>,
    redactor: Redactor,
    /// Sent once the status that goes with them is written.
    events: Vec<Event>,
    /// Whether the addon is merely on its way, with no fault to report.
    routine: bool,
    /// Whether the chosen plugin is known to render the applied revision.
    input_matches: bool,
    backing_off: bool,
    requeue_at: Option<Timestamp>,
}

impl<'a> AddonReconciler<'a> {
    fn new(
        world: &'a dyn World,
        settings: &'a Settings,
        addon: Object,
        cache: &'a mut ReconcileCache,
    ) -> Self {
        let spec = addon.spec::<AddonSpec>().unwrap_or_default();
        // An unreadable status is a lost one, which the revisions make up for.
        let written = addon.status::<AddonStatus>();
        let owner = Owner {
            installation: settings.installation.clone(),
            namespace: addon.namespace().into(),
            name: addon.name().into(),
        };
        Self {
            world,
            settings,
            cache,
            store: RevisionStore::new(&settings.namespace, &owner, &spec),
            addon,
            spec,
            owner,
            status: written.clone(),
            written,
            findings: Findings::default(),
            lookups: BTreeMap::new(),
            namespaces: Vec::new(),
            absent: BTreeSet::new(),
            redactor: Redactor::default(),
            events: Vec::new(),
            routine: false,
            input_matches: false,
            backing_off: false,
            requeue_at: None,
        }
    }

    async fn run(mut self) -> Result<Option<Timestamp>, ClusterError> {
        let outcome = self.work().await;
        if self.is_gone() {
            return Ok(None);
        }
        match outcome {
            Ok(()) => {}
            Err(ReconcileError::Hub(error)) => return Err(error),
            Err(error) => self.note(error),
        }
        self.save().await?;
        if self.sync_cluster_operator().await? {
            self.write_status().await?;
        }
        if !self.backing_off {
            self.cache.consecutive_errors = 0;
        }
        for event in std::mem::take(&mut self.events) {
            self.emit(event).await;
        }
        Ok(self.requeue_at)
    }

    async fn work(&mut self) -> Result<(), ReconcileError> {
        if self.is_gone() {
            return Ok(());
        }
        self.check_spec().inspect_err(|_| self.findings.ending = self.written.phase)?;
        if self.written.observed_generation.is_none() {
            // With no status, annotations that ask for something once may have been acted on long ago.
            self.status.handled = self.requests();
        } else if self.written.observed_generation != self.generation() {
            // The timeout may have changed.
            progress::reset_deadline(&mut self.status);
        }
        self.prepare_cluster_operator();
        self.load_history().await?;
        let state = self.management_state();
        if self.addon.is_terminating() {
            return self.finalize(state).await;
        }
        let revision = self.current_revision()?;
        if state == ManagementState::Unmanaged {
            progress::reset_deadline(&mut self.status);
            self.findings.ending = self.written.phase;
            self.findings.unobserved = Some(Reason::Unmanaged.because("managementState is Unmanaged"));
            return Ok(());
        }
        // A removal that has begun is finished, even if the Addon is wanted again: then it starts anew.
        if state == ManagementState::Removed || progress::activity(&self.status) == Some(Activity::Removing) {
            self.uninstall(revision.as_ref()).await?;
            if state == ManagementState::Removed {
                self.findings.ending = Some(Phase::Removed);
                return Ok(());
            }
            self.findings.ending = None;
            return self.manage(None).await;
        }
        self.manage(revision).await
    }

    fn check_spec(&self) -> Result<(), ReconcileError> {
        self.addon.spec::<AddonSpec>().map(drop).map_err(|error| {
            let advice = "correct it, and check that the CRDs are those of this version of Davit";
            ReconcileError::Terminal(
                Reason::InvalidSpec.because(format!("the spec cannot be read: {error}; {advice}")),
            )
        })
    }

    /// The spec's, unless the plugin must always be managed.
    fn management_state(&mut self) -> ManagementState {
        let releases = self.world.releases(&self.spec.plugin);
        let installed = Some(self.status.version.as_str()).filter(|version| !version.is_empty());
        let choice = release::choose(&releases, &self.spec, installed);
        self.findings.plugin_missing =
            choice.as_ref().err().filter(|problem| problem.reason == Reason::PluginMissing).cloned();
        let state = self.spec.management_state;
        if state != ManagementState::Managed
            && choice.is_ok_and(|choice| choice.plugin.description().always_managed)
        {
            let message =
                format!("{} must always be managed; remove managementState: {state:?}", self.spec.plugin);
            self.note(ReconcileError::Terminal(Reason::AlwaysManaged.because(message)));
            return ManagementState::Managed;
        }
        state
    }

    /// Keeps `error` for the report. The first trouble of each kind is the one shown.
    fn note(&mut self, error: ReconcileError) {
        match error {
            ReconcileError::Waiting(problem) => drop(self.findings.waiting.get_or_insert(problem)),
            ReconcileError::Terminal(problem) => drop(self.findings.stalled.get_or_insert(problem)),
            ReconcileError::Transient(problem) => {
                self.back_off();
                self.findings.stalled.get_or_insert(problem);
            }
            ReconcileError::Hub(_) => self.back_off(),
            ReconcileError::Unreachable(message) => {
                self.back_off();
                progress::reset_deadline(&mut self.status);
                // The wording of a network error varies, and each change would be a write that wakes the next try.
                let ready = self.written.condition(davit_api::Condition::READY);
                let is_repeat = self.cache.consecutive_errors > 1
                    && self.written.observed_generation == self.generation();
                let reported =
                    ready.filter(|ready| is_repeat && ready.cause().reason == Reason::ClusterUnreachable);
                self.findings.unobserved = Some(
                    Reason::ClusterUnreachable
                        .because(reported.map_or(message, |ready| ready.message.clone())),
                );
            }
        }
    }

    /// Notes a trouble that the rest of the pass can go on beside, and passes on any other.
    fn tolerate<T>(&mut self, outcome: Result<T, ReconcileError>) -> Result<Option<T>, ReconcileError> {
        match outcome {
            Ok(value) => Ok(Some(value)),
            Err(error) if error.is_fatal() => Err(error),
            Err(error) => {
                self.note(error);
                Ok(None)
            }
        }
    }

    /// Comes back later, and later still if the trouble lasts. It uses none of the Addon's retries.
    fn back_off(&mut self) {
        if !std::mem::replace(&mut self.backing_off, true) {
            self.cache.consecutive_errors = self.cache.consecutive_errors.saturating_add(1);
        }
        self.requeue(self.next_try());
    }

    fn next_try(&self) -> Timestamp {
        after(self.world.now(), RetryPolicy::default().delay(self.cache.consecutive_errors))
    }

    fn requeue(&mut self, at: impl Into<Option<Timestamp>>) {
        self.requeue_at = self.requeue_at.into_iter().chain(at.into()).min();
    }

    fn reported(&self) -> AddonStatus {
        self.findings.report(&self.status, &self.written, self.generation(), &self.redactor, self.world.now())
    }

    /// Writes the status, unless all that is new is a detail of a rollout that was reported a moment ago.
    async fn save(&mut self) -> Result<(), ClusterError> {
        let detail_due = self.cache.last_saved.map(|saved| after(saved, DETAIL_INTERVAL));
        if let Some(due) = detail_due.filter(|due| self.routine && *due > self.world.now()) {
            let status = self.reported();
            if status != self.written && status::is_progress_only(&self.written, &status) {
                self.requeue(due);
                return Ok(());
            }
        }
        self.write_status().await
    }

    /// Saves the status part-way through a pass.
    async fn checkpoint(&mut self) -> Result<(), ReconcileError> {
        let is_saved = self.status.progress == self.written.progress
            && self.status.revisions == self.written.revisions
            && self.status.jobs == self.written.jobs;
        if is_saved { Ok(()) } else { self.write_status().await.map_err(ReconcileError::Hub) }
    }

    async fn write_status(&mut self) -> Result<(), ClusterError> {
        let (new, pending, redactor) = (self.reported(), &mut self.events, &self.redactor);
        let events = |old: &AddonStatus, new: &AddonStatus| {
            if new.phase != old.phase || new.reason != old.reason {
                let phase = new.phase.map(tracing::field::display);
                tracing::info!(addon = %self.addon.reference(), phase, reason = new.reason, "status changed");
            }
            let mut events = std::mem::take(pending);
            events.extend(status::events(old, new));
            events.iter_mut().for_each(|event| redactor.clean(&mut event.note));
            events
        };
        let update = crate::status::update(self.world, &self.addon, &mut self.written, new, events).await?;
        if let StatusUpdate::Written(stored) = update {
            self.refresh_metadata(stored);
            self.cache.last_saved = Some(self.world.now());
        }
        Ok(())
    }

    /// Takes the finalizers and resource version from a write's result. The spec stays the one that was read.
    fn refresh_metadata(&mut self, stored: Option<Object>) {
        for field in ["finalizers", "resourceVersion"] {
            let value = stored.as_ref().map(|stored| stored.at("/metadata")[field].clone());
            self.addon.set(&["metadata", field], value);
        }
    }

    async fn emit(&self, mut event: Event) {
        self.redactor.clean(&mut event.note);
        self.world.emit(&self.addon, event).await;
    }

    /// Whether the Addon is deleted and Davit has no hold on it.
    fn is_gone(&self) -> bool {
        self.addon.is_terminating() && !self.addon.has_finalizer(keys::FINALIZER)
    }

    fn generation(&self) -> Option<i64> {
        self.addon.generation()
    }

    fn requests(&self) -> Requests {
        let request = |key| self.addon.annotation(key).unwrap_or_default().to_owned();
        Requests {
            retry: request(keys::RETRY),
            rollback: request(keys::ROLLBACK),
            regenerate: request(keys::REGENERATE),
        }
    }

    fn is_forced_to(&self, version: &str) -> bool {
        self.addon.annotation(keys::FORCE) == Some(version)
    }

    /// Whether the user has given up the revision of this mark, which the hub does not have.
    fn is_forced_over(&self, mark: &Mark) -> bool {
        self.addon
            .annotation(keys::TAKE_OVER)
            .and_then(Mark::parse)
            .is_some_and(|given_up| given_up.knows(mark))
    }
}
