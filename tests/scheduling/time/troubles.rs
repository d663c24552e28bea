//! Ticks on hosts that are unhealthy, or find a schedule damaged.

use super::*;
use crate::support::deployment::Deployment;

on_both_stores!(
    an_unhealthy_host_makes_none_until_it_is_well,
    a_damaged_schedule_says_so_and_holds_up_no_other,
);

async fn an_unhealthy_host_makes_none_until_it_is_well(store: Store) {
    let mut fleet = Fleet::of_one(store, "").await;
    fleet.reload("min_free_space = \"1000PiB\"").await;
    fleet.host().logged("less than min_free_space").await;
    let first = time(&fleet.set_schedule("beat", each_second(json!({}))).await["upcoming"][0]);
    sleep_until(first + SECOND).await;
    assert_eq!(fleet.ticks("beat").await, []);
    fleet.reload("").await;
    assert!(tick_of(&fleet.made_after("beat", first - SECOND * 60).await) <= first);
}

async fn a_damaged_schedule_says_so_and_holds_up_no_other(store: Store) {
    let deployment = Deployment::new(store, ONE_STAGE);
    let host = deployment.start().await;
    let put = async |name: &str| {
        let request = host.request(Method::PUT, &format!("/api/v1/schedules/{name}"));
        answered(Reply::to(request.json(&each_second(json!({})))).await, 200)
    };
    let newest = async |name: &str| {
        host.get(&format!("/api/v1/schedules/{name}")).await.json["recent"][0].clone()
    };
    for name in ["settings", "request", "sound"] {
        put(name).await;
    }
    for (name, id) in [("settings", "schedule/settings"), ("request", "template/%/request")] {
        let damage = format!(
            "UPDATE cards SET body = '{{' WHERE id LIKE '{id}' AND body NOT LIKE '%unreadable%'"
        );
        // A tick that is under way may write the card whole again.
        let reason = eventually("the damage to show", async || {
            deployment.execute(&damage);
            Some(newest(name).await["reason"].take()).filter(|reason| !reason.is_null())
        });
        assert_contains(reason.await, &format!("its stored {name}"));
        put(name).await;
    }
    let mended = Timestamp::now();
    for name in ["settings", "request", "sound"] {
        until("a job", async || {
            let tick = newest(name).await;
            tick["outcome"] == "submitted" && time(&tick["tick"]) > mended
        })
        .await;
    }
}
