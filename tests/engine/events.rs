//! The event stream sees changes that end no item.

use super::*;
use crate::api::events::Events;

on_both_stores!(a_stream_reports_a_pause_a_claim_and_progress);

async fn a_stream_reports_a_pause_a_claim_and_progress(store: Store) {
    let deployment = Deployment::new(store, &format!("{ONE_STAGE}concurrency = 1"));
    let host = deployment.start().await;
    host.submit("work", work(json!([log("in the way"), gate()]))).await;
    host.logged("in the way").await;
    let progress = |done| json!({"do": "progress", "done": done});
    let steps =
        json!([gate_named("1"), progress(1), gate_named("2"), progress(2), gate_named("end")]);
    let id = host.submit("work", work(steps)).await;
    let mut events = Events::open(&host.url, &id).await;
    events.job_when(|job| job["state"] == "queued").await;

    host.pause("work").await;
    events.job_when(|job| job["items"][0]["blocked"] == "stage work is paused").await;
    host.resume("work").await;
    assert_eq!(
        events.job_when(|job| job["items"][0]["blocked"].is_null()).await["state"],
        "queued"
    );
    deployment.open_gate("open");
    events.job_when(|job| job["state"] == "running").await;
    for done in 1..=2 {
        deployment.open_gate(&done.to_string());
        events.job_when(|job| job["items"][0]["progress"]["done"] == done).await;
    }
    deployment.open_gate("end");
    events.job_when(|job| job["state"] == "succeeded").await;
    assert_eq!(events.next().await, None);
}
