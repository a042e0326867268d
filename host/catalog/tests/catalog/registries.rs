//! The ways in which registries ask for credentials, and how often they are asked.

use std::collections::BTreeMap;

use axum::response::IntoResponse;
use davit_api::PluginSource;
use davit_catalog::registry::{Access, Credentials, Registry};
use davit_catalog::{Package, PluginSourceRef, PullConfig, SecretData};
use davit_engine::plugin::Fetch;
use serde_json::{Value, json};

use crate::repositories::{Host, config};
use crate::server::{BASIC, Server, bundle, digest, secret, status};
use crate::{Directory, built, minimal, refusals, releases};

/// Stores `content` as `team/web:TAG`.
pub(crate) fn store(server: &Server, tag: &str, content: &[u8]) {
    let layer = json!({"mediaType": "any/thing", "digest": digest(content), "size": content.len()});
    server.put(&format!("/v2/team/web/blobs/{}", digest(content)), content);
    let manifest = json!({"schemaVersion": 2, "config": layer, "layers": [layer]});
    server.put(&format!("/v2/team/web/manifests/{tag}"), manifest.to_string());
}

async fn registry() -> Server {
    let server = Server::start().await;
    server.put("/v2/", "{}");
    store(&server, "1", b"content");
    server
}

fn by_url(server: &Server, reference: &str) -> PullConfig {
    let url = format!("oci://{}/team/web{reference}", server.host);
    PullConfig {
        source: PluginSource { url, plain_http: true, ..config("").source },
        ..PullConfig::default()
    }
}

async fn pull(server: &Server, pull_secret: Option<SecretData>) -> Result<String, String> {
    let pulled = Package::pull(PullConfig { pull_secret, ..by_url(server, ":1") }, "").await;
    pulled.map(|package| String::from_utf8(package.bytes).unwrap()).map_err(|error| error.to_string())
}

fn docker_config(auths: Value) -> Option<SecretData> {
    Some(SecretData([(".dockerconfigjson".into(), json!({"auths": auths}).to_string().into())].into()))
}

