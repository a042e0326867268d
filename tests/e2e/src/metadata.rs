//! Lookups of metadata only.

use davit_testbed::{Host, paths};

use crate::support::objects::*;
use crate::support::scripted::*;
use crate::support::*;

/// What the host has counted of reconciles of Addons, and of plugin calls.
async fn work_done(rig: &Rig) -> Result<Vec<String>> {
    let counts = ["davit_plugin_calls_total", r#"davit_reconciles_total{reconciler="Addon""#];
    let metrics = rig.host.get("/metrics").await?;
    Ok(metrics.lines().filter(|line| counts.iter().any(|it| line.starts_with(it))).map(Into::into).collect())
}

#[tokio::test]
async fn a_heartbeat_wakes_nothing_and_a_new_label_renders_again() -> Result<()> {
    let hub = Cluster::acquire().await?;
    let mut rig = Rig { host: Host::new(hub.davit().clone())?, hub };
    rig.host.add_plugin(&paths::guest("scripted")?)?;
    rig.host.start_with_endpoints(&[])?;
    let node = cluster_scoped("v1", "Node", "watched").with(json!({"metadata": {"labels": {"pool": "a"}}}));
    rig.hub.apply(&node).await?;
    let lookup = json!({"apiVersion": "v1", "kind": "Node", "metadataOnly": true});
    let lookups = [
        lookup.clone().with(json!({"labels": {"pool": "a"}, "into": "list"})),
        lookup.with(json!({"name": "watched", "into": "one"})),
    ];
    rig.install(
        "a",
        rendering(&[]).with(json!({"targetNamespace": "default", "values": {"lookups": lookups}})),
    )
    .await?;
    rig.settle().await?;

    let (before, audit) = (work_done(&rig).await?, rig.hub.audit());
    assert!(before.len() > 1, "{before:?}");
    for second in 0..3 {
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": format!("2030-01-01T00:00:0{second}Z")});
        rig.hub.merge("/api/v1/nodes/watched/status", json!({"status": {"conditions": [ready]}})).await?;
    }
    rig.settle().await?;
    assert_eq!(work_done(&rig).await?, before);
    assert!(audit.requests()?.iter().all(|request| request.resource != "nodes"));

    rig.hub.merge("/api/v1/nodes/watched", json!({"metadata": {"labels": {"zone": "east"}}})).await?;
    for copy in ["list", "one"] {
        let text = |copy: &Value| copy["data"]["metadata"].as_str().unwrap_or_default().to_owned();
        let copy = rig.hub.wait_for(&path_of(&config_map(copy)), |it| text(it).contains("east")).await?;
        let found: Value = serde_json::from_str(&text(&copy))?;
        assert_eq!(
            found[0].as_object().unwrap().keys().collect::<Vec<_>>(),
            ["apiVersion", "kind", "metadata"]
        );
    }
    Ok(())
}
