//! A stricter `verify` or policy reaches all code that is loaded, whatever else is broken at the time.

use davit_catalog::UnusableSource;

use super::*;
use crate::built;

const FORMAT: SignatureFormat = SignatureFormat::Bundle;
const POLICY: &[u8] = b"requireVerification: true\n";
const BUNDLE: [(&str, &[u8]); 2] = [
    ("minimal/plugin.yaml", b"{name: minimal, engine: manifests, defaultVersion: v1}"),
    ("minimal/v1/a.yaml", b"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"),
];

impl Host {
    async fn serving(config: &PullConfig, signer: &str) -> Self {
        let mut host = Self::start(&[], options()).await;
        host.set(&[(PLUGIN, config)]).await;
        host.serves("1.1.0", signer).await;
        host
    }

    /// The releases that are served once a refusal has `words` in it.
    async fn releases_at(&mut self, words: &str) -> Vec<String> {
        releases(&*self.refuses(words).await, PLUGIN)
    }
}

#[tokio::test]
async fn verify_applies_to_a_source_that_cannot_be_pulled() {
    let Some(fixture) = Fixture::new().await else { return };
    fixture.push_signed("app:1", minimal("1.1.0"), "ours", FORMAT).await;
    let with = |key| fixture.with_keys("app:1", &[key]);
    for (before, signer, after, is_kept) in [
        (fixture.unverified("app:1"), "", with("ours"), false),
        (with("ours"), "key", with("theirs"), false),
        (with("ours"), "key", with("ours"), true),
    ] {
        let mut host = Host::serving(&before, signer).await;
        let source = PluginSourceRef::new(PLUGIN, &after.source.url, "", "");
        let unusable = UnusableSource { cause: "no pull Secret".into(), known: Box::new(after) };
        host.puller.set_sources([(source, Err(unusable))].into(), &host.versions).await;
        assert_eq!(host.releases_at("no pull Secret").await.len(), usize::from(is_kept));
    }
}

#[tokio::test]
async fn an_emptied_secret_or_another_verify_that_is_unusable_accepts_nobody() {
    let Some(fixture) = Fixture::new().await else { return };
    fixture.push_signed("app:1", minimal("1.1.0"), "ours", FORMAT).await;
    let ours = fixture.with_keys("app:1", &["ours"]);
    let with_verify = |verify| {
        let mut config = fixture.unverified("app:1");
        config.source.verify = serde_json::from_value(verify).unwrap();
        config
    };
    for config in [
        fixture.with_keys("app:1", &[]),
        with_verify(json!({"publicKeysSecretRef": {"name": "absent"}})),
        with_verify(json!({"identities": [{"issuer": "(", "subject": ".*"}]})),
    ] {
        let mut host = Host::serving(&ours, "key").await;
        host.set(&[(PLUGIN, &config)]).await;
        assert!(host.releases_at("it cannot be pulled").await.is_empty());
        host.set(&[(PLUGIN, &PullConfig { public_keys: None, ..ours.clone() })]).await;
        assert!(host.releases_at("there is no Secret cosign").await.is_empty());
        host.set(&[(PLUGIN, &ours)]).await;
        host.serves("1.1.0", "key").await;
    }
}

#[tokio::test]
async fn a_replaced_source_is_judged_by_the_verify_of_its_replacement() {
    let Some(fixture) = Fixture::new().await else { return };
    let artifact = fixture.push("app:1", minimal("1.1.0")).await;
    let mut host = Host::serving(&fixture.unverified("app:1"), "").await;
    host.set(&[(PLUGIN, &fixture.with_keys(&format!("app@{}", digest(&artifact)), &["ours"]))]).await;
    assert!(host.releases_at("is not signed").await.is_empty());
    fixture.cosign.sign("ours", FORMAT, &artifact).unwrap();
    host.serves("1.1.0", "key").await;

    fixture.push_signed("app:2", minimal("1.2.0"), "theirs", FORMAT).await;
    let without_secret = PullConfig { public_keys: None, ..fixture.with_keys("app:2", &[]) };
    for (config, cause, is_kept) in [
        (&without_secret, "there is no Secret", true),
        (&fixture.with_keys("app:2", &["ours"]), "another key", true),
        (&fixture.with_keys("app:3", &["theirs"]), "manifest unknown", false),
        (&without_secret, "there is no Secret", false),
    ] {
        host.set(&[(PLUGIN, config)]).await;
        let is_reported = |snapshot: &Snapshot| {
            let refused = snapshot.statuses().remove(PLUGIN).unwrap_or_default().refused;
            refused.iter().any(|it| it.source == config.source.url && it.message.contains(cause))
        };
        let snapshot = host.catalog.until(is_reported).await;
        assert_eq!(snapshot.releases(PLUGIN).len(), usize::from(is_kept), "{cause}");
    }
}

