//! Calls the plugin, fetching what it looks up, and caches outcomes for as long as their input holds.

use super::context::AddonReconciler;
use crate::addon::cache::CachedCall;
use crate::addon::error::{ReconcileError, Result};
use crate::addon::inputs::{self, Comparison, Inputs, RenderRequest};
use crate::addon::observed::ObservedHealth;
use crate::addon::revision::{Render, Revision};
use crate::digest::digest;
use crate::k8s::{Object, Query};
use crate::plugin::{
    CallError, ClusterReads, Context, HealthReport, Observation, Plugin, Rendered, Seed, Step,
};
use crate::render::Manifest;
use crate::render::call::{self, EffectivePermissions};
use crate::render::customize::{Customization, Unmatched};

impl AddonReconciler<'_> {
    pub(super) async fn render_input(&mut self, request: &RenderRequest) -> Result<Comparison> {
        let key = request.key(&self.machine.cache.matched_reads);
        if let Some(cached) = self.cached_call(self.machine.cache.matched.clone(), &key).await? {
            return cached.map(Comparison::Matches);
        }
        let comparison = self.compare(request).await;
        let matched = comparison.as_ref().map(Comparison::matched).map_err(Clone::clone).transpose();
        // A call that fails does not say what it has read.
        let reads = if comparison.is_ok() { self.reads.clone() } else { ClusterReads::default() };
        self.machine.cache.matched = matched.and_then(|matched| self.to_cache(request.key(&reads), matched));
        self.machine.cache.matched_reads = reads;
        comparison
    }

    async fn compare(&mut self, request: &RenderRequest) -> Result<Comparison> {
        for (matched, stored) in &request.stored {
            if self.reproduces(&request.inputs, &stored.render).await? {
                return Ok(Comparison::Matches(*matched));
            }
        }
        let context = request.context(self.world.now(), Seed(self.world.random_seed()));
        let mut context = context.map_err(ReconcileError::Terminal)?;
        let Inputs { plugin, customization, .. } = &request.inputs;
        let (manifest, unmatched, rendered) =
            self.render(plugin.as_ref(), customization, &mut context, None).await?;
        let comparison =
            request.compare(context, manifest, unmatched, rendered).map_err(ReconcileError::Terminal)?;
        match (comparison, &request.before_rotation) {
            (Comparison::Changed(render), Some((inputs, applied))) => {
                let is_rotation = self.reproduces(inputs, &applied.render).await?;
                Ok(if is_rotation { Comparison::Rotated(render) } else { Comparison::Changed(render) })
            }
            (comparison, _) => Ok(comparison),
        }
    }

    /// Whether `plugin` gives `render` from the same input.
    pub(super) async fn renders_again(&mut self, plugin: &dyn Plugin, render: &Render) -> Result<bool> {
        self.gives(plugin, render.context_for(plugin), render).await
    }

    /// Whether `plugin` gives `render` in `context`, with the patches and image rules that `render` has had.
    async fn gives(&mut self, plugin: &dyn Plugin, mut context: Context, render: &Render) -> Result<bool> {
        Ok(self.render(plugin, &render.customization, &mut context, Some(render)).await?.0 == render.manifest)
    }

    /// Whether today's plugin and cluster give `render` again. The plugin is asked only if one has changed.
    async fn reproduces(&mut self, inputs: &Inputs, render: &Render) -> Result<bool> {
        let plugin = inputs.plugin.as_ref();
        let mut context = inputs.context_frozen_at(render).map_err(ReconcileError::Terminal)?;
        let mut is_unchanged =
            plugin.digest() == render.plugin_digest && inputs::reads_the_same(&context, render);
        let discovery = self.target.discover().await?;
        for earlier in std::mem::take(&mut context.lookups) {
            let Ok(query) =
                call::permitted_query(&earlier.query, &earlier.asker, plugin, &context, &discovery)
            else {
                is_unchanged = false;
                break;
            };
            let live = self.look_up(&query).await?;
            is_unchanged &= inputs::answer_frozen_at(&earlier.objects, &live, &self.config.owner, render)
                == earlier.objects;
        }
        if is_unchanged {
            self.reads.add(&render.reads);
        }
        Ok(is_unchanged || self.gives(plugin, context, render).await?)
    }

    /// Renders, patches and checks. With `frozen_at`, lookups see the Addon's own objects as that render did.
    pub(super) async fn render(
        &mut self,
        plugin: &dyn Plugin,
        customization: &Customization,
        context: &mut Context,
        frozen_at: Option<&Render>,
    ) -> Result<(Manifest, Unmatched, Rendered)> {
        let mut rendered = loop {
            match plugin.render(context).await {
                Ok(rendered) => break rendered,
                Err(error) => self.serve_lookup(error, "render", plugin, context, frozen_at).await?,
            }
        };
        self.machine.redactor.add_secrets(&rendered.objects);
        rendered.kept.values().for_each(|value| self.machine.redactor.add(value));
        let objects = std::mem::take(&mut rendered.objects);
        let discovery = self.machine.with_applied_scopes(self.target.discover().await?);
        let customized = customization.apply(objects, &context.target_namespace, &discovery);
        let (objects, unmatched) = customized.map_err(ReconcileError::Terminal)?;
        self.machine.redactor.add_secrets(&objects);
        let permissions = EffectivePermissions::new(plugin, context);
        let manifest = Manifest::check(objects, &context.target_namespace, &discovery, &permissions);
        let manifest = manifest.map_err(ReconcileError::Terminal)?;
        let objects = manifest.objects.iter().chain(&manifest.hooks).map(Object::api_version);
        let others = manifest.created_by_workload.iter().map(|it| it.target.api_version.as_str());
        let queries = context.lookups.iter().map(|it| it.query.api_version.as_str());
        rendered.reads.add_groups(objects.chain(others).chain(queries));
        self.reads.add(&rendered.reads);
        Ok((manifest, unmatched, rendered))
    }

    pub(super) async fn plan_upgrade(
        &mut self,
        revision: &Revision,
        plugin: &dyn Plugin,
    ) -> Result<(Vec<Step>, Unmatched)> {
        let live = call::normalise_lookup(self.read_before_steps(revision).await?);
        self.machine.redactor.add_secrets(&live);
        let (previous, mut context) = (revision.previous(), revision.context_after_render());
        if revision.is_adopting() {
            // A new cluster is given the applied render, whose lookups were answered by another.
            (context.adopting, context.lookups) = (true, Vec::new());
        }
        let steps = loop {
            match plugin.upgrade(&context, &previous, &live).await {
                Ok(steps) => break steps,
                Err(error) => self.serve_lookup(error, "upgrade", plugin, &mut context, None).await?,
            }
        };
        let discovery = self.machine.with_applied_scopes(self.target.discover().await?);
        let permissions = EffectivePermissions::new(plugin, &context);
        let (Render { manifest, customization, .. }, namespace) =
            (&revision.render, &context.target_namespace);
        let customized = customization.apply_to_steps(steps, manifest, namespace, &discovery);
        let (steps, unmatched) = customized.map_err(ReconcileError::Terminal)?;
        let checked = manifest.check_steps(steps, namespace, &discovery, &permissions);
        Ok((checked.map_err(ReconcileError::Terminal)?, unmatched))
    }

    /// The live objects that `upgrade` is shown. They are watched, so that a refusal ends once they are corrected.
    async fn read_before_steps(&self, revision: &Revision) -> Result<Vec<Object>> {
        let mut live = Vec::new();
        for target in self.machine.objects_before_steps(revision) {
            // The cache has only managed objects, and until an adoption is applied whole, some are not.
            let read = if revision.is_adopting() || revision.adoption.is_some() {
                self.target.watch_one(&target).await
            } else {
                self.target.cached(&target).await
            };
            match read {
                Err(error) if self.machine.may_plan_without(revision, &target, &error) => {}
                read => live.extend(read?.filter(|live| self.machine.is_shown_to_upgrade(revision, live))),
            }
        }
        Ok(live)
    }

    /// What the plugin last said, if that was about the same objects.
    pub(super) async fn cached_health(
        &mut self,
        plugin: &dyn Plugin,
        revision: &Revision,
        observed: &ObservedHealth,
    ) -> Result<Option<Result<HealthReport>>> {
        self.cached_call(self.machine.cache.health.clone(), &health_key(plugin, revision, observed)).await
    }

    pub(super) async fn ask_health(
        &mut self,
        plugin: &dyn Plugin,
        revision: &Revision,
        observed: &ObservedHealth,
    ) -> Result<HealthReport> {
        if let Some(cached) = self.cached_health(plugin, revision, observed).await? {
            return cached;
        }
        let report = self.call_health(plugin, revision.context_after_render(), &observed.objects).await;
        self.machine.cache.health = self.to_cache(health_key(plugin, revision, observed), report.clone());
        report
    }

    async fn call_health(
        &mut self,
        plugin: &dyn Plugin,
        mut context: Context,
        objects: &[Observation],
    ) -> Result<HealthReport> {
        loop {
            match plugin.health(&context, objects).await {
                Ok(report) => return Ok(report),
                Err(error) => self.serve_lookup(error, "health", plugin, &mut context, None).await?,
            }
        }
    }

    /// Adds to `context` the lookup that a call missed, or fails if the call ended for another reason.
    async fn serve_lookup(
        &mut self,
        error: CallError,
        export: &str,
        plugin: &dyn Plugin,
        context: &mut Context,
        frozen_at: Option<&Render>,
    ) -> Result<()> {
        let discovery = self.target.discover().await?;
        let lookup = call::after_error(error, export, plugin, context, &discovery)
            .map_err(ReconcileError::from_plugin)?;
        let mut objects = self.look_up(&lookup.scoped).await?;
        if let Some(render) = frozen_at {
            let earlier = render.context.answer_for(&lookup.asker, &lookup.asked).unwrap_or_default();
            objects = inputs::answer_frozen_at(earlier, &objects, &self.config.owner, render);
        }
        context.lookups.push(lookup.answered(objects));
        Ok(())
    }

    /// Asks the cluster once in a reconcile, so that all calls see the same.
    async fn look_up(&mut self, query: &Query) -> Result<Vec<Object>> {
        if let Some(known) = self.lookups.get(query) {
            return Ok(known.clone());
        }
        let found = self.target.watch(query).await?;
        self.machine.check_lookup(query, &found, &*self.target.discover().await?)?;
        let objects = call::normalise_lookup(query.project(found));
        self.machine.redactor.add_secrets(&objects);
        self.lookups.insert(query.clone(), objects.clone());
        Ok(objects)
    }

    /// The cached outcome, if its input and lookups are still the same.
    async fn cached_call<T>(
        &mut self,
        cached: Option<CachedCall<T>>,
        key: &str,
    ) -> Result<Option<Result<T>>> {
        let Some(cached) = cached.filter(|it| it.holds_for(key, self.world.now())) else { return Ok(None) };
        for query in &cached.queries {
            self.look_up(query).await?;
        }
        if self.answers_to(&cached.queries) != cached.answers {
            return Ok(None);
        }
        self.machine.requeue(cached.expires);
        Ok(Some(cached.outcome))
    }

    fn to_cache<T>(&self, key: String, outcome: Result<T>) -> Option<CachedCall<T>> {
        let queries: Vec<_> = self.lookups.keys().cloned().collect();
        CachedCall::new(
            key,
            self.answers_to(&queries),
            queries,
            outcome,
            self.machine.plugin_timeout_expiry(),
        )
    }

    fn answers_to(&self, queries: &[Query]) -> String {
        let found = queries.iter().filter_map(|query| self.lookups.get(query)).flatten();
        digest(&found.filter(|object| !self.config.owner.is_named_by(object)).collect::<Vec<_>>())
    }
}

fn health_key(plugin: &dyn Plugin, revision: &Revision, observed: &ObservedHealth) -> String {
    digest(&(plugin.digest(), plugin.policy(), revision.mark().to_string(), observed.fingerprint()))
}
