//! From a render to a stored revision: its dependencies, its steps, the preflight check and its stages.

use std::sync::Arc;

use davit_api::{AddonStatus, ConditionStatus, ConditionType, CrdPolicy, Reason, Requests, keys};

use super::action::{Action, Candidate, Decision, Trigger};
use super::state::Machine;
use crate::addon::apply::normalise::normalise;
use crate::addon::apply::preflight::Existing;
use crate::addon::apply::{adoption, unchanged};
use crate::addon::dependencies::DependencyGraph;
use crate::addon::error::{ReconcileError, Result};
use crate::addon::hooks::{FailedHook, HookOrder};
use crate::addon::observed::Marks;
use crate::addon::revision::stage_list::StoredStage;
use crate::addon::revision::{Base, Purpose, Render, Revision, RevisionBasis};
use crate::addon::{progress, stages, steps};
use crate::k8s::{Object, managed_fields};
use crate::plugin::{Context, Step};
use crate::ports::Event;
use crate::render::Manifest;
use crate::render::customize::Unmatched;
use crate::render::manifest::options::HookEvent;
use crate::text::join_first;

impl Machine<'_> {
    /// The revision that would follow the applied one.
    pub(super) fn candidate(&mut self, purpose: Purpose, render: Render, trigger: Trigger) -> Box<Candidate> {
        let (number, base, current) = (self.next_number(), self.next_base(), self.revision.clone());
        let now = self.now;
        let mut revision = match &current {
            // Nothing that was found, adopted or left on the other cluster applies to this one.
            Some(current) if trigger == Trigger::NewCluster => {
                let (handled, cluster_uid) = (self.status.handled.clone(), self.target.uid.clone());
                let status = AddonStatus { handled, cluster_uid, ..AddonStatus::default() };
                let new_lineage = current.lineage.clone();
                let basis = RevisionBasis { number, previous: None, status: &status, new_lineage, now };
                Revision::new(purpose, render, Vec::new(), basis)
            }
            _ => {
                let (previous, new_lineage) = (current.as_deref(), self.new_lineage.clone());
                let basis = RevisionBasis { number, previous, status: &self.status, new_lineage, now };
                let last_irreversible = current.as_ref().and_then(|current| {
                    let has_begun = steps::has_begun_irreversible(current, &self.status);
                    if has_begun { Some(current.number) } else { current.last_irreversible }
                });
                // Until an adoption is applied whole, newer input goes on with its steps, or from where they have led.
                let unfinished = previous.filter(|_| purpose == Purpose::Install);
                let adoption = unfinished.and_then(|current| {
                    Some(steps::base_after(current, current.adoption.clone()?, &self.status, &self.marks))
                });
                Revision {
                    base,
                    adoption,
                    last_irreversible,
                    ..Revision::new(purpose, render, Vec::new(), basis)
                }
            }
        };
        revision.addon_uid = self.config.addon.uid().into();
        revision.health_checks_digest = self.config.health_checks_digest();
        revision.ignore_fields_digest = self.config.ignore_fields_digest();
        if matches!(trigger, Trigger::Input | Trigger::Rotation | Trigger::TakeOver)
            || self.flags.renders_for_new_cluster
        {
            let Requests { regenerate, skip_window, .. } = self.config.requests();
            (revision.requests.regenerate, revision.requests.skip_window) = (regenerate, skip_window);
        }
        if trigger == Trigger::Return {
            revision.requests.skip_window = self.config.requests().skip_window;
        }
        if trigger == Trigger::TakeOver {
            // What this hub last saw healthy is older than what runs.
            revision.healthy_before = None;
        }
        Box::new(Candidate { revision, trigger, baseline: None, is_planned: false })
    }

    pub(super) fn dependencies_read(
        &mut self,
        candidate: Result<Box<Candidate>>,
        graph: Result<DependencyGraph>,
    ) -> Result<Decision> {
        let name = &self.config.owner.name;
        let checked = graph.and_then(|graph| {
            graph.check_cycle(name).map_err(ReconcileError::Terminal)?;
            graph.check_ready(name).map_err(ReconcileError::Waiting)
        });
        match (candidate, checked) {
            (Ok(candidate), Ok(())) => {
                let decision = self.plan(candidate);
                self.or_keep_revision(decision)
            }
            (Ok(candidate), Err(error)) => self.candidate_failed(&candidate.trigger, error),
            (Err(_), Err(error)) | (Err(error), Ok(())) => self.or_keep_revision(Err(error)),
        }
    }

    fn plan(&mut self, candidate: Box<Candidate>) -> Result<Decision> {
        let (Some(base), Some(plugin)) = (candidate.revision.steps_base(), self.plugin.clone()) else {
            return self.preflight(candidate);
        };
        let version = &candidate.revision.render.context.version;
        let is_forced = self.config.is_forced_to(version);
        let way_out = format!("annotate the Addon with {}={version}", keys::FORCE);
        // An unfinished rollout is no reason to hold back the input that may fix it.
        if let Some(veto) = self.written.condition(&ConditionType::Upgradeable.to_string())
            && veto.status == ConditionStatus::False
            && self.status.progress.is_none()
            && *version != base.version
            && !is_forced
        {
            return Err(ReconcileError::Terminal(Reason::NotUpgradeable.because(format!(
                "the move to {version} is held: {}; wait for that to clear, or {way_out}",
                veto.message
            ))));
        }
        // The plugin is told that the cluster is still at the base, so it could not object to going back.
        if let Some(unfinished) = self.revision.as_ref().map(|current| &current.render.context)
            && base.is_irreversible
            && goes_back(&candidate.revision.render.context, unfinished, base)
            && !is_forced
        {
            let unfinished = &unfinished.version;
            return Err(ReconcileError::Terminal(Reason::RollbackRefused.because(format!(
                "the upgrade to {unfinished} has begun an irreversible step; undo the last edit, or to go \
                 back all the same, {way_out}"
            ))));
        }
        // An adoption is planned after the ownership checks.
        if base.is_baseline && candidate.revision.adoption.is_some() {
            return self.preflight(candidate);
        }
        Ok(Action::PlanUpgrade(candidate, plugin).because("the revision replaces an installed one"))
    }

    pub(super) fn upgrade_planned(
        &mut self,
        mut candidate: Box<Candidate>,
        planned: Result<(Vec<Step>, Unmatched)>,
    ) -> Result<Decision> {
        let trigger = candidate.trigger.clone();
        if self.has_stored_render(&candidate) && matches!(planned, Err(ReconcileError::Terminal(_))) {
            return Ok(self.render_for_new_cluster());
        }
        let decision = planned.and_then(|(steps, unmatched)| {
            let render = &mut candidate.revision.render;
            render.unmatched.intersect(&unmatched);
            self.check_patches(render)?;
            // An adoption with no steps is an install like any other.
            candidate
                .revision
                .adoption
                .take_if(|base| base.is_baseline && base.steps.is_empty() && steps.is_empty());
            (candidate.revision.steps, candidate.is_planned) = (steps, true);
            self.preflight(candidate)
        });
        decision.or_else(|error| self.candidate_failed(&trigger, error))
    }

    /// Fails if a patch has matched nothing. It may be for an object that only an install or a step has, which
    /// must not hold up a rotation.
    fn check_patches(&self, render: &Render) -> Result<()> {
        if self.is_unedited(render) {
            Ok(())
        } else {
            render.unmatched.check().map_err(ReconcileError::Terminal)
        }
    }

    /// Whether `candidate` brings a new cluster the render that another has had.
    fn has_stored_render(&self, candidate: &Candidate) -> bool {
        candidate.trigger == Trigger::NewCluster && !self.flags.renders_for_new_cluster
    }

    /// Turns to the input, since no edit and no release could otherwise get past the stored render.
    fn render_for_new_cluster(&mut self) -> Decision {
        self.flags.renders_for_new_cluster = true;
        self.resolve_pin()
    }

    /// Asks the plugin for the steps of an adoption. Their objects then need a second preflight check.
    fn plan_adoption(&mut self, mut candidate: Box<Candidate>) -> Result<Decision> {
        // A new cluster gets the applied render, so the input has chosen no release.
        let Some(plugin) = self.plugin.clone().or_else(|| self.health_plugin(&candidate.revision)) else {
            let missing = Reason::PluginMissing.because(format!(
                "only the plugin can plan the adoption of the objects in this cluster; load {}",
                self.config.spec.plugin
            ));
            return self.candidate_failed(&candidate.trigger, ReconcileError::Waiting(missing));
        };
        if self.has_stored_render(&candidate) && !plugin.description().upgrade_on_adoption {
            return Ok(self.render_for_new_cluster());
        }
        candidate.revision.adoption.get_or_insert_with(Base::before_adoption);
        Ok(Action::PlanUpgrade(candidate, plugin).because("the install takes over existing objects"))
    }

    pub(super) fn preflight(&self, candidate: Box<Candidate>) -> Result<Decision> {
        match self.suspended() {
            Some(problem) => Err(ReconcileError::Waiting(problem)),
            None => Ok(Action::Preflight(candidate).because("nothing is written unless all of it may be")),
        }
    }

    pub(super) fn preflighted(
        &mut self,
        mut candidate: Box<Candidate>,
        existing: Result<Existing>,
    ) -> Result<Decision> {
        let existing = existing.and_then(|existing| self.check_window(&candidate).map(|()| existing));
        let Existing { mut found, adopted, foreign, shared, gone_hooks, own, .. } = match existing {
            Ok(existing) => existing,
            Err(error) => return self.candidate_failed(&candidate.trigger, error),
        };
        found.retain(|it| !candidate.revision.found.contains(it));
        candidate.revision.found.extend(found);
        if may_plan_adoption(&candidate) {
            if takes_over(&candidate.revision) {
                return self.plan_adoption(candidate);
            }
            if let Err(error) = self.check_patches(&candidate.revision.render) {
                return self.candidate_failed(&candidate.trigger, error);
            }
        }
        let revision = &mut candidate.revision;
        // The marks that are taken over may have the numbers of this hub's revisions, and not their content.
        let trusts_marks = candidate.trigger != Trigger::NewCluster && self.marks.unknown.is_none();
        if trusts_marks && let Some(current) = &self.revision {
            revision.kept_marks = unchanged::kept_marks(current, revision, &own, &self.config.spec);
        }
        revision.foreign.extend(foreign);
        revision.earlier_hooks.retain(|hook| !gone_hooks.contains(&hook.target));
        revision.helm_releases.extend(adopted.iter().filter_map(adoption::helm_release));
        let Render { customization, unmatched, .. } = &revision.render;
        revision.image_warnings = customization.warnings(revision.written_objects(), unmatched);

        // What Helm or an earlier hub installed has had its install hooks, which may not bear repeating.
        let is_installed = !revision.helm_releases.is_empty()
            || revision.found.iter().any(|found| found.was_owned_by(&self.config.owner));
        let hooks = match (&revision.base, is_installed) {
            _ if candidate.trigger == Trigger::Cancellation => None,
            (None, true) => Some(HookEvent::Upgrade),
            (None, false) => Some(HookEvent::Install),
            (Some(_), _) => Some(stages::hook_event(revision)),
        };
        let mut planned = stages::plan(revision, hooks, &steps::finished(revision), HookOrder::ByName);
        if candidate.trigger != Trigger::NewCluster {
            planned.apply.splice(..0, self.delete_failed_hooks(&revision.render.manifest));
        }
        revision.stages = Some(planned);
        if !shared.is_empty() && self.config.spec.crds != Some(CrdPolicy::CreateOnly) {
            let shared = join_first(shared, ", ");
            let note = format!(
                "using {shared} as it is, because another installer, Addon or newer release applied it"
            );
            self.events.push(Event::normal(Reason::Shared, note));
        }
        if self.revision.is_none() && !adopted.is_empty() && !self.history().has(0) {
            candidate.baseline = Some(baseline(&candidate.revision, &adopted));
        }
        Ok(Action::Store(candidate).because("a revision is stored before anything of it is applied"))
    }

    /// The stage that cleans up after the hook at which the applied revision has failed, before `next` starts.
    fn delete_failed_hooks(&self, next: &Manifest) -> Option<StoredStage> {
        let mut hooks = FailedHook::of(self.revision.as_ref()?, &self.status)?.to_delete();
        hooks.retain(|hook| next.find(&hook.target).is_none());
        (!hooks.is_empty()).then_some(StoredStage::DeleteFailedHooks(hooks))
    }

    pub(super) fn stored(&mut self, candidate: Candidate, result: Result<()>) -> Result<Decision> {
        let Candidate { revision, trigger, .. } = candidate;
        if let Err(error) = result {
            self.cache.is_history_in_doubt = true;
            // Unlike a refusal by the target cluster, one by the hub says nothing against the input.
            self.flags.awaits_candidate |= matches!(error, ReconcileError::Refused(_));
            return self.candidate_failed(&trigger, error);
        }
        self.flags.awaits_candidate = false;
        self.announce_rollback(&revision, &trigger);
        self.events.extend(revision.image_warnings.iter().map(|it| Event::warning(it.reason, &it.message)));
        if trigger == Trigger::NewCluster {
            self.flags.renders_for_new_cluster = false;
            self.leave_cluster();
        }
        if matches!(trigger, Trigger::NewCluster | Trigger::TakeOver) && !self.target.uid.is_empty() {
            self.status.cluster_uid.clone_from(&self.target.uid);
        }
        progress::begin(&mut self.status, &revision);
        if matches!(trigger, Trigger::Return | Trigger::Cancellation) {
            // The spec asks for it, so nothing counts as failed.
            self.status.revisions.failed = None;
        }
        self.status.handled = revision.requests.clone();
        (self.findings.health, self.marks) = (None, Marks::default());
        self.cache.forget_revision();
        self.set_revision(Some(Arc::new(revision)));
        if trigger == Trigger::NewCluster { self.revise() } else { self.roll_out() }
    }

    fn candidate_failed(&mut self, trigger: &Trigger, error: ReconcileError) -> Result<Decision> {
        match trigger {
            // The applied revision is another cluster's, and must not be repaired onto this one.
            Trigger::NewCluster => Err(error),
            Trigger::Failure(cause) => self.rollback_failed(cause, error),
            _ => {
                self.flags.awaits_candidate |= error.is_transient();
                self.or_keep_revision(Err(error))
            }
        }
    }
}

