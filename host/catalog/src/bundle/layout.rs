//! Which files make a bundle or a chart, and which engine renders them.

use std::collections::BTreeMap;
use std::io;

use crate::file::invalid;

/// Maps relative paths, with `/` between their parts, to file contents.
pub(crate) type BundleFiles = BTreeMap<String, Vec<u8>>;

pub(super) const BUNDLE_FILE: &str = "plugin.yaml";
pub(super) const CHART_FILE: &str = "Chart.yaml";
const CHART_ENGINE: &str = "helm";
/// The most files and folders in one bundle.
pub(super) const MAX_ENTRIES: usize = 10_000;

/// The name of the engine that renders these files. Validating anything else in them is left to that engine.
pub(crate) fn engine(files: &BundleFiles) -> io::Result<String> {
    match files.get(BUNDLE_FILE) {
        Some(yaml) => {
            let settings =
                davit_yaml::value(yaml).map_err(|error| invalid(format!("{BUNDLE_FILE}: {error}")))?;
            let engine = settings["engine"].as_str().map(|engine| davit_sandbox::printable(engine, 63));
            engine.ok_or_else(|| invalid(format!("{BUNDLE_FILE} names no engine; add `engine: manifests`")))
        }
        None if files.contains_key(CHART_FILE) => Ok(CHART_ENGINE.into()),
        None => Err(not_a_bundle()),
    }
}

pub(super) fn not_a_bundle() -> io::Error {
    invalid(format!(
        "it has neither a {BUNDLE_FILE}, as a bundle has, nor a {CHART_FILE}, as a Helm chart has"
    ))
}

pub(super) fn too_many_entries() -> io::Error {
    invalid(format!("it has more than {MAX_ENTRIES} files and folders"))
}

/// Whether this is a file that Git, the kubelet, an editor or macOS leaves among a bundle's files.
pub(super) fn is_ignored(name: &str) -> bool {
    matches!(name, ".git" | ".DS_Store" | "__MACOSX")
        || ["..", "._", ".#"].iter().any(|start| name.starts_with(start))
        || ["~", ".swp"].iter().any(|end| name.ends_with(end))
}
