//! `drainline migrate` takes delays, open bursts with their keys, and schedules along.

use super::*;

const CONFIG: &str = r#"
pipelines.other.order_by = "/doc"
schedules.fixed = { pipeline = "fan", cron = "0 0 29 2 *", timezone = "Europe/Berlin" }
"#;

#[tokio::test]
async fn what_waited_for_a_time_on_sqlite_goes_on_on_postgres() {
    let mut fleet = Fleet::of_one(Store::Sqlite, &format!("{DEBOUNCE}{CONFIG}")).await;
    let edit = |name, doc: i32| job(name).of("alice").with("doc", doc).keyed(name);
    fleet.submit(edit("delayed", 1).to("other").delay("5h")).await;
    fleet.submit(edit("first", 1)).await;
    fleet.post_into("first", edit("second", 1).priority("high")).await;
    fleet.submit(edit("head", 2).then(stall())).await;
    fleet.wake("head").await;
    fleet.waits("head", "backoff").await;
    fleet.submit(edit("follower", 2)).await;
    fleet.wake("follower").await;
    let bobs = json!({"pipeline": "fan", "request": {"user": "bob"}, "spread": "1h"});
    fleet.set_schedule("bobs", rarely(bobs)).await;
    let by_hand = answered(fleet.ask(Method::POST, "bobs/run").await, 202)["id"].take();
    let by_hand = fleet.host().succeeded(text(&by_hand)).await;
    fleet.switch("fixed", "pause").await;

    let seen = async |fleet: &Fleet| {
        let mut seen = Vec::new();
        for name in ["bobs", "fixed"] {
            seen.push(fleet.schedule(name).await);
        }
        for name in ["delayed", "first", "follower"] {
            let mut job = fleet.job(name).await;
            // Each store has a clock of its own.
            let waiting = &mut job["items"][0]["waiting"];
            if waiting["until"].is_string() {
                waiting["until"] = ((minutes_left(waiting) + 30) / 60).into();
            }
            job["items"][0]["due_at"].take();
            seen.push(job);
        }
        seen
    };
    let before = seen(&fleet).await;
    fleet.set_schedule("beat", each_second(json!({"pipeline": "fan"}))).await;
    fleet.next_job("beat").await;
    fleet.migrate().await;
    assert_eq!(seen(&fleet).await, before);
    assert_eq!(fleet.host().job(text(&by_hand["id"])).await["schedule"], by_hand["schedule"]);
    let page = fleet.host().get("/api/v1/schedules?owner=bob").await.json;
    assert_eq!(each(&page["schedules"], "name"), json!(["bobs"]));
    fleet.assert_store_is_sound().await;

    fleet.post_into("first", edit("third", 1)).await;
    for name in ["first", "second"] {
        fleet.post_into("first", edit(name, 1)).await;
        assert_eq!(fleet.post(&edit("changed", 1).keyed(name)).await.status, 422);
    }
    fleet.post_into("follower", edit("last", 2)).await;
    fleet.run(edit("passer", 1).to("other")).await;
    fleet.cancel("head").await;
    for name in ["delayed", "first", "follower"] {
        fleet.wake(name).await;
        fleet.succeeded(name).await;
    }
    assert_eq!(fleet.witness.starts(), ["head", "passer", "delayed", "third", "last"]);
    fleet.next_job("beat").await;
    let ticks = fleet.ticks("beat").await;
    assert!(ticks.is_sorted_by(|a, b| *a + SECOND == *b), "{ticks:?}");
    fleet.assert_store_is_sound().await;
}
