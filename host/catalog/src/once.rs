//! Pulls what some AddonPlugins name, once, for a command.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use davit_api::AddonPluginSpec;
use davit_sandbox::Options;

use crate::Catalog;
use crate::error::Error;
use crate::pulled::{PluginSourceRef, PluginVersions};
use crate::remote::{PullConfig, UnusableSource};
use crate::secret::SecretData;
use crate::signature::TrustedRoot;
use crate::snapshot::Snapshot;

/// An AddonPlugin, and what is needed to pull it.
#[derive(Clone, Default)]
pub struct PluginRequest {
    /// The AddonPlugin's name.
    pub name: String,
    /// Every `url` in it is pulled.
    pub spec: AddonPluginSpec,
    /// What to fetch from each `repository`: the versions that Addons, sets and overrides name.
    pub versions: BTreeSet<String>,
    /// The Secrets that the spec names, by name. A source whose pull Secret is not here is asked without
    /// credentials. One whose public keys are not here is refused.
    pub secrets: BTreeMap<String, SecretData>,
}

/// What a host with these `directories` and AddonPlugins would serve, once it has tried each source.
///
/// A source that fails is no error here. As on a host, [`Snapshot::statuses`] lists it as refused, and
/// [`Snapshot::fetch`] gives the cause for a version. So a `World` should pass on both [`Snapshot::releases`]
/// and [`Snapshot::fetch`].
pub async fn pull_once(
    plugins: &[PluginRequest],
    directories: Vec<PathBuf>,
    trusted_root: &TrustedRoot,
    options: Options,
) -> Result<Arc<Snapshot>, Error> {
    let (mut configs, mut versions) = (BTreeMap::new(), PluginVersions::new());
    for plugin in plugins {
        versions.entry(plugin.name.clone()).or_default().extend(plugin.versions.iter().cloned());
        for source in &plugin.spec.sources {
            let pull_secret = source.pull_secret_ref.as_ref().and_then(|it| plugin.secrets.get(&it.name));
            let config = PullConfig {
                source: source.clone(),
                pull_secret: pull_secret.cloned(),
                public_keys: source.public_keys_secret().and_then(|name| plugin.secrets.get(name)).cloned(),
                trusted_root: trusted_root.clone(),
            };
            // The API server refuses this, but a file has not been through it.
            let listed_twice = || UnusableSource {
                cause: "it is listed twice in spec.sources; remove one".into(),
                known: Box::new(config.clone()),
            };
            configs
                .entry(PluginSourceRef::of(&plugin.name, source))
                .and_modify(|first| *first = Err(listed_twice()))
                .or_insert(Ok(config));
        }
    }
    let catalog = Catalog::open(directories, options).await?;
    let (mut puller, mut snapshots) = (catalog.puller(), catalog.subscribe());
    puller.set_sources(configs, &versions).await;
    // This fails only when the runtime shuts down.
    let _ = snapshots.wait_for(|snapshot| !snapshot.is_pulling).await;
    Ok(snapshots.borrow().clone())
}
