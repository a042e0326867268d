//! Real addons as bundles. Their manifests are others' work, and lie in `../shared` beside the checkout.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use davit_api::keys;
use davit_testbed::paths;
use futures::future::try_join_all;

use crate::support::scripted::*;
use crate::support::*;

const NGINX: &str = "/apis/apps/v1/namespaces/ingress-nginx/deployments/ingress-nginx-controller";
/// Its Deployment has no selector: it is a base for kustomize.
const INCOMPLETE: &str = "metrics-server";

/// None, with a warning, where there is no corpus.
pub(crate) fn folder(name: &str) -> Result<Option<PathBuf>> {
    let folder = paths::checkout().join("../shared/corpus").join(name);
    if !folder.is_dir() {
        // Unlike `eprintln!`, this is not captured.
        writeln!(std::io::stderr(), "SKIPPED: no real addons in {}", folder.display())?;
        return Ok(None);
    }
    Ok(Some(folder))
}

/// Makes a bundle of each `NAME-vVERSION` file or folder, and returns the names.
fn lay_out(corpus: &Path, plugins: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    let mut sources: Vec<_> = fs::read_dir(corpus)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    sources.sort();
    for source in sources {
        let file = source.file_name().and_then(|name| name.to_str()).context("a name that is no text")?;
        let Some((name, version)) = file.trim_end_matches(".yaml").rsplit_once("-v") else { continue };
        let folder = plugins.join(name).join(format!("v{version}"));
        fs::create_dir_all(&folder)?;
        let files = match fs::read_dir(&source) {
            Ok(entries) => entries.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?,
            Err(_) => vec![source.clone()],
        };
        for file in files {
            fs::copy(&file, folder.join(file.file_name().context("no file name")?))?;
        }
        if !names.iter().any(|known| known == name) {
            let settings = format!("name: {name}\nengine: manifests\ndefaultVersion: v{version}\n");
            fs::write(plugins.join(name).join("plugin.yaml"), settings)?;
            names.push(name.to_owned());
        }
    }
    Ok(names)
}

/// Stands in for the cloud, which gives load balancers their addresses.
pub(crate) async fn serve_load_balancers(cluster: &Cluster) -> Result<Vec<()>> {
    loop {
        for service in cluster.list("/api/v1/services?fieldSelector=spec.type=LoadBalancer").await? {
            let path =
                path_of(&json!({"apiVersion": "v1", "kind": "Service", "metadata": service["metadata"]}));
            let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}});
            cluster.merge(&format!("{path}/status"), status).await?;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

/// The names of the objects of any kind that have Davit's label, one a line.
pub(crate) async fn managed_objects(cluster: &Cluster) -> Result<String> {
    let kinds = cluster.kubectl("api-resources --verbs=list --output=name").await?;
    let kinds: Vec<_> = kinds.lines().filter(|kind| *kind != "componentstatuses").collect();
    let selector = keys::MANAGED;
    cluster
        .kubectl(&format!("get {} --all-namespaces --output=name --selector={selector}", kinds.join(",")))
        .await
}

#[tokio::test]
async fn real_addons_install_rest_upgrade_roll_back_and_uninstall() -> Result<()> {
    let Some(corpus) = folder("manifests")? else { return Ok(()) };
    let mut rig = Rig::on(Cluster::acquire().await?)?;
    // Large CRDs take long to clear away.
    rig.hub.mark_dirty();
    rig.host.kill();
    let mut names = lay_out(&corpus, &rig.host.plugins())?;
    rig.host.add_plugin(&paths::plugin("manifests")?)?;
    rig.restart().await?;

    rig.create(INCOMPLETE, json!({"plugin": INCOMPLETE, "retry": {"limit": 0}})).await?;
    names.retain(|name| name != INCOMPLETE);
    let install = async |name: &String| rig.install(name, json!({"plugin": name})).await.map(drop);
    tokio::select! {
        installed = try_join_all(names.iter().map(install)) => installed,
        failure = serve_load_balancers(&rig.hub) => failure,
    }?;
    let failed = rig.wait_for(INCOMPLETE, "Failed", |status| status.is(Phase::Failed)).await?;
    assert_mentions(&failed.reason, &["Deployment kube-system/metrics-server", "spec.selector"]);

    rig.hub.wait_for("/apis/batch/v1/jobs", |jobs| jobs["items"] == json!([])).await?;
    rig.settle().await?;
    let audit = rig.hub.audit();
    rig.assert_stays_at_rest().await?;
    assert_eq!(audit.writes()?, []);

    let before = rig.hub.get(NGINX).await?;
    rig.change("ingress-nginx", json!({"version": "v1.15.1"})).await?;
    assert_eq!(rig.ready("ingress-nginx").await?.version, "v1.15.1");
    assert_mentions(tapp::image_of(&rig.hub.get(NGINX).await?), &["v1.15.1"]);
    rig.annotate("ingress-nginx", keys::ROLLBACK, "1").await?;
    assert_eq!(rig.rolled_back("ingress-nginx").await?.version, "v1.14.5");
    let after = rig.hub.get(NGINX).await?;
    assert_eq!([&after["spec"], &after["metadata"]["uid"]], [&before["spec"], &before["metadata"]["uid"]]);
    let jobs = ["ingress-nginx-admission-create", "ingress-nginx-admission-patch"];
    assert_eq!(names_in(&audit, "create")?, [jobs, jobs].concat());

    names.push(INCOMPLETE.into());
    try_join_all(names.iter().map(|name| rig.remove(name))).await?;
    assert_eq!(managed_objects(&rig.hub).await?, "");
    assert_eq!(rig.revisions().await?.len(), 0);
    Ok(())
}
