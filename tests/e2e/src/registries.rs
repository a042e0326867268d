//! Plugins in a real OCI registry, which `oras` reads and writes too.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use davit_testbed::{Cosign, Host, Registry, SignatureFormat, Sigstore, paths};

use crate::support::programs::{davit, piped, succeeds, tool};
use crate::support::status::Status;
use crate::support::*;

const PLUGINS: &str = "/apis/davit.dev/v1alpha1/addonplugins";
const PLUGIN: &str = "/apis/davit.dev/v1alpha1/addonplugins/scripted";
const CONFIG_MAP: &str = "/api/v1/namespaces/default/configmaps/release";

/// The `scripted` guest, as its release 1.MINOR.0.
fn release(registry: &Registry, minor: u8) -> Result<PathBuf> {
    let mut bytes = fs::read(paths::guest("scripted")?)?;
    let at = bytes.windows(13).position(|window| window == b"release=1.0.0").context("no release")?;
    bytes[at + 10] = b'0' + minor;
    let file = registry.folder().join(format!("scripted-{minor}.wasm"));
    fs::write(&file, bytes)?;
    Ok(file)
}

fn url(registry: &Registry, reference: &str) -> String {
    format!("oci://{}/{reference}", registry.host())
}

/// Returns the AddonPlugin that the command prints.
async fn push(registry: &Registry, plugin: &Path, reference: &str, flags: &[&str]) -> Result<Value> {
    let mut command = davit()?;
    command.args(["plugin", "push"]).arg(plugin).arg(url(registry, reference)).args(flags);
    Ok(davit_yaml::value(piped(&mut command, &format!("{}\n", Registry::PASSWORD)).await?.as_bytes())?)
}

async fn oras(registry: &Registry, verb: &str, reference: &str, arguments: &[&str]) -> Result<String> {
    let mut oras = tool("oras")?;
    oras.current_dir(registry.folder()).args(verb.split(' ')).arg("--plain-http");
    succeeds(oras.arg(format!("{}/{reference}", registry.host())).args(arguments)).await
}

async fn set_sources(rig: &Rig, sources: Value) -> Result<Value> {
    let (metadata, spec) = (json!({"name": "scripted"}), json!({"sources": sources}));
    let plugin = json!({"apiVersion": davit_api::API_VERSION, "kind": "AddonPlugin", "metadata": metadata, "spec": spec});
    rig.hub.apply(&plugin).await
}

fn polled(registry: &Registry, reference: &str) -> Value {
    json!({"url": url(registry, reference), "plainHttp": true, "interval": "1s"})
}

/// Waits until the AddonPlugin gives a refusal with these words.
async fn refused(rig: &Rig, words: &str) -> Result<Value> {
    rig.hub.wait_for(PLUGIN, |plugin| plugin["status"]["refused"].to_string().contains(words)).await
}

/// An Addon that writes down which release rendered it.
fn release_reporter() -> Value {
    let (metadata, data) = (json!({"name": "release"}), json!({"is": "$(release)"}));
    let object = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data});
    json!({"plugin": "scripted", "targetNamespace": "default", "values": {"objects": [object]}})
}

async fn rendered_by(rig: &Rig, release: &str) -> Result<Value> {
    rig.hub.wait_for(CONFIG_MAP, |witness| witness["data"]["is"] == release).await
}

#[tokio::test]
async fn oras_reads_a_pushed_plugin_as_a_standard_wasm_artifact() -> Result<()> {
    let Some(registry) = Registry::public().await? else { return Ok(()) };
    let file = paths::plugin("tapp-controller")?;
    let printed = push(&registry, &file, "tapp:1", &["--plain-http"]).await?;
    assert_eq!(printed, push(&registry, &file, "tapp:again", &["--plain-http"]).await?);
    let digest = oras(&registry, "resolve", "tapp:1", &[]).await?;
    assert_eq!(printed["spec"]["sources"][0]["url"], url(&registry, &format!("tapp@{}", digest.trim())));

    let manifest: Value = serde_json::from_str(&oras(&registry, "manifest fetch", "tapp:1", &[]).await?)?;
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
    assert_eq!(manifest["layers"][0]["mediaType"], "application/wasm");
    let config: Value =
        serde_json::from_str(&oras(&registry, "manifest fetch-config", "tapp:1", &[]).await?)?;
    assert_eq!(config["layerDigests"], json!([manifest["layers"][0]["digest"]]));
    assert_mentions(&config["component"]["exports"].to_string(), &["davit:addon/render@1"]);
    oras(&registry, "pull", "tapp:1", &[]).await?;
    assert!(fs::read(registry.folder().join("tapp-controller.wasm"))? == fs::read(&file)?);

    let refusal = push(&registry, &file, "tapp:1", &[]).await.expect_err("it has no TLS");
    assert_mentions(&refusal.to_string(), &["status: 2", "plain HTTP"]);
    Ok(())
}

