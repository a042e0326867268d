//! Compiled plugins on disk: the user's cache, and those that were precompiled for the image.
//!
//! An entry is machine code that runs outside any sandbox, so a directory is used only if nobody but its
//! trusted owner can write to it. Any failure only causes the plugin to be compiled again.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{Mode, OFlags};
use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

/// When the cache exceeds this many bytes, the least recently used entries are deleted.
const CAPACITY: u64 = 512 << 20;
const EXTENSION: &str = "cwasm";
/// Part of each file's name, so that hosts with another layout of entries can share a directory.
const LAYOUT: u8 = 2;
const CHECKSUM_LENGTH: usize = 32;

/// Each entry is one file: the code, followed by a checksum of the file's name and the code.
pub(crate) struct CompileCache {
    directory: PathBuf,
    /// The one user who may be able to write there.
    owner: u32,
    /// The engine that runs the code.
    engine: Engine,
    /// A hash of the compiler's version, its settings and the processor. It is part of each file name, so that
    /// incompatible code is never loaded.
    compatibility: u64,
}

impl CompileCache {
    /// This user's cache of what `engine` compiles.
    pub(crate) fn open(directory: &Path, engine: &Engine) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        Self::open_existing(directory, rustix::process::geteuid().as_raw(), engine, engine)
    }

    /// What `compiler` has compiled into a directory of the user `owner`, to be run by `engine`.
    pub(crate) fn open_existing(
        directory: &Path,
        owner: u32,
        compiler: &Engine,
        engine: &Engine,
    ) -> io::Result<Self> {
        require_private(&fs::metadata(directory)?, owner)?;
        let mut hasher = DefaultHasher::new();
        (LAYOUT, compiler.precompile_compatibility_hash()).hash(&mut hasher);
        Ok(Self {
            directory: directory.into(),
            owner,
            engine: engine.clone(),
            compatibility: hasher.finish(),
        })
    }

    pub(crate) fn get(&self, digest: &str) -> Option<Component> {
        match self.read(&self.name(digest)) {
            Ok(component) => Some(component),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => {
                let directory = self.directory.display();
                tracing::warn!(digest, %directory, %error, "the compiled copy of a plugin is unusable");
                None
            }
        }
    }

    pub(crate) fn put(&self, digest: &str, component: &Component) {
        let code = component.serialize().map_err(io::Error::other);
        if let Err(error) = code.and_then(|code| self.write(digest, &code)).and_then(|()| self.trim(CAPACITY))
        {
            tracing::warn!(directory = %self.directory.display(), %error, "cannot write to the compile cache");
        }
    }

    fn name(&self, digest: &str) -> String {
        format!("{}-{:016x}.{EXTENSION}", digest.trim_start_matches("sha256:"), self.compatibility)
    }

    /// Maps the entry, so that only the code that runs takes memory, which the system can reclaim.
    fn read(&self, name: &str) -> io::Result<Component> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(self.directory.join(name), flags, Mode::empty())?);
        require_private(&file.metadata()?, self.owner)?;
        let length = verified_length(name, &file)?;
        // The modification time only decides the order of eviction, so ignore a failure: the cache may be
        // read-only.
        file.set_modified(SystemTime::now()).ok();
        // SAFETY: only the trusted owner can have written the file, and the checksum shows that it holds, whole,
        // what wasmtime gave for this digest. Entries are replaced by renaming and never written to, and this
        // path leads to the very file that was checked. wasmtime refuses code that the processor cannot run.
        #[expect(unsafe_code, reason = "wasmtime cannot verify compiled code")]
        unsafe { Component::deserialize_file(&self.engine, format!("/proc/self/fd/{}", file.as_raw_fd())) }
            .or_else(|_| {
                // The file system may be mounted noexec, or /proc may be missing.
                let mut code = vec![0; usize::try_from(length)?];
                file.read_exact_at(&mut code, 0)?;
                // SAFETY: as above.
                unsafe { Component::deserialize(&self.engine, code) }
            })
            .map_err(io::Error::other)
    }

    /// `code` is what wasmtime has compiled from the component of this digest.
    pub(crate) fn write(&self, digest: &str, code: &[u8]) -> io::Result<()> {
        let name = self.name(digest);
        // The temporary file has the entries' extension, so that `trim` evicts it if this process is killed
        // before the rename.
        let mut file = tempfile::NamedTempFile::with_suffix_in(format!(".{EXTENSION}"), &self.directory)?;
        file.write_all(code)?;
        file.write_all(&Sha256::new().chain_update(&name).chain_update(code).finalize())?;
        // The directory's mode decides who can read it.
        file.as_file().set_permissions(Permissions::from_mode(0o644))?;
        file.persist(self.directory.join(name))?;
        Ok(())
    }

    fn trim(&self, capacity: u64) -> io::Result<()> {
        let mut entries: Vec<_> = fs::read_dir(&self.directory)?
            .filter_map(|entry| {
                let path = entry.ok()?.path();
                let metadata = fs::metadata(&path).ok()?;
                (path.extension()? == EXTENSION).then_some((
                    Reverse(metadata.modified().ok()?),
                    metadata.len(),
                    path,
                ))
            })
            .collect();
        entries.sort();
        let mut total = 0;
        for (position, (_, size, path)) in entries.into_iter().enumerate() {
            total += size;
            if position > 0 && total > capacity {
                // Another process that shares the cache may have deleted it already.
                fs::remove_file(path).ok();
            }
        }
        Ok(())
    }
}

