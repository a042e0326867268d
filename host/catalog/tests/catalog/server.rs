//! An HTTP server on loopback that serves what a test puts on it, and records its requests.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use davit_catalog::{Package, SecretData};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::task::JoinHandle;

use crate::Directory;

/// What `secret()` is sent as.
pub(crate) const BASIC: &str = "Basic dXNlcjpzZXNhbWU=";

#[derive(Debug, Clone)]
pub(crate) struct Request {
    pub(crate) method: Method,
    pub(crate) uri: Uri,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

impl Request {
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

type Rule = Box<dyn Fn(&Request) -> Option<Response> + Send>;

#[derive(Default)]
struct State {
    files: BTreeMap<String, Vec<u8>>,
    rule: Option<Rule>,
    log: Vec<(Request, StatusCode)>,
}

pub(crate) struct Server {
    pub(crate) host: String,
    state: Arc<Mutex<State>>,
    task: JoinHandle<()>,
}

impl Server {
    pub(crate) async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (host, state) = (listener.local_addr().unwrap().to_string(), Arc::<Mutex<State>>::default());
        let shared = state.clone();
        let answer = async move |method, uri, headers, body| {
            shared.lock().answer(Request { method, uri, headers, body })
        };
        let task = tokio::spawn(async {
            axum::serve(listener, axum::Router::new().fallback(answer)).await.unwrap()
        });
        Self { host, state, task }
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.host)
    }

    pub(crate) fn put(&self, path: &str, content: impl Into<Vec<u8>>) {
        self.state.lock().files.insert(path.into(), content.into());
    }

    /// Lets `rule` answer in place of the files. It replaces the earlier rule.
    pub(crate) fn intercept(&self, rule: impl Fn(&Request) -> Option<Response> + Send + 'static) {
        self.state.lock().rule = Some(Box::new(rule));
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.state.lock().log.iter().map(|(request, _)| request.clone()).collect()
    }

    /// How many requests, written as `STATUS METHOD PATH`, have `words` in them.
    pub(crate) fn count(&self, words: &str) -> usize {
        let line = |(request, status): &(Request, StatusCode)| {
            format!("{} {} {}", status.as_u16(), request.method, request.uri)
        };
        self.state.lock().log.iter().filter(|entry| line(entry).contains(words)).count()
    }

    pub(crate) async fn until_count(&self, words: &str, count: usize) {
        for _ in 0..3000 {
            if self.count(words) >= count {
                return;
            }
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
        panic!("it had fewer than {count} of {words:?}: {:#?}", self.requests());
    }
}

impl State {
    fn answer(&mut self, request: Request) -> Response {
        let ruled = self.rule.as_ref().and_then(|rule| rule(&request));
        let response = ruled.unwrap_or_else(|| {
            let Some(content) = self.files.get(request.uri.path()) else {
                let errors = r#"{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}"#;
                return (StatusCode::NOT_FOUND, errors).into_response();
            };
            let (digest, etag) = (digest(content), format!("{:?}", digest(content)));
            if request.header("if-none-match") == etag {
                return status(304, &[]);
            }
            ([("etag", etag), ("docker-content-digest", digest)], content.clone()).into_response()
        });
        self.log.push((request, response.status()));
        response
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub(crate) fn status(code: u16, headers: &[(&str, &str)]) -> Response {
    let builder =
        headers.iter().fold(Response::builder(), |builder, (name, value)| builder.header(*name, *value));
    builder.status(code).body(Body::empty()).unwrap()
}

pub(crate) fn digest(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(content)))
}

pub(crate) fn secret() -> SecretData {
    SecretData([("username".into(), "user".into()), ("password".into(), "sesame".into())].into())
}

/// A bundle with one version, which renders a ConfigMap that is named `note`.
pub(crate) fn bundle(name: &str, version: &str, note: &str) -> Vec<u8> {
    let settings = format!("name: {name}\nengine: manifests\n");
    let manifest = format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {note}}}}}");
    let files = [("plugin.yaml", settings.as_bytes()), (&format!("{version}/a.yaml"), manifest.as_bytes())];
    Package::read(&Directory::with(&files).path("")).unwrap().bytes
}
