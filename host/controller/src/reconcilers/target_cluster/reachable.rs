//! Probes each TargetCluster, keeps a connection to it, and maintains its `Reachable` condition.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use davit_api::{
    API_VERSION, Condition, Reason, TargetCluster, TargetClusterSpec, TargetClusterStatus, stored_time,
};
use davit_engine::k8s::ObjectRef;
use davit_engine::ports::Event;
use jiff::Timestamp;
use serde::Deserialize;

use super::warnings;
use crate::backoff::jittered;
use crate::client::{ClientOptions, ClusterInfo, ObjectKey, ProbeError, ReachableReason, events};
use crate::cluster::{ClusterClient, ClusterProber, ProbeReport, SecretRead, read_access};
use crate::queue::{ReconcileResult, Reconciler};
use crate::reconcile_context::ReconcileContext;
use crate::reconcilers::context::LeaderContext;

/// How soon to probe again after the first failure.
const FIRST_RETRY_DELAY: Duration = Duration::from_secs(1);

pub(crate) struct ReachableController(pub(crate) Arc<LeaderContext>);

/// Kept between probes. Dropping it removes the cluster's connection and its metric.
pub(crate) struct ProbedCluster {
    leader: Arc<LeaderContext>,
    key: ObjectKey,
    uid: String,
    prober: ClusterProber,
}

impl Drop for ProbedCluster {
    fn drop(&mut self) {
        self.leader.remotes.remove(&self.key);
        self.leader.metrics.remove_cluster(&self.key.namespace, &self.key.name);
    }
}

#[async_trait]
impl Reconciler for ReachableController {
    const KIND: &str = "TargetCluster";
    const PLURAL: &str = "targetclusters";
    type Cache = Option<ProbedCluster>;

    async fn reconcile(
        &self,
        key: &ObjectKey,
        ctx: &Arc<ReconcileContext>,
        cache: &mut Option<ProbedCluster>,
    ) -> ReconcileResult {
        let (leader, target) = (&self.0, ObjectRef::new(API_VERSION, Self::KIND, &key.namespace, &key.name));
        let hub = ClusterClient::new(&leader.hub, ctx);
        let found = hub.watch_one(&target).await?.filter(|cluster| leader.is_responsible_for(cluster));
        cache.take_if(|known| found.as_ref().is_none_or(|cluster| cluster.uid() != known.uid));
        let Some(cluster) = found else { return Ok(None) };
        let (uid, generation) = (cluster.uid().to_owned(), cluster.at("/metadata/generation").as_i64());
        let ProbedCluster { prober, .. } = cache.get_or_insert_with(|| ProbedCluster {
            leader: leader.clone(),
            key: key.clone(),
            uid: uid.clone(),
            prober: ClusterProber::default(),
        });

        let spec = TargetClusterSpec::deserialize(cluster.at("/spec"));
        let (config, host_namespace) = (&leader.options.access, &leader.options.settings.namespace);
        let secret_read = if prober.failures() > 0 { SecretRead::Live } else { SecretRead::Cached };
        let access = match &spec {
            Ok(spec) => read_access(&hub, key, spec, config, host_namespace, secret_read).await?,
            Err(error) => {
                Err(ProbeError { reason: ReachableReason::InvalidSpec, message: format!("spec: {error}") })
            }
        };
        let probed = prober
            .probe(
                key,
                access,
                &ClientOptions { on_connection_error: ctx.trigger(), ..leader.client_options.clone() },
            )
            .await;

        let connection = match &probed {
            Ok((connection, _)) => Ok(connection.clone()),
            Err(error) => Err(error.describe(key)),
        };
        leader
            .remotes
            .report(key, ProbeReport { uid, generation: generation.unwrap_or_default(), connection });
        let memory = probed.as_ref().ok().map(|(connection, _)| connection.budget().used());
        leader.metrics.cluster_probed(&key.namespace, &key.name, memory);

        let old = cluster.status::<TargetClusterStatus>();
        let probe = probed.as_ref().map(|(_, info)| info);
        // A failure that is tolerated says nothing yet about a new spec.
        let is_tolerated = probed.is_ok() && prober.failures() > 0;
        let observed = if is_tolerated { old.observed_generation } else { generation };
        let mut new = status(&old, probe, prober.last_contact, observed, Timestamp::now());
        let memory_excess = match &probed {
            Ok((connection, _)) => connection.budget().excess(),
            Err(_) => old.condition(TargetCluster::WITHIN_MEMORY_LIMIT).map(|it| it.message.clone()),
        };
        let warnings = warnings::update(&mut new, memory_excess, Timestamp::now());
        if new != old {
            hub.replace_status(&cluster, &new).await?;
            for event in event(&old, &new).into_iter().chain(warnings) {
                events::emit(leader.hub.api(), &cluster, &event).await;
            }
        }
        let interval = jittered(leader.options.probe_interval);
        let delay = if prober.failures() == 1 { interval.min(FIRST_RETRY_DELAY) } else { interval };
        Ok(Timestamp::now().checked_add(delay).ok())
    }
}

