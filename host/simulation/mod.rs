//! The real engine under seeded faults, checked against a plain model after every step.
//! `docs/simulation.md` says how to run it.

mod backend;
mod bounds;
mod calls;
mod cards;
mod cases;
mod checks;
mod claims;
mod commits;
mod faults;
mod holders;
mod host;
mod lines;
mod memory;
mod model;
mod rules;
mod shapes;
mod shares;
mod steady;
mod submits;
mod ticks;
mod totals;
mod world;

use std::ops::Range;
use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

use backend::Backend;
use totals::Totals;
use world::World;

const STOPS_PER_SEED: u32 = 20;

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

/// `SIMULATION_SEED` alone replays that one.
fn seeds(by_default: u64) -> Range<u64> {
    let (first, stops) = (setting("SIMULATION_SEED"), setting("SIMULATION_STOPS"));
    let count = stops.map(|stops| stops.div_ceil(STOPS_PER_SEED.into()));
    let start = first.unwrap_or(0);
    start..start + count.unwrap_or(if first.is_some() { 1 } else { by_default })
}

/// With `transcribe`, it uses only faults that a real store can be given, and keeps what it saw.
async fn run(seed: u64, backend: Backend, transcribe: bool) -> World {
    let mut world = World::new(seed, backend, transcribe);
    if AssertUnwindSafe(world.run(STOPS_PER_SEED)).catch_unwind().await.is_err() {
        panic!("at step {}, {:?}; replay it with SIMULATION_SEED={seed}", world.steps, world.now);
    }
    world
}

#[tokio::test]
async fn the_engine_agrees_with_the_model() {
    let (mut totals, seeds) = (Totals::default(), seeds(40));
    for seed in seeds.clone() {
        totals.add(&run(seed, Backend::memory(), false).await.totals);
    }
    println!("{totals}");
    if seeds.count() >= 40 {
        totals.assert_happened(&totals::EXPECTED);
    }
}

#[tokio::test]
async fn a_seed_replays_exactly() {
    let [first, again] = [(); 2].map(|()| run(1, Backend::memory(), true));
    assert_same(&first.await, &again.await);
}

#[tokio::test]
async fn sqlite_replays_seeds_as_memory_does() {
    for seed in seeds(3) {
        let expected = run(seed, Backend::memory(), true).await;
        assert_same(&expected, &run(seed, Backend::sqlite().await, true).await);
    }
}

#[tokio::test]
async fn postgres_replays_seeds_as_memory_does() {
    for seed in seeds(2) {
        let expected = run(seed, Backend::memory(), true).await;
        assert_same(&expected, &run(seed, Backend::postgres().await, true).await);
    }
}

fn assert_same(expected: &World, found: &World) {
    let (seed, lines) = (expected.seed, expected.transcript.iter().flatten());
    for (number, (expected, found)) in lines.zip(found.transcript.iter().flatten()).enumerate() {
        assert_eq!(found, expected, "commit {number}; replay it with SIMULATION_SEED={seed}");
    }
    assert!(expected.steps == found.steps && expected.totals.count("commits") > 100);
}
