//! What a host serves while content, signatures, keys and the policy change.

use davit_engine::plugin::Fetch;

use super::*;
use crate::built;

const FORMAT: SignatureFormat = SignatureFormat::Bundle;
const POLICY: &[u8] = b"requireVerification: true\n";

/// The same source, as the repository above it.
fn as_repository(mut config: PullConfig) -> PullConfig {
    let url = std::mem::take(&mut config.source.url);
    config.source.repository = url.rsplit_once('/').unwrap().0.into();
    config
}

#[tokio::test]
async fn the_last_good_release_stays_until_a_moved_tag_is_signed() {
    let Some(mut fixture) = Fixture::new().await else { return };
    let first = fixture.push_signed("app:stable", minimal("1.1.0"), "ours", FORMAT).await;
    let (mut host, config) = (Host::start(&[], options()).await, fixture.with_keys("app:stable", &["ours"]));
    host.set(&[(PLUGIN, &config)]).await;
    host.serves("1.1.0", "key ours.pub").await;

    let second = fixture.push("app:stable", minimal("1.2.0")).await;
    let snapshot = host.refuses("is not signed").await;
    assert_says(&refusals(&snapshot, PLUGIN), "what was last pulled stays in use");
    assert_eq!(snapshot.statuses()[PLUGIN].releases[0].oci_digest, digest(&first));
    fixture.cosign.sign("ours", FORMAT, &second).unwrap();
    assert_eq!(host.serves("1.2.0", "key ours.pub").await.oci_digest, digest(&second));

    // While the tag stays put, its signatures are not read again.
    let requests = |start| fixture.registry.requests(start).unwrap();
    let (polls, reads) = (requests("HEAD /v2/app/manifests/stable"), requests("GET /v2/app/"));
    while requests("HEAD /v2/app/manifests/stable") < polls + 2 {
        assert_eq!(requests("GET /v2/app/"), reads);
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }

    // The status goes on describing the release that is in use.
    fixture.push_signed("app:stable", b"rubbish".into(), "ours", FORMAT).await;
    assert_eq!(
        host.refuses("last good content").await.statuses()[PLUGIN].releases[0].oci_digest,
        digest(&second)
    );

    fixture.registry.stop();
    assert_eq!(releases(&*host.refuses("cannot be reached").await, PLUGIN), ["1.2.0"]);
    let malformed = SecretData([("ours.pub".into(), b"text".into())].into());
    for (public_keys, cause) in
        [(None, "there is no Secret cosign"), (Some(malformed), "ours.pub is not a public key")]
    {
        host.set(&[(PLUGIN, &PullConfig { public_keys, ..config.clone() })]).await;
        assert_eq!(releases(&*host.refuses(cause).await, PLUGIN), ["1.2.0"]);
    }
}

