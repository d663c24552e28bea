//! What the host promises under load, and when its disk, its log or its data let it down.

mod backup;
mod crowds;
mod cursors;
mod damage;
mod full_disk;
mod large_jobs;
mod odd_json;
mod shortages;
mod stalled_log;
mod waits;

use reqwest::Method;

use crate::api::{act, assert_problem, delete};
use crate::support::deployment::{Deployment, Store, on_both_stores};
use crate::support::gates::{gate, log};
use crate::support::*;

const MIB: usize = 1 << 20;

/// A step that emits JSON strings of just under 1 MiB.
fn emit_mib(times: usize) -> Value {
    json!({"do": "emit", "bytes": MIB - 16, "times": times})
}

/// A step that appends the bytes that `pattern` gives.
fn write_bytes(bytes: usize) -> Value {
    json!({"do": "write", "name": "file", "bytes": bytes})
}

fn pattern(bytes: usize) -> Vec<u8> {
    (0..bytes).map(|place| (place % 251) as u8).collect()
}

/// The body of `/readyz`, once it fails.
async fn unready(host: &Host) -> String {
    let failing = async || Some(host.get("/readyz").await).filter(|reply| reply.status == 503);
    eventually("/readyz to fail", failing).await.text()
}

async fn submit_many(host: &Host, count: usize, request: &Value) -> Vec<String> {
    use futures_util::StreamExt;
    let submits =
        futures_util::stream::iter(0..count).map(|_| host.submit("work", request.clone()));
    submits.buffered(16).collect().await
}

async fn all_succeed(host: &Host, count: usize) {
    let ended = |jobs: &Value| jobs["queued"] == 0 && jobs["running"] == 0;
    until("all jobs to end", async || ended(&host.stats().await["jobs"])).await;
    assert_eq!(host.stats().await["jobs"]["succeeded"], count);
}
