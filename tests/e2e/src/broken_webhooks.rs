//! Admission and conversion webhooks that fail or hang in the middle of an operation.

use std::net::SocketAddr;

use anyhow::ensure;
use davit_api::keys;
use davit_testbed::{Host, eventually};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::support::objects::*;
use crate::support::scripted::*;
use crate::support::*;

/// A webhook's backend on loopback that accepts connections and never answers.
struct SilentBackend {
    address: SocketAddr,
    connections: watch::Receiver<Vec<tokio::net::TcpStream>>,
    _task: JoinSet<()>,
}

impl SilentBackend {
    async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (address, (accepted, connections)) = (listener.local_addr()?, watch::channel(Vec::new()));
        let mut task = JoinSet::new();
        task.spawn(async move {
            while let Ok((connection, _)) = listener.accept().await {
                accepted.send_modify(|all| all.push(connection));
            }
        });
        Ok(Self { address, connections, _task: task })
    }

    /// Puts it in front of the ConfigMaps of `default`, with these further fields, and waits until a
    /// deletion of `existing` calls it.
    async fn register(&self, hub: &Cluster, existing: &Value, fields: Value) -> Result<Value> {
        let mut configuration = dead_webhook("default");
        let client = json!({"clientConfig": {"service": null, "url": format!("https://{}", self.address)}});
        configuration["webhooks"][0] = configuration["webhooks"][0].take().with(client).with(fields);
        hub.apply(&configuration).await?;
        eventually("the webhook to be called", async || {
            let path = format!("{}?timeout=1s", path_of(existing));
            let answer = hub.send("DELETE", &path, "application/json", &json!({"dryRun": ["All"]})).await;
            ensure!(self.calls() > 0, "the server answers {answer:?}");
            Ok(())
        })
        .await?;
        Ok(configuration)
    }

    fn calls(&self) -> usize {
        self.connections.borrow().len()
    }
}

#[tokio::test]
async fn an_admission_webhook_that_hangs_fails_the_upgrade_and_the_cluster_stays_reachable() -> Result<()> {
    let rig = fleet::rig(Cluster::acquire().await?, &["--request-timeout=5s"]).await?;
    fleet::register(&rig.hub, Host::NAMESPACE, rig.hub.davit().kubeconfig(), json!({})).await?;
    let addons = [("local", ""), ("remote", "edge")];
    let spec = |cluster, objects: &[&Value]| trying_once(objects).with(json!({"clusterName": cluster}));
    for (name, cluster) in addons {
        rig.install(name, spec(cluster, &[&service(name)])).await?;
    }
    let (backend, bystander) = (SilentBackend::start().await?, config_map("bystander"));
    rig.hub.apply(&bystander).await?;
    let webhook = backend.register(&rig.hub, &bystander, json!({"timeoutSeconds": 30})).await?;

    let mut upgraded = Vec::new();
    for (name, cluster) in addons {
        upgraded.push(rig.create(name, spec(cluster, &[&service(name), &config_map(name)])).await?);
    }
    for ((name, _), stored) in addons.iter().zip(&upgraded) {
        let is_lost = |reason: &str| reason.starts_with("ClusterUnreachable");
        let has_ended = |reason: &str| is_lost(reason) || reason.starts_with("RolledBack");
        let status = rig.wait_for(name, "rolled back", |status| has_ended(&status.reason)).await?;
        assert_mentions(&status.reason, &["RolledBack", &format!("ConfigMap default/{name}")]);
        assert!(!rig.history(stored).await?.iter().any(|status| is_lost(&status.reason)));
    }
    rig.hub.delete(&path_of(&webhook)).await.map(drop)
}

#[tokio::test]
async fn addons_behind_a_webhook_that_hangs_delay_no_other_and_install_once_it_is_gone() -> Result<()> {
    /// More than the hub's slots for changing and for slow reconciles together.
    const BLOCKED: usize = 36;
    let (rig, repaired) = (Rig::scripted().await?, service("repaired"));
    rig.roll_out("settled", &[&repaired]).await?;
    let (backend, bystander) = (SilentBackend::start().await?, config_map("bystander"));
    rig.hub.apply(&bystander).await?;
    let webhook = backend.register(&rig.hub, &bystander, json!({"timeoutSeconds": 30})).await?;

    let (names, calls) = (Vec::from_iter((0..BLOCKED).map(|index| format!("c{index}"))), backend.calls());
    for name in &names {
        rig.create(name, rendering(&[&config_map(name)])).await?;
    }
    eventually("the Addons to fill their lane", async || {
        ensure!(backend.calls() >= calls + 16);
        Ok(())
    })
    .await?;
    rig.hub.delete(&path_of(&repaired)).await?;
    rig.hub.wait_for(&path_of(&repaired), |_| true).await?;
    let first = rig.status(&names[0]).await?;
    assert!(
        !first.reason.contains("ApplyFailed"),
        "the repair has waited for a request to time out: {first:?}"
    );
    rig.roll_out("new", &[&service("new")]).await?;

    rig.hub.delete(&path_of(&webhook)).await?;
    drop(backend);
    for name in &names {
        assert_eq!(rig.ready(name).await?.revisions.applied, Some(1));
    }
    Ok(())
}

