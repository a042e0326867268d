//! Helm HTTP repositories. Their charts are bundles here, since the engine for those compiles much sooner.

use std::collections::BTreeSet;
use std::time::Duration;

use axum::response::IntoResponse;
use davit_api::{AddonPluginSpec, Interval, PluginSource, PullSecretRef};
use davit_catalog::{
    Catalog, Package, PluginRequest, PluginSourceRef, PluginVersions, PullConfig, Puller, Snapshot,
};
use davit_engine::plugin::{Context, Fetch};
use serde_json::{Value, json};

use crate::server::{BASIC, Server, bundle, digest, secret, status};
use crate::{Directory, Watched, built, options, refusals};

/// A catalog with the engine `manifests`, and its puller.
pub(crate) struct Host {
    pub(crate) puller: Puller,
    pub(crate) watched: Watched,
    _directory: Directory,
}

fn engines() -> Directory {
    Directory::with(&[("manifests.wasm", &built("plugins", "manifests"))])
}

impl Host {
    pub(crate) async fn start() -> Self {
        Self::on(engines()).await
    }

    pub(crate) async fn on(directory: Directory) -> Self {
        let catalog = Catalog::open(vec![directory.path("")], options()).await.unwrap();
        Self { puller: catalog.puller(), watched: Watched(catalog.subscribe()), _directory: directory }
    }

    /// Asks for `versions` of each of these plugins, from its repository.
    pub(crate) async fn want(&mut self, sources: &[(&str, &PullConfig)], versions: &[&str]) {
        let versions: BTreeSet<_> = versions.iter().map(|version| version.to_string()).collect();
        let wanted = sources.iter().map(|(plugin, _)| (plugin.to_string(), versions.clone())).collect();
        self.set(sources, &wanted).await;
    }

    async fn set(&mut self, sources: &[(&str, &PullConfig)], wanted: &PluginVersions) {
        let sources = sources.iter().map(|&(plugin, config)| {
            (
                PluginSourceRef::new(plugin, "", &config.source.repository, &config.source.chart),
                Ok(config.clone()),
            )
        });
        self.puller.set_sources(sources.collect(), wanted).await;
    }

    /// Waits until the state of a fetch, in its debug form, has `words` in it.
    pub(crate) async fn until_fetch(&mut self, plugin: &str, version: &str, words: &str) -> Fetch {
        let holds = |snapshot: &Snapshot| format!("{:?}", snapshot.fetch(plugin, version)).contains(words);
        self.watched.until(holds).await.fetch(plugin, version).unwrap()
    }

    /// Waits until the release that offers `version` renders `expected`.
    pub(crate) async fn until_note(&mut self, plugin: &str, version: &str, expected: &str) {
        let mut snapshot = self.watched.now();
        while note(&snapshot, plugin, version).await.as_deref() != Some(expected) {
            snapshot = self.watched.until(|next| *next != *snapshot).await;
        }
    }
}

async fn note(snapshot: &Snapshot, plugin: &str, version: &str) -> Option<String> {
    let release = snapshot.releases(plugin).into_iter().find(|release| release.offers(version))?;
    let context = Context { version: version.into(), ..Context::default() };
    Some(release.render(&context).await.unwrap().objects[0].name().into())
}

pub(crate) fn config(repository: &str) -> PullConfig {
    let interval = Interval(Duration::from_secs(1));
    PullConfig {
        source: PluginSource { repository: repository.into(), interval, ..PluginSource::default() },
        ..PullConfig::default()
    }
}

fn rarely_polled(mut config: PullConfig) -> PullConfig {
    config.source.interval = Interval(Duration::from_secs(3600));
    config
}

fn index(entries: Value) -> String {
    davit_yaml::to_string(&json!({"apiVersion": "v1", "entries": entries})).unwrap()
}

/// Makes these the repository's content. Each is a chart's name, its version and its note.
fn publish(server: &Server, charts: &[(&str, &str, &str)]) {
    let mut entries = std::collections::BTreeMap::<_, Vec<_>>::new();
    for (name, version, note) in charts {
        let (file, content) = (format!("{name}-{version}.tgz"), bundle(name, version, note));
        let digest = digest(&content).replace("sha256:", "");
        entries.entry(name).or_default().push(json!({"version": version, "urls": [file], "digest": digest}));
        server.put(&format!("/{file}"), content);
    }
    server.put("/index.yaml", index(json!(entries)));
}

