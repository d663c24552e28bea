//! What the engine promises on both stores, when rows, writes, clocks and files misbehave.

mod bounded_reads;
mod claiming_ahead;
mod clocks;
mod erasure;
mod events;
mod failing_writes;
mod inputs;
mod locks;
mod memory;
mod secrets;
mod suspects;
mod sweep;
mod unreadable;

use crate::support::deployment::{Deployment, Store, on_both_stores};
use crate::support::gates::{GATES, gate, gate_named, log};
use crate::support::*;

/// The pipeline `fan`, whose stage feeds `work`, and the pipeline `work`. More keys of the stage
/// `work` may be appended.
fn fan_config() -> String {
    format!(
        r#"
        [pipelines.fan]
        start = "fan"

        [stages.fan]
        plugin = "scripted"
        config = {{ name = "fan" }}
        next = ["work"]
        {GATES}
        {ONE_STAGE}"#
    )
}

/// A request for `fan` that makes `count` items in `work`, each with these steps.
fn fan_out(count: usize, steps: Value) -> Value {
    json!({"steps": {"fan": [{"do": "emit", "value": 0, "times": count}], "work": steps}})
}

/// A request for `fan` that never reaches `work`.
fn fan_only(steps: Value) -> Value {
    json!({"steps": {"fan": steps}})
}

/// Gives what must not happen the time to, by running a job in the stage `fan`.
async fn let_time_pass(host: &Host, ms: u64) {
    let job = host.run("fan", fan_only(json!([{"do": "sleep", "ms": ms}]))).await;
    assert_eq!(job["state"], "succeeded");
}

/// Leaves the stage `work` paused, with a job that has a checkpoint. Resumed, it emits its facts.
async fn checkpointed_job(deployment: &Deployment, host: &Host) -> String {
    let steps = json!([log("from the top"), gate(), {"do": "suspend"}, {"do": "facts"}]);
    let id = host.submit("work", work(steps)).await;
    host.logged("from the top").await;
    host.pause("work").await;
    deployment.open_gate("open");
    host.job_when(&id, |job| job["items"][0]["attempts"][0]["outcome"] == "suspended").await;
    id
}
