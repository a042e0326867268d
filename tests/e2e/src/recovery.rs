//! Recovery after the host is killed, the hub is lost, or a cluster's credentials are lost.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::ensure;
use davit_api::{API_VERSION, keys};
use davit_testbed::{Audit, WAIT_TIMEOUT};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use tokio::time::{Instant, sleep};

use crate::support::objects::*;
use crate::support::scripted::*;
use crate::support::*;

/// An addon with a bit of everything, in a namespace of its own. Its v3 cannot be applied.
fn full_featured(namespace: &str) -> Value {
    let local = |objects: &[Value]| -> Vec<_> {
        objects.iter().map(|object| object.clone().with(json!({"metadata": {"namespace": null}}))).collect()
    };
    let target = |object: Value| reference(&object.in_namespace(namespace));
    let common = [
        hook("prepare", "pre-install,pre-upgrade,pre-rollback"),
        hook("farewell", "pre-delete"),
        secret("login", json!({"password": "$(password:admin)"})),
        config_map("only-in-$(version)"),
        service("front"),
        deployment("workload", "app:$(version)"),
        config_map_with("late", json!({"version": "$(version)"})).in_wave(1),
    ];
    let append = json!([{"op": "add", "path": "/spec/tally/-", "value": "$(version)"}]);
    let steps = json!([
        {"jsonPatch": {"target": target(custom("Tally", "tally")), "patch": append}},
        {"apply": config_map("scaffold").in_namespace(namespace)},
        {"recreate": target(service("front"))},
    ]);
    let invalid = service("invalid").with(json!({"spec": {"ports": []}}));
    let values = json!({
        "objects": local(&common),
        "steps": steps,
        "v3": {"objects": local(&[&common[..], &[invalid]].concat())},
    });
    trying_once(&[]).with(json!({"targetNamespace": namespace, "values": values}))
}

/// What is in a namespace, without what differs from one run to the next.
async fn contents(cluster: &Cluster, namespace: &str) -> Result<BTreeMap<String, Value>> {
    let mut contents = BTreeMap::new();
    for (api, kind, compared_field) in [
        ("api/v1", "configmaps", "/data"),
        ("api/v1", "secrets", "/type"),
        ("api/v1", "services", "/spec/ports"),
        ("apis/apps/v1", "deployments", "/spec"),
        ("apis/batch/v1", "jobs", "/status/succeeded"),
        ("apis/example.com/v1", "tallies", "/spec"),
    ] {
        for object in cluster.list(&format!("/{api}/namespaces/{namespace}/{kind}")).await? {
            let metadata = &object["metadata"];
            let revision = metadata["annotations"][keys::REVISION].as_str().and_then(|it| it.split_once('.'));
            let state = json!([object.pointer(compared_field), revision.map(|(_, number)| number)]);
            contents.insert(format!("{kind} {}", metadata["name"]), state);
        }
    }
    Ok(contents)
}

/// Takes an [`full_featured`] addon through install, upgrade, rollback and removal, and notes what each leaves.
async fn run_lifecycle(cluster: &Cluster, name: &str) -> Result<Vec<BTreeMap<String, Value>>> {
    cluster.apply(&namespace(name)).await?;
    cluster.apply(&custom("Tally", "tally").in_namespace(name).with(json!({"spec": {"tally": []}}))).await?;
    let (path, mut states, mut passwords) = (addon_path(name), Vec::new(), Vec::new());
    for (version, reason) in [("v1", ""), ("v2", ""), ("v3", "RolledBack")] {
        cluster.apply(&addon(name, full_featured(name).with(json!({"version": version})))).await?;
        let has_ended = |addon: &Value| {
            let status = &addon["status"];
            let given = status["reason"].as_str().unwrap_or_default().split(':').next();
            status["observedGeneration"] == addon["metadata"]["generation"]
                && status["phase"] == "Running"
                && given == Some(reason)
        };
        cluster.wait_for(&path, has_ended).await?;
        states.push(contents(cluster, name).await?);
        passwords.push(cluster.live(&secret("login", json!({})).in_namespace(name)).await?["data"].take());
    }
    passwords.dedup();
    assert_eq!(passwords.len(), 1);
    cluster.delete(&path).await?;
    let this_one = format!("/apis/{API_VERSION}/addons?fieldSelector=metadata.name={name}");
    cluster.wait_for(&this_one, |addons| addons["items"] == json!([])).await?;
    states.push(contents(cluster, name).await?);
    Ok(states)
}

