//! Wasmtime's settings and its instance pool.

use anyhow::Result;
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig};

const MIB: usize = 1024 * 1024;
/// Without the pool, a memory can grow by this much before it must move.
pub const ROOM_TO_GROW: usize = 64 * MIB;
/// For reloads that raise the concurrency. An unused slot costs only address space.
const SPARE_SLOTS: u32 = 256;
/// The pool holds this many for every slot, so no component can use up another's share.
const MEMORIES_EACH: u32 = 4;
const TABLES_EACH: u32 = 16;
/// Python and JavaScript components have dozens.
const CORE_INSTANCES_EACH: u32 = 256;

pub fn new(slots: u32) -> Result<Engine> {
    let mut config = Config::new();
    config.epoch_interruption(true).wasm_backtrace_max_frames(None);

    let pooled = Engine::new(config.clone().allocation_strategy(pool(slots)));
    Ok(pooled.or_else(|error| {
        tracing::warn!("no room for an instance pool, so calls will start more slowly: {error:#}");
        // Address space is short, so bounds checks stand in for 4 GiB of it for each memory.
        config.memory_reservation(0).memory_guard_size(64 * 1024);
        Engine::new(config.memory_reservation_for_growth(ROOM_TO_GROW as u64))
    })?)
}

fn pool(slots: u32) -> PoolingAllocationConfig {
    // Twice over, since a call that was dropped keeps its slot for a moment.
    let room = slots.saturating_mul(2).saturating_add(SPARE_SLOTS);
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(room)
        .total_stacks(room)
        .total_core_instances(room.saturating_mul(CORE_INSTANCES_EACH))
        .total_memories(room.saturating_mul(MEMORIES_EACH))
        .total_tables(room.saturating_mul(TABLES_EACH))
        .max_core_instances_per_component(CORE_INSTANCES_EACH)
        .max_memories_per_component(MEMORIES_EACH)
        .max_tables_per_component(TABLES_EACH)
        .max_tables_per_module(4)
        .table_elements(100_000)
        .max_core_instance_size(4 * MIB)
        .max_component_instance_size(16 * MIB)
        .max_unused_warm_slots(slots.clamp(8, 64))
        .table_keep_resident(64 * 1024);
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        // Resetting just the pages that a call dirtied spares the next call their faults.
        pool.pagemap_scan(Enabled::Auto).linear_memory_keep_resident(MIB);
    }
    pool
}
