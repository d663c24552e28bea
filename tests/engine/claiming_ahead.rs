//! After many quick calls a host may claim more items than it has slots, and none of that shows.

use jiff::{SignedDuration, Timestamp};

use super::*;

on_both_stores!(
    concurrency_still_bounds_the_calls,
    no_call_starts_after_a_pause_is_answered,
    a_stop_leaves_nothing_claimed_and_costs_nothing,
    a_slow_call_among_quick_ones_shows_as_running,
);

const SLOTS: usize = 2;
/// More quick calls than a host needs to see before it claims ahead.
const WARM_UP: usize = 150;

/// Queues each request's items in `work`, in order, and then lets the stage run.
async fn start_with<const N: usize>(
    store: Store,
    requests: [Value; N],
) -> (Deployment, Host, [String; N]) {
    let config = format!("shutdown.mode = \"save\"\n{}concurrency = {SLOTS}", fan_config());
    let deployment = Deployment::new(store, &config);
    let (host, mut ids) = (deployment.start().await, Vec::new());
    host.pause("work").await;
    for request in requests {
        ids.push(host.submit("fan", request).await);
        until("its hand-over", async || host.stage("fan").await["succeeded"] == ids.len()).await;
    }
    host.resume("work").await;
    (deployment, host, ids.try_into().unwrap())
}

fn quick(count: usize) -> Value {
    fan_out(count, json!([]))
}

/// One of the counts in the stats of `work`.
async fn count(host: &Host, field: &str) -> usize {
    host.stage("work").await[field].as_u64().unwrap() as usize
}

/// Waits for a count of successes, and checks `running` on the way.
async fn until_succeeded(host: &Host, least: usize) {
    until("calls to succeed", async || {
        let stage = host.stage("work").await;
        assert!(stage["running"].as_u64().unwrap() <= SLOTS as u64, "{stage}");
        stage["succeeded"].as_u64().unwrap() >= least as u64
    })
    .await;
}

async fn concurrency_still_bounds_the_calls(store: Store) {
    let slow = fan_out(30, json!([log("call began"), gate(), log("call ended")]));
    let (deployment, host, [_, slow]) = start_with(store, [quick(WARM_UP), slow]).await;
    until_succeeded(&host, WARM_UP).await;
    host.logged_times("call began", SLOTS).await;
    until("both to show", async || count(&host, "running").await == SLOTS).await;
    let_time_pass(&host, 300).await;
    assert_eq!([count(&host, "running").await, count(&host, "queued").await], [SLOTS, 30 - SLOTS]);
    let states = each(&host.job(&slow).await["items"], "state");
    assert_eq!(list(&states).iter().filter(|state| *state == "running").count(), SLOTS);

    deployment.open_gate("open");
    until_succeeded(&host, WARM_UP + 30).await;
    host.logged_times("call ended", 30).await;
    let mut at_once = 0;
    for event in host.events("call ").iter().filter(|event| event["job"] == slow) {
        at_once = if event["message"] == "call began" { at_once + 1 } else { at_once - 1 };
        assert!(at_once <= SLOTS);
    }
    assert_eq!((at_once, host.events("call began").len()), (0, 30));
}

async fn no_call_starts_after_a_pause_is_answered(store: Store) {
    const ITEMS: usize = 6 * WARM_UP;
    // `started_at` is in whole milliseconds, and on a clock of the host's own.
    const ROUNDING: SignedDuration = SignedDuration::from_millis(2);
    let (_deployment, host, [id]) = start_with(store, [quick(ITEMS)]).await;
    let (mut pauses, mut done) = (Vec::new(), 0);
    for _ in 0..2 {
        until_succeeded(&host, ITEMS.min(done + WARM_UP)).await;
        host.pause("work").await;
        let answered = Timestamp::now();
        let_time_pass(&host, 300).await;
        until("the last calls", async || count(&host, "running").await == 0).await;
        done = count(&host, "succeeded").await;
        assert!(done < ITEMS || !pauses.is_empty(), "all had run before the first pause");
        pauses.push(answered + ROUNDING..Timestamp::now() - ROUNDING);
        host.resume("work").await;
    }

    until_succeeded(&host, ITEMS).await;
    for item in &list(&host.succeeded(&id).await["items"])[1..] {
        assert_eq!(each(&item["attempts"], "outcome"), json!(["succeeded"]));
        let started = text(&item["attempts"][0]["started_at"]).parse().unwrap();
        assert!(!pauses.iter().any(|pause| pause.contains(&started)), "{started} in {pauses:?}");
    }
}

async fn a_stop_leaves_nothing_claimed_and_costs_nothing(store: Store) {
    const ITEMS: usize = 6 * WARM_UP;
    let request = fan_out(ITEMS, json!([log("was called")]));
    let (deployment, mut first, [id]) = start_with(store, [request]).await;
    until_succeeded(&first, WARM_UP).await;
    first.stop().await;
    assert!(deployment.number("SELECT count(*) FROM queue") > 0, "all had run before the stop");
    assert_eq!(deployment.number("SELECT count(host) FROM queue"), 0);

    let mut second = deployment.start().await;
    until_succeeded(&second, ITEMS).await;
    for item in list(&second.succeeded(&id).await["items"]) {
        assert_eq!(wear(item), [1, 0, 0], "{item:#}");
    }
    second.stop().await;
    assert_eq!(first.events("was called").len() + second.events("was called").len(), ITEMS);
}

async fn a_slow_call_among_quick_ones_shows_as_running(store: Store) {
    let requests = [quick(WARM_UP), fan_out(1, json!([gate()])), quick(WARM_UP)];
    let (deployment, host, [_, slow, _]) = start_with(store, requests).await;
    until_succeeded(&host, 2 * WARM_UP).await;
    until("it to show", async || host.job(&slow).await["items"][1]["state"] == "running").await;
    assert_eq!([count(&host, "running").await, count(&host, "queued").await], [1, 0]);
    let running = host.get("/api/v1/jobs?state=running").await;
    assert_eq!(each(&running.json["jobs"], "id"), json!([slow]));

    deployment.open_gate("open");
    assert_eq!(wear(&host.succeeded(&slow).await["items"][1]), [1, 0, 0]);
}
