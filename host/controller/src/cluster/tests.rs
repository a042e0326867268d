//! The client against a scripted server, for failures that a real one does not give on demand.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use davit_engine::k8s::{Object, ObjectRef, Query};
use davit_engine::ports::{Cluster, ClusterError, Write};
use http::StatusCode;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{ClusterClient, ClusterConnection, ClusterProber};
use crate::client::{ClientOptions, ClusterAccess, ObjectKey};
use crate::reconcile_context::{ReconcileContext, Trigger};
use crate::task::BackgroundTask;

const MEMORY_LIMIT: usize = 256 << 10;
const CONVERSION_FAILED: &str = "conversion webhook for example.com/v1, Kind=Thing failed: no endpoints";

#[derive(Clone)]
enum Reply {
    Hang,
    Status(u16, String),
    /// A list of 10 kB objects that never ends. One object by its name is served as usual.
    EndlessList,
    /// A body that never ends.
    EndlessBody,
}

#[derive(Default)]
struct Script {
    /// The reply to every request whose path contains the text.
    fault: Option<(&'static str, Reply)>,
    /// The method, path and body of each request.
    requests: Vec<String>,
}

/// Serves empty lists of ConfigMaps and Secrets, and lists a group `late` whose own discovery answers 404.
struct ScriptedServer {
    url: String,
    script: Arc<Mutex<Script>>,
    _task: BackgroundTask,
}

impl ScriptedServer {
    async fn start(uid: &'static str) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (url, script) =
            (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<Script>>::default());
        let shared = script.clone();
        let router = axum::Router::new().fallback(move |request| respond(uid, shared.clone(), request));
        let task = BackgroundTask::spawn(async move { axum::serve(listener, router).await.unwrap() });
        Self { url, script, _task: task }
    }

    fn fail(&self, path: &'static str, reply: Reply) {
        self.script.lock().fault = Some((path, reply));
    }

    fn received(&self, text: &str) -> bool {
        self.script.lock().requests.iter().any(|request| request.contains(text))
    }

