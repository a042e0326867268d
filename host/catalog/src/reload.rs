//! Scans the directories, runs the loads that the planner asks for, and publishes snapshots.
//!
//! It polls because polling works on every file system and for every way of writing a file, and inotify does
//! not.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use davit_sandbox::{Observer, Options, Sandbox};
use tokio::sync::{Semaphore, watch};
use tokio::task::{self, JoinSet};

use crate::directory;
use crate::error::Error;
use crate::job::{LoadOutcome, SourceRole};
use crate::planner::{LoadPlanner, Loading, SourceKey};
use crate::pulled::PulledArtifacts;
use crate::snapshot::Snapshot;
use crate::source::ListedSource;

const SCAN_PERIOD: Duration = Duration::from_millis(300);
/// High enough that one long compilation does not delay other changes, and low enough to bound memory.
const MAX_CONCURRENT_LOADS: usize = 4;

pub(crate) struct Reloader {
    directories: Vec<PathBuf>,
    /// The last error of listing each directory, so that it is logged once.
    list_errors: Vec<Option<ErrorKind>>,
    pulled: watch::Receiver<PulledArtifacts>,
    sandbox: Sandbox,
    observer: Option<Arc<dyn Observer>>,
    planner: LoadPlanner,
    loads: JoinSet<Option<(Option<SourceRole>, LoadOutcome)>>,
    task_to_key: HashMap<task::Id, SourceKey>,
    load_permits: Arc<Semaphore>,
    next_scan: Instant,
}

impl Reloader {
    pub(crate) fn new(
        directories: Vec<PathBuf>,
        pulled: watch::Receiver<PulledArtifacts>,
        options: Options,
    ) -> Result<Self, Error> {
        Ok(Self {
            list_errors: vec![None; directories.len()],
            directories,
            pulled,
            observer: options.observer.clone(),
            sandbox: Sandbox::new(options)?,
            planner: LoadPlanner::default(),
            loads: JoinSet::new(),
            task_to_key: HashMap::new(),
            load_permits: Arc::new(Semaphore::new(MAX_CONCURRENT_LOADS)),
            next_scan: Instant::now(),
        })
    }

    /// Lists the directories and begins to load them, without waiting for that.
    pub(crate) async fn first_snapshot(&mut self) -> Result<Snapshot, Error> {
        self.scan().await?;
        // A directory that cannot be listed may hold a policy, so the host must not start as if it were
        // empty.
        let mut list_errors = self
            .directories
            .iter()
            .zip(&self.list_errors)
            .filter_map(|(path, error_kind)| Some((path, (*error_kind)?)));
        if let Some((path, error_kind)) =
            list_errors.find(|(_, error_kind)| *error_kind != ErrorKind::NotFound)
        {
            return Err(Error::at(path, format!("it cannot be listed as a plugin directory: {error_kind}")));
        }
        let now = Instant::now();
        self.planner.begin_startup(now, SystemTime::now());
        self.start_loads(now);
        Ok(self.planner.snapshot().unwrap_or_else(|| Snapshot::before(Loading::All, true)))
    }

    /// Returns when all receivers of `snapshots` are dropped, or the runtime shuts down.
    pub(crate) async fn run(mut self, snapshots: watch::Sender<Arc<Snapshot>>) {
        while !snapshots.is_closed() && self.advance().await.is_ok() {
            self.planner.observe_pulled(&self.pulled.borrow_and_update(), Instant::now());
            self.start_loads(Instant::now());
            // A policy that has never been read withholds every plugin, but must not make the start last for ever.
            let gives_up = snapshots.borrow().is_starting() && !self.planner.is_starting();
            let snapshot = self.planner.snapshot().or_else(|| gives_up.then(Snapshot::default));
            if let Some(mut snapshot) = snapshot.filter(|snapshot| *snapshot != **snapshots.borrow()) {
                snapshot.reuse(&snapshots.borrow());
                snapshot.log_changes(&snapshots.borrow());
                snapshots.send_replace(Arc::new(snapshot));
            }
        }
    }

    /// Waits for one event and handles it: a load finishes, a scan is due, or a pull has a new result, which
    /// the caller reads.
    async fn advance(&mut self) -> Result<(), Error> {
        let finished = tokio::select! {
            Some(finished) = self.loads.join_next_with_id() => finished,
            Ok(()) = self.pulled.changed() => return Ok(()),
            () = tokio::time::sleep_until(self.next_scan.into()) => return self.scan().await,
        };
        let (task, result) = finished.unwrap_or_else(|error| (error.id(), None));
        let (role, outcome) =
            result.unwrap_or_else(|| (None, LoadOutcome::Refused("loading it failed unexpectedly".into())));
        match (&self.observer, &outcome) {
            (Some(observer), LoadOutcome::Loaded(_)) => observer.loaded("ok"),
            (Some(observer), LoadOutcome::Refused(_) | LoadOutcome::Unreadable(_)) => {
                observer.loaded("refused")
            }
            _ => {}
        }
        if let Some(key) = self.task_to_key.remove(&task) {
            self.planner.finish(&key, role, outcome, Instant::now());
        }
        Ok(())
    }

    async fn scan(&mut self) -> Result<(), Error> {
        let directories = self.directories.clone();
        let listings: Vec<io::Result<Vec<ListedSource>>> =
            task::spawn_blocking(move || directories.iter().map(|path| directory::list(path)).collect())
                .await?;
        let now = Instant::now();
        for (position, listing) in listings.into_iter().enumerate() {
            let error_kind = listing.as_ref().err().map(io::Error::kind);
            if std::mem::replace(&mut self.list_errors[position], error_kind) != error_kind
                && let Err(error) = &listing
            {
                tracing::warn!(directory = %self.directories[position].display(), %error, "cannot list plugins");
            }
            match listing {
                Ok(sources) => self.planner.observe(position, sources, now),
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    self.planner.observe(position, Vec::new(), now)
                }
                // Keep the previous listing: the error does not show that anything has changed.
                Err(_) => {}
            }
        }
        self.next_scan = now + SCAN_PERIOD;
        Ok(())
    }

    fn start_loads(&mut self, now: Instant) {
        for (key, job) in self.planner.jobs(now) {
            let (sandbox, load_permits) = (self.sandbox.clone(), Arc::clone(&self.load_permits));
            let load = self.loads.spawn(async move {
                let _permit = load_permits.acquire().await;
                task::spawn_blocking(move || job.run(&sandbox)).await.ok()
            });
            self.task_to_key.insert(load.id(), key);
        }
    }
}
