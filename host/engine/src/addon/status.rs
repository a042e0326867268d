//! Turns what a reconcile found into the phase, conditions and events that people and tools read.

use davit_api::{Activity, AddonStatus, Condition, ConditionStatus, ConditionType, Phase, Problem, Reason};
use jiff::Timestamp;

use crate::addon::progress;
use crate::addon::revision::Purpose;
use crate::health::{self, HealthSummary};
use crate::k8s::Object;
use crate::ports::{ClusterError, Event};
use crate::render::unknown_annotations_of_resource;
use crate::status::redact::Redactor;
use crate::status::{Conditions, Readiness, new_stall, summary};
use crate::text;

/// What one reconcile has found, beyond the progress that it keeps in the status.
#[derive(Default)]
pub(crate) struct Findings {
    /// Why the applied revision was made; none if there is none.
    pub(crate) purpose: Option<Purpose>,
    /// Whether the applied revision has an irreversible step, or follows one that began.
    pub(crate) has_irreversible_step: bool,
    /// A phase that does not follow from the progress: Terminating, Removed, or the stored phase while the
    /// applied revision has not been looked at.
    pub(crate) ending: Option<Phase>,
    /// Why the cluster was not looked at.
    pub(crate) unobserved: Option<Problem>,
    /// What must change before the spec can be met.
    pub(crate) stalled: Option<Problem>,
    /// What is expected to clear by itself.
    pub(crate) waiting: Option<Problem>,
    /// None until health has been judged.
    pub(crate) health: Option<HealthSummary>,
    pub(crate) plugin_missing: Option<Problem>,
    /// Why no status can be written.
    pub(crate) hub_error: Option<ClusterError>,
    pub(crate) helm_release: Option<String>,
    pub(crate) unused_health_checks: Vec<String>,
    pub(crate) image_warnings: Vec<Problem>,
    /// Those of the applied revision's objects.
    pub(crate) unknown_annotations: Vec<String>,
    /// Why the ClusterOperator is not as it should be.
    pub(crate) cluster_operator_problem: Option<Problem>,
}

impl Findings {
    fn readiness(&self, status: &AddonStatus) -> Readiness {
        let progress = status.progress.as_ref();
        let unhealthy = self.health.as_ref().and_then(|summary| summary.unhealthy.clone());
        // Until a removal can begin, what holds it up matters, and not how the last attempt has ended.
        let is_removal_due =
            self.ending == Some(Phase::Terminating) && progress::activity(status) != Some(Activity::Removing);
        if let (true, None, Some(problem)) = (is_removal_due, &self.stalled, &self.waiting) {
            return Readiness::Reconciling(problem.clone());
        }
        if let Some(problem) = self.stalled.clone().or_else(|| self.failure(status)) {
            return Readiness::Stalled(problem);
        }
        if let Some(problem) = self.unobserved.clone() {
            return match problem.reason {
                Reason::Unmanaged => Readiness::Unmanaged(problem),
                _ => Readiness::Unobserved(problem),
            };
        }
        if self.ending == Some(Phase::Removed) {
            return Readiness::Idle(Reason::Removed.because("managementState is Removed"));
        }
        let retrying = progress.and_then(|progress| progress.failure.clone());
        if let Some(problem) = retrying.or_else(|| self.waiting.clone()) {
            // No timeout bounds the wait of a repair, such as for a kind that is no longer served.
            if progress.is_none() && self.is_degraded() && problem.reason == Reason::Progressing {
                return Readiness::Stalled(Reason::Unhealthy.because(problem.message));
            }
            return Readiness::Reconciling(problem);
        }
        match (progress, unhealthy, self.rolled_back(status)) {
            (Some(_), unhealthy, _) => {
                let applying =
                    || format!("applying revision {}", status.revisions.applied.unwrap_or_default());
                Readiness::Reconciling(Reason::Progressing.because(unhealthy.unwrap_or_else(applying)))
            }
            (None, _, Some(problem)) => Readiness::Stalled(problem),
            (None, Some(cause), _) if self.is_degraded() => {
                Readiness::Stalled(Reason::Unhealthy.because(cause))
            }
            (None, Some(cause), _) => Readiness::Reconciling(Reason::Unhealthy.because(cause)),
            (None, None, _) if self.health.is_some() => Readiness::Ready,
            (None, None, _) => Readiness::Reconciling(Reason::Progressing.because("judging health")),
        }
    }

