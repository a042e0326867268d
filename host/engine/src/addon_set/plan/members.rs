//! Where each cluster stands in the rollout to the target revision.

use std::sync::Arc;

use davit_api::{AddonSpec, MovingCluster, Origin, Override, Problem, Reason, SkipReason, ValuesKind};

use super::SetPlanner;
use super::standing::Standing;
use crate::addon_set::desired::Inputs;
use crate::addon_set::history::SetHistory;
use crate::addon_set::machine::RolloutKind;
use crate::addon_set::member::{Delay, Exposure, MemberState, RolloutMember};
use crate::addon_set::revision::SetRevision;

pub(super) struct Rollout<'a> {
    pub(super) planner: &'a SetPlanner<'a>,
    pub(super) history: &'a SetHistory,
    /// The target revision.
    pub(super) revision: &'a Arc<SetRevision>,
    pub(super) kind: RolloutKind,
}

impl Rollout<'_> {
    /// `entry` is the cluster's in the current batch.
    pub(super) fn member(
        &self,
        standing: &Standing,
        has_problem: bool,
        entry: Option<&MovingCluster>,
    ) -> RolloutMember {
        let (target, completed) = (standing.target, self.history.completed());
        let mut member =
            RolloutMember { state: self.state(standing, entry.is_some()), ..standing.member.clone() };
        // An Addon that is being deleted is created again once it is gone.
        member.is_observed &= target.live_addon().is_some();
        let has_had_it = standing.record.is_behind && member.state != MemberState::Pending;
        member.is_affected =
            !has_had_it && completed.is_none_or(|completed| !target.is_same_under(completed, self.revision));
        member.can_revert = entry.and_then(|entry| entry.origin).is_some_and(|origin| match origin {
            // An Addon that was deleted since may have installed the change, of which its successor knows nothing.
            Origin::Absent => self.history.find(&standing.record.has).is_none(),
            _ => self.revision_at(origin, standing).is_some_and(|it| !target.is_at(it)),
        });
        if let Some(failure) =
            standing.record.failure.as_ref().filter(|_| member.state == MemberState::Failed)
        {
            member.has_failed_upgrade = standing.proven.is_some() && standing.has_failed_at(self.revision);
            if standing.member.state != MemberState::Failed {
                member.message.clone_from(&failure.message);
            }
        }
        if member.state == MemberState::Pending {
            member.exposure = self.exposure(standing, entry.is_some());
            member.origin = self.origin(standing).filter(|_| !member.is_exposed());
            if has_problem && !(self.is_way_back(&member) && self.can_go_back(standing)) {
                member.skip_reason.get_or_insert(SkipReason::NoValues);
            }
        }
        if member.state == MemberState::Pending || member.reason == Some(Reason::WindowClosed) {
            let is_gated = !self.skips_window(&member);
            member.delay =
                return_delay(standing).or_else(|| self.planner.window_delay(standing).filter(|_| is_gated));
        }
        member
    }

    fn state(&self, standing: &Standing, is_in_batch: bool) -> MemberState {
        let (target, has_failed) = (standing.target, standing.has_failed_at(self.revision));
        let (has_it, state) = match target.live_addon() {
            Some(_) => (target.is_at(self.revision), standing.member.state),
            None => {
                let first = self.first_revision(standing);
                (first.is_some_and(|it| target.is_same_under(it, self.revision)), MemberState::Progressing)
            }
        };
        let lacks_plugin =
            matches!(standing.member.reason, Some(Reason::PluginMissing | Reason::EngineChanged));
        match state {
            _ if !has_it && has_failed => MemberState::Failed,
            _ if !has_it => MemberState::Pending,
            // No batch waits for it, so its failure stands until it is Ready again.
            MemberState::Progressing
                if has_failed && (!is_in_batch || standing.member.skip_reason.is_some()) =>
            {
                MemberState::Failed
            }
            // It has no stored revision to return to, and nothing to render one with. The others must not wait.
            _ if self.kind == RolloutKind::Rollback && lacks_plugin => MemberState::Failed,
            state => state,
        }
    }

    fn exposure(&self, standing: &Standing, is_in_batch: bool) -> Exposure {
        let is_uncompleted = |revision: &Option<Arc<SetRevision>>| {
            revision.as_ref().is_some_and(|it| standing.is_uncompleted(it, self.history))
        };
        // What follows a rollback has nothing of the change that failed.
        let has_failed = is_uncompleted(&standing.failed)
            && (self.kind == RolloutKind::Rollback || self.history.rejection.is_none());
        let is_exposed = match self.kind {
            RolloutKind::Rollback => self.has_rejected(standing),
            RolloutKind::NewRevision => is_uncompleted(&standing.given) || has_failed,
            _ => is_uncompleted(&standing.given),
        };
        match standing.is_proven() && !has_failed && !is_in_batch {
            _ if !is_exposed => Exposure::None,
            true => Exposure::Proven,
            false => Exposure::Unproven,
        }
    }

    /// Whether moving it undoes a change that has completed no rollout.
    fn is_way_back(&self, member: &RolloutMember) -> bool {
        self.kind != RolloutKind::NewRevision && member.is_exposed()
    }

    pub(super) fn skips_window(&self, member: &RolloutMember) -> bool {
        self.is_way_back(member) || self.history.forced == self.revision.id
    }

    /// It goes back with the inputs of its own that it has, even if newer ones are missing.
    pub(super) fn can_go_back(&self, standing: &Standing) -> bool {
        !self.lacks_particulars(standing) && standing.target.desired(self.revision, Inputs::Held).is_ok()
    }

    fn origin(&self, standing: &Standing) -> Option<Origin> {
        let (target, completed) = (standing.target, self.history.completed());
        let at = if target.addon.is_some() { standing.given.as_ref() } else { self.first_revision(standing) };
        match (at, completed) {
            (None, _) if target.addon.is_none() => Some(Origin::Absent),
            (Some(at), Some(completed)) if target.is_same_under(at, completed) => {
                (target.addon.is_none() || standing.is_as_given).then_some(Origin::Completed)
            }
            (_, completed) => completed.map(|_| Origin::Earlier),
        }
    }

    pub(super) fn revision_at<'s>(
        &'s self,
        origin: Origin,
        standing: &'s Standing,
    ) -> Option<&'s Arc<SetRevision>> {
        match origin {
            Origin::Absent => None,
            Origin::Completed => self.history.completed(),
            Origin::Earlier => standing.proven.as_ref(),
        }
    }

    /// The revision with which a missing Addon is created at once, even if the rollout is halted.
    ///
    /// A cluster that has had one gets what it runs. A new one gets the completed revision, unless that
    /// would give it defaults in place of values that the spec has for it.
    pub(super) fn first_revision<'s>(&'s self, standing: &'s Standing) -> Option<&'s Arc<SetRevision>> {
        let target = standing.target;
        let runs = standing.failed.as_ref().and(standing.proven.as_ref()).or(standing.given.as_ref());
        let completed =
            || self.history.completed().filter(|it| target.is_described_by(it, self.planner.spec));
        let is_possible = |it: &&Arc<SetRevision>| target.desired(it, Inputs::Current).is_ok();
        runs.or_else(completed).filter(is_possible).filter(|_| !target.has_name_conflict)
    }

    pub(super) fn values_problem(&self, standing: &Standing) -> Option<Problem> {
        if self.lacks_particulars(standing) && !standing.target.is_at(self.revision) {
            let message =
                format!("revision {} lacks values that the spec has for this cluster", self.revision.id);
            return Some(Reason::ValuesMissing.because(message));
        }
        standing.target.desired(self.revision, Inputs::Current).err()
    }

    /// Whether the revision would give it neither the values that the spec has for it, nor those that it has run.
    /// That happens after a rollback, to a cluster that has joined or was relabelled along with the failed edit.
    fn lacks_particulars(&self, standing: &Standing) -> bool {
        let (target, ran) = (standing.target, standing.record.particulars.as_ref());
        !target.is_described_by(self.revision, self.planner.spec)
            && ran.is_some_and(|ran| *ran != target.particulars_in(self.revision))
    }

    /// Taking a cluster out of the set does not make the change safe for the others.
    pub(super) fn departed(&self) -> Vec<RolloutMember> {
        let (fleet, revision) = (self.planner.fleet, self.revision);
        let failures =
            self.history.clusters.iter().filter_map(|(name, it)| Some((name, it.failure.as_ref()?)));
        let failed = failures.filter_map(|(name, failure)| {
            let (failed, target) =
                (self.history.find(&failure.revision)?, fleet.all().find(|it| it.name == name));
            let selects = |entry: &Override| target.is_none_or(|it| it.is_in(&entry.cluster_selector));
            let counts = self.kind == RolloutKind::NewRevision
                && fleet.matching.iter().all(|it| it.name != name)
                && self.history.tried.contains(&failed.id)
                && revision.keeps_change(self.history.completed().map(|it| &**it), failed, selects);
            let message = format!("before it left the set: {}", failure.message);
            counts.then(|| RolloutMember { message, ..RolloutMember::new(name, MemberState::Failed) })
        });
        failed.collect()
    }

    /// Whether its Addon has a part of the change that was rolled back.
    pub(super) fn has_rejected(&self, standing: &Standing) -> bool {
        let history = self.history;
        let (Some(rejection), Some(completed), Some(given)) =
            (&history.rejection, history.completed(), &standing.given)
        else {
            return false;
        };
        let spec =
            |revision| standing.target.desired(revision, Inputs::Held).ok().map(|desired| desired.spec);
        let without_secrets = |mut spec: AddonSpec| {
            spec.values_from
                .iter_mut()
                .filter(|it| it.kind == ValuesKind::Secret)
                .for_each(|it| it.snapshot.clear());
            spec
        };
        standing.target.live_addon().is_some()
            && standing.is_uncompleted(given, history)
            && spec(given).is_some_and(|given| {
                given.values_from.iter().any(|source| rejection.snapshots.contains(&source.snapshot))
                    || Some(without_secrets(given)) != spec(completed).map(without_secrets)
            })
    }
}

/// An Addon that is created again first has to adopt what runs. Otherwise the next revision would be a first
/// install, with no upgrade steps and nothing to roll back to.
fn return_delay(standing: &Standing) -> Option<Delay> {
    let (target, member) = (standing.target, &standing.member);
    let is_on_its_way = match target.live_addon() {
        Some(_) => {
            standing.proven.is_some()
                && !standing.has_been_healthy()
                && member.state == MemberState::Progressing
                && member.reason.is_none_or(|reason| reason == Reason::Progressing)
        }
        None => {
            let runs = standing.proven.as_ref().filter(|it| target.desired(it, Inputs::Current).is_ok());
            target.addon.is_some() || runs.is_some()
        }
    };
    let problem = Reason::Progressing.because(format!("the Addon of {} is being created again", target.name));
    is_on_its_way.then_some(Delay { problem, until: None })
}
