//! When a watch resumes and when it lists again, against a scripted server.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use davit_engine::k8s::Query;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Informer, ObjectChange, RESUME_WINDOW, WatchHandler, WatchState};
use crate::client::{ApiClient, ClientOptions, HttpClient, QueryScope};
use crate::task::BackgroundTask;

struct Script {
    uid: &'static str,
    version: u64,
    /// The answer when asked for the namespace kube-system. With `None`, the connection breaks.
    identity_status: Option<StatusCode>,
    lists: usize,
    /// The resource version of each watch request, and its body.
    watches: Vec<(String, UnboundedSender<io::Result<String>>)>,
}

/// Records the bookmarks, and `gap` for each gap.
#[derive(Default)]
struct Recorder(Mutex<Vec<String>>);

impl WatchHandler for Recorder {
    fn on_change(&self, _: ObjectChange) {}

    fn on_bookmark(&self, version: &str) {
        self.0.lock().push(version.into());
    }

    fn on_gap(&self) {
        self.0.lock().push("gap".into());
    }
}

struct Watched {
    script: Arc<Mutex<Script>>,
    informer: Informer<Recorder>,
    _server: BackgroundTask,
}

impl Watched {
    /// A watch that began at version 10 and has had a bookmark at 20, on a cluster that is now at 30.
    async fn start() -> Self {
        let identity_status = Some(StatusCode::OK);
        let script = Script { uid: "a", version: 10, identity_status, lists: 0, watches: Vec::new() };
        let (script, listener) = (Arc::new(Mutex::new(script)), tokio::net::TcpListener::bind("127.0.0.1:0"));
        let (shared, listener) = (script.clone(), listener.await.unwrap());
        let config = kube::Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
        let router = axum::Router::new()
            .fallback(move |request: Request| std::future::ready(respond(&mut shared.lock(), &request)));
        let server = BackgroundTask::spawn(async move { axum::serve(listener, router).await.unwrap() });
        let api = ApiClient::new(HttpClient::new(config).unwrap(), ClientOptions::default());
        let scope = QueryScope::known(Query::all("v1", "ConfigMap", ""), "configmaps");
        let watched =
            Self { script, informer: Informer::start(api, scope, Recorder::default()), _server: server };

        assert_eq!(watched.informer.state().await, WatchState::Live);
        watched.send("BOOKMARK", json!({"metadata": {"resourceVersion": "20"}}));
        until(|| !watched.informer.0.lock().is_empty()).await;
        watched.script.lock().version = 30;
        watched
    }

    fn send(&self, kind: &str, object: Value) {
        let line = format!("{}\n", json!({"type": kind, "object": object}));
        self.script.lock().watches[0].1.unbounded_send(Ok(line)).unwrap();
    }

    fn cut(&self) {
        self.script.lock().watches[0].1.unbounded_send(Err(io::ErrorKind::BrokenPipe.into())).unwrap();
    }

    /// Once it is live again: the version of the second watch, how many lists there were in all, and whether
    /// the handler was told of a gap.
    async fn outcome(&self) -> (String, usize, bool) {
        until(|| self.script.lock().watches.len() == 2 && self.informer.is_live()).await;
        let script = self.script.lock();
        (script.watches[1].0.clone(), script.lists, self.informer.0.lock().contains(&"gap".into()))
    }
}

fn respond(script: &mut Script, request: &Request) -> (StatusCode, Body) {
    let list = json!({
        "metadata": {"resourceVersion": script.version.to_string()},
        "items": [{"metadata": {"uid": script.uid}}],
    });
    let mut parameters = request.uri().query().unwrap_or_default().split('&');
    if let Some(version) = parameters.find_map(|pair| pair.strip_prefix("resourceVersion=")) {
        let (sender, events) = unbounded();
        script.watches.push((version.into(), sender));
        return (StatusCode::OK, Body::from_stream(events));
    }
    if request.uri().path().ends_with("configmaps") {
        script.lists += 1;
        return (StatusCode::OK, list.to_string().into());
    }
    let broken = futures::stream::iter([Err::<String, io::Error>(io::ErrorKind::BrokenPipe.into())]);
    match script.identity_status {
        Some(status) => (status, list.to_string().into()),
        None => (StatusCode::OK, Body::from_stream(broken)),
    }
}

async fn until(holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(15 * RESUME_WINDOW, wait).await.unwrap();
}

#[tokio::test]
async fn a_watch_that_is_cut_is_not_live_until_it_resumes_from_its_last_bookmark() {
    let watched = Watched::start().await;
    let mut states = watched.informer.state.clone();
    watched.cut();
    states.wait_for(|state| *state == WatchState::Interrupted).await.unwrap();
    assert_eq!(watched.outcome().await, ("20".into(), 1, false));
}

#[tokio::test]
async fn it_lists_again_unless_the_same_cluster_provably_goes_on() {
    type Change = fn(&mut Script);
    let changes: [(&str, Change); 5] = [
        ("restored", |script| script.version = 19),
        ("replaced", |script| script.uid = "b"),
        ("unidentified", |script| script.identity_status = Some(StatusCode::FORBIDDEN)),
        ("restarting", |script| script.identity_status = Some(StatusCode::SERVICE_UNAVAILABLE)),
        ("away for long", |script| script.identity_status = None),
    ];
    for (what, change) in changes {
        let watched = Watched::start().await;
        change(&mut watched.script.lock());
        watched.cut();
        let version = watched.script.lock().version.to_string();
        assert_eq!(watched.outcome().await, (version, 2, true), "{what}");
    }
}

#[tokio::test]
async fn it_lists_again_after_an_expired_version_or_an_event_that_it_cannot_read() {
    for (kind, object) in [("ERROR", json!({"kind": "Status", "code": 410})), ("ADDED", json!(1))] {
        let watched = Watched::start().await;
        watched.send(kind, object);
        assert_eq!(watched.outcome().await, ("30".into(), 2, true), "{kind}");
    }
}

#[tokio::test]
async fn it_lists_again_if_a_reader_has_gone_to_the_server_during_the_cut() {
    let watched = Watched::start().await;
    let mut states = watched.informer.state.clone();
    watched.cut();
    states.wait_for(|state| *state == WatchState::Interrupted).await.unwrap();
    assert_eq!(watched.informer.state().await, WatchState::Interrupted);
    until(|| watched.informer.is_live()).await;
    let script = watched.script.lock();
    assert_eq!((&*script.watches.last().unwrap().0, script.lists), ("30", 2));
    assert!(watched.informer.0.lock().contains(&"gap".into()));
}

#[test]
fn a_watchs_task_is_small() {
    fn size_of_result<A, R>(_: impl FnOnce(A) -> R) -> usize {
        size_of::<R>()
    }
    assert!(size_of_result(super::Reflector::<crate::cache::Store>::run) < 3 << 10);
}