#[tokio::test]
async fn an_addon_follows_a_tag_that_oras_moves_and_no_outage_or_restart_downgrades_it() -> Result<()> {
    let Some(mut registry) = Registry::public().await? else { return Ok(()) };
    let mut rig = Rig::on(Cluster::acquire().await?)?;
    rig.load(release(&registry, 0)?).await?;
    rig.install("witness", release_reporter()).await?;
    set_sources(&rig, json!([polled(&registry, "scripted:stable")])).await?;
    refused(&rig, "manifest unknown").await?;
    for minor in [1, 2] {
        release(&registry, minor)?;
        oras(&registry, "push", "scripted:stable", &[&format!("scripted-{minor}.wasm:application/wasm")])
            .await?;
        rendered_by(&rig, &format!("1.{minor}.0")).await?;
    }
    // The status is written after the objects, and a new release does not change the generation, so wait for
    // the revision number.
    let is_third_done = |status: &Status| status.is_ready() && status.revisions.pruned == Some(3);
    let revisions = rig.wait_for("witness", "ready at its third revision", is_third_done).await?.revisions;

    // A tag that stays put is asked about, but not downloaded again.
    let polls = registry.requests("HEAD /v2/scripted/manifests/")?;
    let downloads = registry.requests("GET /v2/scripted/manifests/")?;
    let more_polls = async || {
        ensure!(registry.requests("HEAD /v2/scripted/manifests/")? >= polls + 2);
        Ok(())
    };
    rig.host.eventually("two more polls", more_polls).await?;
    assert_eq!(registry.requests("GET /v2/scripted/manifests/")?, downloads);
    assert_eq!(registry.requests("GET /v2/scripted/blobs/")?, 2);

    fs::write(registry.folder().join("rubbish"), "rubbish")?;
    oras(&registry, "push", "scripted:stable", &["rubbish"]).await?;
    refused(&rig, "last good content stays").await?;
    push(&registry, &release(&registry, 2)?, "scripted:moved", &["--plain-http"]).await?;
    registry.stop();
    refused(&rig, "cannot be reached").await?;
    set_sources(&rig, json!([polled(&registry, "scripted:moved")])).await?;
    refused(&rig, "scripted:moved").await?;
    // Any removed source stays loaded for a moment. That is over once a file that was removed later has gone.
    rig.load(paths::guest("minimal")?).await?;
    fs::remove_file(rig.host.plugins().join("minimal.wasm"))?;
    rig.hub.wait_for(PLUGINS, |plugins| !plugins.to_string().contains("minimal.wasm")).await?;
    assert_eq!(rig.hub.get(PLUGIN).await?["status"]["releases"][0]["pluginVersion"], "1.2.0");

    rig.host.terminate().await?;
    rig.host.start()?;
    refused(&rig, "withheld").await?;
    rig.hub.delete(CONFIG_MAP).await?;
    assert_eq!(rig.hub.wait_for(CONFIG_MAP, |_| true).await?["data"]["is"], "1.2.0");
    registry.restart().await?;
    rig.hub.wait_for(PLUGIN, |plugin| plugin["status"]["refused"].is_null()).await?;
    assert_eq!(rig.ready("witness").await?.revisions, revisions);

    rig.hub.delete(PLUGIN).await?;
    rig.wait_for("witness", "without its release", |status| {
        json!(**status).to_string().contains("PluginMissing")
    })
    .await?;
    rendered_by(&rig, "1.2.0").await?;
    rig.change("witness", json!({"pluginVersion": "1.0.0"})).await?;
    rendered_by(&rig, "1.0.0").await.map(drop)
}

