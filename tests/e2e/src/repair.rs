//! Drift is undone by watch, and without drift nothing happens.

use std::time::{Duration, Instant};

use anyhow::ensure;
use davit_api::keys;

use crate::support::*;

/// Far more than a repair takes, and less than any period at which a host would resync.
const AT_ONCE: Duration = Duration::from_secs(20);

#[tokio::test]
async fn a_deleted_or_edited_object_is_repaired_at_once_by_watch() -> Result<()> {
    let rig = Rig::start().await?;
    rig.install("tapp", tapp::spec(json!({}))).await?;
    rig.settle().await?;
    let audit = rig.hub.audit();

    for path in tapp::OBJECTS {
        let started = Instant::now();
        rig.hub.delete(path).await?;
        rig.hub.wait_for(path, |_| true).await?;
        assert!(started.elapsed() < AT_ONCE, "{path} took {:?}", started.elapsed());
    }
    let managed = format!("/metadata/labels/{}", keys::MANAGED.replace('/', "~1"));
    for (path, field, value) in [
        (tapp::DEPLOYMENT, "/spec/template/spec/containers/0/image", json!("someone/else:1")),
        (tapp::DEPLOYMENT, "/spec/replicas", json!(0)),
        (tapp::SERVICE, "/spec/selector", json!({"app": "other"})),
        // This takes the object out of the host's watch.
        (tapp::ACCOUNT, &managed, json!("false")),
    ] {
        let (before, started) = (rig.hub.get(path).await?, Instant::now());
        rig.hub.json_patch(path, json!([{"op": "replace", "path": field, "value": value}])).await?;
        let after = rig.hub.wait_for(path, |object| object.pointer(field) == before.pointer(field)).await?;
        assert!(started.elapsed() < AT_ONCE, "{field} took {:?}", started.elapsed());
        assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
    }

    let is_poll =
        |request: &davit_testbed::Request| request.verb == "list" && request.uri.contains("managed");
    let polls: Vec<_> = audit.requests()?.into_iter().filter(is_poll).collect();
    assert!(polls.is_empty(), "{polls:#?}");
    rig.event("tapp", "Repaired").await?;
    rig.ready("tapp").await?;
    Ok(())
}

#[tokio::test]
async fn at_rest_no_object_is_read_or_written_and_a_restart_writes_nothing() -> Result<()> {
    let mut rig = Rig::start().await?;
    rig.install("tapp", tapp::spec(json!({}))).await?;
    rig.event("tapp", "Installed").await?;
    rig.settle().await?;

    let audit = rig.hub.audit();
    rig.hub.merge(tapp::SERVICE, json!({"metadata": {"annotations": {"foreign": "is no drift"}}})).await?;
    rig.settle().await?;
    assert_eq!(audit.requests()?, []);

    rig.restart().await?;
    rig.host
        .eventually("the new host to watch the addon's objects", async || {
            let requests = audit.requests()?;
            ensure!(
                requests.iter().any(|it| it.verb == "watch" && it.resource == "deployments"),
                "{requests:#?}"
            );
            Ok(())
        })
        .await?;
    rig.settle().await?;
    assert_eq!(audit.writes()?, []);

    // Show that the host was idle, and not stuck.
    rig.hub.delete(tapp::SERVICE).await?;
    rig.hub.wait_for(tapp::SERVICE, |_| true).await?;
    assert!(rig.host.terminate().await?.success());
    Ok(())
}
