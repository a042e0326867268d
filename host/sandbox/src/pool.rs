//! Configures wasmtime's pooling allocator, which maps the memory for all instances once. Mapping it for each
//! call would take longer than most calls do.

use wasmtime::{Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig};

use crate::guest::{MAX_INSTANCES, MAX_MEMORIES, MAX_TABLE_ELEMENTS, MAX_TABLES};

/// This much of a memory or table stays resident after a call and is reset in place. The rest is returned to
/// the system.
const RESIDENT_MEMORY: usize = 1 << 20;
const RESIDENT_TABLE: usize = 64 << 10;
/// Idle slots that stay resident.
const WARM_SLOTS: u32 = 4;
/// The limit on wasmtime's own data for one instance, which grows with the number of functions.
const MAX_INSTANCE_BYTES: usize = 64 << 20;

/// Builds a wasmtime `Engine` with a pool for `calls` concurrent calls, each at its limits. If the system
/// refuses that much address space, it builds one without a pool.
pub(crate) fn engine(config: &Config, calls: usize) -> wasmtime::Result<Engine> {
    let count = |count: usize| u32::try_from(count).unwrap_or(u32::MAX);
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(count(calls))
        .total_core_instances(count(calls * MAX_INSTANCES))
        .total_memories(count(calls * MAX_MEMORIES))
        .total_tables(count(calls * MAX_TABLES))
        .total_stacks(0)
        .max_memories_per_module(count(MAX_MEMORIES))
        .max_tables_per_module(count(MAX_TABLES))
        .table_elements(MAX_TABLE_ELEMENTS)
        .max_component_instance_size(MAX_INSTANCE_BYTES)
        .max_core_instance_size(MAX_INSTANCE_BYTES)
        .linear_memory_keep_resident(RESIDENT_MEMORY)
        .table_keep_resident(RESIDENT_TABLE)
        .max_unused_warm_slots(WARM_SLOTS)
        .pagemap_scan(Enabled::Auto);
    Engine::new(config.clone().allocation_strategy(InstanceAllocationStrategy::Pooling(pool))).or_else(
        |error| {
            tracing::debug!(%error, "not pooling instances");
            Engine::new(config)
        },
    )
}
