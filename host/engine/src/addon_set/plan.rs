//! Plans one reconcile of a set: its next history and progress, and the writes to its Addons.

use davit_api::{
    AddonSetSpec, AddonSetStatus, DeletionPolicy, FleetProgress, OnFleetFailure, Origin, Problem, Reason,
    RemovalPolicy, SkipReason, WebhookType, keys,
};
use jiff::Timestamp;

use super::fleet::{ClusterTarget, Fleet};
use super::history::{SetHistory, SetRevision};
use super::machine::{self, MemberState, RolloutAction, RolloutKind, RolloutMember, RolloutRules, count};
use crate::k8s::Object;
use crate::ports::Write;

/// Everything that a reconcile has read, from which the plan follows.
pub(super) struct SetPlanner<'a> {
    pub(super) set: &'a Object,
    pub(super) spec: &'a AddonSetSpec,
    pub(super) fleet: &'a Fleet<'a>,
    /// What is wrong with the input.
    pub(super) input_error: Option<&'a Problem>,
    pub(super) now: Timestamp,
}

/// Written in the order of its fields, so that a crash never leaves a write without the record behind it.
#[derive(Default)]
pub(super) struct SetPlan {
    pub(super) history: SetHistory,
    pub(super) rollout: RolloutState,
    pub(super) removal: RolloutState,
    pub(super) writes: Vec<Write>,
}

/// The state of the set's rollout, or of its uninstall.
#[derive(Default)]
pub(super) struct RolloutState {
    pub(super) progress: Option<FleetProgress>,
    pub(super) members: Vec<RolloutMember>,
    /// What it waits for, if it is under way.
    pub(super) problem: Option<Problem>,
    pub(super) call: Option<(WebhookType, u32)>,
    pub(super) requeue_at: Option<Timestamp>,
}

impl RolloutState {
    fn record(&mut self, action: &RolloutAction) {
        let working = |message| Some(Reason::Progressing.because(message));
        match action {
            RolloutAction::Update(_) | RolloutAction::Revert(_) => {
                let batch = self.progress.as_ref().map_or(0, |progress| progress.batch);
                self.problem = working(format!("batch {batch} is starting"));
            }
            RolloutAction::CallWebhooks(hook_type, batch) => {
                self.call = Some((*hook_type, *batch));
                self.problem = working(format!("calling the {hook_type} webhooks"));
            }
            RolloutAction::Wait(problem, until) => {
                (self.problem, self.requeue_at) = (Some(problem.clone()), *until)
            }
            RolloutAction::Failed(Problem { message, .. }) => {
                let advice = "it goes on once they are mended; or change the input, or raise maxFailures";
                self.problem =
                    Some(Reason::ClustersFailed.because(format!("halted, as {message}; {advice}")));
            }
            RolloutAction::Finished => self.progress = None,
        }
    }
}

