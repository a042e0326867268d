//! The verdicts on custom resources: by the conventions, and by the rules for well-known projects.

use super::object;
use crate::health::HealthStatus::{self, Degraded, Healthy, Progressing, Suspended};
use crate::health::{judge, judge_without_operators, rules};

/// Each case is an object's body, its status, and a part of its message. In a body, `<Ready False Reason 1>` is a
/// condition: its type, status, and optionally its reason and observed generation.
#[track_caller]
fn check(kind: &str, cases: &[(&str, HealthStatus, &str)]) {
    for (body, status, message) in cases {
        let expand = |(index, part): (usize, &str)| {
            let fields = ["type", "status", "reason", "observedGeneration"].iter().zip(part.split(' '));
            let fields: Vec<_> = fields.map(|(field, value)| format!("{field}: '{value}'")).collect();
            if index % 2 == 0 { part.to_owned() } else { format!("{{{}}}", fields.join(", ")) }
        };
        let yaml: String = body.split(['<', '>']).enumerate().map(expand).collect();
        let verdict = judge(&object(kind, &yaml), &[]);
        assert!(
            verdict.status == *status && verdict.message.contains(message),
            "{kind} {body}\ngave {verdict:?}"
        );
    }
}

#[test]
#[rustfmt::skip]
fn a_condition_is_read_by_the_polarity_of_its_type() {
    check("example.com/v1 Thing", &[
        ("", Healthy, "nothing was checked"),
        ("status: {conditions: [<Degraded True Disk>, <Ready True>]}", Degraded, "Degraded is True: Disk"),
        ("status: {conditions: [<Degraded False NoErrors>, <Available True>]}", Healthy, "Available is True"),
        ("status: {conditions: [<Available False>]}", Progressing, "Available is False"),
        ("status: {conditions: [<Ready False TLSError>]}", Degraded, "TLSError"),
        ("status: {conditions: [<Ready False Failed>, <Reconciling True>]}", Progressing, "Reconciling"),
        ("status: {conditions: [<FetchFailed True>]}", Degraded, ""),
        ("status: {conditions: [<example.com/invalid-spec true>]}", Degraded, ""),
        ("status: {conditions: [<NoErrors True>, <Failover True>, <Active False>]}", Healthy, "no problem"),
        ("status: {conditions: [<error True>, <ready True>]}", Healthy, "ready"),
        ("status: {conditions: [<NotReady True>]}", Progressing, ""),
        ("status: {conditions: [<PodsHealthy False>]}", Progressing, ""),
        ("status: {conditions: [<BackupReady False>, <Available True>]}", Healthy, ""),
        ("status: {conditions: [<Promoted False Failed>]}", Degraded, ""),
        ("status: {conditions: [<Ready True>, <Synced False ReconcileError>]}", Degraded, "Synced"),
        ("status: {conditions: [<Ready True>, <Synced False ReconcilePaused>]}", Healthy, ""),
        ("status: {conditions: [{type: Ready, status: 'False', severity: Error}]}", Degraded, ""),
        ("status: {conditions: [<Progressing True NewReplicaSetAvailable>]}", Healthy, ""),
        ("status: {conditions: [<Progressing True Upgrading>, <Degraded False>]}", Progressing, ""),
        ("status: {conditions: [<Available True Up 1>]}", Progressing, "has not seen"),
        ("status: {conditions: [<Ready True Up 2>, <Available True Up 1>, <Failed True Old 1>]}", Healthy, ""),
        ("status: {conditions: [3, null, {type: 3}, []], listeners: 3, parents: [3], phase: []}", Healthy, ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_phase_or_a_state_is_read_by_its_words() {
    check("example.com/v1 Thing", &[
        ("status: {phase: Failed, message: no disk}", Degraded, "its phase is Failed: no disk"),
        ("status: {state: CONFIG_ERROR}", Degraded, ""),
        ("status: {phase: Provisioning}", Progressing, ""),
        ("status: {phase: Running}", Healthy, "its phase is Running"),
        ("status: {phase: Pending, conditions: [<Ready True>]}", Healthy, ""),
        ("status: {applicationState: {state: FAILED}}", Degraded, ""),
        ("status: {lastBackupStatus: Failed, error: ''}", Healthy, ""),
        ("status: {error: {message: no snapshot class}, readyToUse: false}", Degraded, "no snapshot class"),
        ("status: {ready: false}", Progressing, "status.ready is false"),
        ("status: {observedGeneration: '8575574967'}", Healthy, ""),
    ]);
}

#[test]
fn a_kind_that_must_report_waits_for_its_status_unless_the_cluster_has_no_operators() {
    let may_stay_silent = ["MachineHealthCheck", "ClusterResourceSet", "BackendTLSPolicy"];
    for (group, kind) in rules::kinds() {
        let blank = object(&format!("{group}/v1 {kind}"), "spec: {parentRefs: [{name: gateway}]}");
        let is_optional = may_stay_silent.contains(&kind) || group.ends_with("solo.io");
        let expected = if is_optional { Healthy } else { Progressing };
        assert_eq!(
            [judge(&blank, &[]).status, judge_without_operators(&blank).status],
            [expected, Healthy],
            "{kind}"
        );
    }
}

#[test]
fn the_default_status_from_a_crd_counts_as_none_where_there_are_no_operators() {
    let pending = |time: &str| {
        format!("conditions: [{{type: Accepted, status: Unknown, lastTransitionTime: '{time}'}}]")
    };
    for (kind, status, without_operators) in [
        ("gateway.networking.k8s.io/v1 Gateway", pending("1970-01-01T00:00:00Z"), Healthy),
        ("gateway.networking.k8s.io/v1 Gateway", pending("2026-01-01T00:00:00Z"), Progressing),
        ("projectcontour.io/v1 HTTPProxy", "currentStatus: NotReconciled".into(), Healthy),
    ] {
        let live = object(kind, &format!("status: {{{status}}}"));
        let verdicts = [judge(&live, &[]).status, judge_without_operators(&live).status];
        assert_eq!(verdicts, [Progressing, without_operators], "{status}");
    }
}

#[test]
#[rustfmt::skip]
fn gateway_api_is_judged_by_its_nested_conditions_too() {
    check("gateway.networking.k8s.io/v1 Gateway", &[
        ("status: {conditions: [<Accepted Unknown Pending>]}", Progressing, "Accepted is Unknown"),
        ("status: {conditions: [<Accepted True>]}", Progressing, "no Programmed condition"),
        ("status: {conditions: [<Accepted True>, <Programmed True>]}", Healthy, ""),
        ("status: {conditions: [<Accepted True>, <Programmed True>], listeners: [{name: web, conditions: [<Conflicted True>]}]}", Degraded, "listeners[web]: Conflicted"),
    ]);
    let route = |parents: &str| format!("spec: {{parentRefs: [{{name: a}}]}}, status: {{parents: [{parents}]}}");
    check("gateway.networking.k8s.io/v1 HTTPRoute", &[
        (&route(""), Progressing, "no Gateway"),
        (&route("{parentRef: {name: a}, conditions: [<PolicyAffected True>]}"), Progressing, "no Gateway"),
        (&route("{parentRef: {name: a}, conditions: [<Accepted True>, <ResolvedRefs False BackendNotFound>]}"), Degraded, "parents[a]: ResolvedRefs"),
        (&route("{parentRef: {name: a}, conditions: [<Accepted True Accepted 1>]}"), Progressing, "has not seen"),
        (&route("{parentRef: {name: a}, conditions: [<Accepted True>]}, {parentRef: {name: left}, conditions: [<Accepted False Gone 1>]}"), Healthy, ""),
    ]);
    check("gateway.networking.k8s.io/v1 BackendTLSPolicy", &[
        ("status: {ancestors: [{conditions: [<Accepted True>]}]}", Healthy, ""),
        ("status: {ancestors: [{conditions: [<Accepted True>]}, {conditions: [<ResolvedRefs True>]}]}", Progressing, "not accepted"),
    ]);
}

#[test]
#[rustfmt::skip]
fn operators_are_judged_in_their_own_words() {
    check("monitoring.coreos.com/v1 Alertmanager", &[
        ("status: {conditions: [<Available True>, <Reconciled True>]}", Healthy, ""),
        ("status: {conditions: [<Available True>, <Reconciled False>]}", Degraded, "Reconciled is False"),
        ("status: {conditions: [<Available False NoPodReady>]}", Degraded, "NoPodReady"),
        ("status: {conditions: [<Available Degraded SomePodsNotReady>]}", Progressing, "SomePodsNotReady"),
        ("status: {conditions: [<Available False NoPodReady 1>]}", Progressing, "has not seen"),
        ("status: {conditions: [<Available True>], replicas: 2, updatedReplicas: 1}", Progressing, "1 of 2"),
        ("spec: {paused: true}, status: {observedGeneration: 1}", Suspended, "paused"),
    ]);
    check("cert-manager.io/v1 Certificate", &[
        ("status: {conditions: [<Ready False DoesNotExist>, <Issuing True>]}", Progressing, "Issuing"),
        ("status: {conditions: [<Ready True>, <Issuing True Renewing>]}", Healthy, ""),
        ("status: {conditions: [<Ready True>, <Issuing False Failed>]}", Degraded, "Issuing is False"),
        ("status: {conditions: [<Ready False Expired>]}", Degraded, "Expired"),
    ]);
    check("cluster.x-k8s.io/v1beta2 Cluster", &[
        ("status: {phase: Provisioned, conditions: [<Available True>, <WorkerMachinesReady False>, <Paused False>]}", Healthy, ""),
        ("status: {phase: Provisioned, conditions: [<Available False NotAvailable>]}", Progressing, ""),
        ("status: {phase: Provisioned, conditions: [<Available True>, <RollingOut True>]}", Progressing, "RollingOut"),
    ]);
    check("cluster.x-k8s.io/v1beta1 Machine", &[("status: {phase: Provisioned}", Progressing, ""), ("status: {phase: Running}", Healthy, "")]);
    check("controlplane.cluster.x-k8s.io/v1beta2 KubeadmControlPlane", &[
        ("spec: {replicas: 3}, status: {replicas: 3, readyReplicas: 2}", Progressing, "2 of 3"),
        ("spec: {replicas: 3}, status: {replicas: 4, readyReplicas: 4, upToDateReplicas: 1}", Progressing, "old machines"),
        ("spec: {replicas: 3}, status: {replicas: 3, readyReplicas: 3, upToDateReplicas: 3}", Healthy, ""),
    ]);
    check("ceph.rook.io/v1 CephCluster", &[
        ("status: {phase: Ready, ceph: {health: HEALTH_OK}, conditions: [<Failure True>]}", Healthy, ""),
        ("status: {phase: Ready, ceph: {health: HEALTH_ERR}}", Degraded, "HEALTH_ERR"),
        ("status: {phase: Failure, message: no mons, observedGeneration: 1}", Progressing, "spec yet: no mons"),
    ]);
    check("external-secrets.io/v1 ClusterExternalSecret", &[
        ("status: {conditions: [<NotReady True>, <Ready True>]}", Healthy, ""),
        ("status: {conditions: [<Ready True>, <PartiallyReady True>]}", Degraded, ""),
        ("status: {failedNamespaces: [{namespace: a, reason: exists}]}", Degraded, "namespace a: exists"),
    ]);
    check("operators.coreos.com/v1alpha1 Subscription", &[
        ("status: {state: AtLatestKnown, installedCSV: a.v1}", Healthy, "a.v1 is installed"),
        ("status: {state: AtLatestKnown, conditions: [<ResolutionFailed True>]}", Degraded, "ResolutionFailed"),
        ("status: {state: UpgradePending, conditions: [<InstallPlanPending True RequiresApproval>]}", Progressing, ""),
        ("status: {installedCSV: a.v1, conditions: [<InstallPlanPending True RequiresApproval>]}", Healthy, "approval"),
    ]);
    check("keda.sh/v1alpha1 ScaledObject", &[
        ("status: {conditions: [<Ready True>, <Active False>, <Fallback Unknown>]}", Healthy, ""),
        ("status: {conditions: [<Ready True>, <Fallback True>]}", Degraded, "Fallback"),
    ]);
    check("postgresql.cnpg.io/v1 Cluster", &[
        ("status: {phase: Cluster in healthy state, conditions: [<LastBackupSucceeded False LastBackupFailed>]}", Healthy, ""),
        ("status: {phase: Cluster in healthy state, conditions: [<ContinuousArchiving False>]}", Degraded, ""),
        ("status: {phase: Invalid cluster definition, phaseReason: no size}", Degraded, "definition: no size"),
        ("status: {phase: Creating a new replica}", Progressing, "new replica"),
    ]);
    check("postgresql.cnpg.io/v1 Database", &[("status: {applied: false, message: no owner}", Degraded, "no owner")]);
    check("kafka.strimzi.io/v1beta2 KafkaConnector", &[
        ("status: {conditions: [<Warning True>, <Ready True>]}", Healthy, ""),
        ("status: {conditions: [<NotReady True Creating>]}", Progressing, ""),
        ("status: {conditions: [<NotReady True>]}", Degraded, ""),
        ("status: {conditions: [<Ready True>], connectorStatus: {tasks: [{state: FAILED}]}}", Degraded, "tasks"),
    ]);
    check("elasticsearch.k8s.elastic.co/v1 Elasticsearch", &[
        ("status: {phase: Ready, health: green}", Healthy, ""),
        ("spec: {nodeSets: [{count: 1}]}, status: {phase: Ready, health: yellow}", Healthy, ""),
        ("spec: {nodeSets: [{count: 3}]}, status: {phase: Ready, health: yellow}", Progressing, "yellow"),
        ("status: {phase: Invalid, health: green}", Degraded, ""),
    ]);
    check("kibana.k8s.elastic.co/v1 Kibana", &[
        ("status: {health: green, associationStatus: Established}", Healthy, ""),
        ("status: {health: green, elasticsearchAssociationStatus: Failed}", Degraded, "AssociationStatus is Failed"),
    ]);
    check("projectcontour.io/v1 HTTPProxy", &[
        ("status: {conditions: [{type: Valid, status: 'False', errors: [{message: no service}]}]}", Degraded, "no service"),
        ("status: {currentStatus: valid, conditions: [<Valid True Valid 1>]}", Progressing, "has not seen"),
        ("status: {currentStatus: valid}", Healthy, ""),
    ]);
    check("rabbitmq.com/v1beta1 RabbitmqCluster", &[
        ("status: {conditions: [<ClusterAvailable True>, <AllReplicasReady True>, <NoWarnings False>, <ReconcileSuccess True>]}", Healthy, ""),
        ("status: {conditions: [<ClusterAvailable True>, <AllReplicasReady True>, <ReconcileSuccess False>]}", Degraded, ""),
    ]);
}

#[test]
#[rustfmt::skip]
fn an_openkruise_workload_is_healthy_once_all_pods_outside_its_partition_are_updated() {
    let set = |strategy: &str, status: &str| format!(
        "spec: {{replicas: 4, updateStrategy: {{{strategy}}}}}, status: {{observedGeneration: 2, replicas: 4, {status}}}"
    );
    check("apps.kruise.io/v1alpha1 CloneSet", &[
        (&set("", "availableReplicas: 4, updatedReplicas: 4"), Healthy, ""),
        (&set("", "availableReplicas: 3, readyReplicas: 4, updatedReplicas: 4"), Progressing, "available"),
        (&set("paused: true", "availableReplicas: 4, updatedReplicas: 2"), Progressing, "updated"),
        (&set("partition: 2", "availableReplicas: 4, updatedReplicas: 2"), Healthy, ""),
        (&set("rollingUpdate: {partition: 2}", "availableReplicas: 4, updatedReplicas: 2"), Healthy, ""),
        (&set("partition: 25%", "availableReplicas: 4, updatedReplicas: 2, expectedUpdatedReplicas: 3"), Progressing, ""),
        (&set("", "availableReplicas: 4, updatedReplicas: 4, conditions: [<FailedUpdate True>]"), Degraded, "FailedUpdate"),
        (&set("", "availableReplicas: 3, conditions: [<Progressing False ProgressDeadlineExceeded>]"), Degraded, "Deadline"),
    ]);
    check("apps.kruise.io/v1alpha1 BroadcastJob", &[
        ("status: {phase: completed, desired: 2, succeeded: 1, failed: 1, active: 0}", Degraded, "1 of 2"),
        ("status: {phase: running, desired: 2, succeeded: 2, failed: 0, active: 0}", Healthy, ""),
    ]);
}
