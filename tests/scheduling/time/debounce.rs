//! `debounce`: what merges, what follows, and that the last submission is seen.

use futures_util::future::join_all;

use super::super::erasure::{erase, erased};
use super::*;

on_both_stores!(
    submissions_merge_and_keep_their_keys_through_a_kill,
    one_follower_waits_for_the_end_of_the_job_however_it_ends,
    order_and_limits_go_by_the_last_body,
    nothing_merges_into_a_job_from_before_an_erasure_or_other_rules,
    a_job_starts_after_a_lull_or_at_max,
    submissions_that_race_the_claim_are_seen,
);

fn edit(name: &str) -> Job {
    job(name).with("doc", 1)
}

/// Bounds on the `due_at` of a job that waits for a time. A read blurs it by as long as it takes.
async fn due_between(fleet: &Fleet, name: &str) -> Option<(Timestamp, Timestamp)> {
    let began = Instant::now();
    let due_at: Timestamp = fleet.item(name).await["due_at"].as_str()?.parse().unwrap();
    let blur = began.elapsed() + ROUNDING * 5;
    Some((due_at - blur, due_at + blur))
}

async fn submissions_merge_and_keep_their_keys_through_a_kill(store: Store) {
    let mut fleet = Fleet::start(store, &format!("max_unfinished_jobs = 3\n{DEBOUNCE}")).await;
    let hers = |name| edit(name).of("alice").keyed(name);
    let waiting = fleet.park(hers("first").priority("low"), "debounce").await;
    assert_eq!((minutes_left(&waiting), &waiting["name"]), (60, &Value::Null));
    assert_eq!(fleet.host().stage("work").await["oldest_age_ms"], Value::Null);
    fleet.submit_in_turn([edit("bob").of("bob"), hers("elsewhere").with("doc", 2)]).await;
    assert_eq!(fleet.post(&edit("one-too-many")).await.status, 429);
    fleet.post_into("first", hers("second").priority("high")).await;
    fleet.kill().await;
    fleet.start_again().await;
    let sent = Timestamp::now();
    fleet.post_into("first", hers("third")).await;
    let merged = Timestamp::now();

    let assert_keys_hold = async || {
        for name in ["first", "second", "third"] {
            fleet.post_into("first", hers(name)).await;
            assert_eq!(fleet.post(&hers("changed").keyed(name)).await.status, 422, "{name}");
        }
        fleet.post_into("first", hers("first")).await;
        let job = fleet.job("first").await;
        assert_eq!(
            [&job["request"], &job["priority"]],
            [&fleet.body(&hers("third")), &json!("high")]
        );
    };
    let_time_pass().await;
    assert_keys_hold().await;
    let (earliest, latest) = due_between(&fleet, "first").await.unwrap();
    assert!(latest >= sent + HOUR, "a merge starts `quiet` again");
    assert!(earliest <= merged + HOUR, "a repeat does not");
    fleet.wake("first").await;
    fleet.succeeded("first").await;
    assert_keys_hold().await;
    assert_eq!(fleet.witness.starts(), ["third"]);

    assert_eq!(delete(fleet.host(), &fleet.id("first")).await.status, 204);
    fleet.submit(hers("anew").keyed("second")).await;
    fleet.post_into("anew", hers("merged").keyed("first")).await;
    fleet.cancel("anew").await;
    fleet.submit(hers("after-the-cancel")).await;

    fleet.reload("").await;
    fleet.run(edit("not-merged").of("bob")).await;
    fleet.waits("bob", "debounce").await;
    fleet.wake("bob").await;
    fleet.succeeded("bob").await;
    assert_eq!(fleet.witness.starts(), ["third", "not-merged", "bob"]);
    fleet.assert_store_is_sound().await;
}

