//! Compiled plugins on disk.
//!
//! An entry is machine code that runs outside any sandbox, so the cache is used only if no other user can
//! write to it. Any failure of the cache only causes the plugin to be compiled again.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rustix::fs::{Mode, OFlags};
use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

/// When the cache exceeds this many bytes, the least recently used entries are deleted.
const CAPACITY: u64 = 512 << 20;
const EXTENSION: &str = "cwasm";

/// Each entry is one file: a checksum of the file's name and the code, followed by the code.
pub(crate) struct CompileCache {
    directory: PathBuf,
    engine: Engine,
    /// A hash of wasmtime's version, its settings and the processor. It is part of each file name, so that
    /// incompatible code is never loaded.
    compatibility: u64,
}

impl CompileCache {
    pub(crate) fn open(directory: &Path, engine: &Engine) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        require_private(&fs::metadata(directory)?)?;
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Ok(Self { directory: directory.into(), engine: engine.clone(), compatibility: hasher.finish() })
    }

    pub(crate) fn get(&self, digest: &str) -> Option<Component> {
        match self.read(&self.name(digest)) {
            Ok(component) => Some(component),
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            Err(error) => {
                tracing::warn!(digest, %error, "compiling again: the cached copy is unusable");
                None
            }
        }
    }

    pub(crate) fn put(&self, digest: &str, component: &Component) {
        if let Err(error) = self.write(&self.name(digest), component).and_then(|()| self.trim(CAPACITY)) {
            tracing::warn!(directory = %self.directory.display(), %error, "cannot write to the compile cache");
        }
    }

    fn name(&self, digest: &str) -> String {
        format!("{}-{:016x}.{EXTENSION}", digest.trim_start_matches("sha256:"), self.compatibility)
    }

    fn read(&self, name: &str) -> io::Result<Component> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let mut file = File::from(rustix::fs::open(self.directory.join(name), flags, Mode::empty())?);
        require_private(&file.metadata()?)?;
        let mut entry = Vec::new();
        file.read_to_end(&mut entry)?;
        let (_, code) = entry
            .split_first_chunk()
            .filter(|(recorded, code)| **recorded == checksum(name, code))
            .ok_or_else(|| io::Error::other("it is damaged"))?;
        // The modification time only decides the order of eviction, so ignore a failure: the cache may be
        // read-only.
        file.set_modified(SystemTime::now()).ok();
        // SAFETY: only this user can have written the file, and the checksum shows that it holds, whole,
        // what `Component::serialize` gave for this digest. The bytes are a copy that cannot change.
        #[expect(unsafe_code, reason = "wasmtime cannot verify compiled code")]
        unsafe { Component::deserialize(&self.engine, code) }.map_err(io::Error::other)
    }

    fn write(&self, name: &str, component: &Component) -> io::Result<()> {
        let code = component.serialize().map_err(io::Error::other)?;
        // The temporary file has the entries' extension, so that `trim` evicts it if this process is killed
        // before the rename.
        let mut file = tempfile::NamedTempFile::with_suffix_in(format!(".{EXTENSION}"), &self.directory)?;
        file.write_all(&checksum(name, &code))?;
        file.write_all(&code)?;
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

fn checksum(name: &str, code: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(name).chain_update(code).finalize().into()
}

fn require_private(metadata: &Metadata) -> io::Result<()> {
    if metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0 {
        Ok(())
    } else {
        Err(io::Error::other("other users can write to it; make it this user's, with mode 700"))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;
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