/// Returns just after the host's next `count` writes.
async fn after_writes(mut audit: Audit, count: usize) -> Result<()> {
    let (deadline, mut seen) = (Instant::now() + WAIT_TIMEOUT, 0);
    while seen < count {
        ensure!(Instant::now() < deadline, "the host has stopped writing");
        sleep(Duration::from_millis(2)).await;
        seen +=
            audit.take_requests()?.iter().filter(|it| it.is_write() && it.resource != "addonplugins").count();
    }
    Ok(())
}

#[tokio::test]
async fn a_host_killed_at_random_moments_ends_where_an_undisturbed_one_does() -> Result<()> {
    let mut rig = Rig::scripted().await?;
    let tallies =
        json!({"metadata": {"name": "tallies.example.com"}, "spec": {"names": {"plural": "tallies"}}});
    rig.roll_out("tallies", &[&definition("Tally", &["v1"]).with(tallies)]).await?;
    let expected = run_lifecycle(&rig.hub, "calm").await?;
    assert_eq!(expected[2][r#"tallies "tally""#][0]["tally"], json!(["v2", "v3"]));
    assert_eq!(expected[3].keys().collect::<Vec<_>>(), [r#"tallies "tally""#]);

    let seed = std::env::var("DAVIT_TEST_SEED").map_or(Ok(1), |seed| seed.parse())?;
    let (mut random, mut kills) = (ChaCha8Rng::seed_from_u64(seed), 0);
    let names = ["one", "two"];
    let (hub, host, audit) = (&rig.hub, &mut rig.host, rig.hub.audit());
    let killer = async {
        loop {
            after_writes(hub.audit(), random.random_range(1..=16)).await?;
            host.kill();
            kills += 1;
            hub.free_lease().await?;
            host.start()?;
        }
    };
    let lifecycles = futures::future::try_join_all(names.map(|name| run_lifecycle(hub, name)));
    let lifecycles = tokio::select! { lifecycles = lifecycles => lifecycles, failure = killer => failure }?;

    assert!(kills >= 8, "only {kills} kills");
    for (name, lifecycle) in names.iter().zip(lifecycles) {
        assert_eq!(lifecycle, expected, "{name}, with the seed {seed}");
    }
    let writes = audit.writes()?;
    for (name, each) in [("prepare", 4), ("farewell", 1), ("front", 3)] {
        let codes: Vec<_> =
            writes.iter().filter(|it| it.name == name && it.verb == "patch").map(|it| it.code).collect();
        // A request that was cut off by killing the host is recorded as a server error, but may have been
        // stored.
        let (created, cut_off) = (
            codes.iter().filter(|code| **code == 201).count(),
            codes.iter().filter(|code| **code >= 500).count(),
        );
        let possible = created..=created + cut_off;
        assert!(possible.contains(&(each * names.len())), "{name}: {codes:?}, with the seed {seed}");
    }
    assert_eq!(rig.revisions().await?.len(), 1);
    Ok(())
}

/// The Secret and the TargetCluster that register `edge` with a hub.
fn registration(edge: &Cluster) -> [Value; 2] {
    let target = namespaced(API_VERSION, "TargetCluster", "edge")
        .with(json!({"spec": {"kubeconfigSecretRef": {"name": "edge"}}}));
    [secret("edge", json!({"value": edge.davit().kubeconfig()})), target]
        .map(|it| it.in_namespace("davit-system"))
}

/// The object as a backup holds it: without its status or the metadata that the API server sets.
fn backed_up(kind: Value, object: &Value) -> Value {
    let lost = json!({"uid": null, "resourceVersion": null, "generation": null, "creationTimestamp": null, "managedFields": null});
    object.clone().with(kind).with(json!({"metadata": lost, "status": null}))
}

#[tokio::test]
async fn a_hub_restored_into_a_fresh_api_server_changes_nothing_on_its_target() -> Result<()> {
    let [old_hub, new_hub, edge] = Cluster::acquire_several().await?;
    let old = Rig::scripted_on(old_hub).await?;
    for object in registration(&edge) {
        old.hub.apply(&object).await?;
    }
    let on_edge = |name: &str, version: &str| {
        let job = self_deleting_job("once", "job:1").in_namespace(name);
        let mut spec = full_featured(name).with(json!({"clusterName": "edge", "version": version}));
        spec["values"]["objects"].as_array_mut().unwrap().push(job);
        spec["values"]["steps"].as_array_mut().unwrap().remove(0);
        spec
    };
    let names = ["installed", "upgraded", "rolled-back"];
    futures::future::try_join_all(names.map(|name| old.install(name, on_edge(name, "v1")))).await?;
    old.create("rolled-back", on_edge("rolled-back", "v3")).await?;
    old.install("upgraded", on_edge("upgraded", "v2")).await?;
    old.rolled_back("rolled-back").await?;
    edge.wait_for("/apis/batch/v1/jobs", |jobs| !jobs.to_string().contains(r#""name":"once""#)).await?;
    let addons = old.hub.list(&format!("/apis/{API_VERSION}/addons")).await?;
    let revisions = old.revisions().await?;
    drop(old);

    // The Addons come back before their revisions, while a host is already running.
    let (new, audit) = (Rig::scripted_on(new_hub).await?, edge.audit());
    for object in registration(&edge).into_iter().chain(addons.iter().map(|it| backed_up(json!({}), it))) {
        new.hub.apply(&object).await?;
    }
    for name in names {
        new.reports(name, &["UnknownRevision"]).await?;
    }
    for revision in &revisions {
        new.hub.apply(&backed_up(json!({"apiVersion": "v1", "kind": "Secret"}), revision)).await?;
    }
    assert_eq!(new.ready("installed").await?.version, "v1");
    assert_eq!(new.ready("upgraded").await?.version, "v2");
    assert_eq!(new.rolled_back("rolled-back").await?.version, "v1");
    new.settle().await?;
    assert_eq!(audit.writes()?, []);
    assert_eq!(new.revisions().await?.len(), revisions.len());

    // The new hub owns the addons: it can remove what the old hub installed, and orphan what it cannot reach.
    new.remove("upgraded").await?;
    assert_eq!(edge.list("/apis/apps/v1/namespaces/upgraded/deployments").await?.len(), 0);
    new.hub.delete(&path_of(&registration(&edge)[0])).await?;
    new.reports("installed", &["ClusterUnreachable"]).await?;
    new.hub.delete(&addon_path("installed")).await?;
    new.reports("installed", &["ClusterUnreachable", "deletionPolicy to Orphan"]).await?;
    new.change("installed", json!({"deletionPolicy": "Orphan"})).await?;
    new.gone("installed").await?;
    assert_eq!(edge.list("/apis/apps/v1/namespaces/installed/deployments").await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_restart_removes_nothing_whose_name_came_from_the_cluster() -> Result<()> {
    let mut rig = Rig::scripted().await?;
    let source = config_map_with("source", json!({"name": "derived"}));
    rig.hub.apply(&source).await?;
    let lookups = [reference(&source).with(json!({"into": "copy"}))];
    let named = config_map("apps-$(serves:apps/v1)");
    rig.install(
        "a",
        rendering(&[&named]).with(json!({"targetNamespace": "default", "values": {"lookups": lookups}})),
    )
    .await?;
    rig.assert_stays_at_rest().await?;
    assert_eq!(
        rig.hub.present(&[&config_map("apps-true"), &config_map("copy")]).await?,
        ["apps-true", "copy"]
    );
    Ok(())
}
