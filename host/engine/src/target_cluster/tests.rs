use davit_api::{Reason, TargetCluster};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;
use crate::k8s::Object;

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
    object(davit_api::API_VERSION, "Addon", json!({"spec": {"plugin": "a"}, "status": status}), patch)
}

fn condition(summary: WorkloadSummary) -> String {
    let (status, _) =
        next_status(&edge("ns", ""), &WorkloadCheck::Read(summary), "1", Timestamp::UNIX_EPOCH).unwrap();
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
        let (mut summary, live) = (WorkloadSummary::default(), workload(kind, patch.clone()));
        summary.add_workload(&live.reference(), Some(live));
        let expected = match is_up_to_date {
            true => "True: all workloads are up to date".into(),
            false => format!("False: waiting for {kind} ns/a"),
        };
        assert_eq!(condition(summary), expected, "{patch}");
    }
}

#[test]
fn no_workloads_or_a_half_created_set_is_not_up_to_date() {
    assert_eq!(condition(WorkloadSummary::default()), "False: there are no workloads yet");

    let mut summary = WorkloadSummary::default();
    for missing in summary.add_addon(&addon(json!({}))) {
        summary.add_workload(&missing, None);
    }
    assert_eq!(condition(summary), "False: waiting for Deployment ns/a");
}

#[test]
fn an_addon_is_outdated_until_it_has_applied_its_current_spec() {
    for (patch, is_outdated) in [
        (json!({}), false),
        (json!({"status": null}), true),
        (json!({"status": {"observedGeneration": 1}}), true),
        (json!({"status": {"phase": "Upgrading"}}), true),
        (json!({"status": {"phase": "Failed"}}), true),
        (json!({"status": {"phase": "Removed"}}), false),
        (json!({"status": null, "spec": {"managementState": "Unmanaged"}}), false),
    ] {
        let mut summary = WorkloadSummary::default();
        summary.add_addon(&addon(patch.clone()));
        assert_eq!(condition(summary) == "False: waiting for Addon a", is_outdated, "{patch}");
    }
}

#[test]
fn an_addon_that_cannot_list_all_its_workloads_is_outdated_while_an_object_is_unhealthy() {
    for (listed, degraded, is_outdated) in [(100, "True", true), (100, "False", false), (99, "True", false)] {
        let related = vec![json!({"group": "apps", "resource": "deployments", "name": "a"}); listed];
        let objects = json!({
            "component": "Objects", "type": "Degraded", "status": degraded, "lastTransitionTime": "2020-01-01T00:00:00Z",
        });
        let mut summary = WorkloadSummary::default();
        summary.add_addon(&addon(json!({"status": {"relatedObjects": related, "components": [objects]}})));
        assert_eq!(condition(summary) == "False: waiting for Addon a", is_outdated, "{listed} {degraded}");
    }
}

#[test]
fn only_a_change_is_reported_and_the_transition_time_follows_the_status() {
    let (mut cluster, failure) = (edge("ns", ""), WorkloadCheck::Error("forbidden".into()));
    let at = |second| Timestamp::from_second(second).unwrap();
    let (status, event) = next_status(&cluster, &failure, "1", at(10)).unwrap();
    assert_eq!(event.unwrap().reason, Reason::ReconcilingError);
    cluster.status = Some(status);
    assert_eq!(next_status(&cluster, &failure, "1", at(20)), None);

    let (upgraded, _) = next_status(&cluster, &failure, "2", at(30)).unwrap();
    assert_eq!((&*upgraded.host_version, upgraded.conditions[0].last_transition_time.0), ("2", at(10)));
    let (read, event) =
        next_status(&cluster, &WorkloadCheck::Read(WorkloadSummary::default()), "1", at(40)).unwrap();
    assert!(has_same_reason(&cluster, &upgraded) && !has_same_reason(&cluster, &read));
    assert_eq!((read.conditions[0].last_transition_time.0, event), (at(40), None));
}

#[test]
fn only_the_hosts_namespace_may_look_into_another() {
    assert_eq!(control_plane_namespace(&edge("host", "other"), "host"), Ok(Some("other")));
    assert_eq!(control_plane_namespace(&edge("team", "team"), "host"), Ok(Some("team")));
    assert!(control_plane_namespace(&edge("team", "other"), "host").is_err());
}
