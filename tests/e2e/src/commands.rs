//! `davit status`, `diff`, `history`, `rollback` and `retry`.

use std::path::PathBuf;
use std::process::Stdio;

use davit_testbed::{WAIT_TIMEOUT, paths};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::support::objects::ObjectExt;
use crate::support::*;

fn command(rig: &Rig, line: &str) -> Result<Command> {
    let mut command = programs::davit()?;
    command.args(line.split(' ')).env("KUBECONFIG", rig.hub.testbed().admin().kubeconfig_path());
    Ok(command)
}

/// Asserts the exit code, and returns all that was printed.
pub(crate) async fn davit(rig: &Rig, line: &str, code: i32) -> Result<String> {
    let output = command(rig, line)?.output().await?;
    let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
    assert_eq!(output.status.code(), Some(code), "davit {line}: {printed}");
    assert!(!printed.contains('\x1b'), "colour off a terminal: {printed:?}");
    Ok(printed)
}

/// The kubeconfig of a user who may read Davit's resources only in the host's namespace, which is its context's.
async fn namespaced_reader(rig: &Rig) -> Result<PathBuf> {
    let user = rig.hub.testbed().service_account("default", "reader").await?;
    let rbac = |kind: &str| {
        let metadata = json!({"namespace": "davit-system", "name": "reader"});
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": metadata})
    };
    let rules = json!([{"apiGroups": ["davit.dev"], "resources": ["*"], "verbs": ["get", "list"]}]);
    rig.hub.apply(&rbac("Role").with(json!({"rules": rules}))).await?;
    let binding = rbac("RoleBinding").with(json!({
        "roleRef": {"kind": "Role", "name": "reader"},
        "subjects": [{"kind": "ServiceAccount", "namespace": "default", "name": "reader"}],
    }));
    rig.hub.apply(&binding).await?;
    let mut kubeconfig: Value = serde_json::from_str(user.kubeconfig())?;
    kubeconfig["contexts"][0]["context"]["namespace"] = "davit-system".into();
    let file = rig.hub.testbed().folder().join("namespaced-reader.kubeconfig");
    std::fs::write(&file, kubeconfig.to_string())?;
    Ok(file)
}

