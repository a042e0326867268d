//! Decides one pass over a set: its next ledger and progress, and the writes to its Addons.

use davit_api::{
    AddonSetSpec, AddonSetStatus, DeletionPolicy, FleetProgress, OnFleetFailure, Origin, Problem, Reason,
    RemovalPolicy, SkipReason, WebhookType, keys,
};
use jiff::Timestamp;

use super::fleet::{Fleet, Place};
use super::ledger::{Ledger, Revision};
use super::machine::{self, Errand, Member, Rules, State, Verdict, count};
use crate::k8s::Object;
use crate::ports::Write;

/// All that a pass has read.
pub(super) struct Situation<'a> {
    pub(super) set: &'a Object,
    pub(super) spec: &'a AddonSetSpec,
    pub(super) fleet: &'a Fleet<'a>,
    /// What is wrong with the input.
    pub(super) fault: Option<&'a Problem>,
    pub(super) now: Timestamp,
}

/// To be carried out in the order of its fields: what is recorded first survives a crash.
#[derive(Default)]
pub(super) struct Plan {
    pub(super) ledger: Ledger,
    pub(super) rollout: Track,
    pub(super) removal: Track,
    pub(super) writes: Vec<Write>,
}

/// The rollout, or the uninstall.
#[derive(Default)]
pub(super) struct Track {
    pub(super) progress: Option<FleetProgress>,
    pub(super) members: Vec<Member>,
    /// What it waits for, if it is under way.
    pub(super) problem: Option<Problem>,
    pub(super) call: Option<(WebhookType, u32)>,
    pub(super) wake_at: Option<Timestamp>,
}

impl Track {
    fn note(&mut self, verdict: &Verdict) {
        let working = |message| Some(Reason::Progressing.because(message));
        match verdict {
            Verdict::Move(_) | Verdict::Recall(_) => {
                let batch = self.progress.as_ref().map_or(0, |progress| progress.batch);
                self.problem = working(format!("batch {batch} is starting"));
            }
            Verdict::Call(moment, batch) => {
                self.call = Some((*moment, *batch));
                self.problem = working(format!("calling the {moment} webhooks"));
            }
            Verdict::Wait(problem, until) => (self.problem, self.wake_at) = (Some(problem.clone()), *until),
            Verdict::Failed(Problem { message, .. }) => {
                let way_out = "it goes on once they are mended; or change the input, or raise maxFailures";
                self.problem =
                    Some(Reason::ClustersFailed.because(format!("halted, as {message}; {way_out}")));
            }
            Verdict::Finished => self.progress = None,
        }
    }
}

