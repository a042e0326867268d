//! A set's counts, conditions and events.

use davit_api::{AddonSetStatus, Problem, Reason, SkipReason, SkippedCluster, keys};
use jiff::Timestamp;

use super::history::SetHistory;
use super::member::{MemberState, RolloutMember, count, describe};
use super::plan::SetPlan;
use crate::k8s::Object;
use crate::ports::Event;
use crate::render::unknown_annotations_of_resource;
use crate::status::{Conditions, Readiness, new_stall, summary};
use crate::text::join_first;

const MAX_LISTED: usize = 100;

/// The reasons that make a set Reconciling. Any other makes it Stalled.
pub(super) const RECONCILING_REASONS: [Reason; 11] = [
    Reason::Progressing,
    Reason::Soaking,
    Reason::Paused,
    Reason::Held,
    Reason::WindowClosed,
    Reason::PluginMissing,
    Reason::Fetching,
    Reason::ValuesMissing,
    Reason::WebhookFailed,
    Reason::ClustersSkipped,
    Reason::ClustersLost,
];

/// The status that goes with `plan`, without its conditions.
pub(super) fn from_plan(plan: &SetPlan) -> AddonSetStatus {
    let members = &plan.rollout.members;
    let in_state = |state| count(members.iter().filter(|member| member.state == state));
    let completed = plan.history.completed();
    AddonSetStatus {
        clusters: count(members),
        updated_clusters: count(members) - in_state(MemberState::Pending),
        ready_clusters: in_state(MemberState::Done),
        failed_clusters: in_state(MemberState::Failed),
        outdated: members
            .iter()
            .filter(|it| it.state == MemberState::Pending)
            .map(|it| it.name.clone())
            .collect(),
        failed: members
            .iter()
            .filter(|it| it.state == MemberState::Failed)
            .map(|it| it.name.clone())
            .take(MAX_LISTED)
            .collect(),
        skipped: skipped(plan).take(MAX_LISTED).collect(),
        revision: plan.history.target.clone(),
        completed_revision: plan.history.completed.clone(),
        version: completed.map(|revision| revision.template.version.clone()).unwrap_or_default(),
        rollout: plan.rollout.progress.clone(),
        removal: plan.removal.progress.clone(),
        ..AddonSetStatus::default()
    }
}

fn skipped(plan: &SetPlan) -> impl Iterator<Item = SkippedCluster> {
    let unfinished = all_members(plan).filter(|member| member.state != MemberState::Done);
    unfinished
        .filter_map(|member| Some(SkippedCluster { name: member.name.clone(), reason: member.skip_reason? }))
}

pub(super) fn all_members(plan: &SetPlan) -> impl Iterator<Item = &RolloutMember> {
    plan.rollout.members.iter().chain(&plan.removal.members)
}

/// The problems of the rollout, the uninstall, clusters' own inputs and their values, apart from mere skips.
pub(super) fn concurrent_problems(plan: &SetPlan) -> Vec<Problem> {
    let SetHistory { latest, target, rejection, .. } = &plan.history;
    let is_rolling_back = plan.rollout.progress.as_ref().is_some_and(|progress| progress.rolling_back);
    let unskipped = plan.rollout.problem.clone().filter(|problem| problem.reason != Reason::ClustersSkipped);
    let rollout = match (rejection.as_ref().map(|rejection| &rejection.cause), unskipped) {
        (Some(cause), Some(problem)) if is_rolling_back => {
            Some(about(&format!("rolling revision {latest} back, as {cause}"), problem))
        }
        (Some(cause), None) if !plan.rollout.members.is_empty() => Some(Reason::RolledBack.because(format!(
            "revision {latest} was rolled back, as {cause}; change the input, or run `davit retry`"
        ))),
        (_, problem) => problem.map(|problem| about(&format!("revision {target}"), problem)),
    };
    let removal = plan.removal.problem.clone().map(|problem| about("uninstalling", problem));
    let own_inputs = own_inputs_problem(plan).filter(|problem| problem.reason != Reason::ClustersSkipped);
    [rollout, removal, own_inputs, values_problem(plan)].into_iter().flatten().collect()
}

