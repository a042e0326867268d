//! `davit manifests`, the Helm chart, the alert rules and the dashboard.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use davit_testbed::{Host, Testbed, paths};

use crate::addon_sets;
use crate::operations::complaint;
use crate::support::programs::{davit, piped, succeeds, tool};
use crate::support::*;

const NAMESPACE: &str = "/api/v1/namespaces/davit-system";
const ADDON_CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/addons.davit.dev";
const HOSTS: &str = "/apis/apps/v1/namespaces/davit-system/deployments/davit";

fn deploy(path: &str) -> PathBuf {
    paths::checkout().join("host/deploy").join(path)
}

/// `davit manifests FLAGS | kubectl VERB -f -`.
pub(crate) async fn pipe(testbed: &Testbed, flags: &[&str], verb: &[&str]) -> Result<String> {
    let manifests = succeeds(davit()?.arg("manifests").args(flags)).await?;
    piped(testbed.admin().kubectl_command()?.args(verb).args(["-f", "-"]), &manifests).await
}

/// Installs Davit, and runs a host as the ServiceAccount that its pods have.
pub(crate) async fn install(mut hub: Cluster, flags: &[&str]) -> Result<Rig> {
    pipe(hub.mark_dirty(), flags, &["apply"]).await?;
    let mut host = Host::new(hub.testbed().service_account(Host::NAMESPACE, "davit").await?)?;
    host.add_plugin(&paths::plugin("tapp-controller")?)?;
    host.start()?;
    Ok(Rig { host, hub })
}

/// Installs an Addon whose objects are in the host's namespace, and would be deleted with that namespace.
async fn install_neighbour(rig: &Rig) -> Result<Value> {
    rig.load(paths::guest("scripted")?).await?;
    let object = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "kept"}, "stringData": {"a": "$(password:a)"}});
    rig.install("neighbour", json!({"plugin": "scripted", "values": {"objects": [object]}})).await?;
    rig.hub.get(&format!("{NAMESPACE}/secrets/kept")).await
}

/// Waits until the admission policy refuses, or allows, deleting the host's namespace. A change of policy
/// takes a second or so.
async fn wait_for_namespace_deletion_to_be(hub: &Cluster, wanted: Admission) -> Result<()> {
    hub.wait_for_deletion_to_be(&objects::namespace(Host::NAMESPACE), wanted).await
}

#[tokio::test]
async fn a_host_asks_for_the_manifests_which_install_with_no_warning_and_leave_nothing_behind() -> Result<()>
{
    let testbed = Testbed::start().await?;
    assert_mentions(&complaint(&testbed, &[]).await?, &["Addon", "davit manifests --crds"]);
    pipe(&testbed, &["--namespace=addons"], &["apply", "--warnings-as-errors"]).await?;
    // Pods are made only if they meet the namespace's restricted profile.
    testbed.admin().kubectl(&["rollout", "status", "deployment/davit", "-n=addons", "--timeout=2m"]).await?;
    pipe(&testbed, &["--namespace=addons"], &["delete"]).await?;
    assert_eq!(pipe(&testbed, &["--namespace=addons"], &["get", "--ignore-not-found"]).await?, "");
    Ok(())
}

#[tokio::test]
async fn deleting_the_manifests_leaves_every_addon_running_and_a_new_davit_changes_nothing() -> Result<()> {
    let mut rig = install(Cluster::acquire().await?, &[]).await?;
    rig.install("tapp", tapp::spec(json!({}))).await?;
    let (uids, secret) = (tapp::uids(&rig.hub).await?, install_neighbour(&rig).await?);
    wait_for_namespace_deletion_to_be(&rig.hub, Admission::Denied).await?;

    let refusal = pipe(rig.hub.testbed(), &[], &["delete"]).await.expect_err("the namespace is in use");
    assert_mentions(&refusal.to_string(), &["davit-system", "addons.davit.dev", "addons are installed"]);
    assert_eq!(rig.hub.existing(&[HOSTS]).await?, tapp::NONE);
    for kept in [NAMESPACE, ADDON_CRD, &addon_path("tapp")] {
        assert_eq!(rig.hub.get(kept).await?["metadata"]["deletionTimestamp"], Value::Null, "{kept}");
    }

    rig.host.terminate().await?;
    reinstall(&mut rig).await?;
    let audit = rig.hub.testbed().audit(rig.host.user());
    rig.host.start()?;
    rig.hub.delete(tapp::SERVICE).await?;
    rig.hub.wait_for(tapp::SERVICE, |_| true).await?;
    rig.ready("tapp").await?;
    let mut writes = audit.writes()?;
    writes.retain(|write| !write.uri.starts_with("/apis/davit.dev/"));
    writes.retain(|write| !["events", "leases", "services"].contains(&write.resource.as_str()));
    assert!(writes.is_empty(), "{writes:#?}");
    assert_eq!(tapp::uids(&rig.hub).await?[..3], uids[..3]);
    assert_eq!(rig.hub.get(&format!("{NAMESPACE}/secrets/kept")).await?, secret);

    // The clean removal.
    rig.hub.kubectl("delete addons --all --all-namespaces --timeout=2m").await?;
    pipe(rig.hub.testbed(), &[], &["delete", "--timeout=2m"]).await?;
    assert_eq!(rig.hub.existing(&[NAMESPACE, ADDON_CRD, tapp::DEPLOYMENT]).await?, tapp::NONE);
    Ok(())
}

