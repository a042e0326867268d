//! Takes a managed Addon from its input to health, and keeps it there.

use davit_api::{Activity, ConditionStatus, ConditionType, Reason};

use super::planning::{Comparison, InputMatch};
use super::target::TargetClient;
use super::{AddonReconciler, ReconcileError};
use crate::addon::progress;
use crate::addon::revision::{Purpose, Revision};
use crate::addon::stages::{self, Stage};
use crate::health;
use crate::k8s::Object;
use crate::ports::Event;
use crate::text::join_first;

impl AddonReconciler<'_> {
    pub(super) async fn manage(&mut self, mut current: Option<Revision>) -> Result<(), ReconcileError> {
        let mut client = self.connect().await?;
        self.recover(&client, current.as_ref()).await?;
        current = self.reinstall_if_recreated(&client, current.as_ref()).await?.or(current);
        let mut number = current.as_ref().map_or(1, |current| current.number + 1);
        let mut taking_over = false;
        if let Some(current) = &current {
            self.add_finalizer().await?;
            if let Some((problem, highest)) = self.find_unknown_revision(&client, current).await? {
                taking_over = self.is_forced_over(&highest);
                // Objects with the new revision's number would be taken for applied.
                number = number.max(highest.number + 1);
                client.suspended = client.suspended.or((!taking_over).then(|| problem.clone()));
                if !taking_over {
                    self.note(ReconcileError::Terminal(problem));
                }
            }
        }

        let revised = self.revise(&client, current.as_ref(), number, taking_over).await;
        current = self.tolerate(revised)?.flatten().or(current);
        self.await_unknown_revisions().await?;
        let Some(mut revision) = current else { return Ok(()) };
        self.drive(&client, &revision).await?;
        if let Some((to, cause)) = progress::rollback_due(&self.status, &revision, &self.spec)
            && client.suspended.is_none()
        {
            self.findings.waiting = None;
            let rolled_back = self
                .roll_back(&client, &revision, to, revision.number + 1, cause.clone())
                .await
                .map_err(|error| match error {
                    ReconcileError::Terminal(refusal) => ReconcileError::Terminal(
                        Reason::RollbackRefused
                            .because(format!("{cause}; and it cannot be rolled back: {refusal}")),
                    ),
                    other => other,
                });
            if let Some(rollback) = self.tolerate(rolled_back)? {
                revision = rollback;
                self.drive(&client, &revision).await?;
            }
        }
        self.note_helm_releases(&client, &revision).await?;
        self.requeue_if_upgradeable();
        if client.suspended.is_none() { self.trim_history().await } else { Ok(()) }
    }

    /// Stores a new revision if a request or the input calls for one.
    async fn revise(
        &mut self,
        client: &TargetClient,
        current: Option<&Revision>,
        number: i64,
        always_new: bool,
    ) -> Result<Option<Revision>, ReconcileError> {
        let requests = self.requests();
        if client.suspended.is_none() {
            if !requests.retry.is_empty() && requests.retry != self.status.handled.retry {
                self.status.handled.retry = requests.retry;
                self.cache.matched = None;
                progress::try_again(&mut self.status);
                self.status.revisions.failed = None;
            }
            if let Some(current) = current
                && !requests.rollback.is_empty()
                && requests.rollback != self.status.handled.rollback
            {
                return self.roll_back_on_request(client, current, requests.rollback, number).await.map(Some);
            }
        }
        match (self.plan(client, current, number, always_new).await?, &client.suspended) {
            (Comparison::Matches(InputMatch::Applied), _) => {
                self.input_matches = true;
                if let Some(current) = current {
                    current.render.note_equivalent(&self.spec, &mut self.status);
                }
                self.status.revisions.failed.take_if(|failed| Some(*failed) != self.status.revisions.applied);
                Ok(None)
            }
            (Comparison::Matches(InputMatch::Rejected), _) => Ok(None),
            (Comparison::Change(_) | Comparison::Matches(InputMatch::Stored(_)), Some(suspended)) => {
                Err(ReconcileError::Waiting(suspended.clone()))
            }
            (Comparison::Matches(InputMatch::Stored(to)), None) => match current {
                Some(current) => self.return_to(client, current, to, number).await.map(Some),
                None => Ok(None),
            },
            (Comparison::Change(draft), None) => self.commit(client, *draft, current, number).await.map(Some),
        }
    }

    /// Applies what is left of `revision`, repairs and prunes, then judges it.
    async fn drive(&mut self, client: &TargetClient, revision: &Revision) -> Result<(), ReconcileError> {
        let mut awaited = None;
        if client.suspended.is_none() {
            awaited = self.advance(client, revision, &stages::to_apply(revision)).await?;
            if progress::activity(&self.status) == Some(Activity::Withdrawing) {
                let withdrawn = self.withdraw(client, revision).await;
                self.tolerate(withdrawn)?;
            }
            if !matches!(progress::activity(&self.status), Some(Activity::Withdrawing | Activity::Withdrawn))
            {
                self.repair(client, revision).await?;
            }
        }
        let is_applied = progress::stages_done(&self.status) >= stages::to_apply(revision).len();
        if is_applied && client.suspended.is_none() {
            self.prune(client, revision).await?;
        }

        let observed = self.observe_objects(client, revision).await?;
        let unhealthy = self.summarise(client, revision, &observed).await?;
        let Some(activity) = progress::activity(&self.status) else { return Ok(()) };
        let unhealthy = unhealthy
            .or_else(|| observed.incomplete.then(|| "the plugin gives no judgement of health".into()));
        match (&client.suspended, if is_applied { awaited.or(unhealthy) } else { awaited }) {
            (_, None) if is_applied => {
                self.announce_success(revision, activity);
                progress::succeed(&mut self.status, revision);
                if client.suspended.is_none() {
                    self.prune(client, revision).await?;
                }
            }
            (Some(suspended), _) => {
                progress::reset_deadline(&mut self.status);
                self.note(ReconcileError::Waiting(suspended.clone()));
                return Ok(());
            }
            (None, Some(awaited)) => {
                let deadline = progress::wait(
                    &mut self.status,
                    &self.spec,
                    observed.ready_pods(revision),
                    &awaited,
                    self.world.now(),
                );
                self.note(ReconcileError::Waiting(Reason::Progressing.because(awaited)));
                if deadline.is_some() {
                    self.requeue(deadline);
                    return Ok(());
                }
            }
            (None, None) => return Ok(()),
        }
        // The rollout has ended, one way or the other, and the conditions depend on that.
        self.summarise(client, revision, &observed).await.map(drop)
    }

    /// Runs the stages that are left, unless a retry is not yet due. Returns what they wait for.
    pub(super) async fn advance(
        &mut self,
        client: &TargetClient,
        revision: &Revision,
        stages: &[Stage<'_>],
    ) -> Result<Option<String>, ReconcileError> {
        let backing_off = progress::resume(&mut self.status, self.world.now());
        self.requeue(backing_off);
        let activity = progress::activity(&self.status);
        if backing_off.is_some()
            || !matches!(activity, Some(Activity::Applying | Activity::Confirming | Activity::Removing))
        {
            return Ok(None);
        }
        while let Some(stage) = stages.get(progress::stages_done(&self.status)) {
            // Whatever ran before the status was lost must not run again.
            let skipped = activity == Some(Activity::Confirming) && !matches!(stage, Stage::Apply(_));
            match if skipped { Ok(()) } else { self.run_stage(client, revision, stages, stage).await } {
                Ok(()) => progress::finish_stage(&mut self.status),
                Err(ReconcileError::Waiting(problem)) => return Ok(Some(problem.message)),
                Err(ReconcileError::Transient(problem) | ReconcileError::Terminal(problem)) => {
                    let unblocked = self.prune_dead_webhooks(client, revision, &problem.message).await;
                    self.tolerate(unblocked)?;
                    progress::fail(&mut self.status, revision, &self.spec, problem, self.world.now());
                    let retry_at = progress::resume(&mut self.status, self.world.now());
                    self.requeue(retry_at);
                    // A crash from here on must not win the revision another try.
                    self.checkpoint().await?;
                    return Ok(None);
                }
                Err(fatal) => return Err(fatal),
            }
            if stage.runs_once() && !skipped {
                self.checkpoint().await?;
            }
        }
        progress::finish_applying(&mut self.status);
        Ok(None)
    }

    async fn run_stage(
        &mut self,
        client: &TargetClient,
        revision: &Revision,
        all: &[Stage<'_>],
        stage: &Stage<'_>,
    ) -> Result<(), ReconcileError> {
        if matches!(stage, Stage::Step(_, step) if step.irreversible) {
            // From here on there is no revision to go back to.
            self.status.revisions.healthy = None;
        }
        let is_first =
            progress::stages_done(&self.status) == 0 && stages::needs_checkpoint_first(revision, all);
        if stage.runs_once() || is_first {
            self.checkpoint().await?;
        }
        match stage {
            Stage::Hook(hook, point) => self.run_hook(client, revision, hook, *point).await,
            Stage::DeleteHooks(hooks) => self.delete_hooks(client, revision, hooks).await,
            Stage::Step(number, step) => self.run_step(client, revision, *number, step).await,
            Stage::Apply(objects) => self.apply(client, revision, objects).await,
            Stage::AwaitHealth(objects) => self.await_wave(client, revision, objects).await,
            Stage::Remove => self.remove_all(client, revision).await,
        }
    }

    async fn await_wave(
        &mut self,
        client: &TargetClient,
        revision: &Revision,
        wave: &[Object],
    ) -> Result<(), ReconcileError> {
        let observed = self.observe_objects(client, revision).await?;
        let unready: Vec<_> = (observed.objects.iter())
            .filter(|seen| !health::is_settled(seen))
            .filter(|seen| wave.iter().any(|object| seen.target.refers_to(object)))
            .map(|seen| format!("{}: {}", seen.target, seen.verdict.message))
            .collect();
        match unready.is_empty() {
            true => Ok(()),
            false => Err(ReconcileError::Waiting(
                Reason::Progressing.because(format!("waiting for {}", join_first(unready, "; "))),
            )),
        }
    }

    fn announce_success(&mut self, revision: &Revision, activity: Activity) {
        let (plugin, version, number) =
            (&self.spec.plugin, &revision.render.context.version, revision.number);
        let (reason, deed) = match revision.purpose {
            // Only a first install that a crash cut short is news.
            Purpose::Upgrade | Purpose::Rollback { .. } if activity == Activity::Confirming => return,
            Purpose::Install | Purpose::Baseline => (Reason::Installed, "installed"),
            Purpose::Upgrade => (Reason::Upgraded, "upgraded to"),
            Purpose::Rollback { .. } => (Reason::Recovered, "back at"),
        };
        self.events.push(Event::normal(reason, format!("{deed} {plugin} {version} (revision {number})")));
    }

    /// The veto was read from the last status, so its end is only seen by the next pass.
    fn requeue_if_upgradeable(&mut self) {
        let vetoed =
            self.findings.stalled.as_ref().is_some_and(|problem| problem.reason == Reason::NotUpgradeable);
        let mut unions = self.findings.health.iter().flat_map(|summary| &summary.unions);
        let upgradeable = ConditionType::Upgradeable.to_string();
        if vetoed && unions.any(|union| union.kind == upgradeable && union.status != ConditionStatus::False) {
            self.requeue(self.world.now());
        }
    }
}
