//! The steps that undo someone else's changes to the target, during a rollout and after it.

use davit_api::{Problem, Reason, RolloutAttempt, RolloutGoal};

use super::{RolloutMachine, RolloutStep, wait};
use crate::k8s::Object;
use crate::workload_rollout::drift::{self, LostFields, RepairAction};
use crate::workload_rollout::status::RolloutReadiness;
use crate::workload_rollout::workload::{Workload, delete};
use crate::workload_rollout::{batches, plan, scaling};

impl RolloutMachine<'_> {
    /// Keeps a workload as its rollout left it. Its revision has passed every gate, so a repair passes none.
    pub(super) fn maintain(
        &mut self,
        attempt: &RolloutAttempt,
        target: &Workload<'_>,
        dry_run: Option<&Result<Object, Problem>>,
    ) -> RolloutStep {
        let plan = &self.rollout.spec.rollout_plan;
        let size = drift::settled_size(self.rollout, target, self.total());
        if let Some(step) = self.repair_fields(target, (size, 0), dry_run) {
            return step;
        }
        if (target.replicas, target.partition) != (size, 0) {
            let change = if target.replicas == size {
                "given a partition".into()
            } else {
                format!("scaled to {}", target.replicas)
            };
            return self.repair(target, &change, RepairAction::Finish(target.resize(size, 0)));
        }
        if let Some(pod) = target.stuck_at_abandoned_revision().filter(|_| !plan.paused) {
            return RolloutStep::Write(vec![delete(pod)]);
        }
        // Say at once if the next upgrade would refuse the batches.
        let route = self.rollout.batches_hash();
        if attempt.route != route {
            if let Err(problem) = plan::check(plan).and_then(|()| batches::check_sum(plan, 0, size)) {
                return wait(RolloutReadiness::Stalled(problem));
            }
            self.update_attempt(|attempt| attempt.route = route);
        }
        wait(match scaling::ready(target, RolloutGoal { replicas: size, max_unavailable: 0 }) {
            Ok(()) => RolloutReadiness::Ready,
            Err(cause) => {
                RolloutReadiness::Reconciling(Reason::Unhealthy.because(self.with_pod_problem(cause, target)))
            }
        })
    }

    /// The next step in undoing an edit of the target, if it has one. `size` is its replicas and its partition.
    pub(super) fn repair_fields(
        &self,
        target: &Workload<'_>,
        size: (u32, u32),
        dry_run: Option<&Result<Object, Problem>>,
    ) -> Option<RolloutStep> {
        let lost = LostFields::find(self.rollout, &self.verified_template()?, target.object, size)?;
        let Some(dry_run) = dry_run else { return Some(RolloutStep::DryRun(lost.desired)) };
        Some(self.repair(target, &lost.describe(), lost.action(dry_run)?))
    }

    fn repair(&self, target: &Workload<'_>, change: &str, action: RepairAction) -> RolloutStep {
        let change = format!("{} was {change}", target.object.reference());
        match action {
            _ if self.rollout.spec.rollout_plan.paused => wait(RolloutReadiness::Paused(
                Reason::Paused
                    .because(format!("it is paused, and {change}; set paused to false to undo that")),
            )),
            RepairAction::Prepare(write) => RolloutStep::Write(vec![write]),
            RepairAction::Finish(write) => RolloutStep::Repair(write.into(), change),
            RepairAction::Refused(refusal) => wait(RolloutReadiness::Stalled(
                Reason::ApplyFailed.because(format!("{change}, which cannot be undone: {refusal}")),
            )),
        }
    }
}
