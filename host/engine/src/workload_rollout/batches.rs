//! Turns the batches of a plan into numbers of pods.

use davit_api::{Amount, Problem, Reason, RolloutGoal, RolloutPlan};

use crate::batch::even_sizes;

/// The size of each batch, when `distance` pods are to move.
fn sizes(plan: &RolloutPlan, distance: u32) -> Vec<Option<Amount>> {
    match (plan.rollout_batches.as_slice(), plan.num_batches) {
        ([], Some(number)) => {
            even_sizes(distance, number).into_iter().map(|size| Some(Amount::Count(size))).collect()
        }
        (listed, _) => listed.iter().map(|batch| batch.replicas).collect(),
    }
}

pub(super) fn are_given(plan: &RolloutPlan) -> bool {
    !plan.rollout_batches.is_empty() || plan.num_batches.is_some()
}

/// Whether a change of size alone moves in the plan's batches. Most are written for upgrades, so it does only
/// if `targetSize` is set, and not if they ask for pods to move when none does.
pub(super) fn apply_to_scaling(plan: &RolloutPlan, from: u32, to: u32) -> bool {
    plan.target_size.is_some() && (from != to || sizes(plan, 0).iter().flatten().all(|size| size.of(0) == 0))
}

/// Refuses batches whose last size is a count, unless they add up to the way `from` one size `to` another.
pub(super) fn check_sum(plan: &RolloutPlan, from: u32, to: u32) -> Result<(), Problem> {
    let distance = from.abs_diff(to);
    let sizes = sizes(plan, distance);
    let sum: u64 = sizes.iter().flatten().map(|size| u64::from(size.of(distance))).sum();
    if distance == 0 || sum == u64::from(distance) || !matches!(sizes.last(), Some(Some(Amount::Count(_)))) {
        return Ok(());
    }
    let purpose = if from == 0 { String::new() } else { format!(", to scale from {from} to {to}") };
    Err(Reason::InvalidPlan.because(format!(
        "rolloutPlan.rolloutBatches{purpose}: the batches move {sum} of {distance}; leave out the size of the \
         last, so that it takes the rest"
    )))
}

/// One goal for each batch, for a target revision that goes `from` one number of pods `to` another.
///
/// The last batch takes the rest. One for which no pod is left moves none, and keeps its index and webhooks.
pub(super) fn goals(plan: &RolloutPlan, from: u32, to: u32) -> Vec<RolloutGoal> {
    let distance = from.abs_diff(to);
    let (sizes, mut moved) = (sizes(plan, distance), 0);
    let goal = |(index, size): (usize, &Option<Amount>)| {
        moved = match size {
            Some(size) if index + 1 < sizes.len() => size.of(distance).saturating_add(moved).min(distance),
            _ => distance,
        };
        let unavailable = plan.rollout_batches.get(index).and_then(|batch| batch.max_unavailable);
        RolloutGoal {
            replicas: if to < from { from - moved } else { from + moved },
            max_unavailable: unavailable.map_or(0, |unavailable| unavailable.of(distance).min(to)),
        }
    };
    sizes.iter().enumerate().map(goal).collect()
}

#[cfg(test)]
mod tests {
    use davit_api::RolloutBatch;
    use proptest::prelude::*;

    use super::*;

    fn amount() -> impl Strategy<Value = Amount> {
        prop_oneof![
            (0..12u32).prop_map(Amount::Count),
            (0..120u16).prop_map(Amount::Percent),
            Just(Amount::Count(u32::MAX))
        ]
    }

    proptest! {
        #[test]
        fn any_batches_lead_from_one_size_to_the_other_without_turning_back(
            sizes in prop::collection::vec(amount(), 1..5),
            from in 0..60u32,
            to in 0..60u32,
        ) {
            let batch = |size: &Amount| RolloutBatch { replicas: Some(*size), ..RolloutBatch::default() };
            let plan = RolloutPlan { rollout_batches: sizes.iter().map(batch).collect(), ..RolloutPlan::default() };
            let goals: Vec<_> = goals(&plan, from, to).iter().map(|goal| goal.replicas).collect();
            prop_assert!(goals.is_sorted_by_key(|goal| goal.abs_diff(from)));
            prop_assert_eq!((goals.len(), goals.last()), (sizes.len(), Some(&to)));
        }
    }
}
