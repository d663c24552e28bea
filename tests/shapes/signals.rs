//! What the sender of a signal is told.

use reqwest::Method;

use super::rig::*;

const CONFIG: &str = r#"
[pipelines]
approval.start = "approval"

[stages.approval]
wait = { for = ["yes"] }
next = ["answer"]
[stages.answer]
"#;

const MIB: usize = 1 << 20;
const NO_JOB: &str = "01a2b794-0000-7000-8000-000000000000";

on_both_stores!(a_signal_is_stored_once_or_refused, a_signals_body_has_the_limits_of_a_request);

/// A repeat is a 200 and runs nothing, even after the job's end. Another body, an ended job and a
/// 101st name are a 409, and an unknown job or item a 404.
async fn a_signal_is_stored_once_or_refused(store: Store) {
    let rig = Rig::start(store, CONFIG).await;
    let (id, other) =
        (rig.submit("approval", json!({})).await, rig.submit("approval", json!({})).await);
    let path = format!("{}/api/v1/jobs/{id}/signals/yes", rig.url);
    assert_eq!(Reply::to(rig.client.request(Method::POST, path)).await.status, 401);
    assert_problem(&rig.try_send(NO_JOB, "yes", "").await, 404, NO_JOB);
    for item in ["1", "16777216", "4294967295", "x", &format!("{other}-0")] {
        assert_problem(&rig.try_send(&id, &format!("yes?item={item}"), "").await, 404, item);
    }
    for name in ["-x", "a%20b", "a%2Fb", "%C3%A9", &"n".repeat(101)] {
        assert_problem(&rig.try_send(&id, name, "").await, 400, "a signal's name");
    }

    let first = rig.try_send(&id, "yes", r#"{"a": 1, "b": 2}"#).await;
    assert_eq!(
        (first.status, first.json),
        (202, json!({"job": id, "name": "yes", "repeated": false}))
    );
    let job = rig.succeeded(&id).await;
    let again = rig.try_send(&id, "yes", r#"{"b":2,"a":1}"#).await;
    assert_eq!((again.status, &again.json["repeated"]), (200, &json!(true)));
    assert_problem(&rig.try_send(&id, "yes", r#"{"a": 2}"#).await, 409, "another body");
    assert_problem(&rig.try_send(&id, "no", "").await, 409, "already ended");
    assert_eq!(rig.job(&id).await, job);

    for number in 0..100 {
        rig.send(&other, &format!("{number:_<3}.-{}", "n".repeat(number.min(95))), "").await;
    }
    assert_problem(&rig.try_send(&other, "yes", "").await, 409, "100 other names");
    assert_eq!(rig.try_send(&other, "0__.-", "{}").await.status, 200);
    rig.send(&other, "0__.-?item=0", "1").await;
    rig.waits(&other, "signal", 1).await;
    assert_eq!(delete(&rig, &other).await.status, 204);
    assert_eq!(rig.try_send(&other, "0__.-", "").await.status, 404);
    assert_eq!(rig.deployment.number("SELECT count(*) FROM marks WHERE name LIKE '%0__.-%'"), 0);
}

/// 1 MiB and 64 levels, and a body at either limit gets through the wait to the next stage.
async fn a_signals_body_has_the_limits_of_a_request(store: Store) {
    let rig = Rig::start(store, CONFIG).await;
    let long = |bytes: usize| format!("\"{}\"", "x".repeat(bytes - 2));
    let deep = |levels: usize| "[".repeat(levels) + &"]".repeat(levels);
    let id = rig.submit("approval", json!({})).await;
    assert_eq!(rig.try_send(&id, "yes", long(MIB + 1)).await.status, 413);
    assert_problem(&rig.try_send(&id, "yes", deep(65)).await, 400, "deeper than 64");
    assert_problem(&rig.try_send(&id, "yes", "{").await, 400, "not valid JSON");
    rig.waits(&id, "signal", 1).await;

    for body in [long(MIB), deep(64), "null".into(), r#""\u0000""#.into()] {
        let id = rig.begin("approval", json!({"answer": []})).await;
        rig.send(&id, "yes", &body).await;
        rig.succeeded(&id).await;
        let page = rig.get(&format!("/api/v1/jobs/{id}/items?stage=answer")).await.json;
        let data = page["items"][0]["input"].get("data").map(Value::to_string);
        assert!(data.as_ref() == Some(&body), "{body:.70} did not arrive");
    }
    rig.assert_sound().await;
}

/// `jobs signal` takes a body, a file and an item, and tells a repeat from a refusal.
#[tokio::test]
async fn the_command_sends_a_signal() {
    let rig = Rig::start(Store::Sqlite, CONFIG).await;
    let id = rig.submit("approval", json!({})).await;
    let signal =
        async |args: &[&str]| rig.command(&[&["jobs", "signal", &id], args].concat()).await;
    assert_contains(signal(&["other"]).await.ok(), &format!("{id} has the signal other"));
    assert_contains(signal(&["other", "{}"]).await.ok(), "already had the signal other");
    signal(&["other", "1"]).await.assert_failed(1, "another body");
    signal(&["a/b"]).await.assert_failed(2, "a signal's name");
    signal(&["yes", "--item", "9"]).await.assert_failed(1, "with an item");

    rig.deployment.site.write("body.json", r#"{"by": "alice"}"#);
    let printed = signal(&["yes", "@body.json", "--item", "0", "--json"]).await.ok();
    let receipt: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(receipt, json!({"job": id, "name": "yes", "repeated": false}));
    assert_eq!(only(&rig.succeeded(&id).await, "answer")["input"]["data"], json!({"by": "alice"}));
}
