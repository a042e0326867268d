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
    Status {
        observed_generation: generation,
        conditions,
        batch_progress: batch_progress(working),
        ..working.clone()
    }
}

/// Such as `2/3`, counted from 1. It is `none` before the first batch and after success.
fn batch_progress(status: &Status) -> String {
    let batches = status.attempt.as_ref().map_or(0, |attempt| attempt.batches.len());
    let number = (status.current_batch as usize).saturating_add(1);
    match status.rolling_state {
        State::RollingInBatches | State::Finalising | State::RolloutFailing | State::RolloutFailed
            if number <= batches =>
        {
            format!("{number}/{batches}")
        }
        _ => Status::NO_BATCH.into(),
    }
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_batch_is_shown_from_one_until_the_rollout_succeeds() {
        let goal = json!({"replicas": 1, "maxUnavailable": 0});
        let attempt = json!({"destination": "", "route": "", "method": "Pair", "batches": [goal, goal]});
        for (state, index, attempt, expected) in [
            ("rollingInBatches", 0, attempt.clone(), "1/2"),
            ("rolloutFailed", 1, attempt.clone(), "2/2"),
            ("rolloutSucceed", 1, attempt, "none"),
            ("verifyingSpec", 0, json!(null), "none"),
            ("rolloutFailed", 0, json!(null), "none"),
        ] {
            let status = json!({"rollingState": state, "currentBatch": index, "attempt": attempt});
            assert_eq!(batch_progress(&serde_json::from_value(status).unwrap()), expected, "{state}");
        }
    }
}
