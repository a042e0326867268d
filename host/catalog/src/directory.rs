//! Lists a plugin directory by metadata alone, cheaply enough to do several times a second.

use std::path::Path;
use std::{fs, io};

use crate::file::resolve_data_link;
use crate::source::{ChangeStamp, ListedSource, SourceKind};

pub(crate) fn list(directory: &Path) -> io::Result<Vec<ListedSource>> {
    let root = resolve_data_link(directory);
    let mut sources = Vec::new();
    for entry in fs::read_dir(&root)? {
        let name = entry?.file_name();
        if is_ignored(&name.to_string_lossy()) {
            continue;
        }
        let location = root.join(&name);
        let kind = match name.to_str() {
            Some("policy.yaml" | "policy.yml") => SourceKind::Policy,
            _ if location.is_dir() => SourceKind::Folder,
            _ => SourceKind::File,
        };
        let stamp = ChangeStamp::of(&location);
        sources.push(ListedSource { path: directory.join(name), stamp, location, kind, pulled: None });
    }
    sources.sort_by(|one, other| one.path.cmp(&other.path));
    Ok(sources)
}

/// Whether this is a hidden or temporary file, such as editors, downloads and file systems leave beside real
/// ones.
fn is_ignored(name: &str) -> bool {
    name.starts_with('.')
        || name == "lost+found"
        || ["~", ".tmp", ".part", ".bak"].iter().any(|end| name.ends_with(end))
}
