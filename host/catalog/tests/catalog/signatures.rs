//! Signatures that the real cosign makes, in a real registry.

mod changes;
mod revocation;
mod search;

use std::collections::BTreeMap;
use std::process::Command;

use davit_api::PluginSource;
use davit_catalog::registry::{Access, Registry as Client};
use davit_catalog::{
    Catalog, Options, Package, PluginSourceRef, PluginVersions, PullConfig, Puller, SecretData, Snapshot,
    TrustedRoot,
};
use davit_testbed::{Cosign, Registry, SignatureFormat, Sigstore, paths};
use serde_json::{Value, json};

use crate::{Directory, Watched, minimal, options, refusals, releases};

const PLUGIN: &str = "minimal";

/// A registry, and the keys `ours` and `theirs`.
struct Fixture {
    registry: Registry,
    cosign: Cosign,
    name_to_key: BTreeMap<String, String>,
}

impl Fixture {
    async fn new() -> Option<Self> {
        let (registry, cosign) = (Registry::public().await.unwrap()?, Cosign::new().unwrap());
        let name_to_key =
            ["ours", "theirs"].map(|name| (name.into(), cosign.generate_key(name).unwrap())).into();
        Some(Self { registry, cosign, name_to_key })
    }

    /// Pushes to a reference such as `app:1`, and returns the artifact's name for cosign.
    async fn push(&self, reference: &str, bytes: Vec<u8>) -> String {
        let access = Access { plain_http: true, ..Access::default() };
        let pushed =
            Client::push(self.url(reference).parse().unwrap(), access, PLUGIN, Package { bytes }).await;
        pushed.unwrap().to_string().replace("oci://", "")
    }

    async fn push_signed(
        &self,
        reference: &str,
        bytes: Vec<u8>,
        key: &str,
        format: SignatureFormat,
    ) -> String {
        let artifact = self.push(reference, bytes).await;
        self.cosign.sign(key, format, &artifact).unwrap();
        artifact
    }

    fn url(&self, reference: &str) -> String {
        format!("oci://{}/{reference}", self.registry.host())
    }

    /// A source that is polled each second, and has no `verify`.
    fn unverified(&self, reference: &str) -> PullConfig {
        let source = json!({"url": self.url(reference), "plainHttp": true, "interval": "1s"});
        PullConfig { source: serde_json::from_value(source).unwrap(), ..PullConfig::default() }
    }

    fn with_keys(&self, reference: &str, names: &[&str]) -> PullConfig {
        let mut config = self.unverified(reference);
        config.source.verify =
            serde_json::from_value(json!({"publicKeysSecretRef": {"name": "cosign"}})).unwrap();
        let files = names.iter().map(|name| (format!("{name}.pub"), self.name_to_key[*name].clone().into()));
        PullConfig { public_keys: Some(SecretData(files.collect())), ..config }
    }

