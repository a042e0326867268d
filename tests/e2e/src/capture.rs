//! `davit capture`: what a real host did is replayed offline, from a file that holds no secret.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use base64::prelude::*;
use davit_api::keys;
use davit_testbed::{Host, paths};
use flate2::read::GzDecoder;

use crate::commands::davit;
use crate::support::objects::*;
use crate::support::scripted::*;
use crate::support::*;

/// Captures an Addon, and asserts that its file expects the host's very reason, and passes.
async fn capture(rig: &Rig, name: &str, reason: &str) -> Result<PathBuf> {
    let file = rig.hub.testbed().folder().join(format!("{name}.yaml"));
    let line = format!("capture {name} --out {} --plugins {}", file.display(), rig.host.plugins().display());
    let printed = davit(rig, &line, 0).await?;
    assert!(printed.contains("the replay ends the same") && !printed.contains("warning"), "{printed}");
    assert_eq!(read(&file)?["steps"][1]["expect"]["reason"], reason);
    replay(rig, &paths::guest("scripted")?, &file, 0).await?;
    Ok(file)
}

async fn replay(rig: &Rig, plugin: &Path, file: &Path, code: i32) -> Result<String> {
    davit(rig, &format!("plugin test {} {} --no-checks", plugin.display(), file.display()), code).await
}

fn read(file: &Path) -> Result<Value> {
    Ok(davit_yaml::value_of_text(&fs::read_to_string(file)?)?)
}

/// Keeps `restore`, and replaces what follows it.
fn continue_with(file: &Path, steps: Value) -> Result<()> {
    let steps = [&[json!("restore")], &steps.as_array().unwrap()[..]].concat();
    let mut scenario = read(file)?;
    scenario["steps"] = steps.into();
    Ok(fs::write(file, scenario.to_string())?)
}

/// Asserts that the next release of the plugin fails the scenario as it was captured, and that once it expects
/// the Addon to be ready, only that release passes.
async fn assert_becomes_a_regression_test(rig: &Rig, file: &Path) -> Result<()> {
    let (faulty, fixed) = (paths::guest("scripted")?, rig.hub.testbed().folder().join("fixed.wasm"));
    let mut bytes = fs::read(&faulty)?;
    let at = bytes.windows(13).position(|window| window == b"release=1.0.0").unwrap();
    bytes[at..at + 13].copy_from_slice(b"release=1.1.0");
    fs::write(&fixed, bytes)?;
    replay(rig, &fixed, file, 1).await?;
    continue_with(file, json!([{"expect": {"phase": "Running", "conditions": {"Ready": true}}}]))?;
    replay(rig, &fixed, file, 0).await?;
    replay(rig, &faulty, file, 1).await.map(drop)
}

/// The text itself, its hex, and its base64 at each offset within a longer text.
fn encodings(secret: &[u8]) -> Vec<String> {
    let base64 =
        |skipped: usize| BASE64_STANDARD.encode(&secret[skipped..][..(secret.len() - skipped) / 3 * 3]);
    let hex = secret.iter().map(|byte| format!("{byte:02x}")).collect();
    vec![String::from_utf8_lossy(secret).into(), hex, base64(0), base64(1), base64(2)]
}