    fn failure(&self, status: &AddonStatus) -> Option<Problem> {
        let withdrawing = progress::activity(status) == Some(Activity::Withdrawing);
        if withdrawing || self.unobserved.is_some() {
            return None;
        }
        let mut problem = progress::final_failure(status)?;
        if self.purpose == Some(Purpose::Upgrade)
            && status.revisions.healthy.is_none()
            && !status.version.is_empty()
        {
            problem.message += "; it is not rolled back, because ";
            problem.message += match self.has_irreversible_step {
                true => "an irreversible step has begun",
                // It is a take-over, or follows one that failed.
                false => "no earlier revision is known to be healthy here",
            };
        }
        Some(problem)
    }

    pub(crate) fn rolled_back(&self, status: &AddonStatus) -> Option<Problem> {
        let (Some(Purpose::Rollback { to, cause, .. }), Some(rejected)) =
            (&self.purpose, progress::rejected(status))
        else {
            return None;
        };
        Some(Reason::RolledBack.because(format!(
            "revision {rejected} was rolled back to revision {to}: {}; change the spec, or run `davit retry`",
            cause.message
        )))
    }

    fn is_degraded(&self) -> bool {
        self.health.as_ref().is_some_and(|summary| summary.degraded)
    }

    /// `working` with its phase, reason and conditions, and with secrets masked. `written` is the stored
    /// status.
    pub(crate) fn report(
        &self,
        working: &AddonStatus,
        written: &AddonStatus,
        addon: &Object,
        redactor: &Redactor,
        now: Timestamp,
    ) -> AddonStatus {
        let (mut status, generation) = (working.clone(), addon.generation());
        status.observed_generation = generation;
        let degraded =
            if self.health.is_some() { self.is_degraded() } else { written.phase == Some(Phase::Failed) };
        status.phase = self.ending.or(Some(progress::phase(working, self.purpose.as_ref(), degraded)));

        let build = Conditions { previous: &written.conditions, generation, now };
        status.conditions = build.readiness(&self.readiness(working));
        let plugin_missing = self.plugin_missing.as_ref();
        status.conditions.push(build.one(Condition::PLUGIN_LOADED, plugin_missing.is_none(), plugin_missing));
        status.conditions.extend(self.helm_release.clone().map(|message| {
            let adopted = Reason::Adopted.because(message);
            build.one(Condition::HELM_RELEASE_REMAINS, ConditionStatus::True, Some(&adopted))
        }));
        if !self.unused_health_checks.is_empty() {
            let unused =
                Reason::NoMatchingObject.because(text::listing(self.unused_health_checks.clone(), "; "));
            status.conditions.push(build.one(Condition::HEALTH_CHECK_UNUSED, true, Some(&unused)));
        }
        if let Some(first) = self.image_warnings.first() {
            let all = first.reason.because(text::join_first(&self.image_warnings, "; "));
            status.conditions.push(build.one(Condition::IMAGE_RULES_INCOMPLETE, true, Some(&all)));
        }
        let unknown = [unknown_annotations_of_resource(addon), self.unknown_annotations.clone()].concat();
        status.conditions.extend(build.annotation_ignored(unknown));
        status.conditions.extend(self.cluster_operator_problem.as_ref().map(|problem| {
            build.one(Condition::CLUSTER_OPERATOR_SYNCED, ConditionStatus::False, Some(problem))
        }));
        self.add_unions(&mut status, written, now);
        clean(&mut status, redactor);
        status
    }