/// The length of an entry's code, if that matches the checksum.
fn verified_length(name: &str, file: &File) -> io::Result<u64> {
    let damaged = || io::Error::other("it is damaged");
    let length = file.metadata()?.len().checked_sub(CHECKSUM_LENGTH as u64).ok_or_else(damaged)?;
    let (mut code, mut hasher) =
        (BufReader::with_capacity(1 << 16, file.take(length)), Sha256::new_with_prefix(name));
    while let chunk @ [_, ..] = code.fill_buf()? {
        hasher.update(chunk);
        let read = chunk.len();
        code.consume(read);
    }
    let mut recorded = [0; CHECKSUM_LENGTH];
    file.read_exact_at(&mut recorded, length)?;
    if hasher.finalize()[..] == recorded { Ok(length) } else { Err(damaged()) }
}

fn require_private(metadata: &Metadata, owner: u32) -> io::Result<()> {
    if metadata.uid() == owner && metadata.mode() & 0o022 == 0 {
        Ok(())
    } else {
        Err(io::Error::other(format!(
            "other users can write to it; give it to the user {owner}, and run `chmod go-w` on it"
        )))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const EMPTY_COMPONENT: &[u8] = b"\0asm\x0d\0\x01\0";

    fn cache_with(digests: &[&str]) -> (tempfile::TempDir, CompileCache) {
        let (root, engine) = (tempfile::tempdir().unwrap(), Engine::default());
        let cache = CompileCache::open(&root.path().join("compiled"), &engine).unwrap();
        for digest in digests {
            cache.put(digest, &Component::new(&engine, EMPTY_COMPONENT).unwrap());
        }
        (root, cache)
    }

    fn path(cache: &CompileCache, digest: &str) -> PathBuf {
        cache.directory.join(cache.name(digest))
    }

    #[test]
    fn an_entry_that_is_cut_short_changed_or_renamed_is_a_miss() {
        let (_root, cache) = cache_with(&["a", "b"]);
        let whole = fs::read(path(&cache, "a")).unwrap();
        let mut flipped = whole.clone();
        flipped[whole.len() / 2] ^= 1;
        let other = fs::read(path(&cache, "b")).unwrap();
        for damaged in [&[][..], &whole[..20], &whole[..whole.len() - 1], &flipped, &other] {
            fs::write(path(&cache, "a"), damaged).unwrap();
            assert!(cache.get("a").is_none());
        }
        fs::write(path(&cache, "a"), whole).unwrap();
        assert!(cache.get("a").is_some());
    }

    #[test]
    fn what_others_can_write_to_is_not_used() {
        let (_root, cache) = cache_with(&["a"]);
        fs::set_permissions(path(&cache, "a"), PermissionsExt::from_mode(0o664)).unwrap();
        assert!(cache.get("a").is_none());
        let stranger = cache.owner + 1;
        assert!(
            CompileCache::open_existing(&cache.directory, stranger, &cache.engine, &cache.engine).is_err()
        );
        fs::set_permissions(&cache.directory, PermissionsExt::from_mode(0o777)).unwrap();
        assert!(CompileCache::open(&cache.directory, &cache.engine).is_err());
    }

    #[test]
    fn a_full_cache_drops_the_entry_used_longest_ago() {
        let (_root, cache) = cache_with(&["a", "b", "c"]);
        for (digest, age) in [("a", 300), ("b", 200), ("c", 100)] {
            let time = SystemTime::now() - Duration::from_secs(age);
            File::open(path(&cache, digest)).unwrap().set_modified(time).unwrap();
        }
        cache.get("a").unwrap();
        cache.trim(2 * fs::metadata(path(&cache, "a")).unwrap().len()).unwrap();
        assert_eq!(["a", "b", "c"].map(|digest| path(&cache, digest).exists()), [true, false, true]);
    }
}
