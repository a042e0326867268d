//! Reads a source, and detects from its bytes whether it is a component or a bundle.

use std::fs;
use std::io::{self, Read};
use std::path::Path;

use davit_sandbox::{Bundle, Size};

use crate::bundle::{BundleFiles, Engines, archive, expected_names, folder};
use crate::file::{open, read_file, too_large};

pub(crate) const WASM: &[u8] = b"\0asm";
pub(crate) const GZIP: &[u8] = b"\x1f\x8b";

pub(crate) enum SourceContent {
    /// A WebAssembly file, with the engine name that it declares if it is an engine.
    Code { bytes: Vec<u8>, engine: Option<String> },
    Bundle {
        bundle: Bundle,
        engines: Engines,
        /// See [`expected_names`].
        names: Vec<String>,
    },
    /// A file of any other kind, with the reason why it is not a plugin.
    Other(&'static str),
}

/// An error of kind `InvalidData` means that the content is invalid. Any other error may be transient.
pub(crate) fn read(location: &Path, limit: Size) -> io::Result<SourceContent> {
    if fs::metadata(location)?.is_dir() {
        return from_files(folder::read(location, limit)?);
    }
    let mut start = Vec::new();
    open(location)?.take(WASM.len() as u64).read_to_end(&mut start)?;
    match why_not_a_plugin(&start) {
        Some(why) => Ok(SourceContent::Other(why)),
        None => from_bytes(read_file(location, limit)?, limit),
    }
}

pub(crate) fn from_bytes(bytes: Vec<u8>, limit: Size) -> io::Result<SourceContent> {
    match why_not_a_plugin(&bytes) {
        Some(why) => Ok(SourceContent::Other(why)),
        None if bytes.len() > limit.0 => Err(too_large(limit)),
        None if bytes.starts_with(GZIP) => from_files(archive::unpack(&bytes, limit)?),
        None => Ok(SourceContent::Code { engine: davit_sandbox::engine_name(&bytes), bytes }),
    }
}

fn from_files(files: BundleFiles) -> io::Result<SourceContent> {
    let engines = Engines::of(&files)?;
    let names = expected_names(&files, &engines);
    let bundle = if engines.is_for_chart() { Bundle::chart(files) } else { Bundle::new(files) };
    Ok(SourceContent::Bundle { bundle, engines, names })
}

fn why_not_a_plugin(start: &[u8]) -> Option<&'static str> {
    match start {
        [] => Some("it is empty; copy or build it again"),
        _ if start.starts_with(WASM) || start.starts_with(GZIP) => None,
        _ => Some(
            "it is not a WebAssembly component; a plugin is a component, or a bundle or chart as a folder or .tgz",
        ),
    }
}