#[tokio::test]
async fn a_stuck_upgrade_replays_to_the_same_reason_and_its_file_holds_no_secret() -> Result<()> {
    let rig = Rig::scripted().await?;
    let [given, rotated, single, looked_up, literal, in_url, removed] = [
        "g1ven-Value",
        "r0tated-Value",
        "s1ngle-Value",
        "l00ked-up-Data",
        "l1teral-Data",
        "1n-a-Url",
        "rem0ved-Data",
    ];
    let values = |text| {
        let data = json!({"values.yaml": format!("v3: {{refuseRender: {text}}}"), "one": single});
        secret("values", data).in_namespace(Host::NAMESPACE)
    };
    rig.hub.apply(&values(given)).await?;
    let last_applied = secret("site", json!({"token": looked_up, "old": removed})).to_string();
    let site = secret("site", json!({"token": looked_up}));
    rig.hub.apply(&site.annotated("kubectl.kubernetes.io/last-applied-configuration", &last_applied)).await?;

    let copies = json!({
        "file": format!("a: {given}\nb: $(password:db)\n"),
        "encoded": BASE64_STANDARD.encode(format!("user:{single}")),
        "url": format!("postgres://app:{in_url}@db/app"),
    });
    let spec = |image| {
        let args = [format!("--key={single}"), format!("--old={removed}")];
        let web = deployment("web", "").with_container(json!({"image": image, "args": args}));
        let login = secret("login", json!({"password": "$(password:db)", "other": literal}));
        let copies = config_map_with("copies", copies.clone()).annotated("note", literal);
        rendering(&[&web, &service("web"), &login, &copies]).with(json!({
            "values": {"lookups": [reference(&secret("site", json!({}))).with(json!({"into": "found"}))]},
            "targetNamespace": "default",
            "valuesFrom": [
                {"kind": "Secret", "name": "values"},
                {"kind": "Secret", "name": "values", "key": "one", "targetPath": "v3.refuseHealth"},
            ],
        }))
    };
    rig.install("app", spec("web:1")).await?;
    rig.hub.apply(&values(rotated)).await?;
    rig.create("app", spec("broken:$(release)")).await?;
    let status = rig.reports("app", &["old or surplus pods remain", "ImagePullBackOff"]).await?;

    let audit = rig.hub.testbed().audit(rig.hub.testbed().admin());
    let file = capture(&rig, "app", &status.reason).await?;
    assert!(audit.writes()?.is_empty(), "{:#?}", audit.writes()?);

    let mut secrets: Vec<Vec<u8>> =
        [given, rotated, single, looked_up, literal, in_url, removed].map(Vec::from).into();
    let login = rig.hub.live(&secret("login", json!({}))).await?;
    secrets.push(BASE64_STANDARD.decode(login["data"]["password"].as_str().unwrap())?);
    for stored in rig.revisions().await? {
        let packed = stored["data"]["revision"].as_str().unwrap();
        let revision: Value = serde_json::from_reader(GzDecoder::new(&*BASE64_STANDARD.decode(packed)?))?;
        let render = &revision["render"];
        let texts = [&render["context"]["seed"], &render["givenValues"], &render["pluginDigest"]];
        secrets.extend(texts.map(|text| text.as_str().unwrap().into()));
        secrets.push(packed[..60].into());
    }
    let text = fs::read_to_string(&file)?;
    for encoded in secrets.iter().flat_map(|secret| encodings(secret)) {
        assert!(!text.contains(&encoded), "{encoded} is in:\n{text}");
    }

    continue_with(&file, json!([{"wait": "1h"}, {"expect": {"reason": "RolledBack"}}]))?;
    replay(&rig, &paths::guest("scripted")?, &file, 0).await?;
    fs::write(&file, text)?;
    assert_becomes_a_regression_test(&rig, &file).await
}