/// Whether `candidate` is a first install, of a plugin that wants to plan an adoption and has not been asked yet.
fn may_plan_adoption(candidate: &Candidate) -> bool {
    let Candidate { revision, trigger, is_planned, .. } = candidate;
    let is_install = revision.purpose == Purpose::Install || *trigger == Trigger::NewCluster;
    revision.render.upgrade_on_adoption && is_install && !is_planned
}

/// Whether an install takes over objects. A namespace alone holds nothing to migrate.
fn takes_over(revision: &Revision) -> bool {
    revision.adoption.is_some()
        || revision.found.iter().any(|it| (it.target.group(), &*it.target.kind) != ("", "Namespace"))
}

/// Whether `wanted` returns to the base of an `unfinished` upgrade, or to a version before that upgrade's.
fn goes_back(wanted: &Context, unfinished: &Context, base: &Base) -> bool {
    if wanted.version == unfinished.version {
        return wanted.version == base.version
            && wanted.values == base.values
            && wanted.values != unfinished.values;
    }
    wanted.version == base.version || is_lower(&wanted.version, &unfinished.version)
}

/// False unless both are semantic versions, since no others have a known order.
pub(super) fn is_lower(version: &str, than: &str) -> bool {
    let parse = |version: &str| semver::Version::parse(version.trim_start_matches('v')).ok();
    parse(version).zip(parse(than)).is_some_and(|(version, than)| version < than)
}

