//! The four ways back to an earlier render: after a failure, on request, by the spec, and by cancelling.

use std::sync::Arc;

use davit_api::{Problem, Reason, keys};

use super::action::{Decision, Trigger};
use super::candidate::is_lower;
use super::state::Machine;
use crate::addon::error::{ReconcileError, Result};
use crate::addon::progress;
use crate::addon::revision::{Purpose, Revision};
use crate::ports::Event;

impl Machine<'_> {
    /// Rolls a failed upgrade back if the spec wants that. Otherwise the reconcile goes on to its end.
    pub(super) fn roll_back_if_failed(&mut self, revision: &Revision) -> Result<Decision> {
        let due = progress::rollback_due(&self.status, revision, &self.config.spec);
        let (Some((to, cause)), None) = (due, self.suspended()) else { return Ok(self.wrap_up()) };
        self.findings.waiting = None;
        let decision = self
            .open(to)
            .and_then(|target| self.roll_back(&target, cause.clone(), Trigger::Failure(cause.clone())));
        decision.or_else(|error| self.rollback_failed(&cause, error))
    }

    pub(super) fn rollback_failed(&mut self, cause: &Problem, error: ReconcileError) -> Result<Decision> {
        self.tolerate::<()>(Err(match error {
            ReconcileError::Terminal(refusal) => ReconcileError::Terminal(
                Reason::RollbackRefused.because(format!("{cause}; and it cannot be rolled back: {refusal}")),
            ),
            other => other,
        }))?;
        Ok(self.wrap_up())
    }

    /// Acts on a new value of `davit.dev/rollback`.
    pub(super) fn roll_back_on_request(&mut self, request: &str) -> Result<Decision> {
        let refuse = |cause: String| refusal(format!("{}: {cause}", keys::ROLLBACK));
        let wish = request.split('@').next().unwrap_or_default().trim();
        let forced = wish.strip_suffix(keys::ROLLBACK_BY_FORCE);
        let to = forced.unwrap_or(wish).parse::<i64>().map_err(|_| {
            refuse(format!("{request:?} is not a revision number; `davit history` lists them"))
        })?;
        let target = self.open(to).map_err(|error| refuse(error.into_problem().message))?;
        if let (None, Some(obstacle)) = (forced, self.obstacle_to(&target)?) {
            let force = format!("{}={to}{}", keys::ROLLBACK, keys::ROLLBACK_BY_FORCE);
            return Err(refuse(format!(
                "{obstacle}; to go back all the same, annotate the Addon with {force}"
            )));
        }
        self.roll_back(&target, Reason::RolledBack.because("it was asked for"), Trigger::Request)
    }

    /// Returns to the earlier revision that the spec asks for by `pluginDigest`, whose plugin is gone.
    ///
    /// If there is none, the Addon waits for the plugin, with the problem `missing`.
    pub(super) fn return_without_plugin(&mut self, given_values: &str, missing: Problem) -> Result<Decision> {
        let target = self.stored_revision_for_spec(given_values).ok_or(ReconcileError::Waiting(missing))?;
        let (to, version) = (target.number, &target.render.context.version);
        if let (false, Some(obstacle)) = (self.config.is_forced_to(version), self.obstacle_to(&target)?) {
            return Err(refusal(format!(
                "the spec asks for revision {to}, whose plugin is gone: {obstacle}; to go back all the same, \
                 annotate the Addon with {}={version}",
                keys::FORCE
            )));
        }
        self.roll_back(&target, Reason::RolledBack.because("the spec asks for it again"), Trigger::Return)
    }

    /// Goes back to the healthy revision with no hook or step, since nothing of it was changed.
    pub(super) fn cancel_upgrade(&mut self, to: i64) -> Result<Decision> {
        let target = self.open(to)?;
        self.roll_back(
            &target,
            Reason::UpgradeCancelled.because("the upgrade was cancelled"),
            Trigger::Cancellation,
        )
    }

    /// A revision from before the applied one that was healthy, and that matches the spec.
    fn stored_revision_for_spec(&mut self, given_values: &str) -> Option<Arc<Revision>> {
        let current = self.revision.clone()?;
        if self.config.spec.plugin_digest.is_empty() {
            return None;
        }
        let mut healthy = vec![self.status.revisions.healthy];
        let numbers: Vec<_> = self.history().numbers().rev().collect();
        numbers.into_iter().find_map(|number| {
            let stored = self.open(number).ok()?;
            healthy.push(stored.healthy_before);
            // A move forward may need steps, which only the plugin can plan.
            let is_earlier = stored.render.context.revision < current.render.context.revision;
            let matches = stored.render.matches_spec(&self.config.spec, given_values, &self.status);
            (healthy.contains(&Some(number)) && is_earlier && matches).then_some(stored)
        })
    }

    /// Why applying `target` again, which runs no steps, is not safe.
    fn obstacle_to(&mut self, target: &Revision) -> Result<Option<String>> {
        let Some(current) = self.revision.clone() else { return Ok(None) };
        let irreversible = |number| Some(format!("revision {number} has an irreversible step"));
        // A render is numbered by the revision that first had it, so these are the ones between here and there.
        let base =
            self.next_base().and_then(|base| self.open(base.number).ok()).unwrap_or_else(|| current.clone());
        let ahead = base.render.context.revision + 1..=target.render.context.revision;
        let (mut skips_steps, mut was_healthy) =
            (false, self.status.revisions.healthy == Some(target.number));
        // An abandoned upgrade may lie ahead too. So may an abandoned install, for which no steps were planned.
        let (from, to) = (&base.render.context.version, &target.render.context.version);
        skips_steps |= (!target.steps.is_empty() || target.purpose == Purpose::Install)
            && from != to
            && !is_lower(to, from);
        // The steps of an adoption are due even if the version stays the same.
        let is_adoption = target.is_adopting() || target.adoption.is_some();
        skips_steps |= is_adoption && self.next_base().is_none_or(|base| base.is_baseline);
        for number in self.history().numbers_on(&current.cluster).collect::<Vec<_>>() {
            let stored = match self.open(number) {
                Err(_) if number < target.number => continue,
                opened => opened?,
            };
            if number > target.number && stored.steps.iter().any(|step| step.irreversible) {
                return Ok(irreversible(number));
            }
            skips_steps |= !stored.steps.is_empty() && ahead.contains(&stored.render.context.revision);
            // Its steps have then all run once.
            was_healthy |= stored.healthy_before == Some(target.number);
        }
        Ok(match current.last_irreversible {
            // That revision is no longer stored.
            Some(number) if number > target.number => irreversible(number),
            _ => (skips_steps && !was_healthy).then(|| {
                format!(
                    "revision {} was never healthy, and moving to {to} may take upgrade steps, which a rollback \
                     does not run; ask for it in spec.version",
                    target.number
                )
            }),
        })
    }

    fn roll_back(&mut self, target: &Revision, mut cause: Problem, trigger: Trigger) -> Result<Decision> {
        let mut render = target.render.clone();
        // The target's objects hold its own kept values. Keys that were added since are carried along.
        let added = self.revision.iter().flat_map(|current| current.render.kept.clone());
        render.kept = added.chain(render.kept).collect();
        // A render that Davit 0.1.0 stored does not say which CRDs are shared, and so must not be downgraded.
        self.revision.iter().for_each(|current| render.manifest.share_as(&current.render.manifest));
        let rejected = progress::rejected(&self.status).or(self.status.revisions.applied).unwrap_or_default();
        self.redactor.clean(&mut cause.message);
        let mut candidate =
            self.candidate(Purpose::Rollback { to: target.number, rejected, cause }, render, trigger);
        if candidate.trigger == Trigger::Request {
            candidate.revision.requests.rollback = self.config.requests().rollback;
        }
        self.preflight(candidate)
    }

    /// Queues the event for a rollback that has just been stored.
    pub(super) fn announce_rollback(&mut self, revision: &Revision, trigger: &Trigger) {
        let Purpose::Rollback { to, cause, .. } = &revision.purpose else { return };
        let (from, version) =
            (self.status.revisions.applied.unwrap_or_default(), &revision.render.context.version);
        self.events.extend(match trigger {
            Trigger::NewCluster => None,
            Trigger::Cancellation => Some(Event::normal(
                Reason::UpgradeCancelled,
                format!("revision {from} had changed nothing; staying at {version}"),
            )),
            _ => Some(Event::warning(
                Reason::RolledBack,
                format!("rolling back from revision {from} to {to} ({version}): {cause}"),
            )),
        });
    }
}

fn refusal(message: String) -> ReconcileError {
    ReconcileError::Terminal(Reason::RollbackRefused.because(message))
}
