//! The states of a rollout.
//!
//! [`Machine::step`] says what to do next, and what the status is once that has worked. Every step may
//! be repeated: the host can die between doing it and saving that status.

use davit_api::{
    BatchRollingState as Batch, DeletionPolicy, Problem, Reason, RollingState as State, RolloutAttempt,
    RolloutGoal, RolloutMethod, Webhook, WebhookType, WorkloadKind, WorkloadRolloutStatus as Status, keys,
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::scaling::{self, Pending};
use super::status::Standing;
use super::workload::{Workload, claim, delete, release};
use super::{Rollout, Scene, Template, plan};
use crate::batch::Gate;
use crate::health;
use crate::k8s::{Object, managed_fields};
use crate::ports::Write;
use crate::time::after;

pub(super) enum Step {
    /// Only the status changes.
    Next,
    Write(Vec<Write>),
    /// Ask the server how it would store this, and hand the answer to [`Machine::verify`].
    Preview(Object),
    Call(Call),
    /// Nothing can be done until something changes, or until this time.
    Rest(Standing, Option<Timestamp>),
}

/// Webhooks that are due.
#[derive(PartialEq)]
pub(super) struct Call {
    pub(super) moment: WebhookType,
    pub(super) hooks: Vec<Webhook>,
    pub(super) phase: String,
    pub(super) batch: Option<u32>,
}

pub(super) struct Machine<'a> {
    pub(super) rollout: &'a Rollout,
    pub(super) scene: &'a Scene,
    pub(super) now: Timestamp,
    pub(super) status: Status,
}

/// Whether the scene must hold the target revision, and the workloads that are yet to be claimed.
pub(super) fn is_starting(status: &Status) -> bool {
    status.attempt.is_none() || status.rolling_state == State::Initializing
}

impl<'a> Machine<'a> {
    pub(super) fn step(&mut self) -> Step {
        let is_deleted = self.rollout.object.is_terminating();
        let Some(attempt) = self.status.attempt.clone() else {
            return if is_deleted {
                self.let_go()
            } else {
                self.locate().unwrap_or_else(|it| self.refuse(it))
            };
        };
        if !self.rollout.has_finalizer() {
            return Step::Write(vec![self.set_finalizer(true)]);
        }
        let target = self.target();
        // Just after a resize no pod counts as ready, which is no news to report.
        if target.as_ref().is_none_or(|target| target.is_observed) {
            self.status.upgraded_ready_replicas = target.as_ref().map_or(0, |target| target.ready);
        }
        let is_elsewhere = attempt.destination != self.rollout.destination();
        let is_outdated = is_elsewhere || attempt.route != self.rollout.route();
        match (self.status.rolling_state, target) {
            (State::RolloutSucceed | State::RolloutFailed, _) if is_deleted => self.let_go(),
            (State::RolloutDeleting, _) => self.finalize(State::RolloutFailed),
            _ if is_deleted => self.enter(State::RolloutDeleting),
            (State::RolloutFailing, _) => self.finalize(State::RolloutFailed),
            (State::RolloutAbandoning, _) => self.finalize(State::LocatingTargetApp),
            (State::RolloutFailed, _) => match attempt.failure {
                Some(failure) if attempt.failed_at == self.rollout.edition() => {
                    rest(Standing::Stalled(failure.into()))
                }
                _ => self.enter(State::LocatingTargetApp),
            },
            (State::RolloutSucceed, Some(target)) if !is_elsewhere => rest(self.health(&target)),
            (State::RolloutSucceed | State::LocatingTargetApp | State::VerifyingSpec, _) => {
                self.enter(State::LocatingTargetApp)
            }
            (State::Initializing, _) if !is_outdated => self.initialize(&attempt),
            (State::RollingInBatches, Some(target)) if !is_outdated => self.roll(&attempt, &target),
            (State::Finalising, Some(target)) if !is_elsewhere => {
                let old = self.old(&target);
                if old.is_empty() {
                    return self.finalize(State::RolloutSucceed);
                }
                Step::Write(old.iter().map(|old| delete(old.object)).collect())
            }
            // The spec asks for something else, or the target is gone.
            (State::Initializing | State::RollingInBatches | State::Finalising, _) => {
                self.enter(State::RolloutAbandoning)
            }
        }
    }

