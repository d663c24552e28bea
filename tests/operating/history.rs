//! The history of calls, and hosts' events.

use super::*;
use crate::support::cluster::Cluster;

on_both_stores!(
    calls_are_counted_through_a_stop_and_no_message_is_kept,
    starts_stops_crashes_reloads_and_swaps_are_told_apart,
    a_week_is_kept_and_read_in_pieces,
);

async fn total(host: &Host, query: &str, pointer: &str) -> u64 {
    let history = read(host, &format!("history?{query}")).await;
    list(&history["points"]).iter().filter_map(|point| point.pointer(pointer)?.as_u64()).sum()
}

async fn calls_are_counted_through_a_stop_and_no_message_is_kept(store: Store) {
    let deployment = Deployment::new(store, CONFIG);
    let mut host = deployment.start().await;
    let recovers = json!([{"do": "fail", "message": "a secret", "before_attempt": 2}]);
    let id = settle(&host, "dump", export("ann", emits(), recovers)).await;
    let spell = &read(&host, "failures").await["spells"][0];
    assert_eq!(
        json!([spell["stage"], spell["is_over"], spell["error"]]),
        json!(["notify", false, "a secret"])
    );
    until("a sample of the backlog", async || total(&host, "stage=notify", "/queued").await > 0)
        .await;
    host.post("/api/v1/jobs/wake?all=true", json!({})).await;
    host.succeeded(&id).await;
    settle(&host, "dump", export("ann", fails("a secret", true), json!([]))).await;

    host.stop().await;
    let host = deployment.start().await;
    for step in ["1m", "10m", "1h"] {
        for (stage, pointer, count) in [
            ("dump", "/calls/succeeded", 1),
            ("dump", "/reasons/permanent", 1),
            ("notify", "/calls/succeeded", 2),
            ("notify", "/calls/failed", 1),
            ("notify", "/reasons/transient", 1),
        ] {
            assert_eq!(
                total(&host, &format!("step={step}&stage={stage}"), pointer).await,
                count,
                "{stage} {pointer}"
            );
        }
    }
    let spells = read(&host, "failures").await["spells"].clone();
    assert_eq!(
        json!([spells[1]["failed_calls"], spells[1]["is_over"], spells[1]["job"]]),
        json!([1, true, id])
    );
    host.post("/api/v1/jobs/delete?all=true", json!({})).await;
    assert_eq!(each(&read(&host, "failures").await["spells"], "error"), json!([null, null]));
    assert_eq!(deployment.number("SELECT count(*) FROM journal WHERE body LIKE '%secret%'"), 0);
}

async fn starts_stops_crashes_reloads_and_swaps_are_told_apart(store: Store) {
    let deployment = Deployment::new(store, CONFIG);
    let mut crashing = deployment.start().await;
    until("its pulse", async || deployment.number("SELECT count(*) FROM journal") > 0).await;
    crashing.kill().await;
    let mut host = deployment.start().await;
    deployment.site.swap_plugin();
    host.logged("loaded a plugin").await;
    host.signal(Signal::HUP);
    host.logged("config reloaded").await;
    host.stop().await;

    let host = deployment.start().await;
    let expected = json!(["start", "stop", "reload", "swap", "start", "crash", "start"]);
    until("all events", async || each(&read(&host, "events").await["events"], "kind") == expected)
        .await;
    let events = &read(&host, "events").await["events"];
    assert_eq!(events[3]["plugin"], "scripted");
    let since = format!("events?since={}", text(&events[1]["at"]));
    assert_eq!(each(&read(&host, &since).await["events"], "kind"), json!(["start", "stop"]));
    let crashed_at = text(&events[5]["at"]).parse::<jiff::Timestamp>().unwrap().as_second();
    assert_contains(
        host.get("/metrics").await.text(),
        &format!("drainline_last_crash_time_seconds {crashed_at}"),
    );
    let stop = &read(&host, "shutdowns").await["shutdowns"][0];
    assert!(
        stop["store_stopped_after_ms"].as_u64() >= stop["stages"][1]["stopped_after_ms"].as_u64()
    );
}

