//! A bundle as a folder.

use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use davit_sandbox::Size;

use super::layout::{
    BUNDLE_FILE, BundleFiles, CHART_FILE, MAX_ENTRIES, is_ignored, not_a_bundle, too_many_entries,
};
use crate::file::{invalid, read_file, resolve_data_link, too_large};

pub(crate) struct FolderFile {
    /// Its path within the bundle.
    pub(crate) name: String,
    pub(crate) metadata: Metadata,
    location: PathBuf,
}

pub(crate) fn read(folder: &Path, limit: Size) -> io::Result<BundleFiles> {
    let files = files(folder)?;
    if files.iter().fold(0, |sum: u64, file| sum.saturating_add(file.metadata.len())) > limit.0 as u64 {
        return Err(too_large(limit));
    }
    let read = |file: FolderFile| match read_file(&file.location, limit) {
        Ok(bytes) => Ok((file.name, bytes)),
        Err(error) => Err(with_file_name(&file.name, &error)),
    };
    files.into_iter().map(read).collect()
}

/// Every file, sorted by name. Symlinks are followed only within the bundle: one that pointed outside it
/// could expose the host's credentials to a template.
pub(crate) fn files(folder: &Path) -> io::Result<Vec<FolderFile>> {
    let root = fs::canonicalize(resolve_data_link(folder))?;
    if !root.join(BUNDLE_FILE).try_exists()? && !root.join(CHART_FILE).try_exists()? {
        return Err(not_a_bundle());
    }
    let (mut files, mut folders, mut entries) = (Vec::new(), vec![(String::new(), root.clone())], 0);
    while let Some((prefix, parent)) = folders.pop() {
        for entry in fs::read_dir(&parent).map_err(|error| with_file_name(&prefix, &error))? {
            let entry = entry?;
            let own_name = entry.file_name().to_string_lossy().into_owned();
            if is_ignored(&own_name) {
                continue;
            }
            entries += 1;
            if entries > MAX_ENTRIES {
                return Err(too_many_entries());
            }
            let name = format!("{prefix}{own_name}");
            let (location, metadata) =
                resolve(&entry, &root, &parent).map_err(|error| with_file_name(&name, &error))?;
            if metadata.is_dir() {
                folders.push((format!("{name}/"), location));
            } else {
                files.push(FolderFile { name, metadata, location });
            }
        }
    }
    files.sort_by(|one, other| one.name.cmp(&other.name));
    Ok(files)
}

fn resolve(entry: &fs::DirEntry, root: &Path, parent: &Path) -> io::Result<(PathBuf, Metadata)> {
    let location =
        if entry.file_type()?.is_symlink() { fs::canonicalize(entry.path())? } else { entry.path() };
    if !location.starts_with(root) {
        return Err(invalid("it links to something outside the bundle; put a copy there instead"));
    }
    if parent.starts_with(&location) {
        return Err(invalid("it links to a folder that holds it"));
    }
    fs::metadata(&location).map(|metadata| (location, metadata))
}

fn with_file_name(name: &str, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("./{name}: {error}"))
}
