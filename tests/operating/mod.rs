//! What an operator asks and does in an incident, through the API and the command line.

mod alerts;
mod bulk;
mod commands;
mod history;
mod searching;

use crate::api::{assert_problem, bulk};
use crate::support::deployment::{Deployment, Store, on_both_stores};
use crate::support::*;

/// A failed attempt is not tried again within a test.
const CONFIG: &str = r#"
shutdown.mode = "save"
lease = "2s"
pipelines.dump = { start = "dump", owner_by = "/user" }
pipelines.once = { start = "dump", owner_by = "/user", unique_by = "/user" }
stages.notify = { plugin = "scripted", config.name = "notify", backoff = "30m" }
[stages.dump]
plugin = "scripted"
config.name = "dump"
next = ["notify"]
on_failure = "notify"
"#;

fn fails(message: &str, permanent: bool) -> Value {
    json!([{"do": "fail", "message": message, "permanent": permanent}])
}

fn export(user: &str, dump: Value, notify: Value) -> Value {
    json!({"user": user, "steps": {"dump": dump, "notify": notify}})
}

fn emits() -> Value {
    json!([{"do": "emit", "value": {}}])
}

/// Submits it, and waits until nothing more will come of it by itself.
async fn settle(host: &Host, pipeline: &str, request: Value) -> String {
    let id = host.submit(pipeline, request).await;
    let is_idle = |item: &Value| {
        item["waiting"]["until"].is_string()
            || !matches!(text(&item["state"]), "queued" | "running")
    };
    host.job_when(&id, |job| list(&job["items"]).iter().all(is_idle)).await;
    id
}

async fn read(host: &Host, route: &str) -> Value {
    let reply = host.get(&format!("/api/v1/{route}")).await;
    assert_eq!(reply.status, 200, "{route}: {}", reply.text());
    reply.json
}

async fn found(host: &Host, query: &str) -> Value {
    each(&read(host, &format!("jobs?view=summary&{query}")).await["jobs"], "id")
}

async fn submit_many(host: &Host, count: usize, job: Value) {
    let reply = host.post("/api/dump/bulk", json!({"jobs": vec![job; count]})).await;
    assert!(reply.status < 300, "{}", reply.text());
}
