//! A row that cannot be read fails its own item and nothing else.

use super::*;
use crate::api::act;

on_both_stores!(a_bad_history_fails_its_item_alone, a_bad_checkpoint_fails_its_item_alone);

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
