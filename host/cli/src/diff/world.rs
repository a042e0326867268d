//! A `World` with the live clusters, local plugins, and a hub that looks as if the files had been applied.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use davit_api::Condition;
use davit_engine::k8s::{Discovery, FIELD_MANAGER, Object, ObjectRef, Query};
use davit_engine::plugin::{Fetch, Plugin};
use davit_engine::ports::{Cluster, ClusterError, ConnectTarget, Event, World, Write};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::local_plugins::LocalPlugins;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The hub as it would be. As the target of an Addon it is still the live one.
pub(crate) struct ProposedHub {
    live: Arc<dyn World>,
    proposed: BTreeMap<ObjectRef, Object>,
}

impl ProposedHub {
    pub(crate) fn new(live: Arc<dyn World>) -> Self {
        Self { live, proposed: BTreeMap::new() }
    }

    /// Makes reads find `object` as it would be once it is applied.
    pub(super) fn propose(&mut self, object: &Object, stored: Option<&Object>) {
        self.proposed.insert(object.reference(), once_applied(object, stored));
    }
}

pub(super) fn once_applied(object: &Object, stored: Option<&Object>) -> Object {
    let Some(mut applied) = stored.cloned() else {
        let mut created = object.clone();
        if created.kind() == "Addon" {
            // Those that depend on it are shown as they would be after their wait.
            let ready = json!({"type": Condition::READY, "status": "True", "reason": "", "message": "",
                "lastTransitionTime": Timestamp::UNIX_EPOCH});
            created
                .set(&["status"], json!({"observedGeneration": object.generation(), "conditions": [ready]}));
        }
        return created;
    };
    // A Secret with no data in Git is one that another tool fills in.
    for field in ["spec", "data"].into_iter().filter(|field| !object.json()[field].is_null()) {
        applied.set(&[field], object.json()[field].clone());
    }
    for key in applied_labels(&applied, object) {
        applied.remove(&["metadata", "labels", &key]);
    }
    for (key, value) in object.at("/metadata/labels").as_object().into_iter().flatten() {
        applied.set(&["metadata", "labels", key], value.clone());
    }
    applied
}

/// The labels of `stored` that came from an earlier version of `file`, and so go unless it still has them.
fn applied_labels(stored: &Object, file: &Object) -> Vec<String> {
    let last_applied: Value =
        stored.annotation(LAST_APPLIED).and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
    // A controller may apply labels too, but it does not own the spec.
    let is_applier = |entry: &Value| {
        let manager = entry["manager"].as_str().unwrap_or_default();
        (entry["operation"] == "Apply" || manager == "helm")
            && ![FIELD_MANAGER, crate::hub::FIELD_MANAGER].contains(&manager)
            && (file.at("/spec").is_null() || entry["fieldsV1"]["f:spec"].is_object())
    };
    let is_applied = |key: &&String| {
        let owns =
            |entry: &&Value| entry["fieldsV1"]["f:metadata"]["f:labels"][format!("f:{key}")].is_object();
        let owners: Vec<_> = stored.items("/metadata/managedFields").iter().filter(owns).collect();
        last_applied["metadata"]["labels"][key].is_string()
            || (!owners.is_empty() && owners.into_iter().all(is_applier))
    };
    let keys = stored.at("/metadata/labels").as_object().into_iter().flat_map(|labels| labels.keys());
    keys.filter(is_applied).cloned().collect()
}

#[async_trait]
impl Cluster for ProposedHub {
    fn uid(&self) -> String {
        self.live.hub().uid()
    }

    async fn discover(&self) -> Result<Arc<Discovery>, ClusterError> {
        self.live.hub().discover().await
    }

    async fn read(&self, query: &Query) -> Result<Vec<Object>, ClusterError> {
        if query.name.is_some()
            && let Some(proposed) = self.proposed.values().find(|object| query.matches(object))
        {
            return Ok(vec![proposed.clone()]);
        }
        let stored = self.live.hub().read(query).await?;
        Ok(stored.into_iter().map(|it| self.proposed.get(&it.reference()).cloned().unwrap_or(it)).collect())
    }

    async fn watch(&self, query: &Query) -> Result<Vec<Object>, ClusterError> {
        self.read(query).await
    }

