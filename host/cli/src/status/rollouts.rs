//! The table of WorkloadRollouts, with one line for each.

use super::overview::truncate_reason;
use crate::table::table;
use crate::view::RolloutRow;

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
            "NAMESPACE  WORKLOADROLLOUT  REVISION  PROGRESS           STATE             READY  REASON",
            "ns         web              v2        1/6, batch 1 of 2  rollingInBatches  no     Paused: why",
            "ns         web              v2        1/6                rolloutSucceed    yes",
            "ns         web              v2        1/6                rolloutSucceed    no     the host has not seen this spec yet",
        ];
        assert_eq!(text(&rows).unwrap().lines().collect::<Vec<_>>(), expected);
    }
}
