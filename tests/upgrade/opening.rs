//! Everything in the old data is still there, and still works.

use reqwest::Method;

use super::fixture::assert_holds;
use super::*;
use crate::api::{act, delete};

on_both_stores!(
    the_data_opens_whole,
    keys_and_unique_values_hold,
    pauses_hold,
    a_signed_link_downloads,
    checkpoints_resume_on_the_plugin_that_wrote_them,
    failed_jobs_can_be_retried,
    filters_find_old_jobs,
    every_unfinished_job_ends,
    old_jobs_can_be_deleted,
);

async fn open(store: Store) -> (Fixture, Host) {
    let fixture = Fixture::load(store).await;
    let host = fixture.deployment.start().await;
    host.job_when(fixture.id("killed"), |job| job["state"] == "queued").await;
    (fixture, host)
}

async fn let_all_run(fixture: &Fixture, host: &Host) {
    for gate in ["open", "paused"] {
        fixture.deployment.open_gate(gate);
    }
    for stage in ["dump", "notify", "risky", "work"] {
        host.resume(stage).await;
    }
}

async fn the_data_opens_whole(store: Store) {
    let (fixture, mut host) = open(store).await;
    fixture.assert_jobs_whole(&host).await;
    let (now, then) = (host.stats().await, &fixture.answers["stats"]);
    assert_eq!(now["jobs"], then["jobs"]);
    for field in ["name", "paused", "queued", "running", "succeeded", "failed"] {
        assert_eq!(each(&now["stages"], field), each(&then["stages"], field), "{field}");
    }
    let reports = host.get("/api/v1/shutdowns").await.json;
    assert_eq!(reports["shutdowns"][0]["signal"], "SIGTERM");
    assert_holds(&reports["shutdowns"], &fixture.answers["shutdowns"], "shutdowns");

    host.stop().await;
    fixture.assert_jobs_whole(&fixture.deployment.start().await).await;
    assert_eq!(fixture.schema_version(), 2);
}

async fn keys_and_unique_values_hold(store: Store) {
    let (fixture, host) = open(store).await;
    for (name, job) in fixture.jobs() {
        let path = format!("/api/{}", text(&job["pipeline"]));
        let submit = |request: &Value| {
            Reply::to(
                host.request(Method::POST, &path).header("Idempotency-Key", name).json(request),
            )
        };
        let repeat = submit(&job["request"]).await;
        assert_eq!((repeat.status, &repeat.json["id"]), (200, &job["id"]), "{name}");
        assert_eq!(submit(&json!({"user": "another"})).await.status, 422, "{name}");
    }

    let holder = fixture.job("unique");
    let repeat = host.post("/api/single", holder["request"].clone()).await;
    assert_eq!((repeat.status, &repeat.json["id"]), (200, &holder["id"]));
    let rival = host.post("/api/single", json!({"user": "unique"})).await;
    assert_eq!((rival.status, &rival.json["job"]), (409, &holder["id"]));
    assert_eq!(act(&host, fixture.id("unique"), "cancel").await.status, 200);
    host.submit("single", json!({"user": "unique"})).await;
}

async fn pauses_hold(store: Store) {
    let (fixture, host) = open(store).await;
    let new = host.submit("dump", json!({})).await;
    // Longer than any stage goes without a look at its channel.
    let job = host.run("later", json!({"steps": {"later": [{"do": "sleep", "ms": 1200}]}})).await;
    assert_eq!(job["state"], "succeeded");
    assert_eq!(host.job(&new).await["items"][0]["blocked"], "stage dump is paused");
    fixture.assert_jobs_whole(&host).await;
}

async fn a_signed_link_downloads(store: Store) {
    let (fixture, host) = open(store).await;
    for (name, content) in [("finished", "first,second"), ("halfway", "first,")] {
        let reply = follow(&host, &fixture.job(name)["artifacts"][0]).await;
        assert_eq!((reply.status, reply.text().as_str()), (200, content));
    }
}

async fn checkpoints_resume_on_the_plugin_that_wrote_them(store: Store) {
    let fixture = Fixture::load(store).await;
    fixture.deployment.site.swap_plugin();
    let host = fixture.deployment.start().await;
    let_all_run(&fixture, &host).await;
    let current = host.run("later", json!({})).await["items"][0]["plugin_digest"].take();
    for (name, emitted) in [("checkpointed", json!([1, 2])), ("killed", json!([]))] {
        let job = host.succeeded(fixture.id(name)).await;
        assert_eq!(
            (&job["items"][0]["attempt"], &job["items"][0]["emitted"]),
            (&json!(1), &emitted)
        );
        assert_ne!(job["items"][0]["plugin_digest"], current);
        assert_eq!(follow(&host, &job["artifacts"][0]).await.text(), "first,second");
    }
    assert_eq!(host.events("from the top"), [] as [Value; 0]);
}

