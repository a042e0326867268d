//! Decides a TargetCluster's `ResourcesUpToDate` condition: whether all its workloads have rolled out.

use std::collections::BTreeSet;

use davit_api::{Condition, ConditionStatus, Phase, Reason, TargetCluster, TargetClusterStatus};
use jiff::Timestamp;
use serde::Deserialize;

use crate::health::{self, HealthStatus};
use crate::k8s::{Object, ObjectRef};
use crate::ports::Event;
use crate::text::join_first;

/// The plural and kind of each workload in the group `apps`.
const WORKLOADS: [(&str, &str); 3] =
    [("deployments", "Deployment"), ("statefulsets", "StatefulSet"), ("daemonsets", "DaemonSet")];

/// What came of looking at a cluster's workloads.
#[derive(Debug)]
pub enum Finding {
    /// They were all read.
    Surveyed(Survey),
    /// The cluster does not answer, which its `Reachable` condition explains.
    Unreachable,
    /// They cannot be read, for this cause.
    Error(String),
}

/// The workloads seen so far.
#[derive(Debug, Default)]
pub struct Survey {
    has_workloads: bool,
    /// Names without counts of pods, so that a rollout's progress causes no writes.
    laggards: BTreeSet<String>,
}

impl Survey {
    /// Counts an Addon that has yet to apply all it will as a laggard, and returns its workloads.
    pub fn add_addon(&mut self, addon: &Object) -> Vec<ObjectRef> {
        let phase = Phase::deserialize(addon.at("/status/phase")).ok();
        if addon.is_terminating() || phase == Some(Phase::Removed) {
            return Vec::new();
        }
        let is_installed = addon.at("/status/revisions/healthy").is_number();
        let is_at_rest = addon.at("/status/observedGeneration") == addon.at("/metadata/generation")
            && (phase == Some(Phase::Running) || phase == Some(Phase::Failed) && is_installed);
        if !is_at_rest && addon.text("/spec/managementState") != "Unmanaged" {
            self.laggards.insert(format!("Addon {}", addon.name()));
        }
        let workloads = addon.items("/status/relatedObjects").iter().filter_map(|related| {
            let (_, kind) = WORKLOADS
                .iter()
                .find(|(plural, _)| related["group"] == "apps" && related["resource"] == *plural)?;
            Some(ObjectRef::new("apps/v1", kind, related["namespace"].as_str()?, related["name"].as_str()?))
        });
        workloads.collect()
    }

    /// `live` is none for a workload that should exist and does not.
    pub fn add_workload(&mut self, target: &ObjectRef, live: Option<Object>) {
        self.has_workloads = true;
        let has_rolled_out = live.is_some_and(|mut live| {
            // A pause says nothing about how far the rollout came.
            live.remove(&["spec", "paused"]);
            health::judge(&live, &[]).status == HealthStatus::Healthy
        });
        if !has_rolled_out {
            self.laggards.insert(target.to_string());
        }
    }
}

/// The namespace of the host's cluster to survey; none for the workloads of the cluster's Addons.
pub fn control_plane_namespace<'a>(
    cluster: &'a TargetCluster,
    host_namespace: &str,
) -> Result<Option<&'a str>, String> {
    let own = cluster.metadata.namespace.as_deref().unwrap_or_default();
    match cluster.spec.control_plane_namespace.as_str() {
        "" => Ok(None),
        wanted if wanted == own || own == host_namespace => Ok(Some(wanted)),
        _ => Err(format!(
            "outside the namespace {host_namespace}, spec.controlPlaneNamespace can only be {own}"
        )),
    }
}

/// The status to write, and the event to send once it is written. None if the status says it already.
pub fn report(
    cluster: &TargetCluster,
    finding: &Finding,
    host_version: &str,
    now: Timestamp,
) -> Option<(TargetClusterStatus, Option<Event>)> {
    use ConditionStatus::{False, True, Unknown};
    let (status, reason, message) = match finding {
        Finding::Surveyed(Survey { laggards, .. }) if !laggards.is_empty() => {
            (False, Reason::UpdateInProgress, format!("waiting for {}", join_first(laggards, ", ")))
        }
        Finding::Surveyed(Survey { has_workloads: false, .. }) => {
            (False, Reason::NoWorkloads, "there are no workloads yet".into())
        }
        Finding::Surveyed(_) => (True, Reason::UpToDate, "all workloads are up to date".into()),
        Finding::Unreachable => (Unknown, Reason::ClusterUnreachable, "the cluster does not answer".into()),
        Finding::Error(cause) => (Unknown, Reason::ReconcilingError, cause.clone()),
    };
    let event = (reason == Reason::ReconcilingError).then(|| Event::warning(reason, &message));
    let old = cluster.status.clone().unwrap_or_default();
    let mut new = TargetClusterStatus { host_version: host_version.into(), ..old.clone() };
    let condition = Condition::new(TargetCluster::RESOURCES_UP_TO_DATE, status, reason, message, now);
    new.set_condition(condition.observing(cluster.metadata.generation));
    (new != old).then_some((new, event))
}

