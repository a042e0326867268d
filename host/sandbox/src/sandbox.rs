//! The entry point: compiles each component once, and shares the result.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::digest::digest_of_bytes;
use crate::error::LoadError;
use crate::options::Options;
use crate::program::Program;
use crate::runtime::Runtime;
use crate::{binary, heap};

/// Locked while its program is compiled, so that a second request for the same bytes waits for the first.
type ProgramSlot = Arc<Mutex<Weak<Program>>>;

/// Compiles plugins. Clones share everything.
#[derive(Clone)]
pub struct Sandbox {
    runtime: Arc<Runtime>,
    digest_to_program: Arc<Mutex<HashMap<String, ProgramSlot>>>,
}

impl Sandbox {
    /// Fails only if WebAssembly cannot run on this machine at all. If the cache is unusable, it logs a
    /// warning and runs without one.
    pub fn new(options: Options) -> Result<Self, LoadError> {
        heap::pin_thresholds();
        Runtime::new(options)
            .map(|runtime| Self { runtime: Arc::new(runtime), digest_to_program: Arc::default() })
            .map_err(|error| LoadError::Runtime(format!("{error:#}")))
    }

    /// Compiles a component, unless the same bytes are in use or in the cache. It blocks, for seconds if
    /// the component is large.
    pub fn compile(&self, bytes: &[u8]) -> Result<Arc<Program>, LoadError> {
        binary::require_component(bytes)?;
        let digest = digest_of_bytes(bytes);
        let slot = self.slot(&digest);
        let mut slot = slot.lock();
        if let Some(program) = slot.upgrade() {
            return Ok(program);
        }
        let component = self.runtime.component(&digest, bytes);
        heap::trim();
        let program = Arc::new(Program::link(Arc::clone(&self.runtime), digest, &component?)?);
        *slot = Arc::downgrade(&program);
        Ok(program)
    }

    fn slot(&self, digest: &str) -> ProgramSlot {
        let mut slots = self.digest_to_program.lock();
        slots.retain(|_, slot| Arc::strong_count(slot) > 1 || slot.lock().strong_count() > 0);
        Arc::clone(slots.entry(digest.into()).or_default())
    }
}
