//! Which clusters get newer inputs of their own: labels, values and sources that the set refers to.
//!
//! They go on top of whatever revision a cluster runs, so no gate of a rollout holds them up. But no more
//! clusters than a first batch have yet to prove theirs, and a failure stops the rest.

use std::collections::BTreeMap;

use davit_api::{Problem, Reason};

use super::standing::Standing;
use super::{SetPlan, SetPlanner};
use crate::addon_set::desired::Inputs;
use crate::addon_set::member::{Delay, MemberState, RolloutMember, count, describe};
use crate::batch::clamped_size;
use crate::text::join_first;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Refresh {
    /// All that may change while the maintenance window is closed.
    Secrets,
    All,
}

/// The clusters that have newer inputs, or have yet to prove those that they have got.
#[derive(Default)]
struct Queue<'a> {
    working: Vec<&'a RolloutMember>,
    /// They have stalled with their new inputs, or can no longer be seen.
    failed: Vec<&'a RolloutMember>,
    waiting: Vec<&'a RolloutMember>,
    skipped: Vec<&'a RolloutMember>,
}

impl SetPlanner<'_> {
    /// Returns, by cluster, which of its own inputs its Addon is to get now.
    pub(super) fn refresh_own_inputs<'s>(
        &self,
        plan: &mut SetPlan,
        standings: &'s [Standing],
    ) -> BTreeMap<&'s str, Refresh> {
        let (rollout, mut queue) = (&self.spec.rollout, Queue::of_unproven(standings));
        let is_stopped = count(&queue.failed) > rollout.tolerated_failures(count(standings));
        let batch_size = clamped_size(&rollout.sizes(), 0, count(standings));
        let (mut refreshes, mut delays) = (BTreeMap::new(), Vec::new());
        for standing in standings {
            let ((refresh, delay), member) =
                (self.due(standing, plan.history.forces_own_inputs), &standing.member);
            delays.extend(delay);
            let Some(refresh) = refresh else { continue };
            // Such a cluster has nothing more to lose, and this may be the fix.
            let is_unproven = standing.has_unproven_inputs() || standing.record.proven_inputs.is_empty();
            if member.skip_reason.is_some() || (!is_unproven && standing.lacks_plugin()) {
                queue.skipped.push(member);
            } else if is_unproven || (!is_stopped && count(&queue.working) < batch_size) {
                queue.working.extend((!standing.has_unproven_inputs()).then_some(member));
                refreshes.insert(standing.target.name, refresh);
            } else {
                queue.waiting.push(member);
            }
        }
        let delay = Delay::earliest(delays);
        plan.own_inputs = match queue.problem(is_stopped, !refreshes.is_empty()) {
            Some(problem) => Some(Delay { problem, until: delay.and_then(|delay| delay.until) }),
            None => delay,
        };
        plan.has_queued_inputs = !queue.waiting.is_empty();
        plan.outdated_inputs = count(queue.waiting.iter().chain(&queue.skipped));
        refreshes
    }

    /// What has changed and may be written now, and why the rest may not.
    fn due(&self, standing: &Standing, is_forced: bool) -> (Option<Refresh>, Option<Delay>) {
        let target = standing.target;
        let Some(current) = target.live_addon().and(target.current.as_ref()) else { return (None, None) };
        let rotated = target.with_current_secrets(current.clone());
        let secrets = (rotated != *current).then_some(Refresh::Secrets);
        let given = standing.given.as_ref().filter(|_| standing.is_as_given);
        let all = given.and_then(|revision| target.desired(revision, Inputs::Current).ok());
        let Some(all) = all.filter(|all| *all != rotated) else { return (secrets, None) };
        let is_no_upgrade = all.spec == rotated.spec || all.inputs.digests() == standing.record.proven_inputs;
        match self.window_delay(standing).filter(|_| !is_forced && !is_no_upgrade) {
            None => (Some(Refresh::All), None),
            delay => (secrets, delay),
        }
    }
}

impl<'a> Queue<'a> {
    fn of_unproven(standings: &'a [Standing]) -> Self {
        let mut queue = Self::default();
        for standing in
            standings.iter().filter(|it| it.target.live_addon().is_some() && it.has_unproven_inputs())
        {
            let member = &standing.member;
            let is_stalled = member.state == MemberState::Failed && standing.still_runs().is_none();
            if is_stalled || member.skip_reason.is_some() {
                queue.failed.extend((!standing.record.was_stalled).then_some(member));
            } else if !matches!(member.reason, Some(Reason::WindowClosed | Reason::DependencyNotReady))
                && !standing.lacks_plugin()
            {
                // The others have nothing of their new inputs, and may wait for days.
                queue.working.push(member);
            }
        }
        queue
    }

    fn problem(&self, is_stopped: bool, is_writing: bool) -> Option<Problem> {
        let names = |members: &[&RolloutMember]| join_first(members.iter().map(|it| &it.name), ", ");
        if is_stopped && !self.waiting.is_empty() {
            let has_stalled = self.failed.iter().any(|member| member.state == MemberState::Failed);
            let reason = if has_stalled { Reason::ClustersFailed } else { Reason::ClustersLost };
            return Some(reason.because(format!(
                "those of {} wait, as new ones have not become healthy on {}; correct them, or raise maxFailures",
                names(&self.waiting),
                describe(&self.failed)
            )));
        }
        if !self.waiting.is_empty() {
            let message = format!("those of {} wait for {}", names(&self.waiting), describe(&self.working));
            return Some(Reason::Progressing.because(message));
        }
        if is_writing {
            return Some(Reason::Progressing.because("new ones are being written"));
        }
        let message = format!(
            "those of {} wait until the cluster is back, and its plugin is loaded",
            names(&self.skipped)
        );
        (!self.skipped.is_empty()).then(|| Reason::ClustersSkipped.because(message))
    }
}
