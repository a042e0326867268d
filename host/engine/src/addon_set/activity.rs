//! Whether a set has halted, waits on purpose or makes progress, for the host's metrics.
//!
//! The conditions cannot tell: they have one reason, while a rollout, an uninstall and clusters' own inputs
//! go on side by side.

use davit_api::{Problem, Reason};

use super::member::{MemberState, count};
use super::plan::SetPlan;
use super::status::{RECONCILING_REASONS, all_members, concurrent_problems};

/// The reasons of waits that a user has asked for, or that have an alert of their own.
const INTENDED_WAITS: [Reason; 6] = [
    Reason::Soaking,
    Reason::WebhookFailed,
    Reason::Paused,
    Reason::Held,
    Reason::WindowClosed,
    Reason::ClustersSkipped,
];

/// What the last plan found a set to be doing.
#[derive(Debug, Clone, Default)]
pub struct SetActivity {
    /// Why its rollout, its uninstall or its clusters' own inputs have stopped, if any has.
    pub halt: Option<Reason>,
    /// What it waits for, if all its waits are intended.
    pub intended_wait: Option<Reason>,
    /// How many plans have found progress, since the cache was created.
    pub progress: u64,
    revision: String,
    /// How many clusters have yet to be given a change.
    queued: u32,
    /// The fewest clusters that have been unfinished since a change was last given out.
    fewest_unfinished: u32,
}

impl SetActivity {
    /// `reported` is the problem in the set's status. `previous` is the activity of the plan before.
    pub(super) fn of(plan: &SetPlan, reported: Option<&Problem>, previous: Option<&Self>) -> Self {
        let reasons: Vec<_> = concurrent_problems(plan).iter().map(|problem| problem.reason).collect();
        let is_halt = |it: &Reason| *it == Reason::ClustersLost || !RECONCILING_REASONS.contains(it);
        let pending = all_members(plan).filter(|member| member.state == MemberState::Pending);
        let mut activity = Self {
            halt: reasons.iter().copied().find(is_halt),
            intended_wait: reported.and_then(|problem| intended_wait(plan, problem.reason, &reasons)),
            progress: 0,
            revision: plan.history.target.clone(),
            queued: count(pending).saturating_add(plan.outdated_inputs),
            fewest_unfinished: count(all_members(plan).filter(|member| member.state != MemberState::Done)),
        };
        if let Some(previous) = previous {
            activity.count_progress(previous);
        }
        activity
    }

    /// Only a new low of unfinished clusters counts, so one that drops out and returns is no progress.
    fn count_progress(&mut self, previous: &Self) {
        let has_moved_on = self.revision != previous.revision || self.queued < previous.queued;
        let is_progress = has_moved_on || self.fewest_unfinished < previous.fewest_unfinished;
        self.progress = previous.progress.saturating_add(is_progress.into());
        if !is_progress && previous.fewest_unfinished > 0 {
            self.fewest_unfinished = previous.fewest_unfinished;
        }
    }
}

fn intended_wait(plan: &SetPlan, reported: Reason, concurrent: &[Reason]) -> Option<Reason> {
    if reported == Reason::Held {
        return Some(reported);
    }
    let waits = [&reported].into_iter().chain(concurrent).map(|reason| match reason {
        Reason::Progressing => intended_wait_of_addons(plan),
        reason => INTENDED_WAITS.contains(reason).then_some(*reason),
    });
    let waits: Vec<_> = waits.collect::<Option<_>>()?;
    // The wait for a webhook has a time limit, so no other may hide it.
    waits.into_iter().min_by_key(|reason| *reason != Reason::WebhookFailed)
}

/// The reason of the first Addon that the set waits for, if each of them waits on purpose.
fn intended_wait_of_addons(plan: &SetPlan) -> Option<Reason> {
    let awaited =
        all_members(plan).filter(|it| it.state == MemberState::Progressing && it.skip_reason.is_none());
    let is_intended =
        |reason: &Reason| matches!(reason, Reason::Paused | Reason::Held | Reason::WindowClosed);
    let reasons: Vec<_> = awaited.map(|member| member.reason.filter(is_intended)).collect::<Option<_>>()?;
    reasons.first().copied()
}

