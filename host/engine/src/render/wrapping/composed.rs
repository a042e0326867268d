//! Calls a wrapper, and serves its requests for the renders of the plugins that it wraps.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::k8s::Object;
use crate::plugin::permissions::Permissions;
use crate::plugin::{
    CallError, ClusterReads, Composition, Context, Description, HealthReport, LookupResult, Observation,
    Plugin, Previous, Rendered, Seed, Step, WrappedRef, WrappedRender, WrappedRequest,
};
use crate::render::values;

/// Each render costs a call of the wrapped plugin, and one more of the wrapper.
const MAX_RENDERS: usize = 8;

type KeptValues = BTreeMap<String, String>;

/// It has the wrapper's name, versions and permissions. So the host checks the final objects against those.
pub(super) struct Composed {
    composition: Composition,
    digest: String,
    content_digest: String,
}

impl Composed {
    pub(super) fn of(
        wrapper: Arc<dyn Plugin>,
        wrapped: Vec<(WrappedRef, Arc<dyn Plugin>)>,
    ) -> Arc<dyn Plugin> {
        // Sets and revisions store these digests, so the way to compute them must never change.
        let digest_by = |digest: fn(&dyn Plugin) -> &str| {
            let parts: Vec<_> =
                wrapped.iter().map(|(it, part)| [&it.plugin, &it.version, digest(&**part)]).collect();
            let hash = Sha256::digest(json!([digest(&*wrapper), parts]).to_string());
            format!("sha256:{}", hex::encode(hash))
        };
        let (digest, content_digest) = (digest_by(|it| it.digest()), digest_by(|it| it.content_digest()));
        Arc::new(Self { composition: Composition { wrapper, wrapped }, digest, content_digest })
    }

    /// The wrapped plugin that the kept value `key` belongs to, if it is not the wrapper's own.
    fn owner_of(&self, key: &str) -> Option<&str> {
        let name = key.split_once('/')?.0.split('#').next()?;
        self.description().wrapped_plugins().get(name).copied()
    }

    /// The context of the wrapper's own calls, which lacks the values that its parts have kept.
    fn own_context(&self, outer: &Context) -> Context {
        let mut context = outer.clone();
        context.kept.retain(|key, _| self.owner_of(key).is_none());
        context
    }

    /// Adds to `context` the render that the wrapper's call missed, and returns what the wrapped plugin kept and
    /// read. Fails if the call ended for another reason.
    async fn serve(
        &self,
        error: CallError,
        context: &mut Context,
        outer: &Context,
    ) -> Result<(KeptValues, ClusterReads), CallError> {
        let CallError::MissingRender(request) = error else { return Err(error) };
        let Some(release) = self.composition.release_of(&request.target) else {
            return Err(CallError::MissingRender(request));
        };
        if context.wrapped_renders.len() >= MAX_RENDERS {
            return Err(CallError::BadResult(format!("it asks for more than {MAX_RENDERS} wrapped renders")));
        }
        let prefix = kept_prefix(&request.target, context);
        let render = async { release.render(&wrapped_context(&**release, &request, &prefix, outer)?).await };
        let Rendered { objects, kept, reads } =
            render.await.map_err(|error| CallError::Wrapped(request.target.clone(), Box::new(error)))?;
        context.wrapped_renders.push(WrappedRender { request: *request, objects: objects.into() });
        Ok((kept.into_iter().map(|(key, value)| (format!("{prefix}{key}"), value)).collect(), reads))
    }
}

/// What the keys of a wrapped plugin's kept values start with: `redis/`, and `redis#2/` for its second render in
/// one call. It leaves out the version, so that passwords outlast an upgrade.
fn kept_prefix(target: &WrappedRef, context: &Context) -> String {
    let WrappedRef { plugin, .. } = target;
    match context.wrapped_renders.iter().filter(|it| it.request.target.plugin == *plugin).count() {
        0 => format!("{plugin}/"),
        earlier => format!("{plugin}#{}/", earlier + 1),
    }
}

/// The wrapped plugin sees the same Addon and cluster, but only its own lookups, kept values and random numbers.
fn wrapped_context(
    release: &dyn Plugin,
    WrappedRequest { target, values }: &WrappedRequest,
    prefix: &str,
    outer: &Context,
) -> Result<Context, CallError> {
    let values = values::resolve(release.description().schema_for(&target.version), values.clone());
    let own_lookup = |lookup: &LookupResult| {
        let asker = lookup.asker.strip_prefix(std::slice::from_ref(target))?;
        Some(LookupResult { asker: asker.to_vec(), ..lookup.clone() })
    };
    let own_value =
        |(key, value): (&String, &String)| Some((key.strip_prefix(prefix)?.into(), value.clone()));
    Ok(Context {
        version: target.version.clone(),
        values: values.map_err(|problem| CallError::InvalidValues(problem.message))?,
        seed: Seed(Sha256::new().chain_update(prefix).chain_update(outer.seed.0).finalize().into()),
        lookups: outer.lookups.iter().filter_map(own_lookup).collect(),
        kept: outer.kept.iter().filter_map(own_value).collect(),
        adopting: false,
        ..outer.clone()
    })
}

#[async_trait]
impl Plugin for Composed {
    fn description(&self) -> &Description {
        self.composition.wrapper.description()
    }

    fn digest(&self) -> &str {
        &self.digest
    }

    fn content_digest(&self) -> &str {
        &self.content_digest
    }

    fn policy(&self) -> Option<&Permissions> {
        self.composition.wrapper.policy()
    }

    fn judges_health(&self) -> bool {
        self.composition.wrapper.judges_health()
    }

    fn composition(&self) -> Option<&Composition> {
        Some(&self.composition)
    }

    async fn render(&self, outer: &Context) -> Result<Rendered, CallError> {
        let (mut context, mut kept) = (self.own_context(outer), KeptValues::new());
        let mut reads = ClusterReads::nothing();
        let mut rendered = loop {
            match self.composition.wrapper.render(&context).await {
                Ok(rendered) => break rendered,
                Err(error) => {
                    let (kept_by_part, read_by_part) = self.serve(error, &mut context, outer).await?;
                    kept.extend(kept_by_part);
                    reads.add(&read_by_part);
                }
            }
        };
        if let Some((key, owner)) = rendered.kept.keys().find_map(|key| Some((key, self.owner_of(key)?))) {
            return Err(CallError::BadResult(format!(
                "it keeps a value as {key:?}, where those of the wrapped plugin {owner} are; choose another key"
            )));
        }
        rendered.kept.extend(kept);
        rendered.reads.add(&reads);
        Ok(rendered)
    }

    async fn health(&self, outer: &Context, objects: &[Observation]) -> Result<HealthReport, CallError> {
        self.composition.wrapper.health(&self.own_context(outer), objects).await
    }

    async fn upgrade(
        &self,
        outer: &Context,
        previous: &Previous,
        live: &[Object],
    ) -> Result<Vec<Step>, CallError> {
        let mut context = self.own_context(outer);
        loop {
            match self.composition.wrapper.upgrade(&context, previous, live).await {
                Ok(steps) => return Ok(steps),
                Err(error) => drop(self.serve(error, &mut context, outer).await?),
            }
        }
    }
}