#[tokio::test]
async fn a_hold_stops_a_prune_that_has_begun() -> Result<()> {
    /// No Addon sends more requests at once.
    const IN_FLIGHT: usize = 32;
    let rig = Rig::scripted().await?;
    let objects: Vec<_> = (0..3 * IN_FLIGHT).map(|index| config_map(&format!("c{index}"))).collect();
    let kept = service("kept");
    rig.roll_out("a", &objects.iter().chain([&kept]).collect::<Vec<_>>()).await?;
    // It holds each deletion up for long enough to set the hold, and then lets it through.
    let (backend, delay) =
        (SilentBackend::start().await?, json!({"timeoutSeconds": 2, "failurePolicy": "Ignore"}));
    let webhook = backend.register(&rig.hub, &objects[0], delay).await?;

    let (audit, calls) = (rig.hub.audit(), backend.calls());
    rig.create("a", rendering(&[&kept])).await?;
    eventually("the prune to begin", async || {
        ensure!(backend.calls() > calls);
        Ok(())
    })
    .await?;
    rig.annotate("a", keys::HOLD, "true").await?;
    rig.hub.delete(&path_of(&webhook)).await?;
    let has_stopped = |reason: &str| reason.contains("Held") || reason.is_empty();
    rig.wait_for("a", "held", |status| has_stopped(&status.reason)).await?;
    rig.settle().await?;
    let deleted = names_in(&audit, "delete")?.len();
    assert!((1..=IN_FLIGHT).contains(&deleted), "{deleted} were deleted");

    rig.annotate("a", keys::HOLD, Value::Null).await?;
    rig.ready("a").await?;
    assert_eq!(rig.hub.present(&objects.iter().collect::<Vec<_>>()).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn an_object_that_needs_the_addons_own_webhook_waits_for_it_and_uses_no_retries() -> Result<()> {
    let rig = Rig::scripted().await?;
    let (guard, home) = (json!({"guarded": "true"}), namespace("home"));
    let witness = secret("witness", json!({})).in_namespace("home");
    rig.hub.apply(&home.clone().with(json!({"metadata": {"labels": guard}}))).await?;
    rig.hub.apply(&witness).await?;
    let mut webhook = dead_webhook("home");
    webhook["webhooks"][0]["rules"][0]["resources"] = json!(["secrets"]);
    webhook["webhooks"][0]["namespaceSelector"] = json!({"matchLabels": guard});
    // The server's message about a Secret is withheld, and must still name the webhook.
    let guarded = secret("guarded", json!({"key": "hunter2"})).in_namespace("home").in_wave(1);
    let (backend, audit) = (deployment("backend", "slow:1"), rig.hub.audit());

    rig.hub.testbed().break_image("slow:1");
    let spec = rendering(&[&backend, &webhook, &guarded]).with(json!({"retry": {"limit": 1}}));
    rig.create("a", spec).await?;
    rig.hub.wait_for_deletion_to_be(&witness, Admission::Denied).await?;
    rig.hub.testbed().fix_images();
    eventually("more tries than the limit allows", async || {
        ensure!(names_in(&audit, "refused")?.len() > 2 || !names_in(&audit, "delete")?.is_empty());
        Ok(())
    })
    .await?;
    assert_eq!(names_in(&audit, "delete")?, [""; 0]);
    let status = rig.reports("a", &["dead.example.com"]).await?;
    assert!(status.retry_count == 0 && status.stalled().is_none(), "{status:?}");

    rig.hub.apply(&home).await?;
    rig.ready("a").await?;
    assert_eq!(names_in(&audit, "delete")?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn an_upgrade_that_breaks_its_own_conversion_webhook_can_be_reverted_rolled_back_and_deleted()
-> Result<()> {
    let mut rig = Rig::scripted().await?;
    // Nothing can delete the Widget that this leaves behind.
    rig.hub.mark_dirty();
    // The Widget is stored at v2, so every request for it at v1 needs a conversion.
    let (crd, widget) = (definition("Widget", &["v1", "v2"]), custom("Widget", "widget"));
    let client = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"service": missing_service()}});
    let converting =
        crd.clone().with(json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": client}}}));
    let (settings, backend) = (config_map("settings"), deployment("backend", "broken:1"));
    let working = rendering(&[&crd, &widget, &settings]);
    rig.install("a", working.clone()).await?;
    let uid = rig.hub.uid(&widget).await?;

    let break_conversion = async |rig: &mut Rig, marker: &str, spec: Value| {
        let objects = [&converting, &widget, &settings, &backend, &config_map(marker)];
        rig.create("a", rendering(&objects).with(spec)).await?;
        eventually("the Widget to be unreadable", async || {
            ensure!(code(&rig.hub.live(&widget).await) == Some(500));
            Ok(())
        })
        .await?;
        // The new host has no cached copy.
        rig.restart().await
    };

    break_conversion(&mut rig, "first", json!({})).await?;
    rig.install("a", working).await?;
    assert_eq!(rig.hub.uid(&widget).await?, uid);

    break_conversion(&mut rig, "second", json!({"timeout": "10s"})).await?;
    rig.rolled_back("a").await?;
    assert_eq!(rig.hub.uid(&widget).await?, uid);

    break_conversion(&mut rig, "third", json!({})).await?;
    rig.remove("a").await?;
    assert_eq!(rig.hub.present(&[&settings, &backend]).await?, [""; 0]);
    Ok(())
}
