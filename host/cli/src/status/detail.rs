//! One Addon: what it waits for, and its objects as a tree.

use std::fmt;

use anyhow::Context;
use davit_api::{API_VERSION, AddonSpec, Condition, Reason, RelatedObject, Revisions, TargetCluster};
use davit_engine::health::{self, HealthChecks, HealthStatus, Verdict};
use davit_engine::k8s::{Discovery, Object, ObjectRef, group_of};
use davit_engine::ports::{Cluster, ConnectTarget};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::overview::AddonRow;
use crate::hub::Hub;
use crate::resources::{spec_of, status_of};
use crate::table::{sanitize, table};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AddonDetail {
    #[serde(flatten)]
    row: AddonRow,
    revisions: Revisions,
    deadline: Option<Timestamp>,
    retry_at: Option<Timestamp>,
    conditions: Vec<Condition>,
    kept_objects: Vec<String>,
    objects: Vec<ObjectNode>,
    /// Why `objects` could not be filled in.
    #[serde(skip_serializing_if = "Option::is_none")]
    objects_error: Option<String>,
}

/// An object with its built-in verdict, and its pods if it is a workload.
#[derive(Serialize)]
struct ObjectNode {
    #[serde(flatten)]
    target: ObjectRef,
    #[serde(flatten)]
    verdict: Verdict,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    children: Vec<ObjectNode>,
}

impl AddonDetail {
    /// Does not fail if the Addon's cluster is unreachable, since its status is still worth showing.
    pub(super) async fn gather(hub: &Hub, addon: &Object) -> Self {
        let status = status_of(addon);
        let (objects, objects_error) = match nodes(hub, addon, &status.related_objects).await {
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

async fn nodes(hub: &Hub, addon: &Object, related: &[RelatedObject]) -> anyhow::Result<Vec<ObjectNode>> {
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

impl fmt::Display for AddonDetail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { row, revisions, .. } = self;
        let named = [
            ("applied", revisions.applied),
            ("last healthy", revisions.healthy),
            ("failed", revisions.failed),
        ];
        let revisions: Vec<_> =
            named.iter().filter_map(|(role, number)| Some(format!("{role}: {}", (*number)?))).collect();
        let time = |time: Option<Timestamp>| time.map(|time| time.to_string()).unwrap_or_default();
        let facts = [
            ("Addon", format!("{}/{}", row.namespace, row.name)),
            ("Plugin", format!("{} {}", row.plugin, row.versions())),
            ("Cluster", row.cluster().into()),
            ("Phase", format!("{}, {}", row.phase, if row.ready { "Ready" } else { "not Ready" })),
            ("Revisions", revisions.join(", ")),
            ("Waits for", row.reason.clone()),
            ("Gives up at", time(self.deadline)),
            ("Next try at", time(self.retry_at)),
            ("Kept", self.kept_objects.join(", ")),
        ];
        let facts = facts.into_iter().filter(|(_, value)| !value.is_empty());
        f.write_str(&table(facts.map(|(name, value)| [format!("{name}:"), value])))?;

        let summarised = [Condition::READY, Condition::RECONCILING, Condition::STALLED];
        let conditions =
            self.conditions.iter().filter(|condition| !summarised.contains(&condition.kind.as_str()));
        let rows = conditions.map(|condition| {
            let message =
                if condition.cause().reason == Reason::AsExpected { "" } else { &condition.message };
            [condition.kind.clone(), condition.status.to_string(), message.into()]
        });
        write!(f, "\n{}", table(rows))?;

        if let Some(error) = &self.objects_error {
            return writeln!(f, "\nIts objects cannot be shown: {}", sanitize(error));
        }
        let mut rows = Vec::new();
        branches(&self.objects, "", &mut rows);
        if rows.is_empty() { Ok(()) } else { write!(f, "\nObjects\n{}", table(rows)) }
    }
}

fn branches(nodes: &[ObjectNode], indent: &str, rows: &mut Vec<[String; 3]>) {
    for (index, ObjectNode { target, verdict, children }) in nodes.iter().enumerate() {
        let (branch, below) = if index + 1 == nodes.len() { ("└─", "   ") } else { ("├─", "│  ") };
        rows.push([
            format!("{indent}{branch} {target}"),
            format!("{:?}", verdict.status),
            verdict.message.clone(),
        ]);
        branches(children, &format!("{indent}{below}"), rows);
    }
}
