//! Takes the applied revision through its stages to health, and keeps it there.

use std::sync::Arc;
use std::time::Duration;

use davit_api::{Activity, AddonSpec, ConditionStatus, ConditionType, Problem, Reason};

use super::action::{Action, Decision, Deletion};
use super::loading;
use super::state::{Machine, Mode};
use crate::addon::apply::prune;
use crate::addon::error::{ReconcileError, Result, unless_fatal};
use crate::addon::hooks::FailedHook;
use crate::addon::observed::ObservedHealth;
use crate::addon::revision::{InventoryEntry, Purpose, Revision};
use crate::addon::stages::{self, Stage};
use crate::addon::{jobs, progress, steps, task};
use crate::health::{self, HealthInput};
use crate::k8s::Object;
use crate::plugin::Plugin;
use crate::ports::{ClusterError, Event};
use crate::render::release;
use crate::text::{self, join_first};
use crate::time::after;

/// No watch tells when a webhook begins to answer. Once the wait has timed out, it is polled once a minute.
const WEBHOOK_POLL_INTERVAL: Duration = Duration::from_secs(5);
/// Leaves room for the remedy in a condition's message.
const MAX_CAUSE_LEN: usize = text::MAX_MESSAGE * 2 / 3;

impl Machine<'_> {
    /// Goes on with the applied revision, now that no other is to be made.
    pub(super) fn roll_out(&mut self) -> Result<Decision> {
        (self.awaited, self.proven_by) = (None, None);
        match self.revision.clone() {
            None => Ok(self.finish()),
            Some(revision) if self.suspended().is_some() && self.is_applied(&revision) => {
                Ok(Action::Repair(revision).because("drift keeps the Addon from Ready, even if it must stay"))
            }
            Some(revision) if self.suspended().is_some() => {
                Ok(Action::ObserveHealth(revision).because("nothing may be written"))
            }
            Some(revision) => {
                self.checkpoint_due |= self.is_checkpoint_behind(&revision);
                if self.flags.awaits_candidate && !self.is_applied(&revision) {
                    progress::reset_deadline(&mut self.status);
                    return self.after_stages();
                }
                self.next_stage()
            }
        }
    }

    /// The stages that `status.progress` counts.
    pub(crate) fn stages<'r>(&self, revision: &'r Revision) -> Vec<Stage<'r>> {
        match self.mode {
            Mode::Manage => stages::to_apply(revision),
            _ => stages::to_remove(revision, &self.status),
        }
    }

    pub(super) fn next_stage(&mut self) -> Result<Decision> {
        let Some(revision) = self.revision.clone() else { return Ok(self.finish()) };
        let retry_at = progress::resume(&mut self.status, self.now);
        self.requeue(retry_at);
        let activity = progress::activity(&self.status);
        let has_work =
            matches!(activity, Some(Activity::Applying | Activity::Confirming | Activity::Removing));
        if retry_at.is_some() || !has_work {
            return self.after_stages();
        }
        if let Some((due, refusal)) = self.cache.webhook_wait.clone().filter(|(due, _)| self.now < *due) {
            self.requeue(due);
            self.awaited = Some(refusal);
            return self.after_stages();
        }
        let stages = self.stages(&revision);
        loop {
            let index = progress::stages_done(&self.status);
            match stages.get(index) {
                None => {
                    progress::finish_applying(&mut self.status);
                    return self.after_stages();
                }
                // Whatever ran before the status was lost must not run again.
                Some(Stage::Hook(..) | Stage::DeleteHooks(_) | Stage::Step(..))
                    if activity == Some(Activity::Confirming) =>
                {
                    progress::finish_stage(&mut self.status);
                }
                Some(Stage::Hook(..)) if self.mode == Mode::Uninstall && self.config.skips_delete_hooks() => {
                    return self.stage_skipped("the Addon's annotation asks for that");
                }
                Some(stage) => {
                    if steps::is_irreversible(stage) {
                        // From here on there is no revision to go back to.
                        self.forgotten_healthy = self.status.revisions.healthy.take();
                    }
                    let is_first = index == 0 && stages::needs_checkpoint_first(&revision, &stages);
                    self.checkpoint_due |= stage.runs_once() || is_first;
                    return Ok(
                        Action::RunStage(revision.clone(), index).because("the stages before it are done")
                    );
                }
            }
        }
    }

    pub(super) fn stage_ran(&mut self, result: Result<()>) -> Result<Decision> {
        let Some(revision) = self.revision.clone() else { return Ok(self.finish()) };
        let stages = self.stages(&revision);
        let stage = stages.get(progress::stages_done(&self.status));
        let job_retries =
            stage.zip(result.as_ref().err()).and_then(|(stage, error)| task::job_retries(stage, error));
        let result = result.map_err(|error| match stage {
            Some(Stage::Step(number, _)) => error.map_failure(|problem| task::blame_step(*number, &problem)),
            _ => error,
        });
        let is_transient = result.as_ref().is_err_and(ReconcileError::is_transient);
        let needs_own_webhook = result.as_ref().is_err_and(|error| awaits_own_webhook(&revision, error));
        let last_was_transient = std::mem::replace(&mut self.cache.stage_failed_transiently, is_transient);
        let problem = match result {
            Ok(()) => {
                progress::finish_stage(&mut self.status);
                self.checkpoint_due |= stage.is_some_and(Stage::runs_once);
                return self.next_stage();
            }
            Err(error) if error.is_fatal() => return Err(error),
            Err(ReconcileError::Waiting(problem)) => {
                self.awaited = Some(problem.message);
                return self.after_stages();
            }
            Err(error) => error.into_problem(),
        };
        let refusal = problem.message.clone();
        if self.mode == Mode::Manage && job_retries.is_none() && needs_own_webhook {
            let has_timed_out = progress::final_failure(&self.status).is_some();
            let due = after(self.now, WEBHOOK_POLL_INTERVAL * if has_timed_out { 12 } else { 1 });
            self.requeue(due);
            (self.cache.webhook_wait, self.awaited) = (Some((due, refusal.clone())), Some(refusal.clone()));
        } else {
            if let Some(retries) = job_retries {
                progress::fail_job(
                    &mut self.status,
                    &revision,
                    &self.config.spec,
                    retries,
                    problem,
                    self.now,
                );
            } else if is_transient && !last_was_transient {
                // One lost request never fails a revision, even if it has no retries left.
                progress::retry_later(&mut self.status, &self.config.spec, problem, self.now);
            } else {
                progress::fail(&mut self.status, &revision, &self.config.spec, problem, self.now);
            }
            let retry_at = progress::resume(&mut self.status, self.now);
            self.requeue(retry_at);
            // A crash from here on must not win the revision another try.
            self.checkpoint_due = true;
        }

        let mut webhooks = revision.unwanted(&self.status);
        webhooks.retain(InventoryEntry::is_admission_webhook);
        if webhooks.is_empty() {
            return self.after_stages();
        }
        let action = Action::Delete(revision.clone(), Deletion::DeadWebhooks(refusal), webhooks);
        Ok(action
            .because("an unwanted webhook that does not answer would block the revision that removes it"))
    }

    /// Goes on once no further stage can run in this reconcile.
    fn after_stages(&mut self) -> Result<Decision> {
        let Some(revision) = self.revision.clone() else { return Ok(self.finish()) };
        Ok(match progress::activity(&self.status) {
            _ if self.mode == Mode::Uninstall => return self.after_removal_stages(&revision),
            Some(Activity::Withdrawing) => {
                let inventory = revision.inventory(&self.status);
                Action::Delete(revision, Deletion::Withdraw, inventory).because("the install has failed")
            }
            Some(Activity::Withdrawn) => Action::ObserveHealth(revision).because("the install was withdrawn"),
            _ => self.clean_up_failed_hook(revision),
        })
    }

    fn clean_up_failed_hook(&self, revision: Arc<Revision>) -> Decision {
        // A hook that has timed out is still waited for, until another revision takes over.
        let failed = FailedHook::of(&revision, &self.status).filter(|it| !it.has_timed_out);
        let hooks = failed.map(|it| it.to_delete()).unwrap_or_default();
        if hooks.is_empty() {
            return repair(revision);
        }
        Action::Delete(revision, Deletion::FailedHooks, hooks).because("a hook has failed")
    }

    pub(super) fn repaired(&mut self, repairs: Vec<Result<String>>) -> Result<Decision> {
        if let (Some(revision), Some(_)) = (self.revision.clone(), self.suspended()) {
            for repair in repairs {
                match repair {
                    Err(ReconcileError::Waiting(_)) => self.flags.has_unrepaired_drift = true,
                    other => drop(self.tolerate(other)?),
                }
            }
            return self.judge(revision);
        }
        let repaired: Vec<_> = repairs.iter().flatten().collect();
        if !repaired.is_empty() {
            let note = format!("repaired {}", join_first(repaired, ", "));
            self.events.push(Event::normal(Reason::Repaired, note));
        }
        for repair in repairs {
            self.tolerate(repair)?;
        }
        if self.flags.has_failed_checkpoint {
            return Ok(self.finish());
        }
        if self.flags.only_repairs { Ok(loading::wait()) } else { self.prune() }
    }

    fn is_applied(&self, revision: &Revision) -> bool {
        progress::stages_done(&self.status) >= stages::to_apply(revision).len()
    }

    /// Removes what earlier revisions left. Trouble here keeps the Addon from Ready, but fails no upgrade.
    fn prune(&mut self) -> Result<Decision> {
        let Some(revision) = self.revision.clone() else { return Ok(self.finish()) };
        if !self.is_applied(&revision) || self.flags.awaits_candidate {
            return self.judge(revision);
        }
        let mut due = revision.unwanted(&self.status);
        // Until the new pods are up, an old one could create its objects again.
        due.retain(|entry| !entry.is_created_by_workload() || self.status.progress.is_none());
        if due.is_empty() {
            return self.deleted(Deletion::Prune, Ok(()));
        }
        Ok(Action::Delete(revision, Deletion::Prune, due).because("the revision no longer renders them"))
    }

    pub(super) fn deleted(&mut self, deletion: Deletion, result: Result<()>) -> Result<Decision> {
        let Some(revision) = self.revision.clone() else { return Ok(self.finish()) };
        if deletion == Deletion::Orphan {
            return self.orphaned(result);
        }
        let has_succeeded = self.tolerate(result)?.is_some();
        match deletion {
            Deletion::DeadWebhooks(_) => return self.after_stages(),
            Deletion::FailedHooks => return Ok(repair(revision)),
            Deletion::Withdraw if has_succeeded => {
                progress::finish_withdrawing(&mut self.status, self.now);
                let next_install = progress::resume(&mut self.status, self.now);
                self.requeue(next_install);
            }
            Deletion::Prune if has_succeeded => {
                let unwanted = revision.unwanted(&self.status);
                if self.status.progress.is_none()
                    || !unwanted.iter().any(InventoryEntry::is_created_by_workload)
                {
                    self.status.revisions.pruned = Some(revision.number);
                }
            }
            _ => {}
        }
        self.judge(revision)
    }

    fn judge(&mut self, revision: Arc<Revision>) -> Result<Decision> {
        let Some(health) = self.proven_by.take() else {
            return Ok(Action::ObserveHealth(revision).because("all that can be written now is written"));
        };
        // The rollout has ended, and the conditions depend on that.
        self.summarise(&health);
        Ok(self.wrap_up())
    }

    pub(super) fn health_observed(&mut self, health: ObservedHealth) -> Result<Decision> {
        let Some(revision) = self.revision.clone() else { return Ok(self.finish()) };
        jobs::forget_all_but(&mut self.status, &revision.render.manifest.objects);
        if !self.config.spec.health_checks.is_empty() {
            self.findings.unused_health_checks = self.config.health_checks.unused(&health.judged(&revision));
        }
        for error in &health.errors {
            self.tolerate::<()>(Err(error.clone()))?;
        }
        let unjudged = (!health.errors.is_empty()).then(|| "the plugin gives no judgement of health".into());
        let unhealthy = self.summarise(&health).or(unjudged);
        // Ill health says more than drift does, so it is what the status reports.
        let has_only_drift = self.flags.has_unrepaired_drift && unhealthy.is_none();
        let is_applied = self.is_applied(&revision);
        let awaited = if is_applied { unhealthy } else { self.awaited.take() };

        match (progress::activity(&self.status), awaited, self.suspended()) {
            (Some(_), _, suspended) if let Some(problem) = self.wait_for_health_plugin(&revision) => {
                progress::reset_deadline(&mut self.status);
                self.note(ReconcileError::Waiting(suspended.unwrap_or(problem)));
            }
            (Some(activity), None, suspended) if is_applied => {
                self.announce_success(&revision, activity);
                progress::succeed(&mut self.status, &revision);
                if suspended.is_none() {
                    self.proven_by = Some(health);
                    return self.prune();
                }
                self.summarise(&health);
            }
            (Some(_), _, Some(suspended)) => {
                progress::reset_deadline(&mut self.status);
                self.note(ReconcileError::Waiting(suspended));
            }
            // A typo in a health check must not roll an upgrade back.
            (Some(_), Some(_), None) if self.config.health_check_error().is_some() => {
                progress::reset_deadline(&mut self.status);
            }
            (Some(_), Some(awaited), None) => {
                self.flags.awaits_only_controllers = health.awaits_only_controllers();
                let ready_pods = health.ready_pods;
                let cause = self.timeout_cause(&awaited, &health);
                match progress::wait(&mut self.status, &self.config.spec, ready_pods, &cause, self.now) {
                    Some(deadline) => self.requeue(deadline),
                    // The rollout has timed out, and the conditions depend on that.
                    None => drop(self.summarise(&health)),
                }
                self.note(ReconcileError::waiting(awaited));
            }
            _ => {}
        }
        // Ready also means repaired and pruned.
        if let Some(suspended) = self.suspended()
            && (has_only_drift || !revision.unwanted(&self.status).is_empty())
        {
            self.note(ReconcileError::Waiting(suspended));
        }
        self.roll_back_if_failed(&revision)
    }

    /// What the status says if the wait for `awaited` times out.
    fn timeout_cause(&self, awaited: &str, health: &ObservedHealth) -> String {
        let mut cause = awaited.to_owned();
        let Some(remedy) = health.remedy(awaited, &self.config.health_checks) else { return cause };
        // A secret that is cut in two could no longer be masked.
        self.redactor.clean(&mut cause);
        format!("{}; {remedy}", text::line(&cause, MAX_CAUSE_LEN))
    }

    /// Puts `health` into the status and the findings. Returns what is unhealthy, if anything.
    fn summarise(&mut self, health: &ObservedHealth) -> Option<String> {
        let summary = health::summarise(HealthInput {
            objects: &health.objects,
            reported: health.report.as_ref().map_or(&[], |report| &report.conditions),
            rolling_out: self.status.progress.is_some() && progress::final_failure(&self.status).is_none(),
            previous: &self.written,
            degraded_after: self.config.spec.degraded_after(),
            now: self.now,
        });
        self.flags.is_routine = !health.has_fault && summary.requeue_at.is_none();
        self.requeue(summary.requeue_at);
        if let Some(report) = &health.report {
            // A plugin names a part's version once that part is healthy. Until then, the last one named stays.
            let earlier = if summary.unhealthy.is_some() { self.status.versions.as_slice() } else { &[] };
            self.status.versions = health::operand_versions(&[earlier, &report.versions].concat());
        }
        self.status.related_objects.clone_from(&health.related);
        self.findings.health.insert(summary).unhealthy.clone()
    }

    /// The release that judges health: the one that made the revision, or else the one that the spec chooses.
    pub(crate) fn health_plugin(&self, revision: &Revision) -> Option<Arc<dyn Plugin>> {
        let (releases, version) = (&self.releases, &revision.render.context.version);
        let author =
            releases.iter().find(|release| release.digest() == revision.render.plugin_digest).cloned();
        let spec = AddonSpec { version: version.clone(), ..self.config.spec.clone() };
        let chosen =
            release::choose(releases, &self.fetches, &spec, Some(version)).ok().map(|choice| choice.plugin);
        match progress::rejected(&self.status) {
            // The chosen one may be what was rolled back.
            Some(_) => author,
            None if self.flags.input_matches => chosen.or(author),
            None => author.or(chosen),
        }
    }

    /// Why the release that is to judge a rollout is not loaded yet. A rollback does not wait for it, since it
    /// must be able to finish during an outage.
    fn wait_for_health_plugin(&self, revision: &Revision) -> Option<Problem> {
        let version = &revision.render.context.version;
        let wait = self.fetches.wait_for(version);
        let wait = wait.or_else(|| self.fetches.withheld(&self.releases, &self.config.spec, version))?;
        let is_rollback = matches!(revision.purpose, Purpose::Rollback { .. });
        (!is_rollback && self.health_plugin(revision).is_none()).then(|| {
            let number = revision.number;
            wait.reason.because(format!(
                "only the plugin can tell if revision {number} is healthy: {}",
                wait.message
            ))
        })
    }

    fn announce_success(&mut self, revision: &Revision, activity: Activity) {
        let (reason, verb) = match revision.purpose {
            // A revision that was found applied has had its event, unless a crash cut a first install short.
            Purpose::Upgrade | Purpose::Rollback { .. } if activity == Activity::Confirming => return,
            Purpose::Install | Purpose::Baseline => (Reason::Installed, "installed"),
            Purpose::Upgrade => (Reason::Upgraded, "upgraded to"),
            Purpose::Rollback { .. } => (Reason::Recovered, "back at"),
        };
        let (plugin, version) = (&self.config.spec.plugin, &revision.render.context.version);
        self.events
            .push(Event::normal(reason, format!("{verb} {plugin} {version} (revision {})", revision.number)));
    }

    /// The last actions of a reconcile of a managed Addon.
    pub(super) fn wrap_up(&mut self) -> Decision {
        // `Upgradeable=False` was read from the stored status, so only the next reconcile sees that it has cleared.
        let is_vetoed = self.findings.stalled.as_ref().is_some_and(|it| it.reason == Reason::NotUpgradeable);
        let mut unions = self.findings.health.iter().flat_map(|summary| &summary.unions);
        let upgradeable = ConditionType::Upgradeable.to_string();
        if is_vetoed
            && unions.any(|union| union.kind == upgradeable && union.status != ConditionStatus::False)
        {
            self.requeue(self.now);
        }
        match self.revision.clone().filter(|revision| !revision.helm_releases.is_empty()) {
            Some(revision) => Action::ReadHelmReleases(revision).because("objects were adopted from Helm"),
            None => self.trim_history(),
        }
    }

    pub(super) fn helm_releases_read(&mut self, mut remaining: Vec<(String, String)>) -> Result<Decision> {
        self.findings.helm_release = remaining.pop().map(|(namespace, name)| {
            format!(
                "Helm still has the release {name} in {namespace}, and `helm uninstall` would delete the objects; \
                 retire it by deleting the Secrets there that are labelled owner=helm,name={name}"
            )
        });
        Ok(self.trim_history())
    }

    fn trim_history(&mut self) -> Decision {
        let named = self.status.revisions;
        let expired = self.history().expired(&named);
        if expired.is_empty() || self.suspended().is_some() {
            return self.finish();
        }
        Action::DeleteRevisions(expired).because("only the newest revisions are kept")
    }

    /// An expired revision harms nothing, so one that cannot be deleted gets an event and leaves the status alone.
    pub(super) fn history_trimmed(&mut self, result: Result<()>) -> Result<Decision> {
        let result = unless_fatal(result)?;
        let had_failed = std::mem::replace(&mut self.cache.has_failed_to_trim, result.is_err());
        if let Err(error) = result {
            self.back_off();
            if !had_failed {
                self.events.push(Event::warning(Reason::DeleteFailed, error.into_problem().message));
            }
        }
        Ok(self.finish())
    }
}

