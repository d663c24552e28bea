//! A write that the database always refuses takes no other write with it.

use futures_util::future::join_all;

use super::*;

on_both_stores!(
    a_refused_submit_fails_no_other,
    a_refused_result_holds_up_no_other,
    a_stage_that_cannot_claim_says_so_and_stops_nothing_else,
);

fn with_owners(store: Store) -> Deployment {
    let config = ONE_STAGE.replace("start =", "owner_by = \"/user\"\nstart =");
    Deployment::new(store, &format!("{config}concurrency = 32"))
}

async fn a_refused_submit_fails_no_other(store: Store) {
    let deployment = with_owners(store);
    let host = deployment.start().await;
    deployment.refuse("jobs", "new.owner = 'refused'");
    let users = (0..50).map(|n| if n % 10 == 5 { "refused" } else { "welcome" });
    for _ in 0..3 {
        let submit = async |user| (user, host.post("/api/work", json!({"user": user})).await);
        for (user, reply) in join_all(users.clone().map(submit)).await {
            let expected = if user == "welcome" { 202 } else { 503 };
            assert_eq!(reply.status, expected, "{user}: {}", reply.text());
        }
    }
    let all = json!({"queued": 0, "running": 0, "succeeded": 135, "failed": 0, "cancelled": 0});
    until("the accepted jobs", async || host.stats().await["jobs"] == all).await;
}

async fn a_refused_result_holds_up_no_other(store: Store) {
    let deployment = with_owners(store);
    let host = deployment.start().await;
    deployment.refuse("jobs", "new.owner = 'refused' AND new.finished_at IS NOT NULL");
    let submit = async |user| {
        let steps = json!([log("at the gate"), gate()]);
        host.submit("work", json!({"user": user, "steps": {"work": steps}})).await
    };
    let refused = submit("refused").await;
    let mut ids = join_all(["welcome"; 20].map(submit)).await;
    host.logged_times("at the gate", 21).await;
    deployment.open_gate("open");
    ids.extend(join_all(["welcome"; 20].map(submit)).await);
    until("the others", async || host.stats().await["jobs"]["succeeded"] == 40).await;
    assert!(host.job(&refused).await["finished_at"].is_null());

    deployment.stop_refusing();
    for id in ids.iter().chain([&refused]) {
        assert_eq!(wear(&host.succeeded(id).await["items"][0]), [1, 0, 0]);
    }
    assert_eq!(host.events("at the gate").len(), 41);
}

async fn a_stage_that_cannot_claim_says_so_and_stops_nothing_else(store: Store) {
    let deployment = Deployment::new(store, &fan_config().replace("work", "jammed"));
    let host = deployment.start().await;
    deployment.refuse("queue", "new.stage = 'jammed' AND new.host IS NOT NULL");
    let problem = async |stage| host.stage(stage).await.get("problem").cloned();

    let direct = host.submit("jammed", json!({})).await;
    let handed_over = host.submit("fan", json!({})).await;
    host.job_when(&handed_over, |job| job["items"][1]["state"] == "queued").await;
    until("its problem", async || problem("jammed").await.is_some_and(|it| it.is_string())).await;
    assert_eq!(problem("fan").await, Some(Value::Null));
    let ready = host.get("/readyz").await;
    assert_eq!(ready.status, 503);
    assert_contains(ready.text(), "jammed");
    let late = host.submit("jammed", json!({})).await;
    assert_eq!(host.run("fan", fan_only(json!([]))).await["state"], "succeeded");
    assert_eq!(host.stage("jammed").await["queued"], 3);

    deployment.stop_refusing();
    for id in [direct, handed_over, late] {
        let job = host.succeeded(&id).await;
        assert!(list(&job["items"]).iter().all(|item| wear(item) == [1, 0, 0]), "{job:#}");
    }
    until("its problem to go", async || problem("jammed").await == Some(Value::Null)).await;
    assert_eq!(host.get("/readyz").await.status, 200);
}
