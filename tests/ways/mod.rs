//! The ways in besides a single POST, and what their senders may do and see.

mod bulk;
mod clients;
mod config;
mod hooks;
mod lines;
mod nats;
mod sql;
mod status;
mod tokens;
mod traces;

use crate::api::{act, assert_problem, delete};
use crate::support::deployment::{Deployment, Store, on_both_stores};
use crate::support::*;

/// `ONE_STAGE`, with these keys in its pipeline and these tables before its stage.
fn one_stage(pipeline: &str, tables: &str) -> String {
    ONE_STAGE.replace("start = \"work\"\n", &format!("start = \"work\"\n{pipeline}\n{tables}\n"))
}

/// Oldest first.
async fn jobs(host: &Host, query: &str) -> Vec<Value> {
    let (mut all, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = host.get(&format!("/api/v1/jobs?limit=1000&{query}{cursor}")).await.json;
        all.extend_from_slice(list(&page["jobs"]));
        let Some(next) = page["next_cursor"].as_str() else { break };
        cursor = format!("&cursor={next}");
    }
    all.reverse();
    all
}

/// Waits for so many jobs, and fails if there are more.
async fn exactly(host: &Host, count: usize) -> Vec<Value> {
    let all =
        eventually("the jobs", async || Some(jobs(host, "").await).filter(|it| it.len() >= count))
            .await;
    assert_eq!(all.len(), count);
    all
}

/// One field of each job's request.
fn requested(jobs: &[Value], field: &str) -> Value {
    jobs.iter().map(|job| job["request"][field].clone()).collect()
}

async fn bulk(host: &Host, pipeline: &str, jobs: Value) -> Value {
    let reply = host.post(&format!("/api/{pipeline}/bulk"), json!({ "jobs": jobs })).await;
    assert_eq!(reply.status, 200, "{}", reply.text());
    reply.json["results"].clone()
}

#[track_caller]
fn assert_refused(job: &Value, why: &str) {
    assert_eq!(
        (&job["state"], each(&job["items"], "stage")),
        (&json!("failed"), json!(["(refused)"])),
        "{job}"
    );
    assert_contains(text(&job["items"][0]["error"]), why);
}

async fn assert_sound(site: &Site) {
    site.run(&["check", "--store"]).await.ok();
}