    async fn read_cached(&self, target: &ObjectRef) -> Result<Option<Object>, ClusterError> {
        self.live.hub().read_cached(target).await
    }

    async fn write(&self, write: Write) -> Result<Option<Object>, ClusterError> {
        self.live.hub().write(write).await
    }
}

pub(crate) struct ProposedWorld {
    pub(crate) hub: ProposedHub,
    pub(crate) plugins: LocalPlugins,
}

#[async_trait]
impl World for ProposedWorld {
    fn releases(&self, plugin: &str) -> Vec<Arc<dyn Plugin>> {
        self.plugins.releases(plugin)
    }

    fn fetch(&self, plugin: &str, version: &str) -> Option<Fetch> {
        self.plugins.fetch(plugin, version)
    }

    fn now(&self) -> Timestamp {
        self.hub.live.now()
    }

    fn random_seed(&self) -> [u8; 32] {
        self.hub.live.random_seed()
    }

    fn hub(&self) -> &dyn Cluster {
        &self.hub
    }

    async fn connect(&self, target: ConnectTarget<'_>) -> Result<Arc<dyn Cluster>, ClusterError> {
        self.hub.live.connect(target).await
    }

    async fn emit(&self, _: &Object, _: Event) {}
}

#[cfg(test)]
mod tests {
    use davit_api::AddonStatus;

    use super::*;

    fn object(kind: &str, labels: Value) -> Object {
        let metadata = json!({"name": "a", "labels": labels});
        json!({"apiVersion": "v1", "kind": kind, "metadata": metadata}).try_into().unwrap()
    }

    #[test]
    fn what_the_file_does_not_mention_stays() {
        let mut stored = object("Secret", json!({"theirs": "1", "ours": "1"}));
        stored.set(&["data", "key"], "eA==");
        let applied = once_applied(&object("Secret", json!({"ours": "2"})), Some(&stored));
        assert_eq!(applied.at("/metadata/labels"), &json!({"theirs": "1", "ours": "2"}));
        assert_eq!(applied.at("/data"), stored.at("/data"));
    }

    #[test]
    fn a_new_addon_counts_as_ready_and_a_stored_one_keeps_its_status() {
        let addon = object("Addon", json!({}));
        let is_ready = |stored| {
            let status: AddonStatus = once_applied(&addon, stored).status();
            status.condition(Condition::READY).is_some_and(Condition::is_true)
        };
        assert!(is_ready(None) && !is_ready(Some(&addon)));
    }

    #[test]
    fn a_label_that_the_file_has_lost_goes_if_it_was_applied() {
        let entry = |manager, operation, labels: &[&str], spec: Value| {
            let labels: Value = labels.iter().map(|key| (format!("f:{key}"), json!({}))).collect();
            let fields = json!({"f:metadata": {"f:labels": labels}, "f:spec": spec});
            json!({"manager": manager, "operation": operation, "fieldsV1": fields})
        };
        let labels = |keys: &[&str]| keys.iter().map(|key| (*key, "1")).collect::<Value>();
        let staying = ["kept", "shared", "controllers", "enrolled"];
        let mut stored = object("TargetCluster", labels(&[&staying[..], &["server", "client"]].concat()));
        let entries = [
            entry("kustomize-controller", "Apply", &["kept", "server", "shared"], json!({})),
            entry("kubectl-label", "Update", &["shared"], Value::Null),
            entry("inventory", "Apply", &["controllers"], Value::Null),
            entry(crate::hub::FIELD_MANAGER, "Apply", &["enrolled"], json!({})),
        ];
        stored.set(&["metadata", "managedFields"], entries.to_vec());
        let last_applied = json!({"metadata": {"labels": labels(&["client"])}});
        stored.set(&["metadata", "annotations", LAST_APPLIED], last_applied.to_string());
        let mut file = object("TargetCluster", labels(&["kept"]));
        file.set(&["spec"], json!({}));

        let applied = once_applied(&file, Some(&stored));
        assert_eq!(applied.at("/metadata/labels"), &labels(&staying));
        assert!(crate::diff::subjects::is_changed(&applied, Some(&stored)));
    }
}
