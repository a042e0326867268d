//! Finding the signatures in registries that fail, or hold much else.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};

use super::*;

/// Pulls `app:1` through a front end, which sends on to the real registry whatever `answer` does not answer.
async fn pull_through(
    fixture: &Fixture,
    answer: impl Fn(&str) -> Option<Response> + Send + Sync + 'static,
) -> Result<Vec<u8>, String> {
    let (host, answer) = (fixture.registry.host().to_owned(), Arc::new(answer));
    let router = axum::Router::new().fallback(move |uri: Uri| {
        let redirect = Redirect::temporary(&format!("http://{host}{uri}"));
        std::future::ready(answer(&uri.to_string()).unwrap_or_else(|| redirect.into_response()))
    });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut config = fixture.with_keys("app:1", &["ours"]);
    config.source.url = format!("oci://{}/app:1", listener.local_addr().unwrap());
    tokio::select! {
        pulled = pull(config) => pulled,
        ended = axum::serve(listener, router).into_future() => panic!("{ended:?}"),
    }
}

#[tokio::test]
async fn a_registry_that_cannot_be_asked_is_not_taken_to_have_no_signature() {
    let Some(fixture) = Fixture::new().await else { return };
    let artifact = fixture.push("app:1", b"content".into()).await;
    let failing = |part: &'static str, status: u16| {
        move |path: &str| path.contains(part).then(|| StatusCode::from_u16(status).unwrap().into_response())
    };
    for part in ["/referrers/", "/manifests/sha256-", ".sig"] {
        for status in [403, 429, 500] {
            let message = pull_through(&fixture, failing(part, status)).await.unwrap_err();
            assert_says(&message, "not all of its signatures could be read");
        }
    }
    for status in [400, 404, 405] {
        assert_says(
            &pull_through(&fixture, failing("/referrers/", status)).await.unwrap_err(),
            "is not signed",
        );
    }

    fixture.cosign.sign("ours", SignatureFormat::Legacy, &artifact).unwrap();
    assert!(pull_through(&fixture, failing("/referrers/", 500)).await.is_ok());
    assert_says(&pull_through(&fixture, failing("/blobs/", 500)).await.unwrap_err(), "could be read");
}

#[tokio::test]
async fn the_referrers_api_is_read_page_by_page_up_to_a_limit() {
    let Some(fixture) = Fixture::new().await else { return };
    let artifact = fixture.push_signed("app:1", b"content".into(), "ours", SignatureFormat::Bundle).await;
    let signature =
        fixture.manifest(&signatures_of(&artifact, SignatureFormat::Bundle))["manifests"][0].take();
    // The real registry has no referrers API, so the front end has it, with one page for each list.
    let with_pages = |pages: Vec<Vec<Value>>| {
        move |path: &str| {
            if !path.contains("/referrers/") {
                return path.contains("/manifests/sha256-").then(|| "{}".into_response());
            }
            let page = path.split_once("?page=").map_or(0, |(_, page)| page.parse().unwrap());
            let link =
                (page + 1 < pages.len()).then(|| [("link", format!("<?page={}>; rel=\"next\"", page + 1))]);
            Some((link, json!({"manifests": pages[page]}).to_string()).into_response())
        }
    };
    let after_pages = |count| with_pages([vec![vec![]; count], vec![vec![signature.clone()]]].concat());
    assert!(pull_through(&fixture, after_pages(7)).await.is_ok());
    assert_says(&pull_through(&fixture, after_pages(8)).await.unwrap_err(), "more than 8 pages");

    let before_others = |count: usize, kind: &str| {
        let others =
            (0..count).map(|index| json!({"digest": format!("sha256:{index:064}"), "artifactType": kind}));
        with_pages(vec![vec![signature.clone()], others.collect()])
    };
    let bundle = "application/vnd.dev.sigstore.bundle.v0.3+json";
    assert!(pull_through(&fixture, before_others(127, bundle)).await.is_ok());
    assert_says(&pull_through(&fixture, before_others(128, bundle)).await.unwrap_err(), "more than 128");
    assert!(pull_through(&fixture, before_others(200, "application/spdx+json")).await.is_ok());

    let without_digests = with_pages(vec![vec![json!({}); 1000]]);
    assert_says(&pull_through(&fixture, without_digests).await.unwrap_err(), "a manifest that is not valid");
}