#[tokio::test]
async fn a_private_registry_needs_its_authority_and_a_pull_secret_whose_password_is_never_shown() -> Result<()>
{
    let rig = Rig::on(Cluster::acquire().await?)?;
    let Some(registry) = Registry::private(rig.hub.testbed()).await? else { return Ok(()) };
    let file = release(&registry, 1)?;
    let authority = format!("--ca-file={}", Registry::certificate(rig.hub.testbed()).display());
    let refusal = push(&registry, &file, "scripted:1", &[&authority]).await.expect_err("no credentials");
    assert_mentions(&refusal.to_string(), &["refuses access", "--username"]);
    let flags = [&authority, "--username", Registry::USER, "--password-stdin"];
    let mut source = push(&registry, &file, "scripted:1", &flags).await?["spec"]["sources"][0].take();

    set_sources(&rig, json!([{"url": source["url"]}])).await?;
    refused(&rig, "certificate").await?;
    source["pullSecretRef"] = json!({"name": "pull"});
    set_sources(&rig, json!([source])).await?;
    refused(&rig, "kubectl create secret docker-registry").await?;
    let give = async |host: &str, password: &str| {
        let config = json!({"auths": {host: {"username": Registry::USER, "password": password}}});
        let (metadata, data) = (
            json!({"name": "pull", "namespace": Host::NAMESPACE}),
            json!({".dockerconfigjson": config.to_string()}),
        );
        rig.hub
            .apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}))
            .await
    };
    give("example.com", Registry::PASSWORD).await?;
    refused(&rig, "no credentials for").await?;
    give(registry.host(), "shut sesame").await?;
    let shown = refused(&rig, "refuses access").await?;
    give(registry.host(), Registry::PASSWORD).await?;
    rig.install("witness", release_reporter()).await?;
    assert!(!format!("{shown}{}", rig.host.log(usize::MAX)).contains("sesame"));
    Ok(())
}

#[tokio::test]
async fn a_source_that_is_too_big_silent_damaged_or_another_plugin_is_refused_alone() -> Result<()> {
    let Some(registry) = Registry::public().await? else { return Ok(()) };
    let rig = Rig::on(Cluster::acquire().await?)?;
    fs::write(registry.folder().join("big"), vec![0; (1 << 20) + 1])?;
    oras(&registry, "push", "scripted:big", &["big"]).await?;
    for (file, reference) in [
        (paths::guest("minimal")?, "scripted:other"),
        (release(&registry, 1)?, "scripted:good"),
        (release(&registry, 2)?, "scripted:damaged"),
    ] {
        push(&registry, &file, reference, &["--plain-http"]).await?;
    }
    let manifest: Value =
        serde_json::from_str(&oras(&registry, "manifest fetch", "scripted:damaged", &[]).await?)?;
    let hash = manifest["layers"][0]["digest"].as_str().context("no layer")?.trim_start_matches("sha256:");
    let blob = format!("docker/registry/v2/blobs/sha256/{}/{hash}/data", &hash[..2]);
    fs::copy(release(&registry, 3)?, registry.folder().join(blob))?;
    let silent = std::net::TcpListener::bind("127.0.0.1:0")?;

    // The host must be running already, or it would withhold the plugin until every source has loaded.
    rig.load(paths::plugin("tapp-controller")?).await?;
    let mut sources =
        ["big", "other", "damaged", "good"].map(|tag| polled(&registry, &format!("scripted:{tag}"))).to_vec();
    sources[0]["maxSizeMiB"] = 1.into();
    sources.push(json!({"url": format!("oci://{}/scripted:1", silent.local_addr()?), "timeout": "1s"}));
    set_sources(&rig, json!(sources)).await?;
    for cause in ["raise maxSizeMiB", "it is the plugin minimal", "igest", "more than 1s"] {
        refused(&rig, cause).await?;
    }
    rig.install("witness", release_reporter()).await?;
    rendered_by(&rig, "1.1.0").await?;
    assert_eq!(rig.hub.find(&PLUGIN.replace("scripted", "minimal")).await?, None);
    Ok(())
}