#[cfg(test)]
mod tests {
    use davit_api::Reason::*;
    use davit_api::SkipReason;

    use super::*;
    use crate::addon_set::member::{Delay, RolloutMember};
    use crate::addon_set::status;

    fn activity(plan: &SetPlan, previous: Option<&SetActivity>) -> SetActivity {
        SetActivity::of(plan, status::problem(plan).as_ref(), previous)
    }

    fn plan_of(members: impl IntoIterator<Item = RolloutMember>) -> SetPlan {
        let mut plan = SetPlan::default();
        plan.rollout.members = members.into_iter().collect();
        plan
    }

    #[test]
    fn no_wait_hides_a_halt_and_a_stalled_addon_alone_is_none() {
        // The problems are those of the rollout, the uninstall and the clusters' own inputs.
        for (problems, halt, wait) in [
            ([None, None, None], None, None),
            ([Some(ClustersLost), None, None], Some(ClustersLost), None),
            ([None, None, Some(ClustersFailed)], Some(ClustersFailed), None),
            ([Some(Paused), Some(ClustersFailed), None], Some(ClustersFailed), None),
            ([Some(Soaking), None, Some(ClustersLost)], Some(ClustersLost), None),
            ([Some(Soaking), None, None], None, Some(Soaking)),
            ([Some(Paused), Some(Progressing), None], None, None),
            ([Some(Paused), Some(WebhookFailed), None], None, Some(WebhookFailed)),
        ] {
            let mut plan = plan_of([RolloutMember::new("a", MemberState::Failed)]);
            let [rollout, removal, own] = problems.map(|reason| reason.map(|it| it.because("")));
            (plan.rollout.problem, plan.removal.problem) = (rollout, removal);
            plan.own_inputs = own.map(|problem| Delay { problem, until: None });
            let found = activity(&plan, None);
            assert_eq!((found.halt, found.intended_wait), (halt, wait), "{problems:?}");
        }
    }

    #[test]
    fn only_the_addons_that_a_set_waits_for_decide_whether_the_wait_is_intended() {
        let member = |state, reason| RolloutMember { reason: Some(reason), ..RolloutMember::new("a", state) };
        let working = |reason| member(MemberState::Progressing, reason);
        let skipped =
            RolloutMember { skip_reason: Some(SkipReason::Unreachable), ..working(ClusterUnreachable) };
        for (members, expected) in [
            ([working(WindowClosed), skipped], Some(WindowClosed)),
            ([working(WindowClosed), member(MemberState::Done, Removed)], Some(WindowClosed)),
            ([working(WindowClosed), working(DependencyNotReady)], None),
            ([member(MemberState::Pending, Progressing), member(MemberState::Done, Unmanaged)], None),
            ([working(Removed), working(Unmanaged)], None),
        ] {
            assert_eq!(activity(&plan_of(members.clone()), None).intended_wait, expected, "{members:?}");
        }
    }

    #[test]
    fn a_cluster_that_drops_out_and_returns_is_no_progress() {
        let mut previous = None;
        for (what, revision, pending, working, outdated_inputs, expected) in [
            ("the first plan", "1", 5, 2, 0, 0),
            ("one drops out", "1", 5, 3, 0, 0),
            ("it returns", "1", 5, 2, 0, 0),
            ("one more is Ready", "1", 5, 1, 0, 1),
            ("one joins", "1", 6, 1, 0, 1),
            ("a batch starts", "1", 3, 4, 0, 2),
            ("a new revision", "2", 9, 0, 0, 3),
            ("all are Ready", "2", 0, 0, 0, 4),
            ("own inputs change", "2", 0, 1, 8, 4),
            ("the next gets them", "2", 0, 1, 7, 5),
        ] {
            let states = [vec![MemberState::Pending; pending], vec![MemberState::Progressing; working]];
            let mut plan = plan_of(states.concat().into_iter().map(|state| RolloutMember::new("a", state)));
            (plan.history.target, plan.outdated_inputs) = (revision.into(), outdated_inputs);
            let found = activity(&plan, previous.as_ref());
            assert_eq!(found.progress, expected, "{what}");
            previous = Some(found);
        }
    }
}