    fn oras(&self, arguments: &[&str]) -> Vec<u8> {
        let mut oras = Command::new(paths::tool("oras").unwrap());
        oras.args(arguments).arg("--plain-http").current_dir(self.registry.folder()).env_clear();
        let output = oras.env("HOME", self.registry.folder()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stdout
    }

    fn manifest(&self, artifact: &str) -> Value {
        serde_json::from_slice(&self.oras(&["manifest", "fetch", artifact])).unwrap()
    }

    /// How often the artifact's layer has been requested.
    fn downloads(&self, artifact: &str) -> usize {
        let repository = artifact.split(['/', '@']).nth(1).unwrap();
        let layer = self.manifest(artifact)["layers"][0]["digest"].take();
        self.registry.requests(&format!("GET /v2/{repository}/blobs/{}", layer.as_str().unwrap())).unwrap()
    }
}

fn digest(artifact: &str) -> &str {
    artifact.split_once('@').unwrap().1
}

/// The artifact that holds the signatures of `artifact`, in a registry with no referrers API.
fn signatures_of(artifact: &str, format: SignatureFormat) -> String {
    artifact.replace("@sha256:", ":sha256-") + if format == SignatureFormat::Legacy { ".sig" } else { "" }
}

/// Pulls once, as a command does.
async fn pull(config: PullConfig) -> Result<Vec<u8>, String> {
    Package::pull(config, "").await.map(|package| package.bytes).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_says(message: &str, words: &str) {
    assert!(message.contains(words), "expected {words:?} in {message:?}");
}

/// A catalog with a puller, as a host has.
struct Host {
    directory: Directory,
    catalog: Watched,
    puller: Puller,
    versions: PluginVersions,
}

impl Host {
    async fn start(files: &[(&str, &[u8])], options: Options) -> Self {
        let directory = Directory::with(files);
        let catalog = Catalog::open(vec![directory.0.path().into()], options).await.unwrap();
        Self {
            directory,
            puller: catalog.puller(),
            catalog: Watched(catalog.subscribe()),
            versions: PluginVersions::new(),
        }
    }

    /// Each source is listed in the AddonPlugin of that name.
    async fn set(&mut self, sources: &[(&str, &PullConfig)]) {
        let sources = sources.iter().map(|&(plugin, config)| {
            let PluginSource { url, repository, chart, .. } = &config.source;
            (PluginSourceRef::new(plugin, url, repository, chart), Ok(config.clone()))
        });
        self.puller.set_sources(sources.collect(), &self.versions).await;
    }

    async fn refuses(&mut self, words: &str) -> std::sync::Arc<Snapshot> {
        self.catalog.until(|snapshot| refusals(snapshot, PLUGIN).contains(words)).await
    }

    /// Waits until nothing is refused, and `release` is the highest and has a signer that starts like this.
    async fn serves(&mut self, release: &str, signer: &str) -> davit_api::PluginRelease {
        let highest = |snapshot: &Snapshot| snapshot.statuses().remove(PLUGIN)?.releases.into_iter().next();
        let is_served = |snapshot: &Snapshot| {
            let is_expected = highest(snapshot).is_some_and(|it| {
                it.plugin_version == release
                    && it.signer.starts_with(signer)
                    && it.signer.is_empty() == signer.is_empty()
            });
            is_expected && refusals(snapshot, PLUGIN).is_empty()
        };
        highest(&*self.catalog.until(is_served).await).unwrap()
    }
}

#[tokio::test]
async fn a_plugin_that_is_unsigned_or_signed_by_another_key_or_for_another_digest_is_never_compiled() {
    let Some(fixture) = Fixture::new().await else { return };
    let cache = tempfile::tempdir().unwrap();
    let compiled = || std::fs::read_dir(cache.path().join("compiled")).map_or(0, Iterator::count);
    let mut host =
        Host::start(&[], Options { cache_dir: Some(cache.path().join("compiled")), observer: None }).await;
    let mut signed = Vec::new();
    for (repository, format) in ["bundle", "legacy"].into_iter().zip(SignatureFormat::ALL) {
        let tag = |name: &str| format!("{repository}:{name}");
        let good = fixture.push_signed(&tag("good"), minimal("1.0.0"), "ours", format).await;
        let unsigned = fixture.push(&tag("unsigned"), minimal("1.1.0")).await;
        let theirs = fixture.push_signed(&tag("theirs"), minimal("1.2.0"), "theirs", format).await;
        let borrowed = fixture.push(&tag("borrowed"), minimal("1.3.0")).await;
        fixture.oras(&["tag", &signatures_of(&good, format), &signatures_of(&borrowed, format)]);

        for (name, artifact, cause) in [
            ("unsigned", &unsigned, "is not signed; sign it with `cosign sign`".into()),
            ("theirs", &theirs, "is not verified: it is signed by another key than ours.pub".into()),
            (
                "borrowed",
                &borrowed,
                format!("is not verified: its signature is for another digest, {}", digest(&good)),
            ),
        ] {
            host.set(&[(PLUGIN, &fixture.with_keys(&tag(name), &["ours"]))]).await;
            let (url, message) = (fixture.url(&tag(name)), format!("{} {cause}", digest(artifact)));
            let is_refused = |snapshot: &Snapshot| {
                let status = snapshot.statuses().remove(PLUGIN).unwrap_or_default();
                status.refused.iter().any(|it| it.source == url && it.message.contains(&message))
            };
            assert!(releases(&*host.catalog.until(is_refused).await, PLUGIN).is_empty());
            assert_eq!((fixture.downloads(artifact), compiled()), (0, 0));
        }
        signed.push((tag("good"), good));
    }
    for (reference, artifact) in signed {
        host.set(&[(PLUGIN, &fixture.with_keys(&reference, &["theirs", "ours"]))]).await;
        let url = fixture.url(&reference);
        host.catalog
            .until(|it| it.statuses().values().flat_map(|it| &it.releases).any(|it| it.source == url))
            .await;
        assert_eq!(host.serves("1.0.0", "key ours.pub (sha256:").await.oci_digest, digest(&artifact));
        assert!(fixture.downloads(&artifact) > 0 && compiled() > 0);
    }
}

#[tokio::test]
async fn each_type_of_key_verifies_in_both_formats() {
    let Some(mut fixture) = Fixture::new().await else { return };
    for (name, options) in [
        ("p384", &["-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-384"][..]),
        ("ed25519", &["-algorithm", "ed25519"]),
        ("rsa", &["-algorithm", "RSA", "-pkeyopt", "rsa_keygen_bits:3072"]),
    ] {
        fixture.name_to_key.insert(name.into(), fixture.cosign.import_key(name, options).unwrap());
        for format in SignatureFormat::ALL {
            let (reference, content) = (format!("{name}:{format:?}"), format!("{format:?}").into_bytes());
            fixture.push_signed(&reference, content.clone(), name, format).await;
            assert_eq!(pull(fixture.with_keys(&reference, &[name])).await, Ok(content), "{reference}");
            assert_says(&pull(fixture.with_keys(&reference, &["ours"])).await.unwrap_err(), "another key");
        }
    }
}

#[tokio::test]
async fn a_keyless_signature_that_cosign_accepts_verifies_in_both_formats() {
    let Some(fixture) = Fixture::new().await else { return };
    let (sigstore, issuer) = (Sigstore::new().unwrap(), "https://accounts.example.com");
    let signer = sigstore.certify(issuer, "release@example.com").unwrap();
    let trusted_root = TrustedRoot::parse(sigstore.trusted_root().to_string().as_bytes()).unwrap();
    let mut host = Host::start(&[], options()).await;
    for (release, format) in ["1.1.0", "1.2.0"].into_iter().zip(SignatureFormat::ALL) {
        let reference = format!("app:{release}");
        let artifact = fixture.push(&reference, minimal(release)).await;
        fixture.cosign.sign_keyless(&signer, format, &artifact).unwrap();
        fixture.cosign.verify_keyless(&sigstore, &signer, format, &artifact).unwrap();

        let from = |subject: &str, trusted_root: &TrustedRoot| {
            let mut config =
                PullConfig { trusted_root: trusted_root.clone(), ..fixture.unverified(&reference) };
            let verify = json!({"identities": [{"issuer": issuer, "subject": subject}]});
            config.source.verify = serde_json::from_value(verify).unwrap();
            config
        };
        assert_says(&pull(from(".*", &TrustedRoot::default())).await.unwrap_err(), "the host's trusted root");
        assert_says(
            &pull(from(r"example\.com", &trusted_root)).await.unwrap_err(),
            "matches none of verify.identities",
        );
        host.set(&[(PLUGIN, &from(r".*@example\.com", &trusted_root))]).await;
        host.serves(release, "release@example.com (issuer https://accounts.example.com)").await;
    }
}
