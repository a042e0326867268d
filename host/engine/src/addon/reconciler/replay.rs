//! What it takes to give a captured Addon to another host, which has other plugins and other secrets.

use davit_api::{AddonSpec, keys};

use super::context::AddonReconciler;
use crate::addon::apply::desired::DesiredObject;
use crate::addon::cache::ReconcileCache;
use crate::addon::config::AddonConfig;
use crate::addon::jobs;
use crate::addon::ownership::Mark;
use crate::addon::revision::{Render, Revision};
use crate::k8s::Object;
use crate::ports::{Settings, World};
use crate::render::release;
use crate::render::wrapping::WrappedRelease;

/// An Addon that is not stored yet, and the world that it is to be stored in.
pub struct Replay<'a> {
    world: &'a dyn World,
    config: AddonConfig,
}

impl<'a> Replay<'a> {
    /// Nothing here writes to `world`.
    pub fn new(world: &'a dyn World, settings: &Settings, addon: Object) -> Self {
        Self { world, config: AddonConfig::new(addon, settings) }
    }

    fn reconciler<'c>(&'c self, cache: &'c mut ReconcileCache) -> AddonReconciler<'c> {
        AddonReconciler::new(self.world, &self.config.settings, self.config.addon.clone(), cache)
    }

    /// See [`super::Survey::values_digest`].
    pub async fn values_digest(&self) -> Option<String> {
        self.reconciler(&mut ReconcileCache::default()).read_values().await.1
    }

    /// What the loaded plugin renders from the input of `stored`. None if it lacks that version, or fails.
    pub async fn render(&self, stored: &Render) -> Option<Render> {
        let version = &stored.context.version;
        let spec = AddonSpec { version: version.clone(), ..self.config.spec.clone() };
        let (releases, fetches) = release::load(self.world, &spec, [version.as_str()]);
        let plugin = release::choose(&releases, &fetches, &spec, None).ok()?.plugin;

        let mut cache = ReconcileCache::default();
        let mut reconciler = self.reconciler(&mut cache);
        reconciler.target.connect().await.ok()?;
        let mut context = stored.context_for(&*plugin);
        let render = reconciler.render(&*plugin, &stored.customization, &mut context, Some(stored));
        let (manifest, _, rendered) = Box::pin(render).await.ok()?;
        context.kept.extend(rendered.kept);
        Some(Render {
            plugin_version: plugin.description().plugin_version.clone(),
            plugin_digest: plugin.digest().into(),
            wrapped: WrappedRelease::all_of(&*plugin),
            kept: context.kept.clone(),
            reads: rendered.reads,
            context,
            manifest,
            ..stored.clone()
        })
    }

    /// The Secrets that store `revision`, in the order in which to create them.
    pub fn secrets(&self, revision: &Revision) -> std::io::Result<Vec<Object>> {
        self.config.store.pack(revision)
    }

    /// What the host last sent for `live`, if one of `revisions` has applied it.
    pub fn last_applied(&self, live: &Object, revisions: &[Revision]) -> Option<Object> {
        let mark = Mark::on(live).filter(|_| self.config.owner.is_named_by(live))?;
        // The revision that wrote it may no longer be stored.
        let revision = revisions.iter().find(|revision| revision.is_applied_to(live))?;
        let step = live.annotation(keys::STEP);
        // A hook and an object may have the same name.
        let namesakes = revision.written_objects().filter(|it| it.reference().refers_to(live));
        let rendered = namesakes.min_by_key(|it| it.annotation(keys::HOOK) != live.annotation(keys::HOOK))?;
        let desired = DesiredObject::new(rendered, revision, &self.config.owner, &self.config.spec);
        let mut applied = step.into_iter().fold(desired, DesiredObject::for_step).as_applied_to(None);
        applied.set(&["metadata", "annotations", keys::REVISION], mark.to_string());
        Some(applied)
    }

    /// The key of a rendered Job in `status.jobs`; none for other kinds.
    pub fn job_key(rendered: &Object) -> Option<String> {
        jobs::key(rendered)
    }
}
