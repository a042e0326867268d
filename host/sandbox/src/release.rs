//! A loaded plugin, which implements the core's `Plugin` trait.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use davit_engine::k8s::Object;
use davit_engine::plugin::permissions::Permissions;
use davit_engine::plugin::{
    CallError, Context, Description, HealthReport, Observation, Plugin, PluginLog, Previous, Rendered, Step,
};
use sha2::{Digest, Sha256};
use wasmtime::component::Resource;

use crate::bindings::upgrade;
use crate::bundle::Bundle;
use crate::convert;
use crate::description::{self, DescriptionOf};
use crate::digest::digest_of;
use crate::error::LoadError;
use crate::guest::{CallInput, Export};
use crate::limits::Limits;
use crate::permits::ReleaseLimits;
use crate::program::Program;

/// One release of a plugin: a program, or a bundle and its engine. Clones are cheap.
#[derive(Clone)]
pub struct Release {
    inner: Arc<ReleaseInner>,
    limits: Limits,
    policy: Option<Permissions>,
    log: Option<PluginLog>,
}

/// The parts of a release that do not depend on the policy, shared by all its clones.
#[derive(Clone)]
struct ReleaseInner {
    program: Arc<Program>,
    /// The code of `health` and `upgrade`. It differs from `program` only for a chart with a `plugin.yaml`.
    rules: Arc<Program>,
    bundle: Option<Arc<Bundle>>,
    digest: String,
    description: Description,
    call_limits: Arc<ReleaseLimits>,
}

impl Program {
    /// Asks the program to describe itself, or `bundle` if one is given. It blocks, so do not call it on an
    /// async worker thread.
    pub fn describe(self: &Arc<Self>, bundle: Option<Bundle>, limits: Limits) -> Result<Release, LoadError> {
        let (digest, subject) = match &bundle {
            Some(bundle) => {
                let hasher = Sha256::new().chain_update(self.digest()).chain_update(&bundle.digest);
                (digest_of(hasher), DescriptionOf::Bundle)
            }
            None => (self.digest().to_owned(), DescriptionOf::Component),
        };
        let bundle = bundle.map(Arc::new);
        let json = self.call_describe(&digest, bundle.clone(), limits).map_err(LoadError::Describe)?;
        let description = description::parse(&json, subject, limits).map_err(LoadError::Description)?;
        let call_limits = self.runtime.call_limits.for_release();
        let inner = ReleaseInner {
            program: Arc::clone(self),
            rules: Arc::clone(self),
            bundle,
            digest,
            description,
            call_limits,
        };
        Ok(Release { inner: Arc::new(inner), limits, policy: None, log: None })
    }
}

impl Release {
    /// The same release under an operator's limits and permissions.
    pub fn with_policy(&self, limits: Limits, policy: Option<Permissions>) -> Self {
        Self { limits, policy, ..self.clone() }
    }

    /// This chart with the settings of its `plugin.yaml`, which `engine` reads and then carries out in `health`
    /// and `upgrade`. It blocks, like [`Program::describe`].
    pub fn with_rules(&self, engine: &Arc<Program>) -> Result<Self, LoadError> {
        let mut inner = ReleaseInner::clone(&self.inner);
        inner.digest = digest_of(Sha256::new().chain_update(&inner.digest).chain_update(engine.digest()));
        let json = engine.call_describe(&inner.digest, inner.bundle.clone(), self.limits);
        let settings =
            description::parse(&json.map_err(LoadError::Describe)?, DescriptionOf::Component, self.limits);
        inner.description =
            description::of_chart(inner.description, settings.map_err(LoadError::Description)?);
        inner.rules = Arc::clone(engine);
        Ok(Self { inner: Arc::new(inner), ..self.clone() })
    }

    /// The same release as the plugin `name`, offering only its default version or, if it has that, `version`.
    pub fn narrowed(&self, name: &str, version: &str) -> Self {
        let mut inner = ReleaseInner::clone(&self.inner);
        let description = &mut inner.description;
        description.name = name.into();
        if description.offers(version) {
            description.default_version = version.into();
        }
        description.versions.retain(|offered| offered.version == description.default_version);
        Self { inner: Arc::new(inner), ..self.clone() }
    }

    /// The code that it runs.
    pub fn program(&self) -> &Arc<Program> {
        &self.inner.program
    }