/// The new status. No timestamp in it changes while the probe result stays the same, so an unchanged
/// cluster causes no write.
fn status(
    old: &TargetClusterStatus,
    probe: Result<&ClusterInfo, &ProbeError>,
    last_contact: Option<Timestamp>,
    generation: Option<i64>,
    now: Timestamp,
) -> TargetClusterStatus {
    let mut new = TargetClusterStatus { observed_generation: generation, ..old.clone() };
    let (reason, message) = match probe {
        Ok(info) => {
            new.kubernetes_version.clone_from(&info.kubernetes_version);
            new.cluster_uid.clone_from(&info.cluster_uid);
            new.last_contact = None;
            (ReachableReason::Connected, String::new())
        }
        Err(error) => {
            new.last_contact = last_contact.map(stored_time).or(new.last_contact);
            let since = new.last_contact.as_ref().map(|at| format!(" (last contact: {})", at.0));
            (error.reason, error.message.clone() + &since.unwrap_or_default())
        }
    };
    let reachable = Condition::new(TargetCluster::REACHABLE, probe.is_ok(), reason.as_str(), message, now);
    new.set_condition(reachable.with_generation(generation));
    new
}

fn event(old: &TargetClusterStatus, new: &TargetClusterStatus) -> Option<Event> {
    let was_reachable = old.condition(TargetCluster::REACHABLE).map(Condition::is_true);
    let reachable = new.condition(TargetCluster::REACHABLE)?;
    let is_recreated =
        old.cluster_uid != new.cluster_uid && !old.cluster_uid.is_empty() && !new.cluster_uid.is_empty();
    Some(match (was_reachable, reachable.is_true()) {
        _ if is_recreated => Event {
            warning: true,
            reason: Reason::ClusterRecreated,
            note: "a different cluster answers; its Addons are applied to it".into(),
        },
        (None | Some(true), false) => {
            Event { warning: true, reason: Reason::ClusterUnreachable, note: reachable.message.clone() }
        }
        (Some(false), true) => {
            Event { warning: false, reason: Reason::ClusterReachable, note: "the cluster answers".into() }
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::new(second, 500).unwrap()
    }

    fn after_success(old: &TargetClusterStatus, cluster_uid: &str, second: i64) -> TargetClusterStatus {
        let info = ClusterInfo { kubernetes_version: "v1.34.3".into(), cluster_uid: cluster_uid.into() };
        status(old, Ok(&info), Some(at(second)), Some(1), at(second))
    }

    fn after_failure(
        old: &TargetClusterStatus,
        last_contact: Option<i64>,
        second: i64,
    ) -> TargetClusterStatus {
        let error = ProbeError { reason: ReachableReason::NoAnswer, message: "refused".into() };
        status(old, Err(&error), last_contact.map(at), Some(1), at(second))
    }

    #[test]
    fn an_unchanged_cluster_keeps_its_status_even_across_a_restart() {
        let up = after_success(&TargetClusterStatus::default(), "a", 10);
        assert_eq!(after_success(&up, "a", 20), up);

        let down = after_failure(&up, Some(20), 30);
        assert_eq!(down.conditions[0].message, "refused (last contact: 1970-01-01T00:00:20Z)");
        assert_eq!(after_failure(&down, Some(20), 40), down);
        assert_eq!(after_failure(&down, None, 50), down);
    }

    #[test]
    fn losing_regaining_and_replacing_a_cluster_are_events() {
        let reason = |old, new| event(old, new).map(|event| event.reason);
        let (new, up) =
            (TargetClusterStatus::default(), after_success(&TargetClusterStatus::default(), "a", 10));
        let down = after_failure(&up, Some(10), 20);
        let (back, another) = (after_success(&down, "a", 30), after_success(&down, "b", 30));

        assert_eq!(reason(&new, &up), None);
        assert_eq!(reason(&up, &down).unwrap(), Reason::ClusterUnreachable);
        assert_eq!(reason(&down, &back).unwrap(), Reason::ClusterReachable);
        assert_eq!(reason(&down, &another).unwrap(), Reason::ClusterRecreated);
        assert_eq!(back.last_contact, None);
    }
}
