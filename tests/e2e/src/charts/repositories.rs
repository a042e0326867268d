//! Charts in repositories that the real `helm` has written.

mod memory;
mod wrappers;

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::{StatusCode, Uri};
use davit_api::API_VERSION;
use davit_testbed::{Host, Registry};
use futures::TryStreamExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, WatchEvent, WatchParams};
use tempfile::TempDir;
use tokio::task::JoinSet;

use super::*;
use crate::support::fleet::{reachability, register};
use crate::support::status::Status;

/// A folder that is served over HTTP on loopback.
struct Repository {
    folder: TempDir,
    url: String,
    is_down: Arc<AtomicBool>,
    _server: JoinSet<std::io::Result<()>>,
}

impl Repository {
    async fn start() -> Result<Self> {
        let (folder, listener) = (tempfile::tempdir()?, tokio::net::TcpListener::bind("127.0.0.1:0").await?);
        let (url, is_down) = (format!("http://{}", listener.local_addr()?), Arc::<AtomicBool>::default());
        let (root, down) = (folder.path().to_owned(), is_down.clone());
        let answer = async move |uri: Uri| match down.load(Ordering::Relaxed) {
            true => Err(StatusCode::BAD_GATEWAY),
            false => tokio::fs::read(root.join(uri.path().trim_start_matches('/')))
                .await
                .map_err(|_| StatusCode::NOT_FOUND),
        };
        let mut server = JoinSet::new();
        server.spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        Ok(Self { folder, url, is_down, _server: server })
    }

    async fn publish(&self, chart: &Path, versions: &[&str], index_flags: &[&str]) -> Result<()> {
        for version in versions {
            package(chart, Some(version), self.folder.path()).await?;
        }
        succeeds(tool("helm")?.args(["repo", "index"]).arg(self.folder.path()).args(index_flags))
            .await
            .map(drop)
    }
}

fn addon_plugin(name: &str, source: Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": "AddonPlugin", "metadata": {"name": name}, "spec": {"sources": [source]}})
}

/// A host that has nothing but the Helm engine.
async fn empty_host() -> Result<Rig> {
    let (engine, hub) = (engine().await?, Cluster::acquire().await?);
    let mut host = Host::new(hub.davit().clone())?;
    host.add_plugin(&engine)?;
    host.start()?;
    Ok(Rig { host, hub })
}

/// The first `count` objects of a kind that were created after `since`, even if they are gone again.
async fn created(hub: &Cluster, kind: GroupVersionKind, since: &Value, count: usize) -> Result<Vec<Value>> {
    let api =
        kube::Api::<DynamicObject>::namespaced_with(hub.0.clone(), "edge", &ApiResource::from_gvk(&kind));
    let since = since["metadata"]["resourceVersion"].as_str().context("no version")?;
    let (mut events, mut objects) =
        (pin!(api.watch(&WatchParams::default().timeout(10), since).await?), Vec::new());
    while objects.len() < count {
        if let WatchEvent::Added(object) =
            events.try_next().await?.with_context(|| format!("only {objects:#?}"))?
        {
            objects.push(json!(object));
        }
    }
    Ok(objects)
}

