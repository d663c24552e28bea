//! Stops, kills and freezes real hosts under load, then audits every job. See docs/torture.md.

mod audit;
mod cluster;
mod export;
mod load;
mod plan;
mod receiver;
mod rules;
mod seat;
mod shaped;
mod single;
mod timed;
mod trial;
mod ways;
mod witness;

use std::time::{Duration, Instant};

/// Waits until `check` finds no stray files. A sweep takes longer the more jobs there are.
async fn swept(jobs: u64, check: impl Fn() -> anyhow::Result<()>) {
    let began = Instant::now();
    let patience = crate::support::PATIENCE + Duration::from_millis(200 * jobs);
    while let Err(strays) = check() {
        assert!(began.elapsed() < patience, "stray files were left: {strays}");
        tokio::time::sleep(Duration::from_millis(200) + began.elapsed() / 10).await;
    }
}

/// A number from the environment.
fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name)
        .map_or(default, |text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes))
}
