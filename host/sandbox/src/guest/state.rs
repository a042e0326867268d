//! The data of the wasmtime store of one call: it enforces the call's limits and collects its side effects.

use std::collections::BTreeMap;

use davit_engine::plugin::{CallError, ClusterReads, Context, Step};
use rand::rngs::ChaCha20Rng;
use rand::{RngExt, SeedableRng};
use wasmtime::component::ResourceTable;
use wasmtime::{Engine, ResourceLimiter, Store, Trap, UpdateDeadline};
use wasmtime_wasi::{I32Exit, WasiCtx, WasiCtxView, WasiView};

use super::call::CallInput;
use super::clock::{FrozenClock, Stopwatch};
use super::output::GuestOutput;
use crate::convert::{self, ResultBudget};
use crate::error::cause;

/// Resource handles take host memory that the guest's memory limit does not count. Language runtimes hold a
/// few dozen.
const MAX_HANDLES: usize = 10_000;
/// The most core instances, memories and tables in one call. Each memory reserves gigabytes of address space,
/// and compilers emit only one.
pub(crate) const MAX_INSTANCES: usize = 200;
pub(crate) const MAX_MEMORIES: usize = 4;
pub(crate) const MAX_TABLES: usize = 20;
/// A table has an element for each function whose address is taken.
pub(crate) const MAX_TABLE_ELEMENTS: usize = 1 << 18;
/// The most random bytes in one WASI request. The guest cannot be interrupted while they are generated.
const MAX_RANDOM_BYTES: u64 = 1 << 20;

/// The data of a wasmtime store. It lives for one call, on one thread.
///
/// A host function ends the call by returning a [`CallError`], which the guest cannot catch.
pub(crate) struct GuestState {
    pub(crate) kept: BTreeMap<String, String>,
    pub(crate) steps: Vec<Step>,
    pub(crate) reads: ClusterReads,
    pub(crate) budget: ResultBudget,
    pub(super) call: CallInput,
    pub(super) stopwatch: Stopwatch,
    memory_used: usize,
    pub(super) output: GuestOutput,
    wasi: WasiCtx,
    pub(super) resources: ResourceTable,
}

impl GuestState {
    pub(crate) fn store(engine: &Engine, call: CallInput) -> Store<Self> {
        let output = GuestOutput::default();
        let mut resources = ResourceTable::new();
        resources.set_max_capacity(MAX_HANDLES);
        let guest = Self {
            kept: BTreeMap::new(),
            steps: Vec::new(),
            reads: ClusterReads::nothing(),
            budget: ResultBudget::new(call.limits),
            stopwatch: Stopwatch::start(),
            memory_used: 0,
            wasi: restricted_wasi(&call.context, &output),
            output,
            resources,
            call,
        };
        let mut store = Store::new(engine, guest);
        store.limiter(|guest| guest);
        store.set_max_component_handles(MAX_HANDLES);
        // Stop a huge result before it is copied out of the guest. The extra 4 MiB is for the lists that hold
        // the strings; `ResultBudget` enforces the exact limit later.
        store.set_hostcall_fuel(store.data().call.limits.result.0.saturating_add(4 << 20));
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|store| {
            store.data().check_time()?;
            Ok(UpdateDeadline::Continue(1))
        });
        store
    }

    /// Logs what the guest printed, converts a trap into a [`CallError`], and checks the time limit once
    /// more.
    pub(crate) fn finish<T>(&self, plugin: &str, outcome: wasmtime::Result<T>) -> Result<T, CallError> {
        let outcome = outcome.map_err(|error| self.explain(&error));
        // A call that stopped for a lookup is repeated and prints the same lines again, so do not log them
        // now.
        if !matches!(outcome, Err(CallError::MissingLookup(_) | CallError::MissingRender(_))) {
            for line in self.output.lines() {
                match &self.call.log {
                    Some(log) => log(self.call.export.name(), &line),
                    None => tracing::info!(plugin, export = self.call.export.name(), "{line}"),
                }
            }
        }
        let result = outcome?;
        self.check_time()?;
        Ok(result)
    }

    fn check_time(&self) -> Result<(), CallError> {
        let limit = self.call.limits.time;
        if self.stopwatch.elapsed() > limit { Err(CallError::OutOfTime(limit)) } else { Ok(()) }
    }

    fn explain(&self, error: &wasmtime::Error) -> CallError {
        if let Some(error) = error.downcast_ref::<CallError>() {
            return error.clone();
        }
        let cause = cause(error);
        // wasmtime does not export this error's type, so match its message.
        if cause.contains("too much data is being copied") {
            return convert::too_large(self.call.limits);
        }
        let what = match (error.downcast_ref::<Trap>(), error.downcast_ref::<I32Exit>()) {
            (Some(Trap::StackOverflow), _) => "it ran out of stack".to_owned(),
            (Some(Trap::UnreachableCodeReached), _) => "it trapped, as on a panic".to_owned(),
            // A stack that is kept in linear memory overflows past address zero, which is an out-of-bounds
            // access.
            (Some(Trap::MemoryOutOfBounds), _) => {
                "it trapped: it ran out of stack, or used a bad pointer".to_owned()
            }
            (_, Some(I32Exit(code))) => format!("it exited with status {code}"),
            _ => format!("it trapped: {cause}"),
        };
        CallError::Trapped(match self.output.trap_excerpt() {
            Some(excerpt) => format!("{what}; it last printed: {excerpt}"),
            None => what,
        })
    }

    fn grow(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        let limit = self.call.limits.memory;
        self.memory_used = self.memory_used.saturating_add(bytes);
        if self.memory_used > limit.0 {
            let message =
                format!("it ran out of memory at {limit}; if it needs more, raise its limit in policy.yaml");
            return Err(CallError::Trapped(message).into());
        }
        Ok(true)
    }
}

/// A WASI context with no files, sockets, environment or arguments. Time and randomness come from `context`.
fn restricted_wasi(context: &Context, output: &GuestOutput) -> WasiCtx {
    let mut seeds = ChaCha20Rng::from_seed(context.seed.0);
    WasiCtx::builder()
        .allow_tcp(false)
        .allow_udp(false)
        .allow_ip_name_lookup(false)
        .stdout(output.clone())
        .stderr(output.clone())
        .wall_clock(FrozenClock(context.time.as_duration().try_into().unwrap_or_default()))
        .secure_random(ChaCha20Rng::from_rng(&mut seeds))
        .insecure_random(ChaCha20Rng::from_rng(&mut seeds))
        .insecure_random_seed(seeds.random())
        .max_random_size(MAX_RANDOM_BYTES)
        .build()
}

impl WasiView for GuestState {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.resources }
    }
}

/// Applies one limit to all memories and tables together. wasmtime's `StoreLimits` would limit each
/// separately.
impl ResourceLimiter for GuestState {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current))
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        let bytes = desired.saturating_sub(current).saturating_mul(size_of::<usize>());
        Ok(desired <= MAX_TABLE_ELEMENTS && self.grow(bytes)?)
    }

    fn instances(&self) -> usize {
        MAX_INSTANCES
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }

    fn tables(&self) -> usize {
        MAX_TABLES
    }
}