fn repair(revision: Arc<Revision>) -> Decision {
    Action::Repair(revision).because("applied objects may have drifted")
}

/// Whether the stage failed because a webhook or an API that the addon itself serves does not answer.
///
/// Its pods may still be starting, so that is a wait, which the timeout bounds. It uses no retries.
fn awaits_own_webhook(revision: &Revision, error: &ReconcileError) -> bool {
    // A webhook may hang for as long as the host waits, and the server then has no time to name it.
    let has_webhooks = |object: &Object| {
        object.group() == "admissionregistration.k8s.io" && !object.items("/webhooks").is_empty()
    };
    if matches!(error, ReconcileError::Slow(_)) && revision.written_objects().any(has_webhooks) {
        return true;
    }
    let (manifest, message) = (&revision.render.manifest, &error.clone().into_problem().message);
    // An operator may register its webhooks itself. They are then known by their Service.
    let is_backend = |object: &Object| {
        object.is("", "Service")
            && message.contains(&format!("//{}.{}.svc", object.name(), object.namespace()))
    };
    let is_own_group = |group: &&str| {
        message.contains(&format!("conversion webhook for {group}/"))
            || message.contains(&ClusterError::group_is_failing(group).to_string())
    };
    revision.written_objects().any(|object| prune::failed_to_answer(object, message) || is_backend(object))
        || manifest.api_groups().iter().any(is_own_group)
}
