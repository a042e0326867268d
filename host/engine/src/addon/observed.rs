//! An addon's objects as they are in the cluster: their ownership marks, and their health.

use std::collections::BTreeSet;

use davit_api::{Problem, RelatedObject};

use super::apply::adoption;
use super::error::{ReconcileError, Result, unless_fatal};
use super::ownership::{Claim, Mark, Owner};
use super::revision::Revision;
use crate::health::{self, HealthChecks, HealthStatus, Verdict};
use crate::k8s::{Discovery, Object, ObjectRef};
use crate::plugin::{HealthReport, Observation, StepAction};
use crate::text::join_first;

/// Keeps the status small, however big the addon.
pub(crate) const MAX_LISTED: usize = 100;

/// What the marks on a revision's objects say about the cluster.
#[derive(Default)]
pub(crate) struct Marks {
    /// The positions, in the manifest, of the objects that this very revision has applied.
    pub(crate) applied: BTreeSet<usize>,
    /// The `davit.dev/step` annotations on the objects.
    pub(crate) steps: BTreeSet<String>,
    /// The highest mark on any object that names this Addon as its owner.
    pub(crate) highest: Option<Mark>,
    /// The highest mark of a revision that this hub does not have, and the problem to report.
    pub(crate) unknown: Option<(Mark, Problem)>,
    /// Why an object could not be read.
    pub(crate) unreadable: Option<ReconcileError>,
}

impl Marks {
    /// Adds what was read for the object at `position` in the manifest.
    pub(crate) fn add(
        &mut self,
        position: usize,
        read: Result<Option<Object>>,
        revision: &Revision,
        owner: &Owner,
    ) -> Result<()> {
        let live = match unless_fatal(read)? {
            Ok(live) => live.filter(|live| owner.is_named_by(live)),
            Err(error) => {
                self.unreadable.get_or_insert(error);
                None
            }
        };
        let Some((mark, live)) = live.and_then(|live| Some((Mark::on(&live)?, live))) else { return Ok(()) };
        self.steps.extend(live.annotation(davit_api::keys::STEP).map(String::from));
        // A namespace may be applied ahead of its wave, and a step marks what it writes.
        let is_in_turn = !live.is("", "Namespace") && live.annotation(davit_api::keys::STEP).is_none();
        if is_in_turn && mark == revision.mark() {
            self.applied.insert(position);
        }
        let claim = owner.claim_on(&live, Some(&revision.mark()));
        if matches!(claim, Claim::UnknownRevision(_))
            && !revision.may_adopt(&live)
            && self.unknown.as_ref().is_none_or(|(highest, _)| mark.number > highest.number)
        {
            self.unknown = Some((mark.clone(), adoption::conflict(&live, &claim)));
        }
        if self.highest.as_ref().is_none_or(|highest| mark.number > highest.number) {
            self.highest = Some(mark);
        }
        Ok(())
    }
}

/// The health of a revision's objects.
#[derive(Default)]
pub(crate) struct ObservedHealth {
    /// One for each rendered object, with the verdicts of the plugin and of `spec.healthChecks`.
    pub(crate) objects: Vec<Observation>,
    /// None if no plugin could be asked.
    pub(crate) report: Option<HealthReport>,
    /// Why an object could not be read, or the plugin could not judge.
    pub(crate) errors: Vec<ReconcileError>,
    /// Whether some object is more than merely on its way.
    pub(crate) has_fault: bool,
    pub(crate) related: Vec<RelatedObject>,
}

impl ObservedHealth {
    pub(crate) fn add(&mut self, target: ObjectRef, mut live: Option<Object>, verdict: Verdict) {
        live.iter_mut().for_each(|live| drop(live.remove(&["metadata", "managedFields"])));
        self.has_fault |= verdict.status == HealthStatus::Degraded;
        self.objects.push(Observation { target, live, verdict });
    }

    /// An object that cannot be read is Unknown. It keeps the addon from being healthy, and nothing else.
    pub(crate) fn add_unreadable(&mut self, target: ObjectRef, error: ReconcileError) {
        self.add(target, None, Verdict::unknown(error.clone().into_problem().message));
        self.errors.push(error);
    }

    /// Replaces the verdict on each live object that one of `checks` selects.
    pub(crate) fn apply_checks(&mut self, checks: &HealthChecks) {
        let verdicts = checks.judge(self.objects.iter().filter_map(|it| it.live.as_ref()));
        for (object, verdict) in self.objects.iter_mut().filter(|it| it.live.is_some()).zip(verdicts) {
            let Some(verdict) = verdict else { continue };
            self.has_fault |= verdict.status == HealthStatus::Degraded;
            object.verdict = verdict;
        }
    }

