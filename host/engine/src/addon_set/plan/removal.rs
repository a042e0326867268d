//! What becomes of the Addons of clusters that have left the set.

use davit_api::{DeletionPolicy, FleetProgress, RemovalPolicy, SkipReason};

use super::{RolloutState, SetPlan, SetPlanner};
use crate::addon_set::machine::{self, RolloutAction, RolloutKind, RolloutRules};
use crate::addon_set::member::{MemberState, RolloutMember, count};
use crate::k8s::Object;

impl SetPlanner<'_> {
    pub(super) fn remove(&self, plan: &mut SetPlan, progress: Option<FleetProgress>) {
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
                departed: &[],
            };
            action = Some(machine::advance(progress, &all, &rules, self.now));
        }
        if let Some(RolloutAction::Update(names)) = &action {
            let chosen =
                self.fleet.leaving.iter().filter(|target| names.iter().any(|name| name == target.name));
            names.iter().for_each(|name| plan.history.forget_cluster(name));
            plan.writes.extend(chosen.flat_map(|target| target.remove(DeletionPolicy::Delete)));
        }
        plan.removal =
            RolloutState { progress, members: [members, unbatched].concat(), ..RolloutState::default() };
        action.inspect(|action| plan.removal.record(action));
    }
}
