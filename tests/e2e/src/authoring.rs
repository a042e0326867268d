//! `davit plugin test` on every shipped plugin: offline, crashing everywhere, and on a real API server.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use davit_testbed::{Testbed, paths};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

/// The arguments that name each plugin that has scenarios, and those scenarios.
fn shipped() -> Result<Vec<[String; 2]>> {
    let mut suites = Vec::new();
    for folder in fs::read_dir(paths::checkout().join("plugins"))? {
        let folder = folder?;
        let scenarios = folder.path().join("scenarios");
        if scenarios.is_dir() {
            // A bundle is its own plugin.
            let is_bundle = folder.path().join("plugin.yaml").is_file();
            let plugin =
                if is_bundle { folder.path() } else { paths::plugin(&folder.file_name().to_string_lossy())? };
            suites.push([plugin, scenarios].map(|path| path.display().to_string()));
        }
    }
    ensure!(!suites.is_empty(), "no plugin has scenarios");
    Ok(suites)
}

fn command(arguments: &[&str]) -> Result<Command> {
    let mut davit = Command::new(paths::davit()?);
    davit.args(arguments).current_dir(paths::checkout()).env_clear().kill_on_drop(true);
    davit.env("DAVIT_CACHE_DIR", paths::compile_cache());
    Ok(davit)
}

/// The exit code, and all that it printed.
async fn davit(arguments: &[&str]) -> Result<(i32, String)> {
    let output = command(arguments)?.output().await?;
    Ok((output.status.code().unwrap_or(-1), String::from_utf8([output.stdout, output.stderr].concat())?))
}

async fn test(suite: &[String; 2], options: &[&str]) -> Result<(i32, String)> {
    davit(&[&["plugin", "test", "--plugins", "target/plugins", &suite[0], &suite[1]], options].concat()).await
}

fn tapp(scenarios: impl Into<PathBuf>) -> Result<[String; 2]> {
    Ok([paths::plugin("tapp-controller")?, scenarios.into()].map(|path| path.display().to_string()))
}

/// The names of the objects of every kind that the scenarios create.
async fn contents(testbed: &Testbed) -> Result<String> {
    let kinds = "crd,namespaces,deployments,daemonsets,services,secrets,clusterrolebindings,validatingwebhookconfigurations";
    testbed.admin().kubectl(&["get", kinds, "--all-namespaces", "--output=name"]).await
}

#[tokio::test]
async fn every_plugin_passes_its_checks_and_survives_a_crash_after_every_write() -> Result<()> {
    for suite in shipped()? {
        let (code, output) = test(&suite, &["--crash-everywhere"]).await?;
        assert!(code == 0 && output.contains("(survives "), "{output}");
    }
    Ok(())
}

#[tokio::test]
async fn the_core_keeps_its_rules_of_time_and_status() -> Result<()> {
    let suite = [paths::guest("scripted")?.display().to_string(), "tests/guests/scripted/scenarios".into()];
    let (code, output) = test(&suite, &["--no-checks", "--crash-everywhere"]).await?;
    assert!(code == 0, "{output}");
    Ok(())
}