#[tokio::test]
async fn a_key_is_rotated_although_the_tag_has_moved_to_unsigned_content_or_is_gone() {
    let Some(fixture) = Fixture::new().await else { return };
    let artifact = fixture.push_signed("app:1", minimal("1.1.0"), "ours", FORMAT).await;
    fixture.cosign.sign("theirs", FORMAT, &artifact).unwrap();
    let mut host = Host::serving(&fixture.with_keys("app:1", &["ours"]), "key ours.pub").await;
    let release = host.catalog.now().releases(PLUGIN).remove(0);
    let rotate = async |host: &mut Host, key: &str| {
        host.set(&[(PLUGIN, &fixture.with_keys("app:1", &[key]))]).await;
        let has_answered = |snapshot: &Snapshot| {
            snapshot.statuses()[PLUGIN].releases.iter().all(|it| it.signer.contains(key))
        };
        let snapshot = host.catalog.until(has_answered).await;
        assert!(snapshot.releases(PLUGIN).first().is_some_and(|it| std::sync::Arc::ptr_eq(it, &release)));
    };

    fixture.push("app:1", minimal("1.2.0")).await;
    host.refuses("is not signed").await;
    rotate(&mut host, "theirs").await;
    let tag = fixture.registry.folder().join("docker/registry/v2/repositories/app/_manifests/tags/1");
    std::fs::remove_dir_all(tag).unwrap();
    host.refuses("manifest unknown").await;
    rotate(&mut host, "ours").await;
}

#[tokio::test]
async fn nothing_pulled_is_compiled_while_the_policy_has_never_been_readable() {
    let Some(fixture) = Fixture::new().await else { return };
    fixture.push("app:1", minimal("1.1.0")).await;
    let cache = tempfile::tempdir().unwrap();
    let options = Options { cache_dir: Some(cache.path().join("compiled")), observer: None };
    let mut host = Host::start(&[("policy.yaml", &[POLICY, b"typo: 1\n"].concat())], options).await;
    host.set(&[(PLUGIN, &fixture.unverified("app:1"))]).await;
    assert!(host.releases_at("policy.yaml is corrected or removed").await.is_empty());
    assert_eq!(std::fs::read_dir(cache.path().join("compiled")).map_or(0, Iterator::count), 0);

    std::fs::remove_file(host.directory.path("policy.yaml")).unwrap();
    host.serves("1.1.0", "").await;
}

#[tokio::test]
async fn the_policy_reaches_an_engine_whose_addon_plugin_is_gone() {
    let Some(fixture) = Fixture::new().await else { return };
    fixture.push_signed("engine:1", built("plugins", "manifests"), "ours", FORMAT).await;
    let (unverified, verified) = (fixture.unverified("engine:1"), fixture.with_keys("engine:1", &["ours"]));
    for (last, signer, is_kept) in [(&unverified, "", false), (&verified, "key", true)] {
        let mut host = Host::start(&BUNDLE, options()).await;
        host.set(&[("manifests", &unverified)]).await;
        host.catalog.until(|it| !it.releases(PLUGIN).is_empty()).await;
        host.set(&[("manifests", last)]).await;
        host.catalog.until(|it| it.statuses()["manifests"].releases[0].signer.starts_with(signer)).await;
        host.set(&[]).await;
        assert_eq!(host.releases_at("needs the engine").await.len(), 1);

        // The file that is refused shows when the policy has been read.
        host.directory.write("policy.yaml", POLICY);
        host.directory.write("marker.wasm", "rubbish");
        let snapshot = host.catalog.until(|it| it.statuses().contains_key("marker")).await;
        assert_eq!(snapshot.releases(PLUGIN).len(), usize::from(is_kept));
    }
}

#[tokio::test]
async fn removing_a_key_reaches_a_bundle_that_did_not_load_with_the_next_engine() {
    let Some(fixture) = Fixture::new().await else { return };
    let mut engine = built("plugins", "manifests");
    fixture.push_signed("engine:1", engine.clone(), "ours", FORMAT).await;
    let mut host = Host::start(&BUNDLE, options()).await;
    host.set(&[("manifests", &fixture.with_keys("engine:1", &["ours", "theirs"]))]).await;
    host.catalog.until(|it| !it.releases(PLUGIN).is_empty()).await;
    host.directory.write("minimal/plugin.yaml", "{");
    host.refuses("last good content").await;

    // A custom section with a one-letter name.
    engine.extend([0, 2, 1, b'x']);
    let next = fixture.push_signed("engine:1", engine, "theirs", FORMAT).await;
    let is_next =
        |it: &Snapshot| it.statuses()["manifests"].releases.iter().any(|it| it.oci_digest == digest(&next));
    assert_eq!(host.catalog.until(is_next).await.releases(PLUGIN).len(), 1);

    host.set(&[("manifests", &fixture.with_keys("engine:1", &["theirs"]))]).await;
    assert!(is_next(&*host.catalog.until(|it| it.releases(PLUGIN).is_empty()).await));
}
