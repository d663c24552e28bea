//! Many items in one call.

use std::collections::BTreeSet;

use crate::support::deployment::{Deployment, Store, on_both_stores};
use crate::support::gates::{gate, log};
use crate::support::*;

const MIB: u64 = 1 << 20;

/// A request's `script` is its item's, its `user` the owner, and its `key` that of the limit `api`.
fn config(settings: &str) -> String {
    format!(
        r#"
        [limits.api]
        concurrency = 100
        by = "/key"

        [pipelines.work]
        start = "work"
        owner_by = "/user"

        [stages.work]
        plugin = "scripted"
        concurrency = 1
        max_attempts = 1
        {settings}
        "#
    )
}

/// A request that does `steps`, and then emits what it knows of its batch.
fn doing(steps: &[Value]) -> Value {
    json!({"script": ([steps, &[json!({"do": "batch"})]].concat())})
}

/// The stage finds them all waiting at once.
async fn submit_together(host: &Host, requests: impl IntoIterator<Item = Value>) -> Vec<String> {
    host.pause("work").await;
    let mut ids = Vec::new();
    for request in requests {
        ids.push(host.submit("work", request).await);
    }
    host.resume("work").await;
    ids
}

async fn ended(host: &Host, ids: &[String]) -> Vec<Value> {
    let mut items = Vec::new();
    for id in ids {
        items.push(host.ended(id).await["items"][0].take());
    }
    items
}

async fn run_together(host: &Host, requests: impl IntoIterator<Item = Value>) -> Vec<Value> {
    ended(host, &submit_together(host, requests).await).await
}

/// `count` requests, of which the one at `odd` does `step`.
fn all_but_one(count: usize, odd: usize, step: Value) -> Vec<Value> {
    let mut requests = vec![doing(&[]); count];
    requests[odd] = doing(&[step]);
    requests
}

/// The size of the batch in which it succeeded, at its first attempt.
#[track_caller]
fn size(item: &Value) -> u64 {
    assert_eq!((&item["state"], &item["attempt"]), (&json!("succeeded"), &json!(1)), "{item:#}");
    let seen = item["emitted"].as_array().unwrap().last().unwrap();
    assert_eq!(seen["key"], item["id"]);
    seen["size"].as_u64().unwrap()
}

fn sizes(items: &[Value]) -> Vec<u64> {
    items.iter().map(size).collect()
}

/// It failed once, with this error, and the calls that it shared cost it nothing.
#[track_caller]
fn assert_at_fault(item: &Value, error: &str) {
    assert_eq!((&item["state"], &item["attempt"]), (&json!("failed"), &json!(1)), "{item:#}");
    assert_contains(&item["error"], error);
    assert!(!text(&item["error"]).contains("smaller"), "{item:#}");
}

async fn one_item_fails_and_the_other_99_succeed_in_the_same_call(store: Store) {
    let deployment = Deployment::new(store, &config("batch.size = 100"));
    let host = deployment.start().await;
    let fail = json!({"do": "fail", "message": "out of paper"});
    let mut items = run_together(&host, all_but_one(100, 37, fail)).await;
    assert_at_fault(&items.remove(37), "out of paper");
    assert_eq!(sizes(&items), [100; 99]);
}

async fn one_item_traps_and_the_other_99_succeed_at_no_cost(store: Store) {
    let deployment = Deployment::new(store, &config("batch.size = 100"));
    let host = deployment.start().await;
    let panic = json!({"do": "panic", "message": "out of paper"});
    let mut items = run_together(&host, all_but_one(100, 37, panic)).await;
    let odd = items.remove(37);
    assert_at_fault(&odd, "out of paper");
    assert_contains(&odd["attempts"][0]["error"], "batch of 100 broke");
    assert!(odd["attempts"].as_array().unwrap().len() <= 8, "{odd:#}");
    let largest = sizes(&items).into_iter().max().unwrap();
    assert!((2..=50).contains(&largest), "{largest}");
}

async fn a_timeout_costs_only_the_slow_item(store: Store) {
    let deployment = Deployment::new(store, &config("batch.size = 4\ntimeout = \"2s\""));
    let host = deployment.start().await;
    let mut items = run_together(&host, all_but_one(4, 1, json!({"do": "sleep"}))).await;
    assert_at_fault(&items.remove(1), "timeout");
    assert!(sizes(&items).iter().all(|size| *size <= 2));
}

