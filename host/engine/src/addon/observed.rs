//! An addon's objects as they are in the cluster: their ownership marks, and their health.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::discriminant;

use davit_api::{Problem, RelatedObject};
use serde_json::Value;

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
    /// The positions, in the manifest, of the objects that this very revision has written. Those that it has
    /// left unchanged show nothing of its progress.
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

/// The marks of an object that call for no closer look.
#[derive(Clone, Copy)]
pub(crate) enum PlainMark {
    /// It does not name the Addon as its owner.
    Foreign,
    /// A known revision has applied it, and no step has marked it since.
    Own {
        number: i64,
        /// A namespace may be applied ahead of its wave, and so shows no progress.
        is_in_turn: bool,
    },
}

impl PlainMark {
    pub(crate) fn on(live: &Object, revision: &Revision, owner: &Owner) -> Option<Self> {
        if !owner.is_named_by(live) {
            return Some(Self::Foreign);
        }
        let mark = Mark::on(live).filter(|mark| revision.mark().knows(mark))?;
        let own = Self::Own { number: mark.number, is_in_turn: !live.is("", "Namespace") };
        live.annotation(davit_api::keys::STEP).is_none().then_some(own)
    }
}

impl Marks {
    pub(crate) fn add_plain(&mut self, position: usize, mark: PlainMark, revision: &Revision) {
        let PlainMark::Own { number, is_in_turn } = mark else { return };
        if is_in_turn && number == revision.number {
            self.applied.insert(position);
        }
        if self.highest.as_ref().is_none_or(|highest| number > highest.number) {
            self.highest = Some(Mark { number, ..revision.mark() });
        }
    }

