//! Who runs next, on real hosts: turns, slices, priority, order and limits. See docs/scheduling.md.
//! The simulation checks the rules exactly. These tests check that they are wired up, with margins
//! that a slow machine cannot break.

mod cancels;
mod config;
mod erasure;
mod fleet;
mod holds;
mod job;
mod limits;
pub mod manual;
mod migrate;
mod order;
mod origins;
mod owners;
mod priority;
mod reloads;
mod restarts;
mod slices;
mod time;
mod turns;
mod waiting;
mod witness;

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use reqwest::Method;

use self::fleet::{Fleet, scripted};
use self::job::{Job, job};
use crate::api::{act, assert_problem, delete};
use crate::support::deployment::{Store, on_both_stores};
use crate::support::gates::{gate, gate_named};
use crate::support::*;

const HOUR_MS: u64 = 3_600_000;
/// For tests that kill a host. The others keep the default, which a busy machine does not outlast.
const SHORT_LEASE: &str = "lease = \"2s\"";

/// The line that gives `work` three slots in all, on the hosts of `Fleet::start`.
fn three_slots(store: Store) -> String {
    format!("stages.work.concurrency = {}", 3 / Fleet::size(store))
}

fn sleep(ms: u64) -> Value {
    json!({"do": "sleep", "ms": ms})
}

/// Leaves its item in a backoff that outlasts the test.
fn stall() -> Value {
    json!({"do": "fail", "after_ms": HOUR_MS})
}

fn fail_for_good() -> Value {
    json!({"do": "fail", "permanent": true})
}

/// GETs of `/{name}/0`, `/{name}/1` and so on from the fleet's service, with checkpoints between.
fn requests(name: &str, count: usize) -> Value {
    json!({"do": "requests", "url": format!("@SERVICE@/{name}/{{n}}"), "count": count})
}

/// Gives what must not happen the time to.
async fn let_time_pass() {
    tokio::time::sleep(Duration::from_millis(300)).await;
}

/// `{prefix}0`, `{prefix}1` and so on.
fn names(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|number| format!("{prefix}{number}")).collect()
}

#[track_caller]
fn time(value: &Value) -> Timestamp {
    text(value).parse().unwrap()
}

fn outcomes(item: &Value) -> Value {
    each(&item["attempts"], "outcome")
}

/// How far off a `waiting` says that its end is.
#[track_caller]
fn minutes_left(waiting: &Value) -> i64 {
    (time(&waiting["until"]).duration_since(Timestamp::now()).as_secs_f64() / 60.0).round() as i64
}

/// Asserts that the job is at its second attempt, and waits out the first of a `backoff` of 10m.
async fn assert_in_first_backoff(fleet: &Fleet, name: &str) {
    let waiting = fleet.waits(name, "backoff").await;
    let item = fleet.item(name).await;
    assert_eq!(wear(&item), [2, 0, 0], "{item:#}");
    // The second would be 20 minutes at least.
    assert!((8..=13).contains(&minutes_left(&waiting)), "{waiting}");
}

/// Asserts that things which a rate allows once an `interval` came no faster. `times` count from a
/// moment before the first could come.
#[track_caller]
fn assert_paced(mut times: Vec<Duration>, interval: Duration) {
    // A busy machine may hold one up, which brings it closer to the next. It brings none forward.
    const JITTER: Duration = Duration::from_millis(750);
    const ROUNDING: Duration = Duration::from_millis(20);
    times.sort();
    for (place, time) in times.iter().enumerate() {
        assert!(*time + ROUNDING >= interval * place as u32, "number {place} was early: {times:?}");
        for (later, gap) in times[place..].iter().zip(0..) {
            assert!(*later - *time + JITTER >= interval * gap, "they came in a bunch: {times:?}");
        }
    }
}