#[tokio::test]
async fn a_bundle_folder_and_its_engine_both_come_from_a_registry() -> Result<()> {
    let Some(registry) = Registry::public().await? else { return Ok(()) };
    let (mut rig, engine, bundle) =
        (Rig::on(Cluster::acquire().await?)?, paths::plugin("manifests")?, registry.folder().join("demo"));
    fs::create_dir_all(bundle.join("v1"))?;
    fs::write(bundle.join("plugin.yaml"), "name: demo\nengine: manifests\ndefaultVersion: v1\n")?;
    fs::write(
        bundle.join("v1/a.yaml"),
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: release}, data: {is: demo}}",
    )?;
    let engines = format!("--plugins={}", engine.with_file_name("").display());
    for (plugin, reference) in [(&bundle, "demo:1"), (&engine, "manifests:1")] {
        rig.hub.apply(&push(&registry, plugin, reference, &["--plain-http", &engines]).await?).await?;
    }
    // Now both are withheld until they have loaded, though each needs the other.
    rig.host.terminate().await.ok();
    rig.host.start()?;
    rig.install("demo", json!({"plugin": "demo", "targetNamespace": "default"})).await?;
    rendered_by(&rig, "demo").await.map(drop)
}

#[tokio::test]
async fn a_host_verifies_by_the_keys_of_a_secret_or_against_its_trusted_root() -> Result<()> {
    let Some(registry) = Registry::public().await? else { return Ok(()) };
    let (cosign, sigstore, root) = (Cosign::new()?, Sigstore::new()?, registry.folder().join("root.json"));
    fs::write(&root, sigstore.trusted_root().to_string())?;
    let hub = Cluster::acquire().await?;
    let mut host = Host::new(hub.davit().clone())?;
    host.start_with(&[&format!("--trusted-root={}", root.display())])?;
    let rig = Rig { host, hub };
    let push = async |minor| -> Result<String> {
        let printed =
            push(&registry, &release(&registry, minor)?, "scripted:stable", &["--plain-http"]).await?;
        Ok(printed["spec"]["sources"][0]["url"].as_str().context("no URL")?.replace("oci://", ""))
    };
    let verified = |verify: Value| {
        let mut source = polled(&registry, "scripted:stable");
        source["verify"] = verify;
        json!([source])
    };
    let by_key = json!({"publicKeysSecretRef": {"name": "cosign"}});
    for (sources, cause) in [
        (verified(json!({})), "exactly one of"),
        (json!([{"repository": format!("http://{}", registry.host()), "verify": by_key}]), "needs an oci://"),
    ] {
        assert_mentions(&format!("{:#}", set_sources(&rig, sources).await.expect_err(cause)), &[cause]);
    }

    let (key, first) = (cosign.generate_key("release")?, push(1).await?);
    cosign.sign("release", SignatureFormat::Bundle, &first)?;
    set_sources(&rig, verified(by_key)).await?;
    refused(&rig, "there is no Secret cosign").await?;
    let (metadata, data) =
        (json!({"name": "cosign", "namespace": Host::NAMESPACE}), json!({"release.pub": key}));
    rig.hub
        .apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}))
        .await?;
    rig.install("witness", release_reporter()).await?;

    let second = push(2).await?;
    let status = refused(&rig, "is not signed").await?["status"]["releases"][0].take();
    assert_eq!(status["ociDigest"].as_str(), first.split('@').nth(1));
    assert_mentions(&status["signer"].to_string(), &["key release.pub"]);
    assert_eq!(rig.hub.get(CONFIG_MAP).await?["data"]["is"], "1.1.0");

    let identity = ["https://accounts.example.com", "release@example.com"];
    set_sources(&rig, verified(json!({"identities": [{"issuer": identity[0], "subject": identity[1]}]})))
        .await?;
    refused(&rig, "no longer accepts").await?;
    rig.hub.delete(CONFIG_MAP).await?;
    assert_eq!(rig.hub.wait_for(CONFIG_MAP, |_| true).await?["data"]["is"], "1.1.0");
    cosign.sign_keyless(&sigstore.certify(identity[0], identity[1])?, SignatureFormat::Bundle, &second)?;
    rendered_by(&rig, "1.2.0").await?;

    let mut unusable = verified(json!({"publicKeysSecretRef": {"name": "cosign"}}));
    unusable[0]["pullSecretRef"] = json!({"name": "absent"});
    set_sources(&rig, unusable).await?;
    refused(&rig, "it is withheld: it was signed by release@example.com").await.map(drop)
}

