//! Schedules that come from the config.

use super::*;

on_both_stores!(one_displaces_the_apis_and_stays_paused_until_it_is_removed);

fn beat(version: u32) -> String {
    format!(
        r#"
        [schedules.beat]
        pipeline = "work"
        every = "1s"
        overlap = "allow"
        request = {{ version = {version}, a = {{ env = "HOME" }}, b = {{ file = "absent" }} }}
        "#
    )
}

async fn has_version(fleet: &Fleet, version: u32) {
    until("the schedule", async || {
        fleet.ask(Method::GET, "beat").await.json["request"]["version"] == version
    })
    .await;
}

async fn is_gone(fleet: &Fleet) {
    until("the schedule to go", async || fleet.ask(Method::GET, "beat").await.status == 404).await;
}

async fn one_displaces_the_apis_and_stays_paused_until_it_is_removed(store: Store) {
    let mut fleet = Fleet::start(store, "").await;
    fleet.set_schedule("beat", rarely(json!({"request": {"user": "bob"}, "paused": true}))).await;
    fleet.set_schedule("bystander", rarely(json!({}))).await;
    fleet.reload(&beat(1)).await;
    let request = json!({"version": 1, "a": {"env": "HOME"}, "b": {"file": "absent"}});
    assert_eq!(fleet.next_job("beat").await["request"], request);
    assert_eq!(fleet.schedule("beat").await["source"], "config");
    assert_eq!(fleet.host().get("/api/v1/schedules?owner=bob").await.json["schedules"], json!([]));
    assert_problem(&fleet.put_schedule("beat", &rarely(json!({}))).await, 409, "config");
    assert_problem(&fleet.ask(Method::DELETE, "beat").await, 409, "config");

    fleet.switch("beat", "pause").await;
    let before = fleet.ticks("beat").await;
    fleet.reload(&beat(2)).await;
    has_version(&fleet, 2).await;
    fleet.stop().await;
    fleet.start_again().await;
    assert_eq!(fleet.schedule("beat").await["paused"], true);
    assert_eq!(fleet.ticks("beat").await, before);
    fleet.switch("beat", "resume").await;
    assert_eq!(fleet.next_job("beat").await["request"]["version"], 2);

    fleet.reload("").await;
    is_gone(&fleet).await;
    assert_eq!(fleet.set_schedule("beat", rarely(json!({}))).await["source"], "api");
    fleet.schedule("bystander").await;
    fleet.assert_store_is_sound().await;
}

#[tokio::test]
async fn it_lasts_while_any_host_has_it_and_is_as_the_last_change_left_it() {
    let mut fleet = Fleet::start(Store::Postgres, "").await;
    // The host that is asked is the last, which never has it.
    fleet.reload_one(0, &beat(1)).await;
    assert_eq!(fleet.next_job("beat").await["request"]["version"], 1);
    assert_problem(&fleet.put_schedule("beat", &rarely(json!({}))).await, 409, "config");
    fleet.reload_one(1, &beat(2)).await;
    has_version(&fleet, 2).await;
    assert_eq!(fleet.next_job("beat").await["request"]["version"], 2);
    let metrics = fleet.host().get("/metrics").await.text();
    assert!(!metrics.contains("drainline_ticks_total{"), "{metrics}");

    fleet.reload_one(1, "").await;
    fleet.next_job("beat").await;
    let metrics = fleet.hosts[0].get("/metrics").await.text();
    assert_contains(metrics, "drainline_ticks_total{outcome=\"submitted\"}");
    fleet.hosts[0].stop().await;
    is_gone(&fleet).await;
}
