//! Plugins that were compiled when the image was built.
//!
//! They are machine code, so they are trusted only as far as the program itself: they lie in `compiled/` beside
//! it, and only its owner can write there. No flag, variable or plugin directory can name another place.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

use wasmtime::Engine;

use crate::cache::CompileCache;
use crate::digest::digest_of_bytes;
use crate::error::{LoadError, cause};
use crate::{binary, runtime};

const DIRECTORY: &str = "compiled";

/// Why a plugin was not precompiled.
#[derive(Debug, thiserror::Error)]
pub enum PrecompileError {
    /// It cannot be compiled.
    #[error(transparent)]
    Load(#[from] LoadError),
    /// The result cannot be stored.
    #[error("its code cannot be written to {0}: {1}")]
    Write(String, io::Error),
}

/// Compiles a component into `compiled/` in `folder`, for a program in that folder to use on any processor of
/// this architecture. It blocks, for seconds if the component is large.
pub fn precompile(bytes: &[u8], folder: &Path) -> Result<(), PrecompileError> {
    binary::require_component(bytes)?;
    let compiler = baseline_compiler().map_err(|error| LoadError::Runtime(cause(&error)))?;
    let directory = folder.join(DIRECTORY);
    let unwritable = |error| PrecompileError::Write(directory.display().to_string(), error);
    DirBuilder::new().recursive(true).mode(0o755).create(&directory).map_err(unwritable)?;
    let user = rustix::process::geteuid().as_raw();
    let entries = CompileCache::open_existing(&directory, user, &compiler, &compiler).map_err(unwritable)?;
    let code = compiler.precompile_component(bytes).map_err(|error| LoadError::Invalid(cause(&error)))?;
    entries.write(&digest_of_bytes(bytes), &code).map_err(unwritable)
}

/// What was precompiled for `program`, to be run by `engine`.
pub(crate) fn beside(program: &Path, engine: &Engine) -> Option<CompileCache> {
    let directory = program.with_file_name(DIRECTORY);
    if !directory.exists() {
        return None;
    }
    let open = || {
        let compiler = baseline_compiler().map_err(io::Error::other)?;
        CompileCache::open_existing(&directory, fs::metadata(program)?.uid(), &compiler, engine)
    };
    open()
        .inspect_err(
            |error| tracing::warn!(directory = %directory.display(), %error, "not using precompiled plugins"),
        )
        .ok()
}

/// With a target named, Cranelift uses only what every processor of that architecture has.
fn baseline_compiler() -> wasmtime::Result<Engine> {
    Engine::new(runtime::config().target(&format!("{}-unknown-linux-gnu", std::env::consts::ARCH))?)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::pool;

    const EMPTY_COMPONENT: &[u8] = b"\0asm\x0d\0\x01\0";

    #[test]
    fn it_is_used_by_a_matching_engine_and_only_if_no_other_user_can_write_there() {
        let folder = tempfile::tempdir().unwrap();
        let (program, digest) = (folder.path().join("davit"), digest_of_bytes(EMPTY_COMPONENT));
        fs::write(&program, "").unwrap();
        let is_used_by = |engine: &Engine| beside(&program, engine).and_then(|it| it.get(&digest)).is_some();
        let engine = pool::engine(&runtime::config(), 1).unwrap();
        assert!(!is_used_by(&engine));

        precompile(EMPTY_COMPONENT, folder.path()).unwrap();
        assert!(is_used_by(&engine));
        assert!(!is_used_by(&Engine::new(runtime::config().epoch_interruption(false)).unwrap()));
        fs::set_permissions(folder.path().join(DIRECTORY), PermissionsExt::from_mode(0o775)).unwrap();
        assert!(!is_used_by(&engine));
    }
}
