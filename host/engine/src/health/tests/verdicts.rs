//! The built-in verdict on each kind.

use super::object;
use crate::health::HealthStatus::{self, Degraded, Healthy, Progressing, Suspended, Unknown};
use crate::health::{evidence, is_stuck, judge, ready_pods};
use crate::k8s::{Object, Query};

/// Each case is an object's body, its status, and a part of its message.
#[track_caller]
fn check(kind: &str, cases: &[(&str, HealthStatus, &str)]) {
    for (body, status, message) in cases {
        let verdict = judge(&object(kind, body), &[]);
        assert!(verdict.status == *status && verdict.message.contains(message), "{body}\ngave {verdict:?}");
    }
}

/// A workload that wants 3 pods, with its total, updated, ready and available counts.
fn counted(spec: &str, [total, updated, ready, available]: [i64; 4], status: &str) -> String {
    format!(
        "spec: {{replicas: 3, selector: {{matchLabels: {{app: a}}}}, {spec}}}, status: {{observedGeneration: 2, \
         replicas: {total}, updatedReplicas: {updated}, readyReplicas: {ready}, availableReplicas: {available}, {status}}}"
    )
}

fn condition(kind: &str, status: &str, reason: &str) -> String {
    format!("conditions: [{{type: {kind}, status: '{status}', reason: '{reason}'}}]")
}

fn only(kind: &str, status: &str, reason: &str) -> String {
    format!("status: {{{}}}", condition(kind, status, reason))
}

