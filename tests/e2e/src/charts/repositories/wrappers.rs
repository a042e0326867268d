//! A chart under a wrapper with code, and under a `plugin.yaml`.

use super::*;

fn example(path: &str) -> PathBuf {
    paths::checkout().join("plugins/examples/wrapper").join(path)
}

/// `davit plugin VERB PLUGIN`, with the engines in `engines`.
fn plugin_command(verb: &str, plugin: &Path, engines: &Path) -> Result<Command> {
    let mut command = davit()?;
    command.args(["plugin", verb]).arg(plugin).arg("--plugins").arg(engines);
    Ok(command)
}

/// A folder with the two engines, and no other plugin to compile.
async fn engines() -> Result<TempDir> {
    let folder = tempfile::tempdir()?;
    for engine in [engine().await?, paths::plugin("manifests")?] {
        copy(&engine, folder.path()).await?;
    }
    Ok(folder)
}

#[tokio::test]
async fn the_plugin_commands_find_a_wrapped_chart_in_a_folder_a_repository_or_a_directory() -> Result<()> {
    let (wrapper, engines) = (paths::guest("managed-shop")?, engines().await?);
    let command = |verb| plugin_command(verb, &wrapper, engines.path());
    assert_mentions(&succeeds(&mut command("inspect")?).await?, &["Wraps:", "shop 0.1.0 at 2.0.0"]);
    let refusal = succeeds(&mut command("render")?).await.expect_err("the chart is nowhere");
    assert_mentions(&refusal.to_string(), &["shop 0.1.0 was not found", "--wrapped"]);
    let refusal = succeeds(command("render")?.arg("--wrapped").arg(own_chart("gate"))).await;
    assert_mentions(&refusal.expect_err("it is another chart").to_string(), &["there is gate "]);

    let expected = succeeds(command("render")?.arg("--wrapped").arg(example("shop"))).await?;
    assert_mentions(&expected, &["shop-api:2.0.0", "automountServiceAccountToken: false"]);
    let repository = Repository::start().await?;
    repository.publish(&example("shop"), &["0.1.0"], &[]).await?;
    assert_eq!(succeeds(command("render")?.args(["--wrapped", &repository.url])).await?, expected);

    copy(&example("shop"), engines.path()).await?;
    assert_eq!(succeeds(&mut command("render")?).await?, expected);
    succeeds(command("test")?.arg(example("scenarios"))).await.map(drop)
}

#[tokio::test]
async fn a_set_installs_a_wrapper_whose_chart_comes_from_a_repository() -> Result<()> {
    let (repository, rig) = (Repository::start().await?, empty_host().await?);
    repository.publish(&example("shop"), &["0.1.0"], &[]).await?;
    rig.load(paths::guest("managed-shop")?).await?;
    let target = register(&rig.hub, Host::NAMESPACE, rig.hub.davit().kubeconfig(), json!({})).await?;
    reachability(&rig.hub, &target, "Connected").await?;
    let template =
        |version| json!({"plugin": "managed-shop", "version": version, "targetNamespace": "default"});
    let set = rig.hub.apply(&crate::addon_sets::set("fleet", template("1.0.0"))).await?;
    let names_the_chart = |set: &Value| set["status"].to_string().contains("managed-shop wraps shop 0.1.0");
    rig.hub.wait_for(&path_of(&set), names_the_chart).await?;

    rig.hub.apply(&addon_plugin("shop", json!({"repository": repository.url}))).await?;
    rig.set_ready("fleet", 1).await?;
    let diff = format!("diff fleet-edge --plugins {}", rig.host.plugins().display());
    crate::commands::davit(&rig, &diff, 0).await?;
    let edited = copy(&example("shop"), repository.folder.path()).await?;
    fs::write(
        edited.join("templates/extra.yaml"),
        fs::read_to_string(edited.join("templates/deployments.yaml"))?.replace("$.Release.Name", "\"extra\""),
    )?;
    let diff = format!("diff --plugin {} --plugins {}", edited.display(), rig.host.plugins().display());
    assert_mentions(&crate::commands::davit(&rig, &diff, 1).await?, &["fleet", "extra-worker"]);

    rig.hub.apply(&crate::addon_sets::set("fleet", template("2.0.0"))).await?;
    rig.wait_for("fleet-edge", "upgraded", |status| status.is_ready() && status.version == "2.0.0").await?;
    let api = rig.hub.get("/apis/apps/v1/namespaces/default/deployments/fleet-api").await?;
    assert_mentions(&api["spec"]["template"].to_string(), &["shop-api:2.0.0"]);
    Ok(())
}

