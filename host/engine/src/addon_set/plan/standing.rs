//! What each cluster runs and what it has proved, going by its Addon's spec and status.

use std::collections::BTreeSet;
use std::sync::Arc;

use davit_api::{Condition, Reason, keys};

use crate::addon_set::fleet::{ClusterTarget, Fleet};
use crate::addon_set::history::{ClusterRecord, Failure, SetHistory};
use crate::addon_set::member::{MemberState, RolloutMember};
use crate::addon_set::revision::SetRevision;

/// One matching cluster.
pub(super) struct Standing<'a> {
    pub(super) target: &'a ClusterTarget<'a>,
    /// The state of its Addon, at whatever spec that has.
    pub(super) member: RolloutMember,
    pub(super) record: ClusterRecord,
    /// The revision that its Addon has, or had when it was deleted.
    pub(super) given: Option<Arc<SetRevision>>,
    /// Whether the Addon has that very spec. It has not once other overrides select it, or after a hand edit.
    pub(super) is_as_given: bool,
    pub(super) proven: Option<Arc<SetRevision>>,
    /// The revision that has failed there.
    pub(super) failed: Option<Arc<SetRevision>>,
}

/// Brings the records of `history` up to date, and returns the standing of each matching cluster.
pub(super) fn observe<'a>(history: &mut SetHistory, fleet: &'a Fleet<'a>) -> Vec<Standing<'a>> {
    let known: BTreeSet<_> =
        fleet.all().filter(|it| it.cluster.is_some() || it.awaits_restore()).map(|it| it.name).collect();
    let unregistered: Vec<_> =
        history.clusters.keys().filter(|name| !known.contains(name.as_str())).cloned().collect();
    unregistered.iter().for_each(|name| history.forget_cluster(name));

    let standings: Vec<_> = fleet.matching.iter().map(|target| Standing::observe(target, history)).collect();
    for standing in &standings {
        history.clusters.insert(standing.target.name.into(), standing.record.clone());
    }
    standings
}

impl<'a> Standing<'a> {
    fn observe(target: &'a ClusterTarget<'a>, history: &SetHistory) -> Self {
        let record = history.clusters.get(target.name).cloned().unwrap_or_else(|| {
            // Davit 0.1.0 kept no records. An Addon that has been healthy was so at the completed revision.
            let proven = if has_been_healthy(target) { history.completed.clone() } else { String::new() };
            ClusterRecord { proven, ..ClusterRecord::default() }
        });
        let label = target.live_addon().and_then(|addon| addon.label(keys::SET_REVISION));
        let named = label.and_then(|id| history.find(id)).or(history.find(&record.has));
        // The label says only where a spec came from. Many revisions may give this cluster the same one.
        let mut revisions = [history.completed(), history.target(), named].into_iter().flatten();
        let matching = target.live_addon().and_then(|_| revisions.find(|revision| target.is_at(revision)));
        let mut standing = Self {
            target,
            member: target.member(),
            given: matching.or(named).cloned(),
            is_as_given: matching.is_some(),
            proven: history.find(&record.proven).cloned(),
            failed: record.failure.as_ref().and_then(|it| history.find(&it.revision)).cloned(),
            record,
        };
        if target.live_addon().is_some() {
            standing.update_record(history);
        } else if standing.given.is_none() {
            standing.record.particulars = Some(String::new());
        }
        // Input that was taken back may be tried again.
        let is_settled = history.is_target_completed() && history.rejection.is_none();
        if is_settled && history.target().is_some_and(|revision| !standing.has_failed_at(revision)) {
            standing.set_failure(None);
        }
        standing
    }