fn own_inputs_problem(plan: &SetPlan) -> Option<Problem> {
    plan.own_inputs.clone().map(|delay| about("clusters' own inputs", delay.problem))
}

fn about(subject: &str, Problem { reason, message }: Problem) -> Problem {
    Problem { reason, message: format!("{subject}: {message}") }
}

/// The most important reason why the fleet does not match the spec.
pub(super) fn problem(plan: &SetPlan) -> Option<Problem> {
    let listing = |reason: Reason, words: &str, wanted: fn(&RolloutMember) -> bool| {
        let members: Vec<_> = all_members(plan).filter(|member| wanted(member)).collect();
        (!members.is_empty()).then(|| reason.because(words.replace("{}", &describe(&members))))
    };
    let taken = "on {}, the name SET-CLUSTER is another Addon's; delete that one with deletionPolicy Orphan";
    let skips: Vec<_> = skipped(plan).map(|it| format!("{} ({:?})", it.name, it.reason)).collect();
    let skips = (!skips.is_empty())
        .then(|| Reason::ClustersSkipped.because(format!("skipped for now: {}", join_first(skips, ", "))));
    // These go on side by side, so none may hide what another waits for. ClustersSkipped comes last.
    // Otherwise a first rollout would report a name conflict or a failure as a mere skip.
    concurrent_problems(plan)
        .into_iter()
        .reduce(|first, next| first.reason.because(format!("{first}. Also: {next}")))
        .or_else(|| listing(Reason::Conflict, taken, |it| it.skip_reason == Some(SkipReason::Conflict)))
        .or_else(|| listing(Reason::ClustersFailed, "stalled on {}", |it| it.state == MemberState::Failed))
        .or_else(|| {
            listing(Reason::Progressing, "waiting for {}", |it| {
                it.state != MemberState::Done && it.skip_reason.is_none()
            })
        })
        .or(skips)
        .or_else(|| own_inputs_problem(plan))
        .or_else(|| plan.rollout.problem.clone())
}

/// The clusters whose values are missing or invalid, with the problem of the first.
fn values_problem(plan: &SetPlan) -> Option<Problem> {
    let (first, problem) = plan.values_problems.first_key_value()?;
    Some(problem.reason.because(match plan.values_problems.len() {
        1 => format!("on {first}: {problem}"),
        _ => format!("on {} ({first}: {problem})", join_first(plan.values_problems.keys(), ", ")),
    }))
}

/// What a held set reports if it has work to do.
pub(super) fn held() -> Problem {
    Reason::Held.because(format!("no Addon is changed while the set has the annotation {}", keys::HOLD))
}

/// `status` with the conditions that follow from `problem`. `stored` is the status in the API server.
pub(super) fn with_conditions(
    mut status: AddonSetStatus,
    problem: Option<&Problem>,
    stored: &AddonSetStatus,
    set: &Object,
    now: Timestamp,
) -> AddonSetStatus {
    let readiness = match problem.cloned() {
        None => Readiness::Ready,
        Some(problem) if RECONCILING_REASONS.contains(&problem.reason) => Readiness::Reconciling(problem),
        Some(problem) => Readiness::Stalled(problem),
    };
    let generation = set.generation();
    let build = Conditions { previous: &stored.conditions, generation, now };
    status.conditions = build.readiness(&readiness);
    status.conditions.extend(build.annotation_ignored(unknown_annotations_of_resource(set)));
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
        let message = format!(
            "{} of {} clusters are Ready at revision {}",
            new.ready_clusters, new.clusters, new.revision
        );
        events.push(Event::normal(Reason::RolloutCompleted, message));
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
