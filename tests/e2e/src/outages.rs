//! What the host could not see for a while is not taken for absent, nor for late.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, ensure};
use davit_testbed::{Host, Relay, eventually};

use crate::support::objects::*;
use crate::support::scripted::*;
use crate::support::status::Status;
use crate::support::*;

#[tokio::test]
async fn an_aggregated_api_that_is_late_or_down_prunes_nothing() -> Result<()> {
    // The second API server is the backend. The first calls it with no credentials.
    let [hub, backend] = Cluster::acquire_several().await?;
    backend.apply(&definition("Gauge", &["v1"])).await?;
    backend
        .kubectl("create clusterrolebinding anyone --clusterrole=system:discovery --user=system:anonymous")
        .await?;
    let relay = Relay::start(backend.davit()).await?;
    let address = json!({"type": "ExternalName", "externalName": relay.address().ip().to_string()});
    hub.apply(&namespaced("v1", "Service", "backend").with(json!({"spec": address}))).await?;
    let spec = json!({
        "group": GROUP, "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
        "insecureSkipTLSVerify": true,
        "service": {"namespace": "default", "name": "backend", "port": relay.address().port()},
    });
    let api = cluster_scoped("apiregistration.k8s.io/v1", "APIService", &format!("v1.{GROUP}"));
    hub.apply(&api.with(json!({"spec": spec}))).await?;
    let client = davit_controller::connect(hub.davit().config().await?, "test")?;
    eventually("discovery to list the API", async || {
        ensure!(client.discover().await?.resource(&format!("{GROUP}/v1"), "Gauge").is_some());
        Ok(())
    })
    .await?;

    let mut rig = Rig::scripted_on(hub).await?;
    let monitor = config_map(&format!("monitor-$(serves:{GROUP}/v1/Gauge)"));
    // Each new note makes the host render, with what it then knows of the APIs.
    let render = async |rig: &Rig, note: &str| {
        rig.roll_out("a", &[&monitor, &config_map_with("note", json!({"note": note}))]).await.map(drop)
    };
    render(&rig, "first").await?;
    assert_eq!(rig.hub.present(&[&config_map("monitor-true")]).await?, ["monitor-true"]);
    let audit = rig.hub.audit();

    rig.hub.mark_dirty().restart_api_server().await?;
    fleet::provoke_repair(&rig.hub, "note").await?;
    render(&rig, "after a restart of the API server").await?;
    assert_eq!(names_in(&audit, "delete")?, [""; 0]);

    drop(relay);
    rig.host.kill();
    rig.hub.mark_dirty().restart_api_server().await?;
    let audit = rig.hub.audit();
    rig.restart().await?;
    render(&rig, "by a host that has never seen the API").await?;
    assert_eq!([names_in(&audit, "create")?, names_in(&audit, "delete")?].concat(), [""; 0]);

    // Only a group that counts as failing is kept for longer than a minute.
    let client = davit_controller::connect(rig.hub.davit().config().await?, "test")?;
    eventually("the group to count as failing", async || {
        ensure!(client.discover().await?.failing_groups.contains(GROUP));
        Ok(())
    })
    .await
}

fn deadline(status: &Status) -> Option<i64> {
    Some(status.progress.as_ref()?.deadline.as_ref()?.0.as_second())
}

#[tokio::test]
async fn an_upgrade_is_not_rolled_back_because_the_hub_was_lost_for_longer_than_its_timeout() -> Result<()> {
    let hub = Cluster::acquire().await?;
    let relay = Relay::start(hub.davit()).await?;
    let rig = Rig { host: fleet::host(relay.user(), &[])?, hub };
    rig.roll_out("a", &[&deployment("workload", "app:1")]).await?;
    rig.hub.testbed().break_image("slow:1");
    rig.create("a", rendering(&[&deployment("workload", "slow:1")]).with(json!({"timeout": "12s"}))).await?;
    rig.reports("a", &["ImagePullBackOff"]).await?;

    relay.hang();
    let missed = eventually("the deadline to pass", async || {
        let deadline = deadline(&rig.status("a").await?).context("there is none")?;
        ensure!(SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs() > deadline.try_into()?);
        Ok(deadline)
    })
    .await?;
    relay.recover();
    let status = rig.wait_for("a", "seen again", |status| deadline(status) != Some(missed)).await?;
    assert_eq!((status.revisions.applied, status.revisions.failed), (Some(2), None), "{status:?}");

    rig.hub.testbed().fix_images();
    assert_eq!(rig.ready("a").await?.revisions.healthy, Some(2));
    Ok(())
}

#[tokio::test]
async fn a_values_source_that_may_not_be_read_is_reported_and_stops_no_repair() -> Result<()> {
    let hub = Cluster::acquire().await?;
    let rule = |groups: &[&str], resources: &[&str]| json!({"apiGroups": groups, "resources": resources, "verbs": ["*"]});
    let role = |more: &[&str]| {
        let groups = ["davit.dev", "coordination.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io"];
        let core = [&["secrets", "events", "namespaces", "services"], more].concat();
        cluster_role("host").with(json!({"rules": [rule(&groups, &["*"]), rule(&[""], &core)]}))
    };
    let user = hub.testbed().service_account("default", "host").await?;
    hub.apply(&role(&["configmaps"])).await?;
    hub.kubectl("create clusterrolebinding host --clusterrole=host --serviceaccount=default:host").await?;
    let values = json!({"values.yaml": json!({"objects": [service("$(instance)")]}).to_string()});
    hub.apply(&config_map_with("values", values).in_namespace(Host::NAMESPACE)).await?;
    let spec = json!({"plugin": "scripted", "valuesFrom": [{"kind": "ConfigMap", "name": "values"}]});
    let mut rig = Rig { host: fleet::host(&user, &[])?, hub };
    rig.install("old", spec.clone()).await?;

    rig.hub.apply(&role(&[])).await?;
    rig.restart().await?;
    rig.create("new", spec).await?;
    for name in ["old", "new"] {
        assert!(!rig.reports(name, &["ConfigMap davit-system/values", "forbidden"]).await?.is_ready());
    }
    rig.hub.delete(&path_of(&service("old"))).await?;
    rig.hub.wait_for(&path_of(&service("old")), |_| true).await?;

    rig.hub.apply(&role(&["configmaps"])).await?;
    assert_eq!(rig.ready("old").await?.revisions.applied, Some(1));
    rig.ready("new").await.map(drop)
}

#[tokio::test]
async fn a_damaged_revision_that_is_restored_is_noticed_without_a_restart() -> Result<()> {
    let mut rig = Rig::scripted().await?;
    rig.install("a", fleet::one_config_map("")).await?;
    let generated =
        json!({"uid": null, "resourceVersion": null, "creationTimestamp": null, "managedFields": null});
    let backup = rig
        .revisions()
        .await?
        .remove(0)
        .with(json!({"apiVersion": "v1", "kind": "Secret", "metadata": generated}));
    // A revision's Secret is immutable, so damage takes a new Secret. This one can be restored in place.
    let mut damaged = backup.clone().with(json!({"immutable": null}));
    damaged["data"].as_object_mut().context("no data")?.values_mut().for_each(|value| *value = "AAAA".into());
    rig.host.kill();
    rig.hub.delete(&path_of(&backup)).await?;
    rig.hub.apply(&damaged).await?;
    rig.restart().await?;
    rig.stalled("a", "RevisionUnreadable").await?;
    rig.settle().await?;

    rig.hub.apply(&backup).await?;
    assert_eq!(rig.ready("a").await?.revisions.applied, Some(1));
    fleet::provoke_repair(&rig.hub, "a").await
}
