//! A server on loopback that answers rollouts' webhooks.

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::http::{StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

/// It answers `/204` with that status, and so on, and `/silent` never.
pub(crate) struct WebhookServer {
    pub(crate) address: String,
    /// The path and the body of each request.
    pub(crate) requests: Arc<Mutex<Vec<(String, Value)>>>,
    _task: JoinSet<std::io::Result<()>>,
}

impl WebhookServer {
    pub(crate) async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (address, requests) = (listener.local_addr()?.to_string(), Arc::<Mutex<Vec<_>>>::default());
        let log = requests.clone();
        let answer = move |uri: Uri, body: String| async move {
            log.lock().push((uri.path().to_owned(), serde_json::from_str(&body).unwrap_or_default()));
            match uri.path()[1..].parse::<StatusCode>() {
                Ok(status) => (status, [("location", "/200")]),
                Err(_) => std::future::pending().await,
            }
        };
        let mut task = JoinSet::new();
        task.spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        Ok(Self { address, requests, _task: task })
    }

    pub(crate) fn hook(&self, moment: &str, path: &str) -> Value {
        let url = format!("http://{}/{path}", self.address);
        json!({"type": format!("{moment}-rollout"), "name": moment, "url": url})
    }
}