/// Asserts that the job's second item got the first one's value and file.
#[track_caller]
fn assert_handed_over(job: &Value) {
    let emitted = &job["items"][1]["emitted"];
    assert_eq!([&emitted[0], &emitted[1]["ok"][0]["content"]], ["handed over", "first,"]);
}

async fn failed_jobs_can_be_retried(store: Store) {
    let (fixture, host) = open(store).await;
    for name in ["failed", "failed_later"] {
        let reply = act(&host, fixture.id(name), "retry").await;
        assert_eq!((reply.status, &reply.json["state"]), (200, &json!("queued")), "{reply:?}");
    }
    assert_eq!(act(&host, fixture.id("cancelled"), "retry").await.status, 409);
    let_all_run(&fixture, &host).await;

    let job = host.succeeded(fixture.id("failed")).await;
    assert_eq!(each(&job["items"][0]["attempts"], "attempt"), json!([1, 2, 1, 2, 3]));
    assert_holds(&job["items"][1], &fixture.job("failed")["items"][1], "its notice");
    let job = host.succeeded(fixture.id("failed_later")).await;
    assert_holds(&job["items"][0], &fixture.job("failed_later")["items"][0], "its first item");
    assert_handed_over(&job);
}

async fn filters_find_old_jobs(store: Store) {
    let (fixture, host) = open(store).await;
    let since = format!("since={}", text(&fixture.job("queued")["created_at"]));
    let in_dump =
        "unique queued retrying checkpointed halfway cancelled failed_later failed finished";
    for (query, names) in [
        ("state=queued", "killed unique queued retrying checkpointed halfway delayed suspect"),
        ("state=running", ""),
        ("state=succeeded", "finished"),
        ("state=failed", "failed_later failed"),
        ("state=cancelled", "cancelled"),
        ("pipeline=single", "unique"),
        ("owner=failed", "failed"),
        ("stage=dump", in_dump),
        ("stage=notify", "halfway failed_later failed finished"),
        ("stage=risky", "suspect"),
        ("stage=notify&state=queued", "halfway"),
        ("stage=notify&state=failed", "failed_later"),
        ("stage=notify&state=succeeded", "finished"),
        ("stage=dump&state=failed", "failed"),
        ("stage=dump&state=cancelled", "cancelled"),
        ("failing=true&state=failed", "failed_later failed"),
        ("failing=true&stage=notify", "failed_later"),
        (&since, "killed unique queued"),
    ] {
        let page = host.get(&format!("/api/v1/jobs?{query}")).await.json;
        let found = each(&each(&page["jobs"], "request"), "user");
        assert_eq!(found, Value::from_iter(names.split_whitespace()), "{query}");
    }
}

async fn every_unfinished_job_ends(store: Store) {
    let (fixture, host) = open(store).await;
    let_all_run(&fixture, &host).await;
    for (name, attempt, items) in [
        ("queued", 1, 2),
        ("unique", 1, 2),
        ("retrying", 2, 1),
        ("checkpointed", 1, 3),
        ("halfway", 1, 2),
        ("killed", 1, 1),
        ("suspect", 1, 1),
    ] {
        let job = host.succeeded(fixture.id(name)).await;
        assert_eq!(job["items"][0]["attempt"], attempt, "{name}");
        assert_eq!(job["items"].as_array().unwrap().len(), items, "{name}");
    }
    assert_handed_over(&host.job(fixture.id("halfway")).await);
    let queued = host.job(fixture.id("queued")).await;
    assert_eq!(queued["items"][1]["emitted"], json!([fixture.job("queued")["request"]]));

    // It has years left to wait.
    let delayed = host.job(fixture.id("delayed")).await;
    assert_eq!(each(&delayed["items"][0]["attempts"], "outcome"), json!(["failed"]));
    assert_eq!(act(&host, fixture.id("delayed"), "cancel").await.status, 200);
    let stats = host.stats().await;
    let jobs = json!({"queued": 0, "running": 0, "succeeded": 8, "failed": 2, "cancelled": 2});
    assert_eq!((&stats["jobs"], each(&stats["stages"], "queued")), (&jobs, json!([0, 0, 0, 0, 0])));
}

async fn old_jobs_can_be_deleted(store: Store) {
    let (fixture, host) = open(store).await;
    for (name, _) in fixture.jobs() {
        assert_eq!(delete(&host, fixture.id(name)).await.status, 204, "{name}");
    }
    let none = json!({"queued": 0, "running": 0, "succeeded": 0, "failed": 0, "cancelled": 0});
    assert_eq!(host.stats().await["jobs"], none);
    until("the files to go", async || files_under(&fixture.deployment.files()).is_empty()).await;
    for table in ["jobs", "items", "artifacts"] {
        assert_eq!(
            fixture.deployment.number(&format!("SELECT count(*) FROM {table}")),
            0,
            "{table}"
        );
    }
}
