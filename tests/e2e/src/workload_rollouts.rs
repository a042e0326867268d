//! WorkloadRollout, with the real Deployment and StatefulSet controllers.

mod addon;
mod in_place;
mod pairs;
mod settled;
mod spec;
mod webhooks;

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use davit_api::API_VERSION;
use davit_testbed::eventually;

use crate::support::objects::{ObjectExt, deployment, namespaced};
use crate::support::*;

const ROLLOUT: &str = "/apis/davit.dev/v1alpha1/namespaces/default/workloadrollouts/web";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const PODS: &str = "/api/v1/namespaces/default/pods";
const SUCCEEDED: &str = "rolloutSucceed Ready";
const HELD: &str = "rollingInBatches Reconciling Paused";

/// A workload of six pods.
fn workload(kind: &str, image: &str) -> Value {
    deployment("web", image).with(json!({"kind": kind, "spec": {"replicas": 6}}))
}

/// It moves six pods in batches of 1, 2 and 3.
fn rollout(spec: Value) -> Value {
    let plan = json!({"rolloutBatches": [{"replicas": 1}, {"replicas": "33%"}, {}]});
    let spec = json!({"componentName": "web", "rolloutPlan": plan}).with(spec);
    namespaced(API_VERSION, "WorkloadRollout", "web").with(json!({"spec": spec}))
}

/// A rollout that has brought up the revision v1. There are also v2, v3 and broken, each named as its image.
async fn running(kind: &str) -> Result<Rig> {
    let rig = Rig::on(Cluster::acquire().await?)?;
    bring_up(&rig, kind).await?;
    Ok(rig)
}

async fn bring_up(rig: &Rig, kind: &str) -> Result<()> {
    for name in ["v1", "v2", "v3", "broken"] {
        let data = match workload(kind, name) {
            wrapped if name == "v2" => {
                json!({"apiVersion": "core.oam.dev/v1alpha2", "kind": "Component", "spec": {"workload": wrapped}})
            }
            bare => bare,
        };
        let revision = namespaced("apps/v1", "ControllerRevision", name);
        rig.hub.apply(&revision.with(json!({"revision": 1, "data": data}))).await?;
    }
    rig.hub.apply(&rollout(json!({"targetRevisionName": "v1"}))).await?;
    reaches(rig, SUCCEEDED).await.map(drop)
}

async fn roll(rig: &Rig, revision: &str, plan: Value) -> Result<()> {
    let spec = json!({"targetRevisionName": revision, "rolloutPlan": plan});
    rig.hub.merge(ROLLOUT, json!({"spec": spec})).await.map(drop)
}

/// The status of the current spec, once it starts as `STATE CONDITION REASON: MESSAGE` does.
async fn reaches(rig: &Rig, start: &str) -> Result<Value> {
    let attempt = async || {
        let rollout = rig.hub.get(ROLLOUT).await?;
        let (status, text) = (&rollout["status"], |value: &Value| value.as_str().unwrap_or("").to_owned());
        let conditions = status["conditions"].as_array().context("it has no conditions")?;
        let first = conditions.iter().find(|it| it["status"] == "True").context("none is True")?;
        let [kind, reason, message] = ["type", "reason", "message"].map(|field| text(&first[field]));
        let summary = format!("{} {kind} {reason}: {message}", text(&status["rollingState"]));
        let is_current = status["observedGeneration"] == rollout["metadata"]["generation"];
        ensure!(is_current && summary.starts_with(start), "its status is {status:#}");
        Ok(status.clone())
    };
    rig.host.eventually(start, attempt).await
}

async fn delete_rollout(rig: &Rig) -> Result<()> {
    rig.hub.kubectl("delete workloadrollout web --timeout=2m").await.map(drop)
}

/// Such as `v1=5 v2=1`.
fn tally<'a>(counts: impl Iterator<Item = (&'a Value, u64)>) -> String {
    let mut sums = BTreeMap::new();
    counts.for_each(|(name, count)| *sums.entry(name.as_str().unwrap_or("")).or_insert(0) += count);
    sums.iter().map(|(name, sum)| format!("{name}={sum}")).collect::<Vec<_>>().join(" ")
}

/// The replicas of each workload.
fn sizes(workloads: &[Value]) -> String {
    tally(workloads.iter().map(|it| (&it["metadata"]["name"], it["spec"]["replicas"].as_u64().unwrap_or(0))))
}

/// How many pods there are of each image.
async fn images(rig: &Rig) -> Result<String> {
    Ok(tally(rig.hub.list(PODS).await?.iter().map(|pod| (&pod["spec"]["containers"][0]["image"], 1))))
}

/// Every state that a collection has been in since a moment, however briefly.
struct WatchHistory {
    path: &'static str,
    first: Value,
}

impl WatchHistory {
    async fn start(rig: &Rig, path: &'static str) -> Result<Self> {
        Ok(Self { path, first: rig.hub.get(path).await? })
    }

    /// What `view` makes of each state, without repeats.
    async fn states<T: PartialEq>(&self, rig: &Rig, view: impl Fn(&[Value]) -> T) -> Result<Vec<T>> {
        let version = self.first["metadata"]["resourceVersion"].as_str().context("no version")?;
        let watch = format!("{}?watch=true&timeoutSeconds=1&resourceVersion={version}", self.path);
        let versions =
            |objects: &[Value]| tally(objects.iter().map(|it| (&it["metadata"]["resourceVersion"], 1)));
        eventually("the watch to reach the present", async || {
            let present = rig.hub.list(self.path).await?;
            let mut objects = self.first["items"].as_array().context("no items")?.clone();
            let mut seen = vec![view(&objects)];
            for line in rig.hub.text(&watch).await?.lines() {
                let change: Value = serde_json::from_str(line)?;
                objects.retain(|it| it["metadata"]["uid"] != change["object"]["metadata"]["uid"]);
                objects.extend((change["type"] != "DELETED").then(|| change["object"].clone()));
                seen.push(view(&objects));
            }
            ensure!(versions(&objects) == versions(&present), "it ends at {}", json!(objects));
            seen.dedup();
            Ok(seen)
        })
        .await
    }

    /// For a history of pods: the fewest that were ready at once, and the most that existed.
    async fn capacity(&self, rig: &Rig) -> Result<(usize, usize)> {
        let is_ready = |pod: &&Value| {
            let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
            pod["metadata"]["deletionTimestamp"].is_null()
                && conditions.any(|it| it["type"] == "Ready" && it["status"] == "True")
        };
        let counts = self.states(rig, |pods| (pods.iter().filter(is_ready).count(), pods.len())).await?;
        Ok(counts.iter().fold((usize::MAX, 0), |(fewest, most), now| (fewest.min(now.0), most.max(now.1))))
    }
}
