//! This build and its engines take over from a running release.
//!
//! `DAVIT_RELEASED_BINARY` names that release's `davit`, and `DAVIT_RELEASED_PLUGINS` the folder of its engines.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, ensure};
use davit_api::keys;
use davit_testbed::{Host, paths};
use tokio::process::Command;

use crate::support::objects::*;
use crate::support::programs::{davit, succeeds};
use crate::support::scripted::*;
use crate::support::*;

const ENGINES: [&str; 2] = ["manifests.wasm", "helm.wasm"];
const VERSIONS: [&str; 2] = ["1.0.0", "2.0.0"];
const STEP_IMAGE: &str = "example.com/migration";
/// The chart's hooks have this image too.
const HOOK_IMAGE: &str = "example.com/hook";

/// The name, which is also the target namespace, and the plugin of each Addon.
/// The plugins that are also installed by a set, and under a `pluginDigest`.
const PINNED: [&str; 2] = ["ledger", "vault"];
const AT_REST: [(&str, &str); 2] = [("bundle-at-rest", "ledger"), ("chart-at-rest", "vault")];
/// The same for those that are upgrading, and the Job that each waits for.
const UPGRADING: [(&str, &str, &str); 3] = [
    ("bundle-at-step", "ledger", "migration"),
    ("bundle-in-hook", "ledger", "backup"),
    ("chart-in-hook", "vault", "post-upgrade"),
];

/// A bundle with a password, a pre-upgrade hook, and steps that must not run twice.
fn write_bundle(folder: &Path) -> Result<()> {
    let local = |object: Value| object.with(json!({"metadata": {"namespace": null}}));
    let (migration, settings) = (local(job("migration", STEP_IMAGE)), local(config_map("settings")));
    let once = json!([
        {"op": "test", "path": "/data/key", "value": "value"},
        {"op": "replace", "path": "/data/key", "value": "migrating"},
    ]);
    let steps = json!([
        {"to": [VERSIONS[1]], "jsonPatch": {"target": reference(&settings), "patch": once}},
        {"to": [VERSIONS[1]], "apply": migration},
        {"to": [VERSIONS[1]], "waitUntilHealthy": reference(&migration)},
    ]);
    let description =
        json!({"name": "ledger", "engine": "manifests", "generated": ["admin"], "upgrade": steps});
    for version in VERSIONS {
        let backup = job("backup", HOOK_IMAGE).annotated(keys::HOOK, "pre-upgrade");
        let workload = deployment("ledger", &format!("ledger:{version}"));
        fs::create_dir_all(folder.join(version))?;
        for (file, object) in [("backup", backup), ("workload", workload), ("settings", settings.clone())] {
            fs::write(folder.join(format!("{version}/{file}.json")), local(object).to_string())?;
        }
        let login = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: login\ndata:\n  password: {{ generated.admin | b64encode }}\n";
        fs::write(folder.join(format!("{version}/login.yaml.j2")), login)?;
    }
    Ok(fs::write(folder.join("plugin.yaml"), description.to_string())?)
}

/// The chart `vault` at each version. Its CRD is left out, because only one Addon could own it.
async fn write_charts(plugins: &Path) -> Result<()> {
    for version in VERSIONS {
        let chart = plugins.join(format!("vault-{version}"));
        succeeds(Command::new("cp").arg("-R").arg(paths::checkout().join("tests/charts/vault")).arg(&chart))
            .await?;
        fs::remove_dir_all(chart.join("crds"))?;
        fs::write(chart.join("Chart.yaml"), format!("{{apiVersion: v2, name: vault, version: {version}}}"))?;
    }
    Ok(())
}

/// Gives a stopped host another program and engines. They are compiled first, which may outlast a wait.
async fn install_release(host: &mut Host, program: PathBuf, engines: &Path) -> Result<()> {
    for engine in ENGINES {
        let file = host.add_plugin(&engines.join(engine))?;
        let mut inspect = Command::new(&program);
        inspect.env_clear().env("DAVIT_CACHE_DIR", paths::compile_cache()).kill_on_drop(true);
        succeeds(inspect.args(["plugin", "inspect"]).arg(file)).await?;
    }
    host.set_program(program);
    Ok(())
}

/// Installs a set of each of [`PINNED`], and an Addon with the same pin. Returns the sets' revisions.
async fn install_pinned(rig: &Rig) -> Result<Vec<String>> {
    fleet::register(&rig.hub, Host::NAMESPACE, rig.hub.davit().kubeconfig(), json!({})).await?;
    let mut revisions = Vec::new();
    for plugin in PINNED {
        let spec = |name: &str| json!({"plugin": plugin, "version": VERSIONS[0], "targetNamespace": format!("{name}-at-rest")});
        let (set, pinned) = (format!("{plugin}-set"), format!("{plugin}-pinned"));
        rig.hub.apply(&crate::addon_sets::set(&set, spec(&set))).await?;
        revisions.push(rig.set_ready(&set, 1).await?.revision);
        let pin = rig.hub.get(&addon_path(&format!("{set}-edge"))).await?["spec"]["pluginDigest"].take();
        rig.install(&pinned, spec(&pinned).with(json!({"pluginDigest": pin}))).await?;
    }
    Ok(revisions)
}

/// The identity of every pod, once no Deployment is rolling.
async fn pods(rig: &Rig) -> Result<String> {
    let has_rolled_out = |live: &Value| {
        let status = &live["status"];
        status["observedGeneration"] == live["metadata"]["generation"]
            && ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|count| status[count] == 1)
    };
    let all_have = |list: &Value| list["items"].as_array().is_some_and(|all| all.iter().all(has_rolled_out));
    rig.hub.wait_for("/apis/apps/v1/deployments", all_have).await?;
    rig.settle().await?;
    rig.hub.kubectl("get pods --all-namespaces --output=custom-columns=:.metadata.name,:.metadata.uid").await
}

