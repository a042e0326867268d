//! Checks that the cluster holds exactly what the model says.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use davit_api::keys;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::client::AdminClient;
use crate::editor::Editor;
use crate::injector::FaultInjector;
use crate::model::{ADDONS, Model, NAMESPACE, name_of};
use crate::reloader::Reloader;

/// How long the host must write nothing.
const QUIET: Duration = Duration::from_secs(3);

/// Waits until the cluster matches the model and the host is at rest, and says how long the match took.
pub(crate) async fn converged(
    editor: &mut Editor,
    reloader: &Reloader,
    injector: &FaultInjector,
) -> Result<Duration> {
    editor.finish().await?;
    let (start, FaultInjector { host, testbed, .. }) = (Instant::now(), injector);
    let check = async || {
        addons(&editor.client, &editor.model).await?;
        objects(&editor.client, &editor.model, &reloader.release()).await?;
        pods(&editor.client, &editor.model).await?;
        revisions(&editor.client, &editor.model).await
    };
    let patiently = async || {
        sleep(Duration::from_millis(300)).await;
        check().await
    };
    host.eventually("the cluster to converge", patiently).await?;
    let took = start.elapsed();
    let is_quiet = async || {
        let audit = testbed.audit(host.user()).ignoring("leases");
        sleep(QUIET).await;
        let writes = audit.writes()?;
        ensure!(writes.is_empty(), "it made {writes:#?}");
        Ok(())
    };
    host.eventually("the host to come to rest", is_quiet).await?;
    check().await.context("the cluster did not stay as it should be")?;
    editor.require_no_wrong_deletion()?;
    ensure!(!host.log(usize::MAX).contains("panicked at"), "the host has panicked");
    Ok(took)
}

async fn addons(client: &AdminClient, model: &Model) -> Result<()> {
    let addons = client.list(ADDONS).await?;
    for addon in &addons {
        let (metadata, status) = (&addon["metadata"], &addon["status"]);
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        let is_ready = conditions.any(|it| it["type"] == "Ready" && it["status"] == "True");
        let is_current = status["observedGeneration"] == metadata["generation"];
        ensure!(is_ready && is_current, "the Addon {} is not ready: {status:#}", name_of(addon));
    }
    require_same("Addons", addons.iter().map(|it| name_of(it).into()), model.living().map(|slot| slot.name()))
}

async fn objects(client: &AdminClient, model: &Model, release: &str) -> Result<()> {
    let wanted = model.objects(release);
    // What a WorkloadRollout makes is judged by its pods, for as long as it should exist.
    let rollouts: Vec<_> =
        model.living().filter(|slot| slot.rolls_out()).map(|slot| slot.named("app")).collect();
    for (api, kind) in [
        ("api/v1", "ConfigMap"),
        ("api/v1", "Secret"),
        ("apis/apps/v1", "Deployment"),
        ("apis/apps/v1", "ControllerRevision"),
        ("apis/davit.dev/v1alpha1", "WorkloadRollout"),
    ] {
        let mut live =
            client.list(&format!("/{api}/namespaces/{NAMESPACE}/{}s", kind.to_lowercase())).await?;
        live.retain(|it| !rollouts.iter().any(|name| it["metadata"]["labels"][keys::COMPONENT] == *name));
        let wanted = || wanted.iter().filter(|it| it["kind"] == kind);
        require_same(kind, live.iter().map(|it| name_of(it).into()), wanted().map(|it| name_of(it).into()))?;
        for wanted in wanted() {
            let live = live.iter().find(|it| name_of(it) == name_of(wanted)).unwrap_or(&Value::Null);
            let is_right =
                ["metadata", "data", "spec"].iter().all(|part| includes(&live[part], &wanted[part]));
            ensure!(is_right, "{live} should have {wanted}");
        }
    }
    Ok(())
}

async fn pods(client: &AdminClient, model: &Model) -> Result<()> {
    let pods = client.list(&format!("/api/v1/namespaces/{NAMESPACE}/pods")).await?;
    let mut images: Vec<_> =
        pods.iter().filter_map(|pod| pod["spec"]["containers"][0]["image"].as_str()).collect();
    images.sort_unstable();
    ensure!(images == model.images(), "the pods run {images:?}, and should run {:?}", model.images());
    Ok(())
}

async fn revisions(client: &AdminClient, model: &Model) -> Result<()> {
    let secrets = client.list(&format!("/api/v1/secrets?labelSelector={}", keys::REVISION_OF)).await?;
    let owner = |secret: &Value| {
        Some(secret["metadata"]["annotations"][keys::REVISION_OF].as_str()?.rsplit('/').next()?.into())
    };
    require_same("revisions of", secrets.iter().filter_map(owner), model.living().map(|slot| slot.name()))
}

fn require_same(
    what: &str,
    live: impl Iterator<Item = String>,
    wanted: impl Iterator<Item = String>,
) -> Result<()> {
    let (live, wanted): (BTreeSet<_>, BTreeSet<_>) = (live.collect(), wanted.collect());
    ensure!(
        live == wanted,
        "{what}: {:?} are missing, and {:?} are orphans",
        &wanted - &live,
        &live - &wanted
    );
    Ok(())
}

/// Whether `live` has all that `wanted` says. Null matches anything.
fn includes(live: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Null => true,
        Value::Object(fields) => fields.iter().all(|(key, field)| includes(&live[key], field)),
        Value::Array(items) => items.iter().enumerate().all(|(index, item)| includes(&live[index], item)),
        _ => live == wanted,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_default_is_no_difference_but_a_stale_field_or_an_orphan_is() {
        let wanted = json!({"containers": [{"image": "a:2"}]});
        assert!(includes(&json!({"containers": [{"image": "a:2", "tty": false}]}), &wanted));
        assert!(!includes(&json!({"containers": [{"image": "a:1"}]}), &wanted));
        assert!(!includes(&Value::Null, &wanted));
        let error = require_same("kind", ["a".into()].into_iter(), ["b".into()].into_iter()).unwrap_err();
        assert_eq!(error.to_string(), r#"kind: {"b"} are missing, and {"a"} are orphans"#);
    }
}
