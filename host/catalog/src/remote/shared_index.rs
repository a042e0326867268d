//! A repository's index, read once for all the charts and versions that are fetched from it.

use std::io::{self, Read};
use std::time::Duration;

use bytes::{Buf, Bytes};
use davit_sandbox::Size;
use reqwest::header::{DATE, ETAG, HeaderMap, IF_MODIFIED_SINCE, IF_NONE_MATCH, LAST_MODIFIED};
use reqwest::{Response, StatusCode};
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::helm::Repository;
use super::index::{Index, IndexEntry, Selection};
use super::{PullConfig, PullError, RETRY_BACKOFF};
use crate::http;
use crate::secret::SecretData;

/// Sources share an index only if they reach it in the same way, so that none gets by on another's credentials.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct IndexKey {
    repository: String,
    pull_secret: Option<SecretData>,
    ca_bundle: String,
    plain_http: bool,
}

impl IndexKey {
    pub(super) fn of(PullConfig { source, pull_secret, .. }: &PullConfig) -> Self {
        Self {
            repository: source.repository.trim_end_matches('/').into(),
            pull_secret: pull_secret.clone(),
            ca_bundle: source.ca_bundle.clone(),
            plain_http: source.plain_http,
        }
    }
}

/// What all the users of an index need from it.
#[derive(Clone, Default)]
pub(super) struct IndexNeeds {
    selection: Selection,
    /// The highest of their limits, in bytes.
    max_size: usize,
}

impl IndexNeeds {
    pub(super) fn add(&mut self, chart: &str, version: &str, max_size: Size) {
        self.selection.entry(chart.into()).or_default().insert(version.into());
        self.max_size = self.max_size.max(max_size.0);
    }
}

#[derive(Default)]
pub(super) struct SharedIndex {
    needs: parking_lot::Mutex<IndexNeeds>,
    /// Locked during a request, so that the other users wait for its result.
    state: tokio::sync::Mutex<State>,
}

#[derive(Default)]
struct State {
    index: Index,
    /// The headers that ask for the index only if it has changed.
    conditions: HeaderMap,
    /// When the repository last sent or confirmed `index`.
    confirmed_at: Option<Instant>,
    /// Why the last request failed, and until when that is the answer for every user.
    failure: Option<(String, Instant)>,
    failures: u32,
}

impl SharedIndex {
    pub(super) fn set_needs(&self, needs: IndexNeeds) {
        *self.needs.lock() = needs;
    }

    /// Makes the next user ask the repository.
    pub(super) async fn expire(&self) {
        self.state.lock().await.confirmed_at = None;
    }

    /// The entry of a version and the age of that knowledge, which is less than `max_age`. The repository is
    /// always asked before a version is called missing, since it may have been published a moment ago.
    pub(super) async fn find(
        &self,
        repository: &Repository,
        chart: &str,
        version: &str,
        max_age: Duration,
    ) -> Result<(IndexEntry, Duration), PullError> {
        let asked_at = Instant::now();
        let mut state = self.state.lock().await;
        let covers = state.index.covers(chart, version);
        let is_recent = |time: &Instant| {
            *time >= asked_at || (time.elapsed() < max_age && state.index.find(chart, version).is_ok())
        };
        let age = match state.confirmed_at.filter(|time| covers && is_recent(time)) {
            Some(time) => time.elapsed(),
            None => {
                if let Some((why, _)) = state.failure.as_ref().filter(|(_, until)| asked_at < *until) {
                    return Err(why.into());
                }
                let conditions = if covers { state.conditions.clone() } else { HeaderMap::new() };
                let result = self.refresh(&mut state, repository, conditions).await;
                // Half of a user's own wait, so that the one who has failed here is not turned away next time.
                let until = Instant::now() + RETRY_BACKOFF.delay(state.failures).min(max_age) / 2;
                state.failure = result.clone().err().map(|why| (why, until));
                state.failures = if result.is_ok() { 0 } else { state.failures.saturating_add(1) };
                result.map(|()| Duration::ZERO)?
            }
        };
        Ok((state.index.find(chart, version).map_err(PullError::NotFound)?.clone(), age))
    }

    async fn refresh(
        &self,
        state: &mut State,
        repository: &Repository,
        conditions: HeaderMap,
    ) -> Result<(), String> {
        let is_conditional = !conditions.is_empty();
        let response = repository.get_index(conditions).await?;
        if !is_conditional || response.status() != StatusCode::NOT_MODIFIED {
            let (conditions, needs) = (conditions_for(response.headers()), self.needs.lock().clone());
            (state.index, state.conditions) = (read(response, needs).await?, conditions);
        }
        state.confirmed_at = Some(Instant::now());
        Ok(())
    }
}

fn conditions_for(response: &HeaderMap) -> HeaderMap {
    let etag = response.get(ETAG).map(|etag| (IF_NONE_MATCH, etag.clone()));
    // A file that is read within the second of its last change may change again and keep that time.
    let modified = response.get(LAST_MODIFIED).filter(|time| Some(*time) != response.get(DATE));
    etag.or(modified.map(|time| (IF_MODIFIED_SINCE, time.clone()))).into_iter().collect()
}

/// Parses the body on another thread as it arrives, so that it is never in memory as a whole.
async fn read(mut response: Response, needs: IndexNeeds) -> Result<Index, String> {
    let (sender, chunks) = mpsc::channel(2);
    let body = ChunkReader { chunks, current: Bytes::new() };
    let parser =
        tokio::task::spawn_blocking(move || Index::read(body, needs.selection, Size(needs.max_size)));
    while let Some(chunk) = response.chunk().await.map_err(|error| http::broke_off(&error))? {
        if sender.send(chunk).await.is_err() {
            break;
        }
    }
    drop(sender);
    parser.await.map_err(|_| "reading index.yaml failed unexpectedly")?
}

struct ChunkReader {
    chunks: mpsc::Receiver<Bytes>,
    current: Bytes,
}

impl Read for ChunkReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.is_empty() {
            let Some(chunk) = self.chunks.blocking_recv() else { return Ok(0) };
            self.current = chunk;
        }
        (&mut self.current).reader().read(buffer)
    }
}
