//! One Addon: what it waits for, and its objects as a tree.

use anyhow::Context;
use davit_api::{API_VERSION, AddonSpec, Condition, RelatedObject, Revisions, TargetCluster};
use davit_engine::health::{self, HealthChecks, HealthStatus, Verdict};
use davit_engine::k8s::{Discovery, Object, ObjectRef, group_of};
use davit_engine::ports::{Cluster, ConnectTarget};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::AddonRow;
use crate::hub::Hub;
use crate::resources::{spec_of, status_of};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct AddonDetail {
    #[serde(flatten)]
    pub(crate) row: AddonRow,
    pub(crate) revisions: Revisions,
    pub(crate) deadline: Option<Timestamp>,
    pub(crate) retry_at: Option<Timestamp>,
    pub(crate) conditions: Vec<Condition>,
    pub(crate) kept_objects: Vec<String>,
    pub(crate) objects: Vec<ObjectNode>,
    /// Why `objects` could not be filled in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) objects_error: Option<String>,
}

/// An object with its built-in verdict, and its pods if it is a workload.
#[derive(Clone, Serialize)]
pub(crate) struct ObjectNode {
    #[serde(flatten)]
    pub(crate) target: ObjectRef,
    #[serde(flatten)]
    pub(crate) verdict: Verdict,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) children: Vec<ObjectNode>,
}

impl AddonDetail {
    /// Does not fail if the Addon's cluster is unreachable, since its status is still worth showing.
    pub(crate) async fn gather(hub: &Hub, addon: &Object) -> Self {
        Self::of(addon, objects_of(hub, addon).await)
    }

    pub(crate) fn of(addon: &Object, objects: anyhow::Result<Vec<ObjectNode>>) -> Self {
        let status = status_of(addon);
        let (objects, objects_error) = match objects {
            Ok(objects) => (objects, None),
            Err(error) => (Vec::new(), Some(format!("{error:#}"))),
        };
        let progress = status.progress.unwrap_or_default();
        Self {
            row: AddonRow::of(addon),
            revisions: status.revisions,
            deadline: if progress.failure.is_none() { progress.deadline.map(|time| time.0) } else { None },
            retry_at: progress.retry_at.map(|time| time.0),
            conditions: status.conditions,
            kept_objects: status.kept_objects,
            objects,
            objects_error,
        }
    }
}

/// Reads the Addon's objects from its cluster, and judges them.
pub(crate) async fn objects_of(hub: &Hub, addon: &Object) -> anyhow::Result<Vec<ObjectNode>> {
    let related = status_of(addon).related_objects;
    if related.is_empty() {
        return Ok(Vec::new());
    }
    let registered = match spec_of(addon).cluster_name.as_str() {
        "" => None,
        name => {
            let target = ObjectRef::new(API_VERSION, "TargetCluster", addon.namespace(), name);
            let found = hub.find(&target).await?.with_context(|| format!("there is no {target}"))?;
            Some(TargetCluster::deserialize(found.json())?)
        }
    };
    let cluster =
        hub.world.connect(ConnectTarget { cluster: registered.as_ref(), service_account: None }).await?;
    let discovery = cluster.discover().await?;
    let checks = HealthChecks::new(&addon.spec::<AddonSpec>().unwrap_or_default().health_checks);
    let lookups = related
        .iter()
        .filter_map(|object| reference(object, &discovery))
        .map(|target| node(cluster.as_ref(), target, &checks));
    Ok(futures::future::join_all(lookups).await)
}

fn reference(object: &RelatedObject, discovery: &Discovery) -> Option<ObjectRef> {
    let mut versions = discovery.resources.iter().filter(|(version, _)| group_of(version) == object.group);
    versions.find_map(|(version, kinds)| {
        let (kind, _) = kinds.iter().find(|(_, resource)| resource.plural == object.resource)?;
        Some(ObjectRef::new(version, kind, &object.namespace, &object.name))
    })
}

async fn node(cluster: &dyn Cluster, target: ObjectRef, checks: &HealthChecks) -> ObjectNode {
    let leaf = |target, status, message| ObjectNode {
        target,
        verdict: Verdict { status, message },
        children: Vec::new(),
    };
    let live = match cluster.read(&(&target).into()).await.map(|mut found| found.pop()) {
        Ok(Some(live)) => live,
        Ok(None) => return leaf(target, HealthStatus::Progressing, "it does not exist".into()),
        Err(error) => return leaf(target, HealthStatus::Unknown, error.to_string()),
    };
    let mut evidence = Vec::new();
    for query in health::evidence(&live) {
        evidence.extend(cluster.read(&query).await.unwrap_or_default());
    }
    let pods = evidence.iter().filter(|object| object.is("", "Pod") && !target.refers_to(object));
    let children = pods.map(|pod| ObjectNode {
        target: pod.reference(),
        verdict: health::judge(pod, &[]),
        children: Vec::new(),
    });
    let verdict = checks.judge([&live]).pop().flatten().unwrap_or_else(|| health::judge(&live, &evidence));
    ObjectNode { children: children.collect(), verdict, target }
}