/// The ServiceAccount is a new one, so the host needs a new token. It is not yet started.
async fn reinstall(rig: &mut Rig) -> Result<()> {
    pipe(rig.hub.testbed(), &[], &["apply"]).await?;
    rig.hub.kubectl("wait --for=condition=Established crd --all --timeout=2m").await?;
    rig.host = Host::new(rig.hub.testbed().service_account(Host::NAMESPACE, "davit").await?)?;
    rig.host.add_plugin(&paths::plugin("tapp-controller")?).map(drop)
}

#[tokio::test]
async fn an_addon_outlives_even_the_namespace_and_the_crds_and_can_be_adopted_again() -> Result<()> {
    let mut rig = install(Cluster::acquire().await?, &[]).await?;
    rig.install("tapp", tapp::spec(json!({}))).await?;
    let uids = tapp::uids(&rig.hub).await?;
    rig.host.terminate().await?;
    rig.hub.kubectl("delete validatingadmissionpolicybinding davit-in-use").await?;
    wait_for_namespace_deletion_to_be(&rig.hub, Admission::Allowed).await?;
    pipe(rig.hub.testbed(), &[], &["delete", "--ignore-not-found", "--wait=false"]).await?;

    // As docs/install.md says.
    rig.hub
        .kubectl(r#"patch addon tapp -n davit-system --type=merge -p {"metadata":{"finalizers":null}}"#)
        .await?;
    pipe(rig.hub.testbed(), &[], &["delete", "--ignore-not-found", "--timeout=2m"]).await?;
    reinstall(&mut rig).await?;
    rig.host.start()?;
    rig.create("tapp", tapp::spec(json!({}))).await?;
    rig.stalled("tapp", "UnknownRevision").await?;
    rig.change("tapp", json!({"adopt": true})).await?;
    rig.ready("tapp").await?;
    assert_eq!(tapp::uids(&rig.hub).await?, uids);
    Ok(())
}

#[tokio::test]
async fn a_hub_only_host_is_refused_nothing_for_another_cluster_and_cannot_install_on_its_own() -> Result<()>
{
    let [hub, edge] = Cluster::acquire_several().await?;
    let audit = hub.testbed().audit_everyone();
    let rig = install(hub, &["--hub-only"]).await?;
    let metadata = json!({"name": "edge", "namespace": Host::NAMESPACE});
    let data = json!({"value": edge.davit().kubeconfig()});
    rig.hub
        .apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}))
        .await?;
    let spec = json!({"kubeconfigSecretRef": {"name": "edge"}});
    let target = json!({"apiVersion": davit_api::API_VERSION, "kind": "TargetCluster", "metadata": metadata, "spec": spec});
    rig.hub.apply(&target).await?;

    rig.install("remote", tapp::spec(json!({"clusterName": "edge", "version": "v1.1.1"}))).await?;
    rig.change("remote", json!({"version": "v1.2.1"})).await?;
    rig.ready("remote").await?;
    rig.remove("remote").await?;

    let source = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"values.yaml": "rbac: minimal"}});
    rig.hub.apply(&source).await?;
    let template = tapp::spec(json!({"valuesFrom": [{"kind": "ConfigMap", "name": "edge"}]}));
    rig.hub.apply(&addon_sets::set("tapp", template)).await?;
    rig.set_ready("tapp", 1).await?;
    rig.remove_set("tapp").await?;
    let mut refused = audit.requests()?;
    refused.retain(|request| request.code == 403);
    assert!(refused.is_empty(), "{refused:#?}");

    rig.create("local", tapp::spec(json!({}))).await?;
    rig.wait_for("local", "refused", |status| status.reason.contains("forbidden")).await?;
    assert_eq!(rig.hub.existing(&tapp::OBJECTS).await?, tapp::NONE);
    assert!(rig.host.user().kubectl(&["get", "secrets", "-n=kube-system"]).await.is_err());
    Ok(())
}