/// Installs a chart that has `hook_jobs` for each revision from one file, and upgrades it by editing one line.
async fn install_and_upgrade(
    chart: &Path,
    versions: [&str; 2],
    hook_jobs: usize,
) -> Result<(Rig, Repository)> {
    let (repository, rig) = (Repository::start().await?, empty_host().await?);
    repository.publish(chart, &versions, &[]).await?;
    let (name, url, [first, second]) =
        (chart.file_name().context("no name")?.to_string_lossy(), &repository.url, versions);
    let file = format!(
        r#"
apiVersion: davit.dev/v1alpha1
kind: AddonPlugin
metadata: {{name: {name}}}
spec:
  sources:
  - repository: {url}
---
apiVersion: davit.dev/v1alpha1
kind: Addon
metadata: {{name: edge, namespace: davit-system}}
spec:
  plugin: {name}
  version: {first}
  targetNamespace: edge
  values: {{controller: {{service: {{type: ClusterIP}}}}}}    # The test cluster has no load balancers.
  imageRegistries:
  - {{from: registry.k8s.io, to: mirror.example.com/k8s}}
  - {{from: docker.io, to: mirror.example.com/docker}}
  patches:
  - target: {{kind: Deployment|Job}}
    patch: |
      spec: {{template: {{spec: {{tolerations: [{{$patch: merge}}, {{key: dedicated, operator: Exists}}]}}}}}}
"#
    );
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "edge"}});
    let start = rig.hub.apply(&namespace).await?;
    for (version, file) in [
        (first, file.clone()),
        (second, file.replace(&format!("version: {first}"), &format!("version: {second}"))),
    ] {
        let mut stored = Value::Null;
        for object in davit_yaml::manifests(file.as_bytes())? {
            stored = rig.hub.apply(&object).await?;
        }
        rig.wait_for("edge", "Ready at the version", |status| status.is_ready() && status.version == version)
            .await?;
        let history = rig.history(&stored).await?;
        assert!(history.iter().all(|status| status.stalled().is_none()));
        assert!(
            history
                .iter()
                .any(|status| status.reason.contains("Fetching") && status.reason.contains(version))
        );
    }

    let mut workloads = rig.hub.list("/apis/apps/v1/namespaces/edge/deployments").await?;
    assert_eq!(workloads[0]["metadata"]["labels"]["helm.sh/chart"], format!("{name}-{second}"));
    workloads
        .extend(created(&rig.hub, GroupVersionKind::gvk("batch", "v1", "Job"), &start, 2 * hook_jobs).await?);
    for workload in workloads {
        let pod = &workload["spec"]["template"]["spec"];
        let containers =
            ["initContainers", "containers"].iter().filter_map(|key| pod[key].as_array()).flatten();
        let images: Vec<_> = containers.filter_map(|container| container["image"].as_str()).collect();
        println!("{}: {images:?}, {}", workload["metadata"]["name"], pod["tolerations"]);
        assert!(!images.is_empty() && images.iter().all(|image| image.starts_with("mirror.example.com/")));
        assert_mentions(&pod["tolerations"].to_string(), &["dedicated"]);
    }
    Ok((rig, repository))
}

#[tokio::test]
async fn one_file_installs_a_chart_with_a_mirror_and_a_toleration_and_one_line_upgrades_it() -> Result<()> {
    install_and_upgrade(&own_chart("gate"), ["1.0.0", "1.1.0"], 1).await.map(drop)
}

#[tokio::test]
async fn ingress_nginx_is_installed_and_upgraded_in_the_same_way_and_its_old_version_is_unloaded()
-> Result<()> {
    let Some(corpus) = crate::corpus::folder("charts")? else { return Ok(()) };
    let (rig, _repository) =
        install_and_upgrade(&corpus.join("ingress-nginx"), ["4.15.1", "4.15.2"], 2).await?;
    let has_only_the_new = |plugin: &Value| {
        let releases = &plugin["status"]["releases"];
        releases[0]["pluginVersion"] == "4.15.2" && releases[1].is_null()
    };
    rig.hub
        .wait_for(&format!("/apis/{API_VERSION}/addonplugins/ingress-nginx"), has_only_the_new)
        .await
        .map(drop)
}

