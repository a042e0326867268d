//! Reads files within a size limit, and builds the errors for content that is refused.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use davit_sandbox::Size;

/// The folder that holds the files of `directory`. The kubelet updates a ConfigMap volume by pointing the
/// symlink `..data` at a new folder, so resolving that link once gives a consistent set of files.
pub(crate) fn resolve_data_link(directory: &Path) -> PathBuf {
    fs::read_link(directory.join("..data")).map_or_else(|_| directory.into(), |target| directory.join(target))
}

pub(crate) fn read_file(location: &Path, limit: Size) -> io::Result<Vec<u8>> {
    let (file, max) = (open(location)?, limit.0 as u64);
    let mut bytes = Vec::new();
    // The first check avoids reading an oversized file. The second catches a file that grows while it is
    // read.
    if file.metadata()?.len() > max || file.take(max.saturating_add(1)).read_to_end(&mut bytes)? > limit.0 {
        return Err(too_large(limit));
    }
    Ok(bytes)
}

/// Opens only regular files: opening a pipe would block, and reading a device may never end.
pub(crate) fn open(location: &Path) -> io::Result<File> {
    if fs::metadata(location)?.is_file() {
        File::open(location)
    } else {
        Err(invalid("it is not a regular file"))
    }
}

pub(crate) fn too_large(limit: Size) -> io::Error {
    invalid(format!("it holds more than {limit}; if that is right, raise maxFileSize in policy.yaml"))
}

/// An error in the content itself, which reading it again will not fix.
pub(crate) fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, message.into())
}
