//! One chart's whole life under the real `helm` on one cluster, and as an Addon on another.

use std::collections::{BTreeMap, BTreeSet};

use davit_api::{Phase, keys};
use davit_testbed::Audit;

use super::*;

const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/lives.example.com";
const COLLECTIONS: [&str; 6] = [
    "/api/v1/namespaces/life/configmaps",
    "/api/v1/namespaces/life/persistentvolumeclaims",
    "/api/v1/namespaces/life/secrets",
    "/api/v1/namespaces/life/serviceaccounts",
    "/apis/apps/v1/namespaces/life/deployments",
    "/apis/batch/v1/namespaces/life/jobs",
];

/// Every difference, as `STEP: OBJECT: UNDER HELM | UNDER DAVIT`. "Differences from Helm" in docs/helm.md gives the
/// reason for each.
const DELIBERATE: &[&str] = &[
    // A generated password is kept.
    "upgrade: login: changed | unchanged",
    "rollback: login: changed | unchanged",
    // The chart's CRDs are upgraded.
    "upgrade: lives.example.com: unchanged | changed",
    // Hooks that hold data, that are to be kept, or that share an object's name are never deleted.
    "upgrade: hook-claim: replaced | unchanged",
    "upgrade: hook-kept: replaced | changed",
    "rollback: hook-kept: replaced | changed",
    "failed upgrade: hook-kept: replaced | changed",
    "rollback: twin: replaced | unchanged",
    // Hooks go with the Addon.
    "uninstall: hook-account: unchanged | deleted",
    "uninstall: hook-backup-2: unchanged | deleted",
    "uninstall: hook-backup-4: unchanged | deleted",
    "uninstall: hook-in-place: unchanged | deleted",
    "uninstall: hook-with-low-weight: unchanged | deleted",
    // After a failed upgrade, Helm forgets the objects that only the release before it has.
    "uninstall: facts-1.0.0: unchanged | deleted",
    "uninstall: random: unchanged | deleted",
];

/// What is known of a live object.
#[derive(PartialEq)]
struct Seen {
    uid: Value,
    /// What must be the same on both clusters.
    fixed: Value,
    /// What is random or differs on purpose, so that only its changes are compared.
    other: Value,
}

/// Follows the chart's objects on one cluster.
struct Observer<'a> {
    cluster: &'a Cluster,
    audit: Audit,
    objects: BTreeMap<String, Seen>,
}

/// What one step did.
struct Changes {
    name_to_fate: BTreeMap<String, &'static str>,
    /// In the order of their creation, also those that are gone again.
    created_hooks: Vec<String>,
}

impl<'a> Observer<'a> {
    fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, audit: cluster.testbed().audit_everyone(), objects: BTreeMap::new() }
    }

    async fn changes(&mut self) -> Result<Changes> {
        let mut live = Vec::from_iter(self.cluster.find(CRD).await?);
        for collection in COLLECTIONS {
            live.extend(self.cluster.list(collection).await?);
        }
        let seen: Vec<_> = live.iter().filter_map(seen).collect();
        assert!(
            seen.iter().filter(|(name, _)| name == "random").count() <= 1,
            "an earlier Job was not pruned"
        );
        let before = std::mem::replace(&mut self.objects, seen.into_iter().collect());
        let fate = |name: &String| match (before.get(name), self.objects.get(name)) {
            (None, _) => "created",
            (_, None) => "deleted",
            (Some(old), Some(new)) if old.uid != new.uid => "replaced",
            (old, new) if old != new => "changed",
            _ => "unchanged",
        };
        let created = self.audit.take_requests()?.into_iter().filter(|it| {
            it.code == 201
                && it.name.starts_with("hook-")
                && it.resource != "pods"
                && it.resource != "events"
                && !it.uri.contains("dryRun")
        });
        Ok(Changes {
            name_to_fate: before.keys().chain(self.objects.keys()).map(|it| (it.clone(), fate(it))).collect(),
            created_hooks: created.map(|request| request.name).collect(),
        })
    }
}

/// None for what is being deleted, and for what Kubernetes and Helm keep in the namespace for themselves.
fn seen(live: &Value) -> Option<(String, Seen)> {
    let (metadata, spec) = (&live["metadata"], &live["spec"]);
    let name = metadata["name"].as_str()?;
    let is_bookkeeping =
        ["default", "kube-root-ca.crt"].contains(&name) || name.starts_with("sh.helm.release");
    if is_bookkeeping || !metadata["deletionTimestamp"].is_null() {
        return None;
    }
    let data = if name == "login" { &Value::Null } else { &live["data"] };
    let seen = Seen {
        uid: metadata["uid"].clone(),
        fixed: json!([data, metadata["annotations"]["helm.sh/hook"]]),
        other: json!([live["data"], spec["template"]["metadata"]["annotations"], spec["names"]]),
    };
    let name = if name.starts_with("random-") { "random" } else { name };
    Some((name.into(), seen))
}

