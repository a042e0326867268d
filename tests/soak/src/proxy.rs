//! Stands between the host and the API server, on loopback, and misbehaves when told to.
//!
//! It has no credentials of its own, and passes on those of each request.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use davit_testbed::User;
use futures::stream;
use http::{Method, StatusCode, header};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::broadcast;
use tokio::task::JoinSet;

/// What happens to a third of the requests.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ProxyMode {
    Normal,
    /// They get a 429.
    Throttled,
    /// If they write, they take effect, but their answer is an error.
    ResponsesLost,
}

/// How the proxy ends the open watches.
#[derive(Clone, Copy)]
pub(crate) enum WatchEnd {
    /// Its connection breaks.
    Dropped,
    /// It is told that its resource version is too old.
    Expired,
}

pub(crate) struct Proxy {
    url: String,
    shared: Arc<Shared>,
    _task: JoinSet<io::Result<()>>,
}

struct Shared {
    upstream: kube::Client,
    mode: Mutex<ProxyMode>,
    watch_ends: broadcast::Sender<WatchEnd>,
    fault_counts: Mutex<BTreeMap<&'static str, u32>>,
}

impl Proxy {
    /// Starts a proxy for the API server in `user`'s kubeconfig.
    pub(crate) async fn start(user: &User) -> Result<Self> {
        let mut config = user.config().await?;
        config.auth_info = Default::default();
        let kinds = ["429s", "lost answers", "dropped watches", "expired watches"];
        let shared = Arc::new(Shared {
            upstream: config.try_into()?,
            mode: Mutex::new(ProxyMode::Normal),
            watch_ends: broadcast::Sender::new(1),
            fault_counts: Mutex::new(kinds.map(|kind| (kind, 0)).into()),
        });
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (url, mut task) = (format!("http://{}", listener.local_addr()?), JoinSet::new());
        task.spawn(
            axum::serve(listener, Router::new().fallback(serve).with_state(shared.clone())).into_future(),
        );
        Ok(Self { url, shared, _task: task })
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    pub(crate) fn set(&self, mode: ProxyMode) {
        *self.shared.mode.lock() = mode;
    }

    pub(crate) fn end_watches(&self, watch_end: WatchEnd) {
        // It fails only if none is open.
        let _ = self.shared.watch_ends.send(watch_end);
    }

    pub(crate) fn open_watches(&self) -> usize {
        self.shared.watch_ends.receiver_count()
    }

    /// How many requests have suffered each kind of fault.
    pub(crate) fn fault_counts(&self) -> BTreeMap<&'static str, u32> {
        self.shared.fault_counts.lock().clone()
    }
}

impl Shared {
    fn count(&self, kind: &'static str) {
        *self.fault_counts.lock().entry(kind).or_default() += 1;
    }
}

async fn serve(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    forward(shared, request)
        .await
        .unwrap_or_else(|_| refusal(StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable"))
}

async fn forward(shared: Arc<Shared>, request: Request) -> Result<Response> {
    let mode = if rand::random_ratio(1, 3) { *shared.mode.lock() } else { ProxyMode::Normal };
    let (mut head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    if mode == ProxyMode::Throttled {
        shared.count("429s");
        return Ok(refusal(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests"));
    }
    head.headers.remove(header::HOST);
    let is_write = head.method != Method::GET;
    let is_watch = head.uri.query().is_some_and(|query| query.contains("watch=true"));
    let answer = shared.upstream.send(http::Request::from_parts(head, body.to_vec().into())).await?;
    if is_write && mode == ProxyMode::ResponsesLost {
        shared.count("lost answers");
        return Ok(refusal(StatusCode::GATEWAY_TIMEOUT, "Timeout"));
    }
    let is_stream = is_watch && answer.status().is_success();
    Ok(answer.map(|body| if is_stream { relay(shared, body) } else { Body::new(body) }))
}

/// Passes on a watch's events until it ends, or is ended.
fn relay(shared: Arc<Shared>, events: kube::client::Body) -> Body {
    let is_between_events = true;
    let start = Some((events, shared.watch_ends.subscribe(), shared, is_between_events));
    Body::from_stream(stream::unfold(start, async |state| {
        let (mut events, mut watch_ends, shared, is_between_events) = state?;
        let last = tokio::select! {
            frame = events.frame() => match frame? {
                Ok(frame) => {
                    let data = frame.into_data().unwrap_or_default();
                    let is_between_events = data.ends_with(b"\n");
                    return Some((Ok(data), Some((events, watch_ends, shared, is_between_events))));
                }
                Err(error) => Err(io::Error::other(error)),
            },
            watch_end = watch_ends.recv() => if is_between_events && matches!(watch_end, Ok(WatchEnd::Expired)) {
                shared.count("expired watches");
                let event = json!({"type": "ERROR", "object": status(StatusCode::GONE, "Expired")});
                Ok(Bytes::from(format!("{event}\n")))
            } else {
                shared.count("dropped watches");
                Err(io::ErrorKind::ConnectionReset.into())
            },
        };
        Some((last, None))
    }))
}

fn refusal(code: StatusCode, reason: &str) -> Response {
    let headers = [(header::CONTENT_TYPE, "application/json"), (header::RETRY_AFTER, "1")];
    (code, headers, status(code, reason).to_string()).into_response()
}

fn status(code: StatusCode, reason: &str) -> Value {
    let (code, message) = (code.as_u16(), "a fault of the soak");
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message})
}
