//! An addon's conditions over time.

use std::time::Duration;

use davit_api::ConditionStatus::{False, True, Unknown};
use davit_api::ConditionType::{Available, Degraded, Progressing, Upgradeable};
use davit_api::{AddonStatus, Condition, ConditionType};
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;

use super::{at, object, reported, store};
use crate::health::{HealthInput, HealthSummary, Verdict, judge, summarise, unknown_unions};
use crate::k8s::Object;
use crate::plugin::{Observation, ReportedCondition};

#[derive(Default)]
struct TestAddon {
    status: AddonStatus,
    objects: Vec<Observation>,
    reported: Vec<ReportedCondition>,
    rolling_out: bool,
}

impl TestAddon {
    /// Installed, and healthy since second 0.
    fn running() -> Self {
        let mut addon = Self { objects: vec![deployment(2, 2, 2)], ..Self::default() };
        addon.reconcile(0);
        addon.status.revisions.healthy = Some(1);
        addon
    }

    fn reconcile(&mut self, second: i64) -> HealthSummary {
        self.reconcile_at(at(second))
    }

    fn reconcile_at(&mut self, now: Timestamp) -> HealthSummary {
        let summary = summarise(HealthInput {
            objects: &self.objects,
            reported: &self.reported,
            rolling_out: self.rolling_out,
            previous: &self.status,
            degraded_after: Duration::from_mins(2),
            now,
        });
        store(&mut self.status, &summary);
        summary
    }

    fn union(&self, kind: ConditionType) -> &Condition {
        self.status.condition(&kind.to_string()).unwrap()
    }
}

fn observed(live: Object) -> Observation {
    Observation { target: live.reference(), verdict: judge(&live, &[]), live: Some(live) }
}

/// A Deployment that wants 2 pods.
fn deployment(observed_generation: i64, updated: i64, available: i64) -> Observation {
    let status = format!(
        "observedGeneration: {observed_generation}, replicas: 2, updatedReplicas: {updated}, \
         readyReplicas: {available}, availableReplicas: {available}"
    );
    observed(object("apps/v1 Deployment", &format!("spec: {{replicas: 2}}, status: {{{status}}}")))
}

fn held(seconds: u64, condition: ReportedCondition) -> ReportedCondition {
    ReportedCondition { hold_for: Some(Duration::from_secs(seconds)), ..condition }
}

#[test]
fn a_healthy_addon_has_four_good_unions_that_time_does_not_change() {
    let mut addon = TestAddon::running();
    let before = addon.status.clone();
    let summary = addon.reconcile(1000);
    let unions: Vec<_> =
        summary.unions.iter().map(|it| format!("{} {} {}", it.kind, it.status, it.reason)).collect();
    assert_eq!(
        unions,
        ["Degraded False", "Progressing False", "Available True", "Upgradeable True"]
            .map(|it| format!("{it} AsExpected"))
    );
    assert_eq!((summary.unhealthy, summary.requeue_at, addon.status), (None, None, before));
}

#[test]
fn a_fault_becomes_degraded_at_the_requeue_time_and_no_sooner() {
    let mut addon = TestAddon::running();
    addon.objects = vec![deployment(2, 2, 1)];
    let start = at(10) + SignedDuration::from_millis(900);
    let summary = addon.reconcile_at(start);
    assert_eq!(summary.unhealthy.unwrap(), "Deployment ns/app: 1 of 2 pods are ready");
    assert_eq!(summary.requeue_at, Some(at(131)));
    assert!(!addon.reconcile_at(start + SignedDuration::from_millis(119_999)).degraded);

    let summary = addon.reconcile(131);
    assert_eq!((summary.degraded, summary.requeue_at), (true, None));
    assert_eq!(addon.union(Degraded).reason, "Objects_Unhealthy");
    assert_eq!(addon.union(Degraded).last_transition_time.0, at(131));
    assert_eq!((addon.union(Available).status, addon.union(Available).last_transition_time.0), (True, at(0)));
}

#[test]
fn short_faults_do_not_add_up() {
    let mut addon = TestAddon::running();
    for (second, available) in [(10, 1), (129, 1), (129, 2), (130, 1), (249, 1)] {
        addon.objects = vec![deployment(2, 2, available)];
        assert!(!addon.reconcile(second).degraded, "at {second}");
    }
}

#[test]
fn degraded_stays_when_an_old_fault_clears_while_a_recent_one_remains() {
    let mut addon = TestAddon::running();
    addon.reported = vec![reported("Old", Degraded, True, "")];
    addon.reconcile(0);
    assert!(addon.reconcile(120).degraded);
    addon.reported = vec![reported("Young", Degraded, True, "")];
    assert!(addon.reconcile(121).degraded);
    addon.reported.clear();
    assert!(!addon.reconcile(122).degraded);
}