/// The passwords and certificates that the plugins generated.
async fn generated(rig: &Rig) -> Result<Vec<Value>> {
    let secrets = rig.hub.list(&format!("/api/v1/secrets?labelSelector={}", keys::MANAGED)).await?;
    Ok(secrets.into_iter().map(|mut secret| secret["data"].take()).collect())
}

#[tokio::test]
async fn this_build_takes_over_from_a_release_at_rest_and_in_the_middle_of_upgrades() -> Result<()> {
    let Some(released) = env::var_os("DAVIT_RELEASED_BINARY").filter(|path| !path.is_empty()) else {
        // Not `eprintln!`, whose output the test runner captures.
        let want = "DAVIT_RELEASED_BINARY and DAVIT_RELEASED_PLUGINS";
        return Ok(writeln!(
            std::io::stderr(),
            "SKIPPED: the takeover test did NOT run, for want of {want}"
        )?);
    };
    let engines = env::var_os("DAVIT_RELEASED_PLUGINS").context("set DAVIT_RELEASED_PLUGINS too")?;
    let hub = Cluster::acquire().await?;
    let mut rig = Rig { host: Host::new(hub.davit().clone())?, hub };
    write_bundle(&rig.host.plugins().join("ledger"))?;
    write_charts(&rig.host.plugins()).await?;
    install_release(&mut rig.host, released.into(), engines.as_ref()).await?;
    rig.host.start()?;

    let all: Vec<_> = AT_REST.into_iter().chain(UPGRADING.map(|(name, plugin, _)| (name, plugin))).collect();
    for (name, plugin) in &all {
        let spec =
            json!({"plugin": plugin, "version": VERSIONS[0], "targetNamespace": name, "timeout": "1h"});
        rig.install(name, spec).await?;
    }
    for (name, _) in AT_REST {
        rig.change(name, json!({"version": VERSIONS[1]})).await?;
        rig.ready(name).await?;
    }
    let revisions_of_sets = install_pinned(&rig).await?;
    for ((name, _, job), image) in UPGRADING.into_iter().zip([STEP_IMAGE, HOOK_IMAGE, HOOK_IMAGE]) {
        rig.hub.testbed().break_image(image);
        rig.change(name, json!({"version": VERSIONS[1]})).await?;
        rig.reports(name, &[&format!("Job {name}/{job}")]).await?;
        let pods = format!("/api/v1/namespaces/{name}/pods?labelSelector=job-name={job}");
        rig.hub.wait_for(&pods, |pods| pods["items"][0].is_object()).await?;
    }
    let (pods_before, generated_before) = (pods(&rig).await?, generated(&rig).await?);
    let mut before = Vec::new();
    for (name, _) in &all {
        before.push(rig.status(name).await?);
    }

    rig.host.terminate().await?;
    install_release(&mut rig.host, paths::davit()?, &paths::checkout().join("target/plugins")).await?;
    let audit = rig.hub.audit();
    rig.host.start()?;
    rig.host
        .eventually("the new host to take up the Addons", async || {
            ensure!(audit.requests()?.iter().any(|request| request.uri.contains("revision-of")));
            Ok(())
        })
        .await?;
    assert_eq!(pods(&rig).await?, pods_before);
    assert_eq!(changes(&audit)?, [""; 0]);
    for ((name, _), before) in all.iter().zip(&before) {
        let after = rig.status(name).await?;
        assert_eq!((after.phase, after.is_ready()), (before.phase, before.is_ready()), "{after:?}");
        assert_eq!((&after.version, after.revisions.failed), (&before.version, None), "{after:?}");
    }

    for (plugin, revision) in PINNED.into_iter().zip(revisions_of_sets) {
        for name in [format!("{plugin}-set-edge"), format!("{plugin}-pinned")] {
            let is_bound = |addon: &Value| addon["metadata"]["annotations"][keys::BUNDLE].is_string();
            rig.hub.wait_for(&addon_path(&name), is_bound).await?;
            assert_eq!(rig.ready(&name).await?.revisions.applied, Some(1));
        }
        assert_eq!(rig.set_ready(&format!("{plugin}-set"), 1).await?.revision, revision);
    }

    // The upgrades end with the Jobs that the release started. Only the steps after a hook are left to run.
    rig.hub.testbed().fix_images();
    for (name, _) in &all {
        assert_eq!(rig.ready(name).await?.version, VERSIONS[1]);
    }
    rig.settle().await?;
    let writes = audit.writes()?;
    let jobs = writes.iter().filter(|write| write.resource == "jobs" && write.code == 201);
    let jobs: Vec<_> = jobs.map(|write| format!("{}/{}", write.namespace, write.name)).collect();
    assert_eq!(jobs, ["bundle-in-hook/migration"]);
    assert!(!writes.iter().any(|write| write.namespace.ends_with("at-rest")), "{writes:#?}");

    for (name, _) in &all {
        let mut roll_back = davit()?;
        roll_back
            .args(["rollback", name, "1"])
            .env("KUBECONFIG", rig.hub.testbed().admin().kubeconfig_path());
        succeeds(&mut roll_back).await?;
        assert_eq!(rig.rolled_back(name).await?.version, VERSIONS[0]);
    }
    for workload in rig.hub.list("/apis/apps/v1/deployments").await? {
        assert!(tapp::image_of(&workload).ends_with(VERSIONS[0]), "{workload}");
    }
    assert_eq!(generated(&rig).await?, generated_before);
    Ok(())
}