#[tokio::test]
async fn a_plugin_yaml_gives_a_chart_health_rules_steps_and_defaults() -> Result<()> {
    let (folder, engines) = (tempfile::tempdir()?, engines().await?);
    let chart = copy(&example("shop"), folder.path()).await?;
    let settings = r#"
name: shop
engine: helm
values: {workers: 4}
health:
- {kind: Deployment.apps, healthy: 'object.metadata.labels.approved == "yes"'}
"#;
    let scenario = "
steps:
- install: {crds: Skip}
- expect: {phase: Checking, objects: {Deployment/shop-worker: {spec.replicas: 4}}}
- edit: {Deployment/shop-api: {metadata.labels: {approved: 'yes'}}}
- edit: {Deployment/shop-worker: {metadata.labels: {approved: 'yes'}}}
- expect: {phase: Running, objects: {Deployment/shop-api: {metadata.uid: {$remember: first}}}}
- plugin: next/shop
- change: {version: 0.2.0}
- expect: {objects: {Deployment/shop-api: {metadata.uid: {$differs: first}}}}
";
    fs::write(chart.join("plugin.yaml"), settings)?;
    fs::write(folder.path().join("life.yaml"), scenario)?;
    fs::create_dir(folder.path().join("next"))?;
    let next = copy(&chart, &folder.path().join("next")).await?;
    let step = "upgrade: [{recreate: {apiVersion: apps/v1, kind: Deployment, name: shop-api}}]";
    fs::write(next.join("plugin.yaml"), format!("{settings}{step}"))?;
    fs::write(next.join("Chart.yaml"), "{apiVersion: v2, name: shop, version: 0.2.0}")?;
    let command = |verb| plugin_command(verb, &chart, engines.path());
    succeeds(command("test")?.arg(folder.path().join("life.yaml")).arg("--no-checks")).await?;

    for (wrong, words) in [("helth: []", "helth"), ("generated: [key]", "no meaning for a chart")] {
        fs::write(chart.join("plugin.yaml"), format!("{settings}{wrong}"))?;
        let refusal = succeeds(&mut command("inspect")?).await.expect_err("it would have no effect");
        assert_mentions(&refusal.to_string(), &["plugin.yaml:7", words]);
    }

    fs::remove_file(engines.path().join("manifests.wasm"))?;
    let refusal = succeeds(&mut command("inspect")?).await.expect_err("nothing can read the file");
    assert_mentions(&refusal.to_string(), &["manifests.wasm"]);
    // As in Davit 0.1.0.
    fs::write(chart.join("plugin.yaml"), "{name: our-shop, engine: helm}")?;
    assert_mentions(&succeeds(&mut command("render")?).await?, &["name: shop-api"]);
    Ok(())
}

#[tokio::test]
async fn a_host_loads_both_engines_for_a_chart_with_a_plugin_yaml() -> Result<()> {
    let (folder, rig) = (tempfile::tempdir()?, empty_host().await?);
    let chart = copy(&example("shop"), folder.path()).await?;
    let rule = "{kind: Deployment.apps, healthy: 'false', message: '\"the rule was asked\"'}";
    fs::write(chart.join("plugin.yaml"), format!("{{name: shop, engine: helm, health: [{rule}]}}"))?;
    package(&chart, None, &rig.host.plugins()).await?;
    let (_, refusal) = rig.listed("refused", "shop-0.1.0.tgz").await?;
    assert_mentions(&refusal.to_string(), &["needs the engine `manifests`"]);

    rig.host.add_plugin(&paths::plugin("manifests")?)?;
    rig.create("shop", json!({"plugin": "shop", "targetNamespace": "default"})).await?;
    let is_judged = |status: &Status| status.reason.contains("the rule was asked");
    rig.wait_for("shop", "judged by the rule", is_judged).await.map(drop)
}

#[tokio::test]
async fn a_capture_replays_a_wrappers_stuck_job_step_and_a_chart_that_generates_secrets() -> Result<()> {
    const LOGIN: &str = r#"{{- $password := randAlphaNum 20 }}
apiVersion: v1
kind: Secret
metadata: {name: login}
data: {password: {{ b64enc $password }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: derived}
data: {sum: {{ sha256sum $password | quote }}, short: {{ sha1sum $password | trunc 8 | quote }}, line: "a:{{ $password }}"}
"#;
    let (rig, folder) = (empty_host().await?, tempfile::tempdir()?);
    let chart = copy(&example("shop"), folder.path()).await?;
    fs::write(chart.join("templates/login.yaml"), LOGIN)?;
    // The wrapper may write no Secret, so the chart is also installed by itself.
    let own = fs::read_to_string(chart.join("Chart.yaml"))?.replace("name: shop", "name: keys");
    fs::write(chart.join("Chart.yaml"), own)?;
    for chart in [&chart, &example("shop")] {
        rig.load(package(chart, None, folder.path()).await?).await?;
    }
    rig.load(paths::guest("managed-shop")?).await?;
    let spec = |plugin, version| json!({"plugin": plugin, "version": version, "targetNamespace": "default"});
    rig.install("keys", spec("keys", "0.1.0")).await?;
    rig.install("shop", spec("managed-shop", "1.0.0")).await?;
    rig.hub.testbed().break_image("registry.example.com/shop-migrate:2.0.0");
    rig.change("shop", json!({"version": "2.0.0"})).await?;
    rig.reports("shop", &["Job default/shop-migrate", "ImagePullBackOff"]).await?;

    let login = rig.hub.get("/api/v1/namespaces/default/secrets/login").await?;
    let derived = rig.hub.get("/api/v1/namespaces/default/configmaps/derived").await?;
    let secrets = [&login["data"]["password"], &derived["data"]["sum"], &derived["data"]["line"]];
    // A restored host names the Job of a step only when it next looks at it.
    for (name, verdict) in [("keys", "the replay ends the same"), ("shop", "ends in the same reason")] {
        let line = format!("capture {name} --out - --plugins {}", rig.host.plugins().display());
        let printed = crate::commands::davit(&rig, &line, 0).await?;
        assert!(
            printed.lines().filter(|line| line.starts_with("warning")).all(|it| it.contains(verdict)),
            "{printed}"
        );
        assert_mentions(&printed, &[verdict]);
        assert!(secrets.iter().all(|it| !printed.contains(it.as_str().unwrap())), "{printed}");
    }
    Ok(())
}