#[tokio::test]
async fn addons_and_sets_get_their_versions_and_a_restart_during_an_outage_changes_nothing() -> Result<()> {
    let (repository, mut rig) = (Repository::start().await?, empty_host().await?);
    repository.publish(&own_chart("gate"), &["v1.0.0", "1.1.0+up2", "1.2.0"], &["--json"]).await?;
    let source = json!({"repository": repository.url, "chart": "gate", "interval": "1s"});
    for wrong in [json!({}), json!({"repository": repository.url, "url": "oci://a.example/b:1"})] {
        let refusal = rig.hub.apply(&addon_plugin("door", wrong)).await.expect_err("it needs one of them");
        assert_mentions(&format!("{refusal:#}"), &["either url or repository"]);
    }
    rig.hub.apply(&addon_plugin("door", source)).await?;

    let target = register(&rig.hub, Host::NAMESPACE, rig.hub.davit().kubeconfig(), json!({})).await?;
    reachability(&rig.hub, &target, "Connected").await?;
    let mut set = crate::addon_sets::set(
        "fleet",
        json!({"plugin": "door", "version": "1.2.0", "targetNamespace": "default"}),
    );
    set["spec"]["overrides"] =
        json!([{"clusterSelector": set["spec"]["clusterSelector"], "version": "1.1.0+up2"}]);
    rig.hub.apply(&set).await?;
    rig.set_ready("fleet", 1).await?;
    assert_eq!(rig.ready("fleet-edge").await?.version, "1.1.0+up2");

    rig.create("alone", json!({"plugin": "door", "targetNamespace": "default"})).await?;
    for (version, cause) in [("", "no default version"), ("1.x", "range"), ("1.1.0", "but has 1.1.0+up2")] {
        rig.change("alone", json!({"version": version})).await?;
        assert_mentions(&rig.stalled("alone", "UnknownVersion").await?, &[cause]);
    }
    rig.change("alone", json!({"version": "1.0.0"})).await?;
    let revisions = rig.ready("alone").await?.revisions;

    repository.is_down.store(true, Ordering::Relaxed);
    rig.restart().await?;
    let names_the_outage = |status: &Status| json!(**status).to_string().contains("HTTP status 502");
    for name in ["alone", "fleet-edge"] {
        assert!(rig.wait_for(name, "without its repository", names_the_outage).await?.is_ready());
    }
    rig.hub.delete("/apis/apps/v1/namespaces/default/deployments/alone").await?;
    rig.hub.wait_for("/apis/apps/v1/namespaces/default/deployments/alone", |_| true).await?;
    repository.is_down.store(false, Ordering::Relaxed);
    let back =
        rig.wait_for("alone", "Ready again", |status| status.is_ready() && !names_the_outage(status)).await?;
    assert_eq!(back.revisions, revisions);
    rig.set_ready("fleet", 1).await.map(drop)
}

#[tokio::test]
async fn the_plugin_commands_take_charts_from_repositories_and_registries() -> Result<()> {
    const VERSION: &str = "v1.1.0+up2";
    let repository = Repository::start().await?;
    repository.publish(&own_chart("gate"), &[VERSION], &[]).await?;
    let archive = repository.folder.path().join(format!("gate-{VERSION}.tgz"));
    let expected = succeeds(&mut render(&archive).await?).await?;
    let rendered =
        async |plugin: &str, flags: &[&str]| succeeds(render(Path::new(plugin)).await?.args(flags)).await;
    assert_eq!(rendered("gate", &["--repo", &repository.url, "--version", VERSION]).await?, expected);
    let refusal =
        rendered("gate", &["--repo", &repository.url, "--version=2.0.0"]).await.expect_err("no such");
    assert_mentions(&refusal.to_string(), &["no such version", VERSION]);

    let Some(registry) = Registry::public().await? else { return Ok(()) };
    let (folder, copy) =
        (format!("oci://{}/charts", registry.host()), format!("oci://{}/copy:1", registry.host()));
    let mut helm = tool("helm")?;
    succeeds(helm.env("HOME", registry.folder()).arg("push").arg(&archive).args([&folder, "--plain-http"]))
        .await?;
    let engines = format!("--plugins={}", engine().await?.with_file_name("").display());
    let push = [
        "plugin",
        "push",
        "gate",
        &copy,
        "--repo",
        &repository.url,
        "--version",
        VERSION,
        "--plain-http",
        &engines,
    ];
    succeeds(davit()?.args(push)).await?;
    assert_eq!(rendered(&copy, &["--plain-http"]).await?, expected);
    assert_eq!(
        rendered(&format!("{folder}/gate"), &["--plain-http", "--version=1.1.0+up2"]).await?,
        expected
    );
    let inspect = ["plugin", "inspect", &format!("{folder}/gate:{VERSION}"), "--plain-http", &engines];
    assert_mentions(&succeeds(davit()?.args(inspect)).await?, &["gate", VERSION]);
    Ok(())
}
