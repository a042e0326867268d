//! The next move towards one batch's goal.
//!
//! Every move follows from the live sizes alone, so a restart, a revert or somebody else's scaling needs
//! no case of its own. A side that is already past its goal is left as it is.

use davit_api::{RolloutGoal, RolloutStrategy};

use super::workload::{Workload, delete};
use crate::ports::Write;

/// Why a batch is not done.
pub(super) enum Pending {
    Write(Box<Write>),
    /// More sizes are to be written once this wait is over.
    Rolling(String),
    /// All sizes are written.
    Verifying(String),
}

type Progress = Result<(), Pending>;

/// The size that the target of a pair starts at: whatever the old Deployments leave of `total`.
///
/// It gives up pods only for old ones that are ready. In a revert, those may all be broken.
pub(super) fn starting_size(total: u32, current: u32, old: &[Workload<'_>]) -> u32 {
    let lacking = |count: fn(&Workload<'_>) -> u32| total.saturating_sub(sum(old, count));
    lacking(|it| it.replicas).max(current.min(lacking(|it| it.ready)))
}

/// Grows `target` to the goal, and shrinks the `old` Deployments to the rest of `total`.
pub(super) fn pair(
    strategy: RolloutStrategy,
    total: u32,
    goal: RolloutGoal,
    target: &Workload<'_>,
    old: &[Workload<'_>],
) -> Progress {
    let (old_size, old_goal) = (sum(old, |it| it.replicas), total.saturating_sub(goal.replicas));
    let size = goal.replicas.max(total.saturating_sub(old_size));
    let grow = || {
        if target.replicas >= size {
            return Ok(());
        }
        // Pods that are on their way out would be counted as the new ones, ready.
        drained(target).map_err(Pending::Rolling)?;
        Err(Pending::Write(target.resize(size, 0).into()))
    };
    let old_are_drained = || old.iter().try_for_each(drained);
    let wait =
        if target.replicas < size || old_size > old_goal { Pending::Rolling } else { Pending::Verifying };
    match strategy {
        RolloutStrategy::IncreaseFirst => {
            if target.replicas < size {
                // What an abandoned batch added goes first, or each failed revision would add to the surge.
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
fn shrink(old: &[Workload<'_>], surplus: u32) -> Progress {
    let Some(smallest) = old.iter().filter(|it| surplus > 0 && it.replicas > 0).min_by_key(|it| it.replicas)
    else {
        return Ok(());
    };
    old.iter().try_for_each(observed).map_err(Pending::Rolling)?;
    let ailing = old.iter().find(|it| it.ready < it.replicas && sum(old, |all| all.replicas) > it.replicas);
    let (shrunk, most) = ailing.map_or((smallest, smallest.replicas), |it| (it, it.replicas - it.ready));
    Err(Pending::Write(shrunk.resize(shrunk.replicas - most.min(surplus), 0).into()))
}

/// Lowers the partition of a StatefulSet or CloneSet until the goal is beyond it.
pub(super) fn in_place(total: u32, goal: RolloutGoal, target: &Workload<'_>) -> Progress {
    let partition = total.saturating_sub(goal.replicas);
    sized(target, total, partition)?;
    if let Some(pod) = target.stuck.first() {
        return Err(Pending::Write(delete(pod).into()));
    }
    ready(target, goal).map_err(Pending::Verifying)?;
    if partition == 0 && target.outdated > 0 {
        let (name, outdated) = (target.object.reference(), target.outdated);
        return Err(Pending::Verifying(format!("{name} still has {outdated} pods of an old revision")));
    }
    Ok(())
}

/// Scales to the goal. Shrinking waits for no pod to be ready, so that a broken workload can be stopped.
pub(super) fn scale(is_shrinking: bool, goal: RolloutGoal, target: &Workload<'_>) -> Progress {
    sized(target, goal.replicas, 0)?;
    if is_shrinking { drained(target) } else { ready(target, goal) }.map_err(Pending::Verifying)
}

fn sized(workload: &Workload<'_>, replicas: u32, partition: u32) -> Progress {
    let is_sized = (workload.replicas, workload.partition) == (replicas, partition);
    if is_sized { Ok(()) } else { Err(Pending::Write(workload.resize(replicas, partition).into())) }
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
