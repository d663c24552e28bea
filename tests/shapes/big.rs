//! Jobs that are too large for one commit.

use reqwest::Method;

use super::rig::*;

const CONFIG: &str = r#"
[pipelines]
big = { start = "fan", max_items = 100_000, on_end = "end" }
crowd = { start = "crowd", max_items = 100_000 }
small.start = "end"

[stages.fan]
next = [
    { stage = "own", when = { "/is" = ["direct"] } },
    { stage = "doze", when = { "/is" = ["sleepy"] } },
    { stage = "flaky", when = { "/is" = ["flaky"] } },
    { stage = "part", otherwise = true },
]
[stages.own]
join = "fan"
[stages.doze]
wait = { timeout = "2h" }
[stages.flaky]
next = ["own"]
[stages.part]
next = ["all"]
[stages.crowd]
next = ["approval"]
[stages.approval]
wait = { for = ["yes"] }
next = ["all"]
[stages.all]
join = true
[stages.end]
"#;

const ITEMS: u64 = 30_000;
/// Just enough to take steps.
const CROWD: u64 = 10_050;
const RAN: &str = "what must not run has started";
/// A trigger refuses the step that reaches this item, so each kill lands with the work half done.
const HALFWAY: u64 = ITEMS / 2;

on_both_stores!(
    a_big_job_is_made_cancelled_and_deleted_through_kills,
    a_signal_and_a_join_reach_every_item_of_a_big_job,
    a_big_job_is_woken_retried_and_deleted_unfinished,
);

async fn patiently(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    within(PATIENCE * 4, what, async || holds().await.then_some(())).await;
}

/// Waits for a condition, and runs small jobs all the while and once more after.
async fn serve_until(rig: &Rig, what: &str, mut holds: impl AsyncFnMut() -> bool) {
    patiently(what, async || {
        let is_over = holds().await;
        assert_eq!(rig.run("small", json!({})).await["state"], "succeeded");
        is_over
    })
    .await;
}

/// How many parts are unfinished, and how many cancelled.
async fn parts(rig: &Rig, id: &str) -> [u64; 2] {
    let counts = &rig.summary(id).await["item_counts"]["part"];
    let count = |state: &str| counts[state].as_u64().unwrap_or(0);
    // A host that comes to an item before the cancel does holds it for a moment, to cancel it.
    [count("queued") + count("running"), count("cancelled")]
}

/// Sends a request whose answer the kill will prevent.
fn send_in_vain(rig: &Rig, method: Method, path: String) {
    tokio::spawn(rig.request(method, &path).send());
}

async fn kill_and_start_again(rig: &mut Rig) {
    rig.host.kill().await;
    assert!(rig.events(RAN).is_empty());
    rig.assert_sound().await;
    rig.deployment.stop_refusing();
    rig.start_again().await;
}

/// Each goes in steps while other jobs are served, and the next host finishes it unasked. The counts
/// add up throughout, and no item starts once the cancel has begun.
async fn a_big_job_is_made_cancelled_and_deleted_through_kills(store: Store) {
    let mut rig = Rig::start(store, CONFIG).await;
    let key = rig.deployment.either("key", "id");
    let is_halfway = |row: &str| format!("{row}.{key} & 16777215 = {HALFWAY}");
    rig.pause("part").await;

    rig.deployment.refuse("queue", &is_halfway("new"));
    let id = rig.begin("big", json!({"fan": [fan(ITEMS)], "part": [log(RAN)]})).await;
    serve_until(&rig, "some items", async || parts(&rig, &id).await[0] >= HALFWAY / 2).await;
    assert!(parts(&rig, &id).await[0] < HALFWAY);
    kill_and_start_again(&mut rig).await;
    serve_until(&rig, "all the items", async || parts(&rig, &id).await == [ITEMS, 0]).await;
    assert_eq!(rig.stage("part").await["queued"], ITEMS);
    let job = rig.job(&id).await;
    assert_eq!((list(&job["items"]).len(), &job["truncated"]), (10_000, &json!(true)));
    let last = rig.get(&format!("/api/v1/jobs/{id}/items?cursor={ITEMS}")).await.json;
    assert_eq!(each(&last["items"], "input"), json!([{"n": ITEMS - 1}]));

    rig.deployment.refuse("items", &is_halfway("new"));
    send_in_vain(&rig, Method::POST, format!("/api/v1/jobs/{id}/cancel"));
    let cancelled = async |rig: &Rig| {
        let [unfinished, cancelled] = parts(rig, &id).await;
        assert_eq!(unfinished + cancelled, ITEMS);
        cancelled
    };
    serve_until(&rig, "some cancels", async || cancelled(&rig).await >= HALFWAY / 2).await;
    rig.resume("part").await;
    serve_until(&rig, "a chance to run", async || true).await;
    assert!(cancelled(&rig).await < ITEMS);
    kill_and_start_again(&mut rig).await;
    serve_until(&rig, "the cancel", async || rig.summary(&id).await["state"] == "cancelled").await;
    assert_eq!(cancelled(&rig).await, ITEMS);
    let counts = &rig.summary(&id).await["item_counts"];
    assert!(counts["end"]["succeeded"] == 1 && counts["all"].is_null(), "{counts}");

    let rows =
        |rig: &Rig| rig.deployment.number("SELECT count(*) FROM items WHERE stage = 'part'") as u64;
    rig.deployment.refuse_deletes("items", &is_halfway("old"));
    send_in_vain(&rig, Method::DELETE, format!("/api/v1/jobs/{id}"));
    serve_until(&rig, "some rows to go", async || rows(&rig) < ITEMS).await;
    assert!(rows(&rig) > 0);
    kill_and_start_again(&mut rig).await;
    assert_eq!(rig.get(&format!("/api/v1/jobs/{id}")).await.status, 404);
    serve_until(&rig, "all its rows to go", async || rows(&rig) == 0).await;
    assert_eq!(rig.stats().await["jobs"]["cancelled"], 0);
    rig.assert_sound().await;
}

