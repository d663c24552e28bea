//! A second world, of random graphs with routes, joins, waits and batches. Its model knows only the
//! tree of each job's items and what they emitted.

mod batches;
mod calls;
mod commits;
mod controls;
mod graphs;
mod host;
mod joins;
mod model;
mod operators;
mod reads;
mod stops;
mod tree;
mod waits;
mod world;

use std::ops::Range;
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

use super::backend::Backend;
use super::setting;
use super::totals::Totals;
use world::World;

const SEEDS: u64 = 40;

const EXPECTED: [&str; 40] = [
    "arrivals whose order was checked",
    "batches",
    "batches after a break",
    "batches that broke",
    "cancels in steps",
    "chores that were caught up",
    "commits that met a lock",
    "crashes",
    "deletes in steps",
    "drains that left a wait",
    "hand-overs that were spooled",
    "items that came after their join",
    "items that lingered",
    "items that met a full job",
    "items that were rerun",
    "joins after a join",
    "joins after a retry",
    "joins for a job",
    "joins for an item",
    "joins in a rerouted job",
    "joins that a failure held back",
    "joins with failures",
    "joins with no arrivals",
    "joins within an outer scope",
    "lost answers",
    "notices of a cancel",
    "notices of a failure",
    "notices of an end",
    "plugins that waited",
    "reloads",
    "retries in stretches",
    "retries that came too late",
    "signals in steps",
    "sleeps",
    "stages drained",
    "values that went to `otherwise`",
    "waits that got a narrowed signal",
    "waits that got a signal",
    "waits that timed out",
    "wakes in steps",
];

/// `SIMULATION_SEED` alone replays that one.
fn seeds(by_default: u64) -> Range<u64> {
    let first = setting("SIMULATION_SEED");
    let count = setting("SIMULATION_GRAPHS").unwrap_or(first.map_or(by_default, |_| 1));
    first.unwrap_or(0)..first.unwrap_or(0) + count
}

/// With `transcribe`, it uses only faults that a real store can be given, and keeps what it saw.
async fn run(seed: u64, backend: Backend, transcribe: bool) -> World {
    let mut world = World::new(seed, backend, transcribe);
    if AssertUnwindSafe(world.run()).catch_unwind().await.is_err() {
        let graph = world.graphs.last().map_or("", |graph| &graph.text);
        panic!("at {:?}, under\n{graph}\nreplay it with SIMULATION_SEED={seed}", world.now);
    }
    world
}

#[tokio::test]
async fn random_graphs_agree_with_the_model() {
    let (mut totals, seeds) = (Totals::default(), seeds(SEEDS));
    for seed in seeds.clone() {
        totals.add(&run(seed, Backend::memory(), false).await.totals);
    }
    println!("{totals}");
    if seeds.count() as u64 >= SEEDS {
        totals.assert_happened(&EXPECTED);
    }
}

#[tokio::test]
async fn sqlite_replays_graphs_as_memory_does() {
    replay(seeds(3), Backend::sqlite).await;
}

#[tokio::test]
async fn postgres_replays_graphs_as_memory_does() {
    replay(seeds(2), Backend::postgres).await;
}

async fn replay(seeds: Range<u64>, store: impl AsyncFn() -> Backend) {
    for seed in seeds {
        let expected = run(seed, Backend::memory(), true).await.transcript.unwrap();
        let found = run(seed, store().await, true).await.transcript.unwrap();
        for (number, (found, expected)) in found.iter().zip(&expected).enumerate() {
            assert_eq!(found, expected, "commit {number}; replay it with SIMULATION_SEED={seed}");
        }
        assert!(found.len() == expected.len() && found.len() > 20);
    }
}
