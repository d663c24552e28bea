//! Joins and waits through the ordered stop, a kill, `migrate` and `backup`.

use std::time::Duration;

use jiff::Timestamp;

use super::rig::*;

/// A stop that waited for any stage's deadline would take a minute.
const CONFIG: &str = r#"
shutdown = { grace = "10m", mode = "drain" }

[pipelines]
site = { start = "fan", on_end = "end" }

[stages.end]
[stages.fan]
next = ["part"]
[stages.part]
next = [
    { stage = "approval", when = { "/is" = ["risky"] } },
    { stage = "doze", when = { "/is" = ["sleepy"] } },
    { stage = "inner", otherwise = true },
]
[stages.approval]
wait = { for = ["yes"] }
next = ["inner"]
[stages.doze]
wait = { timeout = "2h" }
next = ["inner"]
[stages.inner]
join = "part"
next = ["all"]
[stages.all]
join = true
"#;

on_both_stores!(joins_and_waits_delay_no_stop_and_outlast_it);

/// With a script for each of two parts.
async fn begin(rig: &Rig, parts: [Value; 2]) -> String {
    let scripts = json!({"0": parts[0], "1": parts[1]});
    let steps = json!({
        "fan": [{"do": "fan", "count": 2, "scripts": scripts}],
        "inner": [read_arrivals()],
        "all": [read_arrivals()],
    });
    rig.begin("site", steps).await
}

/// A job in mid-join, in both scopes, with a signal stored, a wait and a sleep.
struct Halfway {
    id: String,
    counts: Value,
}

impl Halfway {
    async fn reach(rig: &Rig) -> Self {
        let first = json!([write("first"), say("risky"), say("sleepy"), say("plain")]);
        let id = begin(rig, [first, json!([write("second"), say("quick")])]).await;
        rig.send(&id, "earlier", "1").await;
        rig.waits(&id, "signal", 1).await;
        rig.waits(&id, "delay", 1).await;
        Self { counts: rig.counts(&id, "inner", "succeeded", 1).await["item_counts"].take(), id }
    }

    async fn finish(&self, rig: &Rig) {
        let id = &self.id;
        rig.assert_sound().await;
        rig.waits(id, "signal", 1).await;
        assert_eq!(rig.waits(id, "delay", 1).await["item_counts"], self.counts);
        assert_eq!(rig.try_send(id, "earlier", "1").await.status, 200);
        act(rig, id, "wake").await;
        rig.counts(id, "doze", "succeeded", 1).await;
        rig.send(id, "yes", "2").await;

        let job = rig.succeeded(id).await;
        let inner = arrived(only(&job, "all"), "ok");
        let [first, second] = [0, 1].map(|part| &inner[part]["arrivals"]);
        let approved = json!({"event": "signal.yes", "data": 2, "input": {"n": 0, "is": "risky"}});
        let values = json!([approved, {"n": 0, "is": "sleepy"}, {"n": 0, "is": "plain"}]);
        assert_eq!(each(first, "value"), values);
        assert_eq!(each(first, "contents"), json!([[], [], ["first"]]));
        assert_eq!(each(second, "contents"), json!([["second"]]));
        assert_eq!(only(&job, "end")["input"]["data"]["state"], "succeeded");
        assert!(list(&job["items"]).iter().all(|item| wear(item) == [1, 0, 0]), "{job:#}");
    }
}

/// The job is as it was after a stop and after a kill, and then ends as it would have.
async fn joins_and_waits_delay_no_stop_and_outlast_it(store: Store) {
    let mut rig = Rig::start(store, CONFIG).await;
    let job = Halfway::reach(&rig).await;
    let took = rig.host.stop().await;
    assert!(took < Duration::from_secs(30), "{took:?}");
    rig.start_again().await;
    rig.host.kill().await;
    rig.start_again().await;
    job.finish(&rig).await;
}

/// Items that end during the stop complete both joins, and the job's `on_end` runs too, though no
/// route leads to it. A join that still waits for a signal is left.
#[tokio::test]
async fn a_drain_finishes_the_joins_that_can_finish() {
    let mut rig = Rig::start(Store::Sqlite, CONFIG).await;
    let stuck = Halfway::reach(&rig).await;
    let id = begin(&rig, [json!([gate(), say("first")]), json!([gate(), say("second")])]).await;
    rig.counts(&id, "part", "running", 2).await;
    rig.signal(Signal::TERM);
    rig.logged("api stopped").await;
    rig.open_gate("open");
    let exit = rig.host.exit().await;
    assert!(exit.code == Some(0) && exit.took < Duration::from_secs(30), "{exit:?}");
    let stopped = each(&json!(rig.events("stage stopped")), "stage");
    assert_eq!(list(&stopped)[4..], ["inner", "all", "end"]);

    let exited_at = Timestamp::now();
    rig.start_again().await;
    let job = rig.succeeded(&id).await;
    assert!(text(&job["finished_at"]).parse::<Timestamp>().unwrap() <= exited_at, "{job:#}");
    assert_eq!(only(&job, "all")["input"], joined(2, 0));
    assert_eq!(only(&job, "end")["state"], "succeeded");
    stuck.finish(&rig).await;
}

/// Scopes, arrivals with their files, signals and waiters are all copied, by either command.
#[tokio::test]
async fn a_job_in_mid_join_and_mid_wait_is_backed_up_and_migrated() {
    let mut rig = Rig::start(Store::Sqlite, CONFIG).await;
    let job = Halfway::reach(&rig).await;
    let site = &rig.deployment.site;
    site.run(&["backup", "all.zip"]).await.ok();
    rig.host.stop().await;
    std::fs::rename(site.path("data"), site.path("old")).unwrap();
    site.run(&["restore", "all.zip"]).await.ok();
    rig.migrate().await;
    job.finish(&rig).await;
}

/// They come only after the signal, and wait as they should once the host is back.
#[tokio::test]
async fn a_backlog_that_has_yet_to_begin_its_wait_delays_no_stop() {
    const ITEMS: u64 = 2000;
    let mut rig = Rig::start(Store::Sqlite, CONFIG).await;
    let many = json!({"do": "fan", "count": ITEMS, "value": {"is": "risky"}});
    let id = rig.begin("site", json!({"fan": [fan(1)], "part": [gate(), many]})).await;
    rig.counts(&id, "part", "running", 1).await;
    rig.host.signal(Signal::TERM);
    rig.logged("api stopped").await;
    rig.open_gate("open");
    assert_eq!(rig.host.exit().await.code, Some(0));

    rig.start_again().await;
    let stop = rig.get("/api/v1/shutdowns").await.json["shutdowns"][0].take();
    let stage = list(&stop["stages"]).iter().find(|it| it["name"] == "approval").unwrap();
    assert!(stage["saved"].as_u64().unwrap() < ITEMS / 2, "{stage}");
    rig.waits(&id, "signal", ITEMS as usize).await;
}