async fn one_follower_waits_for_the_end_of_the_job_however_it_ends(store: Store) {
    let config = "pipelines.work.debounce = { by = \"/doc\", quiet = \"1ms\", max = \"1ms\" }";
    let fleet = Fleet::start(store, config).await;
    for ending in ["succeeds", "fails", "cancelled", "deleted", "backoff"] {
        let edit = |name: &str| job(name).with("doc", ending);
        let head = edit(ending).gated();
        fleet.witness.forget();
        match ending {
            "fails" => fleet.begin(head.then(fail_for_good())).await,
            "backoff" => drop(fleet.park(edit(ending).then(stall()), "backoff").await),
            _ => fleet.begin(head).await,
        }
        fleet.submit(edit("follower")).await;
        for name in names("edit", 4) {
            fleet.post_into("follower", edit(&name)).await;
        }
        fleet.wake("follower").await;
        fleet.run(job("bystander").with("doc", 0)).await;
        assert_eq!(fleet.waits("follower", "debounce").await["name"], fleet.id(ending));

        match ending {
            "cancelled" | "backoff" => fleet.cancel(ending).await,
            "deleted" => assert_eq!(delete(fleet.host(), &fleet.id(ending)).await.status, 204),
            _ => fleet.open_gate(ending),
        }
        fleet.succeeded("follower").await;
        assert_eq!(fleet.witness.starts(), [ending, "bystander", "edit3"]);
    }
    fleet.assert_store_is_sound().await;
}

async fn order_and_limits_go_by_the_last_body(store: Store) {
    let rules = r#"
        pipelines.work.order_by = "/line"
        stages.work.limits = ["api"]
        limits.api = { rate = "1/1h", by = "/site" }
    "#;
    let fleet = Fleet::start(store, &format!("{DEBOUNCE}{rules}")).await;
    let edit = |name: &str, line: &str, site: &str| {
        job(name).with("doc", name).with("line", line).with("site", site)
    };
    fleet.submit(edit("head", "busy", "spent").gated()).await;
    fleet.wake("head").await;
    fleet.witness.began("head").await;

    for (name, first, last) in [
        ("leaves", ("busy", "a"), ("free", "a")),
        ("joins", ("free", "b"), ("busy", "b")),
        ("freed", ("free", "spent"), ("free", "c")),
        ("limited", ("own", "d"), ("own", "spent")),
    ] {
        fleet.submit(edit(name, first.0, first.1)).await;
        fleet.post_into(name, edit(name, last.0, last.1)).await;
        fleet.wake(name).await;
    }
    fleet.succeeded("leaves").await;
    fleet.succeeded("freed").await;
    assert_eq!(fleet.waits("limited", "limit").await["name"], "api");
    assert_eq!(fleet.waits("joins", "order").await["name"], fleet.id("head"));

    // One that is due and stands in a line can still be taken out of it.
    fleet.submit(edit("stood", "busy", "e")).await;
    fleet.wake("stood").await;
    fleet.waits("stood", "order").await;
    fleet.post_into("stood", edit("stood", "free", "e")).await;
    fleet.wake("stood").await;
    fleet.succeeded("stood").await;
    fleet.open_gate("head");
    fleet.succeeded("joins").await;
    assert_eq!(fleet.witness.starts(), ["head", "leaves", "freed", "stood", "joins"]);
    fleet.assert_store_is_sound().await;
}

