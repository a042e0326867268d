//! Calls plugins, fetching what they look up, and remembers outcomes for as long as their input holds.

use davit_api::{Problem, Reason};

use super::cache::CachedCall;
use super::target::TargetClient;
use super::{AddonReconciler, ReconcileError};
use crate::addon::inputs;
use crate::addon::revision::Render;
use crate::digest::digest;
use crate::k8s::{Object, Query};
use crate::plugin::{CallError, Context, LookupResult, Plugin, Rendered};
use crate::render::call::{self, EffectivePermissions};
use crate::render::manifest::Manifest;

impl AddonReconciler<'_> {
    /// Renders and checks. With `frozen_at`, lookups see the Addon's own objects as that render did.
    pub(super) async fn render(
        &mut self,
        client: &TargetClient,
        plugin: &dyn Plugin,
        context: &mut Context,
        frozen_at: Option<&Render>,
    ) -> Result<(Manifest, Rendered), ReconcileError> {
        let mut rendered = loop {
            match plugin.render(context).await {
                Ok(rendered) => break rendered,
                Err(error) => self.serve(client, error, "render", plugin, context, frozen_at).await?,
            }
        };
        self.redactor.add_secrets(&rendered.objects);
        rendered.kept.values().for_each(|value| self.redactor.add(value));
        let objects = std::mem::take(&mut rendered.objects);
        let manifest = Manifest::check(
            objects,
            &context.target_namespace,
            &*client.discover().await?,
            &EffectivePermissions::new(plugin, context),
        );
        Ok((manifest.map_err(ReconcileError::Terminal)?, rendered))
    }

    /// Adds to `context` the lookup that a call missed, or gives up on the call.
    pub(super) async fn serve(
        &mut self,
        client: &TargetClient,
        error: CallError,
        export: &str,
        plugin: &dyn Plugin,
        context: &mut Context,
        frozen_at: Option<&Render>,
    ) -> Result<(), ReconcileError> {
        let discovery = client.discover().await?;
        let (query, scoped) =
            call::after_error(error, export, plugin, context, &discovery).map_err(classify_call_error)?;
        let mut objects = self.look_up(client, &scoped).await?;
        if let Some(render) = frozen_at {
            let earlier = render.context.answer(&query).unwrap_or_default();
            objects = inputs::answer_frozen_at(earlier, &objects, &self.owner, render);
        }
        context.lookups.push(LookupResult { query, objects });
        Ok(())
    }

    /// Asks the cluster once per pass, so that all calls see one snapshot.
    pub(super) async fn look_up(
        &mut self,
        client: &TargetClient,
        query: &Query,
    ) -> Result<Vec<Object>, ReconcileError> {
        if let Some(known) = self.lookups.get(query) {
            return Ok(known.clone());
        }
        let objects = call::normalise_lookup(client.watch(query).await?);
        self.redactor.add_secrets(&objects);
        self.lookups.insert(query.clone(), objects.clone());
        Ok(objects)
    }

    /// The remembered outcome, if the input is still the same.
    pub(super) async fn cached_call<T>(
        &mut self,
        client: &TargetClient,
        cached: Option<CachedCall<T>>,
        key: &str,
    ) -> Result<Option<Result<T, ReconcileError>>, ReconcileError> {
        let now = self.world.now();
        let Some(cached) =
            cached.filter(|cached| cached.key == key && cached.expires.is_none_or(|expires| now < expires))
        else {
            return Ok(None);
        };
        for query in &cached.queries {
            self.look_up(client, query).await?;
        }
        if self.answers_to(&cached.queries) != cached.answers {
            return Ok(None);
        }
        self.requeue(cached.expires);
        Ok(Some(cached.outcome.map_err(classify_call_error)))
    }

    /// None for an outcome that does not follow from the input.
    pub(super) fn to_cache<T>(
        &self,
        key: String,
        outcome: Result<T, &ReconcileError>,
    ) -> Option<CachedCall<T>> {
        let (outcome, expires) = match outcome {
            Ok(value) => (Ok(value), None),
            Err(ReconcileError::Terminal(problem)) => (Err(problem.clone()), None),
            Err(ReconcileError::Transient(problem)) if problem.reason == Reason::PluginTimedOut => {
                (Err(problem.clone()), Some(self.next_try()))
            }
            Err(_) => return None,
        };
        let queries: Vec<_> = self.lookups.keys().cloned().collect();
        Some(CachedCall { key, answers: self.answers_to(&queries), queries, expires, outcome })
    }

    fn answers_to(&self, queries: &[Query]) -> String {
        let found = queries.iter().filter_map(|query| self.lookups.get(query)).flatten();
        digest(&found.filter(|object| !self.owner.is_named_by(object)).collect::<Vec<_>>())
    }
}

/// A plugin is a pure function, so only running out of time can go differently on another try.
fn classify_call_error(problem: Problem) -> ReconcileError {
    if problem.reason == Reason::PluginTimedOut {
        ReconcileError::Transient(problem)
    } else {
        ReconcileError::Terminal(problem)
    }
}
