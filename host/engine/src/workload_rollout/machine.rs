//! The states of a rollout.
//!
//! [`RolloutMachine::step`] says what to do next, and what the status is once that has succeeded. Every step
//! must be safe to repeat: the host can die between carrying it out and saving that status.

mod repair;

use davit_api::{
    BatchRollingState as Batch, DeletionPolicy, Problem, Reason, RollingState as State, RolloutAttempt,
    RolloutGoal, RolloutMethod, Webhook, WebhookType, WorkloadKind, WorkloadRolloutStatus as Status, keys,
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::observed::ObservedObjects;
use super::ownership::{claim, orphan};
use super::plan;
use super::resource::ParsedRollout;
use super::scaling::{self, BatchPending};
use super::status::RolloutReadiness;
use super::template::WorkloadTemplate;
use super::workload::{Workload, delete};
use crate::batch::{BatchGate, batch_name};
use crate::health;
use crate::k8s::Object;
use crate::k8s::managed_fields::transfer::{ApplyKind, fold_patch};
use crate::ports::Write;
use crate::time::after;

pub(super) enum RolloutStep {
    /// Only the status changes.
    Continue,
    Write(Vec<Write>),
    /// A write that undoes someone else's change, and what that change was. It is rate-limited.
    Repair(Box<Write>, String),
    /// Apply this as a dry run, and pass the result to [`RolloutMachine::after_dry_run`].
    DryRun(Object),
    CallWebhooks(WebhookCall),
    /// Nothing can be done until something changes, or until this time.
    Wait(RolloutReadiness, Option<Timestamp>),
}

/// Webhooks that are due.
#[derive(PartialEq)]
pub(super) struct WebhookCall {
    pub(super) hook_type: WebhookType,
    pub(super) hooks: Vec<Webhook>,
    pub(super) phase: String,
    pub(super) batch: Option<u32>,
}

pub(super) struct RolloutMachine<'a> {
    pub(super) rollout: &'a ParsedRollout,
    pub(super) observed: &'a ObservedObjects,
    pub(super) now: Timestamp,
    pub(super) status: Status,
}

/// Whether the reconciler must read the target revision, and the workloads that are yet to be claimed.
pub(super) fn is_starting(status: &Status) -> bool {
    status.attempt.is_none() || status.rolling_state == State::Initializing
}

impl<'a> RolloutMachine<'a> {
    pub(super) fn step(&mut self) -> RolloutStep {
        self.decide(None)
    }

    /// Completes a [`RolloutStep::DryRun`] with its result.
    pub(super) fn after_dry_run(&mut self, result: Result<Object, Problem>) -> RolloutStep {
        if self.status.attempt.is_none() { self.verify(result) } else { self.decide(Some(&result)) }
    }

    fn decide(&mut self, dry_run: Option<&Result<Object, Problem>>) -> RolloutStep {
        let is_deleted = self.rollout.object.is_terminating();
        let Some(attempt) = self.status.attempt.clone() else {
            return if is_deleted {
                self.finish_deletion()
            } else {
                self.locate().unwrap_or_else(|it| self.refuse(it))
            };
        };
        if !self.rollout.has_finalizer() {
            return RolloutStep::Write(vec![Write::add_finalizer(
                &self.rollout.object,
                keys::ROLLOUT_FINALIZER,
            )]);
        }
        let target = self.target();
        // Right after a resize, no pod counts as ready until the workload's controller has seen it. Keep the
        // last count meanwhile.
        if target.as_ref().is_none_or(|target| target.is_observed) {
            self.status.upgraded_ready_replicas = target.as_ref().map_or(0, |target| target.ready);
        }
        let has_new_target = attempt.destination != self.rollout.target_hash();
        let is_outdated = has_new_target || attempt.route != self.rollout.batches_hash();
        match (self.status.rolling_state, target) {
            (State::RolloutSucceed | State::RolloutFailed, _) if is_deleted => self.finish_deletion(),
            (State::RolloutDeleting, _) => self.finalize(State::RolloutFailed),
            _ if is_deleted => self.enter(State::RolloutDeleting),
            (State::RolloutFailing, _) => self.finalize(State::RolloutFailed),
            (State::RolloutAbandoning, _) => self.finalize(State::LocatingTargetApp),
            (State::RolloutFailed, _) => match attempt.failure {
                Some(failure) if attempt.failed_at == self.rollout.retry_key() => {
                    wait(RolloutReadiness::Stalled(failure))
                }
                _ => self.enter(State::LocatingTargetApp),
            },
            (State::RolloutSucceed, Some(target)) if !has_new_target => {
                self.maintain(&attempt, &target, dry_run)
            }
            (State::RolloutSucceed, None) if !has_new_target => {
                self.status.unfinished_size = Some(self.total());
                self.enter(State::LocatingTargetApp)
            }
            (State::RolloutSucceed | State::LocatingTargetApp | State::VerifyingSpec, _) => {
                self.enter(State::LocatingTargetApp)
            }
            (State::Initializing, _) if !is_outdated => self.initialize(&attempt),
            (State::RollingInBatches, Some(target)) if !is_outdated => {
                let size = (target.replicas, target.partition.min(target.replicas));
                self.repair_fields(&target, size, dry_run).unwrap_or_else(|| self.roll(&attempt, &target))
            }
            (State::Finalising, Some(target)) if !has_new_target => {
                let old = self.old(&target);
                if old.is_empty() {
                    return self.finalize(State::RolloutSucceed);
                }
                RolloutStep::Write(old.iter().map(|old| delete(old.object)).collect())
            }
            // The spec asks for something else, or the target is gone.
            (State::Initializing | State::RollingInBatches | State::Finalising, _) => {
                self.enter(State::RolloutAbandoning)
            }
        }
    }

