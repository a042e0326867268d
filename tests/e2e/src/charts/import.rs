//! From Helm and from Flux to Davit, by the commands that `davit import` prints.

use super::lifecycle::{drop_in, helm_install, pods, rig};
use super::*;
use crate::commands::davit as run;
use crate::support::objects::{ObjectExt, definition, namespace, namespaced, secret};

const TOKEN: &str = "t0ken-of-the-release";

/// Runs the printed commands of the hand-over that contain `word`, in a shell as a user would.
async fn follow(rig: &Rig, printed: &str, word: &str) -> Result<String> {
    let (folder, kubeconfig) = (rig.hub.testbed().folder(), rig.hub.testbed().admin().kubeconfig_path());
    anyhow::ensure!(kubeconfig.is_file(), "kubectl would fall back to a default address");
    fs::write(folder.join("addon.yaml"), printed)?;
    let programs = [paths::davit()?, paths::kubernetes("kubectl")?];
    let commands =
        printed.lines().filter_map(|line| line.strip_prefix("#      ")).filter(|it| it.contains(word));
    let script = commands.collect::<Vec<_>>().join("\n");
    assert_ne!(script, "", "no {word} in {printed}");
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().env("PATH", std::env::join_paths(programs.iter().filter_map(|it| it.parent()))?);
    shell.env("HOME", folder).env("KUBECONFIG", kubeconfig).current_dir(folder);
    succeeds(shell.args(["-ec", &script])).await
}

async fn import(rig: &Rig, line: &str) -> Result<String> {
    let audit = rig.hub.testbed().audit(rig.hub.testbed().admin());
    let kubeconfig = rig.hub.testbed().admin().kubeconfig_path();
    let printed =
        succeeds(davit()?.env("KUBECONFIG", kubeconfig).arg("import").args(line.split(' '))).await?;
    assert!(audit.writes()?.is_empty() && !printed.contains(TOKEN), "{printed}");
    println!("{printed}");
    Ok(printed)
}

async fn diff(rig: &Rig, input: &str, code: i32) -> Result<String> {
    let (input, plugins) = (rig.hub.testbed().folder().join(input), rig.host.plugins());
    run(rig, &format!("diff -f {} --plugins {}", input.display(), plugins.display()), code).await
}

/// `vault` under another name, with a value that goes into a Secret and a Service that the server fills in.
async fn chart(name: &str, folder: &Path) -> Result<PathBuf> {
    let chart = folder.join(name);
    fs::rename(copy(&own_chart("vault"), folder).await?, &chart)?;
    fs::write(chart.join("Chart.yaml"), format!("{{apiVersion: v2, name: {name}, version: 1.0.0}}"))?;
    let extra = "{apiVersion: v1, kind: Secret, metadata: {name: token}, stringData: {token: {{ .Values.auth.token }} }}\n---\n\
                 {apiVersion: v1, kind: Service, metadata: {name: vault, labels: {helm.sh/chart: v{{ .Chart.Version }} }}, \
                 spec: {type: NodePort, ports: [{port: 80}]}}";
    fs::write(chart.join("templates/extra.yaml"), extra)?;
    Ok(chart)
}

/// Serves `kind` in one of Flux's groups, and creates one.
async fn flux_object(rig: &Rig, api_version: &str, kind: &str, plural: &str, spec: Value) -> Result<()> {
    let (group, version) = api_version.split_once('/').unwrap();
    let names = json!({"group": group, "names": {"plural": plural}});
    let crd = json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": names});
    rig.hub.apply(&definition(kind, &[version]).with(crd)).await?;
    let object = namespaced(api_version, kind, "site").with(json!({"spec": spec}));
    davit_testbed::eventually(kind, async || rig.hub.apply(&object).await).await.map(drop)
}