async fn nothing_merges_into_a_job_from_before_an_erasure_or_other_rules(store: Store) {
    let config = |by: &str, start: &str| {
        format!(
            r#"
            pipelines.edit.start = "{start}"
            pipelines.edit.owner_by = "/user"
            pipelines.edit.debounce = {{ by = "{by}", quiet = "1h", max = "1h" }}
            "#
        )
    };
    let mut fleet = Fleet::of_one(store, &config("/doc", "work")).await;
    let submit = async |fleet: &Fleet, doc: u32, page: u32| {
        let request = json!({"user": "bob", "doc": doc, "page": page});
        (fleet.host().submit("edit", request.clone()).await, request)
    };
    submit(&fleet, 7, 0).await;
    erase(&fleet, "bob").await;
    let after_the_erasure = submit(&fleet, 7, 1).await;
    erased(&fleet, "bob").await;
    fleet.reload(&config("/page", "work")).await;
    let by_page = submit(&fleet, 99, 7).await;
    fleet.reload(&config("/page", "other")).await;
    let elsewhere = submit(&fleet, 100, 7).await;

    fleet.host().post("/api/v1/jobs/wake?all=true", json!({})).await;
    for ((id, request), stage) in
        [(after_the_erasure, "work"), (by_page, "work"), (elsewhere, "other")]
    {
        let item = fleet.host().succeeded(&id).await["items"][0].take();
        assert_eq!([&item["stage"], &item["emitted"][0]], [&json!(stage), &request]);
    }
    fleet.assert_store_is_sound().await;
}

async fn a_job_starts_after_a_lull_or_at_max(store: Store) {
    const QUIET: Duration = Duration::from_secs(1);
    const MAX: Duration = Duration::from_secs(2);
    let config = r#"
        pipelines.work.debounce = { by = "/doc", quiet = "1s", max = "2s" }
        pipelines.other.debounce = { by = "/doc", quiet = "1s", max = "1h" }
    "#;
    let fleet = Fleet::start(store, config).await;
    let first_sent = Instant::now();
    fleet.submit_in_turn([edit("edit0"), edit("lone").to("other")]).await;
    let latest = Timestamp::now() + MAX;

    let (mut earliest, mut last) = (first_sent + QUIET, "edit0".to_owned());
    for number in 1.. {
        let (name, sent) = (format!("edit{number}"), Instant::now());
        assert!(sent < first_sent + PATIENCE, "the submissions keep it from starting");
        let reply = fleet.post(&edit(&name)).await;
        if reply.status == 202 {
            break;
        }
        assert_eq!(answered(reply, 200)["id"], fleet.id("edit0"));
        // On a busy machine there may have been a lull after all.
        if Instant::now() < earliest {
            earliest = (sent + QUIET).min(first_sent + MAX);
        }
        last = name;
        let due = due_between(&fleet, "edit0").await;
        assert!(due.is_none_or(|(soonest, _)| soonest <= latest), "{due:?} is past {latest}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    fleet.succeeded("edit0").await;
    fleet.assert_began_after(&last, earliest);
    fleet.succeeded("lone").await;
    fleet.assert_began_after("lone", first_sent + QUIET);
}

async fn submissions_that_race_the_claim_are_seen(store: Store) {
    const EDITS: usize = 40;
    let config = "pipelines.work.debounce = { by = \"/doc\", quiet = \"2ms\", max = \"10ms\" }";
    let fleet = Fleet::start(store, config).await;
    let write = async |doc: &'static str| {
        // Each job's id, and the last submission that was given it.
        let mut jobs = Vec::<(Value, String)>::new();
        for (number, name) in names(doc, EDITS).into_iter().enumerate() {
            let mut reply = fleet.post(&job(&name).with("doc", doc)).await;
            let id = reply.json["id"].take();
            if reply.status != 202 {
                assert_eq!((reply.status, &id), (200, &jobs.pop().unwrap().0), "{}", reply.text());
            }
            jobs.push((id, name));
            tokio::time::sleep(Duration::from_millis(number as u64 % 8 * 3)).await;
        }
        (doc, Vec::from_iter(jobs.into_iter().map(|(_, name)| name)))
    };
    let written = join_all(["a", "b", "c", "d"].map(write)).await;
    fleet.all_succeed().await;
    for (doc, bodies) in written {
        let mut starts = fleet.witness.starts();
        starts.retain(|name| name.starts_with(doc));
        assert_eq!(starts, bodies);
        assert_eq!(fleet.witness.most_at_once(doc), 1);
    }
    fleet.assert_store_is_sound().await;
}