    fn locate(&mut self) -> Result<Step, Problem> {
        let (rollout, scene) = (self.rollout, self.scene);
        plan::check(&rollout.spec.rollout_plan)?;
        let Some(template) = Template::of(rollout, scene.revision.as_ref())? else {
            self.status.rolling_state = State::LocatingTargetApp;
            let name = &rollout.spec.target_revision_name;
            let missing =
                Reason::RevisionMissing.because(format!("the ControllerRevision {name} does not exist"));
            return Ok(rest(Standing::Reconciling(missing)));
        };
        plan::check_claims(rollout, &template, scene)?;
        let Some(live) = scene.workload(&template.address()) else {
            return Ok(Step::Preview(template.stamped(rollout, None, 0, 0)));
        };
        let is_in_place = template.kind != WorkloadKind::Deployment;
        let unsettled = match live.object.is_terminating() {
            true => Some(format!("{} is being deleted", template.address())),
            false => scaling::observed(&live).err().filter(|_| is_in_place),
        };
        if let Some(cause) = unsettled {
            self.status.rolling_state = State::VerifyingSpec;
            return Ok(rest(Standing::Reconciling(Reason::Progressing.because(cause))));
        }
        // What kubectl or Helm set would otherwise outlast every revision that leaves it out.
        let is_adopted = is_in_place && !rollout.holds(live.object);
        Ok(match managed_fields::transfer::fold_patch(live.object, &[], true).filter(|_| is_adopted) {
            Some(fold) => Step::Write(vec![Write::JsonPatch(template.address(), fold)]),
            None => Step::Preview(template.stamped(rollout, Some(live.object), live.replicas, 0)),
        })
    }

    /// Ends the step that asked for a preview.
    pub(super) fn verify(&mut self, preview: Result<Object, Problem>) -> Step {
        let started = preview.and_then(|preview| {
            let start = |template| plan::start(self.rollout, &self.status, &template, &preview, self.scene);
            Template::of(self.rollout, self.scene.revision.as_ref())?.map(start).transpose()
        });
        match started {
            Ok(status) => self.status = status.unwrap_or_else(|| self.status.clone()),
            Err(problem) => return self.refuse(problem),
        }
        Step::Next
    }

    /// No attempt is made, so every pass verifies the spec anew, and goes on once the cause has gone.
    fn refuse(&mut self, problem: Problem) -> Step {
        self.status.rolling_state = State::RolloutFailed;
        rest(Standing::Stalled(problem))
    }

    /// Claims the workloads, and applies the target in a way that replaces no pod yet.
    fn initialize(&mut self, attempt: &RolloutAttempt) -> Step {
        let (rollout, scene) = (self.rollout, self.scene);
        let still_holds = |template: &Template| {
            template.hash == self.status.target_generation
                && plan::check_claims(rollout, template, scene).is_ok()
        };
        let Some(template) =
            Template::of(rollout, scene.revision.as_ref()).ok().flatten().filter(still_holds)
        else {
            return self.enter(State::RolloutAbandoning);
        };
        if !attempt.approved {
            self.amend(|attempt| attempt.approved = true);
            return self.call(WebhookType::InitializeRollout, State::Initializing, None);
        }
        let (target, old): (_, Vec<_>) =
            (scene.workload(&template.address()), scene.others(&template.address()).collect());
        let (current, total) = (target.as_ref().map_or(0, |target| target.replicas), self.total());
        let (replicas, partition) = match attempt.method {
            RolloutMethod::Scale => (current, 0),
            RolloutMethod::InPlace => (total, total),
            RolloutMethod::Pair => match old.iter().chain(&target).try_for_each(scaling::drained) {
                Ok(()) => (scaling::starting_size(total, current, &old), 0),
                Err(cause) => return self.wait_for_pods(cause),
            },
        };
        let mut writes = template.keep(rollout, scene.revision.as_ref(), &scene.history);
        writes.extend(
            old.iter().filter(|old| !rollout.holds(old.object)).map(|old| claim(rollout, old.object)),
        );
        let live = target.map(|target| target.object);
        let object = template.stamped(rollout, live, replicas, partition);
        writes.push(if live.is_some() { Write::Apply(object) } else { Write::Create(object) });
        self.enter(State::RollingInBatches);
        Step::Write(writes)
    }

