//! A plugin as one file, to be stored in a ConfigMap or a registry.

use std::io;
use std::path::Path;

use davit_sandbox::Size;

use crate::bundle::{archive, folder};
use crate::content;
use crate::error::Error;
use crate::file::read_file;
use crate::pulled::{ArtifactRef, PluginSourceRef};
use crate::remote::{PullConfig, Remotes};

/// Only a safety net: callers first load the plugin, which enforces the policy's limit.
const MAX_SIZE: Size = Size::mib(1024);

/// The bytes of a component, or of a bundle or chart as a `.tgz`.
#[derive(Clone)]
pub struct Package {
    /// The content of the file, as it would be stored in a plugin directory.
    pub bytes: Vec<u8>,
}

impl Package {
    /// Reads a file as it is, and packs a folder. Equal files give equal bytes.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let read = || -> io::Result<Vec<u8>> {
            if path.is_dir() {
                archive::pack(&folder::read(path, MAX_SIZE)?)
            } else {
                read_file(path, MAX_SIZE)
            }
        };
        read().map(|bytes| Self { bytes }).map_err(|error| Error::at(path, error))
    }

    /// Pulls the source's `url`, or else `version` of its `chart` from its `repository`.
    pub async fn pull(config: PullConfig, version: &str) -> Result<Self, Error> {
        let artifact = ArtifactRef::new(&PluginSourceRef::of("", &config.source), version);
        let mut remotes = Remotes::default();
        remotes.plan([(&artifact, &config)]);
        let pulled = remotes.open(&artifact, &config).pull(None).await;
        let pulled = pulled.map_err(|error| Error::at(Path::new(&artifact.to_string()), error))?;
        Ok(Self { bytes: pulled.layer.bytes.to_vec() })
    }

    /// The file name extension for this package.
    pub fn extension(&self) -> &'static str {
        if self.is_component() { "wasm" } else { "tgz" }
    }

    pub(crate) fn is_component(&self) -> bool {
        self.bytes.starts_with(content::WASM)
    }
}