    /// What each call may use.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// Waits for a permit, then runs `work` on a blocking thread.
    async fn call<T: Send + 'static>(
        &self,
        export: Export,
        context: &Context,
        work: impl FnOnce(&Program, &str, CallInput) -> Result<T, CallError> + Send + 'static,
    ) -> Result<T, CallError> {
        let inner = Arc::clone(&self.inner);
        // The thread owns the permit, because the guest keeps running if the caller drops this future.
        let permit = inner.call_limits.acquire(export).await;
        let call = CallInput {
            export,
            context: context.clone(),
            bundle: inner.bundle.clone(),
            limits: self.limits,
            log: self.log.clone(),
        };
        let span = tracing::Span::current();
        let thread = tokio::task::spawn_blocking(move || {
            let (_permit, _span, start) = (permit, span.enter(), Instant::now());
            let name = &inner.description.name;
            let result =
                work(if export == Export::Render { &inner.program } else { &inner.rules }, name, call);
            if let Some(observer) = &inner.program.runtime.observer {
                observer.called(name, export.name(), outcome(&result), start.elapsed());
            }
            result
        });
        thread
            .await
            .unwrap_or_else(|error| Err(CallError::Trapped(format!("its call was abandoned: {error}"))))
    }
}

#[async_trait]
impl Plugin for Release {
    fn description(&self) -> &Description {
        &self.inner.description
    }

    fn digest(&self) -> &str {
        &self.inner.digest
    }

    fn content_digest(&self) -> &str {
        self.inner.bundle.as_ref().map_or(&self.inner.digest, |bundle| &bundle.digest)
    }

    fn policy(&self) -> Option<&Permissions> {
        self.policy.as_ref()
    }

    fn is_chart(&self) -> bool {
        self.inner.bundle.as_ref().is_some_and(|bundle| bundle.is_chart)
    }

    fn logging_to(&self, log: PluginLog) -> Option<Arc<dyn Plugin>> {
        Some(Arc::new(Self { log: Some(log), ..self.clone() }))
    }

    async fn render(&self, context: &Context) -> Result<Rendered, CallError> {
        self.call(Export::Render, context, |program, name, call| {
            let (objects, mut guest) = program.run(name, call, |store, instance| {
                program.render.load(&mut *store, instance)?.call_render(store, Resource::new_borrow(0))
            })?;
            Ok(Rendered {
                objects: convert::objects(objects, &mut guest.budget)?,
                kept: guest.kept,
                reads: guest.reads,
            })
        })
        .await
    }

    fn judges_health(&self) -> bool {
        self.inner.rules.health.is_some() && !self.inner.description.skip_health
    }

    async fn health(&self, context: &Context, objects: &[Observation]) -> Result<HealthReport, CallError> {
        let Some(export) = self.inner.rules.health.clone() else { return Ok(HealthReport::default()) };
        let objects = objects.to_vec();
        self.call(Export::Health, context, move |program, name, call| {
            let objects: Vec<_> = objects.iter().map(Into::into).collect();
            let (report, mut guest) = program.run(name, call, |store, instance| {
                export.load(&mut *store, instance)?.call_health(store, Resource::new_borrow(0), &objects)
            })?;
            convert::report(report, &mut guest.budget)
        })
        .await
    }

    async fn upgrade(
        &self,
        context: &Context,
        previous: &Previous,
        live: &[Object],
    ) -> Result<Vec<Step>, CallError> {
        let Some(export) = self.inner.rules.upgrade.clone() else { return Ok(Vec::new()) };
        let previous =
            upgrade::Previous { version: previous.version.clone(), values: previous.values.to_string() };
        let live = live.to_vec();
        self.call(Export::Upgrade, context, move |program, name, call| {
            let live: Vec<_> = live.iter().map(|object| object.json().to_string()).collect();
            let ((), guest) = program.run(name, call, |store, instance| {
                let (context, plan) = (Resource::new_borrow(0), Resource::new_borrow(0));
                export.load(&mut *store, instance)?.call_upgrade(store, context, &previous, &live, plan)
            })?;
            Ok(guest.steps)
        })
        .await
    }
}

fn outcome<T>(result: &Result<T, CallError>) -> &'static str {
    match result {
        Ok(_) => "ok",
        Err(CallError::MissingLookup(_) | CallError::MissingRender(_)) => "lookup",
        Err(CallError::Refused(_) | CallError::InvalidValues(_) | CallError::Wrapped(..)) => "refused",
        Err(CallError::OutOfTime(_)) => "timeout",
        Err(CallError::Trapped(_)) => "trap",
        Err(CallError::BadResult(_)) => "bad_result",
    }
}
