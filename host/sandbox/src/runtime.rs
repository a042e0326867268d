//! What all plugins share: the compiler and its cache, the linker, the ticker and the limit on concurrent
//! calls.

use std::sync::Arc;
use std::thread;

use wasmtime::Config;
use wasmtime::component::{Component, Linker};

use crate::cache::CompileCache;
use crate::error::{LoadError, cause};
use crate::guest::{self, GuestState};
use crate::options::{Observer, Options};
use crate::permits::{CallLimits, MAX_BUSY_RELEASES};
use crate::ticker::Ticker;
use crate::{pool, precompiled};

/// Extra pool slots for calls of `describe`, which take no permit. The catalog runs at most half as many at
/// once.
const DESCRIBE_SLOTS: usize = 8;

pub(crate) struct Runtime {
    pub(crate) linker: Linker<GuestState>,
    pub(crate) ticker: Ticker,
    pub(crate) observer: Option<Arc<dyn Observer>>,
    pub(crate) call_limits: CallLimits,
    cache: Option<CompileCache>,
    precompiled: Option<CompileCache>,
}

impl Runtime {
    pub(crate) fn new(options: Options) -> wasmtime::Result<Self> {
        let calls_per_release = thread::available_parallelism().map_or(1, usize::from).clamp(2, 8);
        let engine = pool::engine(&config(), calls_per_release * MAX_BUSY_RELEASES + DESCRIBE_SLOTS)?;

        let cache = options.cache_dir.and_then(|directory| {
            CompileCache::open(&directory, &engine)
                .inspect_err(|error| tracing::warn!(directory = %directory.display(), %error, "not using the compile cache"))
                .ok()
        });
        Ok(Self {
            linker: guest::linker(&engine)?,
            precompiled: std::env::current_exe().ok().and_then(|it| precompiled::beside(&it, &engine)),
            ticker: Ticker::start(move || engine.increment_epoch())?,
            observer: options.observer,
            call_limits: CallLimits::new(calls_per_release),
            cache,
        })
    }

    /// Reads the compiled component from the cache or the image, or else compiles and caches it.
    pub(crate) fn component(&self, digest: &str, bytes: &[u8]) -> Result<Component, LoadError> {
        if let Some(component) = self.cache.iter().chain(&self.precompiled).find_map(|it| it.get(digest)) {
            return Ok(component);
        }
        tracing::debug!(digest, bytes = bytes.len(), "compiling");
        let component = Component::from_binary(self.linker.engine(), bytes)
            .map_err(|error| LoadError::Invalid(cause(&error)))?;
        let Some(cache) = &self.cache else { return Ok(component) };
        cache.put(digest, &component);
        // Of the cached copy, only the pages that are used take memory.
        Ok(cache.get(digest).unwrap_or(component))
    }
}

/// The settings of the compiler.
pub(crate) fn config() -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true);
    // Make floating-point and SIMD results identical on every processor.
    config.cranelift_nan_canonicalization(true).relaxed_simd_deterministic(true);
    // Trap messages use neither backtraces nor the address map, and both are large.
    config.wasm_backtrace_max_frames(None).generate_address_map(false);
    config
}