#[tokio::test]
async fn every_layer_of_a_referrer_is_checked_and_only_signatures_count_toward_the_limit() {
    let Some(fixture) = Fixture::new().await else { return };
    let artifact = fixture.push_signed("app:1", b"content".into(), "ours", SignatureFormat::Bundle).await;
    let index = fixture.manifest(&signatures_of(&artifact, SignatureFormat::Bundle));
    let referrer = artifact.replace(digest(&artifact), index["manifests"][0]["digest"].as_str().unwrap());
    let good = fixture.manifest(&referrer)["layers"][0].take();
    let mut bad = good.clone();
    bad["size"] = json!(1 << 20);

    // As in cosign's own index, the entries do not say what they are.
    let with_referrers = |manifests: Vec<Value>| {
        let manifests: Vec<_> = manifests.iter().map(Value::to_string).collect();
        let digests: Vec<_> = manifests.iter().map(|it| crate::server::digest(it.as_bytes())).collect();
        let entries: Vec<_> = digests.iter().map(|digest| json!({"digest": digest})).collect();
        let mut files: BTreeMap<_, _> = digests.into_iter().zip(manifests).collect();
        files.insert(digest(&artifact).replace(':', "-"), json!({"manifests": entries}).to_string());
        move |path: &str| Some(files.get(path.strip_prefix("/v2/app/manifests/")?)?.clone().into_response())
    };
    let attestations = (0..100).map(|index| {
        json!({"annotations": {"dev.sigstore.bundle.predicateType": index.to_string()}, "layers": [bad]})
    });
    let signed_first = [json!({"layers": [good]})].into_iter().chain(attestations).collect();
    assert!(pull_through(&fixture, with_referrers(signed_first)).await.is_ok());

    let before_bad = |count| {
        with_referrers(vec![json!({"layers": [bad, good, bad]}), json!({"layers": vec![&bad; count]})])
    };
    assert!(pull_through(&fixture, before_bad(30)).await.is_ok());
    assert_says(&pull_through(&fixture, before_bad(31)).await.unwrap_err(), "more than 32");
}

#[tokio::test]
async fn an_attestation_or_a_broken_signature_neither_counts_nor_hides_a_good_one() {
    let Some(fixture) = Fixture::new().await else { return };
    let artifact = fixture.push("app:1", b"content".into()).await;
    let refusal = async || pull(fixture.with_keys("app:1", &["ours"])).await.unwrap_err();
    fixture.cosign.attest("ours", SignatureFormat::Bundle, &artifact).unwrap();
    assert_says(&refusal().await, "an attestation of the type https://example.com/tests");

    // cosign 2 keeps attestations under a tag of their own, which is not read.
    let other = fixture.push("other:1", b"other content".into()).await;
    fixture.cosign.attest("ours", SignatureFormat::Legacy, &other).unwrap();
    assert_says(&pull(fixture.with_keys("other:1", &["ours"])).await.unwrap_err(), "is not signed");

    // The same attestation without the annotation that gives it away.
    let index = fixture.manifest(&signatures_of(&artifact, SignatureFormat::Bundle));
    let by_digest = |node: &Value| artifact.replace(digest(&artifact), node["digest"].as_str().unwrap());
    let layer = by_digest(&fixture.manifest(&by_digest(&index["manifests"][0]))["layers"][0]);
    let attestation = String::from_utf8(fixture.oras(&["blob", "fetch", "--output=-", &layer])).unwrap();
    let padded = |size: usize| attestation.clone() + &" ".repeat(size - attestation.len());
    fixture.cosign.attach_bundle(&padded(256 << 10), &artifact).unwrap();
    assert!(!refusal().await.contains("cannot be read"));
    fixture.cosign.attach_bundle(&padded((256 << 10) + 1), &artifact).unwrap();
    assert_says(&refusal().await, "larger than 256 KiB");

    fixture.cosign.sign("ours", SignatureFormat::Bundle, &artifact).unwrap();
    fixture.cosign.attach_bundle("rubbish", &artifact).unwrap();
    assert!(pull(fixture.with_keys("app:1", &["ours"])).await.is_ok());
}

#[tokio::test]
async fn what_is_pulled_is_what_was_verified_although_the_tag_moves_in_between() {
    let Some(fixture) = Fixture::new().await else { return };
    let signed = fixture.push_signed("app:signed", b"signed".into(), "ours", SignatureFormat::Bundle).await;
    let unsigned = fixture.push("app:unsigned", b"unsigned".into()).await;
    let moving = |from: &str, to: &str| {
        let targets = [from, to].map(|artifact| format!("/v2/app/manifests/{}", digest(artifact)));
        let has_moved = AtomicBool::new(false);
        move |path: &str| {
            let target = || &targets[usize::from(has_moved.swap(true, Ordering::SeqCst))];
            path.ends_with("/manifests/1").then(|| Redirect::temporary(target()).into_response())
        }
    };
    assert_eq!(pull_through(&fixture, moving(&signed, &unsigned)).await, Ok(b"signed".into()));
    assert_says(&pull_through(&fixture, moving(&unsigned, &signed)).await.unwrap_err(), "is not signed");
}