#[tokio::test]
async fn a_broken_limit_or_a_wrong_count_of_results_costs_only_the_item_at_fault() {
    let site = Site::new(&config("batch.size = 4\nmemory = \"32MiB\""));
    let host = site.start().await;
    for (step, error) in [
        (json!({"do": "allocate", "bytes": 64 * MIB}), "memory limit"),
        (json!({"do": "emit", "bytes": MIB + 1}), "emit limit"),
        (json!({"do": "wrong_length"}), "gave 0 results for a batch of 1"),
        (json!({"do": "wrong_length", "extra": 1}), "gave 2 results for a batch of 1"),
    ] {
        let mut items = run_together(&host, all_but_one(4, 2, step)).await;
        assert_at_fault(&items.remove(2), error);
        assert!(sizes(&items).iter().all(|size| *size <= 2));
    }
}

async fn a_cancel_of_one_job_costs_the_others_nothing(store: Store) {
    let deployment = Deployment::new(store, &config("batch.size = 4"));
    let host = deployment.start().await;
    let mut requests = vec![doing(&[]); 4];
    requests[2] = doing(&[log("stuck"), json!({"do": "sleep"})]);
    let ids = submit_together(&host, requests).await;
    assert_eq!(host.logged("stuck").await["job"], ids[2]);
    let cancel = host.post(&format!("/api/v1/jobs/{}/cancel", ids[2]), json!({})).await;
    assert_eq!(cancel.status, 200, "{}", cancel.text());
    let mut items = ended(&host, &ids).await;
    assert_eq!(items.remove(2)["state"], "cancelled");
    assert!(sizes(&items).iter().all(|size| *size <= 2));
}

async fn a_cancelled_item_hands_nothing_over_though_its_batch_goes_on(store: Store) {
    let deployment = Deployment::new(store, &config("batch.size = 2"));
    let host = deployment.start().await;
    let first = doing(&[json!({"do": "write", "name": "a.txt", "text": "words"})]);
    let ids = submit_together(&host, [first, doing(&[log("waiting"), gate()])]).await;
    host.logged("waiting").await;
    host.post(&format!("/api/v1/jobs/{}/cancel", ids[0]), json!({})).await;
    deployment.open_gate("open");
    size(&host.ended(&ids[1]).await["items"][0]);
    let job = host.ended(&ids[0]).await;
    assert_eq!((&job["state"], &job["artifacts"]), (&json!("cancelled"), &json!([])));
}

async fn lingering(host: &Host, id: &str) {
    host.job_when(id, |job| job["items"][0]["waiting"]["reason"] == "batch").await;
}

