//! Retrying failed jobs, singly and in bulk.

use futures_util::future::join_all;

use super::*;

const OWNED: &str = "[pipelines.owned]\nstart = \"dump\"\nowner_by = \"/user\"\n";

/// `TWO_STAGES`, with one stage that fails whatever it is given.
fn broken(stage: &str) -> String {
    let fail = "steps = [{ do = \"fail\", message = \"out of paper\" }] }\nmax_attempts = 2\nbackoff = \"1ms\"";
    TWO_STAGES.replace(&format!("name = \"{stage}\" }}"), fail)
}

async fn restart_with(site: &Site, mut host: Host, config: &str) -> Host {
    host.stop().await;
    site.configure(config);
    site.start().await
}

async fn retry_all(host: &Host, query: &str) -> Reply {
    Reply::to(host.request(Method::POST, &format!("/api/v1/jobs/retry?{query}"))).await
}

#[tokio::test]
async fn a_retry_reruns_only_what_failed_with_a_fresh_budget() {
    let site = Site::new(&broken("notify"));
    let host = site.start().await;
    let dump = json!([{"do": "write", "name": "a.txt", "text": "once"}, {"do": "emit"}]);
    let failed = host.run("dump", json!({"steps": {"dump": dump}})).await;
    let id = text(&failed["id"]);

    host.pause("notify").await;
    let rivals = join_all((0..8).map(|_| act(&host, id, "retry"))).await;
    let [won] = &Vec::from_iter(rivals.iter().filter(|reply| reply.status != 409))[..] else {
        panic!("expected one retry to win: {rivals:?}")
    };
    assert_eq!((&won.json["state"], &won.json["finished_at"]), (&json!("queued"), &Value::Null));
    host.resume("notify").await;
    let again = host.ended(id).await;
    assert_eq!(each(&again["items"][1]["attempts"], "attempt"), json!([1, 2, 1, 2]));

    let host = restart_with(&site, host, TWO_STAGES).await;
    assert_eq!(act(&host, id, "retry").await.status, 200);
    let job = host.succeeded(id).await;
    assert_eq!(job["items"][0], failed["items"][0]);
    assert_eq!(each(&job["items"], "id"), each(&failed["items"], "id"));
    assert_eq!(host.download(&job["artifacts"][0]).await, b"once");
    assert_problem(&act(&host, id, "retry").await, 409, "no failed item");
}

#[tokio::test]
async fn a_retry_cancels_the_unsent_notice_of_the_failure() {
    let site = Site::new(&broken("dump"));
    let host = site.start().await;
    host.pause("notify").await;
    let id = host.submit("dump", json!({})).await;
    host.job_when(&id, |job| job["items"][0]["state"] == "failed").await;

    let host = restart_with(&site, host, TWO_STAGES).await;
    assert_eq!(act(&host, &id, "retry").await.status, 200);
    host.resume("notify").await;
    let job = host.succeeded(&id).await;
    assert_eq!(each(&job["items"], "state"), json!(["succeeded", "cancelled", "succeeded"]));
}

#[tokio::test]
async fn a_retry_is_refused_while_another_job_holds_the_unique_value_or_the_files_are_gone() {
    let unique =
        "artifact_ttl = \"1s\"\n[pipelines.unique]\nstart = \"dump\"\nunique_by = \"/user\"\n";
    let site = Site::new(&format!("{unique}{}", broken("notify")));
    let host = site.start().await;
    let dump = json!([{"do": "write", "name": "a.txt", "text": "brief"}, {"do": "emit"}]);
    let bereft = host.run("dump", json!({"steps": {"dump": dump}})).await;
    let failed = host.run("unique", json!({"user": "alice"})).await;
    host.pause("dump").await;
    let holder = host.submit("unique", json!({"user": "alice"})).await;

    let refused = act(&host, text(&failed["id"]), "retry").await;
    assert_problem(&refused, 409, "unique_by");
    assert_eq!(refused.json["job"], holder);
    host.job_when(text(&bereft["id"]), |job| job["artifacts"] == json!([])).await;
    assert_problem(&act(&host, text(&bereft["id"]), "retry").await, 409, "expired");
    let passed_over = json!({"conflict": 1, "artifacts_expired": 1});
    assert_eq!(
        bulk(&host, "retry", json!({})).await,
        json!({"matched": 2, "retried": 0, "passed_over": passed_over})
    );
}

#[tokio::test]
async fn a_bulk_retry_takes_exactly_the_failed_jobs_that_match() {
    let site =
        Site::new(&format!("{OWNED}{}", broken("notify").replace("attempts = 2", "attempts = 1")));
    let host = site.start().await;
    let user = |n| json!({"user": if n < 110 { "alice" } else { "bob" }});
    join_all((0..113).map(|n| host.submit("owned", user(n)))).await;
    host.submit("dump", failing_in("dump")).await;
    until("all to fail", async || host.stats().await["jobs"]["failed"] == 114).await;
    let host = restart_with(&site, host, &format!("{OWNED}{TWO_STAGES}")).await;

    for (query, matched) in [
        ("", 114),
        ("stage=dump", 1),
        ("pipeline=owned", 113),
        ("owner=bob&state=failed", 3),
        ("state=succeeded", 0),
        ("since=9000-01-01T00:00:00Z", 0),
    ] {
        let counts = retry_all(&host, &format!("dry_run=true&{query}")).await.json;
        assert_eq!([&counts["matched"], &counts["retried"]], [matched, 0], "{query}");
    }
    // Each of these mistakes would otherwise retry everything.
    assert_problem(&retry_all(&host, "onwer=bob").await, 400, "onwer");
    assert_problem(&retry_all(&host, "dry_run=yes").await, 400, "dry_run");
    assert_problem(&retry_all(&host, "dry_run").await, 400, "dry_run");
    assert_eq!(retry_all(&host, "owner=").await.json["matched"], 0);
    assert_problem(&host.post("/api/v1/jobs/retry", json!({"dry_run": true})).await, 400, "query");
    assert_eq!(host.stats().await["jobs"]["failed"], 114);

    let counts = bulk(&host, "retry?owner=alice&stage=notify", json!({})).await;
    assert_eq!(counts, json!({"matched": 110, "retried": 110, "passed_over": {}}));
    until("them to succeed", async || host.stats().await["jobs"]["succeeded"] == 110).await;
    assert_eq!(host.stats().await["jobs"]["failed"], 4);
}
