//! Runs one watch: it passes every change in a scope to a [`WatchHandler`], and tracks whether the watch is
//! live.

#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::mem::discriminant;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use davit_api::Backoff;
use davit_engine::ports::ClusterError;
use http_body_util::BodyExt;
use jiff::Timestamp;
use serde::Deserialize;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::backoff::{FailureCounter, jittered};
use crate::client::body::{self, Buffer};
use crate::client::{
    ApiClient, ApiError, ApiRequest, ClusterPosition, DecodedObject, DepthLimitedJson, QueryScope,
    ResponseBody, read,
};
use crate::outage::{MAX_SILENCE, OutageTracker};
use crate::task::BackgroundTask;

/// The API server is asked to end each watch request after this long. That bounds how long a dead HTTP/1.1
/// connection or a revoked permission goes unnoticed.
const WATCH_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a watch may outlast its timeout, and how long a restarting API server may refuse a watch before
/// it counts as refused.
const GRACE_PERIOD: Duration = Duration::from_secs(10);
/// The deadline of each page of a list while reconciles wait for it. Once the watch has been reported as
/// failing nobody waits, and a page gets the whole request timeout.
const AWAITED_PAGE_TIMEOUT: Duration = Duration::from_secs(10);
/// A watch that was cut resumes only if the API server answers again within this time. One that is away for
/// longer may have been restored from a backup, and have passed the watch's resource version since.
const RESUME_WINDOW: Duration = Duration::from_secs(3);
/// A watch that ends sooner than this is not renewed at once.
const MIN_WATCH_DURATION: Duration = Duration::from_secs(1);
/// For a watch that does not fit in memory. Each attempt may download as much as the cluster's limit.
const TOO_LARGE_BACKOFF: Backoff = Backoff { first: Duration::from_secs(5), max: Duration::from_secs(120) };

/// Receives the events of a watch.
#[async_trait]
pub(crate) trait WatchHandler: Send + Sync + 'static {
    /// The `Accept` header of the watch. By default, only metadata is fetched.
    const ACCEPT: &str = read::METADATA;
    /// What messages about the memory limit call it.
    const NAME: &str = "metadata watch";

    /// Called before the first watch, and after a failure unless the watch can resume. Returns the resource
    /// version to watch from.
    async fn relist(&self, api: &ApiClient, scope: &QueryScope) -> Result<String, ApiError> {
        read::current_version(api, scope).await
    }

    /// One object was added, changed or deleted.
    fn on_change(&self, change: ObjectChange);

    /// Fails if the handler has run out of memory and dropped its objects, so that it must list again.
    fn check_memory(&self) -> Result<(), ApiError> {
        Ok(())
    }

    /// Called at a bookmark and at the end of a watch request: every event up to `version` has been
    /// delivered.
    fn on_bookmark(&self, _version: &str) {}

    /// Events may have been missed, or will be from now on.
    fn on_gap(&self);
}