    fn add_unions(&self, status: &mut AddonStatus, written: &AddonStatus, now: Timestamp) {
        let unions = match (&self.unobserved, &self.health) {
            _ if self.ending == Some(Phase::Removed) => Vec::new(),
            (Some(problem), _) => {
                health::unknown_unions(problem.reason.as_str(), &problem.message, written, now)
            }
            (None, Some(summary)) => {
                status.components.clone_from(&summary.components);
                summary.unions.clone()
            }
            // Until this reconcile has judged health, keep the stored conditions, so that they do not
            // flicker.
            (None, None) => {
                let unions =
                    ConditionType::ALL.iter().filter_map(|kind| written.condition(&kind.to_string()));
                unions.cloned().collect()
            }
        };
        status.conditions.extend(unions);
    }
}

fn clean(status: &mut AddonStatus, redactor: &Redactor) {
    let failure = status.progress.as_mut().and_then(|progress| progress.failure.as_mut());
    let messages = (status.conditions.iter_mut().map(|condition| &mut condition.message))
        .chain(status.components.iter_mut().map(|component| &mut component.message))
        .chain(failure.map(|failure| &mut failure.message));
    messages.for_each(|message| redactor.clean(message));
    status.reason = summary(&status.conditions);
}

/// Whether `new` differs from `old` only in a rollout's progress messages, pod counts and deadline.
pub(crate) fn is_progress_only(old: &AddonStatus, new: &AddonStatus) -> bool {
    let outline = |status: &AddonStatus| {
        let mut status = status.clone();
        let is_union = |kind: &str| ConditionType::ALL.iter().any(|union| union.to_string() == kind);
        status.conditions.retain(|condition| !is_union(&condition.kind));
        status.conditions.iter_mut().for_each(|condition| condition.message.clear());
        status.reason.clear();
        status.components.clear();
        status.versions.clear();
        status.progress.iter_mut().for_each(|progress| (progress.deadline, progress.ready_pods) = (None, 0));
        status
    };
    let has_deadline =
        |status: &AddonStatus| status.progress.as_ref().is_some_and(|progress| progress.deadline.is_some());
    has_deadline(old) && has_deadline(new) && outline(old) == outline(new)
}

/// Whether the unions differ in nothing but their messages, and the versions and related objects are the same.
pub(crate) fn is_message_change_only(old: &AddonStatus, new: &AddonStatus) -> bool {
    let state = |status: &AddonStatus| {
        ConditionType::ALL
            .map(|kind| status.condition(&kind.to_string()).map(|it| (it.status, it.reason.clone())))
    };
    state(old) == state(new) && old.versions == new.versions && old.related_objects == new.related_objects
}

/// The events that a change of status calls for, once it is written.
pub(crate) fn events(old: &AddonStatus, new: &AddonStatus) -> Vec<Event> {
    let warning = if new.phase == Some(Phase::Failed) && old.phase != new.phase {
        Some(Event::warning(Reason::Failed, &new.reason))
    } else {
        // A rollback has sent its own event.
        let stall = new_stall(&old.conditions, &new.conditions).filter(|it| it.reason != Reason::RolledBack);
        stall.map(|stall| Event::warning(stall.reason, stall.message))
    };
    let mut events = Vec::from_iter(warning);
    let ignored =
        |status: &AddonStatus| status.condition(Condition::ANNOTATION_IGNORED).map(Condition::cause);
    if let Some(problem) = ignored(new).filter(|problem| ignored(old).as_ref() != Some(problem)) {
        events.push(Event::warning(problem.reason, problem.message));
    }
    // A first install changes every condition, and has one event of its own.
    if !old.version.is_empty() || old.phase == Some(Phase::Failed) {
        events.extend(health::status_events(old, new));
    }
    events
}
