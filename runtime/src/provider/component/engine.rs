//! wasmtime's configuration.

use wasmtime::{Config, Enabled, Engine, InstanceAllocationStrategy, PoolingAllocationConfig};

use crate::model::limits::{KIB, MIB};

// What one component may instantiate. The pool holds this much for every call at once, so no
// component can take another's share. Python, the largest, has 1 memory, 2 tables and 20 instances.
pub(super) const MEMORIES: u32 = 4;
pub(super) const TABLES: u32 = 8;
pub(super) const CORE_INSTANCES: u32 = 256;
const TABLE_ELEMENTS: usize = 200_000;

/// Everything that shapes compiled code.
pub(super) fn config() -> Config {
    let mut config = Config::new();
    // Fuel meters work. Epochs share the processor: unlike fuel, they also pass during a long
    // `memory.copy` or a loop of host calls.
    config.consume_fuel(true).epoch_interruption(true);
    config.max_wasm_stack(MIB).async_stack_size(2 * MIB);
    config
}

/// An engine with instances ready for `slots` calls at once.
pub(super) fn pooled(slots: u32, pagemap_scan: bool) -> wasmtime::Result<Engine> {
    let scan = pagemap_scan && PoolingAllocationConfig::is_pagemap_scan_available();
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(slots)
        .total_stacks(slots)
        .max_memories_per_component(MEMORIES)
        .max_memories_per_module(MEMORIES)
        // A heap for garbage collection and exceptions is a memory too.
        .total_memories(slots * (MEMORIES + 1))
        .total_gc_heaps(slots)
        .max_tables_per_component(TABLES)
        .max_tables_per_module(TABLES)
        .total_tables(slots * TABLES)
        .max_core_instances_per_component(CORE_INSTANCES)
        .total_core_instances(slots * CORE_INSTANCES)
        .table_elements(TABLE_ELEMENTS)
        .max_core_instance_size(10 * MIB)
        .max_component_instance_size(32 * MIB)
        .max_unused_warm_slots(16)
        .pagemap_scan(if scan { Enabled::Yes } else { Enabled::No })
        // With the scan only written pages count towards this; without it, all are cleared by hand.
        .linear_memory_keep_resident(if scan { 2 * MIB } else { 64 * KIB })
        .table_keep_resident(64 * KIB);
    Engine::new(config().allocation_strategy(InstanceAllocationStrategy::Pooling(pool))).or_else(|error| {
        // Each memory reserves 4 GiB of address space, which `ulimit -v` or a small VM may refuse.
        tracing::info!("calls will start more slowly, because the instance pool was refused: {error}");
        Engine::new(&config())
    })
}