pub(crate) struct ObjectChange {
    pub(super) item: DecodedObject,
    pub(super) kind: ChangeKind,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ChangeKind {
    /// Added or modified.
    Updated,
    Deleted,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum WatchState {
    Starting,
    Live,
    /// The watch is expected to recover by itself. Until then, reads must go to the API server.
    Interrupted,
    /// The cluster works, but cannot list or watch this kind, as when its conversion webhook is broken. Reads
    /// fail at once, because each request might hang.
    Failing(ClusterError),
    /// The API server refuses the watch. It is retried, but less often.
    Refused(ApiError),
    /// The objects do not fit in the cluster's memory limit. Reads must go to the API server, and be repeated,
    /// because nothing reports a change.
    TooLarge,
}

/// A handler, and the task that watches on its behalf until this is dropped.
pub(crate) struct Informer<H> {
    handler: Arc<H>,
    state: watch::Receiver<WatchState>,
    was_bypassed: Arc<AtomicBool>,
    outages: OutageTracker,
    _task: BackgroundTask,
}

impl<H: WatchHandler> Informer<H> {
    pub(super) fn start(api: ApiClient, scope: QueryScope, handler: H) -> Self {
        let (handler, (sender, state)) = (Arc::new(handler), watch::channel(WatchState::Starting));
        let outages = OutageTracker::since(Timestamp::MIN);
        let was_bypassed = Arc::<AtomicBool>::default();
        let reflector = Reflector {
            api: api.for_consumer(format_args!("the {} on {}", H::NAME, scope.query)),
            scope,
            handler: handler.clone(),
            state: sender,
            was_bypassed: was_bypassed.clone(),
            outages: outages.clone(),
            last_live: None,
            cut: None,
            times_too_large: 0,
        };
        Self { handler, state, was_bypassed, outages, _task: BackgroundTask::spawn(reflector.run()) }
    }

    /// The state of the watch, once its first attempt has succeeded or failed.
    pub(crate) async fn state(&self) -> WatchState {
        let mut states = self.state.clone();
        let settled = states.wait_for(|state| *state != WatchState::Starting).await;
        let Ok(state) = settled else { return WatchState::Interrupted };
        // While `state` is borrowed, the watch cannot become live.
        self.was_bypassed.fetch_or(*state != WatchState::Live, Ordering::Relaxed);
        state.clone()
    }

    pub(crate) fn is_live(&self) -> bool {
        *self.state.borrow() == WatchState::Live
    }

    /// The end of the last time that the watch was down for more than a few seconds.
    pub(crate) fn observing_since(&self, now: Timestamp) -> Timestamp {
        self.outages.observing_since(now)
    }
}

impl<H> Deref for Informer<H> {
    type Target = H;

    fn deref(&self) -> &H {
        &self.handler
    }
}

#[derive(Deserialize)]
struct WatchEvent {
    r#type: String,
    object: DepthLimitedJson,
}

/// Lists and watches in a loop, with backoff.
///
/// A fleet has ten thousand of these, and each mostly waits for an event. So the futures of their requests are boxed,
/// and take no room in the task.
struct Reflector<H> {
    api: ApiClient,
    scope: QueryScope,
    handler: Arc<H>,
    state: watch::Sender<WatchState>,
    /// Whether a reader has been sent to the API server since the watch was last live. It must then list again:
    /// until a resumed watch had caught up, the cache would be older than what that reader has seen.
    was_bypassed: Arc<AtomicBool>,
    outages: OutageTracker,
    /// When the watch was last live or merely interrupted. `None` until the API server has allowed it once.
    last_live: Option<Instant>,
    /// The attempts in a row that ran out of memory.
    times_too_large: u32,
    /// Set while the watch can resume.
    cut: Option<Cut>,
}

/// Where a watch was when its connection broke, and when that was.
struct Cut {
    position: ClusterPosition,
    at: Instant,
}

impl Cut {
    /// None if the watch could not tell later whether it is still on the same cluster.
    fn new(cluster_uid: Option<String>, version: &str, at: Instant) -> Option<Self> {
        let position = ClusterPosition { cluster_uid: cluster_uid?, resource_version: version.parse().ok()? };
        Some(Self { position, at })
    }
}

/// Why a watch request ended early.
enum WatchError {
    /// The connection broke. Every event so far has been delivered.
    Cut(ApiError),
    /// The server reported an error, such as 410, or sent an event that resuming would only bring again.
    Failed(ApiError),
}

impl<H: WatchHandler> Reflector<H> {
    async fn run(mut self) {
        let _counted = self.api.client_options().metrics.watching();
        let mut failures = FailureCounter::default();
        loop {
            let (started, rotated) = (Instant::now(), self.api.rotated());
            let Err(failure) = self.list_and_watch().await;
            let healthy_after = if self.cut.is_some() { MIN_WATCH_DURATION } else { GRACE_PERIOD };
            if *self.state.borrow() == WatchState::Live && started.elapsed() > healthy_after {
                failures = FailureCounter::default();
            }
            self.outages.record_silence(Timestamp::now(), MAX_SILENCE);
            let delay = match failure {
                ApiError::TooLarge(_) => self.record_too_large(&failure, started),
                _ => failures.next_delay(Box::pin(self.record_failure(failure)).await),
            };
            tokio::select! {
                () = sleep(delay) => {}
                () = rotated => {}
            }
        }
    }

    /// Updates the state, and returns the delay before the next attempt.
    fn record_too_large(&mut self, failure: &ApiError, started: Instant) -> Duration {
        self.api.budget().report(failure);
        let before = self.state.send_replace(WatchState::TooLarge);
        if before == WatchState::Live && started.elapsed() > TOO_LARGE_BACKOFF.max {
            self.times_too_large = 0;
        }
        if !matches!(before, WatchState::Starting | WatchState::TooLarge) {
            self.handler.on_gap();
        }
        let delay = TOO_LARGE_BACKOFF.delay(self.times_too_large);
        self.times_too_large = self.times_too_large.saturating_add(1);
        jittered(delay)
    }

    /// Updates the state, and returns the maximum delay before the next attempt.
    async fn record_failure(&mut self, failure: ApiError) -> Duration {
        let mut state = self.state_after(&failure).await;
        let was_live = *self.state.borrow() == WatchState::Live;
        if self.last_live.is_some() && (state == WatchState::Interrupted || was_live) {
            self.last_live = Some(Instant::now());
        }
        if self.last_live.is_some_and(|at| at.elapsed() < GRACE_PERIOD) {
            state = WatchState::Interrupted;
        }
        let before = self.state.send_replace(state.clone());
        if state == WatchState::Interrupted {
            tracing::debug!(watch = %self.scope.query, %failure, "interrupted");
        } else if discriminant(&state) != discriminant(&before) {
            tracing::info!(watch = %self.scope.query, %failure, "cannot watch");
            if before != WatchState::Starting {
                self.handler.on_gap();
            }
        }
        Duration::from_secs(if matches!(state, WatchState::Refused(_)) { 30 } else { 5 })
    }

    async fn state_after(&self, failure: &ApiError) -> WatchState {
        // The watch cache of a kind whose conversion webhook is broken answers 429.
        let is_unconvertible = failure.code() == Some(429) && failure.names_webhook();
        if is_unconvertible || failure.is_timeout() || failure.code() == Some(500) {
            match self.api.classify(failure.clone()).await {
                ClusterError::Unreachable(_) => WatchState::Interrupted,
                error => WatchState::Failing(error),
            }
        } else if failure.is_outage() || matches!(failure.code(), Some(404 | 410)) {
            WatchState::Interrupted
        } else {
            WatchState::Refused(failure.clone())
        }
    }

    /// Returns only on failure.
    async fn list_and_watch(&mut self) -> Result<Infallible, ApiError> {
        let mut resuming = Box::pin(self.take_resumable()).await?;
        let (mut cluster_uid, mut version) = match &resuming {
            Some(Cut { position, .. }) => {
                (Some(position.cluster_uid.clone()), position.resource_version.to_string())
            }
            None => Box::pin(self.relist()).await?,
        };
        loop {
            let (opened, watch_timeout, rotated) =
                (Instant::now(), jittered(WATCH_TIMEOUT), self.api.rotated());
            let path = self.scope.list_path(&[
                ("watch", "true"),
                ("allowWatchBookmarks", "true"),
                ("resourceVersion", &version),
                ("timeoutSeconds", &watch_timeout.as_secs().to_string()),
            ]);
            let stream = match Box::pin(self.api.stream(ApiRequest::get(path).accepting(H::ACCEPT))).await {
                Err(failure @ ApiError::NoAnswer(_)) if *self.state.borrow() == WatchState::Live => {
                    self.cut = Cut::new(cluster_uid, &version, opened);
                    return Err(failure);
                }
                stream => stream?,
            };
            if !self.mark_live(resuming.take().is_some()) {
                (cluster_uid, version) = Box::pin(self.relist()).await?;
                continue;
            }
            let ended = tokio::select! {
                ended = timeout(watch_timeout + GRACE_PERIOD, self.consume(stream, &mut version)) => ended,
                () = rotated => continue,
            };
            match ended {
                // Avoid a hot loop if the server ends every watch immediately.
                Ok(Ok(())) => sleep_until(opened + MIN_WATCH_DURATION).await,
                Ok(Err(WatchError::Cut(failure))) => {
                    self.cut = Cut::new(cluster_uid, &version, Instant::now());
                    return Err(failure);
                }
                Ok(Err(WatchError::Failed(failure))) => return Err(failure),
                Err(_) => return Err(ApiError::NoAnswer("the watch fell silent".into())),
            }
        }
    }

    /// The cut, if the same cluster answers and has not gone back in time. It fails if the API server does not
    /// answer yet, but may still do so in time.
    async fn take_resumable(&mut self) -> Result<Option<Cut>, ApiError> {
        let Some(cut) = self.cut.take() else { return Ok(None) };
        match self.api.position(Some(cut.at)).await {
            _ if cut.at.elapsed() >= RESUME_WINDOW => Ok(None),
            Ok(Some(now)) if now.follows(&cut.position) => Ok(Some(cut)),
            Err(failure @ (ApiError::NoAnswer(_) | ApiError::Proxy(_))) => {
                self.cut = Some(cut);
                Err(failure)
            }
            _ => Ok(None),
        }
    }

    /// Returns the cluster's UID if it can be told, and the resource version to watch from.
    async fn relist(&self) -> Result<(Option<String>, String), ApiError> {
        let lister = match *self.state.borrow() {
            WatchState::Failing(_) | WatchState::TooLarge => self.api.clone(),
            _ => self.api.with_max_timeout(AWAITED_PAGE_TIMEOUT),
        };
        // An earlier answer will do. If the cluster has been replaced since, that only costs one more list.
        let cluster_uid = async { Ok(self.api.position(None).await.ok().flatten().map(|it| it.cluster_uid)) };
        tokio::try_join!(cluster_uid, self.handler.relist(&lister, &self.scope))
    }

    /// Returns false, and leaves the state as it is, if the watch must list again after all.
    fn mark_live(&mut self, is_resumed: bool) -> bool {
        let mut has_gap = false;
        let is_live = self.state.send_if_modified(|state| {
            if self.was_bypassed.swap(false, Ordering::Relaxed) && is_resumed {
                return false;
            }
            let before = std::mem::replace(state, WatchState::Live);
            has_gap = !is_resumed && !matches!(before, WatchState::Starting | WatchState::Live);
            true
        });
        if is_live {
            self.last_live = Some(Instant::now());
            self.outages.record_contact(Timestamp::now());
            self.api.budget().report_recovery();
        }
        if has_gap {
            self.handler.on_gap();
        }
        is_live
    }

    async fn consume(&self, mut stream: ResponseBody, version: &mut String) -> Result<(), WatchError> {
        let mut line = Buffer::new(self.api.budget());
        while let Some(frame) = stream.frame().await {
            let frame = frame.map_err(|error| WatchError::Cut(ApiError::from_transport(&error)))?;
            for piece in frame.into_data().unwrap_or_default().split_inclusive(|byte| *byte == b'\n') {
                line.push(piece).map_err(WatchError::Failed)?;
                if piece.ends_with(b"\n") {
                    *version = self.handle_event(line.as_ref()).map_err(WatchError::Failed)?;
                    line = Buffer::new(self.api.budget());
                }
            }
        }
        self.handler.on_bookmark(version);
        Ok(())
    }

    /// Returns the event's resource version.
    fn handle_event(&self, line: &[u8]) -> Result<String, ApiError> {
        let WatchEvent { r#type, object } = body::parse(line, self.api.budget())?;
        let version = object.value["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned();
        match r#type.as_str() {
            "ERROR" => {
                let code = object.value["code"].as_u64().and_then(|code| code.try_into().ok());
                return Err(ApiError::from_status(code.unwrap_or(500), object.value));
            }
            "BOOKMARK" => self.handler.on_bookmark(&version),
            other => {
                self.handler.on_change(ObjectChange {
                    item: object.into_object(&self.scope)?,
                    kind: if other == "DELETED" { ChangeKind::Deleted } else { ChangeKind::Updated },
                });
                self.handler.check_memory()?;
            }
        }
        Ok(version)
    }
}