/// Fetches web 1.0.0, whose entry in the index at `/stable` has these further fields.
async fn pull(
    server: &Server,
    mut entry: Value,
    change: impl FnOnce(&mut PullConfig),
) -> Result<String, String> {
    entry["version"] = "1.0.0".into();
    server.put("/stable/index.yaml", index(json!({"web": [entry]})));
    let mut config = config(&server.url("/stable"));
    config.source.chart = "web".into();
    change(&mut config);
    let pulled = Package::pull(config, "1.0.0").await;
    pulled.map(|package| String::from_utf8(package.bytes).unwrap()).map_err(|error| error.to_string())
}

#[tokio::test]
async fn an_index_is_read_once_for_all_its_users_and_only_what_is_named_is_fetched_and_kept() {
    let (server, mut host) = (Server::start().await, Host::start().await);
    let mut charts =
        vec![("web", "1.0.0", "a"), ("web", "2.0.0", "b"), ("db", "1.0.0", "c"), ("db", "2.0.0", "d")];
    publish(&server, &charts);
    let (web, mut db) = (rarely_polled(config(&server.url(""))), rarely_polled(config(&server.url("/"))));
    db.source.chart = "db".into();
    let sources = [("web", &web), ("our-db", &db)];
    host.set(&sources, &[("web".into(), ["1.0.0".into()].into())].into()).await;
    host.until_note("web", "1.0.0", "a").await;
    host.want(&sources, &["1.0.0"]).await;
    host.until_note("our-db", "1.0.0", "c").await;
    assert_eq!((server.count("index.yaml"), server.count(".tgz")), (1, 2));

    host.want(&sources, &["2.0.0"]).await;
    host.until_note("web", "2.0.0", "b").await;
    host.watched.until(|snapshot| snapshot.releases("web").len() == 1).await;
    assert_eq!(server.count("index.yaml"), 1);

    // A version that was published a moment ago does not wait for the next poll.
    charts.push(("web", "3.0.0", "e"));
    publish(&server, &charts);
    host.want(&sources[..1], &["3.0.0"]).await;
    host.until_note("web", "3.0.0", "e").await;
    assert_eq!(server.count("index.yaml"), 2);
}

#[tokio::test]
async fn a_fetched_version_follows_a_republication_and_outlasts_everything_else() {
    let (server, mut host) = (Server::start().await, Host::start().await);
    publish(&server, &[("web", "1.0.0", "first")]);
    host.want(&[("web", &config(&server.url("")))], &["1.0.0"]).await;
    server.until_count("304 GET /index.yaml", 1).await;
    assert_eq!((server.count("200 GET /index.yaml"), server.count(".tgz")), (1, 1));
    publish(&server, &[("web", "1.0.0", "second")]);
    host.until_note("web", "1.0.0", "second").await;

    let stays = async |host: &mut Host, cause: &str| {
        let snapshot = host.watched.until(|snapshot| refusals(snapshot, "web").contains(cause)).await;
        assert_eq!(snapshot.fetch("web", "1.0.0"), Some(Fetch::Done), "{cause}");
        assert_eq!(note(&snapshot, "web", "1.0.0").await.as_deref(), Some("second"), "{cause}");
    };
    publish(&server, &[("web", "2.0.0", "other")]);
    stays(&mut host, "no such version, but has 2.0.0; what was last pulled stays").await;
    server.put("/index.yaml", "<html>Maintenance</html>");
    stays(&mut host, "not a Helm repository's").await;
    server.intercept(|_| Some(status(502, &[])));
    stays(&mut host, "HTTP status 502").await;
    host.want(&[("web", &config(&server.url("/moved")))], &["1.0.0"]).await;
    server.until_count("/moved/index.yaml", 3).await;
    stays(&mut host, "HTTP status 502").await;
}

