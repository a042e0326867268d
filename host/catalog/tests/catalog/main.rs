//! The catalog on real directories and loopback servers, with the guests of tests/guests and the `manifests` engine.
#![cfg(test)]

mod bundles;
mod directory;
mod fuzz;
mod policy;
mod registries;
mod repositories;
mod server;
mod signatures;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use davit_catalog::{Catalog, Options, Snapshot};
use tempfile::TempDir;
use tokio::sync::watch;

/// A plugin directory.
struct Directory(TempDir);

impl Directory {
    fn with(files: &[(&str, &[u8])]) -> Self {
        let directory = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, content)| directory.write(name, content));
        directory
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Replaces a file in one step, so that no test depends on how fast the machine writes.
    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(".next"), content).unwrap();
        fs::rename(self.path(".next"), self.path(name)).unwrap();
    }

    async fn open(&self) -> Watched {
        Watched::open(vec![self.0.path().into()], options()).await
    }
}

struct Watched(watch::Receiver<Arc<Snapshot>>);

impl Watched {
    async fn open(directories: Vec<PathBuf>, options: Options) -> Self {
        Self(Catalog::open(directories, options).await.unwrap().subscribe())
    }

    fn now(&self) -> Arc<Snapshot> {
        self.0.borrow().clone()
    }

    async fn until(&mut self, holds: impl Fn(&Snapshot) -> bool) -> Arc<Snapshot> {
        let waited =
            tokio::time::timeout(Duration::from_secs(300), self.0.wait_for(|snapshot| holds(snapshot))).await;
        let found = waited.map(|snapshot| snapshot.unwrap().clone());
        found.unwrap_or_else(|_| panic!("it stayed at {:#?}", self.now().statuses()))
    }
}

/// Tests share one cache, so that each guest is compiled once.
fn options() -> Options {
    Options { cache_dir: Some(Path::new(env!("CARGO_TARGET_TMPDIR")).join("compiled")), observer: None }
}

/// `folder` is `guests` or `plugins`.
fn built(folder: &str, name: &str) -> Vec<u8> {
    let path = format!("{}/../../target/{folder}/{name}.wasm", env!("CARGO_MANIFEST_DIR"));
    fs::read(&path).unwrap_or_else(|error| panic!("{path}: {error}; run make {folder}"))
}

/// The guest `minimal`, as a release such as 1.2.0.
fn minimal(release: &str) -> Vec<u8> {
    let mut bytes = built("guests", "minimal");
    let start = bytes.windows(7).position(|window| window == b"\"1.0.0\"").unwrap() + 1;
    bytes[start..start + 5].copy_from_slice(release.as_bytes());
    bytes
}

fn releases(snapshot: &Snapshot, name: &str) -> Vec<String> {
    snapshot.releases(name).iter().map(|plugin| plugin.description().plugin_version.to_string()).collect()
}

/// The messages listed under one AddonPlugin, joined.
fn refusals(snapshot: &Snapshot, name: &str) -> String {
    snapshot
        .statuses()
        .remove(name)
        .unwrap_or_default()
        .refused
        .into_iter()
        .map(|refused| refused.message)
        .collect()
}