/// Makes everything but `/v2/` ask for a token, which `/token` gives for the password or the refresh token.
fn require_token(server: &Server, is_anonymous_allowed: bool) {
    let challenge = format!(r#"Basic realm="x", Bearer realm="{}",service="a,b""#, server.url("/token"));
    server.intercept(move |request| {
        let form =
            format!("{}&{}", request.uri.query().unwrap_or_default(), String::from_utf8_lossy(&request.body));
        let has = |field: &str| form.split('&').any(|it| it.starts_with(field));
        let is_known = is_anonymous_allowed
            || request.header("authorization") == BASIC
            || (request.method == "POST"
                && has("grant_type=refresh_token")
                && has("refresh_token=re%2Bfresh"));
        match request.uri.path() {
            "/v2/" => None,
            "/token" if is_known && has("service=a%2Cb") && has("scope=repository%3Ateam%2Fweb%3Apull") => {
                Some(r#"{"access_token": "granted"}"#.into_response())
            }
            _ if request.header("authorization") != "Bearer granted" => {
                Some(status(401, &[("www-authenticate", &challenge)]))
            }
            _ if request.method == "POST" => Some(status(202, &[("location", "/upload?state=1")])),
            _ if request.method == "PUT" => Some(status(201, &[])),
            _ => None,
        }
    });
}

#[tokio::test]
async fn credentials_are_sent_though_v2_gives_no_challenge() {
    let server = registry().await;
    for (code, headers) in [(401, &[("www-authenticate", r#"Basic realm="x""#)][..]), (401, &[]), (404, &[])]
    {
        server.intercept(move |request| {
            (request.uri != "/v2/" && request.header("authorization") != BASIC).then(|| status(code, headers))
        });
        assert_eq!(pull(&server, Some(secret())).await.as_deref(), Ok("content"), "{code} {headers:?}");
        assert!(pull(&server, None).await.is_err());
    }
    require_token(&server, true);
    assert_eq!(pull(&server, None).await.as_deref(), Ok("content"));
}

#[tokio::test]
async fn every_kind_of_docker_entry_gets_a_token_and_matching_entries_are_tried_in_turn() {
    let server = registry().await;
    require_token(&server, false);
    let (host, team) = (server.host.as_str(), &format!("{}/team", server.host));
    let password = |password| json!({"username": "user", "password": password});
    for auths in [
        json!({host: password("sesame")}),
        json!({host: {"username": "<token>", "identitytoken": "re+fresh"}}),
        json!({host: {"registrytoken": "granted"}}),
        json!({host: password("wrong"), team: password("sesame")}),
        json!({host: password("sesame"), team: password("wrong")}),
    ] {
        assert_eq!(pull(&server, docker_config(auths.clone())).await.as_deref(), Ok("content"), "{auths}");
    }
    let refusal = pull(&server, docker_config(json!({host: password("wrong")}))).await.unwrap_err();
    assert!(refusal.contains("refuses access"), "{refusal}");
    let refusal =
        pull(&server, docker_config(json!({format!("{host}/other"): password("sesame")}))).await.unwrap_err();
    assert!(refusal.contains("no credentials for"), "{refusal}");

    let credentials = vec![Credentials::IdentityToken("re+fresh".into())];
    let access = Access { credentials, plain_http: true, ..Access::default() };
    let address = by_url(&server, ":1.0.0+up2").source.url.parse().unwrap();
    Registry::push(address, access, "web", Package { bytes: b"content".into() }).await.unwrap();
    assert_eq!(server.count("201 PUT /upload?state=1&digest=sha256"), 2);
    assert_eq!(server.count("201 PUT /v2/team/web/manifests/1.0.0_up2"), 1);
}

#[tokio::test]
async fn a_host_that_the_registry_redirects_to_gets_no_credentials_even_if_it_asks() {
    let (server, storage) = (registry().await, registry().await);
    let elsewhere = storage.url("");
    server.intercept(move |request| {
        let location = format!("{elsewhere}{}", request.uri);
        request.uri.path().contains("/blobs/").then(|| status(307, &[("location", &location)]))
    });
    assert_eq!(pull(&server, Some(secret())).await.as_deref(), Ok("content"));
    require_token(&storage, false);
    assert!(pull(&server, Some(secret())).await.is_err());
    assert_eq!((storage.count("/blobs/"), storage.count("/token")), (2, 0));
    assert!(storage.requests().iter().all(|request| request.header("authorization").is_empty()));
}

#[tokio::test]
async fn a_manifest_must_have_the_digest_that_names_it() {
    let (server, pin) = (registry().await, digest(b"another manifest"));
    store(&server, &pin, b"content");
    let refusal = Package::pull(by_url(&server, &format!("@{pin}")), "").await.err().unwrap().to_string();
    assert!(refusal.contains("sends content with the digest"), "{refusal}");
}

#[tokio::test]
async fn an_oci_path_offers_its_tags_as_versions_and_polls_them_with_head() {
    let (server, mut host) = (registry().await, Host::start().await);
    store(&server, "1.0.0_up2", &bundle("web", "1.0.0+up2", "first"));
    store(&server, "3.0.0", &bundle("web", "2.0.0", "wrong"));
    let mut source = config(&format!("oci://{}/team/", server.host));
    source.source.plain_http = true;
    host.want(&[("web", &source)], &["1.0.0+up2", "2.0.0", "3.0.0"]).await;
    host.until_note("web", "1.0.0+up2", "first").await;
    host.until_fetch("web", "2.0.0", "NotFound").await;
    host.until_fetch("web", "3.0.0", "does not have the version 3.0.0").await;
    server.until_count("200 HEAD /v2/team/web/manifests/1.0.0_up2", 2).await;
    assert_eq!(server.count("GET /v2/team/web/manifests/1.0.0_up2"), 1);

    store(&server, "1.0.0_up2", &bundle("web", "1.0.0+up2", "second"));
    host.until_note("web", "1.0.0+up2", "second").await;
}

#[tokio::test]
async fn a_404_that_is_not_a_registrys_does_not_say_that_a_version_is_missing() {
    let (server, mut host) = (registry().await, Host::start().await);
    server.intercept(|_| Some(status(404, &[])));
    let mut source = config(&format!("oci://{}/team", server.host));
    source.source.plain_http = true;
    host.want(&[("web", &source)], &["1.0.0"]).await;
    let fetch = host.until_fetch("web", "1.0.0", "HTTP status 404").await;
    assert!(matches!(fetch, Fetch::Failed(_)), "{fetch:?}");
}

#[tokio::test]
async fn a_manifest_that_is_refused_is_polled_with_head() {
    let (server, mut host) = (registry().await, Host::start().await);
    server.put("/v2/team/web/manifests/1.0.0", json!({"schemaVersion": 2, "manifests": []}).to_string());
    store(&server, "v2.0.0", &vec![0; (1 << 20) + 1]);
    let mut source = config(&format!("oci://{}/team", server.host));
    (source.source.plain_http, source.source.max_size_mib) = (true, 1);
    host.want(&[("web", &source)], &["1.0.0", "2.0.0"]).await;
    for (version, tag, cause) in [("1.0.0", "1.0.0", "not one plugin"), ("2.0.0", "v2.0.0", "maxSizeMiB")] {
        server.until_count(&format!("/manifests/{tag}"), 3).await;
        assert_eq!(server.count(&format!("GET /v2/team/web/manifests/{tag}")), 1);
        host.until_fetch("web", version, cause).await;
    }
    store(&server, "1.0.0", &bundle("web", "1.0.0", "mended"));
    host.until_note("web", "1.0.0", "mended").await;
}

#[tokio::test]
async fn a_plugin_is_said_to_be_on_its_way_while_its_url_has_not_loaded() {
    let (server, mut host) = (registry().await, Host::start().await);
    let source = by_url(&server, ":late");
    let sources = BTreeMap::from([(PluginSourceRef::new("web", &source.source.url, "", ""), Ok(source))]);
    host.puller.set_sources(sources, &BTreeMap::new()).await;
    assert!(matches!(host.watched.now().fetch("web", "1.0.0"), Some(Fetch::Loading | Fetch::Failed(_))));
    // It is loading only until the first pull has failed.
    host.watched.until(|snapshot| matches!(snapshot.fetch("web", "1.0.0"), Some(Fetch::Failed(_)))).await;
    store(&server, "late", &bundle("web", "1.0.0", "first"));
    host.until_note("web", "1.0.0", "first").await;
    assert_eq!(host.watched.now().fetch("web", "1.0.0"), None);
}

#[tokio::test]
async fn a_fetched_version_waits_for_every_release_of_its_engine() {
    let (server, mut host) = (registry().await, Host::start().await);
    let mut engine = built("plugins", "manifests");
    // A custom section with a one-letter name.
    engine.extend([0, 2, 1, b'x']);
    store(&server, "engine", &engine);
    store(&server, "1.0.0", &bundle("web", "1.0.0", "first"));
    let (engine, mut chart) = (by_url(&server, ":engine"), config(&format!("oci://{}/team", server.host)));
    chart.source.plain_http = true;
    let sources = BTreeMap::from([
        (PluginSourceRef::new("manifests", &engine.source.url, "", ""), Ok(engine)),
        (PluginSourceRef::new("web", "", &chart.source.repository, ""), Ok(chart)),
    ]);
    host.puller.set_sources(sources.clone(), &BTreeMap::new()).await;
    server.until_count("HEAD /v2/team/web/manifests/engine", 1).await;
    host.puller.set_sources(sources, &[("web".into(), ["1.0.0".into()].into())].into()).await;
    let first = host.watched.until(|snapshot| !snapshot.releases("web").is_empty()).await;
    assert_eq!(releases(&first, "manifests").len(), 2);
}

#[tokio::test]
async fn retry_after_holds_back_every_request_to_that_registry() {
    let (server, mut host) = (registry().await, Host::start().await);
    server.intercept(|_| Some(status(429, &[("retry-after", "600")])));
    let mut source = config(&format!("oci://{}/team", server.host));
    source.source.plain_http = true;
    host.want(&[("web", &source)], &["1.0.0"]).await;
    host.until_fetch("web", "1.0.0", "Retry-After").await;
    host.want(&[("web", &source)], &["1.0.0", "2.0.0"]).await;
    let fetch = host.until_fetch("web", "2.0.0", "Retry-After").await;
    assert!(matches!(fetch, Fetch::Failed(_)));
    assert_eq!(server.requests().len(), 1);
}

#[tokio::test]
async fn of_two_releases_with_one_version_the_one_that_loses_is_reported() {
    let (server, mut other) = (registry().await, minimal("1.0.0"));
    // A custom section with a one-letter name.
    other.extend([0, 2, 1, b'x']);
    store(&server, "other", &other);
    store(&server, "same", &minimal("1.0.0"));
    for (tag, expected) in [("same", 1), ("other", 2)] {
        let directory = Directory::with(&[("minimal.wasm", &minimal("1.0.0"))]);
        let (mut host, source) = (Host::on(directory).await, by_url(&server, &format!(":{tag}")));
        let url = source.source.url.clone();
        let sources = BTreeMap::from([(PluginSourceRef::new("minimal", &url, "", ""), Ok(source))]);
        host.puller.set_sources(sources, &BTreeMap::new()).await;
        let snapshot = host.watched.until(|snapshot| releases(snapshot, "minimal").len() == expected).await;
        let report = refusals(&snapshot, "minimal");
        assert_eq!(report.starts_with(&format!("{url} is also release 1.0.0")), expected == 2, "{report}");
    }
}