impl Situation<'_> {
    pub(super) fn plan(&self, ledger: Ledger, status: &AddonSetStatus) -> Plan {
        let mut plan = Plan { ledger, ..Plan::default() };
        if self.fleet.matching.is_empty() && !plan.ledger.is_proven() && !self.set.is_terminating() {
            // No cluster can prove the new revision, and the next to come should not start with the old one.
            plan.ledger.completed = None;
        }
        self.roll_out(&mut plan, status.rollout.clone());
        self.remove(&mut plan, status.removal.clone());
        plan
    }

    fn roll_out(&self, plan: &mut Plan, progress: Option<FleetProgress>) {
        let (places, rollout) = (&self.fleet.matching, &self.spec.rollout);
        let Some(destination) = plan.ledger.destination().cloned() else {
            let members = places.iter().map(|place| Member { state: State::Due, ..place.member() }).collect();
            plan.rollout = Track { members, ..Track::default() };
            return;
        };
        let errand = match plan.ledger.is_proven() {
            true if plan.ledger.rejection.is_some() => Errand::Rollback,
            true => Errand::Return,
            false => Errand::Advance,
        };
        let progress = progress.filter(|progress| progress.revision == destination.id && !places.is_empty());
        let completed = plan.ledger.completed.as_ref();
        let member = |place| member(place, &destination, completed, progress.as_ref(), errand);
        let members: Vec<_> = places.iter().map(member).collect();
        let is_needed =
            members.iter().any(Member::can_move) || (errand == Errand::Advance && !places.is_empty());
        let mut progress = progress.or_else(|| is_needed.then(|| self.begin(&destination, &members, errand)));

        let brake = self.fault.filter(|_| errand != Errand::Rollback);
        let rules = Rules { plan: rollout, errand, fleet_size: count(places), brake };
        let verdict =
            progress.as_mut().map(|progress| machine::advance(progress, &members, &rules, self.now));
        match (&verdict, errand) {
            (Some(Verdict::Finished), Errand::Advance) => {
                plan.ledger.completed = Some(destination);
                return self.roll_out(plan, None);
            }
            (Some(Verdict::Failed(cause)), Errand::Advance)
                if rollout.on_failure == OnFleetFailure::Rollback && completed.is_some() =>
            {
                plan.ledger.rejection = Some(cause.message.clone());
                return self.roll_out(plan, None);
            }
            _ => {}
        }

        for (place, member) in places.iter().zip(&members) {
            let recall = match &verdict {
                Some(Verdict::Recall(recalled)) => recalled.iter().find(|(name, _)| name == place.name),
                _ => None,
            };
            let is_moved = matches!(&verdict, Some(Verdict::Move(names)) if names.contains(&member.name));
            let is_new = place.addon.is_none() && !place.is_taken;
            match recall.map(|(_, origin)| origin) {
                Some(Origin::Absent) => plan.writes.extend(place.remove(DeletionPolicy::Orphan)),
                Some(Origin::Completed) => plan.writes.extend(completed.map(|it| place.move_to(it))),
                None if is_moved || (is_new && member.state != State::Due) => {
                    plan.writes.push(place.move_to(&destination));
                }
                // A new cluster waits for no rollout, least of all a halted one: it gets what is proven.
                None if is_new => plan.writes.extend(completed.map(|it| place.move_to(it))),
                None => {}
            }
        }
        plan.rollout = Track { progress, members, ..Track::default() };
        verdict.inspect(|verdict| plan.rollout.note(verdict));
    }

    /// Addons that already have an unproven revision have to be healthy before any other gets it.
    fn begin(&self, destination: &Revision, members: &[Member], errand: Errand) -> FleetProgress {
        let has_it = |(place, member): &(&Place, &Member)| {
            errand == Errand::Advance
                && member.state != State::Due
                && place.addon.and_then(|addon| addon.label(keys::SET_REVISION)) == Some(&destination.id)
        };
        let moved =
            self.fleet.matching.iter().zip(members).filter(has_it).map(|(place, _)| place.name.into());
        let progress = machine::resume(moved.collect(), &self.spec.rollout, count(members));
        FleetProgress { revision: destination.id.clone(), ..progress }
    }

    fn remove(&self, plan: &mut Plan, progress: Option<FleetProgress>) {
        let uninstalls = self.spec.removal_policy == RemovalPolicy::Uninstall;
        let is_ending = self.set.is_terminating();
        let (mut members, mut unbatched) = (Vec::new(), Vec::new());
        for place in self.fleet.leaving.iter().filter(|place| is_ending || !place.awaits_restore()) {
            let mut member = place.member();
            if !place.addon.is_some_and(Object::is_terminating) {
                (member.state, member.note) = (State::Due, String::new());
            } else if member.state == State::Done {
                member.state = State::Working;
            }
            if uninstalls && place.cluster.is_some() {
                members.push(member);
                continue;
            }
            // Only on a cluster that answers can an Addon take its marks off, for the next one to take up.
            if member.obstacle.is_none() || (is_ending && member.obstacle == Some(SkipReason::Unreachable)) {
                plan.writes.extend(place.remove(DeletionPolicy::Orphan));
                member.obstacle = None;
            }
            unbatched.push(member);
        }

        let progress = progress.filter(|_| uninstalls);
        let mut progress =
            progress.or_else(|| members.iter().any(Member::can_move).then(FleetProgress::default));
        let mut verdict = None;
        if let Some(progress) = &mut progress {
            let is_gone = |name: &&String| members.iter().all(|member| member.name != **name);
            let gone = progress.moving.iter().map(|entry| &entry.name).filter(is_gone);
            let gone: Vec<_> = gone.map(|name| Member::new(name, State::Done)).collect();
            let all = [members.as_slice(), &gone].concat();
            let fleet_size = count(&self.fleet.matching) + count(&all) + count(&progress.passed);
            let rules =
                Rules { plan: &self.spec.rollout, errand: Errand::Uninstall, fleet_size, brake: None };
            verdict = Some(machine::advance(progress, &all, &rules, self.now));
        }
        if let Some(Verdict::Move(names)) = &verdict {
            let chosen =
                self.fleet.leaving.iter().filter(|place| names.iter().any(|name| name == place.name));
            plan.writes.extend(chosen.flat_map(|place| place.remove(DeletionPolicy::Delete)));
        }
        plan.removal = Track { progress, members: [members, unbatched].concat(), ..Track::default() };
        verdict.inspect(|verdict| plan.removal.note(verdict));
    }
}

/// How far one cluster is from `destination`.
fn member(
    place: &Place,
    destination: &Revision,
    completed: Option<&Revision>,
    progress: Option<&FleetProgress>,
    errand: Errand,
) -> Member {
    let mut member = place.member();
    let is_due = match place.addon {
        // It is made anew once it is gone.
        Some(addon) if addon.is_terminating() => {
            return Member { state: State::Working, has_reported: false, ..member };
        }
        Some(_) => !place.is_at(destination),
        None if place.is_taken => true,
        None => {
            let has_passed = progress.is_some_and(|it| it.passed.contains(&member.name));
            !has_passed && completed.is_none_or(|it| place.spec_at(it) != place.spec_at(destination))
        }
    };
    if is_due {
        member.state = State::Due;
        member.origin = match completed {
            _ if errand != Errand::Advance => None,
            Some(completed) => (place.addon.is_none() || place.is_at(completed)).then_some(Origin::Completed),
            None => place.addon.is_none().then_some(Origin::Absent),
        };
    } else if errand == Errand::Rollback && member.note.starts_with("PluginMissing:") {
        // It never had that revision, and the file is gone. The others must not wait for it.
        member.state = State::Failed;
    }
    member
}