#[tokio::test]
async fn a_version_is_not_done_until_every_repository_has_answered() {
    let (full, down, mut host) = (Server::start().await, Server::start().await, Host::start().await);
    publish(&full, &[("web", "1.0.0", "first")]);
    down.intercept(|_| Some(status(500, &[])));
    host.want(&[("web", &config(&full.url(""))), ("web", &config(&down.url("")))], &["1.0.0"]).await;
    host.until_note("web", "1.0.0", "first").await;
    host.until_fetch("web", "1.0.0", "HTTP status 500").await;
    publish(&down, &[]);
    down.intercept(|_| None);
    host.until_fetch("web", "1.0.0", "Done").await;
    assert_eq!(refusals(&host.watched.now(), "web"), "");
}

#[tokio::test]
async fn a_replaced_repository_gives_way_once_another_has_the_version_though_a_third_lacks_it() {
    let mut servers = [Server::start().await, Server::start().await, Server::start().await];
    servers.sort_by_key(|server| server.url("/"));
    let ([old, new, empty], mut host) = (&servers, Host::start().await);
    publish(old, &[("web", "1.0.0", "faulty")]);
    publish(new, &[]);
    publish(empty, &[]);
    let [from_old, from_new, from_empty] = servers.each_ref().map(|server| config(&server.url("")));
    host.want(&[("web", &from_old), ("web", &from_empty)], &["1.0.0"]).await;
    host.until_fetch("web", "1.0.0", "Done").await;
    host.want(&[("web", &from_new), ("web", &from_empty)], &["1.0.0"]).await;
    new.until_count("index.yaml", 3).await;
    assert_eq!(note(&host.watched.now(), "web", "1.0.0").await.as_deref(), Some("faulty"));
    publish(new, &[("web", "1.0.0", "corrected")]);
    host.until_note("web", "1.0.0", "corrected").await;
}

#[tokio::test]
async fn repositories_that_differ_only_in_their_query_are_loaded_apart() {
    let (server, mut host) = (Server::start().await, Host::start().await);
    server.put("/index.yaml", index(json!({"web": [{"version": "1.0.0", "urls": ["web.tgz"]}]})));
    server.intercept(|request| {
        let note = request.uri.query().filter(|_| request.uri.path() == "/web.tgz")?;
        Some(bundle("web", "1.0.0", note).into_response())
    });
    host.want(&[("web", &config(&server.url("/?b"))), ("web", &config(&server.url("/?a")))], &["1.0.0"])
        .await;
    host.until_fetch("web", "1.0.0", "Done").await;
    assert_eq!(note(&host.watched.now(), "web", "1.0.0").await.as_deref(), Some("a"));
}

#[tokio::test]
async fn credentials_go_to_the_repository_and_to_no_other_host() {
    let (server, other) = (Server::start().await, Server::start().await);
    server.put("/stable/web.tgz", "own");
    other.put("/web.tgz", "other");
    let elsewhere = other.url("/web.tgz?signature=hidden");
    server.intercept(move |request| match request.uri.path() {
        _ if request.header("authorization") != BASIC => Some(status(401, &[])),
        "/stable/near.tgz" => Some(status(301, &[("location", "web.tgz")])),
        "/stable/far.tgz" => Some(status(302, &[("location", &elsewhere)])),
        "/stable/loop.tgz" => Some(status(302, &[("location", "loop.tgz")])),
        _ => None,
    });
    let signed_in =
        async |url: &str| pull(&server, json!({"urls": [url]}), |it| it.pull_secret = Some(secret())).await;
    for (url, expected) in [
        ("web.tgz", "own"),
        (&server.url("/stable/web.tgz"), "own"),
        ("near.tgz", "own"),
        ("far.tgz", "other"),
        (&other.url("/web.tgz"), "other"),
    ] {
        assert_eq!(signed_in(url).await.as_deref(), Ok(expected), "{url}");
    }
    assert!(signed_in("loop.tgz").await.unwrap_err().contains("redirects more than"));
    assert!(signed_in("file:///web.tgz").await.unwrap_err().contains("scheme file"));
    other.intercept(|_| Some(status(403, &[])));
    let refusal = signed_in("far.tgz").await.unwrap_err();
    assert!(
        refusal.contains("sent only to the repository's own") && !refusal.contains("hidden"),
        "{refusal}"
    );
    assert!(other.requests().iter().all(|request| request.header("authorization").is_empty()));
    assert!(pull(&server, json!({}), |_| {}).await.unwrap_err().contains("asked without credentials"));
}