    fn update_record(&mut self, history: &SetHistory) {
        let (state, given) = (self.member.state, self.given.clone());
        if let Some(given) =
            given.as_ref().filter(|_| self.member.applied > 0 || state != MemberState::Progressing)
        {
            let has_stayed =
                || history.find(&self.record.has).is_some_and(|it| self.target.is_same_under(it, given));
            self.record.is_behind = self.record.is_behind && given.id != history.completed && has_stayed();
            self.record.has.clone_from(&given.id);
        }
        if let Some(given) = given.filter(|_| self.is_as_given) {
            let is_uncompleted = self.is_uncompleted(&given, history);
            if given.id == history.completed {
                self.record.particulars = Some(self.target.particulars_in(&given));
            }
            if state == MemberState::Done {
                let is_next_try = is_uncompleted && !self.is_proven() && history.rejection.is_none();
                if is_next_try || self.has_failed_at(&given) {
                    self.set_failure(None);
                }
                self.record.proven.clone_from(&given.id);
                self.proven = Some(given);
            } else if state == MemberState::Failed
                && (!self.is_proven()
                    || (is_uncompleted && !self.has_unproven_inputs() && self.failed.is_none()))
            {
                self.set_failure(Some(given));
            }
        }
        if let (MemberState::Done, Some(current)) = (state, &self.target.current) {
            (self.record.proven_inputs, self.record.was_stalled) = (current.inputs.digests(), false);
        } else if state == MemberState::Failed && !self.has_unproven_inputs() {
            self.record.was_stalled = self.still_runs().is_none() && !self.record.proven_inputs.is_empty();
        }
    }

    fn set_failure(&mut self, revision: Option<Arc<SetRevision>>) {
        self.record.failure = revision.as_ref().map(|revision| Failure {
            revision: revision.id.clone(),
            particulars: self.target.particulars_in(revision),
            message: self.member.message.clone(),
        });
        self.failed = revision;
    }

    /// Whether the spec that `revision` gives it has failed there.
    pub(super) fn has_failed_at(&self, revision: &SetRevision) -> bool {
        self.failed.as_ref().zip(self.record.failure.as_ref()).is_some_and(|(failed, failure)| {
            self.target.particulars_in(failed) == failure.particulars
                && self.target.is_same_under(failed, revision)
        })
    }

    /// Whether it has been Ready at the revision that it has.
    pub(super) fn is_proven(&self) -> bool {
        self.proven
            .as_ref()
            .zip(self.given.as_ref())
            .is_some_and(|(one, other)| self.target.is_same_under(one, other))
    }

    /// Whether `revision` gives it a change that has completed no rollout.
    pub(super) fn is_uncompleted(&self, revision: &SetRevision, history: &SetHistory) -> bool {
        history.tried.contains(&revision.id)
            && !(self.record.is_behind && revision.id == self.record.has)
            && history.completed().is_none_or(|completed| !self.target.is_same_under(revision, completed))
    }

    /// The proven revision, if its Addon has failed at a later one and has gone back, or never began on it.
    pub(super) fn still_runs(&self) -> Option<&Arc<SetRevision>> {
        let revisions = self.target.live_addon()?.at("/status/revisions");
        let has_gone_back = self.member.state == MemberState::Failed
            && self.member.reason != Some(Reason::Unhealthy)
            && revisions["applied"] == revisions["healthy"]
            && self.member.skip_reason.is_none();
        self.proven.as_ref().filter(|_| has_gone_back && self.is_as_given && !self.is_proven())
    }

    /// Whether one of its own inputs has changed since its Addon was last Ready.
    pub(super) fn has_unproven_inputs(&self) -> bool {
        let held = self.target.current.as_ref().map(|it| it.inputs.digests()).unwrap_or_default();
        held.iter().any(|(name, digest)| self.record.proven_inputs.get(name).is_some_and(|it| it != digest))
    }

    /// Whether its Addon could not render new input, for want of the release that it pins.
    pub(super) fn lacks_plugin(&self) -> bool {
        self.target.live_addon().is_some_and(|it| it.condition(Condition::PLUGIN_LOADED)["status"] == "False")
    }

    /// Whether its Addon has, so that the next change is an upgrade and not a first install.
    pub(super) fn has_been_healthy(&self) -> bool {
        has_been_healthy(self.target)
    }
}

fn has_been_healthy(target: &ClusterTarget) -> bool {
    target.live_addon().is_some_and(|addon| !addon.text("/status/version").is_empty())
}