    /// Adds what was read for the object at `position` in the manifest.
    pub(crate) fn add(
        &mut self,
        position: usize,
        read: Result<Option<Object>>,
        revision: &Revision,
        owner: &Owner,
    ) -> Result<()> {
        let live = match unless_fatal(read)? {
            Ok(live) => live,
            Err(error) => {
                self.unreadable.get_or_insert(error);
                None
            }
        };
        if let Some(mark) = live.as_ref().and_then(|live| PlainMark::on(live, revision, owner)) {
            self.add_plain(position, mark, revision);
            return Ok(());
        }
        let Some((mark, live)) = live.and_then(|live| Some((Mark::on(&live)?, live))) else { return Ok(()) };
        self.steps.extend(live.annotation(davit_api::keys::STEP).map(String::from));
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

/// All that counts of an object that is Healthy by the built-in rules, unless the plugin is to see it.
#[derive(Clone)]
pub(crate) struct SettledHealth {
    message: Box<str>,
    content: u64,
    ready_pods: i64,
}

/// The health of a revision's objects.
#[derive(Default)]
pub(crate) struct ObservedHealth {
    /// One for each rendered object, with the verdicts of the plugin and of `spec.healthChecks`. One that was
    /// added by [`Self::add_settled`] lacks its live object.
    pub(crate) objects: Vec<Observation>,
    /// Whether there is such a one.
    pub(crate) is_abridged: bool,
    /// For each, what [`content_hash`] gives.
    contents: Vec<Option<u64>>,
    stuck: BTreeSet<ObjectRef>,
    /// The pods that are ready and run the revision.
    pub(crate) ready_pods: i64,
    /// None if no plugin could be asked.
    pub(crate) report: Option<HealthReport>,
    /// Why an object could not be read, or the plugin could not judge.
    pub(crate) errors: Vec<ReconcileError>,
    /// Whether some object is more than merely on its way.
    pub(crate) has_fault: bool,
    pub(crate) related: Vec<RelatedObject>,
}

impl ObservedHealth {
    /// Returns what [`Self::add_settled`] may be given in its place for as long as it stays the same.
    pub(crate) fn add(
        &mut self,
        revision: &Revision,
        target: ObjectRef,
        mut live: Option<Object>,
        verdict: Verdict,
    ) -> Option<SettledHealth> {
        live.iter_mut().for_each(|live| drop(live.remove(&["metadata", "managedFields"])));
        let content = live.as_ref().map(content_hash);
        let ready_pods =
            live.as_ref().filter(|live| revision.is_applied_to(live)).map_or(0, health::ready_pods);
        let settled = content.filter(|_| verdict.status == HealthStatus::Healthy);
        let settled = settled.map(|content| SettledHealth {
            message: verdict.message.as_str().into(),
            content,
            ready_pods,
        });
        self.push(Observation { target, live, verdict }, content, ready_pods);
        settled
    }

    /// For a workload whose pods show a fault.
    pub(crate) fn add_stuck(&mut self, target: ObjectRef) {
        self.has_fault = true;
        self.stuck.insert(target);
    }

    pub(crate) fn add_settled(&mut self, target: ObjectRef, settled: &SettledHealth) {
        let verdict = Verdict::healthy(&*settled.message);
        self.push(Observation { target, live: None, verdict }, Some(settled.content), settled.ready_pods);
        self.is_abridged = true;
    }

    fn push(&mut self, observation: Observation, content: Option<u64>, ready_pods: i64) {
        self.has_fault |= observation.verdict.status == HealthStatus::Degraded;
        self.ready_pods = self.ready_pods.saturating_add(ready_pods);
        self.contents.push(content);
        self.objects.push(observation);
    }

    /// Changes whenever what the plugin is shown does, resource versions aside.
    pub(crate) fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for (Observation { verdict, .. }, content) in self.objects.iter().zip(&self.contents) {
            (content, discriminant(&verdict.status), &verdict.message).hash(&mut hasher);
        }
        hasher.finish()
    }

    /// An object that cannot be read is Unknown. It keeps the addon from being healthy, and nothing else.
    pub(crate) fn add_unreadable(&mut self, target: ObjectRef, error: ReconcileError) {
        let verdict = Verdict::unknown(error.clone().into_problem().message);
        self.push(Observation { target, live: None, verdict }, None, 0);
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
        let list = |targets: &mut dyn Iterator<Item = &ObjectRef>, limit| -> Vec<_> {
            let mut seen = BTreeSet::new();
            let related = targets.filter_map(|target| related_object(target, target_namespace, discovery));
            related.filter(|it| seen.insert(it.clone())).take(limit).collect()
        };
        let mut related = list(&mut all.clone(), MAX_LISTED + 1);
        if related.len() > MAX_LISTED {
            // Workloads come first, because a TargetCluster's ResourcesUpToDate condition follows them.
            let workloads = all.clone().filter(|target| target.group() == "apps");
            related = list(&mut workloads.chain(all), MAX_LISTED);
        }
        self.related = related;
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

    /// Whether all that is unsettled is workloads whose controllers have yet to see their specs.
    pub(crate) fn awaits_only_controllers(&self) -> bool {
        let is_unseen = |live: &Object| {
            live.group() == "apps" && live.at("/status/observedGeneration").as_i64() < live.generation()
        };
        let mut unsettled = self.objects.iter().filter(|it| !health::is_settled(it)).peekable();
        unsettled.peek().is_some() && unsettled.all(|it| it.live.as_ref().is_some_and(is_unseen))
    }

    /// Advice on a health check that would end the wait, if `awaited` names a live object that has none.
    /// A workload whose pods cannot start is no false alarm, and gets no such advice.
    pub(crate) fn remedy(&self, awaited: &str, checks: &HealthChecks) -> Option<String> {
        let unsettled = self.objects.iter().filter(|it| it.live.is_some() && !health::is_settled(it));
        let ObjectRef { api_version, kind, name, .. } = unsettled
            .map(|it| &it.target)
            .filter(|target| !self.stuck.contains(target))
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
}

/// Leaves out the resource version, so that an object that was repaired is what it was before.
fn content_hash(live: &Object) -> u64 {
    let mut hasher = DefaultHasher::new();
    let without = |fields: &Value, key: &str, hasher: &mut DefaultHasher| {
        fields
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, _)| *name != key)
            .for_each(|it| it.hash(hasher));
    };
    without(live.json(), "metadata", &mut hasher);
    without(live.at("/metadata"), "resourceVersion", &mut hasher);
    hasher.finish()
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{object, revision_after};

    #[test]
    fn only_a_workload_whose_controller_is_behind_is_nothing_to_report() {
        let revision = revision_after(None, &Default::default(), Vec::new());
        let awaits_only_controllers = |objects: &[(&str, i64)]| {
            let mut health = ObservedHealth::default();
            for (name, seen) in objects {
                let live = object(
                    name,
                    json!({"metadata": {"generation": 2}, "status": {"observedGeneration": seen}}),
                );
                health.add(&revision, live.reference(), Some(live), Verdict::progressing(""));
            }
            health.awaits_only_controllers()
        };
        assert!(awaits_only_controllers(&[("apps/v1/Deployment/a", 1)]));
        assert!(!awaits_only_controllers(&[("apps/v1/Deployment/a", 1), ("apps/v1/Deployment/b", 2)]));
        assert!(!awaits_only_controllers(&[("example.com/v1/Widget/a", 1)]));
        assert!(!awaits_only_controllers(&[]));
    }
}