    async fn probe(&self, prober: &mut ClusterProber) -> Arc<ClusterConnection> {
        let kubeconfig = json!({
            "clusters": [{"name": "c", "cluster": {"server": self.url}}],
            "users": [{"name": "u", "user": {"token": "t"}}],
            "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        });
        let access = ClusterAccess {
            kubeconfig: kubeconfig.to_string().into(),
            secret: "s",
            command: None,
            proxy: None,
        };
        let (timeout, memory_limit) = (Duration::from_secs(1), Some(MEMORY_LIMIT));
        let options = ClientOptions { timeout, memory_limit, ..ClientOptions::default() };
        prober.probe(&ObjectKey::new("ns", "c"), Ok(access), &options).await.unwrap().0
    }

    async fn client(&self, prober: &mut ClusterProber) -> ClusterClient {
        let client = ClusterClient::new(&self.probe(prober).await, &Arc::default());
        client.discover().await.unwrap();
        client
    }
}

async fn respond(uid: &str, script: Arc<Mutex<Script>>, request: Request) -> (StatusCode, axum::body::Body) {
    let (head, body) = request.into_parts();
    let (path, body) = (head.uri.path(), axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default());
    let fault = script.lock().fault.clone().filter(|(text, _)| path.contains(text));
    script.lock().requests.push(format!("{} {path} {}", head.method, String::from_utf8_lossy(&body)));
    let resource = |name, kind| json!({"name": name, "kind": kind, "namespaced": true});
    let (code, body) = match (fault, path) {
        (Some((_, Reply::Hang)), _) => std::future::pending().await,
        (Some((_, Reply::Status(code, message))), _) => (code, json!({"kind": "Status", "message": message})),
        (Some((_, Reply::EndlessList)), _) if path.ends_with('s') => {
            let name = script.lock().requests.len().to_string();
            let item = json!({"metadata": {"name": name}, "data": {"a": "x".repeat(10_000)}});
            (200, json!({"metadata": {"continue": "more"}, "items": [item]}))
        }
        (Some((_, Reply::EndlessBody)), _) => {
            let chunks = futures::stream::repeat_with(|| std::io::Result::Ok(" ".repeat(10_000)));
            return (StatusCode::OK, axum::body::Body::from_stream(chunks));
        }
        _ if head.uri.query().is_some_and(|query| query.contains("watch=true")) => {
            let silence = futures::stream::pending::<std::io::Result<String>>();
            return (StatusCode::OK, axum::body::Body::from_stream(silence));
        }
        (_, "/version") => (200, json!({"gitVersion": "v1.34.0"})),
        (_, "/api") => (200, json!({"versions": ["v1"]})),
        (_, "/api/v1") => {
            (200, json!({"resources": [resource("configmaps", "ConfigMap"), resource("secrets", "Secret")]}))
        }
        (_, "/apis") => (200, json!({"groups": [{"versions": [{"groupVersion": "late/v1"}]}]})),
        (_, "/apis/late/v1") => (404, Value::Null),
        _ => (200, json!({"metadata": {"name": "a", "uid": uid, "resourceVersion": "1"}})),
    };
    (StatusCode::from_u16(code).unwrap(), body.to_string().into())
}

fn config_map() -> Object {
    Object::named(&ObjectRef::new("v1", "ConfigMap", "ns", "a"))
}

#[tokio::test]
async fn a_cluster_is_lost_only_if_other_requests_fail_too() {
    use ClusterError::{Timeout, Transient, Unreachable};

    let (server, mut prober) = (ScriptedServer::start("a").await, ClusterProber::default());
    let client = server.client(&mut prober).await;
    let status = |code| Reply::Status(code, "failed".into());
    let late = || "the API server did not answer within 1s".to_owned();
    for (path, reply, expected) in [
        ("configmaps", Reply::Hang, Timeout(late())),
        ("configmaps", status(504), Timeout("failed".into())),
        ("configmaps", status(500), Transient("failed".into())),
        ("configmaps", status(503), Transient("failed".into())),
        ("configmaps", status(429), Unreachable("failed".into())),
        ("/", Reply::Hang, Unreachable(late())),
        ("/", status(504), Unreachable("failed".into())),
        // Without etcd, a server still tells its version.
        ("/namespaces/", status(500), Unreachable("failed".into())),
    ] {
        server.fail(path, reply);
        assert_eq!(client.write(Write::Apply(config_map())).await, Err(expected), "{path}");
    }
}

#[tokio::test]
async fn a_request_that_hung_in_an_outage_is_not_blamed_when_the_cluster_is_back_by_its_deadline() {
    let (server, mut prober) = (ScriptedServer::start("a").await, ClusterProber::default());
    let client = server.client(&mut prober).await;
    *server.script.lock() = Script { fault: Some(("/", Reply::Hang)), requests: Vec::new() };
    let recover = async {
        while !server.received("kube-system") {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        server.script.lock().fault = None;
    };
    let (written, ()) = tokio::join!(client.write(Write::Apply(config_map())), recover);
    assert!(matches!(written, Err(ClusterError::Unreachable(_))), "{written:?}");
}

#[tokio::test]
async fn a_kind_that_cannot_be_listed_fails_alone_without_a_request_per_read_and_recovers() {
    let initializing = format!("storage is (re)initializing: {CONVERSION_FAILED}");
    for reply in [Reply::Hang, Reply::Status(500, CONVERSION_FAILED.into()), Reply::Status(429, initializing)]
    {
        let (server, mut prober) = (ScriptedServer::start("a").await, ClusterProber::default());
        let (trigger, target) = (Trigger::default(), config_map().reference());
        let client = ClusterClient::new(&server.probe(&mut prober).await, &ReconcileContext::new(&trigger));
        server.fail("configmaps", reply.clone());

        match (reply, client.read_cached(&target).await) {
            (Reply::Hang, Err(ClusterError::Timeout(_))) => {}
            (Reply::Status(..), Err(ClusterError::Transient(message)))
                if message.contains(CONVERSION_FAILED) => {}
            (_, read) => panic!("{read:?}"),
        }
        assert!(!server.received("/configmaps/a"));
        assert_eq!(client.watch(&Query::all("v1", "Secret", "ns")).await, Ok(Vec::new()));

        server.script.lock().fault = None;
        tokio::time::timeout(Duration::from_secs(30), trigger.notified()).await.unwrap();
        assert_eq!(client.read_cached(&target).await, Ok(None));
    }
}

#[tokio::test]
async fn a_listed_group_that_has_never_answered_is_failing_and_not_absent() {
    let (server, mut prober) = (ScriptedServer::start("a").await, ClusterProber::default());
    let client = server.client(&mut prober).await;
    assert!(client.discover().await.unwrap().failing_groups.contains("late"));
    let read = client.read(&Query::all("late/v1", "Thing", "")).await;
    assert!(matches!(read, Err(ClusterError::Transient(_))), "{read:?}");
}

#[tokio::test]
async fn a_client_follows_a_new_address_only_to_the_same_cluster() {
    let (first, moved, other) = (
        ScriptedServer::start("a").await,
        ScriptedServer::start("a").await,
        ScriptedServer::start("b").await,
    );
    let mut prober = ClusterProber::default();
    let under_way = first.client(&mut prober).await;

    moved.probe(&mut prober).await;
    under_way.write(Write::Apply(config_map())).await.unwrap();
    assert!(moved.received("PATCH") && !first.received("PATCH"));

    assert_eq!(other.client(&mut prober).await.uid(), "b");
    let written = under_way.write(Write::Apply(config_map())).await;
    assert!(matches!(written, Err(ClusterError::Unreachable(_))), "{written:?}");
    assert!(under_way.uid() == "a" && !other.received("PATCH"));
}

#[tokio::test]
async fn a_conditional_delete_names_the_version_that_was_read() {
    let (server, mut prober) = (ScriptedServer::start("a").await, ClusterProber::default());
    let (client, mut object) = (server.client(&mut prober).await, config_map());
    object.set(&["metadata", "resourceVersion"], "7");
    server.fail("configmaps", Reply::Status(409, "changed".into()));
    assert_eq!(client.delete_if_unchanged(&object).await, Err(ClusterError::Conflict("changed".into())));
    assert!(server.received(r#""resourceVersion":"7""#));
}

#[tokio::test]
async fn a_watch_that_does_not_fit_is_replaced_by_polling_and_is_not_listed_again_at_once() {
    let (server, mut prober) = (ScriptedServer::start("a").await, ClusterProber::default());
    let (connection, trigger) = (server.probe(&mut prober).await, Trigger::default());
    let (ctx, target) = (ReconcileContext::new(&trigger), config_map().reference());
    let client = ClusterClient::new(&connection, &ctx);
    server.fail("configmaps", Reply::EndlessList);

    assert_eq!(client.read_cached(&target).await, Ok(None));
    assert!(server.received("/configmaps/a") && ctx.needs_retry());
    assert!(connection.budget().excess().unwrap().contains("no room for the watch on ConfigMap *"));
    assert!(connection.budget().used() < MEMORY_LIMIT / 10);

    *server.script.lock() = Script::default();
    let started = tokio::time::Instant::now();
    while connection.budget().excess().is_some() {
        trigger.notified().await;
    }
    assert!(started.elapsed() > Duration::from_secs(2));
    server.script.lock().requests.clear();
    assert_eq!(client.read_cached(&target).await, Ok(None));
    assert!(!server.received("/configmaps/a"), "it is cached again");
}

#[tokio::test]
async fn a_list_or_a_response_that_does_not_fit_fails_like_an_outage_and_on_its_own_cluster_only() {
    let (server, mut probers) = (ScriptedServer::start("a").await, <[ClusterProber; 2]>::default());
    let (full, other) = (server.probe(&mut probers[0]).await, server.probe(&mut probers[1]).await);
    let client = ClusterClient::new(&full, &Arc::default());
    let (all, one) = (Query::all("v1", "ConfigMap", "ns"), Query::from(&config_map().reference()));
    for (reply, query, consumer) in [
        (Reply::EndlessList, &all, "the list of ConfigMap ns/*"),
        (Reply::EndlessBody, &all, "the list of ConfigMap ns/*"),
        (Reply::EndlessBody, &one, "responses"),
    ] {
        server.fail("configmaps", reply);
        let read = client.read(query).await;
        assert!(
            matches!(&read, Err(ClusterError::Unreachable(cause)) if cause.contains(consumer)),
            "{read:?}"
        );
        assert!(full.budget().excess().is_some() && other.budget().excess().is_none());
        assert_eq!(client.read(&Query::all("v1", "Secret", "ns")).await, Ok(Vec::new()));
    }
}