#[test]
fn a_slow_rollout_is_no_fault_but_a_broken_object_in_one_is() {
    let mut addon =
        TestAddon { rolling_out: true, objects: vec![deployment(2, 1, 2)], ..TestAddon::running() };
    assert_eq!(addon.reconcile(10).requeue_at, None);
    assert!(!addon.reconcile(1000).degraded);
    assert_eq!(addon.union(Progressing).reason, "Objects_RollingOut");
    addon.objects[0].verdict = Verdict::degraded("");
    assert_eq!(addon.reconcile(1000).unhealthy.unwrap(), "Deployment ns/app is Degraded");
    assert!(addon.reconcile(1120).degraded);
}

#[test]
fn starting_a_rollout_does_not_clear_degraded() {
    let mut addon = TestAddon { objects: vec![deployment(2, 2, 1)], ..TestAddon::running() };
    addon.reconcile(0);
    addon.reconcile(120);
    addon.rolling_out = true;
    assert!(addon.reconcile(121).degraded);
}

#[test]
fn a_first_install_is_available_once_everything_is_healthy() {
    let mut addon = TestAddon { rolling_out: true, ..TestAddon::default() };
    for (available, expected) in [(0, False), (1, False), (2, True)] {
        addon.objects = vec![deployment(2, 2, available)];
        addon.reconcile(available);
        assert_eq!(addon.union(Available).status, expected);
    }
}

#[test]
fn available_does_not_flicker_during_a_rolling_upgrade() {
    let mut addon = TestAddon { rolling_out: true, ..TestAddon::running() };
    let before = addon.union(Available).last_transition_time.clone();
    let added = observed(object("apps/v1 DaemonSet", "metadata: {generation: 1}"));
    let absent = Observation { live: None, ..added.clone() };
    let steps = [
        vec![deployment(2, 2, 2), absent],
        vec![deployment(1, 2, 2), added.clone()],
        vec![deployment(2, 1, 1), added.clone()],
        vec![deployment(2, 2, 0), added],
        vec![deployment(2, 2, 2)],
    ];
    for (objects, step) in steps.into_iter().zip(1..) {
        addon.objects = objects;
        addon.reconcile(step * 1000);
        addon.reconcile(step * 1000 + 119);
        assert_eq!(
            (addon.union(Available).status, &addon.union(Available).last_transition_time),
            (True, &before)
        );
    }
}

#[test]
fn an_upgrade_that_keeps_a_workload_down_is_unavailable() {
    let mut addon =
        TestAddon { rolling_out: true, objects: vec![deployment(2, 2, 0)], ..TestAddon::running() };
    assert_eq!(addon.reconcile(10).requeue_at, Some(at(130)));
    addon.reconcile(130);
    assert_eq!(addon.union(Available).status, False);
}

#[test]
fn outside_a_rollout_available_follows_the_last_pod_at_once() {
    let mut addon = TestAddon::running();
    let deleted = Observation { live: None, ..deployment(2, 2, 0) };
    for (object, expected) in [(deployment(2, 2, 0), False), (deployment(2, 2, 1), True), (deleted, False)] {
        addon.objects = vec![object];
        addon.reconcile(10);
        assert_eq!(addon.union(Available).status, expected);
    }
}

#[test]
fn a_suspended_object_blocks_health_only_if_it_hides_a_rollout() {
    let paused = |updated| {
        let mut live = deployment(2, updated, 2).live.unwrap();
        live.set(&["spec", "paused"], true);
        observed(live)
    };
    let job = object(
        "batch/v1 Job",
        "spec: {suspend: true}, status: {conditions: [{type: Suspended, status: 'True'}]}",
    );
    let mut addon = TestAddon { objects: vec![paused(2), observed(job)], ..TestAddon::running() };
    assert_eq!(addon.reconcile(1).unhealthy, None);
    addon.objects = vec![paused(1)];
    assert_eq!(
        addon.reconcile(2).unhealthy.unwrap(),
        "Deployment ns/app: it is paused; 1 of 2 pods are updated"
    );
}

#[test]
fn a_component_that_must_stay_available_holds_health_back_until_it_has() {
    let soaking = vec![held(180, reported("Api", Available, True, ""))];
    let mut addon = TestAddon { rolling_out: true, reported: soaking, ..TestAddon::default() };
    let summary = addon.reconcile(0);
    assert_eq!(summary.unhealthy.unwrap(), format!("ApiAvailable: must stay True until {}", at(180)));
    assert_eq!((summary.requeue_at, addon.union(Available).reason.as_str()), (Some(at(180)), "Api_Settling"));
    assert!(addon.reconcile(179).unhealthy.is_some());
    assert_eq!((addon.reconcile(180).unhealthy, addon.union(Available).status), (None, True));
}

#[test]
fn a_status_that_has_not_held_yet_changes_no_union() {
    let mut addon = TestAddon::running();
    addon.reported =
        vec![held(60, reported("A", Degraded, False, "")), held(30, reported("A", Upgradeable, False, ""))];
    let summary = addon.reconcile(10);
    assert_eq!(
        (summary.degraded, addon.union(Upgradeable).status, summary.requeue_at),
        (false, True, Some(at(40)))
    );
    assert_eq!((addon.reconcile(40).unhealthy, addon.union(Upgradeable).status), (None, False));
}

