//! Caches a cluster's API discovery, and refreshes it when a CRD or an APIService changes.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use davit_engine::k8s::{Discovery, Query};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::informer::{Informer, ObjectChange, WatchHandler};
use crate::backoff::jittered;
use crate::client::{ApiClient, ApiError, Charge, QueryScope, discovery};
use crate::reconcile_context::{ReconcileContext, Trigger, Watchers, take_notification};
use crate::task::BackgroundTask;

/// The group, kind and plural of the objects that add and remove APIs.
const API_DEFINING_KINDS: [(&str, &str, &str); 2] = [
    ("apiextensions.k8s.io", "CustomResourceDefinition", "customresourcedefinitions"),
    ("apiregistration.k8s.io", "APIService", "apiservices"),
];
/// Discovery lags behind changes to those objects, so it is fetched again after each of these delays.
const REFRESH_DELAYS: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(700), Duration::from_secs(3)];
/// No event announces an API that a starting server lists late. The core takes an API for gone once it has
/// been missing for a minute, so a reconcile must not be given a result from the start of that minute.
const MAX_AGE: Duration = Duration::from_secs(30);

pub(crate) struct DiscoveryCache {
    shared: Arc<DiscoveryState>,
    _refresher: BackgroundTask,
}

struct DiscoveryState {
    api: ApiClient,
    discovery: Mutex<Option<Arc<Discovery>>>,
    /// How many times `discovery` has been invalidated.
    invalidations: AtomicU64,
    /// The value of `invalidations` when the last successful fetch began.
    invalidations_covered: AtomicU64,
    /// When that fetch ended.
    fetched_at: Mutex<Instant>,
    /// Locked during a fetch. It holds the charge for `discovery`.
    fetching: tokio::sync::Mutex<Charge>,
    watchers: Watchers,
}

impl DiscoveryCache {
    pub(crate) fn start(api: ApiClient) -> Self {
        let shared = Arc::new(DiscoveryState {
            api: api.for_consumer("API discovery"),
            discovery: Mutex::default(),
            invalidations: AtomicU64::new(1),
            invalidations_covered: AtomicU64::new(0),
            fetched_at: Mutex::new(Instant::now()),
            fetching: tokio::sync::Mutex::default(),
            watchers: Watchers::default(),
        });
        Self { _refresher: BackgroundTask::spawn(shared.clone().keep_current()), shared }
    }

    pub(crate) fn watch(&self, ctx: &ReconcileContext) {
        self.shared.watchers.add((), ctx);
    }

    /// The last result, even if it has been invalidated.
    pub(crate) fn last(&self) -> Option<Arc<Discovery>> {
        self.shared.discovery.lock().clone()
    }

    /// A recent result that was fetched after every invalidation so far. Concurrent callers share one fetch.
    pub(crate) async fn current(&self) -> Result<Arc<Discovery>, ApiError> {
        let invalidations = self.shared.invalidations.load(Ordering::SeqCst);
        let if_valid = || {
            let is_recent = self.shared.fetched_at.lock().elapsed() < MAX_AGE;
            (is_recent && self.shared.invalidations_covered.load(Ordering::SeqCst) >= invalidations)
                .then(|| self.last())?
        };
        if let Some(discovery) = if_valid() {
            return Ok(discovery);
        }
        let guard = self.shared.fetching.lock().await;
        match if_valid() {
            Some(discovery) => Ok(discovery),
            None => self.shared.refresh(guard).await,
        }
    }

    pub(crate) fn invalidate(&self) {
        self.shared.invalidations.fetch_add(1, Ordering::SeqCst);
    }

    pub(crate) fn record_write(&self, scope: &QueryScope) {
        if API_DEFINING_KINDS.iter().any(|(group, kind, _)| scope.is_of(group, kind)) {
            self.invalidate();
        }
    }
}

impl DiscoveryState {
    async fn refresh(
        &self,
        mut charge: tokio::sync::MutexGuard<'_, Charge>,
    ) -> Result<Arc<Discovery>, ApiError> {
        let (invalidations, last) =
            (self.invalidations.load(Ordering::SeqCst), self.discovery.lock().clone());
        // Boxed, because it is large, and each cluster has a task that mostly does not run it.
        let fetched = Box::pin(discovery::discover(&self.api, last.as_deref())).await;
        let (fetched, new_charge) = fetched.inspect_err(|failure| self.api.budget().report(failure))?;
        if fetched.failing_groups.is_empty() {
            self.api.budget().report_recovery();
        }
        *charge = new_charge;
        let current = last.clone().filter(|last| **last == fetched).unwrap_or_else(|| intern(fetched));
        *self.discovery.lock() = Some(current.clone());
        *self.fetched_at.lock() = Instant::now();
        self.invalidations_covered.store(invalidations, Ordering::SeqCst);
        if last.is_some_and(|last| !Arc::ptr_eq(&last, &current)) {
            self.watchers.enqueue_all();
        }
        Ok(current)
    }

    async fn keep_current(self: Arc<Self>) {
        let changed = Trigger::default();
        let informers = API_DEFINING_KINDS.map(|(group, kind, plural)| {
            let scope = QueryScope::known(Query::all(&format!("{group}/v1"), kind, ""), plural);
            Informer::start(self.api.clone(), scope, RefreshOnChange(changed.clone()))
        });
        // The first refreshes pick up whatever changed before the watches began.
        for informer in &informers {
            informer.state().await;
        }
        let mut delays = &REFRESH_DELAYS[1..];
        loop {
            let mut is_complete = false;
            while let Some((delay, later)) = delays.split_first() {
                tokio::time::sleep(*delay).await;
                delays = if take_notification(&changed) { &REFRESH_DELAYS[1..] } else { later };
                let fetched = self.refresh(self.fetching.lock().await).await;
                is_complete = fetched.is_ok_and(|discovery| discovery.failing_groups.is_empty());
            }
            // Poll more often if a watch is down or a group is failing, because no event may announce the
            // next change.
            let is_watched = is_complete && informers.iter().all(Informer::is_live);
            let interval = jittered(Duration::from_secs(if is_watched { 600 } else { 30 }));
            let has_changed = timeout(interval, changed.notified()).await.is_ok();
            delays = if has_changed { &REFRESH_DELAYS } else { &REFRESH_DELAYS[..1] };
        }
    }
}

/// Shares one copy among the clusters that serve the same APIs, as most of a fleet does.
fn intern(discovery: Discovery) -> Arc<Discovery> {
    static IN_USE: Mutex<Vec<Weak<Discovery>>> = Mutex::new(Vec::new());
    let mut in_use = IN_USE.lock();
    in_use.retain(|known| known.strong_count() > 0);
    let same = in_use.iter().filter_map(Weak::upgrade).find(|known| **known == discovery);
    same.unwrap_or_else(|| {
        let new = Arc::new(discovery);
        in_use.push(Arc::downgrade(&new));
        new
    })
}

struct RefreshOnChange(Trigger);

impl WatchHandler for RefreshOnChange {
    fn on_change(&self, _: ObjectChange) {
        self.0.notify_one();
    }

    fn on_gap(&self) {
        self.0.notify_one();
    }
}