/// Whether `new` gives the same reason for the same spec, and so can wait.
pub fn is_mere_detail(cluster: &TargetCluster, new: &TargetClusterStatus) -> bool {
    let gist = |status: &TargetClusterStatus| {
        let condition = status.condition(TargetCluster::RESOURCES_UP_TO_DATE)?;
        Some((condition.reason.clone(), condition.observed_generation))
    };
    cluster.status.as_ref().and_then(gist) == gist(new)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn edge(namespace: &str, control_plane: &str) -> TargetCluster {
        let mut cluster = TargetCluster::new("edge", Default::default());
        cluster.metadata.namespace = Some(namespace.into());
        cluster.spec.control_plane_namespace = control_plane.into();
        cluster
    }

    fn object(api_version: &str, kind: &str, mut fields: Value, patch: Value) -> Object {
        (fields["apiVersion"], fields["kind"]) = (api_version.into(), kind.into());
        fields["metadata"] = json!({"name": "a", "namespace": "ns", "generation": 2});
        json_patch::merge(&mut fields, &patch);
        fields.try_into().unwrap()
    }

    fn workload(kind: &str, patch: Value) -> Object {
        let status = json!({
            "observedGeneration": 2, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1,
        });
        object("apps/v1", kind, json!({"spec": {}, "status": status}), patch)
    }

    fn addon(patch: Value) -> Object {
        let related = ["deployments", "replicasets"]
            .map(|plural| json!({"group": "apps", "resource": plural, "namespace": "ns", "name": "a"}));
        let status = json!({"phase": "Running", "observedGeneration": 2, "relatedObjects": related});
        object(davit_api::API_VERSION, "Addon", json!({"status": status}), patch)
    }

    fn verdict(survey: Survey) -> String {
        let (status, _) =
            report(&edge("ns", ""), &Finding::Surveyed(survey), "1", Timestamp::UNIX_EPOCH).unwrap();
        format!("{}: {}", status.conditions[0].status, status.conditions[0].message)
    }

    #[test]
    fn a_workload_counts_only_once_its_current_spec_has_rolled_out() {
        let two_revisions = json!({"currentRevision": "a", "updateRevision": "b"});
        let partition = json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}});
        for (kind, patch, is_up_to_date) in [
            ("Deployment", json!({}), true),
            ("Deployment", json!({"spec": {"paused": true}}), true),
            ("Deployment", json!({"status": {"observedGeneration": 1}}), false),
            ("Deployment", json!({"status": {"replicas": 2}}), false),
            ("Deployment", json!({"status": {"availableReplicas": 0}}), false),
            ("StatefulSet", json!({"status": two_revisions}), false),
            ("StatefulSet", json!({"spec": partition, "status": two_revisions}), true),
        ] {
            let (mut survey, live) = (Survey::default(), workload(kind, patch.clone()));
            survey.add_workload(&live.reference(), Some(live));
            let expected = match is_up_to_date {
                true => "True: all workloads are up to date".into(),
                false => format!("False: waiting for {kind} ns/a"),
            };
            assert_eq!(verdict(survey), expected, "{patch}");
        }
    }

    #[test]
    fn no_workloads_or_a_half_created_set_is_not_up_to_date() {
        assert_eq!(verdict(Survey::default()), "False: there are no workloads yet");

        let mut survey = Survey::default();
        for missing in survey.add_addon(&addon(json!({}))) {
            survey.add_workload(&missing, None);
        }
        assert_eq!(verdict(survey), "False: waiting for Deployment ns/a");
    }

    #[test]
    fn an_addon_lags_until_it_has_applied_its_current_spec() {
        for (patch, lags) in [
            (json!({}), false),
            (json!({"status": null}), true),
            (json!({"status": {"observedGeneration": 1}}), true),
            (json!({"status": {"phase": "Upgrading"}}), true),
            (json!({"status": {"phase": "Failed"}}), true),
            (json!({"status": {"phase": "Removed"}}), false),
            (json!({"status": null, "spec": {"managementState": "Unmanaged"}}), false),
        ] {
            let mut survey = Survey::default();
            survey.add_addon(&addon(patch.clone()));
            assert_eq!(verdict(survey) == "False: waiting for Addon a", lags, "{patch}");
        }
    }

    #[test]
    fn only_news_is_reported_and_the_transition_time_follows_the_status() {
        let (mut cluster, failure) = (edge("ns", ""), Finding::Error("forbidden".into()));
        let at = |second| Timestamp::from_second(second).unwrap();
        let (status, event) = report(&cluster, &failure, "1", at(10)).unwrap();
        assert_eq!(event.unwrap().reason, Reason::ReconcilingError);
        cluster.status = Some(status);
        assert_eq!(report(&cluster, &failure, "1", at(20)), None);

        let (upgraded, _) = report(&cluster, &failure, "2", at(30)).unwrap();
        assert_eq!((&*upgraded.host_version, upgraded.conditions[0].last_transition_time.0), ("2", at(10)));
        let (surveyed, event) = report(&cluster, &Finding::Surveyed(Survey::default()), "1", at(40)).unwrap();
        assert!(is_mere_detail(&cluster, &upgraded) && !is_mere_detail(&cluster, &surveyed));
        assert_eq!((surveyed.conditions[0].last_transition_time.0, event), (at(40), None));
    }

    #[test]
    fn only_the_hosts_namespace_may_look_into_another() {
        assert_eq!(control_plane_namespace(&edge("host", "other"), "host"), Ok(Some("other")));
        assert_eq!(control_plane_namespace(&edge("team", "team"), "host"), Ok(Some("team")));
        assert!(control_plane_namespace(&edge("team", "other"), "host").is_err());
    }
}
