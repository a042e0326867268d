//! Finds out whether the input calls for a new revision, and drafts it. Nothing here writes.

use davit_api::{API_VERSION, Activity, ConditionStatus, ConditionType, Reason, ValuesKind, keys};
use serde_json::{Map, Value};

use super::target::TargetClient;
use super::{AddonReconciler, ReconcileError};
use crate::addon::dependencies::DependencyGraph;
use crate::addon::inputs::{self, Inputs};
use crate::addon::progress;
use crate::addon::revision::{Purpose, Render, Revision};
use crate::digest::digest;
use crate::k8s::{Object, ObjectRef};
use crate::plugin::{ClusterFacts, Context, Operation, Plugin, Previous, Seed, Step};
use crate::render::call::{self, EffectivePermissions};
use crate::render::{release, values, values_snapshot};
use crate::status::redact::Redactor;

/// Which stored revision the input stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum InputMatch {
    Applied,
    /// It was rolled back, and is not tried again.
    Rejected,
    /// The earlier one of this number. Its plugin is gone, so it can only be returned to as it is stored.
    Stored(i64),
}

pub(super) enum Comparison<T> {
    Matches(InputMatch),
    Change(T),
}

/// What a new revision is to be made of.
pub(super) struct Draft {
    pub(super) purpose: Purpose,
    pub(super) render: Render,
    pub(super) steps: Vec<Step>,
}

