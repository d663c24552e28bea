//! Joins whose graph changes in mid-job.

use super::rig::*;

/// `side` is the keys of that stage.
fn config(side: &str) -> String {
    format!(
        r#"
        [pipelines]
        site.start = "fan"

        [stages.fan]
        next = ["part", "side"]
        [stages.part]
        next = ["all"]
        [stages.all]
        join = true
        [stages.side]
        {side}
        "#
    )
}

const JOINING: &str = r#"next = ["all"]"#;

on_both_stores!(a_join_follows_the_routes_in_force);

async fn begin(rig: &Rig) -> String {
    let steps = json!({"fan": [fan(1)], "part": [say("part")], "side": [say("side")], "all": [read_arrivals()]});
    let id = rig.begin("site", steps).await;
    rig.counts(&id, "fan", "succeeded", 1).await;
    id
}

/// It waits for an item that a reload has given a way to it, and not for ever for one that has lost
/// its way or its stage. An item whose new route comes too late fails, and says why.
async fn a_join_follows_the_routes_in_force(store: Store) {
    let mut rig = Rig::start(store, &config("")).await;
    rig.pause("side").await;
    let too_late = begin(&rig).await;
    rig.counts(&too_late, "all", "succeeded", 1).await;
    rig.pause("part").await;
    let in_time = begin(&rig).await;
    rig.reload(&config(JOINING)).await;
    rig.resume("part").await;
    assert!(items_in(&rig.counts(&in_time, "part", "succeeded", 1).await, "all").is_empty());
    rig.resume("side").await;
    assert_eq!(arrived(only(&rig.succeeded(&in_time).await, "all"), "is"), json!(["part", "side"]));
    let job = rig.ended(&too_late).await;
    assert_contains(&only(&job, "side")["error"], "the join all has already made its item");
    assert_eq!(arrived(only(&job, "all"), "is"), json!(["part"]));

    rig.pause("side").await;
    rig.pause("part").await;
    let stranded = begin(&rig).await;
    rig.reload(&config("").replace(r#", "side""#, "").replace("[stages.side]", "")).await;
    rig.resume("part").await;
    assert!(items_in(&rig.counts(&stranded, "part", "succeeded", 1).await, "all").is_empty());
    rig.reload(&config("")).await;
    rig.resume("side").await;
    assert_eq!(arrived(only(&rig.succeeded(&stranded).await, "all"), "is"), json!(["part"]));
    rig.assert_sound().await;
}
