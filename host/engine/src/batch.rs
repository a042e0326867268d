//! The arithmetic of moving pods or clusters in batches, and the gate between two batches.
//!
//! A batch's *size* is how many it moves. Its *goal* is how many have moved in all once it is done. Every
//! list of goals made here never decreases, and ends at the total.

pub mod webhooks;
pub(crate) mod windows;

use std::fmt;

use davit_api::Amount;

pub use self::windows::{Closed, closed};

/// Goals for a `total` of any size: the last of `sizes` repeats, each batch moves at least one, and
/// those that are not needed are left out. With no sizes, one batch moves all.
pub(crate) fn clamped_goals(sizes: &[Amount], total: u32) -> Vec<u32> {
    let (mut goals, mut moved) = (Vec::new(), 0);
    while moved < total {
        moved += clamped_size(sizes, goals.len(), total).min(total - moved);
        goals.push(moved);
    }
    goals
}

/// The most that the batch of this index moves, out of `total`. The last of `sizes` repeats, and none is 0.
pub fn clamped_size(sizes: &[Amount], index: usize, total: u32) -> u32 {
    sizes.get(index).or(sizes.last()).map_or(total, |size| size.of(total)).max(1)
}

/// `total` in `batches` sizes that differ by one at most, the larger ones last.
pub(crate) fn even_sizes(total: u32, batches: u32) -> Vec<u32> {
    (0..batches).map(|index| total / batches + u32::from(index >= batches - total % batches)).collect()
}

/// The batch of this index as messages name it. People count from 1, while the API counts from 0.
pub(crate) fn batch_name(index: u32) -> String {
    format!("batch {}", u64::from(index) + 1)
}

/// The fields with which a user stops a rollout between batches.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct BatchGate {
    /// Stops every batch.
    pub(crate) paused: bool,
    /// The index of the last batch that may run.
    pub(crate) partition: Option<u32>,
}

/// Why a [`BatchGate`] stops a batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum PauseCause {
    /// By `paused`.
    Paused,
    /// By a `batchPartition` of `last`. `needed` is the lowest value that lets the batch run.
    Partition { last: u32, needed: u32 },
}

impl BatchGate {
    /// What stops the batch of this index, counted from 0.
    pub(crate) fn pause_cause(self, batch: u32) -> Option<PauseCause> {
        if self.paused {
            return Some(PauseCause::Paused);
        }
        self.partition.filter(|last| batch > *last).map(|last| PauseCause::Partition { last, needed: batch })
    }
}

impl fmt::Display for PauseCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Paused => f.write_str("it is paused; set paused to false to go on"),
            Self::Partition { last, needed } => write!(
                f,
                "batchPartition is {last} and counts from 0; set it to {needed} to run this batch, or remove it"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use davit_api::Amount::{Count, Percent};
    use proptest::prelude::*;

    use super::*;

    fn amount() -> impl Strategy<Value = Amount> {
        prop_oneof![(0..12u32).prop_map(Count), (0..120u16).prop_map(Percent), Just(Count(u32::MAX))]
    }

    #[test]
    fn clamped_batches_fit_a_fleet_of_any_size() {
        let goals = |total| clamped_goals(&[Count(1), Percent(25)], total);
        assert_eq!(goals(200), [1, 51, 101, 151, 200]);
        assert_eq!(goals(3), [1, 2, 3]);
        assert_eq!(goals(0), [0; 0]);
        assert_eq!(clamped_goals(&[], 7), [7]);
    }

    #[test]
    fn an_even_split_puts_the_larger_batches_last() {
        assert_eq!(even_sizes(5, 5), [1, 1, 1, 1, 1]);
        assert_eq!(even_sizes(8, 5), [1, 1, 2, 2, 2]);
        assert_eq!(even_sizes(4, 5), [0, 1, 1, 1, 1]);
        assert_eq!(even_sizes(9, 4), [2, 2, 2, 3]);
        assert_eq!(even_sizes(9, 0), [0; 0]);
    }

    #[test]
    fn a_partition_lets_its_own_batch_run_and_a_pause_lets_none() {
        let gate = BatchGate { paused: false, partition: Some(1) };
        assert_eq!(
            [0, 1, 2].map(|batch| gate.pause_cause(batch)),
            [None, None, Some(PauseCause::Partition { last: 1, needed: 2 })]
        );
        assert_eq!(BatchGate { paused: true, ..gate }.pause_cause(0), Some(PauseCause::Paused));
    }

    #[test]
    fn a_message_counts_batches_from_one_and_gives_the_partition_to_type() {
        let cause = BatchGate { paused: false, partition: Some(0) }.pause_cause(2).unwrap();
        assert_eq!(
            format!("{}: {cause}", batch_name(2)),
            "batch 3: batchPartition is 0 and counts from 0; set it to 2 to run this batch, or remove it"
        );
    }

    proptest! {
        #[test]
        fn goals_never_fall_and_end_at_the_total(
            sizes in prop::collection::vec(amount(), 0..5),
            total in 0..60u32,
        ) {
            let clamped = clamped_goals(&sizes, total);
            prop_assert!(clamped.is_sorted_by(|a, b| a < b));
            prop_assert_eq!(clamped.last().copied().unwrap_or(0), total);
        }
    }
}
