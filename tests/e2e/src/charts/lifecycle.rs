//! Charts as Addons.

use davit_api::{Condition, keys};
use davit_testbed::Registry;
use futures::future::try_join_all;

use super::*;
use crate::corpus::serve_load_balancers;
use crate::support::objects::ObjectExt;

const LOGIN: &str = "/api/v1/namespaces/default/secrets/login";
const TLS: &str = "/api/v1/namespaces/default/secrets/tls";
const FACTS: &str = "/api/v1/namespaces/default/configmaps/facts";
const WORKLOAD: &str = "/apis/apps/v1/namespaces/default/deployments/vault";
const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/safes.example.com";

pub(super) async fn rig() -> Result<Rig> {
    let engine = engine().await?;
    let rig = Rig::on(Cluster::acquire().await?)?;
    rig.host.add_plugin(&engine)?;
    Ok(rig)
}

/// Packages a chart, and copies the archive into the plugin directory.
pub(super) async fn drop_in(rig: &Rig, chart: &Path, version: Option<&str>) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    rig.load(package(chart, version, scratch.path()).await?).await.map(drop)
}

fn vault(spec: Value) -> Value {
    json!({"plugin": "vault", "targetNamespace": "default"}).with(spec)
}

async fn generated(rig: &Rig) -> Result<[Value; 2]> {
    Ok([rig.hub.get(LOGIN).await?["data"].take(), rig.hub.get(TLS).await?["data"].take()])
}

/// The hooks of `vault` that the host has started.
fn hooks(audit: &davit_testbed::Audit) -> Result<Vec<String>> {
    let created = audit.writes()?.into_iter().filter(|write| write.resource == "jobs" && write.code == 201);
    Ok(created.map(|write| write.name).collect())
}

/// The names and UIDs of the pods that no Job made, once every Deployment is up to date.
pub(super) async fn pods(cluster: &Cluster) -> Result<String> {
    let is_done = |live: &Value| {
        live["status"]["observedGeneration"] == live["metadata"]["generation"]
            && live["status"]["availableReplicas"] == live["spec"]["replicas"]
    };
    cluster
        .wait_for("/apis/apps/v1/deployments", |list| list["items"].as_array().unwrap().iter().all(is_done))
        .await?;
    let columns = "--output=custom-columns=:.metadata.name,:.metadata.uid";
    let pods = cluster.kubectl(&format!("get pods --all-namespaces --selector=!job-name {columns}")).await?;
    assert_ne!(pods.trim(), "");
    Ok(pods)
}

pub(super) async fn helm_install(cluster: &Cluster, name: &str, chart: &Path, flags: &[&str]) -> Result<()> {
    let mut helm = tool("helm")?;
    helm.env("HOME", cluster.testbed().folder())
        .env("KUBECONFIG", cluster.testbed().admin().kubeconfig_path());
    succeeds(helm.args(["install", name]).arg(chart).args(flags)).await.map(drop)
}