/// Revision 0: the `adopted` objects as they were, for `davit rollback`.
fn baseline(first: &Revision, adopted: &[Object]) -> Revision {
    let as_found = |live: &Object| {
        let mut object = normalise(&managed_fields::without_controlled(live));
        // What the plugin asks to keep must not become deletable through a rollback.
        let rendered = first.render.manifest.find(&live.reference());
        if rendered.is_some_and(|it| it.annotation(keys::PRUNE) == Some("false")) {
            object.set(&["metadata", "annotations", keys::PRUNE], "false");
        }
        object
    };
    let objects = adopted.iter().map(as_found).collect();
    let manifest = Manifest { objects, ..Manifest::default() };
    let (given_values, customization, unmatched, upgrade_on_adoption) = Default::default();
    let render = Render {
        manifest,
        given_values,
        customization,
        unmatched,
        upgrade_on_adoption,
        ..first.render.clone()
    };
    let (steps, stages, adoption) = Default::default();
    Revision { number: 0, purpose: Purpose::Baseline, render, steps, stages, adoption, ..first.clone() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_return_to_the_base_or_a_lower_version_goes_back() {
        let at = |version: &str, size: u8| Context {
            version: version.into(),
            values: json!(size),
            ..Context::default()
        };
        let base = Base { version: "v1.0.0".into(), values: json!(1), ..Base::default() };
        for (wanted, unfinished, expected) in [
            (at("v1.0.0", 2), at("v3.0.0", 1), true),
            (at("v2.0.0", 1), at("v3.0.0", 1), true),
            (at("v3.0.1", 1), at("v3.0.0", 1), false),
            (at("v3.0.0", 2), at("v3.0.0", 1), false),
            (at("v1.0.0", 1), at("v1.0.0", 2), true),
            (at("v1.0.0", 3), at("v1.0.0", 2), false),
        ] {
            assert_eq!(
                goes_back(&wanted, &unfinished, &base),
                expected,
                "{} {}",
                wanted.version,
                wanted.values
            );
        }
    }
}
