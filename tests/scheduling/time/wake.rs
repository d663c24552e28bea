//! Waking one job, and all that match.

use super::*;

on_both_stores!(
    it_ends_a_wait_for_a_time_and_no_other,
    in_bulk_it_keeps_to_its_filters,
    in_bulk_it_keeps_a_line_in_order
);

async fn it_ends_a_wait_for_a_time_and_no_other(store: Store) {
    let config = "stages.other.limits = [\"api\"]\nlimits.api.rate = \"1/1h\"";
    let fleet = Fleet::start(store, config).await;
    let fail_once = with(stall(), json!({"before_attempt": 2}));
    let suspend = json!({"do": "suspend", "after_ms": HOUR_MS});
    fleet.park(job("delayed").delay("1h"), "delay").await;
    fleet.park(job("failed").then(fail_once), "backoff").await;
    fleet.park(job("suspended").then(suspend.clone()), "delay").await;
    fleet.park(job("fanned").then(suspend).times(3), "delay").await;
    let is_asleep = |item: &&Value| item["waiting"]["reason"] == "delay";
    let asleep = |job: &Value| list(&job["items"]).iter().filter(is_asleep).count();
    fleet.host().job_when(&fleet.id("fanned"), |job| asleep(job) == 3).await;

    let run_at = fleet.job("delayed").await["run_at"].take();
    assert_eq!(fleet.wake("delayed").await["run_at"], run_at);
    assert_eq!(wear(&fleet.succeeded("delayed").await), [1, 0, 0]);
    for (name, attempt) in [("failed", 2), ("suspended", 1), ("fanned", 1)] {
        fleet.wake(name).await;
        assert_eq!(wear(&fleet.succeeded(name).await), [attempt, 0, 0], "{name}");
    }
    assert_problem(&act(fleet.host(), &fleet.id("delayed"), "wake").await, 409, "ended");
    assert_eq!(act(fleet.host(), &uuid::Uuid::new_v4().to_string(), "wake").await.status, 404);

    fleet.run(job("spender").to("other")).await;
    fleet.set_owner("bob", json!({"paused": true})).await;
    fleet.submit(job("limit").to("other").delay("1h")).await;
    fleet.submit(job("paused").of("bob").delay("1h")).await;
    fleet.begin(job("running").gated()).await;
    for name in ["limit", "paused", "limit", "running"] {
        fleet.wake(name).await;
    }
    fleet.open_gate("running");
    assert_eq!(outcomes(&fleet.succeeded("running").await), json!(["succeeded"]));
    fleet.waits("limit", "limit").await;
    fleet.waits("paused", "paused").await;
    fleet.set_owner("bob", json!({"paused": false})).await;
    fleet.succeeded("paused").await;
}

async fn in_bulk_it_keeps_to_its_filters(store: Store) {
    // More than the host wakes at a time.
    const CROWD: usize = 120;
    let fleet = Fleet::of_one(store, "").await;
    fleet.run(job("done").of("alice")).await;
    fleet.begin(job("running").of("alice").gated()).await;
    fleet.submit_at_once(vec![job("crowd").of("carol").unheard().delay("1h"); CROWD]).await;
    let jobs = [job("alice").of("alice"), job("bob").of("bob"), job("other").to("other")];
    fleet.submit_in_turn(jobs.map(|job| job.delay("1h"))).await;
    let wake = async |query: &str| {
        fleet.host().post(&format!("/api/v1/jobs/wake?{query}"), json!({})).await
    };
    let counts = |matched: usize, woken: usize, not_waiting: usize, ended: usize| {
        let passed_over = json!({"not_waiting": not_waiting, "ended": ended, "changed": 0});
        json!({"matched": matched, "woken": woken, "passed_over": passed_over})
    };

    for query in ["", "all=false", "dry_run=true"] {
        assert_problem(&wake(query).await, 400, "all=true");
    }
    assert_problem(&wake("all=true&ownr=bob").await, 400, "ownr");
    let in_the_body = fleet.host().post("/api/v1/jobs/wake?all=true", json!({"owner": "bob"}));
    assert_problem(&in_the_body.await, 400, "query");
    for (query, matched) in [
        ("all=true", CROWD + 4),
        ("owner=alice", 2),
        ("owner=", 0),
        ("pipeline=other", 1),
        ("stage=work", CROWD + 3),
        ("state=queued&owner=alice", 1),
        (&format!("since={}", Timestamp::now() - HOUR), CROWD + 4),
        (&format!("since={}", Timestamp::now() + HOUR), 0),
    ] {
        let mut found = answered(wake(&format!("{query}&dry_run=true")).await, 200);
        assert!(found.as_object_mut().unwrap().remove("counted").is_some());
        assert_eq!(found, counts(matched, 0, 0, 0), "{query}");
    }

    assert_eq!(wake("state=succeeded").await.json, counts(1, 0, 0, 1));
    assert_eq!(wake("owner=alice").await.json, counts(2, 1, 1, 0));
    fleet.succeeded("alice").await;
    assert_eq!(wake("stage=other").await.json, counts(1, 1, 0, 0));
    fleet.succeeded("other").await;
    assert_eq!(fleet.witness.starts(), ["done", "running", "alice", "other"]);
    assert_eq!(wake("all=true").await.json, counts(CROWD + 2, CROWD + 1, 1, 0));
    fleet.open_gate("running");
    fleet.all_succeed().await;
}

async fn in_bulk_it_keeps_a_line_in_order(store: Store) {
    let fleet = Fleet::of_one(store, "pipelines.work.order_by = \"/doc\"").await;
    // More than the host wakes at a time.
    let edits = names("edit", 105);
    fleet.submit_in_turn(edits.iter().map(|name| job(name).with("doc", 1).delay("1h"))).await;
    let counts = fleet.host().post("/api/v1/jobs/wake?all=true", json!({})).await.json;
    assert_eq!(counts["woken"], edits.len());
    fleet.all_succeed().await;
    assert_eq!(fleet.witness.starts(), edits);
}