    fn locate(&mut self) -> Result<RolloutStep, Problem> {
        let (rollout, observed) = (self.rollout, self.observed);
        plan::check(&rollout.spec.rollout_plan)?;
        let Some(template) = WorkloadTemplate::of(rollout, observed.revision.as_ref())? else {
            self.status.rolling_state = State::LocatingTargetApp;
            let name = &rollout.spec.target_revision_name;
            let missing =
                Reason::RevisionMissing.because(format!("the ControllerRevision {name} does not exist"));
            return Ok(wait(RolloutReadiness::Reconciling(missing)));
        };
        plan::check_claims(rollout, &self.status, &template, observed)?;
        let Some(live) = observed.workload(&template.address()) else {
            return Ok(RolloutStep::DryRun(template.desired(rollout, None, 0, 0)));
        };
        let is_in_place = template.kind != WorkloadKind::Deployment;
        let unsettled = if live.object.is_terminating() {
            Some(format!("{} is being deleted", template.address()))
        } else if is_in_place {
            scaling::observed(&live).err()
        } else {
            None
        };
        if let Some(cause) = unsettled {
            self.status.rolling_state = State::VerifyingSpec;
            return Ok(wait(RolloutReadiness::Reconciling(Reason::Progressing.because(cause))));
        }
        // Take over the fields that kubectl or another known installer set. Otherwise no revision could remove
        // them by leaving them out.
        let named = Object::named(&template.address());
        let is_adopting = is_in_place && !rollout.has_claimed(live.object);
        if is_adopting && let Some(patch) = fold_patch(live.object, &[], ApplyKind::Adoption(&named)) {
            return Ok(RolloutStep::Write(vec![Write::JsonPatch(template.address(), patch)]));
        }
        Ok(RolloutStep::DryRun(template.desired(rollout, Some(live.object), live.replicas, 0)))
    }

    fn verify(&mut self, dry_run: Result<Object, Problem>) -> RolloutStep {
        let started = dry_run.and_then(|dry_run| {
            let start =
                |template| plan::start(self.rollout, &self.status, &template, &dry_run, self.observed);
            WorkloadTemplate::of(self.rollout, self.observed.revision.as_ref())?.map(start).transpose()
        });
        match started {
            Ok(status) => self.status = status.unwrap_or_else(|| self.status.clone()),
            Err(problem) => return self.refuse(problem),
        }
        RolloutStep::Continue
    }

    /// Fails without starting an attempt. Every reconcile then verifies the spec again, so the rollout starts
    /// once the cause is gone.
    fn refuse(&mut self, problem: Problem) -> RolloutStep {
        self.status.rolling_state = State::RolloutFailed;
        wait(RolloutReadiness::Stalled(problem))
    }

    /// Claims the workloads, and applies the target in a way that replaces no pod yet.
    fn initialize(&mut self, attempt: &RolloutAttempt) -> RolloutStep {
        let (rollout, observed) = (self.rollout, self.observed);
        let may_claim =
            |it: &WorkloadTemplate| plan::check_claims(rollout, &self.status, it, observed).is_ok();
        let Some(template) = self.verified_template().filter(may_claim) else {
            return self.enter(State::RolloutAbandoning);
        };
        if !attempt.approved {
            self.update_attempt(|attempt| attempt.approved = true);
            return self.call(WebhookType::InitializeRollout, State::Initializing, None);
        }
        let (target, old): (_, Vec<_>) =
            (observed.workload(&template.address()), observed.others(&template.address()).collect());
        let (current, total) = (target.as_ref().map_or(0, |target| target.replicas), self.total());
        let (replicas, partition) = match attempt.method {
            RolloutMethod::Scale => (current, 0),
            RolloutMethod::InPlace => (current, current),
            RolloutMethod::Pair => match old.iter().chain(&target).try_for_each(scaling::drained) {
                Ok(()) => (scaling::starting_size(total, current, &old), 0),
                Err(cause) => return self.wait_for_pods(cause),
            },
        };
        let mut writes = template.history_writes(rollout, observed.revision.as_ref(), &observed.history);
        writes.extend(
            old.iter().filter(|old| !rollout.has_claimed(old.object)).map(|old| claim(rollout, old.object)),
        );
        let live = target.map(|target| target.object);
        let object = template.desired(rollout, live, replicas, partition);
        writes.push(if live.is_some() { Write::Apply(object) } else { Write::Create(object) });
        self.enter(State::RollingInBatches);
        RolloutStep::Write(writes)
    }

