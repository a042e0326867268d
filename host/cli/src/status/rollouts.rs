//! The table of WorkloadRollouts, with one line for each.

use davit_api::{Condition, RollingState, WorkloadKind, WorkloadRolloutStatus};
use davit_engine::k8s::Object;
use serde::Serialize;

use super::overview::{UNSEEN, truncate_reason};
use crate::table::table;

/// One WorkloadRollout in brief.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RolloutRow {
    namespace: String,
    name: String,
    workload_kind: Option<WorkloadKind>,
    revision: String,
    state: RollingState,
    upgraded_ready_replicas: u32,
    /// None until the spec is verified.
    target_size: Option<u32>,
    batch: u32,
    batches: usize,
    ready: bool,
    reason: String,
}

impl RolloutRow {
    pub(super) fn of(rollout: &Object) -> Self {
        let status: WorkloadRolloutStatus = rollout.status();
        let is_current = Some(status.observed_generation) == rollout.generation();
        let ready = status.conditions.iter().find(|it| is_current && it.kind == Condition::READY);
        Self {
            namespace: rollout.namespace().into(),
            name: rollout.name().into(),
            workload_kind: status.workload_kind,
            state: status.rolling_state,
            upgraded_ready_replicas: status.upgraded_ready_replicas,
            target_size: status.rollout_target_size.try_into().ok(),
            batch: status.current_batch,
            batches: status.attempt.map_or(0, |attempt| attempt.batches.len()),
            ready: ready.is_some_and(Condition::is_true),
            reason: match ready {
                Some(ready) if ready.is_true() => String::new(),
                Some(ready) => format!("{}: {}", ready.reason, ready.message),
                None => UNSEEN.into(),
            },
            revision: status.last_target_revision,
        }
    }

    /// Such as `1/6, batch 0 (0 to 2)`.
    fn progress(&self) -> String {
        let Some(size) = self.target_size else { return String::new() };
        let pods = format!("{}/{size}", self.upgraded_ready_replicas);
        match self.batches.checked_sub(1).filter(|_| self.state != RollingState::RolloutSucceed) {
            Some(last) => format!("{pods}, batch {} (0 to {last})", self.batch),
            None => pods,
        }
    }
}

/// None if there are no rows.
pub(super) fn text(rows: &[RolloutRow]) -> Option<String> {
    let header = ["NAMESPACE", "WORKLOADROLLOUT", "REVISION", "PROGRESS", "STATE", "READY", "REASON"]
        .map(String::from);
    let line = |row: &RolloutRow| {
        let (ready, reason) = (if row.ready { "yes" } else { "no" }, truncate_reason(&row.reason));
        [&row.namespace, &row.name, &row.revision, &row.progress(), &row.state.to_string(), ready, &reason]
            .map(String::from)
    };
    (!rows.is_empty()).then(|| table([header].into_iter().chain(rows.iter().map(line))))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_line_shows_the_batch_and_never_the_readiness_of_an_older_spec() {
        let row = |generation: i64, state: &str, ready: &str| {
            let goal = json!({"replicas": 1, "maxUnavailable": 0});
            let condition = json!({
                "type": "Ready", "status": ready, "reason": "Paused", "message": "why",
                "lastTransitionTime": "2026-01-01T00:00:00Z",
            });
            let status = json!({
                "observedGeneration": 1, "rollingState": state, "lastTargetRevision": "v2", "rolloutTargetSize": 6,
                "upgradedReadyReplicas": 1, "conditions": [condition],
                "attempt": {"destination": "", "route": "", "method": "Pair", "batches": [goal, goal]},
            });
            let metadata = json!({"namespace": "ns", "name": "web", "generation": generation});
            let rollout = json!({"apiVersion": "v1", "kind": "WorkloadRollout", "metadata": metadata, "status": status});
            RolloutRow::of(&rollout.try_into().unwrap())
        };
        let rows = [
            row(1, "rollingInBatches", "False"),
            row(1, "rolloutSucceed", "True"),
            row(2, "rolloutSucceed", "True"),
        ];
        let expected = [
            "NAMESPACE  WORKLOADROLLOUT  REVISION  PROGRESS               STATE             READY  REASON",
            "ns         web              v2        1/6, batch 0 (0 to 1)  rollingInBatches  no     Paused: why",
            "ns         web              v2        1/6                    rolloutSucceed    yes",
            "ns         web              v2        1/6                    rolloutSucceed    no     the host has not seen this spec yet",
        ];
        assert_eq!(text(&rows).unwrap().lines().collect::<Vec<_>>(), expected);
    }
}