#[tokio::test]
async fn releases_of_helm_and_flux_are_imported_show_no_diff_and_keep_their_pods() -> Result<()> {
    let (mut rig, scratch) = (rig().await?, tempfile::tempdir()?);
    rig.hub.mark_dirty();
    let values = format!("--set=certificate=false,auth.token={TOKEN}");
    let (plain, site) = (chart("plain", scratch.path()).await?, chart("site", scratch.path()).await?);
    helm_install(&rig.hub, "old", &plain, &["--namespace=default", &values]).await?;
    // Without server-side apply, as in Helm 3, Helm also owns every field that the server defaults.
    rig.hub.apply(&namespace("shop")).await?;
    helm_install(&rig.hub, "shop-site", &site, &["--namespace=shop", "--server-side=false", &values]).await?;
    let before = pods(&rig.hub).await?;

    drop_in(&rig, &plain, None).await?;
    let printed = import(&rig, "helm old -n default").await?;
    follow(&rig, &printed, "--secrets").await?;
    assert_mentions(
        &diff(&rig, "addon.yaml", 0).await?,
        &["old: no change", "would run the post-upgrade hook"],
    );

    // Someone's edit by hand would be dropped, and the diff says so.
    rig.hub.kubectl("label service vault --namespace=default by=hand").await?;
    assert_mentions(&diff(&rig, "addon.yaml", 1).await?, &["-     by: hand", "0 to create, 1 to update"]);
    follow(&rig, &printed, "kubectl").await?;
    assert!(
        rig.hub.get("/api/v1/namespaces/default/services/vault").await?["metadata"]["labels"]["by"].is_null()
    );
    assert_mentions(&run(&rig, "import helm old -n default", 2).await?, &["Helm has no release old"]);

    let repository = scratch.path().join("repository");
    for version in ["1.0.0", "1.0.1"] {
        package(&site, Some(version), &repository).await?;
    }
    succeeds(tool("helm")?.args(["repo", "index"]).arg(&repository)).await?;
    let (url, mut server) = serve(repository.clone()).await?;
    let spec = json!({
        "targetNamespace": "shop",
        "storageNamespace": "shop",
        "chart": {"spec": {"chart": "site", "version": "1.x", "sourceRef": {"kind": "HelmRepository", "name": "site"}}},
        "values": {"certificate": false, "auth": {"token": "overridden"}},
        "valuesFrom": [{"kind": "Secret", "name": "site", "valuesKey": "token", "targetPath": "auth.token"}],
    });
    flux_object(
        &rig,
        "source.toolkit.fluxcd.io/v1beta2",
        "HelmRepository",
        "helmrepositories",
        json!({"url": url}),
    )
    .await?;
    flux_object(&rig, "helm.toolkit.fluxcd.io/v2beta2", "HelmRelease", "helmreleases", spec).await?;
    rig.hub.apply(&secret("site", json!({"token": TOKEN}))).await?;
    assert_mentions(
        &run(&rig, "import flux other -n default", 2).await?,
        &["HelmRelease default/other does not exist"],
    );

    let printed = import(&rig, "flux site -n default").await?;
    assert!(
        follow(&rig, &printed, "&& kubectl delete helmrelease").await.is_err(),
        "it is not suspended yet"
    );
    follow(&rig, &printed, "--secrets").await?;
    assert_mentions(&diff(&rig, "addon.yaml", 0).await?, &["site: no change"]);
    follow(&rig, &printed, "kubectl").await?;
    assert_eq!(rig.hub.kubectl("get helmreleases --all-namespaces --output=name").await?, "");
    assert_eq!(rig.ready("site").await?.version, "1.0.0");
    assert_eq!(pods(&rig.hub).await?, before);

    // A directory with the next version, which the hub's AddonPlugin offers, and a new token for the other Addon.
    let git = rig.hub.testbed().folder().join("git");
    fs::create_dir(&git)?;
    let next =
        davit_yaml::manifests(printed.as_bytes())?.pop().unwrap().with(json!({"spec": {"version": "1.0.1"}}));
    fs::write(git.join("site.json"), next.to_string())?;
    let token = secret("old-imported-values", json!({"values.yaml": "auth: {token: rotated-token}"}));
    fs::write(git.join("token.json"), token.in_namespace("davit-system").to_string())?;
    let shown = diff(&rig, "git", 1).await?;
    let expected = [
        "site: a new revision at 1.0.1",
        "1 object would change only in version labels: Service shop/vault",
        "old: a new revision at 1.0.0",
        "Secret default/token would be updated",
    ];
    assert_mentions(&shown, &expected);
    assert!(!shown.contains("rotated-token"), "{shown}");

    // An AddonPlugin in the files comes before the hub's.
    let elsewhere = printed.replace(&url, &format!("{url}/missing"));
    fs::write(git.join("site.json"), elsewhere)?;
    assert_mentions(&diff(&rig, "git/site.json", 2).await?, &["/missing"]);

    // That fails even if the Addon which it breaks is not in the files, and those in the files do not change.
    let mut plugin = davit_yaml::manifests(printed.as_bytes())?.remove(0);
    plugin["spec"]["sources"][0]["repository"] = format!("{url}/missing").into();
    let unchanged =
        rig.hub.kubectl("get addons.davit.dev old --namespace=davit-system --output=json").await?;
    fs::write(git.join("site.json"), format!("{plugin}\n---\n{unchanged}"))?;
    assert_mentions(&diff(&rig, "git/site.json", 2).await?, &["old: no change", "/missing"]);

    // The files cannot have a Secret of the hub sent to a source.
    plugin["spec"]["sources"][0]["pullSecretRef"] = json!({"name": "default-site"});
    fs::write(git.join("site.json"), plugin.to_string())?;
    assert_mentions(&diff(&rig, "git/site.json", 2).await?, &["pass the Secret with -f"]);

    // Where the hub's source cannot be reached, the plugin directory stands in.
    server.shutdown().await;
    let plugins = format!("--plugins {} --plugins {}", rig.host.plugins().display(), repository.display());
    let shown = run(&rig, &format!("diff site {plugins}"), 0).await?;
    assert_mentions(&shown, &["the plugin directory's site is used, since the hub's was not pulled"]);
    Ok(())
}

/// Serves the files of `folder` on loopback, until the task is dropped.
async fn serve(folder: PathBuf) -> Result<(String, tokio::task::JoinSet<std::io::Result<()>>)> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let file = async move |axum::extract::Path(name): axum::extract::Path<String>| {
        fs::read(folder.join(name)).map_err(|_| http::StatusCode::NOT_FOUND)
    };
    let mut server = tokio::task::JoinSet::new();
    server.spawn(
        axum::serve(listener, axum::Router::new().route("/{name}", axum::routing::get(file))).into_future(),
    );
    Ok((url, server))
}