    fn roll(&mut self, attempt: &RolloutAttempt, target: &Workload<'_>) -> RolloutStep {
        let (plan, index) = (&self.rollout.spec.rollout_plan, self.status.current_batch);
        let state = self.status.batch_rolling_state;
        let gate = BatchGate { paused: plan.paused, partition: plan.batch_partition };
        let Some(&goal) = attempt.batches.get(index as usize) else {
            return self.enter(State::RolloutAbandoning);
        };
        let next = index + u32::from(state == Batch::BatchReady);
        if let Some(pause) = gate.pause_cause(next) {
            self.reset_deadline();
            let message = format!("{} waits: {pause}", batch_name(next));
            return wait(RolloutReadiness::Paused(Reason::Paused.because(message)));
        }
        match state {
            Batch::BatchInitializing => {
                self.status.batch_rolling_state = Batch::BatchInRolling;
                self.status.upgraded_replicas = goal.replicas;
                self.call(WebhookType::PreBatchRollout, state, Some(index))
            }
            Batch::BatchInRolling | Batch::BatchVerifying => self.roll_batch(attempt.method, goal, target),
            Batch::BatchFinalizing => {
                self.status.batch_rolling_state = Batch::BatchReady;
                if index as usize + 1 == attempt.batches.len() {
                    self.status.rolling_state = State::Finalising;
                }
                self.call(WebhookType::PostBatchRollout, state, Some(index))
            }
            Batch::BatchReady => {
                self.status.batch_rolling_state = Batch::BatchInitializing;
                self.status.current_batch += 1;
                RolloutStep::Continue
            }
        }
    }

    fn roll_batch(&mut self, method: RolloutMethod, goal: RolloutGoal, target: &Workload<'_>) -> RolloutStep {
        let (total, strategy) =
            (self.total(), self.rollout.spec.rollout_plan.rollout_strategy.unwrap_or_default());
        let original = self.status.rollout_original_size;
        let progress = match method {
            RolloutMethod::Pair => scaling::pair(strategy, total, goal, target, &self.old(target)),
            RolloutMethod::InPlace => scaling::in_place(original, total, goal, target),
            RolloutMethod::Scale if total < original => scaling::scale_down(goal, target),
            RolloutMethod::Scale => scaling::scale_up(goal, target),
        };
        let (state, cause) = match progress {
            Err(BatchPending::Write(write)) => return RolloutStep::Write(vec![*write]),
            Err(BatchPending::Rolling(cause)) => (Batch::BatchInRolling, cause),
            Err(BatchPending::Verifying(cause)) => (Batch::BatchVerifying, cause),
            Ok(()) => {
                self.status.batch_rolling_state = Batch::BatchFinalizing;
                self.reset_deadline();
                return RolloutStep::Continue;
            }
        };
        self.status.batch_rolling_state = state;
        self.wait_for_pods(self.with_pod_problem(cause, target))
    }

    /// The progress deadline resets only when more pods are ready than ever before in this wait, so a
    /// flapping pod does not extend it.
    fn wait_for_pods(&mut self, cause: String) -> RolloutStep {
        let (ready, limit) = (self.status.upgraded_ready_replicas, self.rollout.spec.progress_deadline());
        let since = (self.status.attempt.as_ref().filter(|attempt| ready <= attempt.most_ready))
            .and_then(|attempt| attempt.last_progress.as_ref())
            .map_or(after(self.now, Default::default()), |time| time.0);
        self.update_attempt(|attempt| {
            (attempt.last_progress, attempt.most_ready) = (Some(Time(since)), attempt.most_ready.max(ready))
        });
        let (deadline, index) = (after(since, limit), self.status.current_batch);
        if self.now < deadline {
            return RolloutStep::Wait(
                RolloutReadiness::Reconciling(Reason::Progressing.because(cause)),
                Some(deadline),
            );
        }
        let failure = Reason::TimedOut.because(format!(
            "{} made no progress for {}: {cause}; change the spec, or set the annotation {}",
            batch_name(index),
            davit_api::Interval(limit),
            keys::RETRY
        ));
        let retry_key = self.rollout.retry_key();
        self.update_attempt(|attempt| (attempt.failure, attempt.failed_at) = (Some(failure), retry_key));
        self.enter(State::RolloutFailing)
    }