    fn roll(&mut self, attempt: &RolloutAttempt, target: &Workload<'_>) -> Step {
        let (plan, index) = (&self.rollout.spec.rollout_plan, self.status.current_batch);
        let state = self.status.batch_rolling_state;
        let gate = Gate { paused: plan.paused, partition: plan.batch_partition };
        let Some(&goal) = attempt.batches.get(index as usize) else {
            return self.enter(State::RolloutAbandoning);
        };
        if let Some(hold) = gate.hold(index + u32::from(state == Batch::BatchReady)) {
            self.stop_the_clock();
            return rest(Standing::Held(Reason::Paused.because(hold.to_string())));
        }
        match state {
            Batch::BatchInitializing => {
                self.status.batch_rolling_state = Batch::BatchInRolling;
                self.status.upgraded_replicas = goal.replicas;
                self.call(WebhookType::PreBatchRollout, state, Some(index))
            }
            Batch::BatchInRolling | Batch::BatchVerifying => self.approach(attempt.method, goal, target),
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
                Step::Next
            }
        }
    }

    fn approach(&mut self, method: RolloutMethod, goal: RolloutGoal, target: &Workload<'_>) -> Step {
        let (total, strategy) =
            (self.total(), self.rollout.spec.rollout_plan.rollout_strategy.unwrap_or_default());
        let progress = match method {
            RolloutMethod::Pair => scaling::pair(strategy, total, goal, target, &self.old(target)),
            RolloutMethod::InPlace => scaling::in_place(total, goal, target),
            RolloutMethod::Scale => scaling::scale(total < self.status.rollout_original_size, goal, target),
        };
        let (state, cause) = match progress {
            Err(Pending::Write(write)) => return Step::Write(vec![*write]),
            Err(Pending::Rolling(cause)) => (Batch::BatchInRolling, cause),
            Err(Pending::Verifying(cause)) => (Batch::BatchVerifying, cause),
            Ok(()) => {
                self.status.batch_rolling_state = Batch::BatchFinalizing;
                self.stop_the_clock();
                return Step::Next;
            }
        };
        self.status.batch_rolling_state = state;
        self.wait_for_pods(self.with_trouble(cause, target))
    }

    /// The deadline starts over when more pods are ready than before, so a pod that flaps gains nothing.
    fn wait_for_pods(&mut self, cause: String) -> Step {
        let (ready, limit) = (self.status.upgraded_ready_replicas, self.rollout.spec.progress_deadline());
        let since = (self.status.attempt.as_ref().filter(|attempt| ready <= attempt.most_ready))
            .and_then(|attempt| attempt.last_progress.as_ref())
            .map_or(after(self.now, Default::default()), |time| time.0);
        self.amend(|attempt| {
            (attempt.last_progress, attempt.most_ready) = (Some(Time(since)), attempt.most_ready.max(ready))
        });
        let (deadline, index) = (after(since, limit), self.status.current_batch);
        if self.now < deadline {
            return Step::Rest(Standing::Reconciling(Reason::Progressing.because(cause)), Some(deadline));
        }
        let failure = Reason::TimedOut.because(format!(
            "batch {index} made no progress for {}: {cause}; change the spec, or set the annotation {}",
            davit_api::Interval(limit),
            keys::RETRY
        ));
        let edition = self.rollout.edition();
        self.amend(|attempt| (attempt.failure, attempt.failed_at) = (Some(failure.into()), edition));
        self.enter(State::RolloutFailing)
    }

    fn health(&self, target: &Workload<'_>) -> Standing {
        match scaling::ready(target, RolloutGoal { replicas: target.replicas, max_unavailable: 0 }) {
            Ok(()) => Standing::Ready,
            Err(cause) => Standing::Reconciling(Reason::Unhealthy.because(self.with_trouble(cause, target))),
        }
    }

    fn with_trouble(&self, cause: String, target: &Workload<'_>) -> String {
        let trouble = health::cause(target.object, &self.scene.pods);
        trouble.map(|trouble| format!("{cause}: {trouble}")).unwrap_or(cause)
    }

    /// Releases or deletes what it holds, and then itself.
    fn let_go(&self) -> Step {
        let Scene { workloads, history, davit_is_leaving, .. } = self.scene;
        let held = workloads.iter().filter(|it| self.rollout.holds(it) && !it.is_terminating());
        let history = history.iter().filter(|revision| !revision.is_terminating());
        let writes: Vec<_> = match self.rollout.spec.deletion_policy {
            Some(DeletionPolicy::Delete) if !davit_is_leaving => held.chain(history).map(delete).collect(),
            _ => held.map(release).collect(),
        };
        Step::Write(if writes.is_empty() { vec![self.set_finalizer(false)] } else { writes })
    }

    fn set_finalizer(&self, is_wanted: bool) -> Write {
        let write = if is_wanted { Write::add_finalizer } else { Write::remove_finalizer };
        write(&self.rollout.object, keys::ROLLOUT_FINALIZER)
    }

    fn finalize(&mut self, next: State) -> Step {
        let call = self.call(WebhookType::FinalizeRollout, self.status.rolling_state, None);
        self.enter(next);
        call
    }

    fn call(&self, moment: WebhookType, phase: impl ToString, batch: Option<u32>) -> Step {
        let plan = &self.rollout.spec.rollout_plan;
        let is_listed = self.status.attempt.as_ref().is_some_and(|attempt| !attempt.default_batch);
        let listed = batch.filter(|_| is_listed).and_then(|index| plan.rollout_batches.get(index as usize));
        let hooks =
            plan.rollout_webhooks.iter().chain(listed.into_iter().flat_map(|it| &it.batch_rollout_webhooks));
        let hooks: Vec<_> = hooks.filter(|hook| hook.kind == moment).cloned().collect();
        if hooks.is_empty() {
            Step::Next
        } else {
            Step::Call(Call { moment, hooks, phase: phase.to_string(), batch })
        }
    }

    fn enter(&mut self, state: State) -> Step {
        self.stop_the_clock();
        let status = &mut self.status;
        status.rolling_state = state;
        match state {
            State::LocatingTargetApp => {
                *status = Status {
                    last_target_revision: std::mem::take(&mut status.last_target_revision),
                    workload_kind: status.workload_kind,
                    unfinished_size: status.unfinished_size,
                    ..Status::default()
                };
            }
            State::RolloutSucceed => {
                status.last_applied_pod_template_identifier.clone_from(&status.target_generation);
                status.unfinished_size = None;
            }
            _ => status.batch_rolling_state = Batch::BatchInitializing,
        }
        Step::Next
    }

    fn stop_the_clock(&mut self) {
        self.amend(|attempt| (attempt.last_progress, attempt.most_ready) = (None, 0));
    }

    fn amend(&mut self, change: impl FnOnce(&mut RolloutAttempt)) {
        self.status.attempt.as_mut().map(change);
    }

    fn total(&self) -> u32 {
        self.status.rollout_target_size.try_into().unwrap_or(0)
    }

    /// The attempt's workload, while the rollout holds it.
    fn target(&self) -> Option<Workload<'a>> {
        let address = self.rollout.workload_of(self.status.workload_kind?, &self.status.last_target_revision);
        self.scene
            .workload(&address)
            .filter(|it| self.rollout.holds(it.object) && !it.object.is_terminating())
    }

    fn old(&self, target: &Workload<'_>) -> Vec<Workload<'a>> {
        self.scene.others(&target.object.reference()).filter(|old| self.rollout.holds(old.object)).collect()
    }
}

fn rest(standing: Standing) -> Step {
    Step::Rest(standing, None)
}