    /// Adds the plugin's judgement, whose verdicts replace the built-in ones, but not those of `checks`.
    pub(crate) fn add_report(
        &mut self,
        report: Result<HealthReport>,
        target_namespace: &str,
        checks: &HealthChecks,
    ) {
        let report = match report {
            Ok(report) => self.report.insert(report),
            Err(error) => return self.errors.push(error),
        };
        for (named, verdict) in &report.overrides {
            let overridden =
                self.objects.iter_mut().filter(|it| refers_to(named, &it.target, target_namespace));
            let overridden = overridden.filter(|it| it.live.is_none() || !checks.selects(&it.target));
            overridden.for_each(|object| object.verdict = verdict.clone());
            self.has_fault |= verdict.status == HealthStatus::Degraded;
        }
    }

    /// Lists the objects, and those that the plugin points to, for `status.relatedObjects`.
    pub(crate) fn list_related(&mut self, target_namespace: &str, discovery: &Discovery) {
        let pointed_to = self.report.iter().flat_map(|report| &report.related_objects);
        let all = self.objects.iter().map(|object| &object.target).chain(pointed_to);
        let mut seen = BTreeSet::new();
        let related = all.filter_map(|target| related_object(target, target_namespace, discovery));
        self.related = related.filter(|it| seen.insert(it.clone())).collect();
        if self.related.len() > MAX_LISTED {
            // Workloads come first, because a TargetCluster's ResourcesUpToDate condition follows them.
            self.related.sort_by_key(|it| it.group != "apps");
            self.related.truncate(MAX_LISTED);
        }
    }

    /// Succeeds once nothing in `wave` is left to wait for.
    pub(crate) fn check_wave(&self, wave: &[Object]) -> Result<()> {
        let wave: BTreeSet<_> = wave.iter().map(Object::reference).collect();
        let unready = self.objects.iter().filter(|it| wave.contains(&it.target) && !health::is_settled(it));
        let mut awaited: Vec<_> =
            unready.map(|it| format!("{}: {}", it.target, it.verdict.message)).collect();
        // A plugin that ran out of time might have overridden a verdict.
        let timed_out = |error: &ReconcileError| matches!(error, ReconcileError::Transient(it) if it.reason == davit_api::Reason::PluginTimedOut);
        awaited.extend(self.errors.iter().any(timed_out).then(|| "the plugin to judge health".into()));
        if awaited.is_empty() {
            return Ok(());
        }
        Err(ReconcileError::waiting(format!("waiting for {}", join_first(awaited, "; "))))
    }

    /// Advice on a health check that would end the wait, if `awaited` names a live object that has none.
    pub(crate) fn remedy(&self, awaited: &str, checks: &HealthChecks) -> Option<String> {
        let unsettled = self.objects.iter().filter(|it| it.live.is_some() && !health::is_settled(it));
        let ObjectRef { api_version, kind, name, .. } = unsettled
            .map(|it| &it.target)
            .find(|target| !checks.selects(target) && awaited.contains(&format!("{target}: ")))?;
        Some(format!(
            "if that is no fault, add to spec.healthChecks: \
             {{apiVersion: {api_version}, kind: {kind}, name: {name:?}, current: \"true\"}}"
        ))
    }

    /// Every object whose health `revision` depends on.
    pub(crate) fn judged(&self, revision: &Revision) -> Vec<ObjectRef> {
        let awaited =
            revision.steps.iter().filter(|step| matches!(step.action, StepAction::WaitUntilHealthy(_)));
        self.objects
            .iter()
            .map(|it| it.target.clone())
            .chain(awaited.map(|step| step.action.target()))
            .collect()
    }

    /// The pods that are ready and run `revision`.
    pub(crate) fn ready_pods(&self, revision: &Revision) -> i64 {
        let live = self.objects.iter().filter_map(|observation| observation.live.as_ref());
        live.filter(|live| Mark::on(live) == Some(revision.mark()))
            .map(health::ready_pods)
            .fold(0, i64::saturating_add)
    }
}

/// A plugin may leave out the target namespace, or give one to an object that has none.
fn refers_to(named: &ObjectRef, target: &ObjectRef, target_namespace: &str) -> bool {
    let namespace = if named.namespace.is_empty() { target_namespace } else { &named.namespace };
    (named.group(), &named.kind, &named.name) == (target.group(), &target.kind, &target.name)
        && (target.namespace.is_empty() || target.namespace == namespace)
}

fn related_object(
    target: &ObjectRef,
    target_namespace: &str,
    discovery: &Discovery,
) -> Option<RelatedObject> {
    let (_, resource) = discovery.any_version(&target.api_version, &target.kind)?;
    let namespace = match target.namespace.as_str() {
        _ if !resource.namespaced => "",
        "" => target_namespace,
        given => given,
    };
    Some(RelatedObject {
        group: target.group().into(),
        resource: resource.plural.clone(),
        namespace: namespace.into(),
        name: target.name.clone(),
    })
}