#[test]
#[rustfmt::skip]
fn a_deployment_is_healthy_only_when_its_current_rollout_is_complete() {
    let done = [3; 4];
    check("apps/v1 Deployment", &[
        (&counted("", done, ""), Healthy, "3 of 3"),
        ("spec: {replicas: 0}, status: {observedGeneration: 2}", Healthy, "0 of 0"),
        ("spec: {replicas: 0}", Progressing, "has not seen"),
        ("status: {observedGeneration: 2}", Progressing, "0 of 1 pods are updated"),
        (&counted("", done, "observedGeneration: 1"), Progressing, "has not seen"),
        (&counted("", [4, 1, 3, 3], ""), Progressing, "1 of 3 pods are updated"),
        (&counted("", [4, 3, 4, 4], ""), Progressing, "1 old or surplus"),
        (&counted("", [3, 3, 2, 2], &condition("Available", "True", "")), Progressing, "2 of 3 pods are ready"),
        (&counted("", [3, 3, 3, 2], ""), Progressing, "2 of 3 pods are available"),
        (&counted("", done, &condition("Available", "False", "")), Progressing, "Available is False"),
        (&counted("", done, &condition("ReplicaFailure", "True", "FailedDelete")), Progressing, "FailedDelete"),
        (&counted("", [4, 1, 3, 3], &condition("Progressing", "False", "ProgressDeadlineExceeded")), Degraded, "1 of 3"),
        (&counted("", done, &format!("observedGeneration: 1, {}", condition("Progressing", "False", "ProgressDeadlineExceeded"))), Progressing, "has not seen"),
        (&counted("paused: true", [4, 1, 3, 3], ""), Suspended, "paused; 1 of 3"),
        (&format!("metadata: {{deletionTimestamp: now}}, {}", counted("", done, "")), Progressing, "being deleted"),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_stateful_set_waits_only_for_pods_that_its_strategy_will_replace() {
    let two = "currentRevision: a, updateRevision: b";
    let partition = "updateStrategy: {rollingUpdate: {partition: 2}}";
    let on_delete = "updateStrategy: {type: OnDelete}";
    check("apps/v1 StatefulSet", &[
        (&counted("", [3, 3, 3, 0], ""), Healthy, ""),
        (&counted("minReadySeconds: 5", [3, 3, 3, 2], ""), Progressing, "2 of 3 pods are available"),
        (&counted("", [3, 2, 3, 3], two), Progressing, "2 of 3 pods are updated"),
        (&counted("", [3; 4], two), Progressing, "update is not complete"),
        (&counted("", [3; 4], "updatedReplicas: null, currentReplicas: 3"), Healthy, ""),
        (&counted("", [3; 4], &format!("updatedReplicas: null, currentReplicas: 3, {two}")), Progressing, "0 of 3"),
        (&counted(partition, [3, 1, 3, 3], two), Healthy, ""),
        (&counted(partition, [3, 0, 3, 3], two), Progressing, "updated"),
        (&counted(on_delete, [3, 0, 3, 3], two), Healthy, ""),
        (&counted(on_delete, [3, 0, 2, 2], two), Progressing, "2 of 3 pods are ready"),
    ]);
}

#[test]
#[rustfmt::skip]
fn daemon_sets_and_replica_sets_follow_the_same_rule() {
    let daemons = |updated, ready| format!(
        "status: {{observedGeneration: 2, desiredNumberScheduled: 2, currentNumberScheduled: 2, \
         updatedNumberScheduled: {updated}, numberReady: {ready}, numberAvailable: {ready}}}"
    );
    let on_delete = "spec: {updateStrategy: {type: OnDelete}}";
    check("apps/v1 DaemonSet", &[
        (&daemons(2, 2), Healthy, ""),
        (&daemons(1, 2), Progressing, "1 of 2 pods are updated"),
        (&format!("{on_delete}, {}", daemons(0, 2)), Healthy, ""),
        (&format!("{on_delete}, {}", daemons(0, 1)), Progressing, "1 of 2 pods are ready"),
        ("status: {observedGeneration: 2, desiredNumberScheduled: 0}", Healthy, ""),
        ("status: {desiredNumberScheduled: 0, numberReady: 0}", Progressing, "has not seen"),
        ("status: {observedGeneration: 2}", Progressing, "has not seen"),
    ]);
    check("apps/v1 ReplicaSet", &[
        (&counted("", [3, 0, 3, 3], ""), Healthy, ""),
        (&counted("", [3, 0, 1, 1], ""), Progressing, "1 of 3 pods are ready"),
    ]);
}

#[test]
fn ready_pods_are_those_of_the_current_template() {
    let pods = |counts, status| ready_pods(&object("apps/v1 Deployment", &counted("", counts, status)));
    let rollout = [[3, 0, 3, 3], [4, 1, 3, 3], [4, 1, 4, 4], [4, 2, 3, 3], [4, 3, 4, 4], [4, 1, 0, 0]];
    assert_eq!(rollout.map(|counts| pods(counts, "")), [0, 0, 1, 1, 3, 0]);
    assert_eq!(pods([3; 4], "observedGeneration: 1"), 0);
    assert_eq!(pods([i64::MIN, i64::MAX, i64::MAX, 0], ""), i64::from(i32::MAX));
    assert_eq!(ready_pods(&object("example.com/v1 Deployment", &counted("", [3; 4], ""))), 0);
}

fn pod(policy: &str, phase: &str, container: &str) -> String {
    format!(
        "spec: {{restartPolicy: {policy}}}, status: {{phase: {phase}, containerStatuses: [{{name: c, {container}}}]}}"
    )
}

#[test]
#[rustfmt::skip]
fn a_pod_is_healthy_when_ready_or_if_it_runs_to_completion_when_complete() {
    let ready = format!("status: {{phase: Running, {}}}", condition("Ready", "True", ""));
    let crashing = "state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 137, reason: OOMKilled}}";
    check("v1 Pod", &[
        (&ready, Healthy, ""),
        (&format!("spec: {{restartPolicy: Never}}, {ready}"), Progressing, "not completed"),
        (&pod("Never", "Succeeded", ""), Healthy, ""),
        (&pod("Never", "Failed", "state: {terminated: {exitCode: 2}}"), Degraded, "container c: exited with code 2"),
        (&pod("Always", "Running", crashing), Degraded, "CrashLoopBackOff: exited with code 137 (OOMKilled)"),
        (&pod("OnFailure", "Running", crashing), Progressing, "CrashLoopBackOff"),
        (&pod("Always", "Running", "state: {running: {}}, lastState: {terminated: {exitCode: 1}}"), Degraded, "code 1"),
        (&pod("Always", "Running", "state: {running: {}}"), Progressing, "not ready"),
        (&pod("Always", "Pending", "state: {waiting: {reason: ContainerCreating}}"), Progressing, "not started"),
        (&pod("Always", "Pending", "state: {waiting: {reason: ErrImagePull}}"), Degraded, "ErrImagePull"),
        (&pod("Always", "Pending", "state: {waiting: {reason: InvalidImageName}}"), Degraded, "InvalidImageName"),
        (&pod("Always", "Pending", "state: {waiting: {reason: CreateContainerConfigError}}"), Degraded, "ConfigError"),
        (&format!("status: {{initContainerStatuses: [{{name: i, {crashing}}}]}}"), Degraded, "container i"),
        (&only("PodScheduled", "False", "Unschedulable"), Progressing, "Unschedulable"),
        ("status: {phase: Failed, reason: Evicted, message: low on memory}", Degraded, "Evicted: low on memory"),
        ("status: {phase: Unknown}", Unknown, ""),
    ]);
}

#[test]
fn a_termination_message_is_never_shown() {
    let failed = pod("Never", "Failed", "state: {terminated: {exitCode: 1, message: password=hunter2}}");
    assert_eq!(judge(&object("v1 Pod", &failed), &[]).message, "container c: exited with code 1");
}

#[test]
#[rustfmt::skip]
fn only_a_complete_job_is_healthy() {
    check("batch/v1 Job", &[
        (&only("Complete", "True", ""), Healthy, ""),
        (&only("Failed", "True", "BackoffLimitExceeded"), Degraded, "BackoffLimitExceeded"),
        ("status: {startTime: then, active: 1, succeeded: 1}", Progressing, ""),
        (&only("Complete", "False", ""), Progressing, ""),
        (&format!("spec: {{suspend: true}}, {}", only("Suspended", "True", "")), Suspended, ""),
        ("spec: {suspend: true}", Progressing, "being suspended"),
        (&only("Suspended", "True", ""), Progressing, ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn the_other_built_in_kinds_wait_for_their_controllers() {
    let assigned = "status: {loadBalancer: {ingress: [{ip: 192.0.2.1}]}}";
    check("v1 Service", &[
        ("", Healthy, ""),
        ("spec: {type: LoadBalancer, clusterIP: 192.0.2.2}", Progressing, "no load balancer"),
        (&format!("spec: {{type: LoadBalancer}}, {assigned}"), Healthy, ""),
    ]);
    check("networking.k8s.io/v1 Ingress", &[("", Progressing, ""), (assigned, Healthy, "")]);
    check("v1 PersistentVolumeClaim", &[("", Progressing, ""), ("status: {phase: Bound}", Healthy, ""), ("status: {phase: Lost}", Degraded, "")]);
    check("policy/v1 PodDisruptionBudget", &[
        ("status: {currentHealthy: 0}", Progressing, ""),
        (&format!("status: {{observedGeneration: 2, {}}}", condition("DisruptionAllowed", "False", "InsufficientPods")), Healthy, ""),
        (&only("DisruptionAllowed", "False", "SyncFailed"), Degraded, "SyncFailed"),
    ]);
    check("apiextensions.k8s.io/v1 CustomResourceDefinition", &[
        ("", Progressing, "no Established condition"),
        (&only("Established", "False", "Installing"), Progressing, ""),
        (&only("Established", "False", "NotAccepted"), Degraded, ""),
        (&only("NamesAccepted", "False", "KindConflict"), Degraded, "KindConflict"),
        (&only("Established", "True", ""), Healthy, ""),
    ]);
    check("apiregistration.k8s.io/v1 APIService", &[
        (&only("Available", "False", "MissingEndpoints"), Progressing, "MissingEndpoints"),
        (&only("Available", "True", ""), Healthy, ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn an_autoscaler_is_healthy_when_it_can_scale_and_has_metrics() {
    let inactive = |reason| format!(
        "status: {{conditions: [{{type: AbleToScale, status: 'True'}}, {{type: ScalingActive, status: 'False', reason: {reason}}}]}}"
    );
    let annotated = |text| format!("metadata: {{annotations: {{autoscaling.alpha.kubernetes.io/conditions: '{text}'}}}}");
    check("autoscaling/v2 HorizontalPodAutoscaler", &[
        ("", Progressing, ""),
        (&only("AbleToScale", "True", ""), Healthy, ""),
        (&only("AbleToScale", "False", "FailedGetScale"), Degraded, "FailedGetScale"),
        (&inactive("ScalingDisabled"), Healthy, ""),
        (&inactive("FailedGetResourceMetric"), Progressing, "FailedGetResourceMetric"),
        (&inactive("InvalidSelector"), Degraded, "InvalidSelector"),
        (&annotated(r#"[{"type": "AbleToScale", "status": "True"}]"#), Healthy, ""),
        (&annotated("["), Unknown, "annotation"),
    ]);
}

#[test]
#[rustfmt::skip]
fn any_other_kind_follows_kstatus() {
    check("serving.example.com/v1 Service", &[
        ("spec: {type: LoadBalancer}", Healthy, "exists"),
        ("status: 3", Healthy, "exists"),
        ("status: {observedGeneration: 1}", Progressing, "has not seen"),
        ("status: {observedGeneration: '1'}", Progressing, "has not seen"),
        (&only("Ready", "True", ""), Healthy, "ready"),
        (&only("Ready", "False", "NoQuorum"), Progressing, "Ready is False: NoQuorum"),
        (&only("Ready", "Unknown", ""), Progressing, ""),
        (&only("Reconciling", "True", ""), Progressing, ""),
        (&only("Stalled", "True", "BadSpec"), Degraded, "BadSpec"),
        (&only("Stalled", "False", ""), Healthy, ""),
        ("status: {conditions: [{type: Ready, status: 'True', observedGeneration: 1}]}", Progressing, "has not seen"),
        ("status: {conditions: [{type: Stalled, status: 'True', observedGeneration: 1}]}", Progressing, "has not seen"),
    ]);
}

#[test]
#[rustfmt::skip]
fn an_annotation_makes_a_missing_status_progressing() {
    let requiring = |kinds, rest: &str| format!("metadata: {{annotations: {{davit.dev/ready-condition: '{kinds}'}}}}, {rest}");
    check("example.com/v1 Gateway", &[
        (&requiring("Accepted", ""), Progressing, "no Accepted condition yet"),
        (&requiring("Attached", &only("Attached", "False", "")), Progressing, "Attached is False"),
        (&requiring("Accepted", &only("Accepted", "False", "")), Degraded, "Accepted is False"),
        (&requiring("Accepted", &only("Accepted", "True", "")), Healthy, ""),
        (&requiring("Accepted, Programmed", &only("Accepted", "True", "")), Progressing, "no Programmed"),
        (&requiring("Accepted", &only("Stalled", "True", "")), Degraded, ""),
    ]);
}

#[test]
fn a_claim_that_waits_for_its_first_pod_is_healthy() {
    let claim = |metadata| {
        object(
            "v1 PersistentVolumeClaim",
            &format!("metadata: {{{metadata}}}, spec: {{storageClassName: app}}, status: {{phase: Pending}}"),
        )
    };
    let class = |mode| object("storage.k8s.io/v1 StorageClass", &format!("volumeBindingMode: {mode}"));
    assert!(evidence(&claim(""))[0].matches(&class("Immediate")));
    assert_eq!(judge(&claim(""), &[class("WaitForFirstConsumer")]).status, Healthy);
    assert_eq!(judge(&claim(""), &[class("Immediate")]).status, Progressing);
    let in_use = claim("annotations: {volume.kubernetes.io/selected-node: node}");
    assert_eq!(judge(&in_use, &[class("WaitForFirstConsumer")]).status, Progressing);
}

fn pod_of(owner: &str, name: &str, body: &str) -> Object {
    let owners = format!("ownerReferences: [{{kind: ReplicaSet, name: {owner}, controller: true}}]");
    object("v1 Pod", &format!("metadata: {{name: {name}, labels: {{app: a}}, {owners}}}, {body}"))
}

#[test]
fn a_stuck_workload_names_the_cause_from_its_own_pods() {
    let stuck = object("apps/v1 Deployment", &counted("", [4, 1, 3, 3], ""));
    assert_eq!(evidence(&stuck), [Query::all("v1", "Pod", "ns").labelled("app", "a")]);
    let no_image =
        pod("Always", "Pending", "state: {waiting: {reason: ImagePullBackOff, message: no such tag}}");
    let mut pods = vec![
        pod_of("app-other-5f", "a-stranger", &no_image),
        pod_of("app-5f", "b-probed", &pod("Always", "Running", "state: {running: {}}")),
        pod_of("app-5f", "c-evicted", "status: {phase: Failed, reason: Evicted}"),
        pod_of("app-5f", "e-unplaced", &only("PodScheduled", "False", "Unschedulable")),
        pod_of("app-5f", "d-imageless", &no_image),
    ];
    for cause in [
        ": pod d-imageless: container c: ImagePullBackOff: no such tag",
        ": pod e-unplaced: Unschedulable",
        ": pod c-evicted: Evicted",
        ": pod b-probed: container c is running but not ready",
        "",
    ] {
        assert_eq!(judge(&stuck, &pods).message, format!("1 of 3 pods are updated{cause}"));
        pods.pop();
    }
}

#[test]
fn a_workload_that_cannot_create_pods_names_the_quota() {
    let failure =
        "conditions: [{type: ReplicaFailure, status: 'True', reason: FailedCreate, message: exceeded quota}]";
    let deployment = object("apps/v1 Deployment", &counted("", [0; 4], failure));
    assert_eq!(judge(&deployment, &[]).message, "0 of 3 pods are updated: FailedCreate: exceeded quota");

    for (kind, body) in [
        ("apps/v1 StatefulSet", counted("", [0; 4], "")),
        ("batch/v1 Job", "status: {startTime: then}".into()),
    ] {
        let owner = object(kind, &body);
        let event = |name, time, message| {
            let involved = format!("involvedObject: {{kind: {}, name: {name}}}", owner.kind());
            object(
                "v1 Event",
                &format!("{involved}, reason: FailedCreate, lastTimestamp: {time}, message: {message}"),
            )
        };
        let events = [
            event("app", "t2", "exceeded quota"),
            event("app", "t1", "older"),
            event("other", "t3", "unrelated"),
        ];
        assert!(judge(&owner, &events).message.ends_with(": FailedCreate: exceeded quota"), "{kind}");
    }
    assert_eq!(evidence(&object("apps/v1 StatefulSet", &counted("", [3, 3, 0, 0], ""))).len(), 1);
}

#[test]
fn a_workload_is_stuck_on_a_fault_of_its_own_pods_or_a_replica_failure() {
    let deployment = |status: &str| object("apps/v1 Deployment", &counted("", [4, 1, 3, 3], status));
    let no_image = pod("Always", "Pending", "state: {waiting: {reason: ImagePullBackOff}}");
    let slow = pod("Always", "Running", "state: {running: {}}");
    assert!(is_stuck(&deployment(""), &[pod_of("app-5f", "p", &no_image)]));
    assert!(!is_stuck(&deployment(""), &[pod_of("other-5f", "p", &no_image)]));
    assert!(!is_stuck(&deployment(""), &[pod_of("app-5f", "p", &slow)]));
    assert!(is_stuck(&deployment(&condition("ReplicaFailure", "True", "FailedCreate")), &[]));
    assert!(!is_stuck(&deployment(&condition("ReplicaFailure", "False", "")), &[]));
}

#[test]
fn a_workload_rollout_reports_its_ready_pods_once_its_status_is_current() {
    let pods = |generation: i64| {
        let status = format!("status: {{observedGeneration: {generation}, upgradedReadyReplicas: 3}}");
        ready_pods(&object("davit.dev/v1alpha1 WorkloadRollout", &status))
    };
    assert_eq!([1, 2].map(pods), [0, 3]);
}

#[test]
fn a_message_is_one_bounded_line() {
    let body =
        format!(r#"status: {{conditions: [{{type: Ready, message: "a\nb\e[2J{}"}}]}}"#, "é".repeat(5000));
    let message = judge(&object("example.com/v1 Thing", &body), &[]).message;
    assert!(
        message.starts_with("Ready is Unknown: a b [2Jé")
            && message.ends_with("é...")
            && message.len() <= 1024
    );
}