async fn items_linger_until_the_batch_is_full_or_the_time_is_up(store: Store) {
    let deployment = Deployment::new(store, &config(r#"batch = { size = 3, linger = "1h" }"#));
    let mut host = deployment.start().await;
    let mut ids = Vec::new();
    for _ in 0..2 {
        ids.push(host.submit("work", doing(&[])).await);
        lingering(&host, &ids[ids.len() - 1]).await;
    }
    assert_eq!(host.stage("work").await["running"], 0);
    ids.push(host.submit("work", doing(&[])).await);
    assert_eq!(sizes(&ended(&host, &ids).await), [3; 3]);
    host.stop().await;

    let deployment = Deployment::new(store, &config(r#"batch = { size = 3, linger = "300ms" }"#));
    let host = deployment.start().await;
    let job = host.run("work", doing(&[])).await;
    let time = |at: &Value| text(at).parse::<jiff::Timestamp>().unwrap().as_millisecond();
    assert!(time(&job["finished_at"]) - time(&job["created_at"]) >= 290, "{job:#}");
    assert_eq!(size(&job["items"][0]), 1);
    assert_eq!(job["items"][0]["emitted"][0]["batched"], true);
}

async fn lingering_delays_no_stop(store: Store) {
    let deployment = Deployment::new(store, &config(r#"batch = { size = 3, linger = "1h" }"#));
    let mut host = deployment.start().await;
    let ids = [host.submit("work", doing(&[])).await, host.submit("work", doing(&[])).await];
    lingering(&host, &ids[1]).await;
    host.stop().await;
    let host = deployment.start().await;
    // SQLite's host has drained them, and PostgreSQL's has left them to the others.
    host.submit("work", doing(&[])).await;
    assert_eq!(sizes(&ended(&host, &ids).await), [deployment.either(2, 3); 2]);
}

async fn a_batch_has_one_owner_priority_and_limit_key(store: Store) {
    let deployment = Deployment::new(store, &config("batch.size = 100\nlimits = [\"api\"]"));
    let host = deployment.start().await;
    let kinds =
        [("alice", 1, "normal"), ("bob", 1, "normal"), ("alice", 2, "normal"), ("alice", 1, "low")];
    host.pause("work").await;
    let mut ids = vec![Vec::new(); kinds.len()];
    for (kind, (user, key, priority)) in kinds.iter().enumerate().cycle().take(12) {
        let request = json!({"user": user, "key": key, "script": [{"do": "batch"}]});
        ids[kind].push(host.submit(&format!("work?priority={priority}"), request).await);
    }
    host.resume("work").await;
    for ids in ids {
        let items = ended(&host, &ids).await;
        let own = BTreeSet::from_iter(items.iter().map(|item| text(&item["id"])));
        for item in &items {
            let keys = item["emitted"][0]["keys"].as_array().unwrap();
            assert_eq!(BTreeSet::from_iter(keys.iter().map(text)), own);
        }
    }
}

async fn an_item_with_a_checkpoint_runs_alone(store: Store) {
    let deployment = Deployment::new(store, &config("batch.size = 10"));
    let host = deployment.start().await;
    let suspend = doing(&[json!({"do": "batch"}), json!({"do": "suspend", "after_ms": 3_600_000})]);
    let mut ids = submit_together(&host, vec![suspend; 2]).await;
    for id in &ids {
        host.job_when(id, |job| job["items"][0]["attempts"][0]["outcome"] == "suspended").await;
    }
    host.pause("work").await;
    assert_eq!(host.post("/api/v1/jobs/wake?stage=work", json!({})).await.json["woken"], 2);
    ids.extend(submit_together(&host, vec![doing(&[]); 3]).await);
    let items = ended(&host, &ids).await;
    assert_eq!(sizes(&items), [1, 1, 3, 3, 3]);
    assert_eq!(each(&items[1]["emitted"], "size"), json!([2, 1]));
}

#[tokio::test]
async fn a_plugin_with_no_run_batch_gets_an_item_at_a_time() {
    let config = config("batch = { size = 3, linger = '1h' }").replace("scripted", "notify-log");
    let site = Site::new(&config).with_plugins(&["notify-log"]);
    let host = site.start().await;
    let notices = (0..5).map(|n| json!({"event": format!("number.{n}"), "data": {}}));
    for (n, item) in run_together(&host, notices).await.iter().enumerate() {
        assert_eq!(each(&item["attempts"], "outcome"), json!(["succeeded"]));
        assert_contains(&item["log"], &format!("number.{n}"));
    }
}

#[tokio::test]
async fn files_zips_logs_and_waits_are_each_items_own() {
    let site = Site::new(&config("batch.size = 3"));
    let host = site.start().await;
    let request = |word: &str| {
        doing(&[
            log(word),
            json!({"do": "write", "name": "a.txt", "text": word}),
            json!({"do": "zip", "call": {"add": [["word", {"text": word}]]}}),
            json!({"do": "zip", "call": "finish"}),
        ])
    };
    let waits = doing(&[json!({"do": "resume_on", "names": ["go"]})]);
    let ids = submit_together(&host, [request("one"), waits, request("two")]).await;
    for (id, word) in [(&ids[0], "one"), (&ids[2], "two")] {
        let job = host.succeeded(id).await;
        assert_eq!((size(&job["items"][0]), text(&job["items"][0]["log"]).trim()), (3, word));
        assert_eq!(host.download(&job["artifacts"][0]).await, word.as_bytes());
        let zip = dump::unzip(&host.download(&job["artifacts"][1]).await);
        assert_eq!((zip.len(), &zip["word"].0[..]), (1, word.as_bytes()));
    }
    host.job_when(&ids[1], |job| job["items"][0]["waiting"]["reason"] == "signal").await;
    host.post(&format!("/api/v1/jobs/{}/signals/go", ids[1]), json!({})).await;
    assert_eq!(sizes(&ended(&host, &ids[1..2]).await), [1]);
}

#[tokio::test]
async fn the_host_holds_only_so_much_of_a_batchs_files() {
    let site = Site::new(&config("batch.size = 60"));
    let host = site.start().await;
    let request = doing(&[json!({"do": "write", "name": "big", "bytes": 3 * MIB})]);
    host.run("work", request.clone()).await;
    std::fs::write(format!("/proc/{}/clear_refs", host.pid), "5").unwrap();
    let before = host.peak();
    let ids = submit_together(&host, vec![request; 60]).await;
    assert_eq!(sizes(&ended(&host, &ids).await), [60; 60]);
    assert!(host.peak() - before < 120 * MIB, "it grew by {}", host.peak() - before);
    let expected = Vec::from_iter((0..3 * MIB).map(|offset| (offset % 251) as u8));
    for id in [&ids[0], &ids[59]] {
        assert!(host.download(&host.job(id).await["artifacts"][0]).await == expected);
    }
}

#[tokio::test]
async fn a_batch_that_emits_too_much_runs_in_halves() {
    let site = Site::new(&config("batch.size = 6"));
    let host = site.start().await;
    let request = doing(&[json!({"do": "emit", "bytes": MIB, "times": 11})]);
    let items = run_together(&host, vec![request; 6]).await;
    assert_eq!(sizes(&items), [3; 6]);
    assert_contains(&items[0]["attempts"][0]["error"], "batch limit");
}

#[tokio::test]
async fn a_reused_instance_counts_the_items_of_its_batches() {
    let site = Site::new(&config("batch.size = 3\nitems_per_instance = 8"));
    let host = site.start().await;
    for (served, calls) in [(3, 1), (6, 2), (3, 1)] {
        let items = run_together(&host, vec![doing(&[json!({"do": "recall"})]); 3]).await;
        assert_eq!(sizes(&items), [3; 3]);
        let expected = json!({"remembered": [], "served": served, "calls": calls});
        assert_eq!(items[2]["emitted"][0], expected);
    }
    run_together(&host, all_but_one(3, 0, json!({"do": "fail"}))).await;
    let next = host.run("work", doing(&[json!({"do": "recall"})])).await;
    assert_eq!(next["items"][0]["emitted"][0]["served"], 1);
}

/// Whether they are large by their requests, or by the values that made them.
async fn large_inputs_make_smaller_batches(store: Store) {
    let fan =
        "pipelines.fan.start = 'fan'\nstages.fan = { plugin = 'scripted', next = ['work'] }\n";
    let deployment = Deployment::new(store, &(fan.to_owned() + &config("batch.size = 100")));
    let host = deployment.start().await;
    let padding = "x".repeat(MIB as usize * 9 / 10);
    let large = json!({"script": [{"do": "batch"}], "padding": padding});
    assert_eq!(sizes(&run_together(&host, vec![large; 8]).await), [6, 6, 6, 6, 6, 6, 2, 2]);

    host.pause("work").await;
    let step = json!({"do": "fan", "count": 8, "value": {"padding": padding}, "script": [{"do": "batch"}]});
    let id = host.submit("fan", json!({"script": [step], "key": 1})).await;
    host.job_when(&id, |job| list(&job["items"]).len() == 9).await;
    host.resume("work").await;
    assert_eq!(sizes(&list(&host.ended(&id).await["items"])[1..]), [6, 6, 6, 6, 6, 6, 2, 2]);
}

/// Each would otherwise draw a jitter of its own, and come back nearly alone.
#[tokio::test]
async fn items_that_fail_together_are_due_together() {
    let config = config("batch.size = 20\nbackoff = '1h'").replace("max_attempts = 1", "");
    let site = Site::new(&config);
    let host = site.start().await;
    let mut times = Vec::<jiff::Timestamp>::new();
    for id in submit_together(&host, vec![doing(&[json!({"do": "fail"})]); 20]).await {
        let job = host.job_when(&id, |job| job["items"][0]["due_at"].is_string()).await;
        times.push(text(&job["items"][0]["due_at"]).parse().unwrap());
    }
    times.sort();
    assert!(times[19].duration_since(times[0]).as_secs() < 60, "{times:?}");
}

on_both_stores!(
    large_inputs_make_smaller_batches,
    one_item_fails_and_the_other_99_succeed_in_the_same_call,
    one_item_traps_and_the_other_99_succeed_at_no_cost,
    a_timeout_costs_only_the_slow_item,
    a_cancel_of_one_job_costs_the_others_nothing,
    a_cancelled_item_hands_nothing_over_though_its_batch_goes_on,
    items_linger_until_the_batch_is_full_or_the_time_is_up,
    lingering_delays_no_stop,
    a_batch_has_one_owner_priority_and_limit_key,
    an_item_with_a_checkpoint_runs_alone,
);