async fn a_week_is_kept_and_read_in_pieces(store: Store) {
    let deployment = Deployment::new(store, CONFIG);
    let mut host = deployment.start().await;
    host.stop().await;
    // Three stages, in each minute of the last six days and of the ninth day back.
    let now = jiff::Timestamp::now().as_millisecond() / 60_000 * 60_000;
    let body = json!({"calls": {"succeeded": 1, "failed": 0, "suspended": 0, "saved": 0, "interrupted": 0},
        "reasons": {}, "waited_ms": 0, "longest_wait_ms": 0, "queued": 0, "oldest_age_ms": 0});
    deployment.execute(&format!(
        "INSERT INTO journal WITH RECURSIVE n (back) AS (SELECT CAST(1 AS bigint) UNION ALL SELECT back + 1 FROM n WHERE back < 9 * 1440)
         SELECT 1, {now} - back * 60000, stage, (SELECT host FROM journal LIMIT 1), '{body}'
         FROM n, (SELECT 'a' AS stage UNION SELECT 'b' UNION SELECT 'c') AS stages WHERE back <= 6 * 1440 OR back > 8 * 1440"
    ));
    let (host, kept) = (deployment.start().await, 3 * 6 * 1440);
    until("the expiry", async || {
        deployment.number("SELECT count(*) FROM journal WHERE series = 1") == kept
    })
    .await;

    let newer = read(&host, "history?since=2000-01-01T00:00:00Z").await;
    let rest = format!("since=2000-01-01T00:00:00Z&before={}", text(&newer["next_before"]));
    assert_eq!(
        list(&newer["points"]).len() as u64 + total(&host, &rest, "/calls/succeeded").await,
        kept as u64
    );
}

#[tokio::test]
async fn hosts_add_up_their_calls_and_know_which_of_them_refuses_jobs() {
    let cluster = Cluster::new();
    let ((first, site), (mut second, _site)) =
        tokio::join!(cluster.host(CONFIG), cluster.host(CONFIG));
    for host in [&first, &second] {
        submit_many(host, 20, json!({"request": export("ann", fails("gone", true), json!([]))}))
            .await;
    }
    until("their ends", async || first.stats().await["jobs"]["failed"] == 40).await;
    until("both hosts' counts", async || total(&second, "stage=dump", "/calls/failed").await == 40)
        .await;
    assert_eq!(each(&read(&second, "failures").await["spells"], "failed_calls"), json!([40]));

    site.configure(&format!("min_free_space = '1000TiB'\n{}{CONFIG}", cluster.settings()));
    let told = async || {
        second.stats().await["alerts"][0]["text"]
            .as_str()
            .is_some_and(|it| it.contains("refuses new jobs"))
    };
    until("the other host's alert", told).await;
    assert_eq!(second.stats().await["alerts"][0]["level"], "problem", "this one still takes jobs");
    second.kill().await;
    until("the crash", async || {
        list(&read(&first, "events").await["events"]).iter().any(|it| it["kind"] == "crash")
    })
    .await;
}

#[tokio::test]
async fn another_host_that_is_stopping_is_only_a_notice() {
    let (cluster, config) = (Cluster::new(), CONFIG.replace("mode = \"save\"", "grace = '10m'"));
    let (leaving, _site) = cluster.host(&config).await;
    let id = leaving.submit("dump", export("ann", json!([{"do": "sleep"}]), json!([]))).await;
    leaving.job_when(&id, |job| job["state"] == "running").await;
    let (staying, _site) = cluster.host(&config).await;
    leaving.signal(Signal::TERM);
    until("the notice", async || {
        each(&staying.stats().await["alerts"], "level") == json!(["notice"])
    })
    .await;
    assert_eq!(leaving.stats().await["alerts"][0]["level"], "refusing");
}
