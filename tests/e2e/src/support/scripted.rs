//! Addons of the guest `scripted`, which renders whatever its values list.

use anyhow::{Result, bail, ensure};
use davit_testbed::{Audit, Request, eventually, paths};
use serde_json::{Value, json};

use super::cluster::AdminClient;
use super::objects::ObjectExt;
use super::status::Status;
use super::{Admission, Cluster, Phase, Rig, addon_path, path_of};

/// The spec of an Addon that renders `objects`, and retries every second for as long as a test lasts.
pub(crate) fn rendering(objects: &[&Value]) -> Value {
    let retry = json!({"limit": 200, "backoff": "1s", "maxBackoff": "1s"});
    json!({"plugin": "scripted", "retry": retry, "values": {"objects": objects}})
}

/// [`rendering`], for an attempt that is meant to fail at its first error.
pub(crate) fn trying_once(objects: &[&Value]) -> Value {
    rendering(objects).with(json!({"retry": {"limit": 0}}))
}

impl Rig {
    /// A running host that has the guest `scripted`.
    pub(crate) async fn scripted() -> Result<Self> {
        Self::scripted_on(Cluster::acquire().await?).await
    }

    pub(crate) async fn scripted_on(hub: Cluster) -> Result<Self> {
        Self::with_plugin(hub, &paths::guest("scripted")?).await
    }

    /// Installs or upgrades to `objects`, and waits until the Addon is ready.
    pub(crate) async fn roll_out(&self, name: &str, objects: &[&Value]) -> Result<Status> {
        self.install(name, rendering(objects)).await
    }

    /// Waits until the Addon gives a reason for not being ready that has all of the words.
    pub(crate) async fn reports(&self, name: &str, words: &[&str]) -> Result<Status> {
        let has_all = |status: &Status| words.iter().all(|word| status.reason.contains(word));
        self.wait_for(name, &format!("reporting {words:?}"), has_all).await
    }

    /// Waits until a rollback has finished and the Addon is healthy.
    pub(crate) async fn rolled_back(&self, name: &str) -> Result<Status> {
        let is_back = |status: &Status| status.is(Phase::Running) && status.reason.starts_with("RolledBack");
        self.wait_for(name, "rolled back", is_back).await
    }

    pub(crate) async fn annotate(&self, name: &str, key: &str, value: impl Into<Value>) -> Result<()> {
        self.hub.merge(&addon_path(name), json!({"metadata": {"annotations": {key: value.into()}}})).await?;
        Ok(())
    }

    /// Asserts that the host comes to rest, and that a new one, which remembers nothing, changes nothing.
    pub(crate) async fn assert_stays_at_rest(&mut self) -> Result<()> {
        self.settle().await?;
        self.host.kill();
        let audit = self.hub.audit();
        self.restart().await?;
        let reads_revisions =
            |request: &Request| request.verb == "list" && request.uri.contains("revision-of");
        self.host
            .eventually("the new host to take up its Addons", async || {
                ensure!(audit.requests()?.iter().any(reads_revisions), "it has read no revision");
                Ok(())
            })
            .await?;
        self.settle().await?;
        assert_eq!(changes(&audit)?, [""; 0]);
        Ok(())
    }
}

impl AdminClient {
    /// Spares the next host the wait for a killed one's Lease to expire.
    pub(crate) async fn free_lease(&self) -> Result<()> {
        self.delete("/apis/coordination.k8s.io/v1/namespaces/davit-system/leases").await.map(drop)
    }

    /// The live counterpart of an object.
    pub(crate) async fn live(&self, object: &Value) -> Result<Value> {
        self.get(&path_of(object)).await
    }

    pub(crate) async fn uid(&self, object: &Value) -> Result<Value> {
        Ok(self.live(object).await?["metadata"]["uid"].take())
    }

    /// The names of those of the objects that exist, and are not being deleted.
    pub(crate) async fn present(&self, objects: &[&Value]) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for object in objects {
            let live = self.find(&path_of(object)).await?;
            let staying = live.filter(|live| live["metadata"]["deletionTimestamp"].is_null());
            names.extend(staying.and_then(|live| live["metadata"]["name"].as_str().map(String::from)));
        }
        Ok(names)
    }

    /// A merge patch by the field manager `manager`.
    pub(crate) async fn edit_as(&self, manager: &str, object: &Value, patch: Value) -> Result<Value> {
        self.merge(&format!("{}?fieldManager={manager}", path_of(object)), patch).await
    }

    /// Waits until the server refuses, or accepts, a dry run of deleting `object`.
    pub(crate) async fn wait_for_deletion_to_be(&self, object: &Value, wanted: Admission) -> Result<()> {
        eventually("admission to catch up", async || {
            let dry_run = json!({"dryRun": ["All"]});
            match self.send("DELETE", &path_of(object), "application/json", &dry_run).await {
                outcome if outcome.is_ok() == (wanted == Admission::Allowed) => Ok(()),
                outcome => bail!("it answers {outcome:?}"),
            }
        })
        .await
    }
}

/// The writes to addons' objects, as `create NAME`, `update NAME`, `delete NAME` or `refused NAME`.
pub(crate) fn changes(audit: &Audit) -> Result<Vec<String>> {
    let is_the_hosts_own =
        |write: &Request| write.namespace == "davit-system" || write.resource == "addonplugins";
    let describe = |write: Request| {
        let action = match (write.verb.as_str(), write.code) {
            (_, 400..) => "refused",
            ("delete", _) => "delete",
            (_, 201) => "create",
            _ => "update",
        };
        format!("{action} {}", write.name)
    };
    Ok(audit.writes()?.into_iter().filter(|write| !is_the_hosts_own(write)).map(describe).collect())
}

/// The names in those of the [`changes`] that start with `action`, in order.
pub(crate) fn names_in(audit: &Audit, action: &str) -> Result<Vec<String>> {
    let name = |change: &String| Some(change.strip_prefix(action)?.trim().to_owned());
    Ok(changes(audit)?.iter().filter_map(name).collect())
}
