//! `drainline migrate` takes lines, holds and owners' settings along.

use super::*;

const CONFIG: &str = r#"
pipelines.other.order_by = "/doc"
pipelines.other.max_unfinished_per_owner = 3
stages.work.limits = ["api"]
limits.api = { rate = "1/1h", by = "/site" }
"#;

#[tokio::test]
async fn what_waited_on_sqlite_waits_on_postgres_and_then_runs() {
    let mut fleet = Fleet::of_one(Store::Sqlite, CONFIG).await;
    let call = |name, site| job(name).with("site", site);
    let edit = |name, doc: i32| job(name).to("other").of("alice").with("doc", doc);
    fleet.run(call("spender", "spent")).await;
    fleet.run(call("holder", "held").then(json!({"do": "hold_limits", "ms": 5 * HOUR_MS}))).await;
    fleet.park(edit("head", 1).then(stall()), "backoff").await;
    fleet.set_owner("bob", json!({"weight": 7, "paused": true})).await;
    let jobs = [
        call("spent", "spent"),
        call("held", "held"),
        edit("second", 1).priority("low"),
        edit("third", 1).priority("high"),
        edit("bob", 2).of("bob"),
    ];
    fleet.submit_in_turn(jobs).await;
    let seen = async |fleet: &Fleet| {
        let mut seen = vec![fleet.host().get("/api/v1/owners").await.json];
        for name in ["spent", "held", "second", "third", "bob"] {
            let mut job = fleet.host().job(&fleet.id(name)).await;
            assert!(job["items"][0]["waiting"].is_object(), "{job:#}");
            // Each store has a clock of its own.
            let until = job["items"][0]["waiting"]["until"].take();
            let hours =
                until.is_string().then(|| (minutes_left(&json!({"until": until})) + 30) / 60);
            seen.push(json!([job, hours]));
        }
        seen
    };
    let before = seen(&fleet).await;
    fleet.migrate().await;
    fleet.witness.forget();
    fleet.run(call("fresh", "fresh")).await;
    assert_eq!(seen(&fleet).await, before);
    assert_eq!(fleet.post(&edit("past-the-bound", 3)).await.status, 429);

    fleet.park(edit("fourth", 1).of("carol"), "order").await;
    fleet.cancel("head").await;
    fleet.succeeded("fourth").await;
    fleet.set_owner("bob", json!({"paused": false})).await;
    fleet.succeeded("bob").await;
    assert_eq!(fleet.witness.starts(), ["fresh", "second", "third", "fourth", "bob"]);
    fleet.reload("").await;
    fleet.all_succeed().await;
}