#[tokio::test]
async fn a_failed_hook_replays_to_the_same_reason_whether_or_not_it_was_rolled_back() -> Result<()> {
    let rig = Rig::scripted().await?;
    for (name, policy, reason) in [("stays", "Stay", "HookFailed"), ("returns", "Rollback", "RolledBack")] {
        rig.roll_out(name, &[&config_map(name)]).await?;
        let migration = job(name, "crashing:$(release)").annotated(keys::HOOK, "pre-upgrade");
        rig.create(
            name,
            trying_once(&[&config_map(name), &migration]).with(json!({"onUpgradeFailure": policy})),
        )
        .await?;
        let status = rig
            .wait_for(name, reason, |status| status.is(Phase::Failed) || status.reason.starts_with(reason));
        assert_mentions(&status.await?.reason, &["pre-upgrade hook Job"]);
        rig.settle().await?;
        let file = capture(&rig, name, &rig.status(name).await?.reason).await?;

        // The Job fails again when it is run again, so the reason is not merely read back from the status.
        let again = json!({"reason": reason, "events": [if policy == "Stay" { "Failed" } else { reason }]});
        let mut steps = vec![json!({"annotate": {keys::RETRY: "1"}}), json!({"expect": again})];
        if policy == "Rollback" {
            // The rollback has removed the Job.
            steps.insert(0, json!({"pods": {"are": "crashing", "image": "crashing:1.0.0"}}));
        }
        continue_with(&file, steps.into())?;
        replay(&rig, &paths::guest("scripted")?, &file, 0).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_false_alarm_on_a_remote_cluster_replays_to_the_same_reason() -> Result<()> {
    let [hub, edge] = Cluster::acquire_several().await?;
    let rig = Rig::scripted_on(hub).await?;
    fleet::register(&rig.hub, Host::NAMESPACE, edge.davit().kubeconfig(), json!({})).await?;
    // Only the faulty release finds the object that it raises the alarm for.
    let alarm = json!({"target": reference(&config_map("by-$(release)")), "status": "Degraded", "message": "no quorum"});
    let lookup = reference(&namespace("default")).with(json!({"metadataOnly": true, "into": "found"}));
    let values = json!({"overrides": [alarm], "lookups": [lookup]});
    let spec = rendering(&[&deployment("web", "web:1"), &config_map("by-1.0.0")]);
    rig.create(
        "app",
        spec.with(json!({"clusterName": "edge", "targetNamespace": "default", "values": values})),
    )
    .await?;
    edge.wait_for(&path_of(&deployment("web", "")), |web| web["status"]["readyReplicas"] == 1).await?;
    rig.reports("app", &["no quorum"]).await?;
    rig.settle().await?;

    let file = capture(&rig, "app", &rig.status("app").await?.reason).await?;
    let text = fs::read_to_string(&file)?;
    let kubeconfig = davit_yaml::value_of_text(edge.davit().kubeconfig())?;
    for credential in kubeconfig["users"][0]["user"].as_object().unwrap().values().filter_map(Value::as_str) {
        assert!(encodings(credential.as_bytes()).iter().all(|it| !text.contains(it)), "{text}");
    }
    assert_becomes_a_regression_test(&rig, &file).await?;

    assert_eq!(fs::metadata(&file)?.permissions().mode() & 0o777, 0o600);
    assert_mentions(&davit(&rig, &format!("capture app --out {}", file.display()), 2).await?, &["--force"]);

    // A set's Addon reads its values from a snapshot.
    let values = secret("values", json!({"values.yaml": "v3: {refuseRender: hush-hush}"}));
    rig.hub.apply(&values.in_namespace(Host::NAMESPACE)).await?;
    let template = rendering(&[&config_map("of-set")])
        .with(json!({"targetNamespace": "default", "valuesFrom": [{"kind": "Secret", "name": "values"}]}));
    rig.hub.apply(&crate::addon_sets::set("fleet", template)).await?;
    rig.set_ready("fleet", 1).await?;
    assert!(!fs::read_to_string(capture(&rig, "fleet-edge", "").await?)?.contains("hush"));
    Ok(())
}

#[tokio::test]
async fn a_capture_says_what_it_could_not_read() -> Result<()> {
    let rig = Rig::scripted().await?;
    rig.roll_out("app", &[&config_map("c"), &service("web")]).await?;
    let user = rig.hub.testbed().service_account("default", "reporter").await?;
    let run = async |resources: &[&str]| {
        let rules = json!([{"apiGroups": ["*"], "resources": resources, "verbs": ["get", "list"]}]);
        rig.hub.apply(&cluster_role("reporter").with(json!({"rules": rules}))).await?;
        let mut command = programs::davit()?;
        let output =
            command.args(["capture", "app", "-o", "-"]).env("KUBECONFIG", user.kubeconfig_path()).output();
        anyhow::Ok(output.await?)
    };
    let binding =
        cluster_scoped("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "reporter").with(json!({
            "roleRef": {"kind": "ClusterRole", "name": "reporter"},
            "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": "reporter"}],
        }));
    rig.hub.apply(&binding).await?;

    let refused = run(&["addons"]).await?;
    assert!(refused.status.code() == Some(2) && refused.stdout.is_empty(), "{refused:?}");
    assert_mentions(&String::from_utf8(refused.stderr)?, &["needs to list the Secrets"]);

    let partial = run(&["addons", "addonplugins", "secrets", "namespaces", "configmaps"]).await?;
    assert!(partial.status.success(), "{partial:?}");
    for printed in [partial.stdout, partial.stderr] {
        let words = ["Service default/web is left out", "forbidden", "the replay was not tried"];
        assert_mentions(&String::from_utf8(printed)?, &words);
    }
    Ok(())
}
