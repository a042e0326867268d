//! Whether the input calls for an install or an upgrade.

use std::collections::BTreeSet;
use std::sync::Arc;

use davit_api::{Activity, CrdPolicy, Reason, ValuesKind, keys};
use serde_json::{Map, Value};

use super::action::{Action, Decision, Sources, Trigger};
use super::state::Machine;
use crate::addon::error::{ReconcileError, Result};
use crate::addon::hooks::FailedHook;
use crate::addon::inputs::{self, Comparison, InputMatch, Inputs, RenderRequest};
use crate::addon::ownership::Mark;
use crate::addon::revision::{Base, Purpose, Revision};
use crate::addon::{kept_values, progress, steps};
use crate::digest::digest;
use crate::k8s::Discovery;
use crate::plugin::{ClusterFacts, Operation, RenderOptions};
use crate::render::customize::Customization;
use crate::render::{release, values, values_snapshot, wrapping};
use crate::status::redact::Redactor;

type Values = Map<String, Value>;

impl Machine<'_> {
    /// Acts on `davit.dev/retry` and `davit.dev/rollback`, or else goes on to the input.
    pub(super) fn revise(&mut self) -> Result<Decision> {
        if let Some((mark, problem)) = self.marks.unknown.clone()
            && !self.config.may_take_over(&mark)
        {
            self.target.suspended.get_or_insert_with(|| problem.clone());
            self.note(ReconcileError::Terminal(problem));
        }
        if self.suspended().is_none() {
            let (requests, handled) = (self.config.requests(), &self.status.handled);
            let is_new = |request: &String, handled: &String| !request.is_empty() && request != handled;
            let wants_rollback = is_new(&requests.rollback, &handled.rollback) && self.revision.is_some();
            if is_new(&requests.retry, &handled.retry) {
                self.status.handled.retry = requests.retry;
                (self.cache.matched, self.cache.webhook_wait) = (None, None);
                if let Some(failed) = self.revision.as_ref().and_then(|it| FailedHook::of(it, &self.status)) {
                    failed.rewind(&mut self.status);
                }
                progress::try_again(&mut self.status);
                self.status.revisions.failed = None;
            }
            if wants_rollback {
                let decision = self.roll_back_on_request(&requests.rollback);
                return self.or_keep_revision(decision);
            }
        }
        if let Some(problem) = self.config.health_check_error() {
            return self.or_keep_revision(Err(ReconcileError::Terminal(problem)));
        }
        if self.suspended().is_none() && self.timed_out_under_other_checks() {
            self.status.revisions.failed = None;
        }
        Ok(self.resolve_pin())
    }

    pub(super) fn read_input(&self) -> Decision {
        Action::ReadInput.because("the input may have changed")
    }

    /// Whether the spec was rolled back after a timeout, and its health checks have been edited since.
    ///
    /// The render is then the same, but it may pass this time.
    fn timed_out_under_other_checks(&self) -> bool {
        let Some(rollback) = self.revision.as_ref().filter(|_| progress::rejected(&self.status).is_some())
        else {
            return false;
        };
        matches!(&rollback.purpose, Purpose::Rollback { cause, .. } if cause.reason == Reason::TimedOut)
            && rollback.health_checks_digest != self.config.health_checks_digest()
    }

    /// Bad input changes nothing: the problem is reported, and the applied revision goes on.
    pub(super) fn or_keep_revision(&mut self, decision: Result<Decision>) -> Result<Decision> {
        // The applied revision is another cluster's.
        if self.flags.renders_for_new_cluster {
            return decision;
        }
        // What keeps a take-over from starting must show, and not the stall that it is to end.
        let decision = decision.map_err(|error| match error {
            ReconcileError::Waiting(problem) if self.is_taking_over() && self.suspended().is_none() => {
                ReconcileError::Terminal(problem)
            }
            other => other,
        });
        match self.tolerate(decision)? {
            Some(decision) => Ok(decision),
            None => self.roll_out(),
        }
    }

    pub(super) fn input_read(&mut self, sources: Result<Sources>) -> Result<Decision> {
        let decision = sources.and_then(|sources| self.choose_release(&sources));
        self.or_keep_revision(decision)
    }

    /// Has the input rendered; or if there is no plugin to ask, finds the revision that the spec stands for.
    fn choose_release(&mut self, sources: &Sources) -> Result<Decision> {
        let (config, current) = (self.config.clone(), self.revision.clone());
        let (spec, owner) = (&config.spec, &config.owner);
        let rejected = progress::rejected(&self.status).and_then(|number| self.open(number).ok());
        let (given_values, from_secrets, secret_values) = self.merge_values(sources)?;
        let given = digest(&given_values);
        let matches_spec = |revision: &Option<Arc<Revision>>| {
            revision.as_ref().is_some_and(|it| it.render.matches_spec(spec, &given, &self.status))
        };
        let (is_applied, is_rejected) = (matches_spec(&current), matches_spec(&rejected));
        self.flags.is_spec_edited = !is_applied && !is_rejected;
        let installed = current.as_ref().map(|revision| revision.render.context.version.as_str());
        let choice = match release::choose(&self.releases, &self.fetches, spec, installed) {
            Ok(choice) => choice,
            Err(problem) if !release::is_missing(&problem) => {
                return Err(ReconcileError::Terminal(problem));
            }
            // Objects are taken over by a new render.
            Err(problem) if self.is_taking_over() => return Err(ReconcileError::Terminal(problem)),
            Err(problem) if self.flags.renders_for_new_cluster => {
                return Err(ReconcileError::Waiting(problem));
            }
            Err(_) if is_applied => return self.input_matches(InputMatch::Applied),
            Err(_) if is_rejected => return self.input_matches(InputMatch::Rejected),
            // The plugin is on its way, so there is no need to make do with a stored revision.
            Err(problem) if problem.reason == Reason::Fetching => {
                return Err(ReconcileError::Waiting(problem));
            }
            Err(problem) => {
                let problem = self.findings.plugin_missing.clone().unwrap_or(problem);
                return self.return_without_plugin(&given, problem);
            }
        };
        let description = choice.plugin.description();
        // Removing a file changes no Addon, even if an older release lies beside it.
        if let Some(problem) = current.as_ref().and_then(|it| it.render.downgrade_to(&*choice.plugin, spec))
            && matches_spec(&current)
        {
            self.findings.plugin_missing = Some(problem);
            if let Some(problem) = self.findings.plugin_missing.clone().filter(|_| self.needs_new_render()) {
                return Err(ReconcileError::Terminal(problem));
            }
            return self.input_matches(InputMatch::Applied);
        }
        if let (Some(policy @ (CrdPolicy::CreateOnly | CrdPolicy::Skip)), false) =
            (spec.crds, wrapping::has_chart(&*choice.plugin))
        {
            return Err(ReconcileError::Terminal(Reason::InvalidSpec.because(format!(
                "spec.crds is {policy:?}, but that is for a Helm chart's crds/ folder, and {} is no chart; remove it",
                spec.plugin
            ))));
        }
        let or = |given: &str, default: &str| if given.is_empty() { default } else { given }.to_owned();
        let default_namespace = description.default_namespace.as_ref().unwrap_or(&owner.namespace);
        let inputs = Inputs {
            instance_name: or(&spec.instance_name, &owner.name),
            target_namespace: or(&spec.target_namespace, default_namespace),
            plugin: choice.plugin.clone(),
            version: choice.version,
            given_values,
            secret_values,
            cluster: self.cluster_facts(&sources.discovery),
            skip_crds: spec.crds == Some(CrdPolicy::Skip),
            customization: Customization::of(spec),
        };
        self.plugin = Some(choice.plugin);
        self.from_secrets = from_secrets.into();
        let before_rotation = self.before_rotation(&inputs);
        let request = RenderRequest { before_rotation, ..self.render_request(inputs, sources, rejected) };
        Ok(Action::Render(Box::new(request)).because("the plugin is loaded"))
    }

    /// The merged values, the part that came from Secrets, and the texts in that part.
    fn merge_values(&mut self, sources: &Sources) -> Result<(Values, Values, BTreeSet<String>)> {
        let (mut layers, mut from_secrets, mut texts) = (Vec::new(), Map::new(), Redactor::default());
        for (source, holder) in &sources.values {
            let layer =
                values_snapshot::layer(source, holder.as_ref(), values::ValuesSyntax::of(&self.releases));
            let layer = layer.map_err(|problem| match problem.reason {
                Reason::ValuesMissing => ReconcileError::Waiting(problem),
                _ => ReconcileError::Terminal(problem),
            })?;
            if source.kind == ValuesKind::Secret {
                for value in layer.values() {
                    self.redactor.add_values(value);
                    texts.add_values(value);
                }
                values::merge(&mut from_secrets, layer.clone());
            }
            layers.push(layer);
        }
        Ok((self.config.values_over(layers), from_secrets, texts.secrets().clone()))
    }

    /// What the plugin is told about the cluster. An API that may only be late is still listed.
    fn cluster_facts(&mut self, discovery: &Discovery) -> ClusterFacts {
        let mut api_versions = discovery.api_versions();
        let known = self.revision.as_ref().map(|it| it.render.context.cluster.api_versions.clone());
        let missing = &mut self.missing_apis;
        missing.update(&known.unwrap_or_default(), &api_versions, &discovery.failing_groups, self.now);
        api_versions.extend(missing.unconfirmed(self.now).cloned());
        self.cache.missing_apis = missing.clone();
        self.requeue(self.cache.missing_apis.next_confirmation(self.now));
        ClusterFacts {
            name: self.config.spec.cluster_name.clone(),
            labels: self.target.labels.clone(),
            kubernetes_version: discovery.kubernetes_version.clone(),
            api_versions: api_versions.into(),
        }
    }

    fn render_request(
        &mut self,
        inputs: Inputs,
        sources: &Sources,
        rejected: Option<Arc<Revision>>,
    ) -> RenderRequest {
        let regenerate = Some(self.config.requests().regenerate)
            .filter(|request| !request.is_empty() && *request != self.status.handled.regenerate);
        let mut stored = Vec::new();
        if regenerate.is_none() && !self.needs_new_render() {
            stored.extend(self.revision.clone().map(|current| (InputMatch::Applied, current)));
            stored.extend(rejected.map(|rejected| (InputMatch::Rejected, rejected)));
            stored.extend(self.untouched_revision().map(|it| (InputMatch::Unchanged(it.number), it)));
            stored.retain(|(_, revision)| inputs.same_user_input(&revision.render));
        }
        let kept = self.revision.as_ref().map(|current| current.render.kept.clone());
        let kept = kept.or_else(|| kept_values::unpack(sources.kept_values.as_ref()?)).unwrap_or_default();
        kept.values().for_each(|value| self.redactor.add(value));
        let options = RenderOptions {
            spec_changed: self.revision.as_ref().is_some_and(|it| !inputs.same_user_input(&it.render)),
            adopt: self.config.spec.adopt,
            skip_crds: inputs.skip_crds,
        };
        RenderRequest {
            inputs,
            options,
            stored,
            before_rotation: None,
            operation: if self.next_base().is_some() { Operation::Upgrade } else { Operation::Install },
            number: self.next_number(),
            kept: inputs::without_regenerated(kept, &regenerate.unwrap_or_default()),
            allow_empty: self.config.spec.allow_empty,
        }
    }

    /// The healthy revision, if the one that is to replace it has not changed anything yet.
    fn untouched_revision(&mut self) -> Option<Arc<Revision>> {
        let (base, revisions) = (self.next_base()?, self.status.revisions);
        let is_untouched = !base.has_moved && revisions.healthy == Some(base.number);
        if is_untouched && revisions.applied != revisions.healthy {
            self.open(base.number).ok()
        } else {
            None
        }
    }

    /// Whether no stored revision will do, even if the input has not changed.
    fn needs_new_render(&self) -> bool {
        self.is_taking_over() || self.flags.renders_for_new_cluster
    }

    fn is_taking_over(&self) -> bool {
        self.marks.unknown.as_ref().is_some_and(|(mark, _)| self.config.may_take_over(mark))
    }

    /// Above every stored revision, and every mark: objects with the new number would be taken for applied.
    pub(super) fn next_number(&mut self) -> i64 {
        let marked = self.marks.unknown.as_ref().map(|(mark, _)| mark.number);
        // A lost revision may have marked only objects that the hub's newest one lacks.
        let named = self.config.addon.annotation(keys::TAKE_OVER).and_then(Mark::parse);
        let is_ours = |mark: &Mark| self.revision.as_ref().is_some_and(|it| it.lineage == mark.lineage);
        let named = named.filter(|mark| self.is_taking_over() || is_ours(mark)).map(|mark| mark.number);
        self.history().newest().max(marked).max(named).unwrap_or(0).saturating_add(1)
    }

    /// What a new revision would move the cluster from. None while no install has been applied whole.
    pub(super) fn next_base(&mut self) -> Option<Base> {
        let current = self.revision.clone().filter(|_| !self.flags.renders_for_new_cluster)?;
        let is_applied = matches!(
            progress::activity(&self.status),
            None | Some(Activity::Checking | Activity::Confirming | Activity::Removing)
        );
        // The objects of a take-over do not show how far `current` has come, so only its checkpoint counts.
        let has_steps_left = current.stages.is_some() && steps::has_steps_left(&current, &self.status);
        if is_applied || (self.is_taking_over() && !has_steps_left) {
            return Some(Base::at(&current));
        }
        if current.is_first_install() {
            return None;
        }
        // Davit 0.1.0 stored no base, and planned each revision from the one before it.
        let base = current.base.clone().or_else(|| Some(Base::at(&*self.open(current.number - 1).ok()?)));
        let base = base.unwrap_or_else(|| Base::at(&current));
        let mut base = steps::base_after(&current, base, &self.status, &self.marks);
        if self.is_taking_over() && !base.is_irreversible {
            // The lost revision may be a rollback, which has undone what the finished steps did.
            base.steps.clear();
        }
        Some(base)
    }

    pub(super) fn rendered(&mut self, comparison: Result<Comparison>) -> Result<Decision> {
        let is_rotation = matches!(comparison, Ok(Comparison::Rotated(_)));
        let candidate = match comparison {
            Ok(Comparison::Matches(matched)) => {
                let decision = self.input_matches(matched);
                return self.or_keep_revision(decision);
            }
            Ok(Comparison::Changed(render) | Comparison::Rotated(render)) => {
                let is_install = render.context.operation == Operation::Install;
                let purpose = if is_install { Purpose::Install } else { Purpose::Upgrade };
                let trigger = if self.flags.renders_for_new_cluster {
                    Trigger::NewCluster
                } else if self.is_taking_over() {
                    Trigger::TakeOver
                } else if is_rotation {
                    Trigger::Rotation
                } else {
                    Trigger::Input
                };
                Ok(self.candidate(purpose, *render, trigger))
            }
            Err(error) if error.is_fatal() => return Err(error),
            Err(error) => {
                self.flags.awaits_candidate |= self.flags.is_spec_edited && error.is_transient();
                Err(error)
            }
        };
        Ok(Action::ReadDependencies(candidate).because("the input has changed"))
    }

    fn input_matches(&mut self, matched: InputMatch) -> Result<Decision> {
        // Nothing waits, and a request that stayed open would let some later change through.
        self.status.handled.skip_window = self.config.requests().skip_window;
        match (matched, &self.revision) {
            (InputMatch::Applied, Some(current)) => {
                self.flags.input_matches = true;
                current.render.note_equivalent(&self.config.spec, &mut self.status);
                let revisions = &mut self.status.revisions;
                revisions.failed.take_if(|failed| Some(*failed) != revisions.applied);
            }
            (InputMatch::Unchanged(number), _) => return self.cancel_upgrade(number),
            (InputMatch::Rejected, _) => self.flags.input_is_rejected = true,
            _ => {}
        }
        self.roll_out()
    }
}