#[tokio::test]
async fn the_commands_verify_what_they_pull() -> Result<()> {
    let Some(registry) = Registry::public().await? else { return Ok(()) };
    let (cosign, sigstore, folder) = (Cosign::new()?, Sigstore::new()?, registry.folder());
    let (file, plugin) = (release(&registry, 1)?, url(&registry, "scripted:1"));
    let printed = push(&registry, &file, "scripted:1", &["--plain-http"]).await?;
    let artifact = printed["spec"]["sources"][0]["url"].as_str().context("no URL")?.replace("oci://", "");
    let key = cosign.generate_key("release")?;
    fs::write(folder.join("key.pem"), &key)?;
    fs::write(folder.join("root.json"), sigstore.trusted_root().to_string())?;
    fs::create_dir(folder.join("strict"))?;
    fs::write(folder.join("strict/policy.yaml"), "requireVerification: true")?;
    let inspect = async |plugin: &str, flags: &[&str]| {
        let arguments = ["plugin", "inspect", "--plugins=strict", plugin];
        succeeds(davit()?.current_dir(folder).args(arguments).args(flags)).await
    };
    let keyless = [
        "--plain-http",
        "--trusted-root=root.json",
        "--certificate-oidc-issuer-regexp=https://accounts.example.com",
        "--certificate-identity-regexp=.*@example.com",
    ];
    for (plugin, flags, cause) in [
        (&*plugin, &["--plain-http"][..], "requireVerification"),
        (&plugin, &["--plain-http", "--key=key.pem"], "is not signed"),
        (&plugin, &keyless, "is not signed"),
        (&plugin, &["--plain-http", "--key=root.json"], "not a public key"),
        ("scripted-1.wasm", &["--key=key.pem"], "only a plugin in a registry"),
    ] {
        assert_mentions(&inspect(plugin, flags).await.expect_err(cause).to_string(), &["status: 2", cause]);
    }
    let render = async |verify: &Value| {
        let mut addon_plugin = printed.clone();
        addon_plugin["spec"]["sources"][0]["verify"] = verify.clone();
        let (metadata, data) =
            (json!({"name": "cosign", "namespace": Host::NAMESPACE}), json!({"a.pub": key}));
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data});
        let objects =
            format!("{addon_plugin}\n---\n{secret}\n---\n{}\n", addon("witness", release_reporter()));
        fs::write(folder.join("objects.yaml"), objects)?;
        let arguments = ["render", "--plugins=strict", "--trusted-root=root.json", "-f", "objects.yaml"];
        succeeds(davit()?.current_dir(folder).args(arguments)).await
    };
    let verifications = [
        json!({"publicKeysSecretRef": {"name": "cosign"}}),
        json!({"identities": [{"issuer": ".*", "subject": "release@example.com"}]}),
    ];
    for verify in &verifications {
        assert_mentions(&render(verify).await.expect_err("it is unsigned").to_string(), &["is not signed"]);
    }

    cosign.sign("release", SignatureFormat::Legacy, &artifact)?;
    let signer = sigstore.certify("https://accounts.example.com", "release@example.com")?;
    cosign.sign_keyless(&signer, SignatureFormat::Bundle, &artifact)?;
    for flags in [&["--plain-http", "--key=key.pem"][..], &keyless] {
        assert_mentions(&inspect(&plugin, flags).await?, &["1.1.0"]);
    }
    for verify in &verifications {
        assert_mentions(&render(verify).await?, &[r#"is: "1.1.0""#]);
    }
    Ok(())
}