#[tokio::test]
async fn a_loaded_release_that_fails_a_new_verify_is_withheld_and_no_lower_one_takes_its_place() {
    let Some(fixture) = Fixture::new().await else { return };
    let artifact = fixture.push("app:1", minimal("1.1.0")).await;
    let pinned = format!("app@{}", digest(&artifact));
    let mut host = Host::start(&[("minimal.wasm", &minimal("1.0.0"))], options()).await;
    host.set(&[(PLUGIN, &fixture.unverified(&pinned))]).await;
    assert_eq!(host.serves("1.1.0", "").await.oci_digest, digest(&artifact));
    let mut snapshots = host.catalog.0.clone();
    let downgrade = tokio::spawn(async move {
        snapshots.wait_for(|snapshot| releases(snapshot, PLUGIN) == ["1.0.0"]).await.is_ok()
    });

    let (ours, theirs) = (fixture.with_keys(&pinned, &["ours"]), fixture.with_keys(&pinned, &["theirs"]));
    let without_secret = PullConfig { public_keys: None, ..ours.clone() };
    let is_withheld = async |host: &mut Host, config, causes: [&str; 2]| {
        host.set(&[(PLUGIN, config)]).await;
        let snapshot = host.refuses(causes[0]).await;
        assert_says(&refusals(&snapshot, PLUGIN), causes[1]);
        assert!(
            releases(&snapshot, PLUGIN).is_empty() && !refusals(&snapshot, PLUGIN).contains("stays in use")
        );
    };
    is_withheld(&mut host, &without_secret, ["there is no Secret", "pulled before verify was set"]).await;
    is_withheld(&mut host, &ours, ["is not signed", "pulled before verify was set"]).await;
    fixture.cosign.sign("ours", FORMAT, &artifact).unwrap();
    host.serves("1.1.0", "key ours.pub").await;
    is_withheld(&mut host, &theirs, ["another key than theirs.pub", "verify no longer accepts"]).await;
    is_withheld(&mut host, &without_secret, ["there is no Secret", "verify no longer accepts"]).await;
    host.set(&[(PLUGIN, &ours)]).await;
    host.serves("1.1.0", "key ours.pub").await;
    assert!(!downgrade.is_finished());

    // A new host finds the plugin in the cache of compiled code, and still verifies it.
    let mut restarted = Host::start(&[], options()).await;
    restarted.set(&[(PLUGIN, &theirs)]).await;
    assert!(releases(&*restarted.refuses("another key").await, PLUGIN).is_empty());
}

#[tokio::test]
async fn adding_verify_and_rotating_its_key_interrupt_nothing() {
    let Some(fixture) = Fixture::new().await else { return };
    let artifact = fixture.push_signed("app:1", minimal("1.1.0"), "ours", FORMAT).await;
    fixture.cosign.sign("theirs", SignatureFormat::Legacy, &artifact).unwrap();
    let mut host = Host::start(&[], options()).await;
    host.set(&[(PLUGIN, &fixture.unverified("app:1"))]).await;
    host.serves("1.1.0", "").await;
    let release = host.catalog.now().releases(PLUGIN).remove(0);
    for key in ["ours", "theirs"] {
        host.set(&[(PLUGIN, &fixture.with_keys("app:1", &[key]))]).await;
        host.serves("1.1.0", &format!("key {key}.pub")).await;
        // A snapshot without the release would have ended this identity.
        assert!(std::sync::Arc::ptr_eq(&release, &host.catalog.now().releases(PLUGIN)[0]));
    }
    assert_eq!(fixture.downloads(&artifact), 1);
}

#[tokio::test]
async fn each_version_from_a_repository_is_verified_alone() {
    let Some(fixture) = Fixture::new().await else { return };
    let bundle = |version: &str| {
        let plugin = format!("{{name: {PLUGIN}, engine: manifests, defaultVersion: {version}}}");
        let object = b"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}";
        let folder =
            Directory::with(&[("plugin.yaml", plugin.as_bytes()), (&format!("{version}/a.yaml"), object)]);
        Package::read(folder.0.path()).unwrap().bytes
    };
    fixture.push_signed("minimal:v1.0.0", bundle("v1.0.0"), "ours", FORMAT).await;
    let mut host = Host::start(&[("manifests.wasm", &built("plugins", "manifests"))], options()).await;
    host.versions.insert(PLUGIN.into(), ["v1.0.0".into(), "v2.0.0".into()].into());
    host.set(&[(PLUGIN, &as_repository(fixture.with_keys("minimal", &["ours", "theirs"])))]).await;
    let state = |snapshot: &Snapshot, version| format!("{:?}", snapshot.fetch(PLUGIN, version));
    host.catalog
        .until(|it| state(it, "v1.0.0").contains("Done") && state(it, "v2.0.0").contains("NotFound"))
        .await;

    let second = fixture.push("minimal:v2.0.0", bundle("v2.0.0")).await;
    host.catalog
        .until(
            |it| matches!(it.fetch(PLUGIN, "v2.0.0"), Some(Fetch::Failed(why)) if why.contains("not signed")),
        )
        .await;
    fixture.cosign.sign("theirs", SignatureFormat::Legacy, &second).unwrap();
    host.catalog.until(|it| state(it, "v2.0.0").contains("Done")).await;

    host.set(&[(PLUGIN, &as_repository(fixture.with_keys("minimal", &["theirs"])))]).await;
    let snapshot = host.catalog.until(|it| state(it, "v1.0.0").contains("another key than theirs.pub")).await;
    let served = snapshot.statuses().remove(PLUGIN).unwrap().releases;
    assert_eq!(served.iter().map(|it| &*it.oci_digest).collect::<Vec<_>>(), [digest(&second)]);
}