#[tokio::test]
async fn status_shows_what_an_addon_waits_for_and_rollback_and_retry_move_it() -> Result<()> {
    let rig = Rig::start().await?;
    assert_eq!(davit(&rig, "status", 0).await?, "There are no Addons.\n");
    assert_mentions(&davit(&rig, "status tapp", 2).await?, &["there is no Addon davit-system/tapp"]);
    davit(&rig, "status -A --check", 0).await?;
    let as_reader = format!("--kubeconfig={}", namespaced_reader(&rig).await?.display());

    let mut watch = command(&rig, "status --watch")?.stdout(Stdio::piped()).spawn()?;
    let mut watched = BufReader::new(watch.stdout.take().unwrap()).lines();
    assert_eq!(watched.next_line().await?.unwrap(), "There are no Addons.");
    rig.install("tapp", tapp::spec(json!({"version": "v1.1.1"}))).await?;
    while !tokio::time::timeout(WAIT_TIMEOUT, watched.next_line()).await??.unwrap().contains("Running") {}
    drop(watch);

    rig.hub.testbed().break_image(&tapp::image("v1.2.1"));
    rig.change("tapp", json!({"version": "v1.2.1"})).await?;
    rig.wait_for("tapp", "told of the image", |status| status.reason.contains("ImagePullBackOff")).await?;
    let detail = davit(&rig, "status tapp", 0).await?;
    let tree =
        ["Deployment kube-system/tapp-controller", "└─ Pod kube-system/tapp-controller-", "ImagePullBackOff"];
    assert_mentions(&detail, &[&["v1.1.1 -> v1.2.1", "Waits for:", "Gives up at:"][..], &tree].concat());
    let all: Value = serde_json::from_str(&davit(&rig, "status -o json", 0).await?)?;
    let rows = &all["addons"];
    assert_eq!(all["addonSets"], json!([]));
    assert_eq!([&rows[0]["phase"], &rows[0]["ready"]], [&json!("Checking"), &json!(false)]);

    for line in ["status --check", "status tapp --check -o json"] {
        assert_mentions(&davit(&rig, line, 1).await?, &["not Ready: Addon davit-system/tapp"]);
    }
    // The reader is refused in the namespace that is given as the host's, and in all namespaces at once.
    let found = davit(&rig, &format!("status tapp --host-namespace=other {as_reader}"), 0).await?;
    assert_mentions(&found, &["davit-system/tapp"]);
    assert_mentions(&davit(&rig, &format!("status {as_reader}"), 0).await?, &["the context's", "Checking"]);
    assert_mentions(
        &davit(&rig, &format!("status --check {as_reader}"), 2).await?,
        &["cannot list", "pass -n"],
    );
    davit(&rig, &format!("status --check -n davit-system {as_reader}"), 1).await?;
    for verb in ["retry", "rollback"] {
        let printed = davit(&rig, &format!("{verb} tapp --host-namespace=other {as_reader}"), 2).await?;
        assert_mentions(
            &printed,
            &["warning: using Addon davit-system/tapp", "cannot read Addon other/tapp"],
        );
    }
    let refused = davit(&rig, &format!("retry absent --host-namespace=other {as_reader}"), 2).await?;
    assert!(refused.contains("your rights") && !refused.contains("lists them all"), "{refused}");
    assert_mentions(&davit(&rig, &format!("status -A {as_reader}"), 2).await?, &["cannot list"]);

    assert_mentions(&davit(&rig, "rollback tapp 7", 2).await?, &["revision 7", "1, 2"]);
    davit(&rig, "rollback davit-system/tapp", 0).await?;
    rig.stalled("tapp", "RolledBack").await?;
    let listed = rig.hub.kubectl("get addons -n davit-system").await?;
    assert!(listed.trim_end().ends_with(" RolledBack"), "{listed}");
    assert_mentions(&rig.hub.kubectl("get addons -n davit-system -o wide").await?, &["was rolled back"]);
    assert_eq!(tapp::image_of(&rig.hub.get(tapp::DEPLOYMENT).await?), tapp::image("v1.1.1"));
    let diff = davit(&rig, &format!("diff tapp --plugins {}", rig.host.plugins().display()), 1).await?;
    assert_mentions(&diff, &["revision 2 was rolled back", "A retry would", &tapp::image("v1.2.1")]);
    let history: Value = serde_json::from_str(&davit(&rig, "history tapp -o json", 0).await?)?;
    assert_eq!(
        [&history[1]["state"], &history[2]["state"]],
        [&json!(["failed"]), &json!(["applied", "healthy"])]
    );
    assert_mentions(&davit(&rig, "history tapp", 0).await?, &["rollback to 1"]);

    rig.hub.testbed().fix_images();
    davit(&rig, "retry tapp", 0).await?;
    tokio::time::timeout(WAIT_TIMEOUT, davit(&rig, "status tapp --check --watch", 0)).await??;
    assert_eq!(rig.ready("tapp").await?.version, "v1.2.1");

    let mut first = rig.revisions().await?.remove(0);
    (first["apiVersion"], first["kind"], first["data"]["revision"]) =
        ("v1".into(), "Secret".into(), "".into());
    first["metadata"]
        .as_object_mut()
        .unwrap()
        .retain(|key, _| ["name", "namespace", "labels"].contains(&&**key));
    rig.hub.delete(&path_of(&first)).await?;
    rig.hub.apply(&first).await?;
    assert_mentions(&davit(&rig, "history tapp", 0).await?, &["revision 1 is damaged", "rollback to 1"]);
    Ok(())
}

