//! Stages with `wait`, and plugins that wait with `resume-on`.

use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};

use super::rig::*;

const CONFIG: &str = r#"
[pipelines]
approval.start = "ask"
branches.start = "fan"
nap.start = "nap"
doze.start = "doze"
strict.start = "strict"
lenient.start = "lenient"
own.start = "own"

[stages.fan]
next = ["ask"]
[stages.ask]
next = ["approval"]
[stages.approval]
wait = { for = ["yes", "no"], timeout = "3d" }
next = ["answer"]
[stages.answer]

[stages.nap]
wait = { timeout = "300ms" }
[stages.doze]
wait = { timeout = "2h" }
[stages.strict]
wait = { for = ["yes"], timeout = "100ms" }
on_failure = "answer"
[stages.lenient]
wait = { for = ["yes"], timeout = "500ms", on_timeout = "emit" }
next = ["answer"]
[stages.own]
"#;

on_both_stores!(
    a_wait_takes_its_signal_whenever_that_comes,
    a_signal_for_an_item_reaches_only_its_descendants,
    time_ends_a_sleep_and_a_wait,
    a_signal_that_races_the_timeout_gives_one_event,
    a_plugin_resumes_on_a_signal_or_in_time,
);

fn time(value: &Value) -> Timestamp {
    text(value).parse().unwrap()
}

fn hours_left(item: &Value) -> i64 {
    (time(&item["waiting"]["until"]).duration_since(Timestamp::now()).as_mins() + 30) / 60
}

fn lasted(job: &Value) -> SignedDuration {
    time(&job["finished_at"]).duration_since(time(&job["created_at"]))
}

/// After the wait began, before it, and in the same instant. Of several it takes the earliest, and
/// neither a signal of another name nor a wake ends it.
async fn a_wait_takes_its_signal_whenever_that_comes(store: Store) {
    let rig = Rig::start(store, CONFIG).await;
    let begin = async || rig.begin("approval", json!({"ask": [emit(json!("may I?"))]})).await;
    let assert_took = async |id: &str, name: &str, data: Value| {
        let event = json!({"event": format!("signal.{name}"), "data": data, "input": "may I?"});
        let job = rig.succeeded(id).await;
        assert_eq!(only(&job, "answer")["input"], event);
        assert_eq!(only(&job, "approval")["attempt"], 1);
    };

    let id = begin().await;
    assert_eq!(hours_left(only(&rig.waits(&id, "signal", 1).await, "approval")), 72);
    rig.send(&id, "maybe", "").await;
    assert_eq!(only(&act(&rig, &id, "wake").await.json, "approval")["waiting"]["reason"], "signal");
    assert_contains(rig.command(&["jobs", "show", &id]).await.ok(), "the signal yes or no, until");
    rig.send(&id, "no", json!({"by": "alice"})).await;
    assert_took(&id, "no", json!({"by": "alice"})).await;

    rig.pause("ask").await;
    for [first, second] in [["yes", "no"], ["no", "yes"]] {
        let id = begin().await;
        rig.send(&id, first, "").await;
        rig.send(&id, second, 2).await;
        rig.resume("ask").await;
        assert_took(&id, first, json!({})).await;
        rig.pause("ask").await;
    }
    rig.resume("ask").await;

    let at_once = async |number: u32| {
        let id = begin().await;
        rig.send(&id, "yes", number).await;
        assert_took(&id, "yes", json!(number)).await;
    };
    join_all((0..30).map(at_once)).await;
    rig.assert_sound().await;
}

