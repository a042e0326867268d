//! The conditions and events that people and tools read.

use davit_api::{Problem, Reason, RollingState as State, WorkloadRolloutStatus as Status};
use jiff::Timestamp;

use crate::ports::Event;
use crate::status::{Conditions, Readiness, new_stall};

/// The Ready, Reconciling and Stalled conditions in one value. Unlike [`Readiness`], it tells a pause apart.
pub(super) enum RolloutReadiness {
    Ready,
    Reconciling(Problem),
    /// Reconciling, and waiting for the user.
    Paused(Problem),
    Stalled(Problem),
}

impl RolloutReadiness {
    /// For a status that is saved part-way through a reconcile.
    pub(super) fn progressing(status: &Status) -> Self {
        Self::Reconciling(Reason::Progressing.because(format!("moving to {}", status.last_target_revision)))
    }
}

/// `working` with its conditions. `stored` is the status in the API server.
pub(super) fn with_conditions(
    working: &Status,
    stored: &Status,
    state: &RolloutReadiness,
    generation: i64,
    now: Timestamp,
) -> Status {
    let readiness = match state {
        RolloutReadiness::Ready => Readiness::Ready,
        RolloutReadiness::Reconciling(why) | RolloutReadiness::Paused(why) => {
            Readiness::Reconciling(why.clone())
        }
        RolloutReadiness::Stalled(why) => Readiness::Stalled(why.clone()),
    };
    let why = readiness.problem();
    let build = Conditions { previous: &stored.conditions, generation: Some(generation), now };
    let mut conditions = build.readiness(&readiness);
    conditions.extend(match (working.rolling_state, state) {
        (State::RolloutSucceed, _) => Some(build.one("RolloutSucceed", true, None)),
        (State::RolloutFailed, _) => Some(build.one("RolloutFailed", true, why)),
        (_, RolloutReadiness::Paused(_)) => Some(build.one("BatchPaused", true, why)),
        _ => None,
    });
    Conditions::shorten(&mut conditions);
    Status { observed_generation: generation, conditions, ..working.clone() }
}

/// The events that a change of status calls for, once it is written.
pub(super) fn events(old: &Status, new: &Status) -> Vec<Event> {
    let identity =
        |status: &Status| status.attempt.as_ref().map(|it| (it.destination.clone(), it.route.clone()));
    let has_ended =
        |status: &Status| matches!(status.rolling_state, State::RolloutSucceed | State::RolloutFailed);
    let (revision, size) = (&new.last_target_revision, new.rollout_target_size);
    let is_new =
        new.attempt.is_some() && (identity(old) != identity(new) || (has_ended(old) && !has_ended(new)));

    let mut events = Vec::new();
    if is_new {
        events.push(Event::normal(Reason::RolloutStarted, format!("moving to {size} pods of {revision}")));
    }
    if new.rolling_state == State::RolloutSucceed && (is_new || old.rolling_state != new.rolling_state) {
        events.push(Event::normal(
            Reason::RolloutSucceed,
            format!("{revision} has {size} pods, and no other revision has any"),
        ));
    }
    events
        .extend(new_stall(&old.conditions, &new.conditions).map(|it| Event::warning(it.reason, it.message)));
    events
}