#[tokio::test]
async fn generated_secrets_outlast_restarts_upgrades_and_rollbacks_and_hooks_run_once() -> Result<()> {
    let (mut rig, scratch) = (rig().await?, tempfile::tempdir()?);
    drop_in(&rig, &own_chart("vault"), None).await?;
    let audit = rig.hub.audit();
    assert_eq!(rig.install("vault", vault(json!({}))).await?.version, "1.0.0");
    let (first, kubernetes) = (generated(&rig).await?, rig.hub.get("/version").await?["gitVersion"].take());
    let facts = json!({"kubernetes": kubernetes, "hasAddons": "true", "isUpgrade": "false", "motto": "none"});
    assert_eq!(rig.hub.get(FACTS).await?["data"], facts);

    // The next version lies beside it as a folder. It generates a new password above the existing one, and
    // changes the CRD.
    let next = copy(&own_chart("vault"), scratch.path()).await?;
    for (file, old, new) in [
        ("Chart.yaml", "1.0.0", "1.1.0"),
        ("crds/safes.yaml", "[old]", "[new]"),
        ("templates/secrets.yaml", "  password:", "  token: {{ randAlphaNum 24 | b64enc }}\n  password:"),
    ] {
        fs::write(next.join(file), fs::read_to_string(next.join(file))?.replace(old, new))?;
    }
    copy(&next, &rig.host.plugins()).await?;
    rig.listed("releases", "vault").await?;
    rig.assert_stays_at_rest().await?;

    rig.change("vault", json!({"version": "1.1.0"})).await?;
    assert_eq!(rig.ready("vault").await?.version, "1.1.0");
    let [login, tls] = generated(&rig).await?;
    assert_eq!([&login["password"], &tls], [&first[0]["password"], &first[1]]);
    assert!(login["token"].is_string() && login["token"] != login["password"]);
    assert_eq!(tapp::image_of(&rig.hub.get(WORKLOAD).await?), "example.com/vault:1.1.0");
    assert_eq!(rig.hub.get(CRD).await?["spec"]["names"]["shortNames"], json!(["new"]));
    assert_eq!(hooks(&audit)?, ["pre-install", "post-upgrade"]);

    let metadata = json!({"name": "motto", "namespace": "default"});
    rig.hub
        .apply(
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"text": "hi"}}),
        )
        .await?;
    rig.hub
        .wait_for(FACTS, |facts| facts["data"]["motto"] == "hi" && facts["data"]["isUpgrade"] == "true")
        .await?;
    rig.change("vault", json!({"timeout": "10s", "values": {"image": "broken"}})).await?;
    rig.rolled_back("vault").await?;
    assert_eq!(generated(&rig).await?, [login.clone(), tls.clone()]);

    rig.change("vault", json!({"timeout": null, "values": null})).await?;
    rig.ready("vault").await?;
    rig.annotate("vault", keys::REGENERATE, "templates/secrets.yaml:login:password:randAlphaNum-24").await?;
    let renewed = rig.hub.wait_for(LOGIN, |live| live["data"]["password"] != login["password"]).await?;
    assert_eq!([&renewed["data"]["token"], &generated(&rig).await?[1]], [&login["token"], &tls]);

    rig.ready("vault").await?;
    let audit = rig.hub.audit();
    rig.remove("vault").await?;
    assert_eq!(hooks(&audit)?, ["pre-delete"]);
    assert_eq!(rig.hub.existing(&[LOGIN, TLS, FACTS, WORKLOAD, CRD]).await?, [LOGIN, CRD]);
    Ok(())
}

#[tokio::test]
async fn adopting_a_helm_release_keeps_its_pods_and_password_and_repeats_no_install_hook() -> Result<()> {
    let mut rig = rig().await?;
    helm_install(&rig.hub, "old", &own_chart("vault"), &["--namespace=default"]).await?;
    let (before, [login, _]) = (pods(&rig.hub).await?, generated(&rig).await?);

    drop_in(&rig, &own_chart("vault"), None).await?;
    let audit = rig.hub.audit();
    let status = rig.install("vault", vault(json!({"instanceName": "old", "adopt": true}))).await?;
    assert!(status.condition(Condition::HELM_RELEASE_REMAINS).is_some());
    assert_eq!(hooks(&audit)?, ["post-upgrade"]);
    rig.assert_stays_at_rest().await?;
    rig.change("vault", json!({"adopt": false, "values": {"certificate": false}})).await?;
    rig.ready("vault").await?;
    assert_eq!(pods(&rig.hub).await?, before);
    assert_eq!(rig.hub.get(LOGIN).await?["data"], login);
    Ok(())
}

