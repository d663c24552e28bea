//! A pipeline's `on_end`.

use super::rig::*;

const CONFIG: &str = r#"
[pipelines]
site = { start = "fan", on_end = "end" }

[stages.fan]
next = ["part"]
[stages.part]
[stages.end]
"#;

on_both_stores!(one_notice_follows_each_end, a_notice_belongs_to_its_job);

/// The state in each of the job's notices.
fn told(job: &Value) -> Value {
    let state = |item: &Value| {
        let state = &item["input"]["data"]["state"];
        let data = json!({"job": job["id"], "pipeline": "site", "state": state});
        assert_eq!(item["input"], json!({"event": "job.ended", "data": data}));
        state.clone()
    };
    items_in(job, "end").into_iter().map(state).collect()
}

/// Returns once the job's one part is running.
async fn begin_gated(rig: &Rig, end: Value) -> String {
    let id = rig.begin("site", json!({"fan": [fan(1)], "part": [gate()], "end": end})).await;
    rig.counts(&id, "part", "running", 1).await;
    id
}

/// After a success, a failure, a retry and a cancel, and never after a delete.
async fn one_notice_follows_each_end(store: Store) {
    let rig = Rig::start(store, CONFIG).await;
    let deleted = begin_gated(&rig, json!([log("a deleted job's notice")])).await;
    assert_eq!(delete(&rig, &deleted).await.status, 204);

    let job = rig.succeeded(&rig.begin("site", json!({"fan": [fan(3)]})).await).await;
    assert_eq!(told(&job), json!(["succeeded"]));
    assert_eq!(job["items"][4]["stage"], "end");

    let id = rig.begin("site", json!({"fan": [fan(1)], "part": [rig.failing_once()]})).await;
    let job = rig.ended(&id).await;
    assert_eq!((told(&job), &job["state"]), (json!(["failed"]), &json!("failed")));
    assert_eq!(act(&rig, &id, "retry").await.status, 200);
    assert_eq!(told(&rig.succeeded(&id).await), json!(["failed", "succeeded"]));

    let id = begin_gated(&rig, json!([])).await;
    for _ in 0..2 {
        assert_eq!(act(&rig, &id, "cancel").await.status, 200);
    }
    let job = rig.ended(&id).await;
    assert_eq!((told(&job), &job["state"]), (json!(["cancelled"]), &json!("cancelled")));
    assert_eq!(only(&job, "end")["state"], "succeeded");

    assert!(rig.events("a deleted job's notice").is_empty());
    assert_eq!(rig.stage("end").await["queued"], 0);
    rig.assert_sound().await;
}

/// It keeps the job unfinished. Its failure fails a success, is mended with no second notice, and
/// leaves a cancel as it is. A job keeps the `on_end` that it was accepted under.
async fn a_notice_belongs_to_its_job(store: Store) {
    let mut rig = Rig::start(store, CONFIG).await;
    let end = json!([gate_named("end"), rig.failing_once()]);
    let id = rig.begin("site", json!({"fan": [], "end": end})).await;
    assert_eq!(rig.counts(&id, "end", "running", 1).await["state"], "running");
    rig.open_gate("end");
    assert_eq!(rig.ended(&id).await["state"], "failed");
    assert_eq!(act(&rig, &id, "retry").await.status, 200);
    assert_eq!(told(&rig.succeeded(&id).await), json!(["succeeded"]));

    let id = begin_gated(&rig, json!([fail()])).await;
    act(&rig, &id, "cancel").await;
    let job = rig.ended(&id).await;
    assert_eq!([&job["state"], &only(&job, "end")["state"]], ["cancelled", "failed"]);

    let before = begin_gated(&rig, json!([])).await;
    rig.reload(&CONFIG.replace(r#", on_end = "end""#, "")).await;
    let after = begin_gated(&rig, json!([])).await;
    rig.open_gate("open");
    assert_eq!(told(&rig.succeeded(&before).await), json!(["succeeded"]));
    assert_eq!(told(&rig.succeeded(&after).await), json!([]));
}