impl AddonReconciler<'_> {
    /// A change gets the revision number `number`. With `always_new`, even the same input makes one.
    pub(super) async fn plan(
        &mut self,
        client: &TargetClient,
        current: Option<&Revision>,
        number: i64,
        always_new: bool,
    ) -> Result<Comparison<Box<Draft>>, ReconcileError> {
        let rejected = progress::rejected(&self.status).and_then(|number| self.open(number).ok());
        let inputs = match self.inputs(client, current, rejected.as_ref()).await? {
            Comparison::Matches(matched) => return Ok(Comparison::Matches(matched)),
            Comparison::Change(inputs) => inputs,
        };
        let regenerate =
            Some(self.requests().regenerate).filter(|request| *request != self.status.handled.regenerate);
        let regenerate = regenerate.filter(|request| !request.is_empty());
        let stored = [(InputMatch::Applied, current), (InputMatch::Rejected, rejected.as_ref())];
        let stored = if always_new || regenerate.is_some() { &[] } else { &stored[..] };
        let stored: Vec<_> = stored
            .iter()
            .copied()
            .filter_map(|(matched, revision)| Some((matched, &revision?.render)))
            .collect();

        let key = digest(&(inputs.fingerprint(), number, stored.len(), &regenerate, self.spec.allow_empty));
        let outcome = match self.cached_call(client, self.cache.matched.clone(), &key).await? {
            Some(remembered) => remembered.map(Comparison::Matches),
            None => {
                let outcome =
                    self.compare(client, &inputs, &stored, current, number, regenerate.as_deref()).await;
                self.cache.matched = match &outcome {
                    Ok(Comparison::Change(_)) => None,
                    Ok(Comparison::Matches(matched)) => self.to_cache(key, Ok(*matched)),
                    Err(error) => self.to_cache(key, Err(error)),
                };
                outcome
            }
        };
        let render = match outcome {
            Ok(Comparison::Matches(matched)) => return Ok(Comparison::Matches(matched)),
            Ok(Comparison::Change(render)) => Ok(render),
            Err(error) => Err(error),
        };
        // Before the render's own fault, which may be that a dependency is missing.
        self.check_dependencies().await?;
        let render = *render?;
        let (purpose, steps) = match current {
            Some(current) if render.context.operation == Operation::Upgrade => {
                (Purpose::Upgrade, self.plan_upgrade(client, inputs.plugin.as_ref(), current, &render).await?)
            }
            _ => (Purpose::Install, Vec::new()),
        };
        Ok(Comparison::Change(Box::new(Draft { purpose, render, steps })))
    }

    /// The inputs; or if there is no plugin to ask, the revision that the spec still stands for.
    async fn inputs(
        &mut self,
        client: &TargetClient,
        current: Option<&Revision>,
        rejected: Option<&Revision>,
    ) -> Result<Comparison<Inputs>, ReconcileError> {
        let (given_values, from_secrets) = self.given_values().await?;
        let given = digest(&given_values);
        let answers = |revision: Option<&Revision>| {
            revision.is_some_and(|revision| revision.render.matches_spec(&self.spec, &given, &self.status))
        };
        let installed = current.map(|revision| revision.render.context.version.as_str());
        let choice = match release::choose(&self.world.releases(&self.spec.plugin), &self.spec, installed) {
            Ok(choice) => choice,
            Err(problem) if problem.reason != Reason::PluginMissing => {
                return Err(ReconcileError::Terminal(problem));
            }
            Err(_) if answers(current) => return Ok(Comparison::Matches(InputMatch::Applied)),
            Err(_) if answers(rejected) => return Ok(Comparison::Matches(InputMatch::Rejected)),
            Err(problem) => {
                let stored = current.and_then(|current| self.stored_revision_for_spec(current, &given));
                return stored
                    .map(|number| Comparison::Matches(InputMatch::Stored(number)))
                    .ok_or(ReconcileError::Waiting(problem));
            }
        };
        let description = choice.plugin.description();
        // Removing a file changes no Addon, even if an older release lies beside it.
        if let Some(newer) =
            current.filter(|revision| revision.render.plugin_version > description.plugin_version)
            && answers(current)
            && !release::is_pinned(&self.spec)
        {
            self.findings.plugin_missing = Some(Reason::PluginMissing.because(format!(
                "release {} of {} is no longer loaded; to move back to {}, set spec.pluginVersion",
                newer.render.plugin_version, description.name, description.plugin_version
            )));
            return Ok(Comparison::Matches(InputMatch::Applied));
        }
        let discovery = client.discover().await?;
        let or_else =
            |given: &str, default: &str| if given.is_empty() { default.to_owned() } else { given.to_owned() };
        let default_namespace = description.default_namespace.as_ref().unwrap_or(&self.owner.namespace);
        Ok(Comparison::Change(Inputs {
            instance_name: or_else(&self.spec.instance_name, &self.owner.name),
            target_namespace: or_else(&self.spec.target_namespace, default_namespace),
            plugin: choice.plugin,
            version: choice.version,
            given_values,
            secret_values: from_secrets.secrets().clone(),
            cluster: ClusterFacts {
                name: self.spec.cluster_name.clone(),
                labels: client.labels.clone(),
                kubernetes_version: discovery.kubernetes_version.clone(),
                api_versions: discovery.api_versions().into(),
            },
        }))
    }

    /// A revision from before `current` that was healthy, and that the spec asks for by `pluginDigest`.
    fn stored_revision_for_spec(&mut self, current: &Revision, given_values: &str) -> Option<i64> {
        if self.spec.plugin_digest.is_empty() {
            return None;
        }
        let mut healthy = vec![self.status.revisions.healthy];
        let numbers: Vec<_> = self.history().numbers().rev().collect();
        numbers.into_iter().find(|number| {
            self.open(*number).is_ok_and(|stored| {
                healthy.push(stored.healthy_before);
                // A move forward may need steps, which only the plugin can plan.
                healthy.contains(&Some(*number))
                    && stored.render.context.revision < current.render.context.revision
                    && stored.render.matches_spec(&self.spec, given_values, &self.status)
            })
        })
    }

    /// The merged values, and those of them that came from Secrets.
    async fn given_values(&mut self) -> Result<(Map<String, Value>, Redactor), ReconcileError> {
        let (mut merged, mut from_secrets) = (Map::new(), Redactor::default());
        for source in self.spec.values_from.clone() {
            let namespace = &self.owner.namespace;
            let layer = if source.snapshot.is_empty() {
                let holder = self.follow_on_hub(&values::source_ref(&source, namespace)).await?;
                values::from_source(&source, holder.as_ref())
            } else {
                let address = values_snapshot::secret_ref(self.settings, namespace, &source.snapshot);
                values_snapshot::values(&source, self.follow_on_hub(&address).await?.as_ref())
            };
            let layer = layer.map_err(|problem| {
                if problem.reason == Reason::ValuesMissing {
                    ReconcileError::Waiting(problem)
                } else {
                    ReconcileError::Terminal(problem)
                }
            })?;
            if source.kind == ValuesKind::Secret {
                for value in layer.values() {
                    self.redactor.add_values(value);
                    from_secrets.add_values(value);
                }
            }
            values::merge(&mut merged, layer);
        }
        values::merge(&mut merged, self.spec.values.clone());
        Ok((merged, from_secrets))
    }

    /// Which of the `stored` renders the inputs would give again; if none, the new render.
    async fn compare(
        &mut self,
        client: &TargetClient,
        inputs: &Inputs,
        stored: &[(InputMatch, &Render)],
        current: Option<&Revision>,
        number: i64,
        regenerate: Option<&str>,
    ) -> Result<Comparison<Box<Render>>, ReconcileError> {
        let with_same_input = || stored.iter().filter(|(_, render)| inputs.same_user_input(render));
        for (matched, render) in with_same_input() {
            if self.reproduces(client, inputs, render).await? {
                return Ok(Comparison::Matches(*matched));
            }
        }

        let is_unfinished = matches!(
            progress::activity(&self.status),
            Some(Activity::Applying | Activity::Withdrawing | Activity::Withdrawn)
        );
        let replaces_one =
            current.is_some_and(|current| current.purpose != Purpose::Install || !is_unfinished);
        let kept = current.map(|current| current.render.kept.clone()).unwrap_or_default();
        let mut context = Context {
            operation: if replaces_one { Operation::Upgrade } else { Operation::Install },
            revision: number.unsigned_abs(),
            time: self.world.now(),
            seed: Seed(self.world.random_seed()),
            kept: inputs::without_regenerated(kept, regenerate.unwrap_or_default()),
            ..inputs.context().map_err(ReconcileError::Terminal)?
        };
        let (manifest, rendered) = self.render(client, inputs.plugin.as_ref(), &mut context, None).await?;
        if let Some((matched, _)) = with_same_input().find(|(_, render)| render.manifest == manifest) {
            return Ok(Comparison::Matches(*matched));
        }
        if manifest.objects.is_empty() && !self.spec.allow_empty {
            let message = "the render has no objects, which would remove them all; if that is meant, set spec.allowEmpty";
            return Err(ReconcileError::Terminal(Reason::EmptyRender.because(message)));
        }
        Ok(Comparison::Change(Box::new(Render {
            plugin_version: inputs.plugin.description().plugin_version.clone(),
            plugin_digest: inputs.plugin.digest().into(),
            given_values: digest(&inputs.given_values),
            secret_values: inputs.secret_values.clone(),
            kept: context.kept.clone().into_iter().chain(rendered.kept).collect(),
            context,
            manifest,
        })))
    }

    /// Whether today's plugin and cluster give `render` again. The plugin is asked only if one has changed.
    async fn reproduces(
        &mut self,
        client: &TargetClient,
        inputs: &Inputs,
        render: &Render,
    ) -> Result<bool, ReconcileError> {
        let plugin = inputs.plugin.as_ref();
        let mut context = inputs.context_frozen_at(render).map_err(ReconcileError::Terminal)?;
        let mut unchanged = plugin.digest() == render.plugin_digest && context == render.context;
        let discovery = client.discover().await?;
        for answer in std::mem::take(&mut context.lookups) {
            let Ok(query) = call::permitted_query(&answer.query, plugin, &context, &discovery) else {
                unchanged = false;
                break;
            };
            let live = self.look_up(client, &query).await?;
            unchanged &=
                inputs::answer_frozen_at(&answer.objects, &live, &self.owner, render) == answer.objects;
        }
        Ok(unchanged || self.render(client, plugin, &mut context, Some(render)).await?.0 == render.manifest)
    }

    pub(super) async fn check_dependencies(&self) -> Result<(), ReconcileError> {
        let graph = self.dependency_graph(Vec::new()).await?;
        graph.check_cycle(&self.owner.name).map_err(ReconcileError::Terminal)?;
        graph.check_ready(&self.owner.name).map_err(ReconcileError::Waiting)
    }

    /// This Addon, the `others`, and all that they depend on.
    pub(super) async fn dependency_graph(
        &self,
        others: Vec<Object>,
    ) -> Result<DependencyGraph, ReconcileError> {
        let Self { owner, addon, .. } = self;
        let mut graph = DependencyGraph::default();
        for addon in others.iter().chain([addon]) {
            graph.insert(addon.name(), Some(addon));
        }
        while let Some(name) = graph.unexplored() {
            let found =
                self.follow_on_hub(&ObjectRef::new(API_VERSION, "Addon", &owner.namespace, &name)).await?;
            graph.insert(&name, found.as_ref());
        }
        Ok(graph)
    }

    async fn plan_upgrade(
        &mut self,
        client: &TargetClient,
        plugin: &dyn Plugin,
        current: &Revision,
        render: &Render,
    ) -> Result<Vec<Step>, ReconcileError> {
        let before = &current.render.context;
        let version = &render.context.version;
        // An unfinished rollout is no reason to hold back the input that may mend it.
        if let Some(veto) = self.written.condition(&ConditionType::Upgradeable.to_string())
            && veto.status == ConditionStatus::False
            && self.status.progress.is_none()
            && *version != before.version
            && !self.is_forced_to(version)
        {
            return Err(ReconcileError::Terminal(Reason::NotUpgradeable.because(format!(
                "the move to {version} is held: {}; wait for that to clear, or annotate the Addon with {}={version}",
                veto.message,
                keys::FORCE
            ))));
        }

        let mut live = Vec::new();
        for object in &current.render.manifest.objects {
            live.extend(
                client.read_cached(&object.reference()).await?.filter(|live| self.owner.is_named_by(live)),
            );
        }
        let live = call::normalise_lookup(live);
        self.redactor.add_secrets(&live);
        let previous = Previous { version: before.version.clone(), values: before.values.clone() };
        let mut context = Context { kept: render.kept.clone(), ..render.context.clone() };
        let steps = loop {
            match plugin.upgrade(&context, &previous, &live).await {
                Ok(steps) => break steps,
                Err(error) => self.serve(client, error, "upgrade", plugin, &mut context, None).await?,
            }
        };
        let discovery = client.discover().await?;
        render
            .manifest
            .check_steps(
                steps,
                &context.target_namespace,
                &discovery,
                &EffectivePermissions::new(plugin, &context),
            )
            .map_err(ReconcileError::Terminal)
    }
}