#[tokio::test]
async fn a_chart_must_have_the_digest_in_the_index_and_fit_the_limit_wherever_it_is() {
    let (server, registry) = (Server::start().await, Server::start().await);
    server.put("/stable/web.tgz", "content");
    crate::registries::store(&registry, "1.0.0", b"content");
    let settings = |config: &mut PullConfig| {
        (config.source.plain_http, config.source.max_size_mib, config.pull_secret) =
            (true, 1, Some(secret()));
    };
    for url in ["web.tgz".into(), format!("oci://{}/team/web:1.0.0", registry.host)] {
        let with = async |content: &[u8]| {
            pull(&server, json!({"urls": [url], "digest": digest(content)}), settings).await
        };
        assert_eq!(with(b"content").await.as_deref(), Ok("content"));
        assert!(with(b"other").await.unwrap_err().contains("but the index gives"));
    }
    assert!(registry.requests().iter().all(|request| request.header("authorization").is_empty()));
    server.put("/stable/web.tgz", vec![0; (1 << 20) + 1]);
    assert!(
        pull(&server, json!({"urls": ["web.tgz"]}), settings).await.unwrap_err().contains("raise maxSizeMiB")
    );
    assert!(pull(&server, json!({"urls": []}), settings).await.unwrap_err().contains("no URL"));
}

#[tokio::test]
async fn without_an_etag_the_index_is_asked_for_by_its_time() {
    const MODIFIED: &str = "Wed, 01 Jan 2020 00:00:00 GMT";
    let (server, mut host) = (Server::start().await, Host::start().await);
    server.intercept(|request| match request.header("if-modified-since") {
        MODIFIED => Some(status(304, &[])),
        _ => Some(([("last-modified", MODIFIED)], index(json!({}))).into_response()),
    });
    host.want(&[("web", &config(&server.url("")))], &["1.0.0"]).await;
    server.until_count("304 GET", 1).await;
    assert_eq!(server.count("200 GET"), 1);
}

#[tokio::test]
async fn a_single_pull_gives_what_a_host_would_serve_and_the_cause_for_the_rest() {
    let (server, engines) = (Server::start().await, engines());
    publish(&server, &[("web", "1.0.0", "first"), ("web", "2.0.0", "second")]);
    server.put("/web-2.0.0.tgz", "damaged");
    server.intercept(|request| (request.header("authorization") != BASIC).then(|| status(401, &[])));
    let source = PluginSource {
        pull_secret_ref: Some(PullSecretRef { name: "login".into() }),
        ..config(&server.url("")).source
    };
    let plugin = PluginRequest {
        name: "web".into(),
        spec: AddonPluginSpec { sources: vec![source] },
        versions: ["1.0.0", "2.0.0", "3.0.0", "^1", ""].map(String::from).into(),
        secrets: [("login".into(), secret())].into(),
    };
    let mut twice = PluginRequest { name: "twice".into(), ..plugin.clone() };
    twice.spec.sources.extend(plugin.spec.sources.clone());
    let snapshot =
        davit_catalog::pull_once(&[plugin, twice], vec![engines.path("")], &Default::default(), options())
            .await
            .unwrap();
    assert_eq!(note(&snapshot, "web", "1.0.0").await.as_deref(), Some("first"));
    for (version, state, words) in [
        ("1.0.0", "Done", ""),
        ("2.0.0", "Failed", "but the index gives"),
        ("3.0.0", "NotFound", "but has 1.0.0, 2.0.0"),
        ("^1", "NotFound", "range"),
        ("", "NotFound", "no default version"),
    ] {
        let fetch = format!("{:?}", snapshot.fetch("web", version).unwrap());
        assert!(fetch.starts_with(state) && fetch.contains(words), "{version}: {fetch}");
    }
    assert_eq!(snapshot.fetch("manifests", "1.0.0"), None);
    assert!(refusals(&snapshot, "twice").contains("listed twice"), "{}", refusals(&snapshot, "twice"));
}