    /// The template of this attempt. None if its ControllerRevision is gone, or now holds another.
    fn verified_template(&self) -> Option<WorkloadTemplate> {
        let template = WorkloadTemplate::of(self.rollout, self.observed.revision.as_ref()).ok()??;
        (template.hash == self.status.target_generation).then_some(template)
    }

    fn with_pod_problem(&self, cause: String, target: &Workload<'_>) -> String {
        let pod_problem = health::cause(target.object, &self.observed.pods);
        pod_problem.map(|pod_problem| format!("{cause}: {pod_problem}")).unwrap_or(cause)
    }

    /// Orphans or deletes the claimed workloads, and then removes the finalizer.
    fn finish_deletion(&self) -> RolloutStep {
        let ObservedObjects { workloads, history, is_crd_deleted, .. } = self.observed;
        let held = workloads.iter().filter(|it| self.rollout.has_claimed(it) && !it.is_terminating());
        let history = history.iter().filter(|revision| !revision.is_terminating());
        let writes: Vec<_> = match self.rollout.spec.deletion_policy {
            Some(DeletionPolicy::Delete) if !is_crd_deleted && !self.status.adopting => {
                held.chain(history).map(delete).collect()
            }
            _ => held.map(|workload| orphan(self.rollout, workload)).collect(),
        };
        if writes.is_empty() {
            return RolloutStep::Write(vec![Write::remove_finalizer(
                &self.rollout.object,
                keys::ROLLOUT_FINALIZER,
            )]);
        }
        RolloutStep::Write(writes)
    }

    /// Calls the finalize-rollout webhooks, and then enters `next`.
    fn finalize(&mut self, next: State) -> RolloutStep {
        let call = self.call(WebhookType::FinalizeRollout, self.status.rolling_state, None);
        self.enter(next);
        call
    }

    fn call(&self, hook_type: WebhookType, phase: impl ToString, batch: Option<u32>) -> RolloutStep {
        let plan = &self.rollout.spec.rollout_plan;
        let is_listed = self.status.attempt.as_ref().is_some_and(|attempt| !attempt.default_batch);
        let listed =
            if is_listed { batch.and_then(|index| plan.rollout_batches.get(index as usize)) } else { None };
        let hooks =
            plan.rollout_webhooks.iter().chain(listed.into_iter().flat_map(|it| &it.batch_rollout_webhooks));
        let hooks: Vec<_> = hooks.filter(|hook| hook.kind == hook_type).cloned().collect();
        if hooks.is_empty() {
            RolloutStep::Continue
        } else {
            RolloutStep::CallWebhooks(WebhookCall { hook_type, hooks, phase: phase.to_string(), batch })
        }
    }

    fn enter(&mut self, state: State) -> RolloutStep {
        self.reset_deadline();
        let status = &mut self.status;
        status.rolling_state = state;
        match state {
            State::LocatingTargetApp => {
                *status = Status {
                    last_source_revision: match status.unfinished_size {
                        Some(_) => std::mem::take(&mut status.last_source_revision),
                        None => String::new(),
                    },
                    last_target_revision: std::mem::take(&mut status.last_target_revision),
                    workload_kind: status.workload_kind,
                    unfinished_size: status.unfinished_size,
                    adopting: status.adopting,
                    last_route: status.attempt.take().map(|attempt| attempt.route).unwrap_or_default(),
                    ..Status::default()
                };
            }
            State::RolloutSucceed => {
                status.last_applied_pod_template_identifier.clone_from(&status.target_generation);
                (status.unfinished_size, status.adopting) = (None, false);
            }
            _ => status.batch_rolling_state = Batch::BatchInitializing,
        }
        RolloutStep::Continue
    }

    fn reset_deadline(&mut self) {
        self.update_attempt(|attempt| (attempt.last_progress, attempt.most_ready) = (None, 0));
    }

    fn update_attempt(&mut self, change: impl FnOnce(&mut RolloutAttempt)) {
        self.status.attempt.as_mut().map(change);
    }

    fn total(&self) -> u32 {
        self.status.rollout_target_size.try_into().unwrap_or(0)
    }

    /// The attempt's target workload. None if it is gone, being deleted, or no longer claimed.
    fn target(&self) -> Option<Workload<'a>> {
        self.observed
            .workload(&self.rollout.last_target(&self.status)?)
            .filter(|it| self.rollout.has_claimed(it.object) && !it.object.is_terminating())
    }

    fn old(&self, target: &Workload<'_>) -> Vec<Workload<'a>> {
        self.observed
            .others(&target.object.reference())
            .filter(|old| self.rollout.has_claimed(old.object))
            .collect()
    }
}

fn wait(readiness: RolloutReadiness) -> RolloutStep {
    RolloutStep::Wait(readiness, None)
}