#[tokio::test]
async fn diff_states_deletions_masks_secrets_and_writes_nothing() -> Result<()> {
    let (rig, plugin) = (Rig::scripted().await?, paths::guest("scripted")?);
    let object = |kind, name, field: &str, value| json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, field: {"key": value}});
    let spec = |password, setting, last| {
        let objects = [
            object("Secret", "login", "stringData", password),
            object("ConfigMap", "settings", "data", setting),
            object("ConfigMap", last, "data", "$(release)"),
        ];
        json!({"plugin": "scripted", "values": {"objects": objects}})
    };
    rig.install("app", spec("old password", "slow", "going")).await?;
    let plugins = format!("--plugins {}", rig.host.plugins().display());
    assert_mentions(&davit(&rig, &format!("diff app {plugins}"), 0).await?, &["no change"]);

    let file = rig.hub.testbed().folder().join("changed.json");
    std::fs::write(&file, addon("app", spec("new password", "fast", "coming")).to_string())?;
    let audit = rig.hub.testbed().audit(rig.hub.testbed().admin());
    let diff = davit(&rig, &format!("diff -f {} {plugins}", file.display()), 1).await?;
    let expected = [
        "-   key: slow",
        "+   key: fast",
        "*** (after)",
        "coming would be created",
        "going would be DELETED",
    ];
    assert_mentions(&diff, &expected);
    assert!(!diff.contains("password") && !diff.contains("cGFzc3dvcmQ"), "{diff}");
    for (state, code, words) in [
        ("Removed", 1, ["an uninstall", "0 to create, 0 to update, 3 to delete"]),
        ("Unmanaged", 0, ["Addon davit-system/app", "no change"]),
    ] {
        let mut spec = spec("new password", "fast", "coming");
        spec["managementState"] = state.into();
        std::fs::write(&file, addon("app", spec).to_string())?;
        assert_mentions(&davit(&rig, &format!("diff -f {} {plugins}", file.display()), code).await?, &words);
    }
    // A new Addon may depend on another in the same input, but not on one that is nowhere.
    let new = |name, depends_on: &[&str]| {
        let values = json!({"objects": [object("ConfigMap", name, "data", "new")]});
        addon(
            name,
            json!({"plugin": "scripted", "dependsOn": depends_on, "values": values, "images": [{"name": "absent", "newTag": "x"}]}),
        )
    };
    for (addons, code, words) in [
        (json!([new("one", &["two"]), new("two", &[])]), 1, "one would be created"),
        (json!([new("one", &["two"])]), 2, "DependencyNotReady"),
    ] {
        std::fs::write(&file, addons.to_string())?;
        let output = command(&rig, &format!("diff -f - {plugins}"))?
            .stdin(std::fs::File::open(&file)?)
            .output()
            .await?;
        let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
        assert!(output.status.code() == Some(code) && printed.contains(words), "{printed}");
        assert_eq!(printed.contains("warning: spec.images[0] (absent)"), code == 1, "{printed}");
    }
    let writes = audit.writes()?;
    assert!(writes.iter().all(|write| write.uri.contains("dryRun=All")), "{writes:#?}");

    let mut bytes = std::fs::read(&plugin)?;
    let at = bytes.windows(13).position(|window| window == b"release=1.0.0").unwrap();
    bytes[at..at + 13].copy_from_slice(b"release=1.1.0");
    let release = rig.hub.testbed().folder().join("next.wasm");
    std::fs::write(&release, bytes)?;
    let diff = davit(&rig, &format!("diff --plugin {}", release.display()), 1).await?;
    assert_mentions(
        &diff,
        &["Addon davit-system/app", r#"+   key: "1.1.0""#, "0 to create, 1 to update, 0 to delete"],
    );

    std::fs::write(&file, addon("app", json!({"plugin": "scripted", "version": "v9"})).to_string())?;
    assert_mentions(
        &davit(&rig, &format!("diff -f {} {plugins}", file.display()), 2).await?,
        &["UnknownVersion", "v1, v2, v3"],
    );
    Ok(())
}
