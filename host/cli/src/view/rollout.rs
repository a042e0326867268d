//! One WorkloadRollout in brief.

use davit_api::{Condition, RollingState, WorkloadKind, WorkloadRolloutStatus};
use davit_engine::k8s::Object;
use serde::Serialize;

use super::addon::UNSEEN;
use super::batch_of;

/// One WorkloadRollout in brief.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RolloutRow {
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) workload_kind: Option<WorkloadKind>,
    pub(crate) revision: String,
    pub(crate) state: RollingState,
    pub(crate) upgraded_ready_replicas: u32,
    /// None until the spec is verified.
    pub(crate) target_size: Option<u32>,
    pub(crate) batch: u32,
    pub(crate) batches: usize,
    pub(crate) ready: bool,
    pub(crate) reason: String,
}

impl RolloutRow {
    pub(crate) fn of(rollout: &Object) -> Self {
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

    /// Such as `1/6, batch 1 of 3`.
    pub(crate) fn progress(&self) -> String {
        let Some(size) = self.target_size else { return String::new() };
        let pods = format!("{}/{size}", self.upgraded_ready_replicas);
        match self.batches > 0 && self.state != RollingState::RolloutSucceed {
            true => format!("{pods}, {}", batch_of(self.batch, self.batches)),
            false => pods,
        }
    }
}
