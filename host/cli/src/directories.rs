//! Where a command looks for plugins.

use std::path::PathBuf;

use anyhow::ensure;

/// The directories given as `--plugins`, or else `plugins` beside this program.
pub(crate) fn or_default(given: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    for directory in given {
        ensure!(directory.is_dir(), "--plugins {}: there is no such directory", directory.display());
    }
    let beside_program = std::env::current_exe().ok().map(|program| program.with_file_name("plugins"));
    Ok(if given.is_empty() { beside_program.into_iter().collect() } else { given.to_vec() })
}
