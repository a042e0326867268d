//! A file, folder or pulled artifact that may hold a plugin or a policy, and how a change to it is detected.

use std::fs::{self, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::bundle::folder;
use crate::policy::Policy;
use crate::pulled::{ArtifactRef, PulledLayer};
use crate::signature::Requirement;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum SourceKind {
    Policy,
    File,
    Folder,
}

/// One entry of a plugin directory, or one artifact from a registry.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ListedSource {
    /// The path or URL that statuses and logs show.
    pub(crate) path: PathBuf,
    /// The path to read, with the kubelet's `..data` symlink resolved. Empty for a pulled source.
    pub(crate) location: PathBuf,
    pub(crate) kind: SourceKind,
    pub(crate) stamp: ChangeStamp,
    pub(crate) pulled: Option<PulledSource>,
}

/// The content of a source that was pulled, and what it was pulled as.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct PulledSource {
    pub(crate) artifact: ArtifactRef,
    pub(crate) layer: Arc<PulledLayer>,
    pub(crate) requirement: Requirement,
}

impl PulledSource {
    /// Why `layer`, which is this source's present or earlier content, may not be compiled or served.
    pub(crate) fn objection(&self, layer: &PulledLayer, policy: &Policy) -> Option<String> {
        let signer = layer.origin.signer.as_ref();
        match self.requirement.objection(signer) {
            None if signer.is_none() => policy.objection_to_unverified(&self.artifact.source),
            objection => objection,
        }
    }

    /// Puts content that its AddonPlugin no longer lists under the `verify` of what is listed in its place.
    /// Of several, one that rejects the content wins. If none has a `verify`, the earlier one stays in force.
    pub(crate) fn inherit<'a>(&mut self, successors: impl Iterator<Item = &'a Requirement>) {
        let successors =
            successors.filter(|it| **it != Requirement::None).map(|it| it.after(&self.requirement));
        let signer = self.layer.origin.signer.as_ref();
        if let Some(strictest) = successors.max_by_key(|it| it.objection(signer).is_some()) {
            self.requirement = strictest;
        }
    }
}

impl ListedSource {
    pub(crate) fn from_layer(
        artifact: &ArtifactRef,
        layer: &Arc<PulledLayer>,
        requirement: &Requirement,
    ) -> Self {
        let mut hasher = DefaultHasher::new();
        // A layer that was refused for its signer must be loaded once it is accepted.
        let signer = layer.origin.signer.as_ref();
        (&layer.digest, signer.is_some(), requirement.objection(signer)).hash(&mut hasher);
        Self {
            path: artifact.to_string().into(),
            location: PathBuf::new(),
            kind: SourceKind::File,
            stamp: ChangeStamp { hash: hasher.finish(), changed: SystemTime::UNIX_EPOCH },
            pulled: Some(PulledSource {
                artifact: artifact.clone(),
                layer: Arc::clone(layer),
                requirement: requirement.clone(),
            }),
        }
    }

    pub(crate) fn artifact(&self) -> Option<&ArtifactRef> {
        self.pulled.as_ref().map(|pulled| &pulled.artifact)
    }

    /// For a pulled source, the name of its AddonPlugin.
    pub(crate) fn plugin(&self) -> Option<&str> {
        self.artifact().map(|artifact| artifact.source.plugin.as_str())
    }

    /// Identifies the source within its directory. It includes the plugin's name, because two AddonPlugins
    /// may list the same URL, and the version, because a `url` may name what a repository has too.
    pub(crate) fn identity(&self) -> PathBuf {
        let Some(ArtifactRef { source, version }) = self.artifact() else { return self.path.clone() };
        // The path lacks a repository's query, and paths that differ only in their slashes are equal.
        Path::new(&source.plugin).join(version).join(&self.path).join(hex::encode(&source.url))
    }
}

/// A summary of file metadata that changes after any write to a file, or to any file in a folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ChangeStamp {
    pub(crate) hash: u64,
    pub(crate) changed: SystemTime,
}

impl ChangeStamp {
    /// Never fails: an I/O error is hashed into the stamp. Loading the source hits the same error, and
    /// reports it.
    pub(crate) fn of(location: &Path) -> Self {
        let mut hasher = DefaultHasher::new();
        let mut changed = SystemTime::UNIX_EPOCH;
        let mut add = |name: &str, file: &Metadata| {
            (name, file.ino(), file.len(), file.modified().ok(), file.ctime(), file.ctime_nsec())
                .hash(&mut hasher);
            // Use ctime: unlike mtime, no tool can set it back.
            let since_epoch = Duration::new(
                file.ctime().try_into().unwrap_or(0),
                file.ctime_nsec().try_into().unwrap_or(0),
            );
            changed = changed.max(SystemTime::UNIX_EPOCH + since_epoch);
        };
        let walked = fs::metadata(location).and_then(|metadata| {
            if metadata.is_dir() {
                folder::files(location)?.iter().for_each(|file| add(&file.name, &file.metadata));
            } else {
                add("", &metadata);
            }
            Ok(())
        });
        walked.map_err(|error| error.to_string()).hash(&mut hasher);
        Self { hash: hasher.finish(), changed }
    }
}
