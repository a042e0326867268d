//! A set's counts, conditions and events.

use davit_api::{AddonSetStatus, Problem, Reason, SkipReason, SkippedCluster};
use jiff::Timestamp;

use super::machine::{Member, State, count, describe};
use super::plan::Plan;
use crate::ports::Event;
use crate::status::{Conditions, Readiness, new_stall, summary};
use crate::text::join_first;

const MOST_LISTED: usize = 100;

/// Any other reason is Stalled.
const PASSING: [Reason; 9] = [
    Reason::Progressing,
    Reason::Soaking,
    Reason::Paused,
    Reason::Held,
    Reason::PluginMissing,
    Reason::ValuesMissing,
    Reason::WebhookFailed,
    Reason::ClustersSkipped,
    Reason::ClustersLost,
];

/// The status that goes with `plan`, without its conditions.
pub(super) fn facts(plan: &Plan) -> AddonSetStatus {
    let members = &plan.rollout.members;
    let in_state = |state| count(members.iter().filter(|member| member.state == state));
    let completed = plan.ledger.completed.as_ref();
    AddonSetStatus {
        clusters: count(members),
        updated_clusters: count(members) - in_state(State::Due),
        ready_clusters: in_state(State::Done),
        failed_clusters: in_state(State::Failed),
        outdated: members.iter().filter(|it| it.state == State::Due).map(|it| it.name.clone()).collect(),
        skipped: skipped(plan).take(MOST_LISTED).collect(),
        revision: plan.ledger.destination().map(|revision| revision.id.clone()).unwrap_or_default(),
        completed_revision: completed.map(|revision| revision.id.clone()).unwrap_or_default(),
        version: completed.map(|revision| revision.template.version.clone()).unwrap_or_default(),
        rollout: plan.rollout.progress.clone(),
        removal: plan.removal.progress.clone(),
        ..AddonSetStatus::default()
    }
}

fn skipped(plan: &Plan) -> impl Iterator<Item = SkippedCluster> {
    let unfinished = everyone(plan).filter(|member| member.state != State::Done);
    unfinished
        .filter_map(|member| Some(SkippedCluster { name: member.name.clone(), reason: member.obstacle? }))
}

fn everyone(plan: &Plan) -> impl Iterator<Item = &Member> {
    plan.rollout.members.iter().chain(&plan.removal.members)
}

/// The most pressing reason why the fleet is not as the spec wants it.
pub(super) fn problem(plan: &Plan) -> Option<Problem> {
    let about = |subject: &str, Problem { reason, message }| Problem {
        reason,
        message: format!("{subject}: {message}"),
    };
    let latest = plan.ledger.latest.as_ref().map_or("", |latest| &latest.id);
    let rollout = match (&plan.ledger.rejection, plan.rollout.problem.clone()) {
        (Some(cause), Some(problem)) => {
            Some(about(&format!("rolling revision {latest} back, as {cause}"), problem))
        }
        (Some(cause), None) => Some(Reason::RolledBack.because(format!(
            "revision {latest} was rolled back, as {cause}; change the input, or run `davit retry`"
        ))),
        (None, problem) => problem.map(|problem| about(&format!("revision {latest}"), problem)),
    };
    let removal = plan.removal.problem.clone().map(|problem| about("uninstalling", problem));

    let listing = |reason: Reason, words: &str, wanted: fn(&Member) -> bool| {
        let members: Vec<_> = everyone(plan).filter(|member| wanted(member)).collect();
        (!members.is_empty()).then(|| reason.because(words.replace("{}", &describe(&members))))
    };
    let taken = "on {}, the name SET-CLUSTER is another Addon's; delete that one with deletionPolicy Orphan";
    let passed_over: Vec<_> = skipped(plan).map(|it| format!("{} ({:?})", it.name, it.reason)).collect();
    let passed_over = (!passed_over.is_empty()).then(|| {
        Reason::ClustersSkipped.because(format!("skipped for now: {}", join_first(passed_over, ", ")))
    });
    // A first rollout would otherwise report these as merely skipped.
    let rollout = rollout.filter(|problem| problem.reason != Reason::ClustersSkipped);
    rollout
        .or(removal)
        .or_else(|| listing(Reason::Conflict, taken, |it| it.obstacle == Some(SkipReason::Conflict)))
        .or_else(|| listing(Reason::ClustersFailed, "stalled on {}", |it| it.state == State::Failed))
        .or_else(|| {
            listing(Reason::Progressing, "waiting for {}", |it| {
                it.state != State::Done && it.obstacle.is_none()
            })
        })
        .or(passed_over)
        .or_else(|| plan.rollout.problem.clone())
}

/// `status` with the conditions that follow from `problem`. `written` is the status before.
pub(super) fn conclude(
    mut status: AddonSetStatus,
    problem: Option<&Problem>,
    written: &AddonSetStatus,
    generation: Option<i64>,
    now: Timestamp,
) -> AddonSetStatus {
    let readiness = match problem.cloned() {
        None => Readiness::Ready,
        Some(problem) if PASSING.contains(&problem.reason) => Readiness::Reconciling(problem),
        Some(problem) => Readiness::Stalled(problem),
    };
    status.conditions = Conditions { previous: &written.conditions, generation, now }.readiness(&readiness);
    Conditions::shorten(&mut status.conditions);
    status.reason = summary(&status.conditions);
    status.observed_generation = generation;
    status
}

/// The events that a change of status calls for, once it is written.
pub(super) fn events(old: &AddonSetStatus, new: &AddonSetStatus) -> Vec<Event> {
    let mut events = Vec::new();
    if let Some(rollout) = &new.rollout
        && old.rollout.as_ref().is_none_or(|old| old.revision != rollout.revision)
    {
        events.push(Event::normal(
            Reason::RolloutStarted,
            format!("moving clusters to revision {}", rollout.revision),
        ));
    }
    if old.rollout.is_some() && new.rollout.is_none() && !new.completed_revision.is_empty() {
        let note = format!(
            "{} of {} clusters are Ready at revision {}",
            new.ready_clusters, new.clusters, new.revision
        );
        events.push(Event::normal(Reason::RolloutCompleted, note));
    }
    if old.removal.is_none() && new.removal.is_some() {
        events.push(Event::warning(
            Reason::UninstallStarted,
            "uninstalling from the clusters that have left the set",
        ));
    }
    events
        .extend(new_stall(&old.conditions, &new.conditions).map(|it| Event::warning(it.reason, it.message)));
    events
}
