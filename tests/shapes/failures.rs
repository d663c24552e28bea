//! Joins whose items fail, are retried or are cancelled.

use super::rig::*;

const CONFIG: &str = r#"
[pipelines]
site.start = "fan"

[stages.fan]
next = ["part"]
[stages.part]
next = ["all"]
[stages.all]
join = true
"#;

on_both_stores!(
    a_join_that_needs_success_runs_once_the_failure_is_mended,
    a_join_that_bears_failures_never_runs_twice,
);

/// Returns a job whose second part of three has failed, after the others had ended.
async fn fail_last(rig: &Rig, join: Value) -> Value {
    let last = json!([gate_named("{job}"), rig.failing_once(), say("mended")]);
    let steps = json!({"fan": [{"do": "fan", "count": 3, "scripts": {"1": last}}], "all": join});
    let id = rig.begin("site", steps).await;
    rig.counts(&id, "part", "succeeded", 2).await;
    rig.open_gate(&id);
    let job = rig.ended(&id).await;
    assert_eq!(job["state"], "failed");
    job
}

/// The job fails and does not hang. After a retry the mended item's value is in its place.
/// A cancel makes no item either.
async fn a_join_that_needs_success_runs_once_the_failure_is_mended(store: Store) {
    let rig = Rig::start(store, CONFIG).await;
    let job = fail_last(&rig, json!([read_arrivals()])).await;
    assert!(items_in(&job, "all").is_empty());
    assert_eq!(act(&rig, text(&job["id"]), "retry").await.status, 200);
    let job = rig.succeeded(text(&job["id"])).await;
    assert_eq!(only(&job, "all")["input"], joined(3, 0));
    assert_eq!(arrived(only(&job, "all"), "is"), json!([null, "mended", null]));

    let steps = json!({"fan": [{"do": "fan", "count": 2, "scripts": {"1": [gate()]}}]});
    let id = rig.begin("site", steps).await;
    rig.counts(&id, "part", "succeeded", 1).await;
    let job = act(&rig, &id, "cancel").await.json;
    assert_eq!(job["state"], "cancelled");
    assert_eq!(each(&job["items"], "stage"), json!(["fan", "part", "part"]));
    rig.assert_sound().await;
}

/// It is told of the failure. A retry passes over the item that it ran without, and reruns the
/// join's own item if that failed, with the same arrivals.
async fn a_join_that_bears_failures_never_runs_twice(store: Store) {
    let rig = Rig::start(store, &format!("{CONFIG}join_needs = \"ended\"")).await;
    let job = fail_last(&rig, json!([read_arrivals()])).await;
    assert_eq!(only(&job, "all")["input"], joined(2, 1));
    assert_eq!(arrived(only(&job, "all"), "n"), json!([0, 2]));
    assert_problem(&act(&rig, text(&job["id"]), "retry").await, 409, "have run without them");
    assert_eq!(rig.job(text(&job["id"])).await, job);

    let job = fail_last(&rig, json!([rig.failing_once(), read_arrivals()])).await;
    assert_eq!(only(&job, "all")["state"], "failed");
    assert_eq!(act(&rig, text(&job["id"]), "retry").await.status, 200);
    let job = rig.ended(text(&job["id"])).await;
    assert_eq!(
        (&job["state"], &job["item_counts"]["part"]["failed"]),
        (&json!("failed"), &json!(1))
    );
    assert_eq!(arrived(only(&job, "all"), "n"), json!([0, 2]));
    rig.assert_sound().await;
}