impl SetPlanner<'_> {
    pub(super) fn plan(&self, history: SetHistory, status: &AddonSetStatus) -> SetPlan {
        let mut plan = SetPlan { history, ..SetPlan::default() };
        if self.fleet.matching.is_empty() && !plan.history.is_target_completed() && !self.set.is_terminating()
        {
            // There is no cluster to try the new revision on, and the next cluster to join should not start
            // with the old one.
            plan.history.completed = None;
        }
        self.roll_out(&mut plan, status.rollout.clone());
        self.remove(&mut plan, status.removal.clone());
        plan
    }

    fn roll_out(&self, plan: &mut SetPlan, progress: Option<FleetProgress>) {
        let (targets, rollout) = (&self.fleet.matching, &self.spec.rollout);
        let Some(target_revision) = plan.history.target_revision().cloned() else {
            let members = targets
                .iter()
                .map(|target| RolloutMember { state: MemberState::Pending, ..target.member() })
                .collect();
            plan.rollout = RolloutState { members, ..RolloutState::default() };
            return;
        };
        let kind = match plan.history.is_target_completed() {
            true if plan.history.rejection.is_some() => RolloutKind::Rollback,
            true => RolloutKind::CompletedRevision,
            false => RolloutKind::NewRevision,
        };
        let progress =
            if targets.is_empty() { None } else { progress.filter(|it| it.revision == target_revision.id) };
        let completed = plan.history.completed.as_ref();
        let member = |target| member(target, &target_revision, completed, progress.as_ref(), kind);
        let members: Vec<_> = targets.iter().map(member).collect();
        let is_needed = members.iter().any(RolloutMember::can_update)
            || (kind == RolloutKind::NewRevision && !targets.is_empty());
        let mut progress =
            progress.or_else(|| is_needed.then(|| self.begin(&target_revision, &members, kind)));

        let blocked_by = if kind == RolloutKind::Rollback { None } else { self.input_error };
        let rules = RolloutRules { plan: rollout, kind, fleet_size: count(targets), blocked_by };
        let action = progress.as_mut().map(|progress| machine::advance(progress, &members, &rules, self.now));
        match (&action, kind) {
            (Some(RolloutAction::Finished), RolloutKind::NewRevision) => {
                plan.history.completed = Some(target_revision);
                return self.roll_out(plan, None);
            }
            (Some(RolloutAction::Failed(cause)), RolloutKind::NewRevision)
                if rollout.on_failure == OnFleetFailure::Rollback && completed.is_some() =>
            {
                plan.history.rejection = Some(cause.message.clone());
                return self.roll_out(plan, None);
            }
            _ => {}
        }

        for (target, member) in targets.iter().zip(&members) {
            let revert = match &action {
                Some(RolloutAction::Revert(reverted)) => {
                    reverted.iter().find(|(name, _)| name == target.name)
                }
                _ => None,
            };
            let is_moved =
                matches!(&action, Some(RolloutAction::Update(names)) if names.contains(&member.name));
            let is_new = target.addon.is_none() && !target.has_name_conflict;
            match revert.map(|(_, origin)| origin) {
                Some(Origin::Absent) => plan.writes.extend(target.remove(DeletionPolicy::Orphan)),
                Some(Origin::Completed) => plan.writes.extend(completed.map(|it| target.update_to(it))),
                None if is_moved || (is_new && member.state != MemberState::Pending) => {
                    plan.writes.push(target.update_to(&target_revision));
                }
                // A new cluster gets the completed revision at once. It does not wait for the rollout, which
                // may be halted.
                None if is_new => plan.writes.extend(completed.map(|it| target.update_to(it))),
                None => {}
            }
        }
        plan.rollout = RolloutState { progress, members, ..RolloutState::default() };
        action.inspect(|action| plan.rollout.record(action));
    }

    /// Starts a rollout. Addons that already have the new revision must be healthy before any other gets it.
    fn begin(
        &self,
        target_revision: &SetRevision,
        members: &[RolloutMember],
        kind: RolloutKind,
    ) -> FleetProgress {
        let has_it = |(target, member): &(&ClusterTarget, &RolloutMember)| {
            kind == RolloutKind::NewRevision
                && member.state != MemberState::Pending
                && target.addon.and_then(|addon| addon.label(keys::SET_REVISION)) == Some(&target_revision.id)
        };
        let moved =
            self.fleet.matching.iter().zip(members).filter(has_it).map(|(target, _)| target.name.into());
        let progress = machine::resume(moved.collect(), &self.spec.rollout, count(members));
        FleetProgress { revision: target_revision.id.clone(), ..progress }
    }

    fn remove(&self, plan: &mut SetPlan, progress: Option<FleetProgress>) {
        let uninstalls = self.spec.removal_policy == RemovalPolicy::Uninstall;
        let is_deleting = self.set.is_terminating();
        let (mut members, mut unbatched) = (Vec::new(), Vec::new());
        for target in self.fleet.leaving.iter().filter(|target| is_deleting || !target.awaits_restore()) {
            let mut member = target.member();
            if !target.addon.is_some_and(Object::is_terminating) {
                (member.state, member.message, member.reason) = (MemberState::Pending, String::new(), None);
            } else if member.state == MemberState::Done {
                member.state = MemberState::Progressing;
            }
            if uninstalls && target.cluster.is_some() {
                members.push(member);
                continue;
            }
            // An Addon can remove its ownership marks only from a cluster that is reachable. A later Addon
            // needs them gone to adopt the objects.
            if member.skip_reason.is_none()
                || (is_deleting && member.skip_reason == Some(SkipReason::Unreachable))
            {
                plan.writes.extend(target.remove(DeletionPolicy::Orphan));
                member.skip_reason = None;
            }
            unbatched.push(member);
        }

        let progress = if uninstalls { progress } else { None };
        let mut progress =
            progress.or_else(|| members.iter().any(RolloutMember::can_update).then(FleetProgress::default));
        let mut action = None;
        if let Some(progress) = &mut progress {
            let is_gone = |name: &&String| members.iter().all(|member| member.name != **name);
            let gone = progress.moving.iter().map(|entry| &entry.name).filter(is_gone);
            let gone: Vec<_> = gone.map(|name| RolloutMember::new(name, MemberState::Done)).collect();
            let all = [members.as_slice(), &gone].concat();
            let fleet_size = count(&self.fleet.matching) + count(&all) + count(&progress.passed);
            let rules = RolloutRules {
                plan: &self.spec.rollout,
                kind: RolloutKind::Uninstall,
                fleet_size,
                blocked_by: None,
            };
            action = Some(machine::advance(progress, &all, &rules, self.now));
        }
        if let Some(RolloutAction::Update(names)) = &action {
            let chosen =
                self.fleet.leaving.iter().filter(|target| names.iter().any(|name| name == target.name));
            plan.writes.extend(chosen.flat_map(|target| target.remove(DeletionPolicy::Delete)));
        }
        plan.removal =
            RolloutState { progress, members: [members, unbatched].concat(), ..RolloutState::default() };
        action.inspect(|action| plan.removal.record(action));
    }
}

/// The state of one cluster in the rollout to `target_revision`.
fn member(
    target: &ClusterTarget,
    target_revision: &SetRevision,
    completed: Option<&SetRevision>,
    progress: Option<&FleetProgress>,
    kind: RolloutKind,
) -> RolloutMember {
    let mut member = target.member();
    let is_due = match target.addon {
        // The Addon is created again once it is gone.
        Some(addon) if addon.is_terminating() => {
            return RolloutMember { state: MemberState::Progressing, is_observed: false, ..member };
        }
        Some(_) => !target.is_at(target_revision),
        None if target.has_name_conflict => true,
        None => {
            let has_passed = progress.is_some_and(|it| it.passed.contains(&member.name));
            !has_passed && completed.is_none_or(|it| target.spec_at(it) != target.spec_at(target_revision))
        }
    };
    if is_due {
        member.state = MemberState::Pending;
        member.origin = match completed {
            _ if kind != RolloutKind::NewRevision => None,
            Some(completed) => {
                (target.addon.is_none() || target.is_at(completed)).then_some(Origin::Completed)
            }
            None => target.addon.is_none().then_some(Origin::Absent),
        };
    } else if kind == RolloutKind::Rollback && member.reason == Some(Reason::PluginMissing) {
        // This cluster never had the completed revision, whose plugin file is gone. The other clusters must
        // not wait for it.
        member.state = MemberState::Failed;
    }
    member
}