#[tokio::test]
async fn every_scenario_has_the_same_outcome_on_a_real_server_and_leaves_nothing() -> Result<()> {
    let testbed = Testbed::start().await?;
    let kubeconfig = testbed.admin().kubeconfig_path().display().to_string();

    let in_use = contents(&testbed).await?;
    let (code, output) = test(&shipped()?[0], &["--no-checks", "--kubeconfig", &kubeconfig]).await?;
    assert!(code == 2 && output.contains("looks in use (it has Namespace testbed)"), "{output}");
    assert_eq!(contents(&testbed).await?, in_use);

    testbed.admin().kubectl(&["delete", "namespace", "testbed"]).await?;
    let before = contents(&testbed).await?;
    for suite in shipped()? {
        let (_, offline) = test(&suite, &["--no-checks"]).await?;
        let (code, real) = test(&suite, &["--no-checks", "--kubeconfig", &kubeconfig]).await?;
        assert_eq!((code, real.lines().count()), (0, offline.lines().count()), "{real}");
        for (real, offline) in real.lines().zip(offline.lines()).take_while(|(line, _)| !line.is_empty()) {
            if real.starts_with("SKIP") && real.contains("it is for Kubernetes") {
                eprintln!("{real}");
            } else {
                assert_eq!(real, offline);
            }
        }
        assert_eq!(contents(&testbed).await?, before);
    }

    let [plugin, scenarios] = tapp(paths::checkout().join("plugins/tapp-controller/scenarios"))?;
    let arguments = ["plugin", "test", &plugin, &scenarios, "--no-checks", "--kubeconfig", &kubeconfig];
    let mut running = command(&arguments)?.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    // Once the first result is out, the second scenario is under way.
    running.stdout.as_mut().context("it has no output")?.read_u8().await?;
    let id = running.id().context("it has ended")?;
    Command::new("sh").args(["-c", &format!("kill -INT {id}")]).status().await?;
    let complaint = String::from_utf8(running.wait_with_output().await?.stderr)?;
    assert!(complaint.contains("interrupted; the cluster is cleaned up"), "{complaint}");
    assert_eq!(contents(&testbed).await?, before);

    // What was there before is not the test's to touch, and a scenario that fails cleans up too.
    let folder = tempfile::tempdir()?;
    let steps = "steps: [{install: {}}, {delete: Service/default/kubernetes}, {expect: {phase: Running}}]";
    fs::write(folder.path().join("meddle.yaml"), steps)?;
    let objects = tempfile::NamedTempFile::new()?;
    let options =
        ["--no-checks", "--kubeconfig", &kubeconfig, "--objects", &objects.path().to_string_lossy()];
    for (object, words) in [
        (
            "apiVersion: v1, kind: Namespace",
            "default/kubernetes was there before the test, so it is left alone",
        ),
        ("apiVersion: example.com/v1, kind: Widget", "pass its CRD too"),
    ] {
        fs::write(&objects, format!("{{{object}, metadata: {{name: kube-system}}}}"))?;
        let (code, output) = test(&tapp(folder.path())?, &options).await?;
        assert!(code == 1 && output.contains(words), "{output}");
    }
    assert_eq!(contents(&testbed).await?, before);
    Ok(())
}

#[tokio::test]
async fn the_manuals_command_and_scenario_pass() -> Result<()> {
    let manual = fs::read_to_string(paths::checkout().join("docs/scenarios.md"))?;
    let first = |language: &str| {
        manual.split("```").find_map(|block| block.strip_prefix(language)).unwrap_or_default()
    };
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("rollback.yaml"), first("yaml\n"))?;
    std::os::unix::fs::symlink(paths::checkout().join("target/plugins"), folder.path().join("plugins"))?;
    let arguments: Vec<_> = first("sh\ndavit ").split_whitespace().collect();
    let ended = command(&arguments)?.current_dir(folder.path()).output().await?;
    let output = String::from_utf8([ended.stdout, ended.stderr].concat())?;
    assert!(ended.status.success() && output.contains("ok    An upgrade whose pods never start"), "{output}");
    Ok(())
}

#[tokio::test]
async fn a_failure_exits_1_with_a_report_and_an_unreadable_scenario_exits_2() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (scenario, report) = (folder.path().join("s.yaml"), folder.path().join("junit.xml"));
    fs::write(&scenario, "steps:\n- install: {}\n- expect: {phase: Failed}\n")?;
    let (code, output) =
        test(&tapp(&scenario)?, &["--no-checks", "--junit", &report.to_string_lossy()]).await?;
    assert!(code == 1 && output.contains("s.yaml:3, step 2") && !output.contains('\x1b'), "{output}");
    assert!(fs::read_to_string(report)?.contains(r#"<failure message="the phase is Running, not Failed">"#));

    fs::write(&scenario, "steps:\n- install: {}\n- expect: {fase: Failed}\n")?;
    let (code, output) = test(&tapp(&scenario)?, &[]).await?;
    assert!(code == 2 && output.contains("s.yaml:3: steps[1].expect.fase: unknown field"), "{output}");
    Ok(())
}
