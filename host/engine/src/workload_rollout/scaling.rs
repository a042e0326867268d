//! The next write towards one batch's goal.
//!
//! Every write follows from the live sizes alone, so a restart, a revert or scaling by someone else needs no
//! special case. A workload that is already past its goal is left as it is.

use davit_api::{RolloutGoal, RolloutStrategy};

use super::workload::{Workload, delete};
use crate::ports::Write;

/// Why a batch is not done.
pub(super) enum BatchPending {
    Write(Box<Write>),
    /// More workloads have to be resized once this wait is over.
    Rolling(String),
    /// Every workload has its size, and the batch waits for pods.
    Verifying(String),
}

type BatchProgress = Result<(), BatchPending>;

/// The size that the target of a pair starts at. Only a batch adds pods to it.
///
/// It is scaled down only as far as ready old pods replace its own. In a revert, the old pods may all be
/// broken.
pub(super) fn starting_size(total: u32, current: u32, old: &[Workload<'_>]) -> u32 {
    current.min(total.saturating_sub(sum(old, |it| it.ready)))
}

/// Grows `target` to the goal, and shrinks the `old` Deployments to the rest of `total`.
pub(super) fn pair(
    strategy: RolloutStrategy,
    total: u32,
    goal: RolloutGoal,
    target: &Workload<'_>,
    old: &[Workload<'_>],
) -> BatchProgress {
    let (old_size, old_goal) = (sum(old, |it| it.replicas), total.saturating_sub(goal.replicas));
    let size = goal.replicas;
    let grow = || {
        if target.replicas >= size {
            return Ok(());
        }
        // Surplus pods that are about to be deleted would otherwise be counted as new, ready ones.
        drained(target).map_err(BatchPending::Rolling)?;
        Err(BatchPending::Write(target.resize(size, 0).into()))
    };
    let old_are_drained = || old.iter().try_for_each(drained);
    let wait = if target.replicas < size || old_size > old_goal {
        BatchPending::Rolling
    } else {
        BatchPending::Verifying
    };
    match strategy {
        RolloutStrategy::IncreaseFirst => {
            if target.replicas < size {
                // First remove the pods that an abandoned batch added, or each failed revision would add to
                // the surge.
                shrink(old, old_size.saturating_sub(total))?;
                old_are_drained().map_err(wait)?;
            }
            grow()?;
            ready(target, goal).map_err(wait)?;
            shrink(old, old_size.saturating_sub(old_goal))?;
            old_are_drained().map_err(wait)
        }
        RolloutStrategy::DecreaseFirst => {
            shrink(old, old_size.saturating_sub(old_goal))?;
            old_are_drained().map_err(wait)?;
            grow()?;
            ready(target, goal).map_err(wait)
        }
    }
}

/// Takes `surplus` pods from the old Deployments: first those that are not ready, then from the smallest.
fn shrink(old: &[Workload<'_>], surplus: u32) -> BatchProgress {
    let Some(smallest) = old.iter().filter(|it| surplus > 0 && it.replicas > 0).min_by_key(|it| it.replicas)
    else {
        return Ok(());
    };
    old.iter().try_for_each(observed).map_err(BatchPending::Rolling)?;
    let unready = old.iter().find(|it| it.ready < it.replicas && sum(old, |all| all.replicas) > it.replicas);
    let (shrunk, most) = unready.map_or((smallest, smallest.replicas), |it| (it, it.replicas - it.ready));
    Err(BatchPending::Write(shrunk.resize(shrunk.replicas - most.min(surplus), 0).into()))
}

/// Lowers the partition of a StatefulSet or CloneSet, so that the goal's number of pods is updated.
///
/// Like a pair, it grows beyond its `original` size only by pods of the new revision. Those of the old one may
/// be unable to start, which would hold up the update that fixes them.
pub(super) fn in_place(original: u32, total: u32, goal: RolloutGoal, target: &Workload<'_>) -> BatchProgress {
    let size = original.max(target.replicas).min(total).max(goal.replicas);
    let partition = size - goal.replicas;
    sized(target, size, partition)?;
    if let Some(pod) = target.stuck.first() {
        return Err(BatchPending::Write(delete(pod).into()));
    }
    ready(target, goal).map_err(|cause| {
        BatchPending::Verifying(match target.blocker {
            Some(pod) => format!(
                "{cause}; it waits for {} of the old revision, so if that cannot become ready, roll out in one batch",
                pod.reference()
            ),
            None => cause,
        })
    })?;
    if partition == 0 && target.outdated > 0 {
        let (name, outdated) = (target.object.reference(), target.outdated);
        return Err(BatchPending::Verifying(format!("{name} still has {outdated} pods of an old revision")));
    }
    Ok(())
}

/// Scales up to the goal, and waits until enough pods are ready.
pub(super) fn scale_up(goal: RolloutGoal, target: &Workload<'_>) -> BatchProgress {
    sized(target, goal.replicas, 0)?;
    ready(target, goal).map_err(BatchPending::Verifying)
}

/// Scales down to the goal. It waits for no pod to be ready, so that a broken workload can be stopped.
pub(super) fn scale_down(goal: RolloutGoal, target: &Workload<'_>) -> BatchProgress {
    sized(target, goal.replicas, 0)?;
    drained(target).map_err(BatchPending::Verifying)
}

fn sized(workload: &Workload<'_>, replicas: u32, partition: u32) -> BatchProgress {
    let is_sized = (workload.replicas, workload.partition) == (replicas, partition);
    if is_sized { Ok(()) } else { Err(BatchPending::Write(workload.resize(replicas, partition).into())) }
}

pub(super) fn observed(workload: &Workload<'_>) -> Result<(), String> {
    let unobserved =
        || format!("the controller of {} has not seen its spec yet", workload.object.reference());
    workload.is_observed.then_some(()).ok_or_else(unobserved)
}

pub(super) fn drained(workload: &Workload<'_>) -> Result<(), String> {
    observed(workload)?;
    let Workload { object, pods, replicas, .. } = workload;
    let surplus = || format!("{} has {pods} pods, and should have {replicas}", object.reference());
    workload.is_drained().then_some(()).ok_or_else(surplus)
}

pub(super) fn ready(workload: &Workload<'_>, goal: RolloutGoal) -> Result<(), String> {
    observed(workload)?;
    let (Workload { object, ready, .. }, needed) =
        (workload, goal.replicas.saturating_sub(goal.max_unavailable));
    let short = || format!("{ready} of {needed} pods of {} are updated and ready", object.reference());
    (*ready >= needed).then_some(()).ok_or_else(short)
}

pub(super) fn sum(workloads: &[Workload<'_>], count: fn(&Workload<'_>) -> u32) -> u32 {
    workloads.iter().map(count).fold(0, u32::saturating_add)
}
