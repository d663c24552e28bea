//! One host on SQLite and a local folder.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::ensure;

use super::seat::{Seat, Stop, Stop::*};
use super::trial::Trial;
use super::{setting, swept};
use crate::support::files_under;

const DECK: [Stop; 10] =
    [Signal, Signal, Signal, TwoSignals, TwoSignals, SignalThenKill, Kill, Kill, Kill, KillTwice];

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn one_host_loses_nothing_however_it_is_stopped() {
    let mut trial = Trial::new(None).await;
    let mut seats = [Seat::new(trial.config(), Vec::new())];
    seats[0].start("save").await;
    trial.start_load(&seats);

    let seat = &mut seats[0];
    for (number, stop) in trial.deal(&DECK, setting("TORTURE_STOPS", 30)).into_iter().enumerate() {
        trial.wait_to_strike(format!("stop {number} ({stop:?})")).await;
        match trial.rng.u8(..4) {
            0 => trial.hesitate(),
            count => await_commits(&seat.site.path("data/drainline.db-shm"), count),
        }
        seat.stop(stop, &mut trial.rng).await;
        seat.start_in_any_mode(&mut trial.rng).await;
        let recovered = !seat.host().events("the last run crashed").is_empty();
        assert!(!(stop.is_orderly() && recovered), "an orderly stop left items running");
    }

    let totals = trial.audit(&seats).await;
    assert!(totals.interruptions > 0, "the run was too short for a stop to hit a running item");
    let seat = &mut seats[0];
    let artifacts = std::fs::read_dir(seat.site.path("data/artifacts"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    swept(totals.jobs, || {
        // Every artifact has been read whole, so any further byte is a stray.
        let mut empty = Vec::new();
        let (stored, due) = (measure(&artifacts, &mut empty), totals.artifact_bytes);
        ensure!(stored == due, "{stored} bytes are stored for {due}");
        ensure!(empty.is_empty(), "these are empty: {empty:?}");
        Ok(())
    })
    .await;
    seat.stop(Signal, &mut trial.rng).await;

    let data = seat.site.path("data");
    let files = files_under(&data).into_iter().filter(|file| !file.starts_with(&artifacts));
    let names: Vec<_> =
        files.map(|file| file.strip_prefix(&data).unwrap().display().to_string()).collect();
    assert_eq!(names, ["drainline.db", "has-database", "lock", "plugins/scripted.wasm", "reserve"]);
}

/// Returns the moment that SQLite has made so many more commits, or gives up. A kill then parts
/// that transaction from the next. It spins on the header of the log's index, which each commit
/// changes; a connection would keep the next host from having to recover the log.
fn await_commits(index: &Path, count: u8) {
    let (index, began) = (File::open(index).unwrap(), Instant::now());
    let header = || {
        let mut header = [0; 48];
        index.read_exact_at(&mut header, 0).unwrap();
        header
    };
    for _ in 0..count {
        let before = header();
        while header() == before && began.elapsed() < Duration::from_millis(30) {}
    }
}

/// The bytes at or under a path. Notes the files and folders that hold none.
fn measure(path: &Path, empty: &mut Vec<PathBuf>) -> u64 {
    let size = match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| measure(&entry.path(), empty)).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    };
    if size == 0 {
        empty.push(path.to_owned());
    }
    size
}
