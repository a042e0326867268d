//! Where Davit's plugins come from: directories, registries and chart repositories, under the operator's policy.
//!
//! A running host uses [`Catalog`], which reloads plugins as they change. A command uses [`load`] for one
//! file, or [`pull_once`] for what some AddonPlugins name.

mod bundle;
mod content;
mod directory;
mod error;
mod file;
mod http;
mod job;
mod once;
mod package;
mod planner;
mod policy;
mod pulled;
mod puller;
pub mod registry;
mod reload;
mod remote;
mod secret;
mod signature;
mod single;
mod snapshot;
mod source;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use davit_api::PluginSource;
use davit_engine::plugin::Plugin;
pub use davit_sandbox::{Observer, Options, Release};
use tokio::sync::watch;

pub use self::error::Error;
pub use self::once::{PluginRequest, pull_once};
pub use self::package::Package;
use self::pulled::PulledArtifacts;
pub use self::pulled::{PluginSourceRef, PluginVersions};
pub use self::puller::Puller;
use self::reload::Reloader;
pub use self::remote::{PullConfig, UnusableSource};
pub use self::secret::SecretData;
pub use self::signature::{TrustedRoot, check_public_key};
pub use self::snapshot::Snapshot;

/// The plugins in a list of directories. They are reloaded for as long as the catalog or one of its receivers
/// exists.
#[derive(Clone)]
pub struct Catalog {
    snapshots: watch::Receiver<Arc<Snapshot>>,
    artifacts: watch::Sender<PulledArtifacts>,
}

impl Catalog {
    /// Like [`Self::start`], but returns once everything now in `directories` is loaded or refused.
    pub async fn open(directories: Vec<PathBuf>, options: Options) -> Result<Self, Error> {
        let catalog = Self::start(directories, options).await?;
        // This fails only when the runtime shuts down.
        let _ = catalog.subscribe().wait_for(|snapshot| !snapshot.is_starting()).await;
        Ok(catalog)
    }

    /// Returns once `directories` are listed; the snapshots say which plugins are still loading. A missing
    /// directory counts as empty until it appears. Between releases of equal version, the later directory wins.
    pub async fn start(directories: Vec<PathBuf>, options: Options) -> Result<Self, Error> {
        let (artifacts, receiver) = watch::channel(PulledArtifacts::default());
        let mut reloader = Reloader::new(directories, receiver, options)?;
        let (sender, snapshots) = watch::channel(Arc::new(reloader.first_snapshot().await?));
        tokio::spawn(reloader.run(sender));
        Ok(Self { snapshots, artifacts })
    }

    /// A puller that adds plugins from registries and repositories. They replace everything that an earlier puller added.
    pub fn puller(&self) -> Puller {
        Puller::new(self.artifacts.clone(), self.subscribe())
    }

    /// A receiver that holds the current snapshot and is notified of each new one.
    pub fn subscribe(&self) -> watch::Receiver<Arc<Snapshot>> {
        let mut snapshots = self.snapshots.clone();
        snapshots.mark_unchanged();
        snapshots
    }
}

/// Loads the component, bundle or chart at `path`. Its engine and its policy come from `directories`.
pub async fn load(path: &Path, directories: &[PathBuf], options: Options) -> Result<Arc<dyn Plugin>, Error> {
    Ok(Arc::new(load_release(path, directories, options).await?))
}

/// Like [`load`], for a caller that also wants to know the limits.
pub async fn load_release(path: &Path, directories: &[PathBuf], options: Options) -> Result<Release, Error> {
    let (path, directories) = (path.to_owned(), directories.to_vec());
    tokio::task::spawn_blocking(move || single::load(&path, None, &directories, options)).await?
}

/// Like [`load_release`], for a package that was pulled from `source`. Errors call it `name`.
pub async fn load_package(
    name: &str,
    source: PluginSource,
    package: Package,
    directories: &[PathBuf],
    options: Options,
) -> Result<Release, Error> {
    let (name, directories) = (PathBuf::from(name), directories.to_vec());
    tokio::task::spawn_blocking(move || single::load(&name, Some((source, package)), &directories, options))
        .await?
}