#[tokio::test]
async fn the_policy_refuses_each_source_without_verify_and_withholds_what_came_from_one() {
    let Some(fixture) = Fixture::new().await else { return };
    fixture.push_signed("app:1", minimal("1.1.0"), "ours", FORMAT).await;
    let cache = tempfile::tempdir().unwrap();
    let options = Options { cache_dir: Some(cache.path().join("compiled")), observer: None };
    let mut host = Host::start(&[("policy.yaml", POLICY)], options).await;
    host.set(&[(PLUGIN, &fixture.unverified("app:1"))]).await;
    let cause = "policy.yaml sets requireVerification, and this source has no verify";
    assert!(releases(&*host.refuses(cause).await, PLUGIN).is_empty());
    assert_eq!(std::fs::read_dir(cache.path().join("compiled")).map_or(0, Iterator::count), 0);

    host.directory.write("policy.yaml", "{}");
    host.serves("1.1.0", "").await;
    host.directory.write("policy.yaml", POLICY);
    assert!(releases(&*host.refuses(cause).await, PLUGIN).is_empty());
    host.set(&[(PLUGIN, &fixture.with_keys("app:1", &["ours"]))]).await;
    host.serves("1.1.0", "key ours.pub").await;

    let over_http = |config| {
        let mut config = as_repository(config);
        config.source.repository = config.source.repository.replace("oci://", "http://");
        config
    };
    host.set(&[(PLUGIN, &over_http(fixture.unverified("a")))]).await;
    host.refuses("policy.yaml sets requireVerification, and an HTTP repository cannot be verified").await;
    let with_verify = over_http(fixture.with_keys("a", &["ours"]));
    host.set(&[(PLUGIN, &with_verify)]).await;
    host.refuses("verify needs an oci:// source").await;
    let mut with_chart = with_verify;
    with_chart.source.chart = "a".into();
    assert_says(
        &Package::pull(with_chart, "1.0.0").await.err().unwrap().to_string(),
        "verify needs an oci:// source",
    );
}

#[tokio::test]
async fn no_bundle_goes_on_running_an_engine_that_has_failed_verification() {
    let Some(fixture) = Fixture::new().await else { return };
    fixture.push("engine:1", built("plugins", "manifests")).await;
    let files: [(_, &[u8]); 2] = [
        ("minimal/plugin.yaml", b"{name: minimal, engine: manifests, defaultVersion: v1}"),
        ("minimal/v1/a.yaml", b"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"),
    ];
    let mut host = Host::start(&files, options()).await;
    host.set(&[("manifests", &fixture.unverified("engine:1"))]).await;
    host.catalog.until(|it| !it.releases(PLUGIN).is_empty()).await;
    host.set(&[("manifests", &fixture.with_keys("engine:1", &["ours"]))]).await;
    let snapshot = host.catalog.until(|it| refusals(it, "manifests").contains("is not signed")).await;
    assert!(snapshot.releases(PLUGIN).is_empty());

    host.set(&[]).await;
    let is_gone = |it: &Snapshot| {
        !it.statuses().contains_key("manifests") && refusals(it, PLUGIN).contains("needs the engine")
    };
    assert!(host.catalog.until(is_gone).await.releases(PLUGIN).is_empty());
}
