//! What holds for any plan and any fleet, whatever the order of crashes, outages and Addons' progress.

use std::collections::BTreeSet;

use davit_api::Amount;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::model::{SetModel, addon, set};

const NAMES: &str = "abcdefgh";

#[derive(Debug, Clone)]
enum SetEvent {
    /// A reconcile, by a host that dies after this many writes if a number is given.
    Reconcile(Option<usize>),
    ReconcileAddon(usize),
    ReconcileAddons,
    Reachable(usize, bool),
    Wait,
    StatusLost,
}

#[derive(Clone, Copy, PartialEq)]
enum Faults {
    CrashesOnly,
    /// Also unreachable clusters and a lost status.
    All,
}

fn events(faults: Faults) -> impl Strategy<Value = Vec<SetEvent>> {
    let one = prop_oneof![
        6 => prop::option::weighted(0.3, 0..4usize).prop_map(SetEvent::Reconcile),
        5 => (0..NAMES.len()).prop_map(SetEvent::ReconcileAddon),
        2 => Just(SetEvent::ReconcileAddons),
        1 => Just(SetEvent::Wait),
        2 => (0..NAMES.len(), any::<bool>()).prop_map(|(index, is_up)| SetEvent::Reachable(index, is_up)),
        1 => Just(SetEvent::StatusLost),
    ];
    let is_other_fault = |it: &SetEvent| matches!(it, SetEvent::Reachable(..) | SetEvent::StatusLost);
    prop::collection::vec(one, 0..70).prop_map(move |all| {
        all.into_iter().filter(|it| faults == Faults::All || !is_other_fault(it)).collect()
    })
}

fn sizes() -> impl Strategy<Value = Vec<Amount>> {
    let amount = prop_oneof![(0..4u32).prop_map(Amount::Count), (0..120u16).prop_map(Amount::Percent)];
    prop::collection::vec(amount, 1..4)
}

fn plan(sizes: &[Amount]) -> Value {
    json!({"batches": sizes.iter().map(|size| json!({"clusters": size})).collect::<Vec<_>>(), "soak": "10s"})
}

/// The most that each batch may hold, worked out apart from the code under test.
fn limits(sizes: &[Amount], fleet: usize) -> impl Iterator<Item = usize> {
    let limit = move |size: &Amount| match *size {
        Amount::Count(count) => count as usize,
        Amount::Percent(percent) => (usize::from(percent) * fleet).div_ceil(100),
    };
    sizes.iter().chain(sizes.last().into_iter().cycle()).map(limit).map(|limit| limit.max(1))
}

/// The most clusters that may have been updated while only `done` are healthy.
fn most_started(sizes: &[Amount], fleet: usize, done: usize) -> usize {
    let mut goals = limits(sizes, fleet).scan(0, |goal, limit| {
        *goal += limit;
        Some(*goal)
    });
    goals.find(|goal| *goal > done).unwrap()
}

impl SetModel {
    fn apply(&mut self, event: &SetEvent) {
        let name = |index: usize| self.names.iter().copied().nth(index);
        match *event {
            SetEvent::Reconcile(writes) => self.reconcile(writes),
            SetEvent::ReconcileAddon(index) => _ = name(index).map(|name| self.reconcile_addon(name)),
            SetEvent::ReconcileAddons => _ = self.reconcile_addons(),
            SetEvent::Reachable(index, is_up) => {
                name(index).into_iter().for_each(|name| self.set_reachable(name, is_up))
            }
            SetEvent::Wait => self.wait(10),
            SetEvent::StatusLost => self.lose_status(&set()),
        }
    }

    /// The clusters whose Addon is at v2, and reports this condition for its current generation.
    fn showing(&self, condition: &str) -> Vec<char> {
        let shows = |name: &char| {
            let addon = self.get(&addon(*name)).unwrap();
            addon.at("/status/observedGeneration") == addon.at("/metadata/generation")
                && addon.text("/status/conditions/0/type") == condition
        };
        self.at("v2").chars().filter(shows).collect()
    }
}

proptest! {
    // Each run draws other cases. Set PROPTEST_CASES for more.
    #![proptest_config(ProptestConfig { cases: 32, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn no_batch_starts_before_the_one_before_it_is_healthy(
        fleet in 0..=NAMES.len(),
        sizes in sizes(),
        events in events(Faults::CrashesOnly),
    ) {
        let mut model = SetModel::settled(&NAMES[..fleet], plan(&sizes));
        model.set_version("v2");
        for event in &events {
            model.apply(event);
            prop_assert!(model.at("v2").len() <= most_started(&sizes, fleet, model.showing("Ready").len()));
        }
        prop_assert_eq!((model.finish(), model.at("v2")), (String::new(), NAMES[..fleet].to_owned()));
    }

    #[test]
    fn every_rollout_ends_and_never_has_more_than_a_batch_unverified(
        fleet in 0..=NAMES.len(),
        sizes in sizes(),
        failing in "[a-h]{0,3}",
        tolerated in prop_oneof![3 => Just(0usize), 1 => 1..3usize],
        rolls_back: bool,
        events in events(Faults::All),
    ) {
        let mut model = SetModel::settled(&NAMES[..fleet], plan(&sizes));
        let on_failure = if rolls_back { "Rollback" } else { "Halt" };
        model.change(json!({"rollout": {"maxFailures": tolerated, "onFailure": on_failure}}));
        model.failing = failing;
        model.set_version("v2");
        let mut proven = BTreeSet::new();
        for event in &events {
            model.apply(event);
            proven.extend(model.showing("Ready"));
            let limit = limits(&sizes, fleet).take(if proven.is_empty() { 1 } else { sizes.len() }).max().unwrap();
            let unverified = model.at("v2").chars().filter(|name| !proven.contains(name)).count();
            // Once it is completed, clusters that were skipped catch up in a rollout of their own.
            if model.status().version == "v1" {
                prop_assert!(unverified <= limit + tolerated, "{unverified} in {:#?}", model.status());
            }
        }

        let reason = model.finish();
        prop_assert!(["", "ClustersFailed", "RolledBack", "ClustersSkipped", "ClustersLost"].contains(&&*reason), "{reason}");
        NAMES[..fleet].chars().for_each(|name| model.set_reachable(name, true));
        let (reason, must_fail) = (model.finish(), NAMES[..fleet].contains(|name| model.failing.contains(name)));
        match reason.as_str() {
            "" => prop_assert!(!must_fail && model.at("v2").len() == fleet),
            "RolledBack" => prop_assert!(must_fail && rolls_back && model.at("v1").len() == fleet),
            _ => prop_assert!(must_fail && reason == "ClustersFailed", "{reason}"),
        }
    }

    #[test]
    fn every_uninstall_ends_and_keeps_to_its_batches(
        fleet in 0..=NAMES.len(),
        sizes in sizes(),
        events in events(Faults::CrashesOnly),
    ) {
        let mut model = SetModel::settled(&NAMES[..fleet], plan(&sizes));
        model.change(json!({"removalPolicy": "Uninstall"}));
        model.delete(&set());
        for event in &events {
            model.apply(event);
            let started = fleet - model.having("deletionPolicy", "Orphan").len();
            prop_assert!(started <= most_started(&sizes, fleet, fleet - model.installed.len()));
        }
        model.finish();
        prop_assert_eq!((model.installed.len(), model.get(&set())), (0, None));
    }
}
