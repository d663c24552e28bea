//! The workers. Stage one adds a job for stage two, which counts it.

use crate::adder::Adder;
use crate::queue::{Job, Queue};
use apalis::prelude::*;
use futures_util::{Stream, stream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::{task::Poll, time::Duration};
use tokio::time::{MissedTickBehavior, interval};

/// Room for two fetches, so that one overlaps the pushes of the last.
const CONCURRENCY: usize = 1000;
const POLL: Duration = Duration::from_millis(10);

static SUCCEEDED: AtomicU64 = AtomicU64::new(0);

/// How many times stage two has run.
pub fn succeeded() -> u64 {
    SUCCEEDED.load(Ordering::Relaxed)
}

pub async fn one(queue: Queue, next: Adder) -> Result<(), WorkerError> {
    let worker = WorkerBuilder::new("one").backend(queue.poll_with_stream(alarm()));
    worker.concurrency(CONCURRENCY).build(move |job: Job| next.clone().add(job)).run().await
}

pub async fn two(queue: Queue) -> Result<(), WorkerError> {
    let count = |_: Job| async { _ = SUCCEEDED.fetch_add(1, Ordering::Relaxed) };
    let worker = WorkerBuilder::new("two").backend(queue.poll_with_stream(alarm()));
    worker.concurrency(CONCURRENCY).build(count).run().await
}

/// Wakes a worker whose last fetch was empty. It yields nothing, since only the waking counts.
///
/// Redis's notices cannot do this: apalis-redis stores each push as scheduled, which sends none.
/// `poll_with_interval` does not arm its next timer in the poll that the last one ends, so a fetch
/// that comes back empty in that poll leaves the worker asleep until its heartbeat.
fn alarm() -> impl Stream<Item = ()> + Unpin + Send {
    let mut ticks = interval(POLL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    stream::poll_fn(move |context| {
        while ticks.poll_tick(context).is_ready() {}
        Poll::Pending
    })
}