/// Both clusters, and the differences between them so far.
struct Comparison<'a> {
    helm: Observer<'a>,
    davit: Observer<'a>,
    differences: BTreeSet<String>,
}

impl Comparison<'_> {
    async fn after(&mut self, step: &str) -> Result<()> {
        let (mut helm, mut davit) = (self.helm.changes().await?, self.davit.changes().await?);
        assert_ne!(helm.created_hooks, [""; 0], "{step}");
        for name in BTreeSet::from_iter(helm.name_to_fate.keys().chain(davit.name_to_fate.keys())) {
            let fates = [&helm, &davit].map(|it| it.name_to_fate.get(name).copied().unwrap_or("absent"));
            if fates[0] != fates[1] {
                self.differences.insert(format!("{step}: {name}: {} | {}", fates[0], fates[1]));
                helm.created_hooks.retain(|hook| hook != name);
                davit.created_hooks.retain(|hook| hook != name);
            }
            if let (Some(one), Some(other)) = (self.helm.objects.get(name), self.davit.objects.get(name))
                && one.fixed != other.fixed
            {
                self.differences.insert(format!("{step}: {name}: {} | {}", one.fixed, other.fixed));
            }
        }
        if helm.created_hooks != davit.created_hooks {
            self.differences.insert(format!("{step}: {:?} | {:?}", helm.created_hooks, davit.created_hooks));
        }
        Ok(())
    }
}

async fn helm(cluster: &Cluster, line: &str, chart: Option<&Path>) -> Result<String> {
    let kubeconfig = cluster.testbed().admin().kubeconfig_path();
    anyhow::ensure!(
        kubeconfig.is_file(),
        "without {}, helm would try a default address",
        kubeconfig.display()
    );
    let mut helm = tool("helm")?;
    helm.env("HOME", cluster.testbed().folder()).env("KUBECONFIG", kubeconfig);
    succeeds(helm.args(line.split(' ')).args(chart).args(["--namespace=life", "--timeout=2m"])).await
}

#[tokio::test]
async fn a_charts_life_differs_from_that_under_helm_only_on_purpose() -> Result<()> {
    let (scratch, engine) = (tempfile::tempdir()?, engine().await?);
    let (first, next) = (own_chart("life"), copy(&own_chart("life"), scratch.path()).await?);
    for (file, old, new) in [("Chart.yaml", "1.0.0", "1.1.0"), ("crds/lives.yaml", "[old]", "[new]")] {
        fs::write(next.join(file), fs::read_to_string(next.join(file))?.replace(old, new))?;
    }
    let [hub, other] = Cluster::acquire_several().await?;
    let rig = Rig::on(hub)?;
    rig.host.add_plugin(&engine)?;
    for chart in [&first, &next] {
        rig.load(package(chart, None, scratch.path()).await?).await?;
    }
    let mut comparison = Comparison {
        helm: Observer::new(&other),
        davit: Observer::new(&rig.hub),
        differences: BTreeSet::new(),
    };

    let spec = json!({
        "plugin": "life.example.com",
        "version": "1.0.0",
        "targetNamespace": "life",
        "retry": {"limit": 0},
        "onUpgradeFailure": "Stay",
    });
    tokio::try_join!(
        helm(&other, "install life --create-namespace", Some(&first)),
        rig.install("life", spec)
    )?;
    comparison.after("install").await?;

    rig.change("life", json!({"version": "1.1.0"})).await?;
    tokio::try_join!(helm(&other, "upgrade life", Some(&next)), rig.ready("life"))?;
    comparison.after("upgrade").await?;

    rig.annotate("life", keys::ROLLBACK, "1").await?;
    tokio::try_join!(helm(&other, "rollback life 1", None), rig.rolled_back("life"))?;
    comparison.after("rollback").await?;

    rig.change("life", json!({"values": {"checkImage": "crashing"}})).await?;
    let refusal = helm(&other, "upgrade life --set=checkImage=crashing", Some(&next)).await;
    assert_mentions(&refusal.expect_err("the hook succeeded").to_string(), &["pre-upgrade"]);
    rig.wait_for("life", "Failed", |status| status.is(Phase::Failed)).await?;
    rig.settle().await?;
    comparison.after("failed upgrade").await?;

    tokio::try_join!(helm(&other, "uninstall life", None), rig.remove("life"))?;
    comparison.after("uninstall").await?;

    let deliberate: BTreeSet<_> = DELIBERATE.iter().map(|line| line.to_string()).collect();
    let unexpected: Vec<_> = comparison.differences.difference(&deliberate).collect();
    let outdated: Vec<_> = deliberate.difference(&comparison.differences).collect();
    assert!(
        unexpected.is_empty() && outdated.is_empty(),
        "unexpected: {unexpected:#?}\nnot seen: {outdated:#?}"
    );
    Ok(())
}
