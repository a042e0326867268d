//! What holds however the controllers, the user and the host's deaths interleave.

use davit_api::{Amount, RollingState, WorkloadKind};
use proptest::prelude::*;
use serde_json::json;

use super::controllers::BROKEN;
use super::model::RolloutModel;

#[derive(Debug, Clone)]
struct Setup {
    kind: WorkloadKind,
    decreases_first: bool,
    total: u32,
    /// The sizes of all batches but the last.
    sizes: Vec<Amount>,
    max_unavailable: u32,
}

#[derive(Debug, Clone)]
enum RolloutEvent {
    Controllers(usize),
    /// A reconcile, in which the host dies after this many writes.
    Reconcile(usize),
    Target(&'static str),
    /// Long enough for a wait to fail.
    Hour,
}

impl Setup {
    /// The size of each batch. None if nothing is left for the last.
    fn batch_sizes(&self) -> Option<Vec<u32>> {
        let mut sizes: Vec<_> = self.sizes.iter().map(|size| size.of(self.total)).collect();
        sizes.push(self.total.checked_sub(sizes.iter().sum()).filter(|rest| *rest > 0)?);
        Some(sizes)
    }

    fn start(&self) -> RolloutModel {
        let model = RolloutModel::running(self.kind, self.total);
        let sizes = self.sizes.iter().map(Some).chain([None]);
        let batches: Vec<_> =
            sizes.map(|size| json!({"replicas": size, "maxUnavailable": self.max_unavailable})).collect();
        let strategy = if self.decreases_first { "DecreaseFirst" } else { "IncreaseFirst" };
        model.change(json!({"rolloutPlan": {"rolloutStrategy": strategy, "rolloutBatches": batches}}));
        model
    }

    /// The fewest pods that may be ready, and the most that may exist.
    fn pod_bounds(&self) -> (u32, u32) {
        let largest_batch = self.batch_sizes().unwrap().into_iter().max().unwrap();
        match (self.kind, self.decreases_first) {
            (WorkloadKind::Deployment, false) => {
                (self.total.saturating_sub(self.max_unavailable), self.total + largest_batch)
            }
            (WorkloadKind::Deployment, true) => {
                (self.total.saturating_sub(self.max_unavailable + largest_batch), self.total)
            }
            _ => (self.total - 1, self.total),
        }
    }
}

fn setup() -> impl Strategy<Value = Setup> {
    use WorkloadKind::{CloneSet, Deployment, StatefulSet};
    let size = prop_oneof![(0..4u32).prop_map(Amount::Count), (1..50u16).prop_map(Amount::Percent)];
    let kind = prop::sample::select(vec![Deployment, Deployment, Deployment, StatefulSet, CloneSet]);
    let max_unavailable = prop::sample::select(vec![0, 0, 1, 2]);
    (kind, any::<bool>(), 1..9u32, prop::collection::vec(size, 0..4), max_unavailable)
        .prop_map(|(kind, decreases_first, total, sizes, max_unavailable)| Setup {
            kind,
            decreases_first,
            total,
            sizes,
            max_unavailable,
        })
        .prop_filter("the batches fit", |setup| setup.batch_sizes().is_some())
}

fn revision() -> impl Strategy<Value = &'static str> {
    prop::sample::select(vec!["v1", "v2", "v3", BROKEN])
}

fn events() -> impl Strategy<Value = Vec<RolloutEvent>> {
    let event = prop_oneof![
        40 => (0..6usize).prop_map(RolloutEvent::Controllers),
        20 => (1..10usize).prop_map(RolloutEvent::Reconcile),
        3 => revision().prop_map(RolloutEvent::Target),
        1 => Just(RolloutEvent::Hour),
    ];
    prop::collection::vec(event, 0..200)
}

fn apply(model: &RolloutModel, event: &RolloutEvent) {
    match *event {
        RolloutEvent::Controllers(choice) => drop(model.state().tick(choice)),
        RolloutEvent::Reconcile(writes) => {
            model.state().writes_to_live = Some(writes);
            let outcome = model.reconcile();
            let has_died = model.state().writes_to_live.take() == Some(0);
            assert!(outcome.is_ok() || has_died, "{outcome:?}");
        }
        RolloutEvent::Target(revision) => model.change(json!({"targetRevisionName": revision})),
        RolloutEvent::Hour => model.pass_time(3600),
    }
}

proptest! {
    // Each run draws other cases. Set PROPTEST_CASES for more.
    #![proptest_config(ProptestConfig { cases: 48, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn capacity_stays_within_what_the_strategy_promises(
        setup in setup(),
        first in revision(),
        events in events(),
    ) {
        let (model, (fewest_ready, most)) = (setup.start(), setup.pod_bounds());
        for event in [RolloutEvent::Target(first)].iter().chain(&events) {
            apply(&model, event);
            let state = model.state();
            let (ready, all) = (state.pods().filter(|pod| pod.is_ready).count(), state.pods().count());
            prop_assert!(ready >= fewest_ready as usize, "{ready} are ready: {:?}", state.trace);
            prop_assert!(all <= most as usize, "there are {all}: {:?}", state.trace);
        }
    }

    #[test]
    fn every_rollout_ends_and_a_good_revision_ends_alone(
        setup in setup(),
        events in events(),
        last in revision(),
    ) {
        let model = setup.start();
        events.iter().for_each(|event| apply(&model, event));
        model.change(json!({"targetRevisionName": last}));
        model.settle();
        model.wait(3600);
        if last == BROKEN {
            let state = model.status().rolling_state;
            prop_assert!(state == RollingState::RolloutFailed || setup.max_unavailable >= setup.total, "{}", model.summary());
            prop_assert!(matches!(state, RollingState::RolloutFailed | RollingState::RolloutSucceed));
        } else {
            // An hour may have passed while its pods were starting.
            model.edit(json!({"metadata": {"annotations": {"davit.dev/retry": "1"}}}));
            model.settle();
            model.assert_runs(setup.total as usize, last);
        }
        model.state().writes.clear();
        prop_assert_eq!(model.reconcile(), Ok(None));
        prop_assert_eq!(&model.state().writes, &[]);
    }
}