#[tokio::test]
async fn the_chart_renders_what_the_command_prints() -> Result<()> {
    let crds = succeeds(davit()?.args(["manifests", "--crds"])).await?;
    assert!(
        crds == fs::read_to_string(deploy("chart/crds.yaml"))?,
        "the chart's CRDs are stale; run `make chart`"
    );
    let chart = davit_yaml::value(&fs::read(deploy("chart/Chart.yaml"))?)?;
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);

    let objects = |yaml: String| -> Result<BTreeSet<String>> {
        let mut objects = davit_yaml::documents(yaml.as_bytes())?;
        // Helm makes the namespace, and needs telling to keep the CRDs.
        objects.retain(|object| object["kind"] != "Namespace");
        for crd in objects.iter_mut().filter(|object| object["kind"] == "CustomResourceDefinition") {
            crd["metadata"]["annotations"].take();
        }
        objects.iter_mut().for_each(Value::sort_all_objects);
        Ok(objects.iter().map(Value::to_string).collect())
    };
    let claim = "--set=pluginVolume.persistentVolumeClaim.claimName=c,pluginVolume.persistentVolumeClaim.readOnly=true";
    let root = tempfile::NamedTempFile::new()?;
    fs::write(&root, format!("{:#}\n", davit_testbed::Sigstore::new()?.trusted_root()))?;
    let [root_flag, root_value] =
        ["--trusted-root", "--set-file=trustedRoot"].map(|name| format!("{name}={}", root.path().display()));
    for (flags, values) in [
        (&["-n=davit-system"][..], &["-n=davit-system"][..]),
        (
            &["-n=other", "--config-secret=no", "--env-secret=true", &root_flag],
            &["-n=other", "--set-string=configSecret=no,envSecret=true", &root_value],
        ),
        (&["-n=other", &root_flag], &["-n=other", &root_value]),
        (
            &["-n=other", "--hub-only", "--cluster-api", "--plugin-claim=c"],
            &["-n=other", "--set=hubOnly=true,clusterAPI=true", claim],
        ),
        (
            &["-n=other", "--allow-webhook-host=a.test", "--allow-webhook-host=b.test:80"],
            &["-n=other", "--set=extraArgs={--allow-webhook-host=a.test,--allow-webhook-host=b.test:80}"],
        ),
    ] {
        let printed =
            succeeds(davit()?.args(["manifests", "--image=example.com/davit:1"]).args(flags)).await?;
        let mut helm = tool("helm")?;
        helm.args(["template", "davit", "--kube-version=1.34.0", "--set=image=example.com/davit:1"]);
        let rendered = succeeds(helm.arg(deploy("chart")).args(values)).await?;
        assert_eq!(rendered.matches("helm.sh/resource-policy: keep").count(), davit_api::crds().len());
        let (printed, rendered) = (objects(printed)?, objects(rendered)?);
        let different: Vec<_> = printed.symmetric_difference(&rendered).collect();
        assert!(different.is_empty(), "{different:#?}");
    }

    let mut helm = tool("helm")?;
    helm.args(["template", "davit", "--kube-version=1.34.0", "--set=image=example.com/davit:1"]);
    helm.arg("--set=serviceAccountAnnotations.role=r,extraVolumes[0].name=v,extraVolumeMounts[0].name=m");
    let all = String::from_iter(objects(succeeds(helm.arg(deploy("chart"))).await?)?);
    assert_mentions(&all, &[r#""annotations":{"role":"r"}"#, r#"{"name":"v"}]"#, r#"{"name":"m"}]"#]);
    Ok(())
}

#[tokio::test]
async fn the_alerts_and_the_dashboards_queries_pass_promtool() -> Result<()> {
    let Some(_) = paths::tool_or_skip(&["promtool"])? else { return Ok(()) };
    succeeds(tool("promtool")?.args(["check", "rules"]).arg(deploy("alerts/rules.yaml"))).await?;
    succeeds(tool("promtool")?.args(["test", "rules"]).arg(deploy("alerts/tests.yaml"))).await?;

    // promtool parses a query only as part of a rule.
    let dashboard: Value = serde_json::from_slice(&fs::read(deploy("dashboards/davit.json"))?)?;
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let targets = items(&dashboard["panels"]).into_iter().flat_map(|panel| items(&panel["targets"]));
    let queries = targets.map(|it| it["expr"].as_str().unwrap_or_default().replace("$__rate_interval", "5m"));
    let rules: Vec<_> = queries
        .enumerate()
        .map(|(index, query)| json!({"record": format!("query{index}"), "expr": query}))
        .collect();
    assert!(!rules.is_empty());
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string())?;
    succeeds(tool("promtool")?.args(["check", "rules"]).arg(file.path())).await?;
    Ok(())
}