#[test]
fn a_duration_of_zero_counts_at_once_and_an_endless_one_never() {
    let mut addon = TestAddon {
        reported: vec![held(u64::MAX, reported("A", Degraded, True, ""))],
        ..TestAddon::running()
    };
    assert!(!addon.reconcile(1).degraded);
    addon.reported = vec![held(0, reported("B", Degraded, True, ""))];
    assert!(addon.reconcile_at(at(1) + SignedDuration::from_millis(1)).degraded);
}

#[test]
fn unhealthy_names_the_worst_few_and_counts_the_rest() {
    let pod = |name: &str, phase: &str| {
        observed(object("v1 Pod", &format!("metadata: {{name: {name}}}, status: {{phase: {phase}}}")))
    };
    let mut addon =
        TestAddon { objects: vec![pod("a", "Pending"), pod("b", "Failed")], ..TestAddon::running() };
    addon.reported = ["Api", "Ui", "Web"].map(|name| reported(name, Available, Unknown, "no answer")).into();
    assert_eq!(
        addon.reconcile(1).unhealthy.unwrap(),
        "Pod ns/b: it has failed; Pod ns/a: it has not started yet; ApiAvailable is Unknown: no answer; and 2 more"
    );
}

#[test]
fn unknown_unions_are_written_once_and_do_not_affect_later_ones() {
    let mut addon = TestAddon::running();
    addon.status.conditions = unknown_unions("Unmanaged", "hands off", &addon.status, at(5));
    assert!(ConditionType::ALL.iter().all(|kind| addon.union(*kind).status == Unknown));
    assert_eq!(unknown_unions("Unmanaged", "hands off", &addon.status, at(9)), addon.status.conditions);
    addon.objects = vec![deployment(2, 2, 1)];
    assert_eq!((addon.reconcile(500).degraded, addon.union(Available).status), (false, True));
}

#[test]
fn a_plugin_can_neither_use_the_hosts_component_nor_crowd_out_a_fault() {
    let mut addon = TestAddon::running();
    addon.reported = (0..1000).map(|i| reported(&format!("A{i}"), Available, True, "")).collect();
    addon.reported.extend([reported("z-z", Available, True, ""), reported("z z", Available, False, "")]);
    addon.reported.push(reported("Objects", Available, Unknown, ""));
    assert_eq!(addon.reconcile(1).components.len(), 68);
    assert_eq!(
        (addon.union(Available).status, addon.union(Available).reason.as_str()),
        (False, "PluginObjects::ZZ")
    );
}

fn any_condition() -> impl Strategy<Value = ReportedCondition> {
    let text = || {
        (prop::collection::vec(any::<char>(), 0..8), 1..300usize)
            .prop_map(|(unit, times)| String::from_iter(unit).repeat(times))
    };
    let kind = prop::sample::select(ConditionType::ALL.to_vec());
    let status = prop::sample::select(vec![True, False, Unknown]);
    let hold_for = prop::option::of((0..300u64).prop_map(Duration::from_secs));
    (text(), kind, status, text(), text(), hold_for).prop_map(
        |(component, kind, status, reason, message, hold_for)| ReportedCondition {
            component,
            kind,
            status,
            reason,
            message,
            hold_for,
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_report_gives_valid_bounded_conditions_in_any_order(reported in prop::collection::vec(any_condition(), 0..90)) {
        let reversed = reported.iter().rev().cloned().collect();
        let summary = TestAddon { reported, ..TestAddon::running() }.reconcile(1);
        prop_assert_eq!(&summary, &TestAddon { reported: reversed, ..TestAddon::running() }.reconcile(1));
        for Condition { reason, message, .. } in &summary.unions {
            prop_assert!(reason.starts_with(|c: char| c.is_ascii_alphabetic()) && !reason.ends_with(':'));
            prop_assert!(reason.chars().all(|c| c.is_ascii_alphanumeric() || "_:".contains(c)));
            prop_assert!(reason.len() <= 1024 && message.len() <= 4096);
            prop_assert!(!message.contains(|c: char| c.is_control() && c != '\n'));
        }
        prop_assert!(summary.components.iter().all(|it| it.component.len() <= 63 && it.message.len() <= 1024));
    }

    #[test]
    fn nothing_changes_before_the_requeue_time(reported in prop::collection::vec(any_condition(), 0..6), installed: bool) {
        let mut addon = TestAddon { reported, ..if installed { TestAddon::running() } else { TestAddon::default() } };
        let mut now = at(1);
        loop {
            let summary = addon.reconcile_at(now);
            let just_before = summary.requeue_at.unwrap_or(at(100_000)) - SignedDuration::from_millis(1);
            prop_assert!(just_before >= now);
            prop_assert_eq!(&addon.reconcile_at(just_before), &summary);
            let Some(requeue_at) = summary.requeue_at else { break };
            now = requeue_at;
        }
    }
}
