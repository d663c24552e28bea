//! A row that cannot be read fails its own item and nothing else.

use super::*;
use crate::api::act;

on_both_stores!(
    a_bad_history_fails_its_item_alone,
    a_bad_checkpoint_fails_its_item_alone,
    a_bad_request_or_count_stops_nothing
);

async fn assert_shown(host: &Host, id: &str, state: &str) {
    assert_eq!(host.job(id).await["state"], state);
    let page = host.get(&format!("/api/v1/jobs?state={state}")).await;
    assert_eq!(page.status, 200, "{}", page.text());
    assert!(list(&page.json["jobs"]).iter().any(|job| job["id"] == id), "{}", page.text());
}

/// The stage `work` is paused, and holds the damaged job.
async fn assert_fails_alone(host: &Host, damaged: &str) {
    let others = [host.submit("work", json!({})).await, host.submit("work", json!({})).await];
    assert_shown(host, damaged, "queued").await;

    host.resume("work").await;
    until("the others", async || host.stats().await["jobs"]["succeeded"] == 2).await;
    for id in &others {
        assert_eq!(wear(&host.job(id).await["items"][0]), [1, 0, 0]);
    }
    assert_contains(text(&host.ended(damaged).await["items"][0]["error"]), "unreadable");
    assert_shown(host, damaged, "failed").await;
    assert_eq!(host.get("/readyz").await.status, 200);

    let retried = act(host, damaged, "retry").await;
    assert_eq!(retried.status, 200, "{}", retried.text());
    host.succeeded(damaged).await;
}

async fn a_bad_history_fails_its_item_alone(store: Store) {
    let deployment = Deployment::new(store, ONE_STAGE);
    let host = deployment.start().await;
    host.pause("work").await;
    let id = host.submit("work", json!({})).await;
    let row = deployment.rows_of(&id);
    deployment.execute(&format!("UPDATE queue SET history = 'not JSON' WHERE {row}"));
    assert_fails_alone(&host, &id).await;
}

async fn a_bad_checkpoint_fails_its_item_alone(store: Store) {
    let deployment = Deployment::new(store, ONE_STAGE);
    let host = deployment.start().await;
    let id = checkpointed_job(&deployment, &host).await;
    deployment.execute(deployment.either(
        "UPDATE checkpoints SET info = 'not JSON'",
        "UPDATE queue SET checkpoint_info = 'not JSON'",
    ));
    assert_fails_alone(&host, &id).await;
}

async fn a_bad_request_or_count_stops_nothing(store: Store) {
    let deployment = Deployment::new(store, ONE_STAGE);
    let host = deployment.start().await;
    host.pause("work").await;
    let id = host.submit("work", json!({})).await;
    deployment.execute("UPDATE queue SET crashes = -1, run = -1");
    deployment.execute(deployment.either(
        "UPDATE queue SET input = CAST(x'ff' AS TEXT)",
        "UPDATE jobs SET request = 'not JSON'",
    ));
    assert_shown(&host, &id, "queued").await;
    assert_eq!(host.job(&id).await["request"], Value::Null);
    host.resume("work").await;
    assert_eq!(host.run("work", json!({})).await["state"], "succeeded");
    host.job_when(&id, |job| job["items"][0]["attempts"][0].is_object()).await;
    assert_eq!(host.get("/readyz").await.status, 200);
}

#[tokio::test]
async fn a_job_that_postgres_cannot_decode_fails_no_other_write_and_no_list() {
    let deployment = Deployment::new(Store::Postgres, ONE_STAGE);
    let host = deployment.start().await;
    let id = host.submit("work", work(json!([log("at the gate"), gate()]))).await;
    host.logged("at the gate").await;
    deployment.execute("UPDATE jobs SET state = 'x'");
    deployment.open_gate("open");
    host.logged("cannot store an item's result").await;
    assert_eq!(host.run("work", json!({})).await["state"], "succeeded");
    assert_eq!(list(&host.get("/api/v1/jobs").await.json["jobs"]).len(), 1);
    assert_eq!(host.logged("not listed").await["job"], id);
    assert!(host.events("cannot claim").is_empty());

    deployment.execute("UPDATE jobs SET state = 'queued' WHERE state = 'x'");
    assert_eq!(wear(&host.succeeded(&id).await["items"][0]), [1, 0, 0]);
}