#[tokio::test]
async fn a_crd_that_another_installer_applied_is_taken_only_on_request() -> Result<()> {
    let mut rig = rig().await?;
    let mut newer = davit_yaml::value(&fs::read(own_chart("vault/crds/safes.yaml"))?)?;
    newer["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = json!("newer");
    let is_newer = |live: &Value| live["spec"]["versions"] == newer["spec"]["versions"];
    let before = rig.hub.apply_as("platform", &newer).await?;
    drop_in(&rig, &own_chart("vault"), None).await?;
    rig.install("vault", vault(json!({"adopt": true}))).await?;
    assert_mentions(&rig.event("vault", "Shared").await?, &["safes.example.com"]);
    let live = rig.hub.get(CRD).await?;
    assert!(
        is_newer(&live) && live["metadata"]["annotations"] == before["metadata"]["annotations"],
        "{live:#}"
    );

    rig.change("vault", json!({"crds": "Apply"})).await?;
    rig.hub.wait_for(CRD, |live| !is_newer(live)).await?;
    rig.change("vault", json!({"adopt": false})).await?;
    rig.ready("vault").await?;

    // Other schemas may be newer ones, so this is no drift.
    rig.hub.apply_as("platform", &newer).await?;
    rig.assert_stays_at_rest().await?;
    assert!(is_newer(&rig.hub.get(CRD).await?));
    Ok(())
}

#[tokio::test]
async fn a_chart_that_helm_pushed_to_a_registry_installs() -> Result<()> {
    let Some(registry) = Registry::public().await? else { return Ok(()) };
    let (rig, url) = (rig().await?, format!("oci://{}/charts", registry.host()));
    let archive = package(&own_chart("vault"), None, registry.folder()).await?;
    succeeds(
        tool("helm")?.env("HOME", registry.folder()).args(["push", "--plain-http"]).arg(archive).arg(&url),
    )
    .await?;

    let spec = json!({"sources": [{"url": format!("{url}/vault:1.0.0"), "plainHttp": true}]});
    let plugin =
        json!({"apiVersion": davit_api::API_VERSION, "kind": "AddonPlugin", "metadata": {"name": "vault"}});
    rig.hub.apply(&plugin.with(json!({"spec": spec}))).await?;
    assert_eq!(rig.install("vault", vault(json!({}))).await?.version, "1.0.0");
    Ok(())
}

#[tokio::test]
async fn real_charts_install_rest_upgrade_uninstall_and_are_adopted() -> Result<()> {
    const NEXT: &str = "99.0.0";
    let Some(charts) = real_charts()? else { return Ok(()) };
    let mut rig = rig().await?;
    // Helm leaves more behind than the pool's clean-up removes.
    rig.hub.mark_dirty();
    let names: Vec<_> = charts.iter().map(|chart| chart.file_name().unwrap().to_str().unwrap()).collect();
    // No pod really answers, so an APIService would never be available.
    let spec = |name: &str| json!({"plugin": name, "targetNamespace": name, "values": {"apiService": {"create": false}}});
    let all_ready = async |rig: &Rig| {
        tokio::select! {
            ready = try_join_all(names.iter().map(|name| rig.ready(name))) => ready,
            failure = serve_load_balancers(&rig.hub) => failure.map(|_| Vec::new()),
        }
    };

    for (chart, name) in charts.iter().zip(&names) {
        drop_in(&rig, chart, None).await?;
        rig.create(name, spec(name)).await?;
    }
    all_ready(&rig).await?;
    for chart in &charts {
        drop_in(&rig, chart, Some(NEXT)).await?;
    }
    rig.assert_stays_at_rest().await?;

    try_join_all(names.iter().map(|name| rig.change(name, json!({"version": NEXT})))).await?;
    assert!(all_ready(&rig).await?.iter().all(|status| status.version == NEXT));
    for deployment in rig.hub.list("/apis/apps/v1/deployments").await? {
        assert_mentions(&deployment["metadata"]["labels"]["helm.sh/chart"].to_string(), &[NEXT]);
    }

    try_join_all(names.iter().map(|name| rig.remove(name))).await?;
    assert_eq!(crate::corpus::managed_objects(&rig.hub).await?, "");

    rig.hub.wait_for("/api/v1/pods", |pods| pods["items"] == json!([])).await?;
    for (chart, name) in charts.iter().zip(&names) {
        helm_install(&rig.hub, name, chart, &["--namespace", name, "--set=apiService.create=false"]).await?;
    }
    let before = pods(&rig.hub).await?;
    for (chart, name) in charts.iter().zip(&names) {
        let version = davit_yaml::value(&fs::read(chart.join("Chart.yaml"))?)?["version"].take();
        rig.create(name, spec(name).with(json!({"version": version, "adopt": true}))).await?;
    }
    all_ready(&rig).await?;
    assert_eq!(pods(&rig.hub).await?, before);
    Ok(())
}

#[tokio::test]
async fn a_host_repairs_a_chart_while_it_still_compiles_the_engine() -> Result<()> {
    let mut rig = rig().await?;
    drop_in(&rig, &own_chart("vault"), None).await?;
    rig.install("vault", vault(json!({}))).await?;
    rig.settle().await?;
    rig.host.kill();
    rig.hub.free_lease().await?;
    rig.hub.delete(FACTS).await?;

    let audit = rig.hub.audit();
    rig.host.use_empty_cache();
    rig.host.start_with_endpoints(&[])?;
    rig.event("vault", "Repaired").await?;
    assert_mentions(&rig.host.get("/readyz").await?, &["503", "still loading its plugins"]);
    rig.host.kill();
    let written: Vec<_> = audit.writes()?.into_iter().map(|write| write.resource).collect();
    assert_eq!(written.iter().filter(|resource| *resource != "events").collect::<Vec<_>>(), ["configmaps"]);
    Ok(())
}