/// By an item's id or number. A signal for the job then reaches all who still wait.
async fn a_signal_for_an_item_reaches_only_its_descendants(store: Store) {
    let rig = Rig::start(store, CONFIG).await;
    let id = rig.begin("branches", json!({"fan": [fan(4)]})).await;
    let job = rig.waits(&id, "signal", 4).await;
    let third = items_in(&job, "approval").into_iter().find(|it| it["input"]["n"] == 2).unwrap();
    rig.send(&id, "yes?item=1", r#""by its parent""#).await;
    rig.send(&id, &format!("yes?item={}", text(&third["id"])), r#""by itself""#).await;
    rig.counts(&id, "answer", "succeeded", 2).await;
    rig.waits(&id, "signal", 2).await;
    rig.send(&id, "yes", r#""by the job""#).await;

    let job = rig.succeeded(&id).await;
    let mut events = Vec::from_iter(items_in(&job, "answer").into_iter().map(|it| &it["input"]));
    events.sort_by_key(|event| event["input"]["n"].as_u64());
    let expected = json!(["by its parent", "by the job", "by itself", "by the job"]);
    assert_eq!(each(&json!(events), "data"), expected);
}

/// A sleep emits its input, in time or at `jobs wake`. A wait that times out fails or emits, and a
/// retry of one that failed takes a signal that has come since.
async fn time_ends_a_sleep_and_a_wait(store: Store) {
    let rig = Rig::start(store, CONFIG).await;
    let input = json!({"page": 7});
    let job = rig.run("nap", input.clone()).await;
    assert_eq!(job["items"][0]["emitted"], json!([input]));
    assert!(lasted(&job).as_millis() >= 290, "{job:#}");

    let id = rig.submit("doze", input.clone()).await;
    assert_eq!(hours_left(&rig.waits(&id, "delay", 1).await["items"][0]), 2);
    rig.command(&["jobs", "wake", &id]).await.ok();
    assert_eq!(rig.succeeded(&id).await["items"][0]["emitted"], json!([input]));

    let job = rig.run("lenient", input.clone()).await;
    let event = json!({"event": "wait.timeout", "data": {}, "input": input});
    assert_eq!(only(&job, "answer")["input"], event);
    assert!(job["state"] == "succeeded" && lasted(&job).as_millis() >= 490, "{job:#}");

    let id = rig.submit("strict", json!({"steps": {"answer": [gate()]}})).await;
    let job = rig.counts(&id, "answer", "running", 1).await;
    assert_eq!(only(&job, "strict")["error"], "timeout: no signal yes came within 100ms");
    assert_eq!(only(&job, "answer")["input"]["event"], "item.failed");
    rig.send(&id, "yes", "").await;
    assert_eq!(act(&rig, &id, "retry").await.status, 200);
    assert_eq!(only(&rig.succeeded(&id).await, "strict")["emitted"][0]["event"], "signal.yes");
}

/// Never both, and never the signal if it was refused.
async fn a_signal_that_races_the_timeout_gives_one_event(store: Store) {
    let rig = Rig::start(store, CONFIG).await;
    let mut ids = Vec::new();
    for _ in 0..30 {
        ids.push(rig.submit("lenient", json!({})).await);
    }
    // The timeouts now pass through the jobs, and the signals cross them.
    rig.counts(&ids[0], "lenient", "succeeded", 1).await;
    let replies = join_all(ids.iter().map(|id| rig.try_send(id, "yes", ""))).await;
    for (id, reply) in ids.iter().zip(replies) {
        let job = rig.succeeded(id).await;
        let event = &only(&job, "answer")["input"];
        assert_eq!(only(&job, "lenient")["emitted"], json!([event]));
        let outcome = (reply.status, text(&event["event"]));
        assert!(
            matches!(outcome, (202, "signal.yes") | (202 | 409, "wait.timeout")),
            "{outcome:?}"
        );
    }
    rig.assert_sound().await;
}

/// It costs no attempt, and `signal` gives the body, or nothing once the time has run out.
async fn a_plugin_resumes_on_a_signal_or_in_time(store: Store) {
    let rig = Rig::start(store, CONFIG).await;
    let begin = async |names: Value, ms: u64| {
        let read = json!({"do": "signal", "name": "yes"});
        rig.begin(
            "own",
            json!({"own": [read, {"do": "resume_on", "names": names, "ms": ms}, read]}),
        )
        .await
    };
    let id = begin(json!(["no", "yes"]), 5 * 3_600_000).await;
    assert_eq!(hours_left(&rig.waits(&id, "signal", 1).await["items"][0]), 5);
    assert_eq!(rig.stage("own").await["running"], 0);
    rig.send(&id, "yes", "[1]").await;
    let item = &rig.succeeded(&id).await["items"][0];
    assert_eq!(item["emitted"], json!([{}, {"signal": [1]}]));
    assert_eq!(wear(item), [1, 0, 0]);

    let job = rig.succeeded(&begin(json!(["yes"]), 200).await).await;
    assert_eq!(job["items"][0]["emitted"], json!([{}, {}]));
    assert!(lasted(&job).as_millis() >= 190, "{job:#}");

    let job = rig.ended(&begin(json!(["not/a name"]), 200).await).await;
    assert_contains(&job["items"][0]["error"], "a signal's name has");
}
