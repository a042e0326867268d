//! Which clusters get another revision: by their batch, by joining, or by returning.

use std::collections::{BTreeMap, BTreeSet};

use davit_api::{DeletionPolicy, FleetProgress, OnFleetFailure, Origin};

use super::members::Rollout;
use super::standing::Standing;
use super::{Move, RolloutState, SetPlan, SetPlanner};
use crate::addon_set::desired::Inputs;
use crate::addon_set::machine::{self, RolloutAction, RolloutKind, RolloutRules};
use crate::addon_set::member::{MemberState, RolloutMember, count, describe};

/// By cluster, the revision that its Addon is to get now.
type Moves = BTreeMap<String, Move>;

impl SetPlanner<'_> {
    pub(super) fn roll_out(
        &self,
        plan: &mut SetPlan,
        standings: &[Standing],
        mut stored: Option<FleetProgress>,
    ) -> Moves {
        // Each round completes the target, rejects a further part of it, or ends a rollback.
        loop {
            if let Some(moves) = self.advance(plan, standings, stored.take()) {
                return moves;
            }
        }
    }

    /// None if the rollout has ended, and another may follow.
    fn advance(
        &self,
        plan: &mut SetPlan,
        standings: &[Standing],
        stored: Option<FleetProgress>,
    ) -> Option<Moves> {
        let history = &plan.history.clone();
        let Some(revision) = history.target() else {
            let pending = |it: &Standing| RolloutMember { state: MemberState::Pending, ..it.member.clone() };
            plan.rollout.members = standings.iter().map(pending).collect();
            return Some(Moves::new());
        };
        let kind = if history.is_target_completed() {
            RolloutKind::CompletedRevision
        } else {
            RolloutKind::NewRevision
        };
        let mut rollout = Rollout { planner: self, history, revision, kind };
        let must_go_back = |it: &Standing| {
            it.member.skip_reason.is_none() && rollout.has_rejected(it) && rollout.can_go_back(it)
        };
        let was_rolling_back = stored.as_ref().is_some_and(|it| it.rolling_back);
        if history.rejection.is_some() && (was_rolling_back || standings.iter().any(must_go_back)) {
            rollout.kind = RolloutKind::Rollback;
        }
        let problems =
            standings.iter().filter_map(|it| Some((it.target.name.into(), rollout.values_problem(it)?)));
        plan.values_problems = problems.collect();
        let members = standings.iter().map(|standing| {
            let name = standing.target.name;
            let entry = stored.iter().flat_map(|it| &it.moving).find(|entry| entry.name == name);
            rollout.member(standing, plan.values_problems.contains_key(name), entry)
        });
        let (members, departed) = (members.collect::<Vec<_>>(), rollout.departed());

        let mut progress = rollout.progress(stored, &members);
        let rules = RolloutRules {
            plan: &self.spec.rollout,
            kind: rollout.kind,
            fleet_size: count(standings),
            blocked_by: self.input_error.filter(|_| rollout.kind != RolloutKind::Rollback),
            departed: &departed,
        };
        let action = progress.as_mut().map(|progress| machine::advance(progress, &members, &rules, self.now));
        if let Some((cause, suspects)) = rollout.rejection(action.as_ref(), standings, &members, &departed) {
            plan.history.reject_target(cause, &suspects);
            if plan.history.target != history.target {
                return None;
            }
        }
        match (&action, rollout.kind) {
            (Some(RolloutAction::Finished), RolloutKind::NewRevision) => {
                plan.history.complete_target();
                return None;
            }
            (Some(RolloutAction::Finished), RolloutKind::Rollback) if was_rolling_back => return None,
            _ => {}
        }
        let moves = rollout.moves(plan, action.as_ref(), standings, &members);
        plan.rollout = RolloutState { progress, members, ..RolloutState::default() };
        action.inspect(|action| plan.rollout.record(action));
        Some(moves)
    }
}

impl Rollout<'_> {
    /// None if no rollout is needed. An empty fleet proves nothing, and so has none.
    fn progress(&self, stored: Option<FleetProgress>, members: &[RolloutMember]) -> Option<FleetProgress> {
        let (rolling_back, revision) = (self.kind == RolloutKind::Rollback, self.revision.id.clone());
        let progress = match stored.filter(|it| it.rolling_back == rolling_back) {
            _ if members.is_empty() => return None,
            Some(same) if same.revision == revision || rolling_back => same,
            earlier => {
                let left = machine::carry_over(earlier.unwrap_or_default(), members);
                let has_work = !left.moving.is_empty() || members.iter().any(RolloutMember::can_update);
                (has_work || self.kind != RolloutKind::CompletedRevision).then_some(left)?
            }
        };
        Some(FleetProgress { revision, rolling_back, ..progress })
    }

    /// Why the target is to be given up, if it is, and the snapshots that the failed clusters were given.
    fn rejection(
        &self,
        action: Option<&RolloutAction>,
        standings: &[Standing],
        members: &[RolloutMember],
        departed: &[RolloutMember],
    ) -> Option<(String, BTreeSet<String>)> {
        let plan = &self.planner.spec.rollout;
        self.history.completed()?;
        // A rollback is no remedy for a cluster's own inputs.
        let is_by_own_inputs =
            |it: &Standing| it.has_unproven_inputs() && it.is_proven() && it.failed.is_none();
        let failed = standings.iter().zip(members).filter(|(standing, member)| {
            member.state == MemberState::Failed && member.is_affected && !is_by_own_inputs(standing)
        });
        let (standings, failed): (Vec<_>, Vec<_>) = failed.unzip();
        let cause = match (self.kind, action?) {
            (RolloutKind::NewRevision, RolloutAction::Failed(cause))
                if plan.on_failure == OnFleetFailure::Rollback
                    && !(failed.is_empty() && departed.is_empty()) =>
            {
                cause.message.clone()
            }
            // The rotated Secrets that a rollback keeps have passed no gate, and may be what has failed.
            (RolloutKind::Rollback, _) if count(&failed) > plan.tolerated_failures(count(members)) => {
                format!("it failed on {}", describe(&failed))
            }
            _ => return None,
        };
        let given = standings.into_iter().flat_map(|it| it.target.desired(self.revision, Inputs::Held));
        Some((cause, given.flat_map(|it| it.spec.values_from).map(|source| source.snapshot).collect()))
    }

    fn moves(
        &self,
        plan: &mut SetPlan,
        action: Option<&RolloutAction>,
        standings: &[Standing],
        members: &[RolloutMember],
    ) -> Moves {
        let mut moves = Moves::new();
        for (standing, member) in standings.iter().zip(members) {
            let revision = match action {
                Some(RolloutAction::Update(names)) if names.contains(&member.name) => Some(self.revision),
                Some(RolloutAction::Revert(reverted))
                    if let Some((_, origin)) = reverted.iter().find(|(name, _)| *name == member.name) =>
                {
                    if *origin == Origin::Absent {
                        plan.writes.extend(standing.target.remove(DeletionPolicy::Orphan));
                    }
                    self.revision_at(*origin, standing)
                }
                _ if standing.target.addon.is_none() => self.first_revision(standing),
                _ => None,
            };
            let skips_window = self.skips_window(member);
            moves.extend(
                revision.map(|it| (member.name.clone(), Move { revision: it.clone(), skips_window })),
            );
        }
        moves
    }
}
