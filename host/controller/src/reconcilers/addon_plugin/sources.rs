//! Tells the catalog which sources the AddonPlugins list and which versions are wanted, and gives it the
//! Secrets that they name.

use std::collections::BTreeMap;
use std::sync::Arc;

use davit_api::{API_VERSION, PluginSource, SignatureVerification};
use davit_catalog::{PluginSourceRef, PullConfig, Puller, SecretData, UnusableSource};
use davit_engine::k8s::{ObjectRef, Query};
use davit_engine::ports::Cluster;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::ClusterClient;
use crate::options::Options;
use crate::queue::{ReconcileLoop, ReconcileResult, Requeue};
use crate::reconcile_context::ReconcileContext;
use crate::reconcilers::context::LeaderContext;

pub(crate) struct PluginSourceController<'a> {
    leader: &'a LeaderContext,
    puller: Puller,
    reconcile_loop: ReconcileLoop,
    requeue: Requeue,
    is_synced: bool,
}

impl<'a> PluginSourceController<'a> {
    /// Returns once the catalog knows which plugins have sources. It does not wait for any registry.
    pub(crate) async fn start(leader: &'a LeaderContext, puller: Puller) -> Self {
        let mut sources = Self {
            leader,
            puller,
            reconcile_loop: ReconcileLoop::new("PluginSource"),
            requeue: Requeue::At(None),
            is_synced: false,
        };
        sources.reconcile().await;
        while !sources.is_synced {
            sources.wait_and_reconcile().await;
        }
        sources
    }

    /// Never returns.
    pub(crate) async fn keep_current(mut self) {
        loop {
            self.wait_and_reconcile().await;
        }
    }

    async fn wait_and_reconcile(&mut self) {
        self.reconcile_loop.wait(self.requeue).await;
        self.reconcile().await;
    }

    async fn reconcile(&mut self) {
        let ctx = self.reconcile_loop.begin();
        let work = async {
            sync_sources(self.leader, &ctx, &mut self.puller).await.inspect(|_| self.is_synced = true)
        };
        self.requeue = self.reconcile_loop.finish(&ctx, work, &self.leader.metrics).await;
    }
}

async fn sync_sources(
    leader: &LeaderContext,
    ctx: &Arc<ReconcileContext>,
    puller: &mut Puller,
) -> ReconcileResult {
    let (hub, mut configs) = (ClusterClient::new(&leader.hub, ctx), BTreeMap::new());
    for plugin in hub.watch(&Query::all(API_VERSION, "AddonPlugin", "")).await? {
        // Each source is parsed on its own, so that an invalid one does not affect the others.
        for source in plugin.items("/spec/sources") {
            let text = |field: &str| source[field].as_str().unwrap_or_default();
            let source_ref =
                PluginSourceRef::new(plugin.name(), text("url"), text("repository"), text("chart"));
            let config = pull_config(&hub, ctx, &leader.options, source).await;
            configs.insert(source_ref, config);
        }
    }
    let (versions, next_expiry) = leader.plugins.wanted.current(ctx);
    puller.set_sources(configs, &versions).await;
    Ok(next_expiry.and_then(|wait| Timestamp::now().checked_add(wait).ok()))
}

async fn pull_config(
    hub: &ClusterClient,
    ctx: &ReconcileContext,
    options: &Options,
    source: &Value,
) -> Result<PullConfig, UnusableSource> {
    let mut config = PullConfig { trusted_root: options.trusted_root.clone(), ..PullConfig::default() };
    match fill_config(&mut config, hub, ctx, &options.settings.namespace, source).await {
        Ok(()) => Ok(config),
        Err(cause) => Err(UnusableSource { cause, known: Box::new(config) }),
    }
}

/// `verify` and its keys come first, because they apply to the loaded release even if the rest is unusable.
async fn fill_config(
    config: &mut PullConfig,
    hub: &ClusterClient,
    ctx: &ReconcileContext,
    namespace: &str,
    source: &Value,
) -> Result<(), String> {
    let secret = |name: &str| ObjectRef::new("v1", "Secret", namespace, name);
    // One that cannot be parsed becomes an empty one, which accepts no signer.
    config.source.verify =
        source.get("verify").map(|it| SignatureVerification::deserialize(it).unwrap_or_default());
    if let Some(name) = config.source.public_keys_secret() {
        config.public_keys = read_secret(hub, ctx, &secret(name)).await?;
    }
    config.source = PluginSource::deserialize(source).map_err(|error| error.to_string())?;
    if let Some(reference) = &config.source.pull_secret_ref {
        let target = secret(&reference.name);
        config.pull_secret = Some(read_secret(hub, ctx, &target).await?.ok_or_else(|| {
            format!(
                "there is no {target}; give it the keys username and password, or see \
                 `kubectl create secret docker-registry`"
            )
        })?);
    }
    Ok(())
}

async fn read_secret(
    hub: &ClusterClient,
    ctx: &ReconcileContext,
    target: &ObjectRef,
) -> Result<Option<SecretData>, String> {
    let secret = hub.watch_one(target).await.map_err(|error| {
        ctx.retry_later();
        format!("cannot read {target}: {error}")
    })?;
    Ok(secret.map(|secret| SecretData::of(&secret)))
}