/// One signal ends every wait, and the join's item reads all the arrivals in order.
async fn a_signal_and_a_join_reach_every_item_of_a_big_job(store: Store) {
    let rig = Rig::start(store, CONFIG).await;
    let steps = json!({"crowd": [fan(CROWD)], "all": [{"do": "arrivals", "to": "arrivals"}]});
    let id = rig.begin("crowd", steps).await;
    let last = format!("/api/v1/jobs/{id}/items?cursor={CROWD}");
    let waits = async || rig.get(&last).await.json["items"][0]["waiting"]["reason"] == "signal";
    patiently("the last item to wait", waits).await;
    rig.send(&id, "yes", "").await;
    patiently("the join", async || rig.summary(&id).await["state"] == "succeeded").await;

    let files = rig.get(&format!("/api/v1/jobs/{id}/artifacts")).await.json;
    let lines = String::from_utf8(rig.download(&files["artifacts"][0]).await).unwrap();
    let number =
        |line| serde_json::from_str::<Value>(line).unwrap()["value"]["input"]["n"].as_u64();
    assert!(lines.lines().map(number).eq((0..CROWD).map(Some)), "{lines:.1000}");
    rig.assert_sound().await;
}

/// A wake and a retry find its last items, a join waits for the whole of a hand-over in steps, and a
/// delete of its unfinished items sends no notice.
async fn a_big_job_is_woken_retried_and_deleted_unfinished(store: Store) {
    let rig = Rig::start(store, CONFIG).await;
    rig.pause("part").await;
    let direct = json!({"do": "fan", "count": 3000, "value": {"is": "direct"}});
    let steps = json!({
        "fan": [fan(CROWD), direct, say("flaky"), say("sleepy")],
        "flaky": [rig.failing_once(), say("mended")],
        "own": [{"do": "arrivals", "count_only": true}],
        "end": [log(RAN)],
    });
    let id = rig.begin("big", steps).await;
    let item_when = async |stage: &str, pointer: &str, value: &str| {
        let path = format!("/api/v1/jobs/{id}/items?stage={stage}");
        eventually(&format!("{stage} to be {value}"), async || {
            let item = rig.get(&path).await.json["items"].get(0)?.clone();
            (item.pointer(pointer)? == value).then_some(item)
        })
        .await
    };
    item_when("doze", "/waiting/reason", "delay").await;
    assert_eq!(act(&rig, &id, "wake").await.status, 200);
    item_when("doze", "/state", "succeeded").await;

    item_when("flaky", "/state", "failed").await;
    assert!(rig.summary(&id).await["item_counts"]["own"].is_null());
    assert_eq!(act(&rig, &id, "retry").await.status, 200);
    let join = item_when("own", "/state", "succeeded").await;
    assert_eq!(join["input"], joined(3001, 0));
    assert_eq!(join["emitted"], json!([{"ok": {"count": 3001, "pages": 4, "arrivals": []}}]));

    assert_eq!(delete(&rig, &id).await.status, 204);
    for table in ["jobs", "queue", "items", "marks", "stash"] {
        assert_eq!(rig.deployment.number(&format!("SELECT count(*) FROM {table}")), 0, "{table}");
    }
    assert!(rig.events(RAN).is_empty());
    rig.assert_sound().await;
}
